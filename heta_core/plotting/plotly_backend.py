"""Plotly renderer of bar charts, line charts, scatter plots and heatmaps."""

from collections.abc import Sequence
from html import escape
from itertools import product
from typing import Any

import numpy as np
import plotly.graph_objects as go

from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Chart, Heatmap, Lines, Scatter, Series

HATCHES = ("", "/", ".", "\\", "x", "-")
MARKERS = ("circle", "square", "triangle-up", "diamond", "hexagon", "triangle-down")
# A series with more points uses smaller, more transparent markers.
MAX_LARGE_MARKERS = 50
MAX_ARROWHEADS = 300
# Plotly repeats the layout of every annotation when it adjusts the margins; 1,000 block the tab.
MAX_CELL_ANNOTATIONS = 400
# With more columns, cells are too narrow for annotations or gaps.
MAX_ANNOTATED_COLUMNS = 60
# With more vertical bars, their value labels are rotated by 90°.
MAX_BARS_WITH_HORIZONTAL_LABELS = 12
# With more vertical bars, rotated labels overlap too, so the values are only in the tooltips.
MAX_LABELED_BARS = 48
# The space for a rotated label, as a fraction of the value range.
ROTATED_LABEL_PADDING = 0.12
# Opaque, so that the black annotation of a cell without a value is legible in the dark theme.
MISSING_CELL_COLOR = "#D4D6DA"
COLOR_BAR_STYLE = {"thickness": 8, "xpad": 4, "ypad": 0, "outlinewidth": 0, "tickformat": ",.3~r"}
COLOR_SCALE = list(enumerate(palette.HEATMAP_COLORS))


def escape_html(value: Any) -> Any:
    """Escape a string, because Plotly parses text as HTML.

    Args:
        value: Any value.

    Returns:
        The escaped string, or any other value unchanged.
    """
    return escape(value, quote=False) if isinstance(value, str) else value


def _escape_html_values(values: Sequence[Any]) -> list[Any]:
    return list(map(escape_html, values))


def _make_error_bars(series: Series, color: str) -> dict[str, Any] | None:
    style = {"thickness": 1.2, "width": 3, "color": color}
    return {"array": series.errors} | style if series.errors else None


def _configure_vertical_bar_labels(figure: go.Figure, chart: Bars) -> None:
    """Label all bars or none. By default, Plotly hides only the labels wider than their bar."""
    values = [value for series in chart.series for value in series.y if np.isfinite(value)]
    figure.update_traces(constraintext="none", textangle=0, textfont_size=11)
    if len(values) > MAX_LABELED_BARS:
        figure.update_traces(textposition="none")
    elif len(values) > MAX_BARS_WITH_HORIZONTAL_LABELS:
        lower_bound, upper_bound = min(0, *values), max(0, *values)
        padding = ROTATED_LABEL_PADDING * (upper_bound - lower_bound)
        bounds = [lower_bound and lower_bound - padding, upper_bound and upper_bound + padding]
        figure.update_traces(textangle=-90).update_yaxes(autorangeoptions_include=bounds)


def _render_bar_chart(chart: Bars) -> go.Figure:
    figure = go.Figure()
    category_axis, value_axis = ("y", "x") if chart.is_horizontal else ("x", "y")
    number_format = f",.{chart.decimals}f"
    for series in chart.series:
        hatch = {
            "shape": HATCHES[series.marker_index % len(HATCHES)],
            "fillmode": "overlay",
            "solidity": 0.12,
        }
        figure.add_bar(
            name=escape_html(series.name),
            orientation="h" if chart.is_horizontal else "v",
            marker={"color": series.colour, "pattern": hatch},
            texttemplate=None if series.errors else f" %{{{value_axis}:{number_format}}} ",
            textposition="auto" if chart.is_horizontal else "outside",
            cliponaxis=False,
            **{category_axis: _escape_html_values(series.x), value_axis: series.y},
            **{f"error_{value_axis}": _make_error_bars(series, palette.MID_GRAY)},
        )
    for line in chart.reference_lines:
        figure.add_shape(
            type="line",
            name=escape_html(line.format_label(chart.decimals)),
            showlegend=True,
            line={"color": palette.MID_GRAY, "dash": "dash", "width": 2},
            **{f"{value_axis}0": line.value, f"{value_axis}1": line.value},
            **{f"{category_axis}0": 0, f"{category_axis}1": 1, f"{category_axis}ref": "paper"},
        )
    category_layout = {"type": "category", "autorange": "reversed" if chart.is_horizontal else True}
    value_layout = {"title": escape_html(chart.y_title), "hoverformat": number_format}
    if chart.is_horizontal:
        # A value label that is taller than its bar appears only in the tooltip.
        figure.update_layout(uniformtext={"minsize": 10, "mode": "hide"}, yaxis_dtick=1)
    else:
        _configure_vertical_bar_labels(figure, chart)
    return figure.update_layout(
        {f"{category_axis}axis": category_layout, f"{value_axis}axis": value_layout}
    )


