"""The tabs below a node's subgraph: steps, predictions, attribution, features and attention."""

import streamlit as st

from heta_core.attacks.structure.edge_gradient.spec import GradientAttack
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_node_key, search_nodes
from heta_core.reports.base import View
from heta_core.reports.figure_view import SubgraphPanelsView
from heta_core.reports.mode_notes import describe_clean_model_curves
from heta_core.reports.node_views import EditAttributionView, FeaturesView, ProbabilitiesView
from heta_ui.components import elements
from heta_ui.components.report_renderer import ReportRenderer, poll_report_renderer
from heta_ui.forms.controls import (
    make_persistent_widget_kwargs,
    render_field_input,
    render_segmented_control,
)
from heta_ui.state.session import Session

# The keys are stored in share links.
DETAIL_TAB_LABELS = {
    "steps": "Steps",
    "predictions": "Predictions",
    "attribution": "Edit attribution",
    "features": "Features",
    "attention": "With and without attention",
}


def _render_view_report(view: View, replay: Replay, height: int = 340) -> None:
    """Render the summary, figures and tables of `view`, or the progress of its job."""
    if renderer := poll_report_renderer(view, replay):
        renderer.render_summary_and_note()
        renderer.render_report_parts(height=height)


def _render_feature_comparison(session: Session, replay: Replay) -> None:
    """Render an injected node's features next to those of a real node of the same type."""
    node_type = session.make_view(FeaturesView).select_injected_node(replay)[0]
    query = st.text_input(
        "Real node to compare with",
        placeholder="The most similar one",
        width=320,
        **make_persistent_widget_kwargs("beside", ""),
    )
    matches = search_nodes(replay.graph, query, [node_type])
    if query.strip() and not matches:
        st.info("No real node of its type has that name.")
    reference_node = format_node_key(matches[0]) if matches else None
    _render_view_report(session.make_view(FeaturesView, beside=reference_node), replay)


def _render_step_charts(
    session: Session, replay: Replay, steps_renderer: ReportRenderer, is_classified: bool
) -> None:
    """Render the victims' scores by step and, if `is_classified`, the node's probabilities."""
    left, right = st.columns(2, gap="large") if is_classified else (None, st.container())
    if left and (renderer := poll_report_renderer(session.make_view(ProbabilitiesView), replay)):
        with left:
            renderer.render_report_part("probabilities", "probabilities", 300)
    with right:
        steps_renderer.render_report_part("steps", "curve", 300)
    if note := describe_clean_model_curves(replay):
        elements.render_note(note + steps_renderer.report.finding)


def render_detail_tabs(
    session: Session,
    replay: Replay,
    subgraph_renderer: ReportRenderer,
    steps_renderer: ReportRenderer | None,
) -> None:
    """Render the selector of the detail tabs that apply to this attack, and the selected tab.

    Args:
        session: The browser tab's session, whose selection gives the victim and node.
        replay: The displayed attack result, with its victim models.
        subgraph_renderer: Renders the report of `SubgraphView`.
        steps_renderer: Renders the report of `StepsView`, or None while its job is running.
    """
    node = session.selection.resolve_selection(replay)[1]
    is_available = {
        "attribution": replay.is_classified(node),
        "features": any(edit.features is not None for edit in replay.run.perturbation.injections),
        "attention": isinstance(replay.run.spec, GradientAttack),
    }
    labels = {tab: label for tab, label in DETAIL_TAB_LABELS.items() if is_available.get(tab, True)}
    match render_segmented_control("Details", labels, "details", label_visibility="collapsed"):
        case "steps" if steps_renderer:
            _render_step_charts(session, replay, steps_renderer, replay.is_classified(node))
        case "predictions":
            subgraph_renderer.render_report_part("predictions", "predictions")
        case "attribution":
            max_edits = render_field_input(
                EditAttributionView(), "tried", "blame", width=160, step=10
            )
            _render_view_report(session.make_view(EditAttributionView, tried=max_edits), replay)
        case "features":
            _render_feature_comparison(session, replay)
        case "attention":
            view = session.make_view(
                SubgraphPanelsView, layout="attacks", numbers=True, node=format_node_key(node)
            )
            _render_view_report(view, replay, 440)
