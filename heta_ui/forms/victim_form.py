"""The form that adds a model with its own hyperparameters or protocol to the victims."""

import streamlit as st

from heta_core.models.registry import (
    configure_model,
    get_option_label,
    list_model_options,
)
from heta_core.models.setting_fields import get_setting_fields
from heta_ui.components.errors import show_user_errors
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.forms.controls import make_persistent_widget_kwargs, render_field_widget
from heta_ui.state.session import SIDEBAR_SCOPE

FORM_SCOPE = f"{SIDEBAR_SCOPE}.new_victim"
VICTIMS_KEY = f"{SIDEBAR_SCOPE}.victims"


def _append_victim(name: str) -> None:
    st.session_state[VICTIMS_KEY] = list(dict.fromkeys([*st.session_state[VICTIMS_KEY], name]))
    st.toast(f"Added {escape_markdown(get_option_label(name))} to the victims.")


def render_victim_form() -> None:
    """Render a model selector, the settings of the model and its defences, and an Add button."""
    model_name = st.selectbox(
        "Model",
        [name for name in list_model_options() if get_setting_fields(name)],
        format_func=get_option_label,
        **make_persistent_widget_kwargs(f"{FORM_SCOPE}.model", "rgcn"),
    )
    settings = {}
    for name, field in get_setting_fields(model_name).items():
        settings[name] = render_field_widget(name, field, f"{FORM_SCOPE}.{name}", field.default)
    with show_user_errors():
        name = configure_model(model_name, **settings)
        st.button("Add to the victims", on_click=_append_victim, args=(name,))
