"""The current owner (user id), which separates users' saved files on a multi-user server."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ANONYMOUS_OWNER = "nobody"
"""The owner id of computations that all users share. It has no saved files, and cannot save any."""

_OWNER: ContextVar[str | None] = ContextVar("owner", default=None)
_MULTI_USER_MODE = threading.Event()


def set_multi_user_mode(enabled: bool) -> None:
    """Set whether this process serves several users.

    In multi-user mode, code outside any `use_owner` block runs as `ANONYMOUS_OWNER`. A thread or
    callback that omits the block therefore has access to no user's files, nor to the operator's.

    Args:
        enabled: Whether the process is a shared server. It is off until this is called.
    """
    if enabled:
        _MULTI_USER_MODE.set()
    else:
        _MULTI_USER_MODE.clear()


def is_multi_user_mode() -> bool:
    """Check whether this process serves several users.

    Returns:
        The last value passed to `set_multi_user_mode`, or False if there is none.
    """
    return _MULTI_USER_MODE.is_set()


@contextmanager
def use_owner(owner_id: str | None) -> Iterator[None]:
    """Select whose saved files the `with` block, or a decorated function, can access.

    Args:
        owner_id: The name of the owner's directory. `None` selects the default: the user data
            directory or, in multi-user mode, `ANONYMOUS_OWNER`.

    Raises:
        ValueError: If `owner_id` is not made of ASCII letters, digits, hyphens and underscores.
    """
    if owner_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]+", owner_id):
        raise ValueError(
            "owner_id must consist of ASCII letters, digits, hyphens and underscores, "
            f"got {owner_id!r}."
        )
    token = _OWNER.set(owner_id)
    try:
        yield
    finally:
        _OWNER.reset(token)


def get_current_owner() -> str | None:
    """Return the id of the user whose saved files the current context may access.

    Returns:
        The id of the innermost `use_owner` block. Without one, `ANONYMOUS_OWNER` in multi-user
        mode, and otherwise `None`.
    """
    owner_id = _OWNER.get()
    if owner_id is None and _MULTI_USER_MODE.is_set():
        return ANONYMOUS_OWNER
    return owner_id
