"""Persistence of sweep results, in one file per grid outside the cache."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

import pandas as pd

from heta_core.digests import compute_digest
from heta_core.errors import SettingError, StoreError
from heta_core.evaluation.flags import Flag
from heta_core.evaluation.limitations import list_score_warnings
from heta_core.presentation.notebook import format_report_html
from heta_core.presentation.report import Report
from heta_core.slugs import make_slug
from heta_core.store.collection import SavedCollection
from heta_core.store.entry import Entry
from heta_core.store.provenance import Provenance, decode_provenance, encode_provenance
from heta_core.sweeps.report import build_sweep_report
from heta_core.sweeps.trial import RowRecords

OUTDATED_NOTICE = (
    "Outdated: these scores are from a release of HeTa Lab that computed other numbers. Run the "
    "sweep again."
)


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """The score rows and error messages of a parameter sweep's finished and failed trials.

    Attributes:
        name: The grid's name.
        cells: Each trial's key and variant name, in the grid's order.
        rows: The rows of each finished trial, by key.
        failures: An error message for each failed trial.
        provenance: The provenance of each finished trial, by key.
        revision: Distinguishes results of one grid with user code, whose inputs no key covers.
    """

    name: str
    cells: list[tuple[str, str]]
    rows: dict[str, RowRecords]
    failures: list[str] = field(default_factory=list)
    provenance: dict[str, frozenset[Provenance]] = field(default_factory=dict)
    revision: str = ""

    def __repr__(self) -> str:
        return f"<{'Partial sweep' if self.is_partial else 'Sweep'} {self.title}>"

    def _repr_html_(self) -> str:
        return format_report_html(self.build_report())

    def build_report(self, metric: str = "micro_f1") -> Report:
        """Build the summary, charts and table of the finished trials.

        Args:
            metric: "micro_f1" or "macro_f1".

        Returns:
            The report that `heta.view("sweep", ...)` returns.
        """
        return build_sweep_report(self.title, self.table, metric, self.flags, self.is_partial)

    @cached_property
    def id(self) -> str:
        """The identifier for `open_sweep`: the name's slug and a digest of the trials."""
        digest_inputs: list[object] = [self.name, self.cells]
        if self.revision:
            digest_inputs.append(self.revision)
        return f"{_make_id_prefix(self.name)}-{compute_digest(*digest_inputs)[:8]}"

    @property
    def num_finished_trials(self) -> int:
        """The number of trials (grid points) that have an entry in `rows`."""
        return sum(key in self.rows for key, _ in self.cells)

    @property
    def is_partial(self) -> bool:
        """Whether any trial has no entry in `rows`, because it failed or is pending."""
        return self.num_finished_trials < len(self.cells)

    @property
    def is_outdated(self) -> bool:
        """Whether a trial's `RESULT_VERSION` is unrecorded or differs from the current one."""
        provenances = [self.provenance.get(key) for key in self.rows]
        return any(
            not records or any(record.is_outdated for record in records) for records in provenances
        )

    @property
    def title(self) -> str:
        """The display title: `name`, `num_finished_trials`, and "(outdated)" if `is_outdated`."""
        title = f"{self.name}: {self.num_finished_trials:,} of {len(self.cells):,} runs"
        return f"{title} (outdated)" if self.is_outdated else title

    @property
    def flags(self) -> list[Flag]:
        """A `Flag` (warning) per failed sanity check, such as a victim's F1 at chance level."""
        table = self.table
        if table.empty:
            return []
        flags = [Flag("", "outdated", OUTDATED_NOTICE)] if self.is_outdated else []
        for victim in self.list_victims_ignoring_edges():
            message = f"The model {victim} ignores edges, so no edit to them can affect it."
            flags.append(Flag(victim, "ignores-edges", message))
        return [*flags, *list_score_warnings(table)]

    def list_victims_ignoring_edges(self) -> list[str]:
        """List the user-defined victims whose predictions do not depend on the graph's edges.

        Returns:
            The victims' model names, sorted.
        """
        rows = (row for trial_rows in self.rows.values() for row in trial_rows)
        return sorted({row["victim"] for row in rows if row.get("ignores_edges")})

    @property
    def table(self) -> pd.DataFrame:
        """The scores, with a row per finished trial and victim, and the sweep's status columns."""
        # The rows of release 0.1.0 have no `mode`.
        table = pd.DataFrame(
            {"graph": row["graph"], "variant": variant, "seed": row["victim_seed"]}
            | row
            | {"mode": row.get("mode", "evasion")}
            for key, variant in self.cells
            for row in self.rows.get(key, ())
        )
        return table.assign(partial=self.is_partial, outdated=self.is_outdated)

    def write_result_file(self) -> None:
        """Write the result to its file, replacing any saved result with the same `id`.

        Raises:
            StoreError: If the file cannot be written.
        """
        meta = {
            "name": self.name,
            "saved_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "cells": self.cells,
            "rows": self.rows,
            "failures": self.failures,
            "provenance": {
                key: encode_provenance(records) for key, records in self.provenance.items()
            },
            "revision": self.revision,
        }
        SAVED_SWEEPS.write_entry(self.id, Entry(meta))


