"""The settings that the attacks on an ensemble of surrogate models share."""

from abc import ABC
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from pydantic import Field

from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.registry import (
    HETA_VICTIMS,
    ModelName,
    get_architecture,
)
from heta_core.spec import NonEmptyTuple, Seed

# Up to this many nodes plus edges, the attacks use more models and more forward passes.
MAX_SMALL_GRAPH_SIZE = 60_000
SEED_STRIDE = 1000


def is_small_graph(graph: Graph) -> bool:
    """Check whether `graph` has at most `MAX_SMALL_GRAPH_SIZE` nodes plus edges.

    Args:
        graph: The clean graph.

    Returns:
        Whether forward passes are cheap enough for the attacks' larger default search.
    """
    return graph.num_nodes + graph.num_edges <= MAX_SMALL_GRAPH_SIZE


def list_other_architectures(model: str, names: Iterable[str]) -> list[str]:
    """Select the models whose architecture differs from that of `model`.

    Args:
        model: The name of the victim model.
        names: The model names to filter.

    Returns:
        The remaining names, in order.
    """
    return [name for name in names if get_architecture(name) != get_architecture(model)]


class EnsembleAttack(TargetedAttackMixin, ABC):
    """Mixin for attacks that train surrogate models, with the settings of a targeted attack.

    Combine it with `FlipAttack` or `InjectionAttack`, and call `train_surrogate_ensemble` in
    `propose`. It adds the settings `surrogates`, `copies` and `source_seed`.
    """

    seed_fields: ClassVar[tuple[str, ...]] = ("seed", "source_seed")
    default_copies: ClassVar[tuple[int, int]] = (1, 1)
    """The default number of models per architecture on a large graph and on a small graph."""

    surrogates: NonEmptyTuple[ModelName] = Field(
        default=HETA_VICTIMS,
        title="Surrogates",
        description="The architectures that the attacker trains, to evaluate its edits.",
    )
    copies: int | None = Field(
        default=None,
        ge=1,
        le=50,
        title="Copies",
        description="Models of each architecture, each with its own seed. Default: by the "
        "graph's size, or 1 with targets.",
    )
    source_seed: Seed = Field(
        default=1000,
        title="Source seed",
        description=f"Seeds the first copy of each surrogate; each further one is {SEED_STRIDE} "
        "higher. With the victims' seed, the attack is white-box.",
    )

    def get_surrogate_seeds(self, graph: Graph) -> list[int]:
        """List the training seeds of each surrogate architecture.

        Args:
            graph: The clean graph, whose size determines the default of `copies`.

        Returns:
            One seed per copy, starting at `source_seed` and `SEED_STRIDE` apart.
        """
        copies = self.copies or (1 if self.targets else self.default_copies[is_small_graph(graph)])
        return [
            (self.source_seed + SEED_STRIDE * copy_index) % 2**32 for copy_index in range(copies)
        ]

    def resolve_settings(self, graph: Graph) -> dict[str, Any]:
        return super().resolve_settings(graph) | {"copies": len(self.get_surrogate_seeds(graph))}

    def exclude_architecture(self, model: str) -> Self:
        """Copy the settings without the surrogates that have the architecture of `model`.

        Args:
            model: The name of the victim model.

        Returns:
            The settings of the leave-one-out attack.

        Raises:
            SettingError: If no surrogate remains.
        """
        if not (remaining := list_other_architectures(model, self.surrogates)):
            raise SettingError(f"Without {model}, the ensemble has no surrogate left.")
        return self.replace_settings(surrogates=remaining)

    def make_white_box_spec(self, model: str, seed: int) -> Self:
        """Copy the attack settings with the victim `model` as the only surrogate model.

        Args:
            model: The name of the victim model.
            seed: The victim's training seed.

        Returns:
            The settings of the white-box attack.
        """
        return self.replace_settings(surrogates=(model,), source_seed=seed, copies=1)
