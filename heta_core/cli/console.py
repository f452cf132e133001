"""Console output: results on standard output, progress and errors on standard error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from heta_core.graph import Graph
from heta_core.progress import Progress
from heta_core.store.provenance import encode_provenance, get_collected_provenance

if TYPE_CHECKING:
    import pandas as pd

    from heta_core.plotting.tables import TableLayout

# Markup is disabled, so that names from users' files are printed verbatim.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Show a transient progress bar on standard error, if that is a terminal.

    Yields:
        The callback that updates the bar with a completed fraction and a status message.
    """
    text_column = bars.TextColumn("{task.description}", markup=False)
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn(), text_column
    with bars.Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda fraction, message: bar.update(task, completed=fraction, description=message)


def print_json(graph: Graph, split_seed: int, device: str, report: dict[str, Any]) -> None:
    """Print a command's results as JSON, with the graph and their code version and hardware.

    Args:
        graph: The graph that the command ran on.
        split_seed: The seed of its split.
        device: The command's device. It is reported only if no result records its own device.
        report: The command-specific fields of the JSON object.
    """
    records = get_collected_provenance()
    devices = " and ".join(sorted({record.device for record in records})) or device
    graph_metadata = {"graph": graph.name, "synthetic": graph.synthetic, "split_seed": split_seed}
    provenance = {"provenance": encode_provenance(records)}
    print(json.dumps(graph_metadata | {"device": devices} | report | provenance, indent=2))


def print_hardware() -> None:
    """Print the hardware that computed the command's results, which may come from the cache."""
    hardware = sorted({record.hardware for record in get_collected_provenance()})
    out.print(f"Device: {' and '.join(hardware)}", soft_wrap=True)


def print_text_table(caption: str, cells: pd.DataFrame, layout: TableLayout | None = None) -> None:
    """Print a table with all columns but the first aligned right.

    Args:
        caption: The line above the table.
        cells: The table's cells, as strings.
        layout: Selects the bold cells. Default: none.
    """
    table = Table(*cells.columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for column in table.columns[1:]:
        column.justify = "right"
    bold_cells = layout.bold_cells if layout else frozenset()
    for row_index, row in enumerate(cells.itertuples(index=False)):
        table.add_row(
            *(
                Text(text, "bold" if (row_index, index) in bold_cells else "")
                for index, text in enumerate(row)
            )
        )
    out.print(caption, table, sep="\n")
