"""Tests that HAN classifies nodes without metapath neighbors by their input features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.graph import EdgeSet
from tests.graphs import make_cpu_tensors, make_untrained_network


def remove_test_node_edges(graph):
    edges = {}
    for relation in graph.schema.relations:
        edge_index = graph.edges[relation.name].pairs
        is_target = np.array([[relation.head], [relation.tail]]) == graph.schema.target
        keep_mask = ~(is_target & np.isin(edge_index, graph.split.test)).any(0)
        edges[relation.name] = EdgeSet.from_endpoints(*edge_index[:, keep_mask])
    return replace(graph, edges=edges)


@pytest.mark.parametrize("name", ["han", "han-rohe"])
@pytest.mark.parametrize("weighted", [False, True])
def test_metapath_aggregation_returns_input_for_isolated_nodes(toy, name, weighted):
    graph = remove_test_node_edges(toy)
    network = make_untrained_network(name, graph)
    topology = make_cpu_tensors(graph).topology
    values = torch.randn(8, 30, 8, generator=torch.Generator().manual_seed(0)).double()
    edge_weights = {
        relation_name: torch.ones(len(edges)).double()
        for relation_name, edges in graph.edges.items()
        if weighted
    }
    test_nodes = graph.split.test.tolist()
    for index, metapath in enumerate(graph.schema.metapaths):
        output = network.aggregate_metapath(index, metapath, values, topology, edge_weights)
        assert_close(output[:, test_nodes], values[:, test_nodes])


def test_han_classifies_isolated_test_nodes_by_their_features(demo):
    graph = remove_test_node_edges(demo)
    majority_score = np.bincount(graph.labels[graph.split.test]).max() / len(graph.split.test)
    assert heta.train(graph, "han").score(graph).micro_f1 > majority_score + 0.15


def test_han_is_continuous_as_edge_weights_approach_zero(toy):
    network = make_untrained_network("han", toy)
    tensors = make_cpu_tensors(toy)
    near_zero_logits, zero_weight_logits = (
        network(
            tensors,
            {
                relation_name: torch.full([len(edges)], weight).double()
                for relation_name, edges in toy.edges.items()
            },
        )
        for weight in (1e-8, 0)
    )
    assert_close(near_zero_logits, zero_weight_logits, atol=1e-5, rtol=0)
    distinct_feature_rows = np.unique(toy.nodes["paper"].features.toarray(), axis=0)
    assert len(zero_weight_logits.round(decimals=9).unique(dim=0)) == len(distinct_feature_rows)
