"""A GCN on the target nodes' shortest metapaths: the surrogate of Zhang et al. (AAAI 2022)."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.aggregation import AggregationNetwork, NeighborAggregator
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear
from heta_core.ops.topology import EmbeddingDict


class MetapathGCN(AggregationNetwork):
    """GCN layers on rownorm(I + Σ_r A_r A_rᵀ).

    A relation from the target type to itself contributes A_r + A_rᵀ instead.
    """

    training_config = TrainingConfig(learning_rate=0.02, weight_decay=1e-3, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        *,
        num_layers: int = 2,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, (graph.schema.target,), hidden_channels)
        self.hidden_layers = nn.ModuleList(
            Linear(hidden_channels, hidden_channels, generator) for _ in range(num_layers - 2)
        )
        self.num_layers = num_layers
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    def compute_logits(
        self, embeddings: EmbeddingDict, aggregator: NeighborAggregator, dropout: Dropout
    ) -> Tensor:
        def aggregate_metapaths(values: Tensor) -> Tensor:
            total = values
            for directed_relation in self.schema.list_outgoing_relations(self.schema.target):
                neighbor_sums = aggregator(directed_relation, values)
                total = total + (
                    neighbor_sums
                    if directed_relation.receiver == directed_relation.sender
                    else aggregator(directed_relation.reversed, neighbor_sums)
                )
            return total

        target_embeddings = embeddings[self.schema.target]
        path_counts = aggregate_metapaths(target_embeddings.new_ones(len(target_embeddings), 1))
        hidden = target_embeddings
        for layer_index in range(self.num_layers - 1):
            if layer_index:
                hidden = self.hidden_layers[layer_index - 1](hidden)
            hidden = dropout((aggregate_metapaths(hidden) / path_counts).relu())
        return (
            aggregate_metapaths(hidden @ self.classifier.weight) / path_counts
            + self.classifier.bias
        )
