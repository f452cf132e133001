"""Export of tables as LaTeX with booktabs."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from heta_core.plotting.tables import MISSING, PLAIN_LAYOUT, DisplayRow, TableLayout

# Widths are in characters at the font size \small.
COLUMN_WIDTH = 48
PAGE_WIDTH = 98
CELL_GAP = 3
TIGHT_CELL_GAP = 1.5
# The width of \scriptsize text relative to \small.
SCRIPT_SIZE_SCALE = 0.85
MAX_UNWRAPPED_WIDTH = 18
MIN_WRAPPED_WIDTH = 12
MAX_CAPTION_WORD_LENGTH = 20
# Heights are in lines at the font size \small.
FLOAT_HEIGHT = 52
RULE_HEIGHT = 0.5
CAPTION_LINE_HEIGHT = 1.2
# LaTeX defers at most 52 floats.
MAX_DEFERRED_FLOATS = 10
_MATH_COMMANDS = {
    "±": "pm",
    "×": "times",
    "★": "star",
    "✓": "surd",
    "✗": "times",
    "→": "rightarrow",
}
_MATH_COMMANDS |= {"←": "leftarrow", "↔": "leftrightarrow", "≤": "leq", "≥": "geq", "≈": "approx"}
_MATH_COMMANDS |= {"≠": "neq", "∞": "infty", "∈": "in", "√": "surd", "∂": "partial"}
# The Greek letters that LaTeX has a command for. Unicode spells one of them "lamda".
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter.upper(): _GREEK[letter].title() for letter in "γδθλξπσυφψω"}
# Matches isolated letters only. Greek words remain text, which needs a Unicode engine.
_GREEK_SYMBOL = re.compile(rf"(?<![\u0370-\u03ff])[{''.join(_GREEK)}](?![\u0370-\u03ff])")
# Latin characters that pdflatex's default font encoding, OT1, rejects.
_T1_COMMANDS = {"Ð": "DH", "ð": "dh", "Þ": "TH", "þ": "th", "Đ": "DJ", "đ": "dj", "Ŋ": "NG"}
_T1_COMMANDS |= {"ŋ": "ng", "«": "guillemetleft", "»": "guillemetright", "„": "quotedblbase"}
_T1_COMMANDS |= {"\u201a": "quotesinglbase"}
_T1_COMMANDS |= {char: f"k{{{unicodedata.normalize('NFD', char)[0]}}}" for char in "ĄąĘęĮįŲų"}
_TEXT_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "|": "bar"}
_TEXT_COMMANDS |= {"<": "less", ">": "greater", "²": "superscript{2}"}
_TEXT_COMMANDS |= {char: f"subscript{{{digit}}}" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # After the \\ that ends a row, these would be parsed as its optional arguments.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {char: f"\\text{name}{{}}" for char, name in _TEXT_COMMANDS.items()}
    | {char: f"$\\{name}$" for char, name in _MATH_COMMANDS.items()}
    | {char: f"{{\\fontencoding{{T1}}\\selectfont\\{name}}}" for char, name in _T1_COMMANDS.items()}
    | {"−": "$-$", "′": "$'$", "†": r"$^\dagger$", "°": r"$^\circ$"}
    # Control characters and typographic spaces.
    | dict.fromkeys(
        map(chr, [*range(0x20), *range(0x7F, 0xA0), *range(0x2000, 0x200B), 0x202F]), " "
    )
)
_NUMERIC = re.compile(rf"\(?[-−]?\d[\d.,e\s±*†°%)\[\]-]*|{MISSING}|")


def escape_latex(text: str) -> str:
    """Escape plain text for LaTeX.

    Args:
        text: Any text.

    Returns:
        The text with special characters escaped, and with mathematical symbols and isolated Greek
        letters in math mode.
    """
    # pdflatex has no combining accents, which file names on macOS contain.
    text = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    return _GREEK_SYMBOL.sub(lambda match: f"$\\{_GREEK[match[0]]}$", text)


def _escape_with_breaks(text: str, max_word_length: int) -> str:
    """Escape text, and let words longer than `max_word_length` break if they must."""
    pieces = re.split(rf"(\S{{{max_word_length + 1},}})", unicodedata.normalize("NFC", text))
    return "".join(
        r"\penalty9000{}".join(map(escape_latex, re.findall(".{1,4}", piece)))
        if index % 2
        else escape_latex(piece)
        for index, piece in enumerate(pieces)
    )


def _measure_text(text: str) -> float:
    """Estimate a text's width in average characters."""
    if _NUMERIC.fullmatch(text):
        return len(text.rstrip("†°")) - 0.45 * sum(map(text.count, " .,()"))
    num_wide = sum(map(str.isupper, text)) + sum(map(text.count, "MWmw"))
    return 0.88 * len(text) + 0.5 * num_wide


