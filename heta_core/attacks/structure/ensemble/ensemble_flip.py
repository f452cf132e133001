"""The `ensemble-flip` attack: gradients rank edges to add or remove; forward passes select them."""

import torch
from torch import Tensor

from heta_core.attacks.base import Proposal
from heta_core.attacks.early_stopping import iter_steps_until_success
from heta_core.attacks.ensemble_loss import (
    LOOKAHEAD_EDITS,
    compute_margin_loss,
    compute_node_losses,
)
from heta_core.attacks.ensemble_settings import SEED_STRIDE, is_small_graph
from heta_core.attacks.ensemble_training import (
    require_edge_weight_support,
    train_surrogate_ensemble,
    train_surrogates,
)
from heta_core.attacks.pruning import prune_edits_if_targeted
from heta_core.attacks.structure.candidates.candidate_edges import (
    CandidateEdges,
    make_perturbation_from_rounds,
)
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.flip_selection import PerNodeFlipCap
from heta_core.attacks.structure.candidates.sampling import CandidateSampler
from heta_core.attacks.structure.ensemble.flip_attribution import FlipAttribution
from heta_core.attacks.structure.ensemble.settings import EnsembleFlipSettings
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.graph import Graph
from heta_core.models.layers import make_torch_generator
from heta_core.progress import Progress, scale_progress

# The number of rounds on a large graph and on a small graph.
ROUNDS = (12, 24)
# Per committed flip: the candidates in the first evaluation, and in the second.
TRIALS_PER_FLIP = 12
SHORTLIST_PER_FLIP = 3
MIN_CANDIDATES = 20_000
EDGES_PER_FLIP = 0.5
# The typical decrease of a margin by one flip, in units of the logits' RMS.
TYPICAL_MARGIN_DECREASE = 0.7
MAX_HUB_DEGREE = 30


