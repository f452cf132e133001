"""Checks that a plan is complete and matches its source, and notes on what it leaves unused."""

from collections.abc import Iterator

from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.model import (
    COLUMN_ROLES_BY_TABLE_ROLE,
    ENDPOINT_ROLES,
    ENDPOINT_TYPE_ROLES,
    ImportPlan,
    TablePlan,
)
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.table import Table

MAX_LISTED_TABLES = 5
DEFAULT_REASON = "the plan ignores it"
UNPLANNED_REASON = "it is not in the plan"
_SINGLE_COLUMN_ROLES = ("id", "type", "relation", *ENDPOINT_ROLES, *ENDPOINT_TYPE_ROLES)


def check_table_entry(table: Table, entry: TablePlan, is_complete: bool = True) -> None:
    """Check that a used table has the columns that its entry needs, in valid roles.

    Args:
        table: The table.
        entry: Its entry.
        is_complete: False accepts undecided columns, and links without a node type.

    Raises:
        DataError: If the table could not be parsed, or the entry does not match it.
    """
    location = Location("tables", table.name)
    if table.parse_error:
        raise ReadError(str(table.parse_error), table.parse_error.location)
    names = set(table.column_names)
    for name, column in entry.columns.items():
        if column.role == "ignore" or (column.role is None and not is_complete):
            continue
        problem = None
        if column.role is None:
            problem = "has no role in the plan"
        elif name not in names:
            problem = "is in the plan, but not in the table"
        elif column.role not in COLUMN_ROLES_BY_TABLE_ROLE[str(entry.role)]:
            problem = f"cannot have the role {column.role} in a table of {entry.role}"
        elif name in table.matrices and column.role != "vector":
            problem = f"is a matrix, so its role must be vector or ignore, not {column.role}"
        elif column.role == "link" and is_complete and not column.node_type:
            problem = "has the role link, but no node_type"
        if problem:
            raise ReadError(
                f"{table.name}: the column {name!r} {problem}.",
                Location("columns", table.name, name),
            )
    for role in _SINGLE_COLUMN_ROLES:
        columns = entry.list_columns(role)
        if len(columns) > 1:
            raise ReadError(
                f"{table.name}: both {columns[0]!r} and {columns[1]!r} have the role {role}.",
                Location("columns", table.name, columns[1]),
            )
        if entry.role == "edges" and role in ENDPOINT_ROLES and not columns:
            raise ReadError(
                f"{table.name} lists edges, but no column has the role {role}. It has: "
                f"{', '.join(table.column_names)[:300]}.",
                Location("columns", table.name),
            )
    if entry.role in ("nodes", "wide") and not (entry.node_type or entry.find_column("type")):
        raise ReadError(f"{table.name} has neither a node_type nor a type column.", location)


def check_plan(source: DataSource, plan: ImportPlan) -> None:
    """Check that a plan leaves nothing undecided, and names nothing that the source lacks.

    Args:
        source: The parsed input.
        plan: The plan.

    Raises:
        DataError: For the first open question, undecided entry or mismatch.
    """
    if plan.questions:
        raise ReadError(plan.questions[0].text, plan.questions[0].location)
    for name, entry in plan.tables.items():
        location = Location("tables", name)
        if entry.role == "ignore":
            continue
        if name not in source.tables_by_name:
            raise ReadError(f"The plan needs the table {name}, which the input lacks.", location)
        if entry.role is None:
            raise ReadError(f"The plan gives the table {name} no role.", location)
        table = source.tables_by_name[name]
        check_table_entry(table, entry)
        if entry.role == "wide" and (missing := set(plan.required) - set(table.rows)):
            raise ReadError(f"{name} has no column {min(missing)!r}.", Location("required"))
    if plan.target_type is None:
        raise ReadError("The plan has no target_type.", Location("labelled"))
    if not plan.classes:
        raise ReadError("The plan has no classes.", Location("classes"))


def describe_missing_tables(source: DataSource, plan: ImportPlan) -> str:
    """Name the unused and the empty tables, which may be why labels or edges are missing.

    Args:
        source: The parsed input.
        plan: The plan.

    Returns:
        A sentence for each of up to `MAX_LISTED_TABLES` tables, each with a leading space.
    """
    sentences = []
    for table in source.tables:
        entry = plan.tables.get(table.name, TablePlan(role="ignore", reason=UNPLANNED_REASON))
        if entry.role == "ignore":
            sentences.append(f" {table.name} is not used: {entry.reason or DEFAULT_REASON}.")
        elif not len(table.rows):
            sentences.append(f" {table.name} has no rows.")
    return "".join(sentences[:MAX_LISTED_TABLES])


def _iter_grouped_notes(prefix: str, reasons: dict[str, str]) -> Iterator[str]:
    """Yield one note for each distinct reason, which names everything that is unused for it."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        if len(names) == 1:
            yield f"{prefix}{names[0]} is not used: {reason}."
        else:
            yield f"{prefix}{', '.join(names)} are not used. For each, {reason}."


def list_unused_input_notes(context: ApplyContext) -> list[str]:
    """Name every file, table, column, relation and row that the graph does not use.

    Args:
        context: The source, its plan, and the row counts after its application.

    Returns:
        The notes, each with the reason.
    """
    plan = context.plan
    reasons = {
        path: entry.reason or DEFAULT_REASON
        for path, entry in context.source.declared_plan.files.items()
        if entry.role == "ignore"
    }
    table_notes: list[str] = []
    for table in context.source.tables:
        entry = plan.tables.get(table.name, TablePlan(role="ignore", reason=UNPLANNED_REASON))
        if entry.role == "ignore":
            reasons[table.name] = entry.reason or DEFAULT_REASON
            row_count = len(table.rows) + sum(table.skipped_rows.values())
            context.record_dropped_rows(table, row_count, reasons[table.name])
            continue
        column_reasons = {
            repr(name): column.reason or DEFAULT_REASON
            for name, column in entry.columns.items()
            if column.role == "ignore"
        }
        column_reasons |= {
            repr(name): UNPLANNED_REASON
            for name in [*table.column_names, *table.unused_columns]
            if name not in entry.columns
        }
        table_notes += [*table.notes, *_iter_grouped_notes(f"{table.name}: ", column_reasons)]
        context.record_used_rows(table, 0)
        for reason, count in table.skipped_rows.items():
            context.record_dropped_rows(table, count, reason)
        table_notes += [
            f"{table.name}: rows that are left out because {reason}: {count:,}."
            for reason, count in context.row_counts[table.name].dropped.items()
        ]
    return [
        *_iter_grouped_notes("", reasons),
        *table_notes,
        *_iter_grouped_notes("The relation ", plan.unused_relations),
    ]
