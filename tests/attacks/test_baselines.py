from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.attacks.injection.neighbor_selection import select_neighbors
from heta_core.graph import AddEdges, EdgeSet
from heta_core.models.aggregation import RecordingAggregator
from heta_core.models.gcn import HomogeneousGCN
from heta_core.models.layers import skip_dropout
from tests.graphs import make_cpu_tensors, make_untrained_network
from tests.models.dense_reference import build_dense_adjacency


def get_edge_additions(run):
    return [edit for edit in run.perturbation.edits if isinstance(edit, AddEdges)]


@pytest.mark.parametrize("name", ["plain-gcn", "metapath-gcn"])
@pytest.mark.parametrize("relation", ["cites", "writes", "appears"])
def test_factorized_edge_gradient_matches_autograd(toy, name, relation):
    network = make_untrained_network(name, toy)
    tensors = make_cpu_tensors(toy)
    adjacency = build_dense_adjacency(toy)[relation]
    aggregator = RecordingAggregator(tensors.topology)
    loss = network.compute_logits(network.projection(tensors), aggregator, skip_dropout).sin().sum()
    forward, backward = aggregator.compute_gradient_factors(
        loss, toy.schema.get_relation(relation).directed_relations
    )

    complete_graph = replace(
        toy,
        edges={
            **toy.edges,
            relation: EdgeSet.from_endpoints(*np.nonzero(np.ones(adjacency.shape))),
        },
    )
    edge_weights = adjacency.flatten().requires_grad_()
    network(make_cpu_tensors(complete_graph), {relation: edge_weights}).sin().sum().backward()
    assert_close(forward[0] @ forward[1].T, edge_weights.grad.view_as(adjacency))
    assert_close(backward[1] @ backward[0].T, edge_weights.grad.view_as(adjacency))


def test_neighbor_selection_excludes_existing_neighbors():
    src_factors = -torch.ones(3, 1)
    dst_factors = torch.arange(4.0)[:, None]
    selected = select_neighbors(
        src_factors, dst_factors, 2, True, torch.tensor([[3, 2], [0, 3], [1, 0]])
    )
    assert selected.tolist() == [[1, 0], [2, 1], [3, 2]]


@pytest.mark.parametrize("method", ["fga", "rohe-attack"])
def test_greedy_attacks_copy_features_of_existing_nodes(toy, method):
    run = heta.attack(toy, method, rate=0.3, features="unbounded")
    copied = [edit for edit in run.perturbation.injections if edit.features is not None]
    assert copied
    for edit in copied:
        real_rows = toy.nodes[edit.node_type].features.toarray().tolist()
        assert all(row in real_rows for row in edit.features.toarray().tolist())


def test_fga_uses_several_relations_and_rohe_uses_one(demo):
    assert len({edit.relation for edit in get_edge_additions(heta.attack(demo, "fga"))}) > 1
    for relation, expected in ((None, "paper-lab"), ("paper-tag", "paper-tag")):
        run = heta.attack(demo, "rohe-attack", relation=relation)
        assert {edit.relation for edit in get_edge_additions(run)} == {expected}


def test_g2a2c_trains_policy_without_model_gradients(demo, monkeypatch):
    """After the queried model is trained, any call to it with gradients enabled fails."""
    model = heta.train(demo, "plain-gcn")
    propagate = HomogeneousGCN.compute_logits_from_embeddings

    def propagate_without_grad(*arguments):
        assert not torch.is_grad_enabled()
        return propagate(*arguments)

    monkeypatch.setattr(HomogeneousGCN, "compute_logits_from_embeddings", propagate_without_grad)
    trained_run, untrained_run = (
        heta.attack(demo, "g2a2c", episodes=num_episodes, seed=7) for num_episodes in (80, 0)
    )
    rewards = trained_run.trace["reward"]
    assert np.mean(rewards[-10:]) > 2 * abs(np.mean(rewards[:10]))
    scores = [
        model.score(graph).micro_f1 for graph in (trained_run.attacked, untrained_run.attacked)
    ]
    assert scores[0] < scores[1] - 0.02


def test_g2a2c_first_edges_target_correct_nodes_with_smallest_margin(demo):
    probabilities = heta.train(demo, "plain-gcn").predict(demo)[demo.split.test]
    sorted_probabilities = np.sort(probabilities, 1)
    is_correct = probabilities.argmax(1) == demo.labels[demo.split.test]
    expected = demo.split.test[is_correct][
        np.argsort((sorted_probabilities[:, -1] - sorted_probabilities[:, -2])[is_correct])[:25]
    ]
    (edges,) = get_edge_additions(heta.attack(demo, "g2a2c", episodes=0, degree=1, steps=1))
    assert edges.pairs[0].tolist() == expected.tolist()
