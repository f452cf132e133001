"""The `heta warm [GRAPH]...` command, which precomputes the app's default results."""

import time
from typing import Annotated

import typer

from heta_core.cli.console import out, show_progress_bar
from heta_core.cli.options import Device
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.load import load_graph
from heta_core.data.user_graphs import find_user_graph_key, list_available_graphs
from heta_core.spec import get_registry_entry


def warm_cache(
    graphs: Annotated[
        list[str] | None, typer.Argument(help="Names that `heta graphs` lists. Default: demo.")
    ] = None,
    studies: Annotated[
        bool,
        typer.Option(
            "--studies", help="Also the transfer matrix and the comparison of injections."
        ),
    ] = False,
    device: Device = None,
) -> None:
    """Precompute and cache the results of the lessons and of the pages' default views."""
    names = [find_user_graph_key(name) or name.lower() for name in graphs or [DEFAULT_GRAPH]]
    for name in names:
        get_registry_entry("dataset", name, list_available_graphs())

    from heta_core.lessons.warmup import list_warmup_tasks
    from heta_core.ops.device import resolve_device

    torch_device = resolve_device(device)
    for name in names:
        with show_progress_bar() as progress:
            graph = load_graph(name, progress=progress)
        for title, task in list_warmup_tasks(graph, torch_device, studies).items():
            start_time = time.perf_counter()
            with show_progress_bar() as progress:
                task(progress)
            out.print(f"{name}: {title} ({time.perf_counter() - start_time:.0f} s)")
