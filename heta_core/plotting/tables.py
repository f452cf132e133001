"""Dataclasses for tables that keep unrounded values until rendering, and number formatters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

MISSING = "–"


@dataclass(frozen=True, eq=False)
class Column:
    """One table column: its `title`, unrounded `values` and cell formatter.

    Attributes:
        title: The column's heading.
        values: One number or text per row.
        format_cell: Renders one value. It receives the row's `extras` as keyword arguments.
        extras: Further values that each cell displays, such as a standard deviation, by name.
    """

    title: str
    values: Sequence[Any]
    format_cell: Callable[..., str] = str
    extras: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def format_cells(self) -> list[str]:
        """Format each value of the column with `format_cell`.

        Returns:
            One formatted string per row.
        """
        return [
            self.format_cell(value, **{name: extra[row] for name, extra in self.extras.items()})
            for row, value in enumerate(self.values)
        ]


class DisplayRow(NamedTuple):
    """One row of a table as it is displayed.

    Attributes:
        texts: Each cell's text. A group's label is empty except in the group's first row.
        bold_mask: Whether each cell is bold.
        group_start: Index of the first group column whose label changes in this row, or None.
    """

    texts: list[str]
    bold_mask: list[bool]
    group_start: int | None


@dataclass(frozen=True)
class TableLayout:
    """The emphasis and grouping of a table's cells, which all renderers share.

    Attributes:
        bold_cells: The (row index, column index) of each bold cell.
        num_label_columns: The number of leading columns that identify a row. All but the last of
            them group the rows.
        stacked_titles: Column title → its upper and lower heading. Adjacent columns share an equal
            upper heading.
        max_latex_rows: The number of leading rows that LaTeX prints. Default: all.
    """

    bold_cells: frozenset[tuple[int, int]] = frozenset()
    num_label_columns: int = 1
    stacked_titles: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    max_latex_rows: int | None = None

    def list_rows(self, cells: pd.DataFrame) -> list[DisplayRow]:
        """Apply the emphasis and the row grouping to formatted cells.

        Args:
            cells: `Table.formatted_cells`, or any selection of its rows with their index.

        Returns:
            One entry per row. The first has all its labels.
        """
        rows = []
        previous_labels: list[str] = []
        for row_index, *texts in cells.itertuples(name=None):
            labels = texts[: self.num_label_columns - 1]
            num_repeated = 0
            while previous_labels[num_repeated:] and (
                labels[num_repeated] == previous_labels[num_repeated]
            ):
                num_repeated += 1
            rows.append(
                DisplayRow(
                    [""] * num_repeated + texts[num_repeated:],
                    [(row_index, index) in self.bold_cells for index in range(len(texts))],
                    num_repeated if num_repeated < len(previous_labels) else None,
                )
            )
            previous_labels = labels
        return rows

    def split_titles(self, titles: Iterable[str]) -> tuple[list[tuple[str, int]], list[str]]:
        """Split column titles into two header rows.

        Args:
            titles: The titles of adjacent columns.

        Returns:
            The upper headings with the number of columns that each spans, which is an empty list
            if no column has one, and each column's lower heading.
        """
        pairs = [self.stacked_titles.get(title, ("", title)) for title in titles]
        spans = [(upper, len(list(group))) for upper, group in groupby(pairs, lambda pair: pair[0])]
        return spans if any(upper for upper, _ in spans) else [], [lower for _, lower in pairs]


PLAIN_LAYOUT = TableLayout()


@dataclass(frozen=True, eq=False)
class Table:
    """A display table: a `caption` and `columns` that store unrounded values.

    Attributes:
        caption: The caption, as plain text.
        columns: At least one column. All have the same length.
        layout: The bold cells, and the grouping of rows and columns.
    """

    caption: str
    columns: Sequence[Column]
    layout: TableLayout = PLAIN_LAYOUT

    @property
    def unrounded_values(self) -> pd.DataFrame:
        """The unrounded values, with each entry of `Column.extras` as a column "{title} {name}"."""
        series = []
        for column in self.columns:
            series.append(pd.Series(column.values, name=column.title))
            for name, values in column.extras.items():
                series.append(pd.Series(values, name=f"{column.title} {name.replace('_', ' ')}"))
        return pd.concat(series, axis=1)

    @property
    def formatted_cells(self) -> pd.DataFrame:
        """The output of `Column.format_cells` for each column, with the titles as column names."""
        series = [
            pd.Series(column.format_cells(), name=column.title, dtype=str)
            for column in self.columns
        ]
        return pd.concat(series, axis=1)


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage with one decimal place and no percent sign.

    Args:
        fraction: The value, where 1 is 100%.

    Returns:
        The text, or `MISSING` for NaN.
    """
    return MISSING if pd.isna(fraction) else f"{100 * fraction:z.1f}"


def format_decimal(value: float) -> str:
    """Format a number with two decimal places.

    Args:
        value: The number.

    Returns:
        The text, or `MISSING` for NaN.
    """
    return MISSING if pd.isna(value) else f"{value:z.2f}"


def format_mean_and_std(mean: float, std: float) -> str:
    """Format a mean and a standard deviation as percentages.

    Args:
        mean: The mean, as a fraction.
        std: The standard deviation, as a fraction. It is omitted if NaN.

    Returns:
        Text such as "12.3 ± 0.4".
    """
    return format_percent(mean) + ("" if pd.isna(std) else f" ± {format_percent(std)}")


def format_markdown_table(cells: pd.DataFrame) -> str:
    """Format a DataFrame of strings as a Markdown pipe table.

    Args:
        cells: The text of each cell, with the headings as column names.

    Returns:
        A pipe table with asterisks escaped.
    """
    rows = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(row)} |".replace("*", r"\*") for row in rows)
