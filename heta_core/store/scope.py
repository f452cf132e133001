"""In-memory caching of results of user-defined models and attacks, for one public API call.

A user's model or attack can read globals, command-line arguments, imports and files, none of which
a cache key covers. No result that it contributes to is written to the disk cache.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from heta_core.store.entry import Entry

MAX_MEMORY_CACHE_BYTES = 500_000_000


class MemoryCache:
    """A thread-safe in-memory LRU cache of `Entry` objects, limited to `max_bytes`."""

    def __init__(self, max_bytes: int = MAX_MEMORY_CACHE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, tuple[Entry, int]] = OrderedDict()

    def get_entry(self, name: str) -> Entry | None:
        """Look up a cache entry by name, and mark it as the most recently used.

        Args:
            name: The entry's key.

        Returns:
            The entry, or `None` on a miss.
        """
        with self._lock:
            if name not in self._entries:
                return None
            self._entries.move_to_end(name)
            return self._entries[name][0]

    def put_entry(self, name: str, entry: Entry) -> None:
        """Add a cache entry, and evict least recently used entries until within `max_bytes`.

        Args:
            name: The entry's key.
            entry: The entry to store.
        """
        with self._lock:
            self._entries[name] = entry, entry.size_bytes
            total_bytes = sum(size for _, size in self._entries.values())
            while total_bytes > self._max_bytes and len(self._entries) > 1:
                total_bytes -= self._entries.popitem(last=False)[1][1]


@dataclass(frozen=True)
class CallScope:
    """The in-memory caches for results of user-defined models and attacks in one API call.

    Attributes:
        results: Entries that are valid until the call returns.
        fingerprinted: Entries whose key holds a fresh fingerprint of the code's behavior. The app
            shares one such cache among its jobs.
        defended_models: Models with a user-defined defence, which holds arbitrary objects and so
            has no `Entry`. They are valid until the call returns.
    """

    results: MemoryCache = field(default_factory=MemoryCache)
    fingerprinted: MemoryCache = field(default_factory=MemoryCache)
    defended_models: dict[str, Any] = field(default_factory=dict)


@dataclass
class UserCodeTracker:
    """A record of whether a `with` block depends on a user-defined model or attack.

    Attributes:
        is_used: Whether user code ran, or one of its results was read.
    """

    is_used: bool = False


_SCOPE: ContextVar[CallScope | None] = ContextVar("scope", default=None)
_TRACKERS: ContextVar[tuple[UserCodeTracker, ...]] = ContextVar("trackers", default=())


def get_call_scope() -> CallScope:
    """Return the active `CallScope`, or a new empty one if none is active."""
    return _SCOPE.get() or CallScope()


@contextmanager
def enter_call_scope(scope: CallScope | None = None) -> Iterator[None]:
    """Activate a `CallScope`, which caches results of user-defined code within the block.

    Args:
        scope: The scope to use. Default: the enclosing one, or else a new one.
    """
    token = _SCOPE.set(scope or get_call_scope())
    try:
        yield
    finally:
        _SCOPE.reset(token)


def wrap_in_call_scope[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Wrap a function so that it runs in the active `CallScope`, or else in a new one.

    Args:
        function: A public function.

    Returns:
        A wrapper with the same signature.
    """

    @wraps(function)
    def call_in_scope(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with enter_call_scope():
            return function(*args, **kwargs)

    return call_in_scope


@contextmanager
def track_user_code() -> Iterator[UserCodeTracker]:
    """Detect whether the `with` block depends on a user-defined model or attack.

    Yields:
        The tracker. Enclosing trackers are notified too.
    """
    tracker = UserCodeTracker()
    token = _TRACKERS.set((*_TRACKERS.get(), tracker))
    try:
        yield tracker
    finally:
        _TRACKERS.reset(token)


def report_user_code() -> None:
    """Mark every enclosing `track_user_code` block as dependent on user code."""
    for tracker in _TRACKERS.get():
        tracker.is_used = True
