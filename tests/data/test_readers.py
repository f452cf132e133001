import csv
import io
from dataclasses import replace

import pytest
import torch

import heta_core as heta
from heta_core.data.limits import LIMITS
from heta_core.errors import DataError
from tests.data.hgb_fixtures import make_hgb_files, write_zip


@pytest.fixture
def load_hgb_archive(tmp_path):
    return lambda files, **options: heta.load_graph(write_zip(tmp_path / "g.zip", files, **options))


def test_hgb_reader_parses_graph_and_merges_reverse_relations(load_hgb_archive):
    graph = load_hgb_archive(make_hgb_files())
    assert graph.schema.relation_names == ("paper-city", "cites")
    assert graph.edges["cites"].pairs.tolist() == [[0, 1, 2], [1, 0, 3]]
    assert graph.edges["paper-city"].pairs[1].tolist() == [0, 1] * 6
    assert graph.nodes["paper"].features.toarray()[3].tolist() == [1, 0, 1.5]
    assert graph.nodes["city"].features is None
    names = [graph.get_node_name(*node) for node in [("paper", 3), ("city", 0), ("city", 1)]]
    assert names == ['Paper "3', "Zürich", "city 1"]
    assert graph.class_names == ("even", "odd")
    assert graph.labels.tolist() == [0, 1] * 6
    assert graph.split.test.tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\t\n\t\t\n"),
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
    ids=["crlf", "byte-order mark", "empty rows and cells", "rows reversed"],
)
def test_hgb_formatting_variants_load_as_same_graph(load_hgb_archive, transform):
    expected = load_hgb_archive(make_hgb_files())
    assert (
        load_hgb_archive({name: transform(text) for name, text in make_hgb_files().items()}).digest
        == expected.digest
    )


def test_hgb_reader_accepts_quoted_cells_and_float_ids(load_hgb_archive):
    files = make_hgb_files()
    resaved = {"link.dat": files["link.dat"].replace("\t", ".0\t")}
    rows = (line.split("\t") for line in files["node.dat"].splitlines())
    text = io.StringIO()
    csv.writer(text, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(
        [*row, ""][:4] for row in rows
    )
    graph = load_hgb_archive(files | resaved | {"node.dat": text.getvalue()})
    expected = load_hgb_archive(files)
    assert (graph.digest, graph.nodes["paper"].names) == (
        expected.digest,
        expected.nodes["paper"].names,
    )


def test_hgb_loads_from_directory_or_any_archive_depth(load_hgb_archive, tmp_path):
    for name, text in make_hgb_files().items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    digests = {
        heta.load_graph(tmp_path).digest,
        load_hgb_archive(make_hgb_files()).digest,
        load_hgb_archive(make_hgb_files(), directory="").digest,
        load_hgb_archive(
            {name.upper(): text for name, text in make_hgb_files().items()}, directory="a/b/c/"
        ).digest,
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("link.dat", "2\t3\t2", "2\t99\t2", "link.dat, line 27: node 99 is not in node.dat"),
        ("link.dat", "\t", ";", "line 1: expected source, target, relation, separated by tabs"),
        ("label.dat", "7\t\t0\t1", "7\t\t0\t0,1", "line 8: node 7 has several labels"),
        ("label.dat.test", "8\t", "0\t", "more than one of the train, val and test"),
        ("node.dat", "1,0,1.5", "1,0,1,5", "line 4: 4 features, where its type has 3"),
        ("node.dat", "1,0,1.5", "1,0,n/a", "could not convert string 'n/a'"),
        ("node.dat", "13\t", "12\t", "node 12 twice"),
        ("info.dat", "{", "", "not valid JSON"),
    ],
)
def test_invalid_hgb_file_raises_descriptive_error(load_hgb_archive, name, old, new, message):
    files = make_hgb_files()
    with pytest.raises(DataError, match=message):
        load_hgb_archive(files | {name: files[name].replace(old, new)})


def test_hgb_loads_without_optional_files(load_hgb_archive):
    files = make_hgb_files()
    required_files = {
        "node.dat": files["node.dat"],
        "link.dat": files["link.dat"].replace("\t1.0", ""),
    }
    required_files["label.dat"] = files["label.dat"] + files["label.dat.test"]
    graph = load_hgb_archive(required_files)
    with_unlabeled_test = load_hgb_archive(required_files | {"label.dat.test": "8\t\t0\t\n"})
    assert graph.digest == with_unlabeled_test.digest and graph.schema.node_types == (
        "type 0",
        "type 1",
    )
    assert (graph.num_edges, len(graph.split.test)) == (15, 8)


def test_oversized_archive_is_rejected_before_parsing(load_hgb_archive, monkeypatch):
    monkeypatch.setitem(LIMITS, "unpacked_bytes", replace(LIMITS["unpacked_bytes"], local=100))
    with pytest.raises(DataError, match="unpacks to more than"):
        load_hgb_archive(make_hgb_files())


def test_unknown_graph_name_error_lists_catalog_datasets():
    with pytest.raises(DataError, match="demo, acm, acm-small, dblp, imdb"):
        heta.load_graph("cora")


def test_pyg_round_trip_preserves_digest(toy):
    assert heta.load_graph(toy.to_pyg()).digest == toy.digest


def test_pyg_loads_without_reverse_edges_or_masks(toy):
    data = toy.to_pyg()
    for edge_type in [key for key in data.edge_types if key[1].startswith("rev_")]:
        del data[edge_type]
    del data["paper"].train_mask, data["paper"].val_mask, data["paper"].test_mask
    graph = heta.load_graph(data)
    assert graph.schema == toy.schema
    assert graph.num_edges == toy.num_edges
    assert [len(part) for part in graph.split.indices_by_subset.values()] == [7, 2, 21]


def test_pyg_multi_label_is_rejected(toy):
    data = toy.to_pyg()
    data["paper"].y = torch.ones(30, 3)
    with pytest.raises(DataError, match="one class per node"):
        heta.load_graph(data)


def test_pyg_symmetric_and_partially_reversed_edges_are_merged(toy):
    data = toy.to_pyg()
    del data["paper", "rev_cites", "paper"]
    data["cites"].edge_index = torch.tensor([[0, 1, 2, 5, 3], [1, 0, 2, 3, 5]])
    data["writes"].edge_index = data["writes"].edge_index[:, 5:]
    data["rev_writes"].edge_index = data["rev_writes"].edge_index[:, :20]
    graph = heta.load_graph(data)
    assert graph.schema == toy.schema
    assert graph.edges["cites"].pairs.tolist() == [[0, 2, 3], [1, 2, 5]]
    assert graph.edges["writes"].digest == toy.edges["writes"].digest


def test_pyg_class_indices_are_preserved(toy):
    data = toy.to_pyg()
    data["paper"].y += 1
    assert heta.load_graph(data).to_pyg()["paper"].y.equal(data["paper"].y)
    with pytest.raises(DataError, match="load_graph"):
        heta.attack(data)
