"""The starting point of inference: the declared or saved plan, with the user's settings on top."""

from collections.abc import Iterable

from heta_core.data.export_metadata import ExportMetadata
from heta_core.data.plan.apply.validation import UNPLANNED_REASON
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.model import (
    COLUMN_ROLES_BY_TABLE_ROLE,
    FEATURE_ROLES,
    ColumnPlan,
    ImportPlan,
    Question,
    TablePlan,
)
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ColumnRole, ReadOptions
from heta_core.data.tables.table import Table

USER_REASON = "the read settings ignore it"
_PLAN_SETTINGS = ("encoding", "dangling", "separator", "min_count", "keep_leaks", "directed")
_EXPORTED_ROLES: dict[str, tuple[ColumnRole, ...]] = {
    "nodes": ("id", "type", "name", "label", "split"),
    "edges": ("source", "target", "relation"),
}

ColumnKey = tuple[str, str]
"""The name of a table and of its column."""


def match_column_keys(source: DataSource, keys: Iterable[str]) -> dict[str, list[ColumnKey]]:
    """Find the columns that each key of the setting `columns` refers to, ignoring case.

    Args:
        source: The parsed input.
        keys: "column" or "table:column", possibly with a type suffix such as ":String".

    Returns:
        The matching columns of each key; empty if there are none.
    """
    if not (keys := list(keys)):
        return {}
    columns_by_key: dict[str, list[ColumnKey]] = {}
    exact_matches = {}
    for table in source.tables:
        for column in table.column_names:
            exact_matches[f"{table.name}:{column}"] = [(table.name, column)]
            for key in (column, f"{table.name}:{column}"):
                columns_by_key.setdefault(key.casefold(), []).append((table.name, column))
    return {
        key: exact_matches.get(key)
        or columns_by_key.get(key.casefold())
        or (columns_by_key.get(key.casefold().rpartition(":")[0], []))
        for key in keys
    }


def _declare_export(plan: ImportPlan, metadata: ExportMetadata, tables: list[Table]) -> None:
    """Declare what HeTa Lab's own export format fixes."""
    plan.target_type = metadata.layout.target
    plan.classes = metadata.class_names
    plan.merge_spellings = plan.merge_reverse_relations = plan.name_nodes_by_id = False
    plan.keep_leaks = True
    for table in tables:
        entry = plan.tables.setdefault(table.name, TablePlan())
        if entry.role is None and {"source", "target", "relation"} <= set(table.rows):
            entry.role = "edges"
        elif entry.role is None and {"id", "type"} <= set(table.rows):
            entry.role = "nodes"
        if entry.role == "edges":
            entry.directed = True
        for role in _EXPORTED_ROLES.get(str(entry.role), ()):
            if role in table.rows and not entry.find_column(role):
                entry.columns[role] = ColumnPlan(role=role)


def _complete_entry(entry: TablePlan, table: Table, is_saved: bool) -> None:
    """Record how a table was parsed, and give its entry a, possibly undecided, item per column."""
    entry.delimiter = table.delimiter or None
    entry.header_row = table.header_row
    entry.quoted = entry.quoted if table.quoted is None else table.quoted
    if is_saved and entry.columns:
        for name in table.column_names:
            entry.columns.setdefault(name, ColumnPlan(role="ignore", reason=UNPLANNED_REASON))
        return
    columns = {name: ColumnPlan() for name in table.column_names}
    if table.index_column:
        columns[table.index_column] = ColumnPlan(role="ignore", reason="it is the row index")
    for name, reason in table.unused_columns.items():
        columns[name] = ColumnPlan(role="ignore", reason=reason)
    entry.columns = columns | entry.columns


