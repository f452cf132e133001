"""Cosine similarity between models' edge attention (Figure 2 of the edge-attention paper).

Edge attention is the gradient saliency min(∂loss/∂w, 0) · w per edge weight w.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd

from heta_core.evaluation.victims import train_victims
from heta_core.explain.model_attention import ModelEdgeAttention, compute_model_attentions
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.figure_specs import Heatmap
from heta_core.plotting.tables import Column, Table, format_decimal
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.progress import Progress, scale_progress
from heta_core.studies.base import (
    Study,
    StudyResult,
    aggregate_over_seeds,
    describe_common_settings,
)


def compute_cosine_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the cosine similarity of two vectors.

    Args:
        first: Shape [n].
        second: Shape [n].

    Returns:
        The similarity, or NaN if either vector is zero, as for a relation that a model ignores.
    """
    first = first.astype(float)
    second = second.astype(float)
    norm_product = np.linalg.norm(first) * np.linalg.norm(second)
    return float(min(first @ second / norm_product, 1)) if norm_product else np.nan


def make_similarity_table(
    graph: Graph, model_attentions: Sequence[ModelEdgeAttention]
) -> pd.DataFrame:
    """Tabulate the cosine similarity between models' edge attention (gradient saliency).

    Args:
        graph: The clean graph.
        model_attentions: Each model's attention on `graph`.

    Returns:
        A row per relation and ordered pair of models: `relation`, `first`, `second`, `similarity`.
    """
    rows = [
        (
            name,
            first.model,
            second.model,
            compute_cosine_similarity(first.by_relation[name], second.by_relation[name]),
        )
        for name, first, second in product(graph.edges, model_attentions, model_attentions)
    ]
    return pd.DataFrame(rows, columns=["relation", "first", "second", "similarity"])


class Similarity(Study):
    """The cosine similarity of edge attention, for each relation and pair of models."""

    name: ClassVar[str] = "similarity"

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        seed = self.victim_seed + repeat
        models = train_victims(
            graph, self.victim_names, seed, device, scale_progress(progress, 0, 0.9)
        )
        attention_by_model = compute_model_attentions(
            graph, models, scale_progress(progress, 0.9, 1)
        )
        yield make_similarity_table(graph, list(attention_by_model.values())).assign(
            victim_seed=seed
        )

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        return aggregate_over_seeds(
            table[table["first"] != table["second"]], ["relation"], "similarity"
        )

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        return summarize_attention_similarity(result.table)

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        groups = result.table.groupby(["relation", "first", "second"], sort=False, as_index=False)
        means = groups["similarity"].mean()
        return [
            ReportPart(f"similarity/{name}", name, make_similarity_heatmap(means, name))
            for name in means["relation"].unique()
        ]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        note = describe_common_settings(result, mention_std=False)
        tables = [
            Table(
                f"Cosine similarity of edge attention on {relation} edges. {note}",
                pivot_similarities(rows, "first", "second", "Model"),
            )
            for relation, rows in result.table.groupby("relation", sort=False)
        ]
        return make_numbered_table_parts(tables)


def make_similarity_heatmap(table: pd.DataFrame, relation: str) -> Heatmap:
    """Build a models × models heatmap of the cosine similarity of per-edge gradient saliency.

    Args:
        table: One row per relation and ordered pair of models, as from `make_similarity_table`.
        relation: The relation to show.

    Returns:
        The heatmap, on a scale from 0 to 1.
    """
    rows = table[table["relation"] == relation]
    models = list(rows["first"].unique())
    values = rows["similarity"].to_numpy().reshape(len(models), -1).tolist()
    texts = [list(map(format_decimal, row)) for row in values]
    labels = list(map(format_model_label, models))
    return Heatmap(labels, labels, values, texts, 0, 1)


def summarize_attention_similarity(table: pd.DataFrame) -> str:
    """Summarize the cosine similarity between models' edge attention (gradient saliency).

    Args:
        table: Rows of `make_similarity_table`.

    Returns:
        Text with the mean over pairs of different models, and the most similar pair.
    """
    pairs = table[table["first"] != table["second"]].dropna()
    if pairs.empty:
        return "No two of these models rely on the same relation, so there is nothing to compare."
    top_pair = pairs.loc[pairs["similarity"].idxmax()]
    return (
        f"Two models' edge attention has a cosine of {pairs['similarity'].mean():.2f} on average. "
        f"{format_model_label(top_pair['first'])} and {format_model_label(top_pair['second'])} "
        f"agree most, on "
        f"{top_pair['relation']} ({top_pair['similarity']:.2f})."
    )


def pivot_similarities(
    table: pd.DataFrame, row_field: str, column_field: str, row_title: str
) -> list[Column]:
    """Pivot the mean cosine `similarity` to a matrix of shape [num_models, num_models].

    Args:
        table: Rows with `similarity` and two columns of model names.
        row_field: The column whose models become the rows.
        column_field: The column whose models become the columns.
        row_title: The heading of the row labels.

    Returns:
        The row labels, followed by one column per model.
    """
    matrix = table.pivot_table("similarity", row_field, column_field, sort=False, dropna=False)
    return [
        Column(row_title, list(map(format_model_label, matrix.index))),
        *(Column(format_model_label(name), list(matrix[name]), format_decimal) for name in matrix),
    ]
