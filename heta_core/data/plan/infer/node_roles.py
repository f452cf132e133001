"""Inference of the name, label, split and link columns of the tables that describe nodes."""

import re

import pandas as pd

from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.table_roles import list_node_types
from heta_core.data.plan.infer.type_names import (
    extract_type_name,
    find_column_node_type,
    strip_generic_words,
)
from heta_core.data.plan.model import COLUMN_ROLES_BY_TABLE_ROLE
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ColumnRole
from heta_core.data.tables.cell_values import SPLIT_PART_BY_WORD, parse_booleans, parse_split_parts
from heta_core.data.tables.missing_values import MISSING_SPLIT_MARKERS
from heta_core.data.tables.names import ROLE_ALIASES, make_alias_key, normalize_name
from heta_core.data.tables.table import Table

_MASK_NAME_PATTERN = re.compile(
    rf"(?:is|in|mask)?({'|'.join(SPLIT_PART_BY_WORD)})(?:mask|set|split|node|flag)?s?(\d*)"
)

TableColumn = tuple[Table, str]


def _group_tables_by_nodes(draft: Draft) -> list[list[Table]]:
    """Group the tables that describe the same nodes. Those of several types form one group."""
    typed_tables = draft.list_tables("nodes", "wide")
    node_types = {draft.get_entry(table).node_type for table in typed_tables}
    node_types.update(draft.plan.implicit_types)
    groups: dict[str | None, list[Table]] = {}
    for table in [*typed_tables, *draft.list_tables("attributes")]:
        node_type = draft.get_entry(table).node_type
        groups.setdefault(node_type if node_type in node_types else None, []).append(table)
    return list(groups.values())


def _assign_by_alias(draft: Draft, tables: list[Table], role: ColumnRole) -> list[TableColumn]:
    """Give `role` to the columns with its best alias, unless it is taken. Return its columns."""
    assigned = [
        (table, column) for table in tables for column in draft.get_entry(table).list_columns(role)
    ]
    candidates = [
        (table, column)
        for table in tables
        for column in draft.list_aliased_columns(table, role)[:1]
    ]
    keys = {make_alias_key(column) for _, column in assigned} or {
        min(
            (make_alias_key(column) for _, column in candidates),
            key=ROLE_ALIASES[role].index,
            default="",
        )
    }
    for table, column in candidates:
        if make_alias_key(column) in keys and not draft.get_entry(table).find_column(role):
            draft.assign_role(table, column, role)
            assigned.append((table, column))
    return assigned


def _assign_labels(draft: Draft, tables: list[Table]) -> None:
    """Assign the label, and leave out label-like columns with no more distinct values than it."""
    if not (labels := _assign_by_alias(draft, tables, "label")):
        for table in tables:
            columns = draft.list_undecided_columns(table)
            if len(columns) == 1 and "label" in table.stem.lower():
                draft.assign_role(table, columns[0], "label")
        return
    value_count = pd.concat([table.get_column_text(column) for table, column in labels]).nunique()
    for table in tables:
        for column in draft.list_aliased_columns(table, "label"):
            if table.get_column_text(column).nunique() > value_count:
                break
            draft.assign_role(table, column, "ignore", reason="it may be a second label")


def _has_split_words(table: Table, column: str) -> bool:
    """Return whether a column names the training set and another part, and nothing else."""
    cells = table.column_arrays[column]
    if not isinstance(cells.dtype, pd.StringDtype) or not len(cells):
        return False
    first_value = cells[0].lower()
    if first_value not in SPLIT_PART_BY_WORD and first_value not in MISSING_SPLIT_MARKERS:
        return False
    parts = parse_split_parts(pd.Series(cells.unique()))
    return parts.notna().all() and "train" in set(parts) and len(set(parts) - {""}) > 1


def _match_mask_column(table: Table, column: str) -> re.Match[str] | None:
    """Match the name of a column of booleans such as `train_mask`: its part, and a fold number."""
    match = _MASK_NAME_PATTERN.fullmatch(normalize_name(column))
    return match if match and parse_booleans(table.get_column_text(column)).notna().all() else None


