"""The jobs that one script run of the Explorer displays."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heta_ui.components.errors import describe_error
from heta_ui.state.job import FOREGROUND_PRIORITY, Job
from heta_ui.state.task_polling import RUNNER, Task, make_subscriber

# A task of the Explorer supersedes the previous one of its type, whichever graph that was on.
ANY_GRAPH = ""


class JobSnapshot(NamedTuple):
    """The state of a job at one instant.

    Attributes:
        result: The latest, possibly partial, result, or `None`.
        is_done: Whether the job has ended.
        error: The message of the exception that ended it, or empty.
        fraction: Its progress, from 0 to 1.
        text: Its progress message.
    """

    result: Any
    is_done: bool
    error: str
    fraction: float
    text: str


def _summarize_job(job: Job) -> Hashable:
    """Return a value that changes whenever the job's display would."""
    progress = job.text if job.priority == FOREGROUND_PRIORITY else ""
    return job.done.is_set(), id(job.result), progress


@dataclass
class JobTracker:
    """Starts the page's jobs, and records their state so that a poll can detect a change.

    Attributes:
        pending_jobs: The jobs that were unfinished when they were displayed.
        displayed_version: Their summaries at that time.
    """

    pending_jobs: list[Job] = field(default_factory=list)
    displayed_version: list[Hashable] = field(default_factory=list)

    def request_task(self, task: Task[Any], timeout: float = 0.0) -> JobSnapshot:
        """Subscribe to a task's job, starting it if necessary.

        Args:
            task: The task.
            timeout: Seconds from the job's start until which to wait for its end.

        Returns:
            The job's state.
        """
        subscriber = make_subscriber(task.key[0], ANY_GRAPH)
        job = RUNNER.get_or_start_job(
            task.key, task.function, subscriber, task.owner_id, task.priority
        )
        job.done.wait(max(0.0, timeout - job.elapsed_seconds))
        # The summary is read first, so a change in between causes one more rerun, not one fewer.
        summary = _summarize_job(job)
        is_done = job.done.is_set()
        if not is_done:
            self.pending_jobs.append(job)
            self.displayed_version.append(summary)
        error = describe_error(job.error) if is_done and job.error else ""
        return JobSnapshot(job.result, is_done, error, job.fraction, job.text)

    def read_version(self) -> list[Hashable]:
        """Mark the pending jobs as watched, and summarize their present state.

        Returns:
            A list that equals `displayed_version` if none of them has advanced.
        """
        for job in self.pending_jobs:
            job.watch_time = time.monotonic()
        return [_summarize_job(job) for job in self.pending_jobs]

    @property
    def has_foreground_job(self) -> bool:
        """Whether the user is waiting for one of `pending_jobs`."""
        return any(job.priority == FOREGROUND_PRIORITY for job in self.pending_jobs)


def cancel_explorer_tasks(*names: str) -> None:
    """Unsubscribe this tab from some of the Explorer's tasks, which stops them unless shared.

    Args:
        *names: The task types, without the prefix "explorer ".
    """
    for name in names:
        RUNNER.remove_subscriber(make_subscriber(f"explorer {name}", ANY_GRAPH))
