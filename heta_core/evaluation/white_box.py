"""Construction of adaptive attacks: white-box ones, and those that anticipate retraining."""

from typing import cast, get_args

from heta_core.attacks.base import Attack
from heta_core.attacks.ensemble_settings import EnsembleAttack
from heta_core.attacks.injection.base import InjectionAttack
from heta_core.attacks.injection.feature_constraints import FeatureConstraintName
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import ATTACKS, get_threat_settings
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.graph import Graph

POISONING_METHODS_BY_FAMILY = {FlipThreatModel.family: ("meta-flip",)}


def list_feature_constraint_variants(spec: Attack, graph: Graph) -> list[Attack]:
    """List an injection attack and its copies under each stricter feature constraint.

    Any model may filter out anomalous nodes, so a stricter limit can cause a larger F1 drop.

    Args:
        spec: Any attack.
        graph: The graph to attack. If it has no features, all constraints are equivalent.

    Returns:
        `spec`, followed by a copy for each stricter limit.
    """
    if not isinstance(spec, InjectionAttack) or not any(
        n.num_features for n in graph.nodes.values()
    ):
        return [spec]
    constraints = get_args(FeatureConstraintName)  # From the loosest to the strictest.
    stricter = constraints[constraints.index(spec.features) + 1 :]
    return [spec, *(spec.replace_settings(features=name) for name in stricter)]


def build_white_box_attacks(
    reference_spec: Attack, graph: Graph, victim: str, seed: int
) -> list[Attack]:
    """Build the white-box attacks on one victim within another attack's threat model.

    Args:
        reference_spec: The attack whose budget and constraints apply.
        graph: The clean graph.
        victim: The victim's model name.
        seed: The victim's training seed.

    Returns:
        The white-box attacks of the same family. One that writes features is repeated under each
        stricter feature constraint.
    """
    settings = get_threat_settings(reference_spec)
    specs = [
        cast(EnsembleAttack, ATTACKS[method](**settings)).make_white_box_spec(victim, seed)
        for method in reference_spec.threat_model_class.white_box_methods
    ]
    return [variant for spec in specs for variant in list_feature_constraint_variants(spec, graph)]


def build_poisoning_attacks(reference_spec: Attack, mode: AttackMode) -> list[Attack]:
    """Build the attacks that optimize for a retrained victim, within another attack's threat model.

    Args:
        reference_spec: The attack whose budget and constraints apply.
        mode: The mode in which the victims are scored.

    Returns:
        Under poisoning, the built-in poisoning attacks of the same family. Otherwise none.
    """
    methods = POISONING_METHODS_BY_FAMILY.get(reference_spec.threat_model_class.family, ())
    settings = get_threat_settings(reference_spec)
    return [ATTACKS[method](**settings) for method in methods if mode == "poisoning"]
