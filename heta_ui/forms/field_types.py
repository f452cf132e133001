"""Inspection of a pydantic field's type, default and range, from which its widget is chosen."""

import json
from dataclasses import dataclass, replace
from enum import Enum
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from heta_core.models.registry import ModelName

BOUND_SYMBOLS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


@dataclass(frozen=True)
class FieldType:
    """The item type, choices and optionality of a pydantic field, which determine its widget.

    Attributes:
        item_type: The type of the value or, for a sequence, of its items.
        choices: The allowed values of a `Literal`, an `Enum` or a `bool`. Otherwise empty.
        is_model_name: Whether the value, or each item, is a `ModelName`.
        is_sequence: Whether the value is a list or a variable-length tuple.
        is_optional: Whether the value may be None.
    """

    item_type: Any
    choices: tuple[Any, ...] = ()
    is_model_name: bool = False
    is_sequence: bool = False
    is_optional: bool = False


def _inspect_annotation(annotation: Any) -> FieldType:
    origin = get_origin(annotation)
    args = get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _inspect_annotation(annotation.__value__)
    if origin is Annotated:
        if all(validator in args[1:] for validator in get_args(ModelName)[1:]):
            return FieldType(str, is_model_name=True)
        return _inspect_annotation(args[0])
    if origin is Union and NoneType in args:
        members = [member for member in args if member is not NoneType]
        member_type = _inspect_annotation(members[0]) if len(members) == 1 else FieldType(object)
        return replace(member_type, is_optional=True)
    if (origin is list and args) or (origin is tuple and args[1:] == (...,)):
        item_type = _inspect_annotation(args[0])
        if item_type.is_sequence or item_type.is_optional:
            return FieldType(object)
        return replace(item_type, is_sequence=True)
    if origin is Literal:
        return FieldType(type(args[0]), choices=args)
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return FieldType(annotation, choices=tuple(member.value for member in annotation))
    if annotation is bool:
        return FieldType(bool, choices=(True, False))
    return FieldType(annotation)


def inspect_field_type(field: FieldInfo) -> FieldType:
    """Extract the item type, choices and optionality from a field's type annotation.

    Args:
        field: The pydantic field.

    Returns:
        The field's type, without the `Annotated`, optional and sequence wrappers.
    """
    return _inspect_annotation(field.rebuild_annotation())


def get_field_default(field: FieldInfo) -> Any:
    """Return the default value of a pydantic field.

    Args:
        field: The pydantic field.

    Returns:
        The default, or None if the field is required or its default depends on other fields.
    """
    if field.is_required() or field.default_factory_takes_validated_data:
        return None
    return field.get_default(call_default_factory=True)


def format_field_help(field: FieldInfo) -> str | None:
    """Format a field's description and numeric bounds as a tooltip.

    Args:
        field: The pydantic field.

    Returns:
        The text, or None if the field has neither.
    """
    bounds = [
        f"{symbol} {getattr(constraint, name)}"
        for name, symbol in BOUND_SYMBOLS.items()
        for constraint in field.metadata
        if getattr(constraint, name, None) is not None
    ]
    range_text = f"Must be {' and '.join(bounds)}." if bounds else ""
    return f"{field.description or ''} {range_text}".strip() or None


def format_setting_text(value: Any, field_type: FieldType) -> str:
    """Format a setting's value as the string displayed in `st.text_input`.

    Args:
        value: The setting's value.
        field_type: The setting's type.

    Returns:
        An empty string for None, a string unchanged, comma-separated items for a sequence of
        scalars without commas, and otherwise JSON.
    """
    value = to_jsonable_python(value)
    if value is None or isinstance(value, str):
        return value or ""
    if field_type.is_sequence and all(
        isinstance(item, str | int | float) and "," not in str(item) for item in value
    ):
        return ",".join(map(str, value))
    return json.dumps(value, ensure_ascii=False)
