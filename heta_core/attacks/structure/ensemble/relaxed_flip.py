"""The `relaxed-flip` attack: PGD on continuous flips, with one budget for all relations.

The relaxation and the tanh margin loss are those of PR-BCD (Geisler et al., NeurIPS 2021). This
attack adds gradient-guided candidate sampling, several surrogates, and a budget-dependent width of
the tanh.
"""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from heta_core.attacks.base import Proposal
from heta_core.attacks.early_stopping import retry_attack_until_success
from heta_core.attacks.ensemble_training import require_edge_weight_support, train_surrogates
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.sampling import CandidateSampler
from heta_core.attacks.structure.ensemble.settings import RelaxedFlipSettings
from heta_core.attacks.structure.relaxed_descent import (
    BUDGET_GROWTH_FACTOR,
    INITIAL_FLIPS_PER_TARGET,
    optimize_relaxed_flips,
)
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.attacks.targeted import list_retry_budgets
from heta_core.errors import HetaError
from heta_core.graph import Graph, Perturbation
from heta_core.models.layers import make_torch_generator
from heta_core.progress import Progress, scale_progress

NUM_CANDIDATES = 20_000
# With more flips per node, nodes farther from the decision boundary can be misclassified. The tanh
# width is this scale times √(flips per node), clamped to the two bounds, in units of the logits'
# RMS.
TANH_WIDTH_SCALE = 1.8
MIN_TANH_WIDTH = 0.7
MAX_TANH_WIDTH = 4.0


@torch.inference_mode(False)
def run_relaxed_flip(
    spec: RelaxedFlipSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Train the surrogates and run the `relaxed-flip` attack.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, pruned if the attack is targeted, and the digests of the surrogates.

    Raises:
        HetaError: If the gradient is not finite.
    """
    seeds = spec.get_surrogate_seeds(graph)
    threat = spec.threat(graph)
    models = train_surrogates(
        graph, spec.surrogates, seeds, device, scale_progress(progress, 0, 0.3)
    )
    require_edge_weight_support(models)
    ensemble = SurrogateEnsemble(spec, graph, models)
    digests = ensemble.model_digests
    optimize_flips = partial(_optimize_flips, spec, graph, ensemble)
    attack_progress = scale_progress(progress, 0.3, 1)
    if not ensemble.criterion.is_targeted:
        return Proposal(optimize_flips(threat.flips, attack_progress), digests)
    initial_budget = INITIAL_FLIPS_PER_TARGET * len(ensemble.criterion.nodes)
    budgets = list_retry_budgets(initial_budget, BUDGET_GROWTH_FACTOR, threat.flips)
    perturbation = retry_attack_until_success(budgets, ensemble, optimize_flips, attack_progress)
    return Proposal(perturbation, digests)


def _optimize_flips(
    spec: RelaxedFlipSettings,
    graph: Graph,
    ensemble: SurrogateEnsemble,
    budget: int,
    progress: Progress,
) -> Perturbation:
    """Run projected gradient descent, and keep the `budget` largest continuous flips."""
    threat = replace(spec.threat(graph), flips=budget)
    tanh_width = min(
        max(TANH_WIDTH_SCALE * math.sqrt(budget / len(ensemble.criterion.nodes)), MIN_TANH_WIDTH),
        MAX_TANH_WIDTH,
    )
    edges = CandidateEdges.from_clean_edges(
        EdgeIndexSpace(graph, ensemble.device), ensemble.clean_logits.dtype
    )
    generator = make_torch_generator("relaxed candidates", spec.seed, ensemble.device)
    sampler = CandidateSampler(edges, threat, NUM_CANDIDATES, budget, generator, ensemble.criterion)

    def compute_gradient(candidates: CandidateEdges) -> Tensor:
        gradient = _compute_flip_gradient(ensemble, candidates, tanh_width)
        if not gradient.isfinite().all():
            raise HetaError(f"{spec.label} overflows on this graph. Try other surrogates.")
        return gradient

    return optimize_relaxed_flips(
        edges,
        sampler,
        compute_gradient,
        threat,
        num_steps=spec.iterations,
        label=spec.label,
        progress=progress,
    )


def _compute_flip_gradient(
    ensemble: SurrogateEnsemble, candidates: CandidateEdges, tanh_width: float
) -> Tensor:
    """Compute ∂loss/∂flips, summed over the models. Shape [num_candidates].

    The loss is the tanh of the margins or, in a targeted attack, their hinge.
    """
    criterion = ensemble.criterion
    flips = candidates.flips.clone().requires_grad_()
    gradient = torch.zeros_like(flips)
    for model_index in range(len(ensemble.models)):
        margins = criterion.compute_margins(
            ensemble.compute_logits(candidates, flips, model_indices=[model_index])
        )
        loss = margins.relu() if criterion.is_targeted else (margins / tanh_width).tanh()
        gradient += torch.autograd.grad(loss.sum(), flips)[0]
    return gradient
