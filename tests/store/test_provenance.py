import json
import subprocess
from dataclasses import replace

import pytest
import torch

import heta_core as heta
from heta_core.store import cache, provenance
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry
from heta_core.store.provenance import Provenance, collect_provenance, read_commit

pytestmark = pytest.mark.usefixtures("home")


def test_cache_hit_reports_transitive_provenance_of_original_computation(monkeypatch):
    def load_inner_entry():
        return load_or_compute("things", "inner", lambda: Entry({"value": 1}), device="cpu")

    def load_outer_entry():
        return load_or_compute(
            "things", "outer", lambda: Entry(load_inner_entry().meta), device="cpu"
        )

    for commit, load in (
        ("first", load_inner_entry),
        ("second", load_outer_entry),
        ("third", load_outer_entry),
    ):
        monkeypatch.setattr(provenance, "IMPORTED_COMMIT", commit)
        with collect_provenance() as records:
            assert load().meta == {"value": 1}
    assert {record.commit for record in records} == {"first", "second"}
    assert {record.torch_version for record in records} == {torch.__version__}


def test_cache_key_includes_torch_release(monkeypatch):
    assert torch.__version__.startswith(provenance.get_torch_release() + ".")
    load_or_compute("things", "key", lambda: Entry({"value": 1}))
    monkeypatch.setattr(cache, "get_torch_release", lambda: "1.0")
    assert load_or_compute("things", "key", lambda: Entry({"value": 2})).meta == {"value": 2}


def test_record_is_outdated_under_another_result_version(monkeypatch):
    record = Provenance.from_current_process("cpu")
    assert not record.is_outdated
    monkeypatch.setattr(provenance, "RESULT_VERSION", provenance.RESULT_VERSION + 1)
    assert record.is_outdated


def test_commit_is_dirty_only_if_package_code_changed(tmp_path):
    def run_git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    package = tmp_path / "package"
    (package / "models").mkdir(parents=True)
    assert read_commit(package) == "unknown (not a checkout)"
    code = package / "models" / "code.py"
    results = package / "results.json"
    code.touch()
    results.touch()
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "Add files")
    expected = run_git("rev-parse", "HEAD")[:12]
    results.write_text("{}")
    assert read_commit(package) == expected
    code.write_text("WIDTH = 8")
    assert read_commit(package) == f"{expected}-dirty"


def test_json_output_reports_original_device_on_cache_hit(run, monkeypatch):
    command = "attack demo --method random-flip --victims rgcn --device cpu --json"
    gpu_record = replace(Provenance.from_current_process("cpu"), device="cuda:0", commit="earlier")
    with monkeypatch.context() as patch:
        patch.setattr(Provenance, "from_current_process", lambda *arguments: gpu_record)
        run(command)
    report = json.loads(run(command)[1])
    assert report["device"] == "cuda:0"
    assert [record["commit"] for record in report["provenance"]] == ["earlier"]


def test_saved_and_exported_runs_preserve_provenance(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "first")
    run = heta.attack(toy, "dice")
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "second")
    monkeypatch.setattr(provenance, "RESULT_VERSION", provenance.RESULT_VERSION + 1)
    run_id = heta.save_run(run)
    heta.rename_run(run_id, "renamed")
    heta.export_run(run, tmp_path / "run.heta")
    for opened in (heta.open_run(run_id), heta.import_run(tmp_path / "run.heta", toy)):
        assert opened.digest == run.digest
        assert [(record.commit, record.is_outdated) for record in opened.provenance] == [
            ("first", True)
        ]


@pytest.mark.usefixtures("short_training")
def test_audit_reports_original_commit_of_cached_runs(home, small_graph, monkeypatch):
    settings = {"methods": "random-flip", "flip_rates": 0.02, "repeats": 1}
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "first")
    heta.audit(small_graph, "rgcn", **settings)
    monkeypatch.setattr(provenance, "IMPORTED_COMMIT", "second")
    report = json.loads(heta.audit(small_graph, "rgcn", **settings).to_json())
    assert {record["commit"] for record in report["provenance"]} == {"first"}
