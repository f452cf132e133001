"""Matplotlib figure layout: title, panels, key, legends and caption, fitted to the page."""

import io
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as MatplotlibFigure

from heta_core.plotting.export.blocks import make_key_block, make_legend_block, make_text_block
from heta_core.plotting.export.panel_grid import PanelGrid, compute_row_heights, count_grid_columns
from heta_core.plotting.export.style import (
    FONT_FAMILIES,
    POINTS_PER_INCH,
    PRESETS,
    FigureStyle,
    Preset,
    replace_labels,
)
from heta_core.plotting.figure_specs import (
    Diagram,
    Figure,
    format_panel_letter,
    list_key_nodes,
    list_panels,
)

DPI = 300
MIN_SLIDE_FONT_SIZE = 9
# In points. A text block is 9 in (648 pt) tall, and LaTeX adds the caption to a bare picture.
MAX_BARE_HEIGHT = 510
MAX_CAPTIONED_HEIGHT = 630
# Panels shrink by at most this factor to fit the page, and grow by at most that to fill a slide.
MIN_PANEL_SCALE = 0.8
MAX_SLIDE_PANEL_SCALE = 2.5
# If no arrangement fits, diagrams shrink further, since they only omit labels that have no room.
MIN_CROWDED_DIAGRAM_SCALE = 0.55
# The lengths at which the key cuts names, in order of preference.
MAX_NAME_LENGTHS = (120, 55, 30)
BLOCK_GAP_EM = 0.5
CAPTION_COLOR = "#444444"
# Matplotlib's rcParams are global, and all browser sessions render in one process.
_RENDER_LOCK = threading.RLock()
# Without a timestamp, equal figures produce identical files.
METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class DisplayableFigure(MatplotlibFigure):
    """A Matplotlib figure that a notebook displays without `pyplot`."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=DPI // 2)
        return buffer.getvalue()


@contextmanager
def _apply_rc_params(font_size: float, font: str) -> Iterator[None]:
    """Apply Matplotlib rcParams scaled to `font_size`, under a lock because they are global."""
    style: dict[Any, Any] = {
        "font.family": FONT_FAMILIES[font],
        "font.size": font_size,
        "axes.linewidth": font_size / 12,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "hatch.linewidth": font_size / 25,
        "lines.linewidth": font_size / 7,
        "lines.markersize": font_size / 2,
        "pdf.fonttype": 42,
        "svg.fonttype": "none",
        "svg.hashsalt": "heta",
        "text.hinting": "none",
        "text.parse_math": False,
    }
    with (
        _RENDER_LOCK,
        matplotlib.rc_context(matplotlib.rcParamsDefault),
        matplotlib.rc_context(style),
    ):
        yield


@dataclass(frozen=True, eq=False)
class DrawnFigure:
    """A figure that Matplotlib has laid out.

    Attributes:
        mpl_figure: The Matplotlib figure, at 72 dpi.
        axes_list: The axes of each panel.
        font_size: The font size in points.
        font: A key of `FONT_FAMILIES`.
    """

    mpl_figure: MatplotlibFigure
    axes_list: list[Axes]
    font_size: float
    font: str

    def encode_file(self, file_format: str, dpi: int = DPI) -> bytes:
        """Serialize the figure.

        Args:
            file_format: "pdf", "svg" or "png".
            dpi: Resolution of a PNG.

        Returns:
            The file content.
        """
        buffer = io.BytesIO()
        with _apply_rc_params(self.font_size, self.font):
            metadata = METADATA.get(file_format)
            self.mpl_figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
        return buffer.getvalue()


def _group_legends(figure: Figure, legends: Sequence[dict[Any, str]]) -> dict[str, dict[Any, str]]:
    """Merge the legends of all diagrams, and those of charts with the same series.

    Returns:
        The distinct legends, by the letters of their panels. A single legend needs no letters.
    """
    indices_by_content = defaultdict(list)
    for index, ((_, spec), legend) in enumerate(zip(list_panels(figure), legends, strict=True)):
        content = () if isinstance(spec, Diagram) else (type(spec), *legend.values())
        if len(legend) > 1:
            indices_by_content[content].append(index)
    groups = {}
    for content, indices in indices_by_content.items():
        prefix = f"({', '.join(map(format_panel_letter, indices))})"
        merged_indices = indices[:1] if content else indices
        groups[prefix if len(indices_by_content) > 1 else ""] = {
            handle: text for index in merged_indices for handle, text in legends[index].items()
        }
    return groups


class _PageLayout:
    """One candidate arrangement of a figure. It must be used inside `_apply_rc_params`."""

    def __init__(
        self,
        figure: Figure,
        title: str,
        caption: str,
        preset: Preset,
        num_columns: int,
        max_name_length: int,
    ) -> None:
        self.preset = preset
        self.mpl_figure = mpl_figure = DisplayableFigure((preset.width, 4), dpi=POINTS_PER_INCH)
        FigureCanvasAgg(mpl_figure)
        width, font_size = preset.content_width, preset.font_size
        self.grid = PanelGrid(mpl_figure, list_panels(figure), preset, num_columns)
        self.title = make_text_block(mpl_figure, [(title, "bold")], width, font_size + 1)
        footer_blocks = [
            make_key_block(mpl_figure, list_key_nodes(figure), width, font_size, max_name_length),
            *(
                make_legend_block(mpl_figure, labels, prefix, width, font_size)
                for prefix, labels in _group_legends(figure, self.grid.legends).items()
            ),
            make_text_block(
                mpl_figure, [(caption, "normal")], width, font_size, color=CAPTION_COLOR
            ),
        ]
        self.footer_blocks = [block for block in footer_blocks if block.height]
        self.gap = BLOCK_GAP_EM * font_size
        self.header_height = preset.margin + self.title.height + self.gap * bool(title)
        self.footer_height = preset.margin + sum(
            block.height + self.gap for block in self.footer_blocks
        )
        self.max_height = MAX_CAPTIONED_HEIGHT if caption else MAX_BARE_HEIGHT
        if preset.page_height:
            self.max_height = round(POINTS_PER_INCH * preset.page_height)

    @property
    def fixed_height(self) -> float:
        """The height of everything but the panels' axes, in points."""
        return self.header_height + self.grid.fixed_height + self.footer_height

    @property
    def max_panel_scale(self) -> float:
        """The factor for the preferred row heights at which the figure fills the page."""
        return float((self.max_height - self.fixed_height) / self.grid.row_heights.sum())

    def draw_page(self) -> None:
        """Set the figure's height, position its parts, and draw the diagrams."""
        has_only_diagrams = all(isinstance(spec, Diagram) for spec in self.grid.specs)
        min_scale = MIN_CROWDED_DIAGRAM_SCALE if has_only_diagrams else MIN_PANEL_SCALE
        fits_page = self.max_panel_scale >= min_scale
        is_slide = fits_page and bool(self.preset.page_height)
        max_scale = MAX_SLIDE_PANEL_SCALE if is_slide else 1
        scale = min(self.max_panel_scale, max_scale) if fits_page else MIN_PANEL_SCALE
        if scale != 1:
            self.grid.relabel_charts(scale)
            scale = min(self.max_panel_scale, max_scale) if fits_page else scale
        height = self.fixed_height + scale * self.grid.row_heights.sum()
        page_height = self.max_height if is_slide else round(height)
        self.mpl_figure.set_figheight(page_height / POINTS_PER_INCH)
        self.title.move_to(self.preset.margin, page_height - self.preset.margin)
        self.grid.draw_panels(page_height - self.header_height, scale)
        top = page_height - height + self.footer_height
        for block in self.footer_blocks:
            block.move_to(self.preset.margin, top - self.gap)
            top -= self.gap + block.height


