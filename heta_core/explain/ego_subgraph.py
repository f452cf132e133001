"""Sampling of a node's two-hop ego network, with a bounded node count, for visualization."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import itemgetter

import networkx as nx
import numpy as np

from heta_core.explain.edit_index import EditIndex
from heta_core.graph import EdgeSet, Graph
from heta_core.graph.identifiers import Edge, Node

# The remaining neighbor slots are reserved for unedited edges, so the clean view is not empty.
EDITED_NEIGHBOR_FRACTION = 2 / 3


@dataclass(frozen=True)
class EgoSubgraph:
    """A sampled two-hop ego network of `center_node`, for drawing as a node-link diagram.

    Attributes:
        center_node: The ego node.
        parents: Each node's parent in the sampling tree, which is None for the ego node.
        edges: Every edge among these nodes that exists at any step, so that all steps and views
            have the same layout.
    """

    center_node: Node
    parents: dict[Node, Node | None]
    edges: list[Edge]

    @property
    def edge_indices(self) -> tuple[tuple[int, int], ...]:
        """The ends of each edge, as indices into `parents`."""
        indices = {node: index for index, node in enumerate(self.parents)}
        return tuple((indices[head], indices[tail]) for _, head, tail in self.edges)

    def find_connected_nodes(self, edges: Iterable[Edge]) -> set[Node]:
        """Find the nodes that some edges join to `center_node`.

        Args:
            edges: A subset of `edges`.

        Returns:
            The connected component of the center.
        """
        graph = nx.Graph(edge[1:] for edge in edges)
        graph.add_node(self.center_node)
        return set(nx.node_connected_component(graph, self.center_node))


def get_neighbors_by_type(node: Node, *graphs: Graph) -> dict[str, np.ndarray]:
    """Collect a node's distinct neighbors in the union of several graphs.

    Args:
        node: The node's type and index.
        *graphs: Graphs with one schema.

    Returns:
        Sorted neighbor indices, keyed by node type.
    """
    indices_by_type: dict[str, list[np.ndarray]] = {}
    for graph in graphs:
        for directed_relation in graph.schema.list_outgoing_relations(node[0]):
            indices_by_type.setdefault(directed_relation.receiver, []).append(
                graph.get_out_neighbors(directed_relation, node[1])
            )
    return {
        node_type: np.unique(np.concatenate(parts)) for node_type, parts in indices_by_type.items()
    }


def _compute_node_priorities(
    edit_indices: Sequence[EditIndex], victim_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute sampling priorities: misclassified nodes, then edited, then low-degree nodes."""
    priorities = {}
    for node_type in edit_indices[0].clean.nodes:
        edit_counts = np.sum(
            [edits.edited_edge_graph.degrees(node_type) for edits in edit_indices], axis=0
        )
        priorities[node_type] = (edit_counts > 0) + 1 / (
            2 + edit_indices[0].edited.degrees(node_type)
        )
    priorities[edit_indices[0].clean.schema.target][: len(victim_counts)] += 2 * victim_counts
    return priorities


