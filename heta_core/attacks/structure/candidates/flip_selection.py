"""Top-k selection of edges to add or remove, capped per node to limit their interactions."""

import torch
from torch import Tensor

from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.integer_search import count_previous_occurrences
from heta_core.ops.sorting import compute_stable_argsort, partition_indices
from heta_core.progress import send_heartbeat


class PerNodeFlipCap:
    """A cap on the number of edge additions and removals incident to each node in one round.

    Args:
        edge_space: The index space of all possible edges.
        edges_per_flip: A node outside the target type allows one flip per this many edges, and at
            least one.
        target_type_cap: The cap for each node of the target type.
    """

    def __init__(
        self, edge_space: EdgeIndexSpace, edges_per_flip: float, target_type_cap: int = 1
    ) -> None:
        graph = edge_space.graph
        capacities = []
        for node_type in graph.nodes:
            capacity = torch.tensor(
                graph.degrees(node_type) // edges_per_flip, device=edge_space.device
            ).long()
            capacities.append(
                capacity.fill_(target_type_cap) if node_type == graph.schema.target else capacity
            )
        self.capacities = torch.cat(capacities).clamp(min=1)

    def select_flips(
        self, candidates: CandidateEdges, allowed_mask: Tensor, scores: Tensor, num_flips: int
    ) -> Tensor:
        """Select the `num_flips` lowest-scoring edges, preferring those within the per-node cap.

        Args:
            candidates: The current candidate edges.
            allowed_mask: The selectable candidates, shape [num_candidates].
            scores: Shape [num_candidates]. Lower is better.
            num_flips: The number of candidates to select.

        Returns:
            Candidate indices: first those with a negative score that satisfy the cap, then the
            others, each by ascending score.
        """
        indices = torch.nonzero(allowed_mask).flatten()
        send_heartbeat()
        order = compute_stable_argsort(scores[indices])
        send_heartbeat()
        indices = candidates.drop_reverse_duplicates(indices[order])
        send_heartbeat()
        endpoints = candidates.global_endpoints
        send_heartbeat()
        is_within_cap = _compute_greedy_matching(
            endpoints.index_select(0, indices), self.capacities, scores[indices] < 0, num_flips
        )
        return indices[partition_indices(is_within_cap)[:num_flips]]


def _compute_greedy_matching(
    nodes: Tensor, capacity: Tensor, eligible_mask: Tensor, num_flips: int
) -> Tensor:
    """Greedily mark the pairs in `nodes`, shape [num_pairs, 2], whose endpoints have capacity.

    Processes the pairs in batches, and stops once the first `num_flips` selections are final.
    """
    is_selected = torch.zeros_like(eligible_mask)
    capacity = capacity.clone()
    pending = torch.nonzero(eligible_mask).flatten()
    while len(pending) and is_selected[: pending[0]].sum() < num_flips:
        batch = pending[: 8 * num_flips]
        endpoints = nodes[batch]
        is_accepted = (
            count_previous_occurrences(endpoints.flatten()).view_as(endpoints) < capacity[endpoints]
        ).all(1)
        is_accepted[0] = True
        is_selected[batch[is_accepted]] = True
        capacity.index_add_(
            0, endpoints[is_accepted].flatten(), -torch.ones_like(endpoints[is_accepted].flatten())
        )
        pending = pending[~is_selected[pending] & (capacity[nodes[pending]] > 0).all(1)]
    return is_selected
