"""Figures and tables of an attack's overall effect: F1 scores, edits, detection and embeddings."""

from dataclasses import replace
from typing import ClassVar, Literal

import pandas as pd
from pydantic import Field

from heta_core.attacks.registry import make_random_baseline
from heta_core.evaluation.detection import DETECTORS, compute_overall_auc, detection
from heta_core.evaluation.random_baseline import add_random_baseline
from heta_core.explain import node_selection
from heta_core.explain.prediction_analysis import compute_confusion_matrix
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node, format_node_key
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Bars, Panels, Series
from heta_core.plotting.tables import Column, Table, TableLayout, format_decimal
from heta_core.presentation.captions import (
    append_changed_settings,
    append_mode,
    describe_f1_drop,
    describe_run_threat_model,
    format_count,
)
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import (
    make_result_table,
    make_target_table,
    select_score_columns,
)
from heta_core.progress import Progress
from heta_core.reports import node_charts
from heta_core.reports.base import MetricMixin, NodeView, RunView, VictimView
from heta_core.reports.mode_notes import describe_fixed_model, describe_step_curve
from heta_core.reports.neighborhood import format_prediction
from heta_core.reports.run_summaries import summarize_attack
from heta_core.reports.score_charts import (
    make_flip_bar_chart,
    make_score_bar_chart,
    make_step_line_chart,
)
from heta_core.studies.detectability import AUC_NOTE, DETECTOR_LABELS
from heta_core.studies.f1_drop import add_f1_drop

CASE_LABELS = {
    "flipped": "Newly misclassified",
    "every": "Misclassified by all victims",
    "only": "Misclassified by this victim only",
    "single": "Caused by one edit",
    "resisted": "Robust",
    "injected": "Injected nodes",
}
CASE_DESCRIPTIONS = {
    "flipped": "test nodes that this victim misclassifies only after the attack",
    "every": "test nodes that every victim misclassifies only after the attack",
    "only": "test nodes that all victims classified correctly, and only this one misclassifies",
    "single": "misclassified nodes with one edited edge, which are correct once it is reverted",
    "resisted": "test nodes that have edited edges, but are still classified correctly",
    "injected": "the injected nodes",
}
# The default key is "cases". Programs select these two tables by their documented titles of 0.1.0.
CASE_TABLE_KEYS = {"flipped": "Flipped", "single": "Flipped by a single edge"}


class ScoresView(MetricMixin, RunView):
    """Each victim's score: clean, under random edits and under the attack."""

    name: ClassVar[str] = "scores"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        run = replay.run
        models = list(replay.models.values())
        table = add_random_baseline(
            replay.compute_scores(), run, models, device=replay.device, progress=progress
        )
        stages = {
            "clean": "Clean",
            "random": make_random_baseline(run.spec).label,
            "attacked": run.spec.label,
        }
        parts = [ReportPart("scores", "Scores", make_score_bar_chart(table, self.metric, stages))]
        if "targets" in table:
            target_table = make_target_table(table)
            caption = append_changed_settings(target_table.caption, run.spec, run.graph)
            parts.append(ReportPart("targets", "Targets", replace(target_table, caption=caption)))
        score_table = make_result_table("", select_score_columns(table))
        parts.append(ReportPart("score-table", "Scores by victim", score_table))
        finding = summarize_attack(run, table, self.metric)
        return Report(self.name, finding, describe_run_threat_model(run, replay.mode), parts)


class StepsView(MetricMixin, RunView):
    """The victims' scores after each attack step."""

    name: ClassVar[str] = "steps"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        curve = replay.compute_step_scores(progress)
        mean_f1 = curve.groupby("step")[self.metric].mean()
        f1_drop = mean_f1[0] - mean_f1
        finding = (
            f"Over {format_count(replay.last_step, 'step')} the victims "
            f"{describe_f1_drop(f1_drop.iloc[-1])}"
        )
        if f1_drop.iloc[-1] > 0:
            finding += f", half of that by step {(f1_drop >= f1_drop.iloc[-1] / 2).idxmax()}"
        title = "Step by step" + (", clean models" if replay.mode == "poisoning" else "")
        figures = [ReportPart("steps", title, make_step_line_chart(curve, self.metric))]
        finding = append_mode(finding, "evasion")
        if replay.mode == "poisoning":
            final_drop = add_f1_drop(replay.compute_scores(), self.metric)["drop"].mean()
            finding += append_mode(
                f" Retrained after the last step, they {describe_f1_drop(final_drop)}", replay.mode
            )
        return Report(self.name, finding, describe_step_curve(replay), figures)


