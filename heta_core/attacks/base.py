"""The base class of attacks: validated settings that generate edits to a graph's nodes or edges."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from heta_core.attacks.modes import AttackMode
from heta_core.attacks.threat_model import LabelAccess, ThreatModel
from heta_core.graph import Graph, Perturbation
from heta_core.progress import Progress
from heta_core.spec import Seed, Spec

Trace = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Proposal:
    """The output of `Attack.propose`, before it is validated against the threat model.

    Attributes:
        perturbation: The proposed edits.
        models: Digests of the models whose parameters the attacker accessed.
        trace: Metrics recorded during the attack: metric name → one value per round.
        weights: Learned parameters that another attack can reuse, by name.
    """

    perturbation: Perturbation
    models: tuple[str, ...] = ()
    trace: Trace = field(default_factory=dict)
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)


class Attack(Spec, ABC):
    """Base class of attacks: validated settings, a threat model and the method `propose`."""

    method: ClassVar[str]
    label: ClassVar[str]
    threat_model_class: ClassVar[type[ThreatModel]]
    """The `ThreatModel` subclass that `threat` returns: edge flips or node injection."""
    victims: ClassVar[tuple[str, ...]]
    """The names of the models that the attack is evaluated on by default."""
    default_mode: ClassVar[AttackMode] = "evasion"
    """The mode that the attack optimizes for: the default of the app, commands and studies."""
    version: ClassVar[str] = ""
    """A hash of a user-defined attack's source code. Empty for a built-in attack."""
    needs_features: ClassVar[bool] = False
    """Whether the attack's effect comes mainly from the features of injected nodes."""
    seed_fields: ClassVar[tuple[str, ...]] = ("seed",)
    """The names of the fields that `offset_seed_fields` increments."""

    rate: float
    labels: LabelAccess = Field(
        default="true",
        title="Test labels",
        description="What the attacker reads. true: the real ones, as in the papers. predicted: "
        "only its own model's predictions.",
    )
    seed: Seed = Field(
        default=0, title="Attack seed", description="Seeds the attack's own randomness."
    )

    @abstractmethod
    def threat(self, graph: Graph) -> ThreatModel:
        """Build the threat model that these settings define on `graph`.

        Args:
            graph: The clean graph.

        Returns:
            The budgets and constraints that the perturbation must satisfy.

        Raises:
            SettingError: If the settings are infeasible on `graph`.
        """

    @abstractmethod
    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        """Generate a perturbation of `graph`. Subclasses implement the attack here.

        Args:
            graph: The attacker's view of the clean graph. With `labels="predicted"`, its test
                labels are hidden.
            device: The device to compute on.
            progress: Callback that receives the completed fraction and a status text.

        Returns:
            The proposed edits, which the caller validates against the threat model.
        """

    @property
    def title(self) -> str:
        """The attack's display name: by default its `label`, such as "HeTa"."""
        return self.label

    @property
    def reads_saved_run(self) -> bool:
        """Whether the attack loads a result stored by `save_run`, so it must be cached per user."""
        return False

    def compute_budget(self, total: int) -> int:
        """Compute the budget ⌊rate × total⌋.

        Uses the decimal text of `rate`, because 0.29 × 100 is 28.999… in floating point.

        Args:
            total: The graph's number of nodes or edges.

        Returns:
            The maximum number of injected nodes or edge flips.
        """
        return int(Fraction(str(self.rate)) * total)

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        """Return all settings, with the graph-dependent defaults resolved.

        Args:
            graph: The clean graph.

        Returns:
            Field name → value.

        Raises:
            SettingError: If the settings are infeasible on `graph`.
        """
        return self.model_dump()

    def resolve_cache_key(self, graph: Graph, device: str, progress: Progress) -> dict[str, Any]:
        """Return the values that determine the edits. Settings with equal values share one run.

        Args:
            graph: The clean graph.
            device: The device for any model that the values depend on.
            progress: Callback for that model's training.

        Returns:
            JSON values by name. By default, those of `resolve_settings`.
        """
        return self.resolve_settings(graph)

    def describe_targets(self, graph: Graph) -> str:
        """Describe the target nodes and the target class, for captions.

        Args:
            graph: The clean graph.

        Returns:
            A phrase such as "targeting 6 nodes". Empty for an untargeted attack.
        """
        return ""

    def compute_step_sizes(
        self, budget: int, num_steps: int, first_step_size: int = 1
    ) -> list[int]:
        """Divide a budget among the steps of the attack.

        Args:
            budget: The total number of edits.
            num_steps: The number of steps of an untargeted attack.
            first_step_size: The initial step size of a targeted attack, whose steps then grow.

        Returns:
            The number of edits in each step.
        """
        return split_integer_evenly(budget, num_steps)

    def offset_seed_fields(self, offset: int) -> Self:
        """Copy the settings with every field in `seed_fields` incremented.

        Args:
            offset: The value to add to each seed.

        Returns:
            The settings of an independent repetition.
        """
        return self.replace_settings(
            **{name: getattr(self, name) + offset for name in self.seed_fields}
        )


def split_integer_evenly(total: int, num_parts: int) -> list[int]:
    """Split an integer into positive parts that differ by at most 1.

    Args:
        total: The positive integer to split.
        num_parts: The number of parts. Reduced to `total` if it is larger.

    Returns:
        The parts, larger ones first.
    """
    num_parts = min(num_parts, total)
    quotient, remainder = divmod(total, num_parts)
    return [quotient + (index < remainder) for index in range(num_parts)]
