"""One script run of the Explorer: apply the user's actions, then draw the screen and its panels."""

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_ui.components.header import render_presentation_toggle, render_share_popover
from heta_ui.explorer import component, dialogs, panels
from heta_ui.explorer.job_tracker import cancel_explorer_tasks
from heta_ui.explorer.screen import ExplorerScreen
from heta_ui.explorer.state import apply_actions, get_explorer_state, resolve_current_attack
from heta_ui.state.navigation import REQUESTED_PAGE_KEY
from heta_ui.state.session import get_current_session
from heta_ui.state.task_polling import RUNNER
from heta_ui.state.tasks import make_graph_task

FOREGROUND_POLL_SECONDS = 0.25
BACKGROUND_POLL_SECONDS = 0.7


def _load_graph(screen: ExplorerScreen) -> Graph | None:
    """Return the selected graph, or else add its loading progress or error to the screen."""
    state = screen.state
    task = make_graph_task(screen.session.sidebar)
    if state.is_start_requested:
        RUNNER.discard_failed_job(task.key, task.owner_id)
    job = screen.tracker.request_task(task, task.timeout)
    if job.result is None:
        cancel_explorer_tasks("result", "retraining", "curves")
        screen.add_job_status(job)
        state.is_start_requested = state.is_cancel_requested = False
    return job.result


def _resolve_attack(screen: ExplorerScreen, graph: Graph) -> Attack | None:
    """Return the current settings, or else add the reason why the graph allows no attack."""
    try:
        return resolve_current_attack(screen.session, graph)
    except SettingError as error:
        screen.data["status"] = {"type": "error", "text": str(error)}
        return None


def render_explorer_page() -> None:
    """Render the Explorer, and keep polling while any of its results is incomplete."""
    session = get_current_session()
    state = get_explorer_state()
    screen = ExplorerScreen(session, state)
    st.html(component.PAGE_CSS)
    sidebar = session.sidebar
    graph = _load_graph(screen)
    apply_actions(session, state, graph, component.read_pending_actions())
    with st.container(key="explorer-actions", horizontal=True, vertical_alignment="center"):
        render_share_popover(session)
        render_presentation_toggle(session)
    spec = _resolve_attack(screen, graph) if graph and session.sidebar == sidebar else None
    # A constant number of elements precedes the component, or the browser would rebuild it.
    with st.container():
        if graph and spec:
            spec = panels.render_settings_panel(session, state, graph, spec)
    if session.sidebar != sidebar or REQUESTED_PAGE_KEY in st.session_state or state.needs_rerun:
        state.needs_rerun = False
        st.rerun()
    session.write_url()
    if graph and spec:
        screen.add_attack(graph, spec)
        if panels.submit_linked_mu(session, state, graph, spec):
            st.rerun()
    component.render_explorer_component(screen.finish_screen())
    tracker = screen.tracker
    with st.container():
        # A rerun of the page would rebuild an open dialog, and discard what is being typed in it.
        if tracker.pending_jobs and not (state.dialog and screen.result):
            seconds = RUNNER.scale_poll_interval(
                FOREGROUND_POLL_SECONDS if tracker.has_foreground_job else BACKGROUND_POLL_SECONDS
            )
            component.poll_for_changes(tracker.read_version, tracker.displayed_version, seconds)
    if screen.result:
        dialogs.render_open_dialog(session, state, screen.result)
        panels.render_details(session, screen.result.replay)
