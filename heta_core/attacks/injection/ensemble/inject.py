"""The `ensemble-inject` attack: each step injects nodes via the lowest-loss set of relations."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from heta_core.attacks.base import Proposal
from heta_core.attacks.early_stopping import iter_steps_until_success
from heta_core.attacks.ensemble_loss import compute_margin_loss, compute_node_losses
from heta_core.attacks.ensemble_settings import is_small_graph
from heta_core.attacks.ensemble_training import train_surrogate_ensemble
from heta_core.attacks.injection.base import make_add_edges_edit
from heta_core.attacks.injection.ensemble.anchors import AnchorSelector
from heta_core.attacks.injection.ensemble.class_features import ClassFeatureVectors, normalize_rms
from heta_core.attacks.injection.ensemble.planner import (
    NO_EDGE,
    InjectionBatch,
    InjectionPattern,
    InjectionPlanner,
)
from heta_core.attacks.injection.ensemble.settings import EnsembleInjectSettings
from heta_core.attacks.pruning import prune_edits_if_targeted
from heta_core.attacks.surrogate_ensemble import InjectedFeatures, SurrogateEnsemble
from heta_core.graph import Edit, Graph, InjectNodes, Perturbation
from heta_core.models.layers import make_torch_generator
from heta_core.progress import Progress, iter_with_progress, scale_progress

# The maximum number of previously evaluated patterns that one step evaluates again.
MAX_REEVALUATIONS = 3
MAX_ANCHORS = 2
BATCH_OVERSAMPLING_FACTOR = 3
REFINEMENT_STEPS = 10
REFINEMENT_STEP_SIZE = 0.6
# Refinement divides the margins by this, so that confident nodes also have a gradient.
REFINEMENT_MARGIN_SCALE = 2.0


@torch.inference_mode(False)
def run_ensemble_injection(
    spec: EnsembleInjectSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Train the surrogates and run the `ensemble-inject` attack.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection, pruned if the attack is targeted, and the digests of the surrogates.
    """
    ensemble = train_surrogate_ensemble(spec, graph, device, scale_progress(progress, 0, 0.3))
    progress(0.3, f"{spec.label}: optimizing features for each class")
    runner = EnsembleInjectionRunner(spec, graph, ensemble)
    step_sizes = spec.compute_nodes_per_step(spec.threat(graph))
    for step, num_nodes, sub_progress in iter_steps_until_success(
        step_sizes,
        ensemble.criterion,
        lambda: runner.normalized_logits,
        scale_progress(progress, 0.35, 0.8),
    ):
        sub_progress(0, f"{spec.label}: step {step}")
        runner.inject_best_batch(num_nodes)
    perturbation = runner.build_perturbation(
        runner.batches, runner.refine_features(scale_progress(progress, 0.8, 1))
    )
    pruned = prune_edits_if_targeted(ensemble.criterion, perturbation, lambda: ensemble)
    return Proposal(pruned, ensemble.model_digests)


class BatchEvaluation(NamedTuple):
    """The surrogates' logits and loss after adding a candidate batch of injected nodes.

    Attributes:
        batch: The evaluated batch.
        normalized_logits: Shape [num_active_models, num_target_nodes, num_classes].
        loss: The margin loss, summed over the attacked nodes.
    """

    batch: InjectionBatch
    normalized_logits: Tensor
    loss: float


