"""Tests that graphs and attack results are unchanged after they are exported and reloaded."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import heta_core as heta
from heta_core.data.user_graphs import list_user_graphs
from heta_core.data.writers import WRITERS
from heta_core.errors import DataError, EditError, SettingError
from tests.data.hgb_fixtures import make_hgb_files, write_zip
from tests.graphs import add_markup_to_names, make_random_schema_graph


def write_graph(graph, file_format, directory):
    suffix, serialize = WRITERS[file_format]
    (path := directory / f"graph.{suffix}").write_bytes(serialize(graph))
    return path


def get_graph_signature(graph):
    names = [
        graph.get_node_name(node_type, n)
        for node_type, node_set in graph.nodes.items()
        for n in range(node_set.count)
    ]
    return (
        graph.digest,
        graph.name,
        graph.class_names,
        names,
        [n.feature_names for n in graph.nodes.values()],
    )


@pytest.mark.parametrize("file_format", WRITERS)
@settings(max_examples=15)
@given(seed=st.integers(0, 10_000))
def test_export_round_trip_preserves_perturbed_graph(tmp_path_factory, file_format, seed):
    graph = make_random_schema_graph(seed)
    graph = heta.attack(
        add_markup_to_names(graph) if seed % 2 else graph, "random-inject", rate=0.2
    ).attacked
    loaded = heta.load_graph(write_graph(graph, file_format, tmp_path_factory.mktemp("out")))
    assert get_graph_signature(loaded) == get_graph_signature(graph)


@given(seed=st.integers(0, 10_000))
def test_heterodata_round_trip_preserves_graph(seed):
    graph = make_random_schema_graph(seed)
    assert heta.load_graph(graph.to_pyg()).digest == graph.digest


@pytest.mark.parametrize("file_format", ["csv", "hgb"])
def test_export_loads_without_metadata_file(demo, file_format, tmp_path):
    with zipfile.ZipFile(write_graph(demo, file_format, tmp_path)) as archive:
        archive.extractall(tmp_path / "plain", [n for n in archive.namelist() if n != "heta.json"])
    loaded = heta.load_graph(tmp_path / "plain")
    assert loaded.schema == demo.schema and (loaded.labels == demo.labels).all()
    for attribute in ("nodes", "edges"):
        assert [item.digest for item in getattr(loaded, attribute).values()] == [
            item.digest for item in getattr(demo, attribute).values()
        ]


def test_graphml_opens_in_networkx_and_csv_escapes_formulas(toy):
    network = nx.read_graphml(io.BytesIO(WRITERS["graphml"][1](toy)))
    assert (len(network), network.number_of_edges()) == (toy.num_nodes, toy.num_edges)
    with zipfile.ZipFile(io.BytesIO(WRITERS["csv"][1](add_markup_to_names(toy)))) as archive:
        text = "".join(archive.read(n).decode() for n in archive.namelist() if n.endswith(".csv"))
    assert "\"'=" in text and '"=' not in text


def test_parquet_round_trip_preserves_acm_and_its_scores(datasets, tmp_path):
    graph = heta.load_graph("acm")
    loaded = heta.load_graph(write_graph(graph, "parquet", tmp_path))
    assert loaded.digest == graph.digest
    assert heta.train(loaded, "rgcn").score(loaded) == heta.train(graph, "rgcn").score(graph)


def test_import_run_restores_run_and_rejects_mismatched_graph_or_budget(demo_run, demo, tmp_path):
    heta.export_run(demo_run, path := tmp_path / "run.heta")
    assert heta.import_run(path, demo).digest == demo_run.digest
    with pytest.raises(DataError, match="was made on demo"):
        heta.import_run(path, heta.load_graph("demo", split_seed=1))
    heta.export_run(replace(demo_run, spec=demo_run.spec.replace_settings(degree=1)), path)
    with pytest.raises(EditError, match="the limit is 1"):
        heta.import_run(path, demo)


def test_zip_archive_loads_without_suffix(tmp_path):
    with_suffix, without_suffix = (
        write_zip(tmp_path / name, make_hgb_files()) for name in ("g.zip", "g")
    )
    assert heta.load_graph(without_suffix).digest == heta.load_graph(with_suffix).digest


def test_saved_graph_loads_in_another_process_and_can_be_deleted(home, tmp_path):
    path = write_zip(tmp_path / "g.zip", make_hgb_files())
    graph = heta.load_graph(path)
    key = heta.add_graph(graph, "My <graph>")
    script = "import heta_core as h; print(h.load_graph('My <graph>', split_seed=3).digest)"
    digest = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert digest == heta.load_graph(path, split_seed=3).digest != graph.digest
    assert heta.load_graph(key).notes == graph.notes != ()
    for name in ("ACM", "My <graph>"):
        with pytest.raises(SettingError, match="already"):
            heta.add_graph(heta.load_graph(path, split_seed=3), name)
    heta.delete_graph(key)
    assert list_user_graphs() == {}
