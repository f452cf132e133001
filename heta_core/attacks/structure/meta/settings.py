"""The settings of the `meta-flip` attack."""

from abc import ABC
from typing import ClassVar

from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.structure.base import FlipAttack
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.attacks.threat_model import LabelAccess

_LABELS_FIELD = Attack.model_fields["labels"]


class MetaFlipSettings(FlipAttack, TargetedAttackMixin, ABC):
    """The settings of `MetaFlip`, which optimizes edge flips through a surrogate's training."""

    default_mode: ClassVar[AttackMode] = "poisoning"

    labels: LabelAccess = Field(
        default="predicted", title=_LABELS_FIELD.title, description=_LABELS_FIELD.description
    )
    iterations: int = Field(
        default=30, ge=1, le=10_000, title="Iterations T", description="Steps of gradient descent."
    )
    validation_weight: float = Field(
        default=0.3,
        ge=0,
        le=100,
        title="Validation weight",
        description="The reward for a high validation accuracy, relative to a low test accuracy. "
        "It makes a victim's early stopping select the poisoned model. Unused with targets.",
    )
