"""The tensors that a user's defence reads, and a trained model as a function of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self, cast

import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import Dropout, skip_dropout
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.ops.tensors import GraphTensors, SparseFeatures
from heta_core.ops.topology import EdgeWeightDict, Topology


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """A clean or attacked graph as tensors: the input of a defence and of a `ModelFunction`.

    Attacks share these tensors between calls, so they must not be modified in place.

    Attributes:
        x_dict: Node type → features, [num_nodes, num_features], with the injected nodes last. A
            type without features has 0 columns.
        edge_index_dict: Relation name → heads and tails, [2, num_edges]. Each edge is listed once,
            and carries messages in both directions.
        edge_weight_dict: Relation name → weights from 0 to 1, [num_edges]. An edge of weight 0 is
            absent: attacks list their candidate edges that way.
    """

    x_dict: Mapping[str, Tensor]
    edge_index_dict: Mapping[str, Tensor]
    edge_weight_dict: Mapping[str, Tensor]
    # Reused while the edges are unchanged, with its memoized adjacencies.
    _topology: Topology = field(repr=False)

    @classmethod
    def from_graph(cls, graph: Graph, device: DeviceChoice = None) -> GraphInputs:
        """Convert a graph to tensors.

        Args:
            graph: A clean or attacked graph.
            device: The device of the tensors. Default: chosen automatically.

        Returns:
            The inputs, with weight 1 for every edge.
        """
        tensors = GraphTensors.from_graph(graph, resolve_device(device))
        return make_graph_inputs(get_dense_features(tensors), tensors.topology, {})

    def scale_edges(self, factors: Mapping[str, Tensor]) -> Self:
        """Multiply edge weights, which preserves their gradients.

        Args:
            factors: Relation name → a boolean mask of the edges to keep, or factors from 0 to 1.
                Shape [num_edges]. Other relations are unchanged.

        Returns:
            A copy with the scaled weights.

        Raises:
            SettingError: If a relation does not exist, or its factors have another shape.
        """
        edge_weight_dict = dict(self.edge_weight_dict)
        for name, relation_factors in factors.items():
            edge_weight = edge_weight_dict[self._topology.schema.get_relation(name).name]
            _require_shape(f"factors[{name!r}]", relation_factors, [len(edge_weight)])
            edge_weight_dict[name] = edge_weight * relation_factors.to(edge_weight)
        return replace(self, edge_weight_dict=edge_weight_dict)

    def replace_features(self, x_dict: Mapping[str, Tensor]) -> Self:
        """Replace the features of some node types.

        Args:
            x_dict: Node type → features, [num_nodes, num_features]. Other types are unchanged.

        Returns:
            A copy with these features.

        Raises:
            SettingError: If a node type does not exist, or has another number of nodes.
        """
        for node_type, x in x_dict.items():
            if node_type not in self.x_dict:
                raise SettingError(
                    f"x_dict has the unknown node type {node_type!r}. Choose from: "
                    f"{', '.join(self.x_dict)}."
                )
            _require_shape(f"x_dict[{node_type!r}]", x, [len(self.x_dict[node_type]), x.shape[-1]])
        return replace(self, x_dict={**self.x_dict, **x_dict})

    def replace_edges(self, relation: str, edge_index: Tensor, edge_weight: Tensor) -> Self:
        """Replace the edges of one relation, for example to add those of a nearest-neighbor graph.

        Args:
            relation: The relation's name.
            edge_index: Heads and tails, [2, num_edges], in any order.
            edge_weight: Weights, [num_edges]. Those of a repeated edge are summed.

        Returns:
            A copy whose edges in `relation` are these, sorted by head and tail.

        Raises:
            SettingError: If the relation or an endpoint does not exist, or a shape is wrong.
        """
        topology = self._topology
        definition = topology.schema.get_relation(relation)
        _require_shape("edge_index", edge_index, [2, edge_weight.numel()])
        counts = [topology.node_counts[name] for name in (definition.head, definition.tail)]
        if ((edge_index < 0) | (edge_index >= edge_index.new_tensor(counts)[:, None])).any():
            raise SettingError(
                f"edge_index has a node outside the {counts[0]:,} heads or {counts[1]:,} tails of "
                f"{relation!r}."
            )
        keys, inverse = (edge_index[0].long() * counts[1] + edge_index[1]).unique(
            return_inverse=True
        )
        edges = {
            **self.edge_index_dict,
            relation: torch.stack([keys // counts[1], keys % counts[1]]),
        }
        edge_weight = edge_weight.to(self.edge_weight_dict[relation])
        summed_weight = edge_weight.new_zeros(len(keys)).index_add(0, inverse, edge_weight)
        return replace(
            self,
            edge_index_dict=edges,
            edge_weight_dict={**self.edge_weight_dict, relation: summed_weight},
            _topology=_copy_topology(topology, edges),
        )


def _require_shape(name: str, tensor: Tensor, expected_shape: list[int]) -> None:
    if list(tensor.shape) != expected_shape:
        raise SettingError(f"{name} must have shape {expected_shape}, got {list(tensor.shape)}.")


def _copy_topology(topology: Topology, edges: Mapping[str, Tensor]) -> Topology:
    return Topology(topology.schema, topology.node_counts, edges, topology.device)


def get_dense_features(tensors: GraphTensors) -> dict[str, Tensor]:
    """Return node type → dense features, with 0 columns for a type without features."""
    topology = tensors.topology
    return {
        node_type: tensors.features[node_type].dense
        if node_type in tensors.features
        else torch.zeros(count, 0, device=topology.device)
        for node_type, count in topology.node_counts.items()
    }


def make_graph_inputs(
    x_dict: Mapping[str, Tensor], topology: Topology, edge_weights: EdgeWeightDict
) -> GraphInputs:
    """Convert a network's arguments to `GraphInputs`.

    Args:
        x_dict: Node type → raw features. Types without features may be omitted.
        topology: The edges. Its restriction to output nodes is dropped.
        edge_weights: Relation name → weights; 1 for an omitted relation.

    Returns:
        The inputs, with an item for every node type and relation.
    """
    if topology.output_nodes is not None:
        topology = replace(topology, output_nodes=None, _subgraphs_by_depth={})
    device = topology.device
    return GraphInputs(
        {
            node_type: x_dict.get(node_type, torch.zeros(count, 0, device=device))
            for node_type, count in topology.node_counts.items()
        },
        dict(topology.edges),
        {
            name: edge_weights.get(name, torch.ones(edge_index.shape[1], device=device))
            for name, edge_index in topology.edges.items()
        },
        topology,
    )


def remove_absent_edges(inputs: GraphInputs) -> GraphInputs:
    """Remove the edges of weight 0.

    Args:
        inputs: The graph.

    Returns:
        The equivalent graph, which is `inputs` itself if no weight is 0.
    """
    masks = {name: edge_weight != 0 for name, edge_weight in inputs.edge_weight_dict.items()}
    if all(mask.all() for mask in masks.values()):
        return inputs
    edges = {name: inputs.edge_index_dict[name][:, mask] for name, mask in masks.items()}
    return GraphInputs(
        inputs.x_dict,
        edges,
        {name: inputs.edge_weight_dict[name][mask] for name, mask in masks.items()},
        _copy_topology(inputs._topology, edges),
    )


@dataclass(frozen=True)
class _DenseFeatures:
    """Differentiable features, with the part of `SparseFeatures` that projections use."""

    dense: Tensor

    def __matmul__(self, weight: Tensor) -> Tensor:
        return self.dense.to(weight) @ weight


class ModelFunction(nn.Module):
    """A model's logits as a differentiable function of `GraphInputs`. `ModelTrainer` returns it.

    Args:
        network: The network, which is frozen except during training.
        dropout: The dropout function, which is active only during training.
    """

    def __init__(self, network: HeteroGNN, dropout: Dropout = skip_dropout) -> None:
        super().__init__()
        self.network = network
        self.dropout = dropout

    def forward(self, inputs: GraphInputs) -> Tensor:
        """Run the model.

        Args:
            inputs: The training graph, or a copy with other features, edges or injected nodes.

        Returns:
            The logits of all nodes of the target type, [num_nodes, num_classes].

        Raises:
            SettingError: If `inputs` is not a `GraphInputs`, or its edges were changed other than
                by `GraphInputs.replace_edges`.
        """
        if not isinstance(inputs, GraphInputs):
            raise SettingError(f"inputs must be a GraphInputs, got {type(inputs).__name__}.")
        for name, edge_index in inputs._topology.edges.items():
            if inputs.edge_index_dict.get(name) is not edge_index:
                raise SettingError(
                    f"edge_index_dict[{name!r}] was changed. Use GraphInputs.scale_edges or "
                    "GraphInputs.replace_edges."
                )
        # Without weights, HAN and PyG modules use faster kernels.
        if not any(weight.requires_grad for weight in inputs.edge_weight_dict.values()):
            inputs = remove_absent_edges(inputs)
        edge_weights = {
            name: edge_weight
            for name, edge_weight in inputs.edge_weight_dict.items()
            if edge_weight.requires_grad or (edge_weight != 1).any()
        }
        features = {
            node_type: cast(SparseFeatures, _DenseFeatures(x))
            for node_type, x in inputs.x_dict.items()
            if x.shape[1]
        }
        return self.network(GraphTensors(inputs._topology, features), edge_weights, self.dropout)
