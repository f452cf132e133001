"""Detection of a table's header row, and construction of a `Table` from a grid of text cells."""

import re
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.cell_values import matches_all_cells
from heta_core.data.tables.names import ALL_ALIASES, ROLE_ALIASES, make_alias_key
from heta_core.data.tables.table import Table

# The header is searched for in this many leading rows, since a title and notes may precede it.
HEADER_SEARCH_ROWS = 30
KEY_HEADER_SCORE = 10**7
NO_HEADER_REASON = "it has no header"

Rows = Sequence[Sequence[str]]


def _has_key_columns(cells: Sequence[str]) -> bool:
    """Return whether a row names an id column, or a source and a target column."""
    keys = set(map(make_alias_key, cells))
    has_id, has_source, has_target = (
        not keys.isdisjoint(ROLE_ALIASES[role]) for role in ("id", "source", "target")
    )
    return has_id or (has_source and has_target)


def find_full_width_row(rows: Rows) -> int:
    """Find the first row that has about as many filled cells as the widest, and so is no title.

    Args:
        rows: The leading rows of a file or sheet.

    Returns:
        The row's index.
    """
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    max_count = max(counts, default=0)
    min_count = max_count - 1 if max_count > 3 else max_count
    for index, (count, row) in enumerate(zip(counts, rows, strict=True)):
        # pandas writes an empty header for its index, so a leading empty cell counts as filled.
        has_index = (count > 1 or (count, len(row)) == (1, 2)) and not row[0].strip()
        if count + has_index >= min_count:
            return index
    return 0


def find_header_row(rows: Rows) -> tuple[int, int]:
    """Find the first row that names key columns, or else the first row of full width.

    Args:
        rows: The leading rows of a file or sheet.

    Returns:
        The row's index, and a score for comparing delimiters: 0 for a single unnamed column, and
        above `KEY_HEADER_SCORE` if the row names key columns.
    """
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    for index, cells in enumerate(filled):
        if _has_key_columns(cells):
            # Below a row of similar width, this row is data: Indonesia's country code is "ID".
            is_data = (
                index > 0
                and len(rows[index - 1]) == len(rows[index])
                and len(filled[index - 1]) >= max(len(cells) - 1, 2)
            )
            if not is_data:
                return index, KEY_HEADER_SCORE + len(cells)
            break
    index = find_full_width_row(rows)
    max_width = max(map(len, filled), default=0)
    same_width_count = sum(len(row) == len(rows[index]) for row in rows[index:])
    return index, round(10 * max_width * same_width_count / len(rows)) if max_width > 1 else 0


def starts_with_data(rows: Rows) -> bool:
    """Return whether the first row resembles the rows below it, so that there is no header.

    Args:
        rows: The leading rows of a file or sheet, without comment lines.

    Returns:
        True if its first cell is a number or a code like those below, or its cells recur below.
    """
    rows = [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]
    if not rows or not ALL_ALIASES.isdisjoint(map(make_alias_key, rows[0][:2])):
        return False
    first_row = rows[0]
    other_rows = [row for row in rows[1:] if row != first_row]
    shape, *other_shapes = (
        re.sub(r"-?\d[\d.]*(e[-+]?\d+)?", "0", row[0]) for row in [first_row, *other_rows]
    )
    if "0" in shape and 2 * other_shapes.count(shape) >= len(other_shapes):
        return True
    if len(first_row) > 3 or not all(first_row):
        return False
    other_cells = {cell for row in other_rows for cell in row}
    return not other_cells.isdisjoint(first_row) and ALL_ALIASES.isdisjoint(
        map(make_alias_key, first_row)
    )


def normalize_text(cells: pd.Series) -> pd.Series:
    """Apply Unicode NFC normalization, replace no-break spaces, and strip whitespace.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        The normalized cells.
    """
    if not compute.any(compute.match_substring_regex(pa.array(cells.array), "[^!-~]")).as_py():
        return cells
    if not cells.str.isascii().all():
        cells = cells.str.normalize("NFC").str.replace("[\u00a0\u202f]", " ", regex=True)
    return cells.str.strip()


def _drop_matching_rows(rows: pd.DataFrame, values: Sequence[str]) -> pd.DataFrame:
    """Drop the rows equal to `values`, comparing column by column so as to exit early."""
    candidates = rows.index
    for column_index, value in enumerate(values):
        candidates = candidates[(rows.iloc[:, column_index] == value).loc[candidates]]
        if candidates.empty:
            return rows
    return rows.drop(candidates)


def _restore_integers(cells: pd.Series) -> pd.Series:
    """Write a column of integers in scientific notation, as from `numpy.savetxt`, as integers."""
    if cells.empty or not matches_all_cells(cells, r"-?\d+(\.\d+)?[eE][-+]?\d+"):
        return cells
    values = cells.astype(float)
    is_integral = ((values == values.round()) & (values.abs() < 2**53)).all()
    return values.astype(int).astype(str) if is_integral else cells


def make_column_name(column_index: int) -> str:
    """Name a column that has no header.

    Args:
        column_index: The column's zero-based index.

    Returns:
        A name such as "column 1".
    """
    return f"column {column_index + 1}"


def build_table(
    name: str, stem: str, cells: pd.DataFrame, header_row: int, leading_row_count: int
) -> Table:
    """Build a table from a grid of text, without its empty rows and empty unnamed columns.

    Args:
        name: The table's name.
        stem: The name from which its node type or relation is inferred.
        cells: The header, if any, and the rows below it, by row number and column index.
        header_row: The number of the header's row, or 0 if there is no header.
        leading_row_count: The number of non-empty rows that precede `cells`.

    Returns:
        The table.

    Raises:
        DataError: If two columns have the same name.
    """
    cells = cells.fillna("").apply(normalize_text)
    header = cells.iloc[0] if header_row else pd.Series("", cells.columns)
    rows = _drop_matching_rows(cells.iloc[1:] if header_row else cells, [""] * len(header))
    is_named = (header != "") & ~header.str.fullmatch(r"Unnamed: \d+")
    unnamed = {
        index: make_column_name(index)
        for index in header.index[~is_named]
        if (rows[index] != "").any()
    }
    row_count = len(rows)
    # Repeated header rows come from concatenated files.
    rows = _drop_matching_rows(rows, list(header)) if header_row else rows.apply(_restore_integers)
    names = dict(sorted((header[is_named].to_dict() | unnamed).items()))
    # Both endpoint columns may have one name, as may a node and an edge property in Neo4j's APOC.
    if len(names) == 2 or {"_start", "_end"} <= set(names.values()):
        is_repeated = pd.Series(names).duplicated()
        names = {
            index: f"{text} (2)" if is_repeated[index] else text for index, text in names.items()
        }
    rows = rows[list(names)].set_axis(list(names.values()), axis=1)
    if len(duplicates := rows.columns[rows.columns.duplicated()]):
        raise ReadError(
            f"{name} has two columns called {duplicates[0]!r}.", Location("tables", name)
        )
    has_index = header_row and unnamed and min(unnamed) == min(names)
    index_column = unnamed.pop(min(unnamed)) if has_index else None
    skipped_rows = {
        "they precede the table": leading_row_count,
        "they repeat the header": row_count - len(rows),
    }
    return Table(
        name,
        stem,
        rows,
        header_row=header_row,
        index_column=index_column,
        skipped_rows={reason: count for reason, count in skipped_rows.items() if count},
        unused_columns=dict.fromkeys(unnamed.values(), NO_HEADER_REASON) if header_row else {},
    )
