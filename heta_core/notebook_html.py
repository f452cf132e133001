"""HTML fragments for inline display in Jupyter. All text arguments are escaped."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_RULE = "1px solid #8888"


class HtmlCell(NamedTuple):
    """One cell of an HTML table.

    Attributes:
        text: Plain text.
        is_bold: Whether the text is bold.
        has_rule: Whether a line is drawn above the cell.
        span: The number of columns that the cell covers.
    """

    text: str
    is_bold: bool = False
    has_rule: bool = False
    span: int = 1


def escape_html(text: str) -> str:
    """Escape text for an element's content. Jupyter would typeset text between "$" as math.

    Args:
        text: Plain text.

    Returns:
        HTML that displays `text` literally.
    """
    return html.escape(text).replace("$", "<span>$</span>")


def format_html_paragraph(text: str, style: str = "") -> str:
    """Format text as a paragraph.

    Args:
        text: Plain text.
        style: CSS declarations.

    Returns:
        A `p` element, or "" if `text` is empty.
    """
    return text and f'<p style="margin:.4em 0;max-width:60em;{style}">{escape_html(text)}</p>'


def format_html_table(
    header_rows: Iterable[Sequence[HtmlCell | str]],
    rows: Iterable[Sequence[HtmlCell | str]],
    num_label_columns: int = 1,
) -> str:
    """Format cells as a table that scrolls if it exceeds the output area.

    Args:
        header_rows: The rows of headings.
        rows: The rows of the body.
        num_label_columns: The number of leading columns that are aligned left.

    Returns:
        The table in a `div` element.
    """

    def format_row(tag: str, row: Sequence[HtmlCell | str]) -> str:
        elements = []
        column_index = 0
        for item in row:
            cell = HtmlCell(item) if isinstance(item, str) else item
            alignment = "left" if column_index < num_label_columns else "right"
            style = f"text-align:{'center' if cell.span > 1 else alignment}"
            if cell.has_rule:
                style += f";border-top:{_RULE}"
            text = f"<b>{escape_html(cell.text)}</b>" if cell.is_bold else escape_html(cell.text)
            elements.append(f'<{tag} colspan="{cell.span}" style="{style}">{text}</{tag}>')
            column_index += cell.span
        return f"<tr>{''.join(elements)}</tr>"

    head = "".join(format_row("th", row) for row in header_rows)
    body = "".join(format_row("td", row) for row in rows)
    return (
        '<div style="overflow:auto;max-height:45em"><table style="margin:.4em 0;table-layout:auto">'
        f"<thead>{head}</thead><tbody>{body}</tbody></table></div>"
    )


def format_html_output(heading: str, fragments: Iterable[str]) -> str:
    """Combine a heading and HTML fragments into one cell output.

    Args:
        heading: Plain text.
        fragments: HTML from the functions of this module.

    Returns:
        A `div` element that MathJax ignores.
    """
    content = format_html_paragraph(heading, "font-weight:600") + "".join(fragments)
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
