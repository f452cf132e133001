"""Parsing of the tab-separated files and of info.dat in the Heterogeneous Graph Benchmark."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.tables.text_files import decode_text
from heta_core.errors import DataError
from heta_core.progress import Progress

# Text is parsed in blocks of this many characters, because DBLP's is 127 MB of mostly zeros.
BLOCK_LENGTH = 2**23
_NUMBER_PATTERN = r"^[-+]?\d+\.?\d*([eE][-+]?\d+)?$"


def _split_text(text: str) -> list[pa.Array]:
    """Split text into a list of cells per line, block by block so that no step copies it whole."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    blocks = []
    start = 0
    while start <= len(text):
        end = text.find("\n", start + BLOCK_LENGTH)
        end = len(text) if end < 0 else end
        block = pa.array([text[start:end]], pa.large_string())
        lines = compute.utf8_rtrim_whitespace(compute.split_pattern(block, "\n").values)
        if compute.any(compute.ends_with(lines, '""')).as_py():
            lines = compute.replace_substring_regex(lines, r'((^|\t)"")+$', "")
        blocks.append(compute.split_pattern(lines, "\t"))
        start = end + 1
    return blocks


@dataclass(frozen=True, eq=False)
class TabSeparatedRows:
    """The non-empty lines of a file without a header.

    Attributes:
        name: The file's name.
        cells: A list of cells per line, without trailing empty cells.
        line_numbers: The number of each line, shape [num_rows].
    """

    name: str
    cells: pa.ChunkedArray
    line_numbers: np.ndarray

    @classmethod
    def from_file(
        cls, file: InputFile, encoding: str | None, columns: tuple[str, ...]
    ) -> TabSeparatedRows:
        """Read a file.

        Args:
            file: The file.
            encoding: Its encoding, or None for UTF-8.
            columns: The names of the leading cells that every line must have.

        Returns:
            The rows.

        Raises:
            DataError: If the file is not text in that encoding, or a line is too short.
        """
        cells = pa.chunked_array(_split_text(decode_text(file.name, file.read_bytes(), encoding)))
        rows: TabSeparatedRows = cls(file.name, cells, np.arange(1, len(cells) + 1))
        is_filled = np.asarray(compute.not_equal(compute.list_element(cells, 0), ""))
        rows = rows.select_rows(is_filled | (rows.widths > 1))
        if (is_short := rows.widths < len(columns)).any():
            raise rows.make_error(is_short, f"expected {', '.join(columns)}, separated by tabs.")
        return rows

    @property
    def widths(self) -> np.ndarray:
        """The number of cells in each row, shape [num_rows]."""
        return np.asarray(compute.list_value_length(self.cells))

    def select_rows(self, mask: np.ndarray) -> TabSeparatedRows:
        """Return the rows of a boolean `mask` of shape [num_rows]."""
        indices = np.flatnonzero(mask)
        # A contiguous range needs no copy.
        is_range = len(indices) and indices[-1] - indices[0] + 1 == len(indices)
        cells = self.cells.slice(indices[0], len(indices)) if is_range else self.cells.filter(mask)
        return TabSeparatedRows(self.name, cells, self.line_numbers[indices])

    def iter_blocks(self) -> Iterator[TabSeparatedRows]:
        """Yield the rows in the blocks in which they were parsed."""
        start = 0
        for chunk in filter(len, self.cells.chunks):
            line_numbers = self.line_numbers[start : start + len(chunk)]
            yield TabSeparatedRows(self.name, pa.chunked_array([chunk]), line_numbers)
            start += len(chunk)

    def make_error(self, mask: np.ndarray, message: str) -> DataError:
        """Build an error with `message` for the first row of a boolean `mask`."""
        return DataError(f"{self.name}, line {self.line_numbers[mask.argmax()]}: {message}")

    def get_column(self, index: int) -> pa.ChunkedArray:
        """Return the cells of the column `index`, which every row must have, without quoting."""
        cells = compute.list_element(self.cells, index)
        # Only quotes that enclose a cell are quoting, as ACM's titles have unpaired ones.
        is_quoted = compute.match_substring_regex(cells, r'^"([^"]|"")*"$')
        if compute.any(is_quoted).as_py():
            unquoted = compute.utf8_slice_codeunits(cells, 1, -1)
            cells = compute.if_else(
                is_quoted, compute.replace_substring(unquoted, '""', '"'), cells
            )
        return compute.utf8_trim_whitespace(cells)

    def parse_integers(self, index: int) -> np.ndarray:
        """Parse a column of integers.

        3.0 and 3E+00 are accepted only below 1e11, because spreadsheets round larger ids.

        Args:
            index: The column's index.

        Returns:
            Int64 values of shape [num_rows].

        Raises:
            DataError: If a cell is not an integer.
        """
        cells = self.get_column(index)
        is_plain = compute.match_substring_regex(cells, r"^-?\d{1,18}$")
        values = np.asarray(compute.if_else(is_plain, cells, "0").cast(pa.int64())).copy()
        if (is_other := ~np.asarray(is_plain)).any():
            others = compute.utf8_normalize(cells.filter(is_other), "NFKC")
            is_number = compute.match_substring_regex(others, _NUMBER_PATTERN)
            numbers = np.asarray(compute.if_else(is_number, others, "nan").cast(pa.float64()))
            if (is_invalid := (numbers != np.trunc(numbers)) | (np.abs(numbers) >= 1e11)).any():
                cell = others[is_invalid.argmax()].as_py()
                raise self.select_rows(is_other).make_error(
                    is_invalid, f"expected an integer, not {cell[:40]!r}."
                )
            values[is_other] = numbers
        return values


