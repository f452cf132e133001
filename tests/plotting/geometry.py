"""Geometric checks of a case-study figure, from the extents of its Matplotlib artists."""

from itertools import combinations

import matplotlib
import numpy as np
from matplotlib.path import Path
from matplotlib.text import Text

from heta_core.plotting.figure_specs import Diagram, list_key_nodes, list_panels

TEXT_BLOCK_HEIGHT_INCHES = 9
SLIDE_HEIGHT_INCHES = 7.5
MIN_NAME_LENGTH = 30


def _remove_whitespace(text):
    return "".join(text.split())


def _get_text_box(text):
    """Return a text's extent, without the half point of side bearing and leading around it."""
    return text.get_window_extent().padded(-0.5)


def _list_node_paths(axes, diagram):
    """Return each node's outline in display coordinates: the largest polygon at its symbol."""
    paths = [patch.get_path().transformed(patch.get_transform()) for patch in axes.patches]
    symbols = {text.get_text(): text for text in axes.texts}
    node_paths = {}
    for node in diagram.nodes:
        center = axes.transData.transform(symbols[node.symbol].get_position())
        node_paths[node.symbol] = max(
            (path for path in paths if path.contains_point(center)),
            key=lambda path: path.get_extents().width,
        )
    return node_paths


def _measure_distance(box, path):
    points = path.interpolated(8).vertices
    return np.linalg.norm(points - points.clip(box.min, box.max), axis=1).min()


def _iter_diagram_violations(axes, diagram):
    node_paths = _list_node_paths(axes, diagram)
    edge_paths = [Path(axes.transData.transform(line.get_xydata())) for line in axes.lines]
    if sum(len(path) > 1 for path in edge_paths) != len(diagram.edges):
        yield "an edge is not visible"
    for (first, first_path), (second, second_path) in combinations(node_paths.items(), 2):
        # Matplotlib's `intersects_path` reports distant collinear sides as intersecting.
        if first_path.contains_points(second_path.interpolated(8).vertices).any():
            yield f"node {first} overlaps node {second}"
    for symbol, node_path in node_paths.items():
        if any(node_path.contains_points(path.vertices).any() for path in edge_paths):
            yield f"an edge passes through node {symbol}"
    for text in axes.texts:
        label, box = text.get_text(), _get_text_box(text)
        for path, line in zip(edge_paths, axes.lines, strict=True):
            if path.intersects_bbox(box.padded(line.get_linewidth() / 2), filled=False):
                yield f"label {label!r} overlaps an edge"
        for symbol, path in node_paths.items():
            if symbol != label and path.intersects_bbox(box):
                yield f"label {label!r} overlaps node {symbol}"
        owners = [node.symbol for node in diagram.nodes if node.tag.split() == label.split()]
        nearest = min(node_paths, key=lambda symbol: _measure_distance(box, node_paths[symbol]))
        if owners and nearest not in owners:
            yield f"label {label!r} is nearest to node {nearest}"


def count_omitted_labels(figure, mpl_figure):
    """Return the number of node tags and edge labels that are not drawn, and their total."""
    label_count = drawn_count = 0
    for axes, (_, panel) in zip(mpl_figure.axes, list_panels(figure), strict=True):
        if isinstance(panel, Diagram):
            label_count += sum(bool(node.tag) for node in panel.nodes)
            label_count += sum(bool(edge.label) for edge in panel.edges)
            drawn_count += len(axes.texts) - len(panel.nodes)
    return label_count - drawn_count, label_count


# Hinting would widen the text, which a PDF does not.
@matplotlib.rc_context({"text.hinting": "none"})
def find_figure_violations(figure, mpl_figure, is_slide=False):
    """List overlaps, clipped text, cut names, missing predictions and an excessive height."""
    violations = []
    height = mpl_figure.get_figheight()
    if height > (SLIDE_HEIGHT_INCHES if is_slide else TEXT_BLOCK_HEIGHT_INCHES):
        violations.append(f"{height:.2f} in tall")
    texts = [*mpl_figure.texts]
    texts += [text for legend in mpl_figure.legends for text in legend.findobj(Text)]
    diagrams = []
    for axes, (_, panel) in zip(mpl_figure.axes, list_panels(figure), strict=True):
        if isinstance(panel, Diagram):
            diagrams.append(panel)
            texts += axes.texts
            violations += _iter_diagram_violations(axes, panel)
    for legend in mpl_figure.legends:
        legend.draw(mpl_figure.canvas.get_renderer())
    boxes = [(text.get_text(), _get_text_box(text)) for text in texts if text.get_text()]
    for index, (label, box) in enumerate(boxes):
        if (box.min < 0).any() or (box.max > mpl_figure.bbox.max).any():
            violations.append(f"{label!r} is clipped")
        if box.count_overlaps([other for _, other in boxes[:index]]):
            violations.append(f"{label!r} overlaps another label")
    content = _remove_whitespace("".join(text.get_text() for text in mpl_figure.texts))
    for node in list_key_nodes(figure):
        if _remove_whitespace(node.symbol + node.label[:MIN_NAME_LENGTH]) not in content:
            violations.append(f"the key cuts or omits {node.label!r}")
    headings = [_remove_whitespace("".join(map(str, panel.heading))) for panel in diagrams]
    violations += [
        f"the prediction {heading!r} is missing"
        for heading in headings
        if "Predicted:" not in heading or content.count(heading) < headings.count(heading)
    ]
    return violations
