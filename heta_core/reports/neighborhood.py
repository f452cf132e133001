"""Diagrams of one node's subgraph at any step of a perturbation, with a fixed layout."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from heta_core.explain.edit_index import EditIndex
from heta_core.explain.ego_subgraph import EgoSubgraph, count_hidden_neighbors
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.graph import Graph
from heta_core.graph.identifiers import (
    Edge,
    Node,
    find_edge_id,
    format_node_key,
    make_unique_node_names,
)
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Diagram, EdgeGlyph, NodeGlyph
from heta_core.plotting.node_layout import Position, compute_node_positions
from heta_core.reports.subgraph_labels import (
    DASHED,
    DOTTED,
    assign_node_symbols,
    make_prediction_heading,
    make_subgraph_legend,
)

DiagramMode = Literal["clean", "attacked", "difference"]

MIN_EDGE_WIDTH = 1.2
MAX_EDGE_WIDTH = 7.0
EDITED_EDGE_WIDTH = 3.0
FADED_OPACITY = 0.35
# With more edges, those outside the sampling tree are faded, so that the paths stand out.
MAX_UNFADED_EDGES = 16
NODE_SIZE = 13
CENTER_NODE_SIZE = 22


def format_prediction(graph: Graph, probabilities: np.ndarray, y_true: int = -1) -> str:
    """Format the predicted class of a node with its probability.

    Args:
        graph: The graph with the class names.
        probabilities: The node's class probabilities, shape [num_classes].
        y_true: The true class, or -1 if unknown.

    Returns:
        Text such as "Drama (87%)", prefixed with ✓ or ✗ if `y_true` is known.
    """
    prefix = "" if y_true < 0 else "✓ " if probabilities.argmax() == y_true else "✗ "
    return f"{prefix}{graph.class_names[probabilities.argmax()]} ({probabilities.max():.0%})"


def format_attention(value: float) -> str:
    """Format an edge attention value, min(∂loss/∂w, 0) · w, with two significant digits.

    Args:
        value: The attention of one edge.

    Returns:
        The text, or "0" if the magnitude is below 0.001.
    """
    return f"{value:.2g}".replace("-", "−") if abs(value) >= 0.001 else "0"


@dataclass(frozen=True, eq=False)
class SubgraphDiagramBuilder:
    """A builder of node-link diagrams of one subgraph and one victim model, per attack step.

    Attributes:
        changes: The perturbation, indexed by node and edge.
        subgraph: The nodes and edges to draw.
        attention: min(∂loss/∂w, 0) · w per clean edge, which sets the edge widths.
        clean_probabilities: The victim's output on the clean graph, shape [num_target_nodes,
            num_classes].
        show_attention_values: Whether to label the sampling tree's edges with their attention.
        last_attack_step: Edits at later steps are drawn as manual edits.
        positions: The position of each node. Default: a layout around the center.
        show_removed_edges: Whether the attacked graph is drawn with its removed edges.
    """

    changes: EditIndex
    subgraph: EgoSubgraph
    attention: ModelEdgeAttention
    clean_probabilities: np.ndarray
    show_attention_values: bool = False
    last_attack_step: float = math.inf
    positions: Mapping[Node, Position] | None = None
    show_removed_edges: bool = False

    def build_diagram(self, mode: DiagramMode, step: int, probabilities: np.ndarray) -> Diagram:
        """Build the node-link diagram of `subgraph` after attack step `step`.

        Args:
            mode: "clean" for the unperturbed graph, "attacked" for the graph at `step`, or
                "difference" to also show removed edges and fade unchanged nodes.
            step: The last step whose edits are applied.
            probabilities: The victim's output at `step`, shape [num_target_nodes, num_classes].

        Returns:
            The diagram, without the nodes that no drawn path joins to the center. A node's
            position and symbol are the same for every mode and step.
        """
        if mode == "clean":
            step = 0
            probabilities = self.clean_probabilities
        edge_glyphs = {
            edge: glyph
            for edge in self.subgraph.edges
            if (glyph := self._make_edge_glyph(edge, step, mode == "difference"))
        }
        center = self.subgraph.center_node
        nodes = [
            node
            for node in self.subgraph.parents
            if self.changes.injection_steps.get(node, 0) <= step
        ]
        if center in nodes:
            connected_nodes = self.subgraph.find_connected_nodes(edge_glyphs)
            nodes = [node for node in nodes if node in connected_nodes]
        edge_glyphs = {edge: glyph for edge, glyph in edge_glyphs.items() if edge[1] in nodes}
        highlighted_nodes = {center} if mode == "difference" else set(nodes)
        for (_, *endpoints), glyph in edge_glyphs.items():
            if glyph.dashes:
                highlighted_nodes.update(endpoints)
        node_glyphs = [
            self._make_node_glyph(
                node, step, probabilities, mode == "difference", node in highlighted_nodes
            )
            for node in nodes
        ]
        outputs = [self.clean_probabilities] if mode == "difference" else []
        outputs.append(probabilities)
        graph = self.changes.clean
        target_indices = [node[1] for node in nodes if self._is_classified(node)]
        class_labels = {*graph.labels[target_indices]}.union(
            *(output[target_indices].argmax(1) for output in outputs)
        )
        legend = make_subgraph_legend(
            self.changes,
            self.subgraph,
            class_labels,
            self.show_attention_values,
            self.last_attack_step,
        )
        has_heading = self._is_classified(center)
        heading = make_prediction_heading(graph, center[1], *outputs) if has_heading else []
        return Diagram(node_glyphs, list(edge_glyphs.values()), legend, heading)

    def _is_classified(self, node: Node) -> bool:
        target_type = self.changes.clean.schema.target
        return node[0] == target_type and node not in self.changes.injection_steps

    @cached_property
    def _positions(self) -> Mapping[Node, Position]:
        nodes = self.subgraph.parents
        if self.positions is not None:
            return self.positions
        positions = compute_node_positions(len(nodes), self.subgraph.edge_indices, True)
        return dict(zip(nodes, positions, strict=True))

    @cached_property
    def _symbol_by_node(self) -> dict[Node, str]:
        return assign_node_symbols(self.subgraph.parents)

    @cached_property
    def _name_by_node(self) -> dict[Node, str]:
        return make_unique_node_names(self.changes.edited, self.subgraph.parents)

    @cached_property
    def _class_abbreviations(self) -> list[str]:
        return palette.abbreviate_class_names(self.changes.clean)

    @cached_property
    def _edge_histories(self) -> dict[Edge, list[tuple[int, bool]]]:
        """The edits of each edge, as (step, whether the edit adds the edge)."""
        return {edge: self.changes.get_edge_history(edge) for edge in self.subgraph.edges}

    @cached_property
    def _hidden_neighbor_counts(self) -> dict[Node, np.ndarray]:
        """Each node's number of neighbors omitted from the diagram, indexed by attack step."""
        return {
            node: count_hidden_neighbors(self.changes, self.subgraph, node)
            for node in self.subgraph.parents
        }

    @cached_property
    def _attention_by_edge(self) -> dict[Edge, float]:
        """The edge attention, min(∂loss/∂w, 0) · w, of each subgraph edge in the clean graph."""
        return {
            edge: float(self.attention.by_relation[edge[0]][edge_id])
            for edge in self.subgraph.edges
            if (edge_id := find_edge_id(self.changes.clean, edge)) is not None
        }

    def _is_main_edge(self, head: Node, tail: Node) -> bool:
        """Check whether the subgraph is small, or one node is the other's parent in its tree."""
        parents = self.subgraph.parents
        is_small = len(self.subgraph.edges) <= MAX_UNFADED_EDGES
        return is_small or tail == parents[head] or head == parents[tail]

    def _is_injected_edge(self, edge: Edge) -> bool:
        return any(node in self.changes.injection_steps for node in edge[1:])

    def _make_edge_glyph(self, edge: Edge, step: int, show_difference: bool) -> EdgeGlyph | None:
        """Build the glyph of `edge` at `step`, or return None if the edge is not drawn."""
        (relation, head, tail) = edge
        attention = self._attention_by_edge.get(edge)
        edits = [edit for edit in self._edge_histories[edge] if edit[0] <= step]
        edit_step, is_present = edits[-1] if edits else (0, attention is not None)
        is_manual = edit_step > self.last_attack_step
        is_main_edge = self._is_main_edge(head, tail)
        if not (
            is_present or is_manual or (edits and (show_difference or self.show_removed_edges))
        ):
            return None
        tooltip_lines = [relation]
        width = EDITED_EDGE_WIDTH
        labels = []
        if attention is not None:
            width = MIN_EDGE_WIDTH + (MAX_EDGE_WIDTH - MIN_EDGE_WIDTH) * attention / (
                min(self._attention_by_edge.values()) or -1
            )
            tooltip_lines.append(f"Attention: {format_attention(attention)}")
            if self.show_attention_values and is_main_edge:
                labels.append(format_attention(attention))
        sign = ""
        color = palette.NEUTRAL
        dashes: tuple[int, ...] = ()
        opacity = (0.55 if show_difference else 1) if is_main_edge else 0.2
        if edits:
            origin_text = "manually" if is_manual else f"at step {edit_step}"
            tooltip_lines.append(f"{'Added' if is_present else 'Removed'} {origin_text}")
            added_color = palette.ATTACK if self._is_injected_edge(edge) else palette.ADDED
            color, dashes = (added_color, DASHED) if is_present else (palette.REMOVED, DOTTED)
            width = max(width, EDITED_EDGE_WIDTH)
            opacity = 1 if is_main_edge or is_manual else FADED_OPACITY
            if is_manual:
                labels.insert(0, "✎")
            if opacity == 1 and not (is_present and self._is_injected_edge(edge)):
                sign = "+" if is_present else "✂"
        endpoints = (format_node_key(head), format_node_key(tail))
        label = " ".join(labels)
        width = round(width if is_main_edge or is_manual else min(width, 1.5), 2)
        return EdgeGlyph(
            *endpoints,
            "\n".join(tooltip_lines),
            color,
            width,
            dashes,
            label,
            opacity,
            relation,
            sign,
        )

    def _make_node_glyph(
        self,
        node: Node,
        step: int,
        probabilities: np.ndarray,
        show_difference: bool,
        is_highlighted: bool,
    ) -> NodeGlyph:
        """Build the glyph of `node`, with the true class as fill and the prediction as border."""
        graph = self.changes.edited
        (node_type, index) = node
        num_hidden = int(self._hidden_neighbor_counts[node].take(step, mode="clip"))
        name = self._name_by_node[node]
        shape = palette.get_node_type_shape(graph, node_type)
        is_center = node == self.subgraph.center_node
        size = CENTER_NODE_SIZE if is_center else NODE_SIZE
        tooltip_lines = [name, f"Type: {node_type}"]
        tags = []
        letter = category = ""
        fill_color = border_color = palette.NEUTRAL
        if node in self.changes.injection_steps:
            shape = "star"
            fill_color = border_color = palette.ATTACK
        elif node_type == graph.schema.target:
            y_true = graph.labels[index]
            y_pred = probabilities[index].argmax()
            clean_y_pred = self.clean_probabilities[index].argmax()
            border_color = palette.get_category_color(y_pred)
            is_highlighted = is_highlighted or y_pred != clean_y_pred
            predicted_letter = self._class_abbreviations[y_pred]
            if y_true >= 0:
                fill_color = palette.get_category_color(y_true)
                letter = self._class_abbreviations[y_true]
                category = graph.class_names[y_true]
                tooltip_lines.append(f"True class: {category}")
            tooltip_lines.append(f"Predicted: {format_prediction(graph, probabilities[index])}")
            # The center's prediction is in the heading.
            if show_difference and y_pred != clean_y_pred and not is_center:
                tags.append(f"{self._class_abbreviations[clean_y_pred]}→{predicted_letter}")
            elif y_pred != y_true and not is_center:
                tags.append(f"✗{predicted_letter}" if y_true >= 0 else predicted_letter)
        if num_hidden > 0:
            tooltip_lines.append(f"{num_hidden:,} more neighbours")
            tags.append(f"+{num_hidden:,}")
        return NodeGlyph(
            format_node_key(node),
            *self._positions[node],
            name,
            "\n".join(tooltip_lines),
            shape,
            fill_color,
            border_color,
            size,
            inner_label=letter,
            tag=" ".join(tags),
            opacity=1 if is_highlighted else FADED_OPACITY,
            symbol=self._symbol_by_node[node],
            category=category,
        )
