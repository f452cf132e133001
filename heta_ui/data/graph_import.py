"""The Import tab: upload, correct and save a graph, or import an exported attack result."""

from functools import partial
from pathlib import PurePosixPath

import streamlit as st

from heta_core.attacks import run_export
from heta_core.attacks.saved_runs import save_run
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.plan.model import Question
from heta_core.data.user_graphs import delete_graph, list_user_graphs
from heta_core.errors import DataError
from heta_ui.components.errors import format_error_message, redact_paths, show_user_errors
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_result import (
    convert_error_to_question,
    render_graph_result,
    render_plan_buttons,
    render_questions,
)
from heta_ui.data.import_state import ImportState, get_import_state
from heta_ui.data.import_tasks import (
    IMPORT_TASK_TYPE,
    PARSE_TASK_TYPE,
    make_import_task,
    make_parse_task,
)
from heta_ui.data.plan_editor import render_plan_editor
from heta_ui.data.upload_files import Upload, sanitize_path, write_temporary_files
from heta_ui.data.upload_panel import render_upload_panel
from heta_ui.forms.controls import render_delete_button
from heta_ui.state.navigation import open_page
from heta_ui.state.session import Session
from heta_ui.state.task_polling import poll_task, unsubscribe_from_task
from heta_ui.state.tasks import make_graph_task

DEFAULT_RUN_PATH = PurePosixPath("run.heta")
# The result stays in view while the plan scrolls. The second rule dims an outdated result.
LAYOUT_CSS = """<style>
[data-testid="stLayoutWrapper"]:has(> .st-key-import-result) { position: sticky; top: 4rem; }
.st-key-import-result { max-height: calc(100vh - 5rem); overflow-y: auto; }
.st-key-import-result:has([class*="st-key-cancel-"], [class*="st-key-retry-"])
    .st-key-import-outcome { opacity: 0.45; }
.st-key-import-notes li { font-size: 0.875rem; }
.st-key-import-plan input::placeholder { color: inherit; opacity: 0.72; }
.st-key-file-list button { min-height: 0; padding-block: 0.1rem; }
</style>"""


def _render_rejection(state: ImportState) -> None:
    with st.container():
        if state.rejection:
            st.error(format_error_message(state.rejection))


def _poll_import(state: ImportState) -> tuple[bool, list[Question]]:
    """Poll both tasks and update `state.result`. Return whether it is current, and its problems."""
    parse_task = make_parse_task(state.uploads, state.options)
    source = poll_task(parse_task)
    if isinstance(source, DataError):
        state.result = None
        return True, [convert_error_to_question(source)]
    result = source and poll_task(make_import_task(parse_task, source, state.options))
    state.result = result or state.result
    outcome = state.result.outcome if state.result else None
    if outcome is None or outcome.error is None:
        return result is not None, []
    return result is not None, outcome.plan.questions or [convert_error_to_question(outcome.error)]


def _render_import(session: Session, state: ImportState) -> None:
    """Render the uploads' plan beside its result."""
    st.html(LAYOUT_CSS)
    plan_column, result_column = st.columns([3, 2], gap="medium")
    with result_column.container(key="import-result", gap="xsmall"):
        with st.container(gap=None):
            _render_rejection(state)
            is_current, questions = _poll_import(state)
        with st.container(key="import-outcome"):
            if questions:
                render_questions(state, questions)
            elif state.result and (graph := state.result.outcome.graph):
                render_graph_result(session, state, graph, is_current)
    with plan_column.container(key="import-plan"):
        if state.result or questions:
            render_plan_editor(state, [item.location for item in questions if item.location])
            render_plan_buttons(state, is_current)


def _delete_user_graph(session: Session, key: str) -> None:
    """Delete the saved graph `key`, and select the default graph if it was selected."""
    delete_graph(key)
    if session.sidebar.graph == key:
        session.select_graph(DEFAULT_GRAPH)


def _render_user_graphs(session: Session) -> None:
    """Render one row per saved graph, with Use and Delete buttons."""
    for key, entry in list_user_graphs().items():
        with st.container(
            border=True, horizontal=True, vertical_alignment="center", key=f"graph-{key}"
        ):
            st.markdown(
                f"**{escape_markdown(entry.label)}** "
                f"{escape_markdown(redact_paths(entry.summary))}",
                width="stretch",
            )
            st.button(
                "Use",
                f"use-{key}",
                on_click=session.select_graph,
                args=[key],
                disabled=key == session.sidebar.graph,
            )
            render_delete_button(
                key,
                partial(_delete_user_graph, session),
                "Its saved runs are not deleted.",
                entry.label,
            )


def _render_run_import(session: Session) -> None:
    """Render the uploader that imports an attack result and opens it on the Case study page."""
    file = st.file_uploader(
        "A run that was exported from the sidebar's dataset", run_export.SUFFIX, key="upload-run"
    )
    graph = poll_task(make_graph_task(session.sidebar)) if file else None
    if file and graph and st.button("Import", type="primary"):
        uploads = {sanitize_path(file.name) or DEFAULT_RUN_PATH: Upload(file.getvalue())}
        with show_user_errors(), write_temporary_files(uploads) as path:
            run = run_export.import_run(path, graph)
            session.latest = save_run(run, run_export.read_exported_name(path))
            open_page("case_study", "subgraph")


def render_import_tab(session: Session) -> None:
    """Render the graph uploader, the user's saved graphs and the run uploader.

    Args:
        session: The browser tab's session.
    """
    state = get_import_state()
    render_upload_panel(state)
    with st.container(), show_user_errors():
        if state.uploads:
            _render_import(session, state)
        else:
            _render_rejection(state)
            unsubscribe_from_task(PARSE_TASK_TYPE)
            unsubscribe_from_task(IMPORT_TASK_TYPE)
    if list_user_graphs():
        st.subheader("Your graphs", anchor=False)
        _render_user_graphs(session)
    st.subheader("Import a run", anchor=False)
    _render_run_import(session)
