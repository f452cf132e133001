"""Inference of the columns that hold node ids, from their names."""

import re
from collections.abc import Collection

import pandas as pd

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.type_names import (
    extract_type_name,
    find_column_node_type,
    is_attribute_stem,
    is_key_column_name,
    strip_generic_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES
from heta_core.data.tables.cell_values import (
    PLAIN_NUMBER_PATTERN,
    compute_membership_mask,
    matches_all_cells,
    strip_zero_decimals,
)
from heta_core.data.tables.names import ALL_ALIASES, make_alias_key, normalize_name
from heta_core.data.tables.table import Table

INTEGRAL_PATTERN = r"-?[0-9]+(?:\.0+)?"
# An edge table has few columns, so only this many are examined by content.
MAX_EXAMINED_COLUMNS = 20


def has_integers(cells: pd.Series) -> bool:
    """Return whether all cells are integers, which are often the ids of several types.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        True if there is a cell, and each is an integer such as 12 or 12.0.
    """
    return matches_all_cells(cells, INTEGRAL_PATTERN)


def can_be_ids(cells: pd.Series) -> bool:
    """Return whether a column could hold ids.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        False if a cell is empty, or the cells are fractional numbers.
    """
    is_numeric = matches_all_cells(cells, PLAIN_NUMBER_PATTERN)
    return bool((cells != "").all()) and (has_integers(cells) or not is_numeric)


def compute_known_fraction(cells: pd.Series, node_ids: pd.Series | pd.Index) -> float:
    """Compute the fraction of the cells that are among some node ids.

    Args:
        cells: Text cells, shape [num_rows].
        node_ids: Text ids.

    Returns:
        The fraction; 0 without cells.
    """
    is_known = compute_membership_mask(cells, node_ids)
    is_known = is_known | compute_membership_mask(strip_zero_decimals(cells), node_ids)
    return float(is_known.mean()) if len(cells) else 0


def is_named_as_type(draft: Draft, table: Table) -> bool:
    """Return whether another table refers to a table's nodes, as `class_id` does to classes.csv.

    Args:
        draft: The plan so far.
        table: The table.

    Returns:
        True if another table has a key column that is named after this one.
    """
    return any(
        is_key_column_name(column)
        and make_alias_key(column) not in ALL_ALIASES
        and find_column_node_type(column, [table.stem])
        for other in draft.source.tables
        if other is not table and draft.get_entry(other).role != "ignore"
        for column in other.rows.columns[:MAX_EXAMINED_COLUMNS]
    )


def find_id_column(draft: Draft, table: Table) -> str | None:
    """Find the column that holds a table's own node ids.

    An assigned role or a usual name takes precedence. Otherwise the column is named after the file:
    `paper_id` in papers.csv, or `paper` if it is the first column.

    Args:
        draft: The plan so far.
        table: The table.

    Returns:
        The column name, or None.
    """
    if column := draft.find_column(table, "id"):
        return column
    subject = draft.get_entry(table).node_type or strip_generic_words(table.stem)
    columns = draft.list_undecided_columns(table)
    candidates = (
        column
        for index, column in enumerate(columns)
        if subject
        and (index == 0 or normalize_name(column).endswith("id"))
        and find_column_node_type(column, [subject])
    )
    if column := next(candidates, None):
        return column
    has_keys = draft.find_column(table, "source") or any(
        normalize_name(column).endswith("id") for column in columns
    )
    if table.index_column is None or has_keys:
        return None
    has_row_numbers = has_integers(table.get_column_text(table.index_column))
    is_id = (
        draft.find_column(table, "label") or not has_row_numbers or is_named_as_type(draft, table)
    )
    return table.index_column if is_id else None


def list_typed_columns(draft: Draft, table: Table, node_types: Collection[str]) -> list[str]:
    """List the undecided columns that are named after a node type, such as `paper_id`.

    Args:
        draft: The plan so far.
        table: The table.
        node_types: The known node types.

    Returns:
        The column names, in table order.
    """
    columns = draft.list_undecided_columns(table)
    return [column for column in columns if find_column_node_type(column, node_types)]


def find_endpoint_columns(draft: Draft, table: Table, node_types: Collection[str]) -> list[str]:
    """Find the source and target columns of an edge table, by their usual names or their types.

    Args:
        draft: The plan so far.
        table: The table.
        node_types: The known node types.

    Returns:
        The source and target column names, or an empty list.
    """
    aliased = [column for role in ENDPOINT_ROLES if (column := draft.find_column(table, role))]
    if len(aliased) == 2:
        return aliased
    first_columns = draft.list_undecided_columns(table)[:2]
    if re.fullmatch(r"(\w*(?:id|node))[01]? \1[12]", " ".join(map(normalize_name, first_columns))):
        return first_columns
    typed = list_typed_columns(draft, table, node_types)
    return typed if len(typed) == 2 else []


def find_endpoint_type_column(draft: Draft, table: Table, column: str) -> str | None:
    """Find the column of node types that belongs to a column of ids: `x_type` for `x_id`.

    Args:
        draft: The plan so far.
        table: The edge table.
        column: Its source or target column.

    Returns:
        The column name, or None.
    """
    key = f"{normalize_name(column).removesuffix('id')}type"
    columns = draft.list_undecided_columns(table)[:MAX_EXAMINED_COLUMNS]
    return next((other for other in columns if normalize_name(other) == key != "type"), None)


def find_untyped_endpoint_columns(
    draft: Draft, table: Table, node_types: Collection[str]
) -> list[str]:
    """Find the source and target columns where one or both are of a type that no table lists.

    Args:
        draft: The plan so far.
        table: A table without an id column.
        node_types: The known node types.

    Returns:
        The two column names in table order, or an empty list.
    """
    columns = draft.list_undecided_columns(table)
    if len(columns) > MAX_EXAMINED_COLUMNS or draft.get_entry(table).list_columns("label", "name"):
        return []
    typed = list_typed_columns(draft, table, node_types)
    keys = [column for column in columns if column in typed or is_key_column_name(column)]
    if len(keys) == 2:
        has_labels = draft.find_column(table, "label") and table.rows[keys[0]].is_unique
        return [] if has_labels and is_attribute_stem(table.stem) else keys
    others = [
        column
        for column in columns
        if column not in keys and make_alias_key(column) not in ALL_ALIASES
    ]
    if len(keys) != 1 or not others or is_attribute_stem(table.stem):
        return []
    # One row per node is a table of attributes, unless it only pairs the node with a name.
    cells = table.get_column_text(others[0])
    is_named = not (has_integers(cells) and is_key_column_name(keys[0]))
    is_pair_of_names = len(columns) == 2 and not cells.is_unique and is_named
    has_repeated_keys = not table.get_column_text(keys[0]).is_unique
    if (has_repeated_keys or is_pair_of_names) and can_be_ids(cells):
        return [column for column in columns if column in (keys[0], others[0])]
    return []


def find_key_column(
    draft: Draft, table: Table, node_types: Collection[str]
) -> tuple[str, str] | None:
    """Find the one column, such as `paper_id` in years.csv, that names the nodes a table describes.

    Args:
        draft: The plan so far.
        table: A table without an id column or endpoint columns.
        node_types: The known node types.

    Returns:
        The column name and its node type, which may be a new one; or None.
    """
    typed = list_typed_columns(draft, table, node_types)
    if len(typed) == 1:
        return typed[0], str(find_column_node_type(typed[0], node_types))
    columns = draft.list_undecided_columns(table)
    keys = list(filter(is_key_column_name, columns))
    if not keys and len(columns) > 1 and is_attribute_stem(table.stem):
        ids = table.get_column_text(columns[0])
        keys = columns[:1] if ids.is_unique and can_be_ids(ids) else []
    if len(keys) == 1 and (node_type := extract_type_name(keys[0])):
        return keys[0], node_type
    return None
