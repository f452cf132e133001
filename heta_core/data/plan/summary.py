"""Descriptions of an import plan and its tables, for the command line and the app."""

import json
import shlex
from itertools import groupby

import pandas as pd

from heta_core.data.plan.model import COLUMN_ROLES_BY_TABLE_ROLE as COLUMN_ROLES_BY_TABLE_ROLE
from heta_core.data.plan.model import ColumnPlan, ImportPlan, Question, TablePlan
from heta_core.data.tables.table import Table, convert_to_text

UNDECIDED = "undecided"
MAX_PREVIEW_LENGTH = 80
# A longer run of columns with the same description is printed as one line.
MAX_LISTED_RUN = 3


def _describe_unused(reason: str | None) -> str:
    return f"not used: {reason}" if reason else "not used"


def describe_column(entry: ColumnPlan) -> str:
    """Describe how a column is read.

    Args:
        entry: The column's entry in the plan.

    Returns:
        Its role with any details, such as "link to actor" or "not used: it is empty".
    """
    if entry.role == "ignore":
        return _describe_unused(entry.reason)
    description = entry.role or UNDECIDED
    if entry.node_type:
        description += f" to {entry.node_type}"
    details = [
        f"mask of the {entry.split_part} nodes" if entry.split_part else "",
        "decimal comma" if entry.decimal == "," else "",
        f"dates as {entry.date_format}" if entry.date_format else "",
        f"also {describe_column(entry.feature)}" if entry.feature else "",
        *(f"for {name}: {describe_column(other)}" for name, other in entry.by_node_type.items()),
    ]
    return ", ".join([description, *filter(None, details)])


def describe_table(entry: TablePlan) -> str:
    """Describe how a table is read.

    Args:
        entry: The table's entry in the plan.

    Returns:
        Its role with its types, such as "edges of writes, from author to paper".
    """
    if entry.role in (None, "ignore"):
        return _describe_unused(entry.reason) if entry.role else UNDECIDED
    if entry.role == "edges":
        description = f"edges of {entry.relation}" if entry.relation else "edges"
        source = f"from {entry.source_type}" if entry.source_type else ""
        target = f"to {entry.target_type}" if entry.target_type else ""
        details = [f"{source} {target}".strip(), "directed" if entry.directed else ""]
    else:
        nodes = f"{entry.node_type or ''} nodes".strip()
        templates = {"nodes": "{}", "attributes": "attributes of {}", "wide": "{} with their links"}
        description = templates[str(entry.role)].format(nodes)
        details = [f"the {entry.split_part} set" if entry.split_part else ""]
    details.append("no header" if entry.header_row == 0 else "")
    return ", ".join([description, *filter(None, details)])


def _format_columns(entry: TablePlan) -> list[str]:
    rows = []
    for description, run in groupby(
        entry.columns, lambda name: describe_column(entry.columns[name])
    ):
        names = list(run)
        if len(names) > MAX_LISTED_RUN and not description.startswith("not used"):
            names = [f"{names[0]} … {names[-1]} ({len(names):,} columns)"]
        rows += [(name, description) for name in names]
    width = min(max((len(name) for name, _ in rows), default=0), 40)
    return [f"  {name:<{width}}  {description}" for name, description in rows]


def _format_question(question: Question) -> list[str]:
    lines = [f"Question: {question.text}"]
    for label, settings in question.choices.items():
        options = [
            f"--{name.replace('_', '-')} "
            + shlex.quote(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
            for name, value in settings.items()
        ]
        lines.append(f"  {label}: {' '.join(options)}")
    return lines


def format_plan(plan: ImportPlan) -> str:
    """Format a plan as text, with the command-line options that answer its questions.

    Args:
        plan: The plan.

    Returns:
        A line for each table, column, unused file and question.
    """
    lines = [f"Import plan ({plan.format})"]
    for name, entry in plan.tables.items():
        lines += [f"{name}: {describe_table(entry)}", *_format_columns(entry)]
    lines += [
        f"{path}: {_describe_unused(file.reason) if file.role == 'ignore' else file.role}"
        for path, file in plan.files.items()
        if path not in plan.tables
    ]
    lines += [
        f"The relation {name}: {_describe_unused(reason)}"
        for name, reason in plan.unused_relations.items()
    ]
    if plan.implicit_types:
        lines.append(f"Nodes created from their ids: {', '.join(plan.implicit_types)}")
    if plan.classes:
        lines.append(f"Classes of {plan.target_type}: {', '.join(plan.classes)}")
    for question in plan.questions:
        lines += _format_question(question)
    return "\n".join(lines)


def preview_rows(table: Table, num_rows: int = 5, max_columns: int = 50) -> pd.DataFrame:
    """Return the first rows of a table as text.

    Args:
        table: The table.
        num_rows: The maximum number of rows.
        max_columns: The maximum number of columns, besides the table's matrices.

    Returns:
        The cells by row number, each cut at `MAX_PREVIEW_LENGTH`. A matrix shows its width.
    """
    rows = table.rows.iloc[:num_rows, :max_columns]
    columns = {
        name: convert_to_text(cells).str[:MAX_PREVIEW_LENGTH] for name, cells in rows.items()
    }
    widths = {name: f"{matrix.shape[1]:,} numbers" for name, matrix in table.matrices.items()}
    return pd.DataFrame(columns | widths, rows.index)
