"""LRU eviction from the disk cache, and removal of stale temporary files."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from heta_core.spec import Spec
from heta_core.store.directories import get_cache_directory, get_user_directory
from heta_core.store.entry import SUFFIX, TEMPORARY_NAME_FORMAT, guard_directory_writes

CACHE_LIMIT_ENV_VAR = "HETA_CACHE_GB"
# A process rescans the cache after it has written this fraction of the limit.
RESCAN_FRACTION = 0.02
# One file system block, which even the smallest file occupies.
MIN_FILE_BYTES = 4096
# No write takes this long, so an older temporary file was left by a killed process.
STALE_FILE_SECONDS = 24 * 3600

_bytes_since_scan: dict[Path, int] = {}


class CacheLimit(Spec):
    """The disk cache's size limit in gigabytes, validated from `HETA_CACHE_GB`."""

    gigabytes: float = Field(default=10, gt=0, title=CACHE_LIMIT_ENV_VAR)


def get_cache_limit_bytes() -> int:
    """Read the cache's size limit from `HETA_CACHE_GB`.

    Returns:
        The limit in bytes. Default: 10 GB.

    Raises:
        SettingError: If the variable is not a positive, finite number.
    """
    value: Any = os.environ.get(CACHE_LIMIT_ENV_VAR)
    return int((CacheLimit(gigabytes=value) if value else CacheLimit()).gigabytes * 1e9)


def _stat_files(directory: Path, pattern: str) -> dict[Path, os.stat_result]:
    stats = {}
    for path in directory.glob(pattern):
        # Another process may be evicting concurrently.
        with suppress(FileNotFoundError):
            stats[path] = path.stat()
    return stats


def list_cache_entries() -> dict[Path, int]:
    """List the files of the disk cache.

    Returns:
        The size in bytes of each entry's file, most recently used first.
    """
    files = _stat_files(get_cache_directory(), f"*/{'[0-9a-f]' * 32}{SUFFIX}")
    paths_by_recency = sorted(files, key=lambda path: -files[path].st_mtime_ns)
    return {path: max(files[path].st_size, MIN_FILE_BYTES) for path in paths_by_recency}


def evict_entries(max_bytes: int) -> int:
    """Delete the least recently used cache files, and any stale temporary files.

    Args:
        max_bytes: The total size of the entries that may remain.

    Returns:
        The number of bytes freed by deleting entries.

    Raises:
        StoreError: If the cache directory cannot be created or modified.
    """
    total_bytes = freed_bytes = 0
    with guard_directory_writes(get_cache_directory()):
        for path, size in list_cache_entries().items():
            total_bytes += size
            # Windows raises PermissionError for a file that is open.
            if total_bytes > max_bytes:
                with suppress(FileNotFoundError, PermissionError):
                    path.unlink()
                    freed_bytes += size
                    path.with_suffix(".lock").unlink()
        _remove_stale_temporary_files()
    return freed_bytes


def _remove_stale_temporary_files() -> None:
    name = TEMPORARY_NAME_FORMAT.format("[0-9a-f]" * 32)
    locations = (
        (get_cache_directory(), "*"),
        (get_user_directory(), "*"),
        (get_user_directory(), "visitors/*/*"),
    )
    for directory, subdirectory_pattern in locations:
        for path, stat in _stat_files(directory, f"{subdirectory_pattern}/{name}").items():
            if time.time() - stat.st_mtime > STALE_FILE_SECONDS:
                with suppress(OSError):
                    path.unlink()


def evict_entries_to_fit(entry_bytes: int, max_bytes: int) -> bool:
    """Evict least recently used cache entries so that a new entry fits within `max_bytes`.

    Args:
        entry_bytes: The size of the new entry.
        max_bytes: The cache's size limit.

    Returns:
        Whether to write the entry. False if it alone exceeds `max_bytes`.
    """
    directory = get_cache_directory()
    entry_bytes = max(entry_bytes, MIN_FILE_BYTES)
    if entry_bytes > max_bytes:
        return False
    _bytes_since_scan[directory] = _bytes_since_scan.get(directory, max_bytes) + entry_bytes
    if _bytes_since_scan[directory] > RESCAN_FRACTION * max_bytes:
        _bytes_since_scan[directory] = 0
        evict_entries(int((1 - RESCAN_FRACTION) * max_bytes) - entry_bytes)
    return True
