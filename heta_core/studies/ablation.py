"""Ablation studies (Table 4 of the edge-attention paper, Figure 6 of the HeTa paper)."""

from typing import ClassVar, cast

from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.settings import PUBLISHED_SETTINGS
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd, GradientAttack, Pgd
from heta_core.graph import Graph
from heta_core.studies.comparison import SingleAttackStudy


class Ablation(SingleAttackStudy):
    """EA-FGSM on one relation only, without its attention term, and without its sampling."""

    name: ClassVar[str] = "ablation"
    label: ClassVar[str] = "EA-FGSM: ablations"
    varied_columns: ClassVar[tuple[str, ...]] = ("variant",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (EaFgsm, EaPgd)

    only: str | None = Field(
        default=None,
        title="Single relation",
        description="The relation that the first ablation attacks. Default: the largest.",
    )

    def build_attack_variants(self, graph: Graph) -> dict[str, Attack]:
        full = cast(GradientAttack, self.attack)
        no_sampling = {"samples": 1, "keep": 1}
        single_relation = self.only or max(
            full.threat(graph).relations, key=lambda name: len(graph.edges[name])
        )
        no_budget_ratios = {"shares": None} if isinstance(full, Pgd) else {}
        return {
            "full": full,
            "one relation": full.replace_settings(relations=[single_relation], **no_budget_ratios),
            "no attention": full.replace_settings(attention_weight=0),
            "no sampling": full.replace_settings(**no_sampling),
            "neither": full.replace_settings(attention_weight=0, **no_sampling),
        }


class HetaAblation(SingleAttackStudy):
    """HeTa with random edges, with other orders of the relations, and exactly as published."""

    name: ClassVar[str] = "heta-ablation"
    label: ClassVar[str] = "HeTa: ablations"
    varied_columns: ClassVar[tuple[str, ...]] = ("variant",)
    attack_classes: ClassVar[tuple[type[Attack], ...]] = (Heta,)

    def build_attack_variants(self, graph: Graph) -> dict[str, Attack]:
        full = self.attack
        return {
            "full": full,
            "random edges": full.replace_settings(ranking="random"),
            "fixed order": full.replace_settings(order="fixed"),
            "random order": full.replace_settings(order="random"),
            "as printed": full.replace_settings(**PUBLISHED_SETTINGS),
        }
