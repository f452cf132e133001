"""Candidate sampling that lets many added edges share one endpoint."""

import torch
from torch import Tensor

from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.sampling import CandidateSampler

# The hub pairs of a relation and round, as a fraction of its sample size.
HUB_FRACTION = 0.5


class HubSampler(CandidateSampler):
    """A sampler that also pairs the endpoints of the added edges with other target-type nodes.

    A poisoning attack connects hundreds of labeled nodes to a few hubs, while `CandidateSampler`
    limits the pairs per node.
    """

    def resample_candidates(self, candidates: CandidateEdges, gradient: Tensor) -> CandidateEdges:
        candidates = super().resample_candidates(candidates, gradient)
        graph = self.edge_space.graph
        split = graph.split
        labeled_nodes = torch.cat([candidates.keys.new_tensor(x) for x in (split.train, split.val)])
        sampled_keys = [candidates.keys[:0]]
        for directed_relation in graph.schema.list_outgoing_relations(graph.schema.target):
            relation_index = graph.schema.relation_names.index(directed_relation.relation)
            count = int(HUB_FRACTION * self.sample_sizes.get(relation_index, 0) / 2)
            name = directed_relation.relation
            additions = candidates.split_by_relation(candidates.flips * ~candidates.is_clean_edge)
            if not (count and additions[name].any()):
                continue
            _, endpoints = candidates.topology.get_edge_index(directed_relation)
            for pool in (labeled_nodes, self.criterion.nodes):
                hubs = endpoints[self._sample_weighted_indices(additions[name], count)]
                nodes = pool[self._sample_uniform_pairs(len(pool), count)]
                pairs = (hubs, nodes) if directed_relation.reverse else (nodes, hubs)
                sampled_keys.append(self.edge_space.encode_pairs(relation_index, *pairs))
        keep_mask = torch.ones_like(candidates.is_clean_edge)
        return candidates.resample_non_edges(keep_mask, torch.cat(sampled_keys))

    def _sample_weighted_indices(self, weights: Tensor, count: int) -> Tensor:
        """Sample with replacement. Unlike `torch.multinomial`, it allows over 2²⁴ weights."""
        cumulative_weights = weights.cumsum(0)
        quantiles = torch.rand(count, generator=self.generator, device=weights.device)
        return torch.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
