"""Tests that a class and a registry entry suffice to add a model, in a copy of `heta_core`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
REGISTRY_LINE = '    "one-hop": ModelEntry("One hop", "heta_core.models.one_hop:OneHop"),\n'
MODEL_SOURCE = """
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.rgcn import RGCNLayer
from heta_core.models.victim_network import VictimNetwork


class OneHop(VictimNetwork):
    training_config = TrainingConfig(learning_rate=0.01, weight_decay=5e-3, dropout=0.5)

    def __init__(self, graph, generator, encoder_hops=0):
        super().__init__(graph, generator, encoder_hops)
        num_relations = len(self.schema.directed_relations)
        self.layer = RGCNLayer(num_relations, HIDDEN_CHANNELS, len(graph.class_names), generator)

    def apply_layers(self, embeddings, topology, edge_weights, dropout):
        subgraphs = topology.get_layerwise_subgraphs(1)
        embeddings = subgraphs.select_input_nodes(embeddings)
        return self.layer(embeddings, subgraphs.blocks[0], edge_weights)[self.schema.target]
"""
# The copy of heta_core is imported first, so every later import of a submodule resolves to it.
PROBE_SCRIPT = """
import contextlib, io, json, pathlib, sys
import heta_core.cli

root = sys.argv[1]
sys.path.append(root)
sys.argv = "heta attack demo --method random-flip --victims one-hop,one-hop+purify --json".split()
with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
    heta_core.cli.main()
results = {"rows": json.loads(output.getvalue())["results"], "passed": []}

import pytest
from streamlit.testing.v1 import AppTest
from tests.golden.cases import build_golden_cases

page = "from heta_ui.components.sidebar import render_sidebar; render_sidebar()"
results["options"] = AppTest.from_string(page).run(timeout=120).sidebar.multiselect[0].options
results["golden_cases"] = list(build_golden_cases())

class Recorder:
    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            results["passed"].append(report.nodeid)

paths = [f"{root}/tests/models/test_{name}.py" for name in ("every_model", "featureless")]
options = ["-k", "one-hop", "-p", "no:cacheprovider", "--basetemp", "nested"]
exit_code = pytest.main([*paths, *options], plugins=[Recorder()])
pathlib.Path("results.json").write_text(json.dumps(results))
sys.exit(exit_code)
"""


def test_new_model_is_available_in_cli_app_and_parametrized_tests(tmp_path, home):
    models_directory = shutil.copytree(ROOT / "heta_core", tmp_path / "heta_core") / "models"
    (models_directory / "one_hop.py").write_text(MODEL_SOURCE, "utf-8")
    registry_path = models_directory / "registry.py"
    source = registry_path.read_text("utf-8")
    source = source.replace("\nMODELS = {\n", "\nMODELS = {\n" + REGISTRY_LINE)
    registry_path.write_text(source, "utf-8")

    command = [sys.executable, "-c", PROBE_SCRIPT, str(ROOT)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    results = json.loads((tmp_path / "results.json").read_text("utf-8"))

    assert [row["victim"] for row in results["rows"]] == ["one-hop", "one-hop+purify"]
    assert all(row["clean_micro_f1"] > 0.5 for row in results["rows"])
    assert {"One hop", "One hop + purify", "One hop + adversarial"} <= set(results["options"])
    assert "model one-hop" in results["golden_cases"]
    assert {Path(node_id.partition("::")[0]).name for node_id in results["passed"]} == {
        "test_every_model.py",
        "test_featureless.py",
    }
