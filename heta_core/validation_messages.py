"""Conversion of pydantic's validation errors to messages that name the setting and its value."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ErrorType

FRACTION_SETTINGS = ("rate", "train_share")
"""The settings that are stored as a fraction and displayed in percent."""

_BOUND_TEXTS = {
    "greater_than": "greater than",
    "greater_than_equal": "greater than or equal to",
    "less_than": "less than",
    "less_than_equal": "less than or equal to",
    "multiple_of": "a multiple of",
}
# The keys are error types, or their first word.
_EXPECTED_VALUE_TEXTS = {
    "int_parsing_size": "a smaller integer",
    "int": "an integer",
    "float": "a valid number",
    "decimal": "a valid number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "path": "a file path",
    "list": "a valid list",
    "tuple": "a valid list",
    "set": "a valid list",
    "frozen_set_type": "a valid list",
    "iterable": "a valid list",
    "dict": "a valid mapping of names to values",
    "mapping": "a valid mapping of names to values",
    "model": "a valid mapping of names to values",
    "dataclass": "a valid mapping of names to values",
}
_VALUE_REPR = reprlib.Repr(maxstring=60, maxother=60)


def select_relevant_error(errors: Sequence[ErrorDetails]) -> ErrorDetails:
    """Select the error that best explains why the first invalid setting was rejected.

    A union reports one error per member. The most specific is that of the member whose type the
    value has.

    Args:
        errors: The errors of one `ValidationError`.

    Returns:
        The first setting's most deeply nested error, preferably not a type mismatch.
    """
    return max(
        (error for error in errors if error["loc"][:1] == errors[0]["loc"][:1]),
        key=lambda error: (len(error["loc"]), not error["type"].endswith("_type")),
    )


def format_setting_error(title: str, error: ErrorDetails) -> str:
    """Format a validation error of one setting as a sentence.

    Args:
        title: The setting's display name.
        error: The error. Its location starts with the setting's name.

    Returns:
        The message, with the setting's title and name, the requirement and the rejected value.
    """
    name = str(error["loc"][0])
    subject = f"{title} ({name})"
    error_type = error["type"]
    context = error.get("ctx", {})
    is_fraction = name in FRACTION_SETTINGS
    if error_type == "missing" and len(error["loc"]) == 1:
        return f"{subject} must be given."
    if error_type in ("missing", "missing_argument"):
        key = error["loc"][-1]
        item = f"item {key + 1}" if isinstance(key, int) else repr(key)
        return f"{subject} needs {item} in {_VALUE_REPR.repr(error['input'])}."
    if error_type in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{subject} has the unknown key {error['loc'][-1]!r}."
    if error_type.endswith(("too_short", "too_long")):
        return f"{subject} {_describe_length_error(error_type, context, error['input'])}."
    if error_type not in get_args(ErrorType):
        # A plugin's `PydanticCustomError` has its own text.
        return f"{subject} is invalid: {error['msg'].rstrip('.')}."
    if error_type in _BOUND_TEXTS:
        (bound,) = context.values()
        return (
            f"{subject} should be {_BOUND_TEXTS[error_type]} {_format_number(bound, is_fraction)}, "
            f"not {_format_number(error['input'], is_fraction)}."
        )
    value = _VALUE_REPR.repr(error["input"])
    if (expected := _describe_expected_value(error_type, context)) is None:
        return f"{subject} does not accept the value {value}."
    example = ", such as 0.05 for 5%" if is_fraction else ""
    return f"{subject} should be {expected}{example}, not {value}."


def _describe_expected_value(error_type: str, context: Mapping[str, Any]) -> str | None:
    """Describe the values that pass the check `error_type`. Return `None` for an unknown check."""
    match error_type:
        case "literal_error" | "enum":
            return str(context["expected"])
        case "is_instance_of":
            return f"an instance of {context['class']}"
        case "string_pattern_mismatch":
            return f"text that matches {context['pattern']}"
        case "string_unicode":
            return "Unicode text"
    return _EXPECTED_VALUE_TEXTS.get(error_type) or _EXPECTED_VALUE_TEXTS.get(
        error_type.partition("_")[0]
    )


def _describe_length_error(error_type: str, context: Mapping[str, Any], value: Any) -> str:
    is_too_short = error_type.endswith("too_short")
    limit = context["min_length" if is_too_short else "max_length"]
    if is_too_short and limit == 1:
        return "cannot be empty"
    unit = "character" if error_type.startswith("string") else "value"
    return (
        f"should have at {'least' if is_too_short else 'most'} {limit:,} "
        f"{unit}{'' if limit == 1 else 's'}, but is {_VALUE_REPR.repr(value)}"
    )


def _format_number(value: Any, is_fraction: bool) -> str:
    """Format a bound or a rejected number. A nonzero fraction is followed by its percentage."""
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)
        has_percent = is_fraction and number != 0 and math.isfinite(100 * number)
        return f"{number:,.15g}" + (f" ({100 * number:,.12g}%)" if has_percent else "")
    return _VALUE_REPR.repr(value)
