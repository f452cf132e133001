"""The attack settings that have a slider, with their selectable values and curve points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import FLIP_ATTACKS
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.studies.setting_axes import (
    MU_AXIS_PREFIX,
    SettingAxis,
    get_relation_weights,
    list_numeric_settings,
    rescale_relation_weights,
)

# By setting name: the values that the slider selects, and those at which its curve is sampled.
SLIDER_VALUES: dict[str, tuple[Sequence[float], Sequence[float]]] = {
    "rate": (
        [per_mille / 1000 for per_mille in (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 70, 100)],
        (0.001, 0.005, 0.01, 0.02, 0.05, 0.1),
    ),
    "degree": ((1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 40, 50, 70, 100), (1, 3, 6, 15, 40, 100)),
    "stealth": ([twentieths / 20 for twentieths in range(21)], (0, 0.4, 0.7, 1)),
    "beta": (
        (*(tenths / 10 for tenths in range(10, 21)), 2.5, 3, 4, 5, 7, 10),
        (1, 1.4, 1.8, 3, 10),
    ),
    "attention_weight": ((0, 0.1, 0.3, 1, 3, 10, 30, 100), (0, 1, 10, 100)),
    "samples": (range(1, 11), (1, 3, 5, 10)),
    "keep": ([twentieths / 20 for twentieths in range(10, 21)], (0.5, 0.7, 0.9, 1)),
}
MU_SLIDER_VALUES = [fiftieths / 50 for fiftieths in range(51)]
MU_CURVE_VALUES = (0.0, 0.24, 0.5, 0.76, 1.0)
# On a graph with fewer nodes, the usual rates inject only a few, so these are added.
SMALL_GRAPH_NODES = 500
SMALL_GRAPH_RATES = (0.15, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Slider:
    """One numeric setting of the current attack, as the Explorer shows it.

    Attributes:
        name: The setting's name, or "mu:RELATION".
        title: Its display name.
        description: Its help text.
        value: The current value, with a graph-dependent default resolved.
        stops: The values that the slider selects, in ascending order.
        curve_values: The values at which its response curve is sampled, including `value`.
        default: The default value; for μ, the learned weight.
    """

    name: str
    title: str
    description: str
    value: float
    stops: Sequence[float]
    curve_values: Sequence[float]
    default: float | None


def is_feasible(spec: Attack, graph: Graph, **changes: object) -> bool:
    """Check whether an attack with some changed settings can run on a graph.

    Args:
        spec: The attack's settings.
        graph: The clean graph.
        **changes: New values of its settings.

    Returns:
        Whether the settings are valid and give a budget of at least one edit.
    """
    try:
        spec.replace_settings(**changes).resolve_settings(graph)
    except SettingError:
        return False
    return True


def list_rates(graph: Graph) -> list[float]:
    """List the rates that the slider offers on a graph, before any check of feasibility.

    Args:
        graph: The clean graph.

    Returns:
        Fractions in ascending order.
    """
    extra_rates = SMALL_GRAPH_RATES if graph.num_nodes < SMALL_GRAPH_NODES else ()
    return [*SLIDER_VALUES["rate"][0], *extra_rates]


def list_sliders(spec: Attack, graph: Graph, learned_mu: Sequence[float] | None) -> list[Slider]:
    """Describe the sliders of an attack.

    Args:
        spec: The current settings, which are feasible on `graph`.
        graph: The clean graph.
        learned_mu: The surrogate's relation weights, or `None` until it is trained.

    Returns:
        The sliders of `SLIDER_VALUES` that `spec` has, then one per attackable relation for HeTa.
    """
    sliders = []
    resolved_settings = spec.resolve_settings(graph)
    numeric_settings = list_numeric_settings(type(spec))
    for name, (stops, curve_values) in SLIDER_VALUES.items():
        if name not in numeric_settings or resolved_settings[name] is None:
            continue
        field = type(spec).model_fields[name]
        default = field.default if isinstance(field.default, int | float) else None
        if name == "degree" and spec.method not in FLIP_ATTACKS:
            default = default or graph.average_degree
        candidates = {*(list_rates(graph) if name == "rate" else stops), default}
        feasible_stops = sorted(
            stop
            for stop in candidates
            if stop is not None and is_feasible(spec, graph, **{name: stop})
        )
        value = resolved_settings[name]
        sliders.append(
            Slider(
                name,
                SettingAxis(type(spec), name).title,
                field.description or "",
                value,
                feasible_stops or [value],
                sorted({value, *(stop for stop in feasible_stops if stop in curve_values)}),
                default,
            )
        )
    if isinstance(spec, Heta) and learned_mu is not None:
        sliders += _list_mu_sliders(spec, graph, learned_mu)
    return sliders


def _normalize_mu(spec: Heta, graph: Graph, learned_mu: Sequence[float]) -> Mapping[str, float]:
    """Return the attackable relations' initial weights, scaled to sum to 1."""
    weights = get_relation_weights(spec, graph, lambda _: learned_mu)
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _list_mu_sliders(spec: Heta, graph: Graph, learned_mu: Sequence[float]) -> list[Slider]:
    """Describe a slider per attackable relation, or none if only one relation is attackable."""
    weights = _normalize_mu(spec, graph, learned_mu)
    learned_weights = _normalize_mu(spec.replace_settings(mu=None), graph, learned_mu)
    return [
        Slider(
            MU_AXIS_PREFIX + relation,
            relation,
            "Raising one weight lowers the others in proportion.",
            weight,
            MU_SLIDER_VALUES,
            sorted({weight, *MU_CURVE_VALUES}),
            learned_weights[relation],
        )
        for relation, weight in weights.items()
        if len(weights) > 1
    ]


def apply_slider_value(
    spec: Attack, graph: Graph, learned_mu: Sequence[float] | None, name: str, value: float
) -> Attack:
    """Copy an attack's settings with one slider moved.

    Args:
        spec: The current settings.
        graph: The clean graph.
        learned_mu: The surrogate's relation weights, or `None` until it is trained.
        name: The slider's name.
        value: Its new value.

    Returns:
        The new settings. K is left unset if it equals the graph's default.

    Raises:
        SettingError: If `spec` has no such setting, or `value` is invalid.
    """
    relation = SettingAxis(type(spec), name).relation
    if relation and isinstance(spec, Heta):
        if learned_mu is None:
            raise SettingError("The surrogate that learns μ is not trained yet.")
        weights = _normalize_mu(spec, graph, learned_mu)
        if weights.get(relation) == value:
            return spec
        rescaled = rescale_relation_weights(weights, relation, value)
        mu = {name: float(f"{weight:.3g}") for name, weight in rescaled.items()}
        if spec.injected_type is not None:
            # The other relations keep a weight, for when the injected type is changed again.
            free_spec = spec.replace_settings(injected_type=None)
            all_weights = _normalize_mu(free_spec, graph, learned_mu)
            total = sum(all_weights[name] for name in mu)
            mu = {
                name: float(f"{total * mu[name] if name in mu else weight:.3g}")
                for name, weight in all_weights.items()
            }
        return spec.replace_settings(mu=mu)
    is_default_degree = name == "degree" and value == graph.average_degree
    if is_default_degree and type(spec).model_fields[name].default is None:
        return spec.replace_settings(degree=None)
    return spec.replace_settings(**{name: value})
