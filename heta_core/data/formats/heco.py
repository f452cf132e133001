"""Reader for HeCo's directories, which name each node type by a letter: pa.txt, p_feat.npz."""

import re
from collections import defaultdict

import numpy as np

from heta_core.data.formats.array_files import ArrayFileReader, read_delimited_array
from heta_core.data.formats.arrays import SPLIT_PARTS_BY_WORD
from heta_core.data.formats.builder import SourceBuilder
from heta_core.data.formats.directories import find_dataset_files
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.read_options import SplitPart
from heta_core.errors import DataError
from heta_core.graph import Relation

_EDGE_FILE_PATTERN = re.compile(r"[a-z]{2}\.txt")
_METAPATH_FILE_PATTERN = re.compile(r"([a-z])[a-z]+\1\.npz")
_DERIVED_FILE_PATTERN = re.compile(rf"{_METAPATH_FILE_PATTERN.pattern}|nei_\w+\.npy|pos\.npz")


def _find_target_type(files: dict[str, InputFile], counts: dict[str, int], label_count: int) -> str:
    """Return the type at which the metapath files start, or else the one that fits the labels."""
    candidates = {key[0] for key in files if _METAPATH_FILE_PATTERN.fullmatch(key)} & set(counts)
    if len(candidates) != 1:
        candidates = {letter for letter, count in counts.items() if count == label_count}
    if len(candidates) != 1:
        raise DataError(
            f"labels.npy has {label_count:,} rows, which does not identify one node type. "
            f"The node counts are {counts}."
        )
    return candidates.pop()


def _read_edge_list(file: InputFile) -> np.ndarray:
    rows = read_delimited_array(file, np.int64, r"\s+")
    if rows.shape[1] not in (2, 3):
        raise DataError(f"{file.path} must have two node indices a line, got {rows.shape[1]}.")
    return rows.T


def read_heco(request: ReadRequest) -> DataSource | None:
    """Read edge lists such as pa.txt, with labels.npy, *_feat.npz and splits such as train_20.npy.

    Args:
        request: The input files.

    Returns:
        The source, or None if there is no such edge list beside a labels.npy.

    Raises:
        DataError: If a file is malformed or too large, or the shapes do not match.
    """
    if not any(_EDGE_FILE_PATTERN.fullmatch(file.name) for file in request.files.values()):
        return None
    files = find_dataset_files(request, ["labels.npy"], "HeCo's layout")
    builder = SourceBuilder(request.name, ImportPlan(format="HeCo's directory"))
    edge_files = {key: file for key, file in files.items() if _EDGE_FILE_PATTERN.fullmatch(key)}
    if not edge_files:
        return None
    check_text_table_sizes(edge_files.values())
    reader = ArrayFileReader()
    edge_lists = {key: _read_edge_list(builder.use_file(file)) for key, file in edge_files.items()}
    counts: dict[str, int] = {}
    for key, columns in edge_lists.items():
        for letter, indices in zip(key[:2], columns, strict=False):
            counts[letter] = max(counts.get(letter, 0), int(indices.max()) + 1)
    features = {
        key[0]: (file.name, reader.read_matrix(builder.use_file(file)))
        for key, file in files.items()
        if re.fullmatch(r"[a-z]_feat\.np[yz]", key) and key[0] in counts
    }
    counts |= {letter: matrix.shape[0] for letter, (_, matrix) in features.items() if matrix.ndim}
    labels = np.atleast_1d(reader.read_matrix(builder.use_file(files["labels.npy"])))
    target_type = _find_target_type(files, counts, len(labels))
    for letter, count in (counts | {target_type: len(labels)}).items():
        nodes = builder.add_node_type(letter, count)
        if letter in features:
            nodes.add_features(*features[letter])
    builder.node_tables[target_type].add_labels("labels.npy", labels)
    for key, columns in edge_lists.items():
        builder.add_weighted_edges(
            key, Relation(key[:2], key[0], key[1]), columns[:2], columns[2:].ravel()
        )
    splits: dict[str, dict[SplitPart, np.ndarray]] = defaultdict(dict)
    for key, file in files.items():
        if match := re.fullmatch(r"(train|val|test)(_\w+)?\.npy", key):
            indices = reader.read_matrix(builder.use_file(file))
            splits[f"split{match[2] or ''}"][SPLIT_PARTS_BY_WORD[match[1]]] = indices
        elif _DERIVED_FILE_PATTERN.fullmatch(key):
            builder.ignore_file(file, "it is computed from the edge lists")
    builder.add_split_choices(builder.node_tables[target_type], splits)
    return builder.build_source()
