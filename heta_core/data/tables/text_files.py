"""Parsing of delimited text, with detection of its delimiter, header and quoting."""

import csv
import io
import re
from dataclasses import replace
from itertools import islice, takewhile

import pandas as pd

from heta_core.data.limits import check_limit
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import TableOptions
from heta_core.data.tables.headers import (
    HEADER_SEARCH_ROWS,
    KEY_HEADER_SCORE,
    build_table,
    find_full_width_row,
    find_header_row,
    starts_with_data,
)
from heta_core.data.tables.table import Table

DELIMITERS = ",;\t|"
SAMPLE_LENGTH = 2**22
# An empty line or a comment, but not a spreadsheet error such as #N/A or #DIV/0!.
_COMMENT_PATTERN = re.compile(r"\s*$|%|#(?!N/A|[A-Z/0]+[!?])")


def decode_text(name: str, content: bytes, encoding: str | None = None) -> str:
    """Decode a text file.

    Args:
        name: The file's name, for the error message.
        content: The file's bytes.
        encoding: The encoding of the files that are not plain ASCII, or None for UTF-8.

    Returns:
        The text, without a byte-order mark.

    Raises:
        DataError: If `content` is not text in that encoding.
    """
    is_ascii = content.isascii() and b"\0" not in content
    try:
        text = content.decode("utf-8" if is_ascii else encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        raise ReadError(
            f"{name} is not {encoding or 'UTF-8'} text. Set encoding to the file's, such as cp1252 "
            "or utf-16, or save it as “CSV UTF-8”.",
            Location("encoding", name),
        ) from None
    if (index := text.find("\0")) >= 0:
        raise ReadError(
            f"{name}, line {text.count('\n', 0, index) + 1}: there is a NUL character. Remove it "
            "or, if the file is UTF-16, set encoding to utf-16-le.",
            Location("encoding", name),
        )
    return text


def _sample_rows(name: str, text: str, delimiter: str) -> list[list[str]]:
    """Parse the leading rows, or return none if the `csv` module rejects them."""
    lines = io.StringIO(text[:SAMPLE_LENGTH], newline="")
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    try:
        rows = list(islice(reader, HEADER_SEARCH_ROWS))
    except csv.Error:
        return []
    check_limit("columns", max(map(len, rows), default=0), name)
    return rows


def _count_comment_lines(text: str) -> int:
    """Count the leading lines that are empty or comments."""
    lines = io.StringIO(text[:SAMPLE_LENGTH], newline="")
    return sum(1 for _ in takewhile(_COMMENT_PATTERN.match, lines))


def _skip_lines(text: str, line_count: int) -> str:
    return re.split(r"\r\n|\r|\n", text, maxsplit=line_count)[-1] if line_count else text


def _count_title_lines(name: str, text: str, delimiter: str) -> int:
    """Count the comments and narrower lines that precede a table without a header."""
    comment_count = _count_comment_lines(text)
    rows = _sample_rows(name, _skip_lines(text[:SAMPLE_LENGTH], comment_count), delimiter)
    return comment_count + find_full_width_row(rows)


def _detect_layout(name: str, text: str, delimiters: str) -> tuple[str, int]:
    """Return the delimiter, and the number of the header's row or 0 if there is no header."""

    def choose_delimiter(sample: str) -> tuple[str, int, int, list[list[str]]]:
        candidates: list[tuple[str, int, int, list[list[str]]]] = []
        for delimiter in delimiters:
            rows = _sample_rows(name, sample, delimiter)
            # Spaces also occur within cells, so they delimit only a regular table, and last.
            is_excluded = (
                delimiter == " "
                and len(delimiters) > 1
                and (
                    len({len(row) for row in rows if row}) > 1
                    or any(score for _, _, score, _ in candidates)
                )
            )
            if rows and not is_excluded:
                candidates.append((delimiter, *find_header_row(rows), rows))
        if not candidates:
            raise ReadError(f"{name} is empty, or is not a table.", Location("tables", name))
        return max(candidates, key=lambda candidate: candidate[2])

    delimiter, header_index, score, rows = choose_delimiter(text)
    comment_count = _count_comment_lines(text)
    # A header within the comments may have another delimiter than the rows.
    is_comment = header_index < comment_count and len(rows[-1]) < len(rows[header_index])
    if score > KEY_HEADER_SCORE and not is_comment:
        return delimiter, header_index + 1
    if comment_count and (body := _skip_lines(text[:SAMPLE_LENGTH], comment_count)).strip():
        body_delimiter, body_index, body_score, body_rows = choose_delimiter(body)
        if body_score > KEY_HEADER_SCORE:
            return body_delimiter, comment_count + body_index + 1
        if starts_with_data(body_rows):
            return body_delimiter, 0
    return delimiter, 0 if starts_with_data(rows[header_index:]) else header_index + 1


def _parse_cells(content: bytes, delimiter: str, skipped_count: int, quoted: bool) -> pd.DataFrame:
    cells = pd.read_csv(
        io.BytesIO(content),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        skiprows=skipped_count,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return cells.set_axis(cells.index + skipped_count + 1)


def _has_stray_quote(text: str, delimiter: str) -> bool:
    """Return whether a cell opens a quote that its line does not close, yet each line is a row."""
    escaped = re.escape(delimiter)
    if '"' not in text or not re.search(rf'(?m)(?:^|{escaped}) *"(?:[^"\n]|"")*+$', text):
        return False
    return len({line.count(delimiter) for line in text.split("\n") if line.strip()}) == 1


def _check_quoted_lines(table: Table) -> None:
    """Raise `DataError` if a quoted cell spans lines that each have the fields of a whole row."""
    escaped = re.escape(table.delimiter)
    field = f"[^{escaped}\n]*"
    width = table.rows.shape[1]
    for column, cells in table.rows.items():
        for row, cell in cells[cells.str.contains("\n", regex=False)].items():
            inner_lines = cell.split("\n")[1:-1]
            has_rows = len(inner_lines) >= (1 if table.delimiter == "\t" else 3) and all(
                re.fullmatch(f"{field}(?:{escaped}{field}){{{width - 1}}}", line)
                for line in inner_lines
            )
            if has_rows:
                raise table.make_row_error(
                    row,
                    f"a quotation mark in {column!r} is closed only {len(inner_lines) + 1} lines "
                    "later. Correct it, or set the table's entry quoted to true or false.",
                    setting="tables",
                )


def parse_delimited_text(
    name: str, stem: str, text: str, options: TableOptions, allows_spaces: bool
) -> Table:
    """Parse delimited text as a table of text cells.

    Args:
        name: The table's name.
        stem: The name from which its node type or relation is inferred.
        text: The decoded file.
        options: The delimiter, header row and quoting. Those that are None are detected.
        allows_spaces: Whether spaces may be detected as the delimiter.

    Returns:
        The table, with the delimiter, header row and quoting that were used.

    Raises:
        DataError: If the text is empty or malformed, or has too many columns.
    """
    if text.startswith("```"):
        # A Markdown code block. Header detection skips the opening fence; remove the closing one.
        text = text.rstrip().removesuffix("```")
    if not text.strip():
        raise ReadError(f"{name} is empty, or is not a table.", Location("tables", name))
    delimiters = options.delimiter or (f"{DELIMITERS} " if allows_spaces else DELIMITERS)
    delimiter, header_row = _detect_layout(name, text, delimiters)
    header_row = header_row if options.header_row is None else options.header_row
    skipped_count = header_row - 1 if header_row else _count_title_lines(name, text, delimiter)
    quoted = options.quoted
    if quoted is None:
        quoted = not _has_stray_quote(_skip_lines(text, skipped_count), delimiter)
    try:
        cells = _parse_cells(text.encode(), delimiter, skipped_count, quoted)
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise ReadError(
            f"{name}: {cause}. A cell that contains {delimiter!r} needs quotes, and each "
            "column needs a header.",
            Location("tables", name),
        ) from None
    leading_lines = islice(io.StringIO(text[:SAMPLE_LENGTH], newline=""), skipped_count)
    leading_count = sum(bool(line.strip(f'{delimiter}" \r\n')) for line in leading_lines)
    table = replace(
        build_table(name, stem, cells, header_row, leading_count),
        delimiter=delimiter,
        quoted=None if quoted else False,
    )
    if options.quoted is None and '"' in text and text.count("\n") > skipped_count + len(cells):
        _check_quoted_lines(table)
    return table
