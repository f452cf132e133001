"""Tests that parameter sweeps return equal results serially, in local processes and on Dask."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.data.writers import WRITERS
from heta_core.plugins import load_plugins
from heta_core.sweeps import trial, workers
from heta_core.sweeps.grid import read_grid
from heta_core.sweeps.saved_sweeps import list_saved_sweeps
from heta_core.sweeps.sweep import plan_sweep_trials

pytestmark = pytest.mark.xdist_group("sweeps")

PLUGIN = Path(__file__).with_name("fault_injection.py")
GRID = """graphs = ["toy.zip"]
seeds = [0, 1]
victims = ["rgcn", "gtn"]

[[attacks]]
method = ["heta", "faulty"]
rate = [0.1, 0.2]
"""


@pytest.fixture(autouse=True)
def grid_path(tmp_path, home, registries, small_graph, monkeypatch):
    """Write a grid file and its graph, and load the fault injection plugin."""
    (tmp_path / "faults").mkdir()
    monkeypatch.setenv("FAULT_DIRECTORY", str(tmp_path / "faults"))
    monkeypatch.setenv("HETA_PLUGINS", str(PLUGIN))
    monkeypatch.syspath_prepend(PLUGIN.parent)
    sys.modules.pop(PLUGIN.stem, None)
    load_plugins()
    (tmp_path / "toy.zip").write_bytes(WRITERS["parquet"][1](small_graph))
    (tmp_path / "grid.toml").write_text(GRID)
    return tmp_path / "grid.toml"


_SERIAL_TABLE_CACHE = []


@pytest.fixture
def serial_table(grid_path, home):
    """Return the result table of a one-worker sweep, computed once, and clear `HETA_HOME`."""
    if not _SERIAL_TABLE_CACHE:
        _SERIAL_TABLE_CACHE.append(heta.sweep(grid_path, workers=1).table)
        shutil.rmtree(home)
    return _SERIAL_TABLE_CACHE[0]


def write_fault_trigger_files(grid_path, *names):
    for name in names:
        (grid_path.parent / "faults" / name).touch()


def are_trigger_files_deleted(grid_path):
    return not list((grid_path.parent / "faults").iterdir())


def test_sweep_row_matches_evaluate_with_same_seed(grid_path, serial_table):
    graph = heta.load_graph(grid_path.with_name("toy.zip"))
    run = heta.attack(graph, "faulty", rate=0.2, seed=1)
    expected = list(heta.evaluate(run, ["rgcn", "gtn"], seed=1)["attacked_micro_f1"])
    assert len(serial_table) == 16
    assert list(serial_table["attacked_micro_f1"][-2:]) == expected


def test_sweep_results_are_unchanged_after_local_worker_crash(grid_path, serial_table):
    write_fault_trigger_files(grid_path, "kill-1-once")
    result = heta.sweep(grid_path, workers=2)
    assert are_trigger_files_deleted(grid_path) and not result.failures
    assert_frame_equal(result.table, serial_table, check_exact=True)
    assert_frame_equal(heta.open_sweep(result.id).table, serial_table, check_exact=True)


def test_failed_trials_are_reported_and_rerun_skips_finished_built_in_trials(
    grid_path, serial_table, home, run, monkeypatch
):
    monkeypatch.setattr(workers, "MAX_TRIAL_ATTEMPTS", 1)
    write_fault_trigger_files(grid_path, "kill-0-once", "fail-1-once")
    status, out, err = run(f"sweep {grid_path} --workers 1 --out {grid_path.with_name('rows.csv')}")
    assert status == 1 and "grid: 6 of 8 runs" in out and out.startswith("Partial result")
    assert list(pd.read_csv(grid_path.with_name("rows.csv"))["partial"]) == [True] * 12
    assert "seed 0: Its worker died" in err and "seed 1: Injected fault." in err
    shutil.rmtree(home / "cache")
    status, out, _ = run(f"sweep {grid_path} --workers 1 --out {grid_path.with_name('rows.csv')}")
    assert status == 0 and "grid: 8 of 8 runs" in out
    assert not list(home.glob("cache/runs/*"))
    rows = pd.read_csv(grid_path.with_name("rows.csv"))
    assert not rows["partial"].any()
    assert list(rows["attacked_macro_f1"]) == pytest.approx(list(serial_table["attacked_macro_f1"]))


def test_interrupted_sweep_is_saved_and_reused_by_a_changed_grid(grid_path, serial_table, home):
    def interrupt_after_three_trials(fraction, text):
        if text.startswith("3 of"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        heta.sweep(grid_path, workers=1, progress=interrupt_after_three_trials)
    shutil.rmtree(home / "cache")
    grid_path.write_text(GRID.replace('["heta", "faulty"]', '"heta"').replace(", 0.2]", "]"))
    assert_frame_equal(
        heta.sweep(grid_path).table.dropna(axis=1), serial_table[:4].dropna(axis=1), False
    )
    assert not (home / "cache").exists()
    assert {saved.title for saved in list_saved_sweeps()} == {
        "grid: 3 of 8 runs",
        "grid: 2 of 2 runs",
    }


def test_worker_rejects_trial_with_different_code_version(grid_path, monkeypatch):
    planned = plan_sweep_trials(read_grid(grid_path))[-1]
    monkeypatch.setattr(ATTACKS["faulty"], "version", "edited")
    with pytest.raises(heta.HetaError, match="another release"):
        trial.run_trial_in_worker(planned.trial, planned.graph, 1, "cpu")


@contextmanager
def start_dask_process(directory, *arguments):
    """Run a Dask command with `directory` as its home and working directory."""
    directory.mkdir()
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    env_overrides = {"HETA_HOME": str(directory), "PYTHONPATH": str(Path(heta.__file__).parents[1])}
    with subprocess.Popen(command, cwd=directory, env=os.environ | env_overrides) as process:
        try:
            yield process
        finally:
            process.kill()


def test_cluster_without_shared_disk_matches_serial_sweep_after_worker_crash(
    grid_path, serial_table, home, tmp_path
):
    scheduler_file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        options = ["--port", "0", "--scheduler-file", str(scheduler_file)]
        scheduler = stack.enter_context(
            start_dask_process(tmp_path / "scheduler", "scheduler", *options)
        )
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_text())["address"]
        worker_processes = [
            stack.enter_context(
                start_dask_process(tmp_path / name, "worker", address, "--nthreads=1", "--no-nanny")
            )
            for name in ("first", "second")
        ]
        local_attack = heta.register_attack(
            type("Local", (ATTACKS["faulty"],), {"method": "local", "__module__": __name__})
        )
        local_grid = {
            "graphs": [str(grid_path.with_name("toy.zip"))],
            "attacks": [{"method": local_attack.method}],
        }
        with pytest.raises(heta.HetaError, match="lack a model or attack"):
            heta.sweep(local_grid, scheduler=address)
        write_fault_trigger_files(grid_path, "kill-1-once")

        # Deleting the graph file after planning shows that the workers do not read it.
        def delete_graph_file(fraction, text):
            if fraction > 0.01:
                grid_path.with_name("toy.zip").unlink(missing_ok=True)

        result = heta.sweep(grid_path, scheduler=address, progress=delete_graph_file)
        assert {worker.poll() for worker in worker_processes} == {None, -9}
    assert not result.failures and not (home / "cache").exists()
    assert_frame_equal(result.table, serial_table, check_exact=True)
