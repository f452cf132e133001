"""Tests of the certified score in the `certificate` and `defences` studies and in the audit."""

import json

import pytest

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.studies.audit.study import Audit
from tests.defences.gate_graph import make_gate_graph

GATED_MODEL = "rgcn+gate:graph_fraction=0.5"
INJECTION = {"methods": "random-inject", "features": "realistic", "steps": 1, "repeats": 1}

pytestmark = pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")


@pytest.fixture(scope="module")
def graph():
    return make_gate_graph()


def compute_certified_score(graph, name):
    return heta.certify(heta.train(graph, name), graph).certified_scores.micro_f1


@pytest.mark.usefixtures("short_training")
def test_curve_runs_from_fully_certified_to_ungated_model(graph):
    victims = ["rgcn", GATED_MODEL, "han+gate+purify"]
    result = heta.study(graph, "certificate", victims=victims, graph_fractions="0.5,0")
    assert list(result.table["victim"].unique()) == ["rgcn+gate", "han+gate+purify"]
    default, closed, half, ungated = result.table.iloc[:4].to_dict("records")
    assert default["certified_micro_f1"] == compute_certified_score(graph, "rgcn+gate")
    assert closed["certified_micro_f1"] == closed["clean_micro_f1"]
    assert half["certified_micro_f1"] == compute_certified_score(graph, GATED_MODEL)
    assert ungated["certified_micro_f1"] == 0
    assert ungated["clean_micro_f1"] == heta.train(graph, "rgcn").score(graph).micro_f1
    report = result.build_report()
    series = report.figures["Clean against certified"].series[0]
    assert (series.x[0], series.y[0]) == (0, 100 * ungated["clean_micro_f1"])
    assert series.x[-1] == series.y[-1] == 100 * closed["clean_micro_f1"]
    assert "evasion" in report.tables["By gate"].caption


def test_curve_rejects_featureless_target_and_invalid_fraction(graph):
    with pytest.raises(SettingError, match="The gate needs features"):
        heta.study(graph.copy_without_features(), "certificate")
    with pytest.raises(SettingError, match="Graph fractions"):
        heta.study(graph, "certificate", graph_fractions=[0.5, 2])


@pytest.mark.usefixtures("short_training")
def test_audit_reports_interval_in_every_format(graph):
    closed_gate = "rgcn+gate:graph_fraction=0"
    report = heta.audit(graph, ["rgcn", GATED_MODEL, closed_gate], injection_rates=0.1, **INJECTION)
    expected = {name: compute_certified_score(graph, name) for name in report.worst.index}
    assert expected["rgcn"] == 0 < expected[GATED_MODEL] <= report.worst[GATED_MODEL]
    assert expected[closed_gate] == report.worst[closed_gate]
    assert json.loads(report.to_json())["certified_micro_f1"] == expected
    assert not report.table["changed_certified"].any()
    assert (closed_gate, "no-effect") not in {(flag.victim, flag.check) for flag in report.flags}
    cells = report.build_report().tables["Worst case"].formatted_cells
    assert list(cells["Certified"]) == [f"{100 * score:.1f}" for score in expected.values()]
    assert "Certified ≤ true robustness ≤ worst" in report.to_html()


@pytest.mark.usefixtures("short_training")
def test_poisoning_audit_retrains_victims_and_has_no_certificate(graph):
    report = heta.audit(graph, GATED_MODEL, injection_rates=0.1, mode="poisoning", **INJECTION)
    run = heta.attack(graph, "random-inject", rate=0.1, features="realistic", steps=1)
    expected = heta.train(run.attacked, GATED_MODEL).score(run.attacked)
    assert report.table["attacked_macro_f1"][0] == expected.macro_f1
    result = json.loads(report.to_json())
    assert (result["mode"], result["certified_micro_f1"]) == ("poisoning", None)
    assert result["worst_cases"][0]["certified_micro_f1"] is None
    assert all("Poisoning" in table.caption for table in report.build_report().tables.values())


@pytest.mark.parametrize(("mode", "expected_rates"), [(None, []), ("poisoning", [0.01, 0.05])])
def test_audit_adds_meta_flip_under_poisoning(demo, mode, expected_rates):
    trials = Audit(mode=mode, victims="rgcn").list_scheduled_attacks(demo, repeat=1)
    specs = [spec for spec, _, _ in trials if spec.method == "meta-flip"]
    assert [(spec.rate, spec.seed) for spec in specs] == [(rate, 1) for rate in expected_rates]


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("mode", ["evasion", "poisoning"])
def test_defences_study_shows_certified_score_only_under_evasion(graph, mode):
    result = heta.study(
        graph, "defences", victims="rgcn", defences="gate", rate=0.1, mode=mode, **INJECTION
    )
    assert set(result.table["mode"]) == {mode}
    tables = result.build_report().tables
    assert all(mode.capitalize() in table.caption for table in tables.values())
    assert ("Certified" in tables["By defence"].formatted_cells) == (mode == "evasion")
    if mode == "evasion":
        assert list(result.summary["certified"]) == [0, compute_certified_score(graph, "rgcn+gate")]


@pytest.mark.thorough
def test_default_gate_certifies_acm_at_small_cost(datasets):
    summary = heta.study(heta.load_graph("acm"), "certificate", graph_fractions=1).summary
    assert summary["certified_micro_f1"][0] >= 0.75
    assert summary["cost"][0] <= 0.02