def parse_features(rows: TabSeparatedRows, progress: Progress) -> sparse.csr_array | None:
    """Parse the comma-separated features in the fourth column of one type's rows of node.dat.

    Args:
        rows: The rows.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        Shape [num_rows, num_features], or None if the rows have no fourth column.

    Raises:
        DataError: If a value is not a number, or the rows differ in their number of features.
    """
    if (is_long := rows.widths > 4).any():
        raise rows.make_error(is_long, "expected at most 4 columns, with commas between features.")
    if not (rows.widths == 4).any():
        return None
    blocks: list[sparse.csr_array] = []
    for block in rows.iter_blocks():
        row_count = sum(matrix.shape[0] for matrix in blocks)
        progress(row_count / len(rows.cells), f"Reading nodes ({row_count:,})")
        has_features = block.widths == 4
        cells = block.select_rows(has_features).get_column(3)
        counts = np.zeros(len(has_features), np.int64)
        counts[has_features] = np.asarray(compute.count_substring(cells, ",")) + 1
        expected_count = blocks[0].shape[1] if blocks else int(counts[0])
        if (differs := counts != expected_count).any():
            raise block.make_error(
                differs, f"{counts[differs][0]} features, where its type has {expected_count}."
            )
        check_limit("array_values", expected_count * len(rows.cells), rows.name)
        values = np.zeros((len(counts), 0), np.float32)
        try:
            if expected_count:
                values = np.loadtxt(
                    cells.to_pylist(), np.float32, comments=None, delimiter=",", ndmin=2
                )
        except ValueError as error:
            line_number = block.line_numbers[0]
            raise DataError(f"{rows.name}, features from line {line_number} on: {error}") from None
        blocks.append(sparse.csr_array(values))
    return sparse.vstack(blocks, format="csr")


def _parse_plain_info(text: str) -> dict[str, Any]:
    """Convert the tables in Freebase's info.dat to the structure of the other datasets' JSON."""
    info: dict[str, Any] = {}
    header: tuple[str, ...] = ()
    for line in text.splitlines():
        cells = re.split(r"\s*\t\s*| {2,}", line.strip())
        if not cells[0].isdecimal():
            header = tuple(line.upper().split()) or header
            continue
        if header == ("TYPE", "MEANING"):
            info.setdefault("node.dat", {"node type": {}})["node type"][cells[0]] = cells[-1]
        elif header == ("LINK", "START", "END", "MEANING"):
            links = info.setdefault("link.dat", {"link type": {}})["link type"]
            links[cells[0]] = {"meaning": cells[-1]}
        elif header == ("TYPE", "CLASS", "MEANING") and len(cells) == 3:
            classes = info.setdefault("label.dat", {"node type": {}})["node type"]
            classes.setdefault(cells[0], {})[cells[1]] = cells[2]
    return info


def parse_info_file(file: InputFile, encoding: str | None) -> dict[str, Any]:
    """Parse info.dat, which is JSON or, for Freebase, plain text.

    Args:
        file: The file.
        encoding: Its encoding, or None for UTF-8.

    Returns:
        The names of the node types, relations and classes, nested as in the JSON form.

    Raises:
        DataError: If the file has neither form.
    """
    text = decode_text(file.name, file.read_bytes(), encoding)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if info := _parse_plain_info(text):
            return info
        raise DataError(
            f"info.dat is not valid JSON ({error}), and has no table headed TYPE and MEANING."
        ) from error
