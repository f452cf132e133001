"""Recording of the outputs of a module's graph layers, to name the layer at which a check fails."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.pyg_edge_ids import is_index_tensor, iter_tensors
from heta_core.models.pyg_runner import ForwardRunner
from heta_core.models.pyg_weighting import copy_module_tree
from heta_core.ops.topology import EdgeWeightDict


class LayerError(Exception):
    """An exception in a forward pass. The message names the innermost layer that was running."""


@dataclass(frozen=True)
class LayerOutputs:
    """The results of one forward pass.

    Attributes:
        by_call: (A layer's description, the number of its earlier calls) → its flattened output,
            in order of completion. The last entry has the logits.
    """

    by_call: dict[tuple[str, int], Tensor]

    @property
    def logits(self) -> Tensor:
        """The flattened logits."""
        return next(reversed(self.by_call.values()))


def _describe_layer(name: str, layer: nn.Module) -> str:
    aggregation = getattr(layer, "aggr", None)
    suffix = f", aggr={aggregation}" if aggregation else ""
    return f"the layer {name!r} ({type(layer).__name__}{suffix})"


def record_layer_outputs(
    runner: ForwardRunner, graph: Graph, edge_weights: EdgeWeightDict | None = None
) -> LayerOutputs:
    """Run a copy of a network, and record the output of each submodule that receives edges.

    Args:
        runner: The network.
        graph: The graph to run it on.
        edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

    Returns:
        The outputs.

    Raises:
        LayerError: If the module raises an exception.
    """
    network = copy_module_tree(runner.network)
    root_description = f"the forward() of {type(network.module).__name__}"
    running_layers = [root_description]
    outputs: dict[tuple[str, int], Tensor] = {}
    call_counts: Counter[str] = Counter()

    def has_edge_argument(args: Any, kwargs: Any) -> bool:
        return any(
            is_index_tensor(tensor) and tensor.dim() == 2 for tensor in iter_tensors([args, kwargs])
        )

    def enter_layer(description: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        is_graph_layer = hasattr(layer, "propagate") or has_edge_argument(args, kwargs)
        running_layers.append(description if is_graph_layer else running_layers[-1])

    def exit_layer(description: str, layer: nn.Module, args: Any, output: Any) -> None:
        if running_layers.pop() != description:
            return
        tensors = [
            tensor.flatten().float()
            for tensor in iter_tensors(output)
            if tensor.is_floating_point() and tensor.layout == torch.strided and tensor.numel()
        ]
        if tensors:
            outputs[description, call_counts[description]] = torch.cat(tensors)
            call_counts[description] += 1

    for name, layer in network.module.named_modules():
        # A script module is shared with the original, and does not support hooks.
        if name and not isinstance(layer, torch.jit.ScriptModule):
            description = _describe_layer(name, layer)
            layer.register_forward_pre_hook(partial(enter_layer, description), with_kwargs=True)
            layer.register_forward_hook(partial(exit_layer, description))
    try:
        logits = replace(runner, network=network).compute_logits(graph, edge_weights)
    except SettingError as error:
        raise LayerError(f"{running_layers[-1]} raises {error.__cause__ or error!r}") from error
    return LayerOutputs(outputs | {(root_description, 0): logits.flatten()})
