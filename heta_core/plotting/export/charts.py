"""Matplotlib renderer of bar charts, line charts, scatter plots and heatmaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from heta_core.plotting import palette
from heta_core.plotting.export.text import measure_text_height, measure_text_width, wrap_text
from heta_core.plotting.figure_specs import Bars, Chart, Heatmap, Lines, Scatter

HATCHES = ("", "/", ".", "\\", "x", "-", "|", "+")
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^Dhv"
# Maximum line widths of a tick label, in font sizes. The longer holds about 30 characters.
SHORT_TICK_LABEL_EM = 9
LONG_TICK_LABEL_EM = 18


LegendLabels = dict[Any, str]
"""Legend labels by Matplotlib artist."""


def _get_marker_symbol(marker_index: int) -> str:
    return MARKERS[marker_index % len(MARKERS)]


def _list_categories(chart: Bars | Lines) -> list[str]:
    """List the distinct string x values in order of appearance; empty for a numeric axis."""
    return list(dict.fromkeys(x for series in chart.series for x in series.x if isinstance(x, str)))


def _draw_bar_chart(axes: Axes, chart: Bars, font_size: float, panel_width: float) -> LegendLabels:
    categories = _list_categories(chart)
    width = 0.8 / len(chart.series)
    legend_labels: LegendLabels = {}
    for series_index, series in enumerate(chart.series):
        style: dict[str, Any] = {
            "color": series.colour,
            "hatch": HATCHES[series.marker_index % len(HATCHES)] * round(32 / font_size),
            "edgecolor": "black",
            "linewidth": font_size / 25,
            "error_kw": {"linewidth": font_size / 10, "capsize": font_size / 6},
            "xerr" if chart.is_horizontal else "yerr": series.errors or None,
        }
        positions = [categories.index(x) - 0.4 + width * (series_index + 0.5) for x in series.x]
        bars = (axes.barh if chart.is_horizontal else axes.bar)(positions, series.y, width, **style)
        legend_labels[bars] = series.name
    draw_line = axes.axvline if chart.is_horizontal else axes.axhline
    for line in chart.reference_lines:
        artist = draw_line(line.value, color="black", linestyle="--", linewidth=font_size / 9)
        legend_labels[artist] = line.format_label(chart.decimals)
    if chart.is_horizontal:
        names = [wrap_text(name, 0.6 * panel_width, font_size, 1) for name in categories]
        axes.set_yticks(range(len(categories)), names)
        axes.invert_yaxis()
    else:
        axes.set_xticks(range(len(categories)), [""] * len(categories))
    return legend_labels


def _draw_line_chart(axes: Axes, chart: Lines, font_size: float) -> LegendLabels:
    categories = _list_categories(chart)
    legend_labels: LegendLabels = {}
    for series in chart.series:
        style: dict[str, Any] = {
            "color": series.colour,
            "marker": _get_marker_symbol(series.marker_index),
            "markevery": 0.08 if len(series.x) > 15 else 1,
            "linestyle": DASHES[series.marker_index % len(DASHES)],
            "capsize": font_size / 5,
            "elinewidth": font_size / 10,
        }
        positions = list(map(categories.index, series.x)) if categories else series.x
        legend_labels[axes.errorbar(positions, series.y, series.errors or None, **style)] = (
            series.name
        )
    if categories:
        axes.set_xticks(range(len(categories)), [""] * len(categories))
    elif all(isinstance(x, int) for series in chart.series for x in series.x):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    for x, text in chart.events:
        legend_labels[axes.axvline(x, color=palette.ATTACK, lw=font_size / 8, zorder=1)] = (
            f"{text} at {x}"
        )
    for axis_name in chart.log_axes:
        axes.set(**{f"{axis_name}scale": "log"})
        getattr(axes, f"{axis_name}axis").set_major_formatter("{x:g}")
        getattr(axes, f"{axis_name}axis").set_minor_formatter("")
    return legend_labels


def _draw_scatter_plot(axes: Axes, chart: Scatter, font_size: float) -> LegendLabels:
    legend_labels: LegendLabels = {}
    for series in chart.series:
        size = (font_size * (0.4 if len(series.x) > 50 else 0.6)) ** 2
        # Every third marker is hollow, because three fill colors are too similar in grayscale.
        face_color, edge_color = (
            ("white", series.colour) if series.marker_index % 3 == 2 else (series.colour, "white")
        )
        style: dict[str, Any] = {
            "fc": face_color,
            "ec": edge_color,
            "marker": _get_marker_symbol(series.marker_index),
            "lw": font_size / 25,
        }
        legend_labels[axes.scatter(series.x, series.y, size, zorder=2, **style)] = series.name
    for arrows in chart.arrows:
        start, end = np.hsplit(np.array(arrows.coordinates), 2)
        axes.update_datalim([*start, *end])
        style = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "zorder": 1}
        style["zorder"] += 2 * (len(start) == 1)
        width = arrows.width * font_size / 1100
        head_style = {"headwidth": 3 + 4 / arrows.width, "headlength": 4 + 5 / arrows.width}
        style |= head_style | {
            "headaxislength": head_style["headlength"],
            "color": arrows.colour,
            "alpha": arrows.opacity,
        }
        axes.quiver(*start.T, *(end - start).T, width=width, **style)
        legend_labels[Line2D([], [], color=arrows.colour, lw=arrows.width * font_size / 10)] = (
            arrows.name
        )
    if chart.x_range:
        axes.set_xlim(chart.x_range)
    return legend_labels


def _draw_heatmap(axes: Axes, chart: Heatmap, font_size: float, panel_width: float) -> LegendLabels:
    colormap = LinearSegmentedColormap.from_list("shades", palette.HEATMAP_COLORS)
    style: dict[str, Any] = {
        "vmin": chart.min_value,
        "vmax": chart.max_value,
        "linewidth": font_size / 16,
    }
    axes.pcolormesh(np.array(chart.values, float), cmap=colormap, edgecolors="white", **style)
    for row, column in chart.outlined_cells:
        corner = (column + 0.04, row + 0.04)
        line_width = font_size / 7
        axes.add_patch(
            Rectangle(corner, 0.92, 0.92, fill=False, color=palette.ATTACK, lw=line_width)
        )
    axes.set_xticks(np.arange(len(chart.columns)) + 0.5, [""] * len(chart.columns))
    label_width = max(0.35 * panel_width, SHORT_TICK_LABEL_EM * font_size)
    row_labels = [wrap_text(name, label_width, font_size, 2) for name in chart.rows]
    axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
    axes.tick_params(length=0, pad=font_size / 4)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    return {}


def draw_chart(axes: Axes, chart: Chart, font_size: float, panel_width: float) -> LegendLabels:
    """Draw `chart` on Matplotlib axes, except for labels that depend on the final axes size.

    Args:
        axes: The axes to draw on.
        chart: The chart to draw.
        font_size: Font size in points.
        panel_width: Width of the chart's panel in points, which limits the y tick labels.

    Returns:
        Legend labels by artist.
    """
    match chart:
        case Bars():
            return _draw_bar_chart(axes, chart, font_size, panel_width)
        case Lines():
            return _draw_line_chart(axes, chart, font_size)
        case Scatter():
            return _draw_scatter_plot(axes, chart, font_size)
        case Heatmap():
            return _draw_heatmap(axes, chart, font_size, panel_width)


def get_axes_size(axes: Axes) -> tuple[float, float]:
    """Return the size of an axes in points.

    Args:
        axes: An axes of a figure at 72 dpi, where one pixel is one point.

    Returns:
        The width and the height.
    """
    return axes.bbox.width, axes.bbox.height


def _set_x_tick_labels(axes: Axes, names: Sequence[str], font_size: float) -> None:
    """Set the x tick labels, wrapped or, if wrapping would truncate them, rotated.

    Rotated labels that would overlap are omitted.
    """
    ticks = axes.get_xticks()
    (x_min, x_max) = axes.get_xlim()
    column_width = get_axes_size(axes)[0] / (x_max - x_min)
    horizontal_labels = [
        wrap_text(name, column_width - font_size / 4, font_size, 3) for name in names
    ]
    if not any("…" in text for text in horizontal_labels):
        axes.set_xticks(ticks, horizontal_labels)
        return
    line_height = measure_text_height("x", font_size)
    stride = int(np.ceil(line_height / column_width))
    max_lines, width_em = (
        (2, SHORT_TICK_LABEL_EM) if column_width > 2 * line_height else (1, LONG_TICK_LABEL_EM)
    )
    rotated_labels = [
        wrap_text(name, width_em * font_size, font_size, max_lines) if index % stride == 0 else ""
        for index, name in enumerate(names)
    ]
    axes.set_xticks(ticks, rotated_labels, rotation=90)


def label_axes(axes: Axes, chart: Chart, font_size: float) -> None:
    """Set the axis titles and categorical x tick labels, wrapped to the size of the axes.

    Args:
        axes: The axes, at approximately their final size.
        chart: The chart drawn on them.
        font_size: Font size in points.
    """
    width, height = get_axes_size(axes)
    titles = [getattr(chart, "x_title", ""), chart.y_title]
    is_horizontal = isinstance(chart, Bars) and chart.is_horizontal
    x_title, y_title = titles[::-1] if is_horizontal else titles
    axes.set(
        xlabel=wrap_text(x_title, width, font_size, 3),
        ylabel=wrap_text(y_title, height, font_size, 3),
    )
    if isinstance(chart, Heatmap):
        _set_x_tick_labels(axes, chart.columns, font_size)
    elif not (isinstance(chart, Scatter) or is_horizontal) and _list_categories(chart):
        _set_x_tick_labels(axes, _list_categories(chart), font_size)


def annotate_heatmap(axes: Axes, chart: Heatmap, font_size: float) -> None:
    """Draw a heatmap's cell annotations, unless any exceeds the size of its cell.

    Annotations that are too wide are first shortened, as from "0.25" to ".25".

    Args:
        axes: The axes, at their final size.
        chart: The heatmap drawn on them.
        font_size: Font size in points.
    """
    column_width = get_axes_size(axes)[0] / len(chart.columns)
    short_texts = [
        [text.replace("0.", ".", text.startswith("0.")) for text in row] for row in chart.texts
    ]
    compact_texts = [
        [text.replace("1.00", "1").replace(" ", "") for text in row] for row in short_texts
    ]
    for texts in (chart.texts, compact_texts):
        if (
            max(measure_text_width(text, font_size) for row in texts for text in row)
            < column_width - 1
        ):
            for (row, column), text in np.ndenumerate(texts):
                axes.text(column + 0.5, row + 0.5, str(text), ha="center", va="center_baseline")
            return
