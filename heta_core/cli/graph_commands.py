"""`heta add` and `heta graphs` for saved graphs, and `heta import` for exported attack results."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from heta_core.cli.console import out, show_progress_bar
from heta_core.cli.options import (
    GraphName,
    SplitSeed,
    add_options,
    drop_unset_options,
    make_spec_options,
)
from heta_core.data.archives import get_archive_stem
from heta_core.data.load import import_graph, load_graph
from heta_core.data.read_options import ReadOptions
from heta_core.data.user_graphs import add_graph, delete_graph, list_available_graphs


@add_options(make_spec_options(ReadOptions, "Corrections to the import plan"))
def run_add_command(
    path: Annotated[
        Path, typer.Argument(help="A directory, an archive, or a file in a supported format.")
    ],
    name: Annotated[str | None, typer.Option(help="Default: the file name.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Show the import plan and the graph, and save no graph.")
    ] = False,
    plan: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A saved import plan to apply. Default: a heta-plan.json among the files.",
        ),
    ] = None,
    save_plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the import plan to this JSON file.")
    ] = None,
    metapath: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RELATION,...",
            help="A metapath for HAN, as its outward half from the target type. Repeatable.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Read a graph and save it, so that the app and all commands can load it by name."""
    from heta_core.data.graph_statistics import (
        make_class_table,
        make_node_table,
        make_relation_table,
    )
    from heta_core.data.plan.summary import format_plan
    from heta_core.reports.graph_views import summarize_graph

    with show_progress_bar() as progress:
        outcome = import_graph(path, plan, progress=progress, **drop_unset_options(options))
    graph = outcome.graph
    if graph and metapath:
        graph = graph.with_metapaths(*metapath)
        outcome.plan.metapaths = graph.schema.routes
    if check or outcome.plan.questions:
        out.print(format_plan(outcome.plan), end="\n\n", soft_wrap=True)
    if save_plan:
        outcome.plan.save(save_plan)
    graph = graph or outcome.require_graph()
    tables = [
        make_table(graph).round(1).to_string(index=False)
        for make_table in (make_node_table, make_relation_table)
    ]
    output_sections = [
        summarize_graph(graph),
        *tables,
        make_class_table(graph).to_string(),
        "\n".join(graph.notes),
    ]
    if not check:
        output_sections.append(
            f"Saved as {add_graph(graph, name or get_archive_stem(path.absolute()))}."
        )
    out.print(*filter(None, output_sections), sep="\n\n", soft_wrap=True)


def run_graphs_command(
    delete: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete a graph that you added.")
    ] = None,
) -> None:
    """List the graphs that can be loaded by name."""
    if delete is not None:
        delete_graph(delete)
    table = Table("Key", "Name", "About", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap = True
    for key, entry in list_available_graphs().items():
        table.add_row(key, entry.label, entry.summary)
    out.print(table)


def run_import_command(
    file: Annotated[Path, typer.Argument(help="A file from `heta export data`.")],
    graph: GraphName,
    split_seed: SplitSeed = 0,
) -> None:
    """Import an exported run as a saved run. It must have been computed on this graph."""
    from heta_core.attacks.run_export import import_run, read_exported_name
    from heta_core.attacks.saved_runs import save_run

    run = import_run(file, load_graph(graph, split_seed=split_seed))
    run_id = save_run(run, read_exported_name(file))
    out.print(run.description, f"Saved as {run_id}.", sep="\n")
