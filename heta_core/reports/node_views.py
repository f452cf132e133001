"""Figures and tables that explain the predictions at one node, or the effect of one edge."""

from typing import ClassVar

import pandas as pd
from pydantic import Field

from heta_core.errors import SettingError
from heta_core.explain import feature_comparison
from heta_core.explain.edit_attribution import MIN_MARGIN_CHANGE, compute_edit_attribution
from heta_core.explain.ego_subgraph import get_neighbors_by_type
from heta_core.explain.manual_edits import apply_manual_edits
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import (
    Node,
    find_edge,
    find_edge_id,
    find_node,
    format_edge_key,
    format_edge_name,
    format_short_name,
)
from heta_core.plotting import palette
from heta_core.plotting.tables import Column, Table, format_decimal
from heta_core.presentation.captions import describe_run_threat_model, format_count
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_result_table
from heta_core.progress import Progress, iter_with_progress
from heta_core.reports import node_charts
from heta_core.reports.animation import list_prediction_change_events
from heta_core.reports.base import NodeView
from heta_core.reports.mode_notes import describe_fixed_model, describe_step_curve
from heta_core.reports.neighborhood import format_attention
from heta_core.reports.node_summaries import describe_prediction_changes, summarize_edit_attribution
from heta_core.reports.subgraph_labels import make_class_legend
from heta_core.reports.subgraph_views import make_prediction_table
from heta_core.spec import StringTuple

MAX_PLOTTED_FEATURES = 12


class ProbabilitiesView(NodeView):
    """One node's class probabilities, step by step."""

    name: ClassVar[str] = "probabilities"

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        victim, node = self.resolve_classified_selection(replay)
        replay.compute_step_scores(progress)
        evasion_replay = replay.get_evasion_replay()
        events = list_prediction_change_events(evasion_replay, victim, node)
        name = format_short_name(replay.graph, node)
        prediction_changes = [f"{text} at step {step}" for step, text in events] or [
            "never changes"
        ]
        finding = (
            f"{format_model_label(victim)}'s prediction for “{name}” "
            f"{', then '.join(prediction_changes)}."
        )
        title = "Class probabilities"
        if replay.mode == "poisoning":
            probabilities = replay.attacked_probabilities[victim][node[1]]
            class_name = replay.graph.class_names[probabilities.argmax()]
            finding = (
                f"The clean {finding} The poisoned model predicts {class_name} "
                f"({probabilities.max():.0%})."
            )
            title += ", clean model"
        chart = node_charts.make_probability_line_chart(evasion_replay, victim, node, events)
        figures = [ReportPart("probabilities", title, chart)]
        return Report(self.name, finding, f"{finding} {describe_step_curve(replay)}", figures)


class EditAttributionView(NodeView):
    """Leave-one-out attribution of one prediction to the attack's edits."""

    name: ClassVar[str] = "blame"

    tried: int = Field(
        default=20,
        ge=1,
        le=100_000,
        title="Edits to evaluate",
        description="Edits at the node come first, then the others, ranked by gradient.",
    )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        (victim, node) = self.resolve_classified_selection(replay)
        graph = replay.graph
        attribution = compute_edit_attribution(replay, victim, node, self.tried, progress)
        rows = attribution.select_influential_edits()
        label = graph.class_names[attribution.label]
        table = pd.DataFrame(
            {
                "edit": rows["edit"],
                "step": rows["step"],
                "incident_to_node": rows["own"],
                "margin_regained": rows["regained"],
                "probability (%)": 100 * rows["probability"],
                "restores_prediction": rows["restores"].astype(bool),
            }
        )
        note = (
            f"{format_model_label(victim)} on “{format_short_name(graph, node)}”, with each of "
            f"{len(attribution.table):,} of "
            f"the {attribution.num_edits:,} edits removed individually. With all edits, {label} "
            f"has "
            f"{attribution.attacked_probabilities[attribution.label]:.1%}. "
            f"{describe_fixed_model(replay)}{describe_run_threat_model(replay.run, replay.mode)}"
        )
        bars = node_charts.make_attribution_bar_chart(graph, attribution)
        caption = ""
        if num_omitted := len(attribution.table) - len(rows):
            caption = (
                f"Omitted: {format_count(num_omitted, 'edit')} with an effect on the margin below "
                f"{MIN_MARGIN_CHANGE:g} logits. {note}"
            )
        edit_table = make_result_table(caption, table, {"margin_regained": format_decimal})
        parts = [
            ReportPart("attribution", "Edit attribution", bars),
            ReportPart("edits", "Evaluated edits", edit_table),
        ]
        return Report(
            self.name, summarize_edit_attribution(graph, victim, attribution), note, parts
        )


