"""Differentiable projection of unconstrained values onto the feasible set of features."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.injection.feature_constraints import UNBOUNDED_SCALE, FeatureConstraint
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.layers import compute_column_max_abs
from heta_core.ops.device import DeviceChoice, resolve_device

# Scales the input of the tanh that maps a value into its column's range.
TANH_STEEPNESS = 3.0


class FeatureProjection:
    """A differentiable map from unconstrained values to features that satisfy a constraint.

    Create it with `from_threat_model`, and call it on a tensor of shape [num_nodes, num_features].
    Values from −1 to 1 cover nearly all of each column's range. Under "realistic", the gradient is
    a straight-through estimate.

    Args:
        constraint: The feasible set of the features.
        column_scales: Each column's largest real magnitude, shape [num_features].
        device: The device of the values.
        unbounded_scale: With unbounded features, the value 1 maps to this multiple of
            `column_scales`.
    """

    def __init__(
        self,
        constraint: FeatureConstraint,
        column_scales: np.ndarray,
        device: torch.device,
        unbounded_scale: float = UNBOUNDED_SCALE,
    ) -> None:
        self.constraint = constraint
        self.unbounded_scale = unbounded_scale
        self.low, self.high, self.is_integer, self.column_scales = (
            torch.tensor(column, device=device)
            for column in (constraint.low, constraint.high, constraint.is_integer, column_scales)
        )

    @classmethod
    def from_threat_model(
        cls, threat: InjectionThreatModel, graph: Graph, node_type: str, device: DeviceChoice = None
    ) -> FeatureProjection:
        """Create the projection whose results the threat model's validator accepts.

        Args:
            threat: The threat model, which names the feature constraint.
            graph: The clean graph.
            node_type: The type of the injected nodes.
            device: The device of the values. Default: chosen automatically.

        Returns:
            The projection for that node type.

        Raises:
            SettingError: If `graph` has no such type with features.
        """
        featured_types = [name for name, nodes in graph.nodes.items() if nodes.num_features]
        if node_type not in featured_types:
            raise SettingError(
                f"node_type must be a type with features ({', '.join(featured_types) or 'none'}), "
                f"got {node_type!r}."
            )
        constraint = cast(FeatureConstraint, threat.make_feature_constraint(graph, node_type))
        column_scales = compute_column_max_abs(graph.nodes[node_type].features)
        return cls(constraint, column_scales, resolve_device(device))

    def __call__(self, unconstrained: Tensor) -> Tensor:
        if self.constraint.name == "unbounded":
            return unconstrained * (self.unbounded_scale * self.column_scales)
        center = (self.high + self.low) / 2
        radius = (self.high - self.low) / 2
        bounded = (center + radius * (TANH_STEEPNESS * unconstrained).tanh()).clamp(
            self.low, self.high
        )
        if self.constraint.name == "range":
            return bounded
        # Straight-through estimator: the values are exactly feasible, and the gradient is that of
        # `radius * unconstrained`.
        return self._project_onto_realistic_features(
            bounded.detach(), unconstrained.detach()
        ) + radius * (unconstrained - unconstrained.detach())

    def _project_onto_realistic_features(self, rows: Tensor, unconstrained: Tensor) -> Tensor:
        """Limit each feature row to `max_nonzeros` entries and an L2 norm of `max_l2_norm`."""
        nearest_to_zero = torch.zeros_like(self.low).clamp(self.low, self.high)
        importance = unconstrained * (rows - nearest_to_zero).sign()
        # A column whose range excludes zero must be among the non-zeros.
        priority = torch.where(nearest_to_zero != 0, torch.inf, importance)
        order = priority.argsort(dim=1, descending=True, stable=True)
        rank = order.argsort(dim=1)
        rows = torch.where(
            (rank < self.constraint.max_nonzeros) & (importance > 0), rows, nearest_to_zero
        )
        max_norm = 0.9999 * self.constraint.max_l2_norm
        rows = rows * (max_norm / rows.norm(dim=1, keepdim=True).clamp(min=1e-12)).clamp(max=1)
        rows = torch.where(self.is_integer, rows.round(), rows).clamp(self.low, self.high)
        # Rounding and clamping can increase the norm, so reset the lowest-priority entries until
        # the row satisfies `max_l2_norm`.
        min_squares = nearest_to_zero.double().square()
        squared_norms = min_squares.sum() + (rows.double().square() - min_squares).gather(
            1, order
        ).cumsum(1)
        is_within_norm = squared_norms.sqrt() <= self.constraint.max_l2_norm
        return torch.where(is_within_norm.gather(1, rank), rows, nearest_to_zero)
