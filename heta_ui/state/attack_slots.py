"""The slots in which a session stores attacks, and the parsing of a link's attacks."""

import json
from contextlib import suppress
from typing import Any

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import FLIP_ATTACKS, INJECTION_ATTACKS
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.attacks.threat_model import FlipThreatModel, InjectionThreatModel
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.user_graphs import list_available_graphs
from heta_core.errors import SettingError
from heta_core.spec import get_registry_entry

# A session stores one attack per graph and slot. The values are URL parameter names.
ATTACK_SLOTS = INJECTION_SLOT, FLIP_SLOT, TARGETED_SLOT = "run", "flip", "aim"
SLOT_BY_FAMILY = {InjectionThreatModel.family: INJECTION_SLOT, FlipThreatModel.family: FLIP_SLOT}
# Submitted in advance, so that the attack pages show a result for the default graph.
DEFAULT_ATTACKS: dict[tuple[str, str], Attack] = {
    (DEFAULT_GRAPH, INJECTION_SLOT): Heta(),
    (DEFAULT_GRAPH, FLIP_SLOT): EaFgsm(),
}


def parse_attack(slot: str, /, **settings: Any) -> Attack:
    """Construct an attack of the category `slot` from a link's settings.

    Args:
        slot: One of `ATTACK_SLOTS`.
        **settings: The attack's settings, and optionally its `method`.

    Returns:
        The attack.

    Raises:
        SettingError: If the method does not belong to `slot`, or a setting is invalid.
    """
    category, attack_classes, default_method = {
        INJECTION_SLOT: ("injection", INJECTION_ATTACKS, Heta.method),
        FLIP_SLOT: ("edge attack", FLIP_ATTACKS, EaFgsm.method),
        TARGETED_SLOT: ("edge attack", FLIP_ATTACKS, EaFgsm.method),
    }[slot]
    attack_class = get_registry_entry(
        category, settings.pop("method", default_method), attack_classes
    )
    return attack_class(**settings)


def parse_other_attacks(text: str) -> dict[tuple[str, str], Attack]:
    """Parse a link's attacks on the graphs that are not selected.

    Args:
        text: JSON with the settings by graph and slot.

    Returns:
        The attacks by graph and slot. They do not affect the page, so invalid ones are skipped.
    """
    attacks = {}
    with suppress(json.JSONDecodeError, TypeError):
        for graph, settings_by_slot in dict(**json.loads(text)).items():
            for slot, settings in dict(**settings_by_slot).items():
                if slot in ATTACK_SLOTS and graph in list_available_graphs():
                    with suppress(SettingError):
                        attacks[graph, slot] = parse_attack(slot, **settings)
    return attacks
