"""The base class of all models, and their training hyperparameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.layers import Dropout, Projection, skip_dropout
from heta_core.models.model_settings import HIDDEN_CHANNELS as HIDDEN_CHANNELS
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of a model's training.

    Attributes:
        learning_rate: Adam's learning rate.
        weight_decay: Adam's weight decay.
        dropout: The dropout probability.
        max_epochs: The maximum number of epochs.
        early_stopping_epochs: Training stops after this many epochs without a better validation
            score.
        warmup_epochs: The number of epochs over which the learning rate rises linearly to
            `learning_rate`.
    """

    learning_rate: float
    weight_decay: float
    dropout: float
    max_epochs: int = 200
    early_stopping_epochs: int = 20
    warmup_epochs: int = 1


class HeteroGNN(nn.Module, ABC):
    """A linear projection per node type, then message passing with differentiable edge weights.

    Args:
        graph: The training graph.
        generator: The random generator for the initial parameters.
        input_types: The node types whose features are projected. Default: all.
        hidden_channels: The size of the projected embeddings.

    Attributes:
        training_config: The training hyperparameters.
        supports_edge_weight: Whether the logits are differentiable in the edge weights.
    """

    training_config: TrainingConfig
    supports_edge_weight = True

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        input_types: tuple[str, ...] | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__()
        self.schema = graph.schema
        self.projection = Projection(
            graph, input_types or graph.schema.node_types, hidden_channels, generator
        )

    @classmethod
    def list_hyperparameter_variants(cls, graph: Graph) -> list[dict[str, Any]]:
        """List the hyperparameter variants that model selection compares on the validation set.

        Args:
            graph: The training graph.

        Returns:
            One dictionary of keyword arguments per candidate.
        """
        return [{}]

    @classmethod
    def check_graph_size(cls, graph: Graph) -> None:
        """Check, before training, that the architecture's intermediate results fit in memory.

        Args:
            graph: The training graph.

        Raises:
            SettingError: If `graph` is too large for this architecture.
        """

    def forward(
        self,
        tensors: GraphTensors,
        edge_weights: EdgeWeightDict | None = None,
        dropout: Dropout = skip_dropout,
    ) -> Tensor:
        """Compute the logits of the target type.

        Args:
            tensors: The graph's features and edges, on the module's device.
            edge_weights: Relation name → edge weights, [num_edges]. Weight 0 deletes an edge, and
                an omitted relation has weight 1.
            dropout: The dropout function.

        Returns:
            Logits, [num_output_nodes, num_classes]. The output nodes are all nodes of the target
            type, unless `tensors` is restricted to some of them.
        """
        return self.compute_logits_from_embeddings(
            self.projection(tensors), tensors.topology, edge_weights or {}, dropout
        )

    @abstractmethod
    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        """Compute the target type's logits from projected features, by message passing.

        Args:
            embeddings: Node type → the output of `projection`, [num_nodes, channels].
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
            dropout: The dropout function.

        Returns:
            Logits, [num_output_nodes, num_classes].
        """

    def project_features(self, node_type: str, features: Tensor) -> Tensor:
        """Apply the input projection to the features of new nodes.

        Args:
            node_type: The nodes' type.
            features: Raw features, [num_nodes, num_features]. A type without features has 0
                columns, and its nodes get the bias.

        Returns:
            Embeddings, [num_nodes, channels].
        """
        weight, bias = self.projection.get_weight_and_bias(node_type)
        return features @ weight[: features.shape[1]] + bias

    def append_injected_embeddings(
        self, embeddings: EmbeddingDict, node_type: str, features: Tensor
    ) -> EmbeddingDict:
        """Project the features of injected nodes, and append them to their type's embeddings.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            node_type: The injected nodes' type.
            features: Their raw features, [num_injected_nodes, num_features].

        Returns:
            The extended embeddings, or `embeddings` itself if the model does not read `node_type`.
        """
        if node_type not in embeddings:
            return embeddings
        return embeddings | {
            node_type: torch.cat(
                [embeddings[node_type], self.project_features(node_type, features)]
            )
        }

    def compute_detection_penalty(self, node_type: str, features: Tensor) -> Tensor:
        """Compute a differentiable penalty for features that the model's defence would detect.

        Args:
            node_type: The nodes' type.
            features: Raw features, [num_nodes, num_features].

        Returns:
            Penalties, [num_nodes]. All 0 for a model without detectors.
        """
        return features.new_zeros(len(features))

    def compute_certified_mask(self, graph: Graph) -> np.ndarray:
        """Find the nodes whose predicted class no edge flip or node injection can change.

        Args:
            graph: The training graph or a perturbed copy of it.

        Returns:
            A boolean mask, [num_target_nodes]. All false for a model without a certificate.
        """
        return np.zeros(len(graph.labels), dtype=bool)
