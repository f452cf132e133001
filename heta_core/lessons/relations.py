"""Lesson on heterogeneous graphs and on the importance of each relation."""

from collections.abc import Iterator

import pandas as pd

from heta_core.data.graph_statistics import make_node_table
from heta_core.lessons.base import (
    F1_TIE_TOLERANCE,
    Lesson,
    LessonContext,
    LessonStep,
    Question,
    format_named_percentages,
)
from heta_core.models.registry import HETA_VICTIMS
from heta_core.presentation.labels import format_model_label
from heta_core.reports.graph_views import GraphOverviewView, RelationsView, RemoveRelationsView
from heta_core.studies.relation_drop import compute_relation_drops, relation_drop


def generate_lesson_steps(context: LessonContext) -> Iterator[LessonStep]:
    """Compute the lesson steps that explain the schema and the F1 drop from removing relations.

    Args:
        context: The graph, device and progress callback.

    Yields:
        Each lesson step, in display order.
    """
    graph = context.graph
    target_type = context.graph.schema.target
    schema_display = context.build_display(GraphOverviewView(), "schema")
    degrees = make_node_table(graph).set_index("type")["mean_degree"]
    yield LessonStep(
        "Nodes and edges have types",
        "In a heterogeneous graph each node has a type, and each edge type is a relation "
        f"between two types. {schema_display.report.finding}",
        Question.from_largest_value("Which type of node has the most edges, on average?", degrees),
        f"The average {degrees.idxmax()} has {degrees.max():.1f} edges, and the average "
        f"{degrees.idxmin()} {degrees.min():.1f}. A model averages over a node's neighbours, so "
        "one new edge counts for much at a node that has few.",
        context.build_display(GraphOverviewView(), "degrees", "node-types"),
        question_display=schema_display,
    )

    view = RelationsView(victims=HETA_VICTIMS)
    display = context.build_display(view, "scores")
    f1_drops = compute_relation_drops(relation_drop(graph, HETA_VICTIMS, device=context.device))
    mean_drops = f1_drops.mean(axis=1)
    edge_counts = pd.Series({name: len(edges) for name, edges in graph.edges.items()})
    yield LessonStep(
        "Remove one relation",
        f"Four models were trained to classify each {target_type} from its features and its "
        "neighbours. We now remove every edge of one relation, and do not train them again.",
        Question.from_largest_value(
            "Removing which relation lowers F1 most?", mean_drops, F1_TIE_TOLERANCE
        ),
        f"Mean micro-F1 drop in points: "
        f"{format_named_percentages(mean_drops.sort_values(ascending=False))}. "
        f"The relation with the most edges is {edge_counts.idxmax()} ({edge_counts.max():,}).",
        display,
        question_display=context.build_display(GraphOverviewView(), "relations"),
    )

    has_same_top_relation = f1_drops.idxmax() == mean_drops.idxmax()
    exceptions = [
        f"{format_model_label(victim)} depends most on {f1_drops[victim].idxmax()}"
        for victim in f1_drops
        if not has_same_top_relation[victim]
    ]
    yield LessonStep(
        "Do the models agree?",
        "HAN, HGT, SimpleHGN and RGCN are built in different ways. If they rely on the same "
        "relation, an attacker need not know which of them is deployed.",
        Question.from_intervals(
            f"How many of the four lose most without {mean_drops.idxmax()}?",
            has_same_top_relation.sum(),
            [3, 4],
            "Two or fewer",
            "Three",
            "All four",
        ),
        f"{has_same_top_relation.sum()} of the four do{'; '.join(['', *exceptions])}.",
        context.build_display(view, "drops"),
    )

    all_relations = [graph.schema.relation_names]
    edgeless_scores = relation_drop(
        graph, HETA_VICTIMS, dropped=all_relations, device=context.device
    )
    clean_f1, edgeless_f1 = 100 * edgeless_scores[["clean_micro_f1", "dropped_micro_f1"]].mean()
    yield LessonStep(
        "Remove all relations",
        f"With no edges at all, each {target_type} has only its own features. On the whole graph "
        f"the four models classify {clean_f1:.0f}% of the test nodes correctly.",
        Question.from_intervals(
            "How many points do they lose?",
            clean_f1 - edgeless_f1,
            [5, 20],
            "Less than 5",
            "5 to 20",
            "More than 20",
        ),
        f"Micro-F1 goes from {clean_f1:.1f} to {edgeless_f1:.1f}. An attacker who adds or "
        "changes edges can affect only what a model aggregates from the neighbours.",
        context.build_display(RemoveRelationsView(victims=HETA_VICTIMS)),
    )


LESSON = Lesson(
    "relations",
    "Which relations matter",
    4,
    generate_lesson_steps,
    "Relations matter unequally. An attacker who finds the one that the "
    "models share has found their common vulnerability.",
    "Compare the relation drop with the learned μ. Then raise μ of the least important relation, "
    "and observe the budget per relation and the victims' scores.",
)
