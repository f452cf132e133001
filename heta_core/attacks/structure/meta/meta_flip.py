"""The `meta-flip` attack: descent on continuous flips along a meta-gradient.

The meta-gradient, a linear surrogate and self-training labels are the ideas of Zügner and Günnemann
(ICLR 2019). Here the surrogate is heterogeneous and trained to its optimum, the gradient is
implicit and sparse, and the loss also rewards a high validation accuracy.
"""

from dataclasses import replace
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import softplus

from heta_core.attacks.base import Proposal
from heta_core.attacks.criterion import Criterion
from heta_core.attacks.early_stopping import retry_attack_until_success
from heta_core.attacks.losses import compute_label_margins, compute_logit_rms
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.sampling import MIN_CANDIDATES_PER_FLIP
from heta_core.attacks.structure.meta.hub_sampling import HUB_FRACTION, HubSampler
from heta_core.attacks.structure.meta.linear_surrogate import LinearSurrogate
from heta_core.attacks.structure.meta.ridge_training import RidgeTrainer
from heta_core.attacks.structure.meta.settings import MetaFlipSettings
from heta_core.attacks.structure.relaxed_descent import (
    BUDGET_GROWTH_FACTOR,
    INITIAL_FLIPS_PER_TARGET,
    optimize_relaxed_flips,
)
from heta_core.attacks.targeted import list_retry_budgets
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.graph import Graph, Perturbation
from heta_core.memory import require_memory
from heta_core.models.layers import make_torch_generator
from heta_core.models.memory_estimate import BYTES_PER_FEATURE_VALUE, GraphSize
from heta_core.ops.topology import Topology
from heta_core.progress import Progress

NUM_CANDIDATES = 4000
# Relative residuals of the linear solves. A gradient step tolerates a coarse solution.
GRADIENT_TOLERANCE = 0.1
SCORING_TOLERANCE = 1e-3
# The fraction of the steps that differentiate at the continuous flips. The others do so at a sample
# of whole flips, because an optimum that relies on weak edges at the training nodes is lost in
# rounding. Sampling from the first step gives scattered edges, which transfer poorly.
CONTINUOUS_STEP_FRACTION = 0.6
SOFTPLUS_SHARPNESS = 2
# Upper estimates of the peak memory per candidate edge, and per element of a dense row.
BYTES_PER_CANDIDATE = 350
BYTES_PER_CLASS_AND_HOP = 20


