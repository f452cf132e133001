"""The CSV formats of Neo4j: the headers of `neo4j-admin database import`, and APOC's export."""

import re
from collections import defaultdict
from dataclasses import replace

import pandas as pd

from heta_core.data.formats.property_graphs import (
    EDGE_ID_PLAN,
    convert_json_lists,
    declare_label_sets,
)
from heta_core.data.formats.typed_headers import declare_typed_properties
from heta_core.data.plan.model import (
    ENDPOINT_ROLES,
    ENDPOINT_TYPE_ROLES,
    ColumnPlan,
    ImportPlan,
    TablePlan,
)
from heta_core.data.read_options import ColumnRole
from heta_core.data.tables.cell_values import strip_zero_decimals
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table
from heta_core.errors import DataError

KEYWORD_PATTERN = re.compile(
    r"(?i).*:\s*(?P<keyword>ID|LABEL|START_ID|END_ID|TYPE|IGNORE)\s*(?:\((?P<space>.*?)\))?(?:\{.*\})?"
)
ROLES_BY_KEYWORD: dict[str, ColumnRole] = {
    "ID": "id", "LABEL": "type", "START_ID": "source", "END_ID": "target", "TYPE": "relation",
}  # fmt: skip
APOC_ROLES: dict[str, ColumnRole] = {
    "_id": "id", "_labels": "type", "_start": "source", "_end": "target", "_type": "relation",
}  # fmt: skip


def _get_id_space(column: str | None) -> str:
    match = KEYWORD_PATTERN.fullmatch(column or "")
    return (match["space"] or "").strip() if match else ""


def _read_ids(table: Table, column: str) -> pd.Series:
    return strip_zero_decimals(table.get_column_text(column))


def _declare_keywords(table: Table) -> TablePlan | None:
    """Declare the columns that have a keyword such as `:ID`, if they make nodes or edges."""
    table_plan = TablePlan()
    for column in table.rows:
        if not (match := KEYWORD_PATTERN.fullmatch(column)):
            continue
        role = ROLES_BY_KEYWORD.get(match["keyword"].upper())
        if role and (previous := table_plan.find_column(role)):
            raise DataError(
                f"{table.name} has two {match['keyword']} columns, {previous!r} and {column!r}. "
                "Combine them into one."
            )
        table_plan.columns[column] = ColumnPlan(
            role=role or "ignore", reason=None if role else "its header says so"
        )
    if table_plan.find_column("source") and table_plan.find_column("target"):
        table_plan.role = "edges"
        table_plan.columns |= dict.fromkeys(table_plan.list_columns("id"), EDGE_ID_PLAN)
    elif table_plan.find_column("id"):
        # Without :LABEL, the table may instead add columns to another one.
        table_plan.role = "nodes" if table_plan.find_column("type") else None
    else:
        return None
    return table_plan


def _resolve_id_spaces(tables: dict[str, Table], plans: dict[str, TablePlan]) -> None:
    """Declare the types of each edge's endpoints, if an id means different nodes in two spaces."""
    id_columns = {
        name: column for name, plan in plans.items() if (column := plan.find_column("id"))
    }
    spaces = {name: _get_id_space(column) for name, column in id_columns.items()}
    ids = {name: _read_ids(tables[name], column) for name, column in id_columns.items()}
    if len(set(spaces.values())) < 2 or pd.concat(ids.values()).is_unique:
        return
    pieces = defaultdict(list)
    for name, space in spaces.items():
        plans[name].role = "nodes"
        if type_column := plans[name].find_column("type"):
            types = tables[name].rows[type_column].array
        else:
            types = plans[name].node_type = re.sub(r"(?i)[-_ ]id$", "", space) or tables[name].stem
        pieces[space].append(pd.Series(types, ids[name].array, str))
    types_by_space = {space: pd.concat(space_pieces) for space, space_pieces in pieces.items()}
    for name, table_plan in plans.items():
        for role, type_role in zip(ENDPOINT_ROLES, ENDPOINT_TYPE_ROLES, strict=True):
            if not (column := table_plan.find_column(role)):
                continue
            space = _get_id_space(column)
            types = types_by_space.get(match_node_type(space, types_by_space) or space)
            if types is None and space:
                raise DataError(
                    f"{name}: no node table has the id space of {column!r}. The spaces are: "
                    f"{', '.join(filter(None, types_by_space))}."
                )
            if types is None or types.empty:
                continue
            if types.nunique() == 1:
                setattr(table_plan, type_role, types.iloc[0])
                continue
            # An unknown id gets any type of the space, so that it is reported as unknown.
            cells = _read_ids(tables[name], column).map(types[~types.index.duplicated()])
            rows = tables[name].rows.assign(
                **{f"({type_role})": cells.astype(str).fillna(types.iloc[0])}
            )
            tables[name] = replace(tables[name], rows=rows)
            table_plan.columns[f"({type_role})"] = ColumnPlan(role=type_role)


