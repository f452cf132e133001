"""Parsing of a path or an object in memory as a `DataSource`, by a format's reader or as tables."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from heta_core.csv_escaping import unescape_formula
from heta_core.data.archives import PICKLE_SUFFIXES, get_archive_stem, open_archive
from heta_core.data.export_metadata import METADATA_FILE_NAME, ExportMetadata
from heta_core.data.formats.neo4j_header_files import join_header_files
from heta_core.data.formats.registry import declare_table_dialect, read_known_format, read_object
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.plan.infer.type_names import list_subject_words
from heta_core.data.plan.model import PLAN_FILE_NAME, FilePlan, ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.read_errors import ReadError
from heta_core.data.read_options import PARSE_FIELDS, ReadOptions, TableOptions
from heta_core.data.tables.files import TABLE_SUFFIXES, TEXT_SUFFIXES, read_tables
from heta_core.data.tables.table import Table, convert_dataframe_to_table
from heta_core.errors import DataError
from heta_core.progress import Progress, ignore_progress, iter_with_progress

PICKLE_REASON = "it is a pickle, which can run code when it is opened"


def _collect_table_options(
    options: ReadOptions, plan: ImportPlan | None = None
) -> dict[str, dict[str, Any]]:
    """Return the parse settings of each table that has any: the user's, over a saved plan's."""
    settings: dict[str, dict[str, Any]] = {}
    for name, entry in [*(plan.tables.items() if plan else ()), *options.tables.items()]:
        if fields := entry.model_dump(include=PARSE_FIELDS, exclude_none=True):
            settings[name] = settings.get(name, {}) | fields
    return settings


def get_parse_settings(options: ReadOptions) -> str:
    """Serialize the settings on which the result of `open_source` depends.

    Args:
        options: The user's read settings.

    Returns:
        JSON text of the encoding, and each table's delimiter, header row and quoting.
    """
    return json.dumps([options.encoding, _collect_table_options(options)], sort_keys=True)


def _unescape_formula_cells(table: Table) -> Table:
    """Undo the escaping of spreadsheet formulas that the CSV export applies to text columns."""
    text_columns = table.rows.columns.intersection(["type", "name", "label", "relation"])
    unescaped_columns = {
        name: table.rows[name].map(unescape_formula).astype(str)
        for name in text_columns
        if table.delimiter and table.rows[name].str.startswith("'").any()
    }
    return replace(table, rows=table.rows.assign(**unescaped_columns))


def _has_uncompressed_copy(request: ReadRequest, file: InputFile) -> bool:
    return bool(file.compression) and str(file.path.with_name(file.name)) in request.files


def _read_generic_tables(
    request: ReadRequest, table_options: Mapping[str, TableOptions]
) -> DataSource:
    """Parse every file with a table's suffix. A malformed one gives a table with `parse_error`."""
    request, header_paths = join_header_files(request)
    files = {
        path: file
        for path, file in request.files.items()
        if file.suffix in TABLE_SUFFIXES and not _has_uncompressed_copy(request, file)
    }
    check_text_table_sizes(file for file in files.values() if file.suffix in TEXT_SUFFIXES)
    name_counts = Counter(file.name for file in files.values())
    tables = []
    for (path, file), progress in iter_with_progress(list(files.items()), request.progress):
        progress(0, f"Reading {file.name}")
        name = file.name if name_counts[file.name] == 1 else path
        # Where author/nodes.csv is beside paper/nodes.csv, the directories are the subjects.
        has_subject = len(name_counts) == len(files) or list_subject_words(file.stem)
        stem = file.stem if has_subject else f"{file.path.parent.name}_{file.stem}".lstrip("_")
        try:
            tables += read_tables(file, name, request.encoding, table_options, stem) or [
                Table(name, file.stem, pd.DataFrame(), unused_reason="it is empty")
            ]
        except ReadError as error:
            error = ReadError(str(error), error.location)
            tables.append(Table(name, file.stem, pd.DataFrame(), parse_error=error))
    for path, file in request.files.items():
        if tables and file.name == METADATA_FILE_NAME:
            return DataSource(
                request.name,
                list(map(_unescape_formula_cells, tables)),
                used_files=[*files, *header_paths, path],
                export_metadata=ExportMetadata.from_json(file.read_bytes()),
            )
    source = DataSource(request.name, tables, used_files=[*files, *header_paths])
    return declare_table_dialect(source)


