import shutil
from pathlib import Path

import numpy as np
import pytest

import heta_core as heta
from heta_core.errors import StoreError
from heta_core.graph import AddEdges, InjectNodes, Perturbation, RemoveEdges
from heta_core.store import cache, codecs, entry, provenance
from heta_core.store.entry import Entry, read_entry, write_entry

CORRUPTIONS = {
    "emptied": lambda raw: b"",
    "truncated": lambda raw: raw[:-9],
    "a bit flipped in an array": lambda raw: raw[:-1] + bytes([raw[-1] ^ 1]),
    "its JSON edited": lambda raw: raw.replace(b"mine", b"mind"),
}
parametrize_corruption = pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)


@pytest.fixture
def call_counting_compute_function():
    def compute_counted_entry():
        compute_counted_entry.calls += 1
        return Entry({"name": "mine"}, {"values": np.arange(9)})

    compute_counted_entry.calls = 0
    return compute_counted_entry


def test_entry_is_computed_once_per_key_and_result_version(
    home, call_counting_compute_function, monkeypatch
):
    for key in ("a", "a", "b"):
        cache.load_or_compute("things", key, call_counting_compute_function)
    assert call_counting_compute_function.calls == 2
    monkeypatch.setattr(provenance, "RESULT_VERSION", -1)
    cache.load_or_compute("things", "a", call_counting_compute_function)
    assert call_counting_compute_function.calls == 3


@parametrize_corruption
def test_corrupt_cache_entry_is_recomputed(home, call_counting_compute_function, corrupt):
    cache.load_or_compute("things", "a", call_counting_compute_function)
    (path,) = home.rglob("*.safetensors")
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        assert cache.load_or_compute("things", "a", call_counting_compute_function).arrays[
            "values"
        ].tolist() == list(range(9))
    assert call_counting_compute_function.calls == 2


def test_perturbation_round_trip_preserves_every_edit_type(toy, tmp_path):
    edits = (
        InjectNodes(1, "author", 2, np.eye(2, 5)),
        InjectNodes(1, "venue", 1),
        AddEdges(2, "appears", [[3], [4]]),
        RemoveEdges(3, "cites", toy.edges["cites"].pairs[:, :2]),
    )
    write_entry(tmp_path / "log", codecs.encode_perturbation(Perturbation(edits)))
    restored = codecs.decode_perturbation(read_entry(tmp_path / "log"))
    assert [(type(edit), edit.step) for edit in restored.edits] == [
        (type(edit), edit.step) for edit in edits
    ]
    assert restored.apply_to_graph(toy).digest == Perturbation(edits).apply_to_graph(toy).digest


def test_saved_run_loads_without_cache(demo_run, home):
    opened = heta.open_run(heta.save_run(demo_run, "mine"))
    assert (opened.spec, opened.accessed_model_digests, opened.digest) == (
        demo_run.spec,
        demo_run.accessed_model_digests,
        demo_run.digest,
    )
    assert opened.graph.title == "demo (synthetic)"
    assert opened.graph.nodes["lab"].names == demo_run.graph.nodes["lab"].names
    assert [saved.name for saved in heta.saved_runs()] == ["mine"]
    assert not (home / "cache").exists()


@parametrize_corruption
def test_corrupt_saved_run_is_listed_and_not_modified(demo_run, home, corrupt):
    run_id = heta.save_run(demo_run, "mine")
    (path,) = (home / "runs").iterdir()
    path.write_bytes(corrupted_bytes := corrupt(path.read_bytes()))
    (listed,) = heta.saved_runs()
    assert listed.id == run_id
    assert "damaged" in listed.read_error
    with pytest.raises(StoreError, match="damaged"):
        heta.open_run(run_id)
    assert path.read_bytes() == corrupted_bytes


def test_format_1_run_loads_with_expected_digests(toy, home):
    shutil.copytree(Path(__file__).parent / "format_1", home / "runs")
    (saved,) = heta.saved_runs()
    run = heta.open_run(saved.id)
    assert (saved.name, run.spec.mu) == ("kept in format 1", {"cites": 1, "writes": 2})
    assert (run.graph.digest, run.attacked.digest) == (
        toy.digest,
        "cdbdde2b6db1da3917189af4eb6eeb18",
    )


@pytest.mark.usefixtures("short_training")
def test_saved_edge_attack_preserves_settings_and_trace(toy, home):
    run = heta.attack(toy, "ea-pgd", relations=["cites", "writes"], shares=[1, 2], iterations=2)
    opened = heta.open_run(heta.save_run(run))
    assert (opened.spec, opened.digest, opened.trace) == (run.spec, run.digest, run.trace)
    assert len(opened.trace["cw_loss"]) == 2


def test_pin_and_rename_preserve_run_and_delete_removes_only_specified_run(toy, home):
    shutil.copytree(Path(__file__).parent / "format_1", home / "runs")
    (legacy_run,) = heta.saved_runs()
    run = heta.open_run(legacy_run.id)
    first_id = heta.save_run(run, "first")
    heta.pin_run(legacy_run.id)
    heta.rename_run(legacy_run.id, "renamed")
    heta.rename_run(first_id, "second")
    duplicate_id = heta.save_run(run, "first")
    listed = [(saved.id, saved.name, saved.pinned) for saved in heta.saved_runs()]
    assert listed[0] == (legacy_run.id, "renamed", True)
    assert set(listed[1:]) == {(first_id, "second", False), (duplicate_id, "first", False)}
    assert heta.open_run(legacy_run.id).digest == run.digest
    heta.delete_run(first_id)
    assert {saved.id for saved in heta.saved_runs()} == {legacy_run.id, duplicate_id}
    with pytest.raises(heta.HetaError, match="no saved run"):
        heta.delete_run(f"../runs/{duplicate_id}")


def test_newer_format_version_error_recommends_upgrade(demo_run, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(entry, "FORMAT_VERSION", entry.FORMAT_VERSION + 1)
        heta.save_run(demo_run)
    assert "Upgrade HeTa Lab" in heta.saved_runs()[0].read_error