class EdgeView(NodeView):
    """Each victim's attention on one edge, and its prediction with that edge flipped."""

    name: ClassVar[str] = "edge"

    edge: StringTuple = Field(
        title="Edge", description="A relation and two nodes, as movie-actor,movie:1,actor:2."
    )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        (_, node) = self.resolve_selection(replay)
        graph = replay.run.attacked
        edge = find_edge(graph, self.edge)
        is_present = find_edge_id(graph, edge) is not None
        clean_edge_id = find_edge_id(replay.graph, edge)
        edit_index, *_ = apply_manual_edits(
            replay.edit_index, [("remove" if is_present else "add", *format_edge_key(edge))]
        )
        probabilities_after_flip = replay.predict_all_victims(edit_index.edited)
        preposition = "without" if is_present else "with"
        victim_column, *columns = make_prediction_table(
            replay,
            node,
            {
                "attacked": replay.attacked_probabilities,
                f"{preposition}_it": probabilities_after_flip,
            },
        ).columns
        if clean_edge_id is not None:
            attention_values = []
            for victim, sub_progress in iter_with_progress(list(replay.models), progress):
                sub_progress(0, f"Computing {format_model_label(victim)}'s attention")
                attention = replay.get_edge_attention(victim).by_relation[edge[0]]
                attention_values.append(attention[clean_edge_id])
            columns.insert(0, Column("Attention", attention_values, format_attention))
        history_text = "is in the clean graph" if is_present else "is in neither graph"
        for step, is_added in replay.edit_index.get_edge_history(edge):
            history_text = f"was {'added' if is_added else 'removed'} at step {step}"
        finding = f"The {edge[0]} edge “{format_edge_name(graph, edge)}” {history_text}."
        if replay.is_classified(node):
            changes_text = describe_prediction_changes(
                graph, node, replay.attacked_probabilities, probabilities_after_flip
            )
            finding += (
                f" {preposition.capitalize()} it, on “{format_short_name(graph, node)}” "
                f"{changes_text}."
            )
        note = describe_fixed_model(replay) + describe_run_threat_model(replay.run, replay.mode)
        if clean_edge_id is not None:
            owner = "a victim" if replay.mode == "evasion" else "a victim's clean model"
            note = f"The lower the attention, the more {owner} relies on the edge. {note}"
        table = Table("", [victim_column, *columns])
        return Report(self.name, finding, note, [ReportPart("edge", "Edge details", table)])


class FeaturesView(NodeView):
    """An injected node's largest feature values, compared with a real node's."""

    name: ClassVar[str] = "features"

    beside: str | None = Field(
        default=None,
        title="Reference node",
        description="A real node of the same type. Default: the most similar one.",
    )

    def select_injected_node(self, replay: Replay) -> Node:
        """Resolve the `node` setting to the injected node whose feature values are plotted.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            Among the injected nodes with features: the selected node, or else a neighbor of it, or
            else the first.

        Raises:
            SettingError: If the run injects no node with features.
        """
        _, node = self.resolve_selection(replay)
        neighbors_by_type = get_neighbors_by_type(node, replay.edit_index.edited_edge_graph)
        nodes = replay.graph.nodes
        candidates = [
            candidate
            for candidate in replay.edit_index.injection_steps
            if nodes[candidate[0]].num_features
        ]
        if not candidates:
            raise SettingError("This run injects no node with features.")
        return max(
            candidates,
            key=lambda candidate: (
                candidate == node,
                candidate[1] in neighbors_by_type.get(candidate[0], ()),
            ),
        )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        clean_graph = replay.graph
        attacked_graph = replay.run.attacked
        injected_node = self.select_injected_node(replay)
        real_node = (
            find_node(clean_graph, self.beside)
            if self.beside
            else feature_comparison.find_most_similar_node(
                clean_graph, attacked_graph, injected_node
            )
        )
        if real_node[0] != injected_node[0]:
            raise SettingError(
                f"beside={self.beside!r} has type {real_node[0]}, but the injected node "
                f"has type {injected_node[0]}. Choose a real {injected_node[0]}."
            )
        injected_features = feature_comparison.rank_node_features(
            clean_graph, attacked_graph, injected_node
        )
        real_features = feature_comparison.rank_node_features(
            clean_graph, attacked_graph, real_node
        )
        injected_name = format_short_name(attacked_graph, injected_node)
        real_name = format_short_name(attacked_graph, real_node)
        finding = (
            f"“{injected_name}” has {format_count(len(injected_features), 'non-zero feature')} of "
            f"{clean_graph.nodes[injected_node[0]].num_features:,}; “{real_name}”"
            f"{'' if self.beside else f', the most similar real {injected_node[0]},'} "
            f"has {len(real_features):,}, and the median {injected_node[0]} "
            f"{feature_comparison.compute_median_nonzeros(clean_graph, injected_node[0]):,}."
        )
        injected_bars = node_charts.make_feature_bar_chart(
            clean_graph, injected_features[:MAX_PLOTTED_FEATURES], palette.ATTACK
        )
        real_bars = node_charts.make_feature_bar_chart(
            clean_graph, real_features[:MAX_PLOTTED_FEATURES], palette.NEUTRAL
        )
        note = (
            "The largest values, and among equal ones those most specific to one class in the "
            f"training nodes ({', '.join(key.text for key in make_class_legend(clean_graph))}). "
            f"{describe_run_threat_model(replay.run, replay.mode)}"
        )
        parts = [
            ReportPart("injected", "Injected", injected_bars, f"“{injected_name}”. {note}"),
            ReportPart("real", "Real", real_bars, f"“{real_name}”. {note}"),
        ]
        return Report(self.name, finding, note, parts)
