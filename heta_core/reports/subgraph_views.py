"""Diagrams and animations of the two-hop subgraph around one node, under attack or manual edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import pandas as pd
from pydantic import BeforeValidator, Field

from heta_core.errors import SettingError
from heta_core.explain import ego_subgraph
from heta_core.explain.edit_index import EditIndex
from heta_core.explain.ego_subgraph import sample_ego_subgraph
from heta_core.explain.manual_edits import ManualEdit, apply_manual_edits
from heta_core.explain.node_selection import select_default_node
from heta_core.explain.replay import ProbabilitiesByVictim, Replay
from heta_core.graph import Perturbation
from heta_core.graph.identifiers import Node, find_node, format_short_name
from heta_core.models.trained_model import compute_test_scores
from heta_core.plotting.figure_specs import Animation, Frame
from heta_core.plotting.tables import Table
from heta_core.presentation.captions import describe_run_threat_model
from heta_core.presentation.labels import format_model_label
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ReportPart
from heta_core.presentation.result_tables import make_result_table
from heta_core.progress import Progress
from heta_core.reports import node_summaries
from heta_core.reports.animation import (
    describe_perturbation_size,
    list_prediction_change_events,
    make_animation,
    make_victim_predictions,
)
from heta_core.reports.base import NodeView
from heta_core.reports.mode_notes import describe_fixed_model, describe_replay_models
from heta_core.reports.neighborhood import (
    DiagramMode,
    SubgraphDiagramBuilder,
    format_prediction,
)
from heta_core.reports.subgraph_labels import make_class_legend
from heta_core.spec import parse_json_setting

MAX_MANUAL_EDITS = 200
MAX_DRAWN_NODES = 30


def make_prediction_table(
    replay: Replay, node: Node, stages: dict[str, ProbabilitiesByVictim], note: str = ""
) -> Table:
    """Tabulate each victim's prediction for a node, and its test micro-F1, at several stages.

    Args:
        replay: The attack result and the victim models' predictions.
        node: The node as (node type, index). If it has no prediction, only scores are listed.
        stages: Class probabilities by stage name and victim, each of shape [num_target_nodes,
            num_classes].
        note: The caption's last sentences, which describe the attack or the edits.

    Returns:
        A table with one row per victim.
    """
    graph = replay.graph
    columns = {"victim": list(replay.models)}
    caption = "Each victim's test micro-F1 in percent."
    if replay.is_classified(node):
        caption = (
            f"Each victim's prediction for “{format_short_name(graph, node)}” with its "
            "probability, and its test micro-F1 in percent."
        )
        for stage, probabilities_by_victim in stages.items():
            y_true = graph.labels[node[1]]
            columns[stage] = [
                format_prediction(graph, probabilities[node[1]], y_true)
                for probabilities in probabilities_by_victim.values()
            ]
    for stage, probabilities_by_victim in stages.items():
        scores = [
            compute_test_scores(graph, probabilities).micro_f1
            for probabilities in probabilities_by_victim.values()
        ]
        columns[f"{stage}_micro_f1"] = scores  # type: ignore[assignment]
    return make_result_table(f"{caption} {note}", pd.DataFrame(columns))


def make_step_prediction_table(replay: Replay, node: Node, step: int) -> Table:
    """Tabulate each victim's prediction for a node on the clean graph and after an attack step.

    Args:
        replay: The attack result and the victim models' predictions.
        node: The node as (node type, index).
        step: The attack step. With 0, only the clean predictions are listed.

    Returns:
        A table with one row per victim. After the last step under poisoning, it has the predictions
        of both the clean and the poisoned model.
    """
    run = replay.run
    stages = {"clean": replay.clean_probabilities}
    note = ""
    if replay.mode == "poisoning" and step == replay.last_step:
        stages["evasion"] = replay.get_evasion_replay().attacked_probabilities
        stages["poisoned"] = replay.attacked_probabilities
        note = (
            "“Evasion” is the clean model on the attacked graph, and “poisoned” the model that is "
            "retrained on it. "
        )
    elif step:
        stages["attacked"] = replay.predict_at_step(step)
    if 0 < step < replay.last_step:
        size_text = describe_perturbation_size(run.perturbation.truncate_to_step(step))
        note = f"“Attacked” is after step {step} ({size_text}). {describe_replay_models(replay)}"
    return make_prediction_table(
        replay, node, stages, note + describe_run_threat_model(run, replay.mode)
    )


class BaseSubgraphView(NodeView):
    """Base class with the node count and label settings of a two-hop subgraph diagram."""

    neighbours: int = Field(
        default=8,
        ge=1,
        le=MAX_DRAWN_NODES,
        title="Neighbours",
        description="How many of the centre's neighbours are drawn. Edited edges come first.",
    )
    beyond: int = Field(
        default=8,
        ge=0,
        le=MAX_DRAWN_NODES,
        title="Second hop",
        description="How many second-hop nodes are drawn.",
    )
    numbers: bool = Field(
        default=False, title="Attention as numbers", description="Label each edge with its value."
    )


class SubgraphView(BaseSubgraphView):
    """The two-hop subgraph around a node, at any attack step."""

    name: ClassVar[str] = "subgraph"

    show: DiagramMode = Field(
        default="attacked",
        title="Show",
        description="All three share a layout. difference fades the unchanged nodes and edges.",
    )
    step: int | None = Field(
        default=None, ge=0, title="Step", description="The attack step. Default: the last."
    )

    def make_diagram_builder(self, replay: Replay) -> SubgraphDiagramBuilder:
        """Sample the subgraph around the selected node, and create its diagram builder.

        The victim's edge attention, min(∂loss/∂w, 0) · w, sets the edge widths.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            A builder of the subgraph's diagram at any attack step.
        """
        victim, node = self.resolve_selection(replay)
        subgraph = sample_ego_subgraph(
            [replay.edit_index],
            node,
            replay.misclassifying_victim_counts,
            self.neighbours,
            self.beyond,
        )
        attention = replay.get_edge_attention(victim)
        clean_probabilities = replay.clean_probabilities[victim]
        return SubgraphDiagramBuilder(
            replay.edit_index, subgraph, attention, clean_probabilities, self.numbers
        )

    def resolve_step(self, replay: Replay) -> int:
        """Resolve the `step` and `show` settings to an attack step.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            0 if `show` is "clean". Otherwise `step`, or the last step if that is `None`.

        Raises:
            SettingError: If `step` exceeds the run's number of steps.
        """
        if self.step is not None and self.step > replay.last_step:
            raise SettingError(f"This run has {replay.last_step} steps, not {self.step}.")
        return 0 if self.show == "clean" else replay.last_step if self.step is None else self.step

    def build_animation(self, replay: Replay, all_steps: bool = True) -> Animation:
        """Build an `Animation` of the selected node's two-hop subgraph over the attack steps.

        Args:
            replay: The attack result and the victim models' predictions.
            all_steps: Whether to include every evaluated step, or only this view's step. Ignored if
                `show` is "clean".

        Returns:
            The animation, with one frame per step.
        """
        (victim, node) = self.resolve_selection(replay)
        steps = [self.resolve_step(replay)]
        events: Sequence[tuple[int, str]] = ()
        if all_steps and self.show != "clean":
            steps = [*steps, *replay.evaluated_steps]
            events = list_prediction_change_events(replay, victim, node)
        return make_animation(
            replay, victim, self.make_diagram_builder(replay), self.show, steps, events
        )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        (victim, node) = self.resolve_selection(replay)
        step = self.resolve_step(replay)
        run = replay.run
        progress(0, f"Computing {format_model_label(victim)}'s attention")
        diagram = self.make_diagram_builder(replay).build_diagram(
            self.show, step, replay.predict_at_step(step)[victim]
        )
        step_description = (
            f"after step {step} "
            f"({describe_perturbation_size(run.perturbation.truncate_to_step(step))})"
            if step
            else "clean"
        )
        note = describe_replay_models(replay) + describe_run_threat_model(run, replay.mode)
        caption = (
            f"Around “{format_short_name(run.attacked, node)}”, {step_description}, with "
            f"{format_model_label(victim)}'s predictions and its edge attention on the clean "
            f"graph. {note}"
        )
        return Report(
            self.name,
            node_summaries.summarize_node(replay, victim, node),
            note,
            [
                ReportPart("subgraph", "Subgraph", diagram, caption),
                ReportPart(
                    "predictions", "Predictions", make_step_prediction_table(replay, node, step)
                ),
            ],
        )


@dataclass(frozen=True, eq=False)
class WhatIfResult:
    """The result of user-specified graph edits, with the state that further edits require.

    Attributes:
        report: The figure and the table of predictions.
        animation: A single frame that shows the edited subgraph.
        edit_index: The initial perturbation followed by the manual edits.
        subgraph: The nodes and edges that are drawn.
        edit_descriptions: One sentence per manual edit.
    """

    report: Report
    animation: Animation
    edit_index: EditIndex
    subgraph: ego_subgraph.EgoSubgraph
    edit_descriptions: list[str]


class WhatIfView(BaseSubgraphView):
    """Every victim's predictions after manual edits."""

    name: ClassVar[str] = "what-if"

    on_attack: bool = Field(
        default=True,
        title="On top of the attack",
        description="Whether the edits start from the attacked graph or from the clean one.",
    )
    edits: Annotated[tuple[ManualEdit, ...], BeforeValidator(parse_json_setting)] = Field(
        default=(),
        max_length=MAX_MANUAL_EDITS,
        title="Edits",
        description='Each is "add", "remove" or "inject", a relation and two nodes. "inject" links '
        'a copy of the second node to the first: [["remove", "cites", "paper:1", "paper:2"]].',
    )

    def evaluate_edits(self, replay: Replay) -> WhatIfResult:
        """Apply `edits` to the attacked or clean graph, and compute every victim's predictions.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            The report of the predictions, with the edited subgraph and the index of all edits.

        Raises:
            SettingError: If an edit or `node` is invalid for the graph.
        """
        graph = replay.graph
        victim = replay.resolve_victim_name(self.victim)
        initial_edits = (
            replay.edit_index if self.on_attack else EditIndex(graph, Perturbation(), graph)
        )
        edit_index, descriptions, edited_edges = apply_manual_edits(initial_edits, self.edits)
        node = (
            find_node(edit_index.edited, self.node)
            if self.node
            else select_default_node(replay, victim)
        )
        predictor = replay if self.on_attack else replay.get_evasion_replay()
        before = predictor.predict_at_step(initial_edits.perturbation.num_steps)
        after = predictor.predict_all_victims(edit_index.edited) if self.edits else before
        subgraph = sample_ego_subgraph(
            [edit_index],
            node,
            replay.misclassifying_victim_counts,
            self.neighbours,
            self.beyond,
            edited_edges[::-1],
        )
        neighborhood = SubgraphDiagramBuilder(
            edit_index,
            subgraph,
            replay.get_edge_attention(victim),
            before[victim],
            self.numbers,
            last_attack_step=initial_edits.perturbation.num_steps,
        )
        diagram = neighborhood.build_diagram(
            "attacked", edit_index.perturbation.num_steps, after[victim]
        )
        base_description = (
            f"the attack. {describe_run_threat_model(replay.run, replay.mode)}"
            if self.on_attack
            else f"the clean graph {graph.title}."
        )
        note = (
            f"{describe_fixed_model(replay, self.on_attack)}"
            f"Manual edits, under no threat model, on top of {base_description}"
        )
        stages = {"before": before} | ({"after": after} if self.edits else {})
        edits_text = " ".join([*(f"{description}." for description in descriptions), note])
        caption = f"{format_model_label(victim)}'s predictions. {edits_text}"
        report = Report(
            self.name,
            node_summaries.summarize_manual_edits(
                edit_index.edited, node, len(descriptions), before, after
            ),
            note,
            [
                ReportPart("subgraph", "What if", diagram, caption),
                ReportPart(
                    "predictions",
                    "Predictions",
                    make_prediction_table(replay, node, stages, edits_text),
                ),
            ],
        )
        frame = Frame(0, "", diagram, make_victim_predictions(replay, after, node))
        return WhatIfResult(
            report,
            Animation([frame], (), make_class_legend(graph)),
            edit_index,
            subgraph,
            descriptions,
        )

    def render_report(self, replay: Replay, progress: Progress) -> Report:
        return self.evaluate_edits(replay).report
