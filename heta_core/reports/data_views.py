"""Export of an attack result or of its attacked graph as a file for other programs."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

from pydantic import Field

from heta_core.attacks import run_export
from heta_core.attacks.run import Run
from heta_core.data.writers import WRITERS
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.captions import describe_run_threat_model
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import Attachment, ReportPart
from heta_core.progress import Progress, ignore_progress
from heta_core.reports.base import View, require_run
from heta_core.store.header import sort_header_keys


def _serialize_run(run: Run) -> bytes:
    """Serialize an attack result (`Run`) to bytes that are identical on every export."""
    return sort_header_keys(run_export.export_run_to_bytes(run))


class DataExportView(View):
    """The attacked graph as tables, in HGB's layout or as GraphML, or the run as one file."""

    name: ClassVar[str] = "data"
    subject: ClassVar[Literal["run"]] = "run"

    layout: Literal["run", "csv", "parquet", "hgb", "graphml"] = Field(
        default="run",
        title="File",
        description="run: the settings and edits, to import on the same graph. The others hold the "
        "attacked graph: as CSV or Parquet tables, in HGB's layout, or as GraphML.",
    )

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        run = require_run(self, subject)
        if self.layout == "run":
            title = "Run"
            suffix = run_export.SUFFIX
            render: Callable[[], bytes] = partial(_serialize_run, run)
        else:
            suffix, write = WRITERS[self.layout]
            title = f"Attacked {self.layout}"
            render = partial(write, run.attacked)
        finding = f"The run has {len(run.perturbation):,} edits."
        return Report(
            self.name,
            finding,
            describe_run_threat_model(run),
            [ReportPart("file", title, Attachment(suffix, render))],
        )
