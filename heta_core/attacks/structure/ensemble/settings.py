"""The settings of the `ensemble-flip` and `relaxed-flip` attacks."""

from abc import ABC
from collections.abc import Iterable
from typing import ClassVar, Self

from pydantic import Field

from heta_core.attacks.ensemble_settings import (
    SEED_STRIDE,
    EnsembleAttack,
    list_other_architectures,
)
from heta_core.attacks.structure.base import FlipAttack
from heta_core.models.registry import (
    MODELS,
    ModelName,
    get_architecture,
    get_model_key,
    strip_defences,
)
from heta_core.spec import NonEmptyTuple

# Models without edge attention. An attention model's gradient poorly predicts the effect of a
# complete flip.
DEFAULT_GRADIENT_MODELS = ("rgcn", "gtn", "mhnf")


def _copy_defence_suffix(model: str, names: Iterable[str]) -> list[str]:
    """Append the defence suffix of `model`, such as "+purify", to each model name in `names`."""
    return [strip_defences(name) + model.removeprefix(strip_defences(model)) for name in names]


class EnsembleFlipSettings(FlipAttack, EnsembleAttack, ABC):
    """The settings of `EnsembleFlip`, which selects edge flips by surrogate forward passes."""

    default_copies: ClassVar[tuple[int, int]] = (1, 2)

    guides: NonEmptyTuple[ModelName] = Field(
        default=DEFAULT_GRADIENT_MODELS[:2],
        title="Gradient models",
        description="The models whose gradients propose flips. They must take edge weights.",
    )

    def exclude_architecture(self, model: str) -> Self:
        alternatives = list_other_architectures(
            model, dict.fromkeys([*self.guides, *DEFAULT_GRADIENT_MODELS])
        )
        return (
            super()
            .exclude_architecture(model)
            .replace_settings(guides=alternatives[: len(self.guides)])
        )

    def make_white_box_spec(self, model: str, seed: int) -> Self:
        """Return white-box settings whose gradient models (`guides`) have the victim's defences."""
        return (
            super()
            .make_white_box_spec(model, seed)
            .replace_settings(guides=_copy_defence_suffix(model, self.guides))
        )


class RelaxedFlipSettings(FlipAttack, EnsembleAttack, ABC):
    """The settings of `RelaxedFlip`, which optimizes continuous edge flips by gradient descent."""

    default_copies: ClassVar[tuple[int, int]] = (1, 1)

    surrogates: NonEmptyTuple[ModelName] = Field(
        default=DEFAULT_GRADIENT_MODELS[:2],
        title="Surrogates",
        description="The models whose gradients update the flips. They must take edge weights.",
    )
    iterations: int = Field(
        default=30, ge=1, le=10_000, title="Iterations T", description="Steps of gradient descent."
    )

    def make_white_box_spec(self, model: str, seed: int) -> Self:
        """Return white-box settings for the victim `model`.

        For HAN and user-defined victims, they keep the surrogates and add the victim's defences.

        HAN's edge gradient is slow, and a user-defined model may have none.
        """
        if get_architecture(model) != "han" and not MODELS[get_model_key(model)].version:
            return super().make_white_box_spec(model, seed)
        separate_seed = (seed + SEED_STRIDE // 2) % 2**32
        return self.replace_settings(
            surrogates=_copy_defence_suffix(model, self.surrogates), source_seed=separate_seed
        )
