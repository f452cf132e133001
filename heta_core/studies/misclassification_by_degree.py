"""Misclassification rate as a function of node degree (Remark 4.1 of the HeTa paper)."""

from itertools import compress
from typing import ClassVar, cast

import numpy as np
import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.evaluation.chance import make_chance_table
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.models.trained_model import TrainedModel
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Lines, Series
from heta_core.plotting.tables import Column, Table
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report_parts import ReportPart, make_numbered_table_parts
from heta_core.presentation.result_tables import make_index_columns, make_percent_column
from heta_core.studies.base import StudyResult, aggregate_over_seeds
from heta_core.studies.comparison import SingleAttackStudy

# The lowest degree of each bin: 0, 1, 2, 3, 4, 6, 8, 12, …
DEGREE_BIN_EDGES = np.array(
    sorted({0, *(factor << power for factor in (1, 3) for power in range(32))})
)
MIN_GROUP_FRACTION = 0.1
# A misclassification rate over fewer nodes is mostly noise, so it appears only in the table.
MIN_NODES_PER_POINT = 30


class MisclassificationByDegree(SingleAttackStudy):
    """The fraction of misclassified nodes by degree, with one relation attacked at a time."""

    name: ClassVar[str] = "flip-rate"
    label: ClassVar[str] = "HeTa: misclassification by degree"
    varied_columns: ClassVar[tuple[str, ...]] = ("relation",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    def build_attack_variants(self, graph: Graph) -> dict[str, Attack]:
        if "mu" in self.attack_settings:
            raise SettingError(f"The study {self.name} varies mu, so it cannot be set.")
        schema = graph.schema
        spec = cast(Heta, self.attack)
        attackable_names = set(compress(schema.relation_names, spec.get_attackable_mask(schema)))
        names = [
            directed_relation.relation
            for directed_relation in schema.list_outgoing_relations(schema.target)
            if directed_relation.relation in attackable_names
        ]
        if not names:
            raise SettingError(
                f"No relation joins the injected type {spec.injected_type!r} (injected_type) to "
                f"the target type {schema.target!r}. Choose another type."
            )
        return {name: self.attack.replace_settings(mu={name: 1}) for name in names}

    def compute_run_rows(self, run: Run, victims: list[TrainedModel]) -> pd.DataFrame:
        """Count the attack-exposed and the misclassified test nodes per victim and degree bin.

        A node is exposed if it is classified correctly on the clean graph and is within two hops of
        an injected node. Counting other nodes would measure the attack's choice of neighbors
        instead of the nodes' vulnerability.
        """
        graph = run.graph
        replay = Replay.from_run(run, victims, mode=self.attack_mode)
        unedited_relations = {
            name
            for name, edges in graph.edges.items()
            if len(run.attacked.edges[name]) == len(edges)
        }
        degrees = graph.copy_without_relations(unedited_relations).degrees(graph.schema.target)
        degree_bins = DEGREE_BIN_EDGES[np.searchsorted(DEGREE_BIN_EDGES, degrees, side="right") - 1]
        test = graph.split.test
        tables = []
        is_exposed = _compute_two_hop_mask(
            graph, run.attacked.copy_without_relations(unedited_relations)
        )[test]
        for victim, probabilities in replay.clean_probabilities.items():
            nodes = test[is_exposed & (probabilities[test].argmax(1) == graph.labels[test])]
            outcomes = pd.Series(replay.newly_misclassified_mask[victim][nodes]).groupby(
                degree_bins[nodes]
            )
            counts = outcomes.agg(exposed="size", fell="sum").reset_index(names="node_degree")
            if counts.empty:
                counts = pd.DataFrame({"node_degree": [0], "exposed": [0], "fell": [0]})
            tables.append(counts.assign(victim=victim))
        return (
            pd.concat(tables)
            .merge(make_chance_table(victims, graph), on="victim")
            .assign(
                attack=run.spec.method,
                rate=run.spec.rate,
                **run.threat.result_columns | {"mode": replay.mode},
            )
        )

    def aggregate_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        by = ["relation", "node_degree"]
        pooled = table.groupby([*by, "repeat"], as_index=False)[["exposed", "fell"]].sum()
        rates = aggregate_over_seeds(
            pooled.assign(flip_rate=pooled["fell"] / pooled["exposed"]), by, "flip_rate"
        )
        return rates.merge(pooled.groupby(by, as_index=False)["exposed"].sum())

    def describe_finding(self, result: StudyResult, metric: str) -> str:
        """Compare the misclassification rates of low-degree and high-degree nodes."""
        counts = split_at_median_degree(result.table).groupby("half")[["fell", "exposed"]].sum()
        if len(counts) < 2:
            return "These nodes hardly differ in degree, so there is nothing to compare."
        rates = counts["fell"] / counts["exposed"]
        return (
            f"Near an injected node, {rates['few']:.1%} of low-degree nodes become misclassified, "
            f"and {rates['many']:.1%} of high-degree nodes."
        )

    def make_figures(self, result: StudyResult, metric: str) -> list[ReportPart]:
        return [
            ReportPart("degrees", "By degree", _make_misclassification_line_chart(result.summary))
        ]

    def make_tables(self, result: StudyResult, metric: str) -> list[ReportPart]:
        summary = result.summary.set_index(["relation", "node_degree"])
        columns = [
            *make_index_columns(summary.index),
            make_percent_column(
                "Misclassified (%)", summary["flip_rate"], std=summary["flip_rate_sd"]
            ),
            Column("Nodes", list(summary["exposed"])),
        ]
        victims = ", ".join(map(format_model_label, self.victim_names))
        caption = (
            "Correctly classified nodes near an injected node, by minimum degree, "
            f"pooled over {victims}. {self.describe_settings(result)}"
        )
        return make_numbered_table_parts([Table(caption, columns)])


def split_at_median_degree(table: pd.DataFrame) -> pd.DataFrame:
    """Split each relation's rows at the degree bin nearest to the median of the exposed nodes.

    Args:
        table: Rows with `relation`, `node_degree` and `exposed`.

    Returns:
        The rows with `half`: "few" or "many" edges. A relation is omitted unless both groups have
        more than `MIN_GROUP_FRACTION` of its exposed nodes.
    """
    parts = [table[:0].assign(half="")]
    for _, rows in table.groupby("relation", sort=False):
        cumulative_fraction = rows.groupby("node_degree")["exposed"].sum().cumsum() / max(
            1, rows["exposed"].sum()
        )
        threshold = (cumulative_fraction - 0.5).abs().idxmin()
        if MIN_GROUP_FRACTION < cumulative_fraction[threshold] < 1 - MIN_GROUP_FRACTION:
            parts.append(
                rows.assign(half=np.where(rows["node_degree"] <= threshold, "few", "many"))
            )
    return pd.concat(parts)


def _compute_two_hop_mask(clean: Graph, attacked: Graph) -> np.ndarray:
    """Compute a mask of the target-type nodes within two hops of an injected node."""
    masks = {
        name: np.arange(nodes.count) >= clean.nodes[name].count
        for name, nodes in attacked.nodes.items()
    }
    for _ in range(2):
        next_masks = {name: mask.copy() for name, mask in masks.items()}
        for directed_relation in attacked.schema.directed_relations:
            senders, receivers = attacked.get_directed_edge_index(directed_relation)
            next_masks[directed_relation.receiver][
                receivers[masks[directed_relation.sender][senders]]
            ] = True
        masks = next_masks
    return masks[clean.schema.target]


def _make_misclassification_line_chart(summary: pd.DataFrame) -> Lines:
    """Chart the misclassification rate against the node degree, with one line per relation."""
    series = [
        Series(
            relation,
            list(group_rows["node_degree"] + 1),
            list(100 * group_rows["flip_rate"]),
            palette.get_category_color(marker_index),
            marker_index,
            list(100 * group_rows["flip_rate_sd"].fillna(0)),
        )
        for marker_index, (relation, group_rows) in enumerate(
            summary[summary["exposed"] >= MIN_NODES_PER_POINT].groupby("relation")
        )
    ]
    return Lines(series, "Degree in the attacked relation, plus 1", "Misclassified nodes (%)", "x")
