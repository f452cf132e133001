"""Reader for the single .npz file of Nettack, DeepRobust and the gnn-benchmark datasets."""

import io
import zipfile
from contextlib import suppress

import numpy as np
from scipy import sparse

from heta_core.data.formats.array_files import ArrayFileReader
from heta_core.data.formats.arrays import check_sparse_matrix, find_matrix_edges, parse_split_part
from heta_core.data.formats.builder import SourceBuilder
from heta_core.data.input_file import InputFile
from heta_core.data.plan.model import ColumnPlan, ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError
from heta_core.graph import Relation

CSR_PARTS = ("data", "indices", "indptr", "shape")


def is_nettack_file(file: InputFile) -> bool:
    """Check whether an .npz file has the arrays of a sparse adjacency matrix.

    Args:
        file: The file.

    Returns:
        Whether it has `adj_indptr` or `adj_matrix.indptr`.
    """
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(file.read_bytes())) as archive:
        return not {"adj_indptr.npy", "adj_matrix.indptr.npy"}.isdisjoint(archive.namelist())
    return False


def _pop_matrix(arrays: dict[str, np.ndarray], name: str) -> Matrix | None:
    """Remove and return a matrix, which is dense or is stored as the four parts of a CSR matrix."""
    for prefix in (f"{name}_", f"{name}_matrix."):
        if f"{prefix}indptr" not in arrays:
            continue
        try:
            *parts, shape = (arrays.pop(prefix + part) for part in CSR_PARTS)
            matrix = sparse.csr_array(tuple(parts), shape=tuple(shape))
        except (KeyError, ValueError, TypeError) as error:
            raise DataError(f"The arrays {prefix}* are not a CSR matrix: {error}.") from error
        return check_sparse_matrix(name, matrix)
    return arrays.pop(name if name in arrays else f"{name}_matrix", None)


def read_nettack(request: ReadRequest, file: InputFile) -> DataSource:
    """Read `adj_*`, `attr_*` and `labels` as a graph with one node type and one relation.

    Args:
        request: The graph's default name.
        file: A file that `is_nettack_file` accepts.

    Returns:
        The source.

    Raises:
        DataError: If the file is malformed or too large, or the shapes do not match.
    """
    builder = SourceBuilder(request.name, ImportPlan(format="Nettack's npz file"))
    arrays, object_names = ArrayFileReader().read_plain_arrays(builder.use_file(file))
    adjacency = _pop_matrix(arrays, "adj")
    if adjacency is None:
        raise DataError(f"{file.path} has no numeric adjacency matrix.")
    nodes = builder.add_node_type("node", adjacency.shape[0])
    relation = Relation("node-node", "node", "node")
    builder.add_weighted_edges("adj", relation, *find_matrix_edges("adj", adjacency))
    # Every loader of these files symmetrizes the matrix.
    builder.plan.tables["adj"].directed = False
    if (features := _pop_matrix(arrays, "attr")) is not None:
        nodes.add_features("attr", features)
    if (labels := _pop_matrix(arrays, "labels")) is not None:
        nodes.add_labels("labels", labels)
    for key, values in arrays.items():
        if part := parse_split_part(key):
            nodes.add_split_part(key, part, values)
        elif key == "node_names" and values.shape == (nodes.count,):
            nodes.add_column(key, values.astype(str), ColumnPlan(role="name"))
        else:
            nodes.add_unused(key, "only adj, attr, labels and a split are read", values)
    for key in object_names:
        nodes.add_unused(key, "it is an object array, which is a pickle")
    return builder.build_source()
