"""Positions of a small graph's nodes, from a local search on a grid.

Each node in turn moves to the grid point with the lowest cost. The cost is the stress of Kamada and
Kawai, plus penalties for close nodes, for an edge near another node, and for edge crossings. The
search has no random input, and its result is discrete, so a figure's code reproduces its layout.
"""

from collections.abc import Sequence
from functools import lru_cache

import networkx as nx
import numpy as np

Position = tuple[float, float]
EdgeIndices = tuple[tuple[int, int], ...]

# The width of the search area relative to its height, which is about that of a panel.
ASPECT_SCALE = np.array([1.2, 1.0])
_GRID_AXIS = np.linspace(-1, 1, 21)
GRID_POINTS = np.stack(np.meshgrid(_GRID_AXIS, _GRID_AXIS), -1).reshape(-1, 2) * ASPECT_SCALE
# Initial positions of the first node. The search is repeated from each, up to this node count.
INITIAL_POSITIONS = ((0, 0), (-0.5, 0), (-0.3, 0.4))
MAX_NODES_FOR_RESTARTS = 14
MAX_SWEEPS = 6
PROXIMITY_COST = 12
CROSSING_COST = 0.6
# Nodes this close could touch in the smallest panel.
OVERLAP_COST = 20
MAX_STRETCH = 1.6


def measure_segment_distances(
    points: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Measure the distances from points to line segments.

    Args:
        points: Shape [..., 2].
        starts: One end of each segment, broadcastable to `points`.
        ends: The other end.

    Returns:
        The distances, in the broadcast shape without its last dimension.
    """
    points, starts, ends = (array[..., 0] + 1j * array[..., 1] for array in (points, starts, ends))
    directions = ends - starts
    fractions = ((points - starts) * directions.conj()).real / (abs(directions) ** 2 + 1e-12)
    distances: np.ndarray = abs(points - starts - fractions.clip(0, 1) * directions)
    return distances


def _compute_orientations(starts: np.ndarray, ends: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Compute a value whose sign is the side of each directed line on which a point lies."""
    first, second = ends - starts, points - starts
    orientations: np.ndarray = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    return orientations


class _LayoutSearch:
    """The cost function and the current positions, shape [num_nodes, 2], NaN if not placed."""

    def __init__(self, num_nodes: int, edges: EdgeIndices) -> None:
        graph = nx.empty_graph(num_nodes)
        graph.add_edges_from(edge for edge in edges if edge[0] != edge[1])
        self.edges = np.array(graph.edges, int).reshape(-1, 2)
        self.hop_counts = np.nan_to_num(nx.floyd_warshall_numpy(graph), posinf=2)
        self.spacing = min(0.95, 2.3 / num_nodes**0.5)
        self.positions = np.full((num_nodes, 2), np.nan)

    def compute_costs(self, node: int, candidates: np.ndarray) -> np.ndarray:
        """Compute the cost of `node` at each candidate, shape [num_candidates, 2]."""

        def sum_proximity_costs(distances: np.ndarray, min_distance: float) -> np.ndarray:
            shortfalls = (1 - distances / min_distance).clip(min=0).reshape(len(candidates), -1)
            costs: np.ndarray = PROXIMITY_COST * (shortfalls**2).sum(1)
            return costs

        is_other = ~np.isnan(self.positions[:, 0])
        is_other[node] = False
        others = self.positions[is_other]
        hop_counts = self.hop_counts[node, is_other]
        points = candidates[:, None]
        distances = np.linalg.norm(points - others, axis=2)
        costs: np.ndarray = ((distances / (1.1 * self.spacing * hop_counts) - 1) ** 2).sum(1)
        costs += 2 * sum_proximity_costs(distances, 0.9 * self.spacing)
        costs += OVERLAP_COST * (distances < 0.85 * self.spacing).sum(1)
        starts, ends = self.positions[self.edges[is_other[self.edges].all(1)].T]
        clearance = 0.6 * self.spacing
        costs += sum_proximity_costs(measure_segment_distances(points, starts, ends), clearance)
        sides = _compute_orientations(starts, ends, points)
        for index in np.flatnonzero(is_other & (self.hop_counts[node] == 1)):
            neighbor = self.positions[index]
            third_nodes = others[np.flatnonzero(is_other) != index]
            costs += sum_proximity_costs(
                measure_segment_distances(third_nodes, points, neighbor), clearance
            )
            start_sides, end_sides = (
                _compute_orientations(points, neighbor, endpoints) for endpoints in (starts, ends)
            )
            is_crossing = (start_sides * end_sides < -1e-9) & (
                sides * _compute_orientations(starts, ends, neighbor) < -1e-9
            )
            costs += CROSSING_COST * is_crossing.sum(1)
        # Rounding makes symmetric candidates tie on every platform.
        return costs.round(8)

    def optimize_positions(self, nodes: Sequence[int], max_sweeps: int) -> None:
        """Move each of `nodes` to its best grid point, until none moves."""
        for _ in range(max_sweeps):
            previous_positions = self.positions.copy()
            for node in nodes:
                self.positions[node] = GRID_POINTS[self.compute_costs(node, GRID_POINTS).argmin()]
            if np.array_equal(previous_positions, self.positions):
                return

    def compute_total_cost(self) -> float:
        """Sum the costs of all nodes at their current positions."""
        return sum(
            self.compute_costs(node, position[None]).item()
            for node, position in enumerate(self.positions)
        )


def _round_positions(positions: np.ndarray) -> tuple[Position, ...]:
    return tuple((x + 0.0, y + 0.0) for x, y in positions.round(2).tolist())


@lru_cache(maxsize=256)
def compute_node_positions(
    num_nodes: int, edges: EdgeIndices, is_centered: bool
) -> tuple[Position, ...]:
    """Lay out a graph in the square from −1 to 1.

    Args:
        num_nodes: The number of nodes. Each should be adjacent to an earlier one.
        edges: Pairs of node indices.
        is_centered: Whether node 0 is at the origin.

    Returns:
        The position of each node.
    """
    searches = []
    has_restarts = not is_centered and num_nodes <= MAX_NODES_FOR_RESTARTS
    for position in INITIAL_POSITIONS if has_restarts else INITIAL_POSITIONS[:1]:
        search = _LayoutSearch(num_nodes, edges)
        search.positions[0] = position
        search.optimize_positions(range(1, num_nodes), 1)
        num_sweeps = MAX_SWEEPS if num_nodes <= MAX_NODES_FOR_RESTARTS else 2
        search.optimize_positions(range(is_centered, num_nodes), num_sweeps)
        searches.append(search)
    positions = min(searches, key=_LayoutSearch.compute_total_cost).positions / ASPECT_SCALE
    if not is_centered:
        positions -= (positions.min(0) + positions.max(0)) / 2
    return _round_positions(positions / abs(positions).max(0).clip(min=1 / MAX_STRETCH))


def extend_node_positions(
    positions: Sequence[Position], num_nodes: int, edges: EdgeIndices
) -> tuple[Position, ...]:
    """Add nodes to a layout one at a time, without moving the earlier nodes.

    Args:
        positions: The positions of the first nodes.
        num_nodes: The number of nodes, including those.
        edges: Pairs of node indices.

    Returns:
        The position of each node.
    """
    search = _LayoutSearch(num_nodes, edges)
    search.positions[: len(positions)] = np.array(positions) * ASPECT_SCALE
    search.optimize_positions(range(len(positions), num_nodes), 1)
    return _round_positions(search.positions / ASPECT_SCALE)
