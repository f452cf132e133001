"""Inference of each table's role: nodes, edges, attributes of nodes, or unused."""

from pathlib import PurePath
from typing import Any

import pandas as pd

from heta_core.data.plan.apply.graph import AppliedPlan
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.headerless import assign_headerless_roles
from heta_core.data.plan.infer.key_columns import (
    MAX_EXAMINED_COLUMNS,
    compute_known_fraction,
    find_endpoint_columns,
    find_key_column,
    find_untyped_endpoint_columns,
    has_integers,
)
from heta_core.data.plan.infer.keyed_tables import (
    ask_node_type,
    assign_attributes,
    classify_keyed_tables,
)
from heta_core.data.plan.infer.type_names import (
    find_column_node_type,
    is_attribute_stem,
    is_key_column_name,
    list_subject_words,
)
from heta_core.data.plan.model import ENDPOINT_ROLES
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.files import PLAIN_TEXT_SUFFIXES
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table

COMMON_ENCODINGS = {"Western European (cp1252)": "cp1252", "Unicode (UTF-16)": "utf-16"}
NO_KEYS_REASON = "it has neither an id column nor a source and a target column"


def _is_plain_text(table: Table) -> bool:
    return PurePath(table.name).suffix.lower() in PLAIN_TEXT_SUFFIXES


def exclude_unusable_tables(draft: Draft) -> None:
    """Mark hidden and empty tables as unused, and ask about those that could not be parsed.

    Args:
        draft: The plan so far.
    """
    for table in draft.list_tables(None, "nodes", "edges", "attributes", "wide"):
        is_undecided = draft.get_entry(table).role is None
        if is_undecided and table.unused_reason:
            draft.ignore_table(table, table.unused_reason)
        elif error := table.parse_error:
            if is_undecided and _is_plain_text(table):
                draft.ignore_table(table, f"it cannot be parsed ({str(error).rstrip('.')})")
                continue
            draft.get_entry(table).role = None
            is_undecodable = error.location and error.location.setting == "encoding"
            choices: dict[str, dict[str, Any]] = {
                label: {"encoding": encoding}
                for label, encoding in (COMMON_ENCODINGS.items() if is_undecodable else ())
            }
            choices["Leave it out"] = {"tables": {table.name: {"role": "ignore"}}}
            draft.ask_question(error, choices)
        elif is_undecided and table.rows.empty and not table.matrices:
            draft.ignore_table(table, "it has no rows below its header")


def list_table_node_types(draft: Draft, table: Table) -> list[str]:
    """List the node types of a node table.

    Args:
        draft: The plan so far.
        table: The table.

    Returns:
        The values of its type column, or else its one type.
    """
    entry = draft.get_entry(table)
    if column := entry.find_column("type"):
        return list(table.get_column_text(column).unique()[:1000])
    return [entry.node_type] if entry.node_type else []


def list_node_types(draft: Draft) -> list[str]:
    """List the node types that the plan names so far.

    Args:
        draft: The plan so far.

    Returns:
        The types of the node, wide and attribute tables, and then the implicit types.
    """
    tables = draft.list_tables("nodes", "wide", "attributes")
    node_types = [name for table in tables for name in list_table_node_types(draft, table)]
    return list(dict.fromkeys([*node_types, *draft.plan.implicit_types]))


def _assign_key_column(draft: Draft, table: Table, column: str, node_type: str) -> None:
    """Make a table one of attributes of the nodes that `column` names, if that type is of use."""
    if node_type not in list_node_types(draft):
        ids = table.get_column_text(column)
        node_tables = [
            other
            for other in draft.list_tables("nodes")
            if compute_known_fraction(ids, draft.read_ids(other)) > 0.5
        ]
        # `accession` may hold any type's ids. Integers in `garden_id` are those of gardens.
        if node_tables and not (is_key_column_name(column) and has_integers(ids)):
            node_types = [draft.get_entry(other).node_type for other in node_tables]
            draft.assign_role(table, column, "id")
            if len(node_types) > 1:
                ask_node_type(draft, table, list(filter(None, node_types)))
            else:
                assign_attributes(draft, table, node_types[0])
            return
        if not (draft.find_column(table, "label") or is_attribute_stem(table.stem)):
            return
    draft.assign_role(table, column, "id")
    assign_attributes(draft, table, node_type)
    for other in filter(is_key_column_name, draft.list_undecided_columns(table)):
        if table.rows[other].is_unique and not find_column_node_type(other, list_node_types(draft)):
            draft.assign_role(table, other, "ignore", reason="it is a second id")


