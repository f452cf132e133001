"""GCN (Kipf and Welling, ICLR 2017) on the homogeneous graph, without edge types."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.aggregation import AggregationNetwork, NeighborAggregator
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear
from heta_core.ops.topology import EmbeddingDict


class NormalizedAdjacency:
    """The operator D̃^(−½) (A + I) D̃^(−½), where A holds the edges of every relation.

    Args:
        aggregator: Computes the products with A. Its `degree_offsets` are added to D̃.
        reference_tensor: A tensor with the dtype and device to use.
    """

    def __init__(self, aggregator: NeighborAggregator, reference_tensor: Tensor) -> None:
        self.aggregator = aggregator
        ones = {
            node_type: reference_tensor.new_ones(count, 1)
            for node_type, count in aggregator.topology.node_counts.items()
        }
        self.scales = {
            node_type: (
                self._sum_self_and_neighbors(ones, node_type)
                + aggregator.degree_offsets.get(node_type, 0)
            ).rsqrt()
            for node_type in ones
        }

    def __call__(self, embeddings: EmbeddingDict, output_types: Iterable[str]) -> EmbeddingDict:
        """Multiply embeddings by the normalized adjacency.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            output_types: The node types to compute.

        Returns:
            Each of `output_types` → embeddings, [num_nodes, channels].
        """
        scaled = {node_type: self.scales[node_type] * x for node_type, x in embeddings.items()}
        return {
            node_type: self.scales[node_type] * self._sum_self_and_neighbors(scaled, node_type)
            for node_type in output_types
        }

    def _sum_self_and_neighbors(self, embeddings: EmbeddingDict, node_type: str) -> Tensor:
        incoming_relations = (
            directed_relation.reversed
            for directed_relation in self.aggregator.topology.schema.list_outgoing_relations(
                node_type
            )
        )
        return sum(
            (
                self.aggregator(incoming, embeddings[incoming.sender])
                for incoming in incoming_relations
            ),
            embeddings[node_type],
        )


class HomogeneousGCN(AggregationNetwork):
    """A GCN in which only the first weight matrix, the projection, is per node type."""

    training_config = TrainingConfig(learning_rate=0.02, weight_decay=1e-4, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        *,
        num_layers: int = 2,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, hidden_channels=hidden_channels)
        self.hidden_layers = nn.ModuleList(
            Linear(hidden_channels, hidden_channels, generator) for _ in range(num_layers - 2)
        )
        self.num_layers = num_layers
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    def compute_logits(
        self, embeddings: EmbeddingDict, aggregator: NeighborAggregator, dropout: Dropout
    ) -> Tensor:
        adjacency = NormalizedAdjacency(aggregator, self.classifier.bias)
        target_type = self.schema.target
        messages = embeddings
        for layer_index in range(self.num_layers - 1):
            if layer_index:
                linear = self.hidden_layers[layer_index - 1]
                messages = {node_type: linear(x) for node_type, x in messages.items()}
            output_types = [
                node_type
                for node_type, distance in self.schema.hop_distances.items()
                if distance < self.num_layers - layer_index
            ]
            messages = {
                node_type: dropout(x.relu())
                for node_type, x in adjacency(messages, output_types).items()
            }
        class_messages = {
            node_type: x @ self.classifier.weight for node_type, x in messages.items()
        }
        return adjacency(class_messages, [target_type])[target_type] + self.classifier.bias
