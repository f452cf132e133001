"""Parsing of xlsx workbooks, in memory that depends on the filled cells and not on their extent."""

import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import openpyxl
import pandas as pd

from heta_core.data.archives import check_unpacked_size
from heta_core.data.limits import check_limit
from heta_core.data.read_errors import ReadError
from heta_core.data.read_options import TableOptions
from heta_core.data.tables.headers import (
    HEADER_SEARCH_ROWS,
    KEY_HEADER_SCORE,
    NO_HEADER_REASON,
    build_table,
    find_header_row,
    make_column_name,
    starts_with_data,
)
from heta_core.data.tables.table import Table

# Parsing a sheet's XML takes about this many times its size in memory.
XML_EXPANSION_FACTOR = 8
UNCACHED_FORMULA_REASON = (
    "its formulas have no stored results; open the workbook in a spreadsheet program and save it"
)
_NOTES_TITLE_PATTERN = re.compile(r"(?i)read\W?me|about|notes?|info|legend|cover|description")

Sheet = dict[int, dict[int, str]]
"""The text of each filled cell, by row number and zero-based column index."""


def _format_cell(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _iter_sheets(name: str, content: bytes, data_only: bool) -> Iterator[tuple[Any, Sheet]]:
    """Yield each worksheet with its filled cells: the stored results, or else the formulas."""
    row_count = 0
    cell_count = 0
    workbook = openpyxl.load_workbook(
        io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False
    )
    with closing(workbook):
        for worksheet in workbook.worksheets:
            # The declared extent would pad every row to the width of the widest.
            worksheet.reset_dimensions()
            sheet: Sheet = {}
            for row_number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
                if not values:
                    continue
                texts = {i: _format_cell(v) for i, v in enumerate(values) if v is not None}
                if cells := {index: text for index, text in texts.items() if text.strip()}:
                    sheet[row_number] = cells
                row_count += 1
                cell_count += len(values)
                check_limit("rows", row_count, name)
                check_limit("cells", cell_count, name)
            yield worksheet, sheet


def _detect_header_row(sheet: Sheet) -> int:
    row_numbers = list(islice(sheet, HEADER_SEARCH_ROWS))
    indices = sorted({index for number in row_numbers for index in sheet[number]})
    rows = [[sheet[number].get(index, "") for index in indices] for number in row_numbers]
    header_index, score = find_header_row(rows)
    is_headerless = score < KEY_HEADER_SCORE and header_index == 0 and starts_with_data(rows)
    return 0 if is_headerless else row_numbers[header_index]


def _build_sheet_table(
    name: str, stem: str, sheet: Sheet, formula_counts: Counter[int], header_row: int | None
) -> Table:
    """Build a sheet's table. `formula_counts` has each column's formulas without a result."""
    header_row = _detect_header_row(sheet) if header_row is None else header_row
    body = {header_row: sheet.get(header_row, {})} if header_row else {}
    body |= {number: cells for number, cells in sheet.items() if number > header_row}
    filled_indices = {index for cells in body.values() for index in cells}
    header = next(iter(body.values()))
    indices = sorted({*header, min(filled_indices, default=0)})
    check_limit("cells", len(body) * len(indices), name)
    grid = {index: [cells.get(index, "") for cells in body.values()] for index in indices}
    leading_count = sum(number < header_row for number in sheet)
    table = build_table(
        name, stem, pd.DataFrame(grid, list(body), dtype=str), header_row, leading_count
    )
    unused_columns = dict(table.unused_columns) | dict.fromkeys(
        map(make_column_name, sorted(filled_indices.difference(indices))), NO_HEADER_REASON
    )
    notes = []
    for index, count in formula_counts.items():
        column = header.get(index, "").strip() if header_row else ""
        column = column or make_column_name(index)
        if column not in table.rows or (table.rows[column] == "").all():
            unused_columns[column] = UNCACHED_FORMULA_REASON
        else:
            notes.append(
                f"{name}: {column!r} has {count:,} empty cells: {UNCACHED_FORMULA_REASON}."
            )
    return replace(table, unused_columns=unused_columns, notes=tuple(notes))


def _count_uncached_formulas(values: Sheet, formulas: Sheet) -> Counter[int]:
    """Count the formulas of each column in which no formula has a stored result."""
    counts: Counter[int] = Counter()
    cached_indices = set()
    for row_number, cells in formulas.items():
        for index, text in cells.items():
            value = values.get(row_number, {}).get(index)
            if value is None:
                counts[index] += 1
            elif value != text:
                cached_indices.add(index)
    return Counter({index: counts[index] for index in counts if index not in cached_indices})


def parse_workbook(
    name: str, stem: str, content: bytes, table_options: Mapping[str, TableOptions]
) -> list[Table]:
    """Parse each non-empty sheet of an xlsx workbook as a table of text cells.

    Args:
        name: The file's name. With several sheets, a table is called "name (sheet)".
        stem: The file's stem, which names the type or relation of its only sheet of data.
        content: The file's bytes.
        table_options: The header row of each table, by name. Others are detected.

    Returns:
        The tables. A hidden sheet has an `unused_reason`, and a malformed one a `parse_error`.

    Raises:
        DataError: If the workbook exceeds a size limit.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        check_unpacked_size(name, (XML_EXPANSION_FACTOR * member.file_size for member in members))
        has_formulas = any(
            re.search(rb"<(\w+:)?f[ >]", archive.read(member))
            for member in members
            if "worksheets/" in member.filename
        )
    # openpyxl warns of styles and extensions that it would drop on saving.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = [item for item in _iter_sheets(name, content, data_only=True) if item[1]]
        formula_sheets = _iter_sheets(name, content, data_only=False) if has_formulas else ()
        formulas = {worksheet.title: sheet for worksheet, sheet in formula_sheets}
    tables: list[Table] = []
    data_indices = []
    for worksheet, sheet in sheets:
        title = worksheet.title
        table_name = f"{name} ({title})" if len(sheets) > 1 else name
        header_row = table_options.get(table_name, TableOptions()).header_row
        formula_counts = _count_uncached_formulas(sheet, formulas.get(title, {}))
        try:
            table = _build_sheet_table(table_name, title, sheet, formula_counts, header_row)
        except ReadError as error:
            table = Table(table_name, title, pd.DataFrame(), parse_error=error)
        if worksheet.sheet_state != "visible":
            table = replace(table, unused_reason="the sheet is hidden")
        elif len(sheets) == 1 or not _NOTES_TITLE_PATTERN.fullmatch(title):
            data_indices.append(len(tables))
        tables.append(table)
    has_only_notes_beside = len(data_indices) == 1 and not any(
        find_header_row([table.column_names])[1] > KEY_HEADER_SCORE and not table.unused_reason
        for index, table in enumerate(tables)
        if index != data_indices[0]
    )
    if has_only_notes_beside:
        tables[data_indices[0]] = replace(tables[data_indices[0]], stem=stem)
    return tables
