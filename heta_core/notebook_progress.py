"""The progress bar that public functions display by default in a Jupyter notebook."""

import inspect
import sys
import time
from annotationlib import Format
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from heta_core.notebook_html import escape_html

# A call that only reads the cache returns within this time, so it displays nothing.
DISPLAY_DELAY_SECONDS = 1.0
UPDATE_INTERVAL_SECONDS = 0.2

_IS_IN_PUBLIC_CALL: ContextVar[bool] = ContextVar("is_in_public_call", default=False)


class NotebookProgressBar:
    """A `Progress` callback that updates one output of the current cell. It needs no widgets."""

    def __init__(self) -> None:
        self._next_update_time: float | None = None
        self._display_handle: Any = None

    def __call__(self, fraction: float, text: str) -> None:
        now = time.monotonic()
        if self._next_update_time is None:
            self._next_update_time = now + DISPLAY_DELAY_SECONDS
        if now < self._next_update_time:
            return
        self._next_update_time = now + UPDATE_INTERVAL_SECONDS
        status = f"{fraction:.0%} {text}"
        bar = f'<progress value="{fraction:.3f}" style="width:20em"></progress>'
        content = {"text/plain": status, "text/html": f"{bar} {escape_html(status)}"}
        if self._display_handle is None:
            from IPython.display import display

            self._display_handle = display(content, raw=True, display_id=True)
        else:
            self._display_handle.update(content, raw=True)

    def clear_output(self) -> None:
        """Empty the bar's output, if it was displayed."""
        if self._display_handle is not None:
            self._display_handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _is_jupyter_kernel() -> bool:
    """Check whether this process is a Jupyter kernel, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def wrap_with_progress_bar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function's `progress` argument default to a progress bar in a notebook.

    Args:
        function: A public function.

    Returns:
        A wrapper with the same signature, or `function` if it has no `progress` argument.
    """
    if "progress" not in inspect.signature(function, annotation_format=Format.STRING).parameters:
        return function

    @wraps(function)
    def call_with_progress_bar(*args: Any, **kwargs: Any) -> Any:
        bar = NotebookProgressBar()
        # A call from a user's attack is covered by the progress of the outer call.
        if _is_jupyter_kernel() and not _IS_IN_PUBLIC_CALL.get():
            kwargs.setdefault("progress", bar)
        token = _IS_IN_PUBLIC_CALL.set(True)
        try:
            return function(*args, **kwargs)
        finally:
            _IS_IN_PUBLIC_CALL.reset(token)
            bar.clear_output()

    return call_with_progress_bar
