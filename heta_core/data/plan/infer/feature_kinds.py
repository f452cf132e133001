"""Inference of each feature column's kind and number format, from its content."""

import re
from functools import cache

import numpy as np
import pandas as pd

from heta_core.data.plan.apply.features import is_column_empty
from heta_core.data.plan.apply.node_columns import NodeColumn
from heta_core.data.plan.apply.nodes import NodeGroups
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.model import ColumnPlan
from heta_core.data.tables.cell_values import (
    INTEGER_PATTERN,
    PLAIN_NUMBER_PATTERN,
    THOUSANDS_SEPARATORS,
    drop_missing_numbers,
    match_number_format,
    matches_all_cells,
    parse_dates,
    parse_vector,
    strip_number_formatting,
)
from heta_core.data.tables.table import Table

# A column with at least this fraction of numeric cells is numeric; its other cells are errors.
MIN_NUMERIC_FRACTION = 0.8
# A text column with more distinct values than this is categorical only if its values repeat.
CATEGORY_COUNT_THRESHOLD = 20
VECTOR_SAMPLE_SIZE = 200
DATE_FORMATS = ("ISO8601", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y")
_DATE_PATTERN = r"\d{4}[-/]\d\d[-/]\d\d.*|\d\d?[./]\d\d?[./]\d{4}|\w+ \w+,? \d{4}"
# 1.234 is also 1234 with a thousands separator.
_AMBIGUOUS_DECIMAL_PATTERN = r"-?(\d+|[1-9]\d{0,2}\.\d{3})([eE].*)?"
_ELEMENT = r"(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?|nan|NaN)"
_BRACKETED_VECTOR_PATTERN = (
    rf"(?:tensor\(|array\()?\[+\s*{_ELEMENT}(?:[\s,;]+{_ELEMENT})*[\s,]*\]+\)?"
)
_DECIMAL_VECTOR_PATTERN = rf"[-+]?\d\.\d+(?:[eE][-+]?\d+)?(?:[\s,;|]+{_ELEMENT}){{2,}}"
_SEQUENCE_PATTERN = rf"[({{]?\s*{_ELEMENT}(?:[\s,;|]+{_ELEMENT})+[\s,;]*[)}}]?"


def _list_matching_decimals(digits: pd.Series, decimals: list[str]) -> list[str]:
    return [decimal for decimal in decimals if match_number_format(digits, decimal).all()]


def _detect_table_decimals(table: Table) -> set[str]:
    """Return the decimal marks that at least one column of `table` uses unambiguously."""
    detected = set()
    for _, cells in table.rows.select_dtypes("str").items():
        if cells.str.contains("[.,]").any():
            digits = strip_number_formatting(drop_missing_numbers(cells))
            if len(matching := _list_matching_decimals(digits, list(THOUSANDS_SEPARATORS))) == 1:
                detected.update(matching)
    return detected


def _is_numeric_sequence(sample: pd.Series, separator: str) -> bool:
    """Return whether cells such as "10.5, 2" or "0 1 0" are vectors, and not lists of codes."""
    if not matches_all_cells(sample, _SEQUENCE_PATTERN):
        return False
    try:
        vectors = [parse_vector(cell) for cell in sample]
    except ValueError:
        return False
    lengths = {len(vector) for vector in vectors}
    if any((vector != np.round(vector)).any() for vector in vectors):
        return len(lengths) == 1 or min(lengths) > 2
    has_repeats = any(len(np.unique(vector)) < len(vector) for vector in vectors)
    return len(lengths) == 1 and (has_repeats or separator not in sample.iloc[0])


def _infer_text_role(cells: pd.Series, separator: str) -> ColumnPlan:
    """Classify the non-empty cells of a non-numeric column as a list, category or text."""
    if cells.str.contains(separator, regex=False).mean() > 0.05:
        return ColumnPlan(role="list")
    distinct_count = cells.str.lower().nunique()
    mean_word_count = cells.str.count(r"\s+").mean() + 1
    has_repeats = distinct_count <= max(CATEGORY_COUNT_THRESHOLD, len(cells) / 2)
    return ColumnPlan(role="category" if has_repeats and mean_word_count < 4 else "text")


class _KindInference:
    """Infers the entries of feature columns. An undecided result has an open question."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.decimal = draft.options.decimal
        self.detect_table_decimals = cache(_detect_table_decimals)

    def infer_entry(self, column: NodeColumn) -> ColumnPlan:
        """Return the entry of a non-empty column that is undecided or has the role number."""
        is_number = column.encoding.role == "number"
        if column.is_matrix:
            return ColumnPlan(role="vector")
        if column.cells.dtype.kind in "iuf":
            return ColumnPlan(role="number")
        if column.cells.dtype == object and np.ndim(column.cells.dropna().iloc[0]) > 0:
            return ColumnPlan(role="number" if is_number else "vector")
        if matches_all_cells(column.text, INTEGER_PATTERN):
            return ColumnPlan(role="number")
        if (
            self.decimal != ","
            and matches_all_cells(column.text, PLAIN_NUMBER_PATTERN)
            and not matches_all_cells(column.text, _AMBIGUOUS_DECIMAL_PATTERN)
        ):
            return ColumnPlan(role="number", decimal=".")
        return self._infer_formatted_entry(column, is_number)

    def _infer_formatted_entry(self, column: NodeColumn, is_number: bool) -> ColumnPlan:
        cells = drop_missing_numbers(column.text)
        sample = cells.iloc[:VECTOR_SAMPLE_SIZE]
        vector_pattern = f"{_BRACKETED_VECTOR_PATTERN}|{_DECIMAL_VECTOR_PATTERN}"
        if not is_number and matches_all_cells(sample.iloc[:20], vector_pattern):
            return ColumnPlan(role="vector")
        if matches_all_cells(cells, _DATE_PATTERN) and (entry := self._infer_dates(column, cells)):
            return entry
        # No number is this long, and long cells are slow to match.
        digits = strip_number_formatting(cells.where(cells.str.len() < 100, "text"))
        decimals: list[str] = [self.decimal] if self.decimal else list(THOUSANDS_SEPARATORS)
        if matching := _list_matching_decimals(digits, decimals):
            return self._choose_decimal(column, digits, matching)
        if not is_number and _is_numeric_sequence(sample, self.draft.plan.separator):
            return ColumnPlan(role="vector")
        masks = pd.DataFrame(
            {decimal: match_number_format(digits, decimal) for decimal in decimals}
        )
        is_numeric = masks.any(axis=1) | digits.str.fullmatch(r"[-+]?inf(inity)?", flags=re.I)
        if is_number or is_numeric.mean() >= MIN_NUMERIC_FRACTION:
            return ColumnPlan(role="number", decimal=masks.sum().idxmax())
        return _infer_text_role(column.text[column.text != ""], self.draft.plan.separator)

    def _infer_dates(self, column: NodeColumn, cells: pd.Series) -> ColumnPlan | None:
        days_by_format = {
            date_format: days
            for date_format in DATE_FORMATS
            if (days := parse_dates(cells, date_format)).notna().all()
        }
        if not days_by_format:
            return None
        date_format, first_days = next(iter(days_by_format.items()))
        if all(days.equals(first_days) for days in days_by_format.values()):
            return ColumnPlan(role="number", date_format=date_format)
        self.draft.ask_question(
            column.make_error(
                cells.index[0],
                f"{cells.iloc[0]} in {column.name!r} could have the day or the month first. Write "
                "dates as 2024-01-31, or set the column's date_format in a saved plan.",
            ),
            {"Leave it out": {"columns": {f"{column.table.name}:{column.name}": "ignore"}}},
        )
        return ColumnPlan()

    def _choose_decimal(
        self, column: NodeColumn, digits: pd.Series, decimals: list[str]
    ) -> ColumnPlan:
        """Choose between the decimal marks that fit all cells, as both do for 1,234."""
        ambiguous = digits[digits.str.contains("[.,]")]
        if ambiguous.empty:
            return ColumnPlan(role="number")
        if len(decimals) > 1 and len(detected := self.detect_table_decimals(column.table)) == 1:
            decimals = list(detected)
        if len(decimals) == 1 or (column.table.delimiter != ";" and "." in ambiguous.iloc[0]):
            return ColumnPlan(role="number", decimal=decimals[0])  # type: ignore[arg-type]
        self.draft.ask_question(
            column.make_error(
                ambiguous.index[0],
                f"{ambiguous.iloc[0]} in {column.name!r} could have a decimal mark or a thousands "
                "separator. Set the decimal mark: decimal='.' or ','.",
                "decimal",
            ),
            {"Decimal point": {"decimal": "."}, "Decimal comma": {"decimal": ","}},
        )
        return ColumnPlan()


def infer_feature_kinds(draft: Draft, groups: NodeGroups) -> None:
    """Make each undecided column of the nodes a number, vector, list, category or text.

    Args:
        draft: The plan, in which all other columns have their roles.
        groups: The nodes of each type. A table of several types is examined for each.
    """
    inference = _KindInference(draft)
    results: dict[tuple[Table, str], dict[str, ColumnPlan]] = {}
    for node_type, group in groups.items():
        for column in group.list_columns(None, "number"):
            encoding = column.encoding
            has_format = (encoding.decimal and not draft.options.decimal) or encoding.date_format
            if encoding.role not in (None, "number") or has_format or encoding.by_node_type:
                continue
            entries = {} if is_column_empty(column) else {node_type: inference.infer_entry(column)}
            for selection, name in column.parts:
                results.setdefault((selection.table, name), {}).update(entries)
    for (table, name), entries in results.items():
        entry = next(iter(entries.values()), None) or ColumnPlan(
            role="ignore", reason="it is empty"
        )
        differing = {node_type: other for node_type, other in entries.items() if other != entry}
        entry = entry.model_copy(update={"by_node_type": differing})
        columns = draft.get_entry(table).columns
        if columns[name].feature:
            columns[name].feature = entry
        else:
            columns[name] = entry
