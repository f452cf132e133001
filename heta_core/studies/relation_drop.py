"""The F1 drop when a relation is removed (Figures 1 and 5a of the HeTa paper).

The drops are compared with μ, the relation weights that HeTa's surrogate learns.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

import pandas as pd

from heta_core.evaluation.chance import (
    compute_chance_columns,
    emit_check_warnings,
    list_chance_level_warnings,
)
from heta_core.evaluation.evaluate import METRICS
from heta_core.evaluation.victims import Victims, make_score_table, train_victims
from heta_core.graph import Graph
from heta_core.models.model_training import train
from heta_core.models.registry import VICTIMS
from heta_core.models.surrogate import Surrogate
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.figure_specs import Bars
from heta_core.plotting.tables import Column, Table, format_decimal
from heta_core.presentation.captions import describe_f1_drop
from heta_core.presentation.labels import format_drop_title, format_model_label
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.presentation.result_tables import make_index_columns, make_percent_column
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.studies.base import Study, StudyResult, aggregate_over_seeds
from heta_core.studies.f1_drop import make_series_per_victim


def relation_drop(
    graph: Graph,
    victims: Victims = VICTIMS,
    *,
    dropped: Sequence[str | Sequence[str]] | None = None,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victim models' F1 with relations removed, without retraining the models.

    Args:
        graph: The clean graph, on which the victims are trained.
        victims: Model names or trained models.
        dropped: The relations, or sets of relations, to remove in turn. Default: each relation.
        seed: Seeds the training of the victims that are given by name.
        device: The device for training and prediction.
        progress: Called with the completed fraction and a status text.

    Returns:
        A row per removal and victim: the clean and dropped F1 in 0..1, and a comparison with the
        majority-class baseline.

    Warns:
        ChanceWarning: A victim is at chance on the clean graph, or predicts one class.
    """
    table = compute_relation_ablation_scores(
        graph, victims, dropped=dropped, seed=seed, device=device, progress=progress
    )
    emit_check_warnings(list_chance_level_warnings(table))
    return table


