"""The page header: title, share link and presentation mode toggle."""

import streamlit as st

from heta_ui.state.session import PRESENTATION_KEY, Session

PRESENTATION_CSS = """<style>
html { font-size: clamp(18px, 1.4vw, 30px); }
[data-testid="stMainBlockContainer"] > div { gap: 0.5rem; }
h2 { font-size: 1.3rem !important; padding: 0.4rem 0 !important; }
[data-testid="stSidebar"], [data-testid="stExpandSidebarButton"] { display: none; }
</style>"""


def render_share_popover(session: Session) -> None:
    """Render the Share button, whose popover holds a link to the current page and state.

    Args:
        session: The browser tab's session.
    """
    popover = st.popover("Share", icon=":material/link:", type="tertiary", on_change="rerun")
    if popover.open:
        popover.caption("This link opens this page with its settings and its selection.")
        popover.code(session.make_share_link(), None, wrap_lines=True, width=480)


def render_presentation_toggle(session: Session) -> None:
    """Render the Present toggle, and apply the style sheet of presentation mode if it is on.

    Args:
        session: The browser tab's session. Its `is_presenting` is updated from the toggle.
    """
    session.initialize_widget_state(PRESENTATION_KEY, session.is_presenting)
    # Without `value`, a toggle whose first script run is interrupted is off in the browser.
    session.is_presenting = st.toggle(
        "Present",
        value=st.session_state[PRESENTATION_KEY],
        key=PRESENTATION_KEY,
        help="Larger font, fewer controls.",
    )
    st.html(PRESENTATION_CSS if session.is_presenting else "<style></style>")


def render_header(session: Session, title: str) -> None:
    """Render the page title, the Share button and the Present toggle in one row.

    Args:
        session: The browser tab's session.
        title: The page title.
    """
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header(title, anchor=False)
        render_share_popover(session)
        render_presentation_toggle(session)
