"""A graph's edges on a device, and the subgraph that each layer has to compute."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from heta_core.graph import DirectedRelation, Graph, Schema
from heta_core.ops.kernels import gather_last_dim, sum_rows
from heta_core.ops.pattern import Pattern

EdgeWeightDict = Mapping[str, Tensor]
"""Relation name → edge weights in the graph's edge order. An omitted relation has weight 1."""

EmbeddingDict = dict[str, Tensor]
"""Node type → embeddings of shape [num_nodes, channels], like PyG's `x_dict`."""


@dataclass(frozen=True, eq=False)
class RelationAdjacency:
    """The CSR adjacency of one direction of a relation.

    Attributes:
        directed_relation: The relation and its direction.
        relation_index: The index of `directed_relation` in `Schema.directed_relations`.
        pattern: The edges. Rows are receivers and columns are senders.
        edge_ids: Each entry's index in the relation's edge list, shape [num_entries].
    """

    directed_relation: DirectedRelation
    relation_index: int
    pattern: Pattern
    edge_ids: Tensor

    def gather_edge_weight(self, edge_weights: EdgeWeightDict) -> Tensor | None:
        """Gather this relation's edge weights in the order of the pattern's entries.

        Args:
            edge_weights: Edge weights by relation, in the graph's edge order.

        Returns:
            Shape [num_entries], or `None` if the relation has no weights.
        """
        edge_weight = edge_weights.get(self.directed_relation.relation)
        return None if edge_weight is None else gather_last_dim(edge_weight, self.edge_ids)

    def compute_degrees(self, edge_weight: Tensor | None) -> Tensor:
        """Compute the weighted in-degree of each receiver.

        Args:
            edge_weight: The result of `gather_edge_weight`. `None` counts the edges.

        Returns:
            Shape [num_receivers].
        """
        return (
            self.pattern.offsets.diff()
            if edge_weight is None
            else sum_rows(self.pattern, edge_weight)
        )


@dataclass(frozen=True)
class Block:
    """The bipartite subgraph of one message-passing layer, as in DGL.

    Attributes:
        sizes: For each node type, the number of leading nodes that the layer computes.
        adjacencies: The edges into those nodes.
    """

    sizes: dict[str, int]
    adjacencies: list[RelationAdjacency]

    @cached_property
    def self_loops(self) -> dict[str, Pattern]:
        """For each node type, the identity `Pattern` over the nodes that the layer computes."""
        device = self.adjacencies[0].edge_ids.device
        return {name: Pattern.make_identity(size, device) for name, size in self.sizes.items()}

    def get_incoming_adjacencies(self, node_type: str) -> list[RelationAdjacency]:
        """List the adjacencies whose receivers have one node type.

        Args:
            node_type: The destination node type.

        Returns:
            The adjacencies, in schema order.
        """
        return [
            adjacency
            for adjacency in self.adjacencies
            if adjacency.directed_relation.receiver == node_type
        ]


@dataclass(frozen=True)
class LayerwiseSubgraphs:
    """The subgraph of each layer, trimmed to the receptive field of the output nodes.

    Nodes are sorted by hop distance, so each block's nodes and entries are a prefix of the previous
    block's, as with PyG's `trim_to_layer`.

    Attributes:
        node_order: The input nodes of the first layer, by type. `None` means all, in graph order.
        blocks: One block per layer, first layer first.
    """

    node_order: dict[str, Tensor | None]
    blocks: list[Block]

    def select_input_nodes(self, embeddings: EmbeddingDict) -> EmbeddingDict:
        """Select and reorder embeddings as the input of the first layer.

        Args:
            embeddings: Shape [num_nodes, channels] by node type, in graph order.

        Returns:
            The rows in `node_order`, for the node types that it contains.
        """
        return {
            node_type: embeddings[node_type]
            if order is None
            else embeddings[node_type].index_select(0, order)
            for node_type, order in self.node_order.items()
        }


