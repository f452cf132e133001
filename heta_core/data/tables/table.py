"""The `Table` that every reader produces, and its construction from a DataFrame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from heta_core.data.read_errors import Location, ReadError

type Matrix = np.ndarray | sparse.csr_array


def convert_to_text(cells: pd.Series) -> pd.Series:
    """Return cells as text, with integral floats written as integers (12.0 as "12").

    Args:
        cells: Values of any dtype, shape [num_rows].

    Returns:
        Strings of shape [num_rows], with "" for missing values.
    """
    if isinstance(cells.dtype, pd.StringDtype):
        return cells
    text = cells.astype(str).fillna("")
    if cells.dtype.kind in "iu":
        return text
    return text.str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


@dataclass(frozen=True, eq=False)
class Table:
    """One input table, read from a file, a worksheet or an object in memory.

    Attributes:
        name: The table's name in the plan and in messages, usually its file name.
        stem: The file stem or sheet name, from which its node type or relation is inferred.
        rows: The cells, indexed by unique row numbers. An empty text cell is "".
        matrices: Dense or CSR features of shape [num_rows, num_features], by name. The plan treats
            each as one more column, with the role "vector" or "ignore".
        delimiter: The field delimiter of a text file; empty for other formats.
        header_row: The number of the header's row; 0 without a header; None if not applicable.
        quoted: False for a text file in which a quotation mark is an ordinary character.
        index_column: The unnamed first column that pandas and R write, if any.
        skipped_rows: The number of non-empty input rows that are not in `rows`, by reason.
        unused_columns: The reason why each column that the parser found unusable is unused.
        unused_reason: Why the parser found the whole table unusable, as for a hidden sheet.
        parse_error: Why the file or sheet could not be parsed. `rows` is then empty.
        notes: The parser's messages.
    """

    name: str
    stem: str
    rows: pd.DataFrame
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    delimiter: str = ""
    header_row: int | None = None
    quoted: bool | None = None
    index_column: str | None = None
    skipped_rows: Mapping[str, int] = field(default_factory=dict)
    unused_columns: Mapping[str, str] = field(default_factory=dict)
    unused_reason: str | None = None
    parse_error: ReadError | None = None
    notes: tuple[str, ...] = ()

    @property
    def column_names(self) -> list[str]:
        """The names of the columns of `rows`, followed by those of `matrices`."""
        return [*self.rows.columns, *self.matrices]

    @property
    def nbytes(self) -> int:
        """The approximate memory use in bytes."""
        matrix_bytes = sum(8 * matrix.size for matrix in self.matrices.values())
        return int(self.rows.memory_usage().sum()) + matrix_bytes

    @cached_property
    def column_arrays(self) -> dict[str, Any]:
        """The pandas array of each column of `rows`, which is far cheaper to get than a Series."""
        return {name: cells.array for name, cells in self.rows.items()}

    def get_column_text(self, column: str) -> pd.Series:
        """Return a column as `convert_to_text` writes it.

        Args:
            column: Name of the column.

        Returns:
            Strings of shape [num_rows], with "" for missing values.
        """
        return convert_to_text(self.rows[column])

    def make_row_error(
        self, row: object, message: str, column: str | None = None, setting: str | None = None
    ) -> ReadError:
        """Build an error that names this table and a row.

        Args:
            row: The row number.
            message: Description of the problem.
            column: The column that is concerned, if any.
            setting: The read setting that fixes it. Default: the column's or the table's entry.

        Returns:
            The error, for the caller to raise.
        """
        location = Location(setting or ("columns" if column else "tables"), self.name, column)
        return ReadError(f"{self.name}, row {row}: {message}", location)


def _join_string_sequence(cell: Any) -> Any:
    """Join a sequence of strings with "|", as in a CSV cell. Return other values unchanged."""
    is_string_sequence = isinstance(cell, list | tuple | np.ndarray) and all(
        isinstance(item, str) for item in cell
    )
    return ("|".join(cell) or None) if is_string_sequence else cell


def convert_dataframe_to_table(name: str, stem: str, rows: pd.DataFrame) -> Table:
    """Convert a DataFrame with typed columns to a table, preserving numbers and vectors.

    Args:
        name: The table's name in messages.
        stem: The name from which its node type or relation is inferred.
        rows: The data. Any index other than a plain range becomes a column.

    Returns:
        A table with rows numbered from 1, and with categorical and boolean columns as text.

    Raises:
        DataError: If two columns have the same name.
    """
    index_names = [level for level in rows.index.names if level is not None and level not in rows]
    index_column = None
    if rows.index.names == [None] and not isinstance(rows.index, pd.RangeIndex):
        index_column = "(index)"
        index_names = [index_column]
        rows = rows.rename_axis(index_column)
    rows = rows.reset_index(index_names).reset_index(drop=True).rename(columns=str)
    if len(duplicates := rows.columns[rows.columns.duplicated()]):
        raise ReadError(f"{name} has two columns called {duplicates[0]!r}.")
    for column in rows.columns[rows.dtypes == np.dtype(object)]:
        cells = rows[column]
        # Integers with missing values must not become floats, which round ids above 2**53.
        is_integer = pd.api.types.infer_dtype(cells) == "integer"
        rows[column] = (
            pd.array(cells.tolist())
            if is_integer
            else cells.map(_join_string_sequence).infer_objects()
        )
    for column in rows.select_dtypes(["string", "str", "category", "bool"]):
        rows[column] = rows[column].astype(str).fillna("").str.strip()
    return Table(name, stem, rows.set_axis(range(1, len(rows) + 1)), index_column=index_column)
