"""Validated settings that build the figures and tables of a paper's reproduction."""

from typing import Any, ClassVar

from pydantic import Field

from heta_core.data.load import load_graph
from heta_core.models.registry import HETA_VICTIMS
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.plotting.figure_specs import Bars, Panels
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.reports.base import View
from heta_core.reports.graph_views import AttentionView, RelationsView
from heta_core.reproduction.attention_paper import EDGE_ATTENTION, GRAPHS
from heta_core.reproduction.experiment_reports import (
    build_experiment_reports,
    make_claim_outcome_table,
    summarize_claim_outcomes,
)
from heta_core.reproduction.registry import PAPERS
from heta_core.reproduction.results import ReproductionResults, load_bundled_results
from heta_core.reproduction.runner import ReproductionRunner
from heta_core.spec import get_registry_entry


class PaperView(View):
    """A paper's verdicts and overview, or one of its experiments, with the published values."""

    name: ClassVar[str] = "paper"

    paper: str = Field(default="heta", title="Paper", description="heta or edge-attention.")
    experiment: str | None = Field(
        default=None, title="Experiment", description="Default: the verdicts and the overview."
    )
    recompute: bool = Field(
        default=False,
        title="Recompute",
        description="Run it locally. Default: the bundled results.",
    )
    quick: bool = Field(default=False, title="Quick", description="Recompute with one seed.")

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        results = load_bundled_results(get_registry_entry("paper", self.paper, PAPERS))
        if self.experiment:
            get_registry_entry("experiment", self.experiment, results.tables)
        if self.recompute:
            names = (self.experiment,) if self.experiment else ()
            seeds = 1 if self.quick else results.run_metadata.seeds
            results = ReproductionRunner(results.paper, seeds, self.quick, names).run_experiments(
                resolve_device(device), progress
            )
        return self.render_result(results)

    def render_result(self, results: ReproductionResults) -> Report:
        """Build the figures and tables of a paper's reproduction from precomputed results.

        Args:
            results: The results of a reproduction.

        Returns:
            The report of `experiment`, or the verdicts and the overview if that is `None`.
        """
        name = f"{self.name}-{self.paper}"
        paper = results.paper
        note = str(results.run_metadata)
        if self.experiment is None:
            summary_tables = paper.build_summary_tables(results.tables)
            parts = [
                ReportPart(f"overview-{number}", title, table)
                for number, (title, table) in enumerate(summary_tables.items(), 1)
            ]
            parts.append(ReportPart("verdicts", "Verdicts", make_claim_outcome_table(results)))
            return Report(name, summarize_claim_outcomes(results), note, parts)
        figures = []
        tables = []
        for report in build_experiment_reports(results, self.experiment):
            graph = report.graph
            figures += [
                ReportPart(
                    f"{graph}/{part.key}", f"{graph}: {part.title}", part.content, report.note
                )
                for part in report.charts
            ]
            tables += make_numbered_table_parts(report.tables, f"{graph}/table", f"{graph}: Table")
        title = paper.get_experiment(self.experiment).title
        return Report(f"{name}-{self.experiment}", title, note, [*figures, *tables])


class PaperFiguresView(View):
    """Our versions of HeTa's Figure 1, and of the edge-attention paper's Figures 2 and 4."""

    name: ClassVar[str] = "paper-figures"

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        relations_view = RelationsView(victims=HETA_VICTIMS)
        relations_report = relations_view.build_report(
            load_graph("acm"), device, scale_progress(progress, 0, 0.4)
        )
        panels: list[Any] = []
        for name, sub_progress in iter_with_progress(GRAPHS, scale_progress(progress, 0.4, 0.7)):
            attention_report = AttentionView().build_report(load_graph(name), device, sub_progress)
            panels += attention_report.get_content("similarity", Panels).panels
        progress(0.7, "Attacking IMDB from HGT")
        ((case_figure, caption),) = EDGE_ATTENTION.build_extra_figures(device).values()
        relation_bars = relations_report.get_content("scores", Bars)
        similarity_caption = (
            "The cosine between models' edge attention, on acm-small (top) and imdb."
        )
        parts = [
            ReportPart("relations", "Without each relation", relation_bars, relations_report.note),
            ReportPart(
                "similarity", "Similarity of edge attention", Panels(panels), similarity_caption
            ),
            ReportPart("case", "FGSM beside EA-FGSM", case_figure, caption),
        ]
        return Report("figure", relations_report.finding, "Seed 0.", parts)
