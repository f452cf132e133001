"""The app's pages, and navigation to a page or to one of its tabs."""

from typing import NoReturn

import streamlit as st

# The title of each script in `pages/`, in the order of the navigation bar.
PAGE_TITLES = {
    "explorer": "Explorer",
    "relations": "Relations",
    "edge_attention": "Edge attention",
    "case_study": "Case study",
    "figures": "Figures",
    "experiments": "Experiments",
    "robustness": "Robustness",
    "data": "Data",
    "lessons": "Lessons",
}
DEFAULT_PAGE = "explorer"
TAB_KEY = "tab"
REQUESTED_PAGE_KEY = "requested page"


def get_page_script(page: str) -> str:
    """Return the path of a page's script, relative to `app.py`.

    Args:
        page: A key of `PAGE_TITLES`.

    Returns:
        The path, as `st.Page` and `st.switch_page` accept it.
    """
    return f"pages/{page}.py"


def request_page(page: str, tab: str | None = None) -> None:
    """Make the next script run open a page. Unlike `open_page`, this works in a widget callback.

    Args:
        page: A key of `PAGE_TITLES`.
        tab: The tab to select. Default: the page's most recent tab.
    """
    st.session_state[REQUESTED_PAGE_KEY] = page, tab


def open_page(page: str, tab: str | None = None) -> NoReturn:
    """Stop the script, and open a page. In a widget callback, use `request_page`.

    Args:
        page: A key of `PAGE_TITLES`.
        tab: The tab to select. Default: the page's most recent tab.
    """
    request_page(page, tab)
    st.rerun()


def pop_requested_tab(current_page: str) -> str | None:
    """Switch to the page that `request_page` recorded, or return its tab if that page is open.

    Args:
        current_page: The key of the page that this script run renders.

    Returns:
        The requested tab of `current_page`, or None if no tab was requested.
    """
    page, tab = st.session_state.get(REQUESTED_PAGE_KEY, (current_page, None))
    if page != current_page:
        st.switch_page(get_page_script(page))
    st.session_state.pop(REQUESTED_PAGE_KEY, None)
    return tab


def render_link_button(label: str) -> bool:
    """Render a button that is styled as a link to another page.

    Args:
        label: The link text, as Markdown.

    Returns:
        Whether it was clicked.
    """
    return st.button(label, type="tertiary", icon=":material/arrow_forward:")


def render_page_link(page: str, label: str, tab: str | None = None) -> None:
    """Render a button, styled as a link, that opens a page with the session's current state.

    Args:
        page: A key of `PAGE_TITLES`.
        label: The link text, as Markdown.
        tab: The tab to select. Default: the page's most recent tab.
    """
    if render_link_button(label):
        open_page(page, tab)
