"""The cells of a results table, with their emphasis and test marks, in either paper's layout."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd

from heta_core.plotting.tables import MISSING, Column, Table, TableLayout, format_percent
from heta_core.presentation.captions import join_with_and
from heta_core.presentation.labels import METRIC_LABELS, format_column_value, format_model_label
from heta_core.studies.paired_tests import (
    CONFIDENCE_LEVEL,
    MIN_SEEDS,
    Outcome,
    compute_confidence_interval,
)

LayoutName = Literal["heta", "edge-attention"]

CLEAN_LABEL = "Clean"
# The attacks that share these values are compared with each other.
BLOCK_KEYS = ["graph", "victim", "rate", "family", "source_group"]
COLUMN_KEYS: dict[LayoutName, str] = {"heta": "rate", "edge-attention": "victim"}
KEY_TITLES = {
    "graph": "Graph",
    "victim": "Victim",
    "rate": "Rate",
    "family": "Type",
    "source_group": "Source",
    "variant": "Attack",
}


class ScoreCell(NamedTuple):
    """The F1 of one victim under one attack, over the seeds. The default is an empty cell.

    Attributes:
        mean: The mean, in percent.
        sd: The sample standard deviation, in percent. NaN for one seed.
        best: Whether no attack of its block has a lower mean, at the displayed precision.
        significant: Whether it is significantly lower than every other attack of its block.
        no_effect: Whether it was tested, and is not significantly lower than the clean score.
        white_box: Whether the attacker accessed the victim's weights.
    """

    mean: float = math.nan
    sd: float = math.nan
    best: bool = False
    significant: bool = False
    no_effect: bool = False
    white_box: bool = False


def _format_score_cell(mean: float, **extras: Any) -> str:
    cell = ScoreCell(mean, **extras)
    if math.isnan(mean):
        return MISSING
    text = f"{mean:.1f}" if math.isnan(cell.sd) else f"{mean:.1f} ± {cell.sd:.1f}"
    if cell.white_box:
        text = f"({text})"
    return text + ("†" if cell.significant else "") + ("°" if cell.no_effect else "")


def _is_significantly_lower(first: pd.Series, second: pd.Series) -> bool:
    return compute_confidence_interval(second - first).outcome is Outcome.SUPPORTED


def _iter_block_cells(rows: pd.DataFrame, metric: str) -> Iterator[tuple[str, ScoreCell]]:
    """Compare the attacks of one block, and yield each one's label and cell."""
    scores = rows.pivot(index="repeat", columns="variant", values=f"attacked_{metric}")
    clean_scores = rows.groupby("repeat")[f"clean_{metric}"].first()
    white_box_mask = rows.groupby("variant")["white_box"].any()
    transferred = scores.loc[:, ~white_box_mask]
    if white_box_mask.any() and transferred.shape[1] == 1:
        # A baseline is not the best attack merely because all others are white-box.
        transferred = transferred.iloc[:, :0]
    lowest_text = format_percent(transferred.mean().min())
    for variant, values in scores.items():
        is_best = variant in transferred and format_percent(values.mean()) == lowest_text
        others = [other for name, other in transferred.items() if name != variant]
        is_significant = (
            is_best
            and len(others) > 0
            and all(_is_significantly_lower(values, other) for other in others)
        )
        has_no_effect = values.count() >= MIN_SEEDS and not _is_significantly_lower(
            values, clean_scores
        )
        marks = is_best, is_significant, has_no_effect, bool(white_box_mask[variant])
        yield variant, ScoreCell(100 * values.mean(), 100 * values.std(), *marks)


def _iter_cells(
    table: pd.DataFrame, layout: LayoutName, metric: str
) -> Iterator[tuple[dict[str, Any], ScoreCell]]:
    """Yield each cell with its value of each of `KEY_TITLES`. "" marks one that does not apply."""
    for (graph, victim), rows in table.groupby(["graph", "victim"], sort=False):
        scores = 100 * rows.groupby("repeat")[f"clean_{metric}"].first()
        keys = dict.fromkeys(KEY_TITLES, "") | {"graph": graph, "victim": victim}
        for rate in table["rate"].unique() if layout == "heta" else [""]:
            cell = ScoreCell(scores.mean(), scores.std())
            yield keys | {"rate": rate, "variant": CLEAN_LABEL}, cell
    for values, rows in table.groupby(BLOCK_KEYS, sort=False):
        for variant, cell in _iter_block_cells(rows, metric):
            yield dict(zip(BLOCK_KEYS, values, strict=True)) | {"variant": variant}, cell


