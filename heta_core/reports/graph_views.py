"""Figures and tables of a clean graph: statistics, model scores, relation and edge importance."""

from collections import defaultdict
from typing import ClassVar

import pandas as pd
from pydantic import ConfigDict, Field

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.data import graph_statistics
from heta_core.data.splits import subsample_training_set
from heta_core.evaluation.chance import list_chance_level_warnings, make_chance_table
from heta_core.evaluation.victims import make_score_table, train_victims
from heta_core.explain.model_attention import ModelEdgeAttention, compute_model_attentions
from heta_core.graph import Graph
from heta_core.models.registry import ModelName
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.diagrams import make_schema_diagram
from heta_core.plotting.figure_specs import Panels
from heta_core.presentation.captions import (
    append_changed_settings,
    describe_f1_drop,
    format_count,
    join_with_and,
)
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_result_table, select_score_columns
from heta_core.progress import Progress, scale_progress
from heta_core.reports.attention_charts import (
    find_most_similar_cell,
    make_attention_scatter_plot,
    make_shared_edge_table,
)
from heta_core.reports.base import GraphView, MetricMixin
from heta_core.reports.graph_charts import (
    make_agreement_heatmap,
    make_class_bar_chart,
    make_degree_line_chart,
    make_mu_bar_chart,
    make_relation_ablation_bar_chart,
    make_relation_drop_bar_chart,
    make_schedule_heatmap,
)
from heta_core.reports.score_charts import make_score_bar_chart
from heta_core.spec import Seed, StringTuple, get_registry_entry
from heta_core.studies.attention import (
    make_similarity_heatmap,
    make_similarity_table,
    summarize_attention_similarity,
)
from heta_core.studies.base import VictimSettings
from heta_core.studies.relation_drop import (
    compute_learned_mu,
    compute_rank_agreement,
    compute_relation_ablation_scores,
    compute_relation_drops,
    summarize_relation_ablation,
)


def describe_frozen_victims(graph: Graph) -> str:
    """Format a note stating that the victims are not retrained after relations are removed.

    Args:
        graph: The graph on which the victims are trained.

    Returns:
        One sentence.
    """
    return f"The victims are trained on all of {graph.title}, and not retrained (evasion)."


def describe_relation_order(spec: Heta) -> str:
    """Describe how HeTa selects each step's relation, for the caption of its schedule.

    Args:
        spec: HeTa's settings.

    Returns:
        One sentence, and another if `injected_type` restricts the relations.
    """
    marking = "(darkest, and dotted where space allows)"
    text = {
        "schedule": f"Each step attacks the relation with the largest weight {marking}, which is "
        f"then divided by β = {spec.beta:g}.",
        "fixed": f"Each step attacks the next relation in turn {marking}.",
        "random": f"Each step attacks a relation drawn uniformly at random {marking}.",
    }[spec.order]
    if spec.injected_type:
        text += f" Only the relations of the type {spec.injected_type} are attacked."
    return text


class GraphOverviewView(GraphView):
    """The schema, sizes, degrees and classes."""

    name: ClassVar[str] = "graph"

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        node_table = make_result_table("", graph_statistics.make_node_table(graph))
        relation_table = make_result_table("", graph_statistics.make_relation_table(graph))
        parts = [
            ReportPart("schema", "Schema", make_schema_diagram(graph)),
            ReportPart("degrees", "Degrees", make_degree_line_chart(graph)),
            ReportPart("classes", "Classes", make_class_bar_chart(graph)),
            ReportPart("node-types", "Node types", node_table),
            ReportPart("relations", "Relations", relation_table),
        ]
        note = f"The graph {graph.title}."
        return Report(self.name, summarize_graph(graph), note, parts)


class CleanScoresView(VictimSettings, GraphView):
    """The victims' scores on the clean graph."""

    name: ClassVar[str] = "clean-scores"

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        models = train_victims(graph, self.victim_names, self.victim_seed, device, progress)
        table = make_score_table(models, graph)
        best_victim = format_model_label(table["victim"][table["micro_f1"].idxmax()])
        note = f"In percent, on the {len(graph.split.test):,} test nodes of {graph.title}."
        parts = [ReportPart("scores", "Clean scores", make_result_table(note, table))]
        flags = list_chance_level_warnings(make_chance_table(models, graph))
        return Report(self.name, f"{best_victim} has the best micro-F1.", note, parts, flags)


