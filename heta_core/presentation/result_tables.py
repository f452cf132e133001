"""Conversion of result rows to display tables and JSON records."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from heta_core.plotting.tables import MISSING, Column, Table
from heta_core.presentation.captions import describe_table_threat_model
from heta_core.presentation.labels import METRIC_LABELS, format_column_value

FORMATS_BY_DTYPE: dict[str, Callable[[Any], str]] = {
    "i": "{:,}".format,
    "f": "{:z.1f}".format,
    "b": lambda value: "yes" if value else "",
}


def format_column_title(name: str) -> str:
    """Convert the name of a result column to a heading.

    Args:
        name: A name such as `node_degree` or `clean_micro_f1`.

    Returns:
        A heading such as "Node degree" or "Micro-F1 clean".
    """
    for metric, label in METRIC_LABELS.items():
        if name.endswith(metric):
            return f"{label} {name.removesuffix(metric).replace('_', ' ')}".strip()
    return name[0].upper() + name[1:].replace("_", " ")


def _format_percent_cell(
    value: float, sd: float = math.nan, white_box: bool = False, published: float = math.nan
) -> str:
    text = MISSING if pd.isna(value) else f"{value:z.1f}"
    if pd.notna(sd):
        text += f" ± {sd:z.1f}"
    if white_box:
        text += "*"
    if pd.notna(published):
        text += f" [{published:z.1f}]"
    return text


def make_percent_column(
    title: str,
    fractions: Iterable[float],
    *,
    std: Iterable[float] | None = None,
    white_box: Iterable[bool] | None = None,
    published: Iterable[float] | None = None,
) -> Column:
    """Build a column of percentages, whose cells are rendered as "12.3 ± 0.4* [11.9]".

    Args:
        title: The heading.
        fractions: One value per row, where 1 is 100%.
        std: Each row's standard deviation, as a fraction. NaN is not rendered.
        white_box: Whether each row is marked with an asterisk.
        published: Each row's value in a paper, as a fraction. NaN is not rendered.

    Returns:
        The column, with its values and extras in percent.
    """
    extras: dict[str, list[Any]] = {}
    if std is not None:
        extras["sd"] = [100 * value for value in std]
    if white_box is not None:
        extras["white_box"] = list(white_box)
    if published is not None:
        extras["published"] = [100 * value for value in published]
    return Column(title, [100 * value for value in fractions], _format_percent_cell, extras)


def make_key_column(name: str, values: Iterable[Any]) -> Column:
    """Build a column that identifies rows, such as their victim, attack or rate.

    Args:
        name: The name of the result column, which selects the heading and the format.
        values: One value per row.

    Returns:
        The column. Model and attack names are replaced by their labels.
    """
    values = list(values)
    format_value = partial(format_column_value, name)
    if all(isinstance(value, str) for value in values):
        return Column(format_column_title(name), list(map(format_value, values)))
    return Column(format_column_title(name), values, format_value)


def make_index_columns(index: pd.Index) -> list[Column]:
    """Build a display `Column` for each index level of a pivot table.

    Args:
        index: The pivot table's index, whose levels are named after result columns.

    Returns:
        One column of row labels per index level.
    """
    return [make_key_column(name, index.get_level_values(name)) for name in index.names]


def make_result_table(
    caption: str, rows: pd.DataFrame, formats: Mapping[str, Callable[[Any], str]] | None = None
) -> Table:
    """Convert a DataFrame of results to a display `Table`.

    Args:
        caption: The caption.
        rows: Any result table.
        formats: Cell formats by column name. The default depends on the column's dtype.

    Returns:
        The table, with readable headings, victim labels and F1 scores in percent.
    """
    columns = []
    for name, values in rows.items():
        title = format_column_title(name)
        if name.endswith(tuple(METRIC_LABELS)):
            columns.append(make_percent_column(title, values))
        elif name == "victim":
            columns.append(make_key_column(name, values))
        else:
            format_cell = (formats or {}).get(name) or FORMATS_BY_DTYPE.get(values.dtype.kind, str)
            columns.append(Column(title, list(values), format_cell))
    return Table(caption, columns)


def _format_number_cell(value: float, sd: float = math.nan) -> str:
    text = MISSING if pd.isna(value) else f"{value:z.4g}"
    return text if pd.isna(sd) else f"{text} ± {sd:.2g}"


def make_summary_table(caption: str, summary: pd.DataFrame) -> Table:
    """Convert a study's means and standard deviations over seeds to a display table.

    Args:
        caption: The caption.
        summary: Rows in which a column `{name}_sd` is the standard deviation of the column `name`.

    Returns:
        The table, with each standard deviation beside its mean. F1 scores and `drop` are in
        percent, and other floating-point numbers are rendered with four significant digits.
    """
    columns = []
    for name, values in summary.items():
        if name.endswith("_sd") and name.removesuffix("_sd") in summary:
            continue
        title = format_column_title(name)
        std = summary.get(f"{name}_sd")
        if name == "drop" or name.endswith(tuple(METRIC_LABELS)):
            columns.append(make_percent_column(title, values, std=std))
        elif values.dtype.kind == "f":
            extras = {} if std is None else {"sd": list(std)}
            columns.append(Column(title, list(values), _format_number_cell, extras))
        else:
            columns.append(make_key_column(name, values))
    return Table(caption, columns)


def make_target_table(scores: pd.DataFrame) -> Table:
    """Tabulate how many target nodes meet a targeted attack's criterion before and after it.

    Args:
        scores: The per-victim scores that `evaluate` returns for a targeted attack.

    Returns:
        One row per victim.
    """
    names = {"clean_targets_fallen": "before", "attacked_targets_fallen": "after"}
    rows = scores.rename(columns=names)[["victim", "targets", *names.values()]]
    rows = rows.assign(white_box=scores["white_box"]) if scores["white_box"].any() else rows
    caption = f"Target nodes that meet the attack's goal. {describe_table_threat_model(scores)}"
    return make_result_table(caption, rows)


def select_score_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Select the displayed columns of a DataFrame of the victim models' F1 scores.

    Args:
        table: Rows of `evaluate_with_random_baseline` or `relation_drop`.

    Returns:
        The victim, any relation, the F1 of each stage, and `white_box` if any victim is.
    """
    scores = table.filter(regex="^(victim|relation|(clean|random|attacked|dropped)_m.cro_f1)$")
    has_white_box = "white_box" in table and table["white_box"].any()
    return scores.assign(white_box=table["white_box"]) if has_white_box else scores


def to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Convert a table to JSON-serializable records.

    Args:
        table: Any table.

    Returns:
        One dictionary per row, with None for missing values, because JSON has no NaN.
    """
    return table.astype(object).where(table.notna(), None).to_dict("records")
