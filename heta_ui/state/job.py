"""The state of one computation that runs on a server thread."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from heta_core.errors import Cancelled

CANCELLED_MESSAGE = "Cancelled. Completed results are preserved."


FOREGROUND_PRIORITY = 0


@dataclass(eq=False)
class Job:
    """The state of one background computation, shared between its thread and the page scripts.

    Attributes:
        owner_id: The user whose saved files the job may read. None for a job that all users share,
            which on a shared server has access to no saved files.
        priority: `FOREGROUND_PRIORITY`, or a background job's rank; lower values run first.
        fraction: Progress in [0, 1].
        text: The latest progress message.
        result: The latest result, which is partial while a generator is still running.
        error: The exception that ended the job, if any.
        done: Set when the job has finished, failed or been cancelled.
        is_cancel_requested: Whether the next progress report raises `Cancelled`.
        uses_user_code: Whether the job ran user-defined code.
        subscribers: Identifiers of the clients that wait for or display the result.
        start_time: Creation time, from `time.monotonic`.
        watch_time: The last time at which a tab was known to wait for the result.
        check_watchers: Called at each progress report, to cancel the job if it is unwatched.
    """

    owner_id: str | None = None
    priority: int = FOREGROUND_PRIORITY
    fraction: float = 0.0
    text: str = "Starting"
    result: Any = None
    error: Exception | None = None
    done: threading.Event = field(default_factory=threading.Event)
    is_cancel_requested: bool = False
    uses_user_code: bool = False
    subscribers: set[Hashable] = field(default_factory=set)
    start_time: float = field(default_factory=time.monotonic)
    watch_time: float = field(default_factory=time.monotonic)
    check_watchers: Callable[[Job], None] = lambda job: None

    @property
    def elapsed_seconds(self) -> float:
        """Seconds since the job was created."""
        return time.monotonic() - self.start_time

    @property
    def result_nbytes(self) -> int:
        """The size of the job's result in bytes, or 0 if it has no `nbytes` attribute."""
        return getattr(self.result, "nbytes", 0)

    def report_progress(self, fraction: float, text: str) -> None:
        """Store the job's progress, and raise `Cancelled` if cancellation was requested.

        Args:
            fraction: Progress in [0, 1]. The recorded value never decreases.
            text: The progress message.

        Raises:
            Cancelled: If cancellation was requested or the main thread has exited.
        """
        self.check_watchers(self)
        # The interpreter must not exit while torch is computing on another thread.
        if self.is_cancel_requested or not threading.main_thread().is_alive():
            raise Cancelled(CANCELLED_MESSAGE)
        self.fraction = min(max(self.fraction, fraction), 1.0)
        self.text = text
