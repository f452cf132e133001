"""Tests that each model matches PyG's layers or a dense implementation at equal parameters."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GCNConv, HANConv, HGTConv, RGCNConv

from heta_core.models import han, hgt, simplehgn
from heta_core.ops.metapaths import get_metapath_neighborhoods
from tests.graphs import make_cpu_tensors, make_toy_graph, make_untrained_network
from tests.models import dense_reference


@pytest.fixture(params=[0.05, 0.15, 0.6], ids=["sparse", "medium", "crowded"])
def graph(request):
    return make_toy_graph(density=request.param)


def build_homogeneous_inputs(network, graph):
    """Return `x`, `edge_index` and `edge_type` of the homogeneous graph, with papers first."""
    embeddings = network.projection(make_cpu_tensors(graph))
    counts = torch.tensor([0, *map(len, embeddings.values())]).cumsum(0)
    node_offsets = dict(zip(embeddings, counts, strict=False))
    edges = [
        torch.tensor(graph.get_directed_edge_index(directed_relation).copy())
        + torch.tensor(
            [[node_offsets[directed_relation.sender]], [node_offsets[directed_relation.receiver]]]
        )
        for directed_relation in graph.schema.directed_relations
    ]
    edge_types = torch.cat(
        [
            torch.full((edge_index.shape[1],), relation_index)
            for relation_index, edge_index in enumerate(edges)
        ]
    )
    return torch.cat(list(embeddings.values())), torch.cat(edges, 1), edge_types


def load_conv_parameters(conv, **state_dict):
    conv.double().requires_grad_(False).load_state_dict(state_dict)
    return conv


def test_projection_is_affine_in_features(graph):
    projection = make_untrained_network("rgcn", graph).projection
    embeddings = projection(make_cpu_tensors(graph))
    for name, nodes in graph.nodes.items():
        inputs = (
            torch.tensor(nodes.features.toarray()) if nodes.num_features else torch.eye(nodes.count)
        )
        weight, bias = projection.get_weight_and_bias(name)
        assert_close(embeddings[name], inputs.double() @ weight + bias)


def test_rgcn_equals_rgcnconv(graph):
    network = make_untrained_network("rgcn", graph)
    x, edges, edge_types = build_homogeneous_inputs(network, graph)
    for layer_index, layer in enumerate(network.layers):
        conv = RGCNConv(*layer.root.weight.shape, len(layer.messages))
        load_conv_parameters(
            conv,
            weight=torch.stack(list(layer.messages)),
            root=layer.root.weight,
            bias=layer.root.bias,
        )
        x = conv(x.relu() if layer_index else x, edges, edge_types)
    assert_close(network(make_cpu_tensors(graph)), x[:30])


def test_hgt_equals_hgtconv(graph):
    network = make_untrained_network("hgt", graph)
    directed_relations = graph.schema.directed_relations
    edges = {
        (directed_relation.sender, f"c{relation_index}", directed_relation.receiver): torch.tensor(
            graph.get_directed_edge_index(directed_relation).copy()
        )
        for relation_index, directed_relation in enumerate(directed_relations)
    }
    x = network.projection(make_cpu_tensors(graph))
    for layer in network.layers:
        state_dict = {
            "k_rel.weight": layer.attention.transpose(0, 1).flatten(0, 1),
            "v_rel.weight": layer.message.transpose(0, 1).flatten(0, 1),
        }
        for index, name in enumerate(graph.nodes):
            parts = layer.key[index], layer.query[index], layer.value[index]
            state_dict[f"kqv_lin.lins.{name}.weight"] = torch.cat([part.weight.T for part in parts])
            state_dict[f"kqv_lin.lins.{name}.bias"] = torch.cat([part.bias for part in parts])
            state_dict[f"out_lin.lins.{name}.weight"] = layer.output[index].weight.T
            state_dict[f"out_lin.lins.{name}.bias"] = layer.output[index].bias
            state_dict[f"skip.{name}"] = layer.gate[index, None]
        for index, edge_type in enumerate(edges):
            state_dict[f"p_rel.{'__'.join(edge_type)}"] = layer.prior[index, None]
        conv = load_conv_parameters(
            HGTConv(64, 64, (list(graph.nodes), list(edges)), hgt.NUM_HEADS), **state_dict
        )
        x = {name: functional.layer_norm(out, [64]) for name, out in conv(x, edges).items()}
    assert_close(network(make_cpu_tensors(graph)), network.classifier(x["paper"]))


def count_metapath_instances(graph, metapath):
    """Count the paths between target nodes with dense products, [num_dst_nodes, num_src_nodes]."""
    total = torch.eye(30, dtype=torch.float64)
    for directed_relation in metapath:
        senders, receivers = torch.tensor(graph.get_directed_edge_index(directed_relation).copy())
        adjacency = total.new_zeros(
            graph.nodes[directed_relation.receiver].count,
            graph.nodes[directed_relation.sender].count,
        )
        adjacency[receivers, senders] = 1
        total = adjacency @ total
    return total


@pytest.mark.parametrize("score_scale", [1, 500], ids=["ordinary", "huge scores"])
def test_han_equals_hanconv(graph, score_scale):
    network = make_untrained_network("han", graph)
    network.sending *= score_scale
    edges = {
        ("paper", f"m{index}", "paper"): (count_metapath_instances(graph, metapath) + torch.eye(30))
        .T.nonzero()
        .T
        for index, metapath in enumerate(graph.schema.metapaths)
    }
    state_dict = {
        "q": network.semantic_query.T,
        "k_lin.weight": network.semantic_key.weight.T,
        "k_lin.bias": network.semantic_key.bias,
        "proj.paper.weight": torch.eye(64),
        "proj.paper.bias": torch.zeros(64),
    }
    for index, edge_type in enumerate(edges):
        state_dict[f"lin_src.{'__'.join(edge_type)}"] = network.sending[index, None]
        state_dict[f"lin_dst.{'__'.join(edge_type)}"] = network.receiving[index, None]
    conv = load_conv_parameters(
        HANConv(64, 64, (["paper"], list(edges)), han.NUM_HEADS), **state_dict
    )
    expected = network.classifier(conv(network.projection(make_cpu_tensors(graph)), edges)["paper"])
    assert_close(network(make_cpu_tensors(graph)), expected)


def test_toy_graph_covers_grouped_and_pairwise_han_attention():
    graph = make_toy_graph()
    grouping_flags = {
        get_metapath_neighborhoods(
            make_cpu_tensors(graph).topology, metapath
        ).should_use_dense_attention
        for metapath in graph.schema.metapaths
    }
    assert grouping_flags == {True, False}


@pytest.mark.parametrize("name", dense_reference.LOGIT_FUNCTIONS)
def test_fractional_edge_weights_match_dense_reference(graph, name):
    network = make_untrained_network(name, graph)
    tensors = make_cpu_tensors(graph)
    generator = torch.Generator().manual_seed(0)
    adjacency, edge_weights = dense_reference.sample_weighted_adjacency(graph, generator)
    expected = dense_reference.LOGIT_FUNCTIONS[name](
        network, network.projection(tensors), adjacency
    )
    assert_close(network(tensors, edge_weights), expected)


@pytest.mark.parametrize("residual_weight", [0.0, simplehgn.ATTENTION_RESIDUAL])
def test_simplehgn_equals_gatconv_with_edge_embeddings(graph, monkeypatch, residual_weight):
    """Compare SimpleHGN with `GATConv` plus the attention residual, which `GATConv` lacks."""
    monkeypatch.setattr(simplehgn, "ATTENTION_RESIDUAL", residual_weight)
    network = make_untrained_network("simplehgn", graph)
    x, edges, edge_types = build_homogeneous_inputs(network, graph)
    edges = torch.cat([edges, torch.arange(len(x)).expand(2, -1)], 1)
    edge_types = torch.cat([edge_types, torch.full((len(x),), -1)])
    attentions = []
    for layer in [*network.hidden, network.output]:
        # The degree bias is an extra edge feature, with coefficient 1 in every head's score.
        bias_projection = layer.edge_scorer / layer.edge_scorer.square().sum(1, keepdim=True)
        embeddings = torch.cat(
            [simplehgn.EDGE_LR_SCALE * layer.edge_types, layer.start[:, None]], 1
        )
        state_dict = {
            "lin.weight": layer.weight.T,
            "att_src": layer.sending[None],
            "att_dst": layer.receiving[None],
            "lin_edge.weight": torch.cat([layer.edge_weight, bias_projection.view(1, -1)]).T,
            "att_edge": layer.edge_scorer[None],
        }
        if layer.residual is not None:
            state_dict["res.weight"] = layer.residual.T
        conv = GATConv(
            64,
            layer.sending.shape[1],
            layer.num_heads,
            negative_slope=0.05,
            add_self_loops=False,
            edge_dim=simplehgn.EDGE_CHANNELS + 1,
            bias=False,
            residual=layer.residual is not None,
        )
        out, (_, attention) = load_conv_parameters(conv, **state_dict)(
            x, edges, embeddings[edge_types], return_attention_weights=True
        )
        if layer is network.hidden[1]:
            messages = conv.lin(x).unflatten(1, (layer.num_heads, -1))[edges[0]]
            change = residual_weight * (attentions[0] - attention)[..., None] * messages
            out = out.index_add(0, edges[1], change.flatten(1))
        attentions.append(attention)
        x = functional.elu(out)
    assert_close(network(make_cpu_tensors(graph)), functional.normalize(out[:30]))


def test_surrogate_matches_equations_4_and_5(graph):
    network = make_untrained_network("surrogate", graph)
    initial, edges, edge_types = build_homogeneous_inputs(network, graph)
    operator = 0
    for index, mu in enumerate(network.mu):
        senders, receivers = edges[:, edge_types // 2 == index]
        adjacency_with_self_loops = torch.eye(len(initial), dtype=torch.float64)
        adjacency_with_self_loops.index_put_(
            (receivers, senders), adjacency_with_self_loops.new_ones(1), accumulate=True
        )
        scale = adjacency_with_self_loops.sum(1).rsqrt()
        operator = operator + mu * scale[:, None] * adjacency_with_self_loops * scale
    hidden = initial
    for _ in range(3):
        hidden = (operator @ hidden).relu()
    combined = (1 - network.alpha) * hidden + network.alpha * initial
    assert_close(
        network(make_cpu_tensors(graph)), network.classifier(network.hidden(combined[:30]).relu())
    )
    assert network.mu.sum() == pytest.approx(1)


def test_gcn_equals_gcnconv_on_homogeneous_graph(graph):
    network = make_untrained_network("plain-gcn", graph)
    x, edges, _ = build_homogeneous_inputs(network, graph)
    # PyG would merge the graph's self-loops with the ones that it adds.
    edges = torch.cat([edges, torch.arange(len(x)).expand(2, -1)], 1)
    layers = (
        (torch.eye(64), torch.zeros(64)),
        (network.classifier.weight.T, network.classifier.bias),
    )
    for layer_index, (weight, bias) in enumerate(layers):
        conv = GCNConv(64, len(weight), add_self_loops=False)
        x = load_conv_parameters(conv, **{"lin.weight": weight, "bias": bias})(
            x.relu() if layer_index else x, edges
        )
    assert_close(network(make_cpu_tensors(graph)), x[:30])


def test_metapath_gcn_matches_dense_reference(graph):
    network = make_untrained_network("metapath-gcn", graph)
    adjacency = dense_reference.build_dense_adjacency(graph)
    path_counts = (
        torch.eye(30)
        + adjacency["cites"]
        + adjacency["cites"].T
        + adjacency["appears"] @ adjacency["appears"].T
    )
    path_counts += (
        adjacency["writes"].T @ adjacency["writes"] + adjacency["reviews"].T @ adjacency["reviews"]
    )
    mean_operator = functional.normalize(path_counts, p=1)
    x = network.projection(make_cpu_tensors(graph))["paper"]
    assert_close(
        network(make_cpu_tensors(graph)),
        network.classifier(mean_operator @ (mean_operator @ x).relu()),
    )
