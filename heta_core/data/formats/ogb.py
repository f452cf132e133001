"""Reader for the raw layout of the Open Graph Benchmark, in its CSV and binary variants."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from heta_core.data.formats.array_files import ArrayFileReader, read_delimited_array
from heta_core.data.formats.arrays import SPLIT_PARTS_BY_WORD, require_integers
from heta_core.data.formats.builder import EDGE_ATTRIBUTE_REASON, SourceBuilder
from heta_core.data.formats.directories import find_dataset_files
from heta_core.data.formats.node_table import NodeTableBuilder
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.read_options import SplitPart
from heta_core.errors import DataError
from heta_core.graph import Relation

MARKER_NAMES = ("num-node-dict.csv", "num_nodes_dict.npz", "num-node-list.csv", "node-label.npz")
HOMOGENEOUS_RELATION = Relation("node-node", "node", "node")
# These files repeat what the names and sizes of the others say.
INDEX_FILE_NAMES = (
    "num-edge-list.csv", "num_edges_dict.npz", "triplet-type-list.csv", "nodetype-has-label.csv",
    "nodetype-has-split.csv",
)  # fmt: skip
_SPLIT_PATTERN = re.compile(r"(?:^|/)(split/[^/]+)/(?:([^/]+)/)?(train|valid|val|test)\.csv$")


def _parse_relation(key: str) -> Relation:
    if len(names := key.split("___")) != 3:
        raise DataError(f"An OGB relation must be named head___relation___tail, not {key!r}.")
    return Relation(names[1], names[0], names[2])


def _add_node_type(builder: SourceBuilder, node_type: str, counts: np.ndarray, name: str) -> None:
    """Add a node type from its list of node counts, which has one entry per graph."""
    if counts.size != 1:
        raise DataError(
            f"{name} lists {counts.size:,} graphs. HeTa Lab classifies the nodes of one graph."
        )
    builder.add_node_type(node_type, int(require_integers(name, counts).item()))


def _get_node_table(builder: SourceBuilder, node_type: str, name: object) -> NodeTableBuilder:
    if node_type not in builder.node_tables:
        raise DataError(
            f"{name} is for the node type {node_type!r}, but the types are "
            f"{', '.join(builder.node_tables)}."
        )
    return builder.node_tables[node_type]


def _add_node_array(nodes: NodeTableBuilder, name: str, values: np.ndarray) -> None:
    """Add an array as the features, the labels or an additional attribute, by its name."""
    kind = name.lower().replace("_", "-").removesuffix("-dict")
    if kind == "node-feat":
        nodes.add_features(name, values)
    elif kind == "node-label":
        nodes.add_labels(name, values)
    else:
        nodes.add_unused(name, "OGB does not count it among the features", values)


def _read_node_counts(builder: SourceBuilder, file: InputFile) -> None:
    rows = read_delimited_array(builder.use_file(file), str)
    if len(rows) < 2 or not all(cell.strip().isdecimal() for cell in rows[1:].ravel()):
        raise DataError(f"{file.path} must have a row of node types, then a row of node counts.")
    for node_type, *counts in sorted(rows.T.tolist()):
        _add_node_type(builder, node_type.strip(), np.array(counts, float), str(file.path))


def _check_listed_relations(file: InputFile, files: dict[str, InputFile]) -> None:
    for row in read_delimited_array(file, str).tolist():
        directory = f"relations/{'___'.join(map(str.strip, row))}"
        if f"{directory}/edge.csv".lower() not in files:
            raise DataError(
                f"{file.path} lists a relation whose {directory}/edge.csv.gz is missing."
            )


def _read_csv_layout(builder: SourceBuilder, files: dict[str, InputFile]) -> None:
    check_limit(
        "relations", sum(file.name == "edge.csv" for file in files.values()) // 2, builder.name
    )
    check_text_table_sizes(file for file in files.values() if file.suffix == ".csv")
    is_heterogeneous = "num-node-dict.csv" in files
    if is_heterogeneous:
        _read_node_counts(builder, files["num-node-dict.csv"])
    else:
        file = builder.use_file(files["num-node-list.csv"])
        _add_node_type(builder, "node", read_delimited_array(file, np.int64), str(file.path))
    if "triplet-type-list.csv" in files:
        _check_listed_relations(files["triplet-type-list.csv"], files)
    edge_pattern = r"relations/[^/]+/edge\.csv" if is_heterogeneous else r"edge\.csv"
    node_pattern = (
        r"node-(feat|label)/[^/]+/[^/]+\.csv" if is_heterogeneous else r"node[-_]\w+\.csv"
    )
    for key, file in files.items():
        directory_name = file.path.parent.name
        if re.fullmatch(edge_pattern, key):
            relation = _parse_relation(directory_name) if is_heterogeneous else HOMOGENEOUS_RELATION
            edge_index = read_delimited_array(builder.use_file(file), np.int64).T
            builder.add_edges(str(file.path), relation, edge_index)
        elif re.fullmatch(node_pattern, key):
            nodes = _get_node_table(
                builder, directory_name if is_heterogeneous else "node", file.path
            )
            dtype = np.float32 if file.stem == "node-feat" else np.float64
            _add_node_array(nodes, file.stem, read_delimited_array(builder.use_file(file), dtype))


def _read_binary_layout(builder: SourceBuilder, files: dict[str, InputFile]) -> None:
    reader = ArrayFileReader()

    def read_arrays(key: str) -> dict[str, np.ndarray]:
        if key not in files:
            raise DataError(f"{key} is missing: OGB's binary layout needs it.")
        return reader.read_arrays(builder.use_file(files[key]))

    if "num_nodes_dict.npz" in files:
        for node_type, counts in sorted(read_arrays("num_nodes_dict.npz").items()):
            _add_node_type(builder, node_type, counts, "num_nodes_dict.npz")
        for key, edge_index in sorted(read_arrays("edge_index_dict.npz").items()):
            builder.add_edges(key, _parse_relation(key), edge_index)
        for key, file in files.items():
            if re.fullmatch(r"node[-_]\w+\.npz", key):
                for node_type, values in read_arrays(key).items():
                    _add_node_array(_get_node_table(builder, node_type, key), file.stem, values)
        return
    arrays = read_arrays("data.npz") | read_arrays("node-label.npz")
    if missing := {"num_nodes_list", "edge_index"} - set(arrays):
        raise DataError(f"data.npz has no array {min(missing)}.")
    _add_node_type(builder, "node", arrays.pop("num_nodes_list"), "data.npz")
    builder.add_edges("edge_index", HOMOGENEOUS_RELATION, arrays.pop("edge_index"))
    arrays.pop("num_edges_list", None)
    for name, values in arrays.items():
        if name.startswith("edge_"):
            builder.add_unused(name, EDGE_ATTRIBUTE_REASON)
        else:
            _add_node_array(builder.node_tables["node"], name, values)


def _read_splits(builder: SourceBuilder, request: ReadRequest) -> None:
    """Read split/NAME/TYPE/train.csv.gz and so on, which lie beside or inside `raw`."""
    splits: dict[str, dict[str, dict[SplitPart, np.ndarray]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for file in request.files.values():
        if match := _SPLIT_PATTERN.search(str(file.path.with_name(file.name))):
            check_text_table_sizes([file])
            indices = read_delimited_array(builder.use_file(file), np.int64)
            if indices.shape[1] > 1:
                raise DataError(
                    f"{file.path} must have one node index a line, got {indices.shape[1]}."
                )
            splits[match[2] or "node"][match[1]][SPLIT_PARTS_BY_WORD[match[3]]] = indices
    for node_type, type_splits in splits.items():
        nodes = _get_node_table(builder, node_type, next(iter(type_splits)))
        builder.add_split_choices(nodes, type_splits)


def _explain_unused_file(path: PurePosixPath) -> str | None:
    if "mapping" in path.parts[:-1]:
        return "it maps indices to the ids of the original data"
    if "processed" in path.parts[:-1]:
        return "it is a cache of the raw files"
    return EDGE_ATTRIBUTE_REASON if path.name.startswith(("edge-", "edge_")) else None


def read_ogb(request: ReadRequest) -> DataSource | None:
    """Read a heterogeneous or homogeneous OGB node property dataset from `raw` and `split`.

    Args:
        request: The input files.

    Returns:
        The source, or None if the files are not in OGB's layout.

    Raises:
        DataError: If a file is missing, malformed or too large, or the dataset has several graphs.
    """
    if not (files := find_dataset_files(request, MARKER_NAMES, "OGB's layout")):
        return None
    builder = SourceBuilder(request.name, ImportPlan(format="OGB's raw layout"))
    if "num-node-dict.csv" in files or "num-node-list.csv" in files:
        _read_csv_layout(builder, files)
    else:
        _read_binary_layout(builder, files)
    _read_splits(builder, request)
    for path, file in request.files.items():
        if file.name in INDEX_FILE_NAMES:
            builder.use_file(file)
        elif path not in builder.used_files and (reason := _explain_unused_file(file.path)):
            builder.ignore_file(file, reason)
    return builder.build_source()
