"""Streaming parsing of the XML graph formats, with their element counts checked first."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from xml.parsers import expat

from heta_core.data.input_file import InputFile
from heta_core.data.limits import MEGABYTE, LimitName, check_limit
from heta_core.errors import DataError

_BOOLEAN_VALUES = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int, "integer": int, "long": int, "float": float, "double": float,
    "boolean": lambda text: _BOOLEAN_VALUES[text.strip().lower()],
}  # fmt: skip
_COUNTED_TAGS: dict[LimitName, tuple[bytes, ...]] = {
    "nodes": (b"<node ",),
    "rows": (b"<node ", b"<edge "),
    "columns": (b"<key ", b"<attribute "),
}
_MAX_TAG_LENGTH = 16


def parse_typed_value(name: str, value_type: str, text: str) -> Any:
    """Parse the value of an attribute.

    Args:
        name: The attribute's name, for the error message.
        value_type: Its declared type in lowercase, such as "double".
        text: The value.

    Returns:
        A number or a boolean, or None if `text` is blank; `text` itself for any other type.

    Raises:
        ValueError: If `text` is not of that type.
    """
    if value_type not in _PARSERS:
        return text
    try:
        return _PARSERS[value_type](text) if text.strip() else None
    except ValueError, KeyError:
        raise ValueError(f"{name} has the type {value_type}, but the value {text[:40]!r}") from None


def _check_element_counts(file: InputFile) -> None:
    counts: Counter[str] = Counter()
    with file.open() as content:
        overlap = b""
        while block := content.read(4 * MEGABYTE):
            block = overlap + block
            for limit_name, tags in _COUNTED_TAGS.items():
                counts[limit_name] += sum(block.count(tag) - overlap.count(tag) for tag in tags)
                check_limit(limit_name, counts[limit_name], file.path)
            overlap = block[-_MAX_TAG_LENGTH:]


def _reject_entity(name: str, *_: Any) -> None:
    raise ValueError(f"it declares the XML entity {name[:40]}, and entities are not expanded")


def parse_xml_file(
    file: InputFile,
    file_format: str,
    start_element: Callable[[str, dict[str, str]], None],
    end_element: Callable[[str], None],
    text_pieces: list[str],
) -> None:
    """Parse a file without building a tree.

    Args:
        file: The file.
        file_format: The format's name, for the error message.
        start_element: Receives each start tag's name and XML attributes. It may raise `ValueError`,
            or `KeyError` for a missing attribute.
        end_element: Receives each end tag's name. It may raise `ValueError`.
        text_pieces: Receives the text between the tags.

    Raises:
        DataError: If the file is malformed or too large, or a handler rejects it.
    """
    _check_element_counts(file)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = start_element
    parser.EndElementHandler = end_element
    parser.CharacterDataHandler = text_pieces.append
    parser.EntityDeclHandler = _reject_entity
    try:
        with file.open() as content:
            while block := content.read(MEGABYTE):
                parser.Parse(block)
        parser.Parse(b"", True)
    except DataError:
        raise
    except expat.ExpatError as error:
        raise DataError(f"{file.name} cannot be read as {file_format}: {error}.") from error
    except (ValueError, LookupError) as error:
        cause = f"an element lacks the attribute {error}" if type(error) is KeyError else error
        location = f"{file.name}, line {parser.CurrentLineNumber},"
        raise DataError(f"{location} cannot be read as {file_format}: {cause}.") from error
