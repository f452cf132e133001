"""Polling of background tasks from a page, with progress, cancellation and error display."""

import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from heta_core.digests import compute_digest
from heta_core.progress import Progress
from heta_ui.components.errors import format_error_message
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.job import CANCELLED_MESSAGE, FOREGROUND_PRIORITY, Job
from heta_ui.state.jobs import JobRunner
from heta_ui.state.session import get_current_session

# Jobs with cached results finish within this time, so no progress bar flickers for them.
DEFAULT_TIMEOUT_SECONDS = 0.6


class Subscriber(NamedTuple):
    """The identity of a job subscriber: a tab subscribes to one job per graph and task type."""

    session_id: str
    graph: str
    task_type: Hashable


RUNNER = JobRunner(
    is_connected=lambda subscriber: runtime.get_instance().is_active_session(subscriber.session_id)
)


@dataclass(frozen=True)
class Task[Result]:
    """A background computation for `JobRunner`: its deduplication key, function and owner.

    Attributes:
        key: The task type, followed by every input on which the result depends.
        function: Returns the result or yields partial results. It must not call Streamlit.
        timeout: Seconds from the job's start for which the page blocks before it shows progress.
        owner_id: The user who alone gets the result, and whose saved files `function` may read.
            None for a task that all users share, which on a shared server can read no saved files.
        priority: A value above `FOREGROUND_PRIORITY` makes it background work; lower runs first.
    """

    key: tuple[Hashable, ...]
    function: Callable[[Progress], Result | Iterator[Result]]
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    owner_id: str | None = None
    priority: int = FOREGROUND_PRIORITY

    def reset_task_state(self) -> None:
        """Clear the task's cancellation or failure, so that the next poll restarts it."""
        get_current_session().cancelled_tasks.pop(self.key[0], None)
        RUNNER.discard_failed_job(self.key, self.owner_id)


def make_subscriber(task_type: Hashable, graph: str | None = None) -> Subscriber:
    """Identify the current tab as the subscriber of one type of task.

    Args:
        task_type: The first element of the task's key.
        graph: Default: the selected graph, so that the jobs of other graphs continue. With a
            constant, a task supersedes the previous one of its type on any graph.

    Returns:
        The subscriber.
    """
    context = get_script_run_ctx()
    assert context is not None
    graph = get_current_session().sidebar.graph if graph is None else graph
    return Subscriber(context.session_id, graph, task_type)


def poll_task[Result](task: Task[Result]) -> Result | None:
    """Start or poll a task's job, and render its progress, error or cancellation notice.

    Args:
        task: The background computation to poll.

    Returns:
        The latest, possibly partial, result, or None if there is none yet.
    """
    # Always one element. If later elements shifted when the job ends, stale copies would remain.
    with st.container():
        return _render_task_state(task)


def _render_task_state[Result](task: Task[Result]) -> Result | None:
    """Render the status of `task`, and return its latest result or None."""
    task_digest = compute_digest(repr(task.key))
    task_type = task.key[0]
    cancelled_key, result = get_current_session().cancelled_tasks.get(task_type, (None, None))
    if cancelled_key == task.key:
        st.info(CANCELLED_MESSAGE)
    else:
        job = RUNNER.get_or_start_job(
            task.key, task.function, make_subscriber(task_type), task.owner_id, task.priority
        )
        is_done = job.done.wait(task.timeout - job.elapsed_seconds)
        result = job.result
        if not is_done:
            _render_progress(task, job, task_digest, result)
        if not is_done or job.error is None:
            return result
        st.error(format_error_message(job.error))
    st.button("Try again", key=f"retry-{task_digest}", on_click=task.reset_task_state)
    return result


def unsubscribe_from_task(task_type: Hashable) -> None:
    """Unsubscribe this tab from a task. Its job continues only if another tab subscribes to it.

    Args:
        task_type: The first element of the task's key.
    """
    RUNNER.remove_subscriber(make_subscriber(task_type))


def require_task_result[Result](task: Task[Result]) -> Result:
    """Poll a background task, and stop the Streamlit script if no result is available.

    Args:
        task: The background computation to poll.

    Returns:
        The latest, possibly partial, result.
    """
    result = poll_task(task)
    if result is None:
        st.stop()
    return result


def _cancel_task(key: tuple[Hashable, ...], job_ref: weakref.ref[Job]) -> None:
    """Record the task's partial result, and unsubscribe this tab from its job.

    `job_ref` is weak because Streamlit retains callbacks after their tab has closed, which would
    keep the job's result in memory.
    """
    if job := job_ref():
        get_current_session().cancelled_tasks[key[0]] = key, job.result
        # A graph-independent job may have one subscriber per graph from the same tab.
        for subscriber in list(job.subscribers):
            if (
                isinstance(subscriber, Subscriber)
                and subscriber.session_id == make_subscriber(None).session_id
            ):
                RUNNER.remove_subscriber(subscriber)


@st.fragment(run_every=0.4)
def _render_progress[Result](
    task: Task[Result], job: Job, task_digest: str, displayed_result: object
) -> None:
    """Render the progress bar and Cancel button, and rerun the page on a new job state."""
    is_cancelled = (
        get_current_session().cancelled_tasks.get(task.key[0], [None])[0] == task.key
        or job.is_cancel_requested
    )
    if is_cancelled or job.done.is_set() or job.result is not displayed_result:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(job.fraction, escape_markdown(job.text))
        st.button(
            "Cancel",
            key=f"cancel-{task_digest}",
            on_click=_cancel_task,
            args=[task.key, weakref.ref(job)],
        )
