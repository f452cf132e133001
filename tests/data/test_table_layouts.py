"""Tests that `load_graph` reads node and edge tables in the layouts other programs export."""

import networkx as nx
import pandas as pd
import pytest
import torch

import heta_core as heta
from heta_core.errors import DataError

PAPER_INDICES = range(12)


def make_csv(header, row_template, indices=PAPER_INDICES):
    return (
        "\n".join([header, *(row_template.format(n=n, odd=n % 2, next=n + 1) for n in indices)])
        + "\n"
    )


BASE_FILES = {
    "paper.csv": make_csv("id,label,f", "p{n},c{odd},{n}"),
    "author.csv": "id\na0\na1\n",
    "writes.csv": make_csv("source,target", "a{odd},p{n}"),
}
NEO4J_NODES = make_csv("key:ID,:LABEL,class,f", "p{n},paper,c{odd},{n}").replace(
    "f\n", "f\na0,author,,\na1,author,,\n"
)
EQUIVALENT_LAYOUTS = {
    "edges with ids and typed columns": {
        "writes.csv": make_csv("id,author_id,paper_id", "{n},a{odd},p{n}")
    },
    "edges with ids": {"writes.csv": make_csv("Id,Source,Target,Type", "{n},a{odd},p{n},Directed")},
    "prefixed columns": {"writes.csv": make_csv("src_author,dst_paper,label", "a{odd},p{n},{odd}")},
    "separate label file": {
        "paper.csv": make_csv("id,f", "p{n},{n}"),
        "labels.csv": make_csv("id,label", "p{n},c{odd}", reversed(PAPER_INDICES)),
    },
    "the index as the id": {"paper.csv": make_csv(",label,f", "p{n},c{odd},{n}")},
    "a saved index and a second label": {
        "paper.csv": make_csv("Unnamed: 0,id,label,y,f", "{n},p{n},c{odd},{odd},{n}")
    },
    "labels of -1 and 1": {
        "paper.csv": BASE_FILES["paper.csv"].replace("c0", "-1").replace("c1", "1")
    },
    "neo4j": {
        "paper.csv": None,
        "author.csv": None,
        "nodes.csv": NEO4J_NODES,
        "writes.csv": None,
        "r.csv": make_csv(":START_ID,:END_ID,:TYPE", "a{odd},p{n},writes"),
    },
}


@pytest.mark.parametrize("layout", EQUIVALENT_LAYOUTS)
def test_equivalent_table_layouts_load_as_same_graph(read, layout):
    files = {name: text for name, text in (BASE_FILES | EQUIVALENT_LAYOUTS[layout]).items() if text}
    assert read(files).digest == read(BASE_FILES).digest


def test_columns_option_identifies_joined_column_by_source_file_name(read):
    files = BASE_FILES | {
        "paper.csv": make_csv("id,f", "p{n},{n}"),
        "labels.csv": make_csv("id,area", "p{n},c{odd}"),
    }
    assert read(files, columns={"labels.csv:area": "label"}).digest == read(BASE_FILES).digest


def test_ratings_table_and_foreign_key_column_load_as_relations(read):
    graph = read(
        {
            "movies.csv": make_csv(
                "movieId,label,studio_id,start,end", "{n},{odd},{odd},{n},{next}"
            ),
            "users.csv": "userId\n0\n1\n",
            "studios.csv": "id\n0\n1\n",
            "ratings.csv": make_csv("userId,movieId,rating", "{odd},{n},3"),
        }
    )
    assert graph.nodes["movies"].feature_names == ("start", "end")
    assert graph.edges["movies-studio"].pairs.T.tolist() == [[n, n % 2] for n in PAPER_INDICES]
    assert (list(graph.nodes), len(graph.edges["ratings"])) == (["movies", "studios", "users"], 12)


def test_masks_and_vectors_are_parsed_and_id_cell_is_not_a_header(read):
    lines = [
        f'p{n},c{n % 2},{n < 4},{4 <= n < 6},"0.5,{n},1",{"ID" if n == 2 else "SE"}'
        for n in PAPER_INDICES
    ]
    graph = read(
        BASE_FILES
        | {"paper.csv": "\n".join(["paper_id,label,train_mask,val_mask,x,country", *lines])}
    )
    assert [len(part) for part in graph.split.indices_by_subset.values()] == [4, 2, 6]
    assert graph.nodes["paper"].features.toarray()[2].tolist() == [0.5, 2, 1, 1, 0]


@pytest.mark.parametrize("multi_label", [["a", "b"], [0, 1], "0 1"])
def test_multi_label_column_is_rejected(read, multi_label):
    single_label = multi_label[:1] if isinstance(multi_label, list) else "0"
    papers = pd.DataFrame(
        {"id": [f"p{n}" for n in PAPER_INDICES], "label": [multi_label, single_label] * 6}
    )
    files = {name: text for name, text in BASE_FILES.items() if name != "paper.csv"}
    with pytest.raises(DataError, match="multi-label"):
        read(files | {"paper.parquet": papers.to_parquet()})


def test_wide_table_skips_missing_names_and_rejects_ambiguous_commas(read):
    files = {
        "films.csv": make_csv("label,director,cast", '{odd},D{odd},"A{n}, B"').replace("D1", "N/A")
    }
    assert read(files, links={"director": "director"}, features="cast").nodes["director"].names == (
        "D0",
    )
    with pytest.raises(DataError, match="one name in a cell, or a list"):
        read(files, links={"actor": "cast"})
    assert read(files, links={"actor": "cast"}, separator=",").nodes["actor"].count == 13


def test_wide_table_drops_total_row_and_ignores_column_case(read):
    text = make_csv("name,genre,cast,f", "F{n},{odd},A{odd},{n}")
    settings = {"links": {"actor": "cast"}}
    settings["columns"] = {"genre": "label"}
    variant = text.replace("genre,cast", "Genre,CAST") + "Total,,,66\n"
    assert read({"f.csv": variant}, **settings).digest == read({"f.csv": text}, **settings).digest


def test_multigraph_edge_keys_load_as_relations():
    network = nx.MultiDiGraph()
    network.add_nodes_from((n, {"label": n % 2}) for n in PAPER_INDICES)
    network.add_edges_from([(0, 1, "cites", {}), (0, 1, "extends", {}), (2, 3, "cites", {})])
    assert {name: len(e) for name, e in heta.load_graph(network).edges.items()} == {
        "cites": 2,
        "extends": 1,
    }


def test_heterodata_accepts_split_aliases_one_hot_labels_and_nan_features(toy):
    data = toy.to_pyg()
    papers = data["paper"]
    papers.valid_mask = papers.pop("val_mask")
    papers.train_idx = papers.pop("train_mask").nonzero()
    papers.y = torch.eye(3)[papers.y]
    data["author"].y = torch.zeros(14)
    assert heta.load_graph(data, labelled="paper").digest == toy.digest
    data["school"].x[:, 0] = torch.tensor([1, 2, torch.nan, 3, 6])
    assert heta.load_graph(data, labelled="paper").nodes["school"].features[2, 0] == 3
