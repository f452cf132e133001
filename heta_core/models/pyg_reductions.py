"""Scatter reductions over weighted edges, in which weight 0 equals deletion of the edge."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

MIN_LOGARITHM_ARGUMENT = 1e-4


@dataclass(frozen=True)
class Reduction:
    """The arguments of `torch.scatter_reduce`, to which the other reductions are converted.

    Attributes:
        initial: The initial value of the result.
        dim: The dimension of the edges in `source`, and of the nodes in `initial`.
        index: The node of each element of `source`. It is expanded to the shape of `source`.
        source: The messages.
        operation: "sum", "mean", "prod", "amax" or "amin".
        include_self: Whether `initial` takes part in the reduction of a node with edges.
        weights: The edge weights, broadcastable to the shape of `source`.
    """

    initial: Tensor
    dim: int
    index: Tensor
    source: Tensor
    operation: str
    include_self: bool
    weights: Tensor

    def expand_index(self) -> Self:
        """Convert a one-dimensional `index` and `weights`, as `index_add` takes, to scatter form.

        Returns:
            The equivalent reduction.
        """
        shape = [-1 if dim == self.dim else 1 for dim in range(self.source.dim())]
        index = self.index.long().view(shape).expand_as(self.source)
        return replace(self, index=index, weights=self.weights.view(shape))

    def select_absent_edges(self) -> Self:
        """Restrict the reduction to the edges of weight 0, for their gradient.

        Returns:
            The reduction of those edges, with zeros as the initial value.
        """
        weights = self.weights * (self.weights == 0)
        return replace(self, initial=torch.zeros_like(self.initial), weights=weights)

    @cached_property
    def degrees(self) -> Tensor:
        """The sum of each node's edge weights, broadcastable to the shape of `initial`."""
        index = self.index[tuple(map(slice, self.weights.shape))]
        shape = list(self.weights.shape)
        shape[self.dim] = self.initial.shape[self.dim]
        return self.weights.new_zeros(shape).scatter_add(self.dim, index, self.weights)

    def compute_result(self) -> Tensor:
        """Reduce the messages, differentiably in `weights`.

        Returns:
            A tensor of the shape of `initial`.
        """
        if self.operation == "amin":
            negated = replace(self, initial=-self.initial, source=-self.source)
            return -negated._compute_expected_maximum()
        if self.operation == "amax":
            return self._compute_expected_maximum()
        if self.operation == "prod":
            return self._reduce_unweighted(self.weights * self.source + (1 - self.weights))
        is_isolated = self.degrees == 0
        initial = self.initial if self.include_self else self.initial.where(is_isolated, 0)
        result = initial.scatter_add(self.dim, self.index, self.weights * self.source)
        if result.requires_grad:
            # Normalizations such as degree ** -0.5 have no derivative at an isolated node.
            result.register_hook(
                lambda gradient: (
                    None
                    if gradient is None
                    else gradient.masked_fill(is_isolated & ~gradient.isfinite(), 0)
                )
            )
        if self.operation == "mean":
            counts = self.degrees + self.include_self
            # At count 1, only an absent edge can increase the denominator.
            absent_counts = (counts == 1) * self.select_absent_edges().degrees
            return result / counts.where(counts > 1, 1 + absent_counts)
        return result

    def compute_masked_maximum(self) -> Tensor:
        """Compute the maximum over the edges whose weight is not 0, to stabilize a softmax.

        Returns:
            A tensor of the shape of `initial`, without a gradient in `weights`.
        """
        return self._reduce_unweighted(self.source.masked_fill(self.weights == 0, -torch.inf))

    def _reduce_unweighted(self, source: Tensor) -> Tensor:
        result = self.initial.scatter_reduce(
            self.dim, self.index, source, self.operation, include_self=self.include_self
        )
        return result if self.include_self else result.where(self.degrees != 0, self.initial)

    def _compute_expected_maximum(self) -> Tensor:
        """Compute the expected maximum if each edge is present with its weight as probability.

        This is linear in each weight, so the gradient is the exact effect of flipping one edge.
        """
        # Zeros cannot change a non-negative maximum, and are most of a bag of words.
        skips_zeros = not (self.source.requires_grad or self.initial.any()) and bool(
            (self.source >= 0).all()
        )
        mask = self.source != 0 if skips_zeros else torch.ones_like(self.source, dtype=torch.bool)
        coordinates = mask.nonzero(as_tuple=True)
        values = self.source[coordinates]
        weight_coordinates = tuple(
            coordinate % size
            for coordinate, size in zip(coordinates, self.weights.shape, strict=True)
        )
        positions = torch.zeros_like(coordinates[0])
        for dim, size in enumerate(self.initial.shape):
            coordinate = self.index[coordinates] if dim == self.dim else coordinates[dim]
            positions = positions * size + coordinate
        initial = self.initial.flatten()
        if self.include_self:
            values = values.maximum(initial[positions])
        order = values.argsort(descending=True, stable=True)
        positions, segment_order = positions[order].sort(stable=True)
        order = order[segment_order]
        weights = self.weights[weight_coordinates][order]
        probabilities = _compute_first_edge_probabilities(weights, positions)
        remainders = torch.ones_like(initial).index_add(0, positions, probabilities, alpha=-1)
        result = remainders * initial.where(initial.isfinite(), 0)
        result = result.index_add(0, positions, probabilities * values[order]).view_as(self.initial)
        return result.where(self.initial.isfinite() | (self.degrees != 0), self.initial)


def _compute_first_edge_probabilities(weights: Tensor, segments: Tensor) -> Tensor:
    """Compute wᵢ · Π (1 − wⱼ) over the preceding edges j of each edge's segment.

    The logarithm is unstable near 0, so such factors are multiplied separately. With three or more
    of them, the product and its first two derivatives are taken as 0.

    Args:
        weights: The edge weights w, [num_edges].
        segments: Each edge's segment, [num_edges], in ascending order.
    """
    counts = segments.unique_consecutive(return_counts=True)[1]
    starts = (counts.cumsum(0) - counts).repeat_interleave(counts)

    def sum_preceding_values(values: Tensor) -> Tensor:
        sums = values.cumsum(0) - values
        return sums - sums[starts]

    factors = 1 - weights.double()
    is_zero = factors <= MIN_LOGARITHM_ARGUMENT
    zero_factors = factors.where(is_zero, 0)
    zero_count = sum_preceding_values(is_zero.long())
    zero_sum = sum_preceding_values(zero_factors)
    pair_product = (zero_sum.square() - sum_preceding_values(zero_factors.square())) / 2
    zero_product = (
        (zero_count == 0) + (zero_count == 1) * zero_sum + (zero_count == 2) * pair_product
    )
    product = zero_product * sum_preceding_values(factors.where(~is_zero, 1).log()).exp()
    return weights * product.to(weights.dtype)
