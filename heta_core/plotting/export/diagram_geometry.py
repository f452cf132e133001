"""The outlines, edge paths and label boxes of a printed diagram. All lengths are in points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.path import Path

# Per shape: the number of vertices, and the angle of the first in degrees.
POLYGONS = {
    "dot": (48, 0),
    "square": (4, 45),
    "triangle": (3, 90),
    "diamond": (4, 0),
    "hexagon": (6, 0),
    "triangleDown": (3, 270),
}
STAR_RADIUS_RATIO = 1.6
# Offsets of a curved edge's control point, relative to the edge's length, in order of preference.
EDGE_BENDS = (0, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7, 0.9, -0.9, 1.2, -1.2)
MIN_CLEARANCE = 0.8
NUM_LABEL_DIRECTIONS = 24


def _make_unit_vectors(count: int, first_angle: float) -> np.ndarray:
    """Make `count` evenly spaced unit vectors, shape [count, 2], from an angle in degrees."""
    angles = np.radians(first_angle + 360 * np.arange(count) / count)
    return np.stack([np.cos(angles), np.sin(angles)], 1)


def _resample_polyline(vertices: np.ndarray) -> np.ndarray:
    """Return points along a polyline that are at most one point apart, shape [num_points, 2]."""
    lengths = np.r_[0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum()]
    samples = np.union1d(lengths, np.arange(0, lengths[-1]))
    return np.stack([np.interp(samples, lengths, coordinates) for coordinates in vertices.T], 1)


@dataclass(frozen=True, eq=False)
class NodeOutline:
    """The polygon of a node.

    Attributes:
        center: The node's position, shape [2].
        vertices: Shape [num_vertices, 2].
    """

    center: np.ndarray
    vertices: np.ndarray

    @classmethod
    def from_shape(cls, shape: str, center: np.ndarray, inner_radius: float) -> NodeOutline:
        """Build the polygon of a shape around a circle.

        Args:
            shape: A key of `POLYGONS`, or "star".
            center: The circle's center, shape [2].
            inner_radius: The circle's radius.

        Returns:
            The outline.
        """
        if shape == "star":
            radii = inner_radius * np.tile([STAR_RADIUS_RATIO, 0.92], 5)[:, None]
            return cls(center, center + radii * _make_unit_vectors(10, 90))
        num_vertices, first_angle = POLYGONS[shape]
        outer_radius = inner_radius / np.cos(np.pi / num_vertices)
        unit_vectors = _make_unit_vectors(num_vertices, first_angle)
        return cls(center, center + outer_radius * unit_vectors)

    @property
    def radius(self) -> float:
        """The distance from the center to the farthest vertex."""
        return float(np.linalg.norm(self.vertices - self.center, axis=1).max())

    @property
    def boundary_points(self) -> np.ndarray:
        """Points on the outline that are at most one point apart, shape [num_points, 2]."""
        return _resample_polyline(np.r_[self.vertices, self.vertices[:1]])


def route_edge(
    source: NodeOutline,
    destination: NodeOutline,
    other_nodes: Sequence[NodeOutline],
    used_bends: set[float],
    half_extent: np.ndarray,
) -> np.ndarray:
    """Compute the straightest path between two nodes that stays clear of the other nodes.

    Args:
        source: The first node.
        destination: The second node. If it is `source`, the path is a loop above it.
        other_nodes: The nodes to avoid. If no path does, the one with most clearance is returned.
        used_bends: The `EDGE_BENDS` of earlier edges from `source` to `destination`, which are
            skipped. The chosen one is added.
        half_extent: Half the width and height of the drawing area, shape [2].

    Returns:
        Points along the path, from one outline to the other, shape [num_points, 2].
    """
    start, end = source.center, destination.center
    if source is destination:
        loop_radius = source.radius * (0.8 + 0.2 * len(used_bends))
        used_bends.add(loop_radius)
        vertices = start + loop_radius * (_make_unit_vectors(40, 270) + np.array([0, 1.2]))
    else:
        bends = np.array([bend for bend in EDGE_BENDS if bend not in used_bends] or [0])
        controls = (start + end) / 2 + bends[:, None] * (end - start)[::-1] * np.array([-1, 1])
        t = np.linspace(0, 1, 41)[:, None]
        curves = (1 - t) ** 2 * start + 2 * t * (1 - t) * controls[:, None] + t**2 * end
        clearances = (half_extent - abs(curves)).min((1, 2))
        for node in other_nodes:
            distances = np.linalg.norm(curves - node.center, axis=2).min(1)
            clearances = np.minimum(clearances, distances - node.radius)
        best_index = clearances.clip(max=3 * MIN_CLEARANCE).argmax()
        used_bends.add(bends[best_index].item())
        vertices = curves[best_index]
    points = _resample_polyline(vertices)
    is_inside = Path(source.vertices).contains_points(points)
    is_inside |= Path(destination.vertices).contains_points(points)
    visible_points: np.ndarray = points[~is_inside]
    return visible_points


def _measure_box_distances(
    centers: np.ndarray, half_size: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Measure the distance from each box, by its center, to the nearest of `points`."""
    offsets = (abs(points - centers[:, None]) - half_size).clip(min=0)
    distances: np.ndarray = np.sqrt((offsets**2).sum(2).min(1, initial=np.inf))
    return distances


