"""The controls of the read settings that apply to a whole import."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import streamlit as st

from heta_core.data.plan.model import ImportPlan
from heta_core.data.read_options import ReadOptions
from heta_core.data.tables.table import Table
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_state import ImportState, make_column_key
from heta_ui.data.state_widgets import (
    bind_widget,
    make_widget_key,
    render_choice,
    render_text_input,
)
from heta_ui.forms.controls import UNSET_LABEL

# Later columns get their role in their table's editor, which can search all of them.
MAX_LISTED_COLUMNS = 2_000
ENCODING_LABELS = {
    "utf-8": "UTF-8",
    "cp1252": "Western European (cp1252)",
    "cp1250": "Central European (cp1250)",
    "cp1251": "Cyrillic (cp1251)",
    "utf-16": "UTF-16",
    "gb18030": "Chinese (gb18030)",
    "cp932": "Japanese (cp932)",
    "cp949": "Korean (cp949)",
}
_FIXED_CHOICES = {
    "encoding": ENCODING_LABELS,
    "decimal": {".": "point", ",": "comma"},
    "dangling": {"reject": "reject the input", "drop": "drop those rows"},
    "separator": {"|": "|", ",": ",", ";": ";", " ": "space"},
}
_LIST_SETTINGS = ("classes", "directed", "implicit_types", "features", "required")
# These settings also accept a value that is not among their choices.
_OPEN_SETTINGS = ("encoding", "separator", "classes", "directed", "implicit_types")


def find_wide_table(state: ImportState) -> Table | None:
    """Find the table to which the settings `links`, `features` and `required` apply.

    Args:
        state: The tab's import state.

    Returns:
        The table with the role "wide", or else the only table unless it lists edges, or None.
    """
    if state.result is None:
        return None
    tables = state.result.source.tables
    entries = state.result.outcome.plan.tables
    roles = {table: entries[table.name].role for table in tables if table.name in entries}
    if len(tables) == 1 and roles.get(tables[0]) != "edges" and not tables[0].parse_error:
        return tables[0]
    return next((table for table, role in roles.items() if role == "wide"), None)


def _list_wide_columns(state: ImportState) -> list[str]:
    table = find_wide_table(state)
    return list(table.rows.columns[:MAX_LISTED_COLUMNS]) if table else []


def _list_choices(state: ImportState, name: str) -> Mapping[str, str] | Sequence[str]:
    if name in _FIXED_CHOICES or state.result is None:
        return _FIXED_CHOICES.get(name, {})
    outcome = state.result.outcome
    if name == "classes":
        return {value: f"{value} ({count:,})" for value, count in state.result.class_counts.items()}
    if name == "directed":
        return list(outcome.graph.edges) if outcome.graph else []
    if name == "implicit_types":
        node_types = {entry.node_type for entry in outcome.plan.tables.values()}
        return sorted({*filter(None, node_types), *(outcome.graph.nodes if outcome.graph else ())})
    return _list_wide_columns(state)


def _describe_plan_value(plan: ImportPlan, name: str) -> str:
    """Describe the value that the plan has for a setting that the user has not set."""
    if name == "features":
        return "all other columns"
    value = plan.target_type if name == "labelled" else getattr(plan, name, None)
    if isinstance(value, tuple):
        return ", ".join(value)[:200] or "none"
    if value is None:
        return "UTF-8" if name == "encoding" else UNSET_LABEL
    return _FIXED_CHOICES.get(name, {}).get(value, str(value))


def _set_linked_types(state: ImportState, types_by_column: Mapping[str, str | None]) -> None:
    links: dict[str, list[str]] = {}
    for column, node_type in types_by_column.items():
        # actor_1_name and actor_2_name are both actors.
        default_type = column.split("_")[0].rstrip("0123456789 ") or column
        links.setdefault(node_type or default_type, []).append(column)
    state.set_setting("links", links)


def _render_links_control(state: ImportState, scope: str) -> None:
    def get_linked_types() -> dict[str, str | None]:
        return {column: name for name, columns in state.options.links.items() for column in columns}

    def select_columns(columns: list[str]) -> None:
        _set_linked_types(state, {column: get_linked_types().get(column) for column in columns})

    def rename_type(column: str, node_type: str | None) -> None:
        _set_linked_types(state, get_linked_types() | {column: node_type})

    render_choice(
        "Columns that become linked nodes",
        _list_wide_columns(state),
        (scope, "links"),
        list(get_linked_types()),
        select_columns,
        help="Each value becomes a node, with an edge to every row that has it.",
    )
    with st.container(horizontal=True):
        for column, node_type in get_linked_types().items():
            label = escape_markdown(f"Type of {column}")
            key = (scope, "linked type", column)
            render_text_input(label, key, node_type, partial(rename_type, column), width=180)


def render_setting_control(state: ImportState, name: str, scope: str) -> None:
    """Render the control of a read setting. While it is unset, it shows the plan's value in gray.

    Args:
        state: The tab's import state.
        name: A field of `ReadOptions`, other than `columns` and `tables`.
        scope: Distinguishes two controls of the same setting.
    """
    if name == "links":
        _render_links_control(state, scope)
        return
    field = ReadOptions.model_fields[name]
    plan = state.result.outcome.plan if state.result else ImportPlan()
    value = getattr(state.options, name) if name in state.options.model_fields_set else None
    label = str(field.title)
    key = (scope, name)
    on_change = partial(state.set_setting, name)
    options: dict[str, Any] = {"help": escape_markdown(str(field.description))}
    if name == "keep_leaks":
        is_checked = plan.keep_leaks if value is None else value
        binding = bind_widget(
            make_widget_key(key, is_checked),
            is_checked,
            lambda is_kept: state.merge_settings({name: is_kept}),
        )
        st.checkbox(label, **binding | options)
        return
    options["placeholder"] = _describe_plan_value(plan, name)
    if name == "min_count":
        binding = bind_widget(make_widget_key(key), value, on_change)
        st.number_input(label, min_value=1, value=None, **binding | options)
    elif name == "labelled":
        render_text_input(label, key, value, on_change, **options)
    else:
        value = list(value or ()) if name in _LIST_SETTINGS else value
        options["accept_new_options"] = name in _OPEN_SETTINGS
        render_choice(label, _list_choices(state, name), key, value, on_change, **options)


def render_label_control(state: ImportState, scope: str) -> None:
    """Render the choice of the label among the columns of all tables that do not list edges.

    Args:
        state: The tab's import state, which must have a result.
        scope: Distinguishes two such controls.
    """
    assert state.result is not None
    tables = state.result.source.tables
    entries = state.result.outcome.plan.tables

    def format_column(table_name: str, column: str) -> str:
        return column if len(tables) == 1 else f"{column} ({table_name})"

    choices = (
        (make_column_key(table.name, column), format_column(table.name, column))
        for table in tables
        if table.name not in entries or entries[table.name].role != "edges"
        for column in table.rows
    )
    planned_labels = [
        format_column(name, column)
        for name, entry in entries.items()
        for column in entry.list_columns("label")
    ]
    render_choice(
        "Label column",
        dict(islice(choices, MAX_LISTED_COLUMNS)),
        (scope, "label"),
        next(iter(state.list_label_keys()), None),
        state.set_label_column,
        placeholder=", ".join(planned_labels) or "Choose a column",
        help="The column with the class that the models predict.",
    )


def render_wide_table_controls(state: ImportState, table: Table, scope: str) -> None:
    """Render the choices of a wide table's name, id, link and feature columns.

    Args:
        state: The tab's import state, which must have a result.
        table: The result of `find_wide_table`.
        scope: Prefix of the widget keys.
    """
    assert state.result is not None
    entry = state.result.outcome.plan.tables.get(table.name)
    prefix = make_column_key(table.name, "")

    def find_corrected_column(role: str) -> str | None:
        keys = (key for key, other_role in state.options.columns.items() if other_role == role)
        return next((key.removeprefix(prefix) for key in keys if key.startswith(prefix)), None)

    def move_role(role: str, column: str | None) -> None:
        if changed_column := column or find_corrected_column(role):
            state.set_column_role(table.name, [changed_column], role if column else None)

    with st.container(horizontal=True):
        for role, help_text in (
            ("name", "The nodes' display names."),
            ("id", "Rows with the same id are one node."),
        ):
            render_choice(
                f"{role.capitalize()} column",
                _list_wide_columns(state),
                (scope, role),
                find_corrected_column(role),
                partial(move_role, role),
                placeholder=(entry and entry.find_column(role)) or "none",
                help=help_text,
            )
    _render_links_control(state, scope)
    with st.container(horizontal=True):
        render_setting_control(state, "features", scope)
        render_setting_control(state, "required", scope)
