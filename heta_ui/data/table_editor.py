"""The editor of one table's entry in the import plan: its role, its columns and its first rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import streamlit as st

from heta_core.data.plan.model import COLUMN_ROLES_BY_TABLE_ROLE, FEATURE_ROLES, TablePlan
from heta_core.data.plan.summary import UNDECIDED, describe_column, preview_rows
from heta_core.data.read_options import ColumnRole, SplitPart, TableOptions
from heta_core.data.tables.table import Table
from heta_core.presentation.captions import format_count
from heta_ui.components import elements
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_state import ImportState, make_column_key
from heta_ui.data.setting_controls import ENCODING_LABELS
from heta_ui.data.state_widgets import (
    apply_change,
    bind_widget,
    make_widget_key,
    paginate_items,
    render_choice,
    render_text_input,
)
from heta_ui.forms.controls import UNSET_LABEL

COLUMNS_PER_PAGE = 12
CONTROL_WIDTH = 170
ROLES_HELP = """
- **id** identifies a node, **name** is its display name, and **type** its node type.
- **label** is the class to predict, and **split** says train, val or test.
- **number**, **category**, **text**, **list** and **vector** are features.
- **link** names a neighbour of the row's node.
- **source** and **target** are an edge's endpoints, and **source_type** and **target_type** their
  node types. **relation** gives one relation per value. **edge_mask** keeps the rows marked true.
- **ignore** leaves the column out.
"""
# The label and help text of each field of `TableOptions`.
_FIELD_TEXTS = {
    "role": ("Rows are", "Attributes are more columns for nodes that another table lists."),
    "node_type": ("Node type", "The type of all the table's nodes, in place of a type column."),
    "split_part": ("Split part", "The part of the split to which all the table's nodes belong."),
    "relation": ("Relation", "The relation of all the edges, in place of a relation column."),
    "source_type": ("Source type", "The node type of every edge's source."),
    "target_type": ("Target type", "The node type of every edge's target."),
    "directed": ("Direction", "If directed, an edge and its reverse are two edges."),
    "header_row": ("Header row", "The number of the row with the column names; 0 for none."),
    "delimiter": ("Delimiter", "The character between the cells of a row."),
    "quoted": ("Quotation marks", "Whether they enclose a cell, or are ordinary characters."),
    "encoding": ("File encoding", "Needed only if it differs from that of the other files."),
}
_FIELD_CHOICES: dict[str, dict[Any, str]] = {
    "role": {
        "nodes": "nodes",
        "edges": "edges",
        "attributes": "attributes",
        "wide": "nodes with links",
        "ignore": "not used",
    },
    "split_part": {part: part for part in get_args(SplitPart)},
    "directed": {True: "directed", False: "undirected"},
    "delimiter": {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", "|": "|"},
    "quoted": {True: "enclose cells", False: "are text"},
    "encoding": dict(ENCODING_LABELS),
}
_FIELDS_BY_TABLE_ROLE = {
    "nodes": ("node_type", "split_part"),
    "attributes": ("node_type", "split_part"),
    "edges": ("relation", "directed", "source_type", "target_type"),
}


def get_table_entry(state: ImportState, table: Table) -> TablePlan:
    """Return a table's entry in the latest plan.

    Args:
        state: The tab's import state, which must have a result.
        table: One of the result's tables.

    Returns:
        The entry, or an undecided one if the plan has none.
    """
    assert state.result is not None
    return state.result.outcome.plan.tables.get(table.name, TablePlan())


def _render_field_control(state: ImportState, table: Table, name: str, scope: str) -> None:
    label, help_text = _FIELD_TEXTS[name]
    key = (scope, table.name, name)
    value = getattr(state.options.tables.get(table.name, TableOptions()), name)
    entry = get_table_entry(state, table)
    planned_value = getattr(entry, name)
    on_change = partial(state.set_table_field, table.name, name)
    choices = _FIELD_CHOICES.get(name, {})
    placeholder = str(planned_value)
    if planned_value in (None, ""):
        column = entry.find_column("type" if name == "node_type" else name)
        placeholder = f"from {column}" if column else UNSET_LABEL
    options: dict[str, Any] = {
        "help": help_text,
        "placeholder": choices.get(planned_value, placeholder),
        "width": CONTROL_WIDTH,
    }
    if choices:
        options["accept_new_options"] = name in ("delimiter", "encoding")
        render_choice(label, choices, key, value, on_change, **options)
    elif name == "header_row":
        binding = bind_widget(make_widget_key(key), value, on_change)
        st.number_input(label, min_value=0, value=None, **binding | options)
    else:
        render_text_input(label, key, value, on_change, **options)


def _list_parse_fields(state: ImportState, table: Table) -> list[str]:
    """List the fields that say how a table's file is parsed, unless its format fixes them."""
    assert state.result is not None
    if not table.parse_error and table.name in state.result.source.declared_plan.tables:
        return []
    if table.delimiter or table.parse_error:
        return ["header_row", "delimiter", "quoted", "encoding"]
    return [] if table.header_row is None else ["header_row"]


