"""The blocks above and below a figure's panels: text, legends, and the key of node symbols.

All lengths are in points. A block knows its height before it is positioned.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.legend import Legend
from matplotlib.legend_handler import HandlerBase
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Transform

from heta_core.plotting.export.diagrams import make_line_style
from heta_core.plotting.export.text import (
    BOLD_WIDTH_RATIO,
    LINE_SPACING,
    measure_text_height,
    measure_text_width,
    wrap_text,
)
from heta_core.plotting.figure_specs import LegendEntry, NodeGlyph

LEGEND_HANDLE_EM = 1.5
LEGEND_TEXT_GAP_EM = 0.3
LEGEND_COLUMN_GAP_EM = 0.8
LEGEND_LINE_WIDTH = 3
MAX_KEY_COLUMN_EM = 17


@dataclass(frozen=True)
class Block:
    """Artists that are positioned together.

    Attributes:
        height: The height that they occupy.
        move_to: Moves their top left corner to (x, y), from the figure's bottom left corner.
    """

    height: float
    move_to: Callable[[float, float], object]


def _make_block(mpl_figure: MatplotlibFigure, height: float) -> tuple[Block, Transform]:
    """Make a block, and the transform whose origin is its top left corner at any resolution."""
    offset = Affine2D()
    transform = offset + Affine2D().scale(1 / 72) + mpl_figure.dpi_scale_trans
    return Block(height, lambda x, y: offset.clear().translate(x, y)), transform


def make_text_block(
    mpl_figure: MatplotlibFigure,
    paragraphs: Sequence[tuple[str, str]],
    width: float,
    font_size: float,
    max_lines: int = 100,
    color: str = "black",
) -> Block:
    """Add left-aligned paragraphs to a figure.

    Args:
        mpl_figure: The figure.
        paragraphs: The text and font weight of each paragraph. An empty one has no height.
        width: The maximum line width.
        font_size: The font size.
        max_lines: The maximum number of lines of each paragraph.
        color: The text color.

    Returns:
        The block.
    """
    lines = [
        (line, weight)
        for text, weight in paragraphs
        for line in wrap_text(
            text, width / (BOLD_WIDTH_RATIO if weight == "bold" else 1), font_size, max_lines
        ).splitlines()
    ]
    block, transform = _make_block(mpl_figure, LINE_SPACING * font_size * len(lines))
    for index, (line, weight) in enumerate(lines):
        y = -font_size * (0.95 + LINE_SPACING * index)
        mpl_figure.text(0, y, line, size=font_size, weight=weight, c=color, transform=transform)
    return block


def _shorten_name(name: str, max_length: int) -> str:
    """Cut `name` at the first space from `max_length` characters on, and mark the cut."""
    end = name.find(" ", max_length)
    return name if end < 0 else f"{name[:end]}…"


def make_key_block(
    mpl_figure: MatplotlibFigure,
    nodes: Sequence[NodeGlyph],
    width: float,
    font_size: float,
    max_name_length: int,
) -> Block:
    """Add the key, which lists each node's symbol and name, to a figure.

    The entries fill the rows of a grid. A long one spans several columns.

    Args:
        mpl_figure: The figure.
        nodes: The nodes, in order.
        width: The width of the key.
        font_size: The font size.
        max_name_length: The number of characters after which a name is cut at the next space.

    Returns:
        The block.
    """
    symbol_width = font_size / 2 + max(
        (measure_text_width(node.symbol, font_size, "bold") for node in nodes), default=0
    )
    names = [
        wrap_text(
            _shorten_name(node.label, max_name_length) + node.key_suffix,
            width - symbol_width,
            font_size,
            3,
        )
        for node in nodes
    ]
    entry_widths = [
        symbol_width + measure_text_width(name, font_size) + font_size for name in names
    ]
    max_column_width = min(width / 2, MAX_KEY_COLUMN_EM * font_size)
    short_widths = [entry_width for entry_width in entry_widths if entry_width <= max_column_width]
    num_columns = int(width / max(short_widths, default=width))
    column_width = width / num_columns
    line_height = LINE_SPACING * font_size
    texts = []
    column = num_columns
    row_top = height = 0.0
    for node, name, entry_width in zip(nodes, names, entry_widths, strict=True):
        span = math.ceil(entry_width / column_width)
        if column + span > num_columns:
            column, row_top = 0, height
        x, y = column * column_width, -row_top - 0.95 * font_size
        texts.append((x, y, node.symbol, "bold"))
        for index, line in enumerate(name.splitlines()):
            texts.append((x + symbol_width, y - index * line_height, line, "normal"))
        height = max(height, row_top + measure_text_height(name or " ", font_size))
        column += span
    block, transform = _make_block(mpl_figure, height)
    for x, y, text, weight in texts:
        mpl_figure.text(x, y, text, weight=weight, transform=transform)
    return block


class _LegendEntryHandler(HandlerBase):
    """A legend handler that draws a `LegendEntry` as its line or its colored symbol."""

    def create_artists(self, legend: Legend, entry: Any, *box: Any) -> list[Artist]:
        _, _, width, height, font_size, _ = box
        if entry.dashes is None:
            style: dict[str, Any] = {"c": entry.colour, "ha": "center", "va": "center"}
            return [Text(width / 2, height / 2, entry.symbol, **style)]
        style = make_line_style(entry.colour, LEGEND_LINE_WIDTH, entry.dashes, font_size)
        return [Line2D([0, width], [height / 2] * 2, **style)]


def _split_legend_rows(
    labels: dict[Any, str], width: float, font_size: float
) -> list[dict[Any, str]]:
    """Split a legend into the fewest rows that fit `width`, and wrap its longest texts."""
    padding = (LEGEND_HANDLE_EM + LEGEND_TEXT_GAP_EM + LEGEND_COLUMN_GAP_EM) * font_size
    rows: list[dict[Any, str]] = []
    free_width = 0.0
    for handle, label in labels.items():
        text = wrap_text(label, width - padding, font_size, 2)
        entry_width = padding + measure_text_width(text, font_size)
        if entry_width > free_width:
            rows.append({})
            free_width = width
        rows[-1][handle] = text
        free_width -= entry_width
    return rows


def make_legend_block(
    mpl_figure: MatplotlibFigure,
    labels: dict[Any, str],
    prefix: str,
    width: float,
    font_size: float,
) -> Block:
    """Add a legend to a figure, as one Matplotlib legend per row.

    Args:
        mpl_figure: The figure, at 72 dpi.
        labels: The text of each Matplotlib artist or `LegendEntry`.
        prefix: The letters of the panels to which the legend applies. It may be empty.
        width: The available width.
        font_size: The font size.

    Returns:
        The block. The legend of charts alone is centered.
    """
    indent = measure_text_width(prefix, font_size, "bold") + font_size / 2 if prefix else 0
    is_centered = not (prefix or any(isinstance(handle, LegendEntry) for handle in labels))
    legends = [
        mpl_figure.legend(
            list(row),
            list(row.values()),
            loc="upper center" if is_centered else "upper left",
            ncols=len(row),
            frameon=False,
            borderpad=0.1,
            borderaxespad=0,
            handlelength=LEGEND_HANDLE_EM,
            handletextpad=LEGEND_TEXT_GAP_EM,
            columnspacing=LEGEND_COLUMN_GAP_EM,
            handler_map={LegendEntry: _LegendEntryHandler()},
        )
        for row in _split_legend_rows(labels, width - indent, font_size)
    ]
    offsets = [
        0,
        *accumulate(legend.get_window_extent().height + font_size / 10 for legend in legends),
    ]
    block, transform = _make_block(mpl_figure, offsets[-1])
    for legend, offset in zip(legends, offsets, strict=False):
        legend.set_bbox_to_anchor((width / 2 if is_centered else indent, -offset), transform)
    if prefix:
        mpl_figure.text(0, -0.95 * font_size, prefix, weight="bold", transform=transform)
    return block
