"""Anomaly detectors for features, edges and degrees, fitted to the clean graph only."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from heta_core.graph import DirectedRelation, Graph
from heta_core.models.adam import Adam
from heta_core.models.layers import (
    Projection,
    convert_state_dict_to_arrays,
    load_state_dict_arrays,
    make_torch_generator,
)
from heta_core.ops.kernels import spmm
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EmbeddingDict, Topology
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

RANDOM_PROJECTION_CHANNELS = 64
NUM_TRAINING_STEPS = 100
LEARNING_RATE = 0.1
WEIGHT_DECAY = 2e-4
# Quantiles of the clean graph's scores above which a node or an edge is flagged as anomalous.
NODE_QUANTILE = 0.999
EDGE_QUANTILE = 0.95
NUM_DEGREE_BINS = 128


class Detectors(nn.Module):
    """Anomaly scores for outlying features, class disagreement along edges, and rare degrees.

    The scores read a node's detector features: the logits of a linear classifier, concatenated with
    a centered random projection that preserves the distance from the mean of the node's type. Use
    `load_or_fit_detectors` to get a fitted instance.

    Attributes:
        clues: The `Projection` module that computes the detector features,
            [num_nodes, num_classes + RANDOM_PROJECTION_CHANNELS] per node type.
        node_limits: Thresholds on `compute_feature_norms`, [num_node_types, 2].
        edge_limits: Thresholds on `compute_disagreement`, [num_relations].
        rarities: The surprisal of each degree bin, [num_directed_relations, NUM_DEGREE_BINS].
    """

    node_limits: Tensor
    edge_limits: Tensor
    rarities: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.schema = graph.schema
        self.num_classes = len(graph.class_names)
        self.types_with_features = [
            node_type for node_type, nodes in graph.nodes.items() if nodes.num_features
        ]
        generator = make_torch_generator("detectors", 0)
        node_types = graph.schema.node_types
        self.clues = Projection(
            graph, node_types, self.num_classes + RANDOM_PROJECTION_CHANNELS, generator
        )
        self.register_buffer("node_limits", torch.ones(len(node_types), 2))
        self.register_buffer("edge_limits", torch.ones(len(graph.edges)))
        self.register_buffer(
            "rarities", torch.zeros(len(graph.schema.directed_relations), NUM_DEGREE_BINS)
        )

    def compute_class_probabilities(self, detector_features: Tensor) -> Tensor:
        """Apply a softmax to the class logits in the detector features.

        Args:
            detector_features: Class logits and random projection, [num_nodes, channels].

        Returns:
            Class probabilities, [num_nodes, num_classes].
        """
        return detector_features[:, : self.num_classes].softmax(1)

    def compute_feature_norms(self, detector_features: Tensor) -> Tensor:
        """Compute the L2 norms of the centered class logits and of the random projection.

        Args:
            detector_features: Class logits and random projection, [num_nodes, channels].

        Returns:
            The two norms, [num_nodes, 2].
        """
        class_logits, random_projection = detector_features.split(
            [self.num_classes, RANDOM_PROJECTION_CHANNELS], 1
        )
        centered_logits = class_logits - class_logits.mean(1, keepdim=True)
        return torch.stack([centered_logits.norm(dim=1), random_projection.norm(dim=1)], 1)

    def compute_outlier_score(self, node_type: str, detector_features: Tensor) -> Tensor:
        """Compute the larger ratio of each node's two feature norms to their thresholds.

        Args:
            node_type: The nodes' type.
            detector_features: Class logits and random projection, [num_nodes, channels].

        Returns:
            Scores, [num_nodes]. Above 1 is anomalous. All 0 for a type without features.
        """
        thresholds = self.node_limits[self.schema.node_types.index(node_type)]
        return (self.compute_feature_norms(detector_features) / thresholds).amax(1) * (
            node_type in self.types_with_features
        )

    def compute_disagreement(
        self, detector_features: EmbeddingDict, relation_name: str, edge_index: Tensor
    ) -> Tensor:
        """Estimate from features alone the probability that an edge joins different classes.

        Args:
            detector_features: Node type → class logits and random projection,
                [num_nodes, channels].
            relation_name: The edges' relation.
            edge_index: Head and tail node indices, [2, num_edges].

        Returns:
            Probabilities, [num_edges].
        """
        relation = self.schema.get_relation(relation_name)
        head_probabilities = self.compute_class_probabilities(detector_features[relation.head])
        tail_probabilities = self.compute_class_probabilities(detector_features[relation.tail])
        return 1 - (
            head_probabilities.index_select(0, edge_index[0])
            * tail_probabilities.index_select(0, edge_index[1])
        ).sum(1)

    def compute_degree_surprisal(
        self, topology: Topology, directed_relation: DirectedRelation
    ) -> Tensor:
        """Compute −ln of the fraction of clean nodes in each node's degree bin.

        Args:
            topology: The graph's edges.
            directed_relation: The relation and direction whose in-degrees are scored.

        Returns:
            The surprisal of each destination node, [num_nodes].
        """
        degrees = topology.get_adjacency(directed_relation).compute_degrees(None)
        return self.get_degree_surprisal(directed_relation, degrees)

    def get_degree_surprisal(self, directed_relation: DirectedRelation, degrees: Tensor) -> Tensor:
        """Look up the surprisal of given in-degrees.

        Args:
            directed_relation: The relation and direction.
            degrees: In-degrees of nodes of its destination type, of any shape.

        Returns:
            The surprisals, in the shape of `degrees`.
        """
        relation_index = self.schema.directed_relations.index(directed_relation)
        return self.rarities[relation_index, _compute_degree_bins(degrees)]

    def compute_node_scores(
        self, topology: Topology, detector_features: EmbeddingDict, node_type: str
    ) -> Tensor:
        """Score the nodes of one type with all three detectors.

        Args:
            topology: The graph's edges.
            detector_features: Node type → class logits and random projection,
                [num_nodes, channels].
            node_type: The type to score.

        Returns:
            The outlier score, the degree surprisal summed over the relations, and the mean
            disagreement over the node's edges, [num_nodes, 3].
        """
        surprisal, disagreement, degrees = detector_features[node_type].new_zeros(
            3, topology.node_counts[node_type]
        )
        for directed_relation in self.schema.list_outgoing_relations(node_type):
            src, _ = topology.get_edge_index(directed_relation)
            relation_name = directed_relation.relation
            values = self.compute_disagreement(
                detector_features, relation_name, topology.edges[relation_name]
            )
            disagreement.index_add_(0, src, values)
            degrees.index_add_(0, src, torch.ones_like(values))
            surprisal += self.compute_degree_surprisal(topology, directed_relation.reversed)
        outlier_scores = self.compute_outlier_score(node_type, detector_features[node_type])
        return torch.stack([outlier_scores, surprisal, disagreement / degrees.clamp(min=1)], 1)


def _compute_degree_bins(degrees: Tensor) -> Tensor:
    """Return the logarithmic bin of each degree, ⌊4 log₂(degree + 1)⌋."""
    return (4 * (degrees + 1).log2()).long()


def compute_quantile_ranks(scores: np.ndarray, reference_scores: np.ndarray) -> np.ndarray:
    """Compute the fraction of the reference scores below each score, counting a tie as half.

    Args:
        scores: Shape [num_scores].
        reference_scores: At least one score, [num_reference_scores].

    Returns:
        Fractions, [num_scores]. Their mean is the ROC AUC.
    """
    sorted_scores = np.sort(reference_scores)
    ranks = np.searchsorted(sorted_scores, scores) + np.searchsorted(sorted_scores, scores, "right")
    return ranks / (2 * len(reference_scores))


def load_or_fit_detectors(graph: Graph, device: torch.device) -> Detectors:
    """Fit the detectors to a graph, or load them from the cache.

    Args:
        graph: The clean graph. Its test labels are not read.
        device: The device to compute on.

    Returns:
        The frozen detectors on `device`.
    """
    graph = graph.copy_without_test_labels()
    entry = load_or_compute(
        "detectors", graph.digest, partial(_fit_detectors, graph, device), device=device
    )
    detectors = Detectors(graph)
    load_state_dict_arrays(detectors, entry.arrays)
    return detectors.requires_grad_(False).to(device, torch.float32)


@torch.inference_mode(False)
def _fit_detectors(graph: Graph, device: torch.device) -> Entry:
    """Fit the classifiers, thresholds and degree surprisals, and return them as a cache entry."""
    detectors = Detectors(graph).to(device, torch.float32)
    tensors = GraphTensors.from_graph(graph, device)
    schema = graph.schema
    topology = tensors.topology
    num_classes = detectors.num_classes
    classifiers = _fit_linear_classifiers(graph, tensors)
    with torch.no_grad():
        initial_features = detectors.clues(tensors)
        for node_type in schema.node_types:
            detector_layer = detectors.clues.get_linear_layer(node_type)
            classifier_layer = classifiers.get_linear_layer(node_type)
            detector_layer.weight[:, :num_classes] = classifier_layer.weight
            detector_layer.bias[:num_classes] = classifier_layer.bias
            detector_layer.bias[num_classes:] = -initial_features[node_type][:, num_classes:].mean(
                0
            )
        detector_features = detectors.clues(tensors)
        for thresholds, node_type in zip(detectors.node_limits, schema.node_types, strict=True):
            thresholds[:] = _compute_quantile(
                detectors.compute_feature_norms(detector_features[node_type]), NODE_QUANTILE
            ).clamp(min=1e-3)
        for relation_index, (relation_name, edge_index) in enumerate(topology.edges.items()):
            if edge_index.numel():
                disagreement = detectors.compute_disagreement(
                    detector_features, relation_name, edge_index
                )
                detectors.edge_limits[relation_index] = _compute_quantile(
                    disagreement, EDGE_QUANTILE
                )
        for surprisals, directed_relation in zip(
            detectors.rarities, schema.directed_relations, strict=True
        ):
            degrees = topology.get_adjacency(directed_relation).compute_degrees(None)
            bin_counts = _compute_degree_bins(degrees).bincount(minlength=NUM_DEGREE_BINS) + 0.5
            surprisals[:] = -(bin_counts / topology.node_counts[directed_relation.receiver]).log()
    return Entry({}, convert_state_dict_to_arrays(detectors.state_dict()))


def _compute_quantile(values: Tensor, quantile: float) -> Tensor:
    """Compute a quantile along dimension 0. `torch.quantile` rejects more than 2²⁴ values."""
    return values.kthvalue(int(np.ceil(quantile * len(values))), 0).values


def _fit_linear_classifiers(graph: Graph, tensors: GraphTensors) -> Projection:
    """Fit a linear classifier per node type, in order of distance from the target type.

    The target type is fitted to the training labels. Every other type is fitted to the mean class
    probabilities of its neighbors among the types fitted before it.
    """
    schema = graph.schema
    device = tensors.topology.device
    generator = make_torch_generator("evidence", 0)
    num_classes = len(graph.class_names)
    classifiers = Projection(graph, schema.node_types, num_classes, generator).to(
        device, torch.float32
    )
    for parameter in classifiers.parameters():
        nn.init.zeros_(parameter)
    probabilities: EmbeddingDict = {}
    for node_type in schema.hop_distances:
        if node_type == schema.target:
            class_counts = torch.zeros(
                len(graph.labels), num_classes, device=device, dtype=torch.float32
            )
            class_counts[graph.split.train.copy(), graph.labels[graph.split.train]] = 1
        else:
            adjacencies = [
                tensors.topology.get_adjacency(directed_relation.reversed)
                for directed_relation in schema.list_outgoing_relations(node_type)
                if directed_relation.receiver in probabilities
            ]
            class_counts = torch.stack(
                [
                    spmm(adjacency.pattern, None, probabilities[adjacency.directed_relation.sender])
                    for adjacency in adjacencies
                ]
            ).sum(0)
        has_target_mask = class_counts.sum(1) > 0
        soft_targets = class_counts[has_target_mask] / class_counts[has_target_mask].sum(
            1, keepdim=True
        )
        optimizer = Adam(
            classifiers.parameters(),
            LEARNING_RATE,
            WEIGHT_DECAY * min(1, len(graph.split.train) / max(1, len(soft_targets))),
        )
        for _ in range(NUM_TRAINING_STEPS if len(soft_targets) else 0):
            optimizer.step(
                cross_entropy(
                    classifiers.project_node_type(tensors, node_type)[has_target_mask], soft_targets
                )
            )
        probabilities[node_type] = (
            classifiers.project_node_type(tensors, node_type).softmax(1).detach()
        )
    return classifiers
