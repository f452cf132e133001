"""An author's moved, added and hidden nodes, which persist in the URL, and their controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from heta_core.digests import compute_digest
from heta_core.explain.ego_subgraph import get_neighbors_by_type
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node, find_node, format_node_key, make_unique_node_names
from heta_core.plotting.figure_specs import NodeGlyph
from heta_core.reports.subgraph_views import MAX_DRAWN_NODES
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.selection_widgets import bind_widget
from heta_ui.forms.controls import get_persisted_value
from heta_ui.state.session import Session

EDIT_SETTINGS = ("add", "hide", "positions")
# A hub's list has its edited neighbors and then those of lowest degree, up to this count.
MAX_LISTED_NEIGHBORS = 2000


@dataclass(frozen=True)
class NodeEdits:
    """The edits of one node's figure under one run.

    Attributes:
        key: Their key in the session state and in the URL.
    """

    key: str

    @classmethod
    def from_selection(cls, session: Session, center_key: str) -> NodeEdits:
        """Load the edits of the selected run and a center, from the URL on first access.

        Args:
            session: The browser tab's session.
            center_key: The key of the figure's center node.

        Returns:
            The edits. Those of other centers and runs are retained under their own keys.
        """
        run = session.run
        run_settings = (
            run if isinstance(run, str | None) else [run.method, run.get_non_default_values()]
        )
        digest = compute_digest(session.sidebar.graph, run_settings, center_key)
        edits = cls(f"panels.edits.{digest[:6]}")
        get_persisted_value(edits.key, {})
        return edits

    @property
    def settings(self) -> dict[str, Any]:
        """The unvalidated values of the view's settings `add`, `hide` and `positions`."""
        values = st.session_state[self.key]
        return {name: values[name] for name in EDIT_SETTINGS if values.get(name)}

    @property
    def reset_count(self) -> int:
        """The number of times that the edits have been reset in this session."""
        return int(st.session_state.get(f"{self.key}.resets", 0))

    def _update_settings(self, **changes: Any) -> None:
        settings = self.settings | changes
        st.session_state[self.key] = {name: value for name, value in settings.items() if value}

    def _list_other_nodes(self, setting: str, node_key: str) -> list[str]:
        return [key for key in self.settings.get(setting, []) if key != node_key]

    def move_nodes(self, positions: Mapping[str, Sequence[float]]) -> None:
        """Set the positions of some nodes.

        Args:
            positions: Coordinates from −1 to 1, by node key.
        """
        self._update_settings(positions=self.settings.get("positions", {}) | positions)

    def add_node(self, node_key: str) -> None:
        """Draw a node, which may have been hidden.

        Args:
            node_key: The node's key.
        """
        self._update_settings(
            add=[*self._list_other_nodes("add", node_key), node_key],
            hide=self._list_other_nodes("hide", node_key),
        )

    def hide_node(self, node_key: str) -> None:
        """Omit a node. An added one stays in `add`, so that those added later do not move.

        Args:
            node_key: The node's key.
        """
        self._update_settings(hide=[*self._list_other_nodes("hide", node_key), node_key])

    def reset_edits(self) -> None:
        """Restore the automatic nodes and positions."""
        st.session_state[self.key] = {}
        st.session_state[f"{self.key}.resets"] = self.reset_count + 1


def _list_undrawn_neighbors(replay: Replay, node: Node, drawn_keys: set[str]) -> dict[str, str]:
    """List the labels of a node's undrawn neighbors in the clean or attacked graph, by key."""
    graph, edit_graph = replay.run.attacked, replay.edit_index.edited_edge_graph
    edited_indices = get_neighbors_by_type(node, edit_graph)
    edited_nodes = {
        (name, index) for name in edited_indices for index in edited_indices[name].tolist()
    }
    neighbors = [
        (node_type, index)
        for node_type, indices in get_neighbors_by_type(node, graph, edit_graph).items()
        for index in indices.tolist()
        if format_node_key((node_type, index)) not in drawn_keys
    ]
    neighbors.sort(key=lambda other: (other not in edited_nodes, graph.degrees(other[0])[other[1]]))
    return {
        format_node_key(other): f"{name} ({other[0]}{', edited' if other in edited_nodes else ''})"
        for other, name in make_unique_node_names(graph, neighbors[:MAX_LISTED_NEIGHBORS]).items()
    }


def render_neighbor_input(replay: Replay, nodes: Sequence[NodeGlyph], edits: NodeEdits) -> None:
    """Render the select boxes that add a neighbor of a drawn node to the figure.

    Args:
        replay: The run whose graph is drawn.
        nodes: The drawn nodes.
        edits: Receives the added node.
    """
    symbols = {node.key: node.symbol for node in nodes}
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        node_key = st.selectbox(
            "Neighbour of", list(symbols), format_func=symbols.__getitem__, width=100
        )
        node = find_node(replay.run.attacked, node_key)
        labels = _list_undrawn_neighbors(replay, node, set(symbols))
        st.selectbox(
            "Add a neighbour",
            list(labels),
            index=None,
            format_func=labels.__getitem__,
            placeholder="Choose or type a name" if labels else "All are drawn",
            disabled=not labels or len(edits.settings.get("add", [])) >= MAX_DRAWN_NODES,
            **bind_widget("panels.added", None, edits.add_node),
        )


def render_hide_button(node: NodeGlyph, edits: NodeEdits, is_center: bool) -> None:
    """Render the button that hides a node.

    Args:
        node: A drawn node.
        edits: Receives the hidden node.
        is_center: Whether the node is the center, which cannot be hidden.
    """
    st.button(
        f"Hide {escape_markdown(node.symbol)}",
        key=f"hide-{node.key}",
        type="tertiary",
        width=62,
        disabled=is_center or len(edits.settings.get("hide", [])) >= MAX_DRAWN_NODES,
        on_click=edits.hide_node,
        args=[node.key],
    )