def _render_line_chart(chart: Lines) -> go.Figure:
    figure = go.Figure()
    for series in chart.series:
        figure.add_scatter(
            name=escape_html(series.name),
            x=_escape_html_values(series.x),
            y=series.y,
            error_y=_make_error_bars(series, series.colour),
            mode="lines+markers",
            line={"color": series.colour},
            marker={
                "symbol": MARKERS[series.marker_index % len(MARKERS)],
                "size": 8,
                "maxdisplayed": 21,
            },
        )
    for x, text in chart.events:
        line = {"color": palette.ATTACK, "dash": "dash", "width": 1.5}
        legend_options = {"name": escape_html(f"{text} at {x}"), "showlegend": True}
        figure.add_shape(
            type="line", x0=x, x1=x, y0=0, y1=1, yref="paper", line=line, **legend_options
        )
    if any(isinstance(x, str) for series in chart.series for x in series.x):
        figure.update_xaxes(type="category")
    scale = {"type": "log", "dtick": 1 if chart.log_axes == "xy" else "D2", "tickformat": ",~g"}
    figure.update_layout({f"{axis}axis": scale for axis in chart.log_axes})
    figure.update_xaxes(title=escape_html(chart.x_title))
    return figure.update_yaxes(title=escape_html(chart.y_title), hoverformat=".1f")


def _render_heatmap(chart: Heatmap) -> go.Figure:
    is_wide = len(chart.columns) > MAX_ANNOTATED_COLUMNS
    hide_annotations = is_wide or np.count_nonzero(chart.texts) > MAX_CELL_ANNOTATIONS
    trace = go.Heatmap(
        x=_escape_html_values(chart.columns),
        y=_escape_html_values(chart.rows),
        z=chart.values,
        text=None if hide_annotations else list(map(_escape_html_values, chart.texts)),
        texttemplate=None if hide_annotations else "%{text}",
        textfont={"size": 12, "color": "black"},
        zmin=chart.min_value,
        zmax=chart.max_value,
        colorscale=COLOR_SCALE,
        colorbar=COLOR_BAR_STYLE | {"tickvals": [chart.min_value, chart.max_value]},
        hoverongaps=False,
        xgap=0 if is_wide else 2,
        ygap=0 if is_wide else 2,
        hovertemplate="%{y}, %{x}: %{z:.2f}<extra></extra>",
    )
    figure = go.Figure(trace).update_layout(margin_pad=0)
    # An empty title would reserve a margin.
    figure.update_xaxes(type="category", title=escape_html(chart.x_title) or None)
    figure.update_yaxes(type="category", title=escape_html(chart.y_title) or None)
    missing_mask = np.isnan(np.array(chart.values, float)) & (np.array(chart.texts) != "")
    if missing_mask.any() and not hide_annotations:
        figure.add_trace(
            go.Heatmap(trace).update(
                z=np.where(missing_mask, 0, np.nan).tolist(),
                text=np.where(missing_mask, trace.text, "").tolist(),
                colorscale=[MISSING_CELL_COLOR] * 2,
                showscale=False,
                hoverinfo="skip",
                hovertemplate=None,
            )
        )
    for row, column in chart.outlined_cells:
        corners = {"x0": column - 0.46, "x1": column + 0.46, "y0": row - 0.46, "y1": row + 0.46}
        figure.add_shape(type="rect", line={"color": palette.ATTACK, "width": 3}, **corners)
    figure.update_xaxes(range=[-0.5, len(chart.columns) - 0.5], fixedrange=True, showgrid=False)
    return figure.update_yaxes(range=[len(chart.rows) - 0.5, -0.5], fixedrange=True, showgrid=False)


