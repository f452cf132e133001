"""The Graph tab: the schema, graph statistics and the victims' clean scores."""

import streamlit as st

from heta_core.reports.graph_views import CleanScoresView, GraphOverviewView
from heta_ui.components import elements
from heta_ui.components.report_renderer import require_report_renderer
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task


def render_graph_tab(session: Session) -> None:
    """Render the selected graph's schema and statistics, and the victims' clean scores.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    renderer = require_report_renderer(GraphOverviewView(), graph)
    elements.render_summary_heading(renderer.report.finding)

    left, right = st.columns(2, gap="large")
    with left:
        renderer.render_report_part("schema", "schema", 400)
    with right:
        renderer.render_report_parts(["node-types", "relations"])
    renderer.render_report_parts(["degrees", "classes"])
    require_report_renderer(session.make_view(CleanScoresView), graph).render_report_parts()
