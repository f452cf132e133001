"""Escaping of CSV cells that a spreadsheet would evaluate as formulas (CSV injection)."""

import re

# Matches a formula, except a signed number with an optional deviation or interval. It also matches
# a formula after leading apostrophes, so that escaping is invertible.
_FORMULA = re.compile(r"^(?![-+]\d[\d.,e\s±*%\[\]-]*$)(?='*(\s*[=+\-@]|[\t\r]))")


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    Args:
        cell: A cell value of any type.

    Returns:
        The escaped text, or `cell` unchanged if it is not a formula.
    """
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def unescape_formula(cell: str) -> str:
    """Remove the leading apostrophe that `escape_formula` added to a CSV cell.

    Args:
        cell: The text of a cell.

    Returns:
        The text without the apostrophe that escaping added, if any.
    """
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
