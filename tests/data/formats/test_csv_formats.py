"""Tests of the variations of DGL's, Neo4j's, Gremlin's, Gephi's and HGB's files."""

import pytest

from heta_core.data.formats import hgb_files
from heta_core.errors import DataError
from tests.data.format_samples import (
    DGL_META,
    assert_is_nursery,
    count_edges,
    has_note,
    make_apoc_files,
    make_dgl_files,
    make_gephi_files,
    make_gremlin_files,
    make_hgb_files,
    make_neo4j_files,
)


def append_column(text, header, cell):
    first_line, *lines = text.splitlines()
    return "\n".join([f"{first_line},{header}", *(f"{line},{cell}" for line in lines)]) + "\n"


def test_dgl_meta_selects_separator_id_columns_and_directories(load_files, nursery):
    files = make_dgl_files(nursery)
    meta = DGL_META.replace("nodes_1.csv", "./more/nodes_1.csv\n  node_id_field: gid")
    graph = load_files(
        {
            "meta.yaml": meta + "  src_id_field: a\n  dst_id_field: b\nseparator: '|'\n",
            "nodes_0.csv": files["nodes_0.csv"].replace(",", "|").replace("| ", ","),
            "more/nodes_1.csv": "gid|graph_id\n0|7\n1|7\n2|7\n3|7\n",
            "edges_0.csv": files["edges_0.csv"].replace("src_id,dst_id", "a,b").replace(",", "|"),
        }
    )
    assert_is_nursery(graph)
    assert (graph.name, graph.node_counts) == ("nursery", {"plant": 24, "garden": 4})


def test_dgl_defaults_give_one_directed_relation(load_files, nursery):
    graph = load_files(
        {
            "meta.yaml": "node_data: [{file_name: n.csv}]\nedge_data: [{file_name: e.csv}]",
            "n.csv": make_dgl_files(nursery)["nodes_0.csv"],
            "e.csv": 'src_id,dst_id,feat\n0,1,"1,2"\n1,0,"3,4"\n2,3,"5,6"\n',
        }
    )
    assert count_edges(graph) == {"node-node": 3}
    assert has_note(graph, "e.csv", "feat")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("meta.yaml", DGL_META.replace("nodes_1", "other"), r"lists other\.csv, which is missing"),
        ("meta.yaml", DGL_META.replace(", garden]", "]"), "edge_data > 0 > etype"),
        ("meta.yaml", "node_data: !!python/name:os.getcwd", "not valid YAML"),
        ("nodes_1.csv", "key\n0\n", "no column 'node_id'"),
        ("nodes_1.csv", "node_id,graph_id\n0,0\n0,1\n", "names 2 graphs"),
    ],
)
def test_invalid_dgl_file_raises_descriptive_error(load_files, nursery, name, content, message):
    with pytest.raises(DataError, match=message):
        load_files(make_dgl_files(nursery) | {name: content})


def test_neo4j_id_spaces_name_types_without_label_column(load_files, nursery):
    files = {
        name: text.replace(",:LABEL", "").replace(",plant\n", "\n").replace(",garden\n", "\n")
        for name, text in make_neo4j_files(nursery).items()
    }
    graph = load_files({name: text.replace("(P)", "(Plant-ID)") for name, text in files.items()})
    assert_is_nursery(graph)
    assert graph.schema.node_types == ("Plant", "G")


def test_neo4j_id_space_may_hold_several_types(load_files, nursery):
    files = make_neo4j_files(nursery)
    graph = load_files(files | {"b.csv": files["b.csv"].replace("3,garden", "3,park")})
    assert count_edges(graph) == {"plant-grows_in-garden": 18, "plant-grows_in-park": 6}
    with pytest.raises(DataError, match="no node table has the id space"):
        load_files(files | {"c.csv": files["c.csv"].replace("(G)", "(H)")})


def test_neo4j_header_files_apply_to_their_parts(load_files, nursery):
    files = make_neo4j_files(nursery)
    header, *lines = files.pop("a.csv").splitlines(keepends=True)
    edge_header, _, edge_rows = files.pop("c.csv").partition("\n")
    files |= {
        "plants-header.csv": header,
        "plants-part1.csv": "".join(lines[:10]),
        "plants-part2.csv": "".join(lines[10:]),
        "roles_header.csv": edge_header,
        "roles.csv": edge_rows,
    }
    assert_is_nursery(load_files(files))


def test_neo4j_further_labels_and_ignored_columns_are_reported(load_files, nursery):
    files = make_neo4j_files(nursery)
    plants = files["a.csv"].replace(",plant\n", ",Item;Potted;plant\n", 5)
    files["a.csv"] = append_column(plants.replace(",plant\n", ",Item;plant\n"), "old:IGNORE", 1)
    files["b.csv"] = files["b.csv"].replace(",garden\n", ",Item;garden\n")
    graph = load_files(files)
    assert_is_nursery(graph)
    assert graph.schema.node_types == ("plant", "garden")
    assert has_note(graph, "28 nodes have several labels") and has_note(graph, "old:IGNORE")


@pytest.mark.parametrize(
    ("make_files", "name", "header", "cell"),
    [
        (make_neo4j_files, "a.csv", "tags:string[]", "red;tall"),
        (make_gremlin_files, "vertices.csv", "tags:String(set)[]", "red;tall"),
        (make_apoc_files, "all.csv", "tags", '"[""red"",""tall""]"'),
    ],
)
def test_string_array_becomes_one_feature_per_item(
    load_files, nursery, make_files, name, header, cell
):
    files = make_files(nursery)
    graph = load_files(files | {name: append_column(files[name], header, cell)})
    assert graph.nodes["plant"].feature_names[-2:] == ("red", "tall")


