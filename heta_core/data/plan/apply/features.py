"""Encoding of number, category, list, text and vector columns as a sparse feature matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from heta_core.data.imputation import impute_column_means
from heta_core.data.plan.apply.context import ApplyContext
from heta_core.data.plan.apply.node_columns import NodeColumn, NodeGroup
from heta_core.data.plan.model import FEATURE_ROLES
from heta_core.data.tables.cell_values import (
    drop_missing_numbers,
    parse_dates,
    parse_numbers,
    parse_plain_numbers,
    parse_vector,
    split_list_cells,
)
from heta_core.graph import NodeSet

MAX_VOCABULARY_SIZE = 5_000
FLOAT32_MAX = float(np.finfo(np.float32).max)

type SparseMatrix = sparse.csr_array | sparse.csc_array


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """The features that one column gives.

    Attributes:
        column: The column.
        matrix: The features, shape [num_nodes, num_features].
        names: The name of each feature.
    """

    column: NodeColumn
    matrix: SparseMatrix
    names: list[str]


def is_column_empty(column: NodeColumn) -> bool:
    """Return whether no node has a value in a column.

    Args:
        column: The column or matrix.

    Returns:
        True if every cell is empty, or the matrix has no columns.
    """
    if column.is_matrix:
        return column.table.matrices[column.name].shape[1] == 0
    cells = column.cells
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.array[0] == "" and not (cells.array != "").any()
    return bool(cells.isna().all())


def _encode_items(context: ApplyContext, column: NodeColumn) -> FeatureBlock:
    """Encode a category, list or text column as binary indicators of its most frequent values."""
    cells = column.text.str.lower()
    role = column.encoding.role
    if role == "category":
        items = cells[cells != ""]
    elif role == "list":
        items = split_list_cells(cells, context.plan.separator)
    else:
        items = cells.astype(object).str.findall(r"\w{2,}").explode().dropna()
    item_indices, names = pd.factorize(items, sort=True)
    entries = np.ones(len(items), dtype=bool), (items.index, item_indices)
    matrix = sparse.csr_array(entries, shape=(len(cells), len(names)))
    counts = matrix.sum(axis=0)
    min_count = 1 if role == "category" else context.plan.min_count
    kept_count = min(MAX_VOCABULARY_SIZE, (counts >= min_count).sum())
    kept_indices = np.sort(np.argsort(-counts, kind="stable")[:kept_count])
    if kept_count < len(names) or not kept_count:
        outcome = "" if kept_count else ", so it gives no feature"
        context.notes.append(
            f"{column.table.name}: {column.name!r} is read as {role}, and {kept_count:,} of its "
            f"{len(names):,} values are common enough to keep{outcome}."
        )
    prefix = f"{column.name}: " if role == "category" else ""
    return FeatureBlock(
        column, matrix[:, kept_indices], [prefix + name for name in names[kept_indices]]
    )


def _parse_number_column(column: NodeColumn) -> np.ndarray:
    """Parse numbers or dates to shape [num_nodes], with NaN for missing cells."""
    encoding = column.encoding
    if column.cells.dtype.kind in "iufb":
        return column.cells.to_numpy(float, na_value=np.nan)
    decimal = encoding.decimal or "."
    if (values := parse_plain_numbers(column.text, decimal)) is not None:
        return values
    cells = drop_missing_numbers(column.text)
    try:
        numbers = (
            parse_dates(cells, encoding.date_format)
            if encoding.date_format
            else parse_numbers(cells, decimal)
        )
    except ValueError as error:
        raise column.make_error(0, f"{column.name!r} cannot be parsed: {error}.") from None
    if numbers.isna().any():
        node_index = numbers.isna().idxmax()
        raise column.make_error(
            node_index,
            f"{cells[node_index][:40]!r} in {column.name!r} is not a number like the others. "
            "Correct it, or read the column as a category.",
        )
    return numbers.reindex(column.cells.index).to_numpy()


def _parse_vector_column(column: NodeColumn) -> np.ndarray:
    """Parse vector cells to shape [num_nodes, length]. An empty cell becomes a row of NaN."""
    values = np.zeros((column.node_count, 0))
    for node_index, cell in enumerate(column.cells):
        try:
            vector = parse_vector(cell)
        except ValueError, TypeError:
            vector = None
        if vector is not None and len(vector) and not values.size:
            values = np.full((column.node_count, len(vector)), np.nan)
        if vector is None or len(vector) not in (0, values.shape[1]):
            raise column.make_error(
                node_index,
                f"the vector column {column.name!r} must contain the same number of numeric "
                "values in every row. Correct it, or read it as a list.",
            )
        if len(vector):
            values[node_index] = vector
    return values


def _align_matrix(column: NodeColumn) -> np.ndarray | sparse.csr_array:
    """Return a table's matrix in node order. A node without a row gets NaN, or 0 if sparse."""
    selection, name = column.parts[0]
    matrix = selection.table.matrices[name]
    row_indices = np.full(column.node_count, matrix.shape[0])
    row_indices[selection.node_indices] = selection.row_indices
    if np.array_equal(row_indices, np.arange(matrix.shape[0])):
        return matrix
    if isinstance(matrix, np.ndarray):
        return np.vstack([matrix, np.full(matrix.shape[1], np.nan)])[row_indices]
    return sparse.vstack([matrix, sparse.csr_array((1, matrix.shape[1]))], "csr")[row_indices]


