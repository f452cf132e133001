"""The `heta reproduce [PAPER]` command, which reruns a paper's experiments."""

from pathlib import Path
from typing import Annotated

import typer

from heta_core.cli.console import err, out, show_progress_bar
from heta_core.cli.options import Device
from heta_core.spec import get_registry_entry


def run_reproduce_command(
    paper: Annotated[
        str | None, typer.Argument(help="heta or edge-attention. Default: both.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="One seed, no DBLP, and fewer sources and values.")
    ] = False,
    seeds: Annotated[
        int | None,
        typer.Option(ge=1, le=100, help="Default: 5, which a verdict needs, or 1 with --quick."),
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory, with one subdirectory per paper.")
    ] = Path("reproduction"),
    device: Device = None,
) -> None:
    """Run a paper's experiments and test its claims. An interrupted run resumes."""
    from heta_core.ops.device import resolve_device
    from heta_core.reproduction.experiment_reports import summarize_claim_outcomes
    from heta_core.reproduction.registry import PAPERS
    from heta_core.reproduction.report import write_report
    from heta_core.reproduction.runner import DEFAULT_NUM_SEEDS, ReproductionRunner
    from heta_core.store.entry import guard_directory_writes

    torch_device = resolve_device(device)
    papers = [get_registry_entry("paper", paper, PAPERS)] if paper else list(PAPERS.values())
    for definition in papers:
        runner = ReproductionRunner(definition, seeds or (1 if quick else DEFAULT_NUM_SEEDS), quick)
        paper_directory = output_directory / (
            f"{definition.name}-quick" if quick else definition.name
        )
        num_finished = sum(cell.is_result_cached for cell in runner.scheduled_trials)
        err.print(
            f"{definition.title}: {num_finished} of {len(runner.scheduled_trials)} cells are "
            "finished already."
        )
        # Create the directory first, so that an invalid path fails before the computation starts.
        with (
            guard_directory_writes(paper_directory, "pass another directory to --out"),
            show_progress_bar() as progress,
        ):
            results = runner.run_experiments(
                torch_device, progress, lambda line: err.print(line, soft_wrap=True)
            )
            progress(1, "Writing the report")
            report_path = write_report(
                results, definition.build_extra_figures(torch_device), paper_directory
            )
        out.print(
            f"{definition.title}. {summarize_claim_outcomes(results)}",
            f"Report: {report_path}",
            sep="\n",
            soft_wrap=True,
        )
