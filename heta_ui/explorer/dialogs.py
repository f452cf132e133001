"""The Explorer's dialogs: save a run, export it, and map the F1 drop over two controls."""

from typing import Any

import streamlit as st

from heta_core.attacks.saved_runs import save_run
from heta_core.explain.replay import Replay
from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.figure_specs import Heatmap
from heta_core.reports.base import View
from heta_core.reports.data_views import DataExportView
from heta_core.reports.html_report import HtmlReportView
from heta_core.reports.overview_views import AttentionShiftView, ReachView
from heta_core.reports.run_views import ScoresView, StepsView
from heta_core.reports.study_views import StudyView
from heta_core.studies.base import StudyResult
from heta_core.studies.response import ResponseMap
from heta_core.studies.setting_axes import SettingAxis
from heta_ui.components import elements, export
from heta_ui.components.errors import show_user_errors
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import poll_report_renderer
from heta_ui.explorer.job_tracker import JobTracker, cancel_explorer_tasks
from heta_ui.explorer.results import ExplorerResult
from heta_ui.explorer.screen import MAX_UNCONFIRMED_SECONDS, format_duration, get_selected_metric
from heta_ui.explorer.sliders import apply_slider_value, list_sliders
from heta_ui.explorer.state import ExplorerState
from heta_ui.forms.controls import render_field_input
from heta_ui.state.session import Session
from heta_ui.state.task_polling import Task
from heta_ui.state.tasks import make_study_task
from heta_ui.state.user_identity import use_current_user_files

EXPORTED_VIEWS: dict[str, type[View]] = {
    "Scores": ScoresView,
    "Whole attack": ReachView,
    "Edge attention": AttentionShiftView,
    "Step by step": StepsView,
    "HTML report": HtmlReportView,
    "Data": DataExportView,
}


def _render_save_dialog(session: Session, state: ExplorerState, result: ExplorerResult) -> None:
    """Render the form that saves the displayed run under a name."""
    with st.form("save", border=False):
        name = st.text_input("Name", max_chars=200)
        if result.replay.mode != result.replay.run.spec.default_mode:
            st.caption("A saved run holds the edits, not the mode. It opens in the selected mode.")
        if st.form_submit_button("Save", type="primary"):
            state.saved_run = result.replay.token, save_run(result.replay.run, name)
    if state.saved_run and state.saved_run[0] == result.replay.token:
        st.success(f"Saved as `{state.saved_run[1]}`. Experiments lists it under Saved runs.")


def _render_export_dialog(session: Session, state: ExplorerState, result: ExplorerResult) -> None:
    """Render the choice of a figure, table or file of the displayed run, and its downloads."""
    replay = result.replay
    label = st.segmented_control(
        "What to export", list(EXPORTED_VIEWS), default="Scores", required=True
    )
    view_class = EXPORTED_VIEWS[label or "Scores"]
    if view_class is DataExportView:
        view = DataExportView(layout=render_field_input(DataExportView(), "layout", "data"))
        export.render_download_buttons(view.build_report(replay.run), "file", FigureStyle(), "data")
        export.render_code_snippets(session.make_view_request(view))
        return
    renderer = poll_report_renderer(_make_exported_view(session, view_class, replay), replay)
    if renderer is None:
        return
    report = renderer.report
    if view_class is HtmlReportView:
        st.caption("One interactive file, with the scores and replays. It needs no network.")
        export.render_download_buttons(report, "html", FigureStyle(), "run")
        export.render_code_snippets(renderer.view_request)
        return
    titles = {part.key: part.title for part in report.parts}
    part_key = st.selectbox("Figure or table", list(titles), format_func=titles.__getitem__)
    export.render_export_panel(
        report, renderer.view_request, part_key, f"export-{report.name}-{part_key}"
    )


def _make_exported_view(session: Session, view_class: type[View], replay: Replay) -> View:
    """Construct a view with the metric, victim and relation that the screen shows."""
    relation = st.session_state.get("explorer.relation")
    settings = {
        "metric": get_selected_metric(),
        "edge_relation": relation if relation in replay.graph.edges else None,
    }
    return session.make_view(
        view_class, **{name: settings[name] for name in settings if name in view_class.model_fields}
    )


