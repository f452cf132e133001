"""Short phrases for the settings of an attack that differ from their defaults."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from heta_core.attacks.base import Attack
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.models.registry import get_model_label
from heta_core.spec import get_field_title
from heta_core.validation_messages import FRACTION_SETTINGS

MAX_LISTED_TARGETS = 3
MODEL_SETTINGS = ("source", "queried", "surrogates", "guides")


def describe_changed_settings_by_name(spec: Attack, graph: Graph | None) -> dict[str, str]:
    """Describe each setting of `spec` that differs from its default.

    Args:
        spec: The settings of any attack, built-in or registered.
        graph: The clean graph, which names the relations of μ and resolves graph-dependent
            defaults, such as K. With `None`, the values are described as they were given.

    Returns:
        Setting name → a phrase such as "β = 3" or "injected type: author", in field order.
    """
    values = spec.get_non_default_values()
    if graph is not None:
        values = {
            name: value
            for name, value in values.items()
            if not _equals_resolved_default(spec, graph, name)
        }
        relation_names = graph.schema.relation_names
        if isinstance(mu := values.get("mu"), list) and len(mu) == len(relation_names):
            values["mu"] = dict(zip(relation_names, mu, strict=True))
    return {name: describe_setting(type(spec), name, value) for name, value in values.items()}


def describe_setting(attack_class: type[Attack], name: str, value: Any) -> str:
    """Describe one value of an attack's setting.

    Args:
        attack_class: The attack that defines the setting.
        name: The setting's name.
        value: Its value, in JSON types.

    Returns:
        A phrase with the symbol that ends the setting's title, as in "K = 20", or else with the
        title, as in "edge ranking: random".
    """
    field = attack_class.model_fields.get(name)
    title = get_field_title(name, field) if field else name
    if name == "targets" and isinstance(value, list) and len(value) > MAX_LISTED_TARGETS:
        value = f"{len(value):,} nodes"
    text = _format_value(name, value)
    last_word = title.split()[-1]
    if len(last_word) == 1 and last_word.isalpha():
        return f"{last_word}{' = ' if isinstance(value, int | float) else ': '}{text}"
    # An acronym keeps its case.
    return f"{title[0].lower() + title[1:] if title[1:2].islower() else title}: {text}"


def _equals_resolved_default(spec: Attack, graph: Graph, name: str) -> bool:
    """Return whether a number equals the value that its default, `None`, resolves to on `graph`."""
    field = type(spec).model_fields.get(name)
    value = getattr(spec, name)
    if field is not None and field.default is None and isinstance(value, int | float):
        with suppress(SettingError):
            resolved_settings = spec.replace_settings(**{name: None}).resolve_settings(graph)
            return bool(resolved_settings.get(name) == value)
    return False


def _format_value(name: str, value: Any) -> str:
    match value:
        case None | "" | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int() | float() if name in FRACTION_SETTINGS:
            return f"{100 * value:g}%"
        case float():
            return f"{value:.3g}" if name == "mu" else f"{value:g}"
        case str() if name in MODEL_SETTINGS:
            with suppress(SettingError, KeyError):
                return get_model_label(value)
        case Mapping():
            return ", ".join(f"{key} {_format_value(name, item)}" for key, item in value.items())
        case list():
            return ", ".join(_format_value(name, item) for item in value)
    return str(value)
