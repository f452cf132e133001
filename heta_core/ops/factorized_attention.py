"""Exact GAT attention on a weighted symmetric metapath, without enumerating its node pairs.

With U[i, s] the weight from target node i to middle node s, the pair (i, j) has weight
min(1, Σₛ U[i, s] · U[j, s]). Without the clamp, the sum over pairs factorizes into a sum over
middle nodes. As in `grouped_attention`, the senders on LeakyReLU's negative (low) branch are a
prefix of a middle node's neighbors sorted by logit, so a receiver reads two prefix sums per middle
node. The excess of the few clamped pairs is then subtracted. The cost scales with the entries of
U, and an entry of weight 0 has its exact gradient. The pair (i, i) always has weight 1, so the
output is continuous as the weight of a node's last edge approaches 0.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.ops.attention import (
    compute_additive_logits,
    compute_clamped_exp,
    compute_safe_reciprocal,
)
from heta_core.ops.kernels import broadcast_to_entries, gather_last_dim, spmm, sum_rows
from heta_core.ops.pattern import Pattern
from heta_core.ops.weighted_metapaths import MetapathFactor


def compute_factorized_attention(
    factor: MetapathFactor,
    receiver_logits: Tensor,
    sender_logits: Tensor,
    values: Tensor,
    negative_slope: float,
) -> Tensor:
    """Aggregate values with GAT attention over the weighted metapath graph min(1, U Uᵀ).

    Args:
        factor: U, with one row per target node.
        receiver_logits: GAT's term aᵢ, shape [num_heads, num_nodes].
        sender_logits: GAT's term bⱼ, shape [num_heads, num_nodes].
        values: Shape [num_heads, num_nodes, channels].
        negative_slope: The slope of LeakyReLU below 0.

    Returns:
        The attention-weighted sums, with the shape of `values`.
    """
    pattern = factor.pattern
    weights = factor.weights
    # An extra column of ones accumulates the softmax denominator.
    augmented_values = functional.pad(values, (0, 1), value=1)
    entry_logits = broadcast_to_entries(pattern, sender_logits)
    is_present = weights > 0
    max_sender_logit = gather_last_dim(
        _compute_segment_max(entry_logits, is_present, pattern.col_int64, pattern.num_cols),
        pattern.col_int64,
    )
    max_pair_logit = broadcast_to_entries(pattern, receiver_logits) + max_sender_logit
    row_max = _compute_segment_max(
        functional.leaky_relu(max_pair_logit, negative_slope),
        is_present,
        pattern.row,
        pattern.num_rows,
    )
    self_scores = functional.leaky_relu(receiver_logits + sender_logits, negative_slope)
    self_sums = sum_rows(pattern, weights.square())
    row_max = torch.where(self_sums > 0, row_max, self_scores.detach())

    # Below, the first dimension is the low branch of each head, then the high branch of each.
    shifted_logits = torch.cat(
        [negative_slope * (entry_logits - max_sender_logit), entry_logits - max_sender_logit]
    )
    sender_factors = compute_clamped_exp(shifted_logits) * weights
    branch_logits = torch.cat([negative_slope * max_pair_logit, max_pair_logit])
    receiver_factors = branch_logits - broadcast_to_entries(pattern, row_max).repeat(2, 1)
    segments = _get_segment_layout(factor, receiver_logits, sender_logits)
    prefix_sums = segments.compute_prefix_sums(sender_factors, augmented_values)
    receiver_factors = compute_clamped_exp(receiver_factors) * segments.nonempty_mask * weights
    branch_sums = spmm(segments.read_pattern, receiver_factors.flatten(), prefix_sums)
    total = branch_sums.view(2, *augmented_values.shape).sum(0)

    pairs, excess = factor.excess_weights
    scores = compute_additive_logits(pairs, receiver_logits, sender_logits, negative_slope)
    scores = scores - broadcast_to_entries(pairs, row_max)
    total = total - spmm(pairs, excess * compute_clamped_exp(scores), augmented_values)
    missing_self_weight = torch.where(self_sums > 1, 0, 1 - self_sums)
    self_factor = missing_self_weight * compute_clamped_exp(self_scores - row_max)
    total = total + self_factor[..., None] * augmented_values
    return total[..., :-1] * compute_safe_reciprocal(total[..., -1:])


def _get_segment_layout(
    factor: MetapathFactor, receiver_logits: Tensor, sender_logits: Tensor
) -> SegmentedPrefixSums:
    """Build the `SegmentedPrefixSums` layout, or reuse the last if the logits are unchanged.

    Between an attack's samples, only the edge weights change.
    """
    scores = torch.stack([receiver_logits, sender_logits]).detach()
    cached_layout = factor.shared_cache.get("shelves")
    if cached_layout is None or not torch.equal(cached_layout[0], scores):
        cached_layout = factor.shared_cache["shelves"] = (
            scores,
            SegmentedPrefixSums.from_logits(factor.pattern, receiver_logits, sender_logits),
        )
    return cached_layout[1]


@torch.no_grad()
def _compute_segment_max(
    scores: Tensor, mask: Tensor, segment_index: Tensor, num_segments: int
) -> Tensor:
    """Compute each segment's maximum score over the entries in `mask`; 0 if there is none."""
    maxima = scores.new_full((len(scores), num_segments), -torch.inf)
    scores = scores.masked_fill(~mask, -torch.inf)
    return maxima.scatter_reduce_(1, segment_index.expand_as(scores), scores, "amax").nan_to_num(
        neginf=0
    )


