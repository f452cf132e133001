"""Uniform access to the files in a directory, a zip archive or a tar archive."""

import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from heta_core.data.input_file import DECOMPRESSION_ERRORS, DECOMPRESSORS, InputFile
from heta_core.data.limits import check_limit
from heta_core.errors import DataError

PICKLE_SUFFIXES = {".pt", ".pth", ".pkl", ".pickle", ".gpickle", ".joblib", ".bin"}
TAR_SUFFIXES = (".tar", ".tgz", *(f".tar{suffix}" for suffix in DECOMPRESSORS))
# These formats are zip archives internally, but are read as single files.
ZIP_CONTAINER_SUFFIXES = {".xlsx", ".npz", *PICKLE_SUFFIXES}
# Hidden files, macOS resource forks and Office lock files.
SKIPPED_PREFIXES = (".", "__MACOSX", "~$")

_Member = tuple[PurePosixPath, int, Callable[[], IO[bytes]]]
"""The path, stored size and opener of a file."""


def get_archive_stem(path: PurePath) -> str:
    """Return a file name without its suffix, treating one such as ".tar.gz" as a single suffix.

    Args:
        path: Path of the file.

    Returns:
        The stem: "graph" for graph.zip, graph.tar.gz and graph.graphml.gz.
    """
    return PurePath(path.stem).stem if path.suffix.lower() in DECOMPRESSORS else path.stem


def check_unpacked_size(name: object, sizes: Iterable[int]) -> None:
    """Check an archive against the size limits, stopping at the first member that exceeds one.

    Args:
        name: The archive's name or path, for the error message.
        sizes: The uncompressed size of each member, in bytes.

    Raises:
        DataError: If the members are too many, or their total size is too large.
    """
    total_size = 0
    for file_count, size in enumerate(sizes, 1):
        total_size += size
        check_limit("unpacked_bytes", total_size, name)
        check_limit("files", file_count, name)


def _make_disk_member(path: Path, relative_path: PurePosixPath) -> _Member:
    return relative_path, path.stat().st_size, lambda: path.open("rb")


def _walk_directory(directory: Path, prefix: PurePosixPath) -> Iterator[_Member]:
    for entry in directory.iterdir():
        if entry.name.startswith(SKIPPED_PREFIXES):
            continue
        if entry.is_dir():
            yield from _walk_directory(entry, prefix / entry.name)
        else:
            yield _make_disk_member(entry, prefix / entry.name)


def _list_directory(directory: Path, name: str) -> list[_Member]:
    members = []

    def iter_sizes() -> Iterator[int]:
        for member in _walk_directory(directory, PurePosixPath()):
            members.append(member)
            yield member[1]

    check_unpacked_size(name, iter_sizes())
    return members


def _list_tar_archive(path: Path, stack: ExitStack) -> list[_Member]:
    """Extract a tar archive, which has no random access, to a temporary directory."""
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    with tarfile.open(path) as archive:

        def iter_sizes() -> Iterator[int]:
            for member in archive:
                # The header is checked before the member is decompressed.
                yield member.size
                if member.isfile():
                    archive.extract(member, directory, set_attrs=False, filter="data")

        check_unpacked_size(path.name, iter_sizes())
    return _list_directory(Path(directory), path.name)


def _list_zip_archive(path: Path, stack: ExitStack) -> list[_Member]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    check_unpacked_size(path.name, (member.file_size for member in archive.infolist()))
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DataError(f"{path} has a password. Unzip it first.")
    members: dict[PurePosixPath, _Member] = {}
    for member in archive.infolist():
        # Old versions of PowerShell's Compress-Archive write backslashes.
        name = member.filename.replace("\\", "/")
        member_path = PurePosixPath(name.lstrip("/"))
        is_skipped = any(part.startswith(SKIPPED_PREFIXES) for part in member_path.parts)
        if not (is_skipped or name.endswith("/")):
            members[member_path] = member_path, member.file_size, partial(archive.open, member)
    return list(members.values())


def _list_members(path: Path, suffix: str, stack: ExitStack) -> list[_Member]:
    if path.is_dir():
        members = _list_directory(path, path.name)
        is_archive = len(members) == 1 and (
            members[0][0].name.lower().endswith((".zip", *TAR_SUFFIXES))
        )
        return _list_members(path / members[0][0], "", stack) if is_archive else members
    if path.name.lower().endswith(TAR_SUFFIXES):
        return _list_tar_archive(path, stack)
    suffix = suffix or path.suffix.lower()
    if suffix == ".zip" or (suffix not in ZIP_CONTAINER_SUFFIXES and zipfile.is_zipfile(path)):
        return _list_zip_archive(path, stack)
    return [_make_disk_member(path, PurePosixPath(path.name))]


@contextmanager
def open_archive(path: Path, suffix: str = "") -> Iterator[list[InputFile]]:
    """Open a directory, zip archive or tar archive as a list of files.

    Args:
        path: The directory or archive. A directory whose only file is an archive stands for that
            archive, and any other file for an archive of itself.
        suffix: Overrides the suffix of `path` for zip detection, as for a temporary download.

    Yields:
        The files at any depth, sorted by path. They are valid until the context exits.

    Raises:
        DataError: If the archive is unreadable, corrupt, encrypted or too large.
    """
    try:
        with ExitStack() as stack:
            members = sorted(_list_members(path, suffix, stack), key=lambda item: item[0].parts)
            sizes = {member_path: size for member_path, size, _ in members}
            yield [InputFile(*member, sizes) for member in members]
    except NotImplementedError as error:
        raise DataError(f"{path} cannot be unpacked here ({error}). Unzip it first.") from error
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}.") from error
    except (tarfile.TarError, *DECOMPRESSION_ERRORS) as error:
        raise DataError(f"{path} is not an intact archive ({error}).") from error
