"""Model inputs computed from the edges, for graphs with uninformative target features.

With a plain learned embedding per node, a model memorizes the training nodes and assigns most test
nodes the majority class. Here a target node's input comes from its neighborhood alone, at unit
norm, so training and test nodes have similar inputs. It is computed from the input edges, so a
structure attack affects it.
"""

import torch

from heta_core.ops.kernels import spmm
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

# Keeps the normalization smooth at a node that receives no message.
SQUARED_NORM_FLOOR = 1e-4


def encode_structure(
    embeddings: EmbeddingDict, topology: Topology, edge_weights: EdgeWeightDict, num_hops: int
) -> EmbeddingDict:
    """Propagate embeddings without parameters, then scale each to unit L2 norm.

    A hop computes H + Σ_r (D_r + I)^(−½) A_r (D_r + I)^(−½) H over both directions of every
    relation. The last hop omits the first term for the target type.

    Args:
        embeddings: The projected input of every node type, [num_nodes, channels].
        topology: The graph's edges.
        edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
        num_hops: The number of hops, at least 1.

    Returns:
        Embeddings of the same shapes.
    """
    target_type = topology.schema.target
    adjacencies = [
        topology.get_adjacency(directed_relation)
        for directed_relation in topology.schema.directed_relations
    ]
    adjacency_weights = {
        adjacency.directed_relation: adjacency.gather_edge_weight(edge_weights)
        for adjacency in adjacencies
    }
    scales = {
        adjacency.directed_relation: (
            adjacency.compute_degrees(adjacency_weights[adjacency.directed_relation]).to(
                embeddings[target_type]
            )
            + 1
        ).rsqrt()[:, None]
        for adjacency in adjacencies
    }
    for hop in range(1, num_hops + 1):
        next_embeddings = dict(embeddings)
        if hop == num_hops:
            next_embeddings[target_type] = torch.zeros_like(embeddings[target_type])
        for adjacency in adjacencies:
            directed_relation = adjacency.directed_relation
            messages = embeddings[directed_relation.sender] * scales[directed_relation.reversed]
            aggregated = spmm(adjacency.pattern, adjacency_weights[directed_relation], messages)
            next_embeddings[directed_relation.receiver] = next_embeddings[
                directed_relation.receiver
            ].addcmul(aggregated, scales[directed_relation])
        embeddings = next_embeddings
    return {
        node_type: x * (x.square().sum(1, keepdim=True) + SQUARED_NORM_FLOOR).rsqrt()
        for node_type, x in embeddings.items()
    }
