"""Tests that each input in cases/, which 0.1.0 misread or refused, gives its right graph."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import heta_core as heta
from tests.data.nursery import NURSERY_SUMMARY, has_note, summarize_graph

CASES_DIRECTORY = Path(__file__).parent / "cases"
BINARY_CLASSES = {"0": 12, "1": 12}
INDEXED_CLASSES = {"class 0": 12, "class 1": 12}
TWO_RELATIONS = {"grows_in": 24, "sold_at": 14}
NEO4J_NODES = {"Plant": 24, "Garden": 4}
GIVEN_SPLIT = (12, 4, 8)
HABIT_LABEL = {"columns": {"habit": "label"}}
NO_LABEL = "No node has a label.*habit"


@dataclass
class Case:
    """What a case gives with `settings`, and the refusal that it gives without them.

    `summary` has the differences from `NURSERY_SUMMARY`, and `notes` the fragments of each note.
    """

    summary: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    refusal: str | None = None
    notes: tuple = ()
    check: Callable = lambda graph: True


def get_plant_features(graph):
    return graph.nodes["plant"].features.toarray()


def has_given_split(graph):
    parts = [part.tolist() for part in graph.split.indices_by_subset.values()]
    return parts == [[*range(12)], [*range(12, 16)], [*range(16, 24)]] and (
        not graph.split.sampled_parts and graph.nodes["plant"].feature_names == ("height",)
    )


def make_encoding_case(encoding):
    return Case(
        settings={"encoding": encoding},
        refusal="plant.csv is not UTF-8.*encoding",
        check=lambda graph: graph.get_node_name("plant", 0) == "Érable n°0",
    )


def make_hgb_summary(class_size, test_size):
    return {
        "nodes": {"type 0": 150, "type 1": 15},
        "edges": {"type 0-type 1": 150},
        "classes": {f"class {index}": class_size for index in range(3)},
        "features": 3,
        "split": (48, 12, test_size),
    }


def warns_of_chance_level(graph):
    run = heta.attack(graph, "random-flip", rate=0.05)
    with pytest.warns(heta.ChanceWarning, match="test labels"):
        heta.evaluate(run, ["rgcn"])
    return True


SPLIT_CASE = Case({"split": GIVEN_SPLIT}, check=has_given_split)
VECTOR_CASE = Case(
    {"features": 3},
    check=lambda graph: get_plant_features(graph)[1].tolist() == [11.5, 3.25, 0.125],
)
ARRAY_SUMMARY = {"classes": INDEXED_CLASSES, "features": 2, "split": GIVEN_SPLIT}
PYG_SUMMARY = {"classes": INDEXED_CLASSES, "features": 2}
CASES = {
    "csv-gz": Case(),
    "dangling": Case(
        settings={"dangling": "drop"},
        refusal="row 26: no node has the id 'p99'.*dangling",
        notes=[("grows_in.csv", "no table lists: 1.")],
    ),
    "dgl-folder": Case(
        {"edges": {"grows_in": 24, "shades": 6}, "classes": BINARY_CLASSES, "features": 3}
    ),
    "directed-mutual": Case({"edges": {"grows_in": 24, "shades": 9}}, {"directed": "shades"}),
    "edge-label-numbers": Case(
        {"edges": {"plant-garden": 24}},
        {"columns": {"edges.csv:label": "edge_mask"}},
        r"'label' has a few repeated values.*1 \(24\), 0 \(10\)",
        [("edges.csv", "no edge: 10.")],
    ),
    "edges-only-type": Case(check=lambda graph: graph.nodes["garden"].features is None),
    "excel-utf16": make_encoding_case("utf-16"),
    "excel-windows-csv": make_encoding_case("cp1252"),
    "gephi": Case({"edges": TWO_RELATIONS, "features": 0}, HABIT_LABEL, NO_LABEL),
    "graphml-defaults": Case(
        {"edges": TWO_RELATIONS}, check=lambda graph: get_plant_features(graph).sum() == 56
    ),
    "graphml-neo4j": Case(
        {"nodes": NEO4J_NODES, "edges": TWO_RELATIONS, "features": 0}, HABIT_LABEL, NO_LABEL
    ),
    "graphml-tinkerpop": Case({"edges": TWO_RELATIONS, "features": 0}, HABIT_LABEL, NO_LABEL),
    "graphml-xml": Case(
        {
            "nodes": {"False": 24, "True": 4},
            "edges": {"False-True": 24},
            "classes": BINARY_CLASSES,
            "features": 0,
        }
    ),
    "gremlin-csv": Case({"edges": TWO_RELATIONS}, HABIT_LABEL, NO_LABEL),
    "hgb-test-full": Case(make_hgb_summary(35, 45), notes=[("label.dat.test_full", "90 labels")]),
    "labels-own-id": Case(),
    "leak-label-name": Case(
        {"classes": BINARY_CLASSES},
        notes=[("'label_name' is not used", "gives the label away")],
        check=lambda graph: graph.nodes["plant"].feature_names == ("height",),
    ),
    "mat-file": Case({"nodes": {"P": 24, "G": 4}, "edges": {"PvsG": 24}} | ARRAY_SUMMARY),
    "mixed-txt": Case({"edges": TWO_RELATIONS}),
    "neo4j-apoc-csv": Case(
        {"nodes": NEO4J_NODES, "edges": {"GROWS_IN": 24}}, HABIT_LABEL, NO_LABEL
    ),
    "neo4j-id-spaces": Case({"nodes": NEO4J_NODES, "edges": {"GROWS_IN": 24}}),
    "neo4j-typed-label": Case(
        {
            "nodes": NEO4J_NODES,
            "edges": TWO_RELATIONS,
            "classes": BINARY_CLASSES,
            "features": 0,
            "split": GIVEN_SPLIT,
        },
        check=lambda graph: graph.get_node_name("Plant", 1) == "Plant 1",
    ),
    "npz-folder": Case(
        {"nodes": {"type 0": 24, "type 1": 4}, "edges": {"type 0-type 1": 24}} | ARRAY_SUMMARY
    ),
    "ogb-raw": Case(ARRAY_SUMMARY),
    "pyg-plus-minus": Case({"classes": {"-1": 12, "1": 12}, "features": 2}),
    "pyg-text-labels": Case({"features": 2}),
    "pyg-unread-split": Case(ARRAY_SUMMARY),
    "pyg-weights-and-feat": Case(
        PYG_SUMMARY, notes=[("'edge_weight' is not used", "12 of 24"), ("garden: 'feat' is not",)]
    ),
    "pyg-y-index": Case(
        PYG_SUMMARY, check=lambda graph: graph.labels.tolist() == [0] * 12 + [1] * 12
    ),
    "random-test-labels": Case(make_hgb_summary(50, 90), check=warns_of_chance_level),
    "split-float-masks": SPLIT_CASE,
    "split-id-files": SPLIT_CASE,
    "split-label-files": SPLIT_CASE,
    "txt-headerless": Case(
        {"edges": {"plant-garden": 24}, "classes": BINARY_CLASSES, "features": 0}
    ),
    "unknown-class": Case(
        {"classes": {"1": 8, "2": 8}}, notes=[("8 nodes marked unknown are unlabelled",)]
    ),
    "vector-floats": VECTOR_CASE,
    "vector-neo4j": VECTOR_CASE,
    "vector-whole": Case(
        {"features": 5}, check=lambda graph: get_plant_features(graph).sum() == 52
    ),
    "xlsx-error-cell": Case(notes=[("1 empty cells of 'height' hold its mean",)]),
    "xlsx-notes-sheet": Case(notes=[("nursery.xlsx (About) is not used",)]),
}


@pytest.mark.parametrize("name", sorted(path.name for path in CASES_DIRECTORY.iterdir()))
def test_input_case_gives_expected_graph_also_from_its_saved_plan(name, tmp_path):
    case = CASES[name]
    source = CASES_DIRECTORY / name
    if (source / "make.py").exists():
        source = runpy.run_path(source / "make.py")["data"]
    if case.refusal:
        with pytest.raises(heta.DataError, match=case.refusal):
            heta.load_graph(source)
    graph = heta.load_graph(source, **case.settings)
    assert summarize_graph(graph) == NURSERY_SUMMARY | case.summary
    assert has_note(graph, "drawn at random") == bool(graph.split.sampled_parts)
    assert all(has_note(graph, *fragments) for fragments in case.notes)
    assert case.check(graph)
    heta.infer_plan(source, **case.settings).save(tmp_path / "plan.json")
    replayed = heta.load_graph(source, plan=tmp_path / "plan.json")
    assert (replayed.digest, replayed.notes) == (graph.digest, graph.notes)
