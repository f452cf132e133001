"""The Studies tab: any registered study, with a form generated from its fields."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.graph import Graph
from heta_core.studies.base import Study
from heta_core.studies.comparison import Comparison, SingleAttackStudy
from heta_core.studies.registry import STUDIES
from heta_core.studies.response import MuResponse, ResponseMap
from heta_core.studies.setting_axes import MU_AXIS_PREFIX, SettingAxis, list_numeric_settings
from heta_ui.components.study_view import (
    render_num_seeds_input,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.forms.controls import (
    make_field_widget_kwargs,
    make_persistent_widget_kwargs,
    render_field_widget,
    render_rate_input,
)
from heta_ui.forms.field_types import FieldType
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

# These studies have their own tab or page.
STUDIES_SHOWN_ELSEWHERE = (
    "attacks",
    "results-table",
    "relation-drop",
    "adaptation",
    "transfer",
    "similarity",
    "transfer-similarity",
    "stealth",
    "defences",
    "certificate",
    "audit",
)


def _render_study_setting(study: Study, name: str, graph: Graph) -> Any:
    """Render the widget of field `name` of `study`, and return its value.

    A tuple of floats is displayed as comma-separated text, such as "1, 1.5".
    """
    field = type(study).model_fields[name]
    default = getattr(study, name)
    if isinstance(study, MuResponse) and name == "relation":
        field_type = FieldType(str, choices=tuple(graph.edges), is_optional=True)
        return render_field_widget(name, field, f"{study.name}.{name}", default, field_type)
    if isinstance(default, tuple) and any(isinstance(value, float) for value in default):
        default = ", ".join(map("{:g}".format, default))
    return render_field_widget(name, field, f"{study.name}.{name}", default)


def _render_response_map_settings(graph: Graph) -> dict[str, Any]:
    """Render the attack of a `ResponseMap`, and the setting and values of each of its axes."""
    fields = ResponseMap.model_fields
    method = st.selectbox(
        options=list(ATTACKS),
        format_func=lambda name: ATTACKS[name].label,
        **make_field_widget_kwargs(ResponseMap, "method", ResponseMap.name, Heta.method),
    )
    attack_class = ATTACKS[method]
    names = list_numeric_settings(attack_class)
    if issubclass(attack_class, Heta):
        names += [MU_AXIS_PREFIX + relation for relation in graph.edges]
    default_names = [fields[axis].default for axis in "xy" if fields[axis].default in names]
    default_names += [name for name in names if name not in default_names]
    scope = f"{ResponseMap.name}.{method}"
    settings = {"method": method}
    for axis, default_name in zip("xy", default_names, strict=False):
        settings[axis] = st.selectbox(
            options=names,
            format_func=lambda name: SettingAxis(attack_class, name).title,
            **make_field_widget_kwargs(ResponseMap, axis, scope, default_name),
        )
        name = f"{axis}_values"
        key = f"{scope}.{name}.{settings[axis]}"
        settings[name] = render_field_widget(name, fields[name], key, None)
    return settings


def _render_attack_settings(
    attack: Attack, scope: str, varied_names: Sequence[str]
) -> dict[str, Any]:
    """Render the rate and threat model inputs of `attack`, except those in `varied_names`."""
    settings: dict[str, Any] = {}
    if "rate" not in varied_names:
        with st.container(width=170):
            settings["rate"] = render_rate_input(attack, scope)
    if {"features", "labels"}.isdisjoint(varied_names):
        settings |= render_threat_model_inputs(scope, attack.threat_model_class.limits_features)
    return settings


def render_studies_tab(session: Session) -> None:
    """Render a selector of the registered studies, and the selected one's form and results.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    study_names = [name for name in STUDIES if name not in STUDIES_SHOWN_ELSEWHERE]
    first_row, second_row = (
        st.container(horizontal=True, vertical_alignment="bottom") for _ in range(2)
    )
    with first_row:
        study_name = st.selectbox(
            "Study",
            study_names,
            format_func=lambda name: STUDIES[name].label or name,
            **make_persistent_widget_kwargs("sweep", study_names[0]),
        )
    study_class = STUDIES[study_name]
    defaults = study_class()
    if isinstance(defaults, ResponseMap):
        with first_row:
            settings = _render_response_map_settings(graph)
        with second_row:
            settings |= _render_attack_settings(
                ATTACKS[settings["method"]].model_validate({}),
                f"{study_name}.{settings['method']}",
                [settings.get(axis, "") for axis in "xy"],
            )
    else:
        with first_row:
            settings = {
                name: _render_study_setting(defaults, name, graph)
                for name in study_class.model_fields
                if name not in SingleAttackStudy.model_fields
            }
        if isinstance(defaults, Comparison):
            with second_row:
                settings |= _render_attack_settings(
                    defaults.attack, study_name, defaults.varied_columns
                )
    with second_row:
        settings["repeats"] = render_num_seeds_input("sweep")
    run_and_render_study(session, graph, f"sweep-{study_name}", study_class, settings)
