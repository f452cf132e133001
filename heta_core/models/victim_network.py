"""The base class of the built-in GNNs under attack, with an optional structure encoder."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, HeteroGNN
from heta_core.models.feature_probe import has_informative_features
from heta_core.models.layers import Dropout, sample_normal_tensor
from heta_core.models.structure_encoder import encode_structure
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

ENCODER_HOP_CANDIDATES = (0, 3)
BIAS_INIT_SCALE = 0.01


class VictimNetwork(HeteroGNN, ABC):
    """A built-in GNN whose message-passing layers are optionally preceded by `encode_structure`.

    Args:
        graph: The training graph.
        generator: The random generator for the initial parameters.
        encoder_hops: The number of hops of `encode_structure`. 0 disables it.
        input_types: The node types that the layers read. Default: all.
        hidden_channels: The size of the embeddings.
    """

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        input_types: tuple[str, ...] | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, None if encoder_hops else input_types, hidden_channels)
        self.encoder_hops = encoder_hops
        if encoder_hops:
            self.projection.add_node_embeddings(graph, generator)
            # SimpleHGN's normalization is singular at 0, an isolated node's unbiased embedding.
            self.encoder_bias = nn.Parameter(
                BIAS_INIT_SCALE * sample_normal_tensor(generator, hidden_channels)
            )

    @classmethod
    def list_hyperparameter_variants(cls, graph: Graph) -> list[dict[str, Any]]:
        if has_informative_features(graph):
            return [{}]
        return [{"encoder_hops": num_hops} for num_hops in ENCODER_HOP_CANDIDATES]

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        if self.encoder_hops:
            # Node dropout keeps a training node from relying on neighbors that only it has.
            embeddings = {
                node_type: x * dropout(x.new_ones(len(x), 1)) for node_type, x in embeddings.items()
            }
            embeddings = encode_structure(embeddings, topology, edge_weights, self.encoder_hops)
            embeddings[self.schema.target] = embeddings[self.schema.target] + self.encoder_bias
        return self.apply_layers(embeddings, topology, edge_weights, dropout)

    @abstractmethod
    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        """Apply the architecture's message-passing layers and its classifier.

        Args:
            embeddings: Node type → the input stage's output, [num_nodes, hidden_channels].
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
            dropout: The dropout function.

        Returns:
            Logits, [num_output_nodes, num_classes].
        """
