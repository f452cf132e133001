"""The registry of attacks by method name. Importing it does not import torch."""

from collections.abc import Iterator, Mapping
from typing import Any

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.base import InjectionAttack
from heta_core.attacks.injection.baselines.spec import Fga, G2a2c, RoheAttack
from heta_core.attacks.injection.camouflage.spec import CamouflageInject
from heta_core.attacks.injection.ensemble.spec import EnsembleInject
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.injection.random_inject import RandomInject
from heta_core.attacks.structure.base import FlipAttack
from heta_core.attacks.structure.dice import Dice
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd, Fgsm, Pgd
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip, RelaxedFlip
from heta_core.attacks.structure.meta.spec import MetaFlip
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.attacks.threat_model import FlipThreatModel, InjectionThreatModel, ThreatModel
from heta_core.digests import compute_source_digest
from heta_core.errors import SettingError

ATTACKS: dict[str, type[Attack]] = {
    attack_class.method: attack_class
    for attack_class in (
        Heta,
        Fga,
        RoheAttack,
        G2a2c,
        RandomInject,
        EaFgsm,
        EaPgd,
        Fgsm,
        Pgd,
        Dice,
        RandomFlip,
        EnsembleInject,
        CamouflageInject,
        EnsembleFlip,
        RelaxedFlip,
        MetaFlip,
    )
}
DEFAULT_ATTACK = Heta.method


class FamilyRegistry(Mapping[str, type[Attack]]):
    """A read-only mapping of the attacks in `ATTACKS` that have one `threat_model_class`.

    Args:
        threat_model_class: The threat model that defines the family.
    """

    def __init__(self, threat_model_class: type[ThreatModel]) -> None:
        self.threat_model_class = threat_model_class

    def __getitem__(self, method: str) -> type[Attack]:
        if not issubclass(ATTACKS[method].threat_model_class, self.threat_model_class):
            raise KeyError(method)
        return ATTACKS[method]

    def __iter__(self) -> Iterator[str]:
        return iter([method for method in ATTACKS if method in self])

    def __len__(self) -> int:
        return sum(method in self for method in ATTACKS)


FLIP_ATTACKS = FamilyRegistry(FlipThreatModel)
INJECTION_ATTACKS = FamilyRegistry(InjectionThreatModel)


def register_attack(kind: type[Attack]) -> type[Attack]:
    """Register a user-defined attack under its `method` name. Usable as a class decorator.

    It replaces a user-defined attack of the same name. Built-in attacks cannot be replaced.

    Args:
        kind: A subclass of `FlipAttack` or `InjectionAttack` that defines `method` and `propose`.

    Returns:
        The same class.

    Raises:
        SettingError: If `kind` is not such a subclass, does not define `method`, or uses the name
            of a built-in attack.
    """
    if not (isinstance(kind, type) and issubclass(kind, FlipAttack | InjectionAttack)):
        raise SettingError(
            f"An attack must be a subclass of FlipAttack or InjectionAttack, not {kind!r}."
        )
    if "method" not in vars(kind):
        raise SettingError(f"{kind.__name__} needs a `method` of its own, which is its name.")
    if kind.method in ATTACKS and not ATTACKS[kind.method].version:
        raise SettingError(
            f"{kind.__name__} has method={kind.method!r}, which is the name of a built-in attack. "
            "Choose another name."
        )
    kind.version = compute_source_digest(kind)
    kind.label = vars(kind).get("label", kind.method)
    ATTACKS[kind.method] = kind
    return kind


def get_base_and_attention_specs(spec: Attack) -> tuple[Attack, ...]:
    """Return the settings of FGSM or PGD without and with the gradient-based attention loss.

    Args:
        spec: The attack's settings.

    Returns:
        (FGSM, EA-FGSM) or (PGD, EA-PGD) with the settings of `spec`. For any other attack,
        `(spec,)`.
    """
    for attack_classes in ((Fgsm, EaFgsm), (Pgd, EaPgd)):
        if isinstance(spec, attack_classes):
            return tuple(
                attack_class(**spec.model_dump(include=set(attack_class.model_fields)))
                for attack_class in attack_classes
            )
    return (spec,)


def make_random_baseline(spec: Attack) -> Attack:
    """Create the random attack that has the same threat model as `spec`.

    Args:
        spec: The attack's settings.

    Returns:
        The random attack of the same family, with the shared settings of `spec`.
    """
    return ATTACKS[spec.threat_model_class.random_baseline_method](**get_threat_settings(spec))


def get_threat_settings(spec: Attack) -> dict[str, Any]:
    """Extract the settings of `spec` that define its threat model, such as `rate`.

    Args:
        spec: The attack's settings.

    Returns:
        Field name → value, for the `setting_names` of the attack's threat model.
    """
    return spec.model_dump(include=set(spec.threat_model_class.setting_names))
