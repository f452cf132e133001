"""The figure editor: controls for the panels, nodes and text, beside a preview at true size."""

from typing import Any

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_node_key
from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.figure_specs import NodeGlyph, Panels, list_key_nodes
from heta_core.presentation.report_parts import ExportOptions
from heta_core.reports.figure_view import SubgraphPanelsView
from heta_ui.components import export, selection_widgets
from heta_ui.components.export_form import ExportForm
from heta_ui.components.html_export import render_html_export
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import require_report_renderer
from heta_ui.figures.node_edits import NodeEdits, render_hide_button, render_neighbor_input
from heta_ui.figures.panel_choice import render_panel_inputs
from heta_ui.figures.preview import render_figure_preview
from heta_ui.forms.controls import render_field_input, render_metric_input, render_segmented_control
from heta_ui.state.link_migration import migrate_node_label_keys
from heta_ui.state.session import Session

FORM_KEY = "figure"
DEFAULT_STYLE = FigureStyle(preset="wide", font="serif", latex=True)
ZOOM_LABELS = {"1": "True size", "1.5": "150%", "2": "200%"}
# With the sidebar open at 1366 pixels, the rest of the page fits a two-column figure.
CONTROLS_WIDTH = 340
NODE_LIST_HEIGHT = 300
PREVIEW_HINT = "Drag a node, or focus it and press the arrow keys. It moves in every panel."


def _render_view_inputs(session: Session, replay: Replay) -> dict[str, Any]:
    """Render the inputs of the panels and the subgraph's size, and return the view's settings."""
    settings = render_panel_inputs(replay)
    with st.container(horizontal=True, wrap=False):
        for name in ("neighbours", "beyond"):
            settings[name] = render_field_input(SubgraphPanelsView(), name, "panels")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings["metric"] = render_metric_input()
        st.toggle(**selection_widgets.bind_selection_field(session, "numbers"))
    return settings


def _render_node_list(
    nodes: list[NodeGlyph], form: ExportForm, replay: Replay, edits: NodeEdits, center_key: str
) -> dict[str, str]:
    """Render a row per drawn node, with its name and a Hide button, and return the new names."""
    if not nodes:
        st.caption("The figure has no subgraph panel.")
        return {}
    render_neighbor_input(replay, nodes, edits)
    new_names: dict[str, str] = {}
    with st.container(height=NODE_LIST_HEIGHT, border=False, gap="xxsmall"):
        for node in nodes:
            with st.container(
                horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"
            ):
                st.markdown(f"**{escape_markdown(node.symbol)}**", width=26)
                new_names |= form.render_label_input(node.label, f"Name of {node.symbol}")
                render_hide_button(node, edits, node.key == center_key)
    return new_names


def render_figure_editor(session: Session) -> None:
    """Render the Figures page.

    Args:
        session: The browser tab's session.
    """
    summary_container, toolbar, replay = selection_widgets.render_node_toolbar(session)
    with toolbar:
        render_html_export(session, replay)
    center_key = format_node_key(session.selection.resolve_selection(replay)[1])
    edits = NodeEdits.from_selection(session, center_key)
    with st.container(horizontal=True, wrap=False):
        controls = st.container(width=CONTROLS_WIDTH)
        output = st.container()
    panels_tab, nodes_tab, text_tab = controls.tabs(["Panels", "Nodes", "Text"], key="figure-tabs")
    with panels_tab:
        settings = _render_view_inputs(session, replay)
    controls.button(
        "Reset the moved, added and hidden nodes",
        type="tertiary",
        disabled=not edits.settings,
        on_click=edits.reset_edits,
    )
    with output:
        view = session.make_view(SubgraphPanelsView, node=center_key, **settings, **edits.settings)
        renderer = require_report_renderer(view, replay)
    report = renderer.report
    with summary_container:
        renderer.render_summary()

    form = ExportForm(report, "panels", FORM_KEY, renderer.view_request.graph, DEFAULT_STYLE)
    nodes = list_key_nodes(report.get_content("panels", Panels))
    node_labels = [node.label for node in nodes]
    migrate_node_label_keys(session.pending_url_values, FORM_KEY, node_labels)
    with output.container(horizontal=True, vertical_alignment="bottom"):
        style_settings = form.render_style_inputs()
        zoom = render_segmented_control("Preview", ZOOM_LABELS, f"{FORM_KEY}.zoom")
    with nodes_tab:
        node_names = _render_node_list(nodes, form, replay, edits, center_key)
    with text_tab:
        text_settings = form.render_text_inputs(node_labels)
    text_settings["rename"] |= node_names
    options = ExportOptions(part="panels", **style_settings, **text_settings)
    preview_container = output.container()
    # Before the slower preview, so that a click on a button sees the text that it commits.
    with output.container(horizontal=True, vertical_alignment="center"):
        export.render_download_buttons(report, "panels", options, FORM_KEY)
        st.caption(PREVIEW_HINT)
    with preview_container:
        scope = f"{edits.key} {edits.reset_count} {session.restore_count}"
        render_figure_preview(report, options, float(zoom), scope, edits.move_nodes)
    export.render_source_code(report, renderer.view_request, options)
