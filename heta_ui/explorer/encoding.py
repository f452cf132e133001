"""Conversion of results to the JSON values that the Explorer's scripts draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.evaluation.evaluate import METRICS
from heta_core.explain.attack_reach import UNREACHED, AttackReach, EditGroup
from heta_core.explain.attention_shift import (
    compute_captured_attention,
    compute_similarity_matrices,
)
from heta_core.explain.model_attention import compute_model_attentions
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.plotting import palette
from heta_core.presentation.labels import format_model_label, get_model_style
from heta_core.progress import Progress

# Above these counts, evenly spaced samples are drawn. All displayed counts stay exact.
MAX_DRAWN_TEST_NODES = 3000
MAX_DRAWN_EDITS = 1500
# The smallest classes beyond this count share one block.
MAX_CLASS_BLOCKS = 8
MAX_NAME_LENGTH = 48
# A test node's status under one victim, in drawing order. `overview.js` has the same order.
STATUSES = NEWLY_MISCLASSIFIED, REACHED, NOT_REACHED, CORRECTED, ALREADY_MISCLASSIFIED = range(5)


def encode_numbers(values: Any, decimals: int = 4) -> Any:
    """Round an array for JSON.

    Args:
        values: A number, or an array of any shape.
        decimals: The number of decimal places.

    Returns:
        Nested lists of the same shape, with `None` for NaN.
    """
    array = np.round(np.asarray(values, float), decimals)
    return np.where(np.isnan(array), None, array).tolist()  # type: ignore[call-overload]


def encode_scores(table: pd.DataFrame, metric: str) -> list[dict[str, Any]]:
    """Encode each victim's scores, in percent.

    Args:
        table: The table of `evaluate`, with or without the random baseline's columns.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A record per victim. `random` is `None` without a baseline.
    """
    return [
        {
            "name": row["victim"],
            "label": format_model_label(row["victim"]),
            "color": get_model_style(row["victim"])[0],
            "isWhiteBox": bool(row["white_box"]),
            **{
                stage: encode_numbers(100 * row.get(f"{stage}_{metric}", np.nan))
                for stage in ("clean", "attacked", "random")
            },
        }
        for row in table.to_dict("records")
    ]


def encode_schedule(spec: Heta, graph: Graph, learned_mu: Sequence[float]) -> list[list[str]]:
    """List the relation and the injected type of each of HeTa's steps.

    Args:
        spec: HeTa's settings.
        graph: The clean graph.
        learned_mu: The surrogate's relation weights.

    Returns:
        One pair per step.
    """
    return [
        [step.directed_relation.relation, step.directed_relation.sender]
        for step in spec.plan_steps(graph, learned_mu)
    ]


def encode_relation_drops(table: pd.DataFrame) -> dict[str, dict[str, list[float]]]:
    """Encode the victims' F1 drop without each relation, in points.

    Args:
        table: The table of `relation_drop`.

    Returns:
        Metric → relation name → one drop per victim.
    """
    return {
        metric: {
            str(name): encode_numbers(100 * (rows[f"clean_{metric}"] - rows[f"dropped_{metric}"]))
            for name, rows in table.groupby("relation", sort=False)
        }
        for metric in METRICS
    }


def encode_attention(replay: Replay, is_attacked: bool, progress: Progress) -> dict[str, Any]:
    """Compute and encode the similarity of the victims' edge attention on one graph.

    Args:
        replay: The attack's result and its victims.
        is_attacked: Whether to use the attacked graph and its models instead of the clean ones.
        progress: Called before each victim.

    Returns:
        `similarity` by relation and, for the attacked graph, `captured` by relation: the added
        edges' fraction of the edges, and of each victim's attention.
    """
    graph = replay.run.attacked if is_attacked else replay.graph
    models = list((replay.attacked_models if is_attacked else replay.models).values())
    attentions = list(compute_model_attentions(graph, models, progress).values())
    matrices = compute_similarity_matrices(attentions)
    encoded: dict[str, Any] = {
        "similarity": {name: encode_numbers(matrix) for name, matrix in matrices.items()}
    }
    if is_attacked:
        encoded["captured"] = {
            name: {
                "edges": encode_numbers(rows["edge_fraction"].iloc[0]),
                "attention": encode_numbers(rows["attention_fraction"]),
            }
            for name, rows in compute_captured_attention(replay.run, attentions).groupby("relation")
        }
    return encoded


def encode_overview(replay: Replay) -> dict[str, Any]:
    """Encode the picture of a whole attack: the edit groups, the test nodes, and their links.

    Args:
        replay: The attack's result and its victims.

    Returns:
        The data of `overview.js`, for all victims.
    """
    graph = replay.graph
    reach = AttackReach.from_edits(replay.edit_index)
    test_nodes = graph.split.test
    labels = graph.labels[test_nodes]
    block_names, block_indices = _assign_class_blocks(graph, labels)
    block_membership = np.eye(len(block_names))[block_indices]
    by_block = np.argsort(block_indices, kind="stable")
    drawn = by_block[_sample_evenly(len(by_block), MAX_DRAWN_TEST_NODES)]
    victims = {}
    for name in replay.models:
        predictions = replay.attacked_probabilities[name][test_nodes].argmax(1)
        was_correct = replay.clean_correct_mask[name][test_nodes]
        statuses = np.select(
            [
                ~was_correct & (predictions == labels),
                ~was_correct,
                predictions != labels,
                reach.distances != UNREACHED,
            ],
            [CORRECTED, ALREADY_MISCLASSIFIED, NEWLY_MISCLASSIFIED, REACHED],
            NOT_REACHED,
        )
        is_misclassified = statuses == NEWLY_MISCLASSIFIED
        victims[name] = {
            "statuses": statuses[drawn].tolist(),
            "predictions": predictions[drawn].tolist(),
            "counts": (block_membership.T @ np.eye(len(STATUSES))[statuses]).astype(int).tolist(),
            "links": encode_numbers(
                reach.group_fractions[is_misclassified].T @ block_membership[is_misclassified], 1
            ),
        }
    num_edits = sum(len(group.nodes) for group in reach.groups)
    target_type = graph.schema.target
    return {
        "maxHops": reach.max_hops,
        "targetType": target_type,
        "classNames": graph.class_names,
        "blocks": block_names,
        "isSampled": len(drawn) < len(test_nodes) or num_edits > MAX_DRAWN_EDITS,
        "groups": [
            _encode_group(replay.run.attacked, group, MAX_DRAWN_EDITS / max(num_edits, 1))
            for group in reach.groups
        ],
        "budget": reach.count_edits_by_relation(),
        "links": encode_numbers(reach.group_fractions.T @ block_membership, 1),
        "nodes": {
            "indices": test_nodes[drawn].tolist(),
            "names": _list_short_names(graph, target_type, test_nodes[drawn]),
            "labels": labels[drawn].tolist(),
            "blocks": block_indices[drawn].tolist(),
            "distances": reach.distances[drawn].tolist(),
        },
        "victims": victims,
    }


def _assign_class_blocks(graph: Graph, labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the blocks' names, and the block of each of `labels`."""
    classes, counts = np.unique(labels, return_counts=True)
    has_other_block = len(classes) > MAX_CLASS_BLOCKS
    if has_other_block:
        classes = np.sort(classes[np.argsort(-counts, kind="stable")[: MAX_CLASS_BLOCKS - 1]])
    block_by_class = np.full(len(graph.class_names), len(classes))
    block_by_class[classes] = np.arange(len(classes))
    names = [graph.class_names[label] for label in classes]
    if has_other_block:
        names.append(f"{len(counts) - len(classes)} other classes")
    return names, block_by_class[labels]