@dataclass(frozen=True)
class SavedSweep:
    """The `id`, `title` and save time of one sweep result file, which may be unreadable.

    Attributes:
        id: The identifier for `open_sweep`.
        title: The display title.
        saved_at: The save time in ISO 8601 format, or "" if the file is unreadable.
    """

    id: str
    title: str
    saved_at: str = ""


def _make_id_prefix(name: str) -> str:
    return make_slug(name) or "sweep"


def _decode_sweep_result(entry: Entry) -> SweepResult:
    meta = entry.meta
    trials = [(key, variant) for key, variant in meta["cells"]]
    provenance = {
        key: decode_provenance(records) for key, records in meta.get("provenance", {}).items()
    }
    failures = meta.get("failures", [])
    revision = meta.get("revision", "")
    return SweepResult(meta["name"], trials, meta["rows"], failures, provenance, revision)


def _summarize_sweep(sweep_id: str, entry: Entry) -> SavedSweep:
    return SavedSweep(sweep_id, _decode_sweep_result(entry).title, entry.meta["saved_at"])


SAVED_SWEEPS = SavedCollection(
    "sweeps",
    _summarize_sweep,
    lambda sweep_id, message: SavedSweep(sweep_id, f"{sweep_id} (cannot be read)"),
    missing_message="There is no sweep {id!r}. Choose from: {ids}.",
)


def open_sweep(sweep_id: str) -> SweepResult:
    """Load the saved `SweepResult` whose identifier is `sweep_id`.

    Args:
        sweep_id: The `id` of its result.

    Returns:
        The result as it was last saved, which may be partial.

    Raises:
        SettingError: If no saved sweep has this identifier.
        StoreError: If its file cannot be read.
    """
    return _decode_sweep_result(SAVED_SWEEPS.read_entry(sweep_id))


def delete_sweep(sweep_id: str) -> None:
    """Delete the file of the saved `SweepResult` whose identifier is `sweep_id`.

    Args:
        sweep_id: The `id` of its result.

    Raises:
        SettingError: If no saved sweep has this identifier.
        StoreError: If its file cannot be deleted.
    """
    SAVED_SWEEPS.delete_entry(sweep_id)


def iter_saved_sweep_results(name: str) -> Iterator[SweepResult]:
    """Read the saved results of grids with one name, so that an extended grid reuses their trials.

    Args:
        name: The grid's name.

    Yields:
        Each saved result that can be read.
    """
    for sweep_id in SAVED_SWEEPS.list_ids(f"{_make_id_prefix(name)}-????????"):
        with suppress(SettingError, StoreError):
            yield open_sweep(sweep_id)


def merge_duplicate_sweep(result: SweepResult) -> SweepResult:
    """Merge a result into an earlier one of the same grid with identical rows, leaving one file.

    Args:
        result: A saved result with a `revision`, as a grid with user code produces.

    Returns:
        The result, under the `id` of the earlier one if there is such a duplicate.
    """
    for earlier in iter_saved_sweep_results(result.name):
        is_same_grid = (earlier.name, earlier.cells) == (result.name, result.cells)
        if (
            is_same_grid
            and earlier.id != result.id
            and compute_digest(earlier.rows) == compute_digest(result.rows)
        ):
            merged = replace(result, revision=earlier.revision)
            merged.write_result_file()
            delete_sweep(result.id)
            return merged
    return result


def list_saved_sweeps() -> list[SavedSweep]:
    """List the identifier, title and save time of each saved parameter sweep result.

    Returns:
        One entry per file, newest first.
    """
    summaries = SAVED_SWEEPS.list_summaries().values()
    return sorted(summaries, key=lambda saved: saved.saved_at, reverse=True)
