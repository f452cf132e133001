"""The `heta attack GRAPH` command, which attacks a graph and evaluates the victim models."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.table import Table

from heta_core.attacks.modes import AttackMode, ModeSettings
from heta_core.attacks.registry import ATTACKS, DEFAULT_ATTACK
from heta_core.cli.console import (
    err,
    out,
    print_hardware,
    print_json,
    print_text_table,
    show_progress_bar,
)
from heta_core.cli.options import (
    AsJson,
    Device,
    GraphName,
    SplitSeed,
    add_options,
    drop_unset_options,
    make_attack_options,
    make_spec_options,
)
from heta_core.data.catalog import CATALOG
from heta_core.data.load import load_graph
from heta_core.models.registry import get_model_label, normalize_model_name
from heta_core.progress import iter_with_progress, scale_progress
from heta_core.spec import get_registry_entry

if TYPE_CHECKING:
    import pandas as pd

    from heta_core.attacks.run import Run

attack_cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@attack_cli.command("attack")
@add_options(
    [*make_spec_options(ModeSettings, "Options"), *make_attack_options(ATTACKS, repeatable="rate")]
)
def run_attack_command(
    graph: GraphName,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"The attack: {', '.join(ATTACKS)}.")
    ] = DEFAULT_ATTACK,
    victims: Annotated[
        str | None,
        typer.Option(help="Comma-separated models. Default: those of the attack's paper."),
    ] = None,
    victim_seed: Annotated[int, typer.Option(help="Seeds the victims' training.")] = 0,
    split_seed: SplitSeed = 0,
    device: Device = None,
    save: Annotated[str | None, typer.Option(metavar="NAME", help="Save the run.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Attack a graph and evaluate the victims against a random baseline. --rate is repeatable."""
    settings = drop_unset_options(options)
    rates = settings.pop("rate", None) or [None]
    attack_class = get_registry_entry("attack", method, ATTACKS)
    # A user's attack can have a setting called `mode`.
    mode_option = None if "mode" in attack_class.model_fields else settings.pop("mode", None)
    mode = ModeSettings(mode=mode_option).mode or attack_class.default_mode
    specs = [attack_class(**settings, **({} if rate is None else {"rate": rate})) for rate in rates]
    victim_names = (
        None
        if victims is None
        else [normalize_model_name(name.strip()) for name in victims.split(",")]
    )

    results = []
    with show_progress_bar() as progress:
        clean_graph = load_graph(
            graph, split_seed=split_seed, progress=scale_progress(progress, 0, 0.1)
        )
        if graph.lower() not in CATALOG:
            for note in clean_graph.notes:
                err.print(f"Note: {note}", soft_wrap=True)
        for spec in specs:
            spec.resolve_settings(clean_graph)

        from heta_core.attacks.run import run_attack
        from heta_core.attacks.saved_runs import save_run
        from heta_core.evaluation.flags import summarize_flags
        from heta_core.evaluation.limitations import list_score_warnings
        from heta_core.evaluation.poisoning import validate_victims_for_mode
        from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
        from heta_core.models.model_training import validate_models_for_graph
        from heta_core.ops.device import resolve_device
        from heta_core.presentation.captions import encode_threat_model

        torch_device = resolve_device(device)
        validate_models_for_graph(clean_graph, victim_names or attack_class.victims)
        validate_victims_for_mode(victim_names or attack_class.victims, mode)
        for spec, sub_progress in iter_with_progress(specs, scale_progress(progress, 0.1, 1)):
            run = run_attack(clean_graph, spec, torch_device, scale_progress(sub_progress, 0, 0.3))
            run_id = None if save is None else save_run(run, save)
            evaluation_progress = scale_progress(sub_progress, 0.3, 1)
            table = evaluate_with_random_baseline(
                run,
                victim_names,
                mode=mode,
                seed=victim_seed,
                device=torch_device,
                progress=evaluation_progress,
            )
            results.append((run, table, run_id))

    # Every rate has the same victims and the same access to labels.
    _, first_table, _ = results[0]
    flags = list_score_warnings(first_table)
    if as_json:
        report = {
            **encode_threat_model(first_table),
            "flags": [flag._asdict() for flag in flags],
            "runs": [_encode_run(run, run_id) for run, _, run_id in results],
            "results": [row for _, table, _ in results for row in table.to_dict("records")],
        }
        print_json(clean_graph, split_seed, str(torch_device), report)
        return
    for run, table, run_id in results:
        _print_scores(run, table, mode)
        if run_id:
            out.print(f"Saved as {run_id}.")
    for warning in summarize_flags(flags):
        out.print(f"Warning: {warning}", soft_wrap=True)
    print_hardware()


def _encode_run(run: Run, run_id: str | None) -> dict[str, Any]:
    """Encode the attack method, settings and edit counts of an attack result for JSON output."""
    return {
        "method": run.spec.method,
        "settings": run.spec.resolve_settings(run.graph),
        **run.threat.count_edits(run.perturbation),
        "saved_as": run_id,
    }


def _print_scores(run: Run, scores: pd.DataFrame, mode: AttackMode) -> None:
    """Print each victim model's F1 scores, or a targeted attack's outcome for each target node."""
    from heta_core.presentation.result_tables import make_target_table
    from heta_core.reports.run_summaries import summarize_targeted_attack
    from heta_core.studies.f1_drop import select_reported_rows

    if "targets" in scores:
        print_text_table(run.describe_settings(mode), make_target_table(scores).formatted_cells)
        out.print(summarize_targeted_attack(run, scores))
        return
    table = Table("Victim", box=box.SIMPLE_HEAD, collapse_padding=True)
    columns = []
    for metric in ("micro", "macro"):
        for stage in ("clean", "random", "attacked"):
            table.add_column(f"{metric.title()}-F1\n{stage}", justify="right")
            columns.append(f"{stage}_{metric}_f1")
    for row in scores.to_dict("records"):
        name = get_model_label(row["victim"]) + (" (white-box)" if row["white_box"] else "")
        table.add_row(name, *(f"{100 * row[column]:.1f}" for column in columns))
    rows = select_reported_rows(scores)
    qualifier = ", without the white-box victim" if len(rows) < len(scores) else ""
    drop_summary = f"Mean micro-F1 drop: {100 * rows['drop'].mean():.1f} points{qualifier} ({mode})"
    out.print(run.describe_settings(mode), table, drop_summary, sep="\n")
