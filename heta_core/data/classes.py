"""Class numbering that preserves the source's class indices, so that exported labels match."""

import numpy as np

from heta_core.errors import DataError

MAX_CLASSES = 10_000


def get_class_range(labels: np.ndarray) -> range:
    """Return the class indices from 0 to the largest label, including unused ones.

    Args:
        labels: Class index of each target node, shape [num_nodes]; negative if unlabeled.

    Returns:
        The range of class indices.

    Raises:
        DataError: If a label is `MAX_CLASSES` or larger.
    """
    if labels.max() >= MAX_CLASSES:
        raise DataError(f"Class indices must be below {MAX_CLASSES:,}, got {labels.max():,}.")
    return range(labels.max() + 1)
