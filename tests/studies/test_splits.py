"""Tests of a user's own split, and of several splits in a study or a sweep."""

import json
import re

import numpy as np
import pytest
import torch

import heta_core as heta
from heta_core.studies.splits import build_split_graphs
from heta_core.sweeps.grid import Grid
from heta_core.sweeps.sweep import plan_sweep_trials
from heta_core.sweeps.workers import open_in_process_backend

pytestmark = pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")

SPLIT = {"train": list(range(10, 25)), "val": [25, 26, 27], "test": list(range(8))}
VICTIM = "rgcn:max_epochs=2"


def list_split_indices(graph):
    return {part: nodes.tolist() for part, nodes in graph.split.indices_by_subset.items()}


def test_with_split_accepts_indices_and_masks_and_changes_only_the_split(toy):
    graph = toy.with_split(
        train=torch.tensor(SPLIT["train"][::-1]),
        val={27, 25, 26},
        test=torch.arange(30) < 8,
    )
    assert list_split_indices(graph) == SPLIT != list_split_indices(toy)
    assert graph.digest == toy.with_split(**SPLIT).digest != toy.digest
    assert graph.with_split(**toy.split.indices_by_subset).digest == toy.digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"val": []}, "val set is empty"),
        ({"val": [3]}, "more than one"),
        ({"test": [30]}, "index 30"),
        ({"test": [-1]}, "negative index -1"),
        ({"test": [1.5]}, "dtype float64"),
        ({"test": [0, 0, 1]}, "index 0 2 times"),
        ({"test": [True, False]}, "must have 30 values"),
        ({"test": np.zeros((2, 2), int)}, "shape (2, 2)"),
        ({"test": [[1], [2, 3]]}, "nested"),
        ({"test": 0.2}, "got float"),
        ({"train": [10]}, "two classes"),
    ],
)
def test_with_split_names_the_cause_of_an_invalid_set(toy, change, message):
    with pytest.raises(heta.DataError, match=re.escape(message)):
        toy.with_split(**SPLIT | change)


def test_random_splits_divide_the_same_nodes_into_the_same_sizes(toy):
    graph = toy.with_split(**SPLIT)
    graphs = build_split_graphs(graph, 3)
    assert graphs[0] is graph
    assert len({tuple(each.split.test) for each in graphs}) == 3
    for split in map(list_split_indices, graphs):
        assert list(map(len, split.values())) == [15, 3, 8]
        assert set().union(*split.values()) == set().union(*SPLIT.values())


def test_study_scores_each_split_with_its_own_seeds(toy):
    settings = {"methods": "random-flip", "rates": 0.1, "victims": VICTIM, "repeats": 2}
    result = heta.study(toy, "results-table", splits=[toy.split, SPLIT], **settings)
    assert list(result.table["split"]) == [0, 0, 1, 1]
    assert list(result.table["victim_seed"]) == [0, 1, 2, 3]
    graph = toy.with_split(**SPLIT)
    expected = heta.train(graph, VICTIM, seed=3).score(graph).micro_f1
    assert result.table["clean_micro_f1"].iloc[-1] == expected
    report = result.build_report()
    assert "4 seeds" in report.note
    assert "among 2 train/validation/test splits" in report.note
    assert type(result.spec)(**json.loads(result.spec.model_dump_json())) == result.spec


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (0, "(splits) should be greater than or equal to 1"),
        ([{"train": [1]}], "splits[0] must be a mapping with the keys train, val and test"),
        ([SPLIT, SPLIT | {"test": [99]}], "splits[1] on"),
    ],
)
def test_study_rejects_an_invalid_split(toy, splits, message):
    with pytest.raises(heta.SettingError, match=re.escape(message)):
        heta.study(toy, "relation-drop", splits=splits)


def test_command_line_takes_splits_and_configured_victims(run):
    code, output, _ = run(
        "study results-table demo --methods random-flip --rates 0.01 --repeats 1 --splits 2 "
        f"--victims {VICTIM}:protocol=inductive,mlp:max_epochs=2 --json"
    )
    assert code == 0
    assert [(row["split"], row["victim"]) for row in json.loads(output)["results"]] == [
        (split, victim)
        for split in (0, 1)
        for victim in (f"{VICTIM}:protocol=inductive", "mlp:max_epochs=2")
    ]


def test_sweep_runs_each_split_and_victim_setting(home, monkeypatch):
    monkeypatch.setattr(
        "heta_core.sweeps.sweep.open_local_backend",
        lambda num_workers, *arguments: open_in_process_backend(*arguments),
    )
    grid = {
        "graphs": "demo",
        "attacks": [{"method": "random-flip"}],
        "victims": ["rgcn", "gtn"],
        "victim_settings": {"max_epochs": 1, "num_heads": [1, 4]},
        "splits": 2,
    }
    result = heta.sweep(grid)
    victims = ["rgcn:max_epochs=1", "gtn:num_heads=1:max_epochs=1", "gtn:num_heads=4:max_epochs=1"]
    assert list(result.table["victim"]) == 2 * victims
    assert list(result.table["split"]) == list(result.table["seed"]) == [0, 0, 0, 1, 1, 1]
    assert "among 2 train/validation/test splits" in result.build_report().note
    first, second = plan_sweep_trials(Grid(**grid))
    assert list(first.graph.split.test) != list(second.graph.split.test)
    with pytest.raises(heta.SettingError, match="None of the victims rgcn has the setting num_h"):
        heta.sweep(grid | {"victims": "rgcn"})
