import copy
from dataclasses import replace

import numpy as np
import pytest

from heta_core.errors import DataError
from heta_core.graph import EdgeSet, NodeSet, Relation, Schema, Split
from tests.graphs import make_toy_graph


def test_graph_arrays_and_mappings_are_read_only(toy):
    for array in (
        toy.labels,
        toy.split.test,
        toy.edges["cites"].pairs,
        toy.nodes["paper"].features.data,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(TypeError):
        toy.edges["cites"] = None


def test_edge_set_ignores_duplicates_and_input_order():
    first = EdgeSet.from_endpoints([2, 0, 2], [1, 5, 1])
    second = EdgeSet.from_endpoints([0, 2], [5, 1])
    assert first.pairs.tolist() == [[0, 2], [5, 1]]
    assert first.digest == second.digest


def test_digest_depends_on_content_but_not_name(toy):
    paper = toy.nodes["paper"]
    variants = [
        toy,
        toy.copy_without_relations(["cites"]),
        toy.copy_without_test_labels(),
        replace(toy, nodes={**toy.nodes, "paper": replace(paper, features=paper.features * 2)}),
        replace(toy, split=Split(toy.split.val, toy.split.train, toy.split.test)),
    ]
    assert len({graph.digest for graph in variants}) == len(variants)
    assert toy.digest == replace(make_toy_graph(), name="other").digest


def test_default_metapaths_are_derived_from_schema(toy):
    walks = [
        "".join([path[0].sender[0], *(hop.receiver[0] for hop in path)])
        for path in toy.schema.metapaths
    ]
    assert walks == ["pp", "pp", "pap", "pasap", "pap", "pasap", "pvp"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda graph: {"edges": {**graph.edges, "appears": EdgeSet.from_endpoints([0], [4])}},
            "does not exist",
        ),
        (
            lambda graph: {"edges": {**graph.edges, "appears": EdgeSet.from_endpoints([0], [-1])}},
            "does not exist",
        ),
        (
            lambda graph: {"nodes": {**graph.nodes, "venue": NodeSet(4, np.full((4, 1), np.nan))}},
            "not finite",
        ),
        (
            lambda graph: {"split": Split(graph.split.train, graph.split.val, graph.split.val)},
            "more than one",
        ),
        (
            lambda graph: {"split": replace(graph.split, val=np.array([11, -1]))},
            "val set contains the negative index -1",
        ),
        (
            lambda graph: {"split": replace(graph.split, test=np.array([-99]))},
            "test set contains the negative index -99",
        ),
        (lambda graph: {"labels": np.zeros(30)}, "two classes"),
        (lambda graph: {"labels": graph.copy_without_test_labels().labels}, "test set"),
    ],
)
def test_validate_rejects_inconsistent_graph(toy, change, message):
    with pytest.raises(DataError, match=message):
        replace(toy, **change(toy)).validate_consistency()


def test_schema_rejects_target_type_without_relation():
    with pytest.raises(DataError, match="No relation is incident"):
        Schema(("a", "b"), (Relation("r", "b", "b"),), "a")


def test_deepcopy_preserves_graph_digest(toy):
    assert copy.deepcopy(toy).digest == toy.digest
