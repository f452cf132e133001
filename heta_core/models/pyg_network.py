"""An adapter from a user's PyG module to `HeteroGNN`."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.pyg_names import TypeNames
from heta_core.models.base import HeteroGNN, TrainingConfig
from heta_core.models.layers import (
    Dropout,
    make_torch_generator,
    sample_normal_tensor,
    skip_dropout,
)
from heta_core.models.pyg_edge_types import EdgeType, EdgeTypeMapping
from heta_core.models.pyg_weighting import EdgeWeightMode, copy_module_tree
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology
from heta_core.store.scope import report_user_code

RANDOM_FEATURE_CHANNELS = 64

EdgeTensorDict = dict[EdgeType, Tensor]


def _replace_undefined_gradients(gradient: Tensor | None) -> Tensor | None:
    """Zero non-finite gradients, which GCN normalization produces at a weighted degree of 0."""
    return None if gradient is None else gradient.nan_to_num(0, 0, 0)


class IdentityProjection(nn.Module):
    """A substitute for `Projection` that returns the dense node features unchanged.

    Args:
        graph: The training graph.
        use_random_features: Whether types without features get fixed random ones, stored in
            `codes`. Injected nodes get zeros, as they get no embedding in the built-in models.
    """

    anchor: Tensor

    def __init__(self, graph: Graph, use_random_features: bool) -> None:
        super().__init__()
        self.num_features_by_type = {
            node_type: nodes.num_features for node_type, nodes in graph.nodes.items()
        }
        self.random_feature_types = [
            node_type
            for node_type, num_features in self.num_features_by_type.items()
            if use_random_features and not num_features
        ]
        self.node_types = [
            node_type
            for node_type, num_features in self.num_features_by_type.items()
            if use_random_features or num_features
        ]
        random_features = (
            sample_normal_tensor(
                make_torch_generator("codes", type_index),
                graph.nodes[node_type].count,
                RANDOM_FEATURE_CHANNELS,
            )
            for type_index, node_type in enumerate(self.random_feature_types)
        )
        self.codes = nn.ParameterList(
            nn.Parameter(features, requires_grad=False) for features in random_features
        )
        self.register_buffer("anchor", torch.zeros(0, dtype=torch.float32))

    def get_weight_and_bias(self, node_type: str) -> tuple[Tensor, Tensor]:
        """Return the identity map in the form of `Projection.get_weight_and_bias`.

        Args:
            node_type: The node type.

        Returns:
            An identity matrix, [num_features, num_features], and a zero bias, [num_features].
        """
        num_features = self.num_features_by_type[node_type] or RANDOM_FEATURE_CHANNELS
        return self.anchor.new_ones(num_features).diag(), self.anchor.new_zeros(num_features)

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        """Build PyG's `x_dict`, which maps each node type to its dense feature matrix.

        Args:
            tensors: The graph's features and edges, on the module's device.

        Returns:
            Node type → dense features, [num_nodes, num_features].
        """
        x_dict = {node_type: features.dense for node_type, features in tensors.features.items()}
        for node_type, random_features in zip(self.random_feature_types, self.codes, strict=True):
            x_dict[node_type] = nn.functional.pad(
                random_features,
                (0, 0, 0, tensors.topology.node_counts[node_type] - len(random_features)),
            )
        return {node_type: x_dict[node_type] for node_type in self.node_types}


@dataclass(frozen=True)
class Behavior:
    """How a user's module uses its input edges and edge weights, as `check_module_behavior` found.

    Attributes:
        ignores_edges: Whether the module's logits are independent of the edges, as an MLP's are.
        edge_weight_error_message: Why attacks cannot use its edge weights, or `None` if they can.
        uses_interception: Whether `EdgeWeightMode` applies the weights, instead of the module.
    """

    ignores_edges: bool = False
    edge_weight_error_message: str | None = None
    uses_interception: bool = False


class PygNetwork(HeteroGNN):
    """A `HeteroGNN` that calls a PyG module with `x_dict` and `edge_index_dict`.

    A module without edge-weight support receives only the edges whose weight is not 0.

    Args:
        graph: The training graph.
        module: The user's module.
        edge_type_mapping: The directed relations for each of the module's edge types.
        use_random_features: Whether node types without features get fixed random ones.
        type_names: The module's names of node types and edge types, where they differ.
    """

    training_config = TrainingConfig(learning_rate=0.005, weight_decay=1e-3, dropout=0)

    def __init__(
        self,
        graph: Graph,
        module: nn.Module,
        edge_type_mapping: EdgeTypeMapping,
        use_random_features: bool,
        type_names: TypeNames | None = None,
    ) -> None:
        nn.Module.__init__(self)
        self.schema = graph.schema
        self.module = module
        self.edge_type_mapping = edge_type_mapping
        self.type_names = type_names or {}
        self.projection = IdentityProjection(graph, use_random_features)  # type: ignore[assignment]
        self.num_classes = len(graph.class_names)
        self.num_target_nodes = len(graph.labels)
        self.dtypes: dict[str, torch.dtype] = {}
        # Annotations are read as strings, since they may use names imported under TYPE_CHECKING.
        parameters = inspect.signature(module.forward, annotation_format=Format.STRING).parameters
        self.edge_weight_parameter = next(
            (name for name in parameters if "edge_weight" in name), None
        )
        self.supports_edge_weight = self.edge_weight_parameter is not None
        self.behavior = Behavior()

    @property
    def device(self) -> torch.device:
        """The torch device on which `module` runs."""
        return self.projection.get_buffer("anchor").device

    def set_behavior(self, behavior: Behavior) -> None:
        """Store `behavior`, which overrides the edge-weight support inferred from `forward`.

        Args:
            behavior: The result of `check_module_behavior`.
        """
        self.supports_edge_weight = behavior.edge_weight_error_message is None
        self.behavior = behavior

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        edge_index_dict, edge_weight_dict = self.build_edge_inputs(topology, edge_weights)
        if self.module.training != (dropout is not skip_dropout):
            self.module.train(dropout is not skip_dropout)
        x_dict = {
            node_type: x.to(self.dtypes.get(node_type, x.dtype))
            for node_type, x in embeddings.items()
        }
        num_target_nodes = topology.node_counts[self.schema.target]
        if self.behavior.uses_interception and edge_weights:
            logits = self._call_intercepted_module(
                x_dict, edge_index_dict, edge_weight_dict, num_target_nodes
            )
        else:
            for edge_weight in edge_weight_dict.values():
                if edge_weight.requires_grad:
                    edge_weight.register_hook(_replace_undefined_gradients)
            logits = self.call_module(x_dict, edge_index_dict, edge_weight_dict, num_target_nodes)
        return logits if topology.output_nodes is None else logits[topology.output_nodes]

    def build_edge_inputs(
        self, topology: Topology, edge_weights: EdgeWeightDict
    ) -> tuple[EdgeTensorDict, EdgeTensorDict]:
        """Convert the edges and weights of each relation to those of the module's edge types.

        Args:
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            Edge type → edge index, [2, num_edges], and edge type → weights, [num_edges].
        """
        edge_index_dict = {}
        edge_weight_dict = {}
        for edge_type, directed_relations in self.edge_type_mapping.items():
            edge_index = torch.cat(
                [
                    torch.stack(topology.get_edge_index(directed_relation))
                    for directed_relation in directed_relations
                ],
                1,
            )
            num_edges = len(topology.edges[directed_relations[0].relation][0])
            ones = torch.ones(num_edges, device=edge_index.device)
            edge_weight = edge_weights.get(directed_relations[0].relation, ones).repeat(
                len(directed_relations)
            )
            # A self-loop is its own reverse, so it is included only once.
            keep_mask = (edge_index[0] != edge_index[1]) | (
                torch.arange(len(edge_weight), device=edge_index.device) < num_edges
            )
            keep_mask = keep_mask if self.supports_edge_weight else keep_mask & (edge_weight != 0)
            edge_index_dict[edge_type] = edge_index[:, keep_mask]
            edge_weight_dict[edge_type] = edge_weight[keep_mask]
        return edge_index_dict, edge_weight_dict

    def _call_intercepted_module(
        self,
        x_dict: EmbeddingDict,
        edge_index_dict: EdgeTensorDict,
        edge_weight_dict: EdgeTensorDict,
        num_target_nodes: int,
    ) -> Tensor:
        """Call a copy of the module in `EdgeWeightMode`. Its own weight parameter receives ones."""
        # In reverse order the edges miss any cache that an unweighted call has filled.
        edge_index_dict = {key: edge_index.flip(1) for key, edge_index in edge_index_dict.items()}
        edge_weights = [edge_weight.flip(0) for edge_weight in edge_weight_dict.values()]
        ones = {key: torch.ones_like(edge_weight) for key, edge_weight in edge_weight_dict.items()}
        network = copy_module_tree(self)
        with EdgeWeightMode(edge_index_dict.values(), edge_weights):
            return network.call_module(x_dict, edge_index_dict, ones, num_target_nodes)

    def call_module(
        self,
        x_dict: EmbeddingDict,
        edge_index_dict: Any,
        edge_weight_dict: Any,
        num_target_nodes: int | None = None,
    ) -> Tensor:
        """Call the wrapped PyG module's `forward`, and validate the logits that it returns.

        Args:
            x_dict: Node type → features, [num_nodes, num_features].
            edge_index_dict: Edge type → edge index, [2, num_edges].
            edge_weight_dict: Edge type → weights, [num_edges]. Passed only if `forward` has a
                parameter whose name contains "edge_weight".
            num_target_nodes: The expected number of output rows. Default: as in the training graph.

        Returns:
            Logits, [num_target_nodes, num_classes], in float32 unless the network was converted.

        Raises:
            SettingError: If the module raises an exception, or returns no logits of that shape.
        """
        report_user_code()
        x_dict, edge_index_dict, edge_weight_dict = (
            {self.type_names.get(key, key): value for key, value in inputs.items()}
            for inputs in (x_dict, edge_index_dict, edge_weight_dict)
        )
        try:
            output = self.module(
                x_dict,
                edge_index_dict,
                **(
                    {self.edge_weight_parameter: edge_weight_dict}
                    if self.edge_weight_parameter
                    else {}
                ),
            )
        except MemoryError, torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise SettingError(
                f"The module failed on x_dict and edge_index_dict: {error!r}. "
                "After an injection the graph has more nodes than in training, which an "
                "embedding table must support."
            ) from error
        target = self.type_names.get(self.schema.target, self.schema.target)
        logits = output.get(target) if isinstance(output, Mapping) else output
        expected_shape = num_target_nodes or self.num_target_nodes, self.num_classes
        if not isinstance(logits, Tensor) or logits.shape != expected_shape:
            actual = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SettingError(
                f"The module must return logits of shape {list(expected_shape)} for "
                f"{target}, as a tensor or in a dictionary by node type, got {actual}."
            )
        return logits.to(self.projection.get_buffer("anchor").dtype)
