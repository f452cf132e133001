"""Tests of the mode in views, studies, sweeps and commands.

`mislabel_run` leaves RGCN's test score at 100% under evasion, and lowers it to 0% under poisoning.
"""

import json

import numpy as np
import pytest

import heta_core as heta
from heta_core.digests import compute_digest
from heta_core.errors import SettingError
from heta_core.explain.replay import Replay
from heta_core.plotting.export.style import FigureStyle
from heta_core.progress import ignore_progress
from heta_core.reports.node_views import EditAttributionView
from heta_core.reports.snippets import ViewRequest
from heta_core.reports.subgraph_views import SubgraphView, WhatIfView
from heta_core.sweeps.grid import Grid
from heta_core.sweeps.sweep import plan_sweep_trials
from heta_core.view_registry import VIEWS, make_view
from tests.models.user_modules import make_pretrained_victim

VICTIM = "rgcn:num_layers=1"
# Paper 60 is a test node of class "a".
NODE = "paper:60"


@pytest.fixture
def replay(mislabel_run):
    return Replay.from_run(mislabel_run, mode="poisoning")


@pytest.fixture
def graph_name(author_graph):
    heta.add_graph(author_graph, "authors")
    return "authors"


def test_every_view_of_a_run_names_poisoning(replay):
    names = {name for name, view_class in VIEWS.items() if view_class.subject == "run"}
    for name in sorted(names - {"edge", "data", "features"}):
        report = make_view(name).render_report(replay, ignore_progress)
        assert "poisoning" in report.note, name
        for title in (*report.figures, *report.tables):
            assert b"poisoning" in report.render_file(title, "csv", FigureStyle()), (name, title)


def test_view_has_the_attacks_default_mode_unless_one_is_named(mislabel_run):
    for settings, drop, mode in (({}, 100, "poisoning"), ({"mode": "evasion"}, 0, "evasion")):
        finding = heta.view("scores", mislabel_run, **settings).finding
        assert f"the victims lose {drop}.0 points" in finding and finding.endswith(f"({mode}).")
    assert ": poisoning;" in mislabel_run.description


def test_case_study_shows_the_clean_and_the_poisoned_prediction(replay):
    view = SubgraphView(node=NODE)
    report = view.render_report(replay, ignore_progress)
    row = report.tables["Predictions"].formatted_cells.iloc[0]
    assert [row[stage].split()[1] for stage in ("Clean", "Evasion", "Poisoned")] == ["a", "a", "c"]
    assert report.finding.endswith("the poisoned model predicts c.")
    animation = view.build_animation(replay)
    assert [frame.caption.rpartition("; ")[2] for frame in animation.frames] == [
        "clean models",
        "clean models",
        "poisoned models",
    ]
    assert animation.events == [(2, "changes to c when retrained")]


def test_step_curves_show_the_clean_models_and_say_so(mislabel_run):
    steps = heta.view("steps", mislabel_run)
    probabilities = heta.view("probabilities", mislabel_run, node=NODE)
    assert steps.get_part("steps").content.series[0].y == [100, 100, 100]
    assert steps.finding.endswith("they lose 100.0 points (poisoning).")
    assert "never changes. The poisoned model predicts c" in probabilities.finding
    assert all("show the clean models" in report.note for report in (steps, probabilities))


@pytest.mark.parametrize(
    ("on_attack", "model", "score"), [(True, "poisoned", 0), (False, "clean", 100)]
)
def test_what_if_uses_the_model_of_its_base_graph(replay, on_attack, model, score):
    edits = [("add", "writes", "author:3", "paper:0")]
    report = WhatIfView(node=NODE, on_attack=on_attack, edits=edits).evaluate_edits(replay).report
    assert f"the {model} model with its weights fixed" in report.note
    scores = report.data("predictions")
    assert scores[["Micro-F1 before", "Micro-F1 after"]].iloc[0].tolist() == [score, score]


def test_attribution_uses_the_poisoned_model(replay):
    note = EditAttributionView(node=NODE, tried=1).render_report(replay, ignore_progress).note
    probability = replay.poisoned_models[VICTIM].predict(replay.run.attacked)[60, 0]
    assert probability < 0.5 and f"With all edits, a has {probability:.1%}." in note
    assert "the poisoned model with its weights fixed" in note


def test_replay_of_an_injection_predicts_on_graphs_with_fewer_nodes(injection_run, short_training):
    replay = Replay.from_run(injection_run, "rgcn", mode="poisoning")
    for step, models in ((0, replay.models), (1, replay.models), (2, replay.poisoned_models)):
        expected = models["rgcn"].predict(injection_run.after(step))[:30]
        assert np.array_equal(replay.predict_at_step(step)["rgcn"], expected)


