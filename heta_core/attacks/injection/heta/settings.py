"""HeTa's validated settings, and the schedule of which relation each step attacks (Eq. 6)."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from heta_core.attacks.injection.base import SurrogateInjectionAttack, list_injectable_directions
from heta_core.attacks.injection.feature_constraints import UNBOUNDED_SCALE
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.digests import make_rng
from heta_core.errors import SettingError
from heta_core.graph import DirectedRelation, Graph, Schema
from heta_core.spec import get_registry_entry, parse_json_setting

UNTRAINED = "untrained"
# The settings that undo the departures from the paper.
PUBLISHED_SETTINGS: dict[str, Any] = {
    "ranking": "absolute",
    "temperature": 1,
    "saturation": 0,
    "unbounded_scale": 1,
}


class InjectionStep(NamedTuple):
    """What one step of HeTa injects.

    Attributes:
        number: The step's number, from 1.
        directed_relation: The attacked relation, directed from the injected type.
        num_nodes: The number of injected nodes.
    """

    number: int
    directed_relation: DirectedRelation
    num_nodes: int


class HetaSettings(SurrogateInjectionAttack, TargetedAttackMixin, ABC):
    """The settings of `Heta`, which injects nodes with generated features."""

    beta: float = Field(
        default=1.8,
        gt=0,
        le=1000,
        title="Relation penalty β",
        description="A relation's weight is divided by β each time it is attacked. At 1 or below "
        "the top relation takes every step; a larger β attacks more relations.",
    )
    mu: dict[str, float] | tuple[float, ...] | None = Field(
        default=None,
        title="Relation weights μ",
        description="Where the schedule starts: a weight per relation, in order or by name. A "
        "relation with weight 0, or left out, is never attacked. Default: the learned weights.",
    )
    injected_type: str | None = Field(
        default=None,
        min_length=1,
        title="Injected type",
        description="The type of every injected node; only its relations are attacked. Default: "
        "as in the paper, a coin toss between the two ends of each step's relation.",
    )
    ranking: Literal["reach", "signed", "absolute", "random"] = Field(
        default="reach",
        title="Edge ranking",
        description="absolute: by the gradient's magnitude, as in Eq. 12. signed: by the most "
        "negative gradient. reach: signed, times the neighbor's degree. random: uniformly.",
    )
    order: Literal["schedule", "fixed", "random"] = Field(
        default="schedule",
        title="Relation order",
        description="schedule: by μ and β, as in Eq. 6. fixed: each relation in turn. random: one "
        "drawn for each step.",
    )
    temperature: float | None = Field(
        default=None,
        ge=0.1,
        le=1000,
        title="Temperature",
        description="Divides the surrogate's logits, so that confident nodes still have a "
        "gradient. The paper's is 1. Default: four times their RMS on the clean graph.",
    )
    saturation: float = Field(
        default=0.75,
        ge=0,
        le=1,
        title="Saturation threshold",
        description="Below this fraction of the surrogate's clean accuracy, the KL loss is summed "
        "over the nodes instead of averaged. The paper always averages, which is 0.",
    )
    unbounded_scale: float = Field(
        default=UNBOUNDED_SCALE,
        gt=0,
        le=1000,
        title="Scale of unbounded features",
        description="Unbounded features start at this many times each column's largest real "
        "magnitude. The paper has no such factor, which is 1. Other constraints ignore it.",
    )
    train_share: float = Field(
        default=1.0,
        gt=0,
        le=1,
        title="Training fraction",
        description="The fraction of the training nodes whose labels the surrogate is given.",
    )
    generators: str | None = Field(
        default=None,
        min_length=1,
        title="Frozen generators",
        description=f"A saved run's id, to use its generators as they are, or {UNTRAINED}, for "
        "random ones. Default: generators are trained during the attack.",
    )

    @field_validator("mu", mode="before")
    @classmethod
    def _parse_mu(cls, mu: object) -> object:
        """Parse the relation weights μ from "0.5,0.2,0.3" or "paper-author=0.5,paper-term=0.5"."""
        if not isinstance(mu := parse_json_setting(mu), str):
            return mu
        parts = [part.rpartition("=") for part in mu.split(",")]
        try:
            weights = [float(weight) for _, _, weight in parts]
            names = [name.strip() for name, _, _ in parts if name]
            return dict(zip(names, weights, strict=True)) if names else weights
        except ValueError:
            raise ValueError(
                f"Write the relation weights μ (mu) as W,W,… or NAME=W,NAME=W,…, not {mu!r}."
            ) from None

    @field_validator("mu")
    @classmethod
    def _validate_mu(cls, mu: Mapping[str, float] | Sequence[float] | None) -> object:
        if mu is not None:
            weights = list(mu.values() if isinstance(mu, Mapping) else mu)
            if any(weight < 0 for weight in weights):
                raise ValueError(
                    f"Relation weights μ (mu) cannot be negative, got {min(weights):g}."
                )
            if not any(weights):
                raise ValueError("Relation weights μ (mu) are all zero: raise at least one.")
        return mu

    @property
    def trained_generators(self) -> str | None:
        """The `generators` setting (a cache key or saved run ID), or `None` if `UNTRAINED`."""
        return None if self.generators == UNTRAINED else self.generators

    @property
    def reads_saved_run(self) -> bool:
        return self.trained_generators is not None

    def threat(self, graph: Graph) -> InjectionThreatModel:
        user_mu = self.resolve_user_mu(graph.schema)
        is_attackable = self.get_attackable_mask(graph.schema)
        if not (is_attackable if user_mu is None else user_mu[is_attackable]).any():
            raise SettingError(
                f"The injected type {self.injected_type!r} has no relation with a weight μ above "
                "0. Raise one of its relations' weights, or choose another type."
            )
        return super().threat(graph)

    def resolve_user_mu(self, schema: Schema) -> np.ndarray | None:
        """Convert the user's relation weights, `mu`, to an array in the schema's relation order.

        Args:
            schema: The schema of the attacked graph.

        Returns:
            Weights of shape [num_relations], 0 for an omitted relation. `None` if `mu` is unset.

        Raises:
            SettingError: If `mu` names an unknown relation or has the wrong length.
        """
        names = schema.relation_names
        if isinstance(self.mu, dict):
            weight_by_relation = {
                schema.get_relation(name).name: weight for name, weight in self.mu.items()
            }
            return np.array([weight_by_relation.get(name, 0.0) for name in names])
        if self.mu is not None and len(self.mu) != len(names):
            raise SettingError(
                f"Relation weights μ (mu) need one value each for: {', '.join(names)}. "
                f"Got {len(self.mu)}."
            )
        return None if self.mu is None else np.array(self.mu)

    def get_attackable_mask(self, schema: Schema) -> np.ndarray:
        """Mark the relations that have `injected_type` at one end; all, if it is unset.

        Args:
            schema: The schema of the attacked graph.

        Returns:
            A boolean mask, [num_relations].

        Raises:
            SettingError: If `injected_type` is not a node type of `schema`.
        """
        if self.injected_type is None:
            return np.ones(len(schema.relations), bool)
        get_registry_entry("node type", self.injected_type, dict.fromkeys(schema.node_types))
        return np.array(
            [self.injected_type in (relation.head, relation.tail) for relation in schema.relations]
        )

    def compute_relation_schedule(self, graph: Graph, learned_mu: Sequence[float]) -> np.ndarray:
        """Compute the relation weights before each step (Eq. 6).

        Each step attacks the relation with the largest weight, which is then divided by β.

        Args:
            graph: The clean graph.
            learned_mu: The surrogate's relation weights, used if `mu` is unset.

        Returns:
            Normalized weights, shape [num_steps, num_relations]. The rows are one-hot if `order` is
            "fixed" or "random".
        """
        user_mu = self.resolve_user_mu(graph.schema)
        # Use logarithms, so that 1,000 divisions by β neither underflow nor overflow.
        with np.errstate(divide="ignore"):
            log_weights = np.log(
                np.array(learned_mu, dtype=np.float64) if user_mu is None else user_mu
            )
        log_weights[~self.get_attackable_mask(graph.schema)] = -np.inf
        num_steps = len(self.compute_nodes_per_step(self.threat(graph)))
        rows = []
        if self.order != "schedule":
            allowed = np.flatnonzero(log_weights > -np.inf)
            rng = make_rng("heta order", self.seed)
            relation_indices = (
                np.resize(allowed, num_steps)
                if self.order == "fixed"
                else rng.choice(allowed, num_steps)
            )
            return np.eye(len(log_weights))[relation_indices]
        for _ in range(num_steps):
            relative = np.exp(log_weights - log_weights.max())
            rows.append(relative / relative.sum())
            log_weights[relative.argmax()] -= np.log(self.beta)
        return np.stack(rows)

    def plan_steps(self, graph: Graph, learned_mu: Sequence[float]) -> list[InjectionStep]:
        """Resolve the relation, the injected type and the node count of every step.

        `mu`, `beta`, `order` and `injected_type` affect the attack only through this list.

        Args:
            graph: The clean graph.
            learned_mu: The surrogate's relation weights, used if `mu` is unset.

        Returns:
            The steps, in order.
        """
        relation_indices = self.compute_relation_schedule(graph, learned_mu).argmax(1)
        rng = make_rng("heta sides", self.seed)
        steps = []
        for index, num_nodes in enumerate(self.compute_nodes_per_step(self.threat(graph))):
            relation = graph.schema.relations[relation_indices[index]]
            directions = list_injectable_directions(graph, relation, self.injected_type)
            # Every step tosses its coin, so that no step's relation shifts a later toss.
            direction = directions[rng.integers(2) % len(directions)]
            steps.append(InjectionStep(index + 1, direction, num_nodes))
        return steps
