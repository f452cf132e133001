"""The settings of the FGA, RoHe-attack and G²A2C injection baselines."""

from abc import ABC

from pydantic import Field

from heta_core.attacks.injection.base import SurrogateInjectionAttack
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.registry import ModelName


class GreedyInjection(SurrogateInjectionAttack, TargetedAttackMixin, ABC):
    """Injects copies of real nodes, and selects their edges by the gradient of a GCN's loss."""

    rounds: int = Field(
        default=10,
        ge=1,
        le=1000,
        title="Rounds",
        description="How often a step recomputes the gradient. At K, each round adds one edge "
        "to each new node.",
    )


class RoheSettings(GreedyInjection, ABC):
    """The settings of `RoheAttack`, which injects target-type nodes with edges in one relation."""

    relation: str | None = Field(
        default=None,
        title="Relation",
        description="The one relation that is attacked. Default: of those to another type, the "
        "one whose metapath gives the best GCN on the validation nodes.",
    )

    def get_candidate_relations(self, graph: Graph) -> list[str]:
        """List the relations (edge types) in which RoHe-attack may add edges.

        Args:
            graph: The clean graph.

        Returns:
            `relation` if it is set. Otherwise the target type's relations to other types or, if
            there are none, all its relations.

        Raises:
            SettingError: If `relation` is not a relation of the target type.
        """
        directed_relations = graph.schema.list_outgoing_relations(graph.schema.target)
        names = list(
            dict.fromkeys(directed_relation.relation for directed_relation in directed_relations)
        )
        if self.relation is None:
            return [
                directed_relation.relation
                for directed_relation in directed_relations
                if directed_relation.receiver != directed_relation.sender
            ] or names
        if self.relation not in names:
            raise SettingError(
                f"RoHe-attack needs a relation of the {graph.schema.target} nodes, not "
                f"{self.relation!r}. Choose from: {', '.join(names)}."
            )
        return [self.relation]

    def threat(self, graph: Graph) -> InjectionThreatModel:
        self.get_candidate_relations(graph)
        return super().threat(graph)


class G2a2cSettings(SurrogateInjectionAttack, ABC):
    """The settings of `G2a2c`, the injection attack that trains an actor-critic agent."""

    queried: ModelName = Field(
        default="plain-gcn",
        title="Queried model",
        description="The attacker's own model, whose predictions the agent learns from.",
    )
    episodes: int = Field(
        default=150,
        ge=0,
        le=100_000,
        title="Episodes",
        description="Batches of trial injections that the agent trains on, one query each.",
    )
