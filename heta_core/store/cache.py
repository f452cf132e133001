"""The result cache, keyed by a digest of every input that a result depends on."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from heta_core.digests import compute_digest
from heta_core.errors import StoreError
from heta_core.memory import call_with_oom_handling
from heta_core.progress import Progress, ignore_progress, send_heartbeat
from heta_core.store import directories, provenance
from heta_core.store.entry import (
    FORMAT_VERSION,
    SUFFIX,
    Entry,
    guard_directory_writes,
    read_entry,
    write_entry,
)
from heta_core.store.eviction import evict_entries_to_fit, get_cache_limit_bytes
from heta_core.store.owner import get_current_owner
from heta_core.store.provenance import (
    Provenance,
    collect_provenance,
    get_torch_release,
    report_provenance,
)
from heta_core.store.scope import MemoryCache, get_call_scope, report_user_code, track_user_code

if TYPE_CHECKING:
    import torch

CACHE_WRITE_HINT = "set HETA_HOME to another directory. `heta cache --clear` empties the cache"
MAX_UNQUEUED_BYTES = 300_000_000

BEFORE_COMPUTE_HOOK: ContextVar[Callable[[], None]] = ContextVar("turn", default=lambda: None)
"""Called on a cache miss, before any lock is acquired. A server blocks here to queue the job."""


def _get_entry_path(namespace: str, key: object) -> Path:
    name = compute_digest(key, provenance.RESULT_VERSION, FORMAT_VERSION, get_torch_release())
    return directories.get_cache_directory() / namespace / (name + SUFFIX)


def make_owner_key(key: object) -> object:
    """Add the current user's id to a cache key, if the server has several users.

    Use it for a key that contains a saved attack result's id, so that the id alone gives no access.

    Args:
        key: JSON values.

    Returns:
        `key` paired with the owner's id, or `key` unchanged if the server is not shared.
    """
    owner = get_current_owner()
    return key if owner is None else [owner, key]


def is_cached(namespace: str, key: object) -> bool:
    """Check whether the disk cache has a readable, up-to-date entry for a key.

    Args:
        namespace: The cache's subdirectory.
        key: JSON values that determine the result.

    Returns:
        Whether `load_or_compute` would return without computing.
    """
    with suppress(StoreError):
        _read_current_entry(_get_entry_path(namespace, key))
        return True
    return False


def find_cached_entry(namespace: str, key: object) -> Entry | None:
    """Read an entry from the disk cache, without computing it on a miss.

    Args:
        namespace: The cache's subdirectory.
        key: JSON values that determine the result.

    Returns:
        The entry, or `None` if it is absent, corrupt or outdated.
    """
    with suppress(StoreError):
        return _read_and_touch_entry(_get_entry_path(namespace, key))
    return None


def write_cached_entry(namespace: str, key: object, entry: Entry) -> None:
    """Add an entry to the disk cache, unless it alone exceeds the cache's size limit.

    Args:
        namespace: The cache's subdirectory.
        key: JSON values that determine the result.
        entry: The entry, with its provenance.

    Raises:
        StoreError: If the cache cannot be written.
    """
    if evict_entries_to_fit(entry.size_bytes, get_cache_limit_bytes()):
        write_entry(_get_entry_path(namespace, key), entry, CACHE_WRITE_HINT)


def load_or_compute(
    namespace: str,
    key: object,
    compute: Callable[[], Entry],
    progress: Progress = ignore_progress,
    skip_queue: bool = False,
    *,
    device: torch.device | str | None = None,
    uses_user_code: bool = False,
    should_store: bool = True,
    check_memory: Callable[[], float] = lambda: 0,
) -> Entry:
    """Return the stored entry for `key`. If it is absent, corrupt or outdated, compute it.

    An entry that user code contributed to, at any depth, stays in memory until the top-level call
    returns, and never reaches the disk.

    Args:
        namespace: The cache's subdirectory.
        key: JSON values that determine the result.
        compute: Computes the entry on a miss.
        progress: Called while another thread or process computes the same entry.
        skip_queue: Whether the computation skips a server's job queue, if it needs at most
            `MAX_UNQUEUED_BYTES`.
        device: The device on which `compute` runs, for the entry's provenance. `None` for work
            that does not use torch, which adds no record of its own.
        uses_user_code: Whether `compute` is known to run user code. Otherwise that is detected.
        should_store: Whether a miss is stored. Without that, it takes no lock either.
        check_memory: Called on a miss, before queueing. It returns the estimated peak memory of
            `compute` in bytes, or raises `OutOfMemory`.

    Returns:
        The entry. Its provenance is also reported to each enclosing `collect_provenance` block.
    """
    send_heartbeat()
    path = _get_entry_path(namespace, key)
    memory_cache = get_call_scope().results
    if (entry := get_memory_entry(memory_cache, str(path))) is not None:
        return entry
    if not uses_user_code:
        with suppress(StoreError):
            return _read_and_touch_entry(path)
    skip_queue &= check_memory() <= MAX_UNQUEUED_BYTES
    if uses_user_code:
        return get_or_compute_memory_entry(memory_cache, str(path), compute, device, skip_queue)
    # An invalid limit must fail before the computation.
    get_cache_limit_bytes()
    if not skip_queue:
        BEFORE_COMPUTE_HOOK.get()()
    if not should_store:
        return compute_entry(compute, device)
    lock = FileLock(path.with_suffix(".lock"))
    while not _try_acquire_lock(lock, path.parent):
        progress(0.0, "Waiting for another job that is computing the same result")
    # Nested computations must not queue behind jobs that wait for this lock.
    token = BEFORE_COMPUTE_HOOK.set(lambda: None)
    try:
        with suppress(StoreError):
            return _read_and_touch_entry(path)
        with track_user_code() as tracker:
            entry = compute_entry(compute, device)
        if tracker.is_used:
            memory_cache.put_entry(str(path), entry)
            # Eviction removes a lock file only with its entry.
            with suppress(OSError):
                path.with_suffix(".lock").unlink()
        else:
            write_cached_entry(namespace, key, entry)
        send_heartbeat()
        return entry
    finally:
        BEFORE_COMPUTE_HOOK.reset(token)
        lock.release()


def get_memory_entry(memory_cache: MemoryCache, name: str) -> Entry | None:
    """Look up an in-memory entry that a user-defined model or attack produced.

    Args:
        memory_cache: A cache of the current `CallScope`.
        name: The entry's key in `memory_cache`.

    Returns:
        The entry, or `None` on a miss. Its provenance is passed to `report_provenance`.
    """
    entry = memory_cache.get_entry(name)
    if entry is not None:
        report_user_code()
        report_provenance(entry.provenance)
    return entry


def get_or_compute_memory_entry(
    memory_cache: MemoryCache,
    name: str,
    compute: Callable[[], Entry],
    device: torch.device | str | None,
    skip_queue: bool = False,
) -> Entry:
    """Return the in-memory entry of a user-defined model or attack, computing it on a miss.

    Args:
        memory_cache: A cache of the current `CallScope`.
        name: The entry's key in `memory_cache`.
        compute, device, skip_queue: As for `load_or_compute`.

    Returns:
        The entry. Its provenance is passed to `report_provenance`.
    """
    if (entry := get_memory_entry(memory_cache, name)) is None:
        report_user_code()
        if not skip_queue:
            BEFORE_COMPUTE_HOOK.get()()
        entry = compute_entry(compute, device)
        memory_cache.put_entry(name, entry)
    return entry


def compute_entry(compute: Callable[[], Entry], device: torch.device | str | None) -> Entry:
    """Call `compute`, bypassing all caches, and record the code version and hardware in its entry.

    Args:
        compute, device: As for `load_or_compute`.

    Returns:
        The entry with its provenance, which is also passed to `report_provenance`.
    """
    with collect_provenance() as records:
        entry = call_with_oom_handling(compute)
        report_provenance(entry.provenance)
        if device is not None:
            report_provenance([Provenance.from_current_process(device)])
    return replace(entry, provenance=frozenset(records))


def _read_current_entry(path: Path) -> Entry:
    """Read a cache entry. Raise `StoreError` if it depends on another revision of an attack."""
    entry = read_entry(path)
    if any(record.has_outdated_attack for record in entry.provenance):
        raise StoreError(f"{path.name} was computed from another revision of an attack.")
    return entry


def _read_and_touch_entry(path: Path) -> Entry:
    """Read a cache entry, call `report_provenance`, and update its mtime for LRU eviction."""
    entry = _read_current_entry(path)
    report_provenance(entry.provenance)
    with suppress(OSError):
        os.utime(path)
    return entry


def _try_acquire_lock(lock: FileLock, directory: Path) -> bool:
    """Try to acquire `lock` with a 0.2 s timeout, and return whether it was acquired."""
    with guard_directory_writes(directory, CACHE_WRITE_HINT), suppress(Timeout):
        lock.acquire(timeout=0.2)
    return lock.is_locked
