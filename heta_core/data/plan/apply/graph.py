"""Assembly of a graph from a data source and its plan."""

from dataclasses import dataclass, replace

from heta_core.data.plan.apply.context import ApplyContext, RowCount
from heta_core.data.plan.apply.features import (
    FeatureBlock,
    aggregate_linked_features,
    build_node_set,
    encode_features,
)
from heta_core.data.plan.apply.labels import read_labels, read_split
from heta_core.data.plan.apply.node_columns import NodeColumn, NodeGroup
from heta_core.data.plan.apply.nodes import NodeGroups, read_nodes
from heta_core.data.plan.apply.relations import EdgeBlock, build_relations, read_edge_blocks
from heta_core.data.plan.apply.validation import (
    check_plan,
    describe_missing_tables,
    list_unused_input_notes,
)
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location, ReadError
from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema
from heta_core.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class AppliedPlan:
    """A graph, with the record of where its parts come from.

    Attributes:
        graph: The validated graph.
        row_counts: The used and dropped rows of each table, by its name.
        target_nodes: The table rows of the target type.
        label_column: The target type's labels.
        target_features: The features that each column gives the target type.
        edge_blocks: The edges that each table and link column gives.
        directed_relations: The relations in which an edge and its reverse stayed two edges.
    """

    graph: Graph
    row_counts: dict[str, RowCount]
    target_nodes: NodeGroup
    label_column: NodeColumn
    target_features: list[FeatureBlock]
    edge_blocks: list[EdgeBlock]
    directed_relations: frozenset[str]


def _add_linked_features(
    groups: NodeGroups, nodes: dict[str, NodeSet], edges: dict[Relation, EdgeSet]
) -> None:
    """Give each type that only a wide table's link columns define the features of its rows."""
    for relation, edge_set in edges.items():
        is_linked = not groups[relation.tail].selections and any(
            selection.entry.role == "wide"
            and any(
                column.node_type == relation.tail for column in selection.entry.columns.values()
            )
            for selection in groups[relation.head].selections
        )
        if is_linked and nodes[relation.tail].features is None:
            linked_nodes = replace(nodes[relation.tail], names=tuple(groups[relation.tail].ids))
            nodes[relation.tail] = aggregate_linked_features(
                linked_nodes, nodes[relation.head], edge_set.pairs
            )


def _note_repeated_rows(context: ApplyContext, group: NodeGroup) -> None:
    """Count the rows of a wide table without ids that are equal, and yet separate nodes."""
    for selection in group.selections:
        table = selection.table
        if selection.entry.role != "wide" or selection.entry.find_column("id"):
            continue
        rows = table.rows.iloc[selection.row_indices].drop(columns=table.index_column or [])
        if repeated_count := rows.astype(str).duplicated().sum():
            context.notes.append(
                f"{table.name}: {repeated_count:,} rows repeat an earlier row, and are separate "
                "nodes because no column has the role id."
            )


def _note_other_labels(context: ApplyContext, groups: NodeGroups) -> None:
    """Name the label and split cells of the types other than the target type."""
    for node_type, group in groups.items():
        if node_type == context.plan.target_type:
            continue
        for column in group.list_columns("label", "split"):
            if (column.text != "").any():
                context.notes.append(
                    f"{column.table.name}: {column.name!r} is not used for {node_type} nodes: the "
                    f"target type is {context.plan.target_type}."
                )


def apply_plan(
    source: DataSource, plan: ImportPlan, split_seed: int = 0, progress: Progress = ignore_progress
) -> AppliedPlan:
    """Build the graph that a complete plan describes.

    Args:
        source: The parsed input.
        plan: The plan. A table or column that it lacks is reported as unused.
        split_seed: Seed for the parts of the split that the input does not fix.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The graph, whose notes name everything that was merged, imputed, drawn or left out.

    Raises:
        DataError: If the plan is incomplete or does not match the source, or a cell is invalid.
        SettingError: If the plan names a relation that does not exist.
    """
    check_plan(source, plan)
    context = ApplyContext(source, plan)
    target_type = str(plan.target_type)
    progress(0, "Listing the nodes")
    groups = read_nodes(context)
    label_column = groups[target_type].find_column("label") if target_type in groups else None
    if label_column is None:
        raise ReadError(f"No column holds labels of {target_type} nodes.", Location("labelled"))
    progress(0.2, "Reading the edges")
    edge_blocks = read_edge_blocks(context, groups)
    edges = build_relations(context, edge_blocks)
    if source.export_metadata:
        edges = source.export_metadata.add_empty_relations(edges)
    else:
        context.notes += [
            f"The relation {item.name} has no edges." for item in edges if not edges[item]
        ]
    connected_types = {node_type for item in edges for node_type in (item.head, item.tail)}
    if target_type not in connected_types:
        raise ReadError(
            f"No relation is incident to the target type {target_type!r}. Check the node types of "
            f"the tables.{describe_missing_tables(source, plan)}",
            Location("tables"),
        )
    groups = {
        node_type: group
        for node_type, group in groups.items()
        if group.selections or node_type in connected_types
    }
    progress(0.5, "Encoding the features")
    target_features = encode_features(context, groups[target_type])
    nodes = {
        node_type: build_node_set(
            context,
            group,
            target_features if node_type == target_type else encode_features(context, group),
        )
        for node_type, group in groups.items()
    }
    _add_linked_features(groups, nodes, edges)
    labels = read_labels(context, label_column)
    _note_repeated_rows(context, groups[target_type])
    _note_other_labels(context, groups)
    graph = Graph(
        source.name,
        Schema(tuple(nodes), tuple(edges), target_type),
        nodes,
        {relation.name: edge_set for relation, edge_set in edges.items()},
        labels,
        plan.classes or (),
        read_split(context, groups[target_type], labels, split_seed),
    )
    if source.export_metadata:
        graph = source.export_metadata.apply_to_graph(graph)
    graph.validate_consistency()
    for node_type in nodes:
        if isolated_count := int((graph.degrees(node_type) == 0).sum()):
            context.notes.append(f"{isolated_count:,} {node_type} nodes have no edge.")
    notes = [*plan.notes, *list_unused_input_notes(context), *context.notes]
    graph = replace(graph, notes=tuple(dict.fromkeys(notes)))
    if source.restore_metadata:
        graph = source.restore_metadata(graph)
    if plan.metapaths:
        for route in plan.metapaths:
            graph.schema.parse_half_metapath(",".join(route))
        graph = replace(graph, schema=replace(graph.schema, routes=plan.metapaths))
    return AppliedPlan(
        graph,
        context.row_counts,
        groups[target_type],
        label_column,
        target_features,
        edge_blocks,
        frozenset(context.directed_relations.intersection(graph.edges)),
    )
