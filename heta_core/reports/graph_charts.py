"""Charts of graph statistics and relation importance."""

import numpy as np
import pandas as pd

from heta_core.data.graph_statistics import make_class_table, make_degree_table
from heta_core.graph import Graph
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Heatmap, Lines, Series
from heta_core.presentation.labels import METRIC_LABELS, format_drop_title, format_model_label
from heta_core.reports.score_charts import make_model_series
from heta_core.studies.relation_drop import compute_relation_drops


def make_relation_drop_bar_chart(table: pd.DataFrame, metric: str) -> Bars:
    """Build a bar chart of each victim's F1 drop when one relation is removed.

    Args:
        table: Clean and post-removal F1 per removed relation and victim, from `relation_drop`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The chart, with one group per relation, in percentage points.
    """
    f1_drops = compute_relation_drops(table, metric)
    series = [make_model_series(victim, f1_drops.index, f1_drops[victim]) for victim in f1_drops]
    return Bars(series, format_drop_title(metric))


def make_relation_ablation_bar_chart(table: pd.DataFrame, metric: str) -> Bars:
    """Build HeTa's Figure 1: each victim's F1 on the clean graph and without each relation.

    Args:
        table: Clean and post-removal F1 per removed relation and victim, from `relation_drop`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The chart, with one group per victim, in percent.
    """
    clean_rows = table.drop_duplicates("victim")
    victims = list(map(format_model_label, clean_rows["victim"]))
    series = [Series("Clean", victims, list(100 * clean_rows[f"clean_{metric}"]), palette.NEUTRAL)]
    for marker_index, (relation, rows) in enumerate(table.groupby("relation", sort=False)):
        scores = list(100 * rows[f"dropped_{metric}"])
        series.append(
            Series(
                f"without {relation}",
                victims,
                scores,
                palette.get_category_color(marker_index),
                marker_index + 1,
            )
        )
    return Bars(series, f"{METRIC_LABELS[metric]} (%)")


def make_mu_bar_chart(mu: dict[str, float]) -> Bars:
    """Build a bar chart of the surrogate's learned relation weights μ.

    Args:
        mu: Weights by relation name.

    Returns:
        The chart, with one bar per relation.
    """
    series = Series(format_model_label("mu"), list(mu), list(mu.values()), palette.SURROGATE)
    return Bars([series], "Relation weight μ", decimals=2)


def make_agreement_heatmap(agreement: pd.DataFrame) -> Heatmap:
    """Build a heatmap of the correlations between models' rankings of the relations.

    Args:
        agreement: Square correlation matrix with model names as columns. NaN is shown as "tied".

    Returns:
        The heatmap, on a scale from −1 to 1.
    """
    names = list(map(format_model_label, agreement.columns))
    texts = agreement.map(lambda value: "tied" if np.isnan(value) else f"{value:.2f}")
    return Heatmap(names, names, agreement.to_numpy().tolist(), texts.to_numpy().tolist(), -1, 1)


def make_schedule_heatmap(graph: Graph, schedule: np.ndarray) -> Heatmap:
    """Build a heatmap of the relation weights at each step of HeTa.

    Args:
        graph: The attacked graph.
        schedule: Relation weights, shape [num_steps, num_relations].

    Returns:
        A relations × steps heatmap that marks the relation attacked at each step.
    """
    attacked_mask = schedule.argmax(1) == np.arange(schedule.shape[1])[:, None]
    steps = [str(step + 1) for step in range(len(schedule))]
    texts = np.where(attacked_mask, "●", "").tolist()
    relations = list(graph.schema.relation_names)
    return Heatmap(relations, steps, schedule.T.tolist(), texts, 0, 1, "Step")


def make_degree_line_chart(graph: Graph) -> Lines:
    """Build a log-log chart of the complementary cumulative degree distribution.

    Args:
        graph: The graph to describe.

    Returns:
        The chart, with one line per node type.
    """
    series = []
    for node_type, rows in make_degree_table(graph).groupby("type", sort=False):
        type_index = palette.get_node_type_index(graph, node_type)
        percentages = list(100 * rows["share"])
        series.append(
            Series(
                node_type,
                list(rows["degree"]),
                percentages,
                palette.get_category_color(type_index),
                type_index,
            )
        )
    return Lines(series, "Degree", "Nodes with at least this degree (%)", log_axes="xy")


def make_class_bar_chart(graph: Graph) -> Bars:
    """Build a bar chart of the number of nodes per class in each split.

    Args:
        graph: The graph to describe.

    Returns:
        The chart, with one group per split and one series per class.
    """
    table = make_class_table(graph)
    split_names = ["Training", "Validation", "Test"]
    series = [
        Series(name, split_names, list(counts), palette.get_category_color(label), label)
        for label, (name, counts) in enumerate(table.iterrows())
    ]
    return Bars(series, "Nodes", decimals=0)
