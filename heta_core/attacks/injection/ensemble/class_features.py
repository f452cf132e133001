"""Adversarial feature vectors that move neighbors' predictions toward each class."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from heta_core.attacks.injection.feature_projection import FeatureProjection
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.graph import Graph
from heta_core.models.adam import Adam
from heta_core.models.layers import skip_dropout

# Unconstrained features are scaled by this, so that nearly every value saturates at a bound.
SATURATION_SCALE = 3.0
DETECTOR_EVASION_STEPS = 200
DETECTOR_EVASION_LR = 0.02
INITIAL_OFFSET = 0.2
DETECTION_PENALTY_WEIGHT = 10.0


def normalize_rms(rows: Tensor) -> Tensor:
    """Scale each row to a root mean square of 1.

    Args:
        rows: Shape [..., num_features].

    Returns:
        The scaled rows. A zero row stays zero.
    """
    return rows / rows.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-20)


class ClassFeatureVectors:
    """One adversarial feature vector per node type and class, from the surrogates' gradients.

    Args:
        graph: The clean graph.
        threat: The threat model.
        ensemble: The surrogate ensemble.

    Attributes:
        feature_projections: The projection onto the feasible set, for each type with features.
        unconstrained_features: Node type → input of the projection, shape [num_classes,
            num_features]. A featureless type has zero columns.
    """

    def __init__(
        self, graph: Graph, threat: InjectionThreatModel, ensemble: SurrogateEnsemble
    ) -> None:
        self.feature_projections = {
            node_type: FeatureProjection.from_threat_model(
                threat, graph, node_type, ensemble.device
            )
            for node_type, nodes in graph.nodes.items()
            if nodes.num_features
        }
        num_classes = len(graph.class_names)
        gradient_sums = {
            node_type: ensemble.mean_clean_logits.new_zeros(num_classes, nodes.num_features)
            for node_type, nodes in graph.nodes.items()
        }
        for model_index in range(len(ensemble.models)):
            for node_type, gradients in self._compute_class_gradients(
                ensemble, model_index
            ).items():
                gradient_sums[node_type] += normalize_rms(
                    gradients * self.feature_projections[node_type].column_scales
                )
        self.unconstrained_features = {
            node_type: normalize_rms(gradient_sum)
            for node_type, gradient_sum in gradient_sums.items()
        }
        for node_type in self.feature_projections:
            self.unconstrained_features[node_type] = self._optimize_against_detector(
                ensemble, node_type
            )

    def project_features(self, unconstrained_features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Scale unconstrained features and project them onto the feasible set.

        Args:
            unconstrained_features: Node type → values, shape [num_nodes, num_features].

        Returns:
            Node type → feasible raw features of the same shape.
        """
        return {
            node_type: self.feature_projections[node_type](SATURATION_SCALE * unconstrained)
            if node_type in self.feature_projections
            else unconstrained
            for node_type, unconstrained in unconstrained_features.items()
        }

    def _optimize_against_detector(self, ensemble: SurrogateEnsemble, node_type: str) -> Tensor:
        """Adjust a type's unconstrained features to evade the detectors of defended surrogates."""
        direction = self.unconstrained_features[node_type]
        feature_projection = self.feature_projections[node_type]

        def compute_detection_penalty(raw_features: Tensor) -> Tensor:
            networks = (
                model_index.network for model_index in ensemble.models[: ensemble.num_active_models]
            )
            return torch.stack(
                [network.compute_detection_penalty(node_type, raw_features) for network in networks]
            ).amax(0)

        if not compute_detection_penalty(feature_projection(SATURATION_SCALE * direction)).any():
            return direction
        # Initialize most columns at their minimum, as in real nodes.
        unconstrained = (
            DETECTOR_EVASION_LR * direction
            - INITIAL_OFFSET * (feature_projection.constraint.name == "range")
        ).requires_grad_()
        optimizer = Adam([unconstrained], DETECTOR_EVASION_LR)
        best = unconstrained.detach().clone()
        best_loss = direction.new_full((len(direction),), torch.inf)
        for _ in range(DETECTOR_EVASION_STEPS):
            raw_features = feature_projection(SATURATION_SCALE * unconstrained)
            alignment = (raw_features / feature_projection.column_scales * direction).sum(
                1
            ) / math.sqrt(direction.shape[1])
            loss = (
                DETECTION_PENALTY_WEIGHT * compute_detection_penalty(raw_features)
                - alignment.asinh()
            )
            best = torch.where((loss < best_loss)[:, None], unconstrained.detach(), best)
            best_loss = torch.minimum(best_loss, loss.detach())
            optimizer.step(loss.sum())
        return best

    def _compute_class_gradients(
        self, ensemble: SurrogateEnsemble, model_index: int
    ) -> dict[str, Tensor]:
        """Differentiate each class's centered logit sum by a feature shift of all nodes of a type.

        Returns node type → gradient of shape [num_classes, num_features].
        """
        network = ensemble.models[model_index].network
        embeddings = ensemble.frozen_models[model_index].embeddings
        shifts = {
            node_type: embedding.new_zeros(embedding.shape[1], requires_grad=True)
            for node_type, embedding in embeddings.items()
            if node_type in self.feature_projections
        }
        shifted = embeddings | {
            node_type: embeddings[node_type] + shift for node_type, shift in shifts.items()
        }
        logits = network.compute_logits_from_embeddings(
            shifted, ensemble.topology, {}, skip_dropout
        ).sum(0)
        if not logits.requires_grad:
            return {}
        # The centered logits sum to zero, so the last class needs no backward pass.
        gradients_by_class = [
            torch.autograd.grad(
                centered_logit, list(shifts.values()), retain_graph=True, materialize_grads=True
            )
            for centered_logit in (logits - logits.mean())[:-1]
        ]
        gradients = {}
        for node_type, rows in zip(shifts, zip(*gradients_by_class, strict=True), strict=True):
            weight, _ = network.projection.get_weight_and_bias(node_type)
            gradients[node_type] = torch.stack([*rows, -torch.stack(rows).sum(0)]) @ weight.T
        return gradients
