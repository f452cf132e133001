"""The popover that exports an attack result as one HTML file."""

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.plotting.export.style import FigureStyle
from heta_core.reports.html_report import HtmlReportView
from heta_ui.components import export
from heta_ui.components.report_renderer import poll_report_renderer
from heta_ui.state.session import Session


def render_html_export(session: Session, replay: Replay) -> None:
    """Render the popover that exports an attack result as a standalone HTML file.

    Args:
        session: The browser tab's session.
        replay: The attack result to export, with its victim models.
    """
    popover = st.popover("Export as HTML", icon=":material/download:", on_change="rerun")
    if popover.open:
        with popover, st.container(width=520):
            st.caption("One interactive file, with the scores and replays. It needs no network.")
            if renderer := poll_report_renderer(session.make_view(HtmlReportView), replay):
                export.render_download_buttons(renderer.report, "html", FigureStyle(), "run")
                export.render_code_snippets(renderer.view_request)
