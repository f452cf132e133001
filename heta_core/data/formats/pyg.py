"""Reader for PyG's `HeteroData`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import HeteroData

from heta_core.data.formats.arrays import (
    convert_to_class_values,
    find_matrix_edges,
    parse_split_part,
    require_node_indices,
)
from heta_core.data.formats.builder import (
    EDGE_ATTRIBUTE_REASON,
    SourceBuilder,
    describe_edge_weights,
)
from heta_core.data.formats.node_table import NodeTableBuilder
from heta_core.data.plan.model import ColumnPlan, ImportPlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_options import SplitPart
from heta_core.errors import DataError
from heta_core.graph import EdgeSet, Relation
from heta_core.graph.pyg_metadata import METADATA_ATTRIBUTE, Metadata, restore_metadata
from heta_core.graph.pyg_names import restore_type_names

# In each list, the first name that any node type has applies to all types.
FEATURE_NAMES = ("x", "feat", "features", "feature", "h")
LABEL_NAMES = ("y", "label", "labels")
NAME_ATTRIBUTES = ("name", "names")

Attributes = dict[str, Any]
EdgeType = tuple[str, str, str]


def _convert_to_array(value: Any) -> Any:
    """Convert a tensor or a list to a NumPy or CSR array. Return None for any other object."""
    if sparse.issparse(value):
        return sparse.csr_array(value)
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        if tensor.layout == torch.strided or (tensor.sparse_dim(), tensor.dim()) != (2, 2):
            return tensor.to_dense().numpy()
        entries = tensor.to_sparse_coo().coalesce()
        coordinates = tuple(entries.indices().numpy())
        return sparse.csr_array((entries.values().numpy(), coordinates), tuple(tensor.shape))
    if isinstance(value, list | tuple) or hasattr(value, "__array__"):
        try:
            return np.asarray(value)
        except ValueError, TypeError, RuntimeError:
            return None
    return None


def _pop_array(attributes: Attributes, name: str, owner: object) -> Any:
    if (values := attributes.pop(name)) is None or not values.ndim:
        raise DataError(f"`{name}` of {owner} must be a tensor or an array with one row per item.")
    return values


def _find_attribute_name(stores: dict[str, Attributes], names: tuple[str, ...]) -> str:
    return next((name for name in names if any(name in store for store in stores.values())), "")


def _scatter_labels(nodes: NodeTableBuilder, name: str, values: Any, index: Any) -> np.ndarray:
    """Return one label per node, given that `values[k]` belongs to node `index[k]`."""
    values = convert_to_class_values(f"`{name}`", values)
    index = require_node_indices(f"The index of `{name}`", index, nodes.node_type, nodes.count)
    if len(index) != len(values):
        raise DataError(f"`{name}` has {len(values):,} rows, but its index has {len(index):,}.")
    labels = np.full(
        nodes.count,
        "" if values.dtype.kind == "U" else np.nan,
        values.dtype if values.dtype.kind == "U" else float,
    )
    labels[index] = values
    if len(conflicts := index[labels[index] != values]):
        raise DataError(
            f"`{name}` gives {nodes.node_type} {conflicts[0]} several labels. This is a "
            "multi-label task, and HeTa Lab handles one class per node."
        )
    return labels


def _add_labels(nodes: NodeTableBuilder, attributes: Attributes, name: str) -> None:
    """Add `y`, which may have a `y_index` as in AMiner, or `train_y` and so on as in Entities."""
    if name in attributes:
        values = _pop_array(attributes, name, nodes.node_type)
        if f"{name}_index" in attributes:
            index = _pop_array(attributes, f"{name}_index", nodes.node_type)
            values = _scatter_labels(nodes, name, values, index)
        nodes.add_labels(name, values, keep_indices=True)
        return
    parts = [
        part for part in ("train", "val", "test") if {f"{part}_y", f"{part}_idx"} <= set(attributes)
    ]
    if parts:
        values = np.concatenate(
            [_pop_array(attributes, f"{part}_y", nodes.node_type) for part in parts]
        )
        index = np.concatenate([attributes[f"{part}_idx"] for part in parts])
        name = ", ".join(f"{part}_y" for part in parts)
        nodes.add_labels(name, _scatter_labels(nodes, name, values, index), keep_indices=True)


def _add_split(builder: SourceBuilder, nodes: NodeTableBuilder, attributes: Attributes) -> None:
    """Add a mask, or else an index, for each part. A mask with k columns defines k splits."""
    names: dict[SplitPart, str] = {}
    for name in sorted(attributes, key=lambda key: "mask" in key):
        values = attributes[name]
        # An attribute called just `val` may be a value.
        is_selector = isinstance(values, np.ndarray) and (values.dtype == bool or "_" in name)
        if is_selector and (part := parse_split_part(name)):
            names[part] = name
    arrays = {part: attributes.pop(name) for part, name in names.items()}
    split_counts = {
        part: values.shape[1]
        for part, values in arrays.items()
        if "mask" in names[part] and values.ndim == 2 and values.shape[0] == nodes.count
    }
    if len(set(split_counts.values())) != 1 or max(split_counts.values()) == 1:
        for part, values in arrays.items():
            nodes.add_split_part(names[part], part, values)
        return
    splits = {
        f"split {index}": {
            part: nodes.convert_to_mask(
                names[part], values[:, index] if part in split_counts else values
            )
            for part, values in arrays.items()
        }
        for index in range(max(split_counts.values()))
    }
    builder.add_split_choices(nodes, splits)


def _add_nodes(builder: SourceBuilder, data: HeteroData, global_attributes: Attributes) -> None:
    stores = {
        node_type: {
            name: _convert_to_array(value) for name, value in store.items() if name != "num_nodes"
        }
        for node_type, store in data.node_items()
    }
    feature_name = _find_attribute_name(stores, FEATURE_NAMES)
    label_name = _find_attribute_name(stores, LABEL_NAMES)
    label_errors = []
    for node_type, attributes in stores.items():
        features = (
            _pop_array(attributes, feature_name, node_type) if feature_name in attributes else None
        )
        count = data[node_type].num_nodes if features is None else features.shape[0]
        if count is None:
            raise DataError(f"The node type {node_type!r} needs `x` or `num_nodes`.")
        nodes = builder.add_node_type(node_type, int(count))
        if features is not None:
            nodes.add_features(feature_name, features)
        try:
            _add_labels(nodes, attributes, label_name)
        except DataError as error:
            # Labels that cannot be read matter only if no other type has any.
            label_errors.append(error)
            nodes.add_unused(label_name, str(error).rstrip("."))
    labeled_tables = [nodes for nodes in builder.node_tables.values() if nodes.has_labels]
    if label_errors and not labeled_tables:
        raise label_errors[0]
    for nodes in labeled_tables:
        attributes = stores[nodes.node_type]
        has_own_split = any(map(parse_split_part, attributes))
        _add_split(
            builder,
            nodes,
            attributes if has_own_split or len(labeled_tables) > 1 else global_attributes,
        )
    for node_type, attributes in stores.items():
        nodes = builder.node_tables[node_type]
        for name, values in attributes.items():
            is_text = isinstance(values, np.ndarray) and values.dtype.kind == "U"
            if name in NAME_ATTRIBUTES and is_text and values.shape == (nodes.count,):
                nodes.add_column(name, values, ColumnPlan(role="name"))
            else:
                reason = f"only `{feature_name or 'x'}`, the labels and their split are read"
                nodes.add_unused(name, reason, values)


def _read_edge_index(edge_type: EdgeType, attributes: Attributes) -> np.ndarray:
    if "edge_index" not in attributes and attributes.get("adj_t") is not None:
        return find_matrix_edges(f"`adj_t` of {edge_type}", attributes.pop("adj_t"))[0][::-1]
    edge_index = attributes.pop("edge_index", None)
    if not isinstance(edge_index, np.ndarray) or edge_index.shape[:-1] != (2,):
        raise DataError(f"{edge_type} needs an `edge_index` of shape [2, edges].")
    return edge_index


def _find_reverse_types(
    edge_indices: dict[EdgeType, np.ndarray], metadata: Metadata
) -> dict[EdgeType, EdgeType]:
    """Return the reverse of each relation that `to_pyg` wrote, or {} if the edges were edited."""
    pairs = metadata["edge_type_pairs"]
    is_unchanged = set(edge_indices) == {edge_type for pair in pairs for edge_type in pair} and all(
        np.array_equal(
            EdgeSet.from_endpoints(*edge_indices[forward]).keys,
            EdgeSet.from_endpoints(*edge_indices[reverse][::-1]).keys,
        )
        for forward, reverse in pairs
    )
    return dict(pairs) if is_unchanged else {}


def _add_edges(builder: SourceBuilder, data: HeteroData, metadata: Metadata | None) -> None:
    stores = {
        edge_type: {name: _convert_to_array(value) for name, value in store.items()}
        for edge_type, store in data.edge_items()
    }
    edge_indices = {key: _read_edge_index(key, attributes) for key, attributes in stores.items()}
    reverse_types = _find_reverse_types(edge_indices, metadata) if metadata else {}
    builder.plan.merge_reverse_relations = not reverse_types
    edge_types = list(reverse_types or stores)
    names = [name for _, name, _ in edge_types]
    for edge_type in edge_types:
        head, name, tail = edge_type
        # PyG names are often just "to".
        relation = Relation(name if names.count(name) == 1 else "-".join(edge_type), head, tail)
        table_plan = builder.add_edges(
            f"({', '.join(edge_type)})", relation, edge_indices[edge_type]
        )
        for attribute, values in (
            stores[reverse_types.get(edge_type, edge_type)] | stores[edge_type]
        ).items():
            is_weight = "weight" in attribute and isinstance(values, np.ndarray)
            reason = describe_edge_weights(values) if is_weight else EDGE_ATTRIBUTE_REASON
            table_plan.columns[attribute] = ColumnPlan(role="ignore", reason=reason)


def read_pyg(data: Any) -> DataSource:
    """Read a `HeteroData`, with any metadata that `Graph.to_pyg` attached.

    Args:
        data: A `HeteroData` with labels on the target type.

    Returns:
        The source.

    Raises:
        DataError: If `data` is not a `HeteroData`, or its features, labels, split or edges are
            malformed.
    """
    if not isinstance(data, HeteroData):
        hint = " Convert it with to_heterogeneous()." if hasattr(data, "to_heterogeneous") else ""
        raise DataError(
            "source must be a catalog name, a path, a HeteroData or a networkx graph, not "
            f"{type(data).__name__}.{hint}"
        )
    data, _ = restore_type_names(data)
    builder = SourceBuilder("HeteroData", ImportPlan(format="PyG HeteroData", keep_leaks=True))
    metadata = getattr(data, METADATA_ATTRIBUTE, None)
    global_attributes = {name: _convert_to_array(value) for name, value in data.stores[0].items()}
    _add_nodes(builder, data, global_attributes)
    _add_edges(builder, data, metadata)
    for name in global_attributes:
        builder.add_unused(f"data.{name}", "it belongs to no node type")
    return builder.build_source(
        restore_metadata=partial(restore_metadata, metadata=metadata) if metadata else None
    )
