"""Conversion of a user's training, validation or test set to node indices."""

from typing import Any

import numpy as np

from heta_core.errors import DataError


def convert_to_node_indices(nodes: Any, part: str, node_count: int) -> np.ndarray:
    """Convert indices or a boolean mask to an array of distinct indices.

    Args:
        nodes: A sequence, a set, an array or a tensor on any device.
        part: The parameter's name, for error messages.
        node_count: The number of target nodes.

    Returns:
        The indices, [num_selected_nodes]. Their range is not checked.

    Raises:
        DataError: If `nodes` is not one-dimensional, is a mask of another length, is neither
            integer nor boolean, or repeats an index.
    """
    if isinstance(nodes, set | frozenset):
        nodes = list(nodes)
    values = nodes.tolist() if hasattr(nodes, "tolist") else nodes
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{part} must be one-dimensional, but has nested sequences.") from None
    if array.ndim != 1:
        raise DataError(
            f"{part} must be a one-dimensional sequence of node indices or a boolean mask, got "
            f"{type(nodes).__name__} of shape {array.shape}."
        )
    if array.dtype == bool:
        if len(array) != node_count:
            raise DataError(
                f"The mask {part} must have {node_count} values, one per target node, but has "
                f"{len(array)}."
            )
        return np.flatnonzero(array)
    if len(array) and array.dtype.kind != "i":
        raise DataError(f"{part} must contain integers or booleans, got dtype {array.dtype}.")
    indices, counts = np.unique(array.astype(np.int64), return_counts=True)
    if (counts > 1).any():
        raise DataError(
            f"{part} contains the index {indices[counts.argmax()]} {counts.max()} times. A mask "
            "must have a boolean dtype."
        )
    return indices
