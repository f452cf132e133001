"""The numeric settings of an attack as axes of a study, including each relation's weight μ."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Union, get_args, get_origin

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import describe_setting
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.presentation.labels import format_column_value
from heta_core.spec import get_field_title, get_registry_entry
from heta_core.studies.comparison import Comparison

MU_AXIS_PREFIX = "mu:"
MU_VALUES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
DEFAULT_AXIS_VALUES = {
    "beta": (1.0, 1.2, 1.8, 3.0, 10.0),
    "degree": (2.0, 5.0, 10.0, 25.0, 50.0),
    "temperature": (1.0, 3.0, 10.0, 30.0, 100.0),
    "attention_weight": (0.0, 0.1, 1.0, 10.0, 100.0),
}
# The axis of any other setting has these multiples of its default.
DEFAULT_MULTIPLIERS = (0.25, 0.5, 1, 2, 4)


def rescale_relation_weights(
    weights: Mapping[str, float], relation: str, value: float
) -> dict[str, float]:
    """Set one relation's weight, and scale the others proportionally so that all sum to 1.

    Args:
        weights: Non-negative weights by relation name, with any sum.
        relation: A key of `weights`.
        value: The relation's new weight, from 0 to 1.

    Returns:
        The new weights, in the same order. If the other weights are all 0, they become equal.

    Raises:
        SettingError: If `relation` is unknown or the only relation, or `value` is out of range.
    """
    return set_relation_weights(weights, {relation: value})


def set_relation_weights(
    weights: Mapping[str, float], fixed_weights: Mapping[str, float]
) -> dict[str, float]:
    """Set some relations' weights, and scale the others proportionally so that all sum to 1.

    Args:
        weights: Non-negative weights by relation name, with any sum.
        fixed_weights: The new weights of some of these relations, whose sum is at most 1.

    Returns:
        The new weights, in the same order. If the other weights are all 0, they become equal.

    Raises:
        SettingError: If a relation is unknown, a weight is not from 0 to 1, or no relation remains.
    """
    for relation, value in fixed_weights.items():
        get_registry_entry("attackable relation", relation, weights)
        _validate_relation_weight(relation, value)
    other_weights = {name: weight for name, weight in weights.items() if name not in fixed_weights}
    if not other_weights:
        raise SettingError(
            f"The weight μ of {' and '.join(fixed_weights)} cannot vary, because no other "
            "relation can be attacked."
        )
    if not any(other_weights.values()):
        other_weights = dict.fromkeys(other_weights, 1.0)
    scale = max(0.0, 1 - sum(fixed_weights.values())) / sum(other_weights.values())
    return {
        name: fixed_weights[name] if name in fixed_weights else scale * other_weights[name]
        for name in weights
    }


def get_relation_weights(
    spec: Heta, graph: Graph, get_learned_mu: Callable[[Heta], Sequence[float]]
) -> dict[str, float]:
    """Return the initial weights μ of the relations that `spec.injected_type` allows.

    Args:
        spec: HeTa's settings.
        graph: The clean graph.
        get_learned_mu: Returns the surrogate's weights. It is called only if `spec.mu` is unset.

    Returns:
        The weights by relation name, in schema order.
    """
    user_mu = spec.resolve_user_mu(graph.schema)
    weights = get_learned_mu(spec) if user_mu is None else user_mu.tolist()
    is_attackable = spec.get_attackable_mask(graph.schema)
    return {
        name: weights[index]
        for index, name in enumerate(graph.schema.relation_names)
        if is_attackable[index]
    }


def list_numeric_settings(attack_class: type[Attack]) -> list[str]:
    """List the settings of an attack that a study can use as an axis.

    Args:
        attack_class: The attack.

    Returns:
        The names of its integer and floating-point settings, without those of a targeted attack.
    """
    return [
        name
        for name, field in attack_class.model_fields.items()
        if _is_numeric(field.annotation) and name not in Comparison.unsupported_settings
    ]


def _is_numeric(annotation: Any) -> bool:
    if get_origin(annotation) is Annotated:
        return _is_numeric(get_args(annotation)[0])
    if get_origin(annotation) is Union:
        return all(member is NoneType or _is_numeric(member) for member in get_args(annotation))
    return annotation in (int, float)


def _validate_relation_weight(relation: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise SettingError(f"The weight μ of {relation} should be from 0 to 1, not {value:g}.")


@dataclass(frozen=True)
class SettingAxis:
    """One numeric setting of an attack.

    Attributes:
        attack_class: The attack.
        name: The setting's name, or "mu:RELATION" for one relation's weight in HeTa.

    Raises:
        SettingError: If `attack_class` has no such numeric setting.
    """

    attack_class: type[Attack]
    name: str

    def __post_init__(self) -> None:
        names = list_numeric_settings(self.attack_class)
        has_mu = issubclass(self.attack_class, Heta)
        if not (has_mu and self.relation) and self.name not in names:
            choices = ", ".join([*names, f"{MU_AXIS_PREFIX}RELATION"] if has_mu else names)
            raise SettingError(
                f"{self.attack_class.label} has no numeric setting {self.name!r}. "
                f"Choose x and y from: {choices}."
            )

    @property
    def relation(self) -> str:
        """The relation whose weight μ the axis sets. Empty for any other setting."""
        is_weight = self.name.startswith(MU_AXIS_PREFIX)
        return self.name.removeprefix(MU_AXIS_PREFIX) if is_weight else ""

    @property
    def title(self) -> str:
        """The display name of the axis."""
        if self.relation:
            return f"μ({self.relation})"
        return get_field_title(self.name, self.attack_class.model_fields[self.name])

    def format_value(self, value: float) -> str:
        """Format a tick label.

        Args:
            value: A value of the setting.

        Returns:
            The number, or a percentage for a rate.
        """
        return format_column_value(self.name, value)

    def describe_value(self, value: float) -> str:
        """Describe the setting at one value, for use within a sentence.

        Args:
            value: A value of the setting.

        Returns:
            A phrase such as "β = 3".
        """
        if self.relation:
            return f"{self.title} = {value:g}"
        return describe_setting(self.attack_class, self.name, value).replace(": ", " = ")

    def validate_value(self, spec: Attack, value: float) -> None:
        """Check that the setting accepts a value.

        Args:
            spec: The attack's other settings.
            value: The value.

        Raises:
            SettingError: If `value` is out of range, or is a fraction for an integer setting.
        """
        if self.relation:
            _validate_relation_weight(self.relation, value)
        else:
            spec.replace_settings(**{self.name: value})

    def list_default_values(self) -> Sequence[float]:
        """List the values that a study tries if none are given.

        Returns:
            A few valid values, by default multiples of the setting's default.

        Raises:
            SettingError: If the setting has no nonzero default to derive them from.
        """
        if self.relation:
            return MU_VALUES
        if self.name in DEFAULT_AXIS_VALUES:
            return DEFAULT_AXIS_VALUES[self.name]
        default = self.attack_class.model_fields[self.name].default
        values = []
        if isinstance(default, int | float) and default:
            for multiplier in DEFAULT_MULTIPLIERS:
                value = float(type(default)(default * multiplier))
                settings: dict[str, Any] = {self.name: value}
                with suppress(SettingError):
                    self.attack_class(**settings)
                    values.append(value)
        if not values:
            raise SettingError(
                f"{self.title} ({self.name}) has no default range. Give its values in x_values or "
                "y_values."
            )
        return values
