"""An adapter from the function that a user's defence returns to `HeteroGNN`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from heta_core.defences.inputs import (
    GraphInputs,
    ModelFunction,
    get_dense_features,
    make_graph_inputs,
    remove_absent_edges,
)
from heta_core.errors import HetaError, SettingError
from heta_core.graph import Graph
from heta_core.models.base import HeteroGNN
from heta_core.models.custom_training import seed_global_generators
from heta_core.models.layers import Dropout
from heta_core.models.pyg_network import IdentityProjection
from heta_core.models.trained_model import ModelSpec
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology
from heta_core.store.scope import report_user_code

DefendedFunction = Callable[[GraphInputs], Tensor]
"""A function from `GraphInputs` to the target type's logits, [num_nodes, num_classes]."""


@contextmanager
def enter_defence_code(spec: ModelSpec, device: torch.device) -> Iterator[None]:
    """Run a user's defence with seeded global generators, and keep its results off the disk cache.

    Args:
        spec: The defended model's name, which ends in the defence, and its seed.
        device: The model's device.

    Raises:
        SettingError: If the block raises an exception other than a `HetaError` or a memory error.
    """
    name = spec.model.rpartition("+")[2]
    report_user_code()
    with seed_global_generators(f"+{name}", spec.seed, device):
        try:
            yield
        except HetaError, MemoryError, torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise SettingError(f"The defence {name!r} failed: {error!r}.") from error


@dataclass(frozen=True)
class GradientMasking:
    """The inputs for which a defence has no usable gradient.

    Attributes:
        node_types: The types whose features have none.
        relations: The relations whose edge weights have none.
        reads_absent_edges: Whether an edge of weight 0 changes the logits. `relations` then has
            every relation.
    """

    node_types: tuple[str, ...] = ()
    relations: tuple[str, ...] = ()
    reads_absent_edges: bool = False

    def describe_inputs(self) -> str:
        """List the inputs, as in "the features of paper and the edges of cites"; empty for none."""
        cause = ", since it reads edges of weight 0 as present" if self.reads_absent_edges else ""
        phrases = []
        if self.node_types:
            phrases.append(f"the features of {', '.join(self.node_types)}")
        if self.relations:
            phrases.append(f"the edges of {', '.join(self.relations)}{cause}")
        return " and ".join(phrases)

    def detach_inputs(self, inputs: GraphInputs, masked: bool) -> GraphInputs:
        """Detach from autograd either the inputs that have no usable gradient, or all others.

        Args:
            inputs: The graph.
            masked: Whether to detach `node_types` and `relations`, instead of the others.

        Returns:
            A copy with equal values.
        """
        return replace(
            inputs,
            x_dict={
                name: x.detach() if (name in self.node_types) == masked else x
                for name, x in inputs.x_dict.items()
            },
            edge_weight_dict={
                name: weight.detach() if (name in self.relations) == masked else weight
                for name, weight in inputs.edge_weight_dict.items()
            },
        )


class _RawFeatureProjection(IdentityProjection):
    """An identity projection that also returns the types without features, with 0 columns."""

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        return get_dense_features(tensors)


class DefendedNetwork(HeteroGNN):
    """A `HeteroGNN` that calls a user's defence on raw features.

    For the inputs in `masking`, the backward pass is that of the first model that the defence
    trained (BPDA; Athalye et al., ICML 2018). The logits are always the defence's.

    Args:
        graph: The training graph.
        spec: The defended model's name and seed.
        function: The result of the user's `build_defence`.
        models: The models that it trained. At least one.
    """

    def __init__(
        self,
        graph: Graph,
        spec: ModelSpec,
        function: DefendedFunction,
        models: Sequence[ModelFunction],
    ) -> None:
        nn.Module.__init__(self)
        self.schema = graph.schema
        self.spec = spec
        self.num_classes = len(graph.class_names)
        self.function = function
        self.models = nn.ModuleList(models)
        self.projection = _RawFeatureProjection(graph, use_random_features=False)  # type: ignore[assignment]
        self.supports_edge_weight = all(model.network.supports_edge_weight for model in models)
        self.masking = GradientMasking()

    def call_defence(self, inputs: GraphInputs) -> Tensor:
        """Call the user's function, and validate the logits that it returns.

        Args:
            inputs: The graph.

        Returns:
            Logits, [num_target_nodes, num_classes].

        Raises:
            SettingError: If the function raises an exception, or returns no logits of that shape.
        """
        x = inputs.x_dict[self.schema.target]
        # Copies of the dictionaries, so that assignments to them affect only this call.
        arguments = replace(
            inputs,
            x_dict=dict(inputs.x_dict),
            edge_index_dict=dict(inputs.edge_index_dict),
            edge_weight_dict=dict(inputs.edge_weight_dict),
        )
        with enter_defence_code(self.spec, x.device):
            logits = self.function(arguments)
        expected_shape = len(x), self.num_classes
        if not isinstance(logits, Tensor) or logits.shape != expected_shape:
            actual = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SettingError(
                f"The defence of {self.spec.model!r} must return logits of shape "
                f"{list(expected_shape)} for {self.schema.target}, got {actual}."
            )
        return logits.to(x)

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        inputs = make_graph_inputs(embeddings, topology, edge_weights)
        defence_inputs = self.masking.detach_inputs(inputs, masked=True)
        if self.masking.reads_absent_edges or not self.supports_edge_weight:
            defence_inputs = remove_absent_edges(defence_inputs)
        logits = self.call_defence(defence_inputs)
        masked_inputs = self.masking.detach_inputs(inputs, masked=False)
        masked_tensors = [*masked_inputs.x_dict.values(), *masked_inputs.edge_weight_dict.values()]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in masked_tensors):
            undefended_logits = self.models[0](masked_inputs)
            logits = logits + (undefended_logits - undefended_logits.detach())
        return logits if topology.output_nodes is None else logits[topology.output_nodes]

    def project_features(self, node_type: str, features: Tensor) -> Tensor:
        return features

    def compute_detection_penalty(self, node_type: str, features: Tensor) -> Tensor:
        """Add the user's penalty, if the defence has that method, to that of inner defences."""
        penalty = self.get_submodule("models.0.network").compute_detection_penalty(  # type: ignore[operator]
            node_type, features
        )
        if compute_penalty := getattr(self.function, "compute_detection_penalty", None):
            with enter_defence_code(self.spec, features.device):
                return penalty + compute_penalty(node_type, features)
        return penalty