def render_table_controls(state: ImportState, table: Table, scope: str) -> None:
    """Render the controls of a table's role, of the fields of that role, and of its parsing.

    Args:
        state: The tab's import state, which must have a result.
        table: One of the result's tables.
        scope: Distinguishes two sets of controls for the same table.
    """
    role_fields = _FIELDS_BY_TABLE_ROLE.get(str(get_table_entry(state, table).role), ())
    parse_fields = _list_parse_fields(state, table)
    corrections = state.options.tables.get(table.name, TableOptions())
    # A correction keeps its control, so that it can be cleared after the role has changed.
    fields = dict.fromkeys(["role", *role_fields, *corrections.model_dump(exclude_none=True)])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in fields:
            if name not in parse_fields:
                _render_field_control(state, table, name, scope)
    if parse_fields:
        key = make_widget_key(scope, table.name, "parsing")
        with (
            st.expander("Header and delimiter", bool(table.parse_error), key=key, type="compact"),
            st.container(horizontal=True),
        ):
            for name in parse_fields:
                _render_field_control(state, table, name, scope)


def _list_column_roles(entry: TablePlan, table: Table, column: str) -> Sequence[str]:
    if column in table.matrices:
        return ("vector", "ignore")
    return COLUMN_ROLES_BY_TABLE_ROLE.get(str(entry.role)) or get_args(ColumnRole)


def _describe_column(entry: TablePlan, column: str) -> str:
    if column in entry.columns:
        return describe_column(entry.columns[column])
    return "not used" if entry.role == "ignore" else UNDECIDED


def render_column_control(state: ImportState, table: Table, column: str, scope: str) -> None:
    """Render the choice of a column's role. While it is unset, it shows the plan's role in gray.

    Args:
        state: The tab's import state, which must have a result.
        table: One of the result's tables.
        column: The name of a column of the table, or of its entry.
        scope: Distinguishes two controls for the same column.
    """
    entry = get_table_entry(state, table)
    description = _describe_column(entry, column)
    planned_role = entry.columns[column].role if column in entry.columns else None
    with st.container(width=CONTROL_WIDTH, gap="xxsmall"):
        render_choice(
            escape_markdown(column),
            _list_column_roles(entry, table, column),
            (scope, table.name, "column", column),
            state.options.columns.get(make_column_key(table.name, column)),
            partial(state.set_column_role, table.name, [column]),
            placeholder=planned_role or description,
            disabled=column not in table.rows and column not in table.matrices,
        )
        if planned_role and description != planned_role:
            elements.render_note(description)


def _filter_columns(state: ImportState, table: Table, columns: list[str]) -> list[str]:
    """Render a search box and a control for the role of all its matches, and return those."""
    entry = get_table_entry(state, table)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        query = st.text_input(
            "Find columns", key=make_widget_key("find", table.name), placeholder="Name or role"
        ).casefold()
        if not query:
            return columns
        matches = [
            column
            for column in columns
            if query in column.casefold() or query in _describe_column(entry, column).casefold()
        ]
        roles = [
            role
            for role in (*FEATURE_ROLES, "ignore")
            if role in _list_column_roles(entry, table, "")
        ]
        key = make_widget_key("set all", table.name)

        def set_matching_roles() -> None:
            role = st.session_state[key]
            state.set_column_role(table.name, matches, None if role == UNSET_LABEL else role)

        st.menu_button(
            f"Set {format_count(len(matches), 'column')} to",
            [*roles, UNSET_LABEL],
            key=key,
            on_click=apply_change,
            args=[set_matching_roles],
            disabled=not matches,
        )
    return matches


def _render_preview(table: Table, columns: Sequence[str]) -> None:
    rows = table.rows[[column for column in columns if column in table.rows]]
    matrices = {name: matrix for name, matrix in table.matrices.items() if name in columns}
    preview = preview_rows(replace(table, rows=rows, matrices=matrices))
    if not preview.empty:
        st.dataframe(preview, row_height=26)


def render_table_editor(state: ImportState, table: Table) -> None:
    """Render a table's controls, one page of its columns' roles, and those columns' first rows.

    Args:
        state: The tab's import state, which must have a result.
        table: One of the result's tables.
    """
    assert state.result is not None
    render_table_controls(state, table, "plan")
    if row_count := state.result.outcome.row_counts.get(table.name):
        for reason, count in row_count.dropped.items():
            elements.render_note(f"{format_count(count, 'row')} left out: {reason}.")
    columns = list(dict.fromkeys([*table.column_names, *get_table_entry(state, table).columns]))
    if not columns:
        return
    st.markdown(f"**{format_count(len(columns), 'column')}**", help=ROLES_HELP)
    if len(columns) > COLUMNS_PER_PAGE:
        columns = _filter_columns(state, table, columns)
    page_columns = paginate_items(columns, COLUMNS_PER_PAGE, ("columns", table.name))
    with st.container(horizontal=True):
        for column in page_columns:
            render_column_control(state, table, column, "plan")
    _render_preview(table, page_columns)
