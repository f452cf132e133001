"""Listing of the nodes of each type, from node tables, wide tables and the ids that edges name."""

import numpy as np
import pandas as pd

from heta_core.data.limits import check_limit
from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.apply.node_columns import MULTI_LABEL_MESSAGE, NodeGroup, RowSelection
from heta_core.data.plan.apply.node_lookup import (
    DANGLING_REASON,
    NOT_FOUND,
    NodeReferences,
    factorize_ids,
    find_node_indices,
    list_endpoint_references,
    resolve_references,
)
from heta_core.data.plan.model import TablePlan
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.tables.cell_values import (
    compute_membership_mask,
    matches_all_cells,
    split_list_cells,
    strip_zero_decimals,
)
from heta_core.data.tables.missing_values import MISSING_NAME_MARKERS
from heta_core.data.tables.names import match_node_type, normalize_name
from heta_core.data.tables.table import Table

SUM_ROW_IDS = ("total", "totals", "sum", "grandtotal")

NodeGroups = dict[str, NodeGroup]


def get_node_ids(groups: NodeGroups) -> dict[str, pd.Index]:
    """Return the ids of the nodes of each type.

    Args:
        groups: The nodes of each type.

    Returns:
        `NodeGroup.ids` by type.
    """
    return {node_type: group.ids for node_type, group in groups.items()}


def read_row_ids(table: Table, column: str | None) -> pd.Series:
    """Return the node id of each row of a table.

    Args:
        table: The table.
        column: Its id column. Without one, the ids are the row positions.

    Returns:
        Text of shape [num_rows], indexed by row position.
    """
    if column is None:
        return pd.Series(np.arange(len(table.rows))).astype(str)
    ids = table.get_column_text(column).reset_index(drop=True)
    return ids.str.removesuffix(".0") if matches_all_cells(ids, r"\d+\.0") else ids


def _drop_repeated_rows(
    context: ApplyContext, table: Table, entry: TablePlan, ids: pd.Series
) -> pd.Series:
    """Drop the rows that duplicate another row, and raise if rows with the same id differ."""
    if ids.is_unique:
        return ids
    repeated = ids[ids.duplicated(keep=False)]
    columns = [name for name in table.rows if name != table.index_column]
    rows = table.rows.iloc[repeated.index][columns].set_axis(repeated.index)
    distinct = repeated[rows.astype(str).drop_duplicates().index]
    if len(conflicts := distinct[distinct.duplicated()]):
        position = conflicts.index[0]
        first_position = (repeated == ids[position]).idxmax()
        label_column = entry.find_column("label")
        labels = table.get_column_text(label_column) if label_column else None
        cause = "with other values."
        if labels is not None and labels.iloc[position] != labels.iloc[first_position]:
            cause = f"with another label. {MULTI_LABEL_MESSAGE}"
        raise table.make_row_error(
            table.rows.index[position],
            f"the id {ids[position]!r} is in row {table.rows.index[first_position]} too, {cause}",
        )
    context.record_dropped_rows(table, ids.duplicated().sum(), "they repeat an earlier row")
    return ids.drop_duplicates()


def _list_node_rows(context: ApplyContext, table: Table, entry: TablePlan) -> dict[str, pd.Series]:
    """Return the ids of a node table's rows, indexed by row position, for each node type."""
    id_column = entry.find_column("id")
    ids = read_row_ids(table, id_column)
    if (is_empty := ids == "").any():
        raise table.make_row_error(
            table.rows.index[is_empty.argmax()],
            "the node has no id. Delete the row if it is not a node, such as a row of units.",
            id_column,
        )
    if len(ids) and normalize_name(ids.iloc[-1]) in SUM_ROW_IDS:
        raise table.make_row_error(
            table.rows.index[-1],
            f"this looks like a sum row (id {ids.iloc[-1]!r}). Delete it, or move it up if it is "
            "a node.",
        )
    if (type_column := entry.find_column("type")) is None:
        return {str(entry.node_type): _drop_repeated_rows(context, table, entry, ids)}
    types = table.get_column_text(type_column)
    if (is_empty := types == "").any():
        raise table.make_row_error(is_empty.idxmax(), "the node has no type.", type_column)
    types = context.merge_spellings(types, "Node types")
    check_limit("node_types", types.nunique(), table.name, f"Check the role of {type_column!r}.")
    return {
        node_type: _drop_repeated_rows(context, table, entry, type_ids)
        for node_type, type_ids in ids.groupby(types.array, sort=False)
    }


