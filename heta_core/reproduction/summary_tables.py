"""Tables of a reproduced experiment's mean F1 scores and F1 drops across graphs."""

from collections.abc import Sequence

import pandas as pd

from heta_core.plotting.tables import Column, Table
from heta_core.presentation.captions import describe_table_threat_model
from heta_core.presentation.labels import METRIC_LABELS, format_column_value, format_model_label
from heta_core.presentation.result_tables import make_percent_column
from heta_core.reproduction.claims import compute_drops_by_seed, list_graph_names

VICTIM_MEAN_NOTE = (
    "± is the standard deviation over seeds of the victims' mean. The experiment's own table has "
    "each victim's, which can be larger."
)


def make_clean_score_table(table: pd.DataFrame, published: pd.DataFrame, metric: str) -> Table:
    """Tabulate the mean ± standard deviation of the clean scores, with the published values.

    Args:
        table: An experiment's rows for all graphs and seeds.
        published: The paper's table.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A table with one row per graph and one column per victim.
    """
    column = f"clean_{metric}"
    keys = ["graph", "victim"]
    by_seed = table[~table["white_box"]].groupby([*keys, "repeat"], sort=False)[column].first()
    groups = by_seed.groupby(keys, sort=False)
    graphs = table["graph"].unique()
    victims = table["victim"].unique()
    means, stds, published_scores = (
        values.unstack().reindex(graphs, columns=victims)
        for values in (
            groups.agg(pd.Series.mean),
            groups.agg(pd.Series.std),
            published.groupby(keys)[column].first(),
        )
    )
    score_columns = [
        make_percent_column(
            format_model_label(name), means[name], std=stds[name], published=published_scores[name]
        )
        for name in victims
    ]
    caption = f"Clean {METRIC_LABELS[metric].lower()[:-2]}F1 (%). Published values are in brackets."
    return Table(caption, [Column("Graph", list(graphs)), *score_columns])


def make_mean_drop_table(table: pd.DataFrame, by: list[str], caption: str) -> Table:
    """Tabulate the mean ± standard deviation over seeds of the micro-F1 drop.

    Args:
        table: An experiment's rows for all graphs and seeds.
        by: The columns to group by.
        caption: The caption, to which the threat model is appended.

    Returns:
        A table with one row per group and one column per graph.
    """
    groups = table[by].drop_duplicates().to_dict("records")
    labels = [", ".join(format_column_value(*item) for item in group.items()) for group in groups]
    drop_columns = [
        make_seed_mean_column(
            graph, [compute_drops_by_seed(table, graph=graph, **group) for group in groups]
        )
        for graph in list_graph_names(table)
    ]
    columns = [Column(", ".join(by).capitalize(), labels), *drop_columns]
    return Table(f"{caption} {VICTIM_MEAN_NOTE} {describe_table_threat_model(table)}", columns)


def make_seed_mean_column(
    title: str, rows: Sequence[pd.Series], published: Sequence[float] | None = None
) -> Column:
    """Build a column of means and standard deviations over seeds.

    Args:
        title: The heading.
        rows: For each row, one fraction per seed.
        published: For each row, the paper's fraction or NaN.

    Returns:
        The column, in percent.
    """
    means = [values.mean() for values in rows]
    stds = [values.std() for values in rows]
    return make_percent_column(title, means, std=stds, published=published)
