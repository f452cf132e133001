"""The surrogates' estimate of each candidate edge's gain, and their feature gradients."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.attacks.ensemble_loss import compute_margin_loss
from heta_core.attacks.injection.camouflage.edges import NO_EDGE, CandidateTables, RelationArrays
from heta_core.attacks.injection.camouflage.injected_nodes import InjectedNodes
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.graph import Graph, InjectNodes, Perturbation
from heta_core.models.registry import get_architecture

# Gradients use the margins divided by this, and at least this slope, so that confident nodes count.
MARGIN_SCALE = 2.0
MIN_LOSS_SLOPE = 0.03
# The effect of a whole edge on a margin, relative to its gradient at weight 0. With mean
# aggregation, it is at least 1/2; a lower value leaves a margin for the transfer to other models.
FINITE_EFFECT_RATIO = 0.35
NOT_ATTACKED = -1


class Gradients(NamedTuple):
    """The result of one forward and backward pass of every surrogate.

    Attributes:
        gains: Injected type → the estimated decrease of the loss for each candidate edge.
        features: Injected type → the loss's gradient, [num_injected_nodes, num_features].
        margins: The attacked nodes' margins, [num_models, num_target_nodes].
    """

    gains: dict[str, RelationArrays]
    features: dict[str, Tensor]
    margins: Tensor


def list_edge_gradient_models(graph: Graph, ensemble: SurrogateEnsemble) -> list[int]:
    """Select the surrogates whose gradients rank the edges. The others guide the features only.

    Along metapaths of over two hops, edge weights make HAN slower than all other defaults together.

    Args:
        graph: The clean graph.
        ensemble: The surrogates.

    Returns:
        Indices into `ensemble.models`: of those that take edge weights cheaply, or else of all.
    """
    has_long_metapaths = any(len(metapath) > 2 for metapath in graph.schema.metapaths)
    return [
        model_index
        for model_index, model in enumerate(ensemble.models)
        if model.network.supports_edge_weight
        and not (has_long_metapaths and get_architecture(model.spec.model) == "han")
    ] or list(range(len(ensemble.models)))


def compute_gradients(
    graph: Graph,
    ensemble: SurrogateEnsemble,
    perturbation: Perturbation,
    candidates: Mapping[InjectedNodes, CandidateTables],
) -> Gradients:
    """Differentiate the surrogates' loss by the candidate edges and the injected features.

    Args:
        graph: The clean graph.
        ensemble: The surrogates.
        perturbation: The current injection.
        candidates: The candidate edges of each injected type's nodes.

    Returns:
        The gains and gradients, summed over the surrogates.

    Raises:
        HetaError: If no surrogate takes edge weights.
    """
    criterion = ensemble.criterion
    tables = [(nodes, *item) for nodes, tables in candidates.items() for item in tables.items()]
    edits = [
        nodes.make_edge_edit(1, relation, table.neighbors) for nodes, relation, table in tables
    ]
    injections = [InjectNodes(1, nodes.node_type, nodes.count) for nodes in candidates]
    edges = CandidateEdges.from_perturbation(
        graph, Perturbation((*injections, *edits)), ensemble.device
    )
    edge_indices = torch.cat(list(map(edges.find_edge_indices, edits)))
    is_retained = np.concatenate([table.remove_padding(table.is_retained) for *_, table in tables])
    weights = edges.flips.new_tensor(is_retained, requires_grad=True)
    # For each candidate, the index of its original endpoint among the attacked nodes.
    attacked_indices = np.full(len(graph.labels), NOT_ATTACKED)
    attacked_indices[criterion.nodes.numpy(force=True)] = np.arange(len(criterion.nodes))
    endpoint_blocks = [
        attacked_indices[table.remove_padding(table.neighbors)]
        if relation.receiver == graph.schema.target
        else np.full(len(edit), NOT_ATTACKED)
        for (_, relation, table), edit in zip(tables, edits, strict=True)
    ]
    endpoints = torch.tensor(np.concatenate(endpoint_blocks), device=ensemble.device)

    features = {nodes.node_type: nodes.features.clone().requires_grad_() for nodes in candidates}
    feature_gradients = {name: torch.zeros_like(values) for name, values in features.items()}
    gains = torch.zeros_like(weights)
    margins_by_model = []
    edge_gradient_models = list_edge_gradient_models(graph, ensemble)
    for model_index in range(len(ensemble.models)):
        if model_index in edge_gradient_models:
            flips = edges.flips.index_put((edge_indices,), weights)
            (logits,) = ensemble.compute_logits(edges, flips, features, model_indices=[model_index])
        else:
            topology = ensemble.restrict_topology(ensemble.build_perturbed_topology(perturbation))
            logits = ensemble.compute_model_logits(model_index, topology, features)
        margins = criterion.compute_margins(logits)
        margins_by_model.append(margins.detach())
        if not margins.requires_grad:
            continue
        slopes = compute_loss_slopes(criterion, margins).clamp(min=MIN_LOSS_SLOPE)
        edge_gradient, *gradients = torch.autograd.grad(
            margins, [weights, *features.values()], slopes, materialize_grads=True
        )
        gains += _estimate_gains(criterion, margins.detach(), slopes, edge_gradient, endpoints)
        for total, gradient in zip(feature_gradients.values(), gradients, strict=True):
            total += gradient.nan_to_num()
    if not criterion.is_targeted:
        gains = _discard_duplicate_gains(gains * (weights == 0), endpoints, len(criterion.nodes))

    gain_tables: dict[str, dict] = {nodes.node_type: {} for nodes in candidates}
    gain_blocks = gains.cpu().split(list(map(len, edits)))
    for (nodes, relation, table), block in zip(tables, gain_blocks, strict=True):
        gain_tables[nodes.node_type][relation] = values = np.zeros(table.neighbors.shape)
        values[table.neighbors != NO_EDGE] = block.numpy()
    return Gradients(dict(gain_tables), feature_gradients, torch.stack(margins_by_model))


def compute_loss_slopes(criterion: Criterion, margins: Tensor) -> Tensor:
    """Differentiate the loss of the margins, scaled by `MARGIN_SCALE`, by each margin.

    Args:
        criterion: The success criterion.
        margins: Margins of any shape.

    Returns:
        Non-negative slopes of the same shape.
    """
    margins = margins.detach().requires_grad_()
    loss = compute_margin_loss(criterion, margins / MARGIN_SCALE).sum()
    return torch.autograd.grad(loss, margins)[0]


def _estimate_gains(
    criterion: Criterion, margins: Tensor, slopes: Tensor, edge_gradient: Tensor, endpoints: Tensor
) -> Tensor:
    """Estimate the decrease of one model's loss for each candidate edge, [num_candidates].

    For an edge to an attacked node, only the margin is linearized, not the loss. The gain is then
    bounded, and largest where the edge is just sufficient for a misclassification.
    """
    edge_gradient = edge_gradient.nan_to_num()
    before = margins[endpoints]
    after = before + FINITE_EFFECT_RATIO * edge_gradient / slopes[endpoints]
    decrease = compute_margin_loss(criterion, before) - compute_margin_loss(criterion, after)
    return torch.where(endpoints == NOT_ATTACKED, -edge_gradient, decrease)


def _discard_duplicate_gains(gains: Tensor, endpoints: Tensor, num_attacked_nodes: int) -> Tensor:
    """Keep one positive gain per attacked node, so that injected nodes select different victims."""
    best = gains.new_zeros(num_attacked_nodes + 1).scatter_reduce(0, endpoints + 1, gains, "amax")
    is_duplicate = (endpoints != NOT_ATTACKED) & (gains < best[endpoints + 1])
    return torch.where(is_duplicate, gains.clamp(max=0), gains)
