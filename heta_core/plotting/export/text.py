"""Text measurement and wrapping by rendered width, which Matplotlib does not provide."""

import re
from functools import lru_cache

from matplotlib import rcParams
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

LINE_SPACING = 1.25
# An upper bound of the width of bold text, relative to regular text.
BOLD_WIDTH_RATIO = 1.16


@lru_cache(maxsize=16384)
def _measure_unit_width(line: str, families: tuple[str, ...], weight: str) -> float:
    """Measure the width of one line at a font size of 1 point."""
    font = FontProperties(family=list(families), size=100, weight=weight)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 100


def measure_text_width(text: str, font_size: float, weight: str = "normal") -> float:
    """Measure the width of the longest line of a text, in the font of Matplotlib's rcParams.

    Args:
        text: One or more lines.
        font_size: Font size in points.
        weight: "normal" or "bold".

    Returns:
        The width in points.
    """
    families = tuple(rcParams["font.family"])
    return font_size * max(_measure_unit_width(line, families, weight) for line in text.split("\n"))


def measure_text_height(text: str, font_size: float) -> float:
    """Compute the height of a text from its line count and `LINE_SPACING`.

    Args:
        text: Zero or more lines.
        font_size: Font size in points.

    Returns:
        The height in points.
    """
    return LINE_SPACING * font_size * len(text.splitlines())


def _truncate_line(line: str, max_width: float, font_size: float) -> str:
    """Truncate a line so that it fits into `max_width` points with a trailing ellipsis."""
    # No character is narrower than a fifth of the font size, which bounds the length.
    line = line[: int(5 * max_width / font_size)]
    while line and measure_text_width(f"{line}…", font_size) > max_width:
        line = line[:-1]
    return f"{line.rstrip()}…"


def wrap_text(text: str, max_width: float, font_size: float, max_lines: int = 100) -> str:
    """Wrap text at hyphens and spaces, except no-break spaces.

    Args:
        text: The text to wrap.
        max_width: Maximum line width in points.
        font_size: Font size in points.
        max_lines: Maximum number of lines.

    Returns:
        The lines, joined by newlines. A line that does not fit is truncated with an ellipsis.
    """
    lines: list[str] = []
    for word in re.findall(r"(?:\S|\xa0)+", text.replace("-", "-\0")):
        for part_index, part in enumerate(filter(None, word.split("\0"))):
            separator = " " if part_index == 0 else ""
            extended_line = lines[-1] + separator + part if lines else part
            if lines and (
                len(lines) == max_lines or measure_text_width(extended_line, font_size) <= max_width
            ):
                lines[-1] = extended_line
            else:
                lines.append(part)
    return "\n".join(
        line
        if measure_text_width(line, font_size) <= max_width
        else _truncate_line(line, max_width, font_size)
        for line in lines
    )
