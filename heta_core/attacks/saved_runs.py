"""Persistence of attack results (`Run`s), each stored with its graph outside the cache."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from heta_core.attacks.modes import ATTACK_MODES
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import Run
from heta_core.attacks.run_entries import decode_weights, make_run_collection
from heta_core.digests import compute_digest
from heta_core.errors import HetaError
from heta_core.spec import get_registry_entry
from heta_core.store.codecs import decode_graph, encode_graph
from heta_core.store.entry import Entry
from heta_core.store.provenance import report_provenance


@dataclass(frozen=True)
class SavedRun:
    """The metadata of an attack result that `save_run` stored, as listed by `saved_runs`.

    Attributes:
        id: The ID that `open_run` takes.
        name: The display name, which may be empty.
        saved_at: The UTC time of saving, in ISO 8601 format.
        description: The value of `Run.description`.
        pinned: Whether the run is listed first.
        has_generators: Whether it holds HeTa generators that it trained.
        read_error: The error message if the file cannot be read, otherwise `None`.
    """

    id: str
    name: str = ""
    saved_at: str = ""
    description: str = ""
    pinned: bool = False
    has_generators: bool = False
    read_error: str | None = None

    @property
    def title(self) -> str:
        """The display label: `name` or `id`, then `description` or a read error notice."""
        if self.read_error:
            return f"{self.id} (cannot be read)"
        return f"{self.name or self.id}: {self.description}"


def _decode_run(entry: Entry) -> Run:
    spec = get_registry_entry("attack", entry.meta["method"], ATTACKS)(**entry.meta["settings"])
    graph = decode_graph(Entry(entry.meta["graph"], entry.arrays))
    return Run.from_entry(graph, spec, entry)


def _summarize_run(run_id: str, entry: Entry) -> SavedRun:
    meta = entry.meta
    description = meta["description"]
    # Release 0.1.0 stored descriptions without the attack mode. The stored text remains if the run
    # cannot be decoded, as when its attack is not registered.
    if not any(f": {mode};" in description for mode in ATTACK_MODES):
        with suppress(HetaError):
            description = _decode_run(entry).description
    has_weights = bool(decode_weights(entry))
    return SavedRun(
        run_id,
        meta["name"],
        meta["saved_at"],
        description,
        pinned=meta.get("pinned", False),
        has_generators=has_weights and meta["settings"].get("generators") is None,
    )


SAVED_RUNS = make_run_collection(
    _summarize_run, lambda run_id, message: SavedRun(run_id, read_error=message)
)


@SAVED_RUNS.hold_lock()
def save_run(run: Run, name: str = "") -> str:
    """Save an attack result, with its graph, outside the cache.

    An existing file is replaced only by the same run under the same name.

    Args:
        run: The run to save.
        name: An optional display name.

    Returns:
        The ID of the saved run.

    Raises:
        StoreError: If the file cannot be written.
    """
    run_id = compute_digest(run.digest, name)[:12]
    # A renamed run keeps its ID, so rehash while the ID belongs to a run with another name.
    while (
        (existing_run := SAVED_RUNS.find_summary(run_id))
        and existing_run.name != name
        and not existing_run.read_error
    ):
        run_id = compute_digest(run_id)[:12]
    graph_entry = encode_graph(run.graph)
    run_entry = run.to_entry()
    meta = {
        "name": name,
        "pinned": existing_run is not None and existing_run.pinned,
        "saved_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "description": run.description,
        "method": run.spec.method,
        "settings": run.spec.model_dump(),
    }
    meta |= run_entry.meta | {"graph": graph_entry.meta}
    SAVED_RUNS.write_entry(
        run_id, Entry(meta, graph_entry.arrays | run_entry.arrays, run.provenance)
    )
    return run_id


def open_run(run_id: str) -> Run:
    """Load an attack result that `save_run` stored.

    Args:
        run_id: The ID that `save_run` returned.

    Returns:
        The run, on its stored graph.

    Raises:
        SettingError: If no saved run has this ID, or its attack is not registered.
        StoreError: If the file cannot be read.
    """
    entry = SAVED_RUNS.read_entry(run_id)
    run = _decode_run(entry)
    report_provenance(entry.provenance)
    return run


def rename_run(run_id: str, name: str) -> None:
    """Change the display name of a saved attack result. Its ID is unchanged.

    Args:
        run_id: The ID that `save_run` returned.
        name: The new name.

    Raises:
        SettingError: If no saved run has this ID.
        StoreError: If the file cannot be read or written.
    """
    _update_metadata(run_id, name=name)


def pin_run(run_id: str, pinned: bool = True) -> None:
    """Pin or unpin a saved attack result. Pinned ones are listed first, and the app compares them.

    Args:
        run_id: The ID that `save_run` returned.
        pinned: `False` unpins the run.

    Raises:
        SettingError: If no saved run has this ID.
        StoreError: If the file cannot be read or written.
    """
    _update_metadata(run_id, pinned=pinned)


@SAVED_RUNS.hold_lock()
def _update_metadata(run_id: str, **changes: object) -> None:
    entry = SAVED_RUNS.read_entry(run_id)
    SAVED_RUNS.write_entry(run_id, replace(entry, meta=entry.meta | changes))


@SAVED_RUNS.hold_lock()
def delete_run(run_id: str) -> None:
    """Delete the file of an attack result that `save_run` stored.

    Args:
        run_id: The ID that `save_run` returned.

    Raises:
        SettingError: If no saved run has this ID.
    """
    SAVED_RUNS.delete_entry(run_id)


def saved_runs() -> list[SavedRun]:
    """List the saved attack results, including those whose files cannot be read.

    Returns:
        Their metadata: pinned runs first, and the newest first within each group.
    """
    summaries = SAVED_RUNS.list_summaries().values()
    return sorted(summaries, key=lambda saved: (saved.pinned, saved.saved_at), reverse=True)
