"""Tests that sweeps run user-defined models and attacks, and mark partial or outdated results."""

import sys

import pytest
import torch

import heta_core as heta
from heta_core.attacks.structure.dice import Dice
from heta_core.errors import SettingError
from heta_core.models import model_training
from heta_core.plugins import load_plugins
from heta_core.store import provenance
from heta_core.store.entry import Entry, read_entry, write_entry
from heta_core.sweeps.saved_sweeps import list_saved_sweeps
from tests.models.user_modules import MLP, Precomputed, TwoBranch

pytestmark = pytest.mark.usefixtures("registries")

PLUGIN = """
import numpy as np
import heta_core as heta

FLIP_COUNT = 2

@heta.register_attack
class Truncated(heta.FlipAttack):
    method = "truncated"

    def propose(self, graph, device, progress):
        heads, tails = graph.edges["cites"].pairs[:, :FLIP_COUNT]
        return heta.Proposal(heta.flip_log(graph, np.stack([0 * heads, heads, tails])))
"""


@pytest.fixture
def graph(toy, home):
    heta.add_graph(toy, "toy")
    return heta.load_graph("toy")


def make_grid(victims, **attack):
    attack = {"method": "dice", "rate": 0.2} | attack
    return {"graphs": ["toy"], "seeds": [0, 1], "victims": victims, "attacks": [attack]}


def make_victim(graph, build=TwoBranch):
    torch.manual_seed(0)
    return heta.victim(graph, build(graph.to_pyg()), graph.to_pyg(), "mine")


def test_sweep_scores_of_pretrained_victim_match_evaluate(graph):
    model = make_victim(graph)
    num_threads = torch.get_num_threads()
    result = heta.sweep(make_grid([model]) | {"threads": num_threads + 1})
    runs = [heta.attack(graph, "dice", rate=0.2, seed=seed) for seed in (0, 1)]
    assert list(result.table["seed"]) == [0, 1] and not result.is_partial
    assert list(result.table["attacked_macro_f1"]) == [
        model.score(run.attacked).macro_f1 for run in runs
    ]
    assert torch.get_num_threads() == num_threads


def test_invalid_model_is_rejected_before_first_trial(graph):
    model = make_victim(graph)
    heta.register_model("stale", Precomputed)
    for grid, options, message in (
        (make_grid([model]), {"scheduler": "tcp://127.0.0.1:0"}, "exists only in this process"),
        (make_grid([model]) | {"graphs": ["demo"]}, {}, "trained on another graph"),
        (make_grid(["mine+adversarial"]), {}, "is trained already"),
        (make_grid(["rgcn"], method="fgsm", source="stale"), {}, "kept its first graph"),
    ):
        with pytest.raises(SettingError, match=message):
            heta.sweep(grid, **options)
    assert list_saved_sweeps() == []


def test_sweep_trains_once_per_seed_and_never_resumes_user_code(graph, monkeypatch):
    trainings = []
    fit = model_training.fit_network
    builders = [TwoBranch]
    monkeypatch.setattr(
        model_training, "fit_network", lambda *args: trainings.append(args) or fit(*args)
    )
    heta.register_model("mine", lambda data: builders[-1](data))
    grid = make_grid(["mine"], rate=[0.1, 0.2])
    first = heta.sweep(grid)
    assert len(trainings) == 2
    assert heta.sweep(grid).id == first.id and len(list_saved_sweeps()) == 1
    builders.append(MLP)
    second = heta.sweep(grid)
    assert list(second.table["attacked_micro_f1"]) == list(second.table["clean_micro_f1"])
    assert "ignores-edges" in [flag.check for flag in heta.open_sweep(second.id).flags]
    assert heta.open_sweep(first.id).table.equals(first.table)


def test_trials_use_plugin_global_modified_in_calling_process(graph, tmp_path, monkeypatch):
    (tmp_path / "truncating.py").write_text(PLUGIN)
    monkeypatch.setenv("HETA_PLUGINS", str(tmp_path / "truncating.py"))
    monkeypatch.syspath_prepend(tmp_path)
    load_plugins()
    plugin = sys.modules.pop("truncating")
    monkeypatch.setitem(sys.modules, "truncating", plugin)
    # Over the budget, so the runs fail if and only if they use this value.
    plugin.FLIP_COUNT = 100
    with pytest.warns(UserWarning, match="partial"):
        result = heta.sweep(make_grid(["rgcn"], method="truncated"), workers=1)
    assert len(result.failures) == 2


def test_sweep_with_failed_trial_is_marked_partial_in_result_table_and_file(graph):
    @heta.register_attack
    class FailingAttack(Dice):
        method = "failing"

        def propose(self, graph, device, progress):
            if self.seed == 1:
                raise heta.HetaError("No edge found.")
            return super().propose(graph, device, progress)

    with pytest.warns(UserWarning, match=r"partial \(sweep: 1 of 2 runs\).*No edge found"):
        result = heta.sweep(make_grid([make_victim(graph)], method="failing"))
    for sweep_result in (result, heta.open_sweep(result.id)):
        assert sweep_result.is_partial and list(sweep_result.table["partial"]) == [True]
        assert (
            repr(sweep_result).startswith("<Partial sweep")
            and "No edge found" in sweep_result.failures[0]
        )
    assert heta.view("sweep", sweep=result.id).is_partial


@pytest.mark.parametrize("has_provenance", [True, False])
def test_sweep_of_other_result_version_loads_all_rows_and_is_outdated(
    graph, home, monkeypatch, has_provenance
):
    result = heta.sweep(make_grid([make_victim(graph)]))
    assert not heta.open_sweep(result.id).is_outdated
    if has_provenance:
        monkeypatch.setattr(provenance, "RESULT_VERSION", provenance.RESULT_VERSION + 1)
    else:
        (path,) = home.glob("sweeps/*")
        meta = read_entry(path).meta
        write_entry(path, Entry({key: meta[key] for key in ("name", "saved_at", "cells", "rows")}))
    opened = heta.open_sweep(result.id)
    assert opened.rows == result.rows and list(opened.table["outdated"]) == [True, True]
    assert opened.title == "sweep: 2 of 2 runs (outdated)"
    assert "(outdated)" in heta.view("sweep", sweep=result.id).finding
