"""Numerical verification that edge weight 0 equals deletion in a user's module."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.models.pyg_interception_checks import describe_interception_error
from heta_core.models.pyg_network import Behavior
from heta_core.models.pyg_runner import EdgeMasks, ForwardRunner, filter_edges
from heta_core.models.pyg_weighting import copy_module_tree


def verify_edge_weights(
    runner: ForwardRunner, keep_masks: EdgeMasks, clean_logits: Tensor, deletion_logits: Tensor
) -> Behavior:
    """Find a correct way to apply edge weights: the module's own parameter, or else interception.

    Args:
        runner: The network and its graph.
        keep_masks: Relation name → a sample of the edges.
        clean_logits: The logits on the graph.
        deletion_logits: The logits on the graph with only the edges of `keep_masks`.

    Returns:
        The way that passed, or the reasons why neither did.
    """
    parameter_error = None
    if runner.network.edge_weight_parameter:
        parameter_error = _describe_parameter_error(
            runner, keep_masks, clean_logits, deletion_logits
        )
        if parameter_error is None:
            return Behavior()
    behavior = Behavior(uses_interception=True)
    network = copy_module_tree(runner.network)
    network.set_behavior(behavior)
    error = describe_interception_error(replace(runner, network=network), keep_masks)
    if error is None:
        return behavior
    suffix = f". Also, {parameter_error}" if parameter_error else ""
    return Behavior(edge_weight_error_message=f"{error}{suffix}")


def _describe_parameter_error(
    runner: ForwardRunner,
    keep_masks: EdgeMasks,
    clean_logits: Tensor,
    deletion_logits: Tensor,
) -> str | None:
    """Describe why attacks cannot use the module's own weight parameter, or return `None`.

    Attacks represent an absent edge by weight 0, and need the gradient of every relation's weights.
    """
    graph = runner.graph
    parameter_name = runner.network.edge_weight_parameter
    edge_weights = runner.convert_masks_to_weights(keep_masks)
    try:
        with torch.enable_grad():
            logits = runner.compute_logits(graph, edge_weights)
            loss = nn.functional.cross_entropy(logits, logits.argmin(1))
            # The sum keeps the loss differentiable where a frozen module ignores the weights.
            loss = loss + 0 * torch.cat(list(edge_weights.values())).sum()
            gradients = torch.autograd.grad(loss, list(edge_weights.values()))
    except torch.OutOfMemoryError:
        raise
    except (SettingError, RuntimeError) as error:
        return f"it fails when {parameter_name} requires a gradient ({error.__cause__ or error!r})"
    if not runner.are_logits_different(clean_logits, logits):
        return f"its forward() accepts {parameter_name} but does not use it"
    if runner.are_logits_different(deletion_logits, logits):
        return (
            f"weight 0 in {parameter_name} does not give the logits of deleting the edge. Every "
            "layer and relation must use the weights, and a mean must divide by their sum"
        )
    for relation_name, gradient in zip(edge_weights, gradients, strict=True):
        if not gradient.any() and runner.are_logits_different(
            clean_logits,
            runner.compute_logits(filter_edges(graph, {relation_name: keep_masks[relation_name]})),
        ):
            return (
                f"its logits have no gradient in {parameter_name} for the relation "
                f"{relation_name!r}"
            )
    return None
