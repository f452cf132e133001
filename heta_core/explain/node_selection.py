"""Filtering and ranking of nodes by attack outcome, such as misclassified or injected."""

from typing import Literal

import numpy as np

from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.explain.edit_attribution import EditAblation
from heta_core.explain.ego_subgraph import get_neighbors_by_type
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node
from heta_core.progress import Progress, ignore_progress, iter_with_progress

NodeCategory = Literal["flipped", "every", "only", "single", "resisted", "injected"]
# Each candidate for "single" costs a forward pass.
MAX_SINGLE_EDIT_CANDIDATES = 40


def count_incident_edits(replay: Replay) -> np.ndarray:
    """Count the edited edges incident to each target node of the clean graph.

    Args:
        replay: The run and its victims.

    Returns:
        The counts, shape [num_target_nodes].
    """
    return replay.edit_index.edited_edge_graph.degrees(replay.graph.schema.target)[
        : len(replay.graph.labels)
    ]


def select_nodes(
    replay: Replay, category: NodeCategory, victim: str, progress: Progress = ignore_progress
) -> list[Node]:
    """Select and rank the nodes of one `NodeCategory`, such as misclassified or injected.

    Misclassified nodes rank by whether an edit is incident to them, then by the number of victims
    that misclassify them, then by the drop in the true class's probability. Robust nodes rank by
    fewest such victims, then by most edits. Injected nodes rank by misclassified neighbors.

    Args:
        replay: The run and its victims.
        category: Test nodes that are newly misclassified by `victim` ("flipped"), by all victims
            ("every"), by `victim` alone ("only") or because of one incident edit ("single"); test
            nodes that stay correct despite an incident edit ("resisted"); or the injected nodes
            ("injected").
        victim: The victim's model name.
        progress: Called with the completed fraction and a status text.

    Returns:
        The selected nodes, in rank order.
    """
    if category == "injected":
        return sorted(
            replay.edit_index.injection_steps,
            key=lambda node: -count_misclassified_neighbors(replay, victim, node),
        )
    labels = replay.graph.labels
    edit_counts = count_incident_edits(replay)
    victim_counts = replay.misclassifying_victim_counts
    is_misclassified = replay.newly_misclassified_mask[victim]
    is_correct_for_all = np.all(list(replay.clean_correct_mask.values()), axis=0)
    selection_mask = {
        "flipped": is_misclassified,
        "every": victim_counts == len(replay.models),
        "only": is_misclassified & is_correct_for_all & (victim_counts == 1),
        "single": is_misclassified & (edit_counts == 1),
        "resisted": replay.clean_correct_mask[victim] & ~is_misclassified & (edit_counts > 0),
    }[category]
    nodes = np.flatnonzero(selection_mask)
    probability_drop = (replay.clean_probabilities[victim] - replay.attacked_probabilities[victim])[
        nodes, labels[nodes]
    ]
    sort_keys = (
        (probability_drop, -edit_counts[nodes], victim_counts[nodes])
        if category == "resisted"
        else (-probability_drop, -victim_counts[nodes], edit_counts[nodes] == 0)
    )
    ranked = [
        (replay.graph.schema.target, index) for index in nodes[np.lexsort(sort_keys)].tolist()
    ]
    if category == "single":
        return _select_nodes_corrected_by_revert(
            replay, victim, ranked[:MAX_SINGLE_EDIT_CANDIDATES], progress
        )
    return ranked


def _select_nodes_corrected_by_revert(
    replay: Replay, victim: str, nodes: list[Node], progress: Progress
) -> list[Node]:
    """Return the nodes that are classified correctly once their incident edits are reverted."""
    ablation = EditAblation(replay, victim)
    restored = []
    heads = ablation.get_endpoints("head")
    tails = ablation.get_endpoints("tail")
    for node, sub_progress in iter_with_progress(nodes, progress):
        sub_progress(0, "Reverting each node's single edit")
        rows = np.flatnonzero(heads.isin([node]) | tails.isin([node])).tolist()
        if ablation.predict_without_edits(node[1], rows).argmax() == replay.graph.labels[node[1]]:
            restored.append(node)
    return restored


def count_misclassified_neighbors(replay: Replay, victim: str, node: Node) -> int:
    """Count a node's newly misclassified neighbors in the attacked graph.

    Args:
        replay: The run and its victims.
        victim: The victim's model name.
        node: The node's type and index.

    Returns:
        The number of adjacent test nodes that `victim` classifies correctly only on the clean
        graph.
    """
    indices = get_neighbors_by_type(node, replay.run.attacked).get(
        replay.graph.schema.target, np.array([], int)
    )
    return int(
        replay.newly_misclassified_mask[victim][indices[indices < len(replay.graph.labels)]].sum()
    )


def select_default_node(replay: Replay, victim: str) -> Node:
    """Select the default node to visualize: the top misclassified, else most edited, test node.

    Args:
        replay: The run and its victims.
        victim: The victim's model name.

    Returns:
        The first target of a targeted attack, else the top-ranked misclassified node, else the test
        node with the most incident edits.
    """
    if isinstance(spec := replay.run.spec, TargetedAttackMixin) and spec.targets:
        return replay.graph.schema.target, int(spec.get_target_nodes(replay.graph)[0])
    misclassified_nodes = select_nodes(replay, "flipped", victim)
    test = replay.graph.split.test
    most_edited_node = (
        replay.graph.schema.target,
        int(test[count_incident_edits(replay)[test].argmax()]),
    )
    return misclassified_nodes[0] if misclassified_nodes else most_edited_node


def select_comparison_node(replays: list[Replay]) -> Node:
    """Select a test node at which two attacks differ in the victim models that misclassify it.

    Prefers nodes that both runs edit, then the largest difference in the number of victims that
    misclassify the node, then the lowest degree.

    Args:
        replays: Runs on one graph. The first and the last are compared.

    Returns:
        The selected node.
    """
    first = replays[0]
    second = replays[-1]
    graph = first.graph
    target_type = first.graph.schema.target
    is_edited_by_both = (count_incident_edits(first) > 0) & (count_incident_edits(second) > 0)
    victim_count_difference = np.abs(
        first.misclassifying_victim_counts - second.misclassifying_victim_counts
    )
    order = np.lexsort(
        (
            graph.degrees(target_type),
            -victim_count_difference,
            ~is_edited_by_both,
            ~first.test_node_mask,
        )
    )
    return target_type, int(order[0])
