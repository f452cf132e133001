"""Rewiring of the injected nodes' edges, which preserves their degree in each relation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from heta_core.attacks.injection.camouflage.score_limits import ScoreInterval
from heta_core.graph import DirectedRelation, Graph

NO_EDGE = -1
NUM_SAMPLED_CANDIDATES = 48
# The total sampling weight that is uniform, relative to that near the attacked nodes.
UNIFORM_SAMPLING_WEIGHT = 0.2
NUM_BISECTION_STEPS = 10
# The range of the Lagrange multiplier's logarithm, relative to a node's largest gain.
LOG_MULTIPLIER_RANGE = (-12.0, 8.0)

RelationArrays = Mapping[DirectedRelation, np.ndarray]
"""Outgoing relation → a value per injected node and neighbor, [num_nodes, width]."""


@dataclass(frozen=True)
class CandidateTable:
    """The candidate neighbors of the injected nodes in one relation.

    Attributes:
        neighbors: Distinct nodes per row, padded with `NO_EDGE`, [num_nodes, width].
        is_retained: The current edges that stay, [num_nodes, width]. The others have weight 0.
        degrees: The number of neighbors to select per row, [num_nodes].
    """

    neighbors: np.ndarray
    is_retained: np.ndarray
    degrees: np.ndarray

    def remove_padding(self, values: np.ndarray) -> np.ndarray:
        """Select the entries of a table that are not padding.

        Args:
            values: Shape [num_nodes, width].

        Returns:
            A value per candidate, in row-major order.
        """
        return values[self.neighbors != NO_EDGE]

    def select_neighbors(self, scores: np.ndarray) -> np.ndarray:
        """Select each row's retained neighbors, and the best others up to its degree.

        Args:
            scores: The candidates' scores, [num_nodes, width]. Higher is better.

        Returns:
            A mask of shape [num_nodes, width].
        """
        scores = np.select([self.is_retained, self.neighbors == NO_EDGE], [np.inf, -np.inf], scores)
        is_selected = np.empty_like(self.is_retained)
        is_selected_rank = np.arange(scores.shape[1]) < self.degrees[:, None]
        np.put_along_axis(is_selected, (-scores).argsort(1, stable=True), is_selected_rank, 1)
        return is_selected


CandidateTables = Mapping[DirectedRelation, CandidateTable]


def copy_template_neighbors(
    graph: Graph,
    relation: DirectedRelation,
    templates: np.ndarray,
    degrees: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample each injected node's initial neighbors from its template's, if that has any.

    Args:
        graph: The clean graph.
        relation: An outgoing relation of the injected type.
        templates: Indices of real nodes, [num_nodes].
        degrees: The number of neighbors of each injected node, [num_nodes].
        rng: The random number generator.

    Returns:
        Neighbors, padded with `NO_EDGE`, [num_nodes, max_degree].
    """
    neighbors = np.full((len(templates), degrees.max()), NO_EDGE)
    for row, template, degree in zip(neighbors, templates, degrees, strict=True):
        options = graph.get_out_neighbors(relation, template)
        population = options if len(options) else graph.nodes[relation.receiver].count
        row[:degree] = rng.choice(population, degree, replace=False)
    return neighbors


