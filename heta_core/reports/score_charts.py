"""Bar and line charts of the victim models' F1 scores and of an attack's edge flip counts."""

from collections.abc import Sequence

import pandas as pd

from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Lines, Series
from heta_core.presentation.labels import METRIC_LABELS, format_model_label, get_model_style


def make_model_series(name: str, x: Sequence[object], fractions: pd.Series) -> Series:
    """Build a chart series with a model's color and marker, and values in percent.

    Args:
        name: The model's name.
        x: Category names or x coordinates.
        fractions: One value per element of `x`, where 1 is 100%.

    Returns:
        The series.
    """
    return Series(format_model_label(name), list(x), list(100 * fractions), *get_model_style(name))


def make_score_bar_chart(table: pd.DataFrame, metric: str, stages: dict[str, str]) -> Bars:
    """Build a bar chart of F1 scores, with one group per victim and one bar per stage.

    Args:
        table: One row per victim, with a `{stage}_{metric}` column for each stage.
        metric: "micro_f1" or "macro_f1".
        stages: Legend labels by column prefix, such as "clean".

    Returns:
        The chart, in percent.
    """
    colors = {"clean": palette.NEUTRAL, "random": palette.CATEGORY_COLORS[4]}
    victims = list(map(format_model_label, table["victim"]))
    series = [
        Series(
            name,
            victims,
            list(100 * table[f"{stage}_{metric}"]),
            colors.get(stage, palette.ATTACK),
            marker_index,
        )
        for marker_index, (stage, name) in enumerate(stages.items())
    ]
    return Bars(series, f"{METRIC_LABELS[metric]} (%)")


def make_step_line_chart(curve: pd.DataFrame, metric: str) -> Lines:
    """Build a line chart of each victim's F1 score against the attack step.

    Args:
        curve: One row per victim and step, with the columns `victim`, `step` and the one named by
            `metric`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The chart, in percent.
    """
    series = [
        make_model_series(victim, rows["step"], rows[metric])
        for victim, rows in curve.groupby("victim", sort=False)
    ]
    return Lines(series, "Step", f"{METRIC_LABELS[metric]} (%)")


def make_flip_bar_chart(counts: pd.DataFrame) -> Bars:
    """Build a bar chart of the number of added and removed edges per relation.

    Args:
        counts: Rows with the columns `relation`, `added` and `removed`.

    Returns:
        The chart.
    """
    series = [
        Series(
            edit_type.capitalize(),
            list(counts["relation"]),
            list(counts[edit_type]),
            color,
            marker_index,
        )
        for marker_index, (edit_type, color) in enumerate(
            (("added", palette.ADDED), ("removed", palette.REMOVED))
        )
    ]
    return Bars(series, "Edges", decimals=0)
