"""The validated settings of `ensemble-inject`, the node injection attack on several surrogates."""

from abc import ABC
from typing import ClassVar

from heta_core.attacks.ensemble_settings import EnsembleAttack
from heta_core.attacks.injection.base import InjectionAttack


class EnsembleInjectSettings(InjectionAttack, EnsembleAttack, ABC):
    """The settings of `EnsembleInject`, which injects nodes against several surrogate models."""

    default_copies: ClassVar[tuple[int, int]] = (2, 6)