def _count_lines(text: str, width: float) -> int:
    """Estimate the number of lines that a text takes in a column of `width` characters."""
    text_width = _measure_text(text)
    if text_width <= width:
        return 1
    return len(textwrap.wrap(text, max(int(width * len(text) / text_width), 1)))


def _measure_columns(cells: pd.DataFrame, layout: TableLayout) -> np.ndarray:
    """Return the width in characters that each column needs without wrapping."""
    _, titles = layout.split_titles(cells.columns)
    return np.array(
        [
            max([1.0, *map(_measure_text, [*title.split(), *column])])
            for title, (_, column) in zip(titles, cells.items(), strict=True)
        ]
    )


def _allocate_widths(
    cells: pd.DataFrame, required_widths: np.ndarray, wrappable_mask: np.ndarray
) -> np.ndarray:
    """Divide the page width that the other columns leave among the wrappable columns."""
    available_width = (
        PAGE_WIDTH - CELL_GAP * len(required_widths) - required_widths[~wrappable_mask].sum()
    )
    if required_widths[wrappable_mask].sum() <= available_width:
        return required_widths
    mean_lengths = cells.map(len).mean().to_numpy()
    shares = mean_lengths / max(mean_lengths[wrappable_mask].sum(), 1)
    word_lengths = [
        max(map(len, " ".join([title, *column]).split()), default=0)
        for title, column in cells.items()
    ]
    min_widths = np.clip(np.array(word_lengths) + 1, MIN_WRAPPED_WIDTH, MAX_UNWRAPPED_WIDTH)
    wrapped_widths = np.minimum(np.maximum(shares * available_width, min_widths), required_widths)
    return np.where(wrappable_mask, wrapped_widths, required_widths)


def _split_columns(widths: np.ndarray, titles: list[str], layout: TableLayout) -> list[list[int]]:
    """Split the column indices into lists that fit a page. Each starts with the label columns."""
    label_indices = list(range(min(layout.num_label_columns, len(widths))))
    spans, _ = layout.split_titles(titles[len(label_indices) :])
    span_sizes = [size for upper, count in spans for size in ([count] if upper else [1] * count)]
    selections = [label_indices]
    start = len(label_indices)
    for size in span_sizes or [1] * (len(widths) - start):
        indices = list(range(start, start + size))
        start += size
        total_width = (widths[selections[-1] + indices] + TIGHT_CELL_GAP).sum()
        if total_width * SCRIPT_SIZE_SCALE > PAGE_WIDTH and selections[-1] != label_indices:
            selections.append(label_indices)
        selections[-1] = selections[-1] + indices
    return selections


