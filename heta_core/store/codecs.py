"""Serialization of graphs and perturbations to and from an `Entry` of arrays and JSON metadata."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from heta_core.errors import StoreError
from heta_core.graph import EdgeSet, Edit, Graph, NodeSet, Perturbation, Relation, Schema, Split
from heta_core.graph.perturbation import EDIT_TYPES
from heta_core.store.entry import Entry

ArrayDict = dict[str, np.ndarray]
CSR_PARTS = ("data", "indices", "indptr", "shape")


def _encode_array(prefix: str, matrix: np.ndarray | sparse.csr_array | None) -> ArrayDict:
    """Store a dense array under the key `prefix`, or a sparse one as CSR arrays. Skip `None`."""
    if matrix is None:
        return {}
    if isinstance(matrix, np.ndarray):
        return {prefix: matrix}
    return {f"{prefix}.{part}": np.asarray(getattr(matrix, part)) for part in CSR_PARTS}


def _decode_array(prefix: str, arrays: ArrayDict) -> Any:
    """Read the dense or CSR array stored under the key `prefix`, or `None` if there is none."""
    if f"{prefix}.data" not in arrays:
        return arrays.get(prefix)
    *parts, shape = (arrays[f"{prefix}.{part}"] for part in CSR_PARTS)
    return sparse.csr_array(tuple(parts), shape=tuple(shape))


def encode_graph(graph: Graph) -> Entry:
    """Serialize a graph to a store `Entry` of NumPy arrays and JSON metadata.

    Args:
        graph: The graph.

    Returns:
        An entry with its features, edges, labels and split as arrays, and the rest as metadata.
    """
    arrays = {"labels": graph.labels, **graph.split.indices_by_subset}
    for index, nodes in enumerate(graph.nodes.values()):
        arrays |= _encode_array(f"features.{index}", nodes.features)
    for index, edges in enumerate(graph.edges.values()):
        arrays[f"edges.{index}"] = edges.keys
    meta = {
        "name": graph.name,
        "synthetic": graph.synthetic,
        "notes": graph.notes,
        "drawn": graph.split.sampled_parts,
        "schema": asdict(graph.schema),
        "class_names": graph.class_names,
        "nodes": [
            {"count": nodes.count, "names": nodes.names, "feature_names": nodes.feature_names}
            for nodes in graph.nodes.values()
        ],
    }
    return Entry(meta, arrays)


def decode_graph(entry: Entry) -> Graph:
    """Deserialize a graph from the `Entry` that `encode_graph` produced.

    Args:
        entry: The serialized graph.

    Returns:
        The graph.
    """
    meta = entry.meta
    arrays = entry.arrays
    schema = Schema(
        tuple(meta["schema"]["node_types"]),
        tuple(Relation(**relation) for relation in meta["schema"]["relations"]),
        meta["schema"]["target"],
        tuple(map(tuple, meta["schema"]["routes"])),
    )
    nodes = {
        node_type: NodeSet(
            stored["count"],
            _decode_array(f"features.{index}", arrays),
            tuple(stored["names"]),
            tuple(stored["feature_names"]),
        )
        for index, (node_type, stored) in enumerate(
            zip(schema.node_types, meta["nodes"], strict=True)
        )
    }
    edges = {
        name: EdgeSet(arrays[f"edges.{index}"]) for index, name in enumerate(schema.relation_names)
    }
    split = Split(arrays["train"], arrays["val"], arrays["test"], tuple(meta.get("drawn", ())))
    class_names = tuple(meta["class_names"])
    return Graph(
        meta["name"],
        schema,
        nodes,
        edges,
        arrays["labels"],
        class_names,
        split,
        meta["synthetic"],
        tuple(meta.get("notes", ())),
    )


def encode_perturbation(perturbation: Perturbation) -> Entry:
    """Serialize a perturbation to a store `Entry` of NumPy arrays and JSON metadata.

    Args:
        perturbation: The perturbation.

    Returns:
        An entry with one metadata record per edit, and its features or edge index as arrays.
    """
    edits: list[dict[str, Any]] = []
    arrays: ArrayDict = {}
    for index, edit in enumerate(perturbation.edits):
        record, array = edit.encode_edit()
        edits.append(record)
        arrays |= _encode_array(f"edit.{index}", array)
    return Entry({"edits": edits}, arrays)


def decode_perturbation(entry: Entry) -> Perturbation:
    """Deserialize a perturbation from the `Entry` that `encode_perturbation` produced.

    Args:
        entry: The serialized perturbation.

    Returns:
        The perturbation.

    Raises:
        StoreError: If an edit is of an unknown kind.
    """
    edits: list[Edit] = []
    for index, record in enumerate(entry.meta["edits"]):
        if record["kind"] not in EDIT_TYPES:
            raise StoreError(
                f"Stored edit {index} has the unknown kind {record['kind']!r}; this release of "
                f"HeTa Lab reads {', '.join(EDIT_TYPES)}. Upgrade HeTa Lab to open it."
            )
        array = _decode_array(f"edit.{index}", entry.arrays)
        edits.append(EDIT_TYPES[record["kind"]].decode_edit(record, array))
    return Perturbation(tuple(edits))
