"""Tests that `load_graph(graph.to_pyg())` restores the graph and discards stale metadata."""

from dataclasses import replace

import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Batch

import heta_core as heta
from heta_core.graph import EdgeSet, NodeSet, Relation


@pytest.fixture
def graph(toy):
    """Return the toy graph with explicit metapaths, node names and an unused class."""
    nodes = {
        node_type: replace(nodes, names=tuple(f"{node_type}-{n}" for n in range(nodes.count)))
        for node_type, nodes in toy.nodes.items()
    }
    named = replace(toy, nodes=nodes, class_names=("a", "b", "c", "unused"), notes=("A note.",))
    return named.with_metapaths(toy.schema.list_outgoing_relations("paper")[0].relation)


def assert_same_graph(loaded, graph):
    assert (loaded.digest, loaded.schema.metapaths) == (graph.digest, graph.schema.metapaths)
    for attribute in ("title", "class_names", "notes"):
        assert getattr(loaded, attribute) == getattr(graph, attribute)
    assert loaded.split.sampled_parts == graph.split.sampled_parts
    for node_type, nodes in graph.nodes.items():
        assert loaded.nodes[node_type].names == nodes.names
        assert loaded.nodes[node_type].feature_names == nodes.feature_names


def test_round_trip_preserves_graph_through_pyg_operations(graph):
    data = graph.to_pyg()
    assert_same_graph(heta.load_graph(data), graph)
    assert_same_graph(heta.load_graph(transforms.ToDevice("cpu")(data.clone().to("cpu"))), graph)
    assert data.validate() and data.to_homogeneous().num_nodes == graph.num_nodes
    assert Batch.from_data_list([data, data]).num_nodes == 2 * graph.num_nodes
    assert "paper-0" not in repr(data)


def test_round_trip_preserves_acm(datasets):
    acm = heta.load_graph("acm")
    loaded = heta.load_graph(acm.to_pyg())
    assert len(loaded.schema.metapaths) == 2
    assert_same_graph(loaded, acm)


def test_round_trip_preserves_symmetric_and_rev_prefixed_relations(graph):
    extra = {
        Relation("symmetric", "paper", "paper"): EdgeSet.from_endpoints([0, 1], [1, 0]),
        Relation("rev_symmetric", "paper", "paper"): EdgeSet.from_endpoints([2], [3]),
    }
    schema = replace(graph.schema, relations=(*extra, *graph.schema.relations))
    edges = {**graph.edges, **{relation.name: pairs for relation, pairs in extra.items()}}
    graph = replace(graph, schema=schema, edges=edges)
    assert_same_graph(heta.load_graph(graph.to_pyg()), graph)


def test_scaled_features_and_new_split_preserve_names_and_metapaths(graph):
    data = graph.to_pyg()
    paper = data["paper"]
    paper.x, paper.train_mask, paper.test_mask = 2 * paper.x, paper.test_mask, paper.train_mask
    loaded = heta.load_graph(data)
    assert loaded.nodes["paper"].names == graph.nodes["paper"].names
    assert (loaded.schema, loaded.class_names) == (graph.schema, graph.class_names)
    assert loaded.split.train.tolist() == graph.split.test.tolist()
    assert (loaded.name, loaded.split.sampled_parts) == ("HeteroData", ())


@pytest.mark.parametrize("has_features", [True, False])
def test_reordering_nodes_discards_node_names(graph, has_features):
    if not has_features:
        paper = graph.nodes["paper"]
        graph = replace(graph, nodes={**graph.nodes, "paper": NodeSet(30, None, paper.names)})
    loaded = heta.load_graph(graph.to_pyg().subgraph({"paper": torch.arange(30).flip(0)}))
    assert loaded.nodes["paper"].names == ()
    assert "The paper nodes were edited, so they have no names." in loaded.notes
    assert loaded.schema.routes == graph.schema.routes


def test_renumbering_classes_discards_class_names(graph):
    data = graph.to_pyg()
    data["paper"].y = (data["paper"].y + 1) % 3
    assert heta.load_graph(data).class_names == ("class 0", "class 1", "class 2")


def test_removing_relation_resets_metapaths_to_default_and_adds_note(graph):
    data = graph.to_pyg()
    for edge_type, channel in graph.edge_types.items():
        if (channel.relation,) in graph.schema.routes:
            del data[edge_type]
    loaded = heta.load_graph(data)
    assert loaded.schema.routes == () and any("default metapaths" in n for n in loaded.notes)
