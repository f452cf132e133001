"""The error of a reader, which names the setting or plan entry that fixes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from heta_core.errors import DataError, SettingError


@dataclass(frozen=True)
class Location:
    """A read setting, or an entry of the import plan.

    Attributes:
        setting: A field of `ReadOptions`: "tables" for a table's entry, "columns" for a column's.
        table: The name of the table that is concerned, if any.
        column: The name of the column that is concerned, if any.
    """

    setting: str
    table: str | None = None
    column: str | None = None


class ReadError(DataError):
    """The input cannot be read with the present settings or plan.

    Attributes:
        location: The setting or plan entry to change, or None if only the file can be corrected.
    """

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


class ReadSettingError(ReadError, SettingError):
    """A read setting names a node type or relation that the input does not have."""


@contextmanager
def locate_setting_errors(setting: str) -> Iterator[None]:
    """Give a `SettingError` that is raised in the block the location of a read setting.

    Args:
        setting: A field of `ReadOptions`.

    Raises:
        ReadSettingError: With the message of the original error.
    """
    try:
        yield
    except SettingError as error:
        raise ReadSettingError(str(error), Location(setting)) from None
