"""Removal of the edge edits that are not needed to misclassify a targeted attack's nodes."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.graph import EdgeEdit, Edit, Graph, InjectNodes, Perturbation

# Testing the removal of one edit costs a forward pass.
MAX_LEAVE_ONE_OUT_EDITS = 12


class PerturbationScorer(Protocol):
    """The attacker's models, which predict on perturbed graphs. See `SurrogateEnsemble`."""

    criterion: Criterion
    featureless_graph: Graph
    clean_logits: Tensor

    def compute_perturbed_logits(self, perturbation: Perturbation) -> Tensor:
        """Compute the logits of `criterion.nodes` on the graph that results from a perturbation.

        Args:
            perturbation: The edits.

        Returns:
            Logits in the shape of `clean_logits`, [..., num_target_nodes, num_classes].
        """


def prune_edits_if_targeted(
    criterion: Criterion, perturbation: Perturbation, get_ensemble: Callable[[], PerturbationScorer]
) -> Perturbation:
    """Remove the edge edits that a targeted attack does not need; a no-op if it is untargeted.

    Args:
        criterion: The success criterion.
        perturbation: The edits.
        get_ensemble: Returns the surrogates for `prune_perturbation`. Building them costs a forward
            pass, so it is called only if the attack is targeted.

    Returns:
        The pruned perturbation, or `perturbation` if the attack is untargeted.
    """
    if not criterion.is_targeted:
        return perturbation
    return prune_perturbation(get_ensemble(), perturbation)


def prune_perturbation(ensemble: PerturbationScorer, perturbation: Perturbation) -> Perturbation:
    """Remove edge edits that are not needed to misclassify the same target nodes.

    Orders the edits with those incident to a target first, and bisects for the shortest sufficient
    prefix. If at most `MAX_LEAVE_ONE_OUT_EDITS` remain, also tries removing each.

    Args:
        ensemble: The surrogates that evaluate each subset of edits.
        perturbation: The edits of a targeted attack.

    Returns:
        The pruned perturbation, or `perturbation` if it misclassifies no additional target.
    """
    criterion = ensemble.criterion
    graph = ensemble.featureless_graph
    final_margins = criterion.compute_margins(ensemble.compute_perturbed_logits(perturbation))
    # A target that is misclassified by less than `required_margin` must stay misclassified.
    thresholds = (final_margins >= 0) * (criterion.required_margin or 0)
    success_mask = final_margins < thresholds
    if not (success_mask & (criterion.compute_margins(ensemble.clean_logits) >= thresholds)).any():
        return perturbation

    def is_edit_subset_sufficient(keep_mask: np.ndarray) -> bool:
        margins = criterion.compute_margins(
            ensemble.compute_perturbed_logits(filter_edge_edits(graph, perturbation, keep_mask))
        )
        return bool((margins < thresholds)[success_mask].all())

    ranks = (
        (~_compute_target_incidence_mask(graph, perturbation, criterion.nodes.cpu().numpy()))
        .argsort(stable=True)
        .argsort()
    )
    prefix_length = bisect_left(
        range(len(ranks)),
        True,
        1,
        key=lambda prefix_length: is_edit_subset_sufficient(ranks < prefix_length),
    )
    keep_mask = ranks < prefix_length
    if prefix_length <= MAX_LEAVE_ONE_OUT_EDITS:
        for rank in reversed(range(prefix_length - 1)):
            if is_edit_subset_sufficient(keep_mask & (ranks != rank)):
                keep_mask &= ranks != rank
    return filter_edge_edits(graph, perturbation, keep_mask)


def _compute_target_incidence_mask(
    graph: Graph, perturbation: Perturbation, targets: np.ndarray
) -> np.ndarray:
    """Mark each edited edge that is incident to one of `targets`. Shape [num_edited_edges]."""
    endpoints = [
        edit.pairs[
            [node_type == graph.schema.target for node_type in _get_endpoint_types(graph, edit)]
        ]
        for edit in perturbation.edits
        if isinstance(edit, EdgeEdit)
    ]
    return np.concatenate([np.isin(nodes, targets).any(0) for nodes in endpoints])


def filter_edge_edits(
    graph: Graph, perturbation: Perturbation, keep_mask: np.ndarray
) -> Perturbation:
    """Filter a perturbation to a subset of its edges and the injected nodes still connected.

    Args:
        graph: The clean graph.
        perturbation: The edits.
        keep_mask: Boolean mask over the edited edges in edit order, shape [num_edited_edges].

    Returns:
        The filtered perturbation, with injected nodes and steps renumbered consecutively.
    """
    edge_edits = [edit for edit in perturbation.edits if isinstance(edit, EdgeEdit)]
    masks = np.split(keep_mask, np.cumsum([len(edit) for edit in edge_edits])[:-1])
    pairs = {edit: edit.pairs[:, mask] for edit, mask in zip(edge_edits, masks, strict=True)}
    node_masks = {node_type: np.ones(nodes.count, bool) for node_type, nodes in graph.nodes.items()}
    for injection in perturbation.injections:
        node_masks[injection.node_type] = np.pad(
            node_masks[injection.node_type], (0, injection.count)
        )
    for edge_edit in edge_edits:
        for node_type, nodes in zip(
            _get_endpoint_types(graph, edge_edit), pairs[edge_edit], strict=True
        ):
            node_masks[node_type][nodes] = True

    new_indices = {node_type: mask.cumsum() - 1 for node_type, mask in node_masks.items()}
    node_offsets = graph.node_counts
    edits: list[Edit] = []
    for edit in perturbation.edits:
        if isinstance(edit, InjectNodes):
            injected_mask = node_masks[edit.node_type][node_offsets[edit.node_type] :][: edit.count]
            node_offsets[edit.node_type] += edit.count
            features = None if edit.features is None else edit.features[injected_mask]
            edits.append(replace(edit, count=int(injected_mask.sum()), features=features))
        else:
            endpoints = zip(_get_endpoint_types(graph, edit), pairs[edit], strict=True)
            edits.append(
                replace(
                    edit,
                    pairs=np.stack(
                        [new_indices[node_type][nodes] for node_type, nodes in endpoints]
                    ),
                )
            )
    edits = [edit for edit in edits if len(edit)]
    steps = sorted({edit.step for edit in edits})
    return Perturbation(tuple(replace(edit, step=steps.index(edit.step) + 1) for edit in edits))


def _get_endpoint_types(graph: Graph, edit: EdgeEdit) -> tuple[str, str]:
    relation = graph.schema.get_relation(edit.relation)
    return relation.head, relation.tail
