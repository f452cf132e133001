"""The relative paths of uploaded files, and their layout in a temporary directory."""

import io
import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from heta_core.data.archives import (
    SKIPPED_PREFIXES,
    TAR_SUFFIXES,
    check_unpacked_size,
    get_archive_stem,
    open_archive,
)
from heta_core.data.plan.model import PLAN_FILE_NAME
from heta_core.errors import DataError, HetaError

DEFAULT_NAME = "upload"
# A browser numbers repeated downloads: "heta-plan (1).json".
_PLAN_NAME_PATTERN = re.compile(r"heta-plan[ -]?\(?\d+\)?\.json")

_Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Upload:
    """The content of an uploaded file, with a random id that stands for it in task keys."""

    content: bytes = field(repr=False, compare=False)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


Uploads = Mapping[PurePosixPath, Upload]
"""Uploaded files by relative path, which starts with the directory's name if one was uploaded."""


def sanitize_path(name: str) -> PurePosixPath | None:
    """Convert a file name from the browser to a path that stays inside any parent directory.

    Args:
        name: The file's name or relative path.

    Returns:
        The relative path, or None for a hidden file, which no reader would open.
    """
    parts = re.split(r"[/\\]", re.sub(r"[:\x00-\x1f]", "_", name))
    parts = [part for part in parts if part.strip(". ")]
    if not parts or any(part.startswith(SKIPPED_PREFIXES) for part in parts):
        return None
    return PurePosixPath(*parts)


def merge_uploads(present: Uploads, files: Iterable[tuple[str, bytes]]) -> Uploads:
    """Add files to the uploads. A file replaces an earlier upload that has its path.

    Args:
        present: The earlier uploads.
        files: The name and content of each file.

    Returns:
        All uploads, without hidden files.

    Raises:
        DataError: If two of `files` have the same path, or all uploads exceed a size limit.
    """
    added = [(path, Upload(content)) for name, content in files if (path := sanitize_path(name))]
    for path, count in Counter(path for path, _ in added).items():
        if count > 1:
            raise DataError(
                f"{count} of the files are called {path}. Select their directory with Upload "
                "directories, which keeps their paths."
            )
    uploads = {**present, **dict(added)}
    check_unpacked_size("The upload", (len(upload.content) for upload in uploads.values()))
    return uploads


def _find_top_directory(paths: Iterable[PurePosixPath]) -> str:
    """Return the name of the directory that contains all `paths`, or "" if there is none."""
    names = {path.parts[0] if len(path.parts) > 1 else "" for path in paths}
    return names.pop() if len(names) == 1 else ""


def _write_file(destination: Path, open_content: _Opener) -> Path:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with open_content() as content, destination.open("wb") as output:
            shutil.copyfileobj(content, output)
    except OSError as error:
        raise DataError(
            f"{destination.name[:100]} cannot be stored: {error.strerror or error}."
        ) from None
    return destination


def _write_uploads(uploads: Uploads, directory: Path, stack: ExitStack) -> Path:
    """Write the uploads below `directory`, and return the path to read."""
    openers: dict[PurePosixPath, _Opener] = {
        path: partial(io.BytesIO, upload.content) for path, upload in uploads.items()
    }
    single_paths = [path for path in uploads if len(path.parts) == 1]
    if len(single_paths) == len(uploads) == 1:
        return _write_file(directory / single_paths[0], openers[single_paths[0]])
    archive_paths = [
        path for path in single_paths if path.name.lower().endswith((".zip", *TAR_SUFFIXES))
    ]
    members = {path: opener for path, opener in openers.items() if len(path.parts) > 1}
    sizes = [len(upload.content) for path, upload in uploads.items() if path not in archive_paths]
    for path in archive_paths:
        files = stack.enter_context(open_archive(_write_file(directory / path, openers.pop(path))))
        sizes += [file.stored_size for file in files]
        check_unpacked_size("The upload", sizes)
        for file in files:
            if (member_path := sanitize_path(str(file.path))) in members:
                raise DataError(f"{file.path} is both in {path} and in another upload. Remove one.")
            if member_path:
                members[member_path] = file.open_stored
    top_directory = _find_top_directory(members)
    for path in single_paths:
        if path in openers:
            name = PLAN_FILE_NAME if _PLAN_NAME_PATTERN.fullmatch(path.name) else path.name
            members[PurePosixPath(top_directory, name)] = openers[path]
    # Table names can contain paths, so the root must be the one that `heta add` would have.
    if archive_paths:
        root = source_path = directory / get_archive_stem(archive_paths[0])
    else:
        source_path = directory / (top_directory or DEFAULT_NAME)
        root = directory if top_directory else source_path
    for path, opener in members.items():
        _write_file(root / path, opener)
    return source_path


@contextmanager
def write_temporary_files(uploads: Uploads) -> Iterator[Path]:
    """Write uploads to a temporary directory that exists for the duration of the `with` block.

    An archive among several uploads is unpacked. Single files join an uploaded directory or
    archive, and replace its files of the same name. The temporary directory's path is removed
    from the message of a `HetaError`.

    Args:
        uploads: At least one file.

    Yields:
        The file's path if there is one single file, otherwise a directory's path.

    Raises:
        DataError: If an archive is corrupt or too large, or a file cannot be written.
    """
    with tempfile.TemporaryDirectory() as directory:
        try:
            with ExitStack() as stack:
                path = _write_uploads(uploads, Path(directory), stack)
            yield path
        except HetaError as error:
            error.args = (str(error).replace(directory + os.sep, ""),)
            raise
