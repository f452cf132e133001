"""The FGSM update (Algorithm 1): add or remove the edges with the most negative gradient."""

from torch import Tensor

from heta_core.attacks.structure.candidates.candidate_edges import (
    CandidateEdges,
    make_perturbation_from_rounds,
)
from heta_core.attacks.structure.candidates.flip_selection import PerNodeFlipCap
from heta_core.attacks.structure.edge_gradient.objective import Objective
from heta_core.attacks.structure.edge_gradient.update_rule import UpdateRule
from heta_core.graph import Graph, Perturbation

# Within a round, the gradient stays accurate for one flip per node or, at a hub, for one flip per
# this many edges.
EDGES_PER_FLIP = 4


class FgsmUpdate(UpdateRule):
    """The update rule of FGSM and EA-FGSM, which adds or removes a batch of edges per iteration.

    Args:
        graph: The clean graph.
        objective: The attack loss on the source model.
        relations: The names of the relations whose edges may be flipped.
        round_sizes: The number of flips in each round.
    """

    def __init__(
        self, graph: Graph, objective: Objective, relations: tuple[str, ...], round_sizes: list[int]
    ) -> None:
        self.graph = graph
        self.objective = objective
        self.relations = relations
        self.round_sizes = round_sizes
        self.num_rounds = len(self.round_sizes)
        self.max_flips_per_round = self.round_sizes[0]
        self.flip_cap = PerNodeFlipCap(objective.initial_candidates.edge_space, EDGES_PER_FLIP)
        self.flips_by_round: list[Tensor] = []

    def update_flips(self, candidates: CandidateEdges, gradient: Tensor) -> CandidateEdges:
        """Flip the candidate edges with the most negative `gradient`, and mark them final."""
        num_flips = self.round_sizes[len(self.flips_by_round)]
        indices = self.flip_cap.select_flips(
            candidates,
            candidates.compute_flippable_mask(self.relations),
            gradient,
            num_flips,
        )
        self.flips_by_round.append(candidates.edge_triples[:, indices])
        return candidates.commit_flips(indices)

    def build_perturbation(self, candidates: CandidateEdges) -> Perturbation:
        """Convert the selected edge flips to a perturbation with one step per iteration."""
        return make_perturbation_from_rounds(self.graph, self.flips_by_round)

    def should_stop(self, candidates: CandidateEdges) -> bool:
        """Check whether the edge flips selected so far make a targeted attack succeed."""
        return self.objective.is_criterion_satisfied(candidates)
