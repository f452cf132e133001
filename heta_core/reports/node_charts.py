"""Charts of a node's probabilities, attribution and features, and of a victim model's outputs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heta_core.explain.edit_attribution import EditAttribution
from heta_core.explain.prediction_analysis import project_logits
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.graph.identifiers import Node, format_node_key
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Arrows, Bars, Heatmap, Lines, Scatter, Series

# Both renderers are slow with more points, so larger test sets are subsampled.
MAX_EMBEDDING_POINTS = 3000
MAX_ATTRIBUTION_BARS = 10


def make_probability_line_chart(
    replay: Replay, victim: str, node: Node, events: Sequence[tuple[int, str]]
) -> Lines:
    """Build a line chart of a node's class probabilities against the attack step.

    Args:
        replay: The attack result and the victim models.
        victim: Name of the victim.
        node: A node of the target type.
        events: The step and label of each vertical line.

    Returns:
        The chart, with one line per class, in percent.
    """
    graph = replay.graph
    steps = sorted({*replay.evaluated_steps, *(step for step, _ in events)})
    percentages = 100 * np.stack(
        [replay.predict_at_step(step)[victim][node[1]] for step in steps]
    ).astype(float)
    series = [
        Series(
            f"{name} (true)" if label == graph.labels[node[1]] else name,
            steps,
            percentages[:, label].tolist(),
            palette.get_category_color(label),
            label,
        )
        for label, name in enumerate(graph.class_names)
    ]
    return Lines(series, "Step", "Probability (%)", events=events)


def make_attribution_bar_chart(graph: Graph, attribution: EditAttribution) -> Bars:
    """Build a bar chart of the logit margin that removing each edit restores.

    Args:
        graph: The graph with the class names.
        attribution: Leave-one-out attribution of one prediction to the edits.

    Returns:
        A horizontal bar chart of the first `MAX_ATTRIBUTION_BARS` edits that change the margin.
    """
    top_edits = attribution.select_influential_edits().head(MAX_ATTRIBUTION_BARS)
    names = [f"{rank}. {name}" for rank, name in enumerate(top_edits["edit"], 1)]
    series = Series("Margin regained", names, list(top_edits["regained"]), palette.ATTACK)
    title = f"Margin that {graph.class_names[attribution.label]} regains (logits)"
    return Bars([series], title, decimals=2, is_horizontal=True)


def _subsample_indices(nodes: np.ndarray, max_count: int) -> np.ndarray:
    return nodes[np.linspace(0, len(nodes), min(max_count, len(nodes)), endpoint=False).astype(int)]


def make_embedding_scatter_plot(
    replay: Replay, victim: str, node: Node, show_attacked: bool, num_arrows: int
) -> tuple[Scatter, float]:
    """Plot the test nodes on the first two principal components of a victim's logits.

    Args:
        replay: The attack result and the victim models.
        victim: Name of the victim.
        node: The selected node, whose arrow is highlighted if it is classified.
        show_attacked: Whether the points are at their attacked instead of their clean positions.
        num_arrows: Maximum number of nodes with an arrow from the clean to the attacked position.

    Returns:
        The scatter plot, and the fraction of the variance that the two components explain.
    """
    graph = replay.graph
    target_type = replay.graph.schema.target
    (clean_positions, attacked_positions), explained_variance = project_logits(
        graph, replay.clean_probabilities[victim], replay.attacked_probabilities[victim]
    )
    clean_positions = clean_positions.round(4)
    attacked_positions = attacked_positions.round(4)
    test_nodes = _subsample_indices(graph.split.test, MAX_EMBEDDING_POINTS)
    positions = attacked_positions if show_attacked else clean_positions

    def get_node_names(nodes: np.ndarray) -> list[str]:
        return [graph.get_node_name(target_type, index) for index in nodes]

    def make_arrows(
        name: str, nodes: np.ndarray, color: str, width: float, opacity: float
    ) -> Arrows:
        endpoints = np.hstack([clean_positions[nodes], attacked_positions[nodes]]).tolist()
        return Arrows(name, endpoints, get_node_names(nodes), color, width, opacity)

    nodes_by_class = [
        test_nodes[graph.labels[test_nodes] == label] for label in range(len(graph.class_names))
    ]
    series = [
        Series(
            name,
            positions[nodes, 0].tolist(),
            positions[nodes, 1].tolist(),
            palette.get_category_color(label),
            label,
        )
        for label, (name, nodes) in enumerate(zip(graph.class_names, nodes_by_class, strict=True))
    ]
    arrow_nodes = _subsample_indices(test_nodes, num_arrows)
    misclassified_mask = replay.newly_misclassified_mask[victim][arrow_nodes]
    arrows = [
        make_arrows("Shift", arrow_nodes[~misclassified_mask], palette.NEUTRAL, 0.8, 0.6),
        make_arrows(
            "Newly misclassified", arrow_nodes[misclassified_mask], palette.ATTACK, 0.8, 0.6
        ),
    ]
    if replay.is_classified(node):
        arrows.append(make_arrows("Selected", np.array([node[1]]), palette.SURROGATE, 3, 1))
    keys = [[format_node_key((target_type, index)) for index in nodes] for nodes in nodes_by_class]
    axis_titles = "First principal axis of the logits", "Second axis"
    nonempty_arrows = [group for group in arrows if group.coordinates]
    return Scatter(
        series, list(map(get_node_names, nodes_by_class)), *axis_titles, keys, nonempty_arrows
    ), explained_variance


def make_confusion_heatmap(graph: Graph, counts: np.ndarray, max_count: int) -> Heatmap:
    """Build the heatmap of a confusion matrix.

    Args:
        graph: The graph with the class names.
        counts: Node counts by true and predicted class, shape [num_classes, num_classes].
        max_count: Upper end of the color scale.

    Returns:
        The heatmap.
    """
    names = list(graph.class_names)
    texts = [[f"{count:,}" for count in row] for row in counts]
    return Heatmap(names, names, counts.tolist(), texts, 0, max_count, "Predicted", "True class")


def make_feature_bar_chart(graph: Graph, top_features: pd.DataFrame, color: str) -> Bars:
    """Build a bar chart of a node's largest feature values.

    Args:
        graph: The graph with the class names.
        top_features: One row per feature, with the columns `feature`, `value` and `leans_to` (the
            index of the associated class, or -1).
        color: Hex color of the bars.

    Returns:
        A horizontal bar chart with the class abbreviation after each feature name.
    """
    class_suffixes = [f" ({letter})" for letter in palette.abbreviate_class_names(graph)] + [""]
    feature_labels = [
        feature_name + class_suffixes[label]
        for feature_name, label in top_features[["feature", "leans_to"]].to_numpy()
    ]
    series = Series("Value", feature_labels, list(top_features["value"]), color)
    return Bars([series], "Value", decimals=2, is_horizontal=True)
