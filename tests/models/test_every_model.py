"""Tests that every registered model handles edge weights, gradients and injected nodes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from heta_core.graph import InjectNodes, Perturbation
from heta_core.models.registry import MODELS
from tests.graphs import (
    apply_edge_masks,
    make_cpu_tensors,
    make_random_schema_graph,
    make_untrained_network,
)

parametrize_models = pytest.mark.parametrize("name", MODELS)
seeds = st.integers(0, 10_000)


@parametrize_models
@given(seed=seeds)
def test_binary_edge_weights_match_edge_deletion(name, seed):
    graph = make_random_schema_graph(seed)
    rng = np.random.default_rng(seed)
    network = make_untrained_network(name, graph)
    keep_masks = {
        relation_name: rng.random(len(edges)) < rng.choice([0, 0.5, 1])
        for relation_name, edges in graph.edges.items()
    }
    filtered_graph, edge_weights = apply_edge_masks(graph, keep_masks)
    assert_close(
        network(make_cpu_tensors(graph), edge_weights), network(make_cpu_tensors(filtered_graph))
    )


@parametrize_models
@given(seed=seeds)
def test_restricted_forward_matches_rows_of_full_forward(name, seed):
    graph = make_random_schema_graph(seed)
    rng = np.random.default_rng(seed)
    network = make_untrained_network(name, graph)
    tensors = make_cpu_tensors(graph)
    output_nodes = rng.permutation(12)[: rng.integers(1, 6)]
    edge_weights = {
        relation_name: torch.tensor(rng.random(len(graph.edges[relation_name])))
        for relation_name in list(graph.edges)[1:]
    }
    assert_close(
        network(tensors.restrict_to_output_nodes(output_nodes), edge_weights),
        network(tensors, edge_weights)[output_nodes],
    )


@parametrize_models
def test_edge_weights_are_twice_differentiable(name, toy):
    network = make_untrained_network(name, toy)
    tensors = make_cpu_tensors(toy)
    rng = np.random.default_rng(0)
    edge_weights = [
        torch.tensor(rng.uniform(0.1, 0.9, len(edges))).requires_grad_()
        for edges in toy.edges.values()
    ]

    def compute_logits(*values):
        return network(tensors, dict(zip(toy.edges, values, strict=True)))

    assert torch.autograd.gradcheck(compute_logits, edge_weights, fast_mode=True)
    assert torch.autograd.gradgradcheck(compute_logits, edge_weights, fast_mode=True)


@parametrize_models
def test_gradient_at_weight_one_matches_backward_finite_difference(name, toy):
    network = make_untrained_network(name, toy)
    tensors = make_cpu_tensors(toy)
    step_size = 1e-7
    direction = torch.tensor(np.random.default_rng(0).random(toy.num_edges))

    def compute_loss(edge_weights):
        weights_by_relation = edge_weights.split([len(edges) for edges in toy.edges.values()])
        return network(tensors, dict(zip(toy.edges, weights_by_relation, strict=True))).sin().sum()

    ones = torch.ones_like(direction, requires_grad=True)
    (gradient,) = torch.autograd.grad(compute_loss(ones), ones)
    expected = (compute_loss(ones) - compute_loss(ones - step_size * direction)) / step_size
    assert_close(gradient @ direction, expected, atol=1e-5, rtol=1e-3)


def test_injected_node_without_features_is_projected_to_bias(toy):
    projection = make_untrained_network("rgcn", toy).projection
    attacked = Perturbation((InjectNodes(1, "venue", 1),)).apply_to_graph(toy)
    before, after = (projection(make_cpu_tensors(graph))["venue"] for graph in (toy, attacked))
    assert_close(after, torch.cat([before, projection.get_weight_and_bias("venue")[1][None]]))
