"""The edges and features of the injected nodes of one type, and their updates."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.injection.base import FeatureSampler, make_add_edges_edit
from heta_core.attacks.injection.camouflage.edges import (
    NO_EDGE,
    CandidateTable,
    CandidateTables,
    RelationArrays,
    copy_template_neighbors,
    sample_candidates,
    select_edges,
)
from heta_core.attacks.injection.camouflage.features import FeatureOptimizer
from heta_core.attacks.injection.camouflage.score_limits import DetectorReference
from heta_core.attacks.injection.camouflage.settings import CamouflageInjectSettings
from heta_core.attacks.injection.camouflage.templates import select_templates
from heta_core.digests import make_rng
from heta_core.graph import AddEdges, DirectedRelation, Edit, Graph, InjectNodes
from heta_core.models.detectors import compute_quantile_ranks

# The probability that an edge is selected anew: of a primary edge in the second and in the last
# iteration, and of a secondary edge.
PRIMARY_RELEASE_PROBABILITIES = (0.8, 0.4)
SECONDARY_RELEASE_PROBABILITY = 0.5


class InjectedNodes:
    """Injected nodes of one type, which start as copies of real nodes and keep their degrees.

    A node's primary edges are those of the relations that end nearest to the target type. They
    select its victims, and the secondary edges shape its message. Since the gradient of either kind
    needs the other in place, a node alternates between them.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        reference: The detectors.
        node_type: The injected type.
        count: The number of injected nodes.

    Attributes:
        neighbors: Outgoing relation → neighbors, padded with `NO_EDGE`, [count, max_degree].
    """

    def __init__(
        self,
        spec: CamouflageInjectSettings,
        graph: Graph,
        reference: DetectorReference,
        node_type: str,
        count: int,
    ) -> None:
        self.graph = graph
        self.reference = reference
        self.node_type = node_type
        self.count = count
        self.rng = make_rng(f"camouflage {node_type}", spec.seed)
        self.limits = reference.compute_limits(node_type, count, spec.max_auc)
        threat = spec.threat(graph)
        templates, self.degrees = select_templates(
            graph, threat, node_type, reference, self.limits, self.rng
        )
        relations = graph.schema.list_outgoing_relations(node_type)
        self.neighbors: RelationArrays = {
            relation: copy_template_neighbors(graph, relation, templates, degrees, self.rng)
            for relation, degrees in zip(relations, self.degrees.T, strict=True)
            if degrees.any()
        }
        distances = {
            relation: graph.schema.hop_distances[relation.receiver] for relation in self.neighbors
        }
        self.secondary_relations = {
            relation for relation in distances if distances[relation] > min(distances.values())
        }
        self.feature_optimizer = None
        real_features = graph.nodes[node_type].features
        constraint = threat.make_feature_constraint(graph, node_type)
        if real_features is not None and constraint is not None:
            rows = real_features[templates]
            if not constraint.compute_feasible_mask(rows).all():
                rows = FeatureSampler(graph, threat).sample_features(node_type, count, self.rng)
            initial_features = self.limits.features.upper.new_tensor(rows.toarray())
            self.feature_optimizer = FeatureOptimizer(
                real_features, initial_features, constraint, self.limits.quantiles
            )

    @property
    def features(self) -> Tensor:
        """The current features, [count, num_features]. A featureless type has zero columns."""
        if self.feature_optimizer is None:
            return self.limits.features.upper.new_zeros(self.count, 0)
        return self.feature_optimizer.features

    def sample_candidates(
        self, iteration: int, num_iterations: int, probabilities: Mapping[str, np.ndarray]
    ) -> CandidateTables:
        """Release some edges and sample alternatives; in iteration 0, for every primary edge.

        Args:
            iteration: The zero-based iteration.
            num_iterations: The total number of iterations.
            probabilities: Node type → the probability of sampling each node.

        Returns:
            The candidates of each relation in `neighbors`.
        """
        is_primary_turn = self._compute_primary_turn_mask(iteration)
        primary = np.interp(iteration, (1, num_iterations), PRIMARY_RELEASE_PROBABILITIES, left=1)
        return {
            relation: sample_candidates(
                table,
                SECONDARY_RELEASE_PROBABILITY * ~is_primary_turn
                if relation in self.secondary_relations
                else primary * is_primary_turn,
                probabilities[relation.receiver],
                self.rng,
            )
            for relation, table in self.neighbors.items()
        }

    def _compute_primary_turn_mask(self, iteration: int) -> np.ndarray:
        """Mark the nodes that release primary edges in `iteration`, [count]."""
        return ((np.arange(self.count) + iteration) % 2 == 0) | (iteration == 0)

    def update_edges(
        self, iteration: int, is_final: bool, candidates: CandidateTables, gains: RelationArrays
    ) -> None:
        """Select the best candidates within the limits on the disagreement.

        Args:
            iteration: The zero-based iteration.
            is_final: Whether no later iteration releases every node's secondary edges. Until then,
                primary edges may exceed the limits, for the secondary ones to compensate.
            candidates: The result of `sample_candidates`.
            gains: The estimated decrease of the loss for each candidate.
        """
        probabilities = self._compute_class_probabilities(self.features)

        def compute_disagreements(relation: DirectedRelation, table: CandidateTable) -> np.ndarray:
            neighbor_probabilities = self._gather_class_probabilities(relation, table.neighbors)
            return 1 - (neighbor_probabilities * probabilities[:, None]).sum(2).numpy(force=True)

        disagreements = {
            relation: compute_disagreements(relation, table)
            for relation, table in candidates.items()
        }
        is_limited = ~self._compute_primary_turn_mask(iteration)
        is_limited |= is_final or not self.secondary_relations
        self.neighbors = select_edges(
            candidates, gains, disagreements, self.limits.agreement, is_limited
        )

    def update_features(self, loss_gradient: Tensor) -> None:
        """Descend the loss within the limits on the outlier score and the disagreement.

        Args:
            loss_gradient: The gradient of the attack's loss, [count, num_features].
        """
        if self.feature_optimizer is not None:
            self.feature_optimizer.update_features(
                loss_gradient, partial(self._compute_violation, self._average_neighbor_classes())
            )

    def compute_aucs(self) -> np.ndarray:
        """Compute the three detectors' AUC against the real nodes of the clean graph.

        Returns:
            The AUC of the outlier score, the degree surprisal and the disagreement, [3].
        """
        outlier_scores, disagreements = self._compute_scores(
            self._average_neighbor_classes(), self.features
        )
        surprisals = self.reference.compute_degree_surprisals(self.node_type, self.degrees)
        scores = torch.stack([outlier_scores, surprisals, disagreements]).numpy(force=True)
        real_scores = self.reference.real_scores[self.node_type].T.numpy(force=True)
        return np.mean(list(map(compute_quantile_ranks, scores, real_scores, strict=True)), 1)

    def _compute_detector_features(self, features: Tensor) -> Tensor:
        weight, bias = self.reference.detectors.clues.get_weight_and_bias(self.node_type)
        return features @ weight[: features.shape[1]] + bias

    def _compute_class_probabilities(self, features: Tensor) -> Tensor:
        detector_features = self._compute_detector_features(features)
        return self.reference.detectors.compute_class_probabilities(detector_features)

    def _gather_class_probabilities(
        self, relation: DirectedRelation, neighbors: np.ndarray
    ) -> Tensor:
        """Look up the neighbors' class probabilities, [count, width, num_classes]; 0 if padded."""
        indices = torch.tensor(neighbors, device=self.reference.device)
        probabilities = self.reference.class_probabilities[relation.receiver]
        return probabilities[indices] * (indices != NO_EDGE)[:, :, None]

    def _average_neighbor_classes(self) -> Tensor:
        """Average the class probabilities of each node's neighbors, [count, num_classes]."""
        tables = [self._gather_class_probabilities(*item) for item in self.neighbors.items()]
        sums = torch.cat(tables, 1).sum(1)
        return sums / sums.sum(1, keepdim=True)

    def _compute_scores(self, neighbor_classes: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each node's outlier score and mean disagreement, differentiably."""
        detectors = self.reference.detectors
        detector_features = self._compute_detector_features(features)
        probabilities = detectors.compute_class_probabilities(detector_features)
        return (
            detectors.compute_outlier_score(self.node_type, detector_features),
            1 - (probabilities * neighbor_classes).sum(1),
        )

    def _compute_violation(self, neighbor_classes: Tensor, features: Tensor) -> Tensor:
        """Compute each node's distance from the two limits that depend on its features."""
        outlier_scores, disagreements = self._compute_scores(neighbor_classes, features)
        return (
            self.limits.features.compute_excess(outlier_scores).abs()
            + self.limits.agreement.compute_excess(disagreements).abs()
        )

    def make_edge_edit(
        self, step: int, relation: DirectedRelation, neighbors: np.ndarray, first_row: int = 0
    ) -> AddEdges:
        """Convert rows of a neighbor table to an edit.

        Args:
            step: The edit's step, from 1.
            relation: An outgoing relation.
            neighbors: Padded with `NO_EDGE`, [num_rows, width].
            first_row: The index of the first row among the injected nodes.

        Returns:
            The edit, with its edges in row-major order.
        """
        rows, columns = (neighbors != NO_EDGE).nonzero()
        first_index = self.graph.nodes[self.node_type].count + first_row
        return make_add_edges_edit(step, relation, first_index + rows, neighbors[rows, columns])

    def make_edits(self, step: int, start: int, end: int) -> list[Edit]:
        """Build the edits that inject and connect a range of the nodes.

        Args:
            step: The edits' step, from 1.
            start: The index of the first node.
            end: The index after the last node.

        Returns:
            The edits; none for an empty range.
        """
        if start == end:
            return []
        features = self.features[start:end].numpy(force=True) if self.feature_optimizer else None
        edge_edits = [
            self.make_edge_edit(step, relation, table[start:end], start)
            for relation, table in self.neighbors.items()
        ]
        return [InjectNodes(step, self.node_type, end - start, features), *filter(len, edge_edits)]
