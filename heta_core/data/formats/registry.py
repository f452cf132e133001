"""Recognition of the format of input files and objects, and dispatch to its reader."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from heta_core.data.formats.dgl import read_dgl
from heta_core.data.formats.gephi import declare_gephi_tables
from heta_core.data.formats.gexf import read_gexf
from heta_core.data.formats.graphml import read_graphml
from heta_core.data.formats.gremlin import declare_gremlin_csv
from heta_core.data.formats.heco import read_heco
from heta_core.data.formats.hgb import read_hgb
from heta_core.data.formats.magnn import read_magnn
from heta_core.data.formats.matlab import read_matlab
from heta_core.data.formats.neo4j import declare_apoc_export, declare_import_headers
from heta_core.data.formats.nettack import is_nettack_file, read_nettack
from heta_core.data.formats.networkx_graph import read_networkx, read_networkx_file
from heta_core.data.formats.ogb import read_ogb
from heta_core.data.input_file import InputFile
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.errors import DataError

DIRECTORY_READERS = (read_hgb, read_dgl, read_ogb, read_magnn, read_heco)
FILE_READERS: dict[str, Callable[[ReadRequest, InputFile], DataSource]] = {
    ".graphml": read_graphml,
    ".gexf": read_gexf,
    ".gml": read_networkx_file,
    ".mat": read_matlab,
    ".npz": read_nettack,
    ".json": read_networkx_file,
}
"""The readers of formats that are one file, by its suffix and in order of precedence."""
DIALECTS = (declare_apoc_export, declare_import_headers, declare_gremlin_csv, declare_gephi_tables)
# A file with one of these suffixes takes precedence over those of `FILE_READERS`.
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
PREFIX_BYTES = 2**14


def _get_format_suffix(file: InputFile) -> str:
    """Return the file's key in `FILE_READERS`, which for some suffixes depends on the content."""
    if file.suffix == ".npz":
        return file.suffix if is_nettack_file(file) else ""
    if file.suffix == ".json":
        is_graph = re.search(
            rb'"(nodes|links|edges)"\s*:\s*\[\s*\{', file.read_prefix(PREFIX_BYTES)
        )
        return file.suffix if is_graph else ""
    if file.suffix != ".xml":
        return file.suffix
    match = re.search(rb"<(?:\w+:)?(graphml|gexf)\b", file.read_prefix(PREFIX_BYTES))
    return f".{match[1].decode()}" if match else file.suffix


def read_known_format(request: ReadRequest) -> DataSource | None:
    """Read files that are in a format with its own specification.

    Args:
        request: The input files.

    Returns:
        The source, or None if the files are to be read as tables.

    Raises:
        DataError: If the files are malformed or too large, or hold several graphs.
    """
    for read_directory in DIRECTORY_READERS:
        if source := read_directory(request):
            return source
    if any(file.suffix in TABLE_SUFFIXES for file in request.files.values()):
        return None
    suffixes = {file: _get_format_suffix(file) for file in request.files.values()}
    for suffix, read_file in FILE_READERS.items():
        files = [
            file
            for file in suffixes
            if suffixes[file] == suffix
            and not (file.compression and str(file.path.with_name(file.name)) in request.files)
        ]
        if len(files) > 1:
            raise DataError(
                f"{request.name} holds {len(files)} {suffix} files, each a graph of its own: "
                f"{', '.join(str(file.path) for file in files)[:300]}. Choose one file."
            )
        if files:
            request.progress(0, f"Reading {files[0].name}")
            return read_file(request, files[0])
    return None


def declare_table_dialect(source: DataSource) -> DataSource:
    """Declare the roles that the headers of Neo4j, Gremlin or Gephi tables fix.

    Args:
        source: The parsed tables, without a declared plan.

    Returns:
        The source with that plan and with plain column names, or else `source` itself.

    Raises:
        DataError: If the headers are inconsistent.
    """
    if source.export_metadata:
        return source
    for declare_dialect in DIALECTS:
        tables = dict(source.tables_by_name)
        if plan := declare_dialect(tables):
            declared_plan = source.declared_plan.model_copy(
                update={
                    "format": plan.format,
                    "tables": plan.tables,
                    "notes": [*source.declared_plan.notes, *plan.notes],
                }
            )
            return replace(source, tables=list(tables.values()), declared_plan=declared_plan)
    return source


def read_object(value: Any) -> DataSource:
    """Read a graph object of another library.

    Args:
        value: A networkx graph or a PyG `HeteroData`.

    Returns:
        The source.

    Raises:
        DataError: If `value` has another type, or is malformed.
    """
    if hasattr(value, "is_multigraph") and hasattr(value, "adj"):
        return read_networkx(value)
    # Importing PyG takes seconds.
    from heta_core.data.formats.pyg import read_pyg

    return read_pyg(value)
