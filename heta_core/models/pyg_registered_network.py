"""The network of a model from `register_model`, which builds the user's module for a graph."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.pyg_names import TypeNames, make_identifier_names, rename_types
from heta_core.models.pyg_edge_types import EdgeType
from heta_core.models.pyg_network import IdentityProjection, PygNetwork
from heta_core.models.pyg_support import translate_pyg_type_error
from heta_core.models.stored_tensors import find_stored_tensors
from heta_core.ops.tensors import GraphTensors

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

ModuleBuilder = Callable[[Any], nn.Module]


@dataclass(frozen=True)
class _BuildResult:
    """A module after its first forward pass.

    Attributes:
        network: The wrapped module.
        unread_edge_types: The edge types whose edges the pass did not read, by the graph's names.
        rng_state: The state of torch's global generator after the pass.
    """

    network: PygNetwork
    unread_edge_types: set[EdgeType]
    rng_state: Tensor


class RegisteredNetwork(PygNetwork):
    """A trainable `PygNetwork`, which `register_model` subclasses for each model.

    Attributes:
        build: The user's function from a `HeteroData`, with `x` on every node type, to a module.
    """

    build: ClassVar[ModuleBuilder]

    def __init__(self, graph: Graph, generator: torch.Generator) -> None:
        result = _build_with_accepted_names(type(self).build, graph)
        torch.set_rng_state(result.rng_state)
        network = result.network
        super().__init__(graph, network.module, network.edge_type_mapping, True, network.type_names)


def _build_with_accepted_names(build: ModuleBuilder, graph: Graph) -> _BuildResult:
    """Build a module with identifiers as type names, unless it depends on the graph's own names.

    Such a module fails with the identifiers, or reads fewer edge types, as `HeteroConv` does.
    """
    tensors = GraphTensors.from_graph(graph, torch.device("cpu"))
    type_names = make_identifier_names(graph.nodes, graph.edge_types)
    initial_rng_state = torch.get_rng_state()

    def build_with_graph_names() -> _BuildResult:
        torch.set_rng_state(initial_rng_state)
        return _build_network(build, graph, tensors, {})

    try:
        result = _build_network(build, graph, tensors, type_names)
    except Exception as error:
        if not type_names:
            raise
        try:
            return build_with_graph_names()
        except Exception as second_error:
            error.add_note(f"With the graph's own type names it fails with {second_error!r}.")
            raise error from error.__cause__
    if result.unread_edge_types & set(type_names):
        with suppress(Exception):
            alternative = build_with_graph_names()
            if len(alternative.unread_edge_types) < len(result.unread_edge_types):
                return alternative
    return result


def make_module_data(graph: Graph, tensors: GraphTensors, type_names: TypeNames) -> HeteroData:
    """Build the data that a user's `build` and `fit` functions receive.

    Args:
        graph: The training graph, without test labels.
        tensors: The graph on the CPU.
        type_names: The module's name for each type that it calls differently from `graph`.

    Returns:
        The graph with `x` on every node type, and the attributes `target` and `num_classes`.
    """
    data: HeteroData = graph.to_pyg()
    for node_type, features in IdentityProjection(graph, use_random_features=True)(tensors).items():
        data[node_type].x = features
    data = rename_types(data, type_names)
    data.target = type_names.get(graph.schema.target, graph.schema.target)
    data.num_classes = len(graph.class_names)
    return data


def _build_network(
    build: ModuleBuilder, graph: Graph, tensors: GraphTensors, type_names: TypeNames
) -> _BuildResult:
    data = make_module_data(graph, tensors, type_names)
    with translate_pyg_type_error():
        module = build(data)
    if not isinstance(module, nn.Module):
        raise SettingError(f"build must return a torch.nn.Module, not {type(module).__name__}.")
    edge_type_mapping = {
        edge_type: (directed_relation,) for edge_type, directed_relation in graph.edge_types.items()
    }
    network = PygNetwork(graph, module.eval(), edge_type_mapping, True, type_names)
    edge_index_dict, edge_weight_dict = network.build_edge_inputs(tensors.topology, {})
    # The first forward pass initializes lazy layers.
    with torch.no_grad():
        x_dict = network.projection(tensors)
        operands = find_stored_tensors(
            [lambda: network.call_module(x_dict, edge_index_dict, edge_weight_dict)]
        )
    unread_edge_types = {
        edge_type
        for edge_type, edge_index in edge_index_dict.items()
        if not any(operand is edge_index for operand in operands)
    }
    return _BuildResult(network, unread_edge_types, torch.get_rng_state())
