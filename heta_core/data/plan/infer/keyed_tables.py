"""Inference for the tables that have an id column: nodes, or attributes of other nodes."""

from collections.abc import Collection

import pandas as pd

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.key_columns import (
    MAX_EXAMINED_COLUMNS,
    compute_known_fraction,
    find_endpoint_columns,
    find_endpoint_type_column,
    find_id_column,
    find_key_column,
    find_untyped_endpoint_columns,
    has_integers,
    is_named_as_type,
)
from heta_core.data.plan.infer.type_names import (
    extract_type_name,
    find_node_types_in_name,
    find_split_part,
    is_attribute_stem,
    list_subject_words,
    strip_generic_words,
)
from heta_core.data.plan.model import ENDPOINT_TYPE_ROLES
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.cell_values import compute_membership_mask
from heta_core.data.tables.table import Table


def _is_edge_table(draft: Draft, table: Table, ids_by_table: dict[Table, pd.Series]) -> bool:
    """Return whether a table with an id column lists edges, as exported edge tables often do."""
    others = [other for other in ids_by_table if other is not table]
    if (source := draft.find_column(table, "source")) and draft.find_column(table, "target"):
        if strip_generic_words(table.stem) != table.stem and "node" not in table.stem.lower():
            return True
        other_ids = pd.concat([pd.Series(dtype=str), *(ids_by_table[other] for other in others)])
        is_known = compute_known_fraction(table.get_column_text(source), other_ids) > 0.5
        return is_known and draft.find_column(table, "id") is not None
    if draft.find_column(table, "label") or draft.find_column(table, "name"):
        return False
    subjects = [subject for other in others if (subject := strip_generic_words(other.stem))]
    return bool(find_endpoint_columns(draft, table, subjects))


def _assign_id_columns(draft: Draft) -> list[Table]:
    """Assign the id columns, and return the undecided tables that are keyed by one."""
    tables = [*draft.list_tables("nodes", "attributes"), *draft.list_undecided_tables()]
    columns = {table: column for table in tables if (column := find_id_column(draft, table))}
    ids_by_table = {table: table.get_column_text(column) for table, column in columns.items()}
    keyed_tables = [
        table
        for table in columns
        if draft.get_entry(table).role or not _is_edge_table(draft, table, ids_by_table)
    ]
    for table in keyed_tables:
        draft.assign_role(table, columns[table], "id")
    return [table for table in keyed_tables if draft.get_entry(table).role is None]


def _assign_node_type(draft: Draft, table: Table, is_only_node_table: bool) -> None:
    """Choose a node table's type column or, where files are named after types, its type name."""
    entry = draft.get_entry(table)
    entry.role = "nodes"
    if entry.node_type or entry.find_column("type"):
        return
    subject = strip_generic_words(table.stem)
    column = draft.find_column(table, "type")
    values = list(table.get_column_text(column).unique()) if column else []
    repeats_name = len(values) == 1 and find_node_types_in_name(table.stem, values)
    if column and (is_only_node_table or repeats_name or not subject):
        draft.assign_role(table, column, "type")
    else:
        entry.node_type = subject or "node"


def _find_described_tables(draft: Draft, table: Table, node_tables: list[Table]) -> list[Table]:
    """List the node tables whose nodes `table` could describe: by its ids, and then its name."""
    ids = draft.read_ids(table)
    fractions = {other: compute_known_fraction(ids, draft.read_ids(other)) for other in node_tables}
    candidates = [other for other, fraction in fractions.items() if fraction == 1]
    names = f"{table.stem} {draft.get_entry(table).find_column('id') or ''}"
    named = [
        other
        for other in node_tables
        if fractions[other] > 0.5
        and find_node_types_in_name(names, [strip_generic_words(other.stem)])
    ]
    if not (candidates or has_integers(ids)):
        candidates = [other for other, fraction in fractions.items() if fraction > 0.5]
    # A split belongs to the labelled nodes, whichever other types have the same ids.
    labeled = [other for other in candidates if draft.find_column(other, "label")]
    return named or (labeled if find_split_part(table.stem) else []) or candidates


def _is_class_list(draft: Draft, table: Table) -> bool:
    """Return whether a table such as classes.csv has one row for each label of another table."""
    if own_column := draft.find_column(table, "label"):
        is_inferred = table.header_row == 0 and not find_split_part(table.stem)
        return is_inferred and table.rows[own_column].is_unique
    ids = set(draft.read_ids(table))
    return any(
        set(other.get_column_text(column).unique()) - {""} == ids
        for other in draft.list_tables(None, "nodes", "attributes")
        if len(other.rows) > len(ids)
        and not draft.find_column(other, "source")
        and (column := draft.find_column(other, "label"))
    )


def assign_attributes(draft: Draft, table: Table, node_type: str | None) -> None:
    """Make a table one of attributes, and of the part of the split that its name mentions.

    Args:
        draft: The plan so far.
        table: The table.
        node_type: The type of its nodes, or None if its ids or its type column tell.
    """
    entry = draft.get_entry(table)
    entry.role = "attributes"
    entry.node_type = entry.node_type or node_type
    if entry.node_type is None:
        draft.assign_role(table, draft.find_column(table, "type"), "type")
    if not draft.find_column(table, "split"):
        entry.split_part = entry.split_part or find_split_part(table.stem)  # type: ignore[assignment]


