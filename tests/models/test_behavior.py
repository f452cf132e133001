"""Tests that `victim` and `register_model` detect modules that cache or ignore the edges."""

import sys
import typing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv, GraphSAGE, LayerNorm, SAGEConv, SGConv, to_hetero

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.models.behavior import check_module_behavior
from heta_core.models.pyg_network import Behavior
from heta_core.models.registry import get_model_label, get_option_label
from heta_core.ops.tensors import GraphTensors
from tests.graphs import CPU
from tests.models.user_modules import (
    CITES,
    MLP,
    Precomputed,
    TwoBranch,
    aggregate_messages,
    build_functional_dropout_module,
    make_two_branch_factory,
)

pytestmark = pytest.mark.usefixtures("registries")


def wrap_as_victim(graph, build_module):
    data = graph.to_pyg()
    for node_type, nodes in graph.nodes.items():
        if nodes.features is None:
            data[node_type].x = torch.eye(nodes.count)
    torch.manual_seed(0)
    return heta.victim(heta.load_graph(data), build_module(data), data, "Mine")


def register_and_train_model(graph, build_module):
    heta.register_model("Mine", build_module)
    return heta.train(graph, "mine")


@pytest.fixture(params=[wrap_as_victim, register_and_train_model])
def model_factory(request):
    return request.param


def apply_layer(self, x, edge_index, edge_weight):
    return self.layer(x, edge_index, edge_weight)


def apply_stored_edges(self, x, edge_index, edge_weight):
    return aggregate_messages(x, torch.as_tensor(self.edges), len(x))


def multiply_stored_adjacency(self, x, edge_index, edge_weight):
    return self.adjacency @ x


def build_adjacency(data):
    return torch.sparse_coo_tensor(
        data[CITES].edge_index, torch.ones(data[CITES].num_edges), (30, 30), check_invariants=True
    )


def build_module_with_edge_closure(data):
    edge_index = data[CITES].edge_index
    return make_two_branch_factory(lambda self, x, *_: aggregate_messages(x, edge_index, len(x)))(
        data
    )


def aggregate_edges_cached_by_count(self, x, edge_index, edge_weight):
    if self.edges is None or self.edges.shape != edge_index.shape:
        self.edges = edge_index
    return aggregate_messages(x, self.edges, len(x))


def aggregate_edges_cached_by_content(self, x, edge_index, edge_weight):
    if self.edges is None or not torch.equal(self.edges, edge_index):
        self.edges = edge_index
    return aggregate_messages(x, self.edges, len(x), edge_weight)


STALE_BUILDERS = {
    "cached layer": make_two_branch_factory(
        apply_layer, layer=lambda _: GCNConv(3, 3, cached=True)
    ),
    "attribute": make_two_branch_factory(
        apply_stored_edges, edges=lambda data: data[CITES].edge_index
    ),
    "numpy": make_two_branch_factory(
        apply_stored_edges, edges=lambda data: data[CITES].edge_index.numpy()
    ),
    "sparse": make_two_branch_factory(multiply_stored_adjacency, adjacency=build_adjacency),
    "dense": make_two_branch_factory(
        multiply_stored_adjacency, adjacency=lambda data: build_adjacency(data).to_dense()
    ),
    "degrees": make_two_branch_factory(
        lambda self, x, *edges: aggregate_messages(x, edges[0], len(x), edges[1]) * self.scales,
        scales=lambda data: (1 + data[CITES].edge_index[1].bincount(minlength=30))[:, None] ** -0.5,
    ),
    "closure": build_module_with_edge_closure,
    "edge count": make_two_branch_factory(aggregate_edges_cached_by_count, edges=lambda _: None),
    "precomputed": Precomputed,
}


@pytest.mark.parametrize("name", STALE_BUILDERS)
def test_module_that_caches_graph_raises_error_suggesting_cached_false(toy, model_factory, name):
    with pytest.raises(SettingError, match=r"'Mine' kept its first graph: .* cached=False"):
        model_factory(toy, STALE_BUILDERS[name])


@pytest.mark.parametrize(
    "convert_table", [torch.clone, torch.Tensor.numpy], ids=["tensor", "numpy"]
)
def test_precomputed_branch_with_message_passing_is_rejected(demo, model_factory, convert_table):
    directed_relation = next(
        candidate
        for candidate in demo.schema.directed_relations
        if candidate.receiver == demo.schema.target
    )
    (edge_type,) = (
        key for key, candidate in demo.edge_types.items() if candidate == directed_relation
    )

    class PartlyPrecomputed(nn.Module):
        def __init__(self, data):
            super().__init__()
            x = data[edge_type[0]].x
            edge_index = data[edge_type].edge_index
            self.table = convert_table(aggregate_messages(x, edge_index, len(demo.labels)))
            self.linear = nn.LazyLinear(len(demo.class_names))

        def forward(self, x_dict, edge_index_dict):
            aggregated = aggregate_messages(
                x_dict[edge_type[0]], edge_index_dict[edge_type], len(self.table)
            )
            return self.linear(torch.cat([aggregated, torch.as_tensor(self.table)], 1))

    with pytest.raises(SettingError, match=r"kept its first graph: .* precomputed aggregations do"):
        model_factory(demo, PartlyPrecomputed)


