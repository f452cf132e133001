"""Widgets that select the attack result (run), victim model and node that a page inspects."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.saved_runs import saved_runs
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.errors import SettingError
from heta_core.explain.node_selection import select_nodes
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.graph.identifiers import (
    Node,
    find_edge,
    find_node,
    format_node_key,
    make_unique_node_names,
    search_nodes,
)
from heta_core.presentation.labels import format_model_label
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.attack_slots import FLIP_SLOT, INJECTION_SLOT, TARGETED_SLOT
from heta_ui.state.selection import Selection
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_attack_task, make_graph_task, make_saved_run_task

# The label and the default attack of each slot that the Explorer writes.
EXPLORER_SLOTS = {
    INJECTION_SLOT: ("The Explorer's injection", Heta()),
    FLIP_SLOT: ("The Explorer's edge flips", EaFgsm()),
}
MAX_LISTED_NODES = 100


def bind_widget(key: str, value: Any, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Bind a widget to a value that is stored outside the widget's own state.

    Args:
        key: The widget key.
        value: The value to display in this script run.
        on_change: Called with the new value when the user changes it.

    Returns:
        The keyword arguments `key` and `on_change` for the widget.
    """
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}


def bind_selection_field(session: Session, name: str) -> dict[str, Any]:
    """Bind a widget to a field of `session.selection`.

    Args:
        session: The browser tab's session.
        name: The name of a `Selection` field.

    Returns:
        The keyword arguments `label`, `help`, `key` and `on_change` for the widget.
    """
    field = Selection.model_fields[name]
    value = getattr(session.selection, name)
    widget_kwargs = bind_widget(
        f"select.{name}", value, lambda new_value: session.update_selection(**{name: new_value})
    )
    return {"label": field.title, "help": field.description} | widget_kwargs


def select_node(session: Session, key: str) -> None:
    """Select a node and clear the selected edge.

    Args:
        session: The browser tab's session.
        key: The node's key, such as `"paper:3"`.
    """
    session.update_selection(node=key, edge=None)


def require_selected_replay(session: Session, container: DeltaGenerator) -> Replay:
    """Render the attack result selector, and stop the script until the selection is evaluated.

    Args:
        session: The browser tab's session.
        container: The container for the select box.

    Returns:
        The selected run with the predictions of the sidebar's victims.
    """
    labels = {slot: label for slot, (label, _) in EXPLORER_SLOTS.items()}
    if session.get_submitted_attack(TARGETED_SLOT):
        labels[TARGETED_SLOT] = "The last targeted attack"
    labels |= {saved_run.id: saved_run.title for saved_run in saved_runs()}
    labels |= {
        method: f"{attack_class.label} with its defaults"
        for method, attack_class in ATTACKS.items()
    }
    if session.latest == TARGETED_SLOT and TARGETED_SLOT not in labels:
        session.latest = INJECTION_SLOT
    if session.latest not in labels:
        st.warning(
            escape_markdown(f"The link's saved run, {session.latest}, is not on this machine.")
        )
        session.latest = INJECTION_SLOT
    if not session.is_presenting:
        widget_kwargs = bind_widget(
            "shown run", session.latest, lambda run_id: setattr(session, "latest", run_id)
        )
        container.selectbox(
            "Run", list(labels), format_func=labels.__getitem__, width=240, **widget_kwargs
        )
    if isinstance(session.run, str):
        return clear_invalid_selection(
            session, require_task_result(make_saved_run_task(session.sidebar, session.run))
        )
    graph = require_task_result(make_graph_task(session.sidebar))
    session.activate_attack_slot(graph, session.latest)
    if session.run is None:
        _, default_attack = EXPLORER_SLOTS.get(session.latest, EXPLORER_SLOTS[FLIP_SLOT])
        st.info(
            "No such attack has been run on this dataset. Configure one in the Explorer, or run "
            "the default here."
        )
        label = f"Run {default_attack.label} with its defaults"
        st.button(label, type="primary", on_click=session.submit_attack, args=[default_attack])
        st.stop()
    return clear_invalid_selection(
        session,
        require_task_result(make_attack_task(session.sidebar, graph, session.run, session.latest)),
    )