def _split_rows(
    rows: list[DisplayRow], heights: list[float], caption_height: float
) -> Iterator[slice]:
    """Split rows into slices that fit a page, preferably where an outer row group starts."""
    start = 0
    available_height = FLOAT_HEIGHT - caption_height
    while start < len(rows):
        num_fitting = int(np.searchsorted(np.cumsum(heights[start:]), available_height, "right"))
        end = start + max(num_fitting, 1)
        if end < len(rows):
            group_starts = [
                (depth, -index)
                for index in range((start + end) // 2 + 1, end + 1)
                if (depth := rows[index].group_start) is not None
            ]
            end = -min(group_starts)[1] if group_starts else end
        yield slice(start, end)
        start = end
        available_height = FLOAT_HEIGHT - 2


def _format_row(cells: Iterable[str]) -> str:
    return f"    {' & '.join(cells)} \\\\"


def _format_header_rows(
    cells: pd.DataFrame, layout: TableLayout, wrap_widths: list[float | None]
) -> list[str]:
    """Format the headings. One that is wider than its cells gets one word per line."""
    spans, titles = layout.split_titles(cells.columns)
    lines = []
    if spans:
        ends = np.cumsum([count for _, count in spans])
        lines += [
            _format_row(
                rf"\multicolumn{{{count}}}{{c}}{{{escape_latex(text)}}}" for text, count in spans
            ),
            "    "
            + "".join(
                rf"\cmidrule(lr){{{end - count + 1}-{end}}}"
                for (text, count), end in zip(spans, ends, strict=True)
                if text
            ),
        ]
    headings = []
    for title, (_, column), wrap_width in zip(titles, cells.items(), wrap_widths, strict=True):
        if wrap_width or " " not in title or len(title) <= max(map(len, column), default=0):
            headings.append(_format_cell(title, False, wrap_width))
        else:
            headings.append(r"\shortstack{" + r"\\".join(map(escape_latex, title.split())) + "}")
    return [*lines, _format_row(headings)]


def _format_cell(text: str, is_bold: bool, wrap_width: float | None) -> str:
    marks = text[len(text.rstrip("†°")) :] if _NUMERIC.fullmatch(text) else ""
    if marks:
        # The marks take no width, so that the digits of a column align.
        number = _format_cell(text.removesuffix(marks), is_bold, wrap_width)
        return rf"{number}\rlap{{{escape_latex(marks)}}}"
    # The widest letter is as wide as two average characters.
    source = _escape_with_breaks(text, int(wrap_width / 2)) if wrap_width else escape_latex(text)
    if is_bold:
        source = rf"\textbf{{{source}}}"
    # Unlike \raggedright, this does not redefine the \\ that ends the row.
    return rf"\rightskip0pt plus1fil\relax {source}" if wrap_width else source


def _format_body(
    rows: list[DisplayRow], indices: list[int], wrap_widths: list[float | None]
) -> Iterator[str]:
    """Format the columns `indices` of each row, with a rule above each row group."""
    for row in rows:
        if row.group_start is not None:
            yield rf"    \cmidrule{{{row.group_start + 1}-{len(indices)}}}"
        yield _format_row(
            _format_cell(row.texts[index], row.bold_mask[index], wrap_width)
            for index, wrap_width in zip(indices, wrap_widths, strict=True)
        )


def _select_font_commands(widths: np.ndarray, line_width: int) -> str:
    """Return the commands for the largest font and cell gap with which the columns fit."""
    if (widths + CELL_GAP).sum() <= line_width + 1:
        return r"\small"
    font_size = r"\small" if (widths + TIGHT_CELL_GAP).sum() <= line_width else r"\scriptsize"
    return font_size + r"\setlength{\tabcolsep}{4pt}"


def format_latex_table(
    cells: pd.DataFrame,
    caption: str,
    label: str,
    wide: bool = False,
    layout: TableLayout = PLAIN_LAYOUT,
) -> str:
    """Format a table as LaTeX. One that exceeds a page's width or height becomes several floats.

    Args:
        cells: The text of each cell, with the headings as column names.
        caption: The caption as plain text. It may be empty.
        label: The LaTeX label, without the "tab:" prefix.
        wide: Whether to span both text columns. A table wider than one column always does.
        layout: The bold cells, the grouping and the row limit.

    Returns:
        LaTeX source that needs booktabs. Widths are estimated from character counts, so it also
        needs graphicx, to scale down a table that LaTeX measures as too wide.
    """
    if layout.max_latex_rows is not None and len(cells) > layout.max_latex_rows:
        caption = caption and f"{caption} The first {layout.max_latex_rows} of {len(cells):,} rows."
        cells = cells.head(layout.max_latex_rows)
    required_widths = _measure_columns(cells, layout)
    numeric_mask = np.array([all(map(_NUMERIC.fullmatch, column)) for _, column in cells.items()])
    widths = _allocate_widths(
        cells, required_widths, (required_widths > MAX_UNWRAPPED_WIDTH) & ~numeric_mask
    )
    is_wide = (
        wide or (widths + TIGHT_CELL_GAP).sum() > COLUMN_WIDTH or any(widths < required_widths)
    )
    line_width = PAGE_WIDTH if is_wide else COLUMN_WIDTH
    environment = "table*" if is_wide else "table"
    caption_lines = _count_lines(caption, line_width)
    rows = layout.list_rows(cells)
    floats: list[list[str]] = []
    for indices in _split_columns(widths, list(cells.columns), layout):
        wrap_widths = [widths[i] if widths[i] < required_widths[i] else None for i in indices]
        column_spec = "".join(
            rf"p{{{width / PAGE_WIDTH:.2f}\linewidth}}" if width else "lr"[int(numeric_mask[index])]
            for index, width in zip(indices, wrap_widths, strict=True)
        )
        header_lines = _format_header_rows(cells.iloc[:, indices], layout, wrap_widths)
        heights = [
            max(_count_lines(row.texts[index], widths[index]) for index in indices)
            + (0 if row.group_start is None else RULE_HEIGHT)
            for row in rows
        ]
        for row_slice in _split_rows(rows, heights, CAPTION_LINE_HEIGHT * caption_lines + 1):
            escaped_caption = _escape_with_breaks(caption, MAX_CAPTION_WORD_LENGTH)
            heading = (
                r"  \tablename~\thetable\ (continued)\par"
                if floats
                else rf"  \caption{{{escaped_caption}}}\label{{tab:{label}}}"
            )
            floats.append(
                [
                    rf"\begin{{{environment}}}",
                    r"  \centering\small",
                    *([heading] if caption else []),
                    rf"  \smallskip\sbox0{{{_select_font_commands(widths[indices], line_width)}%",
                    rf"  \begin{{tabular}}{{{column_spec}}}",
                    r"    \toprule",
                    *header_lines,
                    r"    \midrule",
                    *_format_body(layout.list_rows(cells[row_slice]), indices, wrap_widths),
                    r"    \bottomrule",
                    r"  \end{tabular}}%",
                    r"  \ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
                    rf"\end{{{environment}}}",
                ]
            )
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for number, float_lines in enumerate(floats, 1):
        lines += float_lines + ([] if number % MAX_DEFERRED_FLOATS else [r"\clearpage"])
    return "\n".join(lines) + "\n"