def compute_sampling_probabilities(
    graph: Graph, attacked_nodes: np.ndarray, attacked_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Propagate weights from the target type outward, to sample candidates near attacked nodes.

    Args:
        graph: The clean graph.
        attacked_nodes: Indices within the target type, [num_attacked_nodes].
        attacked_weights: Their non-negative weights, which are lowered for a high degree.

    Returns:
        Node type → probabilities, [num_nodes], for the types connected to the target type.
    """
    target_weights = np.bincount(attacked_nodes, attacked_weights, len(graph.labels))
    target_type = graph.schema.target
    weights = {target_type: target_weights / np.sqrt(1 + graph.degrees(target_type))}
    for node_type in list(graph.schema.hop_distances)[1:]:
        weights[node_type] = np.sum(
            [
                graph.build_adjacency(relation.reversed) @ weights[relation.receiver]
                for relation in graph.schema.list_outgoing_relations(node_type)
                if relation.receiver in weights
            ],
            0,
        )
    probabilities = {}
    for node_type, type_weights in weights.items():
        mixture = type_weights + UNIFORM_SAMPLING_WEIGHT * (type_weights.mean() or 1)
        probabilities[node_type] = mixture / mixture.sum()
    return probabilities


def sample_candidates(
    neighbors: np.ndarray,
    release_probabilities: np.ndarray,
    sampling_probabilities: np.ndarray,
    rng: np.random.Generator,
) -> CandidateTable:
    """Release random edges, and sample alternatives for the nodes that lose one.

    A released edge stays a candidate, at weight 0 like the others. At weight 1, an edge that has
    already caused a misclassification would have a small gradient, and be replaced.

    Args:
        neighbors: The current neighbors, padded with `NO_EDGE`, [num_nodes, max_degree].
        release_probabilities: The probability that an edge is selected anew, [num_nodes].
        sampling_probabilities: A probability per node of the neighbors' type.
        rng: The random number generator.

    Returns:
        The candidates.
    """
    is_edge = neighbors != NO_EDGE
    is_released = is_edge & (rng.random(neighbors.shape) < release_probabilities[:, None])
    shape = (len(neighbors), NUM_SAMPLED_CANDIDATES + 2 * neighbors.shape[1])
    sampled = rng.choice(len(sampling_probabilities), shape, p=sampling_probabilities)
    sampled[~is_released.any(1)] = NO_EDGE
    candidates = np.hstack([neighbors, sampled])
    is_retained = np.hstack([is_edge & ~is_released, np.zeros(shape, bool)])
    # The sort is stable, so the current edge is the first of any duplicates.
    order = candidates.argsort(1, stable=True)
    candidates = np.take_along_axis(candidates, order, 1)
    candidates[np.diff(candidates, prepend=NO_EDGE) == 0] = NO_EDGE
    return CandidateTable(candidates, np.take_along_axis(is_retained, order, 1), is_edge.sum(1))


def select_edges(
    candidates: CandidateTables,
    gains: RelationArrays,
    disagreements: RelationArrays,
    limits: ScoreInterval,
    is_limited: np.ndarray,
) -> RelationArrays:
    """Maximize each node's total gain, subject to the limits on its edges' mean disagreement.

    Bisects for each node's smallest Lagrange multiplier that satisfies the limits.

    Args:
        candidates: The candidates of each relation.
        gains: The estimated decrease of the loss for each candidate, [num_nodes, width].
        disagreements: The detector's score of each candidate edge, [num_nodes, width].
        limits: The limits on the mean disagreement.
        is_limited: The nodes to which the limits apply, [num_nodes].

    Returns:
        The selected neighbors.
    """
    degrees = np.sum([table.degrees for table in candidates.values()], 0)

    def compute_masks(multipliers: np.ndarray) -> dict[DirectedRelation, np.ndarray]:
        return {
            relation: table.select_neighbors(
                gains[relation] - multipliers[:, None] * disagreements[relation]
            )
            for relation, table in candidates.items()
        }

    def compute_excess(multipliers: np.ndarray) -> np.ndarray:
        masks = compute_masks(multipliers)
        totals = sum((disagreements[relation] * mask).sum(1) for relation, mask in masks.items())
        return limits.compute_excess(limits.upper.new_tensor(totals / degrees)).numpy(force=True)

    scales = np.abs(np.hstack(list(gains.values()))).max(1).clip(min=1e-20).astype(np.float64)
    scales *= is_limited * np.sign(compute_excess(np.zeros(len(degrees))))
    low, high = (np.full(len(degrees), bound) for bound in LOG_MULTIPLIER_RANGE)
    for _ in range(NUM_BISECTION_STEPS):
        middle = (low + high) / 2
        is_too_small = scales * compute_excess(scales * np.exp(middle)) > 0
        low = np.where(is_too_small, middle, low)
        high = np.where(is_too_small, high, middle)
    selected = {}
    for relation, mask in compute_masks(scales * np.exp(high)).items():
        table = candidates[relation]
        neighbors = np.sort(np.where(mask, table.neighbors, NO_EDGE), 1)
        selected[relation] = neighbors[:, -table.degrees.max() :]
    return selected
