"""The node symbols, heading and legend of a subgraph diagram."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from heta_core.explain.edit_index import EditIndex
from heta_core.explain.ego_subgraph import EgoSubgraph
from heta_core.graph import Graph
from heta_core.graph.identifiers import Node
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import HeadingLine, LegendEntry

DASHED = (8, 6)
DOTTED = (3, 4)
SUBSCRIPT_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def assign_node_symbols(nodes: Iterable[Node]) -> dict[Node, str]:
    """Assign each node a short, unique symbol, such as "P₁".

    Args:
        nodes: The nodes, in the order in which they are numbered.

    Returns:
        The initial of each node's type, with a subscript. Types with one initial share a numbering.
    """
    counts: Counter[str] = Counter()
    symbols = {}
    for node in nodes:
        letter = next(filter(str.isalpha, node[0]), "N").upper()[0]
        counts[letter] += 1
        symbols[node] = letter + str(counts[letter]).translate(SUBSCRIPT_DIGITS)
    return symbols


def make_prediction_heading(
    graph: Graph, node_index: int, *probabilities: np.ndarray
) -> list[HeadingLine]:
    """State a target node's true and predicted class, with their probabilities.

    Args:
        graph: The graph with the labels and class names.
        node_index: The node's index.
        *probabilities: The victim's output, shape [num_target_nodes, num_classes], on the drawn
            graph. To show the change, the output on the clean graph precedes it.

    Returns:
        A line for the true class, if it is known, and one for the prediction.
    """

    def make_line(role: str, label: int, suffix: str = "") -> HeadingLine:
        values = " → ".join(f"{output[node_index, label]:.0%}" for output in probabilities)
        # No-break spaces keep the probabilities and the mark on one line.
        value = f"({values}){suffix}".replace(" ", "\N{NO-BREAK SPACE}")
        return HeadingLine(role, graph.class_names[label], value)

    y_true, y_pred = graph.labels[node_index], int(probabilities[-1][node_index].argmax())
    if y_true < 0:
        return [make_line("Predicted", y_pred)]
    mark = " ✓" if y_true == y_pred else " ✗"
    return [make_line("True", y_true), make_line("Predicted", y_pred, mark)]


def make_class_legend(graph: Graph) -> list[LegendEntry]:
    """Build one `LegendEntry` per class label, with the class's color and name.

    Args:
        graph: The graph with the class names.

    Returns:
        One entry per class, with its color, abbreviation and name.
    """
    letters = palette.abbreviate_class_names(graph)
    return [
        LegendEntry("●", palette.get_category_color(label), f"{letter}: {name}")
        for label, (letter, name) in enumerate(zip(letters, graph.class_names, strict=True))
    ]


def make_subgraph_legend(
    edit_index: EditIndex,
    subgraph: EgoSubgraph,
    class_labels: Collection[int],
    has_attention_values: bool,
    last_attack_step: float,
) -> list[LegendEntry]:
    """Build the legend of the node types and edit types that occur in a subgraph at any step.

    Args:
        edit_index: The perturbation.
        subgraph: The drawn nodes and edges.
        class_labels: The classes that are drawn. Only they are listed if there are more classes
            than colors.
        has_attention_values: Whether the edges are labeled with their attention.
        last_attack_step: Edits at later steps are manual edits.

    Returns:
        The entries.
    """
    graph = edit_index.clean
    injected_nodes = subgraph.parents.keys() & edit_index.injection_steps.keys()
    node_types = {node[0] for node in subgraph.parents.keys() - injected_nodes}
    entries = [
        LegendEntry(palette.SHAPES[palette.get_node_type_shape(graph, name)], palette.NEUTRAL, name)
        for name in graph.nodes
        if name in node_types
    ]
    if injected_nodes:
        entries.append(LegendEntry("★", palette.ATTACK, "injected node"))
    edits = [
        (step, is_added, is_added and not injected_nodes.isdisjoint(edge[1:]))
        for edge in subgraph.edges
        for step, is_added in edit_index.get_edge_history(edge)
    ]
    edge_entries = {
        (True, True): LegendEntry("╍╍", palette.ATTACK, "injected edge", DASHED),
        (True, False): LegendEntry("╍+╍", palette.ADDED, "added edge", DASHED),
        (False, False): LegendEntry("┈✂┈", palette.REMOVED, "removed edge", DOTTED),
    }
    edit_types = {edit[1:] for edit in edits}
    entries += [entry for edit_type, entry in edge_entries.items() if edit_type in edit_types]
    if any(step > last_attack_step for step, _, _ in edits):
        entries.append(LegendEntry("✎", palette.MID_GRAY, "your edit"))
    attention_text = "attention; lower is stronger" if has_attention_values else "width: attention"
    lists_all_classes = len(graph.class_names) <= len(palette.CATEGORY_COLORS)
    return [
        *entries,
        LegendEntry("━", palette.NEUTRAL, attention_text, ()),
        LegendEntry("+n", palette.MID_GRAY, "neighbours not drawn"),
        *(
            entry
            for label, entry in enumerate(make_class_legend(graph))
            if lists_all_classes or label in class_labels
        ),
        LegendEntry("◉", palette.MID_GRAY, "fill: true, ring: predicted"),
        LegendEntry("✗", palette.MID_GRAY, "misclassified as"),
    ]
