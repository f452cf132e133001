"""User-specified edge flips and node injections, applied without any attack budget."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from heta_core.attacks.injection.base import make_injection_edits
from heta_core.errors import EditError
from heta_core.explain.edit_index import EditIndex
from heta_core.graph import AddEdges, Edit, Graph, Perturbation, RemoveEdges
from heta_core.graph.identifiers import (
    Edge,
    find_edge,
    find_edge_id,
    find_node,
    format_edge_name,
    format_short_name,
)

ManualEdit = tuple[Literal["add", "remove", "inject"], str, str, str]
"""A tuple (action, relation, first node, second node).

The action "inject" connects a copy of the second node to the first.
"""


def _convert_manual_edit(
    graph: Graph, step: int, manual_edit: ManualEdit
) -> tuple[Sequence[Edit], str]:
    """Convert a user-specified edge flip or node injection to graph edits and a description."""
    action = manual_edit[0]
    edge = find_edge(graph, manual_edit[1:])
    name, head, tail = edge
    if action == "inject":
        neighbor, template = (find_node(graph, text) for text in manual_edit[2:])
        directed_relation = next(
            candidate
            for candidate in graph.schema.get_relation(name).directed_relations
            if candidate.sender == template[0]
        )
        nodes = graph.nodes[template[0]]
        features = None if nodes.features is None else nodes.features[[template[1]]]
        edits = make_injection_edits(
            step, directed_relation, nodes.count, np.array([[neighbor[1]]]), features
        )
        description = (
            f"a copy of {format_short_name(graph, template)}"
            if nodes.num_features
            else f"a featureless {template[0]}"
        )
        return edits, f"Injected {description}, connected to {format_short_name(graph, neighbor)}"
    exists = find_edge_id(graph, edge) is not None
    if action == "add" and head == tail:
        raise EditError(f"The {name} edge {format_edge_name(graph, edge)} would be a self-loop.")
    if action == "add" and exists:
        raise EditError(f"The {name} edge {format_edge_name(graph, edge)} already exists.")
    if action == "remove" and not exists:
        raise EditError(f"The {name} edge {format_edge_name(graph, edge)} does not exist.")
    edit_class, verb = (AddEdges, "Added") if action == "add" else (RemoveEdges, "Removed")
    return [
        edit_class(step, name, np.array([head[1], tail[1]]))
    ], f"{verb} {format_edge_name(graph, edge)}"


def apply_manual_edits(
    edit_index: EditIndex, manual_edits: Sequence[ManualEdit]
) -> tuple[EditIndex, list[str], list[Edge]]:
    """Append user-specified edge flips and node injections to a perturbation, one per step.

    Args:
        edit_index: The perturbation to extend.
        manual_edits: The edits, in order.

    Returns:
        The extended perturbation's index, and each edit's description and edge.

    Raises:
        EditError: If an added edge exists or is a self-loop, or a removed edge does not exist.
        SettingError: If a node or relation is unknown, or the node types do not match the relation.
    """
    perturbation = edit_index.perturbation
    graph = edit_index.edited
    descriptions = []
    edges = []
    for manual_edit in manual_edits:
        edits, description = _convert_manual_edit(graph, perturbation.num_steps + 1, manual_edit)
        relation = graph.schema.get_relation(manual_edit[1])
        head, tail = edits[-1].pairs[:, 0].tolist()  # type: ignore[union-attr]
        edges.append((relation.name, (relation.head, head), (relation.tail, tail)))
        perturbation = Perturbation((*perturbation.edits, *edits))
        # Injected nodes' names are numbered over the whole perturbation, so it is reapplied.
        graph = (
            perturbation.apply_to_graph(edit_index.clean)
            if len(edits) > 1
            else Perturbation((*edits,)).apply_to_graph(graph)
        )
        descriptions.append(description)
    return EditIndex(edit_index.clean, perturbation, graph), descriptions, edges
