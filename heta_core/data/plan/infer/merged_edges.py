"""Checks of a built graph for distinctions among edges that its plan merges away."""

import re

import numpy as np
import pandas as pd

from heta_core.data.plan.apply.graph import AppliedPlan
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.edge_roles import DIRECTION_PATTERN
from heta_core.data.read_options import ColumnRole
from heta_core.data.tables.cell_values import (
    matches_all_cells,
    parse_booleans,
    parse_split_parts,
)
from heta_core.data.tables.table import Table

MAX_DISTINCT_VALUES = 50
MIN_ROWS_PER_VALUE = 3
MAX_LISTED_VALUES = 5
_RELATION_NAME_PATTERN = re.compile(r"(?i)type|kind|predicate|(^|[\W_])rel(ation|$|[\W_])")
_CLASS_NAME_PATTERN = re.compile(r"(?i)label|class|sign|exist")


def _count_merged_values(table: Table, column: str, block_rows: list[np.ndarray]) -> pd.Series:
    """Count a column's values, if they are few and repeat, and some relation has several."""
    cells = table.get_column_text(column)
    counts = cells.value_counts()
    is_few = 1 < len(counts) <= min(MAX_DISTINCT_VALUES, len(cells) / MIN_ROWS_PER_VALUE)
    is_merged = is_few and any(cells.iloc[rows].nunique() > 1 for rows in block_rows)
    return counts if is_merged else counts[:0]


def _check_edge_column(draft: Draft, table: Table, column: str, counts: pd.Series) -> bool:
    """Split by, ask about or note a column whose values are merged. Return whether it is used."""
    entry = draft.get_entry(table)
    values = pd.Series(counts.index, dtype=str)
    listed = ", ".join(
        f"{value[:30] or 'empty'} ({count:,})"
        for value, count in counts[:MAX_LISTED_VALUES].items()
    )
    listed += ", …" if len(counts) > MAX_LISTED_VALUES else ""
    is_open = (table.name, column) not in draft.explicit_columns and not entry.find_column(
        "relation"
    )
    is_unnamed = entry.relation is None
    names_relations = _RELATION_NAME_PATTERN.search(column)
    is_text = not (
        matches_all_cells(values, rf"[-+\d.,:/ eE]*|{DIRECTION_PATTERN}")
        or parse_split_parts(values).notna().all()
    )
    if is_open and is_unnamed and is_text and names_relations:
        draft.assign_role(table, column, "relation")
        return True
    is_candidate = is_text or _CLASS_NAME_PATTERN.search(column) or table.header_row == 0
    is_declared = table.name in draft.source.declared_plan.tables and not is_unnamed
    is_direction = matches_all_cells(values, DIRECTION_PATTERN)
    if (
        is_open
        and not (is_declared or is_direction)
        and (names_relations or (is_unnamed and is_candidate))
    ):
        roles: dict[str, ColumnRole] = {"One relation per value": "relation"}
        if parse_booleans(values.mask(values == "-1", "0")).notna().all():
            roles["Only the rows marked true are edges"] = "edge_mask"
        roles["Ignore the column"] = "ignore"
        draft.ask_column_role(
            table,
            column,
            f"{column!r} has a few repeated values, which may tell relations apart: {listed}. "
            f"With the setting columns, give it one of the roles {', '.join(roles.values())}.",
            roles,
        )
        return True
    draft.add_note(
        f"{table.name}: edges count alike whatever their {column!r}: {listed}. To tell them "
        "apart, give that column the role relation."
    )
    return False


def check_merged_edges(draft: Draft, applied: AppliedPlan) -> bool:
    """Account for each unused edge column that has a few repeated values within one relation.

    Args:
        draft: The complete plan.
        applied: The result of applying it.

    Returns:
        Whether the plan changed, or has a new question.
    """
    changes = []
    for table in draft.list_tables("edges"):
        block_rows = [
            block.row_indices
            for block in applied.edge_blocks
            if block.table is table and block.row_indices is not None
        ]
        for column in draft.get_entry(table).list_columns("ignore"):
            is_scalar = column in table.rows and table.rows[column].dtype != object
            if is_scalar and len(counts := _count_merged_values(table, column, block_rows)):
                changes.append(_check_edge_column(draft, table, column, counts))
    return any(changes)


def note_rare_values(draft: Draft, applied: AppliedPlan) -> None:
    """Note each class or relation name that occurs once, and so may be a typing error.

    Args:
        draft: The complete plan.
        applied: The result of applying it.
    """
    graph = applied.graph
    class_sizes = np.bincount(graph.labels[graph.labels >= 0])
    if len(rare_classes := np.flatnonzero(class_sizes == 1)) and np.median(class_sizes) > 1:
        names = ", ".join(repr(graph.class_names[index]) for index in rare_classes)
        draft.add_note(f"Classes that only one node has: {names[:300]}.")
    for block in applied.edge_blocks:
        has_column = draft.get_entry(block.table).find_column("relation")
        if has_column and block.pairs.shape[1] == 1 and len(block.table.rows) >= 10:
            draft.add_note(
                f"{block.table.name}: only one edge has the relation {block.relation.name!r}."
            )
