"""Attention logits and softmax over weighted edges."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.ops.kernels import broadcast_to_entries, gather_last_dim, sum_rows
from heta_core.ops.pattern import Pattern

# Only a zero-weight edge can exceed its row's maximum logit. Clamping keeps 0 · exp(·) at 0.
MAX_EXPONENT = 30.0
# A row of unit-weight edges sums to at least 1. Far below that, second derivatives overflow.
MIN_DENOMINATOR = 1e-6


class AttentionLogits(NamedTuple):
    """The attention logits of a set of edges.

    Attributes:
        pattern: The edges. Rows are receivers and columns are senders.
        scores: The logits, shape [num_heads, num_entries].
        edge_weight: Shape [num_entries], or `None` for all ones.
    """

    pattern: Pattern
    scores: Tensor
    edge_weight: Tensor | None = None


def compute_additive_logits(
    pattern: Pattern, receiver_logits: Tensor, sender_logits: Tensor, negative_slope: float
) -> Tensor:
    """Compute GAT's attention logit LeakyReLU(aᵢ + bⱼ) for each edge j → i.

    Args:
        pattern: The edges. Rows are receivers and columns are senders.
        receiver_logits: a, shape [num_heads, num_rows].
        sender_logits: b, shape [num_heads, num_cols].
        negative_slope: The slope of LeakyReLU below 0.

    Returns:
        Shape [num_heads, num_entries].
    """
    scores = gather_last_dim(sender_logits, pattern.col_int64).add_(
        broadcast_to_entries(pattern, receiver_logits)
    )
    return functional.leaky_relu(scores, negative_slope, inplace=True)


def compute_clamped_exp(exponents: Tensor) -> Tensor:
    """Compute the elementwise exponential, with the exponent clamped to prevent overflow.

    Args:
        exponents: A tensor of any shape.

    Returns:
        exp(min(`exponents`, `MAX_EXPONENT`)), elementwise.
    """
    return exponents.clamp(max=MAX_EXPONENT).exp()


def compute_safe_reciprocal(denominator: Tensor) -> Tensor:
    """Invert softmax denominators, with value and gradient 0 for an empty row.

    A softmax is discontinuous at an empty row, so it has no gradient there.

    Args:
        denominator: A tensor of any shape.

    Returns:
        1 / `denominator` where it exceeds `MIN_DENOMINATOR`, and 0 elsewhere.
    """
    is_nonempty = denominator > MIN_DENOMINATOR
    return is_nonempty / torch.where(is_nonempty, denominator, 1)


def compute_edge_softmax(groups: Sequence[AttentionLogits]) -> list[Tensor]:
    """Compute the weighted softmax w·exp(e) / Σ w·exp(e) over each receiver's incoming edges.

    Args:
        groups: Edge sets with the same receivers, which are normalized jointly.

    Returns:
        The attention coefficients of each group, shape [num_heads, num_entries]. They are 0 in
        a row whose weights are all 0.
    """
    row_max = _compute_row_max(groups)
    terms = []
    for pattern, scores, edge_weight in groups:
        shifted = broadcast_to_entries(pattern, -row_max).add_(scores)
        if edge_weight is None:
            terms.append(shifted.exp_())
        else:
            terms.append(edge_weight * compute_clamped_exp(shifted))
    patterns = [group.pattern for group in groups]
    scale = compute_safe_reciprocal(
        torch.stack(list(map(sum_rows, patterns, terms, strict=True))).sum(0)
    )
    return [
        term * broadcast_to_entries(pattern, scale)
        for pattern, term in zip(patterns, terms, strict=True)
    ]


@torch.no_grad()
def _compute_row_max(groups: Sequence[AttentionLogits]) -> Tensor:
    """Compute each row's maximum logit over edges of non-zero weight; 0 if there is none."""
    first_group = groups[0]
    row_max = first_group.scores.new_full(
        (len(first_group.scores), first_group.pattern.num_rows), -torch.inf
    )
    for pattern, scores, edge_weight in groups:
        masked_scores = (
            scores if edge_weight is None else scores.masked_fill(edge_weight == 0, -torch.inf)
        )
        row_max.scatter_reduce_(1, pattern.row.expand_as(scores), masked_scores, "amax")
    return row_max.nan_to_num(neginf=0.0)
