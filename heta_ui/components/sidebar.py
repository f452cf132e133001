"""The widgets that select the dataset, mode, victim models, device and seeds, and the sidebar."""

import streamlit as st

from heta_core.attacks.modes import ATTACK_MODES
from heta_core.data.user_graphs import list_available_graphs
from heta_core.models.registry import get_option_label, list_model_options
from heta_core.ops.device import describe_device, list_available_devices, list_gpu_errors
from heta_ui.components.errors import redact_paths
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.forms.controls import make_field_widget_kwargs, render_field_input
from heta_ui.forms.victim_form import VICTIMS_KEY, render_victim_form
from heta_ui.state.session import SIDEBAR_SCOPE, get_current_session
from heta_ui.state.tasks import resolve_sidebar_device


def render_dataset_settings(shows_summary: bool = True) -> None:
    """Render the dataset selector in the current container, and store its value in the session.

    Args:
        shows_summary: Whether to describe the selected dataset in a caption.
    """
    session = get_current_session()
    graph_entries = list_available_graphs()
    graph_names = list(graph_entries)
    # Without `index`, a widget whose first script run is interrupted shows the first option.
    graph_name = st.selectbox(
        options=graph_names,
        index=graph_names.index(session.sidebar.graph),
        format_func=lambda name: graph_entries[name].label,
        **make_field_widget_kwargs(session.sidebar, "graph", SIDEBAR_SCOPE, session.sidebar.graph),
    )
    if graph_name != session.sidebar.graph:
        session.sidebar = session.sidebar.replace_settings(graph=graph_name)
        session.link_error = None
    if shows_summary:
        st.caption(escape_markdown(redact_paths(graph_entries[graph_name].summary)))


def render_model_settings() -> None:
    """Render the victims, device and seeds in the current container, and store them in the session.

    Raises:
        SettingError: If a seed is out of range.
    """
    session = get_current_session()
    settings = session.sidebar
    selected_victims = list(settings.get_victims_or_default(()))
    widget_kwargs = make_field_widget_kwargs(settings, "victims", SIDEBAR_SCOPE, selected_victims)
    # The form below adds its model to the widget's state.
    options = [*list_model_options(), *selected_victims, *st.session_state[VICTIMS_KEY]]
    victims = st.multiselect(
        options=list(dict.fromkeys(options)),
        default=selected_victims,
        format_func=get_option_label,
        placeholder="As in the papers",
        **widget_kwargs,
    )
    form_expander = st.expander("Configure a victim", key="configure-victim", on_change="rerun")
    if form_expander.open:
        with form_expander:
            render_victim_form()
    with st.expander("Device and seeds"):
        devices = list(dict.fromkeys(["auto", *list_available_devices(), settings.device]))
        device = st.selectbox(
            options=devices,
            index=devices.index(settings.device),
            **make_field_widget_kwargs(settings, "device", SIDEBAR_SCOPE, settings.device),
        )
        seeds = {
            name: render_field_input(settings, name, SIDEBAR_SCOPE, value=getattr(settings, name))
            for name in ("victim_seed", "split_seed")
        }
    session.sidebar = settings.replace_settings(
        victims=tuple(victims) or None, device=device, **seeds
    )
    device_description = describe_device(resolve_sidebar_device(session.sidebar))
    st.caption(f"Computing on {escape_markdown(device_description)}")
    for message in list_gpu_errors():
        st.caption(escape_markdown(message))


def render_mode_input() -> None:
    """Render the choice of evasion or poisoning, and store it in the session."""
    session = get_current_session()
    options = ["", *ATTACK_MODES]
    selected_option = session.sidebar.mode or ""
    mode = st.selectbox(
        options=options,
        index=options.index(selected_option),
        format_func=lambda option: option.capitalize() or "The attack's default",
        **make_field_widget_kwargs(session.sidebar, "mode", SIDEBAR_SCOPE, selected_option),
    )
    session.sidebar = session.sidebar.replace_settings(mode=mode or None)


def render_sidebar() -> None:
    """Render the dataset, mode and model settings in the sidebar."""
    with st.sidebar:
        render_dataset_settings()
        render_mode_input()
        render_model_settings()
