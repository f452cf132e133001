"""The FGSM, PGD, EA-FGSM and EA-PGD attack classes, which import their implementations lazily."""

from abc import ABC
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, field_validator

from heta_core.attacks.base import Proposal
from heta_core.attacks.structure.base import allocate_relation_budgets
from heta_core.attacks.structure.edge_gradient.attention_options import EdgeAttentionOptions
from heta_core.attacks.structure.edge_gradient.settings import GradientSettings
from heta_core.attacks.targeted import list_retry_budgets
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.progress import Progress
from heta_core.spec import FloatTuple

if TYPE_CHECKING:
    from heta_core.attacks.structure.edge_gradient.objective import Objective
    from heta_core.attacks.structure.edge_gradient.update_rule import UpdateRule

DEFAULT_NUM_ROUNDS = 32
# Targeted PGD's initial flips per node and relation, and the budget's growth factor between
# attempts.
INITIAL_FLIPS_PER_TARGET = 3
BUDGET_GROWTH_FACTOR = 8
# How the paper divides EA-PGD's budget on its two graphs.
PAPER_BUDGET_RATIOS = (
    {"paper-author": 4.0, "paper-subject": 1.0},
    {"movie-actor": 1.0, "movie-director": 1.0},
)


class GradientAttack(GradientSettings, ABC):
    """Flips edges by the gradient of a source model's loss."""

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.structure.edge_gradient.loop import run_gradient_attack

        return run_gradient_attack(self, graph, device, progress)


class Fgsm(GradientAttack):
    """In each round, flips the edges with the most negative gradient."""

    method: ClassVar[str] = "fgsm"
    label: ClassVar[str] = "FGSM"

    per_round: int | None = Field(
        default=None,
        ge=1,
        title="Flips per round",
        description="The paper flips one edge a round. Default: enough to end in "
        f"{DEFAULT_NUM_ROUNDS} rounds.",
    )

    def make_update_rule(self, graph: Graph, objective: Objective) -> UpdateRule:
        from heta_core.attacks.structure.edge_gradient.fgsm import FgsmUpdate

        threat = self.threat(graph)
        num_rounds = (
            DEFAULT_NUM_ROUNDS if self.per_round is None else -(-threat.flips // self.per_round)
        )
        first_round_size = self.per_round or len(objective.criterion.nodes)
        round_sizes = self.compute_step_sizes(threat.flips, num_rounds, first_round_size)
        return FgsmUpdate(graph, objective, threat.relations, round_sizes)


class Pgd(GradientAttack):
    """Optimizes a continuous flip per candidate edge, then samples discrete flips."""

    method: ClassVar[str] = "pgd"
    label: ClassVar[str] = "PGD"

    iterations: int = Field(
        default=30,
        ge=1,
        le=10_000,
        title="Iterations T",
        description="Steps of projected gradient descent. The paper takes 200.",
    )
    step_size: float = Field(
        default=2.0,
        gt=0,
        le=1000,
        title="Step multiplier",
        description="Step t moves a relation's flips by this × √(its budget / t).",
    )
    shares: FloatTuple | None = Field(
        default=None,
        title="Budget ratios",
        description="How the attacked relations divide the budget, such as 4,1: in the order in "
        "which they are named, or else the graph's. Default: the paper's on its two graphs, "
        "and by edge count elsewhere.",
    )

    @field_validator("shares")
    @classmethod
    def _validate_budget_ratios(cls, ratios: tuple[float, ...] | None) -> object:
        if ratios is not None and min(ratios) < 0:
            raise ValueError(f"Budget ratios (shares) cannot be negative, got {ratios}.")
        if ratios is not None and not any(ratios):
            raise ValueError("Budget ratios (shares) are all zero: increase at least one.")
        return ratios

    def threat(self, graph: Graph) -> FlipThreatModel:
        threat = super().threat(graph)
        if self.shares is not None and len(self.shares) != len(self.relations or threat.relations):
            names = ", ".join(self.relations or threat.relations)
            raise SettingError(
                f"Budget ratios (shares) need one value each for: {names}. Got {len(self.shares)}."
            )
        return threat

    def list_attempt_specs(self, graph: Graph) -> list[Self]:
        """List attempts with growing budgets, since PGD has no valid intermediate result.

        By default, each attempt divides its budget evenly among the relations.
        """
        threat = self.threat(graph)
        base_spec = self.replace_settings(
            shares=self.shares or [1] * len(self.relations or threat.relations)
        )
        initial_budget = (
            INITIAL_FLIPS_PER_TARGET * len(self.get_target_nodes(graph)) * len(threat.relations)
        )
        *budgets, _ = list_retry_budgets(initial_budget, BUDGET_GROWTH_FACTOR, threat.flips)
        attempts = [
            base_spec.replace_settings(rate=(budget + 0.5) / graph.num_edges) for budget in budgets
        ]
        return [*attempts, base_spec]

    def get_budget_ratios(self, graph: Graph) -> list[float] | None:
        """Return each relation's budget ratio: the `shares` setting or the paper's default.

        Args:
            graph: The clean graph.

        Returns:
            One ratio per attacked relation, or `None` to divide the budget by edge count.
        """
        relations = self.threat(graph).relations
        if self.shares is None:
            ratio_by_relation = next(
                (
                    paper_ratios
                    for paper_ratios in PAPER_BUDGET_RATIOS
                    if set(paper_ratios) == set(relations)
                ),
                None,
            )
        else:
            ratio_by_relation = dict(zip(self.relations or relations, self.shares, strict=True))
        return (
            None if ratio_by_relation is None else [ratio_by_relation[name] for name in relations]
        )

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        return super().resolve_settings(graph) | {"shares": self.get_budget_ratios(graph)}

    def make_update_rule(self, graph: Graph, objective: Objective) -> UpdateRule:
        from heta_core.attacks.structure.edge_gradient.pgd import PgdUpdate

        budgets = allocate_relation_budgets(
            graph, self.threat(graph), self.get_budget_ratios(graph)
        )
        return PgdUpdate(graph, objective, budgets, self.iterations, self.step_size, self.seed)


class EaFgsm(EdgeAttentionOptions, Fgsm):
    """FGSM with the edge-attention loss and edge sampling (Shang et al., 2023, Algorithm 1)."""

    method: ClassVar[str] = "ea-fgsm"
    label: ClassVar[str] = "EA-FGSM"


class EaPgd(EdgeAttentionOptions, Pgd):
    """PGD with the edge-attention loss and edge sampling (Shang et al., 2023, Algorithm 2)."""

    method: ClassVar[str] = "ea-pgd"
    label: ClassVar[str] = "EA-PGD"
