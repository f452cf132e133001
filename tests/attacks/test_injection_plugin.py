"""Tests that a user-defined injection attack runs from the CLI and cannot exceed its budget."""

import json
import runpy
import sys
from pathlib import Path

import pytest

import heta_core as heta
from heta_core.errors import EditError

EXAMPLE = Path(__file__).parents[2] / "examples" / "new_injection.py"
pytestmark = pytest.mark.usefixtures("registries")


def test_plugin_runs_from_cli_and_its_saved_run_opens(run, demo, monkeypatch):
    monkeypatch.setenv("HETA_PLUGINS", "")
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    monkeypatch.delitem(sys.modules, EXAMPLE.stem, raising=False)
    options = "--method copy-inject --rate 0.2 --degree 4 --victims rgcn --save mine --json"
    status, stdout, _ = run(f"attack demo --plugin {EXAMPLE} {options}")
    report = json.loads(stdout)
    node_count = demo.num_nodes // 5
    (record,) = report["runs"]
    (row,) = report["results"]
    assert status == 0
    assert (record["injected_nodes"], record["injected_edges"]) == (node_count, 4 * node_count)
    assert row["attacked_micro_f1"] < row["clean_micro_f1"]
    assert heta.open_run(record["saved_as"]).attacked.num_nodes == demo.num_nodes + node_count
    heta.delete_run(record["saved_as"])


def test_plugin_that_exceeds_its_budget_is_rejected(demo):
    class OverBudgetAttack(runpy.run_path(str(EXAMPLE))["CopyInject"]):
        method = "excessive"

        def propose(self, graph, device, progress):
            doubled = self.replace_settings(degree=2 * self.degree)
            return super(OverBudgetAttack, doubled).propose(graph, device, progress)

    heta.register_attack(OverBudgetAttack)
    with pytest.raises(EditError, match="edges"):
        heta.attack(demo, "excessive", degree=4)