@torch.inference_mode(False)
def run_ensemble_flip(
    spec: EnsembleFlipSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Train the surrogates and run the `ensemble-flip` attack.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The flips, pruned if the attack is targeted, and the digests of the models used.
    """
    ensemble = train_surrogate_ensemble(spec, graph, device, scale_progress(progress, 0, 0.25))
    # A separate seed, so that no gradient model equals the victim in a white-box attack.
    seed = (spec.source_seed + SEED_STRIDE // 2) % 2**32
    gradient_models = train_surrogates(
        graph, spec.guides, [seed], device, scale_progress(progress, 0.25, 0.3)
    )
    require_edge_weight_support(gradient_models)
    gradient_ensemble = SurrogateEnsemble(
        spec, graph, gradient_models, criterion=ensemble.criterion
    )
    runner = EnsembleFlipRunner(spec, graph, ensemble, gradient_ensemble)
    flips_by_round: list[Tensor] = []
    for round_number, num_flips, sub_progress in iter_steps_until_success(
        runner.round_sizes,
        ensemble.criterion,
        lambda: runner.normalized_logits,
        scale_progress(progress, 0.3, 1),
    ):
        sub_progress(0, f"{spec.label}: round {round_number}")
        flips_by_round.append(runner.commit_best_flips(num_flips))
    perturbation = make_perturbation_from_rounds(graph, flips_by_round)
    digests = ensemble.model_digests + gradient_ensemble.model_digests
    return Proposal(
        prune_edits_if_targeted(ensemble.criterion, perturbation, lambda: ensemble), digests
    )


class EnsembleFlipRunner:
    """The state of an `ensemble-flip` attack: candidate edges, applied edge flips and logits.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        ensemble: The surrogates that evaluate flips by forward passes.
        gradient_ensemble: The models whose gradients rank the candidates.
    """

    def __init__(
        self,
        spec: EnsembleFlipSettings,
        graph: Graph,
        ensemble: SurrogateEnsemble,
        gradient_ensemble: SurrogateEnsemble,
    ) -> None:
        self.ensemble = ensemble
        self.gradient_ensemble = gradient_ensemble
        self.threat = spec.threat(graph)
        self.is_small_graph = is_small_graph(graph)
        self.normalized_logits = ensemble.clean_logits
        criterion = ensemble.criterion
        self.round_sizes = spec.compute_step_sizes(
            self.threat.flips, ROUNDS[self.is_small_graph], len(criterion.nodes)
        )
        edge_space = EdgeIndexSpace(graph, ensemble.device)
        self.attribution = FlipAttribution(edge_space, ensemble.topology, criterion.nodes)
        edges = CandidateEdges.from_clean_edges(edge_space, ensemble.clean_logits.dtype)
        generator = make_torch_generator("ensemble candidates", spec.seed, ensemble.device)
        num_candidates = max(MIN_CANDIDATES, graph.num_nodes)
        self.sampler = CandidateSampler(
            edges, self.threat, num_candidates, self.round_sizes[0], generator, criterion
        )
        self.candidates = self.sampler.sample_initial_candidates(edges)
        for _ in range(self.sampler.num_warmup_rounds):
            self.candidates = self.sampler.resample_candidates(
                self.candidates, self._score_candidates()[0]
            )

    def commit_best_flips(self, num_flips: int) -> Tensor:
        """Apply the edge flips that lower the surrogates' loss most, then resample the candidates.

        Args:
            num_flips: The number of flips to commit.

        Returns:
            Their relation indices, heads and tails, shape [3, num_flips].
        """
        candidates = self.candidates
        rankings = self._score_candidates()
        num_target_nodes = len(self.ensemble.criterion.nodes)
        flip_cap = PerNodeFlipCap(
            candidates.edge_space, EDGES_PER_FLIP, -(-num_flips // num_target_nodes)
        )
        # Limit the trial size, because several flips at one node cannot be attributed separately.
        trial_size = (
            max(2 * num_flips, min(TRIALS_PER_FLIP * num_flips, num_target_nodes))
            if num_flips > 1
            else 1
        )
        loss_decrease = torch.zeros_like(candidates.flips)
        is_flippable = candidates.compute_flippable_mask(self.threat.relations)
        is_evaluated = torch.zeros_like(is_flippable)
        for ranking in rankings if self.is_small_graph else rankings[:1]:
            indices = flip_cap.select_flips(
                candidates, is_flippable & ~is_evaluated, ranking, trial_size
            )
            loss_decrease[indices] = self._measure_loss_decrease(indices)
            is_evaluated[indices] = True
        if self.is_small_graph and num_flips > 1:
            # Flips that share a hub confound the attribution, so evaluate the best ones again in a
            # smaller batch.
            indices = flip_cap.select_flips(
                candidates, is_evaluated, -loss_decrease, SHORTLIST_PER_FLIP * num_flips
            )
            loss_decrease[indices] = self._measure_loss_decrease(indices)
            is_evaluated = candidates.convert_indices_to_mask(indices)
        indices = flip_cap.select_flips(candidates, is_evaluated, -loss_decrease, num_flips)
        self.normalized_logits = self.ensemble.compute_normalized_logits(
            candidates.build_flipped_topology(indices)
        )
        self.candidates = self.sampler.resample_candidates(
            candidates.commit_flips(indices), rankings[0]
        )
        return candidates.edge_triples[:, indices]

    def _measure_loss_decrease(self, indices: Tensor) -> Tensor:
        """Flip the edges at `indices` together, and attribute the loss decrease to each."""
        criterion = self.ensemble.criterion
        normalized_logits = self.ensemble.compute_normalized_logits(
            self.candidates.build_flipped_topology(indices)
        )
        return self.attribution(
            self.candidates.global_endpoints[indices],
            compute_node_losses(criterion, self.normalized_logits)
            - compute_node_losses(criterion, normalized_logits),
        )

    def _score_candidates(self) -> list[Tensor]:
        """Score the candidate edges by loss gradient; a lower score is a larger loss decrease.

        Returns the sum over the gradient models, weighted by endpoint degree, followed by each
        model's scores. Each has shape [num_candidates].
        """
        candidates = self.candidates
        criterion = self.ensemble.criterion
        margins = criterion.compute_margins(self.normalized_logits)
        edit_counts = torch.arange(1, LOOKAHEAD_EDITS + 1, device=margins.device)[:, None, None]
        expected_decrease = compute_margin_loss(criterion, margins) - compute_margin_loss(
            criterion, margins - TYPICAL_MARGIN_DECREASE * edit_counts
        )
        node_weights = (expected_decrease / edit_counts).amax(0).mean(0)
        current_weights = candidates.compute_edge_weights(candidates.flips)
        near_degree, far_degree = candidates.compute_endpoint_degrees(current_weights)
        # The gradient is a local derivative. This factor extrapolates it to a complete flip, for a
        # mean over `near_degree` edges.
        full_flip_scale = torch.where(
            current_weights > 0,
            near_degree / (near_degree - 1).clamp(min=1),
            near_degree.clamp(min=1) / (near_degree + 1),
        )
        flips = candidates.flips.clone().requires_grad_()
        gradients: list[Tensor] = []
        for model_index in range(len(self.gradient_ensemble.models)):
            (normalized_logits,) = self.gradient_ensemble.compute_logits(
                candidates, flips, model_indices=[model_index]
            )
            gradients += torch.autograd.grad(
                criterion.compute_margins(normalized_logits) @ node_weights, flips
            )
        # An edge to a hub adds all the hub's neighbors along a metapath, which the gradient of a
        # mean does not reflect.
        hub_weighted_gradient = torch.stack(gradients).sum(0) * far_degree.clamp(1, MAX_HUB_DEGREE)
        return [full_flip_scale * gradient for gradient in (hub_weighted_gradient, *gradients)]
