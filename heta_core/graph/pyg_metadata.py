"""Graph metadata that `HeteroData` has no attribute for: metapaths, names and notes.

They are stored in a private attribute, which PyG copies and otherwise ignores. The user can edit
the data, so each part is restored only if digests show that it still applies.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from heta_core.errors import SettingError

if TYPE_CHECKING:
    from heta_core.graph.graph import Graph

METADATA_ATTRIBUTE = "_heta_metadata"
Metadata = dict[str, Any]
"""Built-in types only, so that `torch.load(weights_only=True)` accepts it."""


def build_metadata(graph: Graph) -> Metadata:
    """Collect the graph metadata that `HeteroData` cannot represent, for `restore_metadata`.

    Args:
        graph: The graph that is converted to `HeteroData`.

    Returns:
        Its names, metapaths and notes, with digests of the arrays that they describe.
    """
    edge_types = {
        directed_relation: edge_type for edge_type, directed_relation in graph.edge_types.items()
    }
    return {
        "name": graph.name,
        "synthetic": graph.synthetic,
        "notes": graph.notes,
        "target": graph.schema.target,
        "routes": graph.schema.routes,
        "edge_type_pairs": [
            tuple(
                edge_types[directed_relation] for directed_relation in relation.directed_relations
            )
            for relation in graph.schema.relations
        ],
        "class_names": graph.class_names,
        "labels": graph.labels.tolist(),
        "drawn": graph.split.sampled_parts,
        "digest": graph.digest,
        "edge_digests": {name: edges.digest for name, edges in graph.edges.items()},
        "nodes": {
            node_type: {
                "count": nodes.count,
                "digest": nodes.digest,
                "names": nodes.names,
                "feature_names": nodes.feature_names,
            }
            for node_type, nodes in graph.nodes.items()
        },
    }


def restore_metadata(graph: Graph, metadata: Metadata) -> Graph:
    """Restore the metapaths, names and notes that remain valid after edits to a `HeteroData`.

    Args:
        graph: The graph as read from the tensors of the `HeteroData`.
        metadata: The result of `build_metadata`, from before any edit to the data.

    Returns:
        A copy with those parts. Its notes list the metapaths and names that were dropped.
    """
    restored = replace(graph, synthetic=metadata["synthetic"])
    for restore in (_restore_metapaths, _restore_node_names, _restore_class_names):
        restored = restore(restored, metadata)
    if restored.digest != metadata["digest"]:
        return restored
    split = replace(restored.split, sampled_parts=metadata["drawn"])
    return replace(restored, name=metadata["name"], split=split, notes=metadata["notes"])


def _add_note(graph: Graph, note: str) -> Graph:
    return replace(graph, notes=(*graph.notes, note))


def _restore_metapaths(graph: Graph, metadata: Metadata) -> Graph:
    """Restore the metapaths if they match the graph's schema, or else warn in `graph.notes`."""
    if not metadata["routes"]:
        return graph
    schema = replace(graph.schema, routes=metadata["routes"])
    with suppress(SettingError):
        if schema.target == metadata["target"] and schema.metapaths:
            return replace(graph, schema=schema)
    return _add_note(
        graph,
        f"The metapaths of {metadata['name']} do not fit the edited relations or labelled type, "
        "so the default metapaths are used.",
    )


def _has_same_node_order(graph: Graph, node_type: str, metadata: Metadata) -> bool:
    """Return whether feature or edge digests show that `node_type` has not been reordered."""
    nodes = graph.nodes[node_type]
    stored = metadata["nodes"][node_type]
    if nodes.count != stored["count"]:
        return False
    features = nodes.features
    is_same_features = features is not None and nodes.digest == stored["digest"]
    if is_same_features and (features[1:] != features[:-1]).nnz:  # type: ignore[index]
        return True
    matches = [
        graph.edges[directed_relation.relation].digest
        == metadata["edge_digests"][directed_relation.relation]
        for directed_relation in graph.schema.list_outgoing_relations(node_type)
        if directed_relation.relation in metadata["edge_digests"]
    ]
    return all(matches) if matches else nodes.digest == stored["digest"]


def _restore_node_names(graph: Graph, metadata: Metadata) -> Graph:
    node_sets = dict(graph.nodes)
    for node_type, stored in metadata["nodes"].items():
        if node_type not in node_sets:
            continue
        nodes = node_sets[node_type]
        if nodes.digest == stored["digest"]:
            nodes = replace(nodes, feature_names=stored["feature_names"])
        if _has_same_node_order(graph, node_type, metadata):
            nodes = replace(nodes, names=stored["names"])
        elif stored["names"]:
            graph = _add_note(graph, f"The {node_type} nodes were edited, so they have no names.")
        node_sets[node_type] = nodes
    return replace(graph, nodes=node_sets)


def _restore_class_names(graph: Graph, metadata: Metadata) -> Graph:
    labels = np.array(metadata["labels"])
    is_labeled = graph.labels >= 0
    if (
        graph.schema.target == metadata["target"]
        and labels.shape == graph.labels.shape
        and np.array_equal(labels[is_labeled], graph.labels[is_labeled])
    ):
        return replace(graph, class_names=metadata["class_names"])
    return _add_note(graph, "The labels were edited, so the classes have no names.")
