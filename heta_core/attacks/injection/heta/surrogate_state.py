"""The surrogate's activations on a graph that grows by injection, updated per relation."""

from collections.abc import Iterator, Mapping
from copy import copy

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.graph import DirectedRelation
from heta_core.models.surrogate import Surrogate, compute_relation_degrees
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import EmbeddingDict, Topology


class SurrogateState:
    """An immutable forward pass of the surrogate, with the messages of every relation and hop.

    Every node to be injected has a row from the start, and is isolated until it is connected, so
    that no shape changes. A copy recomputes only the messages whose edges or inputs have changed.

    Args:
        surrogate: The frozen surrogate model.
        embeddings: Node type → projected features, [num_nodes, channels].
        topology: The clean graph's edges.
        num_injected_nodes: Node type → the number of rows to reserve.

    Attributes:
        num_nodes: Node type → the number of original and connected nodes, which come first.
        degrees: (relation name, node type) → the diagonal of D̃_r, [num_rows].
        patterns: The adjacency of each directed relation. Rows are receivers.
        values: The entries of μ_r Â_r in each of `patterns`, [num_entries].
        self_loop_weights: Node type → the diagonal of Σ_r μ_r Â_r, [num_rows, 1].
        activations: H⁰ to Hᴸ. Hop l has only the node types within L − l hops of the target type.
        preactivations: Each hop's input to the ReLU, by node type. Index l − 1 belongs to Hˡ.
        messages: Each hop's product μ_r Â_r Hˡ⁻¹, by directed relation. Index l − 1 belongs to Hˡ.
    """

    @torch.no_grad()
    def __init__(
        self,
        surrogate: Surrogate,
        embeddings: EmbeddingDict,
        topology: Topology,
        num_injected_nodes: Mapping[str, int],
    ) -> None:
        self.surrogate = surrogate
        self.schema = schema = topology.schema
        self.mu = dict(zip(schema.relation_names, surrogate.mu.tolist(), strict=True))
        self.num_nodes = dict(topology.node_counts)
        padding = {name: num_injected_nodes.get(name, 0) for name in self.num_nodes}
        row_counts = {name: count + padding[name] for name, count in self.num_nodes.items()}
        self.patterns = {
            directed_relation: topology.get_adjacency(directed_relation).pattern.pad_to_shape(
                row_counts[directed_relation.receiver], row_counts[directed_relation.sender]
            )
            for directed_relation in schema.directed_relations
        }
        self.degrees = {
            key: functional.pad(degrees, (0, padding[key[1]]), value=1)
            for key, degrees in compute_relation_degrees(topology, {}, surrogate.mu).items()
        }
        self.values = {key: self._compute_values(key) for key in self.patterns}
        self.self_loop_weights = {
            name: self._compute_self_loop_weights(name) for name in schema.hop_distances
        }
        self.activations = [
            {name: functional.pad(x, (0, 0, 0, padding[name])) for name, x in embeddings.items()}
        ]
        self.preactivations: list[EmbeddingDict] = [{} for _ in range(schema.num_layers)]
        self.messages: list[dict[DirectedRelation, Tensor]] = [{} for _ in self.preactivations]
        self.activations += [{} for _ in self.preactivations]
        self._propagate_changes(set(self.patterns), None)

    @torch.no_grad()
    def copy_with_injected_nodes(
        self, directed_relation: DirectedRelation, neighbors: Tensor, embeddings: Tensor
    ) -> SurrogateState:
        """Connect the next reserved nodes of the relation's source type, in a copy of this state.

        Args:
            directed_relation: The directed relation whose source type is injected.
            neighbors: Each new node's distinct neighbors, [num_new_nodes, degree].
            embeddings: The new nodes' projected features, [num_new_nodes, channels].

        Returns:
            The state on the extended graph.
        """
        relation = directed_relation.relation
        injected_type = directed_relation.sender
        first_index = self.num_nodes[injected_type]
        new_nodes = torch.arange(first_index, first_index + len(neighbors), device=neighbors.device)
        sources = new_nodes.repeat_interleave(neighbors.shape[1])
        destinations = neighbors.flatten()
        state = copy(self)
        state.num_nodes = self.num_nodes | {injected_type: first_index + len(neighbors)}
        state.patterns = dict(self.patterns)
        state.degrees = dict(self.degrees)
        directions = directed_relation, directed_relation.reversed
        for key, rows, columns in zip(
            directions, (destinations, sources), (sources, destinations), strict=True
        ):
            state.patterns[key] = self.patterns[key].append_entries(rows, columns)
            degrees = state.degrees[relation, key.receiver]
            state.degrees[relation, key.receiver] = degrees + rows.bincount(minlength=len(degrees))
        state.values = self.values | {key: state._compute_values(key) for key in directions}
        state.self_loop_weights = self.self_loop_weights | {
            key.receiver: state._compute_self_loop_weights(key.receiver) for key in directions
        }
        return state._copy_with_embeddings(directed_relation, embeddings, set(directions))

    @torch.no_grad()
    def copy_with_embeddings(
        self, directed_relation: DirectedRelation, embeddings: Tensor
    ) -> SurrogateState:
        """Replace the embeddings of the most recently injected nodes, in a copy of this state.

        Args:
            directed_relation: The directed relation on which they were injected.
            embeddings: Their new projected features, [num_new_nodes, channels].

        Returns:
            The state on the same edges.
        """
        return self._copy_with_embeddings(directed_relation, embeddings, set())

    def compute_logits(self, nodes: Tensor) -> Tensor:
        """Apply the surrogate's classifier to some nodes of the target type.

        Args:
            nodes: Node indices, [num_nodes].

        Returns:
            Logits, [num_nodes, num_classes].
        """
        final_embeddings, initial_embeddings = (
            self.activations[hop][self.schema.target].index_select(0, nodes) for hop in (-1, 0)
        )
        return self.surrogate.classify_embeddings(final_embeddings, initial_embeddings)

    def iter_incoming_relations(self, node_type: str) -> Iterator[DirectedRelation]:
        """Iterate over the directed relations that send messages to a node type.

        Args:
            node_type: The receiving type.

        Yields:
            The directed relations, in schema order.
        """
        return (key for key in self.patterns if key.receiver == node_type)

    def _copy_with_embeddings(
        self,
        directed_relation: DirectedRelation,
        embeddings: Tensor,
        changed_relations: set[DirectedRelation],
    ) -> SurrogateState:
        """Set H⁰ of the newest nodes in a copy, and update what depends on them."""
        node_type = directed_relation.sender
        state = copy(self)
        state.activations = list(map(dict, self.activations))
        state.preactivations = list(map(dict, self.preactivations))
        state.messages = list(map(dict, self.messages))
        end = self.num_nodes[node_type]
        state.activations[0][node_type] = self.activations[0][node_type].slice_scatter(
            embeddings, start=end - len(embeddings), end=end
        )
        state._propagate_changes(changed_relations, directed_relation)
        return state

    def _propagate_changes(
        self, changed_relations: set[DirectedRelation], injected_relation: DirectedRelation | None
    ) -> None:
        """Recompute, in place, what depends on the changed adjacencies or on the newest nodes."""
        changed_types = {injected_relation.sender} if injected_relation else set()
        for hop, messages in enumerate(self.messages):
            inputs = self.activations[hop]
            stale_types = changed_types
            changed_types = set()
            for node_type, distance in self.schema.hop_distances.items():
                if distance >= len(self.messages) - hop:
                    continue
                incoming = list(self.iter_incoming_relations(node_type))
                # In H⁰ only the newest nodes differ, and they have edges in one relation.
                stale_relations = [
                    key
                    for key in incoming
                    if key in changed_relations
                    or (key.sender in stale_types if hop else key == injected_relation)
                ]
                if not stale_relations and node_type not in stale_types:
                    continue
                for key in stale_relations:
                    messages[key] = spmm(self.patterns[key], self.values[key], inputs[key.sender])
                preactivation = torch.addcmul(
                    messages[incoming[0]], self.self_loop_weights[node_type], inputs[node_type]
                )
                for key in incoming[1:]:
                    preactivation += messages[key]
                self.preactivations[hop][node_type] = preactivation
                self.activations[hop + 1][node_type] = preactivation.relu()
                changed_types.add(node_type)

    def _compute_values(self, directed_relation: DirectedRelation) -> Tensor:
        """Compute the entries μ_r / √(D̃_i D̃_j) of one directed relation."""
        relation = directed_relation.relation
        pattern = self.patterns[directed_relation]
        row_scale = self.mu[relation] * self.degrees[relation, directed_relation.receiver].rsqrt()
        column_scale = self.degrees[relation, directed_relation.sender].rsqrt()
        return row_scale.index_select(0, pattern.row) * column_scale.index_select(0, pattern.col)

    def _compute_self_loop_weights(self, node_type: str) -> Tensor:
        """Compute Σ_r μ_r / D̃_r, in which a relation without `node_type` has degree 1."""
        terms = (mu / self.degrees.get((name, node_type), 1) for name, mu in self.mu.items())
        return torch.as_tensor(sum(terms))[:, None]
