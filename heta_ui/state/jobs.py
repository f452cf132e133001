"""Background jobs on server threads, which persist across page switches and reloads."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from heta_core.errors import HetaError
from heta_core.memory import call_with_oom_handling, get_server_limit_bytes
from heta_core.progress import Progress, send_heartbeat, use_heartbeat
from heta_core.store.cache import BEFORE_COMPUTE_HOOK
from heta_core.store.owner import is_multi_user_mode, use_owner
from heta_core.store.scope import CallScope, MemoryCache, enter_call_scope, track_user_code
from heta_ui.state.job import FOREGROUND_PRIORITY, Job
from heta_ui.state.job_queues import BackgroundQueue, FifoSemaphore, PreemptionError
from heta_ui.state.memory_guard import MemoryGuard

JobFunction = Callable[[Progress], Any]
"""A function that returns its result, or a generator of increasingly complete results."""

# After this time on a worker, a job moves to the back of the queue at its next cache miss.
TIME_SLICE_SECONDS = 20.0
# After this time, a job queues for a worker even if it has had no cache miss.
READER_TIMEOUT_SECONDS = 10.0
# A job stops once no open tab has subscribed to it for this long.
UNWATCHED_TIMEOUT_SECONDS = 60.0
# A background job stops once no tab has polled it for this long.
BACKGROUND_TIMEOUT_SECONDS = 6.0
MAX_POLL_SECONDS = BACKGROUND_TIMEOUT_SECONDS / 2
# Background jobs yield to a foreground job for this long. After that, they may use a free worker.
FOREGROUND_PRECEDENCE_SECONDS = 10.0
# They also pause this long after it, while its result is sent and drawn.
DELIVERY_SECONDS = 0.25
# On a shared server, results that no tab shows may use this fraction of the memory limit.
RETAINED_MEMORY_FRACTION = 0.1


class JobRunner:
    """A scheduler that runs one thread per job, and deduplicates jobs by owner and key.

    A job starts in a reader slot. At its first cache miss it queues for a worker slot, so a page
    with cached results never waits for a training run.

    A background job uses neither. When it must yield, it is interrupted at its next progress report
    and later restarted, so its intermediate results should be in the cache.

    The result of a job that ran user code is returned only to that job's subscribers: any other
    request runs the code again. Only trained weights are shared between such jobs, while the
    model's fingerprint is unchanged.

    Args:
        num_workers: Maximum number of concurrent jobs that compute uncached results.
        num_readers: Maximum number of concurrent jobs that have only read from the cache.
        max_results: Maximum number of finished jobs without subscribers to retain. The least
            recently used are evicted first.
        max_bytes: Maximum total size of those jobs' results.
        is_connected: Returns whether a subscriber's browser tab is still open.
    """

    def __init__(
        self,
        num_workers: int = 2,
        num_readers: int = 4,
        max_results: int = 256,
        max_bytes: int = 10**9,
        is_connected: Callable[[Any], bool] = lambda subscriber: True,
    ) -> None:
        self._worker_slots = FifoSemaphore(num_workers)
        self._reader_slots = FifoSemaphore(num_readers)
        self._background_queue = BackgroundQueue(self._is_foreground_busy)
        self._num_workers = num_workers
        self._foreground_jobs: set[Job] = set()
        self._delivery_end_time = 0.0
        self._lock = threading.RLock()
        self._jobs: OrderedDict[tuple[str | None, Hashable], Job] = OrderedDict()
        self._max_results = max_results
        self._max_bytes = max_bytes
        self._is_connected = is_connected
        self._fingerprint_cache = MemoryCache()
        self._memory_guard = MemoryGuard()

    def get_or_start_job(
        self,
        key: Hashable,
        function: JobFunction,
        subscriber: Hashable,
        owner_id: str | None = None,
        priority: int = FOREGROUND_PRIORITY,
    ) -> Job:
        """Subscribe to the job for `key`, starting it if there is no reusable one.

        Args:
            key: Identifies the computation and all of its inputs.
            function: Computes the result. It is called only if a new job starts.
            subscriber: Identifies the client, which is unsubscribed from any other job.
            owner_id: The user whose saved files the job may read, or None for a shared job.
                Different owners never share a job.
            priority: A value above `FOREGROUND_PRIORITY` starts a background job.

        Returns:
            The running or finished job.
        """
        job_id = (owner_id, key)
        with self._lock:
            self.remove_subscriber(subscriber, except_job_id=job_id)
            existing_job = self._jobs.get(job_id)
            is_stale = (
                existing_job is not None
                and existing_job.uses_user_code
                and subscriber not in existing_job.subscribers
            )
            if is_new := existing_job is None or is_stale or existing_job.is_cancel_requested:
                self._jobs[job_id] = job = Job(
                    owner_id,
                    priority,
                    subscribers=set(existing_job.subscribers if existing_job else ()),
                    check_watchers=self._cancel_if_unwatched,
                )
                if priority == FOREGROUND_PRIORITY:
                    self._foreground_jobs.add(job)
                threading.Thread(target=self._run_job, args=(job, function), daemon=False).start()
            self._jobs.move_to_end(job_id)
            job = self._jobs[job_id]
            job.subscribers.add(subscriber)
            job.watch_time = time.monotonic()
            if is_new:
                self._evict_old_results()
            return job

    def has_job(self, key: Hashable, owner_id: str | None = None) -> bool:
        """Check whether a job is running or has finished, without subscribing to it.

        Args:
            key: The job's key.
            owner_id: The job's owner.

        Returns:
            Whether the job exists and has not been cancelled.
        """
        job = self._jobs.get((owner_id, key))
        return job is not None and not job.is_cancel_requested

    def scale_poll_interval(self, seconds: float) -> float:
        """Lengthen a poll interval with the queue, because each poll takes CPU time from the jobs.

        Args:
            seconds: The interval while every foreground job has a worker.

        Returns:
            The interval times the foreground jobs per worker, at most `MAX_POLL_SECONDS`.
        """
        jobs_per_worker = len(self._foreground_jobs) / self._num_workers
        return min(seconds * max(1.0, jobs_per_worker), MAX_POLL_SECONDS)

    def remove_subscriber(self, subscriber: Hashable, except_job_id: Hashable = None) -> None:
        """Remove a subscriber from its jobs, and cancel unfinished jobs left without subscribers.

        Args:
            subscriber: The client to remove.
            except_job_id: The (owner id, key) of a job to which the client remains subscribed.
        """
        with self._lock:
            for job_id, job in list(self._jobs.items()):
                if job_id != except_job_id and subscriber in job.subscribers:
                    job.subscribers.remove(subscriber)
                    if not (self._has_subscribers(job) or job.done.is_set()):
                        self._jobs.pop(job_id).is_cancel_requested = True

    def discard_failed_job(self, key: Hashable, owner_id: str | None = None) -> None:
        """Discard a job if it failed, so that the next `get_or_start_job` restarts it.

        Args:
            key: The job's key.
            owner_id: The job's owner.
        """
        job_id = (owner_id, key)
        with self._lock:
            if job_id in self._jobs and self._jobs[job_id].error:
                del self._jobs[job_id]

    def _cancel_if_unwatched(self, job: Job) -> None:
        """Request cancellation of `job` if no tab has watched it within its timeout."""
        timeout = BACKGROUND_TIMEOUT_SECONDS
        if job.priority == FOREGROUND_PRIORITY:
            timeout = UNWATCHED_TIMEOUT_SECONDS
            if any(map(self._is_connected, list(job.subscribers))):
                job.watch_time = time.monotonic()
        if time.monotonic() - job.watch_time > timeout:
            job.is_cancel_requested = True

    def _is_foreground_busy(self) -> bool:
        """Return whether a foreground job has just started or ended, or they fill the workers."""
        if time.monotonic() < self._delivery_end_time:
            return True
        ages = [job.elapsed_seconds for job in list(self._foreground_jobs)]
        return len(ages) >= self._num_workers or any(
            age < FOREGROUND_PRECEDENCE_SECONDS for age in ages
        )

    def _has_subscribers(self, job: Job) -> bool:
        """Remove the disconnected subscribers of `job`, and return whether any remain."""
        job.subscribers = set(filter(self._is_connected, job.subscribers))
        return bool(job.subscribers)

    def _evict_old_results(self) -> None:
        """Evict finished jobs without subscribers, in LRU order, down to the configured limits."""
        max_bytes: float = self._max_bytes
        if is_multi_user_mode():
            max_bytes = min(max_bytes, RETAINED_MEMORY_FRACTION * get_server_limit_bytes())
        num_results = total_bytes = 0
        for job_id, job in list(reversed(self._jobs.items())):
            if job.done.is_set() and not self._has_subscribers(job):
                num_results += 1
                total_bytes += job.result_nbytes
                if num_results > self._max_results or total_bytes > max_bytes:
                    del self._jobs[job_id]

    @contextmanager
    def _monitor_job(self, job: Job) -> Iterator[None]:
        """At each heartbeat, check for cancellation and, on a shared server, the memory in use."""
        guard: AbstractContextManager[Callable[[], None]] = (
            self._memory_guard.guard_job(get_server_limit_bytes())
            if is_multi_user_mode()
            else nullcontext(lambda: None)
        )

        def check_job() -> None:
            job.report_progress(job.fraction, job.text)
            check_memory()

        with guard as check_memory, use_heartbeat(check_job):
            yield

    def _run_job(self, job: Job, function: JobFunction) -> None:
        """Run `function` on the current thread, and store its results or its exception in `job`."""
        is_foreground = job.priority == FOREGROUND_PRIORITY
        collect_results = self._run_in_foreground if is_foreground else self._run_in_background
        try:
            scope = CallScope(fingerprinted=self._fingerprint_cache)
            with use_owner(job.owner_id), enter_call_scope(scope), track_user_code() as tracker:
                try:
                    with self._monitor_job(job):
                        call_with_oom_handling(lambda: collect_results(job, function))
                finally:
                    job.uses_user_code = tracker.is_used
        except Exception as error:
            if not isinstance(error, HetaError):
                logging.getLogger(__name__).exception("A job failed")
            # Tracebacks would keep the job's tensors alive.
            error.__cause__ = error.__context__ = None
            job.error = error.with_traceback(None)
        finally:
            if is_foreground:
                self._delivery_end_time = time.monotonic() + DELIVERY_SECONDS
                self._foreground_jobs.discard(job)
            for queue in (self._reader_slots, self._worker_slots, self._background_queue):
                queue.release_slot(job)
            job.done.set()

    def _run_in_foreground(self, job: Job, function: JobFunction) -> None:
        """Run `function` in a reader slot until its first cache miss, then in a worker slot."""
        time_slice_deadline = 0.0

        def acquire_worker_slot() -> None:
            nonlocal time_slice_deadline
            if time.monotonic() > time_slice_deadline:
                self._reader_slots.release_slot(job)
                self._worker_slots.release_slot(job)
                self._worker_slots.acquire_slot(job)
                time_slice_deadline = time.monotonic() + TIME_SLICE_SECONDS

        def report_progress(fraction: float, text: str) -> None:
            if not time_slice_deadline and time.monotonic() > start_time + READER_TIMEOUT_SECONDS:
                acquire_worker_slot()
            job.report_progress(fraction, text)
            send_heartbeat()

        BEFORE_COMPUTE_HOOK.set(acquire_worker_slot)
        self._reader_slots.acquire_slot(job)
        start_time = time.monotonic()
        output = function(report_progress)
        for result in output if isinstance(output, Generator) else [output]:
            job.result = result

    def _run_in_background(self, job: Job, function: JobFunction) -> None:
        """Run `function` while nothing takes precedence, and requeue it after each result."""

        def report_progress(fraction: float, text: str) -> None:
            job.report_progress(fraction, text)
            send_heartbeat()
            if self._background_queue.should_yield(job):
                raise PreemptionError(text)

        while True:
            self._background_queue.acquire_slot(job)
            with suppress(PreemptionError):
                output = function(report_progress)
                if not isinstance(output, Generator):
                    job.result = output
                    return
                for result in output:
                    job.result = result
                    self._background_queue.acquire_slot(job)
                return
