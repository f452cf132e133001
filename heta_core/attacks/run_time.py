"""A rough estimate of an attack's run time, so that the app can ask before a slow one."""

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.base import InjectionAttack
from heta_core.graph import Graph
from heta_core.models.registry import get_model_key

# A linear fit of HeTa plus four victims' scores on the bundled graphs, on two CPU cores.
FIXED_SECONDS = 0.2
SECONDS_PER_NODE = 1.5e-5
SECONDS_PER_EDGE = 1e-6
# Each method's time at its defaults, as a multiple of HeTa's. A plugin counts as 1.
RELATIVE_COSTS = {
    "fga": 8.0,
    "rohe-attack": 8.0,
    "g2a2c": 25.0,
    "ea-fgsm": 14.0,
    "ea-pgd": 14.0,
    "fgsm": 3.0,
    "pgd": 3.0,
    "ensemble-inject": 60.0,
    "ensemble-flip": 45.0,
    "relaxed-flip": 6.0,
    "meta-flip": 12.0,
    "camouflage-inject": 40.0,
}
# The cost of a source model, as a multiple of RGCN's.
SOURCE_COSTS = {"han": 7.0, "hgt": 3.0, "simplehgn": 3.0}
# The relative increase of an injection's time with its rate: it doubles from 1% to 5%.
COST_PER_INJECTION_RATE = 25.0
# The time is about proportional to each of these settings.
LOOP_SETTINGS = ("steps", "rounds", "iterations", "samples", "episodes")


def estimate_attack_seconds(spec: Attack, graph: Graph) -> float:
    """Estimate the time of an attack and of scoring it, without training any model.

    Args:
        spec: The attack's settings.
        graph: The clean graph.

    Returns:
        Seconds on two CPU cores, to within a small factor.
    """
    settings = spec.model_dump()
    cost = RELATIVE_COSTS.get(spec.method, 1.0)
    cost *= SOURCE_COSTS.get(get_model_key(str(settings.get("source"))), 1.0)
    for name in LOOP_SETTINGS:
        field = type(spec).model_fields.get(name)
        if field and isinstance(field.default, int) and isinstance(settings[name], int):
            cost *= settings[name] / max(field.default, 1)
    if isinstance(spec, InjectionAttack):
        cost *= 1 + COST_PER_INJECTION_RATE * (
            spec.rate - InjectionAttack.model_fields["rate"].default
        )
    size_seconds = SECONDS_PER_NODE * graph.num_nodes + SECONDS_PER_EDGE * graph.num_edges
    return max(cost, 1.0) * (FIXED_SECONDS + size_seconds)
