"""The `heta sweep GRID` command, which runs a grid of graphs, attacks, settings and seeds."""

from pathlib import Path
from typing import Annotated

import typer

from heta_core.cli.console import err, out, print_text_table, show_progress_bar
from heta_core.cli.options import Device
from heta_core.errors import HetaError
from heta_core.store.entry import guard_directory_writes, write_file_atomically

MAX_PRINTED_FAILURES = 20
OUTPUT_PATH_HINT = "pass another file to --out"


def run_sweep_command(
    grid: Annotated[Path, typer.Argument(help="A TOML file of graphs, attacks and seeds.")],
    workers: Annotated[
        int | None, typer.Option(help="Local processes. Default: one per GPU, or else per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compute on this Dask cluster.")
    ] = None,
    device: Device = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write every row as CSV.")
    ] = None,
) -> None:
    """Run graphs × attacks × settings × seeds. After an interruption, the same command resumes."""
    from heta_core.csv_escaping import escape_formula
    from heta_core.evaluation.flags import summarize_flags
    from heta_core.presentation.report import PARTIAL_NOTICE
    from heta_core.sweeps.sweep import run_sweep

    if output_path:
        with guard_directory_writes(output_path.parent, OUTPUT_PATH_HINT):
            pass
    with show_progress_bar() as progress:
        result = run_sweep(grid, workers, scheduler, device, progress)
    if result.rows:
        for table in result.build_report().tables.values():
            caption = f"{PARTIAL_NOTICE} {table.caption}" if result.is_partial else table.caption
            print_text_table(caption, table.formatted_cells)
        for warning in summarize_flags(result.flags):
            err.print(f"Warning: {warning}", soft_wrap=True)
        if output_path:
            with write_file_atomically(output_path, OUTPUT_PATH_HINT) as temporary_path:
                result.table.map(escape_formula).to_csv(temporary_path, index=False)
    out.print(
        f"{result.title}, saved as {result.id}. The Experiments page shows it.", soft_wrap=True
    )
    for failure in sorted(result.failures)[:MAX_PRINTED_FAILURES]:
        err.print(failure, soft_wrap=True)
    if result.failures:
        raise HetaError(f"{len(result.failures):,} failed. Run the same command to retry them.")