class DetectionView(RunView):
    """How well simple, attack-agnostic detectors find the edits."""

    name: ClassVar[str] = "detection"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        progress(0, "Running the detectors")
        table = detection(replay.run, device=replay.device)
        aucs = compute_overall_auc(table).rename(DETECTOR_LABELS)
        finding = "The graph has no comparable nodes or edges for these edits."
        if aucs.notna().any():
            best_detector = aucs.idxmax().lower()
            finding = (
                f"The edits are found best by {best_detector}, with an AUC of {aucs.max():.2f}."
            )
        bars = Bars([Series("AUC", list(aucs.index), list(aucs), palette.ATTACK)], "AUC", 2)
        columns = [
            Column("Edits", list(table["edits"].str.capitalize() + ": " + table["of"])),
            Column("Count", list(table["count"]), "{:,}".format),
            *(
                Column(DETECTOR_LABELS[name], list(table[name]), format_decimal)
                for name in DETECTORS
            ),
        ]
        caption = (
            f"Each detector's AUC, against others of the same type or relation. {AUC_NOTE} "
            f"{describe_run_threat_model(replay.run, replay.mode)}"
        )
        parts = [
            ReportPart("detectors", "Detectors", bars),
            ReportPart("edits", "By edit type", Table(caption, columns)),
        ]
        return Report(self.name, finding, describe_run_threat_model(replay.run, replay.mode), parts)


class FlipsView(RunView):
    """The edges added and removed, by relation."""

    name: ClassVar[str] = "flips"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        edits = replay.run.perturbation
        finding = (
            f"It adds {format_count(edits.num_added_edges, 'edge')} and removes "
            f"{edits.num_removed_edges:,}."
        )
        figures = [
            ReportPart(
                "flips", "Edge flips", make_flip_bar_chart(replay.edit_index.count_edge_edits())
            )
        ]
        return Report(
            self.name, finding, describe_run_threat_model(replay.run, replay.mode), figures
        )


class CasesView(VictimView):
    """Nodes filtered by attack outcome, and ranked."""

    name: ClassVar[str] = "cases"

    kind: node_selection.NodeCategory = Field(
        default="flipped",
        title="Category",
        description=" ".join(f"{name}: {text}." for name, text in CASE_DESCRIPTIONS.items()),
    )
    latex_rows: int = Field(
        default=12,
        ge=1,
        title="LaTeX rows",
        description="How many of the highest-ranked nodes LaTeX prints. The CSV has all.",
    )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        victim = replay.resolve_victim_name(self.victim)
        nodes = node_selection.select_nodes(replay, self.kind, victim, progress)
        victim_label = format_model_label(victim)
        count_text = format_count(len(nodes), "node" if self.kind == "injected" else "test node")
        num_single_edit_nodes = int(
            (
                replay.newly_misclassified_mask[victim]
                & (node_selection.count_incident_edits(replay) == 1)
            ).sum()
        )
        finding = {
            "flipped": f"After the attack, {victim_label} misclassifies {count_text} that it "
            "classified correctly.",
            "every": f"The attack makes every victim misclassify {count_text}.",
            "only": f"After the attack, only {victim_label} misclassifies {count_text} that "
            "every victim classified correctly.",
            "single": f"Of the {format_count(num_single_edit_nodes, 'misclassified node')} with "
            f"one "
            f"edited edge, "
            f"{min(num_single_edit_nodes, node_selection.MAX_SINGLE_EDIT_CANDIDATES)} were "
            f"checked: "
            f"{victim_label} classifies {len(nodes)} correctly without that edit.",
            "resisted": f"{victim_label} still correctly classifies {count_text} whose edges "
            "were edited.",
            "injected": f"The attack injects {count_text}.",
        }[self.kind]
        note = describe_run_threat_model(replay.run, replay.mode)
        if self.kind == "single":
            note = describe_fixed_model(replay) + note
        rows = pd.DataFrame([self._make_node_row(replay, victim, node) for node in nodes])
        parts = []
        if nodes:
            formats = {"misclassified_by": lambda count: f"{count} of {len(replay.models)}"}
            caption = (
                f"{CASE_DESCRIPTIONS[self.kind].capitalize()}, ranked. The victim is "
                f"{victim_label}. {note}"
            )
            table = replace(
                make_result_table(caption, rows, formats),
                layout=TableLayout(max_latex_rows=self.latex_rows),
            )
            table_key = CASE_TABLE_KEYS.get(self.kind, "cases")
            parts.append(ReportPart(table_key, CASE_LABELS[self.kind], table))
        return Report(self.name, finding, note, parts)

    def _make_node_row(self, replay: Replay, victim: str, node: Node) -> dict[str, object]:
        """Build a node's table row, with its edit count and its predictions or injection step."""
        graph = replay.run.attacked
        index = node[1]
        row: dict[str, object] = {"node": format_node_key(node), "name": graph.get_node_name(*node)}
        num_edits = replay.edit_index.edited_edge_graph.degrees(node[0])[index]
        if self.kind == "injected":
            num_misclassified = node_selection.count_misclassified_neighbors(replay, victim, node)
            step = replay.edit_index.injection_steps[node]
            return row | {
                "step": step,
                "edges": num_edits,
                "misclassified_neighbours": num_misclassified,
            }
        return row | {
            "before": format_prediction(
                graph, replay.clean_probabilities[victim][index], graph.labels[index]
            ),
            "after": format_prediction(
                graph, replay.attacked_probabilities[victim][index], graph.labels[index]
            ),
            "edits": num_edits,
            "misclassified_by": replay.misclassifying_victim_counts[index],
        }


