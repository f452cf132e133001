"""The base class of the validated settings of FGSM, PGD, EA-FGSM and EA-PGD."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field

from heta_core.attacks.structure.base import FlipAttack
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.graph import Graph
from heta_core.models.registry import ModelName, get_model_label
from heta_core.spec import Seed

if TYPE_CHECKING:
    from heta_core.attacks.structure.edge_gradient.objective import Objective
    from heta_core.attacks.structure.edge_gradient.update_rule import UpdateRule


class GradientSettings(FlipAttack, TargetedAttackMixin, ABC):
    """The settings that FGSM, PGD, EA-FGSM and EA-PGD share, and their update rule factory."""

    seed_fields: ClassVar[tuple[str, ...]] = ("seed", "source_seed")

    source: ModelName = Field(
        default="rgcn", title="Source model", description="The model that the attacker trains."
    )
    source_seed: Seed = Field(
        default=1000,
        title="Source seed",
        description="Seeds the source model. With the victims' seed, one victim is the source.",
    )
    candidates: int | None = Field(
        default=None,
        ge=1,
        le=5_000_000,
        title="Candidates",
        description="Non-edges per relation that a round scores; the worst are resampled. A "
        "relation with at most this many is scored exhaustively. Default: by the graph's size.",
    )

    @property
    def title(self) -> str:
        return f"{self.label} from {get_model_label(self.source)}"

    def list_attempt_specs(self, graph: Graph) -> list[Self]:
        """List the settings that a targeted attack tries in order, until one succeeds.

        Args:
            graph: The clean graph.

        Returns:
            The settings of each attempt. By default, only `self`.
        """
        return [self]

    @abstractmethod
    def make_update_rule(self, graph: Graph, objective: Objective) -> UpdateRule:
        """Create the `UpdateRule` that converts each iteration's gradient to edge flips.

        Args:
            graph: The attacker's view of the clean graph.
            objective: The attack loss on the source model.

        Returns:
            The update rule, before its first round.
        """