def _list_wide_rows(context: ApplyContext, table: Table, entry: TablePlan) -> pd.Series:
    """Return the ids of a wide table's rows that become nodes, indexed by row position."""
    id_column = entry.find_column("id")
    ids = read_row_ids(table, id_column)

    def drop_rows(is_dropped: np.ndarray, reason: str) -> pd.Series:
        context.record_dropped_rows(table, is_dropped.sum(), reason)
        return ids[~is_dropped]

    def find_empty_cells(column: str) -> np.ndarray:
        return (table.get_column_text(column) == "").to_numpy()[ids.index]

    for column in context.plan.required:
        ids = drop_rows(find_empty_cells(column), f"they lack the required {column!r}")
    ids = drop_rows((ids.duplicated() & (ids != "")).to_numpy(), "they repeat an id")
    if columns := entry.list_columns("label", "link"):
        # Such a row is usually a total or a row of units, and would skew the features.
        is_empty = np.all([find_empty_cells(column) for column in columns], axis=0)
        ids = drop_rows(is_empty, "they have no label and no link")
    return ids


def read_listed_nodes(context: ApplyContext) -> NodeGroups:
    """List the nodes of the node tables and wide tables.

    Args:
        context: The source and its plan.

    Returns:
        The nodes of each type, in order of first appearance.

    Raises:
        DataError: If an id or type is empty, an id is repeated, or there are too many types.
    """
    groups: NodeGroups = {}
    for table, entry in context.iter_tables("nodes", "wide"):
        if entry.role == "wide":
            ids_by_type = {str(entry.node_type): _list_wide_rows(context, table, entry)}
        else:
            ids_by_type = _list_node_rows(context, table, entry)
        has_named_ids = entry.role == "nodes" and entry.find_column("id") is not None
        for node_type, ids in ids_by_type.items():
            group = groups.setdefault(
                node_type, NodeGroup(node_type, pd.Index([], str), has_named_ids=has_named_ids)
            )
            if len(group.ids) and (is_repeated := compute_membership_mask(ids, group.ids)).any():
                raise ReadError(
                    f"Both {group.selections[0].table.name} and {table.name} list the {node_type} "
                    f"node {ids[is_repeated].iloc[0]!r}. Give one of them the role attributes, or "
                    "ignore it.",
                    Location("tables", table.name),
                )
            node_indices = len(group.ids) + np.arange(len(ids))
            group.selections.append(RowSelection(table, entry, ids.index.to_numpy(), node_indices))
            group.ids = group.ids.append(pd.Index(ids.array))
            context.record_used_rows(table, len(ids))
        check_limit("node_types", len(groups), f"With {table.name}, the graph")
    return groups


def read_link_items(
    context: ApplyContext, cells: pd.Series, node_ids: pd.Index | None
) -> tuple[pd.Series, pd.Series]:
    """Split the cells of a link column into the ids that they name.

    Args:
        context: The plan, which has the list separator.
        cells: Text cells, shape [num_rows].
        node_ids: The ids that a table lists for the linked type. Such a cell is taken as it is.

    Returns:
        The ids, and the markers of missing values, each with the index label of its cell.
    """
    is_id = (
        np.zeros(len(cells), bool) if node_ids is None else compute_membership_mask(cells, node_ids)
    )
    items = split_list_cells(cells[~is_id], context.plan.separator)
    is_missing = items.isin(MISSING_NAME_MARKERS)
    return pd.concat([cells[is_id], items[~is_missing]]), items[is_missing]


def _make_attribute_references(table: Table, entry: TablePlan) -> NodeReferences:
    id_column = entry.find_column("id")
    type_column = entry.find_column("type")
    types = table.get_column_text(type_column) if type_column else entry.node_type or ""
    ids = read_row_ids(table, id_column).set_axis(table.rows.index)
    return NodeReferences(table, id_column or "", ids, types)


