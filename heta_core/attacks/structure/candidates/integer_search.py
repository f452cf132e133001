"""Set operations on integer tensors, in steps that are short enough to be cancelled."""

import torch
from torch import Tensor

from heta_core.progress import send_heartbeat

# One CPU thread sorts this many integers in about 0.3 s.
MAX_SORT_SIZE = 4_000_000
NUM_PIVOT_SAMPLES = 1000


def compute_sorted_unique(values: Tensor) -> Tensor:
    """Compute `values.unique()`, and partition a large input around pivots first.

    Args:
        values: Integers, shape [num_values].

    Returns:
        The distinct values in ascending order.
    """
    send_heartbeat()
    if len(values) <= MAX_SORT_SIZE:
        unique_values: Tensor = values.unique()
        return unique_values
    pivot = values[:: len(values) // NUM_PIVOT_SAMPLES + 1].median()
    lower = compute_sorted_unique(values[values < pivot])
    send_heartbeat()
    return torch.cat([lower, pivot[None], compute_sorted_unique(values[values > pivot])])


def compute_merge_indices(values: Tensor, other_values: Tensor) -> Tensor:
    """Compute the index of each value in the sorted union of two disjoint sorted tensors.

    Args:
        values: Ascending integers, shape [num_values].
        other_values: Ascending integers, none of which is in `values`.

    Returns:
        Indices of shape [num_values].
    """
    send_heartbeat()
    indices = torch.arange(len(values), device=values.device)
    return indices + torch.searchsorted(other_values, values)


def compute_membership_mask(keys: Tensor, sorted_values: Tensor) -> Tensor:
    """Test membership in a sorted tensor by binary search.

    Args:
        keys: The values to look up, of any shape.
        sorted_values: A one-dimensional tensor in ascending order.

    Returns:
        A boolean mask with the shape of `keys`.
    """
    send_heartbeat()
    first_indices = torch.searchsorted(sorted_values, keys)
    send_heartbeat()
    return torch.searchsorted(sorted_values, keys, right=True) > first_indices


def count_previous_occurrences(values: Tensor) -> Tensor:
    """Count how often each element's value occurs before it.

    Args:
        values: Integers, shape [num_values].

    Returns:
        Counts of the same shape. For example, [7, 3, 7, 7] gives [0, 0, 1, 2].
    """
    send_heartbeat()
    sorted_values, order = values.sort(stable=True)
    send_heartbeat()
    counts = torch.arange(len(values), device=values.device) - torch.searchsorted(
        sorted_values, sorted_values
    )
    return torch.empty_like(counts).scatter_(0, order, counts)
