"""The registry of the built-in defences. They are imported lazily, to avoid loading torch."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from pydantic import Field

from heta_core.models.defence import DEFENCES, Defence
from heta_core.models.model_settings import NameSettings


class GateSettings(NameSettings):
    """The settings of the defence "gate", as in "rgcn+gate:graph_fraction=0.2"."""

    graph_fraction: float | None = Field(
        default=None,
        ge=0,
        le=1,
        title="Graph fraction",
        description="The fraction of the nodes that use the graph model; the others are certified. "
        "Default: chosen by cross-validation.",
    )


def make_lazy_function(import_path: str) -> Callable[..., Any]:
    """Return a function that imports and calls a "module:function" of this package."""
    return lambda *arguments: resolve_name(f"{__package__}.{import_path}")(*arguments)


BUILT_IN_DEFENCES = {
    "purify": Defence("Purification", make_lazy_function("purification:train_purified_model")),
    "adversarial": Defence(
        "Adversarial training",
        make_lazy_function("adversarial:train_model_adversarially"),
        changes_training=True,
    ),
    "gate": Defence(
        "Certified gate",
        make_lazy_function("gated_network:train_gated_model"),
        settings_class=GateSettings,
    ),
}


def register_built_in_defences() -> None:
    """Make `BUILT_IN_DEFENCES` available in model names. Importing `heta_core` calls this."""
    DEFENCES.update(BUILT_IN_DEFENCES)
