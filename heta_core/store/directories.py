"""The paths of the cache and user data directories, from `HETA_HOME` or the platform's defaults."""

import os
from pathlib import Path

import platformdirs

from heta_core.store.owner import get_current_owner

APP_NAME = "heta-lab"
SHARED_ENV_VAR = "HETA_SHARED"
"""The environment variable that enables multi-user mode in the app."""


def get_env_directory(variable: str) -> Path | None:
    """Read a directory from an environment variable.

    Args:
        variable: The variable's name.

    Returns:
        The absolute path with `~` expanded, or `None` if the variable is unset or empty.
    """
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def get_cache_directory() -> Path:
    """Return the cache directory, whose contents can all be recomputed.

    Returns:
        `$HETA_HOME/cache`, or else the platform's cache directory.
    """
    home = get_env_directory("HETA_HOME")
    return home / "cache" if home else platformdirs.user_cache_path(APP_NAME, appauthor=False)


def get_user_directory() -> Path:
    """Return the user data directory, which clearing the cache does not delete.

    Returns:
        `$HETA_HOME`, or else the platform's data directory.
    """
    return get_env_directory("HETA_HOME") or platformdirs.user_data_path(APP_NAME, appauthor=False)


def get_owner_directory() -> Path:
    """Return the directory of the current user's saved attack results, graphs and sweeps.

    Returns:
        The user data directory or, on a shared server, its subdirectory `visitors/<owner>`.
    """
    owner = get_current_owner()
    return get_user_directory() if owner is None else get_user_directory() / "visitors" / owner