def _convert_dense_values(
    context: ApplyContext, column: NodeColumn, values: np.ndarray
) -> SparseMatrix:
    """Check that `values` fit in float32, impute NaN with column means, and make them sparse."""
    if (overflows := ((values > FLOAT32_MAX) | (values < -FLOAT32_MAX)).any(axis=1)).any():
        raise column.make_error(
            int(overflows.argmax()), f"{column.name!r} is infinite, or too large."
        )
    values, missing_count = impute_column_means(values)
    if missing_count:
        context.notes.append(
            f"{column.table.name}: {missing_count:,} empty cells of {column.name!r} hold its mean."
        )
    values = values.astype(np.float32, copy=False)
    return sparse.csc_array(values) if values.shape[1] == 1 else sparse.csr_array(values)


def _encode_column(context: ApplyContext, column: NodeColumn) -> FeatureBlock:
    role = column.encoding.role
    if column.is_matrix:
        values = _align_matrix(column)
    elif role == "vector":
        values = _parse_vector_column(column)
    elif role == "number":
        numbers = _parse_number_column(column)[:, None]
        return FeatureBlock(column, _convert_dense_values(context, column, numbers), [column.name])
    else:
        return _encode_items(context, column)
    if isinstance(values, np.ndarray):
        values = _convert_dense_values(context, column, values)
    names = [f"{column.name} {index}" for index in range(values.shape[1])]
    return FeatureBlock(column, values, names)


def encode_features(context: ApplyContext, group: NodeGroup) -> list[FeatureBlock]:
    """Encode the feature columns of one node type, except those that are empty for all its nodes.

    Args:
        context: The plan, and the notes so far.
        group: The nodes.

    Returns:
        The features of each column.

    Raises:
        DataError: If a number or vector column has an invalid cell.
    """
    return [
        _encode_column(context, column)
        for column in group.list_columns(*FEATURE_ROLES)
        if column.encoding.role in FEATURE_ROLES and not is_column_empty(column)
    ]


def _read_node_names(context: ApplyContext, group: NodeGroup) -> tuple[str, ...]:
    column = group.find_column("name")
    if not (context.plan.name_nodes_by_id and group.has_named_ids):
        return tuple(column.text.tolist()) if column else ()
    ids = pd.Series(group.ids)
    # A numeric id is displayed with its type, as "paper 12".
    names = ids.mask(ids.str.isdecimal(), f"{group.node_type} " + ids)
    return tuple((column.text.mask(column.text == "", names) if column else names).tolist())


def build_node_set(context: ApplyContext, group: NodeGroup, blocks: list[FeatureBlock]) -> NodeSet:
    """Assemble the names and features of one node type.

    Args:
        context: The plan.
        group: The nodes.
        blocks: The result of `encode_features`.

    Returns:
        The node set. The features of a single matrix have no names.
    """
    names = _read_node_names(context, group)
    blocks = [block for block in blocks if block.names]
    if not blocks:
        return NodeSet(len(group.ids), None, names)
    if len(blocks) == 1:
        features = blocks[0].matrix
    else:
        features = sparse.hstack([block.matrix.tocsc() for block in blocks], "csc", np.float32)
    feature_names = tuple(name for block in blocks for name in block.names)
    is_unnamed = len(blocks) == 1 and blocks[0].column.is_matrix
    return NodeSet(len(group.ids), features, names, () if is_unnamed else feature_names)


def aggregate_linked_features(nodes: NodeSet, rows: NodeSet, pairs: np.ndarray) -> NodeSet:
    """Give linked nodes the features of the rows that name them: OR if binary, else the mean.

    Args:
        nodes: The featureless linked nodes.
        rows: The nodes of the wide table's rows.
        pairs: The row and the linked node of each edge, shape [2, num_edges].

    Returns:
        `nodes` with the aggregated features, or unchanged if `rows` has none.
    """
    if (features := rows.features) is None:
        return nodes
    adjacency = sparse.csr_array(
        (np.ones(pairs.shape[1]), tuple(pairs)), shape=(rows.count, nodes.count)
    )
    degrees = np.maximum(adjacency.sum(axis=0), 1)
    means = sparse.csr_array(adjacency.T @ features / degrees[:, None])
    is_numeric = np.bincount(features.indices[features.data != 1], minlength=features.shape[1]) > 0
    means.data[~is_numeric[means.indices]] = 1
    return NodeSet(nodes.count, means, nodes.names, rows.feature_names)
