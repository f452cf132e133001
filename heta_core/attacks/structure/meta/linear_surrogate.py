"""A linear heterogeneous GNN, logits = b + Σₗ Pˡ X Wₗ, as a matrix-free map Φ of its parameters.

P propagates along all relations at once, and each Wₗ has one block per node type. No product of
adjacency or feature matrices is built: all dense tensors have `num_classes` columns.
"""

from dataclasses import dataclass
from typing import Self

import torch
from scipy import sparse
from torch import Tensor

from heta_core.graph import Graph
from heta_core.models.layers import compute_degree_bias, compute_input_scale
from heta_core.ops.kernels import gather_last_dim, spmm
from heta_core.ops.pattern import Pattern
from heta_core.ops.tensors import SparseFeatures
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

# A mean over neighbors has a smaller norm than a node's own features. This factor of P compensates.
HOP_GAIN = 2.5
# Limits a relation's total edge weight at an average node, so that a dense one does not dominate.
MAX_RELATION_WEIGHT_SUM = 4.0


@dataclass(frozen=True)
class NormalizedFeatures:
    """One node type's matrix X: scaled as in the victims, with the mean direction removed.

    That direction mostly encodes how many features a node has. A linear model could be poisoned
    through it, by edge removals that attention and normalization layers ignore.

    Attributes:
        matrix: The scaled features, [num_nodes, num_features]. One-hot if the type has none.
        transposed: The transpose of `matrix`.
        direction: The vector v in X = `matrix` (I − v vᵀ), [num_features, 1].
    """

    matrix: SparseFeatures
    transposed: SparseFeatures
    direction: Tensor

    @classmethod
    def from_graph(
        cls, graph: Graph, node_type: str, device: torch.device, dtype: torch.dtype
    ) -> Self:
        """Normalize the features of one node type.

        Args:
            graph: The clean graph, whose degrees weight the mean.
            node_type: The node type.
            device: The device to compute on.
            dtype: The floating-point type.

        Returns:
            The features on `device`.
        """
        nodes = graph.nodes[node_type]
        if nodes.features is None:
            scaled = sparse.eye_array(nodes.count, format="csr")
        else:
            scaled = nodes.features.multiply(compute_input_scale(nodes).numpy().T).tocsr()
        degrees = graph.degrees(node_type)
        mean = torch.tensor(scaled.T @ degrees / max(degrees.sum(), 1), device=device, dtype=dtype)
        # The second term is a typical direction's energy. It preserves centered features, whose
        # small mean has an arbitrary direction.
        direction = mean / (mean.square().sum() + 1 / len(mean)).sqrt()
        matrix, transposed = (
            SparseFeatures.from_scipy(values, device) for values in (scaled, scaled.T.tocsr())
        )
        return cls(matrix, transposed, direction[:, None])

    def multiply_weight(self, weight: Tensor) -> Tensor:
        """Compute X W.

        Args:
            weight: W, [num_features, num_classes].

        Returns:
            Shape [num_nodes, num_classes].
        """
        return self.matrix @ self._remove_direction(weight)

    def multiply_transposed(self, node_values: Tensor) -> Tensor:
        """Compute Xᵀ U.

        Args:
            node_values: U, [num_nodes, num_classes].

        Returns:
            Shape [num_features, num_classes].
        """
        return self._remove_direction(self.transposed @ node_values)

    def _remove_direction(self, weight: Tensor) -> Tensor:
        return weight - self.direction @ (self.direction.T @ weight)


@dataclass(frozen=True)
class PropagationBlock:
    """The block of P for one directed relation.

    Attributes:
        sender: The source node type.
        receiver: The destination node type.
        matrix: The pattern and values of the block, whose rows are the receivers.
        transposed: The pattern and values of its transpose.
    """

    sender: str
    receiver: str
    matrix: tuple[Pattern, Tensor]
    transposed: tuple[Pattern, Tensor]


Propagation = list[PropagationBlock]
"""The matrix P, with one block per directed relation."""

HopWeights = list[EmbeddingDict]
"""For each hop from 0, node type → Wₗ, [num_features, num_classes]."""


