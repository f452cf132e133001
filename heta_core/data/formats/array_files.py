"""Reading of .npy, .npz and numeric text files, with sizes checked first and pickles refused."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from heta_core.data.formats.arrays import check_sparse_matrix
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError


@contextmanager
def _convert_parser_errors(file: InputFile, expected: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (
        ValueError, TypeError, KeyError, OverflowError, EOFError, SyntaxError, TokenError,
        NotImplementedError, zipfile.BadZipFile,
    ) as error:  # fmt: skip
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ").rstrip(".")
        raise DataError(f"{file.path} cannot be read as {expected}: {cause}.") from error


def _make_object_array_error(file: InputFile) -> DataError:
    return DataError(
        f"{file.path} holds an object array. That is a pickle, which can run code when it is "
        "opened. If you trust it, load it in Python and save it with a numeric dtype."
    )


@dataclass
class ArrayFileReader:
    """A reader of NumPy files, which checks their total size from their headers.

    Attributes:
        value_count: The number of values in the files so far.
    """

    value_count: int = 0

    def _count_values(self, file: InputFile, stream: IO[bytes]) -> bool:
        """Add an array's size from its header, and return whether it is an object array."""
        major_version, _ = np.lib.format.read_magic(stream)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0(stream)
            if major_version == 1
            else np.lib.format.read_array_header_2_0(stream)
        )
        self.value_count += math.prod(shape) * max(1, dtype.itemsize // 8)
        check_limit("array_values", self.value_count, f"With {file.path}, the input")
        return dtype.hasobject

    def _open_npz(self, file: InputFile) -> tuple[io.BytesIO, list[str]]:
        """Return the file's content, and the names of its object arrays."""
        content = io.BytesIO(file.read_bytes())
        object_names = []
        with zipfile.ZipFile(content) as archive:
            check_limit("files", len(archive.infolist()), file.path)
            for member in archive.infolist():
                with archive.open(member) as stream:
                    if self._count_values(file, stream):
                        object_names.append(member.filename.removesuffix(".npy"))
        content.seek(0)
        return content, object_names

    def read_plain_arrays(self, file: InputFile) -> tuple[dict[str, np.ndarray], list[str]]:
        """Read the arrays of an .npz file, except its object arrays.

        Args:
            file: The file.

        Returns:
            The arrays by name, and the names of the object arrays.

        Raises:
            DataError: If the file is corrupt or too large.
        """
        with _convert_parser_errors(file, "an .npz file"):
            content, object_names = self._open_npz(file)
            arrays = np.load(content, allow_pickle=False)
            return {key: arrays[key] for key in arrays if key not in object_names}, object_names

    def read_arrays(self, file: InputFile) -> dict[str, np.ndarray]:
        """Read the arrays of an .npz file.

        Args:
            file: The file.

        Returns:
            The arrays by name.

        Raises:
            DataError: If the file is corrupt or too large, or holds an object array.
        """
        arrays, object_names = self.read_plain_arrays(file)
        if object_names:
            raise _make_object_array_error(file)
        return arrays

    def read_matrix(self, file: InputFile) -> Matrix:
        """Read an .npy file, a SciPy sparse .npz file, or an .npz file with one array.

        Args:
            file: The file.

        Returns:
            The dense array, or the sparse matrix in CSR format.

        Raises:
            DataError: If the file is corrupt or too large, or does not hold one plain array.
        """
        with _convert_parser_errors(file, f"an {file.suffix} file"):
            if file.suffix == ".npy":
                with file.open() as stream:
                    if self._count_values(file, stream):
                        raise _make_object_array_error(file)
                return np.load(io.BytesIO(file.read_bytes()), allow_pickle=False)
            content, object_names = self._open_npz(file)
            if object_names:
                raise _make_object_array_error(file)
            arrays = np.load(content, allow_pickle=False)
            if len(arrays) == 1:
                return next(iter(arrays.values()))
            if "format" not in arrays:
                raise DataError(
                    f"{file.path} must hold one array or a SciPy sparse matrix, but holds "
                    f"{', '.join(arrays)[:200] or 'nothing'}."
                )
            content.seek(0)
            return check_sparse_matrix(str(file.path), sparse.load_npz(content))


def read_delimited_array(file: InputFile, dtype: Any, delimiter: str = ",") -> np.ndarray:
    """Read a text file without a header, whose size `check_text_table_sizes` has checked.

    Args:
        file: The file.
        dtype: The dtype of the result.
        delimiter: The field delimiter, as for `pandas.read_csv`.

    Returns:
        Shape [num_rows, num_columns]; [0, 0] for an empty file.

    Raises:
        DataError: If a cell is not of that dtype, a row is longer than the first, or the
            first ends with a comma.
    """
    first_line = file.read_prefix(2**22).partition(b"\n")[0]
    check_limit("columns", first_line.count(b",") + 1, file.path)
    if first_line.rstrip().endswith(b","):
        raise DataError(f"{file.path}, line 1: there is no value after the last comma.")
    with _convert_parser_errors(file, "rows of values without a header"), file.open() as stream:
        try:
            cells = pd.read_csv(
                stream, sep=delimiter, header=None, dtype=dtype, na_filter=dtype is not str
            )
        except pd.errors.EmptyDataError:
            return np.zeros((0, 0), dtype)
    return cells.to_numpy()
