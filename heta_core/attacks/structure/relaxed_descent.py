"""Projected gradient descent on continuous edge flips, with one budget for all relations."""

import math
from collections.abc import Callable

from torch import Tensor

from heta_core.attacks.structure.base import flip_log
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.projection import project_onto_budget
from heta_core.attacks.structure.candidates.sampling import CandidateSampler
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.graph import Perturbation
from heta_core.ops.sorting import compute_stable_argsort
from heta_core.progress import Progress, iter_with_progress

# After a larger update, float32 could not distinguish a flip value of 0 from 1.
MAX_UPDATE = 1e4
# A targeted attack's initial flips per node, and the budget's growth factor between attempts.
INITIAL_FLIPS_PER_TARGET = 4
BUDGET_GROWTH_FACTOR = 3


def optimize_relaxed_flips(
    clean_edges: CandidateEdges,
    sampler: CandidateSampler,
    compute_gradient: Callable[[CandidateEdges], Tensor],
    threat: FlipThreatModel,
    *,
    num_steps: int,
    label: str,
    progress: Progress,
) -> Perturbation:
    """Minimize a loss over flips in [0, 1], and keep the `threat.flips` largest.

    Args:
        clean_edges: Candidates that consist of the clean edges only.
        sampler: Adds the non-edges of each step.
        compute_gradient: Returns the loss's finite gradient for the flips, [num_candidates].
        threat: The budget and the attacked relations.
        num_steps: The number of gradient steps, at least 1.
        label: The attack's name in the status text.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, ordered by descending value and then by ascending gradient.
    """
    budget = threat.flips
    candidates = sampler.sample_initial_candidates(clean_edges)
    gradient = None
    for step, sub_progress in iter_with_progress(range(1, num_steps + 1), progress):
        sub_progress(0, f"{label}: step {step} of {num_steps}")
        if gradient is not None:
            candidates = sampler.resample_candidates(candidates, gradient)
        flippable_mask = candidates.compute_flippable_mask(threat.relations)
        gradient = compute_gradient(candidates) * flippable_mask
        # Normalize so that the first step moves the best candidates by about 1, for any loss scale.
        top_magnitude = (-gradient).topk(budget).values.relu().mean().clamp(min=1e-20)
        update = (gradient / (top_magnitude * math.sqrt(step))).clamp(-MAX_UPDATE, MAX_UPDATE)
        candidates = candidates.copy_with_flips(
            project_onto_budget(candidates.flips - update, budget)
        )

    assert gradient is not None
    indices = compute_stable_argsort(gradient)
    indices = indices[compute_stable_argsort(-candidates.flips[indices])]
    indices = candidates.drop_reverse_duplicates(indices[flippable_mask[indices]])[:budget]
    return flip_log(candidates.edge_space.graph, candidates.edge_triples[:, indices].cpu().numpy())
