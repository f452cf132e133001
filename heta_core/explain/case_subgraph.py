"""Selection of the nodes that explain one changed prediction, for a case-study figure.

They are the nodes on the paths from the responsible edits to the center, and some of the center's
other neighbors as context.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy.sparse import csgraph

from heta_core.errors import SettingError
from heta_core.explain.attack_reach import build_global_adjacency
from heta_core.explain.edit_attribution import MIN_MARGIN_CHANGE, compute_edit_attribution
from heta_core.explain.edit_index import EditIndex
from heta_core.explain.ego_subgraph import EgoSubgraph, list_induced_edges, sample_ego_subgraph
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.graph.graph import compute_node_offsets
from heta_core.graph.identifiers import Edge, Node, format_node_key
from heta_core.progress import Progress, ignore_progress

# Limits for the paths when the caller sets none: neighbors of the center, and farther nodes.
MAX_PATH_NEIGHBORS = 4
MAX_FARTHER_NODES = 5
MAX_PATH_NODES = 7
MIN_CONTEXT_NODES = 2
MIN_NODES = 6
# A center with at most this many clean edges is drawn with all of them.
MAX_COMPLETE_DEGREE = 4
# The cost of an edge is 1, plus less than this for the degrees of its ends. Among the shortest
# paths, the one that avoids hubs therefore wins; a hub dilutes the message of any one neighbor.
MAX_DEGREE_COST = 0.05
MAX_LOG_DEGREE = 25

Path = list[Node]


class PathFinder:
    """Shortest paths from one node, over the clean and the edited edges in either direction.

    Args:
        edit_index: The perturbation.
        center: The first node of every path.
    """

    def __init__(self, edit_index: EditIndex, center: Node) -> None:
        self.injected_nodes = edit_index.injection_steps.keys()
        self.offsets = compute_node_offsets(edit_index.edited.node_counts)
        adjacency = build_global_adjacency(edit_index.edited).tocsr()
        adjacency += build_global_adjacency(edit_index.edited_edge_graph).tocsr()
        costs = adjacency.tocoo().astype(float)
        degrees = np.bincount(np.r_[costs.row, costs.col], minlength=costs.shape[0])
        log_degrees = np.log(degrees[costs.row]) + np.log(degrees[costs.col])
        costs.data = 1 + MAX_DEGREE_COST * log_degrees / (2 * MAX_LOG_DEGREE)
        self.costs, self.predecessors = csgraph.dijkstra(
            costs.tocsr(), False, self._get_global_index(center), return_predecessors=True
        )

    def _get_global_index(self, node: Node) -> int:
        return self.offsets[node[0]] + node[1]

    def _rank_endpoint(self, node: Node) -> tuple[bool, float]:
        """Make the sort key by which a path ends at an injected node, or else at the farther."""
        return node in self.injected_nodes, self.count_hops(node)

    def count_hops(self, node: Node) -> float:
        """Count the edges on the path to a node.

        Args:
            node: The node's type and index.

        Returns:
            The count, or infinity if there is no path.
        """
        return float(np.floor(self.costs[self._get_global_index(node)]))

    def find_path(self, node: Node) -> Path:
        """Find the path to a node.

        Args:
            node: The node's type and index.

        Returns:
            The nodes from the center to `node`, or only `node` if there is no path.
        """
        path = [node]
        while (index := int(self.predecessors[self._get_global_index(path[-1])])) >= 0:
            node_type = [name for name, offset in self.offsets.items() if offset <= index][-1]
            path.append((node_type, index - self.offsets[node_type]))
        return path[::-1]

    def find_edit_path(self, edges: Sequence[Edge]) -> Path:
        """Find the path that ends with one of an edit's edges.

        Args:
            edges: The edit's edges. Of those nearest to the center, the first is used.

        Returns:
            The nodes from the center to the edge's far end, or none if there is no path.
        """
        near_node, far_node = min(
            (sorted(edge[1:], key=self._rank_endpoint) for edge in edges),
            key=lambda endpoints: self.count_hops(endpoints[0]),
        )
        return [*self.find_path(near_node), far_node] if self.count_hops(far_node) < np.inf else []


@dataclass(frozen=True)
class ResponsibleEdits:
    """The edits with the largest effect on one victim's prediction for one node.

    Attributes:
        paths: The path from the node to each edit, in descending order of effect.
        restore_prediction: Whether reverting all of them restores a changed prediction.
    """

    paths: list[Path]
    restore_prediction: bool = False


def get_path_finder(replay: Replay, center: Node) -> PathFinder:
    """Return the shortest paths from a node, which `replay` caches for the last node.

    Args:
        replay: The run.
        center: The first node of every path.

    Returns:
        The paths.
    """
    return replay.get_or_compute("paths", lambda: PathFinder(replay.edit_index, center), center)


def find_responsible_edits(
    replay: Replay, victim: str, node: Node, progress: Progress = ignore_progress
) -> ResponsibleEdits:
    """Find the edits that explain a victim's prediction for a node, by leave-one-out attribution.

    Args:
        replay: The run and its victims, which caches the result.
        victim: The victim's model name.
        node: Any node. One without a prediction has no responsible edits.
        progress: Called with the completed fraction and a status text.

    Returns:
        The fewest top-ranked edits that restore the clean prediction. If there are none, the edits
        that lower its margin by at least `MIN_MARGIN_CHANGE`.
    """

    def attribute_prediction() -> ResponsibleEdits:
        attribution = compute_edit_attribution(replay, victim, node, progress=progress)
        table, num_edits = attribution.table, attribution.num_edits_to_restore
        rows = table.head(num_edits) if num_edits else table[table["regained"] >= MIN_MARGIN_CHANGE]
        path_finder = get_path_finder(replay, node)
        paths = [path for edges in rows["edges"] if (path := path_finder.find_edit_path(edges))]
        return ResponsibleEdits(paths, len(paths) == num_edits)

    if not (replay.is_classified(node) and replay.edit_index.edited_edge_graph.num_edges):
        return ResponsibleEdits([])
    return replay.get_or_compute(("responsible edits", victim), attribute_prediction, node)


def _add_path(parents: dict[Node, Node | None], path: Path) -> dict[Node, Node | None]:
    """Return the tree `parents`, extended by the nodes of `path` that it lacks."""
    new_parents = dict(zip(path[1:], path, strict=False))
    return parents | {node: parent for node, parent in new_parents.items() if node not in parents}


def _list_context_edges(graph: Graph, attention: ModelEdgeAttention, center: Node) -> list[Edge]:
    """List the center's clean edges, in descending order of the strength of their attention."""
    attention_by_edge = {}
    for relation in graph.schema.relations:
        pairs = graph.edges[relation.name].pairs
        values = attention.by_relation[relation.name]
        has_center_type = np.array([[relation.head == center[0]], [relation.tail == center[0]]])
        is_selected = (has_center_type & (pairs == center[1])).any(0)
        for (head, tail), value in zip(
            pairs[:, is_selected].T.tolist(), values[is_selected], strict=True
        ):
            attention_by_edge[relation.name, (relation.head, head), (relation.tail, tail)] = value
    return sorted(attention_by_edge, key=attention_by_edge.__getitem__)


