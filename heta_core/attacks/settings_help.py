"""The part of `help(heta.attack)` that lists each attack's settings, generated from its fields."""

from collections import defaultdict
from functools import lru_cache
from textwrap import fill
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from heta_core.attacks.base import Attack
from heta_core.attacks.registry import ATTACKS
from heta_core.spec import get_field_title

LINE_LENGTH = 92
BOUND_SYMBOLS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def _wrap_entry(text: str) -> str:
    indent = "    "
    return fill(
        text,
        LINE_LENGTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}    ",
        break_on_hyphens=False,
    )


def _format_signature(attack_class: type[Attack]) -> str:
    arguments = [
        name if field.is_required() else f"{name}={field.get_default(call_default_factory=True)!r}"
        for name, field in attack_class.model_fields.items()
    ]
    return f'"{attack_class.method}" ({attack_class.label}): {", ".join(arguments)}'


def _describe_field(name: str, field: FieldInfo) -> str:
    """Join a field's title, description and allowed values."""
    allowed_values = [
        f"{symbol} {getattr(constraint, bound):,}"
        for constraint in field.metadata
        for bound, symbol in BOUND_SYMBOLS.items()
        if getattr(constraint, bound, None) is not None
    ]
    if get_origin(field.annotation) is Literal:
        allowed_values = list(map(repr, get_args(field.annotation)))
    values_text = f"Values: {', '.join(allowed_values)}." if allowed_values else ""
    return " ".join(
        filter(None, [f"{get_field_title(name, field)}.", field.description, values_text])
    )


@lru_cache(maxsize=1)
def _format_help(attack_classes: tuple[type[Attack], ...]) -> str:
    lines = ["Methods, with their settings and defaults:"]
    lines += [_wrap_entry(_format_signature(attack_class)) for attack_class in attack_classes]
    # Setting name → description → the methods to which it applies.
    descriptions: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for attack_class in attack_classes:
        for name, field in attack_class.model_fields.items():
            descriptions[name][_describe_field(name, field)].append(attack_class.method)
    lines += ["", "Settings:"]
    for name, methods_by_text in sorted(descriptions.items()):
        for text, methods in methods_by_text.items():
            scope = f" (for {', '.join(methods)})" if len(methods_by_text) > 1 else ""
            lines.append(_wrap_entry(f"{name}{scope}: {text}"))
    return "\n".join(lines)


def format_settings_help() -> str:
    """Describe the settings of every registered attack, including users' own.

    Returns:
        Two docstring sections: each method's settings with their defaults, then each setting's
        meaning and allowed values.
    """
    return _format_help(tuple(ATTACKS.values()))
