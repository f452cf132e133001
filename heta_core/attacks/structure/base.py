"""The base class of attacks that flip (add or remove) edges, with budget and edit helpers."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from heta_core.attacks.base import Attack, split_integer_evenly
from heta_core.attacks.threat_model import FlipThreatModel, ThreatModel
from heta_core.errors import SettingError
from heta_core.graph import AddEdges, EdgeSet, Graph, Perturbation, RemoveEdges
from heta_core.models.registry import VICTIMS
from heta_core.spec import StringTuple

MAX_FLIPS = 5_000_000
DEFAULT_NUM_STEPS = 10


class FlipAttack(Attack, ABC):
    """Base class of structure attacks, which add or remove edges between existing nodes."""

    threat_model_class: ClassVar[type[ThreatModel]] = FlipThreatModel
    victims: ClassVar[tuple[str, ...]] = VICTIMS

    rate: float = Field(
        default=0.05,
        gt=0,
        le=0.5,
        title="Flip rate",
        description="Edges added or removed, as a fraction of all edges, rounded down.",
    )
    relations: StringTuple | None = Field(
        default=None,
        title="Relations",
        description="The relations whose edges may be flipped. Default: all.",
    )

    def threat(self, graph: Graph) -> FlipThreatModel:
        num_flips = self.compute_budget(graph.num_edges)
        names = graph.schema.relation_names
        selected_names = {graph.schema.get_relation(name).name for name in self.relations or names}
        relations = tuple(name for name in names if name in selected_names)
        if num_flips == 0:
            raise SettingError(
                f"A flip rate of {self.rate:g} ({self.rate * 100:g}%) gives no flip on a graph of "
                f"{graph.num_edges:,} edges."
            )
        if num_flips > MAX_FLIPS:
            raise SettingError(
                f"{num_flips:,} flips exceed the limit of {MAX_FLIPS:,}. Lower the rate."
            )
        capacity = sum(count_possible_flips(graph, name) for name in relations)
        if num_flips > capacity:
            raise SettingError(
                f"Only {capacity:,} flips are possible in {', '.join(relations)}, "
                f"not {num_flips:,}. Lower the flip rate or add a relation."
            )
        return FlipThreatModel(num_flips, relations, self.labels)

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        return super().resolve_settings(graph) | {"relations": self.threat(graph).relations}


def count_possible_flips(graph: Graph, relation_name: str) -> int:
    """Count a relation's existing edges plus the non-edges that can be added simultaneously.

    Within one node type, self-loops and the reverses of other edges cannot be added.

    Args:
        graph: The clean graph.
        relation_name: The name of the relation.

    Returns:
        The maximum number of flips in that relation.
    """
    relation = graph.schema.get_relation(relation_name)
    edges = graph.edges[relation_name]
    num_heads = graph.nodes[relation.head].count
    num_tails = graph.nodes[relation.tail].count
    if relation.head != relation.tail:
        return num_heads * num_tails
    undirected_pairs = EdgeSet.from_endpoints(*np.sort(edges.pairs, axis=0)).pairs
    return (
        len(edges)
        + num_heads * (num_heads - 1) // 2
        - int((undirected_pairs[0] != undirected_pairs[1]).sum())
    )


def allocate_relation_budgets(
    graph: Graph, threat: FlipThreatModel, ratios: Sequence[float] | None = None
) -> dict[str, int]:
    """Divide the flip budget among the attacked relations.

    Flips that exceed a relation's capacity are redistributed to the other relations.

    Args:
        graph: The clean graph.
        threat: The threat model.
        ratios: One weight for each of `threat.relations`. Defaults to their edge counts.

    Returns:
        Relation name → number of flips.
    """
    weights = np.array(ratios or [len(graph.edges[name]) for name in threat.relations], dtype=float)
    capacity = np.array([count_possible_flips(graph, name) for name in threat.relations])
    budgets = np.zeros_like(capacity)
    while num_remaining := threat.flips - budgets.sum():
        open_weights = weights * (budgets < capacity)
        open_weights = open_weights if open_weights.any() else 1.0 * (budgets < capacity)
        cumulative_counts = np.round(
            num_remaining * open_weights.cumsum() / open_weights.sum()
        ).astype(int)
        budgets = np.minimum(budgets + np.diff(cumulative_counts, prepend=0), capacity)
    return dict(zip(threat.relations, budgets.tolist(), strict=True))


def flip_log(graph: Graph, flips: np.ndarray, sizes: Sequence[int] | None = None) -> Perturbation:
    """Convert edge flips to a perturbation that removes existing edges and adds absent ones.

    Args:
        graph: The clean graph.
        flips: Integer array of shape [3, num_flips]. Its rows are the index in
            `graph.schema.relations`, the head node and the tail node.
        sizes: The number of flips in each step. Defaults to at most 10 steps of equal size.

    Returns:
        The `RemoveEdges` and `AddEdges` edits, in step order.
    """
    sizes = sizes or split_integer_evenly(flips.shape[1], DEFAULT_NUM_STEPS)
    edits = []
    for step, step_flips in enumerate(np.split(flips, np.cumsum(sizes)[:-1], axis=1), 1):
        for relation_index in np.unique(step_flips[0]):
            name = graph.schema.relation_names[relation_index]
            pairs = step_flips[1:, step_flips[0] == relation_index]
            is_existing = graph.edges[name].contains_keys(EdgeSet.encode_keys(*pairs))
            edits += [
                edit_class(step, name, pairs[:, mask])
                for edit_class, mask in ((RemoveEdges, is_existing), (AddEdges, ~is_existing))
                if mask.any()
            ]
    return Perturbation(tuple(edits))
