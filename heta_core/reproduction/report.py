"""Export of a reproduction to a directory: a Markdown report, CSV tables and figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

from heta_core.plotting.export.layout import render_figure
from heta_core.plotting.export.style import FigureStyle
from heta_core.plotting.figure_specs import Figure
from heta_core.plotting.tables import Table, format_markdown_table
from heta_core.reproduction.claims import VERDICT_RULES
from heta_core.reproduction.experiment_reports import (
    build_experiment_reports,
    make_claim_outcome_table,
    summarize_claim_outcomes,
)
from heta_core.reproduction.paper import CaptionedFigures
from heta_core.reproduction.results import ReproductionResults
from heta_core.slugs import make_slug
from heta_core.studies.paired_tests import MIN_SEEDS

QUICK_RUN_NOTICE = "This was a quick run, with fewer graphs, sources and values."


def write_report(
    results: ReproductionResults, extra_figures: CaptionedFigures, output_directory: Path
) -> Path:
    """Write `report.md`, `results.json`, `timings.csv`, `tables/` and `figures/`.

    Timings are excluded from `tables/`, so that two runs write identical tables.

    Args:
        results: The results of a reproduction.
        extra_figures: Additional figures and their notes, by title.
        output_directory: The directory to write to. It is created if necessary.

    Returns:
        The path of `report.md`.
    """
    for name in ("tables", "figures"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    (output_directory / "results.json").write_text(results.to_json(), "utf-8")
    for name, table in results.tables.items():
        deterministic_table = table.drop(columns="seconds", errors="ignore")
        deterministic_table.to_csv(output_directory / "tables" / f"{name}.csv", index=False)
        if "seconds" in table:
            timings = table[["graph", "repeat", "attacker", "seconds"]].drop_duplicates()
            timings.to_csv(output_directory / "timings.csv", index=False)
    make_claim_outcome_table(results).formatted_cells.to_csv(
        output_directory / "tables" / "verdicts.csv", index=False
    )
    report_path = output_directory / "report.md"
    report_path.write_text(
        "\n\n".join(_iter_markdown_blocks(results, extra_figures, output_directory)) + "\n", "utf-8"
    )
    return report_path


def _iter_markdown_blocks(
    results: ReproductionResults, extra_figures: CaptionedFigures, output_directory: Path
) -> Iterator[str]:
    """Yield the report's Markdown blocks, and write each figure that they link to."""

    def format_captioned_table(table: Table) -> str:
        return f"{table.caption}\n\n{format_markdown_table(table.formatted_cells)}"

    def write_figure(title: str, figure: Figure, note: str) -> str:
        """Save a figure as PDF and PNG, and return its Markdown image link."""
        name = make_slug(title, max_length=None)
        for suffix in ("pdf", "png"):
            content = render_figure(figure, title, note, suffix, FigureStyle(preset="wide"))
            (output_directory / "figures" / f"{name}.{suffix}").write_bytes(content)
        return f"![{title}](figures/{name}.png)"

    paper = results.paper
    yield from (f"# {paper.title}, reproduced", f"{paper.citation}.", str(results.run_metadata))
    if results.run_metadata.quick:
        yield QUICK_RUN_NOTICE
    if results.run_metadata.seeds < MIN_SEEDS:
        yield f"**With fewer than {MIN_SEEDS} seeds, every check is inconclusive.**"
    yield from (
        "## Verdicts",
        summarize_claim_outcomes(results),
        format_markdown_table(make_claim_outcome_table(results).formatted_cells),
        VERDICT_RULES,
    )
    yield "## Overview"
    for title, summary_table in paper.build_summary_tables(results.tables).items():
        yield from (f"### {title}", format_captioned_table(summary_table))
    yield from ("## Departures from the paper", "\n".join(f"- {line}" for line in paper.departures))
    yield "## Claims"
    for claim_result in results.claim_results:
        yield f"### {claim_result.claim.text}"
        yield f"**{claim_result.aggregate_outcome.capitalize()}.** {claim_result.claim.description}"
        if claim_result.checks:
            yield format_markdown_table(claim_result.check_table)
    yield "## Experiments"
    for name in results.tables:
        yield f"### {paper.get_experiment(name).title}"
        yield f"Every row is in [tables/{name}.csv](tables/{name}.csv)."
        for experiment_report in build_experiment_reports(results, name):
            yield from map(format_captioned_table, experiment_report.tables)
            for part in experiment_report.charts:
                title = f"{name} on {experiment_report.graph}: {part.title}"
                yield write_figure(title, cast(Figure, part.content), experiment_report.note)
    if extra_figures:
        yield from (
            "### A case",
            *(
                write_figure(title, *figure_and_note)
                for title, figure_and_note in extra_figures.items()
            ),
        )
