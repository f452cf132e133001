"""The form that adds an edge, removes an edge or injects a node at the selected node."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import streamlit as st

from heta_core.digests import compute_digest
from heta_core.explain.manual_edits import ManualEdit
from heta_core.graph import DirectedRelation, Graph
from heta_core.graph.identifiers import (
    Edge,
    Node,
    find_edge,
    find_edge_id,
    format_edge_key,
    format_edge_name,
    format_node_key,
    search_nodes,
)
from heta_core.reports.subgraph_views import MAX_MANUAL_EDITS, WhatIfResult
from heta_ui.components.selection_widgets import (
    MAX_LISTED_NODES,
    bind_widget,
    render_node_selectbox,
)
from heta_ui.forms.controls import make_persistent_widget_kwargs
from heta_ui.state.session import Session

type Action = Literal["remove", "add", "inject"]

ACTION_LABELS: dict[Action, str] = {
    "remove": "Remove an edge",
    "add": "Add an edge",
    "inject": "Inject a node",
}
ACTION_KEY = "edit"


def _list_candidate_nodes(
    what_if_result: WhatIfResult,
    directed_relation: DirectedRelation,
    query: str,
    is_adding_edge: bool,
) -> list[Node]:
    """Return the nodes that match `query` or, if it is blank, injected and high-degree nodes."""
    graph = what_if_result.edit_index.edited
    node_type = directed_relation.receiver
    center = what_if_result.subgraph.center_node
    nodes = search_nodes(graph, query, [node_type])
    if not query.strip():
        nodes = [
            node for node in what_if_result.edit_index.injection_steps if node[0] == node_type
        ][:10]
        nodes += [
            (node_type, index)
            for index in np.argsort(-graph.degrees(node_type))[: 2 * MAX_LISTED_NODES].tolist()
        ]
    return [
        node
        for node in list(dict.fromkeys(nodes))[: 2 * MAX_LISTED_NODES]
        if not is_adding_edge or _can_add_edge(graph, directed_relation.relation, center, node)
    ][:MAX_LISTED_NODES]


def _can_add_edge(graph: Graph, relation: str, center: Node, node: Node) -> bool:
    """Return whether an edge from `center` to `node` is neither a self-loop nor a duplicate."""
    edge = find_edge(graph, (relation, format_node_key(center), format_node_key(node)))
    return node != center and find_edge_id(graph, edge) is None


@dataclass(frozen=True)
class WhatIfForm:
    """The form whose Apply button appends one manual edit to `session.selection.edits`.

    Apply reads the inputs when it is clicked, not when it is rendered, because the click also
    commits a pending search query. No edge or node is selected by default, and each edit clears the
    inputs, so a double click cannot apply two edits.

    Attributes:
        session: The browser tab's session.
        what_if_result: The graph and subgraph after `edits`.
        edits: The manual edits at the time of rendering.
    """

    session: Session
    what_if_result: WhatIfResult
    edits: tuple[ManualEdit, ...]

    def render_form(self) -> None:
        """Render the action, its edge or node inputs, and the Apply button in one row."""
        with st.container(horizontal=True, vertical_alignment="bottom"):
            action = st.selectbox(
                "Edit",
                list(ACTION_LABELS),
                format_func=ACTION_LABELS.__getitem__,
                width=170,
                **make_persistent_widget_kwargs(ACTION_KEY, "remove"),
            )
            if action == "remove":
                self._render_edge_input()
            else:
                self._render_node_inputs(action)
            # Enabled for an empty node input too, since the click may commit a query.
            is_incomplete = action == "remove" and self._read_edit() is None
            st.button(
                "Apply",
                type="primary",
                disabled=is_incomplete or len(self.edits) >= MAX_MANUAL_EDITS,
                on_click=self._apply_edit,
            )

    @property
    def _center_key(self) -> str:
        return format_node_key(self.what_if_result.subgraph.center_node)

    @property
    def _outgoing_relations(self) -> dict[str, DirectedRelation]:
        """The relations incident to the center node, directed away from it, by name."""
        schema = self.what_if_result.edit_index.edited.schema
        center_type = self.what_if_result.subgraph.center_node[0]
        return {
            directed_relation.relation: directed_relation
            for directed_relation in schema.list_outgoing_relations(center_type)
        }

    @property
    def _relation_widget_key(self) -> str:
        return f"what-if-relation-{compute_digest(list(self._outgoing_relations))}"

    @property
    def _query_widget_key(self) -> str:
        return f"what-if-query-{len(self.edits)}"

    def _read_relation(self) -> str:
        """Return the value of the relation input, or its default before it is rendered."""
        return st.session_state.get(self._relation_widget_key, next(iter(self._outgoing_relations)))

    def _read_query(self) -> str:
        return st.session_state.get(self._query_widget_key, "")

    def _make_node_widget_key(self, action: Action) -> str:
        """Make a key that changes, and so resets the node input, whenever its options change."""
        inputs = self._center_key, len(self.edits), self._read_relation(), self._read_query()
        return f"what-if-node-{compute_digest(action, *inputs)}"

    def _find_best_match(self, action: Action) -> Node | None:
        """Return the query's first search result, or None if it is invalid for `action`."""
        graph = self.what_if_result.edit_index.edited
        relation = self._read_relation()
        node_type = self._outgoing_relations[relation].receiver
        center = self.what_if_result.subgraph.center_node
        for node in search_nodes(graph, self._read_query(), [node_type])[:1]:
            if action == "inject" or _can_add_edge(graph, relation, center, node):
                return node
        return None

    def _get_removable_edges(self) -> dict[tuple[str, ...], Edge]:
        """Return the subgraph's existing edges by key, with those of the center node first."""
        subgraph = self.what_if_result.subgraph
        return {
            format_edge_key(edge): edge
            for edge in sorted(subgraph.edges, key=lambda edge: subgraph.center_node not in edge)
            if find_edge_id(self.what_if_result.edit_index.edited, edge) is not None
        }

    def _render_edge_input(self) -> None:
        """Render a select box of the removable edges, bound to `session.selection.edge`."""
        graph = self.what_if_result.edit_index.edited
        labels = {
            key: f"{ordinal}. {format_edge_name(graph, edge)} ({key[0]})"
            for ordinal, (key, edge) in enumerate(self._get_removable_edges().items(), 1)
        }
        selected_edge = self.session.selection.edge
        st.selectbox(
            "Edge",
            list(labels),
            index=None,
            format_func=labels.__getitem__,
            placeholder="Select an edge, or click one in the diagram",
            **bind_widget(
                "removed edge",
                selected_edge if selected_edge in labels else None,
                lambda key: self.session.update_selection(edge=key),
            ),
        )

    def _render_node_inputs(self, action: Action) -> None:
        """Render the relation, search and node inputs. A query selects its best match."""
        st.selectbox("Relation", list(self._outgoing_relations), key=self._relation_widget_key)
        st.text_input("Find the other node", key=self._query_widget_key, icon=":material/search:")
        nodes = _list_candidate_nodes(
            self.what_if_result,
            self._outgoing_relations[self._read_relation()],
            self._read_query(),
            action == "add",
        )
        render_node_selectbox(
            self.what_if_result.edit_index.edited,
            nodes,
            label="Neighbour" if action == "add" else "Feature source",
            index=0 if self._find_best_match(action) else None,
            placeholder="Select a node",
            key=self._make_node_widget_key(action),
        )

    def _read_edit(self) -> ManualEdit | None:
        """Return the edit that the inputs currently describe, or None if they are incomplete."""
        action: Action = st.session_state[ACTION_KEY]
        if action == "remove":
            edge = self.session.selection.edge
            if edge is None or edge not in self._get_removable_edges():
                return None
            return action, edge[0], edge[1], edge[2]
        best_match = self._find_best_match(action)
        node_key = st.session_state.get(
            self._make_node_widget_key(action), best_match and format_node_key(best_match)
        )
        return (action, self._read_relation(), self._center_key, node_key) if node_key else None

    def _apply_edit(self) -> None:
        """Append the inputs' edit, unless the edits have changed since the form was rendered."""
        if self.session.selection.edits != self.edits:
            return
        if edit := self._read_edit():
            self.session.update_selection(
                edits=(*self.edits, edit), edge=None, node=self._center_key
            )
        else:
            st.toast("No edit was applied, because no valid edge or node is selected.")
