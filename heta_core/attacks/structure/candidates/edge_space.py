"""Integer keys for all node pairs that a graph's schema allows."""

from functools import cached_property

import torch
from torch import Tensor

from heta_core.graph import Graph
from heta_core.graph.graph import compute_node_offsets
from heta_core.progress import send_heartbeat


class EdgeIndexSpace:
    """A bijection between integer keys and all node pairs that the schema allows.

    Keys are ordered by relation, then head, then tail.

    Args:
        graph: The clean graph.
        device: The device to compute on.
    """

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph = graph
        self.device = device
        relations = graph.schema.relations
        self.counts = graph.node_counts
        self.shapes = [
            (self.counts[relation.head], self.counts[relation.tail]) for relation in relations
        ]
        sizes = torch.tensor([0, *(heads * tails for heads, tails in self.shapes)], device=device)
        self.relation_offsets = sizes.cumsum(0)
        self.node_type_offsets = compute_node_offsets(self.counts)

    def encode_pairs(self, relation_index: int, heads: Tensor, tails: Tensor) -> Tensor:
        """Encode node pairs of one relation as integer keys that are unique across relations.

        Args:
            relation_index: The index in `graph.schema.relations`.
            heads: Head nodes, shape [num_pairs].
            tails: Tail nodes, shape [num_pairs].

        Returns:
            Keys of shape [num_pairs].
        """
        return (
            self.relation_offsets[relation_index] + heads * self.shapes[relation_index][1] + tails
        )

    def decode_keys(self, keys: Tensor) -> Tensor:
        """Decode the integer keys from `encode_pairs` into relation indices and node pairs.

        Args:
            keys: Shape [num_pairs].

        Returns:
            Relation indices, heads and tails, shape [3, num_pairs].
        """
        send_heartbeat()
        relation_indices = torch.searchsorted(self.relation_offsets, keys, right=True) - 1
        local_keys = keys - self.relation_offsets[relation_indices]
        num_tails = keys.new_tensor(self.shapes)[relation_indices, 1]
        send_heartbeat()
        heads = local_keys // num_tails
        send_heartbeat()
        tails = local_keys.sub_(num_tails.mul_(heads))
        triples = keys.new_empty(3, len(keys))
        # One row at a time, because the page faults of a `stack` of millions take a second.
        for row, values in zip(triples, (relation_indices, heads, tails), strict=True):
            send_heartbeat()
            row.copy_(values)
        return triples

    def compute_reverse_keys(self, keys: Tensor) -> Tensor:
        """Compute the key of each pair with head and tail swapped.

        Args:
            keys: Shape [num_pairs].

        Returns:
            Keys of shape [num_pairs], with −1 where the relation joins two different node types.
        """
        same_type_flags = [
            relation.head == relation.tail for relation in self.graph.schema.relations
        ]
        if not any(same_type_flags):
            return torch.full_like(keys, -1)
        relation_indices, heads, tails = self.decode_keys(keys)
        send_heartbeat()
        is_same_type = keys.new_tensor(same_type_flags).bool()
        num_tails = keys.new_tensor(self.shapes)[relation_indices, 1]
        send_heartbeat()
        reverse_keys = self.relation_offsets[relation_indices] + tails * num_tails + heads
        return torch.where(is_same_type[relation_indices], reverse_keys, -1)

    @cached_property
    def clean_edge_keys(self) -> Tensor:
        """The `encode_pairs` keys of the clean graph's edges, in edge order. Shape [num_edges]."""
        return torch.cat(
            [
                self.encode_pairs(relation_index, *torch.tensor(edges.pairs, device=self.device))
                for relation_index, edges in enumerate(self.graph.edges.values())
            ]
        )
