"""The What if tab: manual edits of the graph, with every victim's recomputed predictions."""

from functools import partial

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import find_node, format_node_key
from heta_core.reports.subgraph_views import WhatIfView
from heta_ui.components import elements, selection_widgets
from heta_ui.components.graph_view import render_graph_view
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.forms.what_if_form import WhatIfForm
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_attention_task, make_what_if_task


def clear_injected_selection(session: Session, replay: Replay) -> None:
    """Deselect an injected node if the manual edits start from the clean graph, which lacks it.

    Args:
        session: The session whose selection is updated.
        replay: The displayed attack result.
    """
    node = session.selection.resolve_selection(replay)[1]
    if not session.selection.on_attack and node in replay.edit_index.injection_steps:
        st.info("The clean graph does not have the selected node, so another is shown.")
        session.update_selection(node=None)


def _render_history_controls(session: Session) -> None:
    """Render Undo, Reset, and the toggle between the attacked and the clean graph."""
    edits = session.selection.edits
    for label, icon, remaining_edits in (
        ("Undo", "undo", edits[:-1]),
        ("Reset", "restart_alt", ()),
    ):
        set_edits = partial(session.update_selection, edits=remaining_edits, edge=None)
        st.button(label, icon=f":material/{icon}:", disabled=not edits, on_click=set_edits)
    st.toggle(disabled=bool(edits), **selection_widgets.bind_selection_field(session, "on_attack"))


def render_what_if_tab(session: Session, replay: Replay) -> None:
    """Render the edit form, the edited subgraph and the victims' predictions.

    Args:
        session: The browser tab's session, whose selection holds the manual edits.
        replay: The displayed attack result, with its victim models.
    """
    summary_container = st.container()
    form_container = st.container()
    # Rendered before the edits are evaluated, so that an invalid edit from a link can be undone.
    with st.container(horizontal=True, vertical_alignment="center"):
        _render_history_controls(session)
        selection_widgets.render_subgraph_options(session)
        heading_container = st.container()
    view = session.make_view(WhatIfView)
    with summary_container:
        require_task_result(make_attention_task(replay, replay.resolve_victim_name(view.victim)))
        result = require_task_result(make_what_if_task(view, replay))
    renderer = ReportRenderer(
        result.report.with_flags(replay.sanity_check_warnings), session.make_view_request(view)
    )
    base_graph = replay.run.attacked if view.on_attack else replay.graph

    def select_existing_node(key: str) -> None:
        """Select node `key` unless it was injected manually, since Undo could then remove it."""
        node_type, index = find_node(result.edit_index.edited, key)
        if index < base_graph.nodes[node_type].count:
            selection_widgets.select_node(session, format_node_key((node_type, index)))

    with summary_container:
        renderer.render_summary()
    with form_container:
        WhatIfForm(session, result, view.edits).render_form()
    with heading_container:
        renderer.render_heading("subgraph", "what-if", "")
    render_graph_view(
        result.animation,
        "what-if",
        440,
        result.report.finding,
        edge=session.selection.edge,
        on_node=select_existing_node,
        on_edge=lambda edge: session.update_selection(edge=edge),
    )
    st.markdown(
        "\n".join(
            f"{ordinal}. {escape_markdown(description)}"
            for ordinal, description in enumerate(result.edit_descriptions, 1)
        )
    )
    elements.render_note(renderer.report.note)
    renderer.render_report_part("predictions", "predictions")
