"""Tests that the API, CLI and exports warn of a model with chance-level clean accuracy."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

import heta_core as heta
from heta_core.graph import Split
from heta_core.plotting.export.style import FigureStyle
from heta_core.sweeps.saved_sweeps import SweepResult
from tests.studies.author_graph import (
    RANDOM_TEST_LABELS,
    EdgeIgnoringModel,
    build_author_graph,
    replace_paper_features,
)

AT_CHANCE = "RGCN is at chance: it scores 33.3% on the clean graph, no clear gain on the 33.3%"
WRONG_LABELS = "The test labels may be wrong"
STUDY = {"methods": "random-inject", "rates": 0.05, "victims": "rgcn"}
pytestmark = pytest.mark.filterwarnings("ignore:.*is at chance")


@pytest.fixture(scope="module")
def graph():
    return heta.load_graph(RANDOM_TEST_LABELS)


@pytest.fixture(scope="module")
def attack_run(graph):
    return heta.attack(graph, "random-inject", rate=0.05)


def test_evaluate_returns_chance_columns_and_warns_once_at_call_site(attack_run):
    with pytest.warns(UserWarning, match=f"{AT_CHANCE}.*{WRONG_LABELS}") as caught:
        (row,) = heta.evaluate(attack_run, "rgcn").to_dict("records")
    assert [warning.filename for warning in caught] == [__file__]
    assert (row["at_chance"], row["suspect_test_labels"], row["one_class"]) == (True, True, False)
    assert row["majority_micro_f1"] == pytest.approx(1 / 3)


def test_accurate_victim_has_no_chance_level_warning(demo_run):
    with warnings.catch_warnings(action="error", category=UserWarning):
        table = heta.evaluate(demo_run, "rgcn")
    assert not table[["at_chance", "suspect_test_labels", "one_class"]].any(axis=None)


def compute_chance_checks(graph, classes):
    graph = replace_paper_features(graph, classes)
    victim = heta.victim(graph, EdgeIgnoringModel(), graph.to_pyg(), "mine")
    (row,) = heta.evaluate(heta.attack(graph, "random-flip", rate=0.05), victim).itertuples()
    return row.at_chance, row.one_class, row.suspect_test_labels


def test_constant_classifier_fails_model_checks_but_not_test_label_check(registries):
    with pytest.warns(UserWarning, match="predicts one class for 100.0% of the test nodes"):
        assert compute_chance_checks(build_author_graph(), [0] * 120) == (True, True, False)


def test_perfect_model_on_imbalanced_labels_has_no_single_class_warning(registries):
    labels = np.where(np.arange(120) % 119, 0, 1)
    split = Split(*np.split(np.arange(120), [2, 4]))
    graph = replace(build_author_graph(), labels=labels, split=split)
    _, one_class, suspect_test_labels = compute_chance_checks(graph, labels.tolist())
    assert (one_class, suspect_test_labels) == (False, False)


@pytest.mark.parametrize(
    "compute",
    [
        lambda graph, run: heta.relation_drop(graph, "rgcn"),
        lambda graph, run: heta.step_curve(run, "rgcn"),
        lambda graph, run: heta.study(graph, "attacks", **STUDY),
        lambda graph, run: heta.study(graph, "flip-rate", victims="rgcn", rate=0.05),
        lambda graph, run: heta.view("scores", run, victims="rgcn"),
    ],
)
def test_python_api_warns_of_victim_with_chance_level_accuracy(graph, attack_run, compute):
    with pytest.warns(UserWarning, match=AT_CHANCE):
        compute(graph, attack_run)


@pytest.mark.parametrize(
    "command",
    [
        "attack . --method random-inject --rate 0.05 --victims rgcn",
        "study attacks . --methods random-inject --rates 0.05 --victims rgcn",
        "study relation-drop . --victims rgcn",
    ],
)
def test_commands_report_chance_level_warning_in_text_and_json(run, monkeypatch, command):
    monkeypatch.chdir(RANDOM_TEST_LABELS)
    output = run(command)[1]
    assert output.count(f"Warning: {AT_CHANCE}") == output.count(WRONG_LABELS) == 1
    flags = json.loads(run(f"{command} --json")[1])["flags"]
    assert [flag["check"] for flag in flags] == ["at-chance", "suspect-test-labels"]


@pytest.mark.parametrize(
    "name", ["scores", "steps", "confusion", "relations", "switch-off", "clean-scores", "attacks"]
)
def test_every_export_format_contains_chance_level_warning(attack_run, name):
    report = heta.view(name, attack_run, **STUDY if name == "attacks" else {"victims": "rgcn"})
    assert AT_CHANCE in repr(report)
    for title in report.file_formats_by_title:
        assert AT_CHANCE in report.render_file(title, "csv", FigureStyle()).decode()


def test_html_export_contains_chance_level_warning(attack_run):
    report = heta.view("html", attack_run, victims="rgcn")
    assert AT_CHANCE in report.render_file("Run", "html", FigureStyle()).decode()


def test_chance_level_warning_contains_defended_model_name(graph):
    settings = {"methods": "random-inject", "defences": "purify", "rate": 0.05, "steps": 1}
    flags = heta.study(graph, "defences", victims="rgcn", **settings).flags
    assert [flag.victim for flag in flags if flag.check == "at-chance"] == ["rgcn", "rgcn+purify"]


def test_sweep_warns_of_chance_level_and_accepts_rows_without_chance_columns(attack_run, home):
    rows = heta.evaluate(attack_run, "rgcn").to_dict("records")
    added = {"mode", "majority_micro_f1", "val_micro_f1", "commonest_guess"}
    added |= {"at_chance", "one_class", "suspect_test_labels"}
    old_rows = [{key: value for key, value in rows[0].items() if key not in added}]
    for name, stored in (("new", [rows]), ("old", [old_rows]), ("mixed", [old_rows, rows])):
        trials = [(str(index), f"variant {index}") for index in range(len(stored))]
        result = SweepResult(
            name, trials, {str(index): trial_rows for index, trial_rows in enumerate(stored)}
        )
        result.write_result_file()
        caption = heta.view("sweep", sweep=result.id).get_caption("Drops")
        assert caption.count(AT_CHANCE) == (name != "old")
        assert "Evasion; the attacker reads the test labels." in caption