class EmbeddingMapView(NodeView):
    """The test nodes' output embeddings, and their displacement under the attack."""

    name: ClassVar[str] = "map"

    points: Literal["clean", "attacked"] = Field(
        default="clean", title="Points", description="The graph that gives their positions."
    )
    moves: int = Field(
        default=200,
        ge=0,
        le=node_charts.MAX_EMBEDDING_POINTS,
        title="Arrows",
        description="The number of evenly sampled nodes whose shift is drawn. The selected "
        "node's always is.",
    )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        victim, node = self.resolve_selection(replay)
        scatter, explained_variance = node_charts.make_embedding_scatter_plot(
            replay, victim, node, self.points == "attacked", self.moves
        )
        num_misclassified = int(replay.newly_misclassified_mask[victim].sum())
        num_correct = int(replay.clean_correct_mask[victim].sum())
        finding = (
            f"After the attack, {format_model_label(victim)} misclassifies {num_misclassified:,} "
            f"of the "
            f"{num_correct:,} test nodes that it classified correctly."
        )
        caption = (
            f"{format_model_label(victim)}'s output layer on two principal axes "
            f"({explained_variance:.0%} of its variance). A point is a test node on the "
            f"{self.points} graph, marked by its true class; a line joins its clean and attacked "
            f"positions. {describe_run_threat_model(replay.run, replay.mode)}"
        )
        parts = [ReportPart("map", "Embedding map", scatter, caption)]
        return Report(self.name, finding, describe_run_threat_model(replay.run, replay.mode), parts)


class ConfusionView(VictimView):
    """A victim's confusion matrices, clean and attacked."""

    name: ClassVar[str] = "confusion"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        graph = replay.graph
        victim = replay.resolve_victim_name(self.victim)
        clean = compute_confusion_matrix(graph, replay.clean_probabilities[victim])
        attacked = compute_confusion_matrix(graph, replay.attacked_probabilities[victim])
        max_count = int(max(clean.max(), attacked.max()))
        increase = attacked - clean
        increase[range(len(increase)), range(len(increase))] = 0
        true_class, predicted_class = (
            graph.class_names[class_index]
            for class_index in divmod(int(increase.argmax()), len(increase))
        )
        finding = (
            f"{format_model_label(victim)}'s errors increase most from {true_class} to "
            f"{predicted_class}, "
            f"by {format_count(int(increase.max()), 'test node')}."
            if increase.max() > 0
            else f"None of {format_model_label(victim)}'s error counts increases."
        )
        panels = [
            (title, node_charts.make_confusion_heatmap(graph, counts, max_count))
            for title, counts in (("Clean", clean), ("Attacked", attacked))
        ]
        note = (
            f"{format_model_label(victim)} on the test nodes. "
            f"{describe_run_threat_model(replay.run, replay.mode)}"
        )
        return Report(
            self.name, finding, note, [ReportPart("confusion", "Confusion", Panels(panels))]
        )
