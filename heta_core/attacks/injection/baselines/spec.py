"""The FGA, RoHe-attack and G²A2C attack classes, which import their implementations lazily."""

from typing import ClassVar

from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.baselines.settings import (
    G2a2cSettings,
    GreedyInjection,
    RoheSettings,
)
from heta_core.graph import Graph
from heta_core.progress import Progress


class Fga(GreedyInjection):
    """FGA (Chen et al., 2018), which ignores node and edge types."""

    method: ClassVar[str] = "fga"
    label: ClassVar[str] = "FGA"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.baselines.greedy import run_fga

        return run_fga(self, graph, device, progress)


class RoheAttack(RoheSettings):
    """Greedy injection of target-type nodes on one relation (RoHe; Zhang et al., AAAI 2022)."""

    method: ClassVar[str] = "rohe-attack"
    label: ClassVar[str] = "RoHe-attack"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.baselines.greedy import run_rohe_attack

        return run_rohe_attack(self, graph, device, progress)


class G2a2c(G2a2cSettings):
    """G²A2C (Ju et al., AAAI 2023): an actor-critic that learns from queries alone."""

    method: ClassVar[str] = "g2a2c"
    label: ClassVar[str] = "G²A2C"

    def propose(self, graph: Graph, device: str, progress: Progress) -> Proposal:
        from heta_core.attacks.injection.baselines.g2a2c import run_g2a2c

        return run_g2a2c(self, graph, device, progress)
