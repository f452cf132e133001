"""Tests that files written by release 0.1.0 load with the values that it recorded."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.sweeps.saved_sweeps import list_saved_sweeps
from tests.store.write_released_store import GRAPH_NAME, describe_graph, describe_run

FIXTURE_DIRECTORY = Path(__file__).with_name("released_store")
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text("utf-8"))
RUN_IDS = {record["listing"][0] or "targeted": id_ for id_, record in EXPECTED["runs"].items()}


@pytest.fixture(autouse=True)
def released_home(home):
    shutil.copytree(FIXTURE_DIRECTORY / "home", home)


def assert_run_matches(run, expected):
    contents = describe_run(run)
    # Settings that were added after the release have no recorded value.
    contents["settings"] = {name: contents["settings"][name] for name in expected["settings"]}
    assert contents == expected
    assert describe_graph(run.graph) == EXPECTED["graph"]


def test_runs_of_all_released_attacks_are_listed_with_recorded_metadata():
    saved_runs = heta.saved_runs()
    assert {
        saved.id: [saved.name, saved.saved_at, saved.pinned, saved.has_generators]
        for saved in saved_runs
    } == {run_id: record["listing"] for run_id, record in EXPECTED["runs"].items()}
    assert saved_runs[0].name == "renamed"
    assert len({heta.open_run(saved.id).spec.method for saved in saved_runs}) == 14


@pytest.mark.parametrize("run_id", RUN_IDS.values(), ids=RUN_IDS)
def test_saved_run_opens_with_recorded_contents(run_id):
    run = heta.open_run(run_id)
    expected = EXPECTED["runs"][run_id]
    assert_run_matches(run, expected["contents"])
    assert list(run.accessed_model_digests) == expected["model_digests"]
    run.threat.validate_perturbation(run.graph, run.perturbation)


def test_runs_are_listed_with_current_attack_description():
    for saved in heta.saved_runs():
        assert "evasion" not in EXPECTED["runs"][saved.id]["description"]
        assert "evasion" in saved.description
        assert saved.description == heta.open_run(saved.id).description


def test_run_of_unregistered_attack_is_listed_with_stored_description(monkeypatch):
    monkeypatch.delitem(ATTACKS, "dice")
    saved = heta.saved_runs()[0]
    assert saved.read_error is None
    assert saved.description == EXPECTED["runs"][RUN_IDS["renamed"]]["description"]


def test_saved_generators_load_into_new_attack():
    run_id = RUN_IDS["heta run"]
    run = heta.attack(heta.load_graph(GRAPH_NAME), "heta", rate=0.1, generators=run_id)
    saved_weights = heta.open_run(run_id).weights
    assert saved_weights and run.weights.keys() == saved_weights.keys()
    # Each injected type samples one of the saved generators.
    for name, stacked in saved_weights.items():
        used_weights = run.weights[name].tolist()
        assert used_weights and all(weights in stacked.tolist() for weights in used_weights)


def test_saved_graph_loads_by_name_and_by_unchanged_key():
    for name in (GRAPH_NAME, EXPECTED["graph_key"]):
        assert describe_graph(heta.load_graph(name)) == EXPECTED["graph"]
    assert heta.add_graph(heta.load_graph(GRAPH_NAME), GRAPH_NAME) == EXPECTED["graph_key"]


def test_export_imports_with_recorded_contents():
    run = heta.import_run(FIXTURE_DIRECTORY / "run.heta", heta.load_graph(GRAPH_NAME))
    assert_run_matches(run, EXPECTED["export"])


def test_sweep_loads_with_recorded_rows_and_is_marked_outdated():
    expected = EXPECTED["sweep"]
    (saved,) = list_saved_sweeps()
    assert (saved.id, saved.title) == (expected["id"], f"{expected['title']} (outdated)")
    sweep = heta.open_sweep(saved.id)
    expected_table = pd.DataFrame(expected["rows"])
    assert (sweep.id, len(sweep.table)) == (expected["id"], 8)
    pd.testing.assert_frame_equal(
        sweep.table[expected_table.columns], expected_table, check_exact=True
    )
    assert "outdated" in {reason for _, reason, _ in sweep.flags}
