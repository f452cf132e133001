"""The `heta audit GRAPH` command, which reports each model's minimum F1 over several attacks."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from heta_core.cli.console import err, out, print_text_table, show_progress_bar
from heta_core.cli.options import (
    AsJson,
    Device,
    GraphName,
    SplitSeed,
    add_options,
    drop_unset_options,
)
from heta_core.cli.study_command import make_study_options
from heta_core.data.load import load_graph
from heta_core.errors import SettingError
from heta_core.ops.device import resolve_device
from heta_core.plotting.tables import Table
from heta_core.progress import scale_progress
from heta_core.store.entry import guard_directory_writes
from heta_core.studies.audit.report import VULNERABLE_NODES_KEY, AuditReport
from heta_core.studies.audit.study import Audit

audit_cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@audit_cli.command("audit")
@add_options(make_study_options(Audit))
def run_audit_command(
    graph: GraphName,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for audit.html and audit.json.")
    ] = Path("audit"),
    fail_below: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE",
            help="Exit with 1 if a model's worst micro-F1 is below this, from 0 to 1, or if a "
            "flag says that the audit cannot be trusted.",
        ),
    ] = None,
    split_seed: SplitSeed = 0,
    device: Device = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find each model's worst case over attacks, budgets and seeds, and write a report."""
    if fail_below is not None and not 0 <= fail_below <= 1:
        raise SettingError(f"--fail-below is a score from 0 to 1, as 0.6, not {fail_below:g}.")
    settings = drop_unset_options(options)
    torch_device = resolve_device(device)
    # Validate the settings and the output directory before the computation starts.
    spec = Audit(**settings)
    with (
        guard_directory_writes(output_directory, "pass another directory to --out"),
        show_progress_bar() as progress,
    ):
        clean_graph = load_graph(
            graph, split_seed=split_seed, progress=scale_progress(progress, 0, 0.02)
        )
        *_, result = spec.iter_results(clean_graph, torch_device, scale_progress(progress, 0.02, 1))
    audit_report = cast(AuditReport, result)
    paths = audit_report.save(output_directory)
    report = audit_report.build_report()
    if as_json:
        print(audit_report.to_json())
    else:
        for key in report.table_keys:
            if key != VULNERABLE_NODES_KEY:
                table = report.get_content(key, Table)
                print_text_table(
                    f"{report.get_part(key).title}. {table.caption}", table.formatted_cells
                )
        out.print(report.finding, *map(str, paths), sep="\n", soft_wrap=True)
    failures = [] if fail_below is None else audit_report.list_failures(fail_below)
    for failure in failures:
        err.print(f"Failed: {failure}", soft_wrap=True)
    raise typer.Exit(int(bool(failures)))
