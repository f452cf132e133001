"""The optimization loop of FGSM, PGD, EA-FGSM and EA-PGD."""

from collections import defaultdict

import torch

from heta_core.attacks.base import Proposal
from heta_core.attacks.early_stopping import retry_attack_until_success
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.sampling import CandidateSampler
from heta_core.attacks.structure.edge_gradient.objective import Objective
from heta_core.attacks.structure.edge_gradient.settings import GradientSettings
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.errors import HetaError
from heta_core.graph import Graph, Perturbation
from heta_core.models.base import HeteroGNN
from heta_core.models.layers import make_torch_generator
from heta_core.models.model_training import train
from heta_core.progress import Progress, ignore_progress, scale_progress


def run_gradient_attack(
    spec: GradientSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Train the surrogate (source) model, and flip edges by the gradient of its loss.

    A targeted attack runs the attempts of `spec` until one succeeds, and prunes the result.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, the source model's digest and, if untargeted, the trace of the loss terms.

    Raises:
        HetaError: If the source model takes no edge weights, or the gradient is not finite.
    """
    training_progress = scale_progress(progress, 0, 0.1)
    model = train(
        graph, spec.source, seed=spec.source_seed, device=device, progress=training_progress
    )
    model.require_edge_weights()
    attack_progress = scale_progress(progress, 0.1, 1)
    if spec.targets is None:
        proposal = optimize_edge_flips(spec, model.network, graph, model.device, attack_progress)
        return Proposal(proposal.perturbation, (model.weights_digest,), proposal.trace)

    def run_attempt(attempt: GradientSettings, sub_progress: Progress) -> Perturbation:
        proposal = optimize_edge_flips(attempt, model.network, graph, model.device, sub_progress)
        return proposal.perturbation

    ensemble = SurrogateEnsemble(spec, graph, [model])
    perturbation = retry_attack_until_success(
        spec.list_attempt_specs(graph), ensemble, run_attempt, attack_progress
    )
    return Proposal(perturbation, (model.weights_digest,))


@torch.inference_mode(False)
def optimize_edge_flips(
    spec: GradientSettings,
    network: HeteroGNN,
    graph: Graph,
    device: torch.device,
    progress: Progress = ignore_progress,
) -> Proposal:
    """Alternate between computing the gradient, updating the flips and resampling candidates.

    Args:
        spec: The settings of an FGSM or PGD attack.
        network: The frozen source model, which must take edge weights.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, and the magnitude and gradient norm of each loss term per round.

    Raises:
        HetaError: If the gradient is not finite.
    """
    mask_generator = make_torch_generator("edge samples", spec.seed, device)
    candidate_generator = make_torch_generator("edge candidates", spec.seed, device)
    objective = Objective(network, EdgeIndexSpace(graph, device), spec)
    update_rule = spec.make_update_rule(graph, objective)
    num_candidates = spec.candidates
    threat = spec.threat(graph)
    sampler = CandidateSampler(
        objective.initial_candidates,
        threat,
        num_candidates,
        update_rule.max_flips_per_round,
        candidate_generator,
        objective.criterion,
    )

    candidates = sampler.sample_initial_candidates(objective.initial_candidates)
    trace = defaultdict(list)
    for _ in range(sampler.num_warmup_rounds):
        progress(0, f"{spec.title}: sampling candidates")
        candidates = sampler.resample_candidates(
            candidates,
            objective.compute_flip_gradient(
                candidates, objective.sample_edge_masks(candidates, mask_generator)[:1]
            ).gradient,
        )
    for round_index in range(update_rule.num_rounds):
        progress(
            round_index / update_rule.num_rounds,
            f"{spec.title}: round {round_index + 1} of {update_rule.num_rounds}",
        )
        result = objective.compute_flip_gradient(
            candidates, objective.sample_edge_masks(candidates, mask_generator)
        )
        if not result.gradient.isfinite().all():
            raise HetaError(
                f"{spec.title} overflows on this graph. Lower λ, or try another source."
            )
        candidates = sampler.resample_candidates(
            update_rule.update_flips(candidates, result.gradient), result.gradient
        )
        for name, value in result.term_magnitudes.items():
            trace[name].append(value)
        if update_rule.should_stop(candidates):
            break
    return Proposal(update_rule.build_perturbation(candidates), trace=dict(trace))
