"""The `heta study NAME GRAPH` commands: one per study, an experiment such as an ablation."""

import inspect
from typing import Any

import typer

from heta_core.cli.console import (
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
from heta_core.data.load import load_graph
from heta_core.evaluation.flags import summarize_flags
from heta_core.ops.device import resolve_device
from heta_core.presentation.result_tables import to_json_records
from heta_core.progress import scale_progress
from heta_core.studies.base import Study, encode_threat_model_and_flags
from heta_core.studies.comparison import Comparison
from heta_core.studies.registry import STUDIES

study_cli = typer.Typer(
    help="Run a study. Its models and attacks are cached, so an interrupted one resumes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def make_study_options(study_class: type[Study]) -> list[inspect.Parameter]:
    """Create the CLI options of a study (experiment), including the attack settings it forwards.

    Args:
        study_class: The study. Attack settings that it varies or fixes get no option.

    Returns:
        Parameters for `add_options`.
    """
    options = [
        option
        for option in make_spec_options(study_class, "Study settings")
        if option.name != "split_seed"
    ]
    if issubclass(study_class, Comparison):
        forwarded_options = make_attack_options(
            {attack.method: attack for attack in study_class.attack_classes}
        )
        options += [
            parameter
            for parameter in forwarded_options
            if parameter.name
            not in (*study_class.varied_columns, *study_class.unsupported_settings)
        ]
    return options


def select_split_settings(study_class: type[Study] | None, split_seed: int) -> dict[str, Any]:
    """Forward the command's `--split-seed` to a study that loads further graphs.

    Args:
        study_class: The study, or None for a view that is no study.
        split_seed: The option's value.

    Returns:
        The setting `split_seed` if the study has it, or else no setting.
    """
    has_setting = study_class is not None and "split_seed" in study_class.model_fields
    return {"split_seed": split_seed} if has_setting else {}


def _register_study_command(study_class: type[Study]) -> None:
    """Add the subcommand `heta study <name>`, which runs the experiment `study_class`."""

    @study_cli.command(study_class.name, help=study_class.__doc__)
    @add_options(make_study_options(study_class))
    def run_study_command(
        graph: GraphName,
        split_seed: SplitSeed = 0,
        device: Device = None,
        as_json: AsJson = False,
        **options: Any,
    ) -> None:
        spec = study_class(
            **drop_unset_options(options), **select_split_settings(study_class, split_seed)
        )
        torch_device = resolve_device(device)
        with show_progress_bar() as progress:
            clean_graph = load_graph(
                graph, split_seed=split_seed, progress=scale_progress(progress, 0, 0.02)
            )
            *_, result = spec.iter_results(
                clean_graph, torch_device, scale_progress(progress, 0.02, 1)
            )
        if as_json:
            json_report = {
                "study": spec.name,
                "settings": spec.get_settings(),
                **encode_threat_model_and_flags(result),
                "summary": to_json_records(result.summary),
                "results": to_json_records(result.table),
            }
            print_json(clean_graph, split_seed, str(torch_device), json_report)
            return
        for table in result.build_report().tables.values():
            print_text_table(table.caption, table.formatted_cells, table.layout)
        for warning in summarize_flags(result.flags):
            out.print(f"Warning: {warning}", soft_wrap=True)
        if details := spec.describe_details(result):
            out.print(details)
        print_hardware()


for _study_class in STUDIES.values():
    _register_study_command(_study_class)
