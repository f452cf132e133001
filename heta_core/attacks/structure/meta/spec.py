"""The `meta-flip` attack class. It imports torch code lazily."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.structure.meta.settings import MetaFlipSettings
from heta_core.graph import Graph
from heta_core.progress import Progress


class MetaFlip(MetaFlipSettings):
    """Poisons the graph with flips that are optimized through a linear surrogate's training."""

    method: ClassVar[str] = "meta-flip"
    label: ClassVar[str] = "Meta-gradient flips"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.structure.meta.meta_flip import run_meta_flip

        return run_meta_flip(self, graph, device, progress)
