"""Purification: anomalous edges are removed from the input graph of a trained model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HeteroGNN
from heta_core.models.detectors import (
    RANDOM_PROJECTION_CHANNELS,
    Detectors,
    load_or_fit_detectors,
)
from heta_core.models.layers import Dropout
from heta_core.models.model_training import train
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology
from heta_core.progress import Progress


def train_purified_model(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Train the base model and wrap it in a `PurifiedNetwork`.

    Args:
        graph: The training graph, without test labels.
        spec: The model's name, which ends in "+purify", and its seed.
        device: The device to compute on.
        progress: The progress callback.

    Returns:
        The defended model, whose `undefended_model` is the base model.
    """
    base_name = spec.model.rpartition("+")[0]
    model = train(graph, base_name, seed=spec.seed, device=device, progress=progress)
    progress(1, "Fitting the detectors")
    network = PurifiedNetwork(graph, model.network, load_or_fit_detectors(graph, model.device))
    return replace(
        model, spec=spec, network=network, undefended_model=model.undefended_model or model
    )


class _ProjectionWithDetectorFeatures(nn.Module):
    """An input projection that concatenates a model's embeddings and the inputs of `Detectors`."""

    def __init__(self, graph: Graph, network: HeteroGNN, detectors: Detectors) -> None:
        super().__init__()
        self.own = network.projection
        self.clues = detectors.clues
        self.num_features_by_type = {
            node_type: nodes.num_features for node_type, nodes in graph.nodes.items()
        }

    def get_weight_and_bias(self, node_type: str) -> tuple[Tensor, Tensor]:
        """Concatenate the weights and the biases of both projections for one node type.

        Args:
            node_type: The node type.

        Returns:
            The weight, [num_features, channels], and the bias, [channels].
        """
        weights_and_biases = [
            projection.get_weight_and_bias(node_type)
            for projection in (self.own, self.clues)
            if node_type in projection.node_types
        ]
        matrices = [
            weight[: self.num_features_by_type[node_type]] for weight, _ in weights_and_biases
        ]
        return torch.cat(matrices, 1), torch.cat([bias for _, bias in weights_and_biases])

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        """Project the input features with both projections.

        Args:
            tensors: The graph's features and edges, on the module's device.

        Returns:
            Node type → the model's channels, if it reads that type, then the detectors'.
        """
        model_embeddings = self.own(tensors)
        return {
            node_type: torch.cat([model_embeddings[node_type], detector_features], 1)
            if node_type in model_embeddings
            else detector_features
            for node_type, detector_features in self.clues(tensors).items()
        }


class PurifiedNetwork(HeteroGNN):
    """A wrapper that removes anomalous edges before it runs a trained network.

    It removes the edges of nodes with outlying features, and the edges whose class disagreement
    exceeds their relation's threshold.
    """

    def __init__(self, graph: Graph, network: HeteroGNN, detectors: Detectors) -> None:
        nn.Module.__init__(self)
        self.schema = graph.schema
        self.network = network
        self.detectors = detectors
        self.projection = _ProjectionWithDetectorFeatures(graph, network, detectors)  # type: ignore[assignment]
        self.supports_edge_weight = network.supports_edge_weight

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        num_detector_channels = self.detectors.num_classes + RANDOM_PROJECTION_CHANNELS
        keep_masks = self.compute_keep_masks(
            {node_type: x[:, -num_detector_channels:] for node_type, x in embeddings.items()},
            topology,
        )
        edges = {
            relation_name: edge_index[:, keep_masks[relation_name]]
            for relation_name, edge_index in topology.edges.items()
        }
        purified_topology = Topology(
            topology.schema, topology.node_counts, edges, topology.device, topology.output_nodes
        )
        model_embeddings = {
            node_type: x[:, :-num_detector_channels]
            for node_type, x in embeddings.items()
            if x.shape[1] > num_detector_channels
        }
        purified_edge_weights = {
            relation_name: weight[keep_masks[relation_name]]
            for relation_name, weight in edge_weights.items()
        }
        return self.network.compute_logits_from_embeddings(
            model_embeddings, purified_topology, purified_edge_weights, dropout
        )

    @torch.no_grad()
    def compute_keep_masks(
        self, detector_features: EmbeddingDict, topology: Topology
    ) -> dict[str, Tensor]:
        """Select the edges that pass the outlier and disagreement thresholds.

        Args:
            detector_features: Node type → detector features, [num_nodes, channels].
            topology: The graph's edges.

        Returns:
            Relation name → a boolean mask of the edges to keep, [num_edges].
        """
        detectors = self.detectors
        keep_masks = {}
        inlier_masks = {
            node_type: detectors.compute_outlier_score(node_type, x) <= 1
            for node_type, x in detector_features.items()
        }
        for relation, threshold in zip(self.schema.relations, detectors.edge_limits, strict=True):
            edge_index = topology.edges[relation.name]
            agreement_mask = (
                detectors.compute_disagreement(detector_features, relation.name, edge_index)
                <= threshold
            )
            keep_masks[relation.name] = (
                agreement_mask
                & inlier_masks[relation.head][edge_index[0]]
                & inlier_masks[relation.tail][edge_index[1]]
            )
        return keep_masks

    def compute_certified_mask(self, graph: Graph) -> np.ndarray:
        """Return the wrapped network's mask, whose nodes no removal of edges changes either."""
        return self.network.compute_certified_mask(graph)

    def compute_detection_penalty(self, node_type: str, features: Tensor) -> Tensor:
        """Penalize outlier scores above 0.9 and class confidence, which cause edge removal."""
        weight, bias = self.detectors.clues.get_weight_and_bias(node_type)
        detector_features = features @ weight + bias
        excess_confidence = (
            self.detectors.compute_class_probabilities(detector_features).amax(1)
            - 1 / self.detectors.num_classes
        )
        return (
            self.detectors.compute_outlier_score(node_type, detector_features) - 0.9
        ).relu() + excess_confidence
