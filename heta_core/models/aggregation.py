"""Neighbor aggregation as products A·X, which yields gradients for absent edges too."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from heta_core.graph import DirectedRelation
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import Dropout
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology


class NeighborAggregator:
    """Sum aggregation over the edges of a directed relation.

    Args:
        topology: The graph's edges.
        edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
        degree_offsets: Node type → the number of edges yet to be added, [num_nodes, 1], which
            `NormalizedAdjacency` adds to the degrees.
    """

    def __init__(
        self,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        degree_offsets: EmbeddingDict | None = None,
    ) -> None:
        self.topology = topology
        self.edge_weights = edge_weights
        self.degree_offsets = degree_offsets or {}

    def __call__(self, directed_relation: DirectedRelation, values: Tensor) -> Tensor:
        """Compute the weighted sum of each destination node's source values.

        Args:
            directed_relation: The relation and direction.
            values: The source nodes' values, [num_src_nodes, channels].

        Returns:
            The sums, [num_dst_nodes, channels].
        """
        adjacency = self.topology.get_adjacency(directed_relation)
        return spmm(adjacency.pattern, adjacency.gather_edge_weight(self.edge_weights), values)


class RecordingAggregator(NeighborAggregator):
    """A `NeighborAggregator` that records each product Y = A·X for ∂loss/∂A = Σ (∂loss/∂Y)·Xᵀ."""

    def __init__(self, topology: Topology, degree_offsets: EmbeddingDict | None = None) -> None:
        super().__init__(topology, {}, degree_offsets)
        self.recorded_products: list[tuple[DirectedRelation, Tensor, Tensor]] = []

    def __call__(self, directed_relation: DirectedRelation, values: Tensor) -> Tensor:
        aggregated = super().__call__(directed_relation, values).requires_grad_()
        self.recorded_products.append((directed_relation, values.detach(), aggregated))
        return aggregated

    def compute_gradient_factors(
        self, loss: Tensor, directed_relations: Sequence[DirectedRelation]
    ) -> list[tuple[Tensor, Tensor]]:
        """Compute low-rank factors of ∂loss/∂A for each relation's dense adjacency matrix A.

        Args:
            loss: A scalar computed from the recorded products.
            directed_relations: The relations and directions to differentiate.

        Returns:
            For each, `src_factor`, [num_src_nodes, rank], and `dst_factor`, [num_dst_nodes, rank],
            with ∂loss/∂A[v, j] = src_factor[v] · dst_factor[j].
        """
        outputs = [aggregated for *_, aggregated in self.recorded_products]
        gradients = torch.autograd.grad(loss, outputs, materialize_grads=True)
        factor_pairs = []
        for directed_relation in directed_relations:
            terms = [
                (values, gradient) if recorded_relation == directed_relation else (gradient, values)
                for (recorded_relation, values, _), gradient in zip(
                    self.recorded_products, gradients, strict=True
                )
                if recorded_relation.relation == directed_relation.relation
            ]
            src_factor, dst_factor = (
                torch.cat(factor_blocks, 1) for factor_blocks in zip(*terms, strict=True)
            )
            factor_pairs.append((src_factor, dst_factor))
        return factor_pairs


class AggregationNetwork(HeteroGNN, ABC):
    """A network that accesses the edges only through a `NeighborAggregator`."""

    @abstractmethod
    def compute_logits(
        self, embeddings: EmbeddingDict, aggregator: NeighborAggregator, dropout: Dropout
    ) -> Tensor:
        """Compute the logits of all nodes of the target type.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            aggregator: Computes the products with the adjacency matrices.
            dropout: The dropout function.

        Returns:
            Logits, [num_target_nodes, num_classes].
        """

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        logits = self.compute_logits(
            embeddings, NeighborAggregator(topology, edge_weights), dropout
        )
        return (
            logits
            if topology.output_nodes is None
            else logits.index_select(0, topology.output_nodes)
        )
