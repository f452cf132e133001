"""Tests that crashes, I/O errors and divergence corrupt no saved result or cache entry."""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
import weakref
from pathlib import Path

import pytest
import torch

import heta_core as heta
from heta_core.errors import OutOfMemory, StoreError
from heta_core.models.rgcn import RGCN
from heta_core.models.training import Trainer
from heta_core.store import entry, eviction
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

ROOT = Path(heta.__file__).parents[1]
PRELUDE = """
import os, resource, signal, sys, time
import numpy as np
from heta_core.errors import HetaError
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

def truncate_and_kill(descriptor):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)

def print_result(action):
    try:
        print(action())
    except HetaError as error:
        print(error)
"""


def start_script(script, *arguments):
    command = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(script), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT)


def read_output_lines(process):
    return process.communicate(timeout=120)[0].splitlines()


@pytest.fixture
def saved_run_id(demo_run, home):
    return heta.save_run(demo_run, "mine")


def is_run_intact(run_id, run):
    listed = [
        (saved_run.id, saved_run.name, saved_run.read_error) for saved_run in heta.saved_runs()
    ]
    return listed == [(run_id, "mine", None)] and heta.open_run(run_id).digest == run.digest


def test_sigkill_during_rewrite_preserves_saved_run(saved_run_id, demo_run, home):
    script = """
    from heta_core import rename_run
    os.fsync = truncate_and_kill
    rename_run(sys.argv[1], "other")
    """
    assert start_script(script, saved_run_id).wait(120) == -9
    assert is_run_intact(saved_run_id, demo_run)
    heta.pin_run(saved_run_id)
    (temporary_path,) = (home / "runs").glob(".*.part")
    eviction.evict_entries(0)
    assert temporary_path.exists()
    os.utime(temporary_path, (0, time.time() - 2 * eviction.STALE_FILE_SECONDS))
    eviction.evict_entries(0)
    assert not temporary_path.exists()
    assert is_run_intact(saved_run_id, demo_run)


def test_cache_has_no_entry_or_held_lock_after_sigkill_during_write(home):
    script = """
    os.fsync = truncate_and_kill
    load_or_compute("things", "a", lambda: Entry({"by": "killed process"}, {"v": np.arange(999)}))
    """
    assert start_script(script).wait(120) == -9
    assert load_or_compute("things", "a", lambda: Entry({"by": "us"})).meta == {"by": "us"}


def test_partial_write_reports_error_and_preserves_saved_run(saved_run_id, demo_run, home):
    script = """
    from heta_core import rename_run
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    print_result(lambda: rename_run(sys.argv[1], "other"))
    print_result(lambda: load_or_compute("things", "a", lambda: Entry({}, {"v": np.arange(9999)})))
    """
    lines = read_output_lines(start_script(script, saved_run_id))
    assert ["Free some space there" in line for line in lines] == [True, True]
    assert is_run_intact(saved_run_id, demo_run)
    assert not [*home.rglob(".*.part"), *home.glob("cache/*/*.safetensors")]


