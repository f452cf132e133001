"""The `heta export VIEW [GRAPH]` commands, which write figures and tables to files."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS, DEFAULT_ATTACK
from heta_core.cli.console import out, show_progress_bar
from heta_core.cli.options import (
    GRAPH_ARGUMENT_HELP,
    Device,
    SplitSeed,
    add_options,
    drop_unset_options,
    make_attack_options,
    make_spec_options,
)
from heta_core.cli.study_command import make_study_options, select_split_settings
from heta_core.errors import SettingError
from heta_core.ops.device import resolve_device
from heta_core.presentation.report_parts import ExportOptions
from heta_core.reports.base import MetricMixin
from heta_core.reports.graph_views import ScheduleView
from heta_core.reports.snippets import DEFAULT_OUTPUT_DIRECTORY, ViewRequest
from heta_core.spec import get_registry_entry
from heta_core.store.entry import guard_directory_writes
from heta_core.studies.registry import STUDIES
from heta_core.view_registry import VIEWS, make_view

export_cli = typer.Typer(
    help="Write what the app shows as files: figures as PDF, SVG, PNG and CSV, tables as LaTeX and "
    "CSV, and a run as HTML.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
OptionalGraphName = Annotated[str | None, typer.Argument(help=GRAPH_ARGUMENT_HELP)]


def _make_run_options() -> list[inspect.Parameter]:
    """Create the options that select an attack result: `--run`, `--method` and attack settings."""
    help_texts = {
        "method": f"The attack: {', '.join(ATTACKS)}. Default: {DEFAULT_ATTACK}.",
        "run": "A saved run's id, instead of a graph and an attack.",
    }
    selection_options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(help=text)],
        )
        for name, text in help_texts.items()
    ]
    return selection_options + make_attack_options(ATTACKS)


def _register_export_command(
    name: str, help_text: str | None, panel: str, view_options: list[inspect.Parameter]
) -> None:
    """Add the subcommand `heta export <name>`, listed in the help panel `panel`."""
    run_options = _make_run_options() if panel == "Views of a run" else []

    @export_cli.command(name, help=help_text, rich_help_panel=panel)
    @add_options([*view_options, *make_spec_options(ExportOptions, "Files"), *run_options])
    def export_view(
        graph: OptionalGraphName = None,
        output_directory: Annotated[
            Path, typer.Option("--out", help="The output directory.")
        ] = Path(DEFAULT_OUTPUT_DIRECTORY),
        split_seed: SplitSeed = 0,
        device: Device = None,
        **options: Any,
    ) -> None:
        settings = drop_unset_options(options)
        view_names = {parameter.name for parameter in view_options}
        view_settings = select_split_settings(STUDIES.get(name), split_seed)
        if run_options:
            attack_class = get_registry_entry(
                "attack", settings.get("method", DEFAULT_ATTACK), ATTACKS
            )
            # A user's attack can have a setting called `mode`.
            view_names -= attack_class.model_fields.keys()
        view_settings |= {key: settings.pop(key) for key in list(settings) if key in view_names}
        view = make_view(name, **view_settings)
        export_options = ExportOptions(
            **{key: settings.pop(key) for key in ExportOptions.model_fields if key in settings}
        )
        run = settings.pop("run", None)
        if run and (graph or settings):
            raise SettingError("A saved run includes its graph and settings. Pass only --run.")
        if not run and (graph is None) != (view.subject == "nothing"):
            raise SettingError(f"The view {name} takes {'no' if graph else 'a'} graph.")
        if run_options and not run:
            settings.pop("method", None)
            run = attack_class(**settings)
        # Create the directory first, so that an invalid path fails before the computation starts.
        with (
            guard_directory_writes(output_directory, "pass another directory to --out"),
            show_progress_bar() as progress,
        ):
            report = ViewRequest(view, graph or "", split_seed, run).build_report(
                resolve_device(device), progress
            )
            progress(1, "Writing the files")
            paths = (
                report.save(output_directory, **export_options.get_non_default_values())
                if report.file_formats_by_title
                else []
            )
        lines = report.finding, *report.warning_messages, report.note, *map(str, paths)
        out.print(*lines, sep="\n", soft_wrap=True)


_HELP_PANELS = {"graph": "Views of a graph", "run": "Views of a run", "nothing": "Other views"}
for _view_class in VIEWS.values():
    _view_options = (
        make_attack_options({"heta": Heta})
        if _view_class is ScheduleView
        else make_spec_options(_view_class, "View")
    )
    _register_export_command(
        _view_class.name, _view_class.__doc__, _HELP_PANELS[_view_class.subject], _view_options
    )
for _study_class in STUDIES.values():
    _view_options = make_study_options(_study_class) + make_spec_options(MetricMixin, "View")
    _register_export_command(_study_class.name, _study_class.__doc__, "Studies", _view_options)
