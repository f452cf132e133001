"""HeTa Lab's entry point: `streamlit run app.py`."""

from importlib.resources import files

import streamlit as st
from starlette.middleware import Middleware

from heta_core.memory import call_with_oom_handling
from heta_core.plugins import load_plugins
from heta_core.store.owner import set_multi_user_mode
from heta_ui.components.errors import handle_script_error, show_user_errors
from heta_ui.state.history import install_history_script, is_history_navigation
from heta_ui.state.link_migration import REDIRECTED_PATHS, migrate_link
from heta_ui.state.navigation import (
    DEFAULT_PAGE,
    PAGE_TITLES,
    get_page_script,
    pop_requested_tab,
    request_page,
)
from heta_ui.state.process_settings import configure_server_process
from heta_ui.state.user_identity import (
    IdentityCookieMiddleware,
    is_shared_server,
    limit_shared_upload_size,
    use_current_user_files,
)

LOGO = files("heta_ui").joinpath("logo.svg").read_text("utf-8")
PAGE_CSS = "<style>.stMainBlockContainer { padding: 3.6rem 2.5rem 4rem; }</style>"


def select_page() -> tuple[str, st.Page]:
    """Render the navigation bar, and return the requested URL path and its page."""
    # No Material icons here: Streamlit would fetch the page's icon from a CDN, as the favicon.
    pages = [
        st.Page(get_page_script(name), title=title, default=name == DEFAULT_PAGE)
        for name, title in PAGE_TITLES.items()
    ]
    # These never run: `render_app` redirects them.
    pages += [
        st.Page(st.stop, title="HeTa Lab", url_path=path, visibility="hidden")
        for path in REDIRECTED_PATHS
    ]
    page = st.navigation(pages, position="top")
    return page.url_path or DEFAULT_PAGE, page


def render_app() -> None:
    """Load the session, render the header and sidebar, and run the selected page script."""
    st.set_page_config("HeTa Lab", LOGO, layout="wide", initial_sidebar_state=250)
    st.logo(LOGO, size="large")
    install_history_script()
    path, page = select_page()
    link = migrate_link(path, st.query_params.to_dict())
    # The Explorer sets its own padding, and renders its own header and settings.
    has_standard_layout = link.page != DEFAULT_PAGE
    st.html(PAGE_CSS if has_standard_layout else "<style></style>")
    # Imported here, so that the first paint does not wait for torch.
    with st.spinner("Loading HeTa Lab"):
        from heta_ui.components.elements import reset_warnings
        from heta_ui.components.header import render_header
        from heta_ui.components.sidebar import render_sidebar
        from heta_ui.state.session import get_current_session
    load_plugins()
    session = get_current_session(link.query)
    if is_history_navigation():
        session.restore_history_entry(link.page, link.query)
    if path != link.page:
        request_page(link.page)
    session.enter_page(link.page, pop_requested_tab(path))
    session.replace_deleted_graph()
    reset_warnings()
    with show_user_errors():
        if has_standard_layout:
            render_header(session, page.title)
            render_sidebar()
        if session.link_error:
            st.warning(session.link_error)
        session.write_url()
        call_with_oom_handling(page.run)
        session.write_url()


def main() -> None:
    """Render the app, with file access restricted to the current user's saved files."""
    configure_server_process()
    set_multi_user_mode(is_shared_server())
    limit_shared_upload_size()
    with use_current_user_files():
        render_app()


app = st.App(
    main,
    middleware=[Middleware(IdentityCookieMiddleware)],
    on_script_error=use_current_user_files()(handle_script_error),
)
