"""The strings that denote a missing value in a table cell, for each column role."""

_COMMON_MARKERS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?", "-")
# Written by pandas and by SQL dumps.
_EXPORT_MARKERS = ("<NA>", "\\N")

AMBIGUOUS_MARKERS = ("NA", "None")
"""Missing-value markers that are also plausible class names."""


def _lowercase_markers(*markers: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(marker.lower() for marker in markers))


MISSING_NAME_MARKERS = (*_COMMON_MARKERS, *_EXPORT_MARKERS, *AMBIGUOUS_MARKERS)
"""Cell values that denote a missing node name. Case-sensitive, because "Nan" and "Na" are names."""

MISSING_NUMBER_MARKERS = _lowercase_markers(
    "", *_COMMON_MARKERS, *_EXPORT_MARKERS, *AMBIGUOUS_MARKERS, "–", "."
)
"""Lowercase cell values that denote a missing number or date."""

UNLABELED_MARKERS = _lowercase_markers(
    "", *_COMMON_MARKERS, *_EXPORT_MARKERS, "-1", "unlabelled", "unlabeled"
)
"""Lowercase cell values that denote a missing class label."""

UNKNOWN_CLASS_MARKERS = ("unknown", "unk", "missing", "not labeled", "not labelled", "no label")
"""Lowercase cell values that denote a missing label, unless there is only one other class."""

MISSING_SPLIT_MARKERS = _lowercase_markers(
    *UNLABELED_MARKERS, *UNKNOWN_CLASS_MARKERS, *AMBIGUOUS_MARKERS, "unused"
)
"""Lowercase cell values that denote a node in none of the train, validation and test sets."""
