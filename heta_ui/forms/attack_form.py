"""The settings form of an attack family, generated from the fields of the selected attack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st
from pydantic.fields import FieldInfo

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import FLIP_ATTACKS, INJECTION_ATTACKS
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.attacks.structure.ensemble.spec import RelaxedFlip
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.graph import Graph
from heta_ui.forms.controls import (
    make_persistent_widget_kwargs,
    render_field_widget,
    render_percent_widget,
)
from heta_ui.forms.field_types import get_field_default, inspect_field_type
from heta_ui.forms.targeted_form import render_targeted_inputs
from heta_ui.state.session import get_current_session

TARGETED_FIELDS = TargetedAttackMixin.model_fields.keys() - Attack.model_fields.keys()
ENSEMBLE_ROWS = (("surrogates",), ("guides",), ("copies",))
# Share links contain these widget keys, which do not follow the rule of `_make_widget_key`.
FIXED_KEY_SUFFIXES = {
    (RelaxedFlip.method, "surrogates"): "relaxed.surrogates",
    (RelaxedFlip.method, "copies"): "relaxed.copies",
}


@dataclass(frozen=True)
class AttackForm:
    """The layout of the settings form of one attack family: node injection or edge flips.

    Attributes:
        attack_classes: The family's attacks, by method name.
        method_key: The suffix of the method selector's widget key.
        method_help: The method selector's tooltip.
        default_class: The attack that is selected if none has been submitted.
        scope_suffix: What the widget keys have between the graph's name and the setting's.
        main_rows: The fields that are shown first, by row. All others follow, one per row.
    """

    attack_classes: Mapping[str, type[Attack]]
    method_key: str
    method_help: str
    default_class: type[Attack]
    scope_suffix: str
    main_rows: tuple[tuple[str, ...], ...]

    def make_scope(self, graph_name: str) -> str:
        """Make the prefix of the form's widget keys, which share links contain.

        Args:
            graph_name: The selected graph's name.

        Returns:
            The prefix, without a trailing dot.
        """
        return graph_name + self.scope_suffix


INJECTION_FORM = AttackForm(
    INJECTION_ATTACKS,
    method_key="injection",
    method_help="HeTa is the paper's, and FGA, RoHe-attack and G²A2C are its baselines. Ensemble "
    "injection is ours, and the strongest.",
    default_class=Heta,
    scope_suffix="",
    main_rows=(("rate", "degree"), ("features", "labels"), ("beta", "seed"), *ENSEMBLE_ROWS),
)
FLIP_FORM = AttackForm(
    FLIP_ATTACKS,
    method_key="method",
    method_help="EA-FGSM and EA-PGD are the paper's. FGSM and PGD lack their attention term and "
    "sampling. DICE reads labels but no model. Two are ours: Ensemble flips is the strongest where "
    "flips are few, and Relaxed flips is quick, and stronger with many. Meta-gradient flips is for "
    "poisoning.",
    default_class=EaFgsm,
    scope_suffix=".flip",
    main_rows=(
        ("source", "rate"),
        ("relations",),
        ("attention_weight", "samples"),
        ("keep", "labels"),
        *ENSEMBLE_ROWS,
    ),
)


def _list_generated_fields(attack_class: type[Attack]) -> list[str]:
    """List the attack's fields that get a generated widget.

    The targeted-attack fields and HeTa's relation weights μ have separate controls.
    """
    excluded_names: set[str] = set()
    if issubclass(attack_class, TargetedAttackMixin):
        excluded_names |= TARGETED_FIELDS
    if issubclass(attack_class, Heta):
        excluded_names.add("mu")
    return [name for name in attack_class.model_fields if name not in excluded_names]


def _make_widget_key(form: AttackForm, attack_class: type[Attack], name: str, scope: str) -> str:
    """Make the widget key of an attack's field.

    A field shares the key `scope.name` with the first built-in attack that has it, if its type and
    default are equal, so that the value persists across methods. Any other has `scope.method.name`.
    """
    if suffix := FIXED_KEY_SUFFIXES.get((attack_class.method, name)):
        return f"{scope}.{suffix}"
    built_in_fields = [
        candidate.model_fields[name]
        for candidate in form.attack_classes.values()
        if not candidate.version and name in candidate.model_fields
    ]
    if built_in_fields and _can_share_widget(built_in_fields[0], attack_class.model_fields[name]):
        return f"{scope}.{name}"
    return f"{scope}.{attack_class.method}.{name}"


def _can_share_widget(first: FieldInfo, second: FieldInfo) -> bool:
    """Return whether two fields have the same type and default."""
    has_same_type = inspect_field_type(first) == inspect_field_type(second)
    return has_same_type and get_field_default(first) == get_field_default(second)


def _render_setting_widget(
    graph: Graph, name: str, field: FieldInfo, key: str, default: Any, **options: Any
) -> Any:
    """Render the widget of the attack setting `name`, and return its value.

    `rate` is shown in percent, `degree` defaults to the graph's average degree, and `relation`,
    `relations` and `injected_type` offer the graph's names.
    """
    field_type = inspect_field_type(field)
    if name == "rate":
        return render_percent_widget(field, key, default, **options)
    if name == "degree" and field_type == inspect_field_type(Heta.model_fields["degree"]):
        # Show the resolved default. `value="min"` prevents the input from being cleared.
        degree = render_field_widget(
            name, field, key, default or graph.average_degree, value="min", **options
        )
        return None if degree == graph.average_degree else degree
    if name == "injected_type" and field_type.item_type is str and not field_type.choices:
        field_type = replace(field_type, choices=tuple(graph.schema.node_types))
    if name in ("relation", "relations") and field_type.item_type is str and not field_type.choices:
        field_type = replace(field_type, choices=tuple(graph.schema.relation_names))
        if field_type.is_sequence and field_type.is_optional:
            options["placeholder"] = "All"
    return render_field_widget(name, field, key, default, field_type, **options)


def render_attack_inputs(
    form: AttackForm, submitted_attack: Attack | None, graph: Graph, scope: str
) -> tuple[type[Attack], dict[str, Any]]:
    """Render the method selector and a widget for each setting, except HeTa's μ.

    Args:
        form: The attack family's layout.
        submitted_attack: The last submitted attack, which provides the initial values, or None.
        graph: The graph to attack.
        scope: Prefix of the widget keys.

    Returns:
        The selected attack class, and the unvalidated values of its settings. A setting whose
        widget is empty and that does not accept None is omitted.
    """
    default_method = (submitted_attack or form.default_class).method
    method = st.selectbox(
        "Method",
        list(form.attack_classes),
        format_func=lambda name: form.attack_classes[name].label,
        help=form.method_help,
        **make_persistent_widget_kwargs(f"{scope}.{form.method_key}", default_method),
    )
    attack_class = form.attack_classes[method]
    field_names = _list_generated_fields(attack_class)
    submitted_values = {}
    if submitted_attack is not None:
        submitted_values = {
            _make_widget_key(form, type(submitted_attack), name, scope): value
            for name, value in submitted_attack
        }
    settings: dict[str, Any] = {}

    def render_setting(name: str) -> None:
        field = attack_class.model_fields[name]
        key = _make_widget_key(form, attack_class, name, scope)
        default = submitted_values.get(key, get_field_default(field))
        value = _render_setting_widget(graph, name, field, key, default)
        if value is not None or inspect_field_type(field).is_optional:
            settings[name] = value

    for row in form.main_rows:
        if names := [name for name in row if name in field_names]:
            columns = st.columns(len(names), vertical_alignment="bottom")
            for name, column in zip(names, columns, strict=True):
                with column:
                    render_setting(name)
    if issubclass(attack_class, TargetedAttackMixin):
        settings |= render_targeted_inputs(submitted_attack, graph, scope)
    for name in field_names:
        if not any(name in row for row in form.main_rows):
            render_setting(name)
    return attack_class, settings


def list_form_keys(form: AttackForm, scope: str) -> set[str]:
    """List the widget keys of a form, for all of its attacks.

    Other pages have keys with the same prefix, so the prefix does not identify them.

    Args:
        form: The attack family's layout.
        scope: Prefix of the widget keys.

    Returns:
        The keys of the method selector and of every setting except HeTa's μ.
    """
    return {f"{scope}.{name}" for name in (form.method_key, *TARGETED_FIELDS)} | {
        _make_widget_key(form, attack_class, name, scope)
        for attack_class in form.attack_classes.values()
        for name in _list_generated_fields(attack_class)
    }


def discard_widget_values(keys: Iterable[str]) -> None:
    """Delete widgets' values from the session and the URL, so that they reset to their defaults.

    Args:
        keys: The widget keys.
    """
    session = get_current_session()
    for key in keys:
        for values in (st.session_state, session.changed_widget_values, session.pending_url_values):
            values.pop(key, None)
