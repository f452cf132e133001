"""Reader for the preprocessed directories of MAGNN, which PyG's DBLP and IMDB also download."""

import re

import numpy as np

from heta_core.data.formats.array_files import ArrayFileReader
from heta_core.data.formats.arrays import find_matrix_edges, parse_split_part, require_integers
from heta_core.data.formats.builder import SourceBuilder
from heta_core.data.formats.directories import find_dataset_files
from heta_core.data.formats.node_table import NodeTableBuilder
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError
from heta_core.graph import Relation

ADJACENCY_NAMES = ("adjm.npz", "adjm.npy")
SPLIT_NAME = "train_val_test_idx.npz"
# The files do not name the node types. These are PyG's names, by the published node counts.
TYPE_NAMES_BY_COUNTS = {
    (4057, 14328, 7723, 20): ("author", "paper", "term", "conference"),
    (4278, 2081, 5257): ("movie", "director", "actor"),
}


def _derive_node_types(features: dict[int, tuple[str, Matrix]], node_count: int) -> np.ndarray:
    """Return each node's type from the row counts of the feature files, as PyG's IMDB does."""
    counts = [matrix.shape[0] for _, matrix in features.values() if matrix.ndim]
    if list(features) != list(range(len(counts))) or sum(counts) != node_count:
        raise DataError(
            f"node_types.npy is missing, and the feature files have {sum(counts):,} rows for the "
            f"{node_count:,} nodes of adjM. Add node_types.npy, with the type of each node."
        )
    return np.repeat(np.arange(len(counts)), counts)


def _add_adjacency_blocks(
    builder: SourceBuilder, name: str, adjacency: Matrix, type_indices: np.ndarray
) -> None:
    """Add a relation for each non-empty block of the adjacency matrix of all nodes."""
    type_names = list(builder.node_tables)
    local_indices = np.zeros(len(type_indices), np.int64)
    for type_index, nodes in enumerate(builder.node_tables.values()):
        local_indices[type_indices == type_index] = np.arange(nodes.count)
    edge_index, weights = find_matrix_edges(name, adjacency)
    block_ids = type_indices[edge_index[0]] * len(type_names) + type_indices[edge_index[1]]
    distinct_ids = np.flatnonzero(np.bincount(block_ids))
    check_limit("relations", len(distinct_ids) // 2, name)
    for block_id in distinct_ids:
        head, tail = (type_names[index] for index in divmod(block_id, len(type_names)))
        in_block = block_ids == block_id
        builder.add_weighted_edges(
            f"{name} ({head}-{tail})",
            Relation(f"{head}-{tail}", head, tail),
            local_indices[edge_index[:, in_block]],
            weights[in_block],
        )


def _add_labels(builder: SourceBuilder, name: str, labels: Matrix) -> NodeTableBuilder:
    """Add the labels to the first type with as many nodes, which in MAGNN is type 0."""
    for nodes in builder.node_tables.values():
        if labels.shape[:1] == (nodes.count,):
            nodes.add_labels(name, labels)
            return nodes
    counts = ", ".join(f"{nodes.count:,}" for nodes in builder.node_tables.values())
    raise DataError(
        f"{name} must have one row per node of one type, but has shape {labels.shape}. The types "
        f"have {counts} nodes."
    )


def _ignore_metapath_files(builder: SourceBuilder, files: dict[str, InputFile]) -> None:
    for file in files.values():
        if re.match(r"\d+(-\d+)+", file.name):
            builder.ignore_file(file, "metapath instances are computed from the edges")


def read_magnn(request: ReadRequest) -> DataSource | None:
    """Read adjM.npz, node_types.npy, features_*.npz, labels.npy and train_val_test_idx.npz.

    Args:
        request: The input files.

    Returns:
        The source, or None if there is no adjM.npz.

    Raises:
        DataError: If a file is malformed or too large, or the shapes do not match.
    """
    if not (files := find_dataset_files(request, ADJACENCY_NAMES, "MAGNN's layout")):
        return None
    builder = SourceBuilder(request.name, ImportPlan(format="MAGNN's npz directory"))
    reader = ArrayFileReader()

    def read_file(key: str) -> tuple[str, Matrix]:
        return files[key].name, reader.read_matrix(builder.use_file(files[key]))

    adjacency_name, adjacency = read_file(next(key for key in ADJACENCY_NAMES if key in files))
    if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
        raise DataError(f"{adjacency_name} must be square, but has shape {adjacency.shape}.")
    feature_keys = {
        int(match[1]): key
        for key in files
        if (match := re.fullmatch(r"features_(\d+)\.np[yz]", key))
    }
    features = {type_id: read_file(feature_keys[type_id]) for type_id in sorted(feature_keys)}
    if "node_types.npy" in files:
        node_types = require_integers(*read_file("node_types.npy")).ravel()
    else:
        node_types = _derive_node_types(features, adjacency.shape[0])
    if len(node_types) != adjacency.shape[0]:
        raise DataError(
            f"node_types.npy has {len(node_types):,} values, but {adjacency_name} has "
            f"{adjacency.shape[0]:,} rows."
        )
    type_ids, type_indices, counts = np.unique(node_types, return_inverse=True, return_counts=True)
    check_limit("node_types", len(type_ids), "node_types.npy")
    type_names = TYPE_NAMES_BY_COUNTS.get(tuple(counts), [f"type {index}" for index in type_ids])
    for type_id, type_name, count in zip(type_ids, type_names, counts, strict=True):
        nodes = builder.add_node_type(type_name, int(count))
        if type_id in features:
            nodes.add_features(*features.pop(type_id))
    for type_id, (name, _) in features.items():
        builder.add_unused(name, f"no node has the type {type_id}")
    _add_adjacency_blocks(builder, adjacency_name, adjacency, type_indices)
    label_key = next((key for key in files if re.fullmatch(r"labels?\.np[yz]", key)), None)
    if label_key is None:
        raise DataError(
            f"labels.npy is missing beside {adjacency_name}. HeTa Lab classifies nodes, so it "
            "cannot use a link prediction dataset such as LastFM."
        )
    target_nodes = _add_labels(builder, *read_file(label_key))
    if SPLIT_NAME in files:
        for name, values in reader.read_arrays(builder.use_file(files[SPLIT_NAME])).items():
            if part := parse_split_part(name):
                target_nodes.add_split_part(name, part, values)
            else:
                target_nodes.add_unused(name, "its name is not that of a part of the split")
    _ignore_metapath_files(builder, files)
    return builder.build_source()
