"""Reading of a text, Parquet or xlsx file as tables."""

import io
import zipfile
from collections.abc import Mapping
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from pyarrow import parquet

from heta_core.data.archives import check_unpacked_size
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import TableOptions
from heta_core.data.tables.headers import HEADER_SEARCH_ROWS as HEADER_SEARCH_ROWS
from heta_core.data.tables.table import Table, convert_dataframe_to_table
from heta_core.data.tables.text_files import decode_text, parse_delimited_text
from heta_core.data.tables.workbooks import parse_workbook
from heta_core.errors import DataError

PLAIN_TEXT_SUFFIXES = (".txt", ".dat", ".tab", ".edges", ".edgelist", ".sif", ".content", ".cites")
"""The suffixes of text files that may hold a table, or something else."""
TEXT_SUFFIXES = (".csv", ".tsv", *PLAIN_TEXT_SUFFIXES)
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".xlsx")


def _parse_parquet(name: str, stem: str, content: bytes) -> Table:
    """Parse a Parquet file after checking the sizes in its footer."""
    file = parquet.ParquetFile(io.BytesIO(content))
    metadata = file.metadata
    check_limit("columns", metadata.num_columns, name)
    check_limit("rows", metadata.num_rows, name)
    check_limit("cells", metadata.num_rows * metadata.num_columns, name)
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    value_count = sum(
        group.column(index).num_values for group in row_groups for index in range(group.num_columns)
    )
    check_limit("array_values", value_count, name)
    check_unpacked_size(name, [sum(group.total_byte_size for group in row_groups)])
    # Integers with nulls must not become floats, which round ids above 2**53.
    return convert_dataframe_to_table(name, stem, file.read().to_pandas(integer_object_nulls=True))


def read_tables(
    file: InputFile,
    name: str | None = None,
    encoding: str | None = None,
    table_options: Mapping[str, TableOptions] | None = None,
    stem: str | None = None,
) -> list[Table]:
    """Read a delimited text, Parquet or xlsx file.

    Args:
        file: The file. Its suffix selects the parser.
        name: The table's name. Default: the file's name.
        encoding: The encoding of a text file, or None for UTF-8.
        table_options: The parse settings of each table, by name. Others are detected.
        stem: The name from which its node type or relation is inferred. Default: the file's stem.

    Returns:
        One table, or one per non-empty sheet of a workbook.

    Raises:
        ReadError: If the file is malformed.
        DataError: If the file exceeds a size limit.
    """
    name = name or file.name
    stem = stem or file.stem
    table_options = table_options or {}
    try:
        if file.suffix == ".xlsx":
            return parse_workbook(name, stem, file.read_bytes(), table_options)
        if file.suffix == ".parquet":
            return [_parse_parquet(name, stem, file.read_bytes())]
    except DataError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        OSError,
        ParseError,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        raise ReadError(
            f"{name} cannot be read as {file.suffix[1:]}: {error}", Location("tables", name)
        ) from error
    options = table_options.get(name, TableOptions())
    text = decode_text(name, file.read_bytes(), options.encoding or encoding)
    return [parse_delimited_text(name, stem, text, options, file.suffix != ".csv")]
