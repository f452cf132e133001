"""Progress callbacks. A callback cancels the computation by raising `Cancelled`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

Progress = Callable[[float, str], None]
"""Called with the fraction done (0..1) and a one-line status message."""

HEARTBEAT_SECONDS = 0.1

_HEARTBEAT: ContextVar[Callable[[], None]] = ContextVar("heartbeat", default=lambda: None)


def ignore_progress(fraction: float, text: str) -> None:
    """Discard a progress update. This is the default progress callback.

    Args:
        fraction: The completed fraction, in 0..1.
        text: The status message.
    """


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Create a progress callback that maps one stage's progress to a subrange of the total.

    Args:
        progress: The callback of the entire computation.
        start: The overall fraction at which the stage starts.
        end: The overall fraction at which the stage ends.

    Returns:
        A callback that maps 0..1 linearly to `start`..`end` and calls `progress`.
    """
    return lambda fraction, text: progress(start + fraction * (end - start), text)


def iter_with_progress[Item](
    items: Sequence[Item], progress: Progress
) -> Iterator[tuple[Item, Progress]]:
    """Yield each item with a progress callback that covers an equal fraction of the loop.

    Args:
        items: The items to process.
        progress: The callback of the entire loop.

    Yields:
        Each item and its scaled callback.
    """
    for index, item in enumerate(items):
        yield item, scale_progress(progress, index / len(items), (index + 1) / len(items))


def send_heartbeat() -> None:
    """Give the caller of the current computation a chance to cancel it, without a `Progress`.

    The sparse kernels call this, so every forward and backward pass of a model can be cancelled.
    Call it between other operations whose time grows with a setting.

    Raises:
        Cancelled: Or any other exception of the enclosing `use_heartbeat` block's callback.
    """
    _HEARTBEAT.get()()


@contextmanager
def use_heartbeat(callback: Callable[[], None]) -> Iterator[None]:
    """Make `send_heartbeat` call a function within the block, at most every `HEARTBEAT_SECONDS`.

    Args:
        callback: Cancels the computation by raising.
    """
    last_call_time = time.monotonic()

    def call_if_due() -> None:
        nonlocal last_call_time
        if time.monotonic() - last_call_time >= HEARTBEAT_SECONDS:
            last_call_time = time.monotonic()
            callback()

    with _HEARTBEAT.set(call_if_due):
        yield


def wrap_with_heartbeat(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make each heartbeat repeat the latest report to a function's `progress` keyword argument.

    Args:
        function: A public function.

    Returns:
        A wrapper with the same signature.
    """

    @wraps(function)
    def call_with_heartbeat(*args: Any, **kwargs: Any) -> Any:
        if (progress := kwargs.get("progress")) is None:
            return function(*args, **kwargs)
        latest_report = 0.0, "Working"

        def record_progress(fraction: float, text: str) -> None:
            nonlocal latest_report
            latest_report = fraction, text
            progress(fraction, text)

        with use_heartbeat(lambda: progress(*latest_report)):
            return function(*args, **kwargs | {"progress": record_progress})

    return call_with_heartbeat
