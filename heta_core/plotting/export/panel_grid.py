"""The grid of a printed figure's panels, each with its heading. All lengths are in points."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as MatplotlibFigure

from heta_core.plotting.export.blocks import make_text_block
from heta_core.plotting.export.charts import annotate_heatmap, draw_chart, label_axes
from heta_core.plotting.export.diagrams import SYMBOL_MARGINS_EM, draw_diagram
from heta_core.plotting.export.style import POINTS_PER_INCH, Preset
from heta_core.plotting.figure_specs import (
    Bars,
    Chart,
    Diagram,
    Heatmap,
    Scatter,
    format_panel_letter,
)

Panel = tuple[str, Chart | Diagram]

COLUMN_GAP_EM = 1.0
ROW_GAP_EM = 0.6
MAX_HEADING_LINES = 4
MAX_DIAGRAM_ASPECT_RATIO = 1.7
MIN_DIAGRAM_SIDE_EM = 13
# A node and a visible part of its edge, if the nodes filled a square grid.
NODE_PITCH_EM = 3.6
MIN_CHART_WIDTH_EM = 19
MIN_HEATMAP_WIDTH_EM = 14


def _compute_diagram_side(specs: Sequence[Chart | Diagram], font_size: float) -> float:
    """Compute the side of the smallest square in which each of the diagrams is legible."""
    diagrams = [spec for spec in specs if isinstance(spec, Diagram)]
    nodes = {node.key: node for diagram in diagrams for node in diagram.nodes}
    side_em = max(MIN_DIAGRAM_SIDE_EM, 2 * SYMBOL_MARGINS_EM[0] + NODE_PITCH_EM * len(nodes) ** 0.5)
    if not all(node.symbol for node in nodes.values()):
        side_em *= 2
    elif any(edge.label for diagram in diagrams for edge in diagram.edges):
        side_em *= 1.15
    return side_em * font_size


def _has_shared_tick_labels(specs: Sequence[Chart | Diagram]) -> bool:
    """Check whether all panels are heatmaps with the same rows and columns."""
    first = specs[0]
    return isinstance(first, Heatmap) and all(
        isinstance(spec, Heatmap) and (spec.rows, spec.columns) == (first.rows, first.columns)
        for spec in specs
    )


def count_grid_columns(specs: Sequence[Chart | Diagram], preset: Preset, scale: float) -> int:
    """Count the columns of the evenly filled grid with the fewest rows.

    Args:
        specs: The content of each panel.
        preset: The figure's width and font size.
        scale: A factor for the minimum width of a chart.

    Returns:
        The number of columns.
    """
    font_size = preset.font_size
    chart_width_em = MIN_HEATMAP_WIDTH_EM if _has_shared_tick_labels(specs) else MIN_CHART_WIDTH_EM
    min_width = max(
        _compute_diagram_side(specs, font_size)
        if isinstance(spec, Diagram)
        else scale * chart_width_em * font_size
        for spec in specs
    )
    gap = COLUMN_GAP_EM * font_size
    max_columns = max(1, int((preset.content_width + gap) / (min_width + gap)))
    return math.ceil(len(specs) / math.ceil(len(specs) / max_columns))


def compute_row_heights(
    specs: Sequence[Chart | Diagram], preset: Preset, num_columns: int
) -> np.ndarray:
    """Compute the preferred height of the axes in each row, without headings and labels.

    Args:
        specs: The content of each panel.
        preset: The figure's size and font size.
        num_columns: The number of columns.

    Returns:
        Shape [num_rows].
    """
    font_size = preset.font_size
    cell_width = preset.content_width / num_columns

    def compute_axes_height(spec: Chart | Diagram) -> float:
        if isinstance(spec, Diagram):
            side = _compute_diagram_side(specs, font_size)
            return side * float(np.clip(0.75 * cell_width / side, 1.05, 1.25))
        if isinstance(spec, Heatmap):
            return font_size * max(2.2 * len(spec.rows), 7)
        if isinstance(spec, Bars) and spec.is_horizontal:
            return font_size * max(1.7 * len(spec.series[0].x), 5)
        height = POINTS_PER_INCH * preset.height * (1.4 if isinstance(spec, Scatter) else 1)
        return height if len(specs) == 1 else min(height, 12 * font_size)

    rows = batched(map(compute_axes_height, specs), num_columns, strict=False)
    return np.array([max(row) for row in rows])


class PanelGrid:
    """The axes and headings of a figure's panels, in rows of equally wide cells.

    Args:
        mpl_figure: An empty figure at 72 dpi.
        panels: The title and content of each panel.
        preset: The figure's size and font size.
        num_columns: The number of columns.

    Attributes:
        axes_list: The axes of each panel.
        legends: Per panel, the text of each Matplotlib artist or `LegendEntry` in its legend.
        row_heights: The preferred height of the axes in each row.
    """

    def __init__(
        self,
        mpl_figure: MatplotlibFigure,
        panels: Sequence[Panel],
        preset: Preset,
        num_columns: int,
    ) -> None:
        self.mpl_figure = mpl_figure
        self.preset = preset
        self.specs = [spec for _, spec in panels]
        self.num_columns = num_columns
        self.row_heights = compute_row_heights(self.specs, preset, num_columns)
        self.axes_list = [mpl_figure.add_axes((0, 0, 1, 1)) for _ in panels]
        self._has_shared_labels = _has_shared_tick_labels(self.specs)
        # The space that each chart's labels take to its left, bottom, right and top.
        self._insets = np.zeros((len(panels), 4))
        self._shared_label_width = 0.0
        self._is_diagram = np.array([isinstance(spec, Diagram) for spec in self.specs])
        self._heading_heights = np.zeros(len(panels))
        self.legends = [self._draw_chart(index) for index in range(len(panels))]
        for _ in range(2):
            self._position_axes(0, 1)
            self._measure_labels()
        self._headings = []
        for index, (title, spec) in enumerate(panels):
            letter = f"({format_panel_letter(index)}) " if len(panels) > 1 else ""
            lines = spec.heading if isinstance(spec, Diagram) else ()
            paragraphs = [(letter + title, "bold"), *((str(line), "normal") for line in lines)]
            heading = make_text_block(
                mpl_figure, paragraphs, self._cell_width, preset.font_size, MAX_HEADING_LINES
            )
            self._headings.append(heading)
            self._heading_heights[index] = heading.height + 2

    @property
    def _cell_width(self) -> float:
        gaps = (self.num_columns - 1) * COLUMN_GAP_EM * self.preset.font_size
        return (self.preset.content_width - self._shared_label_width - gaps) / self.num_columns

    def _draw_chart(self, index: int) -> dict[Any, str]:
        """Draw the panel `index` if it is a chart, and return its legend."""
        axes, spec = self.axes_list[index], self.specs[index]
        if isinstance(spec, Diagram):
            axes.set_axis_off()
            return {entry: entry.text for entry in spec.legend}
        width = self.preset.content_width if self._has_shared_labels else self._cell_width
        legend = draw_chart(axes, spec, self.preset.font_size, width)
        if self._has_shared_labels:
            is_left = index % self.num_columns == 0
            is_bottom = index + self.num_columns >= len(self.specs)
            axes.tick_params(labelleft=is_left, labelbottom=is_bottom)
            axes.yaxis.label.set_visible(is_left)
            axes.xaxis.label.set_visible(is_bottom)
        return legend

    def _measure_labels(self) -> None:
        """Wrap the charts' labels to the present size of their axes, and measure them."""
        for index, (axes, spec) in enumerate(zip(self.axes_list, self.specs, strict=True)):
            if not isinstance(spec, Diagram):
                label_axes(axes, spec, self.preset.font_size)
                outer_box = axes.get_tightbbox() or axes.bbox
                self._insets[index] = abs(np.subtract(outer_box.extents, axes.bbox.extents))
        if self._has_shared_labels:
            self._shared_label_width = self._insets[:, 0].max()
            self._insets[:, [0, 2]] = 0

    def _get_margins(self, index: int) -> tuple[float, float]:
        """Return the space above and below a panel's axes.

        It is the same for all charts in a row, and for all diagrams, so that they are aligned.
        """
        rows = np.arange(len(self.specs)) // self.num_columns
        mask = (rows == rows[index]) & (self._is_diagram == self._is_diagram[index])
        _, bottom, _, top = self._insets[mask].max(0)
        return self._heading_heights[mask].max() + top, bottom

    def _get_row_margins(self) -> list[float]:
        """Return, per row, the largest total space above and below a panel's axes."""
        margins = (sum(self._get_margins(index)) for index in range(len(self.specs)))
        return [max(row) for row in batched(margins, self.num_columns, strict=False)]

    @property
    def fixed_height(self) -> float:
        """The height of the headings, the charts' labels and the gaps between the rows."""
        gaps = (len(self.row_heights) - 1) * ROW_GAP_EM * self.preset.font_size
        return sum(self._get_row_margins()) + gaps

    def _position_axes(self, top: float, scale: float) -> list[tuple[float, float]]:
        """Position the axes from `top` down, and return the top left corner of each cell."""
        font_size = self.preset.font_size
        diagram_height = scale * min(
            (
                self.row_heights[index // self.num_columns]
                for index, spec in enumerate(self.specs)
                if isinstance(spec, Diagram)
            ),
            default=0,
        )
        total_row_heights = scale * self.row_heights + self._get_row_margins()
        corners = []
        for index, (axes, spec) in enumerate(zip(self.axes_list, self.specs, strict=True)):
            row, column = divmod(index, self.num_columns)
            left = self.preset.margin + self._shared_label_width
            left += column * (self._cell_width + COLUMN_GAP_EM * font_size)
            corners.append((left, top))
            top_margin, bottom_margin = self._get_margins(index)
            axes_top = top - top_margin
            height = total_row_heights[row] - top_margin - bottom_margin
            if column == self.num_columns - 1:
                top -= total_row_heights[row] + ROW_GAP_EM * font_size
            inset_left, _, inset_right, _ = self._insets[index].tolist()
            width = max(self._cell_width - inset_left - inset_right, font_size)
            if isinstance(spec, Diagram):
                # All diagrams have one size, so a node has the same position in each.
                height = diagram_height
                width = min(width, MAX_DIAGRAM_ASPECT_RATIO * height)
                inset_left = (self._cell_width - width) / 2
            box = np.array([left + inset_left, axes_top - height, width, height])
            axes.set_position(tuple(box / np.tile(self.mpl_figure.bbox.size, 2)))
        return corners

    def relabel_charts(self, scale: float) -> None:
        """Wrap the charts' labels for another row height, which can change `fixed_height`.

        Args:
            scale: The factor for `row_heights`.
        """
        self._position_axes(0, scale)
        self._measure_labels()

    def draw_panels(self, top: float, scale: float) -> None:
        """Position the panels in the figure, at its final size, and draw what depends on theirs.

        Args:
            top: The distance from the figure's bottom to the grid's top.
            scale: The factor for `row_heights`.
        """
        for heading, corner in zip(self._headings, self._position_axes(top, scale), strict=True):
            heading.move_to(*corner)
        for axes, spec in zip(self.axes_list, self.specs, strict=True):
            _draw_final_artists(axes, spec, self.preset.font_size)


def _draw_final_artists(axes: Axes, spec: Chart | Diagram, font_size: float) -> None:
    if isinstance(spec, Diagram):
        draw_diagram(axes, spec, font_size)
    elif isinstance(spec, Heatmap):
        annotate_heatmap(axes, spec, font_size)
