"""The history of the runs that one browser tab has shown, and the baseline of comparisons."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import describe_setting
from heta_core.attacks.run import Run
from heta_core.evaluation.evaluate import METRICS
from heta_core.presentation.captions import describe_run_threat_model
from heta_core.studies.f1_drop import select_reported_rows
from heta_ui.state.sidebar_settings import SidebarSettings

MAX_ENTRIES = 40


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """The settings and scores of one displayed run. It holds no graph and no model.

    Attributes:
        number: The run's number in this tab, from 1.
        sidebar: The dataset, victims and seeds.
        spec: The attack's settings.
        label: What distinguishes it from the run that was displayed before it.
        caption: The threat model and every non-default setting.
        scores: The table of `evaluate`.
    """

    number: int
    sidebar: SidebarSettings
    spec: Attack
    label: str
    caption: str
    scores: pd.DataFrame

    @cached_property
    def mean_drops(self) -> dict[str, float]:
        """Metric → the mean F1 drop in points, without white-box victims unless all are."""
        return {
            metric: 100 * float(select_reported_rows(self.scores, metric)["drop"].mean())
            for metric in METRICS
        }


@dataclass
class RunHistory:
    """The distinct runs of one tab, in the order of their first display.

    Attributes:
        entries: At most `MAX_ENTRIES` runs. The oldest is dropped first, unless it is pinned.
        current: The displayed run.
        previous: The run that was displayed before it.
        pinned: The run that the user chose as the baseline.
    """

    entries: list[HistoryEntry] = field(default_factory=list)
    current: HistoryEntry | None = None
    previous: HistoryEntry | None = None
    pinned: HistoryEntry | None = None

    def find_entry(self, sidebar: SidebarSettings, spec: Attack) -> HistoryEntry | None:
        """Look up a run by its settings.

        Args:
            sidebar: The dataset, victims and seeds.
            spec: The attack's settings.

        Returns:
            The entry, or `None` if this tab has not shown that run.
        """
        settings = sidebar, spec
        return next(
            (entry for entry in self.entries if (entry.sidebar, entry.spec) == settings), None
        )

    def get_entry(self, number: int) -> HistoryEntry | None:
        """Look up a run by its number.

        Args:
            number: The entry's `number`.

        Returns:
            The entry, or `None` if it has been dropped.
        """
        return next((entry for entry in self.entries if entry.number == number), None)

    def record_run(self, sidebar: SidebarSettings, run: Run, scores: pd.DataFrame) -> None:
        """Make a run the current one, and append it if it is new.

        Args:
            sidebar: The dataset, victims and seeds.
            run: The displayed attack.
            scores: Its table from `evaluate`.
        """
        entry = self.find_entry(sidebar, run.spec)
        if entry is None:
            number = self.entries[-1].number + 1 if self.entries else 1
            label = _describe_change(self.current, sidebar, run)
            caption = describe_run_settings(sidebar, run)
            entry = HistoryEntry(number, sidebar, run.spec, label, caption, scores)
            self.entries.append(entry)
            if len(self.entries) > MAX_ENTRIES:
                del self.entries[int(self.entries[0] is self.pinned)]
        if entry is not self.current:
            self.previous = self.current
            self.current = entry

    @property
    def baseline(self) -> HistoryEntry | None:
        """The pinned run, or else the previous one, if it has the current run's graph and split."""
        for entry in (self.pinned, self.previous):
            if (
                entry
                and self.current
                and _have_same_test_nodes(entry.sidebar, self.current.sidebar)
            ):
                return entry
        return None


def describe_run_settings(sidebar: SidebarSettings, run: Run) -> str:
    """Describe a run's threat model, and every setting or seed that is not the default.

    Args:
        sidebar: Provides the mode, and the seeds of the victims and the split.
        run: The attack's result.

    Returns:
        The caption.
    """
    seeds = {"Victim seed": sidebar.victim_seed, "Split seed": sidebar.split_seed}
    sentences = [f"{title}: {seed}." for title, seed in seeds.items() if seed]
    return " ".join([describe_run_threat_model(run, sidebar.get_attack_mode(run.spec)), *sentences])


def _have_same_test_nodes(first: SidebarSettings, second: SidebarSettings) -> bool:
    return (first.graph, first.split_seed) == (second.graph, second.split_seed)


def _describe_change(previous: HistoryEntry | None, sidebar: SidebarSettings, run: Run) -> str:
    """Name the settings in which `run` differs from `previous`."""
    mode = sidebar.get_attack_mode(run.spec)
    previous_mode = previous.sidebar.get_attack_mode(previous.spec) if previous else "evasion"
    mode_phrases = [] if mode == previous_mode else [mode]
    if previous is None or previous.sidebar.graph != sidebar.graph:
        return ", ".join([run.spec.label, run.graph.name, *mode_phrases])
    if previous.spec.method != run.spec.method:
        return ", ".join([run.spec.label, *mode_phrases])
    old_settings: dict[str, Any] = previous.spec.model_dump(mode="json")
    resolved_settings = run.spec.resolve_settings(run.graph)
    phrases = [
        describe_setting(
            type(run.spec), name, resolved_settings.get(name) if value is None else value
        )
        .replace("μ: none", "learned μ")
        .replace(": none", ": default")
        for name, value in run.spec.model_dump(mode="json").items()
        if value != old_settings[name]
    ]
    return "; ".join([*mode_phrases, *phrases]) or "other victims or seeds"
