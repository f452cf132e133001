"""Plain-text summaries of an attack's effect on one node."""

from collections import defaultdict

from heta_core.explain.edit_attribution import EditAttribution
from heta_core.explain.ego_subgraph import get_neighbors_by_type
from heta_core.explain.node_selection import count_misclassified_neighbors
from heta_core.explain.replay import ProbabilitiesByVictim, Replay
from heta_core.graph import Graph
from heta_core.graph.identifiers import Node, format_short_name
from heta_core.presentation.captions import format_count, join_with_and
from heta_core.presentation.labels import format_model_label


def summarize_node(replay: Replay, victim: str, node: Node) -> str:
    """Format a sentence on how an attack changes the class that `victim` predicts for `node`.

    Args:
        replay: The attack result and the victim models.
        victim: Name of the victim.
        node: Any node of the perturbed graph.

    Returns:
        For a classified node, its prediction before and after the attack. For any other node, its
        neighbor counts and how many of its neighbors become misclassified.
    """
    graph = replay.run.attacked
    victim_label = format_model_label(victim)
    name = f"“{format_short_name(graph, node)}”"
    target_type = graph.schema.target
    num_edits = int(replay.edit_index.edited_edge_graph.degrees(node[0])[node[1]])
    noun = "injected neighbour" if replay.edit_index.injection_steps else "flipped edge"
    if replay.is_classified(node):
        clean_class = graph.class_names[replay.clean_probabilities[victim][node[1]].argmax()]
        attacked_class = graph.class_names[replay.attacked_probabilities[victim][node[1]].argmax()]
        cause = format_count(num_edits, noun) if num_edits else f"no {noun} of its own"
        subject = "it" if replay.mode == "evasion" else "the poisoned model"
        verb_phrase = (
            "still does" if clean_class == attacked_class else f"predicts {attacked_class}"
        )
        y_true = graph.labels[node[1]]
        if y_true >= 0 and graph.class_names[y_true] != clean_class:
            clean_class += f", though its true class is {graph.class_names[y_true]}"
        return (
            f"{victim_label} classified {name} as {clean_class}; after the attack, with {cause}, "
            f"{subject} {verb_phrase}."
        )
    neighbor_counts = {
        node_type: len(indices)
        for node_type, indices in get_neighbors_by_type(node, graph).items()
        if len(indices)
    }
    count_texts = [
        format_count(num_neighbors, f"{node_type} node")
        for node_type, num_neighbors in neighbor_counts.items()
    ]
    text = f"{name} is adjacent to {join_with_and(count_texts or ['no node'])}"
    if node not in replay.edit_index.injection_steps and num_edits:
        text += f", with {format_count(num_edits, noun)}"
    if target_type not in neighbor_counts:
        return f"{text}."
    num_misclassified = count_misclassified_neighbors(replay, victim, node)
    return (
        f"{text}; {victim_label} now misclassifies {num_misclassified} of them "
        "that it classified correctly."
    )


def summarize_attacks_at_node(replays: list[Replay], node: Node) -> str:
    """Summarize how several attacks differ at one node, in edited edges and affected victims.

    Args:
        replays: The result of each attack, on the same graph and victim models.
        node: The node as (node type, index).

    Returns:
        One sentence.
    """
    clauses = []
    for replay in replays:
        edges_text = format_count(
            int(replay.edit_index.edited_edge_graph.degrees(node[0])[node[1]]), "edge"
        )
        success_text = ""
        if replay.is_classified(node):
            success_text = f" and succeeds against {replay.misclassifying_victim_counts[node[1]]}"
        clauses.append(f"{replay.run.spec.label} edits {edges_text}{success_text}")
    first_replay = replays[0]
    location_text = f"At “{format_short_name(replays[0].run.attacked, node)}”"
    if first_replay.is_classified(node):
        num_correct = sum(mask[node[1]] for mask in first_replay.clean_correct_mask.values())
        location_text += f", which {format_count(int(num_correct), 'victim')} classified correctly"
    return f"{location_text}, {'; '.join(clauses)}."


