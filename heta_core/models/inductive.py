"""The inductive protocol: training without the test nodes, and prediction on the whole graph.

To the trained network, a test node is like an injected node: it follows the nodes of the training
graph, and has no learned embedding. Every network and defence supports such nodes.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.graph import EdgeSet, Graph, NodeSet, Split
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import Dropout
from heta_core.ops.pattern import Pattern
from heta_core.ops.tensors import GraphTensors, SparseFeatures
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


def _order_test_nodes_last(graph: Graph) -> np.ndarray:
    """List the target nodes: those of the training graph, then the test nodes."""
    is_test = np.isin(np.arange(len(graph.labels)), graph.split.test)
    return np.argsort(is_test, kind="stable")


def remove_test_nodes(graph: Graph) -> Graph:
    """Build the training graph of the inductive protocol.

    Args:
        graph: The whole graph.

    Returns:
        The subgraph without the test nodes and their edges, whose test set is empty. The other
        target nodes keep their order, and the nodes of other types their indices.
    """
    target_type = graph.schema.target
    order = _order_test_nodes_last(graph)
    new_indices = np.argsort(order)
    retained_nodes = order[: len(order) - len(graph.split.test)]
    edges = {}
    for relation in graph.schema.relations:
        pairs = graph.edges[relation.name].pairs.copy()
        for row, node_type in enumerate((relation.head, relation.tail)):
            if node_type == target_type:
                pairs[row] = new_indices[pairs[row]]
                pairs = pairs[:, pairs[row] < len(retained_nodes)]
        edges[relation.name] = EdgeSet.from_endpoints(*pairs)
    features = graph.nodes[target_type].features
    nodes = NodeSet(len(retained_nodes), None if features is None else features[retained_nodes])
    split = graph.split
    return replace(
        graph,
        nodes={**graph.nodes, target_type: nodes},
        edges=edges,
        labels=graph.labels[retained_nodes],
        split=Split(new_indices[split.train], new_indices[split.val], split.test[:0]),
    )


class _ReorderedProjection(nn.Module):
    """An input projection that passes the target nodes to another one with the test nodes last.

    Attributes:
        order: The graph's index of each target node, in the order of the wrapped projection.
    """

    order: Tensor

    def __init__(self, graph: Graph, network: HeteroGNN) -> None:
        super().__init__()
        self.projection = network.projection
        self.target_type = graph.schema.target
        self.register_buffer("order", torch.tensor(_order_test_nodes_last(graph)))

    def get_node_order(self, node_count: int) -> tuple[Tensor, Tensor]:
        """Return `order`, extended by any injected nodes, and its inverse permutation.

        Args:
            node_count: The number of target nodes, including injected ones.

        Returns:
            The graph's index by the network's index, and the reverse, [node_count] each.
        """
        injected_nodes = torch.arange(len(self.order), node_count, device=self.order.device)
        order = torch.cat([self.order, injected_nodes])
        return order, order.argsort()

    def get_weight_and_bias(self, node_type: str) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of the wrapped projection for one node type.

        Args:
            node_type: The node type.

        Returns:
            The weight, [num_features, channels], and the bias, [channels].
        """
        return self.projection.get_weight_and_bias(node_type)

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        """Project the input features.

        Args:
            tensors: The graph's features and edges, on the module's device.

        Returns:
            Node type → embeddings in the graph's order, [num_nodes, channels].
        """
        target_type = self.target_type
        _, new_indices = self.get_node_order(tensors.topology.node_counts[target_type])
        features = dict(tensors.features)
        if target_type in features:
            features[target_type] = _move_rows(features[target_type], new_indices)
        embeddings = self.projection(replace(tensors, features=features))
        return embeddings | {target_type: embeddings[target_type][new_indices]}


def _move_rows(features: SparseFeatures, new_indices: Tensor) -> SparseFeatures:
    pattern = features.pattern
    rows, entry_order = new_indices[pattern.row].sort(stable=True)
    return SparseFeatures(
        Pattern.from_sorted(rows, pattern.col[entry_order], pattern.num_rows, pattern.num_cols),
        None if features.values is None else features.values[entry_order],
    )


def _renumber_target_nodes(
    topology: Topology, new_indices: Tensor
) -> tuple[Topology, dict[str, Tensor]]:
    """Return the topology with renumbered target nodes, and each relation's new edge order."""
    schema = topology.schema
    edges = {}
    edge_orders = {}
    for relation in schema.relations:
        heads, tails = (
            new_indices[nodes] if node_type == schema.target else nodes
            for node_type, nodes in zip(
                (relation.head, relation.tail), topology.edges[relation.name], strict=True
            )
        )
        edge_order = (heads * topology.node_counts[relation.tail] + tails).argsort(stable=True)
        edges[relation.name] = torch.stack([heads, tails])[:, edge_order]
        edge_orders[relation.name] = edge_order
    return Topology(schema, topology.node_counts, edges, topology.device), edge_orders


class InductiveNetwork(HeteroGNN):
    """A wrapper that runs a network trained on `remove_test_nodes(graph)` on the whole graph.

    Args:
        graph: The whole graph.
        network: The trained network.
    """

    projection: _ReorderedProjection  # type: ignore[assignment]

    def __init__(self, graph: Graph, network: HeteroGNN) -> None:
        nn.Module.__init__(self)
        self.schema = graph.schema
        self.network = network
        self.projection = _ReorderedProjection(graph, network)
        self.supports_edge_weight = network.supports_edge_weight
        self.topology_cache_key = ("inductive", graph.split.test.tobytes())

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        target_type = self.schema.target
        order, new_indices = self.projection.get_node_order(topology.node_counts[target_type])
        renumbered, edge_orders = topology.get_or_compute_value(
            self.topology_cache_key, lambda: _renumber_target_nodes(topology, new_indices)
        )
        if topology.output_nodes is not None:
            renumbered = renumbered.restrict_to_output_nodes(new_indices[topology.output_nodes])
        logits = self.network.compute_logits_from_embeddings(
            embeddings | {target_type: embeddings[target_type][order]},
            renumbered,
            {name: edge_weight[edge_orders[name]] for name, edge_weight in edge_weights.items()},
            dropout,
        )
        return logits[new_indices] if topology.output_nodes is None else logits

    def project_features(self, node_type: str, features: Tensor) -> Tensor:
        return self.network.project_features(node_type, features)

    def compute_detection_penalty(self, node_type: str, features: Tensor) -> Tensor:
        return self.network.compute_detection_penalty(node_type, features)

    def compute_certified_mask(self, graph: Graph) -> np.ndarray:
        # The mask depends on each node's own features only, so it needs no reordering.
        return self.network.compute_certified_mask(graph)
