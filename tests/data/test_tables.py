"""Tests that `load_graph` parses node and edge tables, or a single denormalized table."""

import io
import re
import tarfile
import zipfile
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import heta_core as heta
from heta_core.data.limits import LIMITS
from heta_core.errors import DataError

IDS = ["007", "07", "NA", "Zoë", "東京", *(f"p{n}" for n in range(7))]
PAPERS = "id,label,score,venue\n" + "".join(
    f"{name},{'AB'[n % 2]},{1000 * n + 0.25},{['Köln', 'Oslo', ''][n % 3]}\n"
    for n, name in enumerate(IDS)
)
AUTHORS = "id,name\na1,Ann\na2,\n"
WRITES = "source,target\n" + "".join(f"a{1 + n % 2},{name}\n" for n, name in enumerate(IDS))
FILES = {"paper.csv": PAPERS, "author.csv": AUTHORS, "writes.csv": WRITES}


def get_graph_signature(graph):
    return graph.digest, graph.class_names, [nodes.names for nodes in graph.nodes.values()]


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str, "target": str}, keep_default_na=False)


def test_tables_load_expected_nodes_features_labels_and_edges(read):
    graph = read(FILES)
    papers = graph.nodes["paper"]
    assert papers.names == ("paper 007", "paper 07", *IDS[2:])
    assert papers.feature_names == ("score", "venue: köln", "venue: oslo")
    assert papers.features.toarray()[1:3].tolist() == [[1000.25, 0, 1], [2000.25, 0, 0]]
    assert (graph.nodes["author"].names, graph.nodes["author"].features) == (("Ann", "a2"), None)
    assert (graph.class_names, graph.labels.tolist()) == (("A", "B"), [0, 1] * 6)
    assert sorted(graph.edges["writes"].pairs.T.tolist()) == sorted([n % 2, n] for n in range(12))


def transform_header(text, transform):
    header, rest = text.split("\n", 1)
    return f"{transform(header)}\n{rest}"


FORMAT_VARIANTS = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "thousands": lambda t: re.sub(
        r"(\d)(\d{3}),25", r"\1.\2,25", t.replace(",", ";").replace(".", ",")
    ),
    "quoted thousands": lambda t: re.sub(r"(\d+)(\d{3}\.25)", r'"\1,\2"', t),
    "tabs": lambda t: t.replace(",", "\t"),
    "byte-order mark": lambda t: "\ufeff" + t,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "uppercase header": lambda t: transform_header(
        t,
        lambda h: (
            h.replace("id,", "Node ID,")
            .replace("label", "LABEL")
            .replace("source,target", "From,To")
        ),
    ),
    "one class in lower case": lambda t: t.replace("p6,B", "p6,b"),
    "stray spaces": lambda t: t.replace(",", " , ").replace("\n", " \n"),
    "empty rows": lambda t: "\n" + t.replace("\n", "\n\n", 3) + ",\n",
    "a title": lambda t: "Export, by me, today\n\n" + t,
    "a Markdown fence": lambda t: f"```csv\n{t}```\n",
    "decomposed accents": lambda t: t.replace("ë", "e\u0308") if "score" in t else t,
    "row numbers": lambda t: parse_csv(t).to_csv(),
    "empty columns": lambda t: t.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_csv_formatting_variants_load_as_same_graph(read, variant):
    assert get_graph_signature(
        read({name: FORMAT_VARIANTS[variant](text) for name, text in FILES.items()})
    ) == get_graph_signature(read(FILES))


def test_parquet_xlsx_zip_and_tar_load_as_same_graph(read, tmp_path):
    expected = get_graph_signature(read(FILES))
    tables = {name[:-4]: parse_csv(FILES[name]) for name in sorted(FILES)}
    assert (
        get_graph_signature(read({f"{n}.parquet": t.to_parquet() for n, t in tables.items()}))
        == expected
    )
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        for name, table in tables.items():
            table.to_excel(workbook, sheet_name=name, index=False, startrow=2)
    with (
        zipfile.ZipFile(tmp_path / "g.zip", "w") as zip_archive,
        tarfile.open(tmp_path / "g.tar.gz", "w:gz") as tar,
    ):
        zip_archive.writestr("__MACOSX/._paper.csv", b"\0")
        for name, text in FILES.items():
            zip_archive.writestr(f"a/b/{name}", text)
            (tmp_path / name).write_text(text, "utf-8")
            tar.add(tmp_path / name, f"deep/er/{name}")
    for name in ("book.xlsx", "g.zip", "g.tar.gz"):
        assert get_graph_signature(heta.load_graph(tmp_path / name)) == expected