def declare_import_headers(tables: dict[str, Table]) -> ImportPlan | None:
    """Declare the tables whose header has `:ID`, or `:START_ID` and `:END_ID`.

    Args:
        tables: The tables by name. The declared ones are replaced by copies with plain names.

    Returns:
        The declared plan, or None if no table has such a header.

    Raises:
        DataError: If a header repeats a keyword, or names an id space that has no nodes.
    """
    plans = {name: plan for name, table in tables.items() if (plan := _declare_keywords(table))}
    if not plans:
        return None
    for name, table_plan in plans.items():
        tables[name] = declare_typed_properties(tables[name], table_plan)
    notes = declare_label_sets(tables, plans, ";|^:")
    _resolve_id_spaces(tables, plans)
    return ImportPlan(format="Neo4j import files", tables=plans, notes=notes)


def _split_apoc_table(table: Table, columns: dict[str, str]) -> list[Table]:
    """Separate the node rows and the edge rows, whose columns start at `_start`."""
    if "_id" not in columns or "_start" not in columns or "_labels" not in columns:
        return [table]
    is_edge = (table.get_column_text(columns["_start"]) != "") | (
        table.get_column_text(columns["_end"]) != ""
    )
    is_filled = table.rows.astype(str).fillna("") != ""
    in_nodes, in_edges = is_filled[~is_edge].any(), is_filled[is_edge].any()
    is_edge_column = table.rows.columns.isin(
        [columns.get(key) for key in ("_start", "_end", "_type")]
    )
    node_rows = table.rows.loc[~is_edge, ~is_edge_column & (in_nodes | ~in_edges)]
    edge_rows = table.rows.loc[is_edge, is_edge_column | in_edges]
    return [
        replace(table, name=f"{table.name} (nodes)", stem="nodes", rows=node_rows),
        replace(table, name=f"{table.name} (edges)", stem="edges", rows=edge_rows, skipped_rows={}),
    ]


def _find_apoc_columns(table: Table) -> dict[str, str]:
    """Return APOC's own columns by their names without a type, as in `_id:id`."""
    return {
        key: column
        for column in table.rows
        if (key := column.partition(":")[0].lower()) in APOC_ROLES
    }


def declare_apoc_export(tables: dict[str, Table]) -> ImportPlan | None:
    """Declare the tables of `apoc.export.csv`, which have `_id` and `_labels`, or `_start`.

    Args:
        tables: The tables by name. One with both nodes and edges is replaced by two.

    Returns:
        The declared plan, or None if no table has `_id` and `_labels`.
    """
    if not any({"_id", "_labels"} <= set(_find_apoc_columns(table)) for table in tables.values()):
        return None
    parts = [
        part
        for table in tables.values()
        for part in _split_apoc_table(table, _find_apoc_columns(table))
    ]
    tables.clear()
    plans = {}
    for table in parts:
        columns = _find_apoc_columns(table)
        table_plan = TablePlan(
            columns={column: ColumnPlan(role=APOC_ROLES[key]) for key, column in columns.items()}
        )
        if {"_start", "_end"} <= set(columns):
            table_plan.role = "edges"
            table_plan.columns |= dict.fromkeys(table_plan.list_columns("id", "type"), EDGE_ID_PLAN)
        elif {"_id", "_labels"} <= set(columns):
            table_plan.role = "nodes"
        if table_plan.role:
            table = declare_typed_properties(convert_json_lists(table), table_plan)
            plans[table.name] = table_plan
        tables[table.name] = table
    notes = declare_label_sets(tables, plans, ":")
    return ImportPlan(format="Neo4j APOC export", tables=plans, notes=notes)
