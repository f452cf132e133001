"""The baseline structure attack, which adds and removes random edges."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from heta_core.attacks.base import Proposal
from heta_core.attacks.structure.base import FlipAttack, allocate_relation_budgets, flip_log
from heta_core.digests import make_rng
from heta_core.graph import EdgeSet, Graph, Relation
from heta_core.progress import Progress, send_heartbeat

# This many random non-edges are sampled per flip, for the `PairSorter` to rank.
OVERSAMPLING_FACTOR = 20

PairSorter = Callable[[Relation, np.ndarray, bool], np.ndarray]
"""Maps (relation, shuffled pairs [2, num_pairs], whether they are edges) to pairs by priority."""


class RandomFlip(FlipAttack):
    """Flips random edges: half of each relation's budget removes edges, and half adds them."""

    method: ClassVar[str] = "random-flip"
    label: ClassVar[str] = "Random flips"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        rng = make_rng(self.method, self.seed)
        flips = []
        sort_pairs = self.make_pair_sorter(graph)
        for name, budget in allocate_relation_budgets(graph, self.threat(graph)).items():
            relation = graph.schema.get_relation(name)
            existing_edges = graph.edges[name].pairs
            existing_edges = existing_edges[:, rng.permutation(existing_edges.shape[1])]
            non_edges = sample_non_edges(graph, relation, OVERSAMPLING_FACTOR * budget, rng)
            num_removals = min(
                max(budget // 2, budget - non_edges.shape[1]), existing_edges.shape[1]
            )
            existing_edges = sort_pairs(relation, existing_edges, True)
            send_heartbeat()
            non_edges = sort_pairs(relation, non_edges, False)
            send_heartbeat()
            pairs = np.hstack(
                [existing_edges[:, :num_removals], non_edges[:, : budget - num_removals]]
            )
            flips.append(
                np.vstack([np.full(budget, graph.schema.relations.index(relation)), pairs])
            )
        return Proposal(flip_log(graph, rng.permutation(np.hstack(flips), axis=1)))

    def make_pair_sorter(self, graph: Graph) -> PairSorter:
        """Create the function that sorts node pairs by priority for edge addition or removal.

        Args:
            graph: The clean graph.

        Returns:
            A function that keeps the random order. Subclasses override it.
        """
        return lambda relation, pairs, is_existing: pairs


def sample_non_edges(
    graph: Graph, relation: Relation, min_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample node pairs that are not edges and can all be added simultaneously.

    Args:
        graph: The clean graph.
        relation: The relation to sample in.
        min_count: The minimum number of pairs. All are returned if there are fewer.
        rng: The random number generator.

    Returns:
        Heads and tails in random order, shape [2, num_pairs].
    """
    edges = graph.edges[relation.name]
    shape = graph.nodes[relation.head].count, graph.nodes[relation.tail].count
    num_pairs = shape[0] * shape[1]
    flat_indices = rng.choice(
        num_pairs, min(num_pairs, 2 * (min_count + len(edges)) + shape[0]), replace=False
    )
    pairs = np.stack(np.unravel_index(flat_indices, shape))
    is_addable = ~edges.contains_keys(EdgeSet.encode_keys(*pairs))
    if relation.head == relation.tail:
        is_addable &= (pairs[0] < pairs[1]) & ~edges.contains_keys(
            EdgeSet.encode_keys(*pairs[::-1])
        )
    return pairs[:, is_addable]
