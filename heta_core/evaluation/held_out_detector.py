"""A nearest-neighbor outlier score over joint feature, degree and neighborhood statistics.

This detector is held out: no attack or defence may call it or be tuned on its scores. The import
contracts keep it out of reach of both packages.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from heta_core.digests import make_rng
from heta_core.graph import Graph
from heta_core.models.layers import compute_column_max_abs
from heta_core.progress import send_heartbeat

NUM_NEAREST_NEIGHBORS = 5
MAX_REFERENCE_NODES = 5000
# Wider features are hashed to this many columns, which preserves inner products in expectation.
MAX_FEATURE_COLUMNS = 512
# The lower bound on a statistic's standard deviation, so that a constant one can be standardized.
MIN_STANDARD_DEVIATION = 0.05


def compute_held_out_scores(clean: Graph, attacked: Graph, node_type: str) -> np.ndarray:
    """Compute each node's mean distance to the most similar other nodes of the clean graph.

    Distances are Euclidean, between statistics that are standardized on the clean graph.

    Args:
        clean: The clean graph. Its labels are not read.
        attacked: The graph whose nodes are scored.
        node_type: The type of the scored nodes.

    Returns:
        Scores of the original, then the injected nodes, [num_nodes]. Higher is more anomalous.
    """
    reference, statistics = (
        _compute_node_statistics(clean, graph, node_type) for graph in (clean, attacked)
    )
    scale = reference.std(0).clip(min=MIN_STANDARD_DEVIATION)
    sample = make_rng("held-out reference", 0).permutation(len(reference))[:MAX_REFERENCE_NODES]
    neighbor_count = min(NUM_NEAREST_NEIGHBORS, len(sample) - 1)
    distances, indices = KDTree(reference[sample] / scale).query(
        statistics / scale, range(1, neighbor_count + 2)
    )
    # An original node is not compared with its own clean statistics.
    distances[sample[indices] == np.arange(len(statistics))[:, None]] = np.inf
    return np.sort(distances)[:, :neighbor_count].sum(1) / max(neighbor_count, 1)


def _compute_node_statistics(clean: Graph, graph: Graph, node_type: str) -> np.ndarray:
    """Compute the statistics of one type's nodes in `graph`, [num_nodes, num_statistics]."""
    columns = []
    unit_features = None
    if (features := graph.nodes[node_type].features) is not None:
        unit_features, norms = _normalize_features(clean, graph, node_type)
        clean_mean = unit_features[: clean.nodes[node_type].count].mean(0)
        columns += [np.log1p(np.diff(features.indptr)), np.log1p(norms), unit_features @ clean_mean]
    for relation in graph.schema.list_outgoing_relations(node_type):
        send_heartbeat()
        adjacency = graph.build_adjacency(relation.reversed).astype(np.float32)
        degrees = adjacency.sum(1)
        neighbor_degrees = adjacency.sum(0)
        divisors = degrees.clip(min=1)
        columns += [np.log1p(degrees), adjacency @ np.log1p(neighbor_degrees) / divisors]
        if graph.nodes[relation.receiver].features is not None:
            # The similarity of the neighbors to each other: the norm of their mean unit vector.
            sums = adjacency @ _normalize_features(clean, graph, relation.receiver)[0]
            columns.append(np.sqrt(sums.power(2).sum(1)) / divisors)
        if unit_features is not None:
            # The mean cosine similarity to the other nodes that have a neighbor in common.
            sums = adjacency @ (adjacency.T @ unit_features)
            similarities = (sums * unit_features).sum(1) - degrees * unit_features.power(2).sum(1)
            columns.append(similarities / (adjacency @ (neighbor_degrees - 1)).clip(min=1))
    return np.stack(columns, 1)


def _normalize_features(
    clean: Graph, graph: Graph, node_type: str
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the unit feature vectors and the L2 norms, after max-abs scaling of the columns."""
    scales = 1 / compute_column_max_abs(clean.nodes[node_type].features).astype(np.float64)
    scaled = graph.nodes[node_type].features @ sparse.diags_array(scales)
    norms = np.sqrt(scaled.power(2).sum(1))
    unit_features = sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ scaled
    if len(scales) > MAX_FEATURE_COLUMNS:
        rng = make_rng("held-out hashing", 0)
        signs = rng.choice([-1.0, 1.0], len(scales))
        buckets = rng.permutation(len(scales)) % MAX_FEATURE_COLUMNS
        unit_features = unit_features @ sparse.csr_array((signs, (np.arange(len(scales)), buckets)))
    return unit_features.tocsr(), norms
