"""The storage format: a safetensors file with JSON metadata and a checksum in its header."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from heta_core.digests import compute_digest
from heta_core.errors import StoreError
from heta_core.store.provenance import Provenance, decode_provenance, encode_provenance

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
TEMPORARY_NAME_FORMAT = ".{}.part"
PROVENANCE_KEY = "__provenance__"
# safetensors limits a header to 100 MB and escapes its text again, so longer JSON is an array.
MAX_HEADER_META_LENGTH = 2**25
META_ARRAY_KEY = "__meta__"
DEFAULT_WRITE_HINT = "set HETA_HOME to another directory"


@dataclass(frozen=True)
class Entry:
    """The metadata and arrays of one cache file or user-saved file.

    Attributes:
        meta: JSON-serializable metadata.
        arrays: NumPy arrays by name.
        provenance: The code version, date and hardware that computed it and each of its inputs.
    """

    meta: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    provenance: frozenset[Provenance] = frozenset()

    @property
    def size_bytes(self) -> int:
        """The approximate file size in bytes."""
        return len(json.dumps(self.meta)) + sum(array.nbytes for array in self.arrays.values())


def _compute_checksum(meta: str, arrays: dict[str, np.ndarray]) -> str:
    names = sorted(arrays)
    return compute_digest(meta, names, *(arrays[name] for name in names))


@contextmanager
def guard_directory_writes(directory: Path, hint: str = DEFAULT_WRITE_HINT) -> Iterator[None]:
    """Create a directory, and convert an `OSError` in the block to a `StoreError`.

    Args:
        directory: The directory that the block writes to.
        hint: An alternative fix, appended to the error message after "or".

    Raises:
        StoreError: If the directory cannot be created or written to.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space there" if is_full else "Make it a writable directory"
        raise StoreError(
            f"Cannot write to {directory}: {error.strerror}. {remedy}, or {hint}."
        ) from error


@contextmanager
def write_file_atomically(path: Path, hint: str = DEFAULT_WRITE_HINT) -> Iterator[Path]:
    """Write a file atomically, through a temporary file in the same directory.

    Args:
        path: The destination. It is replaced only if the block succeeds.
        hint: An alternative fix for the error message.

    Yields:
        The temporary path to write to.

    Raises:
        StoreError: If the file cannot be written.
    """
    temporary_path = path.with_name(TEMPORARY_NAME_FORMAT.format(uuid.uuid4().hex))
    with guard_directory_writes(path.parent, hint):
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_entry(path: Path, entry: Entry, hint: str = DEFAULT_WRITE_HINT) -> None:
    """Write `entry` to the safetensors file `path` atomically, and flush it to disk.

    Args:
        path: The destination.
        entry: The entry to write.
        hint: An alternative fix for the error message.

    Raises:
        StoreError: If the file cannot be written.
    """
    provenance = {PROVENANCE_KEY: encode_provenance(entry.provenance)} if entry.provenance else {}
    meta = json.dumps(entry.meta | provenance)
    arrays = {name: np.asarray(array, order="C") for name, array in entry.arrays.items()}
    if len(meta) > MAX_HEADER_META_LENGTH:
        arrays[META_ARRAY_KEY] = np.frombuffer(meta.encode(), np.uint8)
        meta = ""
    header = {
        "format": str(FORMAT_VERSION),
        "meta": meta,
        "checksum": _compute_checksum(meta, arrays),
    }
    with write_file_atomically(path, hint) as temporary_path, temporary_path.open("wb") as file:
        file.write(save(arrays, header))
        file.flush()
        os.fsync(file.fileno())


def read_entry(path: Path) -> Entry:
    """Read an `Entry` from a safetensors file, and verify its checksum.

    Args:
        path: A file that `write_entry` wrote.

    Returns:
        The entry.

    Raises:
        StoreError: If the file is missing or corrupt, or has another format version.
    """
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise StoreError(f"{path} is missing or damaged ({error}).") from error
    if header.get("format") != str(FORMAT_VERSION):
        raise StoreError(
            f"{path} has format version {header.get('format')}, and this release of HeTa Lab "
            f"reads version {FORMAT_VERSION}. Upgrade HeTa Lab to open it."
        )
    if header.get("checksum") != _compute_checksum(header.get("meta", ""), arrays):
        raise StoreError(f"{path} is damaged: its checksum does not match.")
    meta = json.loads(header["meta"] or arrays.pop(META_ARRAY_KEY).tobytes())
    provenance = decode_provenance(meta.pop(PROVENANCE_KEY, ()))
    return Entry(meta, arrays, provenance)
