"""A trained model with projected node features, for repeated forward passes during an attack."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from heta_core.models.layers import skip_dropout
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


@dataclass(frozen=True, eq=False)
class FrozenModel:
    """A trained model with cached input projections, so a forward pass is only message passing.

    Attributes:
        model: The attacker's trained model.
        embeddings: Node type → output of the input projection, shape [num_nodes, hidden_channels].
    """

    model: TrainedModel
    embeddings: EmbeddingDict

    def extend_embeddings(self, node_type: str, raw_features: Tensor) -> EmbeddingDict:
        """Project the features of new nodes and append them to a copy of `embeddings`.

        Args:
            node_type: The type of the injected nodes.
            raw_features: Their features, shape [num_new_nodes, num_features].

        Returns:
            The embeddings of all node types, including the new nodes.
        """
        return self.model.network.append_injected_embeddings(
            self.embeddings, node_type, raw_features
        )

    def copy_with_injected_features(self, node_type: str, raw_features: Tensor) -> Self:
        """Return a copy whose `embeddings` include the projected features of injected nodes.

        Args:
            node_type: The type of the injected nodes.
            raw_features: Their features, shape [num_new_nodes, num_features].

        Returns:
            The copy.
        """
        return replace(self, embeddings=self.extend_embeddings(node_type, raw_features))

    def compute_logits(
        self, topology: Topology, edge_weights: EdgeWeightDict | None = None
    ) -> Tensor:
        """Compute logits from `embeddings` by message passing, differentiably and without dropout.

        Args:
            topology: The graph structure, including any injected nodes.
            edge_weights: Relation name → weights, shape [num_edges].

        Returns:
            Logits of the topology's output nodes, shape [num_output_nodes, num_classes].
        """
        return self.model.network.compute_logits_from_embeddings(
            self.embeddings, topology, edge_weights or {}, skip_dropout
        )
