"""The settings of the sidebar, which all pages share."""

from typing import Any

from pydantic import Field

from heta_core.attacks.base import Attack
from heta_core.attacks.modes import AttackMode, ModeSettings
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.load import SplitSpec
from heta_core.models.registry import VICTIMS, ModelName, list_model_options
from heta_core.spec import NonEmptyTuple, Seed, Spec


class SidebarSettings(ModeSettings, SplitSpec):
    """The sidebar settings shared by all pages. The field names are URL parameters."""

    graph: str = Field(default=DEFAULT_GRAPH, title="Dataset")
    victims: NonEmptyTuple[ModelName] | None = Field(
        default=None,
        title="Victims",
        description="The models to evaluate. Default: the HeTa paper's four for an injection, "
        "otherwise six.",
    )
    victim_seed: Seed = Field(
        default=0, title="Victim seed", description="Seeds the victims' training."
    )
    device: str = Field(
        default="auto",
        title="Device",
        description="auto selects a CUDA GPU if one is available, otherwise the CPU.",
    )

    def get_victims_or_default(self, default: tuple[str, ...] = VICTIMS) -> tuple[str, ...]:
        """Return the selected victims without duplicates, in registry order.

        Args:
            default: The victims to use if none is selected.

        Returns:
            Model names. Those that the registry does not list come last.
        """
        selected_victims = self.victims or default
        return tuple(
            dict.fromkeys(
                [
                    *(name for name in list_model_options() if name in selected_victims),
                    *selected_victims,
                ]
            )
        )

    def get_attack_mode(self, spec: Attack) -> AttackMode:
        """Return the mode in which an attack is scored.

        Args:
            spec: The attack.

        Returns:
            `mode` if the user has selected one, else the attack's `default_mode`.
        """
        return self.mode or spec.default_mode

    def select_victim_settings(self, spec_class: type[Spec]) -> dict[str, Any]:
        """Select the keyword arguments that determine a study's or view's victims and mode.

        Args:
            spec_class: The study or view.

        Returns:
            Those of `victims`, `victim_seed` and `mode` that are fields of `spec_class`.
        """
        settings = {
            "victims": self.victims and self.get_victims_or_default(),
            "victim_seed": self.victim_seed,
            "mode": self.mode,
        }
        return {name: settings[name] for name in settings if name in spec_class.model_fields}
