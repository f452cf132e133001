"""The HTML of a report's figures and tables, for inline display in Jupyter."""

import base64
import html
from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING

from heta_core.notebook_html import (
    HtmlCell,
    format_html_output,
    format_html_paragraph,
    format_html_table,
)
from heta_core.plotting.export.style import PRESETS, FigureStyle
from heta_core.plotting.tables import Table

if TYPE_CHECKING:
    from heta_core.presentation.report import Report

MAX_DISPLAYED_ROWS = 300
FIGURE_DPI = 200
CSS_PIXELS_PER_INCH = 110
WARNING_STYLE = "border-left:4px solid #D55E00;padding-left:.6em"
CAPTION_STYLE = "font-size:.9em;opacity:.8"


def format_table_html(table: Table) -> str:
    """Format a table's cells, with its bold cells and its groups of rows and columns.

    Args:
        table: The table. Its caption is not included.

    Returns:
        An HTML fragment with up to `MAX_DISPLAYED_ROWS` rows.
    """
    cells = table.formatted_cells
    spans, titles = table.layout.split_titles(cells.columns)
    upper_rows = [[HtmlCell(text, span=count) for text, count in spans]] if spans else []
    rows = [
        [
            HtmlCell(text, is_bold, row.group_start is not None and index >= row.group_start)
            for index, (text, is_bold) in enumerate(zip(row.texts, row.bold_mask, strict=True))
        ]
        for row in table.layout.list_rows(cells.head(MAX_DISPLAYED_ROWS))
    ]
    fragment = format_html_table([*upper_rows, titles], rows, table.layout.num_label_columns)
    if len(rows) < len(cells):
        notice = f"The first {len(rows)} of {len(cells):,} rows. data() returns all."
        fragment += format_html_paragraph(notice, CAPTION_STYLE)
    return fragment


def _format_figure_html(report: Report, key: str) -> str:
    """Embed a figure as a PNG, which needs no script and also displays in untrusted notebooks."""
    style = FigureStyle(preset="wide", title="", caption="")
    encoded = base64.b64encode(report.render_file(key, "png", style, FIGURE_DPI)).decode()
    return (
        f'<img src="data:image/png;base64,{encoded}" '
        f'alt="{html.escape(report.get_part(key).title)}" '
        f'width="{PRESETS[style.preset].width * CSS_PIXELS_PER_INCH:.0f}" '
        'style="max-width:100%;height:auto;background:white">'
    )


def _iter_report_fragments(report: Report) -> Iterator[str]:
    for message in report.warning_messages:
        yield format_html_paragraph(message, WARNING_STYLE)
    captions = [
        (part.content.caption if isinstance(part.content, Table) else part.caption) or report.note
        for part in report.parts
    ]
    for part, caption, next_caption in zip_longest(report.parts, captions, captions[1:]):
        yield format_html_paragraph(part.title, "font-weight:600;margin-top:1em")
        if isinstance(part.content, Table):
            yield format_table_html(part.content)
        elif part.key in report.figure_keys:
            yield _format_figure_html(report, part.key)
        else:
            yield format_html_paragraph("This part is a file, which save() writes.")
        # Adjacent parts often share their caption.
        if caption not in (next_caption or ""):
            yield format_html_paragraph(caption, CAPTION_STYLE)
    if not report.parts:
        yield format_html_paragraph(report.note, CAPTION_STYLE)


def format_report_html(report: Report) -> str:
    """Format a report's finding, warnings, figures, tables and captions.

    Args:
        report: The report.

    Returns:
        Self-contained HTML without scripts, in which all text is escaped.
    """
    return format_html_output(report.finding, _iter_report_fragments(report))
