"""Tests that models train and injection attacks run without informative node features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import heta_core as heta
from heta_core.data.splits import sample_fixed_size_split
from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema
from heta_core.models.feature_probe import has_informative_features
from heta_core.models.registry import MODELS, VICTIMS
from heta_core.models.victim_network import VictimNetwork
from tests.graphs import apply_edge_masks, make_cpu_tensors, make_random_schema_graph
from tests.models import dense_reference


@pytest.fixture(scope="module")
def citation_graph():
    """Build a graph with imbalanced classes, few labels, and mostly low-degree neighbors."""
    rng = np.random.default_rng(0)
    paper_count = 600
    labels = rng.choice(3, paper_count, p=[0.55, 0.25, 0.2])
    nodes = {"paper": NodeSet(paper_count)}
    edges = {}
    for node_type, count, edge_count in (("author", 700, 1500), ("reference", 1500, 3000)):
        tails = rng.integers(count, size=edge_count)
        tail_classes = rng.choice(labels, count)[tails]
        heads = rng.integers(paper_count, size=edge_count)
        for label in range(3):
            mask = (tail_classes == label) & (rng.random(edge_count) < 0.9)
            heads[mask] = rng.choice(np.flatnonzero(labels == label), mask.sum())
        nodes[node_type] = NodeSet(count)
        edges[node_type] = EdgeSet.from_endpoints(heads, tails)
    schema = Schema(tuple(nodes), tuple(Relation(name, "paper", name) for name in edges), "paper")
    split = sample_fixed_size_split(labels, 60, 90, seed=0)
    return Graph(
        "citations", schema, nodes, edges, labels, ("a", "b", "c"), split
    ).validate_consistency()


def replace_features(graph, make_features):
    nodes = {
        name: NodeSet(count, make_features(count)) for name, count in graph.node_counts.items()
    }
    return replace(graph, nodes=nodes)


def test_every_victim_exceeds_f1_threshold_without_features(citation_graph):
    scores = [heta.train(citation_graph, name).score(citation_graph).micro_f1 for name in VICTIMS]
    assert min(scores) > 0.75
    assert max(scores) - min(scores) < 0.08


@pytest.mark.parametrize(
    "make_features",
    [lambda count: np.ones((count, 1)), lambda count: np.random.default_rng(0).random((count, 8))],
    ids=["constant", "noise"],
)
def test_rgcn_exceeds_f1_threshold_with_uninformative_features(citation_graph, make_features):
    graph = replace_features(citation_graph, make_features)
    assert heta.train(graph, "rgcn").score(graph).micro_f1 > 0.72


def test_only_uninformative_features_add_hyperparameter_variants(demo):
    shuffled = replace(demo, labels=np.random.default_rng(0).permutation(demo.labels))
    graphs = demo, demo.copy_without_features(), shuffled
    assert [has_informative_features(graph) for graph in graphs] == [True, False, False]
    assert [
        len(MODELS["rgcn"].load_implementation().list_hyperparameter_variants(graph))
        for graph in graphs
    ] == [
        1,
        2,
        2,
    ]


def test_ensemble_injection_outperforms_random_injection_without_features(citation_graph):
    def compute_f1_drop(method, **settings):
        run = heta.attack(citation_graph, method, rate=0.02, **settings)
        table = heta.evaluate(run, ["rgcn", "gtn"])
        return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()

    f1_drop = compute_f1_drop("ensemble-inject", surrogates="rgcn", copies=1)
    random_drop = np.mean([compute_f1_drop("random-inject", seed=seed) for seed in range(3)])
    assert f1_drop > random_drop + 0.015


def test_feature_attack_without_features_reports_limitation_in_every_interface(
    citation_graph, demo
):
    run = heta.attack(citation_graph, "heta", rate=0.002)
    reason = "have none"
    with pytest.warns(UserWarning, match=reason):
        assert reason in heta.evaluate(run, "rgcn")["limitation"][0]
    with pytest.warns(UserWarning, match=reason):
        report = heta.view("scores", run, victims="rgcn")
    assert reason in " ".join(report.warning_messages)
    with pytest.warns(UserWarning, match=reason):
        result = heta.study(citation_graph, "attacks", methods="heta", rates=0.002, victims="rgcn")
    assert [flag.check for flag in result.flags] == ["attack-limitation"]
    assert "limitation" not in heta.evaluate(heta.attack(demo, "heta"), "rgcn")


@pytest.mark.parametrize("name", VICTIMS)
def test_victim_with_structure_encoder_matches_dense_reference(toy, name):
    generator = torch.Generator().manual_seed(0)
    adjacency, edge_weights = dense_reference.sample_weighted_adjacency(toy, generator)
    network = MODELS[name].load_implementation()(toy, generator, encoder_hops=3).double()
    tensors = make_cpu_tensors(toy)
    expected = dense_reference.compute_logits(name, network, network.projection(tensors), adjacency)
    assert_close(network(tensors, edge_weights), expected)


@pytest.mark.parametrize(
    "name",
    [name for name in MODELS if issubclass(MODELS[name].load_implementation(), VictimNetwork)],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 10_000))
def test_zero_edge_weight_matches_deletion_with_structure_encoder(name, seed):
    graph = make_random_schema_graph(seed)
    rng = np.random.default_rng(seed)
    network = (
        MODELS[name]
        .load_implementation()(graph, torch.Generator().manual_seed(1), encoder_hops=3)
        .double()
    )
    masks = {
        relation_name: rng.random(len(edges)) < 0.5 for relation_name, edges in graph.edges.items()
    }
    filtered_graph, edge_weights = apply_edge_masks(graph, masks)
    output_nodes = rng.permutation(12)[:4]
    expected = network(make_cpu_tensors(filtered_graph))[output_nodes]
    assert_close(
        network(make_cpu_tensors(graph).restrict_to_output_nodes(output_nodes), edge_weights),
        expected,
    )


@pytest.mark.parametrize(
    "name", ["imdb", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("acm", "dblp"))]
)
def test_victim_f1_range_is_at_most_five_points_on_real_graphs(datasets, name):
    graph = heta.load_graph(name).copy_without_features()
    scores = [heta.train(graph, victim).score(graph).micro_f1 for victim in VICTIMS]
    assert max(scores) - min(scores) <= 0.05
