"""Parsing of cells as numbers, dates, vectors, lists, booleans and split names."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from heta_core.data.tables.missing_values import MISSING_NUMBER_MARKERS, MISSING_SPLIT_MARKERS

THOUSANDS_SEPARATORS = {".": ",", ",": "."}
"""The thousands separator that goes with each decimal mark."""
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")
INTEGER_PATTERN = r"-?\d{1,15}"
PLAIN_NUMBER_PATTERN = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
SPLIT_PART_BY_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_VALUES = SPLIT_PART_BY_WORD | dict.fromkeys(MISSING_SPLIT_MARKERS, "")
_BOOLEAN_VALUES = {
    **dict.fromkeys(("1", "true", "yes", "t", "y", "x"), 1.0),
    **dict.fromkeys(("0", "false", "no", "f", "n", "", "nan"), 0.0),
}
_FULLWIDTH_TO_ASCII = {code + 0xFEE0: code for code in b"0123456789.,-"} | {ord("−"): ord("-")}
_VECTOR_PUNCTUATION_TO_SPACES = str.maketrans(",;|[](){}", " " * 9)


def matches_all_cells(cells: pd.Series, pattern: str) -> bool:
    """Return whether every cell fully matches a pattern. This is fast even for very wide tables.

    Args:
        cells: Text cells, shape [num_rows].
        pattern: An RE2 regular expression.

    Returns:
        True if there is at least one cell, and all match.
    """
    matches = compute.match_substring_regex(pa.array(cells.array), f"^(?:{pattern})$")
    return bool(compute.all(matches).as_py())


def compute_membership_mask(cells: pd.Series, values: pd.Series | pd.Index) -> np.ndarray:
    """Test which cells are among many values. `Series.isin` converts each value in Python.

    Args:
        cells: Text cells, shape [num_rows].
        values: Text values.

    Returns:
        A boolean mask of shape [num_rows].
    """
    cell_array, value_array = (pa.array(item.array, pa.large_string()) for item in (cells, values))
    return np.asarray(compute.is_in(cell_array, value_array))


def strip_zero_decimals(cells: pd.Series) -> pd.Series:
    """Write 12.0 as 12, which undoes a spreadsheet's or pandas' conversion of integers to floats.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        The cells without a fractional part of zeros.
    """
    return cells.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def drop_missing_numbers(cells: pd.Series) -> pd.Series:
    """Drop the cells that are empty or mark a missing number, such as "n/a".

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        The other cells, with their index.
    """
    return cells[~cells.str.lower().isin(MISSING_NUMBER_MARKERS)]


def strip_number_formatting(cells: pd.Series) -> pd.Series:
    """Remove currency signs, percent signs and digit-group spaces, and convert (1) to -1.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        The cells, in ASCII digits.
    """
    if not cells.str.isascii().all():
        cells = cells.str.translate(_FULLWIDTH_TO_ASCII)
    cells = cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace("[ \u00a0\u202f'’](\\d{3})", r"\1", regex=True)
    return cells.str.replace("[ \u00a0]*[$€£¥][ \u00a0]*|[ \u00a0]*%$", "", regex=True)


def match_number_format(cells: pd.Series, decimal: str) -> pd.Series:
    """Test which cells are valid numbers with a decimal mark.

    Args:
        cells: The result of `strip_number_formatting`, shape [num_rows].
        decimal: "." or ",".

    Returns:
        A boolean mask of shape [num_rows].
    """
    thousands = THOUSANDS_SEPARATORS[decimal]
    integer_pattern = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}|\d+"
    return cells.str.fullmatch(
        rf"[-+]?(?:(?:{integer_pattern})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    )


def parse_plain_numbers(cells: pd.Series, decimal: str) -> np.ndarray | None:
    """Parse a column without missing or formatted numbers: the fast path for very wide tables.

    Args:
        cells: Text cells, shape [num_rows].
        decimal: "." or ",".

    Returns:
        Float64 values of shape [num_rows], or None if the column needs `parse_numbers`.
    """
    if not matches_all_cells(cells, PLAIN_NUMBER_PATTERN if decimal == "." else INTEGER_PATTERN):
        return None
    return pa.array(cells.array).cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Parse formatted numbers. Percentages are divided by 100.

    Args:
        cells: Text cells, shape [num_rows].
        decimal: "." or ",".

    Returns:
        Floats of shape [num_rows], with NaN for each cell that is not a number.
    """
    digits = strip_number_formatting(cells)
    digits = digits.where(match_number_format(digits, decimal), "nan")
    values = digits.str.replace(THOUSANDS_SEPARATORS[decimal], "").str.replace(decimal, ".")
    return values.astype(float) / np.where(cells.str.endswith("%"), 100, 1)


def parse_dates(cells: pd.Series, date_format: str) -> pd.Series:
    """Parse dates as days since `SPREADSHEET_EPOCH`.

    Args:
        cells: Text cells, shape [num_rows].
        date_format: A `strptime` format, or "ISO8601".

    Returns:
        Floats of shape [num_rows], with NaN for each cell that is not a date in this format.
    """
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return (dates - SPREADSHEET_EPOCH) / pd.Timedelta(days=1)


def parse_vector(cell: object) -> np.ndarray:
    """Parse a list of numbers, or its text.

    Args:
        cell: An array-like, text such as "[1, 2]" or "1;2", or a missing value.

    Returns:
        Float64 values of shape [length]; empty for a missing value.

    Raises:
        ValueError: If an element is not a number.
    """
    if isinstance(cell, str):
        is_missing = len(cell) < 5 and cell.lower() in MISSING_NUMBER_MARKERS
        text = cell.removeprefix("tensor").removeprefix("array")
        cell = [] if is_missing else text.translate(_VECTOR_PUNCTUATION_TO_SPACES).split()
    values = np.asarray(cell, float)
    return values.ravel() if values.ndim else np.zeros(0)


def split_list_cells(cells: pd.Series, separator: str) -> pd.Series:
    """Split list-valued cells into their non-empty items.

    Args:
        cells: Text cells, shape [num_rows].
        separator: The string between the items of a cell.

    Returns:
        One entry per item, with the index label of its cell.
    """
    items = cells.str.split(separator, regex=False).explode().astype(str).str.strip()
    return items[items != ""]


def parse_booleans(cells: pd.Series) -> pd.Series:
    """Parse cells such as 1, 0.0, "True" or "no". An empty cell is false.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        1.0 or 0.0 for each cell, and NaN for a cell that is not a boolean.
    """
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = strip_zero_decimals(pd.Series(distinct, dtype=str)).str.lower().map(_BOOLEAN_VALUES)
    return pd.Series(values.to_numpy(float)[codes], cells.index)


def parse_split_parts(cells: pd.Series) -> pd.Series:
    """Parse the names of the parts of a split.

    Args:
        cells: Text cells, shape [num_rows].

    Returns:
        "train", "val" or "test" for each cell; "" for a missing value; NaN for any other text.
    """
    return cells.str.lower().map(_SPLIT_VALUES)
