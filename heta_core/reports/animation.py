"""Animation of a node's subgraph and the victims' predictions over the steps of an attack."""

from collections.abc import Sequence

from heta_core.explain.replay import ProbabilitiesByVictim, Replay
from heta_core.graph import Perturbation
from heta_core.graph.identifiers import Node
from heta_core.models.trained_model import compute_test_scores
from heta_core.plotting.figure_specs import Animation, Frame, VictimPrediction
from heta_core.presentation.captions import format_count
from heta_core.presentation.labels import format_model_label
from heta_core.reports.neighborhood import (
    DiagramMode,
    SubgraphDiagramBuilder,
    format_prediction,
)
from heta_core.reports.subgraph_labels import make_class_legend


def describe_perturbation_size(perturbation: Perturbation) -> str:
    """Format a perturbation's edit counts as text for a caption.

    Args:
        perturbation: The edits up to the displayed attack step.

    Returns:
        The number of injected nodes if there are any, otherwise the number of flipped edges, as
        text such as "3 nodes injected".
    """
    if perturbation.num_injected_nodes:
        return f"{format_count(perturbation.num_injected_nodes, 'node')} injected"
    return f"{format_count(len(perturbation), 'edge')} flipped"


def make_victim_predictions(
    replay: Replay, probabilities_by_victim: ProbabilitiesByVictim, node: Node
) -> list[VictimPrediction]:
    """Collect each victim's prediction for a node and its test micro-F1.

    Args:
        replay: The attack result and the victim models.
        probabilities_by_victim: Class probabilities, each of shape [num_target_nodes, num_classes].
        node: The node to report on.

    Returns:
        One entry per victim. It has only the score if `node` is not classified.
    """
    graph = replay.graph
    predictions = []
    for victim, probabilities in probabilities_by_victim.items():
        score = f"{100 * compute_test_scores(graph, probabilities).micro_f1:.1f}"
        node_probabilities = []
        prediction_text = ""
        if replay.is_classified(node):
            node_probabilities = probabilities[node[1]].astype(float).round(3).tolist()
            prediction_text = format_prediction(
                graph, probabilities[node[1]], graph.labels[node[1]]
            )
        predictions.append(
            VictimPrediction(format_model_label(victim), node_probabilities, prediction_text, score)
        )
    return predictions


def list_prediction_change_events(replay: Replay, victim: str, node: Node) -> list[tuple[int, str]]:
    """List the steps at which a victim's predicted class for a node changes.

    Args:
        replay: The attack result and the victim models.
        victim: Name of the victim.
        node: The node to report on.

    Returns:
        The step and a description of each change. Empty if `node` is not classified.
    """
    class_by_step = (
        replay.find_prediction_changes(victim, node) if replay.is_classified(node) else {}
    )
    suffixes = {replay.last_step: " when retrained"} if replay.mode == "poisoning" else {}
    return [
        (step, f"changes to {replay.graph.class_names[label]}{suffixes.get(step, '')}")
        for step, label in class_by_step.items()
    ]


def make_animation(
    replay: Replay,
    victim: str,
    builder: SubgraphDiagramBuilder,
    mode: DiagramMode,
    steps: Sequence[int],
    events: Sequence[tuple[int, str]] = (),
) -> Animation:
    """Build an animation of a node's subgraph, with a frame per attack step and timeline event.

    Args:
        replay: The attack result and the victim models.
        victim: Name of the victim whose predictions the diagrams show.
        builder: Builds the subgraph's diagram at a step.
        mode: The graph to draw: "clean", "attacked", or their "difference".
        steps: The attack steps to include.
        events: The step and label of each timeline marker.

    Returns:
        The animation, with frames in order of step.
    """
    frames = []
    for step in sorted({*steps, *(step for step, _ in events)}):
        probabilities_by_victim = replay.predict_at_step(step)
        description = (
            describe_perturbation_size(replay.run.perturbation.truncate_to_step(step))
            if step
            else "the clean graph"
        )
        if replay.mode == "poisoning":
            description += f"; {'poisoned' if step == replay.last_step else 'clean'} models"
        frames.append(
            Frame(
                step,
                f"Step {step} of {replay.last_step}: {description}",
                builder.build_diagram(mode, step, probabilities_by_victim[victim]),
                make_victim_predictions(
                    replay, probabilities_by_victim, builder.subgraph.center_node
                ),
            )
        )
    return Animation(frames, events, make_class_legend(replay.graph))
