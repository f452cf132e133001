"""The interface through which `train` applies a defence. `heta_core.defences` implements it.

Attacks train defended models, and adversarial training runs attacks. Both packages therefore depend
on this interface, and `models` depends on neither.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from heta_core.models.model_settings import SETTING_SEPARATOR, NameSettings

NO_DEFENCE = "none"
"""The name of the undefended baseline in results. No defence can have it."""


@dataclass(frozen=True)
class Defence:
    """The registry entry of a model-agnostic defence, selected by a name like "rgcn+purify".

    Attributes:
        label: The display name.
        train_model: Called with the graph without test labels, the `ModelSpec` whose name ends in
            this defence, the torch device and the progress callback. It returns the `TrainedModel`.
        changes_training: Whether it trains the weights differently, which a pretrained model does
            not allow. Otherwise it wraps a trained model.
        build: The function that a user passed to `register_defence`. `None` for a built-in defence.
        version: An identifier of a user's defence. Empty for a built-in one.
        settings_class: The settings that may follow its key in a model's name.
    """

    label: str
    train_model: Callable[..., Any]
    changes_training: bool = False
    build: Any = None
    version: str = ""
    settings_class: type[NameSettings] = NameSettings


DEFENCES: dict[str, Defence] = {}
"""The defences by name. Importing `heta_core` adds those of `heta_core.defences.registry`."""


def get_defence_key(defence: str) -> str:
    """Remove the settings from one defence of a model's name.

    Args:
        defence: Text such as "gate:graph_fraction=0.2".

    Returns:
        The key in `DEFENCES`, such as "gate".
    """
    return defence.partition(SETTING_SEPARATOR)[0]


def parse_defence_settings(defence: str) -> NameSettings:
    """Parse the settings of one defence of a model's name.

    Args:
        defence: Text such as "gate:graph_fraction=0.2", whose key is in `DEFENCES`.

    Returns:
        An instance of the defence's `settings_class`.

    Raises:
        SettingError: If a setting is invalid.
    """
    return DEFENCES[get_defence_key(defence)].settings_class.from_name_part(defence)


def list_user_defences(model_name: str) -> list[str]:
    """List the user-defined defences in a model's name.

    Args:
        model_name: A name such as "rgcn+mine+purify". Unregistered defences are skipped.

    Returns:
        Keys of `DEFENCES`, in order.
    """
    names = model_name.split("+")[1:]
    return [name for name in names if name in DEFENCES and DEFENCES[name].version]
