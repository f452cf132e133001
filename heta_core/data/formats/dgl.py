"""Reader for the directories of DGL's `CSVDataset`, whose meta.yaml describes the CSV files."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from heta_core.data.formats.directories import find_dataset_files
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.limits import check_limit, get_limit
from heta_core.data.plan.model import ColumnPlan, ImportPlan, TablePlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.read_errors import ReadError
from heta_core.data.read_options import ColumnRole, TableOptions
from heta_core.data.tables.files import read_tables
from heta_core.data.tables.names import ROLE_ALIASES, make_alias_key
from heta_core.data.tables.table import Table
from heta_core.data.tables.text_files import decode_text, parse_delimited_text
from heta_core.errors import DataError

META_NAMES = ("meta.yaml", "meta.yml")
# DGL's names for the one node type and the one relation of a homogeneous graph.
DEFAULT_NODE_TYPE = "_V"
DEFAULT_RELATION = "_E"
_NUMBER = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_VECTOR_PATTERN = rf"[\[(]{_NUMBER}(?:,{_NUMBER})*,?[\])]|{_NUMBER}(?:,{_NUMBER})+"


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    file_name: str
    graph_id_field: str = "graph_id"


class _NodeEntry(_Entry):
    ntype: str = DEFAULT_NODE_TYPE
    node_id_field: str = "node_id"


class _EdgeEntry(_Entry):
    etype: tuple[str, str, str] = (DEFAULT_NODE_TYPE, DEFAULT_RELATION, DEFAULT_NODE_TYPE)
    src_id_field: str = "src_id"
    dst_id_field: str = "dst_id"


class _Meta(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    dataset_name: str | None = None
    separator: str = Field(default=",", pattern=r"^(.|\\t)$")
    node_data: list[_NodeEntry]
    edge_data: list[_EdgeEntry]
    graph_data: _Entry | None = None


def _is_dgl_meta(file: InputFile) -> bool:
    # Without its NUL bytes, ASCII text in UTF-16 matches too.
    content = file.read_prefix(get_limit("metadata_bytes")).replace(b"\0", b"")
    return b"node_data" in content or b"edge_data" in content


def _parse_meta(file: InputFile, encoding: str | None) -> _Meta:
    content = file.read_prefix(get_limit("metadata_bytes") + 1)
    check_limit("metadata_bytes", len(content), file.path)
    text = decode_text(file.name, content, encoding)
    try:
        meta = _Meta.model_validate(yaml.safe_load(text))
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{file.path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        entry = " > ".join(map(str, first_error["loc"])) or "the file"
        raise DataError(
            f"{file.path} is not valid for DGL's CSVDataset. In {entry}: {first_error['msg']}."
        ) from None
    except ValueError as error:
        raise DataError(f"{file.path} has an invalid value: {error}.") from None
    check_limit("node_types", len(meta.node_data), file.path)
    check_limit("relations", len(meta.edge_data) / 2, file.path)
    return meta


def _find_entry_file(entry: _Entry, files: dict[str, InputFile]) -> InputFile:
    path = PurePosixPath(entry.file_name.replace("\\", "/").lower())
    # An upload has no directories, and the keys have no compression suffix.
    for key in (str(path), path.name, str(path.with_suffix("")) if path.suffix == ".gz" else ""):
        if key in files:
            return files[key]
    raise DataError(f"meta.yaml lists {entry.file_name}, which is missing.")


def _get_type_name(name: str) -> str:
    return "node" if name == DEFAULT_NODE_TYPE else name


def _declare_table(entry: _NodeEntry | _EdgeEntry, table: Table) -> TablePlan:
    key_columns: dict[str, ColumnRole]
    if isinstance(entry, _NodeEntry):
        table_plan = TablePlan(role="nodes", node_type=_get_type_name(entry.ntype))
        key_columns = {entry.node_id_field: "id"}
        for column, cells in table.rows.items():
            sample = cells.iloc[:1000]
            is_label = make_alias_key(column) in ROLE_ALIASES["label"]
            if not is_label and sample[sample != ""].str.fullmatch(_VECTOR_PATTERN).mean() > 0.5:
                table_plan.columns[column] = ColumnPlan(role="vector")
    else:
        head, relation, tail = entry.etype
        table_plan = TablePlan(
            role="edges",
            relation="" if relation == DEFAULT_RELATION else relation,
            source_type=_get_type_name(head),
            target_type=_get_type_name(tail),
            directed=True,
        )
        key_columns = {entry.src_id_field: "source", entry.dst_id_field: "target"}
    columns_by_key = {column.casefold(): column for column in table.rows}
    for column, role in key_columns.items():
        if column.casefold() not in columns_by_key:
            raise DataError(
                f"{table.name} has no column {column!r}, which meta.yaml makes its {role} column. "
                f"With the separator {table.delimiter!r}, it has: {', '.join(table.rows)[:300]}."
            )
        table_plan.columns[columns_by_key[column.casefold()]] = ColumnPlan(role=role)
    if entry.graph_id_field in table.rows:
        if (graph_count := table.rows[entry.graph_id_field].nunique()) > 1:
            raise DataError(
                f"{table.name}: {entry.graph_id_field} names {graph_count:,} graphs. HeTa Lab "
                "classifies the nodes of one graph."
            )
        table_plan.columns[entry.graph_id_field] = ColumnPlan(
            role="ignore", reason="there is only one graph"
        )
    return table_plan


def read_dgl(request: ReadRequest) -> DataSource | None:
    """Read the node and edge files that a meta.yaml lists.

    Args:
        request: The input files.

    Returns:
        The source, or None if there is no meta.yaml with `node_data` or `edge_data`.

    Raises:
        DataError: If meta.yaml is invalid, a file is missing, malformed or too large, or the
            dataset has several graphs.
    """
    # Other tools, such as conda, also have a meta.yaml.
    other_files = {
        path: file
        for path, file in request.files.items()
        if file.name.lower() not in META_NAMES or _is_dgl_meta(file)
    }
    files = find_dataset_files(replace(request, files=other_files), META_NAMES, "DGL's layout")
    if not files:
        return None
    meta_file = next(files[name] for name in META_NAMES if name in files)
    meta = _parse_meta(meta_file, request.encoding)
    entries: list[_NodeEntry | _EdgeEntry] = [*meta.node_data, *meta.edge_data]
    # Types and relations are in the order of their files, as in any directory of tables.
    entry_files = sorted(
        ((entry, _find_entry_file(entry, files)) for entry in entries),
        key=lambda item: item[1].path.parts,
    )
    used_files = {meta_file, *(file for _, file in entry_files)}
    unlisted_files = [
        file for file in files.values() if file.suffix == ".csv" and file not in used_files
    ]
    check_text_table_sizes([*(file for _, file in entry_files), *unlisted_files])
    plan = ImportPlan(format="DGL's CSV directory")
    options = TableOptions(delimiter=meta.separator.replace("\\t", "\t"))
    tables = []
    for number, (entry, file) in enumerate(entry_files):
        request.progress(number / len(entry_files), f"Reading {file.name}")
        name = f"{file.name} ({number + 1})" if file.name in plan.tables else file.name
        text = decode_text(name, file.read_bytes(), request.encoding)
        tables.append(parse_delimited_text(name, file.stem, text, options, allows_spaces=False))
        plan.tables[name] = _declare_table(entry, tables[-1])
    for file in unlisted_files:
        # A malformed file is reported like any other file that is no part of the format.
        with suppress(ReadError):
            (table,) = read_tables(
                file, str(file.path) if file.name in plan.tables else file.name, request.encoding
            )
            is_graph_data = (
                meta.graph_data and file.name == PurePosixPath(meta.graph_data.file_name).name
            )
            reason = (
                "it describes the graph as a whole"
                if is_graph_data
                else "meta.yaml does not list it"
            )
            tables.append(table)
            plan.tables[table.name] = TablePlan(role="ignore", reason=reason)
            used_files.add(file)
    paths = [str(file.path) for file in used_files]
    return DataSource(meta.dataset_name or request.name, tables, plan, paths)