@pytest.mark.parametrize(
    ("settings", "mode", "drop"), [({}, "poisoning", 1), ({"mode": "evasion"}, "evasion", 0)]
)
def test_study_compares_all_attacks_in_one_mode(mislabel_run, settings, mode, drop):
    result = heta.study(
        mislabel_run.graph,
        "attacks",
        methods="mislabel,dice",
        rates=0.5,
        victims=VICTIM,
        **settings,
    )
    assert list(result.table["mode"]) == [mode, mode]
    assert result.summary["drop"][0] == drop and result.spec.get_settings()["mode"] == mode
    report = result.build_report()
    assert report.finding.endswith(f"({mode}).") and mode in report.note.lower()


@pytest.mark.parametrize(
    "name", ["results-table", "flip-rate", pytest.param("left-out", marks=pytest.mark.thorough)]
)
def test_study_with_its_own_scoring_retrains_the_victims(author_graph, short_training, name):
    settings = {
        "results-table": {"methods": "dice", "rates": 0.05, "repeats": 1},
        "flip-rate": {"rate": 0.05, "steps": 1},
        "left-out": {"rate": 0.02, "steps": 1, "surrogates": "rgcn,gtn"},
    }[name]
    messages = set()
    result = heta.study(
        author_graph,
        name,
        victims=VICTIM,
        victim_seed=7,
        mode="poisoning",
        progress=lambda _, text: messages.add(text),
        **settings,
    )
    assert set(result.table["mode"]) == {"poisoning"}
    assert any(text.startswith("Poisoned graph: Training") for text in messages)
    assert "Poisoning: victims are retrained" in result.build_report().note


def test_sweep_scores_each_listed_mode(mislabel_run, graph_name):
    grid = {"graphs": [graph_name], "attacks": [{"method": "mislabel"}]}
    result = heta.sweep(grid | {"mode": ["evasion", "poisoning"]})
    table = heta.open_sweep(result.id).table
    assert table[["variant", "mode", "attacked_micro_f1"]].to_numpy().tolist() == [
        ["mislabel at 50%, evasion", "evasion", 1],
        ["mislabel at 50%, poisoning", "poisoning", 0],
    ]
    assert "Each variant names its mode" in result.build_report().note
    assert [planned.trial.mode for planned in plan_sweep_trials(Grid(**grid))] == ["poisoning"]


def test_evasion_trial_keeps_the_key_of_saved_sweeps(graph_name):
    grid = Grid(graphs=graph_name, attacks=[{"method": "dice"}], mode="evasion,poisoning")
    trial, poisoning_trial = (planned.trial for planned in plan_sweep_trials(grid))
    fields = ("graph", "method", "settings", "victims", "seed", "code_versions")
    assert trial.key == compute_digest(*(getattr(trial, name) for name in fields))
    assert trial.key != poisoning_trial.key


def test_study_and_sweep_reject_a_trained_module_before_any_attack(toy, registries, home):
    heta.add_graph(toy, "toy")
    make_pretrained_victim(heta.load_graph("toy"), "own")
    settings = {"victims": "own", "mode": "poisoning"}
    with pytest.raises(SettingError, match="cannot retrain"):
        heta.study(heta.load_graph("toy"), "attacks", methods="dice", **settings)
    with pytest.raises(SettingError, match="cannot retrain"):
        heta.sweep({"graphs": "toy", "attacks": [{"method": "dice"}]} | settings)
    assert not list(home.glob("cache/runs/*"))


@pytest.mark.parametrize(
    ("option", "mode", "score"), [("", "poisoning", 0), ("--mode evasion", "evasion", 1)]
)
def test_attack_command_has_the_attacks_default_mode(
    mislabel_run, graph_name, run, option, mode, score
):
    command = f"attack {graph_name} --method mislabel {option}"
    report = json.loads(run(f"{command} --json")[1])
    assert (report["mode"], report["results"][0]["attacked_micro_f1"]) == (mode, score)
    text = " ".join(run(command)[1].split())
    assert f": {mode};" in text and f"points ({mode})" in text


def test_shown_code_and_command_reproduce_the_mode(graph_name, run, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = heta.attack(heta.load_graph(graph_name), "dice", rate=0.5).spec
    view = make_view("cases", victims=VICTIM, mode="poisoning")
    request = ViewRequest(view, graph_name, run=spec)
    expected = request.build_report().note
    exec(request.format_python_snippet())
    assert "(poisoning)" in expected and expected in capsys.readouterr().out
    assert expected in run(request.format_command().removeprefix("heta "))[1]
