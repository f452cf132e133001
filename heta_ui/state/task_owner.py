"""Resolution of a background task's owner on a multi-user server: a user id, or None if shared."""

from collections.abc import Iterator
from typing import Any

from heta_core.data.catalog import CATALOG
from heta_core.spec import Spec
from heta_core.store.directories import get_owner_directory
from heta_core.store.entry import SUFFIX
from heta_ui.state.user_identity import get_browser_user_id, use_current_user_files


def _iter_strings(value: Any) -> Iterator[str]:
    """Yield the strings in a JSON value, excluding object keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def resolve_task_owner(graph_name: str, spec: Spec | None = None) -> str | None:
    """Determine whether a task is private to the current user or shared, from its inputs.

    Any setting may refer to a saved file, including a plugin's. A reference that is not detected
    leaves the task shared, so that reading the file fails.

    Args:
        graph_name: The sidebar's graph.
        spec: The attack, study or view that the task computes, if any.

    Returns:
        The current user's id if the graph is not in the catalog, or if a setting of `spec` equals
        the id of one of that user's saved runs, graphs or sweeps. Otherwise None, as always on a
        single-user server.
    """
    visitor_id = get_browser_user_id()
    if visitor_id is None or graph_name not in CATALOG:
        return visitor_id
    if spec is None:
        return None
    with use_current_user_files():
        file_ids = {path.stem for path in get_owner_directory().glob(f"*/*{SUFFIX}")}
    return None if file_ids.isdisjoint(_iter_strings(spec.model_dump(mode="json"))) else visitor_id
