"""Output of benchmark results as Markdown tables."""

import pandas as pd

from heta_core.plotting.tables import format_markdown_table


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print a titled Markdown table, with floats rounded to one decimal place.

    Args:
        title: The line above the table.
        table: The results.
    """
    cells = table.map(lambda value: f"{value:,.1f}" if isinstance(value, float) else str(value))
    print(f"\n{title}\n\n{format_markdown_table(cells)}", flush=True)