def sample_ego_subgraph(
    edit_indices: Sequence[EditIndex],
    center: Node,
    victim_counts: np.ndarray,
    num_neighbors: int,
    num_second_hop_nodes: int,
    pinned_edges: Sequence[Edge] = (),
    initial_parents: Mapping[Node, Node | None] | None = None,
) -> EgoSubgraph:
    """Select a two-hop subgraph of bounded size, preferring misclassified and edited nodes.

    Args:
        edit_indices: Perturbations of one graph that inject the same nodes.
        center: The ego node.
        victim_counts: Number of victims that newly misclassify each target node, shape
            [num_target_nodes].
        num_neighbors: Maximum number of neighbors of `center`.
        num_second_hop_nodes: Maximum total number of second-hop nodes.
        pinned_edges: Edges whose endpoints are selected before other nodes.
        initial_parents: A tree of nodes that are always selected, and count toward the limits.

    Returns:
        The subgraph induced by the selected nodes.
    """
    edit_graphs = [edits.edited_edge_graph for edits in edit_indices]
    priorities = _compute_node_priorities(edit_indices, victim_counts)
    graphs = [edit_indices[0].clean, *edit_graphs]
    parents: dict[Node, Node | None] = {center: None, **(initial_parents or {})}
    first_hop = get_neighbors_by_type(center, *graphs)

    def select_highest_priority_nodes(
        node_type: str, indices: np.ndarray, capacity: int
    ) -> list[Node]:
        order = np.argsort(-priorities[node_type][indices], kind="stable")[:capacity]
        return [(node_type, index) for index in indices[order].tolist()]

    def add_neighbors_to_subgraph(node: Node, capacity: int) -> list[Node]:
        edited_neighbors = get_neighbors_by_type(node, *edit_graphs)
        queues: tuple[list[list[Node]], ...] = [], []
        for node_type, indices in get_neighbors_by_type(node, *graphs).items():
            selected_indices = [index for other_type, index in parents if other_type == node_type]
            indices = np.setdiff1d(indices, selected_indices, assume_unique=True)
            if node != center:
                indices = np.setdiff1d(indices, first_hop.get(node_type, ()), assume_unique=True)
            is_edited = np.isin(indices, edited_neighbors[node_type])
            for queue, part in zip(queues, (indices[is_edited], indices[~is_edited]), strict=True):
                queue.append(select_highest_priority_nodes(node_type, part, capacity))
        # Interleave the node types.
        edited_nodes, unedited_nodes = (
            [n for group in zip_longest(*queue) for n in group if n] for queue in queues
        )
        pinned_nodes = [
            endpoints[endpoints[0] == node] for _, *endpoints in pinned_edges if node in endpoints
        ]
        edited_nodes = edited_nodes[
            : max(capacity - len(unedited_nodes), round(EDITED_NEIGHBOR_FRACTION * capacity))
        ]
        selected = [
            n
            for n in dict.fromkeys([*pinned_nodes, *edited_nodes, *unedited_nodes])
            if n not in parents
        ][:capacity]
        parents.update(dict.fromkeys(selected, node))
        return selected

    first_hop_nodes = [node for node, parent in parents.items() if parent == center]
    num_second_hop_nodes -= len(parents) - 1 - len(first_hop_nodes)
    first_hop_nodes += add_neighbors_to_subgraph(center, num_neighbors - len(first_hop_nodes))
    for num_expanded, neighbor in enumerate(first_hop_nodes):
        if num_second_hop_nodes <= 0:
            break
        num_second_hop_nodes -= len(
            add_neighbors_to_subgraph(
                neighbor, math.ceil(num_second_hop_nodes / (len(first_hop_nodes) - num_expanded))
            )
        )
    return EgoSubgraph(center, parents, list_induced_edges(parents, graphs))


def count_hidden_neighbors(edit_index: EditIndex, subgraph: EgoSubgraph, node: Node) -> np.ndarray:
    """Count a node's distinct neighbors outside a subgraph, at each step of a perturbation.

    Args:
        edit_index: The indexed perturbation.
        subgraph: The drawn nodes, which are not counted.
        node: The node whose neighbors are counted.

    Returns:
        Shape [num_steps + 1]: the count on the clean graph, then after each step.
    """
    # The number of edges to each neighbor: several relations and both directions can join a pair.
    edge_counts: Counter[Node] = Counter()
    edits: list[tuple[int, Node, int]] = []
    for directed_relation in edit_index.clean.schema.list_outgoing_relations(node[0]):
        receivers = edit_index.clean.get_out_neighbors(directed_relation, node[1]).tolist()
        edge_counts.update((directed_relation.receiver, index) for index in receivers)
        keys, steps, is_added = edit_index.edge_edits[directed_relation.relation]
        senders, others = EdgeSet(keys).pairs[:: -1 if directed_relation.reverse else 1]
        rows = np.stack([steps, others, 2 * is_added - 1])[:, senders == node[1]]
        edits += [
            (step, (directed_relation.receiver, index), sign)
            for step, index, sign in rows.T.tolist()
        ]
    deltas = np.zeros(edit_index.perturbation.num_steps + 1, np.int64)
    deltas[0] = len(edge_counts.keys() - subgraph.parents.keys())
    for step, neighbor, sign in sorted(edits, key=itemgetter(0)):
        if neighbor not in subgraph.parents:
            was_adjacent = edge_counts[neighbor] > 0
            edge_counts[neighbor] += sign
            deltas[step] += (edge_counts[neighbor] > 0) - was_adjacent
    return deltas.cumsum()


def list_induced_edges(nodes: Collection[Node], graphs: Sequence[Graph]) -> list[Edge]:
    """List the edges among some nodes.

    Args:
        nodes: The nodes.
        graphs: Graphs with one schema.

    Returns:
        The edges that exist in any of `graphs`.
    """
    indices_by_type = {
        name: sorted({index for node_type, index in nodes if node_type == name})
        for name in graphs[0].nodes
    }
    edges = []
    for relation in graphs[0].schema.relations:
        grids = np.meshgrid(indices_by_type[relation.head], indices_by_type[relation.tail])
        heads, tails = (grid.ravel() for grid in grids)
        keys = EdgeSet.encode_keys(heads, tails)
        is_present = np.any(
            [graph.edges[relation.name].contains_keys(keys) for graph in graphs], axis=0
        )
        edges += [
            (relation.name, (relation.head, int(head)), (relation.tail, int(tail)))
            for head, tail in zip(heads[is_present], tails[is_present], strict=True)
        ]
    return edges
