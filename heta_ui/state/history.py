"""The browser's history: one entry per user action, and detection of Back and Forward."""

from importlib.resources import files

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

HISTORY_SCRIPT = files("heta_ui.state").joinpath("history.js").read_text("utf-8")


def install_history_script() -> None:
    """Load the script that merges all URL changes of one user action into one history entry."""
    st.html("<style>.stElementContainer:has(#history-script) { display: none; }</style>")
    st.html(
        f'<div id="history-script"></div><script>{HISTORY_SCRIPT}</script>',
        unsafe_allow_javascript=True,
    )


def is_history_navigation() -> bool:
    """Check whether the browser's Back or Forward button started this script run.

    A comparison of the query string with the session cannot tell, because any other rerun request
    may carry a query string that predates the last write.

    Returns:
        Whether `st.query_params` holds a history entry that the session must be restored from.
    """
    context = get_script_run_ctx()
    return context is not None and context.is_history_navigation
