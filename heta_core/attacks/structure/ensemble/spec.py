"""The `ensemble-flip` and `relaxed-flip` attack classes. They import torch code lazily."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.structure.ensemble.settings import EnsembleFlipSettings, RelaxedFlipSettings
from heta_core.graph import Graph
from heta_core.progress import Progress


class EnsembleFlip(EnsembleFlipSettings):
    """Proposes flips by gradient, and keeps those that lower the surrogates' margins most."""

    method: ClassVar[str] = "ensemble-flip"
    label: ClassVar[str] = "Ensemble flips"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.structure.ensemble.ensemble_flip import run_ensemble_flip

        return run_ensemble_flip(self, graph, device, progress)


class RelaxedFlip(RelaxedFlipSettings):
    """Optimizes a continuous flip per candidate edge, by gradient descent on all surrogates."""

    method: ClassVar[str] = "relaxed-flip"
    label: ClassVar[str] = "Relaxed flips"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.structure.ensemble.relaxed_flip import run_relaxed_flip

        return run_relaxed_flip(self, graph, device, progress)
