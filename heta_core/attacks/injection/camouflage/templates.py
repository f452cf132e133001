"""Selection of templates: the real nodes whose degrees and features the injected nodes copy."""

import numpy as np

from heta_core.attacks.injection.camouflage.score_limits import (
    LOWER_QUANTILE_RATIO,
    DetectorReference,
    ScoreLimits,
)
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.graph import DirectedRelation, Graph
from heta_core.models.detectors import compute_quantile_ranks
from heta_core.progress import send_heartbeat

MAX_TEMPLATE_CANDIDATES = 20_000
# An edge's estimated influence is multiplied by this for each hop from its end to the target type.
HOP_DISCOUNT = 0.5
# A template's influence is multiplied by the fraction of its edges that K allows, to this power.
TRUNCATION_EXPONENT = 2.0


def truncate_degrees(degrees: np.ndarray, max_degree: int) -> np.ndarray:
    """Lower each node's largest degrees until their sum is at most `max_degree`.

    Args:
        degrees: The degree in each relation, [num_nodes, num_relations].
        max_degree: The limit on the sum.

    Returns:
        The truncated degrees, in the same shape.
    """
    truncated = np.zeros_like(degrees)
    rows = np.arange(len(degrees))
    for rank, columns in enumerate(degrees.argsort(1, stable=True).T):
        share = (max_degree - truncated.sum(1)) // (degrees.shape[1] - rank)
        truncated[rows, columns] = np.minimum(degrees[rows, columns], share)
    return truncated


def select_templates(
    graph: Graph,
    threat: InjectionThreatModel,
    node_type: str,
    reference: DetectorReference,
    limits: ScoreLimits,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Select for each injected node the most influential real node within its score limits.

    Degrees are discrete, so a node rarely reaches its quantile of the degree score. The next node
    may use the remainder, which preserves the mean quantile, and so the AUC.

    Args:
        graph: The clean graph.
        threat: The threat model.
        node_type: The injected type.
        reference: The detectors.
        limits: The limits of each injected node.
        rng: The generator that breaks ties.

    Returns:
        The templates' indices, [num_injected_nodes], and their degrees in each outgoing relation,
        truncated to the threat model's limit, [num_injected_nodes, num_relations].
    """
    relations = graph.schema.list_outgoing_relations(node_type)
    has_edges = graph.degrees(node_type) > 0
    # Isolated nodes are templates only if the type has no others, and then get one edge.
    nodes = rng.permutation(np.flatnonzero(has_edges == has_edges.any()))[:MAX_TEMPLATE_CANDIDATES]
    real_degrees = np.stack(
        [graph.build_adjacency(relation.reversed).sum(1)[nodes] for relation in relations], 1
    )
    real_degrees[:, 0] += ~has_edges[nodes]
    degrees = truncate_degrees(real_degrees, threat.degree)
    degree_ranks = compute_quantile_ranks(
        reference.compute_degree_surprisals(node_type, degrees).numpy(force=True),
        limits.degree.real_scores.numpy(force=True),
    )
    outlier_scores = limits.features.real_scores.numpy(force=True)[nodes]
    influences = degrees @ [_estimate_edge_influence(graph, relation) for relation in relations]
    influences *= (degrees.sum(1) / real_degrees.sum(1)) ** TRUNCATION_EXPONENT
    is_infeasible = np.zeros(len(nodes), bool)
    features = graph.nodes[node_type].features
    constraint = threat.make_feature_constraint(graph, node_type)
    if features is not None and constraint is not None:
        is_infeasible = ~constraint.compute_feasible_mask(features[nodes])
    use_counts = np.zeros(len(nodes))
    selected = []
    remainder = 0.0
    for quantile, min_outlier_score, max_outlier_score in zip(
        limits.quantiles,
        limits.features.lower.tolist(),
        limits.features.upper.tolist(),
        strict=True,
    ):
        send_heartbeat()
        remaining = np.arange(len(nodes))
        # Lexicographic minimization: each cost breaks the ties of those before it.
        for costs in (
            is_infeasible,
            degree_ranks.clip(min=quantile + remainder),
            -degree_ranks.clip(max=LOWER_QUANTILE_RATIO * quantile),
            outlier_scores.clip(min=max_outlier_score),
            -outlier_scores.clip(max=min_outlier_score),
            -influences / (1 + use_counts),
        ):
            remaining = remaining[costs[remaining] == costs[remaining].min()]
        selected.append(remaining[0])
        use_counts[remaining[0]] += 1
        remainder += quantile - degree_ranks[remaining[0]]
    return nodes[selected], degrees[selected]


def _estimate_edge_influence(graph: Graph, relation: DirectedRelation) -> float:
    """Estimate a new edge's share of its receiver's messages, discounted by the hop distance."""
    mean_degree = len(graph.edges[relation.relation]) / graph.nodes[relation.receiver].count
    return HOP_DISCOUNT ** graph.schema.hop_distances[relation.receiver] / (1 + mean_degree)