def _plan_file(request: ReadRequest, source: DataSource, path: str) -> FilePlan:
    file = request.files[path]
    if path in source.declared_plan.files:
        return source.declared_plan.files[path]
    if path in source.used_files:
        return FilePlan(role="data")
    if file.suffix in PICKLE_SUFFIXES:
        reason = PICKLE_REASON
    elif _has_uncompressed_copy(request, file):
        reason = f"{file.name} is beside it"
    elif file.suffix in TABLE_SUFFIXES:
        reason = f"it is no part of the format ({source.declared_plan.format})"
    else:
        reason = "its suffix is not that of a table"
    return FilePlan(role="ignore", reason=reason)


def _make_no_graph_error(path: Path, files: list[InputFile]) -> DataError:
    if any(file.suffix in PICKLE_SUFFIXES for file in files):
        return DataError(
            f"{path.name} is or holds a pickle, which can run code when it is opened. If you "
            "trust it, load it in Python and pass the HeteroData or networkx graph to "
            "heta.load_graph; heta.add_graph then saves it for the app."
        )
    return DataError(
        f"{path.name} holds no graph: expected tables ({', '.join(TABLE_SUFFIXES)}), GraphML, a "
        ".mat file, or the layout of DGL, OGB, MAGNN or HGB."
    )


def open_source(
    path: Path,
    options: ReadOptions | None = None,
    progress: Progress = ignore_progress,
    saved_plan: ImportPlan | None = None,
) -> DataSource:
    """Detect the format of the files at a path, and parse them.

    Args:
        path: A file, directory or archive.
        options: The user's read settings. Only those in `get_parse_settings` apply here.
        progress: Callback that receives the completed fraction and a status text.
        saved_plan: The plan to follow. Default: a heta-plan.json among the files, if any.

    Returns:
        The parsed source, whose declared plan has an entry for every file.

    Raises:
        DataError: If the files are malformed, too large or in no supported format.
    """
    options = options or ReadOptions()
    with open_archive(path) as files:
        plan_entries = {}
        for file in (file for file in files if file.name == PLAN_FILE_NAME):
            entry = FilePlan(role="ignore", reason="another plan takes precedence")
            if saved_plan is None:
                saved_plan = ImportPlan.from_json(file.read_bytes())
                entry = FilePlan(role="plan")
            plan_entries[str(file.path)] = entry
        request = ReadRequest(
            get_archive_stem(path),
            {str(file.path): file for file in files if file.name != PLAN_FILE_NAME},
            options.encoding or (saved_plan.encoding if saved_plan else None),
            progress,
        )
        table_options = {
            name: TableOptions(**fields)
            for name, fields in _collect_table_options(options, saved_plan).items()
        }
        source = read_known_format(request) or _read_generic_tables(request, table_options)
    if not source.tables:
        raise _make_no_graph_error(path, files)
    file_entries = {name: _plan_file(request, source, name) for name in request.files}
    declared_plan = source.declared_plan.model_copy(update={"files": file_entries | plan_entries})
    return replace(source, declared_plan=declared_plan, saved_plan=saved_plan)


def convert_object_to_source(value: Any, saved_plan: ImportPlan | None = None) -> DataSource:
    """Convert an object in memory to a data source.

    Args:
        value: A DataFrame, a dictionary of DataFrames by name, a `HeteroData` or a networkx graph.
        saved_plan: The plan to follow, if any.

    Returns:
        The source.

    Raises:
        DataError: If `value` has another type, or is malformed.
    """
    frames = {"table": value} if isinstance(value, pd.DataFrame) else value
    if isinstance(frames, dict) and all(isinstance(item, pd.DataFrame) for item in frames.values()):
        tables = [
            convert_dataframe_to_table(str(name), str(name), rows) for name, rows in frames.items()
        ]
        source = declare_table_dialect(DataSource("tables", tables))
    else:
        source = read_object(value)
    return replace(source, saved_plan=saved_plan)