@dataclass(frozen=True, eq=False)
class Topology:
    """A graph's edges on a device, with memoized adjacencies and layerwise subgraphs.

    Attributes:
        schema: The graph's schema.
        node_counts: The number of nodes of each type.
        edges: The sorted edge index of each relation, shape [2, num_edges].
        device: The device of all tensors.
        output_nodes: The target nodes whose logits are computed, or `None` for all.
    """

    schema: Schema
    node_counts: Mapping[str, int]
    edges: Mapping[str, Tensor]
    device: torch.device
    output_nodes: Tensor | None = None
    _shared_cache: dict[Hashable, Any] = field(default_factory=dict)
    _subgraphs_by_depth: dict[int, LayerwiseSubgraphs] = field(default_factory=dict)

    @classmethod
    def from_graph(cls, graph: Graph, device: torch.device) -> Topology:
        """Copy a graph's edges to a device.

        Args:
            graph: The graph.
            device: The destination device.

        Returns:
            The topology, with all target nodes as output nodes.
        """
        node_counts = graph.node_counts
        edges = {
            name: torch.tensor(edge_set.pairs, device=device)
            for name, edge_set in graph.edges.items()
        }
        return cls(graph.schema, node_counts, edges, device)

    def restrict_to_output_nodes(self, output_nodes: Tensor) -> Topology:
        """Return a copy for which a model computes only the logits of `output_nodes`.

        Args:
            output_nodes: Distinct indices into the target type, shape [num_output_nodes].

        Returns:
            A copy that shares the edges and the values memoized by `get_or_compute_value`.
        """
        return replace(self, output_nodes=output_nodes, _subgraphs_by_depth={})

    def get_or_compute_value[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Memoize a value that depends only on the edges, not on the output nodes.

        Args:
            key: The value's key in the cache.
            compute: Computes the value on a miss.

        Returns:
            The cached value.
        """
        if key not in self._shared_cache:
            self._shared_cache[key] = compute()
        return self._shared_cache[key]

    def get_edge_index(self, directed_relation: DirectedRelation) -> tuple[Tensor, Tensor]:
        """Return the edge index of one direction of a relation.

        Args:
            directed_relation: The relation and its direction.

        Returns:
            The senders and the receivers, each of shape [num_edges].
        """
        heads, tails = self.edges[directed_relation.relation]
        return (tails, heads) if directed_relation.reverse else (heads, tails)

    def get_adjacency(self, directed_relation: DirectedRelation) -> RelationAdjacency:
        """Return the memoized adjacency of one direction of a relation.

        Args:
            directed_relation: The relation and its direction.

        Returns:
            The adjacency of all its edges, regardless of the output nodes.
        """
        return self.get_or_compute_value(
            directed_relation, lambda: self._build_adjacency(directed_relation)
        )

    def _build_adjacency(self, directed_relation: DirectedRelation) -> RelationAdjacency:
        if directed_relation.reverse:
            senders, receivers = self.get_edge_index(directed_relation)
            shape = (
                self.node_counts[directed_relation.receiver],
                self.node_counts[directed_relation.sender],
            )
            pattern = Pattern.from_sorted(receivers, senders, *shape)
            edge_ids = torch.arange(len(pattern), device=self.device)
        else:
            pattern, edge_ids = self.get_adjacency(directed_relation.reversed).pattern.transposed
        return RelationAdjacency(
            directed_relation,
            self.schema.directed_relations.index(directed_relation),
            pattern,
            edge_ids,
        )

    def get_layerwise_subgraphs(self, num_layers: int) -> LayerwiseSubgraphs:
        """Return the memoized subgraphs that compute the output nodes' receptive field.

        Args:
            num_layers: The number of message-passing layers.

        Returns:
            One block per layer, and the input nodes of the first.
        """
        if num_layers not in self._subgraphs_by_depth:
            output_nodes = self.output_nodes
            self._subgraphs_by_depth[num_layers] = (
                self._trim_layers_by_node_type(num_layers)
                if output_nodes is None
                else self._trim_layers_by_node(num_layers, output_nodes)
            )
        return self._subgraphs_by_depth[num_layers]

    def _trim_layers_by_node_type(self, num_layers: int) -> LayerwiseSubgraphs:
        """Keep in each layer only the node types within the target type's receptive field."""
        distances = self.schema.hop_distances
        blocks = []
        for hops in reversed(range(num_layers)):
            sizes = {name: self.node_counts[name] for name in distances if distances[name] <= hops}
            adjacencies = [
                self.get_adjacency(directed_relation)
                for directed_relation in self.schema.directed_relations
                if directed_relation.receiver in sizes
            ]
            blocks.append(Block(sizes, adjacencies))
        return LayerwiseSubgraphs(
            {name: None for name in distances if distances[name] <= num_layers}, blocks
        )

    def _trim_layers_by_node(self, num_layers: int, output_nodes: Tensor) -> LayerwiseSubgraphs:
        """Keep in each layer only the nodes within the receptive field of `output_nodes`."""
        order = dict.fromkeys(self.node_counts, output_nodes[:0]) | {
            self.schema.target: output_nodes
        }
        counts_by_hop = [{name: len(nodes) for name, nodes in order.items()}]
        for _ in range(num_layers):
            order = self._expand_one_hop(order)
            counts_by_hop.append({name: len(nodes) for name, nodes in order.items()})
        ranks = self._compute_ranks(order)

        untrimmed = self._trim_layers_by_node_type(num_layers)
        entries = {}
        for adjacency in untrimmed.blocks[0].adjacencies:
            senders, receivers = self.get_edge_index(adjacency.directed_relation)
            row = ranks[adjacency.directed_relation.receiver][receivers]
            col = ranks[adjacency.directed_relation.sender][senders]
            shape = (
                counts_by_hop[-2][adjacency.directed_relation.receiver],
                counts_by_hop[-1][adjacency.directed_relation.sender],
            )
            edge_ids = torch.nonzero(row < shape[0]).flatten()
            edge_ids = edge_ids[torch.argsort(row[edge_ids] * shape[1] + col[edge_ids])]
            entries[adjacency.directed_relation] = (
                Pattern.from_sorted(row[edge_ids], col[edge_ids], *shape),
                edge_ids,
            )

        blocks = []
        for block, hops in zip(untrimmed.blocks, reversed(range(num_layers)), strict=True):
            adjacencies = []
            for adjacency in block.adjacencies:
                pattern, edge_ids = entries[adjacency.directed_relation]
                shape = (
                    counts_by_hop[hops][adjacency.directed_relation.receiver],
                    counts_by_hop[hops + 1][adjacency.directed_relation.sender],
                )
                submatrix = pattern.slice_top_left(*shape)
                adjacencies.append(
                    replace(adjacency, pattern=submatrix, edge_ids=edge_ids[: len(submatrix)])
                )
            blocks.append(
                Block({name: counts_by_hop[hops][name] for name in block.sizes}, adjacencies)
            )
        return LayerwiseSubgraphs({name: order[name] for name in untrimmed.node_order}, blocks)

    def _compute_ranks(self, order: EmbeddingDict) -> EmbeddingDict:
        """Compute each node's index in `order`, or its type's node count if it is absent."""
        ranks = {}
        for name, count in self.node_counts.items():
            ranks[name] = torch.full((count,), count, device=self.device)
            ranks[name][order[name]] = torch.arange(len(order[name]), device=self.device)
        return ranks

    def _expand_one_hop(self, order: EmbeddingDict) -> EmbeddingDict:
        """Append to `order` the neighbors of its nodes that it does not contain yet."""
        is_included = {
            name: rank < self.node_counts[name] for name, rank in self._compute_ranks(order).items()
        }
        is_neighbor = {name: torch.zeros_like(mask) for name, mask in is_included.items()}
        for directed_relation in self.schema.directed_relations:
            senders, receivers = self.get_edge_index(directed_relation)
            is_neighbor[directed_relation.sender][
                senders[is_included[directed_relation.receiver][receivers]]
            ] = True
        return {
            name: torch.cat(
                [nodes, torch.nonzero(is_neighbor[name] & ~is_included[name]).flatten()]
            )
            for name, nodes in order.items()
        }
