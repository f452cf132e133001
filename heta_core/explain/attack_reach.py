"""An attack as a whole: its edits in groups, and the test nodes that each group reaches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from heta_core.explain.edit_index import EditIndex
from heta_core.graph import EdgeSet, Graph
from heta_core.graph.graph import compute_node_offsets

UNREACHED = 0


@dataclass(frozen=True, eq=False)
class EditGroup:
    """The injected nodes of one type and relation, or the added or removed edges of one relation.

    Attributes:
        relation: The relation's name. An injected node belongs to the one with most of its edges.
        edit_type: "injected", "added" or "removed".
        node_type: The type of `nodes`.
        nodes: One node per edit, [num_edits]: the injected node, or one end of the flipped edge.
        pairs: The flipped edges, [2, num_edits], or `None` for injected nodes.
    """

    relation: str
    edit_type: str
    node_type: str
    nodes: np.ndarray
    pairs: np.ndarray | None = None

    @property
    def label(self) -> str:
        """The count and type of the edits, such as "44 injected: author" or "12 edges added"."""
        if self.pairs is None:
            return f"{len(self.nodes):,} injected: {self.node_type}"
        return f"{len(self.nodes):,} {self.edit_type}"


@dataclass(frozen=True, eq=False)
class AttackReach:
    """The distance from each test node to the nearest edits.

    A neighbor of an injected node, and an end of a flipped edge, are at distance 1: the edit
    changes their messages in the first layer.

    Attributes:
        groups: The edits, grouped.
        max_hops: The search depth, which is the victims' default number of layers.
        distances: Hops from the nearest edit, or `UNREACHED`, [num_test_nodes].
        group_fractions: The fraction of a test node's shortest paths to the edits that end in
            each group, [num_test_nodes, num_groups]. The row of an unreached node is 0.
    """

    groups: list[EditGroup]
    max_hops: int
    distances: np.ndarray
    group_fractions: np.ndarray

    @classmethod
    def from_edits(cls, edit_index: EditIndex) -> AttackReach:
        """Run a breadth-first search from the edits of an attack, on the attacked graph.

        Args:
            edit_index: The attack's edits, with the clean and the attacked graph.

        Returns:
            The groups and the test nodes' distances.
        """
        graph = edit_index.edited
        groups = [*_iter_injected_groups(edit_index), *_iter_flipped_groups(edit_index)]
        offsets = compute_node_offsets(graph.node_counts)
        test_nodes = offsets[graph.schema.target] + graph.split.test
        adjacency = build_global_adjacency(graph)
        injected_counts = np.zeros((graph.num_nodes, len(groups)), np.float32)
        path_counts = np.zeros_like(injected_counts)
        for column, group in enumerate(groups):
            if group.pairs is None:
                injected_counts[offsets[group.node_type] + group.nodes, column] = 1
            else:
                relation = graph.schema.get_relation(group.relation)
                ends = group.pairs + np.array([[offsets[relation.head]], [offsets[relation.tail]]])
                path_counts[:, column] = np.bincount(ends.ravel(), minlength=graph.num_nodes)
        path_counts += adjacency @ injected_counts + adjacency.T @ injected_counts
        distances = np.where(injected_counts.any(1), -1, UNREACHED)
        shortest_path_counts = np.zeros((len(test_nodes), len(groups)), np.float32)
        for hop in range(1, graph.schema.num_layers + 1):
            if hop > 1:
                path_counts = adjacency @ path_counts + adjacency.T @ path_counts
            path_counts[distances != UNREACHED] = 0
            distances[path_counts.any(1)] = hop
            shortest_path_counts += path_counts[test_nodes]
        totals = shortest_path_counts.sum(1, keepdims=True).clip(min=1)
        return cls(
            groups, graph.schema.num_layers, distances[test_nodes], shortest_path_counts / totals
        )

    def count_edits_by_relation(self) -> dict[str, int]:
        """Count the budget that each relation received.

        Returns:
            Relation name → the number of injected nodes or flipped edges, if it is not 0.
        """
        counts: dict[str, int] = {}
        for group in self.groups:
            counts[group.relation] = counts.get(group.relation, 0) + len(group.nodes)
        return counts


def build_global_adjacency(graph: Graph) -> sparse.coo_array:
    """Build the adjacency of all relations in one direction, with the node types concatenated.

    Args:
        graph: The graph.

    Returns:
        Shape [num_nodes, num_nodes], with a 1 from each edge's head to its tail.
    """
    offsets = compute_node_offsets(graph.node_counts)
    heads, tails = np.concatenate(
        [
            graph.edges[relation.name].pairs
            + np.array([[offsets[relation.head]], [offsets[relation.tail]]])
            for relation in graph.schema.relations
        ],
        axis=1,
    )
    shape = graph.num_nodes, graph.num_nodes
    return sparse.coo_array((np.ones(len(heads), np.float32), (heads, tails)), shape)


def _iter_injected_groups(edit_index: EditIndex) -> Iterator[EditGroup]:
    """Group the injected nodes by type and by the relation in which they have most edges."""
    graph = edit_index.edited
    for node_type, nodes in graph.nodes.items():
        first_index = edit_index.clean.nodes[node_type].count
        if nodes.count == first_index:
            continue
        degrees = np.zeros((len(graph.edges), nodes.count), int)
        for direction in graph.schema.list_outgoing_relations(node_type):
            sources = edit_index.edited_edge_graph.get_directed_edge_index(direction)[0]
            row = graph.schema.relation_names.index(direction.relation)
            degrees[row] += np.bincount(sources, minlength=nodes.count)
        main_relations = degrees[:, first_index:].argmax(0)
        for row in np.unique(main_relations).tolist():
            members = first_index + np.flatnonzero(main_relations == row)
            yield EditGroup(graph.schema.relation_names[row], "injected", node_type, members)


def _iter_flipped_groups(edit_index: EditIndex) -> Iterator[EditGroup]:
    """Group the added and the removed edges between original nodes by relation."""
    clean = edit_index.clean
    for relation in clean.schema.relations:
        keys, _, is_added = edit_index.edge_edits[relation.name]
        end = int(relation.tail == clean.schema.target != relation.head)
        counts = [[clean.nodes[relation.head].count], [clean.nodes[relation.tail].count]]
        for edit_type, mask in (("added", is_added == 1), ("removed", is_added == 0)):
            pairs = EdgeSet(np.unique(keys[mask])).pairs
            pairs = pairs[:, (pairs < counts).all(0)]
            if pairs.size:
                node_type = (relation.head, relation.tail)[end]
                yield EditGroup(relation.name, edit_type, node_type, pairs[end], pairs)
