"""The view of a saved parameter sweep."""

from typing import Any, ClassVar

from pydantic import Field

from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.progress import Progress, ignore_progress
from heta_core.reports.base import MetricMixin, View
from heta_core.sweeps.report import REPORT_NAME
from heta_core.sweeps.saved_sweeps import open_sweep


class SweepView(MetricMixin, View):
    """The results of `heta sweep`, including those of an unfinished sweep."""

    name: ClassVar[str] = REPORT_NAME

    sweep: str = Field(title="Sweep", description="Its id, as `heta sweep` prints it.")

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        return open_sweep(self.sweep).build_report(self.metric)
