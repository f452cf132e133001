"""The Saved runs tab: open, export, pin, rename, delete and compare saved attack results."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta, timezone
from functools import partial

import streamlit as st

from heta_core.attacks import run_export
from heta_core.attacks.saved_runs import (
    SavedRun,
    delete_run,
    open_run,
    pin_run,
    rename_run,
    saved_runs,
)
from heta_core.presentation.timestamps import format_timestamp
from heta_core.reports.saved_runs_view import SavedRunsView
from heta_core.slugs import make_slug
from heta_core.store.owner import use_owner
from heta_ui.components import elements
from heta_ui.components.errors import redact_paths, show_user_errors
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.components.study_view import render_num_seeds_input
from heta_ui.forms.controls import render_delete_button, render_metric_input
from heta_ui.state.navigation import request_page
from heta_ui.state.session import Session
from heta_ui.state.task_polling import poll_task
from heta_ui.state.tasks import make_report_task
from heta_ui.state.user_identity import get_browser_user_id, use_current_user_files


def render_saved_runs_tab(session: Session) -> None:
    """Render one row per saved attack result, newest first, and compare the pinned results.

    Args:
        session: The browser tab's session.
    """
    runs = saved_runs()
    if not runs:
        st.info("No run is saved yet. Save one in the Explorer.")
        return
    pinned_runs = [saved_run for saved_run in runs if saved_run.pinned]
    with st.container():
        if pinned_runs:
            _render_pinned_comparison(session, pinned_runs)
        else:
            st.info("Pin runs to see them side by side.")
    # Pinning must not move a row away from under the pointer.
    for saved_run in sorted(
        runs, key=lambda saved_run: (saved_run.saved_at, saved_run.id), reverse=True
    ):
        _render_saved_run_row(session, saved_run)


def _render_pinned_comparison(session: Session, pinned_runs: list[SavedRun]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        metric = render_metric_input()
        repeats = render_num_seeds_input("pinned")
    run_ids = sorted(saved_run.id for saved_run in pinned_runs)
    view = session.make_view(SavedRunsView, runs=run_ids, repeats=repeats, metric=metric)
    # The report contains the run names, which are not view settings, so they extend the task key.
    task = make_report_task(session.sidebar, view, None)
    if report := poll_task(
        replace(task, key=(*task.key, *(saved_run.name for saved_run in pinned_runs)))
    ):
        elements.render_summary_heading(report.finding)
        ReportRenderer(report, session.make_view_request(view)).render_report_parts(key="pinned")


def _apply_widget_value(action: Callable[..., None], run_id: str, key: str) -> None:
    """Call `action` with `run_id` and the value of widget `key`, and render any `HetaError`."""
    with use_current_user_files(), show_user_errors():
        action(run_id, st.session_state[key])


def _open_saved_run(session: Session, run_id: str) -> None:
    session.latest = run_id
    request_page("case_study", "subgraph")


def _export_saved_run(saved_run: SavedRun, owner_id: str | None) -> bytes:
    """Serialize a saved run with its name. Streamlit calls this outside the script thread."""
    with use_owner(owner_id):
        return run_export.export_run_to_bytes(open_run(saved_run.id), saved_run.name)


def _format_saved_time(saved_run: SavedRun) -> str:
    """Format the time of saving in the browser's time zone, or else in the server's."""
    minutes_behind_utc = st.context.timezone_offset
    time_zone = (
        None if minutes_behind_utc is None else timezone(timedelta(minutes=-minutes_behind_utc))
    )
    return format_timestamp(saved_run.saved_at, time_zone)


def _render_saved_run_row(session: Session, saved_run: SavedRun) -> None:
    is_unusable = saved_run.read_error is not None

    def bind_action(action: Callable[..., None], value: object) -> dict:
        """Return the keyword arguments of a widget that shows `value` and calls `action`.

        The widget is reset to `value` on each rerun, since another tab may change the saved run.
        """
        key = f"{action.__name__}-{saved_run.id}"
        st.session_state[key] = value
        return {
            "key": key,
            "on_change": _apply_widget_value,
            "args": [action, saved_run.id, key],
            "disabled": is_unusable,
        }

    with st.container(border=True, key=f"saved-{saved_run.id}"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.toggle("Pinned", **bind_action(pin_run, saved_run.pinned))
            st.text_input(
                "Name",
                max_chars=200,
                placeholder="Name this run",
                label_visibility="collapsed",
                **bind_action(rename_run, saved_run.name),
            )
            st.button(
                "Open",
                f"open-{saved_run.id}",
                help="Inspect this run on the Case study page.",
                on_click=_open_saved_run,
                args=[session, saved_run.id],
                disabled=is_unusable,
            )
            st.download_button(
                "Export",
                partial(_export_saved_run, saved_run, get_browser_user_id()),
                f"{make_slug(saved_run.name) or saved_run.id}.{run_export.SUFFIX}",
                key=f"export-{saved_run.id}",
                help="Its name, settings and edits, to import on the Data page.",
                on_click="ignore",
                disabled=is_unusable,
            )
            render_delete_button(saved_run.id, delete_run, label=saved_run.name)
        note = saved_run.read_error or (
            f"{saved_run.description}. Saved {_format_saved_time(saved_run)} as {saved_run.id}."
        )
        elements.render_note(redact_paths(note))