class LabelPlacer:
    """A placer of labels that overlap no node, edge or earlier label.

    A label is also nearer to its own node than to any other node, or to its own edge than to any
    other edge, so that it cannot be attributed to the wrong one.

    Args:
        nodes: The outlines of the nodes.
        edge_paths: The points along each edge, from `route_edge`.
        stroke_width: The width of the widest edge or node border.
        half_extent: Half the width and height of the drawing area, shape [2].
    """

    def __init__(
        self,
        nodes: Sequence[NodeOutline],
        edge_paths: Sequence[np.ndarray],
        stroke_width: float,
        half_extent: np.ndarray,
    ) -> None:
        self.nodes = nodes
        self.edge_paths = edge_paths
        self.half_extent = half_extent
        self.clearance = stroke_width / 2 + MIN_CLEARANCE
        shapes = [*(node.boundary_points for node in nodes), *edge_paths]
        self.points = np.concatenate(shapes)
        self.shape_indices = np.repeat(np.arange(len(shapes)), list(map(len, shapes)))
        self.label_boxes: list[tuple[np.ndarray, np.ndarray]] = []

    def place_node_label(self, node_index: int, half_size: np.ndarray) -> np.ndarray | None:
        """Reserve a box beside a node, preferably on the side away from the diagram's center.

        Args:
            node_index: An index into `nodes`.
            half_size: Half the width and height of the label, shape [2].

        Returns:
            The box's center, or None if no position is free.
        """
        node = self.nodes[node_index]
        directions = _make_unit_vectors(NUM_LABEL_DIRECTIONS, 0)
        directions = directions[np.argsort(-directions @ node.center, kind="stable")]
        radii = np.linspace(0.6 * node.radius, node.radius + 2 * half_size[1], 7)[:, None, None]
        offsets = directions * (radii + self.clearance + half_size)
        return self._reserve_box((node.center + offsets).reshape(-1, 2), half_size, node_index)

    def place_edge_label(self, edge_index: int, half_size: np.ndarray) -> np.ndarray | None:
        """Reserve a box beside an edge, preferably near its midpoint.

        Args:
            edge_index: An index into `edge_paths`.
            half_size: Half the width and height of the label, shape [2].

        Returns:
            The box's center, or None if no position is free.
        """
        path = self.edge_paths[edge_index]
        if len(path) < 3:
            return None
        indices = np.linspace(1, len(path) - 2, 21).astype(int)
        indices = indices[np.argsort(abs(indices - len(path) / 2), kind="stable")]
        normals = (path[indices + 1] - path[indices - 1])[:, ::-1] * np.array([-1, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        offsets = normals * (abs(normals) @ half_size + 1.2 * self.clearance)[:, None]
        centers = np.stack([path[indices] + offsets, path[indices] - offsets], 1).reshape(-1, 2)
        return self._reserve_box(centers, half_size, len(self.nodes) + edge_index)

    def _reserve_box(
        self, centers: np.ndarray, half_size: np.ndarray, shape_index: int
    ) -> np.ndarray | None:
        """Reserve the first valid box of `centers` for the node or edge `shape_index`."""
        is_valid = (abs(centers) + half_size <= self.half_extent).all(1)
        for other_center, other_half_size in self.label_boxes:
            is_valid &= (abs(centers - other_center) >= half_size + other_half_size + 1).any(1)
        reach = 2 * half_size + 4 * self.clearance
        is_near = (self.points > centers.min(0) - reach) & (self.points < centers.max(0) + reach)
        points, shape_indices = self.points[is_near.all(1)], self.shape_indices[is_near.all(1)]
        is_own = shape_indices == shape_index
        is_same_type = (shape_indices < len(self.nodes)) == (shape_index < len(self.nodes))
        own, same_type, other_type = (
            _measure_box_distances(centers, half_size, points[mask])
            for mask in (is_own, is_same_type & ~is_own, ~is_same_type)
        )
        is_valid &= (np.minimum(own, other_type) >= self.clearance) & (same_type > own + 1)
        if not is_valid.any():
            return None
        center: np.ndarray = centers[is_valid.argmax()]
        self.label_boxes.append((center, half_size))
        return center