@dataclass(frozen=True)
class SegmentedPrefixSums:
    """The layout of a prefix-sum table with one segment per middle node (metapath midpoint).

    A segment lists the middle node's neighbors in order of their sender logit. Segments are padded
    to a power of two, and those of equal length are contiguous. Each has its own cumulative sum,
    because a single sum over all segments would lose the short ones to rounding error. A branch is
    the low or high side of LeakyReLU in one head, so num_branches = 2 · num_heads.

    Attributes:
        length_counts: Pairs of a padded length and the number of segments with that length.
        write_pattern: Table rows × (head, node): the node whose value each table row holds.
        write_order: For each entry of `write_pattern`, its flat index in
            [num_branches, num_entries].
        read_pattern: (branch, node) × table rows: for each entry of U, the row of the last sender
            on that branch.
        nonempty_mask: Whether that branch has any sender, shape [num_branches, num_entries].
    """

    length_counts: list[tuple[int, int]]
    write_pattern: Pattern
    write_order: Tensor
    read_pattern: Pattern
    nonempty_mask: Tensor

    @classmethod
    @torch.no_grad()
    def from_logits(
        cls, pattern: Pattern, receiver_logits: Tensor, sender_logits: Tensor
    ) -> SegmentedPrefixSums:
        """Sort each segment by sender logit, and find where LeakyReLU changes branch per receiver.

        Args:
            pattern: The pattern of U, shape [num_nodes, num_middle_nodes].
            receiver_logits: Shape [num_heads, num_nodes].
            sender_logits: Shape [num_heads, num_nodes].

        Returns:
            The layout, which is valid for any edge weights.
        """
        num_heads, num_nodes = sender_logits.shape
        middle_index = pattern.col_int64
        middle_degrees = torch.bincount(middle_index, minlength=pattern.num_cols)
        padded_lengths, length_order = (
            (2 ** middle_degrees.clamp(min=1).log2().ceil()).round().long().sort()
        )
        starts = torch.empty_like(padded_lengths).scatter_(
            0, length_order, padded_lengths.cumsum(0) - padded_lengths
        )
        unique_lengths, segment_counts = padded_lengths.unique_consecutive(return_counts=True)

        sorted_logits, order = sender_logits.sort(dim=1, stable=True)
        rank = broadcast_to_entries(pattern, order.argsort(1))
        split_index = broadcast_to_entries(
            pattern, torch.searchsorted(sorted_logits, -receiver_logits.contiguous(), right=True)
        )
        keys, entries = (middle_index * num_nodes + rank).sort(1)
        segment_offsets = (middle_degrees.cumsum(0) - middle_degrees)[middle_index]
        segment_sizes = middle_degrees[middle_index]
        index_in_segment = torch.empty_like(entries).scatter_(
            1,
            entries,
            torch.arange(len(middle_index), device=middle_index.device).expand_as(entries),
        )
        index_in_segment = index_in_segment - segment_offsets
        num_low = torch.searchsorted(keys, middle_index * num_nodes + split_index) - segment_offsets

        branches = torch.arange(2 * num_heads, device=middle_index.device)[:, None]
        num_rows = 2 * num_heads * int(padded_lengths.sum())
        write_rows = (
            starts[middle_index]
            + torch.cat([index_in_segment, segment_sizes - 1 - index_in_segment])
        ) * len(branches) + branches
        num_senders = torch.cat([num_low, segment_sizes - num_low])
        read_rows = (starts[middle_index] + (num_senders - 1).clamp(min=0)) * len(
            branches
        ) + branches
        source_index = write_rows.new_full((num_rows,), -1)
        source_index.scatter_(
            0, write_rows.flatten(), torch.arange(write_rows.numel(), device=middle_index.device)
        )
        is_used = source_index >= 0
        order = source_index[is_used]
        write_columns = (pattern.row + branches % num_heads * num_nodes).flatten()[order]
        write_pattern = Pattern(
            functional.pad(is_used.cumsum(0), (1, 0)), write_columns, num_heads * num_nodes
        )
        read_pattern = Pattern(
            pattern.tile_diagonal(2 * num_heads).offsets, read_rows.flatten(), num_rows
        )
        length_counts = list(zip(unique_lengths.tolist(), segment_counts.tolist(), strict=True))
        return cls(length_counts, write_pattern, order, read_pattern, num_senders > 0)

    def compute_prefix_sums(self, factors: Tensor, values: Tensor) -> Tensor:
        """Compute the cumulative sum of factor · value within each segment.

        Args:
            factors: One per branch and entry of U, shape [num_branches, num_entries].
            values: Shape [num_heads, num_nodes, channels].

        Returns:
            Shape [num_table_rows, channels].
        """
        num_branches = len(factors)
        channels = values.shape[-1]
        table = spmm(
            self.write_pattern,
            gather_last_dim(factors.flatten(), self.write_order),
            values.flatten(0, 1),
        )
        groups = table.split(
            [length * count * num_branches for length, count in self.length_counts]
        )
        return torch.cat(
            [
                group.view(count, length, num_branches * channels).cumsum(1).view(-1, channels)
                for group, (length, count) in zip(groups, self.length_counts, strict=True)
            ]
        )