def select_case_subgraph(
    replays: Sequence[Replay],
    center: Node,
    responsible_edits: Iterable[ResponsibleEdits],
    attention: ModelEdgeAttention,
    num_neighbors: int | None = None,
    num_farther_nodes: int | None = None,
) -> EgoSubgraph:
    """Select the paths from the responsible edits to a node, and a few of its other neighbors.

    Args:
        replays: Runs on one graph that inject the same nodes.
        center: The node.
        responsible_edits: The edits of each run. The runs take turns.
        attention: Ranks the other neighbors.
        num_neighbors: The number of neighbors of `center`. Default: those on the paths, and two or
            more others.
        num_farther_nodes: The number of nodes beyond them. Default: only those on the paths.

    Returns:
        The subgraph induced by the selected nodes.
    """
    max_neighbors = num_neighbors or MAX_PATH_NEIGHBORS
    max_farther_nodes = MAX_FARTHER_NODES if num_farther_nodes is None else num_farther_nodes
    has_default_size = num_neighbors is None and num_farther_nodes is None
    parents: dict[Node, Node | None] = {center: None}

    def count_neighbors(tree: dict[Node, Node | None]) -> int:
        return list(tree.values()).count(center)

    for paths in zip_longest(*(edits.paths for edits in responsible_edits)):
        for path in filter(None, paths):
            extended = _add_path(parents, path)
            if (
                count_neighbors(extended) <= max_neighbors
                and len(extended) - 1 - count_neighbors(extended) <= max_farther_nodes
                and not (has_default_size and len(extended) - 1 > MAX_PATH_NODES)
            ):
                parents = extended
    num_context_nodes = max(MIN_CONTEXT_NODES, MIN_NODES - len(parents))
    # Without a path, the sampler's own order applies, which starts with the edited edges.
    context_edges = (
        _list_context_edges(replays[0].graph, attention, center) if len(parents) > 1 else []
    )
    if len(context_edges) <= MAX_COMPLETE_DEGREE:
        num_context_nodes = max(num_context_nodes, len(context_edges))
    return sample_ego_subgraph(
        [replay.edit_index for replay in replays],
        center,
        replays[0].misclassifying_victim_counts,
        num_neighbors or count_neighbors(parents) + num_context_nodes,
        num_farther_nodes or 0,
        context_edges,
        parents,
    )


