"""The Subgraph tab: one node's subgraph at each attack step, with the details of its prediction."""

from functools import partial
from typing import get_args

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.progress import ignore_progress
from heta_core.reports.neighborhood import DiagramMode
from heta_core.reports.node_views import EdgeView
from heta_core.reports.run_summaries import summarize_targeted_attack
from heta_core.reports.run_views import StepsView
from heta_core.reports.subgraph_views import SubgraphView
from heta_ui.case_study.detail_tabs import render_detail_tabs
from heta_ui.components import elements, selection_widgets
from heta_ui.components.graph_view import render_graph_view
from heta_ui.components.report_renderer import ReportRenderer, poll_report_renderer
from heta_ui.components.targeted_attack_button import render_targeted_attack_button
from heta_ui.state.navigation import render_page_link
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_attention_task

INTERACTION_HINT = (
    "Click a node to select it, or an edge for its details. Drag to pan; Ctrl + wheel zooms."
)


def _render_edge_details(session: Session, replay: Replay) -> None:
    """Render the selected edge's attention, its flip effect and a button that deselects it.

    Edge attention is min(∂loss/∂w, 0) · w for the edge's weight w.
    """
    with st.container(border=True):
        if renderer := poll_report_renderer(session.make_view(EdgeView), replay):
            renderer.render_summary_and_note()
            renderer.render_report_part("edge", "edge")
        with st.container(horizontal=True, vertical_alignment="center"):
            render_page_link("case_study", "Edit it in What if", "what-if")
            st.button("Close", on_click=partial(session.update_selection, edge=None))


def _render_diagram_controls(session: Session, replay: Replay, renderer: ReportRenderer) -> None:
    """Render the display mode, diagram options, targeted attack and export controls in one row."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.segmented_control(
            options=get_args(DiagramMode),
            format_func=str.capitalize,
            required=True,
            label_visibility="collapsed",
            **selection_widgets.bind_selection_field(session, "show"),
        )
        selection_widgets.render_subgraph_options(session)
        render_targeted_attack_button(session, replay)
        if not session.is_presenting:
            renderer.render_heading("subgraph", "case", "")


def render_subgraph_tab(session: Session, replay: Replay) -> None:
    """Render the selected node's summary, its subgraph animation and the detail tabs.

    Args:
        session: The browser tab's session, whose selection gives the victim, node, edge and step.
        replay: The displayed attack result, with its victim models.
    """
    victim = replay.resolve_victim_name(session.selection.victim)
    summary_container = st.container()
    with summary_container:
        require_task_result(make_attention_task(replay, victim))
        steps_renderer = poll_report_renderer(session.make_view(StepsView), replay)
    view = session.make_view(SubgraphView)
    renderer = ReportRenderer(
        view.render_report(replay, ignore_progress).with_flags(replay.sanity_check_warnings),
        session.make_view_request(view),
    )
    with summary_container:
        renderer.render_summary()
        if replay.run.spec.describe_targets(replay.graph):
            elements.render_note(summarize_targeted_attack(replay.run, replay.compute_scores()))
    _render_diagram_controls(session, replay, renderer)
    render_graph_view(
        view.build_animation(replay, all_steps=steps_renderer is not None),
        "case",
        480,
        renderer.report.finding,
        view.step,
        session.selection.edge,
        on_node=partial(selection_widgets.select_node, session),
        on_edge=lambda edge: session.update_selection(edge=edge),
        on_step=lambda step: session.update_selection(
            step=None if step == replay.last_step else step
        ),
    )
    with st.container():
        if session.selection.edge:
            _render_edge_details(session, replay)
    with st.container(gap=None):
        elements.render_note(INTERACTION_HINT)
        elements.render_note(renderer.report.note)
    render_detail_tabs(session, replay, renderer, steps_renderer)
    render_page_link("figures", "Compose a figure of this node")