def _format_key(name: str, value: Any) -> str:
    if value == "" or pd.isna(value):
        return ""
    return format_model_label(value) if name == "source_group" else format_column_value(name, value)


def _make_label_column(name: str, values: list[Any]) -> Column:
    if name != "rate":
        return Column(KEY_TITLES[name], [_format_key(name, value) for value in values])
    rates = [math.nan if value == "" else value for value in values]
    return Column(KEY_TITLES[name], rates, lambda rate: _format_key(name, rate))


def _make_score_column(title: str, cells: list[ScoreCell]) -> Column:
    extras = {name: [getattr(cell, name) for cell in cells] for name in ScoreCell._fields[1:]}
    return Column(title, [cell.mean for cell in cells], _format_score_cell, extras)


def _describe_marks(table: pd.DataFrame, cells: Sequence[ScoreCell]) -> str:
    compared_keys = ["victim", "rate"]
    if table["family"].nunique() > 1:
        compared_keys.append("type of attack")
    if (table["source_group"] != "").any():
        compared_keys.append("source")
    text = f"Bold: the strongest attack for each {join_with_and(compared_keys)}."
    if any(cell.white_box for cell in cells):
        text += " Parentheses: white-box, which is not ranked."
    if table["repeat"].nunique() < MIN_SEEDS:
        return (
            f"{text} No significance is marked, because the paired t-test needs {MIN_SEEDS} seeds."
        )
    return (
        f"{text} †: significantly lower than each other attack there. °: not significantly lower "
        f"than clean (two-sided t-tests paired by seed, p < {1 - CONFIDENCE_LEVEL:.2f}, not "
        "corrected for the number of cells)."
    )


def make_results_table(
    table: pd.DataFrame, layout: LayoutName, metrics: Sequence[str], note: str
) -> Table:
    """Tabulate each victim's clean and attacked F1, with the best attacks and the test marks.

    Args:
        table: The rows of a `ResultsTable` study. They may be partial.
        layout: "heta" for a column per rate, or "edge-attention" for a column per victim.
        metrics: "micro_f1", "macro_f1" or both, in the order of their columns.
        note: The description of the seeds and the threat models, for the caption.

    Returns:
        The table, in percent. The further fields of `ScoreCell` are its columns' extras.
    """
    column_key = COLUMN_KEYS[layout]
    orders = {name: list(dict.fromkeys(["", *table[name]])) for name in KEY_TITLES}
    orders["rate"] = ["", *sorted(table["rate"].unique())]
    orders["variant"].append(CLEAN_LABEL)
    row_keys = [name for name in KEY_TITLES if name != column_key]
    cells = {
        (tuple(keys[name] for name in row_keys), keys[column_key], metric): cell
        for metric in metrics
        for keys, cell in _iter_cells(table, layout, metric)
    }
    rows = sorted(
        {row for row, _, _ in cells},
        key=lambda row: [
            orders[name].index(item) for name, item in zip(row_keys, row, strict=True)
        ],
    )
    # The caption names the graphs, and describes a type of attack that all rows share.
    omitted_keys = {name for name in ("graph", "family") if table[name].nunique() == 1}
    columns = [
        _make_label_column(name, [row[index] for row in rows])
        for index, name in enumerate(row_keys)
        if name not in omitted_keys and any(row[index] != "" for row in rows)
    ]
    num_label_columns = len(columns)
    bold_cells: set[tuple[int, int]] = set()
    stacked_titles = {}
    for value in orders[column_key][1:]:
        for metric in metrics:
            title = heading = _format_key(column_key, value)
            if len(metrics) > 1:
                title = f"{heading} {METRIC_LABELS[metric]}"
                stacked_titles[title] = heading, METRIC_LABELS[metric]
            column_cells = [cells.get((row, value, metric), ScoreCell()) for row in rows]
            bold_cells |= {
                (index, len(columns)) for index, cell in enumerate(column_cells) if cell.best
            }
            columns.append(_make_score_column(title, column_cells))
    caption = (
        f"{join_with_and([METRIC_LABELS[metric] for metric in metrics])} (%) by "
        f"{'attack rate' if layout == 'heta' else 'victim'}; lower means a stronger attack. {note} "
        f"{_describe_marks(table, list(cells.values()))}"
    )
    return Table(
        caption, columns, TableLayout(frozenset(bold_cells), num_label_columns, stacked_titles)
    )
