"""The validated settings of `camouflage-inject`, and the node types that it can inject."""

from abc import ABC

from pydantic import Field

from heta_core.attacks.ensemble_settings import EnsembleAttack
from heta_core.attacks.injection.base import InjectionAttack
from heta_core.attacks.threat_model import InjectionThreatModel
from heta_core.graph import Graph
from heta_core.models.registry import HETA_VICTIMS, ModelName
from heta_core.spec import NonEmptyTuple, get_registry_entry


class CamouflageInjectSettings(InjectionAttack, EnsembleAttack, ABC):
    """The settings of `CamouflageInject`, which injects nodes that resemble real ones."""

    stealth: float = Field(
        default=0.4,
        ge=0,
        le=1,
        title="Stealth",
        description="Limits the AUC of the feature, degree and agreement detectors to 1 − stealth "
        "/ 2. At 1 the injected nodes score like real ones; a lower value does more damage.",
    )
    injected_type: str | None = Field(
        default=None,
        min_length=1,
        title="Injected type",
        description="The type of every injected node. Default: a mix of the harmful types "
        "whose nodes can be camouflaged.",
    )
    iterations: int = Field(
        default=9,
        ge=1,
        le=1000,
        title="Iterations",
        description="Updates of the injected nodes' edges and features.",
    )
    surrogates: NonEmptyTuple[ModelName] = Field(
        default=HETA_VICTIMS,
        title="Surrogates",
        description=EnsembleAttack.model_fields["surrogates"].description,
    )

    @property
    def max_auc(self) -> float:
        """The limit on each detector's AUC that `stealth` sets, from 0.5 to 1."""
        return 1 - self.stealth / 2

    def threat(self, graph: Graph) -> InjectionThreatModel:
        self.list_injectable_types(graph)
        return super().threat(graph)

    def list_injectable_types(self, graph: Graph) -> list[str]:
        """List the node types that the attack may inject.

        Args:
            graph: The clean graph.

        Returns:
            `injected_type` if it is set, or else every type that is connected to the target type.

        Raises:
            SettingError: If `injected_type` is not such a type.
        """
        if self.injected_type is None:
            return list(graph.schema.hop_distances)
        get_registry_entry("injectable node type", self.injected_type, graph.schema.hop_distances)
        return [self.injected_type]