def test_cli_reports_full_disk_and_succeeds_on_retry(saved_run_id, demo_run, run, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    command = "attack demo --method dice --victims rgcn"
    with monkeypatch.context() as patch:
        patch.setattr(entry.os, "fsync", raise_disk_full)
        exit_code, stdout, stderr = run(command)
        with pytest.raises(StoreError, match="No space left"):
            heta.save_run(demo_run, "mine")
    assert (exit_code, stdout) == (1, "")
    assert "No space left on device" in stderr and "heta cache --clear" in stderr
    assert is_run_intact(saved_run_id, demo_run)
    assert run(command)[0] == 0


@pytest.mark.usefixtures("short_training")
def test_truncated_cache_files_are_recomputed_with_equal_results(small_graph, home):
    table = heta.evaluate(heta.attack(small_graph, rate=0.1), "rgcn")
    files = list(home.glob("cache/*/*.safetensors"))
    for path in files:
        os.truncate(path, path.stat().st_size // 2)
    assert {path.parent.name for path in files} == {
        "models",
        "relation weights",
        "runs",
        "predictions",
    }
    assert heta.evaluate(heta.attack(small_graph, rate=0.1), "rgcn").equals(table)


def test_read_only_home_allows_reads_and_fails_before_computing(demo_run, monkeypatch):
    script = """
    from heta_core import open_run, rename_run
    if os.getuid() == 0:
        os.setuid(65534)
    print_result(lambda: open_run(sys.argv[1]).digest)
    print_result(lambda: load_or_compute("things", "old", None).meta["is"])
    print_result(lambda: load_or_compute("things", "new", lambda: print("started")))
    print_result(lambda: rename_run(sys.argv[1], "other"))
    """
    # Other users cannot access pytest's temporary directories.
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("HETA_HOME", home)
        run_id = heta.save_run(demo_run, "mine")
        load_or_compute("things", "old", lambda: Entry({"is": "there"}))
        for path in [Path(home), *Path(home).rglob("*")]:
            path.chmod(0o555)
        opened, old, *errors = read_output_lines(start_script(script, run_id))
        assert (opened, old) == (demo_run.digest, "there")
        assert len(errors) == 2
        assert all("Permission denied" in line and "HETA_HOME" in line for line in errors)
        assert is_run_intact(run_id, demo_run)


def test_concurrent_processes_compute_entry_once(home):
    script = """
    entry = load_or_compute("things", "a", lambda: time.sleep(1) or Entry({"by": os.getpid()}))
    print(entry.meta["by"])
    """
    first, second = map(read_output_lines, [start_script(script) for _ in range(2)])
    assert int(*first) == int(*second)


def test_concurrent_run_updates_are_both_saved(saved_run_id, tmp_path):
    script = """
    from pathlib import Path
    from heta_core.attacks import saved_runs as saved
    from heta_core.store import collection
    def read_with_delay(path, read=collection.read_entry):
        return [read(path), time.sleep(0.5)][0]
    collection.read_entry = read_with_delay
    run_id, barrier_directory, action = sys.argv[1:]
    Path(barrier_directory, action + ".ready").touch()
    while len(list(Path(barrier_directory).glob("*.ready"))) < 2:
        time.sleep(0.01)
    saved.pin_run(run_id) if action == "pin" else saved.rename_run(run_id, "other")
    """
    processes = [
        start_script(script, saved_run_id, str(tmp_path), action) for action in ("pin", "rename")
    ]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert [(saved_run.name, saved_run.pinned) for saved_run in heta.saved_runs()] == [
        ("other", True)
    ]


@pytest.mark.usefixtures("short_training")
def test_diverging_loss_raises_error_and_caches_no_model(small_graph, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RGCN, "training_config", type(RGCN.training_config)(1e30, 0, 0.5))
        with pytest.raises(heta.HetaError, match=r"diverged at epoch \d"):
            heta.train(small_graph, "rgcn")
    assert not list(home.rglob("*.safetensors"))
    assert heta.train(small_graph, "rgcn").predict(small_graph).sum(1) == pytest.approx(1)


@pytest.mark.usefixtures("short_training")
def test_diverging_attack_raises_error_and_caches_no_run(small_graph, home, monkeypatch):
    monkeypatch.setattr("heta_core.attacks.injection.heta.loop.LEARNING_RATE", 1e38)
    with pytest.raises(heta.HetaError, match="diverged"):
        heta.attack(small_graph, rate=0.1, features="unbounded")
    assert not list(home.glob("cache/runs/*.safetensors"))


def raise_gpu_error():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize(
    ("allocate", "message"),
    [(raise_gpu_error, "The GPU ran out"), (lambda: torch.empty(2**58), "Memory ran out")],
)
def test_allocation_failure_raises_out_of_memory_and_releases_trainer(
    small_graph, home, monkeypatch, allocate, message
):
    trainer_refs = []
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer,
            "run_training_step",
            lambda self: [trainer_refs.append(weakref.ref(self)), allocate()],
        )
        with pytest.raises(OutOfMemory, match=message) as error_info:
            heta.train(small_graph, "rgcn")
    assert error_info.value is not None and trainer_refs[0]() is None
    assert heta.train(small_graph, "rgcn").epoch > 0