def _sample_evenly(size: int, max_size: int) -> np.ndarray:
    """Select at most `max_size` evenly spaced indices below `size`."""
    return np.linspace(0, size - 1, min(size, max_size)).round().astype(int)


def _list_short_names(graph: Graph, node_type: str, indices: np.ndarray) -> list[str]:
    names = (graph.get_node_name(node_type, index) for index in indices.tolist())
    return [
        name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…"
        for name in names
    ]


def _encode_group(graph: Graph, group: EditGroup, drawn_fraction: float) -> dict[str, Any]:
    """Encode a group's label and a sample of `drawn_fraction` of its edits."""
    drawn = _sample_evenly(len(group.nodes), max(1, round(drawn_fraction * len(group.nodes))))
    names = _list_short_names(graph, group.node_type, group.nodes[drawn])
    if group.pairs is not None:
        relation = graph.schema.get_relation(group.relation)
        head_names = _list_short_names(graph, relation.head, group.pairs[0, drawn])
        tail_names = _list_short_names(graph, relation.tail, group.pairs[1, drawn])
        names = [f"{head} – {tail}" for head, tail in zip(head_names, tail_names, strict=True)]
    return {
        "relation": group.relation,
        "editType": group.edit_type,
        "label": group.label,
        "color": palette.get_category_color(graph.schema.relation_names.index(group.relation)),
        "nodeType": group.node_type,
        "indices": group.nodes[drawn].tolist(),
        "names": names,
    }