def test_single_node_table_loads_and_reversed_or_duplicate_edges_merge(read):
    nodes = pd.concat(
        [parse_csv(AUTHORS).assign(type="author"), parse_csv(PAPERS).assign(type="paper")]
    )
    edges = parse_csv(WRITES)
    mixed = pd.concat(
        [edges[:8], edges[5:].rename(columns={"source": "target", "target": "source"})]
    )
    graph = read(
        {
            "nodes.csv": nodes.to_csv(index=False),
            "edges.csv": mixed.assign(type="writes").to_csv(index=False),
        }
    )
    assert get_graph_signature(graph) == get_graph_signature(read(FILES))
    assert "writes: 3 repeated or reversed edges count once." in graph.notes
    with_citations = read(FILES | {"cites.csv": "src,dst,weight\np1,p2,1\np2,p1,1\np4,p3,2\n"})
    assert with_citations.edges["cites"].pairs.T.tolist() == [[6, 7], [9, 8]]


def test_ids_shared_by_types_are_resolved_by_column_or_relation_name(read):
    users = "user_id,age\n1,30\n2,\n3,50\n"
    movies_csv = "id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(1, 13))
    files = {"users.csv": users, "films.csv": movies_csv}
    for name, header in {"rates": "user_id,film_id", "user_rates_film": "source,target"}.items():
        graph = read(files | {f"{name}.csv": f"{header}\n1,2\n3,1.0\n"})
        assert (graph.schema.relations[0].head, graph.edges[name].pairs.T.tolist()) == (
            "users",
            [[0, 1], [2, 0]],
        )
    assert graph.nodes["users"].features.toarray().ravel().tolist() == [30, 40, 50]
    with pytest.raises(DataError, match="row 2: '1' is the id of a films and of a users"):
        read(files | {"rates.csv": "source,target\n1,2\n"})