def test_cached_features_of_all_node_types_are_rejected(toy, model_factory):
    class Homogeneous(nn.Module):
        def __init__(self, data):
            super().__init__()
            self.inputs = nn.ModuleList(nn.LazyLinear(8) for _ in data.node_types)
            self.layer = SGConv(8, 3, cached=True)

        def forward(self, x_dict, edge_index_dict):
            x = torch.cat(
                [linear(x) for linear, x in zip(self.inputs, x_dict.values(), strict=True)]
            )
            return self.layer(x, edge_index_dict[CITES])[:30]

    with pytest.raises(SettingError, match="kept its first graph"):
        model_factory(toy, Homogeneous)


def test_unused_edge_weights_are_detected_in_frozen_module(toy):
    def build_module(data):
        return to_hetero(GraphSAGE((-1, -1), 8, 1, 3), data.metadata())

    network = register_and_train_model(toy, build_module).network
    network.set_behavior(Behavior())
    assert check_module_behavior(network, toy, "mine") == Behavior(uses_interception=True)


def test_edge_dependent_value_computed_in_build_is_rejected(toy):
    build_module = make_two_branch_factory(
        lambda self, x, *edges: (
            aggregate_messages(x, edges[0], len(x), edges[1]) * torch.tensor(self.scales)
        ),
        scales=lambda data: data[CITES].edge_index[1].bincount(minlength=30)[:, None].tolist(),
    )
    with pytest.raises(SettingError, match="edges that it was built with"):
        register_and_train_model(toy, build_module)


def apply_norm_and_embedding(self, x, edge_index, edge_weight):
    x = self.norm(x + self.embedding(self.node_ids))
    return aggregate_messages(x, edge_index, len(x), edge_weight)


VALID_BUILDERS = {
    "plain": TwoBranch,
    "dense adjacency": make_two_branch_factory(
        lambda self, *inputs: multiply_dense_adjacency(self, *inputs)
    ),
    "uncached layer": make_two_branch_factory(
        apply_layer, layer=lambda _: GCNConv(3, 3, add_self_loops=False)
    ),
    "content cache": make_two_branch_factory(
        aggregate_edges_cached_by_content, edges=lambda _: None
    ),
    "global attention": make_two_branch_factory(lambda self, x, *_: (x @ x.T).softmax(1) @ x),
    "embedding": make_two_branch_factory(
        apply_norm_and_embedding,
        norm=lambda _: LayerNorm(3),
        embedding=lambda _: nn.Embedding(30, 3),
        node_ids=lambda _: torch.arange(30),
    ),
    "random codes": make_two_branch_factory(
        lambda self, x, *_: x + self.codes, codes=lambda _: torch.randn(30, 3)
    ),
    "mean degree": make_two_branch_factory(
        lambda self, x, *edges: (
            aggregate_messages(x, edges[0], len(x), edges[1]) / self.mean_degree
        ),
        mean_degree=lambda data: data[CITES].num_edges / 30,
    ),
}


@pytest.mark.parametrize("name", VALID_BUILDERS)
def test_valid_module_is_accepted_and_has_edge_attention(toy, model_factory, name):
    model = model_factory(toy, VALID_BUILDERS[name])
    attention = heta.edge_attention(model, replace(model.graph, labels=toy.labels))
    assert get_model_label("mine") == "Mine" and attention["writes"].min() < 0


def test_gradient_is_finite_at_node_whose_weights_are_all_zero(toy):
    network = register_and_train_model(toy, VALID_BUILDERS["uncached layer"]).network
    weights = torch.ones(len(toy.edges["cites"]))
    weights[torch.tensor(toy.edges["cites"].pairs[1] < 10)] = 0
    logits = network(GraphTensors.from_graph(toy, CPU), {"cites": weights.requires_grad_()})
    (gradient,) = torch.autograd.grad(logits.sum(), weights)
    assert gradient.isfinite().all() and gradient.any()


