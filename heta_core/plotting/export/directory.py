"""Writing of exported files, with numeric suffixes to resolve file name conflicts."""

import json
import logging
from collections.abc import Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from heta_core.store.entry import guard_directory_writes, write_file_atomically

WRITE_ERROR_REMEDY = "choose another folder"


class LabeledContent(Protocol):
    """A callable that returns the bytes of a file, given its file name stem as `label`.

    A LaTeX table uses the stem as its label, so its content depends on the final file name.
    """

    def __call__(self, *, label: str) -> bytes: ...


FileContent = bytes | LabeledContent

logger = logging.getLogger(__name__)


def write_export(
    directory: str | PathLike[str], files: Mapping[str, FileContent], overwrite: bool = False
) -> list[Path]:
    """Write a group of exported files to a directory, adding a suffix on a name conflict.

    If a file with different content has any of the names, all names get the first suffix (-2, -3,
    ...) without a conflict. Repeating an export returns the same paths and adds no file.

    Args:
        directory: The output directory. It is created if needed.
        files: The content of each file, by file name.
        overwrite: Whether to replace files with other content instead of adding a suffix.

    Returns:
        The path of each file, in the order of `files`.

    Raises:
        StoreError: If the directory is not writable.
    """
    directory = Path(directory).expanduser()
    with guard_directory_writes(directory, WRITE_ERROR_REMEDY):
        for attempt in count(1):
            suffix = f"-{attempt}" if attempt > 1 else ""
            contents = {}
            for name, content in files.items():
                path = directory / Path(name).with_stem(Path(name).stem + suffix)
                contents[path] = content if isinstance(content, bytes) else content(label=path.stem)
            if overwrite:
                _write_files(contents)
                break
            if _write_files_unless_conflicting(contents):
                break
    if suffix:
        logger.warning(
            "%s holds different files with these names, so the new names end in %s.",
            directory,
            suffix,
        )
    return list(contents)


def has_json_fields(path: Path, fields: Mapping[str, Any]) -> bool:
    """Check whether an exported JSON file has the given top-level values.

    Args:
        path: Path of the JSON file.
        fields: JSON-serializable values, by key.

    Returns:
        False if a value differs, or if the file is missing or is not a JSON object.
    """
    try:
        stored = json.loads(path.read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(stored, dict) and json.loads(json.dumps(fields)).items() <= stored.items()


def _write_files(contents: Mapping[Path, bytes]) -> None:
    for path, content in contents.items():
        with write_file_atomically(path, WRITE_ERROR_REMEDY) as temporary_path:
            temporary_path.write_bytes(content)


def _has_equal_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _write_files_unless_conflicting(contents: Mapping[Path, bytes]) -> bool:
    """Write the missing files, or none and return False if a path has different content."""
    created: dict[Path, bytes] = {}
    is_written = False
    try:
        for path, content in contents.items():
            try:
                # Exclusive creation reserves the name against a concurrent export.
                path.touch(exist_ok=False)
                created[path] = content
            except FileExistsError:
                if not _has_equal_content(path, content):
                    return False
        _write_files(created)
        is_written = True
    finally:
        if not is_written:
            for path in created:
                path.unlink(missing_ok=True)
    return True
