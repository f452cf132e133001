"""Fast stable sorting and partitioning of large tensors."""

import torch
from torch import Tensor

INTEGER_DTYPES = {torch.float32: torch.int32, torch.float64: torch.int64}


def compute_stable_argsort(values: Tensor) -> Tensor:
    """Argsort floats stably, as integer bit patterns, because the CPU radix sort needs them.

    Args:
        values: float32 or float64 values without NaN, shape [num_values].

    Returns:
        The indices that sort `values` in ascending order.
    """
    # Adding zero makes −0 equal to 0.
    bits = (values + 0.0).view(INTEGER_DTYPES[values.dtype])
    return torch.where(bits < 0, bits ^ torch.iinfo(bits.dtype).max, bits).argsort(stable=True)


def partition_indices(mask: Tensor) -> Tensor:
    """Partition the indices of a boolean mask by its value, preserving their order.

    Args:
        mask: Booleans, shape [num_values].

    Returns:
        The indices of the true elements, then those of the false ones, each in ascending order.
    """
    return torch.cat([mask.nonzero(), (~mask).nonzero()]).flatten()
