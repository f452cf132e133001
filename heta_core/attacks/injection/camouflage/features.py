"""Optimization of the injected nodes' features within their detector score limits."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from heta_core.attacks.injection.feature_constraints import FeatureConstraint
from heta_core.models.layers import compute_column_max_abs
from heta_core.progress import send_heartbeat

NUM_INNER_STEPS = 16
# The root mean square of one update of the latent values.
STEP_SIZE = 0.1
# The weight of the relative violations in `_compute_total_violation`.
PENALTY_WEIGHT = 10.0
FORCED_PRIORITY = 1e6


class FeatureOptimizer:
    """Features with the sparsity and the spread of values of each node's template.

    The variables are latent values, in units of each column's largest magnitude. The columns with
    the largest ones are non-zero, and gradients pass that selection straight through.

    Args:
        real_features: The features of the type's real nodes, [num_real_nodes, num_features].
        initial_features: The templates' features, [num_nodes, num_features]. They satisfy
            `constraint`.
        constraint: The threat model's feature constraint.
        quantiles: The quantile of the real nodes' distances from their mean that each node may
            reach, [num_nodes].

    Attributes:
        features: The current features, which satisfy `constraint`, [num_nodes, num_features].
    """

    def __init__(
        self,
        real_features: sparse.csr_array,
        initial_features: Tensor,
        constraint: FeatureConstraint,
        quantiles: np.ndarray,
    ) -> None:
        self.features = initial_features
        self.max_l2_norm = constraint.max_l2_norm
        real_values = FeatureConstraint.from_features("realistic", real_features)
        num_real_nodes, num_features = real_features.shape
        nonzero_counts = np.bincount(real_features.indices, minlength=num_features)
        sums = real_features.sum(0, dtype=np.float64)
        scales = compute_column_max_abs(real_features).astype(np.float64)
        self.low, self.high, self.scales, self.nonzero_means = map(
            initial_features.new_tensor,
            (real_values.low, real_values.high, scales, sums / nonzero_counts.clip(min=1)),
        )
        self.is_integer = torch.tensor(real_values.is_integer, device=initial_features.device)
        excludes_zero = (real_values.low > 0) | (real_values.high < 0)
        self.priority_offsets = FORCED_PRIORITY * initial_features.new_tensor(
            np.select(
                [excludes_zero, nonzero_counts == num_real_nodes, nonzero_counts == 0], [2, 1, -1]
            )
        )
        self.latent = initial_features / self.scales
        is_nonzero = initial_features != 0
        counts = is_nonzero.sum(1, keepdim=True)
        self.is_selected_rank = torch.arange(int(counts.max()), device=counts.device) < counts
        self.spreads = (is_nonzero * (self.latent - self.nonzero_means / self.scales)).norm(
            dim=1, keepdim=True
        )
        mean_direction = sums / scales**2 / max(float(np.linalg.norm(sums / scales)), 1e-12)
        real_norms = np.sqrt(real_features.astype(np.float64).power(2) @ scales**-2)
        real_cosines = real_features @ mean_direction / real_norms.clip(min=1e-12)
        self.mean_direction = initial_features.new_tensor(mean_direction)
        self.min_cosines = initial_features.new_tensor(np.quantile(real_cosines, 1 - quantiles))
        self.template_norms = self.latent.norm(dim=1).clamp(min=1e-6)

    def update_features(
        self, loss_gradient: Tensor, compute_violation: Callable[[Tensor], Tensor]
    ) -> None:
        """Descend the linearized loss by the switching subgradient method.

        A node within its limits steps against `loss_gradient`, and any other against the gradient
        of its violation. It keeps the last of its features with the lowest violation.

        Args:
            loss_gradient: The gradient of the attack's loss, [num_nodes, num_features].
            compute_violation: Maps features to each node's differentiable distance from its score
                limits, [num_nodes].
        """
        lowest_violation = self._compute_total_violation(self.features, compute_violation)
        for _ in range(NUM_INNER_STEPS):
            send_heartbeat()
            features = self._decode_latent().requires_grad_()
            violation = self._compute_total_violation(features, compute_violation)
            (violation_gradient,) = torch.autograd.grad(violation.sum(), features)
            features = features.detach()
            is_accepted = (violation <= lowest_violation) & (
                features.norm(dim=1, dtype=torch.float64) <= self.max_l2_norm
            )
            self.features = torch.where(is_accepted[:, None], features, self.features)
            lowest_violation = torch.where(is_accepted, violation.detach(), lowest_violation)
            gradient = torch.where(violation[:, None] > 0, violation_gradient, loss_gradient)
            direction = normalize(gradient * self.scales, eps=1e-20)
            self.latent -= STEP_SIZE * len(self.scales) ** 0.5 * direction

    def _compute_total_violation(
        self, features: Tensor, compute_violation: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Add the violations of the limits on the norm and on the distance from the type's mean.

        The detector measures that distance in a random projection, whose null space the optimizer
        could otherwise exploit. At the template's norm, it depends only on the cosine to the mean.
        """
        cosines = features @ self.mean_direction / self.template_norms
        norm_excess = (features.norm(dim=1) / max(self.max_l2_norm, 1e-12) - 1).relu()
        penalty = (self.min_cosines - cosines).relu() + norm_excess
        return compute_violation(features) + PENALTY_WEIGHT * penalty

    def _decode_latent(self) -> Tensor:
        """Convert the latent values to features, [num_nodes, num_features]."""
        priorities = self.latent * self.nonzero_means.sign() + self.priority_offsets
        columns = priorities.topk(self.is_selected_rank.shape[1]).indices
        scales = self.scales[columns]
        means = self.nonzero_means[columns]
        deviations = self.is_selected_rank * (self.latent.gather(1, columns) - means / scales)
        values = means + scales * self.spreads * normalize(deviations)
        values = torch.where(self.is_integer[columns], values.round(), values)
        values = self.is_selected_rank * values.clamp(self.low[columns], self.high[columns])
        return torch.zeros_like(self.latent).scatter_(1, columns, values)
