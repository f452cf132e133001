"""Tests of the whole-attack overview and the attention shift, against independent computations."""

from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import heta_core as heta
from heta_core.explain.attack_reach import AttackReach
from heta_core.explain.edit_index import EditIndex
from heta_core.explain.replay import Replay
from heta_core.graph import AddEdges, InjectNodes
from heta_ui.explorer import encoding
from tests.graphs import make_random_schema_graph

SEEDS = [seed for seed in range(20) if make_random_schema_graph(seed).num_edges >= 10]


def list_named_edges(graph, relation_name, pairs):
    relation = graph.schema.get_relation(relation_name)
    return [((relation.head, head), (relation.tail, tail)) for head, tail in pairs.T.tolist()]


def build_search_graph(run, groups):
    """Join a source node per group to the ends of its edits, on the attacked graph."""
    search_graph = nx.MultiDiGraph()
    for name, edges in run.attacked.edges.items():
        for first, second in list_named_edges(run.graph, name, edges.pairs):
            search_graph.add_edges_from([(first, second), (second, first)])
    for index, group in enumerate(groups):
        search_graph.add_edge("source", index)
        if group.pairs is None:
            injected_nodes = [(group.node_type, node) for node in group.nodes.tolist()]
            ends = [end for _, end in search_graph.out_edges(injected_nodes)]
        else:
            edges = list_named_edges(run.graph, group.relation, group.pairs)
            ends = [end for edge in edges for end in edge]
        search_graph.add_edges_from([(index, end) for end in ends])
    return search_graph


@pytest.mark.parametrize("method", ["random-inject", "random-flip"])
@pytest.mark.parametrize("seed", SEEDS)
def test_reach_matches_shortest_paths_of_networkx(method, seed):
    graph = make_random_schema_graph(seed)
    run = heta.attack(graph, method, rate=0.2)
    reach = AttackReach.from_edits(EditIndex(graph, run.perturbation, run.attacked))
    assert sum(reach.count_edits_by_relation().values()) == (
        run.perturbation.num_injected_nodes or len(run.perturbation)
    )
    search_graph = build_search_graph(run, reach.groups)
    lengths = nx.single_source_shortest_path_length(search_graph, "source", reach.max_hops + 1)
    for row, index in enumerate(graph.split.test.tolist()):
        node = graph.schema.target, index
        assert reach.distances[row] == lengths.get(node, 1) - 1
        path_counts = np.zeros(len(reach.groups))
        for path in nx.all_shortest_paths(search_graph, "source", node) if node in lengths else ():
            path_counts[path[1]] += np.prod(
                list(map(search_graph.number_of_edges, path[:-1], path[1:], strict=True))
            )
        expected = path_counts / max(path_counts.sum(), 1)
        np.testing.assert_allclose(reach.group_fractions[row], expected, atol=1e-6)


def test_budget_by_relation_counts_injected_nodes(demo_run):
    edits = demo_run.perturbation.edits
    assert isinstance(edits[0], InjectNodes) and isinstance(edits[1], AddEdges)
    expected = Counter()
    for nodes, edges in zip(edits[::2], edits[1::2], strict=True):
        expected[edges.relation] += len(nodes)
    assert encoding.encode_overview(Replay.from_run(demo_run, "rgcn"))["budget"] == expected


def test_sampled_overview_has_exact_counts_and_merges_small_classes(demo_run, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_DRAWN_TEST_NODES", 100)
    monkeypatch.setattr(encoding, "MAX_CLASS_BLOCKS", 2)
    overview = encoding.encode_overview(Replay.from_run(demo_run, "rgcn"))
    graph = demo_run.graph
    assert overview["blocks"][1] == f"{len(graph.class_names) - 1} other classes"
    assert overview["isSampled"] and len(set(overview["nodes"]["indices"])) == 100
    model = heta.train(graph, "rgcn")
    was_correct, is_correct = (
        model.predict(version).argmax(1)[graph.split.test] == graph.labels[graph.split.test]
        for version in (graph, demo_run.attacked)
    )
    counts = np.sum(overview["victims"]["rgcn"]["counts"], axis=0)
    assert counts.sum() == len(graph.split.test)
    assert counts[encoding.NEWLY_MISCLASSIFIED] == (was_correct & ~is_correct).sum() > 0
    assert counts[encoding.CORRECTED] == (~was_correct & is_correct).sum()
    assert counts[encoding.ALREADY_MISCLASSIFIED] == (~was_correct & ~is_correct).sum()
    report = heta.view("reach", demo_run, victims="rgcn")
    assert f"misclassifies {counts[encoding.NEWLY_MISCLASSIFIED]}." in report.finding


def test_overview_of_empty_perturbation_has_no_groups(demo_run):
    run = replace(demo_run, perturbation=heta.Perturbation())
    overview = encoding.encode_overview(Replay.from_run(run, "rgcn"))
    assert (overview["groups"], set(overview["nodes"]["distances"])) == ([], {0})


@pytest.mark.parametrize("relation", [None, "paper-lab"])
def test_attention_shift_matches_edge_attention_api(demo, demo_run, relation):
    victims = ("hgt", "rgcn")
    report = heta.view("attention-shift", demo_run, victims=victims, edge_relation=relation)
    names = [relation] if relation else demo.schema.relation_names
    panels = report.figures["Cosine similarity of edge attention"].panels
    for graph, (_, heatmap) in zip((demo, demo_run.attacked), panels, strict=True):
        attentions = [heta.edge_attention(heta.train(demo, name), graph) for name in victims]
        first, second = (np.concatenate([values[name] for name in names]) for values in attentions)
        cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
        assert heatmap.values[0][1] == pytest.approx(cosine, abs=1e-4)
    is_added = np.array(
        [
            any(index >= demo.nodes[node_type].count for node_type, index in edge)
            for name in names
            for edge in list_named_edges(demo, name, demo_run.attacked.edges[name].pairs)
        ]
    )
    table = report.data("captured")
    expected = [values[is_added].sum() / values.sum() for values in (first, second)]
    assert list(table["Attention (%)"]) == pytest.approx(expected, abs=1e-5)
    assert table["Edges (%)"][0] == pytest.approx(is_added.mean())
