"""A surrogate forward pass that recomputes only the nodes that the newest nodes affect."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from heta_core.attacks.injection.heta.surrogate_state import SurrogateState
from heta_core.ops.kernels import spmm
from heta_core.ops.pattern import Pattern

NodesByType = dict[str, Tensor]
"""Node type → sorted node indices. Their concatenation gives the rows of a hop's tensors."""


@dataclass(frozen=True)
class IncrementalHop:
    """One propagation step, restricted to the affected nodes.

    Attributes:
        pattern: The sparsity pattern of Σ_r μ_r Â_r, from the previously affected nodes to the next
            ones.
        values: The matrix entries, shape [num_entries].
        constant_term: The part of the next nodes' input to the ReLU that comes from unaffected
            nodes, shape [num_affected_nodes, hidden_channels].
    """

    pattern: Pattern
    values: Tensor
    constant_term: Tensor


class IncrementalForward:
    """The surrogate's logits as a function of the newest nodes' embeddings.

    Each hop is linear before its ReLU, so the messages of the unaffected nodes are a constant. The
    affected nodes of all types share one matrix, so that a hop is one sparse product.

    Args:
        state: The forward pass with the new nodes connected, at any embeddings.
        node_type: The type of the new nodes, which are its last connected ones.
        num_new_nodes: Their number.
        output_nodes: The original nodes of the target type whose logits are needed, [num_outputs].

    Attributes:
        affected_outputs: The indices in `output_nodes` of those that the new nodes reach.
    """

    @torch.no_grad()
    def __init__(
        self, state: SurrogateState, node_type: str, num_new_nodes: int, output_nodes: Tensor
    ) -> None:
        self.state = state
        target_type = state.schema.target
        end = state.num_nodes[node_type]
        nodes = {node_type: torch.arange(end - num_new_nodes, end, device=output_nodes.device)}
        initial_embeddings = state.activations[0][target_type]
        output_index = output_nodes.new_full([len(initial_embeddings)], -1)
        output_index[output_nodes] = torch.arange(len(output_nodes), device=output_nodes.device)
        self.hops: list[IncrementalHop] = []
        num_hops = len(state.preactivations)
        is_in_range = state.schema.hop_distances.get(node_type, math.inf) <= num_hops
        for hop in range(num_hops if is_in_range else 0):
            is_last = hop == num_hops - 1
            nodes = self._add_hop(hop, nodes, output_index >= 0 if is_last else None)
        affected_nodes = nodes.get(target_type, output_nodes[:0])
        self.affected_outputs = output_index[affected_nodes]
        self.initial_embeddings = initial_embeddings.index_select(0, affected_nodes)

    def compute_affected_logits(self, new_embeddings: Tensor) -> Tensor:
        """Compute the logits for given embeddings of the new nodes, differentiably.

        Args:
            new_embeddings: Shape [num_new_nodes, hidden_channels].

        Returns:
            The logits of `affected_outputs`, shape [num_affected_outputs, num_classes].
        """
        x = new_embeddings if self.hops else new_embeddings[:0]
        for hop in self.hops:
            x = (hop.constant_term + spmm(hop.pattern, hop.values, x)).relu_()
        return self.state.surrogate.classify_embeddings(x, self.initial_embeddings)

    def _add_hop(self, hop: int, nodes: NodesByType, output_mask: Tensor | None) -> NodesByType:
        """Append the hop that starts at `nodes`, and return the nodes that it reaches."""
        state = self.state
        inputs = torch.cat(
            [state.activations[hop][name].index_select(0, index) for name, index in nodes.items()]
        )
        next_nodes = {}
        columns, values, entry_counts, preactivations = [], [], [], []
        for node_type, preactivation in state.preactivations[hop].items():
            if not (messages := self._collect_messages(node_type, nodes)):
                continue
            destinations, sources, weights = (
                torch.cat(tensors) for tensors in zip(*messages, strict=True)
            )
            destinations, order = destinations.sort(stable=True)
            if output_mask is not None:
                (selected,) = output_mask.index_select(0, destinations).nonzero(as_tuple=True)
                destinations = destinations.index_select(0, selected)
                order = order.index_select(0, selected)
            reached_nodes, counts = destinations.unique_consecutive(return_counts=True)
            next_nodes[node_type] = reached_nodes.long()
            columns.append(sources.index_select(0, order))
            values.append(weights.index_select(0, order))
            entry_counts.append(counts)
            preactivations.append(preactivation.index_select(0, reached_nodes))
        offsets = torch.cat([entry_counts[0].new_zeros(1), *entry_counts]).cumsum(0)
        pattern = Pattern(offsets, torch.cat(columns), len(inputs))
        all_values = torch.cat(values)
        constant_term = torch.cat(preactivations).sub_(spmm(pattern, all_values, inputs))
        self.hops.append(IncrementalHop(pattern, all_values, constant_term))
        return next_nodes

    def _collect_messages(
        self, node_type: str, nodes: NodesByType
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        """List the destinations in `node_type`, sources in `nodes` and weights of the messages."""
        state = self.state
        messages = []
        offset = 0
        for source_type, index in nodes.items():
            if source_type == node_type:
                sources = torch.arange(offset, offset + len(index), device=index.device)
                weights = state.self_loop_weights[node_type][:, 0].index_select(0, index)
                messages.append((index.int(), sources, weights))
            # Â_r is symmetric, so a node's row in the reverse direction lists its receivers.
            for key in state.iter_incoming_relations(source_type):
                if key.sender == node_type:
                    sources, entries = state.patterns[key].get_row_entries(index)
                    destinations = state.patterns[key].col.index_select(0, entries)
                    weights = state.values[key].index_select(0, entries)
                    messages.append((destinations, sources + offset, weights))
            offset += len(index)
        return messages
