"""The Papers tab: each paper's reported findings (claims), with published and measured values."""

from typing import Any

import streamlit as st

from heta_core.reports.snippets import ViewRequest
from heta_core.reproduction.claims import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    PARTLY_HOLDS,
    VERDICT_RULES,
    ClaimResult,
)
from heta_core.reproduction.experiment_reports import summarize_claim_outcomes
from heta_core.reproduction.registry import PAPERS
from heta_core.reproduction.results import ReproductionResults, load_bundled_results
from heta_core.reproduction.runner import ReproductionRunner
from heta_core.reproduction.views import PaperView
from heta_ui.components import elements
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.forms.controls import make_persistent_widget_kwargs, render_segmented_control
from heta_ui.state.session import Session
from heta_ui.state.task_polling import Task, poll_task
from heta_ui.state.tasks import make_reproduction_task

BADGES = {
    HOLDS: ("green", "✓"),
    PARTLY_HOLDS: ("orange", "◐"),
    FAILS: ("red", "✗"),
    INCONCLUSIVE: ("gray", "?"),
    NOT_COMPARABLE: ("blue", "≠"),
}
RECOMPUTE_LABELS = {"full": "Recompute", "quick": "Recompute quickly"}
SECTIONS = CLAIMS, OVERVIEW, EXPERIMENTS, DEPARTURES = (
    "Claims",
    "Overview",
    "Experiments",
    "Departures",
)


def _format_verdict_badge(claim_result: ClaimResult) -> str:
    """Return a colored Markdown badge that shows whether a paper's finding was reproduced."""
    color, symbol = BADGES.get(claim_result.aggregate_outcome, ("gray", "–"))
    return f":{color}-badge[{symbol} {claim_result.aggregate_outcome}]"


def _get_recompute_mode(session: Session, task_type: str) -> str:
    """Return the requested key of `RECOMPUTE_LABELS`, from the tab or the URL, or "" if none."""
    key = f"{task_type}.recompute"
    session.initialize_widget_state(key, str(session.pending_url_values.pop(key, "")))
    return mode if (mode := st.session_state[key]) in RECOMPUTE_LABELS else ""


def _request_recompute(key: str, mode: str, task: Task[ReproductionResults]) -> None:
    """Store `mode` under `key` in the session state, and clear any cancellation of `task`."""
    st.session_state[key] = mode
    task.reset_task_state()


def _render_recompute_buttons(
    session: Session,
    results: ReproductionResults,
    experiment_names: tuple[str, ...],
    task_type: str,
) -> ReproductionResults | None:
    """Render buttons that rerun `experiment_names`, and return the new results or None."""
    requested_mode = _get_recompute_mode(session, task_type)
    key = f"{task_type}.recompute"
    task = None
    with st.container(horizontal=True):
        for mode, label in RECOMPUTE_LABELS.items():
            is_quick = mode == "quick"
            num_seeds = 1 if is_quick else results.run_metadata.seeds
            plan = ReproductionRunner(results.paper, num_seeds, is_quick, experiment_names)
            minutes = max(
                1, round(sum(trial.estimated_seconds for trial in plan.scheduled_trials) / 60)
            )
            mode_task = make_reproduction_task(session.sidebar, plan, task_type)
            st.button(
                label,
                key=f"{label}-{task_type}",
                help=f"Roughly {minutes} min on 2 cores, less with cached results.",
                disabled=not plan.scheduled_trials,
                on_click=_request_recompute,
                args=[key, mode, mode_task],
            )
            if mode == requested_mode and plan.scheduled_trials:
                task = mode_task
    # With the request in the URL, a reload finds the job again.
    is_active = task is not None and not session.is_task_cancelled(task.key)
    session.sync_widget_to_url(key, requested_mode if is_active else "", "")
    recomputed_results = poll_task(task) if task else None
    if recomputed_results is not None:
        provenance = recomputed_results.run_metadata
        seeds = (
            "one seed (too few to decide a check)"
            if provenance.quick
            else f"{provenance.seeds} seeds"
        )
        hardware = provenance.format_provenance_field("hardware")
        st.success(escape_markdown(f"Recomputed on this machine with {seeds}: {hardware}."))
    return recomputed_results


def _render_claim(
    session: Session, results: ReproductionResults, claim_result: ClaimResult, claim_index: int
) -> None:
    """Render an expander for one finding of a paper: verdict, check table and recompute buttons."""
    claim = claim_result.claim
    task_type = f"{results.paper.name}-claim-{claim_index}"
    label = f"{_format_verdict_badge(claim_result)} {escape_markdown(claim.text)}"
    with st.expander(label, expanded=bool(_get_recompute_mode(session, task_type))):
        elements.render_note(claim.description)
        elements.render_table(claim_result.check_table)
        if recomputed_results := _render_recompute_buttons(
            session, results, claim.experiments, task_type
        ):
            recomputed_claim = claim.evaluate_checks(recomputed_results.tables)
            st.markdown(f"Here: {_format_verdict_badge(recomputed_claim)}")
            elements.render_table(recomputed_claim.check_table)


def _make_paper_renderer(results: ReproductionResults, **settings: Any) -> ReportRenderer:
    """Return a renderer for the figures and tables of a paper's reproduction `results`."""
    view = PaperView(paper=results.paper.name, **settings)
    return ReportRenderer(view.render_result(results), ViewRequest(view))


def _render_experiment(session: Session, results: ReproductionResults) -> None:
    """Render an experiment selector, and that experiment's figures and tables for each graph."""
    paper = results.paper
    name = st.selectbox(
        "Experiment",
        list(results.tables),
        format_func=lambda name: paper.get_experiment(name).title,
        **make_persistent_widget_kwargs(f"{paper.name}.experiment", next(iter(results.tables))),
    )
    recomputed_results = _render_recompute_buttons(
        session, results, (name,), f"{paper.name}-{name}"
    )
    renderer = _make_paper_renderer(
        recomputed_results or results,
        experiment=name,
        recompute=bool(recomputed_results),
        quick=bool(recomputed_results and recomputed_results.run_metadata.quick),
    )
    for graph_name in (recomputed_results or results).tables[name]["graph"].unique():
        renderer.render_report_parts(
            [part.key for part in renderer.report.parts if part.key.startswith(f"{graph_name}/")],
            f"exhibit-{graph_name}",
        )


def render_papers_tab(session: Session) -> None:
    """Render a paper selector, and that paper's claims, overview, experiments or departures.

    Args:
        session: The browser tab's session.
    """
    with st.container(horizontal=True, gap="large"):
        name = render_segmented_control(
            "Paper", {name: paper.title for name, paper in PAPERS.items()}, "paper"
        )
        section = render_segmented_control("Show", SECTIONS, "paper view")
    paper = PAPERS[name]
    results = load_bundled_results(paper)
    elements.render_summary_heading(summarize_claim_outcomes(results))
    elements.render_note(f"{paper.citation}.\n{results.run_metadata}")

    if section == CLAIMS:
        for claim_index, claim_result in enumerate(results.claim_results):
            _render_claim(session, results, claim_result, claim_index)
        elements.render_note(VERDICT_RULES)
    elif section == OVERVIEW:
        _make_paper_renderer(results).render_report_parts()
    elif section == EXPERIMENTS:
        _render_experiment(session, results)
    else:
        st.markdown("\n".join(f"- {escape_markdown(line)}" for line in paper.departures))
