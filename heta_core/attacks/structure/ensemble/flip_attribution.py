"""Attribution of a loss decrease to edge flips that were evaluated simultaneously."""

import torch
from torch import Tensor

from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import Topology


class FlipAttribution:
    """An estimator of each flip's contribution to the loss decrease of the attacked nodes.

    A node's loss decrease is divided among its incident flips or, if it has none, among the flips
    incident to its neighbors.

    Args:
        edge_space: The index space of all possible edges.
        topology: The clean graph's structure.
        target_nodes: The attacked nodes' indices within the target type, shape [num_target_nodes].
    """

    def __init__(
        self, edge_space: EdgeIndexSpace, topology: Topology, target_nodes: Tensor
    ) -> None:
        self.topology = topology
        self.num_global_nodes = edge_space.graph.num_nodes
        self.global_target_nodes = (
            target_nodes + edge_space.node_type_offsets[topology.schema.target]
        )

    def __call__(self, endpoints: Tensor, loss_decrease: Tensor) -> Tensor:
        """Estimate each edge flip's contribution to the attacked nodes' loss decrease.

        Args:
            endpoints: Global node indices of each flip, shape [num_flips, 2].
            loss_decrease: Shape [num_target_nodes].

        Returns:
            The loss decrease per flip, shape [num_flips].
        """
        loss_decrease = loss_decrease.new_zeros(self.num_global_nodes).index_copy(
            0, self.global_target_nodes, loss_decrease
        )
        flip_counts = torch.bincount(endpoints.flatten(), minlength=self.num_global_nodes).to(
            loss_decrease
        )
        indirect_decrease = torch.where(
            flip_counts > 0, 0, loss_decrease / self._sum_over_neighbors(flip_counts).clamp(min=1)
        )
        return (
            loss_decrease / flip_counts.clamp(min=1) + self._sum_over_neighbors(indirect_decrease)
        )[endpoints].sum(1)

    def _sum_over_neighbors(self, values: Tensor) -> Tensor:
        """Sum `values`, shape [num_global_nodes], over each node's neighbors in all relations."""
        counts = self.topology.node_counts
        values_by_type = dict(
            zip(counts, values[:, None].split(list(counts.values())), strict=True)
        )
        sums = {
            node_type: torch.zeros_like(type_values)
            for node_type, type_values in values_by_type.items()
        }
        for directed_relation in self.topology.schema.directed_relations:
            pattern = self.topology.get_adjacency(directed_relation).pattern
            sums[directed_relation.receiver] += spmm(
                pattern, None, values_by_type[directed_relation.sender]
            )
        return torch.cat(list(sums.values()))[:, 0]
