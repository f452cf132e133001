"""Tests that a shared server stops a job whose memory no estimate predicted."""

import sys

import numpy as np
import pytest
import torch

from heta_core import progress as progress_module
from heta_core.errors import OutOfMemory
from heta_core.memory import require_memory
from heta_core.progress import send_heartbeat
from heta_core.store.owner import set_multi_user_mode
from heta_ui.state import memory_guard
from heta_ui.state.jobs import JobRunner

MEGABYTE = 10**6


@pytest.fixture(autouse=True)
def shared_server_above_its_limit(monkeypatch):
    monkeypatch.setenv("HETA_MEMORY_GB", "0.1")
    monkeypatch.setattr(memory_guard, "MIN_HEADROOM_BYTES", 100 * MEGABYTE)
    monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", 0)
    set_multi_user_mode(True)
    yield
    set_multi_user_mode(False)


def run_job(function, runner=None):
    job = (runner or JobRunner()).get_or_start_job(function, function, "tab")
    assert job.done.wait(60)
    return job


def allocate_gradually(progress, num_arrays=30):
    arrays = []
    for _ in range(num_arrays):
        arrays.append(np.ones(40 * MEGABYTE, np.uint8))
        send_heartbeat()


def test_growing_job_is_stopped_and_the_next_job_runs():
    runner = JobRunner()
    error = run_job(allocate_gradually, runner).error
    assert isinstance(error, OutOfMemory)
    assert "its limit is" in str(error)
    assert run_job(lambda progress: progress(0, "") or 42, runner).result == 42


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA bounds mmap only on Linux")
@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_single_large_allocation_fails_only_during_a_job(allocate):
    assert isinstance(run_job(lambda progress: allocate(200 * MEGABYTE)).error, OutOfMemory)
    assert len(allocate(200 * MEGABYTE)) == 200 * MEGABYTE


def test_estimate_is_compared_with_the_share_of_one_job():
    num_bytes = 50 * MEGABYTE
    assert "shared server" in str(run_job(lambda _: require_memory(num_bytes, "A job")).error)
    set_multi_user_mode(False)
    assert run_job(lambda _: require_memory(num_bytes, "A job")).error is None


def test_single_user_job_is_not_guarded():
    set_multi_user_mode(False)
    assert run_job(lambda progress: allocate_gradually(progress, 4)).error is None