class EnsembleInjectionRunner:
    """The state of `ensemble-inject`, which selects `InjectionPattern`s by lazy greedy search.

    `loss_decrease_per_node` holds each pattern's most recent measurement. Gains diminish during the
    attack, so a pattern whose old value is below a current one is not evaluated again.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        ensemble: The surrogate ensemble.
    """

    def __init__(
        self, spec: EnsembleInjectSettings, graph: Graph, ensemble: SurrogateEnsemble
    ) -> None:
        self.graph = graph
        self.ensemble = ensemble
        self.threat = spec.threat(graph)
        self.class_features = ClassFeatureVectors(graph, self.threat, ensemble)
        generator = make_torch_generator("ensemble ties", spec.seed, ensemble.device)
        self.planner = InjectionPlanner(ensemble, self.threat.degree, generator)
        self.anchor_selector = AnchorSelector(graph, ensemble, self.planner.influence)
        directed_relations = [
            directed_relation
            for directed_relation in graph.schema.directed_relations
            if directed_relation.receiver in graph.schema.hop_distances
        ]
        self.loss_decrease_per_node = dict.fromkeys(
            map(InjectionPattern, directed_relations), math.inf
        )
        if ensemble.criterion.is_targeted:
            # With a small budget, only edges to the target type or along a metapath affect the
            # targets.
            direct_patterns = [
                pattern
                for pattern in self.loss_decrease_per_node
                if pattern.directed_relation.receiver == graph.schema.target
            ]
            metapath_patterns = [InjectionPattern(path[0]) for path in graph.schema.metapaths]
            self.loss_decrease_per_node = dict.fromkeys(
                [*direct_patterns, *metapath_patterns], math.inf
            )
        if self.anchor_selector.is_featureless:
            # A featureless node can only forward the messages that it receives from an anchor.
            self.loss_decrease_per_node |= {
                InjectionPattern(pattern.directed_relation, (anchor,)): math.inf
                for pattern in self.loss_decrease_per_node
                for anchor in graph.schema.list_outgoing_relations(pattern.directed_relation.sender)
                if self.threat.degree > 1
                and not graph.nodes[pattern.directed_relation.sender].num_features
            }
        self.batches: list[InjectionBatch] = []
        self.normalized_logits = ensemble.clean_logits

    def inject_best_batch(self, num_nodes: int) -> None:
        """Append to `batches` the batch of injected nodes with the lowest surrogate loss.

        Args:
            num_nodes: The number of nodes to inject.
        """
        best = self._find_best_batch(num_nodes)
        if is_small_graph(self.graph) and not self.ensemble.criterion.is_targeted:
            oversampled = self._evaluate_batch(
                self.planner.plan_batch(
                    best.batch.pattern,
                    BATCH_OVERSAMPLING_FACTOR * num_nodes,
                    self.normalized_logits,
                )
            )
            pruned = self._evaluate_batch(
                self.planner.prune_batch(
                    oversampled.batch,
                    self.normalized_logits,
                    oversampled.normalized_logits,
                    num_nodes,
                )
            )
            best = min(best, pruned, key=lambda trial: trial.loss)
        self.planner.commit_batch(best.batch)
        self.batches.append(best.batch)
        self.normalized_logits = best.normalized_logits

    def _find_best_batch(self, num_nodes: int) -> BatchEvaluation:
        """Return the lowest-loss batch of nodes, by lazy greedy search over `InjectionPattern`s.

        Patterns are evaluated in order of their last measured loss decrease, until the largest
        value is one that was measured in this step.
        """
        trials: dict[InjectionPattern, BatchEvaluation] = {}
        current_loss = self._compute_loss(self.normalized_logits)
        num_reevaluations = 0
        while True:
            eligible_patterns = [
                pattern
                for pattern, loss_decrease in self.loss_decrease_per_node.items()
                if num_reevaluations < MAX_REEVALUATIONS
                or pattern in trials
                or loss_decrease == math.inf
            ]
            pattern = max(eligible_patterns, key=self.loss_decrease_per_node.__getitem__)
            if pattern not in trials:
                num_reevaluations += self.loss_decrease_per_node[pattern] < math.inf
                trials[pattern] = self._evaluate_batch(
                    self.planner.plan_batch(pattern, num_nodes, self.normalized_logits)
                )
                self.planner.fit_logit_coefficients(
                    trials[pattern].batch, self.normalized_logits, trials[pattern].normalized_logits
                )
                self.loss_decrease_per_node[pattern] = (
                    current_loss - trials[pattern].loss
                ) / num_nodes
            elif extensions := [
                extension
                for extension in self._list_anchor_extensions(pattern)
                if extension not in self.loss_decrease_per_node
            ]:
                self.loss_decrease_per_node |= dict.fromkeys(extensions, math.inf)
            else:
                return trials[pattern]

    def _list_anchor_extensions(self, pattern: InjectionPattern) -> list[InjectionPattern]:
        """List the copies of `pattern` that have one more relation in `anchors`.

        An anchor relation gives each injected node one edge, to a node that is typical of its
        class. Most of its edges must remain in the pattern's `directed_relation`.
        """
        num_anchors = len(pattern.anchors) + 1
        schema = self.graph.schema
        if (
            num_anchors > MAX_ANCHORS
            or 2 * num_anchors + 1 >= self.threat.degree
            or self.ensemble.criterion.is_targeted
        ):
            return []
        used_relations = {
            directed_relation.relation
            for directed_relation in (pattern.directed_relation, *pattern.anchors)
        }
        outgoing = {
            directed_relation.relation: directed_relation
            for directed_relation in schema.list_outgoing_relations(
                pattern.directed_relation.sender
            )
        }
        return [
            InjectionPattern(
                pattern.directed_relation,
                tuple(
                    sorted(
                        [*pattern.anchors, directed_relation], key=schema.directed_relations.index
                    )
                ),
            )
            for relation, directed_relation in outgoing.items()
            if relation not in used_relations
        ]

    def _evaluate_batch(self, batch: InjectionBatch) -> BatchEvaluation:
        batches = [*self.batches, batch]
        topology = self.ensemble.build_perturbed_topology(self.build_perturbation(batches))
        normalized_logits = self.ensemble.compute_normalized_logits(
            topology,
            self.class_features.project_features(self._gather_unconstrained_features(batches)),
        )
        return BatchEvaluation(batch, normalized_logits, self._compute_loss(normalized_logits))

    def _compute_loss(self, normalized_logits: Tensor) -> float:
        return float(compute_node_losses(self.ensemble.criterion, normalized_logits).sum())

    def _gather_unconstrained_features(
        self, batches: Sequence[InjectionBatch]
    ) -> dict[str, Tensor]:
        """Look up the class feature vector of each node in `batches`, grouped by node type."""
        rows: dict[str, list[Tensor]] = {}
        for batch in batches:
            node_type = batch.pattern.directed_relation.sender
            rows.setdefault(node_type, []).append(
                self.class_features.unconstrained_features[node_type][batch.classes]
            )
        return {node_type: torch.cat(feature_blocks) for node_type, feature_blocks in rows.items()}

    def refine_features(self, progress: Progress) -> InjectedFeatures:
        """Optimize each injected node's features by normalized gradient descent.

        Successive iterations cycle through the surrogates.

        Args:
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            The refined features if they lower the loss, otherwise the per-class features.
        """
        ensemble = self.ensemble
        criterion = self.ensemble.criterion
        unconstrained = self._gather_unconstrained_features(self.batches)
        initial_features = self.class_features.project_features(unconstrained)
        feature_types = [
            node_type
            for node_type in unconstrained
            if node_type in self.class_features.feature_projections
        ]
        if not feature_types or criterion.is_satisfied(self.normalized_logits):
            return initial_features
        topology = ensemble.restrict_topology(
            ensemble.build_perturbed_topology(self.build_perturbation(self.batches))
        )
        for iteration, sub_progress in iter_with_progress(range(REFINEMENT_STEPS), progress):
            sub_progress(0, "Refining the injected nodes' features")
            injected_features = self.class_features.project_features(unconstrained)
            variables = [
                injected_features[node_type].requires_grad_() for node_type in feature_types
            ]
            gradient_sums = list(map(torch.zeros_like, variables))
            for active_index in range(ensemble.num_active_models):
                model_index = ((iteration + 1) * ensemble.num_active_models + active_index) % len(
                    ensemble.models
                )
                margins = criterion.compute_margins(
                    ensemble.compute_model_logits(model_index, topology, injected_features)
                )
                loss = compute_margin_loss(criterion, margins / REFINEMENT_MARGIN_SCALE).sum()
                if loss.requires_grad:
                    gradients = torch.autograd.grad(loss, variables, materialize_grads=True)
                    gradient_sums = [
                        gradient_sum + gradient
                        for gradient_sum, gradient in zip(gradient_sums, gradients, strict=True)
                    ]
            for node_type, gradient_sum in zip(feature_types, gradient_sums, strict=True):
                direction = normalize_rms(
                    gradient_sum.nan_to_num()
                    * self.class_features.feature_projections[node_type].column_scales
                )
                unconstrained[node_type] = normalize_rms(
                    unconstrained[node_type]
                    - REFINEMENT_STEP_SIZE * (1 - iteration / REFINEMENT_STEPS) * direction
                )
        injected_features = self.class_features.project_features(unconstrained)
        return (
            injected_features
            if self._compute_loss(ensemble.compute_normalized_logits(topology, injected_features))
            < self._compute_loss(self.normalized_logits)
            else initial_features
        )

    def build_perturbation(
        self, batches: Sequence[InjectionBatch], injected_features: InjectedFeatures | None = None
    ) -> Perturbation:
        """Convert batches of injected nodes and their edges to a perturbation, one step per batch.

        Args:
            batches: The batches, in injection order.
            injected_features: The nodes' raw features. If `None`, the nodes have no features.

        Returns:
            The `InjectNodes` and `AddEdges` edits.
        """
        injected_counts: Counter[str] = Counter()
        edits: list[Edit] = []
        for step, batch in enumerate(batches, 1):
            node_type = batch.pattern.directed_relation.sender
            num_nodes = len(batch.classes)
            features = None
            first_injected_index = self.graph.nodes[node_type].count + injected_counts[node_type]
            if (
                injected_features is not None
                and node_type in self.class_features.feature_projections
            ):
                rows = injected_features[node_type][injected_counts[node_type] :][:num_nodes]
                features = sparse.csr_array(rows.cpu().numpy())
            edits.append(InjectNodes(step, node_type, num_nodes, features))
            neighbors_by_relation = {batch.pattern.directed_relation: batch.neighbors}
            for anchor in batch.pattern.anchors:
                classes = torch.cat(
                    [
                        previous.classes
                        for previous in batches[:step]
                        if anchor in previous.pattern.anchors
                    ]
                )
                anchor_nodes = self.anchor_selector.select_anchors(anchor.receiver, classes)[
                    -num_nodes:, None
                ]
                existing_neighbors = neighbors_by_relation.get(anchor, anchor_nodes[:, :0])
                neighbors_by_relation[anchor] = torch.cat(
                    [
                        existing_neighbors.masked_fill(existing_neighbors == anchor_nodes, NO_EDGE),
                        anchor_nodes,
                    ],
                    1,
                )
            for directed_relation, neighbor_table in neighbors_by_relation.items():
                neighbors = neighbor_table.cpu().numpy()
                row_indices, column_indices = (neighbors != NO_EDGE).nonzero()
                edits.append(
                    make_add_edges_edit(
                        step,
                        directed_relation,
                        first_injected_index + row_indices,
                        neighbors[row_indices, column_indices],
                    )
                )
            injected_counts[node_type] += num_nodes
        return Perturbation(tuple(edits))