def _list_layout_candidates(figure: Figure, preset: Preset) -> list[tuple[Preset, int, int]]:
    """List the font sizes, column counts and name lengths to try, in order of preference."""
    specs = [spec for _, spec in list_panels(figure)]
    min_font_size = MIN_SLIDE_FONT_SIZE if preset.page_height else preset.font_size
    longest_name = max((len(node.label) for node in list_key_nodes(figure)), default=0)
    name_lengths = [
        length
        for length in MAX_NAME_LENGTHS
        if length == MAX_NAME_LENGTHS[0] or length < longest_name
    ]
    candidates = []
    for font_size in range(preset.font_size, min_font_size - 1, -1):
        sized_preset = replace(preset, font_size=font_size)
        column_counts = {
            count_grid_columns(specs, sized_preset, scale) for scale in (1, MIN_PANEL_SCALE)
        }
        for name_length, num_columns in product(name_lengths, sorted(column_counts)):
            candidates.append((sized_preset, num_columns, name_length))
    max_height = POINTS_PER_INCH * (preset.page_height or 0) or MAX_CAPTIONED_HEIGHT
    return [
        candidate
        for candidate in candidates
        if MIN_PANEL_SCALE * compute_row_heights(specs, *candidate[:2]).sum() < max_height
    ] or candidates[-1:]


def draw_figure(figure: Figure, title: str, caption: str, style: FigureStyle) -> DrawnFigure:
    """Lay out a chart, diagram or panel grid with Matplotlib.

    To fit a text block or a slide, it shrinks the panels, adds columns, shortens the names in the
    key, and on a slide reduces the font size. A figure that still does not fit is taller.

    Args:
        figure: The backend-independent description of the figure.
        title: The title, unless `style` overrides it.
        caption: The caption, unless `style` overrides it.
        style: Size preset, font and text overrides.

    Returns:
        The figure, with the axes of its panels.
    """
    figure = replace_labels(figure, style.rename)
    title = ("" if style.latex else title) if style.title is None else style.title
    caption = "" if style.latex else caption if style.caption is None else style.caption
    candidates = _list_layout_candidates(figure, PRESETS[style.preset])
    for candidate in candidates:
        font_size = candidate[0].font_size
        with _apply_rc_params(font_size, style.font):
            page = _PageLayout(figure, title, caption, *candidate)
            # A slide's font is large, so it is reduced before a diagram is.
            min_scale = 1 if style.preset == "slide" and list_key_nodes(figure) else MIN_PANEL_SCALE
            if page.max_panel_scale >= min_scale or candidate is candidates[-1]:
                page.draw_page()
                break
    return DrawnFigure(page.mpl_figure, page.grid.axes_list, font_size, style.font)


def render_figure(
    figure: Figure, title: str, caption: str, file_format: str, style: FigureStyle, dpi: int = DPI
) -> bytes:
    """Render a chart, diagram or panel grid to PDF, SVG or PNG with Matplotlib.

    Args:
        figure, title, caption, style: As for `draw_figure`.
        file_format: "pdf", "svg" or "png".
        dpi: Resolution of a PNG.

    Returns:
        The file content.
    """
    return draw_figure(figure, title, caption, style).encode_file(file_format, dpi)
