"""The F1 drop under an attack, and its tables and chart series."""

from typing import Any

import pandas as pd

from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Series
from heta_core.plotting.tables import Table
from heta_core.presentation.labels import (
    format_drop_title,
    format_model_label,
    get_model_style,
)
from heta_core.presentation.result_tables import make_index_columns, make_percent_column
from heta_core.studies.base import aggregate_over_seeds


def add_f1_drop(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Add the column `drop`: the clean score minus the attacked score.

    Args:
        table: Clean and attacked F1 per victim, as `evaluate` returns them.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A copy of `table` with `drop`.
    """
    return table.assign(drop=table[f"clean_{metric}"] - table[f"attacked_{metric}"])


def select_transfer_rows(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Select the black-box (transfer) rows of an evaluation table, and add their F1 drop.

    Args:
        table: Clean and attacked F1 per victim, as `evaluate` returns them.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The selected rows, with `drop`.
    """
    return add_f1_drop(table[~table["white_box"]], metric)


def select_reported_rows(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Select the rows over which a mean F1 drop is reported.

    Args:
        table: Clean and attacked F1 per victim, as `evaluate` returns them.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The transfer rows, or all rows if all are white-box, with `drop`.
    """
    return (add_f1_drop if table["white_box"].all() else select_transfer_rows)(table, metric)


def make_drop_table(
    table: pd.DataFrame,
    group_columns: list[str],
    metric: str,
    note: str,
    published: pd.DataFrame | None = None,
) -> Table:
    """Tabulate each victim's F1 drop per group, and the mean over the transfer victims.

    Args:
        table: Clean and attacked F1 per victim, with `repeat` and `group_columns`.
        group_columns: The columns that identify a row of the result.
        metric: "micro_f1" or "macro_f1".
        note: Description of the settings, for the caption.
        published: A paper's scores, in the columns of `table`, to show in brackets.

    Returns:
        A row per group, with a column per victim and one for the mean. Each cell has the mean and
        the standard deviation over the seeds, in percentage points.
    """
    table = add_f1_drop(table, metric)
    means = table.pivot_table("drop", group_columns, "victim", sort=False)
    stds = (
        aggregate_over_seeds(table, [*group_columns, "victim"], "drop")
        .pivot(index=group_columns, columns="victim", values="drop_sd")
        .reindex_like(means)
    )
    white_box_mask = table.pivot_table("white_box", group_columns, "victim", sort=False) > 0
    white_box_mask = white_box_mask.reindex_like(means)
    has_white_box = white_box_mask.any(axis=None)
    has_stds = stds.notna().any(axis=None)
    summary = aggregate_over_seeds(select_transfer_rows(table, metric), group_columns, "drop")
    summary = summary.set_index(group_columns).reindex(means.index)
    caption = f"{format_drop_title(metric)}. {note}"
    if has_stds:
        caption += " Under Mean, the victims are averaged first, so their deviations can cancel."
    if has_white_box:
        caption += " * is white-box, and is excluded from the mean."
    published_drops = pd.DataFrame()
    published_means = None
    if published is not None:
        published_drops = (
            add_f1_drop(published, metric)
            .pivot_table("drop", group_columns, "victim")
            .reindex_like(means)
        )
        # A published mean over fewer victims is not comparable, so it is omitted.
        published_means = (
            published_drops.mask(white_box_mask)
            .mean(axis=1)
            .mask((published_drops.isna() & ~white_box_mask).any(axis=1))
        )
        caption += " Published values are in brackets."
    victim_columns = [
        make_percent_column(
            format_model_label(victim),
            means[victim],
            std=stds[victim] if has_stds else None,
            white_box=white_box_mask[victim] if has_white_box else None,
            published=published_drops.get(victim),
        )
        for victim in means
    ]
    mean_column = make_percent_column(
        "Mean", summary["drop"], std=summary["drop_sd"], published=published_means
    )
    return Table(caption, [*make_index_columns(means.index), *victim_columns, mean_column])


def make_drop_series(
    name: str, rows: pd.DataFrame, x: Any, color: str, marker_index: int
) -> Series:
    """Build a series of the mean F1 drop per value of `x`, with error bars over the repeats.

    Args:
        name: The legend label.
        rows: Rows with `drop` and `repeat`.
        x: Each row's category.
        color: A hex color.
        marker_index: Index of the hatch pattern or marker.

    Returns:
        The series, in percentage points.
    """
    summary = aggregate_over_seeds(rows.assign(x=x), ["x"], "drop")
    errors = [] if summary["drop_sd"].isna().all() else list(100 * summary["drop_sd"].fillna(0))
    return Series(
        name, list(summary["x"]), list(100 * summary["drop"]), color, marker_index, errors
    )


def make_series_per_victim(rows: pd.DataFrame, x: Any) -> list[Series]:
    """Build one series of F1 drops for each victim.

    Args:
        rows: Rows with `victim`, `drop` and `repeat`.
        x: Each row's category.

    Returns:
        The series, in the victims' colors.
    """
    return [
        make_drop_series(
            format_model_label(name), group_rows, group_rows["x"], *get_model_style(name)
        )
        for name, group_rows in rows.assign(x=x).groupby("victim", sort=False)
    ]


def make_series_per_group(rows: pd.DataFrame) -> list[Series]:
    """Build one series over the victims for each value of the column `group`.

    Args:
        rows: Rows with `group`, `victim`, `drop` and `repeat`.

    Returns:
        The series, in order of first appearance.
    """
    return [
        make_drop_series(
            name,
            group_rows,
            group_rows["victim"].map(format_model_label),
            palette.get_category_color(marker_index),
            marker_index,
        )
        for marker_index, (name, group_rows) in enumerate(rows.groupby("group", sort=False))
    ]


def make_run_bar_chart(table: pd.DataFrame, metric: str) -> Bars:
    """Build a bar chart of each victim's F1 drop under each of several attacks.

    Args:
        table: Clean and attacked F1 per victim, with the run's name as `group`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The chart, with one group per victim and one series per run.
    """
    return Bars(make_series_per_group(add_f1_drop(table, metric)), format_drop_title(metric))
