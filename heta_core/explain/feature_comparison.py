"""Comparison of an injected node's feature vector with those of the clean graph's nodes."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import norm

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.identifiers import Node

MIN_CLASS_ASSOCIATION = 0.02


def get_feature_matrix(graph: Graph, node_type: str) -> sparse.csr_array:
    """Return the feature matrix of `node_type`, shape [num_nodes, num_features].

    Args:
        graph: A clean or attacked graph.
        node_type: The node type's name.

    Returns:
        A sparse matrix, shape [num_nodes, num_features].

    Raises:
        SettingError: If the node type has no features.
    """
    features = graph.nodes[node_type].features
    if features is None:
        raise SettingError(f"A {node_type} has no features: it acts through its edges alone.")
    return features


def find_most_similar_node(clean: Graph, attacked: Graph, node: Node) -> Node:
    """Find the non-injected node of the same type with the highest feature cosine similarity.

    Args:
        clean: The clean graph.
        attacked: The attacked graph.
        node: A node of `attacked`.

    Returns:
        A node of `clean`.

    Raises:
        SettingError: If the node's type has no features.
    """
    real_features = get_feature_matrix(clean, node[0])
    node_features = get_feature_matrix(attacked, node[0])[[node[1]]]
    similarity = (
        real_features
        @ node_features.toarray()[0].astype(float)
        / np.maximum(norm(real_features, axis=1), 1e-30)
    )
    return node[0], int(similarity.argmax())


def _compute_class_associations(graph: Graph, node_type: str) -> np.ndarray:
    """Compute each feature's frequency in each class minus its frequency in all training nodes.

    The shape is [num_classes, num_features]. It is all zero if `node_type` does not share the
    target type's features.
    """
    nodes = graph.nodes[node_type]
    target_nodes = graph.nodes[graph.schema.target]
    train = graph.split.train
    num_classes = len(graph.class_names)
    if nodes is not target_nodes and not (
        nodes.feature_names and nodes.feature_names == target_nodes.feature_names
    ):
        return np.zeros((num_classes, nodes.num_features))
    class_masks = np.eye(num_classes)[graph.labels[train]].T
    nonzero_counts = class_masks @ (get_feature_matrix(graph, graph.schema.target)[train] != 0)
    return nonzero_counts / np.maximum(class_masks.sum(1, keepdims=True), 1) - nonzero_counts.sum(
        0
    ) / len(train)


def rank_node_features(clean: Graph, attacked: Graph, node: Node) -> pd.DataFrame:
    """Rank a node's nonzero features by magnitude, and break ties by class association.

    Args:
        clean: The clean graph.
        attacked: The attacked graph.
        node: A node of `attacked`.

    Returns:
        A row per nonzero feature: `feature`, `value` and `leans_to`, the most associated class, or
        −1 if the association is below `MIN_CLASS_ASSOCIATION`.

    Raises:
        SettingError: If the node's type has no features.
    """
    node_features = get_feature_matrix(attacked, node[0])[[node[1]]]
    names = clean.nodes[node[0]].feature_names
    feature_names = [
        names[column] if names else f"feature {column}" for column in node_features.indices
    ]
    associations = _compute_class_associations(clean, node[0])[:, node_features.indices]
    classes = np.where(associations.max(0) >= MIN_CLASS_ASSOCIATION, associations.argmax(0), -1)
    table = pd.DataFrame(
        {"feature": feature_names, "value": node_features.data.astype(float), "leans_to": classes}
    )
    return table.iloc[np.lexsort((-associations.max(0), -np.abs(node_features.data)))].reset_index(
        drop=True
    )


def compute_median_nonzeros(graph: Graph, node_type: str) -> int:
    """Compute the median number of nonzero features per node.

    Args:
        graph: The clean graph.
        node_type: The node type's name.

    Returns:
        The median, rounded down.

    Raises:
        SettingError: If the node type has no features.
    """
    return int(np.median(np.diff(get_feature_matrix(graph, node_type).indptr)))
