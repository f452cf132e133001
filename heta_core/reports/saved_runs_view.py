"""Comparison of the victim models' F1 drops across saved attack results (runs)."""

from dataclasses import replace
from itertools import product
from typing import Any, ClassVar

import pandas as pd
from pydantic import Field

from heta_core.attacks.modes import ModeSettings, resolve_attack_mode
from heta_core.attacks.saved_runs import open_run, saved_runs
from heta_core.evaluation.evaluate import score_run
from heta_core.evaluation.limitations import list_score_warnings
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.tables import Table
from heta_core.presentation.captions import (
    append_mode,
    describe_f1_drop,
    describe_fixed_victims,
    describe_run_threat_model,
    format_count,
)
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.progress import Progress, ignore_progress, iter_with_progress
from heta_core.reports.base import MetricMixin, View
from heta_core.spec import StringTuple
from heta_core.studies.base import Study, VictimSettings
from heta_core.studies.f1_drop import make_drop_table, make_run_bar_chart, select_reported_rows


class SavedRunsView(MetricMixin, ModeSettings, VictimSettings, View):
    """Saved runs side by side, each scored on several seeds of the victims."""

    name: ClassVar[str] = "saved"

    runs: StringTuple = Field(title="Runs", description="Their ids, as `heta runs` lists them.")
    repeats: int = Study.model_fields["repeats"]  # type: ignore[assignment]

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        runs = {run_id: open_run(run_id) for run_id in self.runs}
        tables = []
        # All runs are evaluated on the same victims and in one mode, so that their means compare.
        victims = self.victims or max((run.spec.victims for run in runs.values()), key=len)
        mode = resolve_attack_mode(self.mode, (run.spec.default_mode for run in runs.values()))
        for (run_id, repeat), sub_progress in iter_with_progress(
            list(product(runs, range(self.repeats))), progress
        ):
            seed = self.victim_seed + repeat
            table = score_run(
                runs[run_id], victims, mode=mode, seed=seed, device=device, progress=sub_progress
            )
            tables.append(table.assign(run=run_id, repeat=repeat))
        names = pd.Series(
            {saved.id: saved.name or saved.id for saved in saved_runs() if saved.id in runs}
        )
        names = names.mask(names.duplicated(keep=False), names + " (" + names.index + ")")
        table = pd.concat(tables, ignore_index=True)
        table = table.assign(group=table["run"].map(names))
        note = " ".join(
            f"{names[run_id]}: {describe_run_threat_model(run, mode)}"
            for run_id, run in runs.items()
        )
        drops = make_run_table(table, self.metric)
        parts = [
            ReportPart("victims", "By victim", make_run_bar_chart(table, self.metric)),
            ReportPart("drops", "Drops", replace(drops, caption=f"{drops.caption} {note}")),
        ]
        finding = append_mode(summarize_pinned_runs(table, self.metric), mode)
        flags = list_score_warnings(table)
        return Report(self.name, finding, note, parts, flags)


def make_run_table(table: pd.DataFrame, metric: str) -> Table:
    """Tabulate the F1 drop of each victim model under each of several attack results (runs).

    Args:
        table: Clean and attacked F1 per victim from `evaluate`, with the run's name in the column
            `group`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One row per run, with a column per victim and their mean.
    """
    note = "Each run is one attack; the standard deviation is over the victims' seeds."
    note = f"{note} {describe_fixed_victims(table)}".rstrip()
    return make_drop_table(table.assign(run=table["group"]), ["run", "graph"], metric, note)


def summarize_pinned_runs(table: pd.DataFrame, metric: str) -> str:
    """Summarize which of several attack results (runs) has the largest mean F1 drop.

    Args:
        table: Clean and attacked F1 per victim from `evaluate`, with the run's name in the column
            `group`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One sentence.
    """
    mean_drops = select_reported_rows(table, metric).groupby("group")["drop"].mean()
    return (
        f"Of {format_count(len(mean_drops), 'pinned run')}, "
        f"“{mean_drops.idxmax()}” causes the largest drop: "
        f"the victims {describe_f1_drop(mean_drops.max())} on average."
    )
