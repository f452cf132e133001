"""The state of a node injection in progress, as input to the attacker's frozen model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from heta_core.attacks.frozen_model import FrozenModel
from heta_core.graph import Edit, Graph, InjectNodes, Perturbation
from heta_core.models.trained_model import TrainedModel
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import Topology


@dataclass(frozen=True, eq=False)
class InjectionState(FrozenModel):
    """A frozen model on an immutable, partially perturbed graph.

    Features are projected once, so that applying an edit does not copy the raw features.

    Attributes:
        featureless_graph: The graph with all edits so far, without features.
    """

    featureless_graph: Graph

    @classmethod
    def from_graph(cls, model: TrainedModel, graph: Graph) -> InjectionState:
        """Create the initial state by projecting the features of `graph`.

        Args:
            model: The attacker's frozen model.
            graph: The clean graph.

        Returns:
            The state before any injection.
        """
        embeddings = model.network.projection(GraphTensors.from_graph(graph, model.device))
        return cls(model, embeddings, graph.copy_without_features())

    @cached_property
    def topology(self) -> Topology:
        """The structure of `featureless_graph`, on the model's device."""
        return Topology.from_graph(self.featureless_graph, self.model.device)

    def get_num_nodes(self, node_type: str) -> int:
        """Count the original and injected nodes of `node_type`.

        Args:
            node_type: The type to count.

        Returns:
            The number of original and injected nodes.
        """
        return self.featureless_graph.nodes[node_type].count

    def copy_with_injected_nodes(self, node_type: str, raw_features: Tensor) -> InjectionState:
        """Append isolated nodes to a copy of this state.

        Args:
            node_type: The type of the injected nodes.
            raw_features: Their features, shape [num_new_nodes, num_features].

        Returns:
            The state with the new nodes and their embeddings.
        """
        extended_state = self.copy_with_edits([InjectNodes(1, node_type, len(raw_features))])
        return extended_state.copy_with_injected_features(node_type, raw_features)

    def copy_with_edits(self, edits: Sequence[Edit]) -> InjectionState:
        """Return a copy of this state with the node injections and edge edits in `edits`.

        Args:
            edits: The edits to apply to `featureless_graph`.

        Returns:
            The state with the new structure and unchanged `embeddings`.
        """
        return replace(
            self,
            featureless_graph=Perturbation(tuple(edits)).apply_to_graph(self.featureless_graph),
        )

    @torch.no_grad()
    def query_logits(self) -> Tensor:
        """Run the model on the current graph, without gradients.

        Returns:
            Logits of all nodes of the target type, shape [num_nodes, num_classes].
        """
        return self.compute_logits(self.topology)
