import threading
import time
from itertools import count

import numpy as np
import pytest

from heta_core.errors import Cancelled
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry
from heta_ui.state import jobs
from heta_ui.state.jobs import JobRunner


def make_infinite_job(started):
    def run_infinite_job(progress):
        while True:
            progress(0.5, "working")
            started.set()
            threading.Event().wait(0.01)

    return run_infinite_job


def wait_for_job(job):
    assert job.done.wait(10)
    return job


def wrap_job_in_cache_lookup(key, job_function):
    """Wrap `job_function` in a cache lookup, so that a miss on `key` requires a worker slot."""
    return lambda progress: load_or_compute(
        "things", key, lambda: Entry({"is": job_function(progress)})
    ).meta["is"]


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("job_count", "expected"), [(0, 0.25), (2, 0.25), (8, 1.0), (30, 3.0)])
def test_poll_interval_grows_with_queue_length(job_count, expected):
    runner = JobRunner(num_workers=2)
    release = threading.Event()
    for key in range(job_count):
        runner.get_or_start_job(key, lambda progress: release.wait(10), key)
    seconds = runner.scale_poll_interval(0.25)
    release.set()
    assert seconds == expected


def test_requests_with_equal_keys_compute_once():
    runner = JobRunner()
    calls = []
    jobs = [
        runner.get_or_start_job("a", lambda progress: calls.append(1) or 7, tab)
        for tab in range(30)
    ]
    runner.discard_failed_job("a")
    assert {
        wait_for_job(job).result for job in [*jobs, runner.get_or_start_job("a", None, "late")]
    } == {7}
    assert calls == [1]


def test_failed_job_releases_worker_and_persists_until_retry(home):
    runner = JobRunner(num_workers=1, num_readers=1)
    wait_for_job(
        runner.get_or_start_job("a", wrap_job_in_cache_lookup("a", lambda progress: 1 / 0), "tab")
    )
    assert isinstance(runner.get_or_start_job("a", None, "tab").error, ZeroDivisionError)
    runner.discard_failed_job("a")
    assert (
        wait_for_job(
            runner.get_or_start_job("a", wrap_job_in_cache_lookup("a", lambda progress: 1), "tab")
        ).result
        == 1
    )


def test_uncached_jobs_queue_in_order_and_cached_jobs_bypass_queue(home):
    runner = JobRunner(num_workers=1, num_readers=1)
    started = threading.Event()
    execution_order = []
    wait_for_job(
        runner.get_or_start_job(
            "known", wrap_job_in_cache_lookup("known", lambda progress: 5), "reader"
        )
    )
    runner.get_or_start_job(
        "long", wrap_job_in_cache_lookup("long", make_infinite_job(started)), "first"
    )
    assert started.wait(10)
    queued_jobs = []
    for position, name in enumerate("bcd", 1):
        queued_jobs.append(
            runner.get_or_start_job(
                name,
                wrap_job_in_cache_lookup(name, lambda _, name=name: execution_order.append(name)),
                name,
            )
        )
        wait_until(
            lambda position=position: f"number {position} in the queue" in queued_jobs[-1].text
        )
    assert (
        wait_for_job(
            runner.get_or_start_job("again", wrap_job_in_cache_lookup("known", None), "reader")
        ).result
        == 5
    )
    runner.remove_subscriber("b")
    wait_until(lambda: "number 2 in" in queued_jobs[2].text)
    runner.remove_subscriber("first")
    wait_for_job(queued_jobs[2])
    assert execution_order == ["c", "d"]


def test_long_job_releases_worker_slot_between_cache_misses(home, monkeypatch):
    monkeypatch.setattr(jobs, "TIME_SLICE_SECONDS", 0)
    runner = JobRunner(num_workers=1)
    started = threading.Event()

    def run_infinite_study(progress):
        for index in count():
            wrap_job_in_cache_lookup(index, lambda progress: started.set() or time.sleep(0.01))(
                progress
            )

    long_job = runner.get_or_start_job("study", run_infinite_study, "first")
    assert started.wait(10)
    assert (
        wait_for_job(
            runner.get_or_start_job(
                "b", wrap_job_in_cache_lookup("b", lambda progress: 2), "second"
            )
        ).result
        == 2
    )
    runner.remove_subscriber("first")
    assert isinstance(wait_for_job(long_job).error, Cancelled)


