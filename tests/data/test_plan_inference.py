"""Tests of the roles that inference gives tables and columns, and of the questions that it asks."""

import pandas as pd
import pytest

import heta_core as heta
from heta_core.data.read_options import ReadOptions
from tests.data.nursery import (
    GARDENS,
    NURSERY,
    NURSERY_SUMMARY,
    PLANTS,
    has_note,
    list_part,
    make_table,
    summarize_graph,
)

PARTS = ("train", "val", "test")
GIVEN_SPLIT = {"split": (12, 4, 8)}
NO_TABLES = dict.fromkeys(NURSERY)
UNLABELED_PLANTS = make_table("id,height", "p{n},{n}.5")
INTEGER_PLANTS = NO_TABLES | {"plant.csv": make_table("id,label,height", "{n},{habit},{n}.5")}
LEAK = "gives the label away"


def merge_files(changes):
    return {name: text for name, text in (NURSERY | changes).items() if text is not None}


def add_plant_columns(header, template):
    return {"plant.csv": make_table(f"id,label,height,{header}", "p{n},{habit},{n}.5," + template)}


def replace_edges(header, template, name="edges.csv"):
    return {"grows_in.csv": None, name: make_table(header, template)}


# Each layout: the changed files, the differences from NURSERY_SUMMARY, and a note's fragment.
LAYOUTS = {
    "edge-only type with integer ids": (
        INTEGER_PLANTS | {"grows_in.csv": make_table("plant_id,garden_id", "{n},{garden}")},
        {},
        "4 garden nodes are in no node table",
    ),
    "edge-only type in a bare column": (
        INTEGER_PLANTS | {"grows_in.csv": make_table("plant,garden", "{n},{garden}")},
        {},
        "4 garden nodes",
    ),
    "edge-only type in a type column": (
        {
            "garden.csv": None,
            "grows_in.csv": make_table("src,dst,src_type,dst_type", "p{n},g{garden},plant,garden"),
        },
        {},
        "4 garden nodes",
    ),
    "edge-only type without a name": (
        {"garden.csv": None},
        {"nodes": {"plant": 24, "grows_in target": 4}},
        "4 grows_in target nodes",
    ),
    "neighbors of the same type": (
        INTEGER_PLANTS | {"near.csv": make_table("plant_id,neighbor_id", "{n},{next}")},
        {"nodes": {"plant": 24}, "edges": {"near": 24}},
        "",
    ),
    "labels for some of the nodes that edges name": (
        NO_TABLES
        | {
            "labels.csv": make_table("id,label", "p{n},{habit}"),
            "grows_in.csv": make_table("plant_id,garden_id", "p{n},g{garden}", range(26)),
        },
        {"nodes": {"plant": 26, "garden": 4}, "edges": {"grows_in": 26}, "features": 0},
        "2 plant nodes have no label",
    ),
    "one node table per part": (
        {"plant.csv": None}
        | {
            f"plant_{part}.csv": make_table(
                "id,label,height", "p{n},{habit},{n}.5", list_part(part)
            )
            for part in PARTS
        },
        GIVEN_SPLIT,
        "",
    ),
    "split lists without a header": (
        {f"{part}.txt": make_table("", "p{n}", list_part(part)) for part in PARTS},
        GIVEN_SPLIT,
        "",
    ),
    "split lists of ids that two types share": (
        INTEGER_PLANTS
        | {
            "garden.csv": make_table("id", "{n}"),
            "grows_in.csv": make_table("plant_id,garden_id", "{n},{garden}"),
        }
        | {f"{part}.csv": make_table("id", "{n}", list_part(part)) for part in PARTS},
        GIVEN_SPLIT | {"nodes": {"plant": 24, "garden": 24}},
        "20 garden nodes have no edge",
    ),
    "split words under any name": (add_plant_columns("fold", "{part}"), GIVEN_SPLIT, ""),
    "split words in their own file": (
        {"split.txt": make_table("", "p{n} {part}")},
        GIVEN_SPLIT,
        "",
    ),
    "a second split column": (
        add_plant_columns("split,fold", "{part},{part}"),
        GIVEN_SPLIT,
        "'fold' is not used: it is a second split",
    ),
    "a label file's only column": (
        {"plant.csv": UNLABELED_PLANTS, "labels.csv": make_table("id,habit", "p{n},{habit}")},
        {},
        "",
    ),
    "more columns for the same ids": (
        {"sizes.csv": make_table("id,cm", "p{n},{n}")},
        {"features": 2},
        "",
    ),
    "a list of the classes": (
        {"classes.csv": "id,name\nherb,Herbs\ntree,Trees\n"},
        {},
        "classes.csv is not used: it lists the classes",
    ),
    "ids in an unnamed index": ({"garden.csv": make_table(",area", "g{n},{n}", GARDENS)}, {}, ""),
    "an edge list with comments": (
        replace_edges(
            "# Plants, and where they grow\n% 24 edges", "p{n}  g{garden}", "grows_in.txt"
        ),
        {},
        "they precede the table: 2",
    ),
    "an edge list from numpy.savetxt, under a title": (
        INTEGER_PLANTS
        | {"plant_garden.txt": "Edges\n\n" + make_table("", "{n:.18e}\t{garden:.18e}")},
        {"edges": {"plant-garden": 24}},
        "they precede the table: 1",
    ),
    "a mistyped class": (
        {"plant.csv": NURSERY["plant.csv"].replace("p2,herb", "p2,hreb")},
        {"classes": {"herb": 11, "hreb": 1, "tree": 12}},
        "only one node has: 'hreb'",
    ),
    "triples": (replace_edges("", "p{n}\tgrows_in\tg{garden}", "kg.txt"), {}, ""),
    "headerless names, labels and features": (
        NO_TABLES
        | {
            "plant_label.txt": make_table("", "{n}\t{habit}\tPlant {n}"),
            "plant_features.txt": make_table("", "0.{n} 1.5"),
            "plant_garden.txt": make_table("", "{n}\t{garden}"),
            "garden.txt": make_table("", "{n}\tGarden {n}", GARDENS),
        },
        {"edges": {"plant-garden": 24}, "features": 2},
        "",
    ),
    "a label file keyed by any column": (
        {
            "plant.csv": UNLABELED_PLANTS,
            "labels.csv": make_table("accession,label", "p{n},{habit}"),
        },
        {},
        "",
    ),
    "a second id": (
        {"links.csv": make_table("plantId,catalogId,shopId", "p{n},7{n},8{n}")},
        {},
        "'catalogId', 'shopId' are not used",
    ),
    "Cora's layout": (
        NO_TABLES
        | {
            "plant.content": make_table("", "1{n}\t{third}\t0\t{habit}"),
            "plant.cites": make_table("", "1{n}\t1{next}"),
        },
        {"nodes": {"plant": 24}, "edges": {"cites": 24}, "features": 2},
        "",
    ),
    "Elliptic's layout": (
        NO_TABLES
        | {
            "all_txs_classes.csv": make_table("txId,class", "7{n},{habit}"),
            "all_txs_features.csv": make_table("", "7{n},0.{n}"),
            "pays.csv": make_table("txId1,txId2", "7{n},7{next}"),
        },
        {"nodes": {"tx": 24}, "edges": {"pays": 24}},
        "",
    ),
    "SNAP's layout": (
        NO_TABLES
        | {
            "my-small-web.txt": make_table("# FromNodeId\tToNodeId", "{n} {next}"),
            "labels.txt": make_table("", "{n} {habit}"),
        },
        {"nodes": {"node": 24}, "edges": {"my-small-web": 24}, "features": 0},
        "",
    ),
    "endpoint columns of one name": (
        {"near.csv": make_table("node_id,node_id", "p{n},p{next}")},
        {"edges": {"grows_in": 24, "near": 24}},
        "",
    ),
    "type columns named after the endpoint columns": (
        NO_TABLES
        | {
            "plant_labels.csv": make_table("id,label,height", "{n},{habit},{n}.5"),
            "grows_in.csv": make_table("x_id,x_type,y_id,y_type", "{n},plant,{garden},garden"),
        },
        {},
        "",
    ),
    "files that only look like attributes": (
        {"label_map.txt": "0 herb\n1 tree\n", "test_results.csv": "model,score\nHAN,1\nGTN,2\n"},
        {},
        "test_results.csv is not used: no edge leads",
    ),
    "unrelated files": (
        {"log.txt": "1 5\n2 3\n", "results.csv": "epoch,loss\n1,0.5\n"},
        {},
        "log.txt, results.csv are not used",
    ),
    "vectors in four notations": (
        add_plant_columns("a,b,c,d", '{n}.5 2.25,"({n}, 2)",{third} 0 1 0,1e-3;{n};-2'),
        {"features": 12},
        "",
    ),
    "a column that gives no feature": (
        add_plant_columns("code", "x{n}"),
        {},
        "'code' is read as text, and 0 of its 24 values",
    ),
    "a relation column under another name": (
        replace_edges("source,target,link_kind", "p{n},g{garden},r{third}"),
        {"edges": {"r0": 8, "r1": 8, "r2": 8}},
        "",
    ),
    "ratings": (
        replace_edges("source,target,stars", "p{n},g{garden},{third}", "grows_in.csv"),
        {},
        "whatever their 'stars': 0 (8), 1 (8), 2 (8)",
    ),
    "a numeric copy of the label": (add_plant_columns("code", "{odd}"), {}, LEAK),
    "the label in a text": (add_plant_columns("about", "a fine {habit} of x{n}"), {}, LEAK),
    "a one-hot label": (add_plant_columns("v", '"[{odd}]"'), {}, LEAK),
    "a foreign key to the classes": (
        add_plant_columns("habit_id", "h{odd}") | {"habit.csv": "id\nh0\nh1\n"},
        {"nodes": {"plant": 24, "garden": 4, "habit": 2}},
        LEAK,
    ),
    "edges from the training nodes to their classes": (
        {"is_a.csv": make_table("plant_id,habit_id", "p{n},{habit}", range(12))},
        {},
        f"The relation is_a is not used: it {LEAK}",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_expected_graph_and_note(read, layout):
    changes, summary, note = LAYOUTS[layout]
    graph = read(merge_files(changes))
    assert summarize_graph(graph) == NURSERY_SUMMARY | summary
    assert not note or has_note(graph, note)


# Each input: the changed files, and the summary's differences after each suggested answer.
AMBIGUOUS_INPUTS = {
    "a column that may name relations": (
        replace_edges("source,target,how", "p{n},g{garden},r{odd}"),
        [{"edges": {"r0": 12, "r1": 12}}, {"edges": {"plant-garden": 24}}],
    ),
    "two splits": (
        {
            "plant.csv": "id,label,height,first,second\n"
            + make_table("", "p{n},{habit},{n}.5,{part},train", range(10))
            + make_table("", "p{n},{habit},{n}.5,{part},test", range(10, 24))
        },
        [GIVEN_SPLIT, {"split": (8, 2, 14)}],
    ),
    "integer ids of a listed or an unlisted type": (
        INTEGER_PLANTS | {"plant_garden.csv": make_table("source,target", "{n},{garden}")},
        [
            {"nodes": {"plant": 24}, "edges": {"plant_garden": 24}},
            {"edges": {"plant_garden": 24}},
        ],
    ),
    "a key column of the same or an unlisted type": (
        INTEGER_PLANTS | {"near.csv": make_table("plant_id,rival_id", "{n},{next}")},
        [
            {"nodes": {"plant": 24}, "edges": {"near": 24}},
            {"nodes": {"plant": 24, "rival": 24}, "edges": {"near": 24}},
        ],
    ),
    "a malformed extra file": ({"old.csv": "id,a\n1,2,3\n"}, [{}]),
}


@pytest.mark.parametrize("name", AMBIGUOUS_INPUTS)
def test_ambiguous_input_asks_and_each_choice_gives_its_graph(name, tmp_path):
    changes, summaries = AMBIGUOUS_INPUTS[name]
    for file_name, text in merge_files(changes).items():
        (tmp_path / file_name).write_text(text, "utf-8")
    (question,) = heta.infer_plan(tmp_path).questions
    with pytest.raises(heta.DataError) as raised:
        heta.load_graph(tmp_path)
    assert (str(raised.value), raised.value.location) == (question.text, question.location)
    assert question.location.table in changes
    for settings, summary in zip(question.choices.values(), summaries, strict=True):
        assert summarize_graph(heta.load_graph(tmp_path, **settings)) == NURSERY_SUMMARY | summary


def test_label_that_holds_node_types_is_questioned(read):
    nodes = make_table("id,label,habit", "p{n},plant,{habit}") + make_table(
        "", "g{n},garden,", GARDENS
    )
    files = {"nodes.csv": nodes, "grows_in.csv": NURSERY["grows_in.csv"]}
    with pytest.raises(heta.DataError, match=r"'label' may hold the node types \(garden, plant\)"):
        read(files)
    graph = read(files, columns={"label": "type", "habit": "label"})
    assert summarize_graph(graph) == NURSERY_SUMMARY | {"features": 0}


@pytest.mark.parametrize("settings", [{"keep_leaks": True}, {"columns": {"code": "category"}}])
def test_leak_is_kept_on_request_with_warning(read, settings):
    graph = read(merge_files(add_plant_columns("code", "c{odd}")), **settings)
    assert graph.nodes["plant"].num_features == 3 and has_note(graph, f"'code' {LEAK}")


@pytest.mark.parametrize("last_value", [2, 0])
def test_class_index_within_vector_is_reported_only_if_exact(read, last_value):
    plants = pd.DataFrame({"id": [f"p{n}" for n in PLANTS], "label": ["a", "b", "c"] * 8})
    class_indices = [*[0, 1, 2] * 7, 0, 1, last_value]
    plants["x"] = [f"[{n}.5, 1, 2, {index}]" for n, index in enumerate(class_indices)]
    graph = read(NURSERY | {"plant.csv": plants.to_csv(index=False)})
    assert has_note(graph, f"'x' {LEAK}") == (last_value == 2)


def test_informative_feature_with_errors_is_kept(read):
    plants = pd.DataFrame({"id": [f"p{n}" for n in PLANTS], "label": ["a", "b"] * 12})
    plants["hint"] = ["b", *plants["label"][1:]]
    graph = read(NURSERY | {"plant.csv": plants.to_csv(index=False)})
    assert graph.nodes["plant"].num_features == 2 and not has_note(graph, LEAK)


def test_edges_that_use_node_names_do_not_create_a_type(read):
    gardens = make_table("id,name", "{n},g{n}", GARDENS)
    with pytest.raises(heta.DataError, match="no node has the id 'g0'"):
        read(NURSERY | {"garden.csv": gardens})


def test_text_among_integer_ids_of_unlisted_type_needs_confirmation(read):
    edges = make_table("plant_id,garden_id", "{n},{garden}") + "0,NaN\n"
    files = merge_files(INTEGER_PLANTS | {"grows_in.csv": edges})
    with pytest.raises(heta.DataError, match="The garden id 'NaN' is not an integer"):
        read(files)
    assert read(files, implicit_types="garden").nodes["garden"].count == 5


def test_row_of_totals_does_not_create_a_type(read):
    edges = make_table("source,target,relation", "p{n},g{garden},grows_in") + "Total,24,\n"
    with pytest.raises(heta.DataError, match="row 26: no node has the id 'Total'"):
        read(NURSERY | {"grows_in.csv": edges})


def test_directories_name_tables_of_generic_name(tmp_path):
    for name, text in NURSERY.items():
        (directory := tmp_path / name.removesuffix(".csv")).mkdir()
        (directory / ("edges.csv" if "source" in text else "nodes.csv")).write_text(text, "utf-8")
    assert summarize_graph(heta.load_graph(tmp_path)) == NURSERY_SUMMARY


def test_conflicting_label_files_are_rejected_with_row(read):
    with pytest.raises(heta.DataError, match=r"labels\.csv, row 3: .* different values of 'label'"):
        read(NURSERY | {"labels.csv": "id,label\np0,herb\np1,herb\np2,herb\n"})


def test_merged_settings_keep_earlier_corrections():
    options = ReadOptions(columns={"a": "label"}, tables={"t": {"role": "edges"}})
    merged = options.merge_settings({"columns": {"b": "id"}, "tables": {"t": {"relation": "r"}}})
    assert merged.get_non_default_values() == {
        "columns": {"a": "label", "b": "id"},
        "tables": {"t": {"role": "edges", "relation": "r"}},
    }
