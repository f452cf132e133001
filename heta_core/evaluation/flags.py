"""Warnings from the sanity checks of a victim model's F1 scores."""

from collections.abc import Iterable
from typing import NamedTuple

from heta_core.models.registry import get_model_label

LIMITATION_CHECK = "attack-limitation"


class Flag(NamedTuple):
    """A warning that a victim's scores are unreliable, produced by a failed sanity check.

    Attributes:
        victim: The victim's model name, or "" if the flag concerns no particular victim.
        check: The check's name.
        message: A plain-text explanation that names the victim.
    """

    victim: str
    check: str
    message: str


def summarize_flags(flags: Iterable[Flag]) -> list[str]:
    """Merge the warnings (`Flag`s) of each sanity check into one message, for display.

    Args:
        flags: The failed sanity checks.

    Returns:
        One text per check: its first message, followed by the other victims that it flags.
    """
    by_check: dict[str, list[Flag]] = {}
    for flag in flags:
        by_check.setdefault(flag.check, []).append(flag)
    texts = []
    for first, *rest in by_check.values():
        others = ", ".join(
            dict.fromkeys(get_model_label(flag.victim) for flag in rest if flag.victim)
        )
        texts.append(
            f"{first.message} Also flagged for this: {others}." if others else first.message
        )
    return texts