def summarize_edit_attribution(graph: Graph, victim: str, attribution: EditAttribution) -> str:
    """Summarize which edits must be removed to restore a victim's prediction.

    Args:
        graph: The graph with the class names.
        victim: Name of the victim.
        attribution: Leave-one-out attribution of the prediction to the edits.

    Returns:
        One sentence.
    """
    victim_label = format_model_label(victim)
    class_name = graph.class_names[attribution.label]
    top_edit = attribution.table.iloc[0]
    if attribution.attacked_probabilities.argmax() == attribution.label:
        attacked_text = f"{attribution.attacked_probabilities[attribution.label]:.0%}"
        ablated_text = f"{top_edit['probability']:.0%}"
        text = (
            f"The attack does not change {victim_label}'s prediction, "
            f"{class_name} ({attacked_text})"
        )
        if top_edit["regained"] <= 0 or attacked_text == ablated_text:
            return f"{text}, and no evaluated edit lowers it by a point."
        return f"{text}; without “{top_edit['edit']}” it would have {ablated_text}."
    restoring_edits = attribution.table[attribution.table["restores"]]
    if len(restoring_edits):
        others_text = ""
        if len(restoring_edits) > 1:
            others_text = f", and so it does without any one of {len(restoring_edits) - 1} more"
        edit = restoring_edits["edit"].iloc[0]
        return f"Without “{edit}” alone, {victim_label} predicts {class_name} again{others_text}."
    if attribution.num_edits_to_restore:
        return (
            "No evaluated edit is responsible alone: "
            f"{victim_label} predicts {class_name} again only without "
            f"the top {attribution.num_edits_to_restore} together."
        )
    return (
        "The effect is distributed: "
        f"{victim_label} does not predict {class_name} again without any one of the "
        f"{len(attribution.table)} evaluated edits, or without all those that lower its "
        "margin."
    )


def summarize_manual_edits(
    graph: Graph,
    node: Node,
    num_edits: int,
    initial_probabilities: ProbabilitiesByVictim,
    current_probabilities: ProbabilitiesByVictim,
) -> str:
    """Summarize how user-specified graph edits change a node's and the test set's predictions.

    Args:
        graph: The graph with the node names, labels and split.
        node: The selected node.
        num_edits: Number of manual edits.
        initial_probabilities: Each victim's output before the edits, shape [num_target_nodes,
            num_classes].
        current_probabilities: Each victim's output after the edits, in the same shape.

    Returns:
        One sentence, or an instruction if `num_edits` is 0.
    """
    name = f"“{format_short_name(graph, node)}”"
    test_nodes = graph.split.test
    if not num_edits:
        return f"Change an edge of {name}, or inject a node, and every victim predicts again."
    num_changed = sum(
        int(
            (
                initial_probabilities[victim][test_nodes].argmax(1)
                != current_probabilities[victim][test_nodes].argmax(1)
            ).sum()
        )
        for victim in current_probabilities
    )
    overall_text = f"over all victims, {format_count(num_changed, 'test prediction')} changed"
    if node[0] != graph.schema.target or node[1] >= len(next(iter(current_probabilities.values()))):
        return f"After your {format_count(num_edits, 'edit')}, {overall_text}."
    changes_text = describe_prediction_changes(
        graph, node, initial_probabilities, current_probabilities
    )
    return (
        f"After your {format_count(num_edits, 'edit')}, on {name} {changes_text}; {overall_text}."
    )


def describe_prediction_changes(
    graph: Graph,
    node: Node,
    initial_probabilities: ProbabilitiesByVictim,
    current_probabilities: ProbabilitiesByVictim,
) -> str:
    """Describe which victims change their predicted class for a node, and to which class.

    Args:
        graph: The graph with the class names and labels.
        node: A node of the target type.
        initial_probabilities: Each victim's output before the change, shape [num_target_nodes,
            num_classes].
        current_probabilities: Each victim's output after the change, in the same shape.

    Returns:
        One clause per new class, joined by commas.
    """
    victims_by_class = defaultdict(list)
    for victim, probabilities in current_probabilities.items():
        if (y_pred := probabilities[node[1]].argmax()) != initial_probabilities[victim][
            node[1]
        ].argmax():
            victims_by_class[y_pred].append(format_model_label(victim))
    y_true = graph.labels[node[1]]
    clauses = [
        f"{join_with_and(names)} {'changes' if len(names) == 1 else 'change'} "
        f"to {graph.class_names[y_pred]}"
        + ("" if y_true < 0 else " (correct)" if y_pred == y_true else " (incorrect)")
        for y_pred, names in victims_by_class.items()
    ]
    return ", ".join(clauses) or "no victim changes its prediction"
