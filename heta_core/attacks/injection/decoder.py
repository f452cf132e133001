"""Decoding of hidden embeddings into feasible raw features."""

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.attacks.injection.feature_constraints import UNBOUNDED_SCALE, FeatureConstraint
from heta_core.attacks.injection.feature_projection import FeatureProjection
from heta_core.models.base import HIDDEN_CHANNELS


class Decoder(nn.Module):
    """A trainable linear map followed by a `FeatureProjection`.

    The linear map is initialized to the scaled transpose of `projection`.

    Args:
        projection: The weight of an input projection, shape [num_features, hidden_channels].
        constraint: The feasible set of the features.
        column_scales: Each column's largest real magnitude, shape [num_features].
        unbounded_scale: The multiple of `column_scales` that unbounded features start at.
    """

    def __init__(
        self,
        projection: Tensor,
        constraint: FeatureConstraint,
        column_scales: np.ndarray,
        unbounded_scale: float = UNBOUNDED_SCALE,
    ) -> None:
        super().__init__()
        self.feature_projection = FeatureProjection(
            constraint, column_scales, projection.device, unbounded_scale
        )
        # Each column's contribution to the embedding at its largest real magnitude.
        scaled_projection = projection.T * self.feature_projection.column_scales
        self.basis = scaled_projection / scaled_projection.square().sum(0).mean().sqrt()
        self.mixing = nn.Parameter(torch.eye(HIDDEN_CHANNELS).to(projection))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Decode embeddings into features that satisfy the constraint.

        Args:
            embeddings: Shape [num_nodes, hidden_channels].

        Returns:
            Raw features, shape [num_nodes, num_features].
        """
        return self.feature_projection(embeddings @ self.mixing @ self.basis)
