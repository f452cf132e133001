"""MHNF (Sun et al., TKDE 2022): hybrid metapaths, fused by attention over hops, then paths."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear, make_glorot_parameter
from heta_core.models.registry import MODELS
from heta_core.models.relation_mixture import RelationMixturePropagation
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


class AttentionFusion(nn.Module):
    """A per-node attention-weighted sum of embeddings z, with logits δ · tanh(Wz + b)."""

    def __init__(self, channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.key = Linear(channels, channels, generator)
        self.query = make_glorot_parameter(generator, channels, 1)

    def forward(self, stacked_embeddings: Tensor) -> Tensor:
        """Reduce the first dimension by attention.

        Args:
            stacked_embeddings: The embeddings to fuse, [num_embeddings, ..., channels].

        Returns:
            Their weighted sum, [..., channels].
        """
        keys = self.key(stacked_embeddings.flatten(0, -2)).tanh().view(stacked_embeddings.shape)
        return ((keys @ self.query).softmax(0) * stacked_embeddings).sum(0)


class MHNF(VictimNetwork):
    """A linear classifier on the embeddings of learned metapaths, fused over hops and paths."""

    training_config = TrainingConfig(learning_rate=0.01, weight_decay=1e-4, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = MODELS["mhnf"].default_num_heads,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        path_channels = hidden_channels // num_heads
        self.hops = RelationMixturePropagation(
            graph, generator, num_layers or self.schema.num_layers, num_heads
        )
        self.over_hops = AttentionFusion(path_channels, generator)
        self.over_paths = AttentionFusion(path_channels, generator)
        self.classifier = Linear(path_channels, len(graph.class_names), generator)

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        hop_embeddings = torch.stack(self.hops(embeddings, topology, edge_weights)[1:])
        path_embeddings = self.over_hops(dropout(nn.functional.elu(hop_embeddings)))
        return self.classifier(dropout(self.over_paths(path_embeddings.transpose(0, 1))))
