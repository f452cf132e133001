"""The `heta` attack class, which imports its implementation lazily."""

from typing import Any, ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.heta.settings import HetaSettings
from heta_core.graph import Graph
from heta_core.progress import Progress

SCHEDULE_FIELDS = ("mu", "beta", "order", "injected_type")


class Heta(HetaSettings):
    """Injects nodes one relation at a time, with generated features and gradient-ranked edges."""

    method: ClassVar[str] = "heta"
    label: ClassVar[str] = "HeTa"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.heta.loop import run_heta

        return run_heta(self, graph, device, progress)

    def resolve_cache_key(self, graph: Graph, device: str, progress: Progress) -> dict[str, Any]:
        from heta_core.attacks.injection.heta.loop import load_learned_mu

        learned_mu = load_learned_mu(self, graph, device, progress) if self.mu is None else ()
        directions = [
            graph.schema.directed_relations.index(step.directed_relation)
            for step in self.plan_steps(graph, learned_mu)
        ]
        settings = self.resolve_settings(graph) | dict.fromkeys(SCHEDULE_FIELDS)
        return settings | {"directed_relations": directions}