def add_subgraph_nodes(
    subgraph: EgoSubgraph, replays: Sequence[Replay], nodes: Iterable[Node]
) -> EgoSubgraph:
    """Add nodes to a subgraph. One with no drawn neighbor brings its path from the center.

    Args:
        subgraph: The subgraph.
        replays: The runs whose clean and edited edges are drawn.
        nodes: The nodes to add.

    Returns:
        The larger subgraph. Its new nodes follow the others.

    Raises:
        SettingError: If no path joins a node to the center.
    """
    center, parents = subgraph.center_node, subgraph.parents
    graphs = [replays[0].graph, *(replay.edit_index.edited_edge_graph for replay in replays)]
    for node in nodes:
        edges = [edge for edge in list_induced_edges([*parents, node], graphs) if node in edge]
        neighbors = [other for other in parents if any(other in edge for edge in edges)]
        path = (
            [neighbors[0], node]
            if neighbors
            else get_path_finder(replays[0], center).find_path(node)
        )
        if path[0] not in parents:
            raise SettingError(
                f"add contains {format_node_key(node)}, but no path joins it to the center, "
                f"{format_node_key(center)}."
            )
        parents = _add_path(parents, path)
    return EgoSubgraph(center, parents, list_induced_edges(parents, graphs))


def hide_subgraph_nodes(subgraph: EgoSubgraph, nodes: Collection[Node]) -> EgoSubgraph:
    """Remove nodes from a subgraph, and any node that only they join to the center.

    Args:
        subgraph: The subgraph.
        nodes: The nodes to remove. Those outside the subgraph are ignored.

    Returns:
        The smaller subgraph.

    Raises:
        SettingError: If `nodes` contains the center.
    """
    if subgraph.center_node in nodes:
        raise SettingError(f"hide contains the center, {format_node_key(subgraph.center_node)}.")
    edges = [edge for edge in subgraph.edges if edge[1] not in nodes and edge[2] not in nodes]
    connected_nodes = subgraph.find_connected_nodes(edges)
    return EgoSubgraph(
        subgraph.center_node,
        {node: parent for node, parent in subgraph.parents.items() if node in connected_nodes},
        [edge for edge in edges if edge[1] in connected_nodes],
    )
