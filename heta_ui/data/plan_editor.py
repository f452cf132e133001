"""The editor of an import plan: its task, tables, relations, files and settings."""

import pandas as pd
import streamlit as st

from heta_core.data.plan.model import FilePlan
from heta_core.data.plan.summary import describe_table
from heta_core.data.read_errors import Location
from heta_core.presentation.captions import format_count
from heta_ui.components import elements
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_state import ImportState
from heta_ui.data.import_tasks import ImportResult
from heta_ui.data.setting_controls import (
    find_wide_table,
    render_label_control,
    render_setting_control,
    render_wide_table_controls,
)
from heta_ui.data.state_widgets import make_widget_key, paginate_items
from heta_ui.data.table_editor import get_table_entry, render_table_editor

SCOPE = "plan"
TABLES_PER_PAGE = 15
ROWS_PER_PAGE = 20
SETTING_ROWS = (("encoding", "decimal"), ("separator", "min_count"), ("dangling", "implicit_types"))


def _render_tables(state: ImportState, result: ImportResult, locations: list[Location]) -> None:
    """Render an expander per table. Only the content of an open one is built."""
    problem_tables = {location.table for location in locations}
    location = next((location for location in locations if location.table), None)
    if location and location != state.revealed_location:
        st.session_state[make_widget_key("table", location.table)] = True
    state.revealed_location = location
    tables = result.source.tables
    # The table with the label is the one that users check first.
    open_table = next(
        (table for table in tables if get_table_entry(state, table).find_column("label")), tables[0]
    )
    for table in paginate_items(tables, TABLES_PER_PAGE, "tables"):
        key = make_widget_key("table", table.name)
        description = describe_table(get_table_entry(state, table))
        details = escape_markdown(f"({format_count(len(table.rows), 'row')}): {description}")
        # A new label makes a new widget, which would otherwise start in its default state.
        st.session_state[key] = st.session_state.get(key, table is open_table)
        expander = st.expander(
            f"**{escape_markdown(table.name)}** {details}",
            key=key,
            icon=":material/error:" if table.name in problem_tables else None,
            on_change="rerun",
        )
        if expander.open:
            with expander:
                render_table_editor(state, table)


def _render_relations(state: ImportState, result: ImportResult) -> None:
    outcome = result.outcome
    rows = []
    if graph := outcome.graph:
        for relation in graph.schema.relations:
            is_directed = relation.name in outcome.directed_relations
            endpoints = f"{relation.head} {'→' if is_directed else '↔'} {relation.tail}"
            direction = "directed" if is_directed else "undirected"
            rows.append((relation.name, endpoints, direction))
    rows += [
        (name, "", f"not used: {reason}") for name, reason in outcome.plan.unused_relations.items()
    ]
    if rows:
        page_rows = paginate_items(rows, ROWS_PER_PAGE, "relations")
        elements.render_table(pd.DataFrame(page_rows, columns=["Relation", "Joins", "Read as"]))
    else:
        elements.render_note("The relations are listed once the graph can be built.")
    render_setting_control(state, "directed", SCOPE)


def _describe_file(entry: FilePlan) -> str:
    if entry.role == "ignore":
        return f"not used: {entry.reason}"
    return "the saved import plan" if entry.role == "plan" else "data"


def _render_files(result: ImportResult) -> None:
    plan = result.outcome.plan
    rows = [
        (path, describe_table(plan.tables[path]) if path in plan.tables else _describe_file(entry))
        for path, entry in plan.files.items()
    ]
    elements.render_note(f"Format: {plan.format}")
    page_rows = paginate_items(rows, ROWS_PER_PAGE, "files")
    elements.render_table(pd.DataFrame(page_rows, columns=["File", "Read as"]))


def _render_settings(state: ImportState) -> None:
    for names in SETTING_ROWS:
        with st.container(horizontal=True):
            for name in names:
                render_setting_control(state, name, SCOPE)
    render_setting_control(state, "keep_leaks", SCOPE)


def render_plan_editor(state: ImportState, locations: list[Location]) -> None:
    """Render the latest plan, with a control for each of its entries.

    Args:
        state: The tab's import state. Without a result, only the encoding can be set.
        locations: The entries that have an error or an open question.
    """
    if (result := state.result) is None:
        render_setting_control(state, "encoding", SCOPE)
        return
    origin = "the uploaded plan" if result.source.saved_plan else "the data"
    st.markdown(f"**Import plan.** Grey values come from {origin}; choose another to correct one.")
    with st.container(horizontal=True):
        render_label_control(state, SCOPE)
        render_setting_control(state, "labelled", SCOPE)
    render_setting_control(state, "classes", SCOPE)
    with st.container():
        if table := find_wide_table(state):
            render_wide_table_controls(state, table, SCOPE)
    tabs = st.tabs(["Tables", "Relations", "Files", "Settings"], key="plan-tabs", on_change="rerun")
    renderers = (
        lambda: _render_tables(state, result, locations),
        lambda: _render_relations(state, result),
        lambda: _render_files(result),
        lambda: _render_settings(state),
    )
    for tab, render_content in zip(tabs, renderers, strict=True):
        if tab.open:
            with tab:
                render_content()