def _assign_split(draft: Draft, tables: list[Table]) -> None:
    """Assign the split columns: by their name, or by content if that leaves one split."""
    has_split = bool(_assign_by_alias(draft, tables, "split"))
    candidates: dict[str, list[TableColumn]] = {}
    for table in tables:
        for column in draft.list_undecided_columns(table):
            if match := _match_mask_column(table, column):
                candidates.setdefault(f"masks {match[2]}".strip(), []).append((table, column))
            elif _has_split_words(table, column):
                candidates.setdefault(column, []).append((table, column))
    if not has_split and "masks" in candidates:
        candidates = {"masks": candidates.pop("masks")} | candidates
    elif not has_split and len(candidates) > 1:
        table, column = next(iter(candidates.values()))[0]
        message = (
            f"{table.name} has several splits: {', '.join(candidates)}. Give the columns of one "
            "the role split with the setting columns."
        )
        choices = {
            name: {"columns": {f"{item.name}:{key}": "split" for item, key in columns}}
            for name, columns in candidates.items()
        }
        draft.ask_question(ReadError(message, Location("columns", table.name, column)), choices)
        return
    assigned = [
        (table, column)
        for table in tables
        for column in draft.get_entry(table).list_columns("split")
    ]
    for index, columns in enumerate(candidates.values()):
        # Masks complete a split of which the user or the format assigned one mask.
        completes_masks = all(
            (own := _match_mask_column(*item))
            and (other := _match_mask_column(*columns[0]))
            and own[2] == other[2]
            for item in assigned
        )
        for table, column in columns:
            if completes_masks if has_split else index == 0:
                draft.assign_role(table, column, "split")
            else:
                draft.assign_role(table, column, "ignore", reason="it is a second split")
    for table in tables:
        entry = draft.get_entry(table)
        for column in entry.list_columns("split"):
            if not entry.columns[column].split_part and (
                match := _match_mask_column(table, column)
            ):
                draft.assign_role(table, column, "split", split_part=SPLIT_PART_BY_WORD[match[1]])


def _assign_links(draft: Draft, table: Table) -> None:
    """Make each foreign key, such as `venue_id`, a link; and give each link its node type."""
    entry = draft.get_entry(table)
    node_types = list_node_types(draft)
    has_foreign_keys = entry.role != "wide" and entry.node_type and not draft.source.export_metadata
    for column in draft.list_undecided_columns(table) if has_foreign_keys else ():
        if normalize_name(column).endswith("id") and find_column_node_type(column, node_types):
            draft.assign_role(table, column, "link")
    for column in entry.list_columns("link"):
        item = entry.columns[column]
        if item.node_type:
            continue
        item.node_type = find_column_node_type(column, node_types)
        if item.node_type is None:
            item.node_type = extract_type_name(column) or column
            draft.add_implicit_type(item.node_type)
        elif entry.node_type:
            name = re.sub(r"(?i)[^a-z0-9]*id$", "", column)
            item.relation = strip_generic_words(f"{entry.node_type}-{name}")


def ignore_inapplicable_roles(draft: Draft) -> None:
    """Leave out the columns whose assigned role does not exist in their kind of table.

    A key of the setting `columns` that names no table applies to all tables with that column.

    Args:
        draft: The plan, in which the tables have their roles.
    """
    for table in draft.list_tables("nodes", "attributes", "wide", "edges"):
        entry = draft.get_entry(table)
        for column, item in entry.columns.items():
            if item.role and item.role not in COLUMN_ROLES_BY_TABLE_ROLE[str(entry.role)]:
                reason = f"a table of {entry.role} has no role {item.role}"
                draft.assign_role(table, column, "ignore", reason=reason)


def infer_node_roles(draft: Draft) -> None:
    """Assign the name, label, split and link columns of all tables that describe nodes.

    Args:
        draft: The plan, in which the tables have their roles and node types.
    """
    for tables in _group_tables_by_nodes(draft):
        for table in tables:
            _assign_links(draft, table)
        _assign_by_alias(draft, tables, "name")
        _assign_labels(draft, tables)
        _assign_split(draft, tables)
