"""Figures and tables of an attack as a whole: the test nodes it reaches, and edge attention."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from heta_core.explain.attack_reach import UNREACHED, AttackReach
from heta_core.explain.attention_shift import (
    ALL_RELATIONS,
    compute_captured_attention,
    compute_similarity_matrices,
)
from heta_core.explain.model_attention import compute_model_attentions
from heta_core.explain.replay import Replay
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Heatmap, Panels, Series
from heta_core.plotting.tables import Column, Table, format_decimal, format_percent
from heta_core.presentation.captions import describe_run_threat_model
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.progress import Progress, scale_progress
from heta_core.reports.base import RunView, VictimView


class ReachView(VictimView):
    """The test nodes within the victims' receptive field of an edit, and the misclassified ones."""

    name: ClassVar[str] = "reach"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        graph = replay.graph
        victim = replay.resolve_victim_name(self.victim)
        reach = AttackReach.from_edits(replay.edit_index)
        is_misclassified = replay.newly_misclassified_mask[victim][graph.split.test]
        is_reached = reach.distances != UNREACHED
        masks = {
            "Test nodes": (np.ones_like(is_reached), palette.NEUTRAL),
            f"Within {reach.max_hops} hops of an edit": (is_reached, palette.ADDED),
            "Newly misclassified": (is_misclassified, palette.ATTACK),
        }
        labels = graph.labels[graph.split.test]
        series = [
            Series(
                name,
                graph.class_names,
                np.bincount(labels[mask], minlength=len(graph.class_names)).tolist(),
                color,
                index,
            )
            for index, (name, (mask, color)) in enumerate(masks.items())
        ]
        fractions = reach.group_fractions
        note = describe_run_threat_model(replay.run, replay.mode)
        group_table = Table(
            "A test node counts toward its nearest edits, in proportion to its shortest paths. "
            f"{note}",
            [
                Column("Relation", [group.relation for group in reach.groups]),
                Column("Edits", [group.label for group in reach.groups]),
                Column("Test nodes", fractions.sum(0).tolist(), "{:,.1f}".format),
                Column(
                    "Newly misclassified",
                    fractions[is_misclassified].sum(0).tolist(),
                    "{:,.1f}".format,
                ),
            ],
        )
        parts = [
            ReportPart("classes", "Test nodes by class", Bars(series, "Test nodes", 0)),
            ReportPart("groups", "Test nodes by nearest edits", group_table),
        ]
        finding = (
            f"{is_reached.sum():,} of {len(is_reached):,} test nodes are within {reach.max_hops} "
            f"hops of an edit, and {format_model_label(victim)} newly misclassifies "
            f"{is_misclassified.sum():,}."
        )
        return Report(self.name, finding, note, parts)


class AttentionShiftView(RunView):
    """Edge-attention similarity before and after an attack, and the attention on added edges."""

    name: ClassVar[str] = "attention-shift"

    # Not `relation`: that is RoHe-attack's setting, and `heta export` has the options of both.
    edge_relation: str | None = Field(
        default=None, title="Relation", description="The edges to compare. Default: all together."
    )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        run = replay.run
        relation = ALL_RELATIONS
        if self.edge_relation is not None:
            relation = run.graph.schema.get_relation(self.edge_relation).name
        labels = list(map(format_model_label, replay.models))
        panels = []
        stages = (
            ("Clean", run.graph, list(replay.models.values())),
            ("Attacked", run.attacked, list(replay.attacked_models.values())),
        )
        for index, (title, graph, models) in enumerate(stages):
            sub_progress = scale_progress(progress, index / 2, (index + 1) / 2)
            attentions = list(compute_model_attentions(graph, models, sub_progress).values())
            values = compute_similarity_matrices(attentions)[relation].tolist()
            texts = [list(map(format_decimal, row)) for row in values]
            panels.append((title, Heatmap(labels, labels, values, texts, 0, 1)))
        rows = compute_captured_attention(run, attentions)
        rows = rows[rows["relation"] == relation]
        edges_text = f"{relation} edges" if relation else "edges"
        note = describe_run_threat_model(run, replay.mode)
        table = Table(
            f"The added edges' percentage of the summed attention on all {edges_text}. {note}",
            [
                Column("Victim", labels),
                Column("Attention (%)", list(rows["attention_fraction"]), format_percent),
                Column("Edges (%)", list(rows["edge_fraction"]), format_percent),
            ],
        )
        finding = f"No victim has attention on the {edges_text} of the attacked graph."
        if rows["attention_fraction"].notna().any():
            finding = (
                f"The attacker added {rows['edge_fraction'].iloc[0]:.1%} of the {edges_text}, "
                f"and they capture {rows['attention_fraction'].mean():.1%} of the victims' "
                "attention on average."
            )
        parts = [
            ReportPart("similarity", "Cosine similarity of edge attention", Panels(panels)),
            ReportPart("captured", "Attention on added edges", table),
        ]
        return Report(self.name, finding, note, parts)
