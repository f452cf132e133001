"""Validation and conversion of the label, split and adjacency arrays that several formats share."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from heta_core.data.limits import check_limit
from heta_core.data.read_options import SplitPart
from heta_core.errors import DataError
from heta_core.graph.graph import UNKNOWN_LABEL

SPLIT_PARTS_BY_WORD: dict[str, SplitPart] = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "dev": "val", "test": "test", "testing": "test",
}  # fmt: skip
_INDEX_WORD = r"(?:mask|idx|index|indices|ids?|nids?)"
_SPLIT_NAME_PATTERN = re.compile(rf"(?i){_INDEX_WORD}_?([a-z]+)|([a-z]+?)(?:_?{_INDEX_WORD})?")


def parse_split_part(name: str) -> SplitPart | None:
    """Return the part of the split that an array's name, such as `valid_idx`, refers to.

    Args:
        name: The name of a variable, attribute or file stem.

    Returns:
        "train", "val" or "test", or None for any other name.
    """
    match = _SPLIT_NAME_PATTERN.fullmatch(name)
    return SPLIT_PARTS_BY_WORD.get((match[1] or match[2]).lower()) if match else None


def require_integers(name: str, values: Any) -> np.ndarray:
    """Convert an array of any numeric dtype to int64, if that changes no value.

    Args:
        name: The array's name, for the error message.
        values: The array.

    Returns:
        The values as int64, in the same shape.

    Raises:
        DataError: If a value is not an integer.
    """
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise DataError(f"{name} must contain integers, but has the dtype {values.dtype}.")
    if values.dtype.kind == "f":
        is_invalid = (values != np.trunc(values)) | (np.abs(values) > 2**53)
        if is_invalid.any():
            raise DataError(f"{name} must contain integers, but has {values[is_invalid][0]}.")
    return values.astype(np.int64, copy=False)


def require_node_indices(name: str, values: Any, node_type: str, node_count: int) -> np.ndarray:
    """Convert an array to a flat array of node indices.

    Args:
        name: The array's name, for the error message.
        values: The array.
        node_type: The type of the nodes, for the error message.
        node_count: The number of nodes of that type.

    Returns:
        Int64 indices of shape [values.size].

    Raises:
        DataError: If a value is not an integer in 0..`node_count` − 1.
    """
    indices = require_integers(name, values).ravel()
    if len(invalid := indices[(indices < 0) | (indices >= node_count)]):
        raise DataError(
            f"{name} names a node that does not exist: {node_type} index {invalid[0]}, "
            f"outside 0..{node_count - 1}."
        )
    return indices


def convert_to_class_values(name: str, values: Any) -> np.ndarray:
    """Convert class indices, one-hot rows or class names to one value per row.

    Args:
        name: The array's name, for the error message.
        values: A dense or sparse array of shape [num_rows], [num_rows, 1] or
            [num_rows, num_classes].

    Returns:
        Strings, or int64 with −1 for NaN and for a row of zeros. Shape [num_rows].

    Raises:
        DataError: If a row has several labels, or a number is not an integer.
    """
    if sparse.issparse(values):
        check_limit("array_values", np.prod(values.shape, dtype=float), name)
        values = values.toarray()
    if not values.ndim or not values.size:
        raise DataError(f"{name} must have one label per node, but has shape {values.shape}.")
    values = values.reshape(len(values), -1)
    if values.dtype.kind in "OSU" and values.shape[1] == 1:
        return values[:, 0].astype(str)
    values = require_integers(
        name, np.nan_to_num(values, nan=UNKNOWN_LABEL, posinf=np.inf, neginf=-np.inf)
    )
    if values.shape[1] == 1:
        return values[:, 0]
    if not np.isin(values, (0, 1)).all() or values.sum(1).max() > 1:
        raise DataError(
            f"{name} has {values.shape[1]} columns and is not one-hot: a multi-label task. HeTa "
            "Lab handles one class per node."
        )
    return np.where(values.any(1), values.argmax(1), UNKNOWN_LABEL)


def check_sparse_matrix(name: str, matrix: Any) -> sparse.csr_array:
    """Check the shape and the indices of a sparse matrix from a file, which SciPy trusts.

    Args:
        name: The matrix's name, for the error message.
        matrix: A sparse matrix in any format.

    Returns:
        The matrix in CSR format.

    Raises:
        DataError: If a dimension exceeds the limit on nodes, or an index is out of range.
    """
    check_limit("nodes", max(matrix.shape), f"With shape {matrix.shape}, {name}")
    if matrix.format in ("csr", "csc", "bsr"):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise DataError(f"{name} is not a valid sparse matrix: {error}.") from error
    return sparse.csr_array(matrix)


def find_matrix_edges(name: str, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """List the non-zero entries of a dense or sparse adjacency matrix.

    Args:
        name: The matrix's name, for the error message.
        matrix: Shape [num_sources, num_targets].

    Returns:
        The edge index of shape [2, num_edges], and the weights of shape [num_edges].

    Raises:
        DataError: If the matrix is not two-dimensional and numeric, or contains NaN.
    """
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"{name} must be a numeric matrix, but has shape {matrix.shape} and dtype "
            f"{matrix.dtype}."
        )
    if sparse.issparse(matrix):
        entries = matrix.tocoo()
        is_edge = entries.data != 0
        edge_index, weights = np.stack(entries.coords)[:, is_edge], entries.data[is_edge]
    else:
        edge_index = np.stack(np.nonzero(matrix))
        weights = matrix[tuple(edge_index)]
    if np.isnan(weights).any():
        raise DataError(f"{name} contains NaN, which is neither an edge nor its absence.")
    return edge_index, weights
