import numpy as np
import pytest

import heta_core as heta
from heta_core.data.demo import generate_demo


def test_demo_is_deterministic_and_marked_synthetic(demo):
    assert demo.title == "demo (synthetic)"
    assert generate_demo().edges["paper-lab"].digest == demo.edges["paper-lab"].digest
    assert all(
        len(nodes.names) == nodes.count for nodes in demo.validate_consistency().nodes.values()
    )


def test_split_seed_changes_split_and_preserves_class_proportions(demo):
    other = heta.load_graph("demo", split_seed=1)
    assert not np.array_equal(other.split.train, demo.split.train)
    expected = np.bincount(demo.labels) * 300 / 1500
    assert np.bincount(other.labels[other.split.train]) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "split", "degree", "expected_node"),
    [
        (
            "acm",
            [3025, 5959, 56, 1902],
            [5343, 9949, 3025, 255619],
            [726, 181, 2118],
            50,
            ("author", "Ravi Kumar"),
        ),
        (
            "acm-small",
            [3025, 5959, 56],
            [9949, 3025],
            [600, 300, 2125],
            3,
            ("paper", "Influence and correlation in social networks"),
        ),
        (
            "dblp",
            [4057, 14328, 7723, 20],
            [19645, 85810, 14328],
            [974, 243, 2840],
            9,
            ("venue", "AAAI"),
        ),
        ("imdb", [4661, 5841, 2270], [13983, 4661], [300, 300, 2339], 3, ("movie", "Avatar")),
    ],
)
def test_catalog_graphs_match_published_sizes(
    datasets, name, nodes, edges, split, degree, expected_node
):
    graph = heta.load_graph(name).validate_consistency()
    assert [node_set.count for node_set in graph.nodes.values()] == nodes
    assert list(map(len, graph.edges.values())) == edges
    assert list(map(len, graph.split.indices_by_subset.values())) == split
    assert graph.average_degree == degree
    assert expected_node[1] in graph.nodes[expected_node[0]].names
    assert len(graph.schema.metapaths) == 2
    assert not graph.synthetic


def test_fixed_test_set_is_independent_of_split_seed(datasets):
    first, second = (heta.load_graph("acm", split_seed=seed).split for seed in (0, 1))
    assert np.array_equal(first.test, second.test)
    assert not np.array_equal(first.val, second.val)
