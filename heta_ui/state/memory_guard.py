"""The backstop for a shared server's jobs whose memory was underestimated."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from heta_core.errors import OutOfMemory
from heta_core.memory import IS_SHARED_JOB, MEMORY_SAVING_HINT, format_gigabytes

if sys.platform == "linux":
    import resource

# Even above its limit the process may grow by this much, so that small jobs and pages still run.
MIN_HEADROOM_BYTES = 300_000_000


class MemoryGuard:
    """A bound on the process's resident memory, which applies while any job is guarded.

    A job that grows gradually is stopped at its next check. On Linux, a single allocation that
    would pass the limit fails too, because each check sets `RLIMIT_DATA`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = psutil.Process()
        self._num_jobs = 0
        self._original_limits = (0, 0)

    @contextmanager
    def guard_job(self, max_bytes: float) -> Iterator[Callable[[], None]]:
        """Apply a shared server's limits to the job that runs in the `with` block.

        Args:
            max_bytes: The limit of the whole process.

        Yields:
            The check that the job must call often. It raises `OutOfMemory` if the process exceeds
            `max_bytes`, and has grown by more than `MIN_HEADROOM_BYTES` during the job.
        """
        lowest_bytes = self._process.memory_info().rss

        def check_memory() -> None:
            nonlocal lowest_bytes
            resident_bytes = self._limit_allocations(max_bytes)
            lowest_bytes = min(lowest_bytes, resident_bytes)
            if resident_bytes > max(max_bytes, lowest_bytes + MIN_HEADROOM_BYTES):
                raise OutOfMemory(
                    f"This job was stopped, because the server uses "
                    f"{format_gigabytes(resident_bytes)} of memory and its limit is "
                    f"{format_gigabytes(max_bytes)}. Completed results are cached. Try again "
                    f"later, or try {MEMORY_SAVING_HINT}."
                )

        with self._restore_limits_after_last_job(), IS_SHARED_JOB.set(True):
            self._limit_allocations(max_bytes)
            yield check_memory

    @contextmanager
    def _restore_limits_after_last_job(self) -> Iterator[None]:
        with self._lock:
            if sys.platform == "linux" and not self._num_jobs:
                self._original_limits = resource.getrlimit(resource.RLIMIT_DATA)
            self._num_jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._num_jobs -= 1
                if sys.platform == "linux" and not self._num_jobs:
                    resource.setrlimit(resource.RLIMIT_DATA, self._original_limits)

    def _limit_allocations(self, max_bytes: float) -> int:
        """Let the process allocate what remains of `max_bytes`, and return its resident size."""
        usage = self._process.memory_info()
        if sys.platform == "linux":
            # RLIMIT_DATA also counts untouched mappings, such as threads' stacks, so it is set
            # relative to their present size.
            data_bytes = usage.data + max(int(max_bytes) - usage.rss, MIN_HEADROOM_BYTES)
            soft_limit, hard_limit = self._original_limits
            if soft_limit != resource.RLIM_INFINITY:
                data_bytes = min(data_bytes, soft_limit)
            resource.setrlimit(resource.RLIMIT_DATA, (data_bytes, hard_limit))
        return int(usage.rss)