def _add_implicit_nodes(context: ApplyContext, groups: NodeGroups) -> None:
    """Add a node for each id of an implicit type that an edge, attribute or link names."""
    named_ids: dict[str, list[pd.Series]] = {name: [] for name in context.plan.implicit_types}
    references = [_make_attribute_references(*item) for item in context.iter_tables("attributes")]
    for table, entry in context.iter_tables("edges"):
        references += list_endpoint_references(context, table, entry)
    for reference in references:
        type_codes, type_names = reference.factorize_types()
        for type_code, type_name in enumerate(type_names):
            node_type = match_node_type(type_name, [*groups, *named_ids]) if type_name else None
            if node_type in named_ids:
                _, ids = factorize_ids(reference.ids[type_codes == type_code])
                named_ids[node_type].append(strip_zero_decimals(ids))
    link_types = set()
    for selection in (selection for group in groups.values() for selection in group.selections):
        for column in selection.entry.list_columns("link"):
            if (node_type := selection.entry.columns[column].node_type) in named_ids:
                cells = selection.table.get_column_text(column).iloc[selection.row_indices]
                named_ids[node_type].append(read_link_items(context, cells, None)[0])
                link_types.add(node_type)
    for node_type, pieces in named_ids.items():
        ids = pd.concat([pd.Series(dtype=str), *pieces]).drop_duplicates()
        group = groups.get(node_type) or NodeGroup(node_type, pd.Index([], str))
        ids = ids[(ids != "") & (find_node_indices(group.ids, ids) == NOT_FOUND)].sort_values()
        if ids.empty:
            continue
        if node_type not in link_types:
            # Among ids of one form, such as 9 and 10 or p9 and p10, this is numeric order.
            ids = ids.sort_values(key=lambda values: values.str.len(), kind="stable")
            context.notes.append(
                f"{len(ids):,} {node_type} nodes are in no node table, and were created from the "
                "ids that name them."
            )
        group.ids = group.ids.append(pd.Index(ids.array))
        groups[node_type] = group


def _attach_attributes(
    context: ApplyContext, groups: NodeGroups, table: Table, entry: TablePlan
) -> None:
    """Add the rows of an attribute table to the groups of the nodes that they describe."""
    node_types = list(groups)
    references = _make_attribute_references(table, entry)
    if references.column:
        type_indices, node_indices = resolve_references(context, references, get_node_ids(groups))
    else:
        node_type = match_node_type(entry.node_type or "", node_types)
        node_count = len(groups[node_type].ids) if node_type else 0
        if node_type is None or node_count != len(table.rows):
            raise ReadError(
                f"{table.name} has no id column, so it needs one row for each of the "
                f"{node_count:,} {entry.node_type} nodes, but has {len(table.rows):,}.",
                Location("tables", table.name),
            )
        type_indices = np.full(node_count, node_types.index(node_type))
        node_indices = np.arange(node_count)
    is_found = node_indices != NOT_FOUND
    context.record_dropped_rows(table, (~is_found).sum(), DANGLING_REASON)
    for type_index in np.unique(type_indices[is_found]):
        ids = references.ids.reset_index(drop=True)[is_found & (type_indices == type_index)]
        row_indices = _drop_repeated_rows(context, table, entry, ids).index.to_numpy()
        selection = RowSelection(table, entry, row_indices, node_indices[row_indices])
        groups[node_types[type_index]].selections.append(selection)
        context.record_used_rows(table, len(row_indices))


def read_nodes(context: ApplyContext) -> NodeGroups:
    """List all nodes, with the table rows that describe them.

    Args:
        context: The source and its plan.

    Returns:
        The nodes of each type: first the types that tables list, then the implicit ones.

    Raises:
        DataError: If an id is empty, repeated or unknown, or there are too many nodes or types.
    """
    check_limit("node_types", len(context.plan.implicit_types), "The graph")
    groups = read_listed_nodes(context)
    if context.plan.implicit_types:
        _add_implicit_nodes(context, groups)
    check_limit("node_types", len(groups), "The graph")
    check_limit("nodes", sum(len(group.ids) for group in groups.values()), "The graph")
    for table, entry in context.iter_tables("attributes"):
        _attach_attributes(context, groups, table, entry)
    return groups
