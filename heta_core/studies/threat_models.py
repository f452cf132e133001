"""The effect of the threat model on an injection attack's F1 drop."""

from collections.abc import Collection
from typing import Any, ClassVar, get_args

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.feature_constraints import FeatureConstraintName
from heta_core.attacks.registry import INJECTION_ATTACKS
from heta_core.graph import Graph
from heta_core.studies.comparison import SingleAttackStudy


class ThreatModels(SingleAttackStudy):
    """An injection under each feature constraint, and without the true test labels."""

    name: ClassVar[str] = "threat-models"
    label: ClassVar[str] = "HeTa: threat models"
    varied_columns: ClassVar[tuple[str, ...]] = ("features", "labels")
    attack_classes: ClassVar[Collection[type[Attack]]] = INJECTION_ATTACKS.values()

    def build_attack_variants(self, graph: Graph) -> dict[tuple[str, str], Attack]:
        cases = [
            *((constraint, "true") for constraint in get_args(FeatureConstraintName)),
            ("range", "predicted"),
        ]
        return {
            case: self.attack.replace_settings(features=case[0], labels=case[1]) for case in cases
        }

    def format_variant_label(self, *values: Any) -> str:
        return "{} features, {} labels".format(*values)