def clear_invalid_selection(session: Session, replay: Replay) -> Replay:
    """Clear the selected victim, step, node and edge if absent from the attack result `replay`.

    Args:
        session: The session whose selection is updated.
        replay: The displayed attack result, with its victim models.

    Returns:
        `replay`, unchanged.
    """
    selection = session.selection
    graph = replay.run.attacked
    if selection.victim not in replay.models:
        session.update_selection(victim=None)
    if (selection.step or 0) > replay.last_step:
        session.update_selection(step=None)
    for name, lookup in (("node", find_node), ("edge", find_edge)):
        try:
            if value := getattr(selection, name):
                lookup(graph, value)
        except SettingError as error:
            st.info(escape_markdown(f"The selected {name} is not in this run. {error}"))
            session.update_selection(**{name: None})
    session.write_url()
    return replay


def render_victim_input(session: Session, replay: Replay, keep_node: bool = True) -> str:
    """Render the select box for the victim model.

    Args:
        session: The browser tab's session.
        replay: The attack result whose victim models are offered.
        keep_node: Whether the displayed node remains selected when the victim changes.

    Returns:
        The selected victim's name.
    """
    victim, node = session.selection.resolve_selection(replay)
    # The default node depends on the victim, so the displayed node is selected explicitly.
    node_selection = {"node": format_node_key(node)} if keep_node else {}
    widget_kwargs = bind_widget(
        "select.victim",
        victim,
        lambda new_victim: session.update_selection(victim=new_victim, **node_selection),
    )
    return st.selectbox(
        "Victim", list(replay.models), format_func=format_model_label, width=150, **widget_kwargs
    )


def render_node_input(session: Session, replay: Replay) -> None:
    """Render a node search box and a select box that updates `session.selection`.

    Without a search query, the select box lists the misclassified and the injected nodes.

    Args:
        session: The browser tab's session.
        replay: The attack result whose perturbed graph is searched.
    """
    graph = replay.run.attacked
    (victim, node) = session.selection.resolve_selection(replay)

    def select_first_match() -> None:
        if matches := search_nodes(graph, st.session_state["search"]):
            select_node(session, format_node_key(matches[0]))

    query = st.session_state.get("search", "").strip()
    nodes = search_nodes(graph, query)[:MAX_LISTED_NODES] if query else []
    if nodes and node not in nodes:
        st.session_state["search"] = ""
        nodes = []
    if not session.is_presenting:
        st.text_input(
            "Search by name",
            key="search",
            on_change=select_first_match,
            icon=":material/search:",
            width=190,
        )
    if st.session_state.get("search", "").strip() and not nodes:
        st.toast("No node has that name.")
    nodes = (
        nodes
        or [
            *select_nodes(replay, "flipped", victim)[:MAX_LISTED_NODES],
            *replay.edit_index.injection_steps,
        ][: 2 * MAX_LISTED_NODES]
    )
    render_node_selectbox(
        graph,
        nodes if node in nodes else [node, *nodes],
        label="Node",
        help="The search results, or else the first misclassified and injected nodes.",
        **bind_widget("select.node", format_node_key(node), lambda key: select_node(session, key)),
    )


def render_node_selectbox(graph: Graph, nodes: Sequence[Node], **options: Any) -> str | None:
    """Render a select box of nodes with unique display names.

    Args:
        graph: The graph that contains `nodes`.
        nodes: The options, as (node type, index) pairs.
        **options: Keyword arguments for `st.selectbox`.

    Returns:
        The selected node's key, or None if `nodes` is empty.
    """
    names = {
        format_node_key(node): name for node, name in make_unique_node_names(graph, nodes).items()
    }
    return st.selectbox(options=list(names), format_func=names.__getitem__, **options)


def render_node_toolbar(session: Session) -> tuple[DeltaGenerator, DeltaGenerator, Replay]:
    """Render the attack result, victim and node selectors below an empty summary container.

    Args:
        session: The browser tab's session.

    Returns:
        The summary container, the selectors' container, and the selected attack's `Replay`.
    """
    summary_container = st.container()
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    replay = require_selected_replay(session, toolbar)
    with toolbar:
        render_victim_input(session, replay)
        render_node_input(session, replay)
    return summary_container, toolbar, replay


def render_subgraph_options(session: Session) -> None:
    """Render the popover for subgraph size and edge labels, except in presentation mode.

    Args:
        session: The session whose selection the widgets update.
    """
    if not session.is_presenting:
        with st.popover("Diagram", icon=":material/tune:"):
            st.slider(min_value=1, max_value=30, **bind_selection_field(session, "neighbours"))
            st.slider(min_value=0, max_value=30, **bind_selection_field(session, "beyond"))
            st.toggle(**bind_selection_field(session, "numbers"))