def compute_relation_ablation_scores(
    graph: Graph,
    victims: Victims = VICTIMS,
    *,
    dropped: Sequence[str | Sequence[str]] | None = None,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victims' F1 with relations removed, without issuing a `ChanceWarning`.

    Args:
        graph, victims, dropped, seed, device, progress: As for `relation_drop`.

    Returns:
        A row per removal and victim, with the F1 before and after the removal.
    """
    removals = [dropped] if isinstance(dropped, str) else dropped or graph.schema.relation_names
    relation_sets = [[names] if isinstance(names, str) else list(names) for names in removals]
    graphs = [(" + ".join(names), graph.copy_without_relations(names)) for names in relation_sets]
    models = train_victims(graph, victims, seed, device, scale_progress(progress, 0, 0.9))
    clean = make_score_table(models, graph)
    tables = []
    checks = compute_chance_columns(models, graph).assign(mode="evasion")
    for (name, ablated_graph), sub_progress in iter_with_progress(
        graphs, scale_progress(progress, 0.9, 1)
    ):
        sub_progress(0, f"Scoring without {name}")
        scores = make_score_table(models, ablated_graph)
        table = clean[["victim"]].assign(relation=name)
        for metric in METRICS:
            table[f"clean_{metric}"] = clean[metric]
            table[f"dropped_{metric}"] = scores[metric]
        tables.append(table.join(checks))
    return pd.concat(tables, ignore_index=True)


class RelationDrop(Study):
    """Each victim's F1 drop when a relation is removed, beside HeTa's learned μ."""

    name: ClassVar[str] = "relation-drop"

    def iter_repeat_rows(
        self, graph: Graph, repeat: int, device: DeviceChoice, progress: Progress
    ) -> Iterator[pd.DataFrame]:
        seed = self.victim_seed + repeat
        table = compute_relation_ablation_scores(
            graph,
            self.victim_names,
            seed=seed,
            device=device,
            progress=scale_progress(progress, 0, 0.8),
        )
        mu = compute_learned_mu(
            graph, seed=seed, device=device, progress=scale_progress(progress, 0.8, 1)
        )
        yield table.assign(mu=table["relation"].map(mu), victim_seed=seed)

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        drops = table.assign(drop=table["clean_micro_f1"] - table["dropped_micro_f1"])
        return aggregate_over_seeds(drops, ["relation"], "drop").merge(
            aggregate_over_seeds(drops, ["relation"], "mu")
        )

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        mu = result.table.groupby("relation")["mu"].mean().to_dict()
        return summarize_relation_ablation(result.table, mu, metric)

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        table = result.table
        rows = table.assign(drop=table[f"clean_{metric}"] - table[f"dropped_{metric}"])
        bars = Bars(make_series_per_victim(rows, rows["relation"]), format_drop_title(metric))
        return [ReportPart("relations", "By relation", bars)]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        """Tabulate the micro-F1 drop per removed relation, regardless of `metric`."""
        f1_drops = compute_relation_drops(result.table)
        summary = result.summary.set_index("relation").reindex(f1_drops.index)
        columns = [
            *make_index_columns(f1_drops.index),
            *(make_percent_column(format_model_label(name), f1_drops[name]) for name in f1_drops),
            make_percent_column("Mean", summary["drop"], std=summary["drop_sd"]),
            Column(format_model_label("mu"), list(summary["mu"]), format_decimal),
        ]
        caption = f"Micro-F1 drop (points) without each relation. {self.describe_settings(result)}"
        return make_numbered_table_parts([Table(caption, columns)])


def compute_learned_mu(
    graph: Graph,
    *,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> dict[str, float]:
    """Train HeTa's surrogate, or load it from the cache, and return its relation weights.

    Args:
        graph: The clean graph.
        seed: The surrogate's training seed.
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.

    Returns:
        The weight μ of each relation, keyed by name.
    """
    model = train(graph, "surrogate", seed=seed, device=device, progress=progress)
    relation_weights = cast(Surrogate, model.network).mu.tolist()
    return dict(zip(graph.schema.relation_names, relation_weights, strict=True))


def compute_relation_drops(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Compute each victim's F1 drop under the removal of each relation.

    Args:
        table: F1 per victim and removed relation, from `relation_drop`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The drops, with a row per relation and a column per victim.
    """
    drops = table.assign(drop=table[f"clean_{metric}"] - table[f"dropped_{metric}"])
    return drops.pivot_table("drop", "relation", "victim", sort=False)


def compute_rank_agreement(
    table: pd.DataFrame, mu: dict[str, float], metric: str = "micro_f1"
) -> pd.DataFrame:
    """Compute Spearman's correlation between relation rankings by F1 drop and by weight μ.

    Args:
        table: F1 per victim and removed relation, from `relation_drop`.
        mu: The surrogate's weight of each relation.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A square matrix over the victims and "mu". It is NaN for a victim whose drops are all equal.
    """
    return compute_relation_drops(table, metric).assign(mu=pd.Series(mu)).corr("spearman")


def summarize_relation_ablation(table: pd.DataFrame, mu: dict[str, float], metric: str) -> str:
    """Summarize which relation's removal lowers F1 most, and if the learned weights μ agree.

    Args:
        table: F1 per victim and removed relation, from `relation_drop`.
        mu: The surrogate's learned weights, by relation name.
        metric: "micro_f1" or "macro_f1".

    Returns:
        Two sentences, with the Spearman correlation of μ and the mean drops if it is defined.
    """
    mean_drops = compute_relation_drops(table, metric).mean(axis=1)
    rank_correlation = pd.DataFrame({"victims": mean_drops, "mu": mu}).corr("spearman").iloc[0, 1]
    top_relation = max(mu, key=lambda name: mu[name])
    mu_text = (
        "also ranks it first"
        if top_relation == mean_drops.idxmax()
        else f"ranks {top_relation} first"
    )
    correlation_text = (
        "" if pd.isna(rank_correlation) else f" (rank correlation {rank_correlation:.2f})"
    )
    return (
        f"The victims rely most on {mean_drops.idxmax()}: "
        f"without it they {describe_f1_drop(mean_drops.max())} on "
        f"average. The learned μ {mu_text}{correlation_text}."
    )
