"""Exact GAT attention over nearly dense neighborhoods, without enumerating the node pairs.

exp(LeakyReLU(aᵢ + bⱼ)) is exp(aᵢ)·exp(bⱼ) where bⱼ > −aᵢ (the high branch), and
exp(s·aᵢ)·exp(s·bⱼ) elsewhere (the low branch). With the senders sorted by b, each receiver
therefore needs two partial sums, split at one index. Sums over complete chunks of senders are a
dense product, shared by all receivers with the same neighborhood. Only the chunk that contains a
receiver's split index is summed pair by pair.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.ops.kernels import spmm
from heta_core.ops.pattern import Pattern

MAX_LOGIT_RANGE = 40.0
# Up to this many chunks, a product with a triangular matrix is faster than cumsum.
MAX_MATMUL_CHUNKS = 512


def is_logit_range_safe(sender_logits: Tensor) -> bool:
    """Check that `compute_grouped_attention` does not underflow in float32.

    It needs exp(bⱼ − max b) for every sender, which unbounded features can make too small.

    Args:
        sender_logits: b, shape [num_heads, num_nodes].

    Returns:
        Whether max b − min b is below `MAX_LOGIT_RANGE` in every head.
    """
    return bool((sender_logits.amax(1) - sender_logits.amin(1)).max() < MAX_LOGIT_RANGE)


def _compute_exclusive_sums(sums: Tensor) -> Tensor:
    """Compute exclusive prefix sums for LeakyReLU's negative branch, suffix sums for its positive.

    `sums` and the result have shape [2, num_chunks, channels].
    """
    num_chunks = sums.shape[1]
    if num_chunks <= MAX_MATMUL_CHUNKS:
        lower_triangle = sums.new_ones(num_chunks, num_chunks).tril(-1)
        return torch.stack([lower_triangle, lower_triangle.T]) @ sums
    low, high = functional.pad(torch.stack([sums[0], sums[1].flip(0)]), (0, 0, 1, -1)).cumsum(1)
    return torch.stack([low, high.flip(0)])


def compute_grouped_attention(
    membership: Tensor,
    group_index: Tensor,
    receiver_logits: Tensor,
    sender_logits: Tensor,
    values: Tensor,
    negative_slope: float,
) -> Tensor:
    """Aggregate values with GAT attention, where groups of receivers share a neighborhood.

    Args:
        membership: Shape [num_nodes, num_groups]. Node i attends to node j if
            `membership[j, group_index[i]]` is 1.
        group_index: Each receiver's group, shape [num_nodes].
        receiver_logits: a, shape [num_heads, num_nodes].
        sender_logits: b, shape [num_heads, num_nodes]. See `is_logit_range_safe`.
        values: Shape [num_heads, num_nodes, channels].
        negative_slope: s, the slope of LeakyReLU below 0.

    Returns:
        The attention-weighted sums, with the shape of `values`; 0 for a node without neighbors.
    """
    num_heads, num_nodes, channels = values.shape
    num_groups = membership.shape[1]
    chunk_size = round(2.5 * math.sqrt(num_groups)) + 2
    num_chunks = num_nodes // chunk_size + 1
    padding = num_chunks * chunk_size - num_nodes
    membership = membership.to(values)

    sorted_logits, order = sender_logits.sort(dim=1, stable=True)
    max_logit = sorted_logits[:, -1:].detach()
    # An extra column of ones accumulates the softmax denominator.
    augmented_values = functional.pad(
        values.gather(1, order[..., None].expand_as(values)), (0, 1), value=1
    )
    factors = torch.stack(
        [negative_slope * (sorted_logits - max_logit), sorted_logits - max_logit], -1
    ).exp()
    # [num_heads, num_senders, 2 (low and high branch), channels + 1]
    terms = functional.pad(
        factors[..., None] * augmented_values[:, :, None], (0, 0, 0, 0, 0, padding)
    )
    order = functional.pad(order, (0, padding))
    split_index = torch.searchsorted(
        sorted_logits.detach(), -receiver_logits.detach().contiguous(), right=True
    )
    chunk = split_index // chunk_size

    full_chunk_sums = []
    # Loop over heads, so that the sorted membership is small enough for the allocator to reuse.
    for senders, summands, sum_index in zip(
        order, terms, chunk * num_groups + group_index, strict=True
    ):
        members = membership.index_select(0, senders).view(num_chunks, chunk_size, num_groups)
        sums = (members.mT @ summands.view(num_chunks, chunk_size, -1)).view(
            num_chunks, num_groups, 2, -1
        )
        cumulative_sums = _compute_exclusive_sums(sums.permute(2, 0, 1, 3).flatten(2))
        full_chunk_sums.append(cumulative_sums.view(2, -1, channels + 1).index_select(1, sum_index))
    low, high = torch.stack(full_chunk_sums).unbind(1)

    chunk_offsets = torch.arange(chunk_size, device=values.device)
    boundary_chunk = chunk + num_chunks * torch.arange(num_heads, device=values.device)[:, None]
    senders = (
        order.view(-1, chunk_size)
        .index_select(0, boundary_chunk.flatten())
        .view(num_heads, num_nodes, chunk_size)
    )
    neighbor_mask = membership.take(senders * num_groups + group_index[:, None])
    low_mask = neighbor_mask * (chunk_offsets < (split_index % chunk_size)[..., None])
    offsets = torch.arange(num_heads * num_nodes + 1, device=values.device) * chunk_size
    columns = (boundary_chunk * chunk_size).int()[..., None] + chunk_offsets.int()
    boundary = Pattern(offsets, columns.flatten(), num_heads * num_chunks * chunk_size)
    low_terms, high_terms = terms.flatten(0, 1).unbind(1)
    low = low + spmm(boundary, low_mask.flatten(), low_terms).view_as(low)
    high = high + spmm(boundary, (neighbor_mask - low_mask).flatten(), high_terms).view_as(high)

    # Dividing both sums by exp(a + max b) leaves this factor on the low one. Where a + max b < 0
    # the high sum is empty and any factor cancels.
    low_scale = ((negative_slope - 1) * (receiver_logits + max_logit).clamp(min=0)).exp()[..., None]
    total = high + low_scale * low
    denominator = total[..., -1:]
    return total[..., :-1] / torch.where(denominator > 0, denominator, 1)
