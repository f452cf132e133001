"""Inference of the key columns of a table without a header, from its file name and its content."""

import re

import pandas as pd

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.key_columns import (
    can_be_ids,
    compute_known_fraction,
    find_id_column,
)
from heta_core.data.plan.infer.type_names import (
    find_node_types_in_name,
    is_attribute_stem,
    list_subject_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES
from heta_core.data.read_options import ColumnRole
from heta_core.data.tables.cell_values import PLAIN_NUMBER_PATTERN, matches_all_cells
from heta_core.data.tables.table import Table

LeadingRoles = tuple[ColumnRole, ...]
"""The roles of a table's first columns. Any further ones are left to later steps."""


def _has_names(cells: pd.Series) -> bool:
    """Return whether a column is text that mostly does not repeat."""
    return cells.nunique() > len(cells) / 2 and not matches_all_cells(cells, PLAIN_NUMBER_PATTERN)


def _is_triple_table(columns: list[pd.Series]) -> bool:
    """Return whether the rows are (head, relation, tail), as in knowledge graphs."""
    return (
        len(columns) == 3
        and not matches_all_cells(columns[1], PLAIN_NUMBER_PATTERN)
        and can_be_ids(columns[2])
        and columns[1].nunique() < min(columns[0].nunique(), columns[2].nunique())
    )


def _is_mentioned(draft: Draft, table: Table) -> bool:
    """Return whether another table's name shares a word that may be a node type."""
    words = list_subject_words(table.stem)
    return any(
        other is not table and find_node_types_in_name(other.stem, words)
        for other in draft.source.tables
    )


def _is_unrelated(draft: Draft, table: Table, columns: list[pd.Series]) -> bool:
    """Return whether tables with headers list the nodes, and `columns` name none of them."""
    node_ids = [
        other.get_column_text(column)
        for other in draft.list_tables(None, "nodes")
        if other.header_row != 0 and (column := find_id_column(draft, other))
    ]
    return bool(node_ids) and not any(
        compute_known_fraction(cells, pd.concat(node_ids)) > 0.5 for cells in columns
    )


def _infer_attribute_roles(stem: str, columns: list[pd.Series]) -> LeadingRoles:
    """Infer the roles in a file of labels, features, or the ids of one part of the split."""
    if re.search(r"(?i)label|class", stem):
        if len(columns) == 1:
            return ("label",)
        return (
            ("id", "label", "name") if columns[2:] and _has_names(columns[2]) else ("id", "label")
        )
    if not (can_be_ids(columns[0]) and columns[0].is_unique):
        return ()
    has_label = len(columns) == 2 and not re.search(r"(?i)feat|attr|embed|split|mask", stem)
    return ("id", "label") if has_label else ("id",)


def _infer_leading_roles(draft: Draft, table: Table, columns: list[pd.Series]) -> LeadingRoles:
    table_role = draft.get_entry(table).role
    is_key = can_be_ids(columns[0]) and columns[0].is_unique
    is_triple = _is_triple_table(columns)
    if table_role != "edges" and is_attribute_stem(table.stem) and (is_key or not is_triple):
        return _infer_attribute_roles(table.stem, columns)
    is_mentioned = _is_mentioned(draft, table)
    is_type_name = len(list_subject_words(table.stem)) == 1 and is_mentioned
    is_node_list = is_key and (is_type_name or "node" in table.stem.lower())
    if table_role in ("nodes", "attributes") or (table_role is None and is_node_list):
        if not is_key:
            return ()
        return ("id", "name") if len(columns) == 2 and _has_names(columns[1]) else ("id",)
    if table_role is None and not is_mentioned and _is_unrelated(draft, table, columns):
        return ()
    if is_triple:
        return ("source", "relation", "target")
    return ENDPOINT_ROLES if len(columns) > 1 and all(map(can_be_ids, columns[:2])) else ()


def assign_headerless_roles(draft: Draft, table: Table) -> None:
    """Assign the id, label, name or endpoint columns of a table without a header.

    Args:
        draft: The plan so far.
        table: A table without a header. One that has a key column is left as it is.
    """
    names = draft.list_undecided_columns(table)[:4]
    entry = draft.get_entry(table)
    if not names or entry.list_columns("id", *ENDPOINT_ROLES):
        return
    # The layout of Cora and CiteSeer: id, words and label in .content, and edges in .cites.
    if table.name.endswith(".content"):
        roles: LeadingRoles = ("id",)
        draft.assign_role(table, entry.find_column("label") or table.column_names[-1], "label")
    elif table.name.endswith(".cites"):
        roles = ENDPOINT_ROLES
        entry.relation = entry.relation or "cites"
    else:
        roles = _infer_leading_roles(draft, table, list(map(table.get_column_text, names)))
    for name, role in zip(names, roles, strict=False):
        draft.assign_role(table, name, role)
