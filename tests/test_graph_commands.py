"""Tests that `heta graphs` lists and deletes graphs, and `heta import` loads attack results."""

import re
from datetime import datetime

import pytest

import heta_core as heta
from heta_core.data.catalog import CATALOG
from heta_core.data.user_graphs import list_user_graphs
from tests.graphs import make_toy_graph

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture(autouse=True)
def wide_console(monkeypatch):
    monkeypatch.setattr("heta_core.cli.console.out._width", 400)


def parse_rows(output):
    rows = [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]
    return {row[0]: row[1:] for row in rows if len(row) == 3 and row[0] != "Key"}


def test_graphs_command_lists_catalog_and_user_graphs(run, toy):
    key = heta.add_graph(toy, "[bold]mine :smile:")
    status, output, errors = run("graphs")
    rows = parse_rows(output)
    assert (status, errors, list(rows)) == (0, "", [*CATALOG, key])
    assert rows[key] == ["[bold]mine :smile:", f"Your own: 53 nodes and {toy.num_edges} edges."]


@pytest.mark.parametrize("by_key", [False, True])
def test_graphs_command_deletes_only_specified_graph(run, by_key):
    first_key, second_key = (heta.add_graph(make_toy_graph(n), f"graph{n}") for n in range(2))
    status, output, _ = run(f"graphs --delete {first_key if by_key else 'graph0'}")
    assert (status, list(parse_rows(output))) == (0, [*CATALOG, second_key])
    assert list(list_user_graphs()) == [second_key]


@pytest.mark.parametrize("name", ["demo", "absent"])
def test_graphs_delete_rejects_catalog_and_unknown_names(run, name):
    assert run(f"graphs --delete {name}") == (2, "", f"Error: You have no graph called {name!r}.\n")


def test_corrupt_graph_is_listed_and_can_be_deleted(run, toy, home):
    key = heta.add_graph(toy, "mine")
    (home / "graphs" / f"{key}.safetensors").write_bytes(b"damaged")
    assert "damaged" in parse_rows(run("graphs")[1])[key][1]
    assert run(f"graphs --delete {key}")[0] == 0
    assert list_user_graphs() == {}


@pytest.mark.parametrize("method", ["random-inject", "dice"])
def test_import_saves_exported_run(run, toy, tmp_path, method):
    heta.add_graph(toy, "mine")
    assert run(f"export data mine --method {method} --rate 0.2 --out {tmp_path}")[0] == 0
    status, output, _ = run(f"import {tmp_path / 'data-run.heta'} mine")
    (saved,) = heta.saved_runs()
    expected = heta.attack(toy, method, rate=0.2)
    imported = heta.open_run(saved.id)
    assert (status, saved.name) == (0, "data-run") and f"Saved as {saved.id}." in output
    assert (imported.spec, imported.attacked.digest) == (expected.spec, expected.attacked.digest)


def test_import_keeps_exported_name_and_listing_formats_time(run, toy, tmp_path):
    heta.add_graph(toy, "mine")
    heta.export_run(heta.attack(toy, "dice", rate=0.2), tmp_path / "file.heta", "For Monday")
    assert run(f"import {tmp_path / 'file.heta'} mine")[0] == 0
    (saved,) = heta.saved_runs()
    assert saved.name == "For Monday"
    listing = run("runs")[1]
    assert saved.saved_at[:10] not in listing
    assert f"{datetime.fromisoformat(saved.saved_at).astimezone():%b}" in listing


def test_import_requires_matching_split_seed(run, tmp_path):
    path = tmp_path / "run.heta"
    heta.export_run(heta.attack(heta.load_graph("demo", split_seed=1), "random-flip"), path)
    status, output, errors = run(f"import {path} demo")
    assert (status, output, heta.saved_runs()) == (1, "", [])
    assert "Choose the same graph and split seed" in errors
    assert run(f"import {path} demo --split-seed 1")[0] == 0
    assert len(heta.saved_runs()) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other-graph.heta", "was made on toy"),
        ("truncated.heta", "missing or damaged"),
        ("absent.heta", "missing or damaged"),
        ("directory", "missing or damaged"),
        ("graph.heta", "is not an exported run"),
    ],
)
def test_import_rejects_invalid_file_without_saving_run(run, toy, tmp_path, home, name, message):
    key = heta.add_graph(toy, "mine")
    exported = tmp_path / "other-graph.heta"
    heta.export_run(heta.attack(make_toy_graph(1), "dice", rate=0.2), exported)
    (tmp_path / "truncated.heta").write_bytes(exported.read_bytes()[:-10])
    (tmp_path / "directory").mkdir()
    (home / "graphs" / f"{key}.safetensors").copy(tmp_path / "graph.heta")
    status, output, errors = run(f"import {tmp_path / name} mine")
    assert (status, output, heta.saved_runs()) == (1, "", [])
    assert errors.startswith("Error: ") and message in errors
