"""GTN (Yun et al., NeurIPS 2019), in the FastGTN form: it never multiplies adjacency matrices."""

import torch
from torch import Tensor

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear
from heta_core.models.registry import MODELS
from heta_core.models.relation_mixture import RelationMixturePropagation
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


class GTN(VictimNetwork):
    """An MLP on the concatenated last-hop embeddings of the learned metapaths."""

    training_config = TrainingConfig(learning_rate=0.01, weight_decay=1e-4, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = MODELS["gtn"].default_num_heads,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        self.hops = RelationMixturePropagation(
            graph, generator, num_layers or self.schema.num_layers, num_heads
        )
        self.hidden = Linear(hidden_channels, hidden_channels, generator)
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        concatenated_paths = self.hops(embeddings, topology, edge_weights)[-1].flatten(1).relu()
        return self.classifier(dropout(self.hidden(dropout(concatenated_paths)).relu()))
