"""The interface between the loop of the gradient attacks and the FGSM and PGD updates."""

from abc import ABC, abstractmethod

from torch import Tensor

from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.graph import Perturbation


class UpdateRule(ABC):
    """Base class of the rules that convert each iteration's gradient to edge additions/removals.

    Attributes:
        num_rounds: The maximum number of calls of `update_flips`.
        max_flips_per_round: The number of flips that the candidate sampler must allow for.
    """

    num_rounds: int
    max_flips_per_round: int

    @abstractmethod
    def update_flips(self, candidates: CandidateEdges, gradient: Tensor) -> CandidateEdges:
        """Update the candidate edges' flip values from one round's loss gradient.

        Args:
            candidates: The current candidate edges.
            gradient: ∂L/∂S summed over the sampled graphs, shape [num_candidates].

        Returns:
            The candidates with updated flips.
        """

    @abstractmethod
    def build_perturbation(self, candidates: CandidateEdges) -> Perturbation:
        """Convert the final flip values of `candidates` to edge additions and removals.

        Args:
            candidates: The final candidate edges.

        Returns:
            The perturbation.
        """

    def should_stop(self, candidates: CandidateEdges) -> bool:
        """Check whether the attack has succeeded, so that the remaining rounds can be skipped.

        Args:
            candidates: The current candidate edges.

        Returns:
            `False`, unless a subclass has a valid result after each round.
        """
        return False
