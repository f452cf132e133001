"""Tests that user-defined PyG modules and attacks can be registered, validated and run."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch_geometric.nn import GraphConv, SAGEConv, to_hetero

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.errors import SettingError
from tests.attacks.fast_settings import get_fast_settings

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("registries")


class UnweightedGNN(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = SAGEConv((-1, -1), 8)
        self.second = SAGEConv((-1, -1), 3)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class WeightedGNN(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = GraphConv((-1, -1), 8)
        self.second = GraphConv((-1, -1), 3)
        self.drop = torch.nn.Dropout(0.3)

    def forward(self, x, edge_index, edge_weight):
        hidden = self.drop(self.first(x, edge_index, edge_weight).relu())
        return self.second(hidden, edge_index, edge_weight)


def make_user_heterodata(graph):
    """Build a `HeteroData` with relations named "to", symmetric citations and `x` on every type."""
    exported_data = graph.to_pyg()
    data = type(graph.to_pyg())()
    for name, store in exported_data.node_items():
        data[name].update(
            {"x": store.get("x", torch.eye(store.num_nodes))}
            | {key: value for key, value in store.items() if key[0] != "n"}
        )
    for (head, name, tail), store in exported_data.edge_items():
        if "reviews" not in name:
            existing_edge_index = data[head, "to", tail].get("edge_index", store.edge_index)
            data[head, "to", tail].edge_index = torch.cat(
                [existing_edge_index, store.edge_index], 1
            ).unique(dim=1)
    return data


@pytest.fixture
def wrapped_module(toy):
    data = make_user_heterodata(toy)
    torch.manual_seed(0)
    module = to_hetero(UnweightedGNN(), data.metadata())
    module(data.x_dict, data.edge_index_dict)
    graph = heta.load_graph(data)
    return graph, data, module, heta.victim(graph, module, data, "Mine")


@pytest.mark.parametrize("method", ["dice", "random-inject"])
def test_wrapped_module_matches_original_predictions(wrapped_module, method):
    graph, data, module, model = wrapped_module
    run = heta.attack(graph, method, rate=0.2)
    attacked = run.to_pyg(data)
    assert attacked.edge_types == data.edge_types and attacked.is_undirected()
    for input_graph, input_data in ((graph, data), (run.attacked, attacked)):
        expected = (
            module(input_data.x_dict, input_data.edge_index_dict)["paper"].softmax(1).detach()
        )
        torch.testing.assert_close(torch.tensor(model.predict(input_graph)), expected)
    assert module.training and next(module.parameters()).requires_grad
    with pytest.raises(SettingError, match="match no relation"):
        heta.victim(graph, module, attacked)


def test_victim_rejects_invalid_modules_and_distinguishes_modified_ones(wrapped_module):
    graph, data, module, _ = wrapped_module

    class TransformedOutput(torch.nn.Module):
        def __init__(self, transform):
            super().__init__()
            self.inner = module
            self.change = transform

        def forward(self, x_dict, edge_index_dict):
            return self.change(self.inner(x_dict, edge_index_dict)["paper"])

    identity_model, negated_model = (
        heta.victim(graph, TransformedOutput(transform), data)
        for transform in (torch.clone, torch.neg)
    )
    assert (identity_model.predict(graph).argmax(1) == negated_model.predict(graph).argmin(1)).all()
    for transform, message in (
        (torch.rand_like, "different outputs for the same input"),
        (lambda x: x[99], "IndexError"),
    ):
        with pytest.raises(SettingError, match=message):
            heta.victim(graph, TransformedOutput(transform), data)
    data["author"].x = 5 * data["author"].x
    with pytest.raises(SettingError, match="differ from those on data"):
        heta.victim(graph, module, data)


@pytest.mark.usefixtures("short_training")
def test_unweighted_module_is_accepted_as_victim_but_not_as_source(wrapped_module):
    graph, data, module, _ = wrapped_module

    class CopiesEdgesThroughNumpy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, x_dict, edge_index_dict):
            copies = {key: torch.tensor(edges.numpy()) for key, edges in edge_index_dict.items()}
            return self.inner(x_dict, copies)

    model = heta.victim(graph, CopiesEdgesThroughNumpy(), data, "Mine")
    query_settings = {"g2a2c": {"queried": "mine"}}
    for method in ATTACKS:
        run = heta.attack(
            graph, method, rate=0.1, **get_fast_settings(method), **query_settings.get(method, {})
        )
        assert list(heta.evaluate(run, model)["attacked_micro_f1"]) == [
            model.score(run.attacked).micro_f1
        ]
    assert set(heta.relation_drop(graph, [model])["victim"]) == {"mine"}
    assert "Mine" in heta.view("subgraph", run, victims=[model], mode="evasion").finding
    assert (
        heta.view("blame", run, victims="mine", tried=100, mode="evasion")
        .data("Edit attribution")
        .iloc[:, -1]
        .any()
    )
    for call in (
        lambda: heta.attack(graph, "fgsm", source="mine"),
        lambda: heta.edge_attention(model, graph),
    ):
        with pytest.raises(SettingError, match="takes no edge weights"):
            call()


def test_registered_weighted_model_is_reproducible_and_accepted_as_source(demo, home, monkeypatch):
    heta.register_model("weighted", lambda data: to_hetero(WeightedGNN(), data.metadata(), "mean"))
    rng_state = torch.get_rng_state()
    model = heta.train(demo, "weighted")
    assert torch.get_rng_state().equal(rng_state) and model.score(demo).micro_f1 > 0.6
    assert min(attention.min() for attention in heta.edge_attention(model, demo).values()) < 0
    run = heta.attack(demo, "ea-fgsm", source="weighted", source_seed=0, per_round=100, samples=1)
    (row,) = heta.evaluate(run, "weighted").itertuples()
    assert row.white_box and row.attacked_micro_f1 < row.clean_micro_f1 - 0.05
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    assert (heta.train(demo, "weighted").predict(demo) == model.predict(demo)).all()


def test_unresolvable_annotations_are_accepted(wrapped_module):
    graph, data, module, model = wrapped_module

    class Annotated(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, x_dict: NotImported, edge_index_dict):  # noqa: F821
            return self.inner(x_dict, edge_index_dict)

    def build_module(data: NotImported):  # noqa: F821
        return Annotated()

    heta.register_model("annotated", build_module)
    assert (
        heta.victim(graph, build_module(data), data).predict(graph) == model.predict(graph)
    ).all()


def test_reserved_names_and_invalid_output_shape_are_rejected(toy):
    with pytest.raises(SettingError, match="is reserved"):
        heta.register_model("RGCN", lambda data: UnweightedGNN())
    with pytest.raises(SettingError, match="name of a built-in attack"):
        heta.register_attack(type("Twin", (ATTACKS["dice"],), {"method": "dice"}))
    heta.register_model(
        "narrow", lambda data: type("M", (torch.nn.Module,), {"forward": lambda _, x, e: x})()
    )
    with pytest.raises(SettingError, match=r"logits of shape \[30, 3\]"):
        heta.train(toy, "narrow")


@pytest.mark.parametrize("name", ["own_tables", "hgt_victim", "new_attack", "new_injection"])
def test_example_runs_and_its_attack_reduces_f1(name):
    table = runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")["table"]
    assert table["clean_micro_f1"].min() > 0.7
    assert (table["attacked_micro_f1"] < table["clean_micro_f1"]).all()


def test_plugin_attack_runs_from_cli_and_is_recomputed_after_edit(tmp_path):
    code = (EXAMPLES_DIRECTORY / "new_attack.py").read_text()
    removed_edge_counts = []
    assert len(code.splitlines()) < 40
    for text in (code, code.replace("[: threat.flips]", "[: threat.flips // 2]")):
        (tmp_path / "mine.py").write_text(text)
        arguments = "attack demo --plugin mine --method isolate --victims rgcn --json"
        command = [
            sys.executable,
            "-B",
            "-c",
            "from heta_core.cli import main; main()",
            *arguments.split(),
        ]
        removed_edge_counts.append(
            json.loads(subprocess.check_output(command, cwd=tmp_path))["runs"][0]["removed_edges"]
        )
    assert removed_edge_counts == [374, 187]