@st.fragment(run_every=0.7)
def _render_partial_map(view: StudyView, task: Task[StudyResult]) -> None:
    """Render the map's progress and finished cells. Only its end reruns the page and dialog."""
    job = JobTracker().request_task(task)
    if job.is_done:
        st.rerun()
    st.progress(job.fraction, escape_markdown(job.text))
    if job.result:
        heatmap = view.render_result(job.result).get_content("map", Heatmap)
        elements.render_chart(heatmap, "partial-map")


def _render_map_dialog(session: Session, state: ExplorerState, result: ExplorerResult) -> None:
    """Render a heatmap of the mean F1 drop over two sliders. A click on a cell sets both."""
    spec = result.replay.run.spec
    graph = result.replay.graph
    sliders = {slider.name: slider for slider in list_sliders(spec, graph, result.learned_mu)}
    if len(sliders) < 2:
        st.info("A map needs two sliders, and this attack has one.")
        return
    names = sorted(sliders, key=lambda name: (name != "beta", name != "degree"))

    def format_axis(name: str) -> str:
        return SettingAxis(type(spec), name).title

    with st.container(horizontal=True, vertical_alignment="bottom"):
        x = st.selectbox("Horizontal", names, format_func=format_axis)
        y = st.selectbox("Vertical", [name for name in names if name != x], format_func=format_axis)
        repeats = st.number_input("Seeds", 1, 10, 1)
    settings: dict[str, Any] = {
        name: value for name, value in spec.get_non_default_values().items() if name not in (x, y)
    }
    study = ResponseMap(
        method=spec.method,
        x=x,
        y=y,
        x_values=tuple(sliders[x].curve_values),
        y_values=tuple(sliders[y].curve_values),
        repeats=repeats,
        **settings | session.sidebar.select_victim_settings(ResponseMap),
    )
    run_seconds = state.estimate_seconds(graph, spec)
    is_poisoning = study.attack_mode == "poisoning"
    is_slow = is_poisoning or run_seconds > MAX_UNCONFIRMED_SECONDS
    if is_slow and repr(study) not in state.confirmed_keys:
        run_count = repeats * len(study.list_points(graph))
        cost_text = f"about {format_duration(run_seconds * run_count)}"
        if is_poisoning:
            cost_text += f", and {run_count * len(study.victim_names):,} trainings for poisoning"
        st.button(
            f"Compute the map ({cost_text})",
            on_click=state.confirmed_keys.add,
            args=[repr(study)],
        )
        return
    view = StudyView(study=study, metric=get_selected_metric())
    task = make_study_task(session.sidebar, graph, study, "explorer map")
    job = JobTracker().request_task(task, task.timeout)
    if not job.is_done:
        _render_partial_map(view, task)
        return
    if job.error:
        st.error(escape_markdown(job.error))
        return
    report = view.render_result(job.result)
    elements.render_note(f"{report.finding} Click a cell to set both controls.")
    if point := elements.render_clickable_chart(report.get_content("map", Heatmap), "map", 340):
        x_values, y_values = study.axis_values.values()
        row, column = divmod(point["point_index"], len(x_values))
        for name, value in ((x, x_values[column]), (y, y_values[-1 - row])):
            spec = apply_slider_value(spec, graph, result.learned_mu, name, value)
        _close_dialog(state)
        session.submit_attack(spec)
        st.rerun()
    expander = st.expander("Export", on_change="rerun")
    if expander.open:
        with expander:
            export.render_export_panel(report, session.make_view_request(view), "map", "export-map")


DIALOGS = {
    "save": ("Save this run", _render_save_dialog),
    "export": ("Export this run", _render_export_dialog),
    "map": ("Response map", _render_map_dialog),
}


def _close_dialog(state: ExplorerState) -> None:
    state.dialog = ""
    cancel_explorer_tasks("map")


def render_open_dialog(session: Session, state: ExplorerState, result: ExplorerResult) -> None:
    """Render the dialog that `state.dialog` names, if any.

    Args:
        session: The browser tab's session.
        state: The tab's Explorer state.
        result: The displayed result.
    """
    if state.dialog not in DIALOGS:
        return
    title, render_body = DIALOGS[state.dialog]

    @st.dialog(
        title,
        width="small" if state.dialog == "save" else "large",
        on_dismiss=lambda: _close_dialog(state),
    )
    def render_dialog() -> None:
        with use_current_user_files(), show_user_errors():
            render_body(session, state, result)

    render_dialog()