def _classify_table_without_id(draft: Draft, table: Table) -> None:
    entry = draft.get_entry(table)
    node_types = list_node_types(draft)
    if endpoints := (
        find_endpoint_columns(draft, table, node_types)
        or find_untyped_endpoint_columns(draft, table, node_types)
    ):
        entry.role = "edges"
        for column, role in zip(endpoints, ENDPOINT_ROLES, strict=True):
            draft.assign_role(table, column, role)
    elif entry.role is None and (key := find_key_column(draft, table, node_types)):
        _assign_key_column(draft, table, *key)
    elif entry.role is None and table.header_row == 0 and is_attribute_stem(table.stem):
        subject = "_".join(list_subject_words(table.stem))
        if subject or len(node_types) < 2:
            node_type = match_node_type(subject, node_types) or subject
            assign_attributes(draft, table, node_type or next(iter(node_types), "node"))
        else:
            ask_node_type(draft, table, node_types)


def _resolve_unclassified_table(draft: Draft, table: Table) -> None:
    """Ask about a table that holds node ids under unknown column names, or else leave it out."""
    keyed_tables = draft.list_tables("nodes", "attributes")
    node_ids = pd.concat([pd.Series(dtype=str), *(draft.read_ids(item) for item in keyed_tables)])
    columns = [
        column
        for column in table.rows.columns[:MAX_EXAMINED_COLUMNS]
        if compute_known_fraction(table.get_column_text(column), node_ids) > 0.5
    ]
    # One column of small integers matches the ids of some type by chance.
    if not columns or (len(columns) == 1 and has_integers(table.get_column_text(columns[0]))):
        draft.ignore_table(table, NO_KEYS_REASON)
        return
    keys = [f"{table.name}:{column}" for column in dict.fromkeys([*columns, *table.rows])]
    choices: dict[str, dict[str, Any]] = {
        "Edges": {"columns": dict(zip(keys, ENDPOINT_ROLES, strict=False))},
        "Node attributes": {
            "columns": {keys[0]: "id"},
            "tables": {table.name: {"role": "attributes"}},
        },
        "Leave it out": {"tables": {table.name: {"role": "ignore"}}},
    }
    message = (
        f"{table.name} has neither a column called id, nor two called source and target, but "
        f"{columns[0]!r} holds node ids. It has: {', '.join(table.rows)[:300]}. Give its columns "
        "roles with the setting columns, or ignore it with the setting tables."
    )
    if len(keys) < 2:
        del choices["Edges"]
    draft.ask_question(ReadError(message, Location("tables", table.name)), choices)


def exclude_disconnected_tables(draft: Draft, applied: AppliedPlan) -> bool:
    """Leave out the text files and attribute tables whose nodes no path joins to a target node.

    Args:
        draft: The complete plan.
        applied: The result of applying it.

    Returns:
        Whether the plan must be applied again.
    """
    schema = applied.graph.schema
    disconnected_types = set(schema.node_types).difference(schema.hop_distances)
    # A type that any other table lists or links stays, and with it all tables that name it.
    uncertain_tables = {}
    for table in draft.list_tables("nodes", "attributes", "edges"):
        entry = draft.get_entry(table)
        relations = [block.relation for block in applied.edge_blocks if block.table is table]
        node_types = {entry.node_type} - {None} | {
            node_type for item in relations for node_type in (item.head, item.tail)
        }
        is_uncertain = _is_plain_text(table) or entry.role == "attributes"
        if is_uncertain and table.name not in draft.explicit_tables:
            uncertain_tables[table] = node_types
        else:
            disconnected_types -= node_types | set(list_table_node_types(draft, table))
    tables = [
        table
        for table, node_types in uncertain_tables.items()
        if node_types and node_types <= disconnected_types
    ]
    for table in tables:
        draft.ignore_table(table, f"no edge leads from its nodes to {schema.target} nodes")
    return bool(tables)


def infer_table_roles(draft: Draft) -> None:
    """Give each table a role, its key columns and, unless it lists edges, its node type.

    Args:
        draft: The plan so far.
    """
    for table in draft.list_tables(None, "nodes", "edges", "attributes"):
        is_declared = table.name in draft.source.declared_plan.tables or draft.source.saved_plan
        if table.header_row == 0 and not (is_declared and draft.get_entry(table).role):
            assign_headerless_roles(draft, table)
    classify_keyed_tables(draft)
    # A table may name a type that makes an earlier table recognizable.
    for table in [*draft.list_tables("edges"), *draft.list_undecided_tables() * 2]:
        entry = draft.get_entry(table)
        if entry.role is None or (entry.role == "edges" and not entry.find_column("target")):
            _classify_table_without_id(draft, table)
    for table in draft.list_undecided_tables():
        _resolve_unclassified_table(draft, table)
    listed_types = [
        name
        for table in draft.list_tables("nodes", "wide")
        for name in list_table_node_types(draft, table)
    ]
    for table in draft.list_tables("attributes"):
        node_type = draft.get_entry(table).node_type
        if node_type and not match_node_type(node_type, listed_types):
            draft.add_implicit_type(node_type)
