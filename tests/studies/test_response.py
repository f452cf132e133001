"""Tests of the studies `mu` and `response`, and of rescaling relation weights."""

import math

import pytest

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.plotting.export.style import FigureStyle
from heta_core.studies.relation_drop import compute_learned_mu
from heta_core.studies.response import MuResponse, ResponseMap
from heta_core.studies.setting_axes import rescale_relation_weights

FAST = {"victims": "rgcn", "steps": 2}


def compute_attacked_f1(graph, method="heta", victim_seed=0, **settings):
    run = heta.attack(graph, method, **settings)
    return heta.evaluate(run, "rgcn", seed=victim_seed)["attacked_micro_f1"].item()


@pytest.mark.parametrize(
    ("weights", "value", "expected"),
    [
        ((5, 3, 1), 0.2, (0.2, 0.6, 0.2)),
        ((5, 3, 1), 0, (0, 0.75, 0.25)),
        ((5, 3, 1), 1, (1, 0, 0)),
        ((0, 1, 0), 0.5, (0.5, 0.5, 0)),
        ((1, 0, 0), 0.5, (0.5, 0.25, 0.25)),
    ],
)
def test_rescaled_weights_sum_to_one_and_keep_proportions(weights, value, expected):
    result = rescale_relation_weights(dict(zip("abc", weights, strict=True)), "a", value)
    assert list(result) == list("abc")
    assert list(result.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "value", "message"),
    [
        ({"b": 1, "c": 1}, 0.5, "Choose from: b, c"),
        ({"a": 1, "b": 1}, 1.5, "from 0 to 1, not 1.5"),
        ({"a": 1, "b": 1}, math.nan, "from 0 to 1, not nan"),
        ({"a": 1}, 0.5, "no other relation"),
    ],
)
def test_rescaling_rejects_invalid_arguments(weights, value, message):
    with pytest.raises(SettingError, match=message):
        rescale_relation_weights(weights, "a", value)


def test_mu_study_rescales_learned_weights_of_each_repeat(demo):
    relation = demo.schema.relation_names[0]
    result = heta.study(demo, "mu", relation=relation, values="1,0.3", repeats=2, **FAST)
    assert list(result.summary["weight"]) == [0.3, 1]
    mu = rescale_relation_weights(compute_learned_mu(demo, seed=1), relation, 0.3)
    variants = result.spec.build_repeat_variants(demo, 1, "cpu", lambda *_: None)
    assert variants[relation, 0.3].mu == pytest.approx(mu)
    expected = compute_attacked_f1(demo, mu=mu, steps=2, seed=1, surrogate_seed=1, victim_seed=1)
    assert (
        result.table.query("repeat == 1 and weight == 0.3")["attacked_micro_f1"].item() == expected
    )


def test_mu_study_plots_one_curve_per_relation(demo):
    report = heta.view("mu", demo, values="0,1", beta=3, **FAST)
    series = report.figures["By relation weight"].series
    assert [line.name for line in series] == list(demo.schema.relation_names)
    assert all(line.x == [0, 1] for line in series)
    assert "β = 3" in report.note
    last_report = heta.view("mu", demo, relation=series[-1].name, values="0,1", beta=3, **FAST)
    assert last_report.figures["By relation weight"].series == series[-1:]


def test_mu_study_rescales_given_weights(demo):
    first, second, *_ = demo.schema.relation_names
    study = MuResponse(relation=first, values=0.25, mu={second: 2})
    (spec,) = study.build_repeat_variants(demo, 0, "cpu", lambda *_: None).values()
    assert {name: weight for name, weight in spec.mu.items() if weight} == {
        first: 0.25,
        second: 0.75,
    }


def test_response_map_cells_equal_single_runs(demo):
    study = ResponseMap(x_values="3,1", y_values="2,5,5", **FAST)
    first, *_, result = study.iter_results(demo)
    report = result.build_report()
    heatmap = report.figures["Response map"]
    assert (heatmap.columns, heatmap.rows) == (["1", "3"], ["5", "2"])
    clean_f1 = result.table["clean_micro_f1"][0]
    expected = 100 * (clean_f1 - compute_attacked_f1(demo, beta=3, degree=5, steps=2))
    assert heatmap.values[0][1] == pytest.approx(expected)
    assert "β = " in report.finding and "K = " in report.finding
    table = report.tables["Table"].formatted_cells
    assert list(table.columns[:2]) == ["Relation penalty β", "Edges per node K"]

    partial_report = first.build_report()
    assert sum(map(math.isnan, sum(partial_report.figures["Response map"].values, []))) == 3  # noqa: RUF017
    assert "K: 2" not in partial_report.note
    assert b"nan" not in partial_report.render_file("Response map", "svg", FigureStyle()).lower()


def test_response_map_varies_rate_of_any_attack(demo):
    settings = {"x": "rate", "y": "seed", "x_values": "0.01,0.2", "y_values": "0,1"}
    report = heta.view("response", demo, method="dice", victims="rgcn", **settings)
    assert report.figures["Response map"].columns == ["1%", "20%"]
    assert "flip rate = 20%" in report.finding


def test_response_map_fixes_two_relation_weights(demo):
    first, second, *_ = demo.schema.relation_names
    study = ResponseMap(x=f"mu:{first}", y=f"mu:{second}", x_values="0.2,0.8", y_values="0.2,0.5")
    variants = study.build_attack_variants(demo)
    assert list(variants) == [(0.2, 0.2), (0.2, 0.5), (0.8, 0.2)]
    for point, spec in variants.items():
        assert (spec.mu[first], spec.mu[second]) == point
        assert sum(spec.mu.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": "degree"}, "both 'degree'"),
        ({"x": "ranking"}, "no numeric setting 'ranking'.*beta.*mu:RELATION"),
        ({"x": "mu"}, "mu:RELATION"),
        ({"method": "dice"}, "no numeric setting 'beta'.*rate, seed"),
        ({"beta": 2}, "varies beta"),
        ({"y_values": 2.5}, r"\(degree\) should be an integer, not 2.5"),
        ({"x": "seed"}, "no default range"),
        ({"x": "mu:unknown"}, "Choose from"),
        ({"x": "mu:unknown", "x_values": 2}, "from 0 to 1, not 2"),
    ],
)
def test_response_map_rejects_invalid_axes_before_training(demo, settings, message):
    with pytest.raises(SettingError, match=message):
        ResponseMap(**settings).check_settings(demo)