def test_apoc_typed_header_and_edge_properties(load_files, nursery):
    header, *lines = make_apoc_files(nursery)["all.csv"].splitlines()
    header = header.replace("_id", "_id:id").replace("_labels", "_labels:label")
    lines = [
        f"{line},{1990 + index}" if "grows_in" in line else f"{line},"
        for index, line in enumerate(lines)
    ]
    graph = load_files({"all.csv": "\n".join([f"{header},since:long", *lines])})
    assert_is_nursery(graph)
    assert graph.schema.node_types == ("plant", "garden")
    assert has_note(graph, "since")


def test_gephi_label_is_a_name_and_drawing_is_unused(load_files, nursery):
    files = make_gephi_files(nursery)
    graph = load_files(
        files | {"nodes.csv": append_column(files["nodes.csv"], "X,Y,Size", "1,2,3")}
    )
    assert_is_nursery(graph)
    assert graph.get_node_name("plant", 3) == "The p3"


def test_gephi_label_with_repeated_values_remains_the_class(load_files, nursery):
    files = make_gephi_files(nursery)
    nodes = nursery.node_table.rename(columns={"id": "Id", "label": "Label"})
    assert_is_nursery(load_files(files | {"nodes.csv": nodes.to_csv(index=False)}))


def test_hgb_plain_text_info_names_types_relations_and_classes(load_files, nursery):
    info = (
        "node.dat\n\nTYPE\tMEANING\n0\t\tPLANT\n1\t\tGARDEN\n\nAttribute Dimension: 0\n\n-----\n\n"
        "link.dat\n\nLINK\tSTART\tEND\tMEANING\n0\t\t0\t\t1\tPLANT-in-GARDEN\n\n"
        "label.dat\n\nTYPE\tCLASS\tMEANING\n0\t\t0\t\therb/grass\n0\t\t1\t\ttree\n"
    )
    graph = load_files(make_hgb_files(nursery) | {"info.dat": info})
    assert graph.schema.node_types == ("PLANT", "GARDEN")
    assert (graph.schema.relation_names, graph.class_names) == (
        ("PLANT-in-GARDEN",),
        ("herb/grass", "tree"),
    )


def test_hgb_full_test_labels_are_used_only_on_request(load_files, nursery):
    files = make_hgb_files(nursery)
    files["label.dat.test_full"] = files["label.dat.test"]
    files["label.dat.test"] = "".join(files["label.dat.test"].splitlines(keepends=True)[:4])
    graph = load_files(files)
    assert len(graph.split.test) == 4 and has_note(graph, "label.dat.test_full", "8 labels")
    tables = {"label.dat.test_full": {"role": "attributes"}, "label.dat.test": {"role": "ignore"}}
    assert_is_nursery(load_files(files, tables=tables))


def test_hgb_reports_weights_and_decodes_and_normalizes_names(load_files, nursery):
    files = make_hgb_files(nursery)
    files["link.dat"] = files["link.dat"].replace("1.0", "0.0", 3)
    files["node.dat"] = files["node.dat"].replace("p0", "Érable\u00a0rouge").encode("cp1252")
    with pytest.raises(DataError, match="encoding"):
        load_files(files)
    graph = load_files(files, encoding="cp1252")
    assert graph.get_node_name("type 0", 0) == "Érable rouge"
    assert has_note(graph, "weight", "3 of 24")


def test_hgb_link_types_with_one_name_stay_distinct(load_files, nursery):
    files = make_hgb_files(nursery)
    graph = load_files(files | {"link.dat": files["link.dat"] + "0\t1\t1\n1\t0\t2\n2\t3\t3\n"})
    assert count_edges(graph) == {"type 0-type 1": 24, "type 0-type 0": 1, "type 0-type 0-2": 1}


def test_dgl_unlisted_table_is_used_only_on_request(load_files, nursery):
    areas = "node_id,area\n0,10\n1,11\n2,12\n3,13\n"
    files = make_dgl_files(nursery) | {"areas.csv": areas, "empty.csv": "", "a/meta.yaml": "a: 1"}
    graph = load_files(files)
    assert_is_nursery(graph)
    assert has_note(graph, "areas.csv", "meta.yaml does not list it") and has_note(
        graph, "empty.csv"
    )
    graph = load_files(files, tables={"areas.csv": {"role": "attributes", "node_type": "garden"}})
    assert graph.nodes["garden"].features.toarray().ravel().tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("make_files", "name", "old", "new"),
    [
        (make_neo4j_files, "a.csv", ",plant\n", ",Plant\n"),
        (make_neo4j_files, "c.csv", ":START_ID(P)", ":start_id(p)"),
        (make_gephi_files, "edges.csv", "Directed", "directed."),
    ],
)
def test_other_spelling_of_keyword_gives_same_graph(
    load_files, nursery, make_files, name, old, new
):
    files = make_files(nursery)
    assert (
        load_files(files | {name: files[name].replace(old, new, 1)}).digest
        == load_files(files).digest
    )


def test_hgb_result_and_line_numbers_do_not_depend_on_block_length(
    load_files, nursery, monkeypatch
):
    monkeypatch.setattr(hgb_files, "BLOCK_LENGTH", 40)
    files = make_hgb_files(nursery)
    lines = files["node.dat"].splitlines()
    assert_is_nursery(load_files(files | {"node.dat": "\n\n".join(lines[1::2] + lines[::2])}))
    lines[20] += ",1"
    with pytest.raises(DataError, match="line 21: 3 features, where its type has 2"):
        load_files(files | {"node.dat": "\n".join(lines)})
