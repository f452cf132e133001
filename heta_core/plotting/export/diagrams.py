"""Matplotlib renderer of node-link diagrams. Coordinates are points from the axes' center."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import Polygon

from heta_core.plotting import palette
from heta_core.plotting.export.charts import get_axes_size
from heta_core.plotting.export.diagram_geometry import LabelPlacer, NodeOutline, route_edge
from heta_core.plotting.export.text import (
    LINE_SPACING,
    measure_text_height,
    measure_text_width,
    wrap_text,
)
from heta_core.plotting.figure_specs import Diagram, NodeGlyph

# Glyph sizes are in pixels, relative to a font of this size.
SCREEN_FONT_SIZE = 15
EDGE_WIDTH_SCALE = 0.7
DASH_SCALE = 0.7
BORDER_WIDTH_EM = 0.22
RING_OFFSET_EM = 0.22
# The distance from the outermost positions to the axes' border, with and without symbols.
SYMBOL_MARGINS_EM = (2.2, 2.1)
NAME_MARGINS_EM = (3.5, 4.2)
# A printed node has less contrast than one on screen, so it is faded less.
MIN_NODE_OPACITY = 0.5
PLAIN_NODE_FILL = "#E6E8EA"
TAG_COLOR = "#555555"
# Maximum width (in font sizes) and line count of a name beside a node, in order of preference.
NAME_SIZES = ((12, 3), (8, 4), (8, 1))


def _blend_with_white(color: str, opacity: float) -> str:
    """Simulate `opacity` with an opaque color, which prints the same in every PDF viewer."""
    return to_hex(tuple(1 - opacity * (1 - np.array(to_rgb(color)))))


def make_line_style(
    color: str, width: float, dashes: tuple[int, ...], font_size: float
) -> dict[str, Any]:
    """Convert an edge's style on screen to Matplotlib's line properties.

    Args:
        color: Hex color.
        width: Line width in pixels.
        dashes: Lengths of a dash and a gap in pixels, or empty for a solid line.
        font_size: Font size in points, which scales the width and the dashes.

    Returns:
        Keyword arguments for `Line2D`.
    """
    return {
        "color": color,
        "linewidth": EDGE_WIDTH_SCALE * width * font_size / SCREEN_FONT_SIZE,
        "dashes": [DASH_SCALE * length / width for length in dashes] or (None, None),
        "solid_capstyle": "butt",
    }


def compute_position_scale(axes: Axes, diagram: Diagram, font_size: float) -> np.ndarray:
    """Compute the factors that convert a node's `x` and `y` to the axes' coordinates.

    Args:
        axes: The axes, at their final size.
        diagram: The diagram drawn on them.
        font_size: Font size in points.

    Returns:
        Shape [2]. The second factor is negative, because a node's `y` increases downward.
    """
    margins = SYMBOL_MARGINS_EM if diagram.nodes[0].symbol else NAME_MARGINS_EM
    half_extent = np.array(get_axes_size(axes)) / 2 - font_size * np.array(margins)
    scale: np.ndarray = half_extent * (1, -1)
    return scale


def _draw_node(axes: Axes, node: NodeGlyph, center: np.ndarray, font_size: float) -> NodeOutline:
    """Draw a node with its symbol, and return its outline."""
    radius = font_size * min(node.size, SCREEN_FONT_SIZE) / SCREEN_FONT_SIZE
    opacity = max(node.opacity, MIN_NODE_OPACITY)
    fill = PLAIN_NODE_FILL if node.symbol and node.fill == palette.NEUTRAL else node.fill
    fill = _blend_with_white(fill, opacity)
    border_color = _blend_with_white(node.border_color, opacity)
    if node.symbol:
        text_radius = np.hypot(measure_text_width(node.symbol, font_size), font_size) / 2
        radius = max(radius, text_radius + 0.28 * font_size)

    def draw_polygon(inner_radius: float, face_color: str, border_width_em: float) -> NodeOutline:
        outline = NodeOutline.from_shape(node.shape, center, inner_radius)
        style: dict[str, Any] = {"lw": border_width_em * font_size, "joinstyle": "round"}
        style |= {"fc": face_color, "ec": border_color, "clip_on": False, "zorder": 3}
        axes.add_artist(Polygon(outline.vertices, **style))
        return outline

    if node.symbol and node.border_color not in (palette.NEUTRAL, palette.ATTACK):
        # A white gap separates the ring of the predicted class from the fill of the true class.
        outline = draw_polygon(radius + RING_OFFSET_EM * font_size, "white", BORDER_WIDTH_EM)
        draw_polygon(radius, fill, 0)
    else:
        outline = draw_polygon(radius, fill, 0.4 * BORDER_WIDTH_EM)
    if node.symbol:
        style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 4}
        axes.text(center[0], center[1], node.symbol, color=palette.get_text_color(fill), **style)
    return outline


def _iter_node_label_texts(node: NodeGlyph, font_size: float) -> Iterator[str]:
    """Yield the alternative texts beside a node, in order of preference."""
    if node.symbol:
        yield from dict.fromkeys(filter(None, [node.tag, node.tag.replace(" ", "\n")]))
        return
    for width, max_lines in NAME_SIZES:
        name = wrap_text(node.label, width * font_size, font_size, max_lines)
        yield f"{name}\n{node.tag}".strip()


def _draw_label(
    axes: Axes,
    text: str,
    color: str,
    place_label: Callable[[np.ndarray], np.ndarray | None],
    font_size: float,
) -> bool:
    """Draw `text` at the position that `place_label` reserves, and return whether there is one."""
    size = measure_text_width(text, font_size), measure_text_height(text, font_size)
    if (center := place_label(np.array(size) / 2)) is None:
        return False
    style: dict[str, Any] = {"ha": "center", "va": "center", "linespacing": LINE_SPACING}
    axes.text(center[0], center[1], text, color=color, zorder=4, **style)
    return True


def draw_diagram(axes: Axes, diagram: Diagram, font_size: float) -> None:
    """Draw a diagram's nodes, edges and labels. A label that has no free position is omitted.

    Args:
        axes: The axes, which must already have their final size.
        diagram: The node and edge glyphs to draw.
        font_size: Font size in points, which also scales the glyphs.
    """
    half_extent = np.array(get_axes_size(axes)) / 2
    axes.set(xlim=(-half_extent[0], half_extent[0]), ylim=(-half_extent[1], half_extent[1]))
    scale = compute_position_scale(axes, diagram, font_size)
    outlines = {
        node.key: _draw_node(axes, node, scale * (node.x, node.y), font_size)
        for node in diagram.nodes
    }
    used_bends: dict[tuple[str, str], set[float]] = defaultdict(set)
    paths = []
    stroke_width = BORDER_WIDTH_EM * font_size
    for edge in diagram.edges:
        first, second = sorted([edge.source_key, edge.destination_key])
        other_nodes = [outline for key, outline in outlines.items() if key not in (first, second)]
        paths.append(
            route_edge(
                outlines[first],
                outlines[second],
                other_nodes,
                used_bends[first, second],
                half_extent,
            )
        )
        color = _blend_with_white(edge.colour, edge.opacity)
        style = make_line_style(color, edge.width, edge.dashes, font_size)
        axes.plot(*paths[-1].T, zorder=1 + edge.opacity, clip_on=False, **style)
        stroke_width = max(stroke_width, style["linewidth"])
    placer = LabelPlacer(list(outlines.values()), paths, stroke_width, half_extent)

    def draw_edge_labels() -> None:
        for index, edge in enumerate(diagram.edges):
            lines = [
                wrap_text(line, 12 * font_size, font_size, 3) for line in edge.label.split("\n")
            ]
            if edge.label:
                place_label = partial(placer.place_edge_label, index)
                _draw_label(axes, "\n".join(lines), "black", place_label, font_size)

    def draw_node_labels() -> None:
        for index, node in enumerate(diagram.nodes):
            color = TAG_COLOR if node.symbol else "black"
            place_label = partial(placer.place_node_label, index)
            for text in _iter_node_label_texts(node, font_size):
                if _draw_label(axes, text, color, place_label, font_size):
                    break

    # A name has priority over an edge's label, and that over a tag.
    if diagram.nodes[0].symbol:
        draw_edge_labels()
        draw_node_labels()
    else:
        draw_node_labels()
        draw_edge_labels()
