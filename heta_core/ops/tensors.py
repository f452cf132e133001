"""The input of a model: a graph's features and topology on a device."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from heta_core.graph import Graph
from heta_core.ops.kernels import spmm
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import Topology


@dataclass(frozen=True)
class SparseFeatures:
    """A sparse feature matrix of shape [num_nodes, num_features].

    Attributes:
        pattern: The positions of the non-zero entries.
        values: Shape [num_entries], or `None` if all are 1, as in a bag of words.
    """

    pattern: Pattern
    values: Tensor | None

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array, device: torch.device) -> SparseFeatures:
        """Copy a feature matrix to a device.

        Args:
            matrix: Shape [num_nodes, num_features].
            device: The destination device.

        Returns:
            The sparse features.
        """
        values = None if (matrix.data == 1).all() else torch.tensor(matrix.data, device=device)
        return cls(Pattern.from_scipy(matrix, device), values)

    @cached_property
    def dense(self) -> Tensor:
        """The features as a dense tensor of shape [num_nodes, num_features]."""
        pattern = self.pattern
        matrix = torch.zeros(pattern.num_rows, pattern.num_cols, device=pattern.col.device)
        matrix[pattern.row, pattern.col] = 1 if self.values is None else self.values
        return matrix

    def __matmul__(self, weight: Tensor) -> Tensor:
        return spmm(self.pattern, None if self.values is None else self.values.to(weight), weight)


@dataclass(frozen=True)
class GraphTensors:
    """A graph on a device, as the input of a model.

    Attributes:
        topology: The edges.
        features: The features of each node type that has any.
    """

    topology: Topology
    features: dict[str, SparseFeatures]

    @classmethod
    def from_graph(cls, graph: Graph, device: torch.device) -> GraphTensors:
        """Copy a graph's edges and features to a device.

        Args:
            graph: The graph.
            device: The destination device.

        Returns:
            The input for which a model computes the logits of all target nodes.
        """
        features = {
            node_type: SparseFeatures.from_scipy(nodes.features, device)
            for node_type, nodes in graph.nodes.items()
            if nodes.features is not None
        }
        return cls(Topology.from_graph(graph, device), features)

    def restrict_to_output_nodes(self, output_nodes: np.ndarray) -> GraphTensors:
        """Return a copy for which a model computes only the logits of `output_nodes`.

        Args:
            output_nodes: Distinct indices into the target type, shape [num_output_nodes].

        Returns:
            A copy for which a model returns logits in the order of `output_nodes`, and skips the
            nodes outside their receptive field.
        """
        index = torch.tensor(output_nodes, device=self.topology.device)
        return replace(self, topology=self.topology.restrict_to_output_nodes(index))
