"""The interval in which each detector's score of each injected node must lie."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from heta_core.graph import Graph
from heta_core.models.detectors import load_or_fit_detectors
from heta_core.ops.tensors import GraphTensors

# The lower limit's quantile, as a fraction of the upper limit's. Scores far below those of real
# nodes would reveal the injected nodes too.
LOWER_QUANTILE_RATIO = 0.6


def compute_target_quantiles(num_nodes: int, auc: float) -> np.ndarray:
    """Assign each injected node a quantile of the real nodes' scores, so that their mean is `auc`.

    The quantiles follow the binormal ROC curve, that of two normal distributions of equal variance.
    Blatant nodes mixed with harmless ones would have the same AUC, but be easy to remove.

    Args:
        num_nodes: The number of injected nodes.
        auc: From 0.5, the real nodes' own distribution, to 1, their maximum.

    Returns:
        Quantiles in ascending order, [num_nodes].
    """
    normal_scores = ndtri((np.arange(num_nodes) + 0.5) / num_nodes)
    quantiles = ndtr(normal_scores + np.sqrt(2) * ndtri(auc))
    # With few nodes, the mean of the discrete quantiles exceeds `auc`.
    return quantiles * min(1, auc / quantiles.mean())


@dataclass(frozen=True)
class ScoreInterval:
    """The limits on one detector's score.

    Attributes:
        lower: The minimum score of each injected node, [num_injected_nodes].
        upper: The maximum score of each injected node, [num_injected_nodes].
        real_scores: The scores of the type's real nodes, [num_real_nodes].
    """

    lower: Tensor
    upper: Tensor
    real_scores: Tensor

    @classmethod
    def from_quantiles(cls, real_scores: Tensor, quantiles: np.ndarray) -> ScoreInterval:
        """Look up the limits among the real nodes' scores.

        Args:
            real_scores: Shape [num_real_nodes].
            quantiles: The quantile of each upper limit, [num_injected_nodes].

        Returns:
            The limits.
        """
        ranks = torch.tensor(quantiles * (len(real_scores) - 1), device=real_scores.device)
        sorted_scores = real_scores.sort().values
        lower = sorted_scores[(LOWER_QUANTILE_RATIO * ranks).long()]
        return cls(lower, sorted_scores[ranks.long()], real_scores)

    def compute_excess(self, scores: Tensor) -> Tensor:
        """Compute the signed distance of scores from the interval, in real standard deviations.

        Args:
            scores: Shape [num_injected_nodes].

        Returns:
            Positive values above `upper`, negative ones below `lower`, and otherwise 0.
        """
        scale = self.real_scores.std(correction=0).clamp(min=1e-6)
        return (scores - scores.clamp(self.lower, self.upper)) / scale


@dataclass(frozen=True)
class ScoreLimits:
    """The `ScoreInterval` of each of the three detectors.

    Attributes:
        quantiles: The quantile of each injected node's upper limits, [num_injected_nodes].
        features: The limits on the outlier score.
        degree: The limits on the degree surprisal.
        agreement: The limits on the mean disagreement with the neighbors.
    """

    quantiles: np.ndarray
    features: ScoreInterval
    degree: ScoreInterval
    agreement: ScoreInterval


class DetectorReference:
    """The attacker's detectors, and their outputs on the clean graph.

    Args:
        graph: The clean graph.
        device: The device to compute on.

    Attributes:
        detectors: The detectors, fitted to the clean graph and its training labels.
        class_probabilities: Node type → the detectors' estimate, [num_nodes, num_classes].
    """

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.device = device
        self.detectors = load_or_fit_detectors(graph, device)
        tensors = GraphTensors.from_graph(graph, device)
        detector_features = self.detectors.clues(tensors)
        self.class_probabilities = {
            node_type: self.detectors.compute_class_probabilities(features)
            for node_type, features in detector_features.items()
        }
        self.real_scores = {
            node_type: self.detectors.compute_node_scores(
                tensors.topology, detector_features, node_type
            )
            for node_type in graph.schema.hop_distances
        }

    def compute_limits(self, node_type: str, num_nodes: int, auc: float) -> ScoreLimits:
        """Compute the score limits within which no detector's AUC exceeds `auc`.

        Args:
            node_type: The injected type.
            num_nodes: The number of injected nodes.
            auc: From 0.5 to 1.

        Returns:
            The limits, in ascending order.
        """
        quantiles = compute_target_quantiles(num_nodes, auc)
        intervals = (
            ScoreInterval.from_quantiles(scores, quantiles)
            for scores in self.real_scores[node_type].T
        )
        return ScoreLimits(quantiles, *intervals)

    def compute_degree_surprisals(self, node_type: str, degrees: np.ndarray) -> Tensor:
        """Compute the degree detector's score of hypothetical nodes.

        Args:
            node_type: The nodes' type.
            degrees: Shape [num_nodes, num_relations], in the order of `list_outgoing_relations`.

        Returns:
            Scores, [num_nodes].
        """
        relations = self.detectors.schema.list_outgoing_relations(node_type)
        surprisals = torch.zeros(len(degrees), device=self.device, dtype=torch.float32)
        for relation, column in zip(relations, degrees.T, strict=True):
            surprisals += self.detectors.get_degree_surprisal(
                relation.reversed, torch.tensor(column, device=self.device)
            )
        return surprisals
