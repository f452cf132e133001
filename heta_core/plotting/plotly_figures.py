"""Plotly renderer of any figure, including diagrams and panel grids, for use outside the app."""

import math

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from heta_core.plotting import palette
from heta_core.plotting.figure_specs import (
    Diagram,
    Figure,
    Panels,
    format_panel_letter,
    list_key_nodes,
    list_panels,
)
from heta_core.plotting.plotly_backend import MARKERS, escape_html, make_plotly_figure

MARKER_BY_SHAPE = dict(zip(palette.SHAPES, MARKERS, strict=True)) | {"star": "star"}
MARKER_DIAMETER_SCALE = 2.4
ROW_HEIGHT_PIXELS = 380
ROW_GAP_PIXELS = 130
DIAGRAM_AXIS_LIMIT = 1.3


def _render_diagram(diagram: Diagram) -> go.Figure:
    """Render a diagram with a trace per edge, and a trace and a legend entry per node."""
    figure = go.Figure()
    nodes = {node.key: node for node in diagram.nodes}
    for edge in diagram.edges:
        source, destination = nodes[edge.source_key], nodes[edge.destination_key]
        dashes = ",".join(f"{length}px" for length in edge.dashes) or "solid"
        figure.add_scatter(
            x=[source.x, (source.x + destination.x) / 2, destination.x],
            y=[source.y, (source.y + destination.y) / 2, destination.y],
            mode="lines+text",
            text=["", escape_html(edge.label).replace("\n", "<br>"), ""],
            line={"color": edge.colour, "width": edge.width, "dash": dashes},
            opacity=edge.opacity,
            hoverinfo="skip",
            showlegend=False,
        )
    for node in list_key_nodes(diagram) or diagram.nodes:
        figure.add_scatter(
            x=[node.x],
            y=[node.y],
            name=escape_html(f"{node.symbol} {node.label}{node.key_suffix}".strip()),
            mode="markers+text",
            text=escape_html(node.symbol or node.label),
            textposition="middle center" if node.symbol else "top center",
            textfont_color=palette.get_text_color(node.fill) if node.symbol else None,
            marker={
                "symbol": MARKER_BY_SHAPE[node.shape],
                "size": MARKER_DIAMETER_SCALE * node.size,
                "color": node.fill,
                "line": {"color": node.border_color, "width": 3},
            },
            hovertext=escape_html(node.tooltip).replace("\n", "<br>"),
            hoverinfo="text",
        )
    figure.update_xaxes(visible=False, range=[-DIAGRAM_AXIS_LIMIT, DIAGRAM_AXIS_LIMIT])
    return figure.update_yaxes(visible=False, range=[DIAGRAM_AXIS_LIMIT, -DIAGRAM_AXIS_LIMIT])


def convert_to_plotly(figure: Figure) -> go.Figure:
    """Convert any figure to a Plotly figure.

    Args:
        figure: A chart, a diagram or a panel grid.

    Returns:
        The interactive figure, with a subplot per panel and all text HTML-escaped. Traces with the
        same name and color share a legend entry.
    """
    if not isinstance(figure, Diagram | Panels):
        return make_plotly_figure(figure)
    panels = list_panels(figure)
    num_columns = 3 if len(panels) % 3 == 0 else min(len(panels), 2)
    num_rows = math.ceil(len(panels) / num_columns)
    titles = []
    for index, (title, spec) in enumerate(panels):
        lines = [f"({format_panel_letter(index)}) {title}"] if len(panels) > 1 else []
        lines += map(str, spec.heading if isinstance(spec, Diagram) else ())
        titles.append("<br>".join(map(escape_html, lines)))
    height = ROW_HEIGHT_PIXELS * num_rows + ROW_GAP_PIXELS * (num_rows - 1)
    grid = make_subplots(
        num_rows, num_columns, subplot_titles=titles, vertical_spacing=ROW_GAP_PIXELS / height
    )
    legend_groups = set()
    for index, (_, spec) in enumerate(panels):
        cell = {"row": index // num_columns + 1, "col": index % num_columns + 1}
        panel = _render_diagram(spec) if isinstance(spec, Diagram) else make_plotly_figure(spec)
        panel.update_traces(showscale=False, selector={"type": "heatmap"})
        for trace in panel.data:
            if trace.name:
                group = f"{trace.type} {trace.name}"
                trace.update(legendgroup=group, showlegend=group not in legend_groups)
                legend_groups.add(group)
            grid.add_trace(trace, **cell)
        grid.update_xaxes(panel.layout.xaxis, **cell).update_yaxes(panel.layout.yaxis, **cell)
        for shape in panel.layout.shapes:
            xref = "x domain" if shape.xref == "paper" else "x"
            yref = "y domain" if shape.yref == "paper" else "y"
            grid.add_shape(shape.update(xref=xref, yref=yref), **cell)
    grid.update_annotations(font_size=13)
    return grid.update_layout(height=height + 2 * ROW_GAP_PIXELS, template="simple_white")
