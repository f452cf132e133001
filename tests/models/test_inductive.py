"""Tests of the inductive protocol, in which the test nodes are absent during training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.models.inductive import InductiveNetwork, remove_test_nodes
from tests.graphs import make_cpu_tensors, make_random_schema_graph, make_untrained_network

INDUCTIVE_RGCN = "rgcn:max_epochs=3:protocol=inductive"


def interleave_test_nodes(graph):
    nodes = np.arange(len(graph.labels))
    return replace(graph, split=heta.Split(nodes[1::3], nodes[2::3], nodes[::3]))


@pytest.fixture
def graph(toy):
    return interleave_test_nodes(toy)


def corrupt_test_nodes(graph):
    """Change the test nodes' features, and remove their edges."""
    test_nodes = graph.split.test
    features = graph.nodes["paper"].features.toarray()
    features[test_nodes] = 9
    edges = {}
    for relation in graph.schema.relations:
        pairs = graph.edges[relation.name].pairs
        is_paper = np.array([relation.head, relation.tail]) == "paper"
        keep_mask = ~np.isin(pairs[is_paper], test_nodes).any(0)
        edges[relation.name] = heta.EdgeSet.from_endpoints(*pairs[:, keep_mask])
    nodes = {**graph.nodes, "paper": heta.NodeSet(len(features), features)}
    return replace(graph, nodes=nodes, edges=edges)


def test_training_graph_has_every_other_node_and_edge(graph):
    training_graph = remove_test_nodes(graph)
    assert training_graph.num_nodes == graph.num_nodes - len(graph.split.test)
    assert training_graph.num_edges == corrupt_test_nodes(graph).num_edges < graph.num_edges
    assert list(training_graph.labels[training_graph.split.val]) == list(
        graph.labels[graph.split.val]
    )


@pytest.mark.parametrize(
    "name", ["han:max_epochs=3", "sehgnn:max_epochs=3", "rgcn:max_epochs=3+adversarial+purify"]
)
def test_model_and_defences_do_not_depend_on_the_test_nodes(graph, name):
    corrupted_graph = corrupt_test_nodes(graph)
    model = heta.train(graph, name, protocol="inductive")
    other_model = heta.train(corrupted_graph, name, protocol="inductive")
    assert np.array_equal(model.predict(graph), other_model.predict(graph))
    assert not np.allclose(model.predict(graph), model.predict(corrupted_graph))


def test_transductive_model_depends_on_the_test_nodes(graph):
    first, second = (
        heta.train(training_graph, "rgcn", max_epochs=3).predict(graph)
        for training_graph in (graph, corrupt_test_nodes(graph))
    )
    assert not np.allclose(first, second)


@pytest.mark.parametrize("seed", range(4))
def test_wrapper_preserves_the_logits_of_a_permutation_equivariant_network(seed):
    graph = interleave_test_nodes(make_random_schema_graph(seed))
    rng = np.random.default_rng(seed)
    target_nodes = heta.NodeSet(len(graph.labels), rng.random((len(graph.labels), 5)))
    graph = replace(graph, nodes={**graph.nodes, graph.schema.target: target_nodes})
    network = make_untrained_network("hgt", graph)
    wrapper = InductiveNetwork(graph, network)
    weights = {name: torch.tensor(rng.random(len(edges))) for name, edges in graph.edges.items()}
    tensors = make_cpu_tensors(graph)
    for inputs in (tensors, tensors.restrict_to_output_nodes(np.array([9, 0, 4]))):
        assert_close(wrapper(inputs, weights), network(inputs, weights))


def test_featureless_nodes_keep_their_embeddings_and_test_nodes_have_none(graph):
    graph = graph.copy_without_features()
    model = heta.train(graph, INDUCTIVE_RGCN)
    training_model = model.undefended_model
    embeddings = model.network.projection(make_cpu_tensors(graph))["paper"]
    expected = training_model.network.projection(make_cpu_tensors(training_model.graph))["paper"]
    assert_close(
        embeddings[list(graph.split.train)], expected[list(training_model.graph.split.train)]
    )
    assert len(embeddings[list(graph.split.test)].unique(dim=0)) == 1


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("fgsm", {"source": INDUCTIVE_RGCN}),
        ("ensemble-inject", {"surrogates": INDUCTIVE_RGCN, "copies": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")
def test_inductive_model_can_be_attacked_white_box(graph, method, settings):
    run = heta.attack(graph, method, rate=0.1, source_seed=0, **settings)
    table = heta.evaluate(run, [INDUCTIVE_RGCN, "rgcn:max_epochs=3"])
    assert list(table["white_box"]) == [True, False]
    model = heta.train(graph, INDUCTIVE_RGCN)
    test_nodes = graph.split.test
    clean, attacked = (
        model.predict(scored_graph)[test_nodes, graph.labels[test_nodes]].mean()
        for scored_graph in (graph, run.attacked)
    )
    assert attacked < clean
