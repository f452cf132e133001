"""Tests that edge weights on unmodified PyG modules equal deletion and have true gradients."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric import utils

import heta_core as heta
from heta_core.models.behavior import check_module_behavior
from heta_core.models.layers import skip_dropout
from heta_core.models.pyg_network import Behavior
from heta_core.models.pyg_weighting import EdgeWeightMode
from heta_core.models.registry import MODELS
from tests.graphs import apply_edge_masks, make_cpu_tensors, make_random_schema_graph
from tests.models.pyg_modules import (
    CHANNELS,
    Classifier,
    ContentCachedConv,
    DotProductAttention,
    NormalizedConv,
    build_with_function,
    build_with_hetero_conv,
    build_with_hetero_layer,
    build_with_to_hetero,
    build_with_to_homogeneous,
    get_typed_edges,
)

pytestmark = pytest.mark.usefixtures("registries")

SIZES = CHANNELS, CHANNELS
HEAD_SIZES = CHANNELS, CHANNELS // 2, 2
BIPARTITE_LAYERS = {
    "SAGEConv": partial(pyg.SAGEConv, *SIZES),
    "GraphConv": partial(pyg.GraphConv, *SIZES),
    "GINConv": lambda: pyg.GINConv(nn.Sequential(nn.Linear(*SIZES), nn.Tanh()), train_eps=True),
    "GATConv": partial(pyg.GATConv, *HEAD_SIZES, add_self_loops=False, dropout=0.5),
    "GATv2Conv": partial(pyg.GATv2Conv, *HEAD_SIZES, add_self_loops=False),
    "TransformerConv": partial(pyg.TransformerConv, *HEAD_SIZES, beta=True),
}
make_gcn_layer = partial(pyg.GCNConv, *SIZES)
STOCK_BUILDERS = {
    **{f"{name} to_hetero": build_with_to_hetero(make) for name, make in BIPARTITE_LAYERS.items()},
    **{
        f"{name} HeteroConv": build_with_hetero_conv(make)
        for name, make in BIPARTITE_LAYERS.items()
    },
    "GCNConv to_hetero": build_with_to_hetero(make_gcn_layer),
    "GCNConv HeteroConv": build_with_hetero_conv(make_gcn_layer, BIPARTITE_LAYERS["SAGEConv"]),
    "RGCNConv": build_with_to_homogeneous(partial(pyg.RGCNConv, *SIZES, 10), get_typed_edges),
    "HGTConv": build_with_hetero_layer(lambda data: pyg.HGTConv(*SIZES, data.metadata(), 2)),
    "HANConv": build_with_hetero_layer(lambda data: pyg.HANConv(*SIZES, data.metadata(), 2)),
}


def sum_messages(x, sources, destinations):
    return torch.zeros_like(x).index_add_(0, destinations, x[sources])


def average_by_bincount(x, sources, destinations):
    degrees = destinations.bincount(minlength=len(x)).clamp(min=1)
    return sum_messages(x, sources, destinations) / degrees[:, None]


def attend_without_stabilization(x, sources, destinations):
    scores = (x[sources] * x[destinations]).sum(1).exp()
    totals = utils.scatter(scores, destinations, dim_size=len(x))
    messages = (scores / totals[destinations])[:, None] * x[sources]
    return utils.scatter(messages, destinations, dim_size=len(x))


def get_sorted_renumbered_edges(data):
    new_indices = torch.arange(data.num_nodes).flip(0)
    return [utils.sort_edge_index(new_indices[data.edge_index], sort_by_row=False)]


def build_ready_made_model(model_class, **options):
    return lambda data: Classifier(
        data, pyg.to_hetero(model_class(*SIZES, 2, act="tanh", **options), data.metadata())
    )


OTHER_BUILDERS = {
    **{
        aggregation: build_with_to_homogeneous(partial(pyg.SAGEConv, *SIZES, aggregation))
        for aggregation in ("max", "min", "mul", "var", "softmax")
    },
    "GCN self-loops": build_with_to_homogeneous(make_gcn_layer),
    "GCN no self-loops": build_with_to_homogeneous(partial(make_gcn_layer, add_self_loops=False)),
    "GAT edge features": build_with_to_homogeneous(
        partial(pyg.GATConv, *HEAD_SIZES, edge_dim=1, residual=True),
        lambda data: (data.edge_index, data.edge_type.to(data.x.dtype)),
    ),
    "FastRGCNConv": build_with_to_homogeneous(
        partial(pyg.FastRGCNConv, *SIZES, 10), get_typed_edges
    ),
    "sorted edges": build_with_to_homogeneous(make_gcn_layer, get_sorted_renumbered_edges),
    "GraphSAGE": build_ready_made_model(pyg.GraphSAGE, jk="cat"),
    "GAT": build_ready_made_model(pyg.GAT, heads=2, add_self_loops=False),
    "GIN": build_ready_made_model(pyg.GIN, norm="batch_norm"),
    "own normalization": build_with_to_homogeneous(NormalizedConv),
    "own attention": build_with_to_homogeneous(DotProductAttention),
    "own cache": build_with_to_homogeneous(ContentCachedConv),
    "bincount": build_with_function(average_by_bincount),
    "own softmax": build_with_function(attend_without_stabilization),
}


def iter_random_graphs(first_seed, num_node_types):
    """Yield graphs with edges whose node types all receive messages, as `to_hetero` requires."""
    for graph in map(make_random_schema_graph, count(first_seed)):
        receivers = {relation.receiver for relation in graph.schema.directed_relations}
        if (
            len(receivers) == len(graph.nodes) in num_node_types
            and graph.degrees(graph.schema.target).mean() >= 3
        ):
            yield graph


def build_verified_network(graph, build):
    """Build an untrained float64 network, which must pass the checks in float32."""
    heta.register_model("mine", build)
    torch.manual_seed(0)
    network = MODELS["mine"].load_implementation()(graph, torch.Generator())
    network.set_behavior(check_module_behavior(network, graph, "mine"))
    assert network.behavior == Behavior(uses_interception=True)
    return network.double().requires_grad_(False)


def compute_logits(network, graph, weights=None):
    tensors = make_cpu_tensors(graph)
    x_dict = {node_type: x.double() for node_type, x in network.projection(tensors).items()}
    edge_weights = {}
    if weights is not None:
        sizes = [len(edges) for edges in graph.edges.values()]
        edge_weights = dict(zip(graph.edges, weights.split(sizes), strict=True))
    return network.compute_logits_from_embeddings(
        x_dict, tensors.topology, edge_weights, skip_dropout
    )


def sample_deletion(graph, seed):
    """Return the graph with about 60% of its edges, and the equivalent weights."""
    rng = np.random.default_rng(seed)
    masks = {name: rng.random(len(edges)) < 0.6 for name, edges in graph.edges.items()}
    edited_graph, edge_weights = apply_edge_masks(graph, masks)
    return edited_graph, torch.cat(list(edge_weights.values()))


def find_addable_edges(graph, edited_graph):
    """Mask the absent edges between nodes that are not isolated, where a softmax is continuous."""
    masks = []
    for name, edges in graph.edges.items():
        kept_edges = edited_graph.edges[name]
        is_connected = map(np.isin, edges.pairs, kept_edges.pairs, strict=True)
        masks.append(np.logical_and(*is_connected) & ~kept_edges.contains_keys(edges.keys))
    return torch.tensor(np.concatenate(masks))


def assert_gradient_equals_finite_differences(network, graph, weights, direction, step=1e-8):
    """Compare with a one-sided difference, since a weight stays between 0 and 1."""
    logits = compute_logits(network, graph, weights.requires_grad_())
    coefficients = torch.randn_like(logits)
    (gradient,) = torch.autograd.grad((coefficients * logits).sum(), weights)
    difference = compute_logits(network, graph, weights + step * direction) - logits
    expected = (coefficients * difference).sum().item() / step
    assert (gradient @ direction).item() == pytest.approx(expected, rel=1e-4, abs=2e-6)
    return expected


def assert_exact_edge_weights(graph, build):
    network = build_verified_network(graph, build)
    edited_graph, weights = sample_deletion(graph, 0)
    expected = compute_logits(network, edited_graph)
    assert not torch.allclose(expected, compute_logits(network, graph))
    torch.testing.assert_close(
        compute_logits(network, graph, weights), expected, rtol=0, atol=1e-12
    )
    addition = torch.rand_like(weights) * find_addable_edges(graph, edited_graph)
    assert assert_gradient_equals_finite_differences(network, graph, weights, addition)
    removal = -torch.rand_like(weights) * weights.detach()
    assert assert_gradient_equals_finite_differences(network, graph, weights, removal)
    assert assert_gradient_equals_finite_differences(
        network, graph, 0.1 + 0.8 * torch.rand_like(weights), torch.randn_like(weights)
    )


@pytest.mark.parametrize("name", STOCK_BUILDERS)
@pytest.mark.parametrize("num_graphs", [1, pytest.param(6, marks=pytest.mark.thorough)])
def test_stock_layer_has_exact_edge_weights_on_random_schemas(name, num_graphs):
    # GCNConv is not defined between two node types, and `to_hetero` applies it to all relations.
    num_node_types = [1] if name == "GCNConv to_hetero" else [2, 3, 4]
    graphs = iter_random_graphs(100 * list(STOCK_BUILDERS).index(name), num_node_types)
    for graph in islice(graphs, num_graphs):
        assert_exact_edge_weights(graph, STOCK_BUILDERS[name])


@pytest.mark.parametrize("name", OTHER_BUILDERS)
def test_other_module_has_exact_edge_weights(name):
    graph = next(iter_random_graphs(0, [2, 3]))
    assert_exact_edge_weights(graph, OTHER_BUILDERS[name])


@pytest.mark.parametrize(
    "name", [name for name in STOCK_BUILDERS if not name.endswith("to_hetero")]
)
def test_concurrent_calls_apply_only_their_own_weights(name):
    graph = next(iter_random_graphs(0, [2]))
    heta.register_model("mine", STOCK_BUILDERS[name])
    network = MODELS["mine"].load_implementation()(graph, torch.Generator()).double()
    network.set_behavior(Behavior(uses_interception=True))

    def compute_logits_and_gradient(seed):
        if seed is None:
            return compute_logits(network, graph), ()
        weights = sample_deletion(graph, seed)[1].requires_grad_()
        logits = compute_logits(network, graph, weights)
        return logits, torch.autograd.grad(logits.square().sum(), weights)

    seeds = 1, 2, None
    expected = list(map(compute_logits_and_gradient, seeds))
    deletion_logits = compute_logits(network, sample_deletion(graph, 1)[0])
    torch.testing.assert_close(expected[0][0], deletion_logits)
    barrier = threading.Barrier(len(seeds), timeout=60)

    def wait_for_other_threads(*_):
        barrier.wait()

    # All threads are inside each layer at the same time.
    for layer in network.modules():
        if isinstance(layer, pyg.MessagePassing):
            layer.register_aggregate_forward_pre_hook(wait_for_other_threads)
    with ThreadPoolExecutor(len(seeds)) as executor:
        actual = list(executor.map(compute_logits_and_gradient, seeds))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_absent_edge_with_overflowing_attention_score_changes_no_logit(toy):
    network = build_verified_network(toy, build_with_to_homogeneous(DotProductAttention))
    network.module.body.first.scale = network.module.body.second.scale = 1e5
    edited_graph, weights = sample_deletion(toy, 0)
    logits = compute_logits(network, toy, weights.requires_grad_())
    torch.testing.assert_close(logits, compute_logits(network, edited_graph))
    assert torch.autograd.grad(logits.sum(), weights)[0].isfinite().all()


def compute_aggregation(aggregate, messages, weights):
    """Aggregate one message per edge at node 0."""
    edge_index = torch.zeros(2, len(messages), dtype=torch.int64)
    with EdgeWeightMode([edge_index], [weights]):
        return aggregate(messages, edge_index[1], dim_size=1).sum()


@pytest.mark.parametrize("messages", [[3.0, -1, 7, 5, 2], [0.0, 4, 0, 1, 9]])
@pytest.mark.parametrize("mask", [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 1, 0]])
def test_gradient_of_maximum_is_the_effect_of_flipping_each_edge(messages, mask):
    messages, mask = torch.tensor(messages)[:, None], torch.tensor(mask).bool()
    weights = mask.float().requires_grad_()
    output = compute_aggregation(pyg.MaxAggregation(), messages, weights)
    (gradient,) = torch.autograd.grad(output, weights)
    for is_flipped, derivative in zip(torch.eye(5).bool(), gradient, strict=True):
        with_edge, without_edge = messages[mask | is_flipped], messages[mask & ~is_flipped]
        assert derivative == with_edge.max() - max(without_edge, default=0)


def average_by_scatter_reduce(messages, index, dim_size):
    initial = messages.new_zeros(dim_size, 1)
    return initial.scatter_reduce(0, index[:, None], messages, "mean", include_self=False)


@pytest.mark.parametrize("aggregate", [pyg.MeanAggregation(), average_by_scatter_reduce])
def test_mean_at_degree_one_has_one_sided_derivatives(aggregate):
    weights = torch.tensor([1.0, 0], requires_grad=True)
    output = compute_aggregation(aggregate, torch.tensor([[3.0], [10]]), weights)
    assert torch.autograd.grad(output, weights)[0].tolist() == [3, 10 - 3]


def test_gradient_of_softmax_at_isolated_node_is_the_effect_of_adding_each_edge():
    messages = torch.tensor([[30.0], [-200.0], [2.0]])
    weights = torch.zeros(3, requires_grad=True)
    output = compute_aggregation(pyg.SoftmaxAggregation(), messages, weights)
    assert output == 0 and torch.autograd.grad(output, weights)[0].equal(messages[:, 0])


@pytest.mark.parametrize("aggregation", [pyg.MaxAggregation(), pyg.SoftmaxAggregation()], ids=str)
def test_second_derivative_equals_finite_differences(aggregation):
    messages = torch.tensor([[3.0], [-1], [4], [5], [2]], dtype=torch.float64, requires_grad=True)
    weights = torch.tensor([1, 0.3, 1, 0.6, 1], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(
        partial(compute_aggregation, aggregation), (messages, weights)
    )