@pytest.mark.parametrize("limit", [{"max_results": 2}, {"max_bytes": 250}])
def test_eviction_retains_recent_and_subscribed_results(limit):
    runner = JobRunner(**limit)
    wait_for_job(
        runner.get_or_start_job("shown", lambda progress: np.zeros(100, bool), "other tab")
    )
    for key in "abcde":
        wait_for_job(runner.get_or_start_job(key, lambda progress: np.zeros(100, bool), "tab"))
    repeated_jobs = [
        runner.get_or_start_job(key, lambda progress: None, key) for key in ("shown", "c", "b")
    ]
    assert [wait_for_job(job).result is not None for job in repeated_jobs] == [True, True, False]


def test_job_is_cancelled_when_last_connected_tab_unsubscribes():
    runner = JobRunner(is_connected=lambda tab: tab != "closed tab")
    shared_job = runner.get_or_start_job("a", make_infinite_job(threading.Event()), "first tab")
    for tab in ("second tab", "closed tab"):
        runner.get_or_start_job("a", None, tab)
    runner.remove_subscriber("first tab")
    assert not shared_job.is_cancel_requested
    runner.get_or_start_job("b", lambda progress: 1, "second tab")
    assert isinstance(wait_for_job(shared_job).error, Cancelled)
    assert wait_for_job(runner.get_or_start_job("a", lambda progress: 2, "first tab")).result == 2


def test_generator_job_exposes_partial_result_and_is_cancelled_on_unsubscribe():
    runner = JobRunner()
    started = threading.Event()

    def yield_partial_result_then_block(progress):
        yield "one row"
        yield make_infinite_job(started)(progress)

    job = runner.get_or_start_job("a", yield_partial_result_then_block, "tab")
    assert started.wait(10)
    assert (job.result, job.done.is_set()) == ("one row", False)
    runner.remove_subscriber("tab")
    assert isinstance(wait_for_job(job).error, Cancelled)


def test_job_stops_only_after_its_last_tab_has_been_closed_for_the_timeout(monkeypatch):
    monkeypatch.setattr(jobs, "UNWATCHED_TIMEOUT_SECONDS", 0.2)
    open_tabs = {"tab"}
    runner = JobRunner(is_connected=open_tabs.__contains__)
    job = runner.get_or_start_job("a", make_infinite_job(threading.Event()), "tab")
    assert not job.done.wait(0.5)
    open_tabs.clear()
    assert isinstance(wait_for_job(job).error, Cancelled)
    assert wait_for_job(runner.get_or_start_job("a", lambda progress: 1, "new tab")).result == 1


def test_background_job_stops_when_it_is_no_longer_polled(monkeypatch):
    monkeypatch.setattr(jobs, "BACKGROUND_TIMEOUT_SECONDS", 0.1)
    job = JobRunner().get_or_start_job("a", make_infinite_job(threading.Event()), "tab", priority=1)
    assert isinstance(wait_for_job(job).error, Cancelled)


def test_background_job_releases_its_cache_lock_to_foreground_job_and_restarts(home):
    runner = JobRunner()
    started = threading.Event()
    compute = wrap_job_in_cache_lookup("shared", make_infinite_job(started))
    background_job = runner.get_or_start_job("curves", compute, "curves", priority=1)
    assert started.wait(10)
    compute = wrap_job_in_cache_lookup("shared", lambda progress: 7)
    assert wait_for_job(runner.get_or_start_job("scores", compute, "scores")).result == 7
    assert wait_for_job(background_job).result == 7


def test_background_jobs_wait_for_foreground_and_alternate_within_a_priority():
    runner = JobRunner()
    foreground_end = threading.Event()
    execution_order = []

    def make_generator_job(name):
        def yield_two_results(progress):
            for index in range(2):
                execution_order.append(name)
                yield index

        return yield_two_results

    runner.get_or_start_job("scores", lambda progress: foreground_end.wait(10), "scores")
    background_jobs = []
    for name, priority in (("a", 2), ("b", 2), ("urgent", 1)):
        job = runner.get_or_start_job(name, make_generator_job(name), name, priority=priority)
        background_jobs.append(job)
        wait_until(lambda job=job: "Waiting" in job.text)
    assert execution_order == []
    foreground_end.set()
    for job in background_jobs:
        wait_for_job(job)
    assert execution_order == ["urgent", "urgent", "a", "b", "a", "b"]
