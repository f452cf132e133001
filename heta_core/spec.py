"""The base class and field types of immutable, validated settings."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from heta_core.errors import SettingError
from heta_core.validation_messages import format_setting_error, select_relevant_error

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Item = TypeVar("Item")


def parse_json_setting(value: object) -> object:
    """Parse a nested setting that the command line passes as JSON text.

    Args:
        value: The raw value of a setting.

    Returns:
        The decoded list or dictionary, or `value` unchanged if it is not a JSON array or object.
    """
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(json.JSONDecodeError):
            return json.loads(value)
    return value


def parse_list_setting(value: object) -> object:
    """Convert JSON or comma-separated text to a list, and wrap a scalar in a list.

    Args:
        value: The raw value of a setting.

    Returns:
        The list, or `value` unchanged if it is None or another iterable.
    """
    value = parse_json_setting(value)
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if value is None or isinstance(value, Iterable) else [value]


NonEmptyTuple = Annotated[
    tuple[Item, ...], BeforeValidator(parse_list_setting), Field(min_length=1)
]
StringTuple = NonEmptyTuple[str]
FloatTuple = NonEmptyTuple[float]


class Spec(BaseModel):
    """The base class of immutable settings that pydantic validates.

    The fields declare the defaults, ranges, titles and help text for every interface. The
    constructor raises `SettingError` for an unknown, missing or invalid setting.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingError(type(self)._format_errors(error.errors())) from None

    def replace_settings(self, **settings: Any) -> Self:
        """Return a validated copy with the field values in `settings` replaced.

        Args:
            settings: New values by field name.

        Returns:
            An instance of the same class.

        Raises:
            SettingError: If a name is unknown or a value is invalid.
        """
        return type(self)(**self.model_dump() | settings)

    def get_non_default_values(self) -> dict[str, Any]:
        """Collect the settings that differ from their defaults.

        Returns:
            JSON-serializable values by field name.
        """
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def _format_errors(cls, errors: Sequence[ErrorDetails]) -> str:
        """Format pydantic's errors as a message about the first invalid setting."""
        error = select_relevant_error(errors)
        if error["type"] in ("value_error", "assertion_error") or not error["loc"]:
            return str(error.get("ctx", {}).get("error", error["msg"]))
        name = str(error["loc"][0])
        if name not in cls.model_fields:
            return f"There is no setting {name!r} here. Choose from: {', '.join(cls.model_fields)}."
        return format_setting_error(get_field_title(name, cls.model_fields[name]), error)


def get_field_title(name: str, field: FieldInfo) -> str:
    """Return a setting's display name.

    Args:
        name: The field name.
        field: The field.

    Returns:
        The field's title or, if it has none, its capitalized name with spaces for underscores.
    """
    return field.title or name.replace("_", " ").capitalize()


def get_registry_entry[Choice](category: str, name: str, choices: Mapping[str, Choice]) -> Choice:
    """Return `choices[name]`, or raise a `SettingError` that lists the valid names.

    Args:
        category: What the registry holds, such as "model", for the error message.
        name: The key to look up.
        choices: The registry.

    Returns:
        `choices[name]`.

    Raises:
        SettingError: If `name` is not a key. The message lists the valid keys.
    """
    if name not in choices:
        raise SettingError(f"There is no {category} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[name]