def test_mlp_is_accepted_and_labeled_as_ignoring_edges(toy, model_factory):
    model = model_factory(toy, MLP)
    run = heta.attack(replace(model.graph, labels=toy.labels), "dice", rate=0.2)
    assert get_model_label("mine+purify") == "Mine (ignores edges) + purify"
    assert get_option_label("mine+purify") == "Mine + purify"
    cells = heta.view("scores", run, victims="mine").tables
    assert "Mine (ignores edges)" in next(iter(cells.values())).formatted_cells.to_string()
    model_factory(toy, TwoBranch)
    assert get_model_label("mine") == "Mine"


def test_functional_dropout_under_to_hetero_is_rejected(toy, model_factory):
    with pytest.raises(
        SettingError, match=r"different outputs for the same input.*torch\.nn\.Dropout"
    ):
        model_factory(toy, build_functional_dropout_module)


def average_messages_by_edge_count(self, x, edge_index, edge_weight):
    degrees = edge_index[1].bincount(minlength=len(x)).clamp(min=1)
    return aggregate_messages(x, edge_index, len(x), edge_weight) / degrees[:, None]


def apply_detached_weights(self, x, edge_index, edge_weight):
    return aggregate_messages(x, edge_index, len(x), edge_weight.detach())


@pytest.mark.parametrize(
    "build_module",
    [
        lambda data: to_hetero(GraphSAGE((-1, -1), 8, 2, 3), data.metadata()),
        make_two_branch_factory(lambda self, x, edges, _: aggregate_messages(x, edges, len(x))),
        make_two_branch_factory(average_messages_by_edge_count),
        make_two_branch_factory(apply_detached_weights),
    ],
    ids=["unused", "one relation", "mean", "detached"],
)
def test_invalid_edge_weight_parameter_is_replaced_by_interception(toy, build_module):
    model = wrap_as_victim(toy, build_module)
    graph = replace(model.graph, labels=toy.labels)
    assert model.network.behavior.uses_interception
    assert heta.edge_attention(model, graph)["cites"].min() < 0
    assert_zero_weights_equal_deletion(model, graph)


def assert_zero_weights_equal_deletion(model, graph):
    zeros = {"cites": torch.zeros(len(graph.edges["cites"]))}
    np.testing.assert_allclose(
        model.network(GraphTensors.from_graph(graph, CPU), zeros).softmax(1),
        model.predict(graph.copy_without_relations(["cites"])),
        atol=1e-6,
    )


def multiply_dense_adjacency(self, x, edge_index, edge_weight=1):
    adjacency = x.new_zeros(len(x), len(x))
    adjacency[edge_index[1], edge_index[0]] = edge_weight
    return adjacency @ x


@pytest.mark.parametrize(
    ("build_module", "cause"),
    [
        (
            make_two_branch_factory(
                lambda self, x, edges, _: multiply_dense_adjacency(self, x, edges)
            ),
            r"first in the forward\(\) of Variant.*Also, weight 0 in",
        ),
        (
            make_two_branch_factory(
                lambda self, x, edges, edge_weight: multiply_dense_adjacency(
                    self, x, edges, edge_weight.detach()
                )
            ),
            "no gradient in edge_weight_dict for the relation 'cites'",
        ),
    ],
    ids=["one relation", "detached"],
)
def test_module_with_invalid_edge_weights_is_accepted_as_victim_but_not_as_source(
    toy, model_factory, build_module, cause
):
    model = model_factory(toy, build_module)
    graph = replace(model.graph, labels=toy.labels)
    with pytest.raises(SettingError, match=f"takes no edge weights.*{cause}"):
        heta.edge_attention(model, graph)
    with pytest.raises(SettingError, match="takes no edge weights"):
        heta.attack(graph, "fgsm", source="mine")
    run = heta.attack(graph, "dice", rate=0.2)
    assert "Mine" in heta.view("subgraph", run, victims="mine", node="paper:20").finding
    assert_zero_weights_equal_deletion(model, graph)


def test_training_on_cpu_does_not_call_cuda_driver(toy, monkeypatch):
    def raise_driver_error(*args):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    expected = register_and_train_model(toy, TwoBranch).predict(toy)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "manual_seed_all", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, raise_driver_error)
    np.testing.assert_array_equal(heta.train(toy, "mine", device="cpu").predict(toy), expected)


def test_pyg_layer_error_on_python_315_recommends_python_314(toy, monkeypatch):
    def build_module(data):
        # The signature that Python 3.15 gives this function.
        monkeypatch.setattr(typing, "_eval_type", lambda value, globalns, localns, type_params: 0)
        monkeypatch.setattr(sys, "version_info", (3, 15, 0))
        return SAGEConv(3, 3)

    with pytest.raises(heta.HetaError, match=r"on Python 3\.15: .* Use Python 3\.14"):
        register_and_train_model(toy, build_module)
