"""The `heta` command. Heavy imports are deferred to the commands, so that `--help` is fast."""

import argparse
import io
import os
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from heta_core import __version__
from heta_core.cli import graph_commands
from heta_core.cli.app_command import launch_app
from heta_core.cli.cache_command import manage_cache
from heta_core.cli.console import err, out
from heta_core.cli.output_cache import run_with_output_cache
from heta_core.cli.reproduce_command import run_reproduce_command
from heta_core.cli.sweep_command import run_sweep_command
from heta_core.cli.warm_command import warm_cache
from heta_core.errors import HetaError, SettingError
from heta_core.memory import call_with_oom_handling
from heta_core.plugins import PLUGINS_ENV_VAR, load_plugins
from heta_core.store.provenance import collect_provenance
from heta_core.store.scope import enter_call_scope

cli = typer.Typer(
    help="See how heterogeneous graph neural networks fail under attack.",
    epilog="Every command takes --plugin MODULE, which registers your own models and attacks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def print_version(is_requested: bool) -> None:
    """Print the package version and exit, if `--version` was passed.

    Args:
        is_requested: The value of the option.
    """
    if is_requested:
        typer.echo(f"heta {__version__}")
        raise typer.Exit


@cli.callback()
def declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declare the options that precede a command.

    Args:
        version: Handled by `print_version`.
    """


cli.command("app")(launch_app)

# Options of a command that forwards its arguments to a lazily imported Typer application.
FORWARDING_OPTIONS: dict[str, Any] = {
    "add_help_option": False,
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
}


def _forward_command(name: str, arguments: list[str]) -> None:
    """Repeat the cached output of a command, or else import its Typer application and run it."""

    def run_command() -> None:
        application = resolve_name(f"{__name__}.{name}_command:{name}_cli")
        application(arguments, prog_name=f"heta {name}")

    run_with_output_cache([name, *arguments], run_command)


@cli.command("attack", **FORWARDING_OPTIONS)
def dispatch_attack_command(context: typer.Context) -> None:
    """Attack a graph and evaluate the victims against a random baseline."""
    _forward_command("attack", context.args)


@cli.command("study", **FORWARDING_OPTIONS)
def dispatch_study_command(context: typer.Context) -> None:
    """Run a study: attacks side by side, transfer, ablations, sweeps and more."""
    _forward_command("study", context.args)


@cli.command("export", **FORWARDING_OPTIONS)
def dispatch_export_command(context: typer.Context) -> None:
    """Write a view's figures and tables, or a run's HTML page, without a browser."""
    _forward_command("export", context.args)


@cli.command("audit", **FORWARDING_OPTIONS)
def dispatch_audit_command(context: typer.Context) -> None:
    """Find each model's worst case over attacks, budgets and seeds, and write a report."""
    _forward_command("audit", context.args)


cli.command("reproduce")(run_reproduce_command)
cli.command("sweep")(run_sweep_command)
cli.command("warm")(warm_cache)
cli.command("cache")(manage_cache)
cli.command("add")(graph_commands.run_add_command)
cli.command("graphs")(graph_commands.run_graphs_command)
cli.command("import")(graph_commands.run_import_command)


@cli.command("runs")
def print_saved_runs() -> None:
    """List the saved runs."""
    from heta_core.attacks.saved_runs import saved_runs
    from heta_core.presentation.timestamps import format_timestamp

    table = Table("Id", "Name", "Saved", "Run", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap = True
    for saved in saved_runs():
        name = f"{saved.name} (pinned)" if saved.pinned else saved.name
        saved_at = saved.saved_at and format_timestamp(saved.saved_at)
        table.add_row(saved.id, name, saved_at, saved.read_error or saved.description)
    out.print(table if table.rows else "No run is saved yet. `heta attack --save NAME` saves one.")


def main() -> None:
    """Load the plugins and run the command in `sys.argv`.

    Raises:
        SystemExit: With status 2 after a `SettingError`, 1 after another `HetaError`, and otherwise
            the command's status.
    """
    # Redirected output on Windows defaults to a code page that has no β or μ.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    # Plugins are loaded first, because their attacks' settings become options.
    parser = argparse.ArgumentParser("heta", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    known_arguments, remaining_arguments = parser.parse_known_args()
    if known_arguments.plugin:
        os.environ[PLUGINS_ENV_VAR] = os.pathsep.join(
            [os.environ.get(PLUGINS_ENV_VAR, ""), *known_arguments.plugin]
        )
    try:
        load_plugins()
        with collect_provenance(), enter_call_scope():
            call_with_oom_handling(lambda: cli(remaining_arguments))
    except HetaError as error:
        err.print(f"Error: {error}", soft_wrap=True)
        sys.exit(2 if isinstance(error, SettingError) else 1)
