"""Checks of `EdgeWeightMode` on a user's module, against deletion and finite differences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from heta_core.digests import make_rng
from heta_core.graph import EdgeSet, Graph
from heta_core.models.layers import make_torch_generator
from heta_core.models.pyg_layer_outputs import LayerError, LayerOutputs, record_layer_outputs
from heta_core.models.pyg_runner import EdgeMasks, ForwardRunner, filter_edges

# The probe graph is small, so that the cost of its backward passes does not grow with the edges.
PROBE_NODES_PER_TYPE = 64
PROBE_EDGES_PER_NODE = 3
# The fractions of its edges that keep weight 1: for several neighbors, at most one, and none.
PROBE_DENSITIES = (0.5, 0.08, 0)
FINITE_DIFFERENCE_STEP = 0.02
# Relative errors of the gradient. The maximum excludes jumps, such as that of a rounded degree.
MIN_GRADIENT_TOLERANCE = 0.01
MAX_GRADIENT_TOLERANCE = 0.25

DELETION_HINT = (
    "Edges must reach a sum, mean, maximum or softmax by indexing, concatenation and arithmetic "
    "in torch, without being merged, sorted by value or counted by a tensor's size"
)


def describe_interception_error(runner: ForwardRunner, keep_masks: EdgeMasks) -> str | None:
    """Check that intercepted edge weights equal deletion at 0, and have correct gradients.

    Args:
        runner: The graph, and a network whose behavior is `uses_interception`.
        keep_masks: Relation name → a sample of the graph's edges.

    Returns:
        The first failed check, with the layer at which it fails, or `None` if all pass.
    """
    probe_graph = _build_probe_graph(runner.graph)
    generator = make_rng("probe deletion", 0)
    probe_masks = [
        {name: generator.random(len(edges)) < density for name, edges in probe_graph.edges.items()}
        for density in PROBE_DENSITIES
    ]
    checks = [
        *(partial(_describe_deletion_error, runner, probe_graph, masks) for masks in probe_masks),
        partial(_describe_deletion_error, runner, runner.graph, keep_masks),
        *(
            partial(_describe_undefined_gradient, runner, probe_graph, masks)
            for masks in probe_masks[:-1]
        ),
        partial(_describe_finite_difference_error, runner, probe_graph),
    ]
    try:
        return next(filter(None, (run_check() for run_check in checks)), None)
    except LayerError as error:
        return f"on a graph with other edges and weights, {error}"


def _build_probe_graph(graph: Graph) -> Graph:
    """Replace the edges by random ones among a few nodes, so that the other nodes are isolated.

    They include the cases that an attack can create and `graph` may lack: edges in an empty
    relation, an edge with its reverse, and the same pair in two relations.
    """
    generator = make_rng("probe graph", 0)
    nodes = {
        node_type: generator.permutation(count)[: min(PROBE_NODES_PER_TYPE, count * 3 // 4 + 1)]
        for node_type, count in graph.node_counts.items()
    }
    edges = {}
    for relation in graph.schema.relations:
        heads, tails = nodes[relation.head], nodes[relation.tail]
        num_edges = PROBE_EDGES_PER_NODE * max(len(heads), len(tails))
        pairs = np.stack([generator.choice(heads, num_edges), generator.choice(tails, num_edges)])
        if relation.head == relation.tail:
            pairs = np.hstack([pairs, pairs[::-1, : num_edges // 8]])
        edges[relation.name] = EdgeSet.from_endpoints(*pairs)
    return replace(graph, edges=edges)


def _find_first_failing_layer(
    outputs: LayerOutputs, is_failing: Callable[[tuple[str, int]], bool]
) -> str | None:
    """Return the first layer whose output fails a check, or `None` if the logits pass it."""
    *_, logits_key = outputs.by_call
    if not is_failing(logits_key):
        return None
    return next((key for key in outputs.by_call if is_failing(key)), logits_key)[0]


def _describe_deletion_error(
    runner: ForwardRunner, graph: Graph, keep_masks: EdgeMasks
) -> str | None:
    try:
        expected = record_layer_outputs(runner, filter_edges(graph, keep_masks))
    except LayerError:
        # A module need not run without edges.
        if any(mask.any() for mask in keep_masks.values()):
            raise
        return None
    actual = record_layer_outputs(runner, graph, runner.convert_masks_to_weights(keep_masks))

    def is_different(key: tuple[str, int]) -> bool:
        output = expected.by_call.get(key)
        return (
            output is not None
            and output.shape == actual.by_call[key].shape
            and runner.are_logits_different(output, actual.by_call[key])
        )

    layer = _find_first_failing_layer(actual, is_different)
    return layer and f"weight 0 differs from deleting the edge, first in {layer}. {DELETION_HINT}"


def _compute_gradient(output: Tensor, weights: list[Tensor], create_graph: bool = False) -> Tensor:
    """Differentiate a scalar, which need not depend on `weights`. Return a flat tensor."""
    output = output + 0 * torch.cat(weights).square().sum()
    return torch.cat(
        torch.autograd.grad(output, weights, retain_graph=True, create_graph=create_graph)
    )


@torch.enable_grad()
def _describe_undefined_gradient(
    runner: ForwardRunner, graph: Graph, keep_masks: EdgeMasks
) -> str | None:
    """Check at weights 0 and 1 the first derivative, and the second, which the EA attacks need."""
    edge_weights = runner.convert_masks_to_weights(keep_masks)
    weights = list(edge_weights.values())
    outputs = record_layer_outputs(runner, graph, edge_weights)
    errors: list[RuntimeError] = []

    def is_undefined(key: tuple[str, int]) -> bool:
        try:
            gradient = _compute_gradient(outputs.by_call[key].sin().sum(), weights, True)
            second_gradient = _compute_gradient(gradient.sum(), weights)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            errors.append(error)
            return True
        return not (gradient.isfinite().all() and second_gradient.isfinite().all())

    layer = _find_first_failing_layer(outputs, is_undefined)
    cause = f" ({errors[-1]!r})" if errors else ""
    return layer and f"{layer} has no finite first and second derivative in the weights{cause}"


def _describe_finite_difference_error(runner: ForwardRunner, graph: Graph) -> str | None:
    """Compare the derivative along a random direction with central differences."""
    generator = make_torch_generator("probe weights", 0)
    center, direction = torch.rand(2, graph.num_edges, generator=generator).to(runner.device)
    center = (0.25 + center / 2).requires_grad_()
    direction = 2 * direction - 1

    def record_outputs(weights: Tensor) -> LayerOutputs:
        relation_weights = weights.split([len(edges) for edges in graph.edges.values()])
        return record_layer_outputs(
            runner, graph, dict(zip(graph.edges, relation_weights, strict=True))
        )

    with torch.enable_grad():
        outputs = record_outputs(center)
    neighbors = [
        record_outputs(center + sign * FINITE_DIFFERENCE_STEP * direction) for sign in (1, -1)
    ]

    def is_inaccurate(key: tuple[str, int]) -> bool:
        upper, lower = (neighbor.by_call[key] for neighbor in neighbors)
        if not runner.are_logits_different(upper, lower):
            return False
        difference = (upper - lower).nan_to_num(0, 0, 0)
        with torch.enable_grad():
            gradient = _compute_gradient((outputs.by_call[key] * difference).sum(), [center])
        expected = difference.square().sum()
        actual = 2 * FINITE_DIFFERENCE_STEP * (gradient * direction).sum()
        # The second difference bounds the error from rounding and from kinks, such as ReLU's.
        second_difference = (upper - 2 * outputs.by_call[key] + lower).nan_to_num(0, 0, 0)
        error_bound = float((second_difference * difference).abs().sum() / expected)
        tolerance = min(MIN_GRADIENT_TOLERANCE + error_bound, MAX_GRADIENT_TOLERANCE)
        return not (actual / expected - 1).abs() <= tolerance

    layer = _find_first_failing_layer(outputs, is_inaccurate)
    return layer and (
        f"the gradient differs from finite differences, first in {layer}. Values that depend on "
        "the edges must not be detached, rounded or computed under torch.no_grad()"
    )
