"""The `camouflage-inject` attack: a pilot run divides the budget among the node types."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch

from heta_core.attacks.base import Proposal, split_integer_evenly
from heta_core.attacks.ensemble_loss import compute_node_losses
from heta_core.attacks.ensemble_training import train_surrogate_ensemble
from heta_core.attacks.injection.camouflage.edges import compute_sampling_probabilities
from heta_core.attacks.injection.camouflage.gains import compute_gradients, compute_loss_slopes
from heta_core.attacks.injection.camouflage.injected_nodes import InjectedNodes
from heta_core.attacks.injection.camouflage.score_limits import DetectorReference
from heta_core.attacks.injection.camouflage.settings import CamouflageInjectSettings
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.attacks.targeted import list_retry_budgets
from heta_core.graph import Edit, Graph, Perturbation
from heta_core.progress import Progress, iter_with_progress, scale_progress

PILOT_ITERATIONS = 3
# A type is excluded if, after the pilot run, an AUC is outside its range by more than this.
AUC_TOLERANCE = 0.05
MIN_AUC = 0.3
# A type's share of the budget is proportional to its loss decrease in the pilot run to this power.
SHARE_EXPONENT = 3.0
MIN_RELATIVE_SHARE = 0.2
BUDGET_GROWTH_FACTOR = 3


@torch.inference_mode(False)
def run_camouflage_injection(
    spec: CamouflageInjectSettings, graph: Graph, device: str, progress: Progress
) -> Proposal:
    """Train the surrogates and run the `camouflage-inject` attack.

    A targeted attack repeats with a growing number of nodes until it succeeds. Its edges are not
    pruned, since that would change the nodes' degrees and agreement.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The injection and the digests of the surrogates.
    """
    ensemble = train_surrogate_ensemble(spec, graph, device, scale_progress(progress, 0, 0.3))
    progress(0.3, f"{spec.label}: fitting the detectors")
    runner = CamouflageRunner(spec, graph, ensemble)
    criterion = ensemble.criterion
    max_budget = spec.threat(graph).nodes
    first_budget = 1 if criterion.is_targeted else max_budget
    budgets = list_retry_budgets(first_budget, BUDGET_GROWTH_FACTOR, max_budget)
    for budget, sub_progress in iter_with_progress(budgets, scale_progress(progress, 0.3, 1)):
        counts = runner.allocate_budget(budget, scale_progress(sub_progress, 0, 0.3))
        groups = runner.optimize_nodes(
            counts, spec.iterations, scale_progress(sub_progress, 0.3, 1)
        )
        perturbation = build_perturbation(groups, spec.steps)
        if budget < max_budget and criterion.is_satisfied(
            ensemble.compute_perturbed_logits(perturbation)
        ):
            break
    return Proposal(perturbation, ensemble.model_digests)


def build_perturbation(groups: Sequence[InjectedNodes], num_steps: int = 1) -> Perturbation:
    """Convert injected nodes to edits, type by type, and divide them evenly among steps.

    Args:
        groups: The injected nodes of each type.
        num_steps: The number of steps. Reduced to the number of nodes if it is larger.

    Returns:
        The `InjectNodes` and `AddEdges` edits.
    """
    *offsets, total = accumulate((nodes.count for nodes in groups), initial=0)
    boundaries = accumulate(split_integer_evenly(total, num_steps), initial=0)
    edits: list[Edit] = []
    for step, bounds in enumerate(pairwise(boundaries), 1):
        for nodes, offset in zip(groups, offsets, strict=True):
            start, end = np.subtract(bounds, offset).clip(0, nodes.count).tolist()
            edits += nodes.make_edits(step, start, end)
    return Perturbation(tuple(edits))


class CamouflageRunner:
    """The optimization of camouflaged nodes against one ensemble.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        ensemble: The surrogate ensemble.
    """

    def __init__(
        self, spec: CamouflageInjectSettings, graph: Graph, ensemble: SurrogateEnsemble
    ) -> None:
        self.spec = spec
        self.graph = graph
        self.ensemble = ensemble
        self.reference = DetectorReference(graph, ensemble.device)

    def allocate_budget(self, budget: int, progress: Progress) -> dict[str, int]:
        """Divide the nodes among the types that a pilot run shows to be harmful and camouflaged.

        Types complement each other, since each architecture is most vulnerable to another one.

        Args:
            budget: The number of nodes to inject.
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            Node type → a positive number of nodes. If no type stays within the score limits, the
            nearest ones are used.
        """
        node_types = self.spec.list_injectable_types(self.graph)
        if len(node_types) == 1:
            return dict.fromkeys(node_types, budget)
        groups = self.optimize_nodes(
            dict.fromkeys(node_types, max(1, budget // len(node_types))),
            min(PILOT_ITERATIONS, self.spec.iterations),
            progress,
        )
        aucs = np.stack([nodes.compute_aucs() for nodes in groups])
        excesses = np.maximum(aucs - self.spec.max_auc, MIN_AUC - aucs).max(1).clip(min=0)
        decreases = {
            nodes.node_type: self._measure_loss_decrease(nodes)
            for nodes, excess in zip(groups, excesses, strict=True)
            if excess <= excesses.min() + AUC_TOLERANCE
        }
        shares = np.clip(list(decreases.values()), 1e-9, None) ** SHARE_EXPONENT
        shares *= shares >= MIN_RELATIVE_SHARE * shares.max()
        counts = np.diff((budget * shares.cumsum() / shares.sum()).round(), prepend=0)
        return {name: int(count) for name, count in zip(decreases, counts, strict=True) if count}

    def _measure_loss_decrease(self, nodes: InjectedNodes) -> float:
        """Measure how much the injection of only `nodes` lowers the surrogates' loss."""
        ensemble = self.ensemble
        logits = ensemble.compute_perturbed_logits(build_perturbation([nodes]))
        clean_losses = compute_node_losses(ensemble.criterion, ensemble.clean_logits)
        return float((clean_losses - compute_node_losses(ensemble.criterion, logits)).sum())

    def optimize_nodes(
        self, counts: Mapping[str, int], num_iterations: int, progress: Progress
    ) -> list[InjectedNodes]:
        """Copy real nodes, then update the copies' edges and features by the surrogates' gradients.

        Args:
            counts: Node type → the number of nodes to inject.
            num_iterations: The number of gradient evaluations.
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            The injected nodes of each type.
        """
        graph = self.graph
        criterion = self.ensemble.criterion
        groups = [InjectedNodes(self.spec, graph, self.reference, *item) for item in counts.items()]
        margins = criterion.compute_margins(self.ensemble.clean_logits)
        for iteration, sub_progress in iter_with_progress(range(num_iterations), progress):
            sub_progress(0, f"{self.spec.label}: {', '.join(counts)}, iteration {iteration + 1}")
            # Candidates are sampled near the nodes that are barely classified correctly.
            weights = ((margins > 0) * compute_loss_slopes(criterion, margins)).mean(0)
            probabilities = compute_sampling_probabilities(
                graph, criterion.nodes.numpy(force=True), weights.numpy(force=True)
            )
            candidates = {
                nodes: nodes.sample_candidates(iteration, num_iterations, probabilities)
                for nodes in groups
            }
            gains, feature_gradients, margins = compute_gradients(
                graph, self.ensemble, build_perturbation(groups), candidates
            )
            is_final = iteration >= num_iterations - 2
            for nodes in groups:
                edge_gains = gains[nodes.node_type]
                if criterion.is_targeted and iteration < num_iterations // 2:
                    # Reach the targets even with a harmless message, so that it gets a gradient.
                    edge_gains = {relation: abs(gain) for relation, gain in edge_gains.items()}
                nodes.update_edges(iteration, is_final, candidates[nodes], edge_gains)
                # In iteration 0, no primary edge carries a gradient to the features.
                if iteration:
                    nodes.update_features(feature_gradients[nodes.node_type])
        return groups