def _apply_table_corrections(draft: Draft) -> None:
    for name, corrections in draft.options.tables.items():
        if name not in draft.source.tables_by_name:
            message = f"There is no table {name!r}. Choose from: {', '.join(draft.plan.tables)}."
            draft.ask_question(ReadError(message, Location("tables")))
            continue
        entry = draft.plan.tables[name]
        if corrections.role not in (None, entry.role):
            entry.reason = USER_REASON if corrections.role == "ignore" else None
            valid_roles = COLUMN_ROLES_BY_TABLE_ROLE[str(corrections.role)]
            entry.columns = {
                column: item for column, item in entry.columns.items() if item.role in valid_roles
            }
        overridden_roles = {
            "type": corrections.node_type,
            "relation": corrections.relation,
            "source_type": corrections.source_type,
            "target_type": corrections.target_type,
        }
        for role, value in overridden_roles.items():
            if value and (column := entry.find_column(role)):
                entry.columns[column] = ColumnPlan()
        for field, value in corrections.model_dump(exclude_none=True).items():
            setattr(entry, field, value)


def _apply_column_corrections(draft: Draft) -> None:
    plan = draft.plan
    matches = match_column_keys(draft.source, draft.options.columns)
    roles: dict[ColumnKey, ColumnRole] = {}
    # "table:column" takes precedence over "column".
    for key in sorted(matches, key=len):
        if not matches[key]:
            draft.ask_question(ReadError(f"No table has a column {key!r}.", Location("columns")))
        roles |= dict.fromkeys(matches[key], draft.options.columns[key])
    for (table_name, column), role in roles.items():
        entry = plan.tables[table_name]
        if entry.role == "ignore" or entry.columns[column].role == role:
            continue
        if role == "type":
            entry.node_type = plan.target_type = None
        if "label" in (role, entry.columns[column].role):
            plan.classes = plan.target_type = None
        if role not in (*FEATURE_ROLES, "link", "ignore", "edge_mask"):
            for other in entry.list_columns(role):
                if (table_name, other) not in roles:
                    entry.columns[other] = ColumnPlan()
        entry.columns[column] = ColumnPlan(
            role=role, reason=USER_REASON if role == "ignore" else None
        )


def _is_answered(question: Question, plan: ImportPlan) -> bool:
    """Return whether a column of the question's table has a role that one of its choices gives."""
    entry = plan.tables.get(str(question.location and question.location.table))
    roles = [
        role
        for settings in question.choices.values()
        for role in settings.get("columns", {}).values()
    ]
    return entry is not None and (entry.role == "ignore" or bool(entry.list_columns(*roles)))


def create_draft(source: DataSource, options: ReadOptions) -> Draft:
    """Combine the source's saved or declared plan with the user's settings.

    Args:
        source: The parsed input.
        options: The user's read settings, which take precedence.

    Returns:
        A draft with an entry for every table and column.
    """
    is_saved = source.saved_plan is not None
    plan = (source.saved_plan or source.declared_plan).model_copy(deep=True)
    plan.files = dict(source.declared_plan.files)
    # Inference asks its own questions again. The reader's remain until they are answered.
    questions = [item for item in source.declared_plan.questions if item in plan.questions]
    plan.questions = []
    if source.export_metadata and not is_saved:
        _declare_export(plan, source.export_metadata, source.tables)
    default_entry = TablePlan(role="ignore", reason=UNPLANNED_REASON) if is_saved else TablePlan()
    plan.tables = {
        table.name: plan.tables.get(table.name) or default_entry.model_copy(deep=True)
        for table in source.tables
    } | plan.tables
    draft = Draft(source, options, plan)
    _apply_table_corrections(draft)
    for table in source.tables:
        if (entry := draft.get_entry(table)).role != "ignore":
            _complete_entry(entry, table, is_saved)
    _apply_column_corrections(draft)
    plan.questions += [item for item in questions if not _is_answered(item, plan)]
    for name in options.model_fields_set.intersection(_PLAN_SETTINGS):
        if (value := getattr(options, name)) is not None:
            setattr(plan, name, value)
    if options.labelled not in (None, plan.target_type):
        plan.target_type = options.labelled
        plan.classes = None
    for node_type in options.implicit_types or ():
        draft.add_implicit_type(node_type)
    draft.explicit_tables = {name for name, entry in plan.tables.items() if entry.role}
    draft.explicit_columns = {
        (name, column)
        for name, entry in plan.tables.items()
        for column, item in entry.columns.items()
        if item.role
    }
    return draft