class LinearSurrogate:
    """The linear map Φ from `HopWeights` to the target type's logits, and its transpose.

    Args:
        graph: The clean graph.
        device: The device to compute on.
        dtype: The floating-point type.

    Attributes:
        relation_weights: Each directed relation's edge weight relative to a self-loop: 1, unless
            its mean degree exceeds `MAX_RELATION_WEIGHT_SUM`. Shape [num_directed_relations].
    """

    def __init__(self, graph: Graph, device: torch.device, dtype: torch.dtype) -> None:
        self.schema = schema = graph.schema
        self.features = {
            node_type: NormalizedFeatures.from_graph(graph, node_type, device, dtype)
            for node_type, distance in schema.hop_distances.items()
            if distance <= schema.num_layers
        }
        degree_bias = compute_degree_bias(graph).to(device, dtype)
        inverse_degrees = (degree_bias[:-1] - degree_bias[-1]).exp()
        self.relation_weights = (MAX_RELATION_WEIGHT_SUM * inverse_degrees).clamp(max=1)

    def build_propagation(self, topology: Topology, edge_weights: EdgeWeightDict) -> Propagation:
        """Normalize each node's incoming edges, and its self-loop, to a weighted mean.

        An edge's own divisor counts it with weight 1. That changes nothing at weights of 0 and 1,
        and makes a fractional weight scale the effect of the whole edge, without exaggerating it.

        Args:
            topology: The edges.
            edge_weights: Relation name → weights in [0, 1], [num_edges], for every relation.

        Returns:
            P, differentiable in `edge_weights`.
        """
        directed_relations = list(
            zip(self.schema.directed_relations, self.relation_weights, strict=True)
        )
        totals = {
            name: self.relation_weights.new_ones(count)
            for name, count in topology.node_counts.items()
        }
        for relation, relation_weight in directed_relations:
            _, receivers = topology.get_edge_index(relation)
            totals[relation.receiver] = totals[relation.receiver].index_add(
                0, receivers, relation_weight * edge_weights[relation.relation]
            )
        blocks = []
        for relation, relation_weight in directed_relations:
            _, receivers = topology.get_edge_index(relation)
            weights = relation_weight * edge_weights[relation.relation]
            divisors = gather_last_dim(totals[relation.receiver], receivers) - weights
            values = HOP_GAIN * weights / (divisors + relation_weight)
            matrix, transposed = (
                (adjacency.pattern, gather_last_dim(values, adjacency.edge_ids))
                for adjacency in map(topology.get_adjacency, (relation, relation.reversed))
            )
            blocks.append(PropagationBlock(relation.sender, relation.receiver, matrix, transposed))
        return blocks

    def compute_logits(self, propagation: Propagation, weights: HopWeights) -> Tensor:
        """Compute Φ W = Σₗ Pˡ X Wₗ by Horner's rule.

        Args:
            propagation: P.
            weights: W, with the node types that `compute_weights` returns.

        Returns:
            The logits without the bias, [num_target_nodes, num_classes].
        """
        inputs: EmbeddingDict = {}
        for hop_weights in reversed(weights):
            outputs = {
                name: self.features[name].multiply_weight(weight)
                for name, weight in hop_weights.items()
            }
            for block in propagation:
                if block.receiver in outputs and block.sender in inputs:
                    outputs[block.receiver] += spmm(*block.matrix, inputs[block.sender])
            inputs = outputs
        return inputs[self.schema.target]

    def compute_weights(self, propagation: Propagation, coefficients: Tensor) -> HopWeights:
        """Compute Φᵀ A, the combination of the nodes' propagated features with `coefficients`.

        Args:
            propagation: P.
            coefficients: A, [num_target_nodes, num_classes].

        Returns:
            Wₗ = Xᵀ (Pᵀ)ˡ A for each hop l, and each node type that l hops reach.
        """
        values_by_hop = [{self.schema.target: coefficients}]
        for _ in range(self.schema.num_layers):
            inputs = values_by_hop[-1]
            outputs: EmbeddingDict = {}
            for block in propagation:
                if block.receiver in inputs:
                    messages = spmm(*block.transposed, inputs[block.receiver])
                    outputs[block.sender] = messages + outputs.get(block.sender, 0)
            values_by_hop.append(outputs)
        return [
            {name: self.features[name].multiply_transposed(x) for name, x in values.items()}
            for values in values_by_hop
        ]
