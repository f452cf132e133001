"""The Embeddings tab: a 2-D projection of a victim's test nodes, and its confusion matrices."""

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.plotting.figure_specs import Scatter
from heta_core.reports.run_views import ConfusionView, EmbeddingMapView
from heta_ui.components import elements
from heta_ui.components.report_renderer import require_report_renderer
from heta_ui.components.selection_widgets import select_node
from heta_ui.forms.controls import render_field_input
from heta_ui.state.navigation import render_page_link
from heta_ui.state.session import Session


def render_embeddings_tab(session: Session, replay: Replay) -> None:
    """Render the scatter plot, in which a click selects a node, and the confusion matrices.

    Args:
        session: The browser tab's session, whose selection gives the victim and node.
        replay: The displayed attack result, with its victim models.
    """
    summary_container = st.container()
    chart_column, settings_column = st.columns([4, 1], gap="medium")
    with settings_column:
        graph_variant = render_field_input(EmbeddingMapView(), "points", "map")
        num_arrows = render_field_input(EmbeddingMapView(), "moves", "map", step=200)
        elements.render_note("Click a point to select its node.")
        render_page_link("case_study", "Open its subgraph", "subgraph")
    with chart_column:
        renderer = require_report_renderer(
            session.make_view(EmbeddingMapView, points=graph_variant, moves=num_arrows), replay
        )
    with summary_container:
        renderer.render_summary()
    with chart_column:
        renderer.render_heading("map", "map")
        scatter = renderer.report.get_content("map", Scatter)
        point = elements.render_clickable_chart(scatter, "map", 400)
    if point and point.get("customdata"):
        select_node(session, point["customdata"])
        st.rerun()
    elements.render_note(renderer.report.get_part("map").caption or "")

    confusion_renderer = require_report_renderer(session.make_view(ConfusionView), replay)
    confusion_renderer.render_report_part("confusion", "confusion", 300)
    elements.render_note(confusion_renderer.report.finding)
