"""Attack transferability from each source (surrogate) model to each victim model.

See Tables 2 and 3 of the edge-attention paper.
"""

from typing import ClassVar, cast

import numpy as np
import pandas as pd
from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.run import Run
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd, Fgsm, GradientAttack, Pgd
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.graph import Graph
from heta_core.models.model_training import train
from heta_core.models.registry import VICTIMS, ModelName
from heta_core.models.trained_model import TrainedModel
from heta_core.plotting.figure_specs import Heatmap, Scatter, Series
from heta_core.plotting.tables import Column, Table, format_decimal
from heta_core.presentation.captions import (
    describe_f1_drop,
    describe_table_threat_model,
    format_count,
)
from heta_core.presentation.labels import format_drop_title, format_model_label, get_model_style
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.presentation.result_tables import format_column_title
from heta_core.spec import NonEmptyTuple
from heta_core.studies.attention import compute_cosine_similarity, pivot_similarities
from heta_core.studies.base import StudyResult
from heta_core.studies.comparison import SingleAttackStudy
from heta_core.studies.f1_drop import add_f1_drop, select_transfer_rows


class Transfer(SingleAttackStudy):
    """The source × victim matrix of an edge attack."""

    name: ClassVar[str] = "transfer"
    varied_columns: ClassVar[tuple[str, ...]] = ("source",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (EaFgsm, EaPgd, Fgsm, Pgd)

    sources: NonEmptyTuple[ModelName] = Field(
        default=VICTIMS, title="Sources", description="The models that the attacker trains."
    )

    def build_attack_variants(self, graph: Graph) -> dict[str, Attack]:
        return {name: self.attack.replace_settings(source=name) for name in self.sources}

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        return summarize_transfer(result.table, metric)

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return [ReportPart("transfer", "Transfer", make_transfer_heatmap(result, metric))]


class TransferSimilarity(Transfer):
    """Whether an attack transfers better between models with similar edge attention."""

    name: ClassVar[str] = "transfer-similarity"

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        spec = cast(GradientAttack, run.spec)
        source_model = train(
            run.graph, spec.source, seed=spec.source_seed, device=victims[0].device
        )
        source_attention, *victim_attentions = (
            ModelEdgeAttention.from_model(run.graph, model).saliency_vector
            for model in (source_model, *victims)
        )
        return (
            super()
            .compute_run_rows(run, victims)
            .assign(
                similarity=[
                    compute_cosine_similarity(source_attention, attention)
                    for attention in victim_attentions
                ]
            )
        )

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        """Correlate edge-saliency similarity with F1 drop over seed-averaged model pairs."""
        columns = ["similarity", "drop"]
        pairs = select_transfer_rows(table).groupby(["source", "victim"])[columns].mean()
        # Centering per victim removes vulnerability that does not depend on the source model.
        centered = pairs - pairs.groupby("victim").transform("mean")
        correlations = {
            "pearson": pairs.corr("pearson"),
            "spearman": pairs.corr("spearman"),
            "pearson_within_victim": centered.corr("pearson"),
        }
        row = {name: matrix.iloc[0, 1] for name, matrix in correlations.items()}
        return pd.DataFrame([{"pairs": len(pairs)} | row])

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        rows = select_transfer_rows(result.table, metric)
        scatter = _make_similarity_scatter_plot(rows, format_drop_title(metric))
        return [
            *super().make_figures(result, metric),
            ReportPart("similarity", "Drop against similarity", scatter),
        ]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        threat_text = describe_table_threat_model(result.table)
        similarities = pivot_similarities(result.table, "source", "victim", "Source")
        correlations = [
            Column(
                format_column_title(name), list(values), str if name == "pairs" else format_decimal
            )
            for name, values in result.summary.items()
        ]
        tables = [
            self.tabulate_drops(result, metric),
            Table(f"Cosine similarity of edge attention. {threat_text}", similarities),
            Table(f"Its correlation with the drop, off the diagonal. {threat_text}", correlations),
        ]
        return make_numbered_table_parts(tables)


def make_transfer_heatmap(result: StudyResult, metric: str) -> Heatmap:
    """Build a sources × victims heatmap of F1 drops.

    Args:
        result: The result of a transfer study. Sources without results yet have empty rows.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The heatmap, in percentage points. White-box cells are outlined and marked with ★.
    """
    spec = cast(Transfer, result.spec)
    table = result.table
    # Sources that are also victims come first, in column order, so white-box cells are diagonal.
    victims = list(spec.victim_names)
    sources = [name for name in dict.fromkeys([*victims, *spec.sources]) if name in spec.sources]
    rows = table.assign(lost=100 * add_f1_drop(table, metric)["drop"])
    values = rows.pivot_table("lost", "source", "victim").reindex(sources, columns=victims)
    white_box = rows.pivot_table("white_box", "source", "victim").reindex(sources, columns=victims)
    texts = values.map(lambda value: "" if np.isnan(value) else f"{value:z.1f}")
    return Heatmap(
        list(map(format_model_label, sources)),
        list(map(format_model_label, victims)),
        values.to_numpy().tolist(),
        texts.mask(white_box > 0, texts + " ★").to_numpy().tolist(),
        min_value=0,
        max_value=max(1, values.max(axis=None)),
        x_title=f"Victim: {format_drop_title(metric)}",
        y_title="Source",
        outlined_cells=[(row, column) for row, column in np.argwhere(white_box > 0).tolist()],
    )


def summarize_transfer(table: pd.DataFrame, metric: str) -> str:
    """Summarize the mean transferred F1 drop, and the source model that transfers best.

    Args:
        table: Rows of the transfer study.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The summary. White-box rows are excluded.
    """
    rows = select_transfer_rows(table, metric)
    if rows.empty:
        return "The only victim is the source itself, so nothing transfers."
    drops_by_source = rows.groupby("source")["drop"].mean()
    return (
        f"Over {format_count(len(drops_by_source), 'source')}, "
        f"the other models {describe_f1_drop(drops_by_source.mean())} on average. "
        f"{format_model_label(drops_by_source.idxmax())} transfers best: "
        f"they {describe_f1_drop(drops_by_source.max())}."
    )


def _make_similarity_scatter_plot(rows: pd.DataFrame, y_title: str) -> Scatter:
    """Plot the F1 drop against the cosine similarity of source and victim edge saliency."""
    pairs = rows.groupby(["source", "victim"], sort=False, as_index=False)[
        ["similarity", "drop"]
    ].mean()
    series = []
    names = []
    for name, group_rows in pairs.groupby("victim", sort=False):
        style = get_model_style(name)
        series.append(
            Series(
                format_model_label(name),
                list(group_rows["similarity"]),
                list(100 * group_rows["drop"]),
                *style,
            )
        )
        names.append([f"from {format_model_label(source)}" for source in group_rows["source"]])
    return Scatter(series, names, "Similarity of the victim's attention to the source's", y_title)
