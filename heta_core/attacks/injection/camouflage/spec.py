"""The `camouflage-inject` attack class, which imports its implementation lazily."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.camouflage.settings import CamouflageInjectSettings
from heta_core.graph import Graph
from heta_core.progress import Progress


class CamouflageInject(CamouflageInjectSettings):
    """Copies real nodes, then optimizes their edges and features within real anomaly scores."""

    method: ClassVar[str] = "camouflage-inject"
    label: ClassVar[str] = "Camouflaged injection"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.camouflage.inject import run_camouflage_injection

        return run_camouflage_injection(self, graph, device, progress)
