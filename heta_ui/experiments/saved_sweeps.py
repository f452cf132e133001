"""The Sweeps tab: the parameter sweep results that `heta sweep` saves."""

from dataclasses import replace

import streamlit as st

from heta_core.sweeps.saved_sweeps import delete_sweep, list_saved_sweeps
from heta_core.sweeps.view import SweepView
from heta_ui.components import elements
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.forms.controls import (
    make_persistent_widget_kwargs,
    render_delete_button,
    render_metric_input,
)
from heta_ui.state.session import Session
from heta_ui.state.task_polling import poll_task
from heta_ui.state.tasks import make_report_task
from heta_ui.state.user_identity import is_shared_server


def render_sweeps_tab(session: Session) -> None:
    """Render a selector of saved sweeps, a Delete button, and the selected sweep's report.

    Args:
        session: The browser tab's session.
    """
    sweeps_by_id = {saved_sweep.id: saved_sweep for saved_sweep in list_saved_sweeps()}
    if not sweeps_by_id:
        location = "in your own copy of the app" if is_shared_server() else "here"
        st.info(f"`heta sweep grid.toml` runs many attacks at once. Its results appear {location}.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sweep_id = st.selectbox(
            "Sweep",
            list(sweeps_by_id),
            format_func=lambda key: f"{sweeps_by_id[key].title} ({key})",
            **make_persistent_widget_kwargs("grid", next(iter(sweeps_by_id))),
        )
        view = SweepView(sweep=sweep_id, metric=render_metric_input())
        render_delete_button(
            sweep_id, delete_sweep, label=f"{sweeps_by_id[sweep_id].title} ({sweep_id})"
        )
    # The task key includes the sweep's metadata, so a running sweep's report is recomputed.
    task = make_report_task(session.sidebar, view, None)
    if report := poll_task(replace(task, key=(*task.key, sweeps_by_id[sweep_id]))):
        elements.render_summary_heading(report.finding)
        ReportRenderer(report, session.make_view_request(view)).render_report_parts(
            key="grid", height=420
        )
