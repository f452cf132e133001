"""Evolutionary sampling of the non-edges that are scored in the next round.

A pair's gradient is approximately a product of a head term and a tail term. The endpoints of the
best (elite) pairs are therefore recombined with each other and with random nodes. Some pairs are
sampled uniformly, so that every non-edge can be selected.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.integer_search import count_previous_occurrences
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.ops.sorting import compute_stable_argsort, partition_indices
from heta_core.progress import send_heartbeat

MIN_CANDIDATES = 2000
MIN_CANDIDATES_PER_FLIP = 4
WARMUP_ROUNDS = 4
# Fractions of a relation's candidates: those that are kept, and those whose endpoints are
# recombined.
KEEP_FRACTION = 0.15
ELITE_FRACTION = 0.02
# (head is from the elite, tail is from the elite) → fraction of the new pairs.
OFFSPRING_FRACTIONS = {
    (True, True): 0.25,
    (True, False): 0.35,
    (False, True): 0.35,
    (False, False): 0.05,
}
# Without this cap, a few high-gradient nodes would occur in all of the best pairs.
MAX_TOP_PAIRS_PER_NODE = 4


class CandidateSampler:
    """A sampler of non-edge candidates. Small relations are enumerated instead of sampled.

    Args:
        clean_edges: Candidates that consist of the clean edges only.
        threat: The threat model.
        num_candidates: The number of non-edges per relation. `None` derives it from the node
            counts.
        max_flips_per_round: The largest number of flips that one round selects.
        generator: The random number generator.
        criterion: The success criterion.
    """

    def __init__(
        self,
        clean_edges: CandidateEdges,
        threat: FlipThreatModel,
        num_candidates: int | None,
        max_flips_per_round: int,
        generator: torch.Generator,
        criterion: Criterion,
    ) -> None:
        self.edge_space = clean_edges.edge_space
        self.generator = generator
        self.criterion = criterion
        self.exhaustive_relations: list[int] = []
        self.sample_sizes: dict[int, int] = {}
        for relation_index, name in enumerate(self.edge_space.graph.edges):
            if name not in threat.relations:
                continue
            shape = self.edge_space.shapes[relation_index]
            sample_size = max(
                num_candidates or max(MIN_CANDIDATES, sum(shape)),
                MIN_CANDIDATES_PER_FLIP * max_flips_per_round,
            )
            if math.prod(shape) - clean_edges.relation_sizes[relation_index] <= max(
                sample_size, MIN_CANDIDATES_PER_FLIP * threat.flips
            ):
                self.exhaustive_relations.append(relation_index)
            else:
                self.sample_sizes[relation_index] = sample_size

    @property
    def num_warmup_rounds(self) -> int:
        """The number of rounds that only resample candidate edges, before any edge is flipped."""
        return WARMUP_ROUNDS if self.sample_sizes and not self.criterion.is_targeted else 0

    def sample_initial_candidates(self, candidates: CandidateEdges) -> CandidateEdges:
        """Add uniformly sampled non-edges and, in a targeted attack, pairs at the target nodes.

        Args:
            candidates: Candidates that consist of the clean edges only.

        Returns:
            The candidates of the first round.
        """
        offsets = self.edge_space.relation_offsets.tolist()
        device = self.edge_space.device
        sampled_keys = [
            torch.arange(*offsets[relation_index : relation_index + 2], device=device)
            for relation_index in self.exhaustive_relations
        ]
        sampled_keys += [
            offsets[relation_index]
            + self._sample_uniform_pairs(math.prod(self.edge_space.shapes[relation_index]), size)
            for relation_index, size in self.sample_sizes.items()
        ]
        return candidates.resample_non_edges(
            candidates.is_clean_edge, torch.cat([*sampled_keys, *self._sample_target_pairs()])
        )

    def resample_candidates(self, candidates: CandidateEdges, gradient: Tensor) -> CandidateEdges:
        """Retain each sampled relation's lowest-scoring non-edges, and resample the remainder.

        Args:
            candidates: The current candidate edges.
            gradient: The candidates' scores, shape [num_candidates]. Lower is better.

        Returns:
            The candidates of the next round.
        """
        if not self.sample_sizes:
            return candidates
        keep_mask = torch.ones_like(candidates.is_clean_edge)
        is_replaceable = ~candidates.is_clean_edge & ~candidates.is_committed
        sampled_keys = []
        for relation_index, size in self.sample_sizes.items():
            send_heartbeat()
            indices = torch.nonzero(
                is_replaceable & (candidates.edge_triples[0] == relation_index)
            ).flatten()
            order = compute_stable_argsort(gradient[indices])
            send_heartbeat()
            indices = indices[order]
            send_heartbeat()
            exceeds_node_cap = torch.zeros_like(indices, dtype=torch.bool)
            for endpoints, num_nodes in zip(
                candidates.edge_triples[1:],
                self.edge_space.shapes[relation_index],
                strict=True,
            ):
                nodes = endpoints.index_select(0, indices)
                exceeds_node_cap |= count_previous_occurrences(nodes) >= max(
                    MAX_TOP_PAIRS_PER_NODE, size // (4 * num_nodes)
                )
            best = indices[partition_indices(~exceeds_node_cap)[: round(KEEP_FRACTION * size)]]
            keep_mask[indices] = False
            keep_mask[best] = True
            elite = candidates.edge_triples[1:, best[: math.ceil(ELITE_FRACTION * size)]]
            sampled_keys += self._sample_recombined_pairs(relation_index, elite, size - len(best))
        return candidates.resample_non_edges(
            keep_mask, torch.cat([*sampled_keys, *self._sample_target_pairs()])
        )

    def _sample_target_pairs(self) -> Iterator[Tensor]:
        """Yield the keys of pairs incident to the target nodes: all, or a sample if too many."""
        if not self.criterion.is_targeted:
            return
        schema = self.edge_space.graph.schema
        nodes = self.criterion.nodes
        for directed_relation in schema.list_outgoing_relations(schema.target):
            relation_index = schema.relation_names.index(directed_relation.relation)
            if relation_index in self.sample_sizes:
                num_other_nodes = self.edge_space.counts[directed_relation.receiver]
                size = self.sample_sizes[relation_index]
                num_pairs = len(nodes) * num_other_nodes
                flat_indices = (
                    self._sample_uniform_pairs(num_pairs, size)
                    if num_pairs > size
                    else torch.arange(num_pairs, device=nodes.device)
                )
                endpoints = nodes[flat_indices // num_other_nodes], flat_indices % num_other_nodes
                yield self.edge_space.encode_pairs(
                    relation_index, *(endpoints[::-1] if directed_relation.reverse else endpoints)
                )

    def _sample_recombined_pairs(
        self, relation_index: int, elite: Tensor, size: int
    ) -> list[Tensor]:
        """Sample about `size` pair keys from random nodes and the best pairs' endpoints."""

        def sample_endpoints(endpoint_index: int, from_elite: bool, count: int) -> Tensor:
            if from_elite and elite.numel():
                return elite[endpoint_index, self._sample_uniform_pairs(elite.shape[1], count)]
            return self._sample_uniform_pairs(
                self.edge_space.shapes[relation_index][endpoint_index], count
            )

        counts = {
            origins: math.ceil(fraction * size) for origins, fraction in OFFSPRING_FRACTIONS.items()
        }
        return [
            self.edge_space.encode_pairs(
                relation_index,
                sample_endpoints(0, is_elite_head, count),
                sample_endpoints(1, is_elite_tail, count),
            )
            for (is_elite_head, is_elite_tail), count in counts.items()
        ]

    def _sample_uniform_pairs(self, upper_bound: int, count: int) -> Tensor:
        send_heartbeat()
        return torch.randint(
            upper_bound, (count,), generator=self.generator, device=self.edge_space.device
        )