class RelationsView(MetricMixin, VictimSettings, GraphView):
    """The score without each relation (HeTa's Figure 1), beside the learned μ."""

    name: ClassVar[str] = "relations"

    surrogate_seed: Seed = Heta.model_fields["surrogate_seed"]  # type: ignore[assignment]
    train_share: float = Heta.model_fields["train_share"]  # type: ignore[assignment]

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        surrogate_graph = subsample_training_set(graph, self.train_share, self.surrogate_seed)
        metric = self.metric
        surrogate_progress = scale_progress(progress, 0, 0.2)
        victim_progress = scale_progress(progress, 0.2, 1)
        mu = compute_learned_mu(
            surrogate_graph, seed=self.surrogate_seed, device=device, progress=surrogate_progress
        )
        table = compute_relation_ablation_scores(
            graph, self.victim_names, seed=self.victim_seed, device=device, progress=victim_progress
        )
        agreement = compute_rank_agreement(table, mu, metric)
        drop_chart = make_relation_drop_bar_chart(table, metric)
        note = describe_frozen_victims(graph)
        drop_caption = f"{describe_top_relations(table, metric)} {note}"
        scores_caption = f"Test F1 (%) on the clean graph, and without each relation. {note}"
        score_chart = make_relation_ablation_bar_chart(table, metric)
        parts = [
            ReportPart("drops", "F1 drop without each relation", drop_chart, drop_caption),
            ReportPart("mu", "Learned relation weights", make_mu_bar_chart(mu)),
            ReportPart("scores", "Score without each relation", score_chart),
            ReportPart("agreement", "Rank correlation", make_agreement_heatmap(agreement)),
            ReportPart(
                "score-table",
                "All scores",
                make_result_table(scores_caption, select_score_columns(table)),
            ),
        ]
        finding = summarize_relation_ablation(table, mu, metric)
        flags = list_chance_level_warnings(table)
        return Report(self.name, finding, note, parts, flags)


class RemoveRelationsView(MetricMixin, VictimSettings, GraphView):
    """The victims' scores with a set of relations removed."""

    name: ClassVar[str] = "switch-off"

    relations: StringTuple | None = Field(
        default=None, title="Relations", description="The relations to remove. Default: all."
    )

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        dropped = [self.relations or graph.schema.relation_names]
        seed = self.victim_seed
        table = compute_relation_ablation_scores(
            graph, self.victim_names, dropped=dropped, seed=seed, device=device, progress=progress
        )
        bars = make_score_bar_chart(
            table, self.metric, {"clean": "Clean", "dropped": "Relations removed"}
        )
        finding = summarize_relation_removal(table, self.metric)
        note = f"{finding} {describe_frozen_victims(graph)}"
        flags = list_chance_level_warnings(table)
        return Report(
            self.name, finding, note, [ReportPart("scores", "Relations removed", bars)], flags
        )


class ScheduleView(GraphView):
    """The relation that each of HeTa's steps attacks. It takes HeTa's settings."""

    name: ClassVar[str] = "schedule"
    model_config = ConfigDict(extra="allow")

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        spec = Heta(**self.model_extra or {})
        surrogate_graph = subsample_training_set(graph, spec.train_share, spec.surrogate_seed)
        mu = compute_learned_mu(
            surrogate_graph, seed=spec.surrogate_seed, device=device, progress=progress
        )
        relation_weights = spec.compute_relation_schedule(graph, list(mu.values()))
        first_relation = graph.schema.relation_names[relation_weights[0].argmax()]
        note = append_changed_settings(
            f"HeTa on {graph.title}. {describe_relation_order(spec)}", spec, graph
        )
        figures = [
            ReportPart(
                "schedule", "Relation schedule", make_schedule_heatmap(graph, relation_weights)
            )
        ]
        return Report(self.name, f"HeTa starts with {first_relation}.", note, figures)


