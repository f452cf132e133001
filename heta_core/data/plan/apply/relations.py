"""Reading of edge tables and link columns into one edge set per relation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heta_core.data.limits import check_limit
from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.apply.node_lookup import (
    DANGLING_REASON,
    NOT_FOUND,
    NodeReferences,
    get_relation_names,
    list_endpoint_references,
    resolve_references,
)
from heta_core.data.plan.apply.nodes import NodeGroups, get_node_ids, read_link_items
from heta_core.data.plan.model import TablePlan
from heta_core.data.read_errors import Location, ReadError, locate_setting_errors
from heta_core.data.relations import merge_reverse_relations
from heta_core.data.tables.cell_values import parse_booleans
from heta_core.data.tables.names import match_node_type
from heta_core.data.tables.table import Table
from heta_core.graph import EdgeSet, Relation

RELATION_LIMIT_HINT = "Check that the relation column is the correct one."


@dataclass(frozen=True, eq=False)
class EdgeBlock:
    """The edges of one table or link column that have the same relation name and endpoint types.

    Attributes:
        relation: The relation. Its name may be empty, or shared with other endpoint types.
        pairs: The source and target node indices, shape [2, num_edges].
        table: The table.
        row_indices: For an edge table, the zero-based position of each edge's row.
        is_directed: Whether the table's entry keeps an edge and its reverse as two edges.
    """

    relation: Relation
    pairs: np.ndarray
    table: Table
    row_indices: np.ndarray | None = None
    is_directed: bool = False


def _read_edge_mask(context: ApplyContext, table: Table, entry: TablePlan) -> np.ndarray:
    """Return the mask of the rows that are edges, shape [num_rows]."""
    is_edge = np.ones(len(table.rows), bool)
    for column in entry.list_columns("edge_mask"):
        cells = table.get_column_text(column)
        values = parse_booleans(cells.mask(cells == "-1", "0"))
        if values.isna().any():
            row = values.isna().idxmax()
            raise table.make_row_error(
                row, f"{column!r} must be true or false, not {cells[row][:40]!r}.", column
            )
        is_absent = is_edge & ~values.to_numpy(bool)
        context.record_dropped_rows(table, is_absent.sum(), f"{column!r} marks them as no edge")
        is_edge &= ~is_absent
    return is_edge


def _iter_table_blocks(
    context: ApplyContext, groups: NodeGroups, table: Table, entry: TablePlan
) -> Iterator[EdgeBlock]:
    node_types = list(groups)
    names = get_relation_names(context, table, entry)
    if isinstance(names, str):
        if table.rows.empty and entry.source_type and entry.target_type:
            relation = Relation(names, entry.source_type, entry.target_type)
            yield EdgeBlock(relation, np.zeros((2, 0), np.int64), table)
        name_codes, distinct_names = np.zeros(len(table.rows), np.int64), [names]
    else:
        name_codes, distinct_names = pd.factorize(names)
        # Each relation may be listed with its reverse.
        check_limit("relations", len(distinct_names) / 2, table.name, RELATION_LIMIT_HINT)
    is_edge = _read_edge_mask(context, table, entry)
    (source_types, sources), (target_types, targets) = (
        resolve_references(context, references, get_node_ids(groups), is_edge)
        for references in list_endpoint_references(context, table, entry)
    )
    row_indices = np.flatnonzero(is_edge & (sources != NOT_FOUND) & (targets != NOT_FOUND))
    context.record_dropped_rows(table, is_edge.sum() - len(row_indices), DANGLING_REASON)
    keys = (name_codes * len(node_types) + source_types) * len(node_types) + target_types
    for _, block_rows in pd.Series(row_indices).groupby(keys[row_indices], sort=False):
        rows = block_rows.to_numpy()
        relation = Relation(
            distinct_names[name_codes[rows[0]]],
            node_types[source_types[rows[0]]],
            node_types[target_types[rows[0]]],
        )
        context.record_used_rows(table, len(rows))
        pairs = np.stack([sources[rows], targets[rows]])
        yield EdgeBlock(relation, pairs, table, rows, bool(entry.directed))


def _iter_link_blocks(context: ApplyContext, groups: NodeGroups) -> Iterator[EdgeBlock]:
    plan = context.plan
    links = [
        (node_type, selection, column, selection.entry.columns[column])
        for node_type, group in groups.items()
        for selection in group.selections
        for column in selection.entry.list_columns("link")
    ]
    # The relations of a wide table follow the order of its linked types.
    ranks = {node_type: rank for rank, node_type in enumerate(plan.implicit_types)}
    for node_type, selection, column, entry in sorted(
        links, key=lambda link: ranks.get(str(link[3].node_type), -1)
    ):
        table = selection.table
        cells = table.get_column_text(column).iloc[selection.row_indices]
        linked_type = match_node_type(str(entry.node_type), groups)
        if linked_type is None:
            raise ReadError(
                f"{table.name}: {column!r} links to {entry.node_type} nodes, but there are none.",
                Location("columns", table.name, column),
            )
        listed_ids = None if linked_type in plan.implicit_types else groups[linked_type].ids
        ids, markers = read_link_items(context, cells, listed_ids)
        if len(markers):
            context.notes.append(
                f"{column!r}: {len(markers):,} cells such as {markers.iloc[0]} are empty."
            )
        references = NodeReferences(table, column, ids, linked_type)
        _, targets = resolve_references(context, references, get_node_ids(groups))
        if unknown_count := (targets == NOT_FOUND).sum():
            context.notes.append(
                f"{table.name}: {unknown_count:,} ids in {column!r} are left out: "
                f"{DANGLING_REASON}."
            )
        sources = selection.node_indices[cells.index.get_indexer(ids.index)]
        pairs = np.stack([sources, targets])[:, targets != NOT_FOUND]
        if pairs.size:
            yield EdgeBlock(Relation(entry.relation or "", node_type, linked_type), pairs, table)


def read_edge_blocks(context: ApplyContext, groups: NodeGroups) -> list[EdgeBlock]:
    """Read the edges of all edge tables, and then of all link columns.

    Args:
        context: The source and its plan.
        groups: The nodes of each type, in which the ids are looked up.

    Returns:
        The blocks, in order of first appearance.

    Raises:
        DataError: If an id is empty, unknown or ambiguous, or there are too many relations.
    """
    blocks = []
    relations = set()
    for table, entry in context.iter_tables("edges"):
        for block in _iter_table_blocks(context, groups, table, entry):
            blocks.append(block)
            relations.add(block.relation)
            check_limit("relations", len(relations) / 2, "The graph", RELATION_LIMIT_HINT)
    return [*blocks, *_iter_link_blocks(context, groups)]


def _drop_reverse_duplicates(edges: EdgeSet) -> EdgeSet:
    """Keep only (u, v) with u < v, of each pair that is listed in both directions."""
    sources, targets = edges.pairs
    is_duplicate = edges.contains_keys(EdgeSet.encode_keys(targets, sources)) & (sources > targets)
    return EdgeSet(edges.keys[~is_duplicate])


def build_relations(context: ApplyContext, blocks: list[EdgeBlock]) -> dict[Relation, EdgeSet]:
    """Combine edge blocks into relations, merging repeated and reversed edges as the plan says.

    Args:
        context: The plan, and the notes so far.
        blocks: The result of `read_edge_blocks`.

    Returns:
        The edges of each relation, except the plan's `unused_relations`.

    Raises:
        DataError: If there are too many relations.
        SettingError: If a relation in the plan's `directed` does not exist.
    """
    plan = context.plan
    pairs_by_relation: dict[Relation, list[np.ndarray]] = {}
    directed_relations = set()
    for block in blocks:
        relation = block.relation
        reverse = Relation(relation.name, relation.tail, relation.head)
        if block.is_directed or relation.name in plan.directed:
            directed_relations.add(relation)
        elif relation != reverse and reverse in pairs_by_relation:
            pairs_by_relation[reverse].append(block.pairs[::-1])
            continue
        pairs_by_relation.setdefault(relation, []).append(block.pairs)
    name_counts = Counter(relation.name for relation in pairs_by_relation)
    relations = []
    directed_names = [name for name in plan.directed if name not in name_counts]
    for relation, pair_blocks in pairs_by_relation.items():
        name = relation.name
        if not name or name_counts[name] > 1:
            name = "-".join(filter(None, [relation.head, name, relation.tail]))
        pairs = np.hstack(pair_blocks)
        edges = EdgeSet.from_endpoints(*pairs)
        distinct_count = len(edges)
        if relation.name in plan.directed:
            directed_names.append(name)
        is_directed = relation in directed_relations or name in directed_names
        if is_directed:
            context.directed_relations.add(name)
        elif relation.head == relation.tail:
            edges = _drop_reverse_duplicates(edges)
        if repeated_count := pairs.shape[1] - len(edges):
            context.notes.append(
                f"{name}: {repeated_count:,} repeated or reversed edges count once."
            )
        if len(edges) < distinct_count:
            context.notes.append(
                f"{name} lists {distinct_count - len(edges):,} of its edges in both directions. To "
                "keep each direction as an edge, add it to the setting directed."
            )
        relations.append((Relation(name, relation.head, relation.tail), edges))
    merged = dict(relations)
    if plan.merge_reverse_relations:
        with locate_setting_errors("directed"):
            merged = merge_reverse_relations(relations, context.notes, directed_names)
    check_limit("relations", len(merged), "The graph", RELATION_LIMIT_HINT)
    return {item: edges for item, edges in merged.items() if item.name not in plan.unused_relations}