class PoisoningObjective:
    """The attacker's loss, as a function of the graph on which the surrogate is trained.

    It is a `PerturbationScorer`. Logits are divided by their RMS on the clean graph.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        dtype: The floating-point type.

    Attributes:
        criterion: The success criterion. Hidden labels are the clean surrogate's predictions.
        clean_logits: The clean logits of `criterion.nodes`, [num_target_nodes, num_classes].
    """

    def __init__(
        self, spec: MetaFlipSettings, graph: Graph, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device = device
        self.featureless_graph = graph.copy_without_features()
        self.validation_weight = spec.validation_weight
        self.val_nodes = torch.tensor(graph.split.val, device=device)
        self.val_labels = torch.tensor(graph.labels[graph.split.val], device=device)
        self.surrogate = LinearSurrogate(graph, device, dtype)
        self.trainer = RidgeTrainer(self.surrogate, graph, GRADIENT_TOLERANCE)
        logits = self._retrain_surrogate(graph)
        self.logit_scale = 1 / compute_logit_rms(logits)
        self.criterion = Criterion.from_clean_logits(spec, graph, logits * self.logit_scale)
        self.clean_logits = logits[self.criterion.nodes] * self.logit_scale

    def compute_perturbed_logits(self, perturbation: Perturbation) -> Tensor:
        """Retrain the surrogate on a perturbed graph, and predict on it.

        Args:
            perturbation: The edge flips.

        Returns:
            The logits of `criterion.nodes`, [num_target_nodes, num_classes].
        """
        logits = self._retrain_surrogate(perturbation.apply_to_graph(self.featureless_graph))
        return logits[self.criterion.nodes] * self.logit_scale

    def compute_flip_gradient(self, candidates: CandidateEdges, flips: Tensor) -> Tensor:
        """Compute the meta-gradient of the loss.

        Args:
            candidates: The edges that may change.
            flips: The values in [0, 1] at which to differentiate, [num_candidates].

        Returns:
            ∂loss/∂flips, [num_candidates].
        """
        flips = flips.clone().requires_grad_()
        propagation = self.surrogate.build_propagation(
            candidates.topology,
            candidates.split_by_relation(candidates.compute_edge_weights(flips)),
        )
        return self.trainer.compute_meta_gradient(propagation, flips, self._compute_loss)

    def _compute_loss(self, logits: Tensor) -> Tensor:
        """Compute the targets' softplus loss, or the smoothed test minus validation accuracy."""
        logits = logits * self.logit_scale
        margins = self.criterion.compute_margins(logits[self.criterion.nodes])
        if self.criterion.is_targeted:
            # With a hinge, a target that has just succeeded would lose its flips in the next step.
            return softplus(margins, beta=SOFTPLUS_SHARPNESS).sum()
        val_margins = compute_label_margins(logits[self.val_nodes], self.val_labels)
        return margins.sigmoid().mean() - self.validation_weight * val_margins.sigmoid().mean()

    def _retrain_surrogate(self, graph: Graph) -> Tensor:
        topology = Topology.from_graph(graph, self.device)
        reference = self.surrogate.relation_weights
        edge_weights = {name: reference.new_ones(len(edges)) for name, edges in graph.edges.items()}
        propagation = self.surrogate.build_propagation(topology, edge_weights)
        return RidgeTrainer(self.surrogate, graph, SCORING_TOLERANCE).fit_logits(propagation)


def estimate_meta_flip_bytes(graph: Graph, threat: FlipThreatModel) -> float:
    """Estimate the attack's peak memory, which is independent of the number of steps.

    Args:
        graph: The clean graph.
        threat: The budget and the attacked relations.

    Returns:
        The estimate in bytes.
    """
    sample_size = (1 + HUB_FRACTION) * max(NUM_CANDIDATES, MIN_CANDIDATES_PER_FLIP * threat.flips)
    num_candidates = graph.num_edges + sum(
        min(sample_size, graph.nodes[relation.head].count * graph.nodes[relation.tail].count)
        for relation in map(graph.schema.get_relation, threat.relations)
    )
    size = GraphSize.from_graph(graph)
    num_rows = size.num_messages + size.num_feature_columns
    return (
        BYTES_PER_CANDIDATE * num_candidates
        + BYTES_PER_FEATURE_VALUE * size.num_feature_values
        + BYTES_PER_CLASS_AND_HOP * num_rows * len(graph.class_names) * graph.schema.num_layers
    )


@torch.inference_mode(False)
def run_meta_flip(
    spec: MetaFlipSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Run the `meta-flip` attack.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, pruned if the attack is targeted.

    Raises:
        OutOfMemory: If the estimated peak memory exceeds the limit.
    """
    threat = spec.threat(graph)
    subject = f"{spec.method} with rate={spec.rate:g}"
    require_memory(estimate_meta_flip_bytes(graph, threat), subject, device)
    progress(0, f"{spec.label}: training the surrogate")
    edge_space = EdgeIndexSpace(graph, torch.device(device))
    edges = CandidateEdges.from_clean_edges(edge_space, torch.float32)
    objective = PoisoningObjective(spec, graph, edge_space.device, torch.float32)
    criterion = objective.criterion
    generator = make_torch_generator("meta-flip", spec.seed, device)

    def optimize_flips(budget: int, sub_progress: Progress) -> Perturbation:
        step_indices = count()

        def compute_gradient(candidates: CandidateEdges) -> Tensor:
            flips = candidates.flips
            if next(step_indices) >= CONTINUOUS_STEP_FRACTION * spec.iterations:
                flips = flips.bernoulli(generator=generator)
            return objective.compute_flip_gradient(candidates, flips)

        budget_threat = replace(threat, flips=budget)
        return optimize_relaxed_flips(
            edges,
            HubSampler(edges, budget_threat, NUM_CANDIDATES, budget, generator, criterion),
            compute_gradient,
            budget_threat,
            num_steps=spec.iterations,
            label=spec.label,
            progress=sub_progress,
        )

    if not criterion.is_targeted:
        return Proposal(optimize_flips(threat.flips, progress))
    initial_budget = INITIAL_FLIPS_PER_TARGET * len(criterion.nodes)
    budgets = list_retry_budgets(initial_budget, BUDGET_GROWTH_FACTOR, threat.flips)
    return Proposal(retry_attack_until_success(budgets, objective, optimize_flips, progress))