class AttentionView(VictimSettings, GraphView):
    """Similarity of the models' edge attention (the edge-attention paper's Figure 2)."""

    name: ClassVar[str] = "attention"

    def compute_victim_attention(
        self, graph: Graph, device: DeviceChoice, progress: Progress
    ) -> dict[str, ModelEdgeAttention]:
        """Load or train the victims and compute their edge attention, min(∂loss/∂w, 0) · w.

        Args:
            graph: The clean graph.
            device: The compute device. `None` selects one automatically.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            Edge attention by victim name.
        """
        training_progress = scale_progress(progress, 0, 0.9)
        models = train_victims(
            graph, self.victim_names, self.victim_seed, device, training_progress
        )
        return compute_model_attentions(graph, models, scale_progress(progress, 0.9, 1))

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        table = make_similarity_table(
            graph, list(self.compute_victim_attention(graph, device, progress).values())
        )
        panels = [(name, make_similarity_heatmap(table, name)) for name in graph.edges]
        note = (
            f"The cosine between two models' edge attention on {graph.title}, from 0 (pale) to 1 "
            "(dark); – marks a model that does not read the relation."
        )
        figures = [ReportPart("similarity", "Similarity of edge attention", Panels(panels))]
        return Report(self.name, summarize_attention_similarity(table), note, figures)


class AttentionPairView(AttentionView):
    """A scatter plot of two models' edge attention, and the edges that matter most to both."""

    name: ClassVar[str] = "attention-pair"

    relation: str | None = Field(
        default=None, title="Relation", description="Default: where two models agree most."
    )
    first: ModelName | None = Field(default=None, title="First model", description="The x axis.")
    second: ModelName | None = Field(default=None, title="Second model", description="The y axis.")

    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        attention_by_victim = self.compute_victim_attention(graph, device, progress)
        table = make_similarity_table(graph, list(attention_by_victim.values()))
        relation_names = graph.schema.relation_names
        relation_index, row, column = find_most_similar_cell(
            [make_similarity_heatmap(table, name) for name in relation_names]
        )
        relation = graph.schema.get_relation(self.relation or relation_names[relation_index]).name
        first = get_registry_entry(
            "victim", self.first or self.victim_names[row], attention_by_victim
        )
        second = get_registry_entry(
            "victim", self.second or self.victim_names[column], attention_by_victim
        )
        scatter = make_attention_scatter_plot(graph, relation, first, second)
        shared_edges = make_shared_edge_table(graph, relation, first, second)
        num_plotted = sum(map(len, scatter.names))
        num_edges = len(graph.edges[relation])
        finding = f"The {num_plotted:,} of {num_edges:,} edges that either model relies on most."
        parts = [ReportPart("scatter", "Attention by edge", scatter)]
        if not shared_edges.unrounded_values.empty:
            parts.append(ReportPart("shared-edges", "Top shared edges", shared_edges))
        note = f"Attention on the {relation} edges of {graph.title}; lower is more important."
        return Report(self.name, finding, note, parts)


def summarize_graph(graph: Graph) -> str:
    """Format a one-sentence summary of a graph's size and its node classification task.

    Args:
        graph: The graph to summarize.

    Returns:
        One sentence.
    """
    nodes = f"{format_count(graph.num_nodes, 'node')} of {format_count(len(graph.nodes), 'type')}"
    edges = (
        f"{format_count(graph.num_edges, 'edge')} in {format_count(len(graph.edges), 'relation')}"
    )
    return (
        f"The graph {graph.title} has {nodes} and {edges}; the task is to put each "
        f"{graph.schema.target} in one of {len(graph.class_names)} classes."
    )


def describe_top_relations(table: pd.DataFrame, metric: str) -> str:
    """Format a sentence that names the relation whose removal lowers each victim's F1 most.

    Args:
        table: Clean and post-removal F1 per victim and removed relation, from `relation_drop`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One sentence, with the victims grouped by relation. Tied relations are joined by "or". A
        victim whose F1 no removal lowers has "none".
    """
    victims_by_relation = defaultdict(list)
    for victim, drops in compute_relation_drops(table, metric).items():
        top_relations = drops.index[(drops == drops.max()) & (drops > 0)]
        victims_by_relation[" or ".join(top_relations) or "none"].append(format_model_label(victim))
    clauses = [
        f"{relation} for {join_with_and(victims)}"
        for relation, victims in victims_by_relation.items()
    ]
    return f"Top relation: {'; '.join(clauses)}."


def summarize_relation_removal(table: pd.DataFrame, metric: str) -> str:
    """Summarize the victims' mean F1 drop without one set of relations.

    Args:
        table: Clean and post-removal F1 per victim, from `relation_drop`, for a single set of
            removed relations.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One sentence.
    """
    mean_drops = compute_relation_drops(table, metric).mean(axis=1)
    return (
        f"Without {mean_drops.index[0]}, the victims {describe_f1_drop(mean_drops.iloc[0])} on "
        f"average."
    )
