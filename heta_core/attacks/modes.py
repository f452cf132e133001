"""The attack modes: whether victims are trained before or after the graph is edited."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field

from heta_core.errors import SettingError
from heta_core.spec import Spec

AttackMode = Literal["evasion", "poisoning"]
"""Evasion scores the victims of the clean graph. Poisoning retrains them on the attacked graph."""
ATTACK_MODES: tuple[AttackMode, ...] = get_args(AttackMode)


def validate_attack_mode(mode: object) -> None:
    """Check that a value is one of `ATTACK_MODES`.

    Args:
        mode: The value that the user passed.

    Raises:
        SettingError: If it is not.
    """
    if mode not in ATTACK_MODES:
        raise SettingError(f"There is no mode {mode!r}. Choose from: {', '.join(ATTACK_MODES)}.")


def resolve_attack_mode(mode: AttackMode | None, default_modes: Iterable[AttackMode]) -> AttackMode:
    """Select the one mode in which several attacks are compared.

    Args:
        mode: The user's choice, or `None`.
        default_modes: The `default_mode` of each attack.

    Returns:
        `mode` if set. Otherwise "poisoning" if any attack optimizes for it, else "evasion".
    """
    return mode or ("poisoning" if "poisoning" in default_modes else "evasion")


class ModeSettings(Spec):
    """The setting `mode` of a study, sweep or view. `resolve_attack_mode` gives its default."""

    mode: AttackMode | None = Field(
        default=None,
        title="Mode",
        description="evasion: the victims are trained on the clean graph. poisoning: they are "
        "retrained on the attacked graph. Default: poisoning for a poisoning attack, such as "
        "meta-flip, else evasion.",
    )
