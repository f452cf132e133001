"""Adapter from a multi-seed experiment (`Study`) to the report builder interface (`View`)."""

from typing import Any

from heta_core.attacks.run import Run
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.progress import Progress, ignore_progress
from heta_core.reports.base import GraphView, MetricMixin
from heta_core.studies.base import Study, StudyResult


class StudyView(MetricMixin, GraphView):
    """Adapter that runs `study`, a multi-seed experiment, and builds its figures and tables."""

    study: Study

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.study.name

    def get_non_default_values(self) -> dict[str, Any]:
        return (
            self.study.get_non_default_values()
            | MetricMixin(metric=self.metric).get_non_default_values()
        )

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        # The study validates the subject, because one study also takes a list of graphs.
        graph = subject.graph if isinstance(subject, Run) else subject
        return self.render_report(graph, device, progress)

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        *_, result = self.study.iter_results(graph, device, progress)
        return self.render_result(result)

    def render_result(self, result: StudyResult) -> Report:
        """Build the figures and tables of a precomputed experiment `result`.

        Args:
            result: A complete or partial result of `study`.

        Returns:
            The report, which is partial if `result` is.
        """
        return result.build_report(self.metric)
