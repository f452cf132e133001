"""The queues in which foreground and background jobs wait for their turn to compute."""

import threading
from collections.abc import Callable

from heta_core.errors import Cancelled
from heta_ui.state.job import Job


class FifoSemaphore:
    """A semaphore that admits jobs in arrival order and reports each job's queue position.

    Args:
        max_concurrency: Maximum number of jobs that hold a slot at once.
    """

    def __init__(self, max_concurrency: int) -> None:
        self._max_concurrency = max_concurrency
        self._queue_changed = threading.Condition()
        self._queue: list[Job] = []

    def acquire_slot(self, job: Job) -> None:
        """Enqueue `job`, and block until it acquires a semaphore slot.

        Args:
            job: The job, whose progress message shows its queue position while it waits.

        Raises:
            Cancelled: If the job is cancelled. The caller must still call `release_slot`.
        """
        with self._queue_changed:
            self._queue.append(job)
            while (queue_position := self._queue.index(job) - self._max_concurrency + 1) > 0:
                job.report_progress(
                    0.0, f"Waiting for other jobs: number {queue_position} in the queue"
                )
                self._queue_changed.wait(0.2)
        job.report_progress(0.0, "Working")

    def release_slot(self, job: Job) -> None:
        """Release the semaphore slot held by `job`, or remove `job` from the wait queue.

        Args:
            job: The job. Nothing happens if it is not enqueued.
        """
        with self._queue_changed:
            if job in self._queue:
                self._queue.remove(job)
                self._queue_changed.notify_all()


class PreemptionError(Cancelled):
    """Raised in a background job that must yield. It releases the job's cache locks."""


class BackgroundQueue:
    """A queue that runs one background job at a time, by priority and then in arrival order.

    Args:
        is_foreground_busy: Returns whether all background jobs must yield.
    """

    def __init__(self, is_foreground_busy: Callable[[], bool]) -> None:
        self._is_foreground_busy = is_foreground_busy
        self._queue_changed = threading.Condition()
        self._queue: list[Job] = []
        self._running_job: Job | None = None

    def should_yield(self, job: Job) -> bool:
        """Check whether foreground work or another background job takes precedence over a job.

        Args:
            job: An enqueued job.

        Returns:
            Whether `job` must not compute now.
        """
        with self._queue_changed:
            next_job = min(self._queue, key=lambda queued_job: queued_job.priority)
            return next_job is not job or self._is_foreground_busy()

    def acquire_slot(self, job: Job) -> None:
        """Move a job to the back of the queue, and block until it may compute.

        Args:
            job: The job.

        Raises:
            Cancelled: If the job is cancelled. The caller must still call `release_slot`.
        """
        with self._queue_changed:
            self.release_slot(job)
            self._queue.append(job)
            while self._running_job or self.should_yield(job):
                job.report_progress(0.0, "Waiting for other jobs")
                self._queue_changed.wait(0.3)
            self._running_job = job

    def release_slot(self, job: Job) -> None:
        """Remove a job from the queue if it is there, and wake the waiting jobs.

        Args:
            job: A background job, or a foreground job that has ended.
        """
        with self._queue_changed:
            if job in self._queue:
                self._queue.remove(job)
            if job is self._running_job:
                self._running_job = None
            self._queue_changed.notify_all()
