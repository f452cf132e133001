"""The node pairs whose gradient is computed in one iteration: all edges and sampled non-edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from heta_core.attacks.structure.base import flip_log
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.integer_search import (
    compute_membership_mask,
    compute_merge_indices,
    compute_sorted_unique,
)
from heta_core.errors import SettingError
from heta_core.graph import EdgeEdit, Graph, InjectNodes, Perturbation
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.ops.topology import Topology
from heta_core.progress import send_heartbeat


@dataclass(frozen=True, eq=False)
class CandidateEdges:
    """All clean edges plus sampled non-edges, and whether each is flipped (removed or added).

    Create them with `from_perturbation`. All tensors have shape [num_candidates], and are ordered
    by relation, head and tail.

    Attributes:
        edge_space: The index space of `keys`.
        keys: The candidates' keys, in ascending order.
        is_clean_edge: Whether the pair is an edge of the clean graph.
        flips: The paper's S, in [0, 1]: 0 leaves the pair unchanged, and 1 flips it.
        is_committed: Whether the flip is final, and so part of the next round's graph.
    """

    edge_space: EdgeIndexSpace
    keys: Tensor
    is_clean_edge: Tensor
    flips: Tensor
    is_committed: Tensor

    @classmethod
    def from_clean_edges(cls, edge_space: EdgeIndexSpace, dtype: torch.dtype) -> CandidateEdges:
        """Create candidates that consist of the clean edges only.

        Args:
            edge_space: The index space of all possible edges.
            dtype: The floating-point type of `flips`.

        Returns:
            Candidates without any flip.
        """
        is_clean_edge = torch.ones_like(edge_space.clean_edge_keys, dtype=torch.bool)
        return cls(
            edge_space,
            edge_space.clean_edge_keys,
            is_clean_edge,
            torch.zeros_like(is_clean_edge, dtype=dtype),
            ~is_clean_edge,
        )

    @classmethod
    def from_perturbation(
        cls, graph: Graph, perturbation: Perturbation, device: DeviceChoice = None
    ) -> CandidateEdges:
        """Create the candidates of a perturbation, which need not satisfy any budget.

        Args:
            graph: The clean graph.
            perturbation: `AddEdges` gives the candidate non-edges, and `InjectNodes` the new nodes,
                whose features are ignored. All clean edges are candidates for removal.
            device: The device to compute on. Default: chosen automatically.

        Returns:
            Candidates whose `flips` are 1 at the added and removed edges, and 0 elsewhere.

        Raises:
            EditError: If an edit cannot be applied to `graph`.
        """
        structure = graph.copy_without_features()
        featureless = remove_injected_features(perturbation)
        perturbed = featureless.apply_to_graph(structure)
        torch_device = resolve_device(device)
        edge_space = EdgeIndexSpace(replace(perturbed, edges=graph.edges), torch_device)
        perturbed_keys = EdgeIndexSpace(perturbed, torch_device).clean_edge_keys
        keys = torch.cat([edge_space.clean_edge_keys, perturbed_keys]).unique()
        is_clean_edge = compute_membership_mask(keys, edge_space.clean_edge_keys)
        flips = (is_clean_edge ^ compute_membership_mask(keys, perturbed_keys)).float()
        return cls(edge_space, keys, is_clean_edge, flips, torch.zeros_like(is_clean_edge))

    def find_edge_indices(self, edit: EdgeEdit) -> Tensor:
        """Look up the candidate index of each edge of an edit.

        Args:
            edit: An `AddEdges` or `RemoveEdges` edit.

        Returns:
            Indices into `flips` in the order of `edit.pairs`, shape [num_edges].

        Raises:
            SettingError: If the relation does not exist, or an edge is not a candidate.
        """
        schema = self.edge_space.graph.schema
        relation_index = schema.relations.index(schema.get_relation(edit.relation))
        pairs = self.keys.new_tensor(edit.pairs.copy())
        keys = self.edge_space.encode_pairs(relation_index, *pairs)
        shape = pairs.new_tensor(self.edge_space.shapes[relation_index])[:, None]
        is_in_range = ((pairs >= 0) & (pairs < shape)).all(0)
        is_missing = ~(is_in_range & compute_membership_mask(keys, self.keys))
        if is_missing.any():
            head, tail = pairs[:, is_missing][:, 0].tolist()
            raise SettingError(f"The {edit.relation} edge ({head}, {tail}) is not a candidate.")
        return torch.searchsorted(self.keys, keys)

    def resample_non_edges(self, keep_mask: Tensor, sampled_keys: Tensor) -> CandidateEdges:
        """Replace non-edge candidates by newly sampled pairs.

        Args:
            keep_mask: The candidates to keep, shape [num_candidates]. Clean edges and pairs with a
                positive flip are always kept.
            sampled_keys: The keys to add. Duplicates, self-loops and reverses of clean edges are
                skipped.

        Returns:
            The new candidates, with the state of the kept ones preserved.
        """
        keep_mask = keep_mask | self.is_clean_edge | (self.flips > 0)
        keys = self.keys[keep_mask]
        sampled_keys = compute_sorted_unique(sampled_keys)
        reverse_keys = self.edge_space.compute_reverse_keys(sampled_keys)
        is_excluded = (
            (reverse_keys == sampled_keys)
            | compute_membership_mask(reverse_keys, self.edge_space.clean_edge_keys)
            | compute_membership_mask(sampled_keys, keys)
        )
        new_keys = sampled_keys[~is_excluded]
        kept_indices = compute_merge_indices(keys, new_keys)
        new_indices = compute_merge_indices(new_keys, keys)

        def reindex_values(values: Tensor) -> Tensor:
            send_heartbeat()
            merged_values = values.new_zeros(len(keys) + len(new_keys))
            return merged_values.index_copy_(0, kept_indices, values[keep_mask])

        return CandidateEdges(
            self.edge_space,
            reindex_values(self.keys).index_copy_(0, new_indices, new_keys),
            *map(reindex_values, (self.is_clean_edge, self.flips, self.is_committed)),
        )

    def drop_reverse_duplicates(self, indices: Tensor) -> Tensor:
        """Drop each edge addition whose reverse edge is already added or precedes it in `indices`.

        Args:
            indices: Candidate indices, in order of priority.

        Returns:
            The remaining indices, in the same order.
        """
        if not any(
            relation.head == relation.tail for relation in self.edge_space.graph.schema.relations
        ):
            return indices
        rank = torch.full_like(self.keys, len(indices)).masked_fill(self.is_committed, -1)
        rank[indices] = torch.arange(len(indices), device=indices.device)
        reverse_keys = self.edge_space.compute_reverse_keys(self.keys[indices])
        reverse_indices = torch.searchsorted(self.keys, reverse_keys).clamp(max=len(self.keys) - 1)
        is_duplicate = (self.keys[reverse_indices] == reverse_keys) & (
            rank[reverse_indices] < rank[indices]
        )
        return indices[self.is_clean_edge[indices] | ~is_duplicate]

    def copy_with_flips(self, flips: Tensor) -> CandidateEdges:
        """Copy the candidate edges with new flip values (1 adds or removes the edge).

        Args:
            flips: Values in [0, 1], shape [num_candidates].

        Returns:
            The updated candidates.
        """
        return replace(self, flips=flips)

    def convert_indices_to_mask(self, indices: Tensor) -> Tensor:
        """Convert candidate indices to a boolean mask.

        Args:
            indices: The candidates to mark.

        Returns:
            A mask of shape [num_candidates].
        """
        return torch.zeros_like(self.is_clean_edge).index_fill(0, indices, True)

    def commit_flips(self, indices: Tensor) -> CandidateEdges:
        """Copy the candidate edges with additional edge flips set to 1 and marked as final.

        Args:
            indices: The candidates to flip.

        Returns:
            The updated candidates.
        """
        flips = self.flips.index_fill(0, indices, 1)
        return replace(
            self,
            flips=flips,
            is_committed=self.is_committed | self.convert_indices_to_mask(indices),
        )

    def compute_flippable_mask(self, relations: Sequence[str]) -> Tensor:
        """Compute the mask of the candidate edges in `relations` whose flip is not yet final.

        Args:
            relations: The names of the attacked relations.

        Returns:
            A mask of shape [num_candidates].
        """
        is_attacked_relation = self.is_clean_edge.new_tensor(
            [name in relations for name in self.edge_space.graph.edges]
        )
        return is_attacked_relation[self.edge_triples[0]] & ~self.is_committed

    @cached_property
    def relation_sizes(self) -> list[int]:
        """The number of candidate edges in each relation, in schema order."""
        return torch.searchsorted(self.keys, self.edge_space.relation_offsets).diff().tolist()

    @cached_property
    def edge_triples(self) -> Tensor:
        """Each candidate edge's relation index, head and tail. Shape [3, num_candidates]."""
        return self.edge_space.decode_keys(self.keys)

    @cached_property
    def global_endpoints(self) -> Tensor:
        """The candidates' endpoints, indexed across all node types. Shape [num_candidates, 2]."""
        type_offsets = self.edge_space.node_type_offsets
        relations = self.edge_space.graph.schema.relations
        starts = self.keys.new_tensor(
            [(type_offsets[relation.head], type_offsets[relation.tail]) for relation in relations]
        )
        return self.edge_triples[1:].T + starts[self.edge_triples[0]]

    def compute_endpoint_degrees(self, edge_weights: Tensor) -> Tensor:
        """Compute the weighted degrees of each candidate's endpoints within its relation.

        Args:
            edge_weights: Shape [num_candidates].

        Returns:
            Degrees of shape [2, num_candidates], with the target-type endpoint first. If both or
            neither are of the target type, the lower degree is first.
        """
        schema = self.edge_space.graph.schema
        by_relation = self.split_by_relation(edge_weights)
        relation_degrees = []
        for relation, shape in zip(schema.relations, self.edge_space.shapes, strict=True):
            relation_weights = by_relation[relation.name]
            degrees = torch.stack(
                [
                    relation_weights.new_zeros(count).index_add(0, nodes, relation_weights)[nodes]
                    for nodes, count in zip(self.topology.edges[relation.name], shape, strict=True)
                ]
            )
            if (relation.head == schema.target) == (relation.tail == schema.target):
                relation_degrees.append(degrees.sort(0).values)
            else:
                relation_degrees.append(
                    degrees if relation.head == schema.target else degrees.flip(0)
                )
        return torch.cat(relation_degrees, 1)

    def split_by_relation(self, values: Tensor) -> dict[str, Tensor]:
        """Split a tensor with one value per candidate edge into one tensor per relation.

        Args:
            values: Shape [..., num_candidates].

        Returns:
            Relation name → view of that relation's values.
        """
        return dict(
            zip(self.edge_space.graph.edges, values.split(self.relation_sizes, -1), strict=True)
        )

    @cached_property
    def topology(self) -> Topology:
        """The topology that has every candidate as an edge, for use with edge weights."""
        edge_space = self.edge_space
        edges = self.split_by_relation(self.edge_triples[1:])
        return Topology(edge_space.graph.schema, edge_space.counts, edges, edge_space.device)

    def build_flipped_topology(self, indices: Tensor) -> Topology:
        """Build the unweighted topology after the final and the additional edge flips.

        Args:
            indices: The additional candidates to flip.

        Returns:
            A topology that contains only the resulting edges.
        """
        present = self.split_by_relation(
            self.is_clean_edge ^ (self.is_committed | self.convert_indices_to_mask(indices))
        )
        edges = {name: pairs[:, present[name]] for name, pairs in self.topology.edges.items()}
        return Topology(
            self.edge_space.graph.schema, self.edge_space.counts, edges, self.edge_space.device
        )

    def compute_edge_weights(self, flips: Tensor) -> Tensor:
        """Convert flip values to edge weights (Eq. 2 of the edge-attention paper).

        Args:
            flips: Values in [0, 1], shape [num_candidates].

        Returns:
            `1 - flips` for clean edges and `flips` for non-edges.
        """
        return torch.where(self.is_clean_edge, 1 - flips, flips)


def remove_injected_features(perturbation: Perturbation) -> Perturbation:
    """Copy a perturbation for use on a graph without features.

    Args:
        perturbation: The edits.

    Returns:
        The same edits, whose injected nodes have no features.
    """
    return Perturbation(
        tuple(
            replace(edit, features=None) if isinstance(edit, InjectNodes) else edit
            for edit in perturbation.edits
        )
    )


def make_perturbation_from_rounds(graph: Graph, flips_by_round: list[Tensor]) -> Perturbation:
    """Convert each iteration's edge additions and removals to one step of a `Perturbation`.

    Args:
        graph: The clean graph.
        flips_by_round: Each round's relation indices, heads and tails, shape [3, num_flips].

    Returns:
        The edge removals and additions.
    """
    flips = torch.cat(flips_by_round, 1).cpu().numpy()
    return flip_log(graph, flips, [round_flips.shape[1] for round_flips in flips_by_round])
