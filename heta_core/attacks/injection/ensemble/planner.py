"""Planning of injection batches with a linear estimate that needs no forward pass.

Each injected node has the adversarial features of one class. Its edges are estimated to increase
that class's logit at the attacked nodes that receive its messages. The increase is a per-model
`strength` times the fraction of the neighborhood that is injected. The strengths are refitted
whenever a batch is evaluated.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.attacks.base import split_integer_evenly
from heta_core.attacks.ensemble_loss import (
    LOOKAHEAD_EDITS,
    compute_margin_loss,
    compute_node_losses,
)
from heta_core.attacks.injection.ensemble.influence import InfluenceOperator
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.graph import DirectedRelation

NO_EDGE = -1
# A batch is planned in this many sub-batches, each on the logits estimated after the previous ones.
NUM_SUB_BATCHES = 6
INITIAL_STRENGTH = 6.0
MIN_STRENGTH = 0.02
MAX_LOGIT_CHANGE = 10.0
# A node's effective clean degree: its degree to this power for a direct edge, or its path count
# times this factor for an edge that arrives through a neighbor.
DIRECT_DEGREE_EXPONENT = 0.7
INDIRECT_DEGREE_SCALE = 2.0


@dataclass(frozen=True)
class InjectionPattern:
    """The relations that connect a batch of injected nodes to the original graph.

    Attributes:
        directed_relation: The main relation, whose source type is injected. It gets all edges that
            are not anchor edges.
        anchors: Relations that get one edge each, to a node that is typical of the injected node's
            class, such as a venue. Anchors add class evidence that features alone cannot.
    """

    directed_relation: DirectedRelation
    anchors: tuple[DirectedRelation, ...] = ()


@dataclass(frozen=True, eq=False)
class InjectionBatch:
    """The classes and neighbors of the nodes that one attack step injects.

    Attributes:
        pattern: The relations that connect them.
        classes: The class that each node promotes, shape [num_nodes].
        neighbors: Neighbors in the main relation, padded with `NO_EDGE`. Shape [num_nodes,
            num_edges].
    """

    pattern: InjectionPattern
    classes: Tensor
    neighbors: Tensor


class InjectionPlanner:
    """A planner that selects the classes and neighbors of injected nodes by estimated loss.

    Args:
        ensemble: The surrogate ensemble.
        degree: The maximum number of edges per injected node.
        generator: The random number generator that breaks ties.
    """

    def __init__(
        self, ensemble: SurrogateEnsemble, degree: int, generator: torch.Generator
    ) -> None:
        self.ensemble = ensemble
        self.criterion = ensemble.criterion
        self.degree = degree
        self.generator = generator
        self.influence = InfluenceOperator(ensemble.topology)
        self.counts = ensemble.topology.node_counts
        self.strengths: dict[InjectionPattern, Tensor] = {}
        self.injected_degrees: dict[DirectedRelation, Tensor] = {}

    def plan_batch(
        self, pattern: InjectionPattern, num_nodes: int, normalized_logits: Tensor
    ) -> InjectionBatch:
        """Select injected nodes' classes and neighbors to maximize the estimated loss decrease.

        Args:
            pattern: The relations to connect the nodes through.
            num_nodes: The number of nodes to inject.
            normalized_logits: The current logits, shape [num_active_models, num_target_nodes,
                num_classes].

        Returns:
            The planned batch.
        """
        directed_relation = pattern.directed_relation
        injected_degree = self._get_injected_degree(pattern.directed_relation)
        initial_strength = normalized_logits.new_full((len(normalized_logits), 1), INITIAL_STRENGTH)
        strength = self.strengths.get(
            pattern, self.strengths.get(InjectionPattern(directed_relation), initial_strength)
        )
        clean_degree = self._compute_effective_degree(directed_relation)
        sub_batches = []
        for size in split_integer_evenly(num_nodes, NUM_SUB_BATCHES):
            gains = [
                self._estimate_loss_decrease(
                    normalized_logits,
                    strength * _compute_fraction_increase(injected_degree, num_edges, clean_degree),
                )
                / num_edges
                for num_edges in range(1, LOOKAHEAD_EDITS + 1)
            ]
            values, classes = self._propagate_values_from_targets(
                directed_relation, torch.stack(gains).amax(0)
            ).max(1, keepdim=True)
            scores = values.new_full((len(values), normalized_logits.shape[2]), -torch.inf)
            sub_batches.append(self._build_batch(pattern, scores.scatter(1, classes, values), size))
            class_fractions, injected_degree = self._estimate_class_fractions(
                sub_batches[-1], injected_degree, clean_degree
            )
            normalized_logits = normalized_logits + strength[..., None] * class_fractions
        neighbors = torch.cat([sub_batch.neighbors for sub_batch in sub_batches])
        return InjectionBatch(
            pattern, torch.cat([sub_batch.classes for sub_batch in sub_batches]), neighbors
        )

    def fit_logit_coefficients(
        self, batch: InjectionBatch, logits_before: Tensor, logits_after: Tensor
    ) -> None:
        """Fit the coefficients that predict the logit change from `batch`, by least squares.

        There is one per model for `batch.pattern`: the logit increase per unit fraction of a node's
        neighborhood that is injected.

        Args:
            batch: The evaluated batch.
            logits_before: Normalized logits without the batch, shape [num_active_models,
                num_target_nodes, num_classes].
            logits_after: Normalized logits with the batch, of the same shape.
        """
        directed_relation = batch.pattern.directed_relation
        label_index = self.criterion.labels[:, None]
        class_fractions, _ = self._estimate_class_fractions(
            batch,
            self._get_injected_degree(directed_relation),
            self._compute_effective_degree(directed_relation),
        )
        change = logits_after - logits_before
        if self.criterion.has_target_class:
            change = change - change.mean(2, keepdim=True)
        else:
            class_fractions = class_fractions.scatter(1, label_index, 0)
            change = change - change.gather(2, label_index.expand(len(change), -1, -1))
        strength = (change.clamp(-MAX_LOGIT_CHANGE, MAX_LOGIT_CHANGE) * class_fractions).sum((1, 2))
        strength = strength / class_fractions.square().sum().clamp(min=1e-12)
        self.strengths[batch.pattern] = strength.clamp(min=MIN_STRENGTH)[:, None]

    def prune_batch(
        self, batch: InjectionBatch, logits_before: Tensor, logits_after: Tensor, num_nodes: int
    ) -> InjectionBatch:
        """Reduce `batch` to `num_nodes` nodes, keeping the edges that decrease the loss most.

        Args:
            batch: The evaluated, oversampled batch.
            logits_before: Normalized logits without the batch, shape [num_active_models,
                num_target_nodes, num_classes].
            logits_after: Normalized logits with the batch, of the same shape.
            num_nodes: The number of nodes in the result.

        Returns:
            A batch with the same pattern.
        """
        directed_relation = batch.pattern.directed_relation
        edge_counts = self._count_batch_edges(batch)
        messages = self.influence.propagate_to_target_type(
            directed_relation.receiver, edge_counts.sum(1, keepdim=True), 0
        )[self.criterion.nodes]
        loss_decrease = (
            compute_node_losses(self.criterion, logits_before)
            - compute_node_losses(self.criterion, logits_after)
        )[:, None]
        attribution = self._propagate_values_from_targets(
            directed_relation, loss_decrease / messages.clamp(min=1), 0
        )
        return self._build_batch(
            batch.pattern, torch.where(edge_counts > 0, attribution, -torch.inf), num_nodes
        )

    def commit_batch(self, batch: InjectionBatch) -> None:
        """Add a batch's edges to `injected_degrees`, so that later estimates include them.

        Args:
            batch: The batch that is injected.
        """
        directed_relation = batch.pattern.directed_relation
        _, self.injected_degrees[directed_relation] = self._estimate_class_fractions(
            batch,
            self._get_injected_degree(directed_relation),
            self._compute_effective_degree(directed_relation),
        )

    def _estimate_loss_decrease(self, normalized_logits: Tensor, increment: Tensor) -> Tensor:
        """Estimate the loss decrease per node and class if that logit increases by `increment`."""
        loss_after = compute_margin_loss(
            self.criterion,
            self.criterion.compute_margins_after_increment(normalized_logits, increment),
        ).mean(0)
        return compute_node_losses(self.criterion, normalized_logits)[:, None] - loss_after

    def _build_batch(
        self, pattern: InjectionPattern, scores: Tensor, num_nodes: int
    ) -> InjectionBatch:
        """Group the highest-scoring (neighbor, class) pairs into a batch of injected nodes.

        `scores` has shape [num_candidates, num_classes].
        """
        num_edges = min(self.degree - len(pattern.anchors), len(scores))
        # Many neighbors have equal scores. A seeded permutation breaks the ties.
        order = torch.randperm(len(scores), generator=self.generator, device=scores.device)
        values, indices = scores[order].T.topk(min(num_nodes * num_edges, len(scores)))
        padding = (0, -values.shape[1] % num_edges)
        values = functional.pad(values, padding, value=-torch.inf).reshape(-1, num_edges)
        neighbors = functional.pad(order[indices], padding).reshape(-1, num_edges)
        is_selected_edge = values > 0
        is_selected_edge[:, 0] = True
        totals = torch.where(is_selected_edge, values, 0).sum(1)
        best = totals.argsort(descending=True, stable=True)
        best = best[: max(1, int((totals > 0).sum()))]
        best = best[torch.arange(num_nodes, device=best.device) % len(best)]
        classes = best // (len(values) // scores.shape[1])
        return InjectionBatch(
            pattern, classes, torch.where(is_selected_edge, neighbors, NO_EDGE)[best]
        )

    def _propagate_values_from_targets(
        self, directed_relation: DirectedRelation, values: Tensor, *degree_exponent: float
    ) -> Tensor:
        """Propagate `values` from the attacked nodes back to the relation's destination nodes."""
        zeros = values.new_zeros(len(self.ensemble.mean_clean_logits), values.shape[1])
        values = zeros.index_copy(0, self.criterion.nodes, values)
        return self.influence.propagate_from_target_type(
            directed_relation.receiver, values, *degree_exponent
        )

    def _count_batch_edges(self, batch: InjectionBatch) -> Tensor:
        """Count the batch's edges by destination and class. Shape [num_dst_nodes, num_classes]."""
        shape = (
            self.counts[batch.pattern.directed_relation.receiver],
            self.ensemble.mean_clean_logits.shape[1],
        )
        matrix_index = batch.neighbors.clamp(min=0), batch.classes[:, None]
        edge_mask = (batch.neighbors != NO_EDGE).to(self.ensemble.mean_clean_logits)
        return edge_mask.new_zeros(shape).index_put(matrix_index, edge_mask, accumulate=True)

    def _estimate_class_fractions(
        self, batch: InjectionBatch, injected_degree: Tensor, clean_degree: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Estimate the increase from `batch` in the fraction of neighbors that are injected.

        Returns the increase per node and class, and the updated injected degrees.
        """
        messages = self.influence.propagate_to_target_type(
            batch.pattern.directed_relation.receiver, self._count_batch_edges(batch)
        )[self.criterion.nodes]
        added_degree = messages.sum(1)
        fraction_per_edge = _compute_fraction_increase(
            injected_degree, added_degree, clean_degree
        ) / added_degree.clamp(min=1e-9)
        return messages * fraction_per_edge[:, None], injected_degree + added_degree

    def _get_injected_degree(self, directed_relation: DirectedRelation) -> Tensor:
        return self.injected_degrees.get(
            directed_relation, self.ensemble.mean_clean_logits.new_zeros(len(self.criterion.nodes))
        )

    def _compute_effective_degree(self, directed_relation: DirectedRelation) -> Tensor:
        """Compute the neighborhood size of each attacked node, for messages along the relation.

        It is a power of the clean degree if the relation ends at the target type, and otherwise a
        multiple of the number of paths from the relation's destination type.
        """
        if not self.influence.relations_toward_target[directed_relation.receiver]:
            degrees = self.ensemble.topology.get_adjacency(directed_relation).compute_degrees(None)[
                self.criterion.nodes
            ]
            return degrees.clamp(min=0.1) ** DIRECT_DEGREE_EXPONENT
        ones = self.ensemble.mean_clean_logits.new_ones(self.counts[directed_relation.receiver], 1)
        path_counts = self.influence.propagate_to_target_type(directed_relation.receiver, ones, 0)[
            self.criterion.nodes, 0
        ]
        return INDIRECT_DEGREE_SCALE * path_counts.clamp(min=1)


def _compute_fraction_increase(
    injected_degree: Tensor, added_degree: Tensor | int, clean_degree: Tensor
) -> Tensor:
    """Compute the increase in the injected fraction of a neighborhood from `added_degree` edges."""
    return (injected_degree + added_degree) / (
        injected_degree + added_degree + clean_degree
    ) - injected_degree / (injected_degree + clean_degree)
