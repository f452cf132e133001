"""Tests of the Explorer's sliders, response curves, run history and time estimate."""

import pytest

import heta_core as heta
from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run_time import RELATIVE_COSTS, estimate_attack_seconds
from heta_core.explain.replay import Replay
from heta_core.progress import ignore_progress
from heta_ui.explorer import history
from heta_ui.explorer.curves import find_schedule_breakpoints, iter_response_curves
from heta_ui.explorer.results import compute_explorer_result, load_cached_explorer_result
from heta_ui.explorer.sliders import apply_slider_value, list_sliders
from heta_ui.state.sidebar_settings import SidebarSettings
from tests.graphs import make_toy_graph

LEARNED_MU = [0.6, 0.3, 0.1]


@pytest.mark.parametrize("method", ATTACKS)
def test_every_slider_stop_gives_feasible_settings(method):
    graph = make_toy_graph()
    spec = ATTACKS[method](rate=0.1)
    learned_mu = [1 / len(graph.edges)] * len(graph.edges)
    sliders = list_sliders(spec, graph, learned_mu)
    assert sliders[0].name == "rate" and 0.001 not in sliders[0].stops
    for slider in sliders:
        assert slider.value in slider.curve_values
        for stop in slider.stops:
            apply_slider_value(spec, graph, learned_mu, slider.name, stop).resolve_settings(graph)


def test_mu_slider_rescales_other_weights_and_default_degree_stays_unset(demo):
    spec = apply_slider_value(Heta(degree=2), demo, LEARNED_MU, "mu:paper-lab", 0.2)
    assert list(spec.mu.values()) == [0.2, 0.6, 0.2]
    assert apply_slider_value(spec, demo, LEARNED_MU, "degree", demo.average_degree).degree is None


def test_breakpoints_are_the_stops_at_which_the_schedule_changes(demo):
    # The second step moves to the second relation once β exceeds 0.6 / 0.25.
    spec = Heta(steps=2)
    learned_mu = [0.6, 0.25, 0.15]
    (slider,) = (slider for slider in list_sliders(spec, demo, learned_mu) if slider.name == "beta")
    assert find_schedule_breakpoints(spec, demo, learned_mu, slider, ignore_progress) == [2.5]


def test_curve_points_equal_evaluate_for_each_seed(demo):
    run = heta.attack(demo, steps=1, seed=5)
    learned_mu = load_learned_mu(run.spec, demo, "cpu")
    sliders = [
        slider for slider in list_sliders(run.spec, demo, learned_mu) if slider.name == "degree"
    ]
    replay = Replay.from_run(run, "rgcn")
    first, *_, last = iter_response_curves(replay, learned_mu, sliders, ignore_progress)
    assert (len(first.drops), len(last.drops)) == (0, last.num_runs)
    for offset in range(3):
        row = heta.evaluate(heta.attack(demo, steps=1, degree=15, seed=5 + offset), "rgcn").iloc[0]
        expected = row["clean_macro_f1"] - row["attacked_macro_f1"]
        assert last.drops["degree", 15, offset]["macro_f1"] == pytest.approx(expected)
    assert list(iter_response_curves(replay, learned_mu, sliders, ignore_progress)) == [last]


def test_unconfirmed_attack_is_loaded_only_from_the_cache(demo):
    arguments = SidebarSettings(victims=("rgcn",)), demo, Heta(steps=1, seed=73), ignore_progress
    assert load_cached_explorer_result(*arguments) is None
    computed = compute_explorer_result(*arguments)
    loaded = load_cached_explorer_result(*arguments)
    assert loaded.scores.equals(computed.scores)
    assert loaded.seconds is None


def test_history_compares_with_previous_or_pinned_run_and_retains_the_pinned_one(demo, monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 3)
    run_history = history.RunHistory()

    def record_run(rate, **sidebar_settings):
        run = heta.attack(demo, "random-flip", rate=rate)
        run_history.record_run(SidebarSettings(**sidebar_settings), run, None)
        return run_history.current

    first = record_run(0.01)
    assert run_history.baseline is None
    second = record_run(0.02)
    assert (second.label, run_history.baseline) == ("flip rate: 2%", first)
    assert (record_run(0.01), run_history.baseline) == (first, second)
    run_history.pinned = first
    for rate in (0.03, 0.04):
        record_run(rate)
    assert [entry.number for entry in run_history.entries] == [1, 3, 4]
    assert run_history.baseline is first
    record_run(0.04, split_seed=1)
    assert run_history.baseline is None


def test_time_estimate_grows_with_loop_settings_and_source_model(demo):
    assert RELATIVE_COSTS.keys() <= ATTACKS.keys()
    default = estimate_attack_seconds(ATTACKS["ea-pgd"](), demo)
    slow = estimate_attack_seconds(ATTACKS["ea-pgd"](iterations=300, source="hgt"), demo)
    assert slow == pytest.approx(30 * default)