def ask_node_type(draft: Draft, table: Table, node_types: Collection[str]) -> None:
    """Ask which type of nodes an attribute table describes.

    Args:
        draft: The plan so far.
        table: The table.
        node_types: The candidates.
    """
    draft.get_entry(table).role = "attributes"
    message = (
        f"{table.name} could describe several node types: {', '.join(node_types)}. Put the type in "
        "its name, or set its node_type in the setting tables."
    )
    draft.ask_question(
        ReadError(message, Location("tables", table.name)),
        {name: {"tables": {table.name: {"node_type": name}}} for name in node_types},
    )


def _is_mentioned_by_edges(draft: Draft, table: Table, keyed_tables: list[Table]) -> bool:
    """Return whether the names of a table without an id column mention this table's subject."""
    names = []
    for other in draft.list_tables(None, "edges"):
        if other not in keyed_tables:
            names += [other.stem, *other.rows.columns[:MAX_EXAMINED_COLUMNS]]
            for role in ("relation", *ENDPOINT_TYPE_ROLES):
                if column := draft.find_column(other, role):
                    names += list(other.get_column_text(column).unique()[:1000])
    return any(find_node_types_in_name(name, [strip_generic_words(table.stem)]) for name in names)


def _list_supplements(draft: Draft, tables: list[Table]) -> list[Table]:
    """List the tables such as heights.csv, whose ids are all those of another table's nodes."""
    # Integer ids of different types coincide by chance.
    ids = {table: draft.read_ids(table) for table in tables if not is_attribute_stem(table.stem)}
    ranks = {
        table: (
            _is_mentioned_by_edges(draft, table, tables) or is_named_as_type(draft, table),
            len(table.rows),
            -len(list_subject_words(table.stem)),
            draft.find_column(table, "label") is not None,
            -index,
        )
        for index, table in enumerate(ids)
        if not has_integers(ids[table])
    }
    return [
        table
        for table, rank in ranks.items()
        if not rank[0]
        and any(
            rank < ranks[other] and compute_membership_mask(ids[table], ids[other]).all()
            for other in ranks
        )
    ]


def _match_attribute_tables(draft: Draft, tables: list[Table]) -> list[Table]:
    """Tell node tables from attribute tables. Return the attribute tables that match no nodes."""
    for table in tables:
        if is_attribute_stem(table.stem) and _is_class_list(draft, table):
            draft.ignore_table(table, "it lists the classes, and no nodes")
    tables = [table for table in tables if draft.get_entry(table).role is None]
    supplements = _list_supplements(draft, tables)
    attribute_tables = draft.list_tables("attributes") + [
        table
        for table in tables
        if (is_attribute_stem(table.stem) and not is_named_as_type(draft, table))
        or table in supplements
    ]
    node_tables = draft.list_tables("nodes") + [
        table for table in tables if table not in attribute_tables
    ]
    described = {
        table: _find_described_tables(draft, table, node_tables)
        for table in attribute_tables
        if not draft.get_entry(table).node_type
    }
    unmatched = [table for table, matches in described.items() if not matches]
    for table in node_tables:
        _assign_node_type(draft, table, len(node_tables) + len(unmatched) == 1)
    for table in attribute_tables:
        node_types = [draft.get_entry(other).node_type for other in described.get(table, ())]
        if len(set(node_types)) > 1:
            ask_node_type(draft, table, [name for name in node_types if name])
        elif table not in unmatched:
            assign_attributes(draft, table, next(iter(node_types), None))
    return unmatched


def _collect_unlisted_ids(draft: Draft) -> dict[str, list[pd.Series]]:
    """Collect the ids of each type that only a column's name, or a column of types, mentions."""
    ids_by_type: dict[str, list[pd.Series]] = {}
    for table in draft.list_undecided_tables():
        columns = find_untyped_endpoint_columns(draft, table, [])
        if not columns and (key := find_key_column(draft, table, [])):
            columns = [key[0]]
        for column in columns or find_endpoint_columns(draft, table, []):
            ids = table.get_column_text(column)
            if type_column := find_endpoint_type_column(draft, table, column):
                for name in table.get_column_text(type_column).unique()[:MAX_EXAMINED_COLUMNS]:
                    ids_by_type.setdefault(name, []).append(ids)
            elif node_type := extract_type_name(column):
                ids_by_type.setdefault(node_type, []).append(ids)
    return ids_by_type


def _classify_unmatched_attributes(draft: Draft, tables: list[Table]) -> None:
    """Decide on tables such as labels.csv, whose nodes no node table lists."""
    unlisted_ids = _collect_unlisted_ids(draft) if tables else {}
    subjects = {table: "_".join(list_subject_words(table.stem)) for table in tables}
    for table, subject in subjects.items():
        ids = draft.read_ids(table)
        node_types = find_node_types_in_name(subject, unlisted_ids)[-1:] or [
            node_type
            for node_type, pieces in unlisted_ids.items()
            if not subject and compute_known_fraction(ids, pd.concat(pieces)) > 0.5
        ]
        is_one_of_several = list(subjects.values()).count(subject) > 1
        if len(node_types) > 1:
            ask_node_type(draft, table, node_types)
        elif node_types or is_one_of_several or table.header_row == 0:
            assign_attributes(draft, table, next(iter(node_types), subject or "node"))
        else:
            _assign_node_type(draft, table, len(tables) == 1 and not draft.list_tables("nodes"))


def classify_keyed_tables(draft: Draft) -> None:
    """Find the tables that have an id column, and make each one of nodes or of attributes.

    Args:
        draft: The plan so far.
    """
    _classify_unmatched_attributes(draft, _match_attribute_tables(draft, _assign_id_columns(draft)))
