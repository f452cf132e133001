"""The PGD update (Algorithm 2): optimize continuous flips, then sample discrete ones."""

import math
from itertools import chain

import torch
from torch import Tensor

from heta_core.attacks.structure.base import flip_log
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.integer_search import count_previous_occurrences
from heta_core.attacks.structure.candidates.projection import project_onto_budget
from heta_core.attacks.structure.edge_gradient.objective import Objective
from heta_core.attacks.structure.edge_gradient.update_rule import UpdateRule
from heta_core.graph import Graph, Perturbation
from heta_core.models.layers import make_torch_generator
from heta_core.ops.sorting import compute_stable_argsort
from heta_core.progress import send_heartbeat

NUM_BERNOULLI_SAMPLES = 20


def compute_binarization_gradient(candidates: CandidateEdges) -> Tensor:
    """Compute the gradient of the regularizer −‖S − ½‖ (Eq. 12).

    The norm includes all pairs that are not candidates, for which S is 0.

    Args:
        candidates: The current candidate edges.

    Returns:
        The gradient, shape [num_candidates].
    """
    offsets = candidates.flips - 0.5
    num_non_candidates = int(candidates.edge_space.relation_offsets[-1]) - len(offsets)
    return -offsets / (offsets.square().sum() + num_non_candidates / 4).sqrt()


class PgdUpdate(UpdateRule):
    """The update rule of PGD and EA-PGD, with a separate budget for each relation.

    Args:
        graph: The clean graph.
        objective: The attack loss on the source model.
        budgets: Relation name → number of flips.
        num_rounds: The number of gradient steps.
        step_size: The multiplier of the step length √(budget / iteration).
        seed: The seed for sampling discrete flips.
    """

    def __init__(
        self,
        graph: Graph,
        objective: Objective,
        budgets: dict[str, int],
        num_rounds: int,
        step_size: float,
        seed: int,
    ) -> None:
        self.graph = graph
        self.objective = objective
        self.budgets = budgets
        self.num_rounds = num_rounds
        self.step_size = step_size
        device = objective.initial_candidates.edge_space.device
        self.generator = make_torch_generator("edge draws", seed, device)
        self.max_flips_per_round = max(self.budgets.values())
        self.iteration = 0

    def update_flips(self, candidates: CandidateEdges, gradient: Tensor) -> CandidateEdges:
        """Take one normalized gradient step per relation, and project it onto the budget.

        Args:
            candidates: The current candidate edges.
            gradient: ∂L/∂S summed over the sampled graphs, shape [num_candidates].

        Returns:
            The candidates with updated continuous flips.
        """
        self.iteration += 1
        attention_options = self.objective.attention_options
        num_samples = attention_options.samples if attention_options.keep < 1 else 1
        gradients = candidates.split_by_relation(
            gradient / num_samples + compute_binarization_gradient(candidates)
        )
        flips_by_relation = candidates.split_by_relation(candidates.flips)
        for name, budget in self.budgets.items():
            step_length = self.step_size * math.sqrt(budget / self.iteration)
            direction = torch.nn.functional.normalize(gradients[name], dim=0)
            flips_by_relation[name] = project_onto_budget(
                flips_by_relation[name] - step_length * direction, budget
            )
        return candidates.copy_with_flips(torch.cat(list(flips_by_relation.values())))

    def build_perturbation(self, candidates: CandidateEdges) -> Perturbation:
        """Discretize the continuous flips (Eq. 15).

        Compares the largest flips with `NUM_BERNOULLI_SAMPLES` samples, each truncated or extended
        to the budget.

        Args:
            candidates: The current candidate edges.

        Returns:
            The perturbation with the lowest loss.
        """
        flips = candidates.flips
        generator = self.generator
        score_samples = chain(
            [flips],
            (flips + flips.bernoulli(generator=generator) for _ in range(NUM_BERNOULLI_SAMPLES)),
        )

        def compute_discrete_loss(indices: Tensor) -> float:
            return self.objective.evaluate_margin_loss(
                candidates, torch.zeros_like(flips).index_fill(0, indices, 1)
            )

        best = min(
            (self._select_top_flips(candidates, scores) for scores in score_samples),
            key=compute_discrete_loss,
        )
        return flip_log(self.graph, candidates.edge_triples[:, best].cpu().numpy())

    def _select_top_flips(self, candidates: CandidateEdges, scores: Tensor) -> Tensor:
        """Return the indices of each relation's highest-scoring candidates, up to its budget."""
        indices = candidates.drop_reverse_duplicates(compute_stable_argsort(-scores))
        send_heartbeat()
        relation_indices = candidates.edge_triples[0, indices]
        budgets = relation_indices.new_tensor(
            [self.budgets.get(name, 0) for name in self.graph.edges]
        )
        return indices[count_previous_occurrences(relation_indices) < budgets[relation_indices]]
