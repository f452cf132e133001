"""Display of exceptions as error messages without tracebacks."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from heta_core.errors import HetaError
from heta_core.store.directories import get_cache_directory, get_owner_directory, get_user_directory
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.user_identity import is_shared_server


def redact_paths(text: str) -> str:
    """Replace the server's storage directories with an ellipsis if the server is shared.

    Args:
        text: A message for the user.

    Returns:
        The redacted message, or `text` unchanged on a single-user server.
    """
    if not is_shared_server():
        return text
    for directory in (get_owner_directory(), get_cache_directory(), get_user_directory()):
        text = text.replace(str(directory), "…")
    return text


def describe_error(error: BaseException) -> str:
    """Describe an exception for the user.

    Args:
        error: The exception. A shared server omits its details unless it is a `HetaError`.

    Returns:
        The message, as plain text.
    """
    if isinstance(error, HetaError):
        return redact_paths(str(error))
    detail = "" if is_shared_server() else f": {error!r}"
    return f"Something went wrong{detail}. The terminal that runs the app has the details."


def format_error_message(error: BaseException) -> str:
    """Describe an exception for the user, in Markdown.

    Args:
        error: The exception.

    Returns:
        The escaped output of `describe_error`.
    """
    return escape_markdown(describe_error(error))


@contextmanager
def show_user_errors() -> Iterator[None]:
    """Catch a `HetaError` raised in the `with` block, and render it as an error box."""
    try:
        yield
    except HetaError as error:
        st.error(format_error_message(error))


def handle_script_error(error: Exception) -> bool:
    """Render an uncaught exception as an error box. This is the app's `on_script_error` handler.

    Args:
        error: The exception that ended the script run.

    Returns:
        True, which suppresses Streamlit's default traceback display.
    """
    st.error(format_error_message(error))
    return True
