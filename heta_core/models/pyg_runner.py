"""Forward passes of a user's module on edited graphs, and comparison of their logits."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from heta_core.digests import make_rng
from heta_core.errors import SettingError
from heta_core.graph import EdgeSet, Graph
from heta_core.models.pyg_network import PygNetwork
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict

EdgeMasks = dict[str, np.ndarray]

# Relative to the largest absolute logit. The order of summation on a GPU is nondeterministic.
TOLERANCE_BY_DTYPE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
DEFAULT_TOLERANCE = 1e-4

STALE_GRAPH_REMEDY = (
    "An attack's edits would not reach that part, and the model would look robust. In forward(), "
    "compute everything that depends on edges from edge_index_dict: pass cached=False to layers "
    "such as GCNConv, and move precomputed aggregations, normalizations and adjacency matrices "
    "out of __init__ and build."
)


@dataclass(frozen=True)
class ForwardRunner:
    """A user's network and its graph, on which `check_module_behavior` runs forward passes.

    Attributes:
        network: The wrapped module.
        graph: The graph that it was built or trained on.
        name: The model's name, for error messages.
    """

    network: PygNetwork
    graph: Graph
    name: str

    @property
    def device(self) -> torch.device:
        """The torch device of `network`."""
        return self.network.device

    @property
    def relative_tolerance(self) -> float:
        """The rounding error of the least precise dtype, relative to the largest logit."""
        dtypes = {parameter.dtype for parameter in self.network.parameters()}
        return max([DEFAULT_TOLERANCE, *(TOLERANCE_BY_DTYPE.get(dtype, 0) for dtype in dtypes)])

    def compute_logits(self, graph: Graph, edge_weights: EdgeWeightDict | None = None) -> Tensor:
        """Run the network on a graph.

        Args:
            graph: `self.graph`, or an edited copy.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            Logits, [num_target_nodes, num_classes].
        """
        return self.network(GraphTensors.from_graph(graph, self.device), edge_weights)

    def compute_edited_logits(self, graph: Graph) -> Tensor:
        """Run the network on a graph with other edges than its first.

        Args:
            graph: An edited copy of `self.graph`.

        Returns:
            Logits, [num_target_nodes, num_classes].

        Raises:
            SettingError: If `forward` raises, which suggests that it uses stored edges.
        """
        try:
            return self.compute_logits(graph)
        except SettingError as error:
            raise SettingError(
                f"The model {self.name!r} runs on its first graph, but fails once edges are moved "
                f"or removed ({error.__cause__ or error!r}), so it probably kept that graph. "
                f"{STALE_GRAPH_REMEDY}"
            ) from error

    def are_logits_different(self, expected: Tensor, actual: Tensor) -> bool:
        """Compare two outputs with `relative_tolerance`.

        Args:
            expected: The reference output.
            actual: An output of the same shape.

        Returns:
            Whether any element differs by more than the tolerance.
        """
        scale = float(expected.detach().nan_to_num(0, 0, 0).abs().max())
        tolerance = self.relative_tolerance * scale
        return not torch.allclose(expected, actual, rtol=0, atol=tolerance, equal_nan=True)

    def convert_masks_to_weights(self, keep_masks: EdgeMasks) -> dict[str, Tensor]:
        """Convert edge masks to the equivalent edge weights.

        Args:
            keep_masks: Relation name → the edges to keep.

        Returns:
            Relation name → weights of 0 and 1, which require a gradient.
        """
        return {
            relation_name: torch.tensor(
                mask, dtype=torch.float32, device=self.device, requires_grad=True
            )
            for relation_name, mask in keep_masks.items()
        }


def sample_edge_masks(graph: Graph) -> EdgeMasks:
    """Sample half of each relation's edges, rounded up, as some layers need an edge.

    Args:
        graph: The graph.

    Returns:
        Relation name → a boolean mask, [num_edges].
    """
    generator = make_rng("behavior deletion", 0)
    return {
        relation_name: generator.permutation(len(edges)) % 2 == 0
        for relation_name, edges in graph.edges.items()
    }


def filter_edges(graph: Graph, keep_masks: EdgeMasks) -> Graph:
    """Delete edges from a graph.

    Args:
        graph: The graph.
        keep_masks: Relation name → the edges to keep. An omitted relation keeps all.

    Returns:
        The edited copy.
    """
    edges = {
        relation_name: EdgeSet(graph.edges[relation_name].keys[mask])
        for relation_name, mask in keep_masks.items()
    }
    return replace(graph, edges={**graph.edges, **edges})
