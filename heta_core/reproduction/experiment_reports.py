"""Tables, charts and summaries of a reproduction, shared by the Markdown report and the app."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import cast

from heta_core.plotting.tables import Column, Table
from heta_core.presentation.report_parts import ReportPart
from heta_core.reproduction.claims import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    PARTLY_HOLDS,
    UNTESTED,
    select_rows,
)
from heta_core.reproduction.results import ReproductionResults
from heta_core.studies.paired_tests import Outcome


@dataclass(frozen=True, eq=False)
class ExperimentReport:
    """The result tables and charts of one of a paper's experiments on one graph.

    Attributes:
        graph: The graph's name.
        note: Description of the settings.
        tables: The result tables, with the published values where available.
        charts: The study's figures.
    """

    graph: str
    note: str
    tables: list[Table]
    charts: list[ReportPart]


def build_experiment_reports(results: ReproductionResults, name: str) -> list[ExperimentReport]:
    """Build an `ExperimentReport`, with tables and charts, per graph of one reproduced experiment.

    Args:
        results: The results of a reproduction.
        name: The experiment's name.

    Returns:
        One report per graph.
    """
    experiment = results.paper.get_experiment(name)
    reports = []
    for graph, result in experiment.iter_graph_results(
        results.tables[name], results.run_metadata.quick
    ):
        published = (
            select_rows(experiment.published(), graph=graph) if experiment.published else None
        )
        result = replace(result, published=published)
        study = result.spec
        parts = study.make_tables(result, "micro_f1")
        if published is not None and "attacked_macro_f1" in published:
            parts += study.make_tables(result, "macro_f1")
        tables = [cast(Table, part.content) for part in parts]
        if details := study.describe_details(result):
            tables[0] = replace(tables[0], caption=f"{tables[0].caption} {details}")
        note = results.run_metadata.prepend_outdated_notice(study.describe_settings(result))
        reports.append(
            ExperimentReport(graph, note, tables, study.make_figures(result, "micro_f1"))
        )
    return reports


def summarize_claim_outcomes(results: ReproductionResults) -> str:
    """Format the number of published findings per aggregate t-test outcome as a sentence.

    Args:
        results: The results of a reproduction.

    Returns:
        One sentence, preceded by a notice if the results are outdated.
    """
    counts = Counter(claim_result.aggregate_outcome for claim_result in results.claim_results)
    untested = f"; not tested: {counts[UNTESTED]}" if counts[UNTESTED] else ""
    return results.run_metadata.prepend_outdated_notice(
        f"Of the paper's {counts.total()} claims, we find {counts[HOLDS]} to hold, "
        f"{counts[PARTLY_HOLDS]} to hold in part and {counts[FAILS]} not to hold; inconclusive: "
        f"{counts[INCONCLUSIVE]}; not comparable: {counts[NOT_COMPARABLE]}{untested}."
    )


def make_claim_outcome_table(results: ReproductionResults) -> Table:
    """Tabulate each published finding's aggregate outcome and its t-test count per `Outcome`.

    Args:
        results: The results of a reproduction.

    Returns:
        A table with one row per claim.
    """
    claim_results = results.claim_results
    columns = [
        Column("Claim", [result.claim.text for result in claim_results]),
        Column("Where", [result.claim.location for result in claim_results]),
        Column("Verdict", [result.aggregate_outcome for result in claim_results]),
        *(
            Column(
                outcome.capitalize(), [result.outcome_counts[outcome] for result in claim_results]
            )
            for outcome in Outcome
        ),
    ]
    caption = (
        "The verdict on each of the paper's claims, with the number of its paired t-tests that "
        f"have each outcome. {results.run_metadata}"
    )
    return Table(caption, columns)
