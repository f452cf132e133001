"""The `ensemble-inject` attack class, which imports its implementation lazily."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.ensemble.settings import EnsembleInjectSettings
from heta_core.graph import Graph
from heta_core.progress import Progress


class EnsembleInject(EnsembleInjectSettings):
    """In each step, evaluates injection patterns on the surrogates and applies the best one."""

    method: ClassVar[str] = "ensemble-inject"
    label: ClassVar[str] = "Ensemble injection"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.ensemble.inject import run_ensemble_injection

        return run_ensemble_injection(self, graph, device, progress)