def make_clickable_heatmap(chart: Heatmap) -> go.Figure:
    """Render a heatmap whose cells emit click events.

    Plotly heatmaps emit none, so each cell is covered by an invisible bar. Unlike a marker, a bar
    has the size of its cell at any figure size.

    Args:
        chart: The heatmap spec.

    Returns:
        The Plotly figure. The bars are its last trace, in row-major order.
    """
    figure = make_plotly_figure(chart).update_traces(hoverinfo="skip", hovertemplate=None)
    rows, columns = np.indices((len(chart.rows), len(chart.columns))).reshape(2, -1)
    figure.add_bar(
        x=columns.tolist(),
        y=[1] * len(rows),
        base=(rows - 0.5).tolist(),
        width=1,
        xaxis="x2",
        yaxis="y2",
        marker={"color": "rgba(0,0,0,0)", "line_width": 0},
        hovertext=[escape_html(", ".join(names)) for names in product(chart.rows, chart.columns)],
        hoverinfo="text",
        showlegend=False,
    )
    # The heatmap's axes are categorical, so the bars have linear axes with the same ranges.
    linear_axis = {"type": "linear", "visible": False, "fixedrange": True}
    return figure.update_layout(
        barmode="overlay",
        xaxis2=linear_axis | {"overlaying": "x", "range": figure.layout.xaxis.range},
        yaxis2=linear_axis | {"overlaying": "y", "range": figure.layout.yaxis.range},
    )


def _render_scatter_plot(chart: Scatter) -> go.Figure:
    figure = go.Figure()
    for series_index, (series, names) in enumerate(zip(chart.series, chart.names, strict=True)):
        symbol = MARKERS[series.marker_index % len(MARKERS)]
        is_dense = len(series.x) > MAX_LARGE_MARKERS
        figure.add_scatter(
            name=escape_html(series.name),
            x=series.x,
            y=series.y,
            text=_escape_html_values(names),
            customdata=chart.keys[series_index] if chart.keys else None,
            mode="markers",
            marker={"color": series.colour, "symbol": symbol, "size": 6 if is_dense else 10},
            opacity=0.55 if is_dense else 0.9,
            hovertemplate="%{text}<br>%{x:.3g}, %{y:.3g}<extra></extra>",
        )
    for arrows in chart.arrows:
        # One NaN-separated path, because one trace per arrow is slow.
        segments = np.pad(np.reshape(arrows.coordinates, (-1, 2, 2)), ((0, 0), (0, 1), (0, 0)))
        segments[:, 2] = np.nan
        show_arrowheads = len(segments) <= MAX_ARROWHEADS
        sizes = [0, 5 + 3 * arrows.width, 0] * len(segments)
        figure.add_scatter(
            name=escape_html(arrows.name),
            x=segments[..., 0].ravel(),
            y=segments[..., 1].ravel(),
            mode="lines+markers" if show_arrowheads else "lines",
            line={"color": arrows.colour, "width": arrows.width},
            marker={"symbol": "arrow", "angleref": "previous", "size": sizes}
            if show_arrowheads
            else None,
            opacity=arrows.opacity,
            hoverinfo="skip",
        )
    figure.update_xaxes(title=escape_html(chart.x_title), range=chart.x_range)
    return figure.update_yaxes(title=escape_html(chart.y_title))


def make_plotly_figure(chart: Chart) -> go.Figure:
    """Convert a backend-independent chart description to a Plotly figure.

    Args:
        chart: A bar chart, line chart, heatmap or scatter plot.

    Returns:
        The interactive figure, with all text HTML-escaped.
    """
    match chart:
        case Bars():
            figure = _render_bar_chart(chart)
        case Lines():
            figure = _render_line_chart(chart)
        case Heatmap():
            figure = _render_heatmap(chart)
        case Scatter():
            figure = _render_scatter_plot(chart)
    return figure.update_layout(
        margin={"l": 0, "r": 0, "t": 16, "b": 0},
        legend={"orientation": "h", "yanchor": "bottom", "y": 1.06, "x": 0},
    )