def test_text_is_encoded_as_bag_of_words_and_split_column_is_used(read):
    parts = ["Train"] * 4 + ["valid"] * 2 + ["test"] * 5 + [""]
    papers = parse_csv(PAPERS)[["id", "label"]].assign(
        split=parts, abstract=[f"On the Rôle of x{n}, again" for n in range(12)]
    )
    graph = read(FILES | {"paper.csv": papers.to_csv(index=False)})
    assert graph.nodes["paper"].feature_names == ("again", "of", "on", "rôle", "the")
    assert [part.tolist() for part in graph.split.indices_by_subset.values()] == [
        [0, 1, 2, 3],
        [4, 5],
        [6, 7, 8, 9, 10],
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "writes.csv",
            "a2,07\n",
            "a2,7\n",
            r"writes.csv, row 3: no node has the id '7'. There is '007'",
        ),
        ("writes.csv", "a1,NA", "a1,", "row 4: the edge's source or target id is empty"),
        ("writes.csv", "source,target", "one,other", "neither a column called id, nor"),
        ("paper.csv", "3000.25", "3ooo", "row 5: '3ooo' in 'score' is not a number"),
        ("paper.csv", "3000.25", "inf", "row 5: 'inf' in 'score'"),
        ("paper.csv", "3000.25", "1e60", "row 5: 'score' is infinite, or too large"),
        ("paper.csv", "3000.25", "3000,25", "Expected 4 fields in line 5, saw 5"),
        ("paper.csv", "p6,B", "p6,A|B", "row 13: 'A|B' is several labels. This is a multi-label"),
        ("paper.csv", "p6,B", "p5,B", "row 13: the id 'p5' is in row 12 too, with another label"),
        ("paper.csv", "p6,B", "p6,NA", "could be a class or a missing label"),
        ("paper.csv", "p6,B", ",B", "row 13: the node has no id"),
        ("paper.csv", "p6,B", "Total,", "row 13: this looks like a sum"),
        ("paper.csv", "label", "area", "No node has a label"),
        ("paper.csv", "venue", "split", "must be train, val, test or empty, not 'Köln'"),
        ("paper.csv", "venue", "score", "two columns called 'score'"),
        ("author.csv", "name", "label", "There are labels on author, paper"),
        ("author.csv", AUTHORS, "", "author.csv is empty"),
    ],
)
def test_invalid_table_raises_descriptive_error(read, name, old, new, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(FILES | {name: FILES[name].replace(old, new)})


def test_ambiguous_input_is_rejected_until_read_options_resolve_it(read):
    files = FILES | {"author.csv": "id;born;zip\na1;1.234;10115\na2;987;80331\n"}
    with pytest.raises(DataError, match=r"row 2: 1\.234 in 'born' could have a decimal mark"):
        read(files)
    files["paper.csv"] = PAPERS.replace(".25", "").replace("label", "area")
    graph = read(files, decimal=",", columns={"zip": "category", "paper.csv:area": "label"})
    assert graph.nodes["author"].features.toarray().tolist() == [[1234, 1, 0], [987, 0, 1]]
    with pytest.raises(DataError, match="not UTF-8"):
        read(FILES | {"paper.csv": PAPERS.replace("東京", "x").encode("cp1252")})


def test_dates_parse_to_day_counts_and_ambiguous_dates_are_rejected(read):
    def parse_days(first, second):
        graph = read(FILES | {"author.csv": f"id,born\na1,{first}\na2,{second}\n"})
        return graph.nodes["author"].features.toarray().ravel().tolist()

    assert (
        parse_days("2024-01-31", "2024-02-01")
        == parse_days("31/01/2024", "1/2/2024")
        == [45322, 45323]
    )
    with pytest.raises(DataError, match="the day or the month first"):
        parse_days("3/1/2024", "1/2/2024")


def test_pickles_and_oversized_input_are_rejected_before_parsing(read, tmp_path, monkeypatch):
    with pytest.raises(DataError, match=r"pickle.*heta\.load_graph"):
        read({"data.pt": b"\x80\x04not read"})
    with tarfile.open(tmp_path / "g.tgz", "w:gz") as tar:
        tar.add(__file__, "nodes.csv")
    monkeypatch.setitem(LIMITS, "unpacked_bytes", replace(LIMITS["unpacked_bytes"], local=100))
    for load in (lambda: heta.load_graph(tmp_path / "g.tgz"), lambda: read(FILES)):
        with pytest.raises(DataError, match="unpacks to more than"):
            load()


def test_hgb_multi_label_imdb_is_rejected(datasets):
    with pytest.raises(DataError, match="multi-label"):
        heta.load_graph(datasets / "IMDB.zip")


def test_wide_table_creates_linked_types_with_aggregated_features(tmp_path):
    rows = [
        (
            f"F{n}",
            ["x", "y", "x|y"][n % 3],
            f"Ann|B{n % 2}",
            "Cy",
            10 * n,
            "red|big" if n < 2 else "",
        )
        for n in range(18)
    ]
    pd.DataFrame(rows, columns=["title", "genre", "cast", "extra", "length", "tags"]).to_csv(
        tmp_path / "films.csv", index=False
    )
    read_options = {
        "columns": {"genre": "label"},
        "links": {"actor": ["cast", "Extra"]},
        "labelled": "film",
    }
    with pytest.raises(DataError, match="multi-label"):
        heta.load_graph(tmp_path / "films.csv", **read_options)
    graph = heta.load_graph(tmp_path / "films.csv", classes="x,y", **read_options)
    actors = graph.nodes["actor"]
    assert (actors.names, actors.feature_names) == (
        ("Ann", "B0", "B1", "Cy"),
        ("length", "big", "red"),
    )
    assert actors.features.toarray()[1].tolist() == [80, 1, 1]
    assert (graph.labels.tolist(), len(graph.edges["film-actor"])) == ([0, 1, -1] * 6, 54)
    with pytest.raises(DataError, match="would leak the labels"):
        heta.load_graph(tmp_path / "films.csv", classes="x,y", features="genre", **read_options)


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.MultiDiGraph])
def test_networkx_attributes_load_as_types_features_and_labels(graph_class):
    network = graph_class()
    for n in range(12):
        label_attribute = {"label": n % 2} if n < 11 else {}
        network.add_node(
            n, type="paper", x=torch.tensor([n, 1.5]), year=2000 + n, **label_attribute
        )
        network.add_node(f"a{n % 2}", type="author", x=np.ones(3))
        network.add_edge(*[n, f"a{n % 2}"][:: 1 if n < 6 else -1])
    graph = heta.load_graph(network)
    assert graph.nodes["paper"].features.toarray()[3].tolist() == [3, 1.5, 2003]
    assert graph.edges["paper-author"].pairs.T.tolist() == [[n, n % 2] for n in range(12)]
    assert (graph.class_names, graph.labels[-2:].tolist()) == (("0", "1"), [0, -1])
