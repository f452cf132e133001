"""The result of an import: its graph and notes, or its problems with their controls."""

import textwrap

import streamlit as st

from heta_core.data import graph_statistics
from heta_core.data.plan.model import PLAN_FILE_NAME, Question
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ReadOptions
from heta_core.data.user_graphs import add_graph
from heta_core.errors import HetaError
from heta_core.graph import Graph
from heta_core.presentation.result_tables import make_result_table
from heta_core.reports.graph_views import summarize_graph
from heta_ui.components import elements
from heta_ui.components.errors import describe_error, redact_paths
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_state import ImportState
from heta_ui.data.setting_controls import (
    find_wide_table,
    render_label_control,
    render_setting_control,
)
from heta_ui.data.state_widgets import apply_change, bind_widget, make_widget_key, paginate_items
from heta_ui.data.table_editor import render_column_control, render_table_controls
from heta_ui.state.navigation import request_page
from heta_ui.state.session import Session
from heta_ui.state.user_identity import use_current_user_files

NAME_KEY = "import-graph-name"
PROBLEMS_PER_PAGE = 3
NOTES_PER_PAGE = 15
ROWS_PER_PAGE = 20
MAX_NOTE_LENGTH = 600
WIDE_TABLE_TEXT = (
    "This is one wide table. Choose its label, and the columns that become linked nodes."
)


def convert_error_to_question(error: HetaError) -> Question:
    """Describe an error as a question without suggested answers.

    Args:
        error: An error from parsing the uploads, or from applying their plan.

    Returns:
        The question, with the error's location if it has one.
    """
    location = error.location if isinstance(error, ReadError) else None
    return Question(text=describe_error(error), location=location)


def _render_location_control(state: ImportState, location: Location, scope: str) -> None:
    """Render a second control for the setting or plan entry at `location`."""
    result = state.result
    table = result.source.tables_by_name.get(location.table or "") if result else None
    if location.setting not in ("columns", "tables"):
        # Without a result, the plan editor beside this consists of that one control.
        if result and location.setting in ReadOptions.model_fields:
            render_setting_control(state, location.setting, scope)
    elif table and location.setting == "columns" and location.column:
        render_column_control(state, table, location.column, scope)
    elif table:
        render_table_controls(state, table, scope)
    elif result and location.setting == "columns":
        render_label_control(state, scope)


def render_questions(state: ImportState, questions: list[Question]) -> None:
    """Render each question or error, above its answers and the control that it refers to.

    Args:
        state: The tab's import state.
        questions: The open questions and errors.
    """
    if (
        find_wide_table(state)
        and not state.options.links
        and questions[0].location == Location("links")
    ):
        st.info(WIDE_TABLE_TEXT)
        return
    for index, question in enumerate(paginate_items(questions, PROBLEMS_PER_PAGE, "questions")):
        render_alert = st.warning if question.choices else st.error
        with st.container(key=f"import-question-{index}"):
            render_alert(escape_markdown(redact_paths(question.text)))
            with st.container(horizontal=True, gap="xsmall"):
                for label, settings in question.choices.items():
                    st.button(
                        escape_markdown(label),
                        make_widget_key("answer", index, question.text, label),
                        on_click=apply_change,
                        args=[state.merge_settings, settings],
                    )
            if question.location:
                _render_location_control(state, question.location, f"question {index}")


def _save_and_open_graph(session: Session, graph: Graph) -> None:
    with use_current_user_files():
        session.select_graph(add_graph(graph, st.session_state[NAME_KEY]))
    request_page("explorer")


def _shorten_note(note: str) -> str:
    """Cut the middle of a note that lists many columns, keeping the reason at its end."""
    if len(note) <= MAX_NOTE_LENGTH:
        return note
    half = MAX_NOTE_LENGTH // 2
    return f"{textwrap.shorten(note[: half + 1], half, placeholder='')} … {note[-half:]}"


def render_graph_result(
    session: Session, state: ImportState, graph: Graph, is_current: bool
) -> None:
    """Render a graph's summary, the form that saves it, its notes and its statistics.

    Args:
        session: The browser tab's session.
        state: The tab's import state.
        graph: The graph.
        is_current: False if the uploads or corrections have changed since it was built.
    """

    def set_graph_name(name: str) -> None:
        state.graph_name = name

    elements.render_summary_heading(summarize_graph(graph))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = graph.name if state.graph_name is None else state.graph_name
        st.text_input("Name", max_chars=100, **bind_widget(NAME_KEY, name, set_graph_name))
        st.button(
            "Save and use",
            type="primary",
            disabled=not is_current,
            on_click=apply_change,
            args=[_save_and_open_graph, session, graph],
        )
    with st.container(key="import-notes"):
        notes = paginate_items(graph.notes, NOTES_PER_PAGE, "notes")
        st.markdown("\n".join(f"- {escape_markdown(_shorten_note(note))}" for note in notes))
    tables = (
        graph_statistics.make_node_table(graph)[["type", "nodes", "features"]],
        graph_statistics.make_relation_table(graph),
        graph_statistics.make_class_table(graph).reset_index(names="class"),
    )
    for index, table in enumerate(tables):
        with st.container():
            row_indices = paginate_items(range(len(table)), ROWS_PER_PAGE, ("statistics", index))
            page_table = make_result_table("", table.iloc[list(row_indices)])
            elements.render_table(page_table.formatted_cells)


def render_plan_buttons(state: ImportState, is_current: bool) -> None:
    """Render the buttons that download the plan and discard the corrections.

    Args:
        state: The tab's import state.
        is_current: Whether the state's result reflects its uploads and corrections.
    """
    with st.container(horizontal=True):
        if state.result:
            st.download_button(
                "Download the plan",
                state.result.outcome.plan.to_json,
                PLAN_FILE_NAME,
                help="Upload it with the data, or save it beside the data, to repeat this import.",
                on_click="ignore",
                disabled=not is_current,
            )
        st.button(
            "Discard corrections",
            on_click=apply_change,
            args=[state.reset_corrections],
            disabled=not state.options.model_fields_set,
        )
