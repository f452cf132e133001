"""The Explorer's Streamlit panels: all settings, and the tables below the screen."""

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS, FLIP_ATTACKS
from heta_core.errors import SettingError
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.reports.run_views import DetectionView, FlipsView, ScoresView, StepsView
from heta_ui.components import elements
from heta_ui.components.errors import format_error_message
from heta_ui.components.report_renderer import poll_report_renderer
from heta_ui.components.sidebar import render_model_settings
from heta_ui.explorer.screen import get_selected_metric
from heta_ui.explorer.state import ExplorerState
from heta_ui.forms.attack_form import (
    FLIP_FORM,
    INJECTION_FORM,
    AttackForm,
    discard_widget_values,
    list_form_keys,
    render_attack_inputs,
)
from heta_ui.state.navigation import render_page_link
from heta_ui.state.session import Session
from heta_ui.state.widget_keys import make_mu_key


def render_settings_panel(
    session: Session, state: ExplorerState, graph: Graph, spec: Attack
) -> Attack:
    """Render the panel with every setting if it is open, and submit its values when they change.

    Args:
        session: The browser tab's session.
        state: The tab's Explorer state.
        graph: The selected graph.
        spec: The current settings.

    Returns:
        The panel's settings if they are valid, otherwise `spec`.
    """
    attack_class = ATTACKS.get(state.form_method, type(spec))
    form = FLIP_FORM if attack_class.method in FLIP_ATTACKS else INJECTION_FORM
    scope = form.make_scope(session.sidebar.graph)
    form_keys = list_form_keys(form, scope)
    if form_keys & session.pending_url_values.keys():
        state.is_form_open = True
    elif state.is_form_open and state.form_inputs != (scope, spec):
        discard_widget_values(form_keys)
        if state.form_method:
            st.session_state[f"{scope}.{form.method_key}"] = state.form_method
    if state.is_form_open:
        spec = _render_settings_form(session, state, graph, spec, form)
    # A link can hold values of settings that the selected method lacks, which no widget consumes.
    for key in list(session.pending_url_values):
        if key.startswith(f"{session.sidebar.graph}.") and key != make_mu_key(
            session.sidebar.graph
        ):
            del session.pending_url_values[key]
    return spec


def _render_settings_form(
    session: Session, state: ExplorerState, graph: Graph, spec: Attack, form: AttackForm
) -> Attack:
    """Render the open panel, and return its settings if they are valid, otherwise `spec`."""
    scope = form.make_scope(session.sidebar.graph)
    # Set before any widget, or the run that follows an interrupted one would reset them.
    state.form_inputs = scope, spec

    def close_panel() -> None:
        discard_widget_values(list_form_keys(form, scope))
        state.is_form_open = False
        state.form_inputs = None
        state.form_method = ""

    with st.container(key="explorer-form"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("**All settings**", width="stretch")
            st.button("Close", on_click=close_panel)
        error_container = st.container()
        try:
            render_model_settings()
            is_same_family = spec.method in form.attack_classes
            attack_class, settings = render_attack_inputs(
                form, spec if is_same_family else None, graph, scope
            )
            if isinstance(spec, Heta) and issubclass(attack_class, Heta):
                settings["mu"] = spec.mu
            new_spec = attack_class(**settings)
            if new_spec.resolve_settings(graph) != spec.resolve_settings(graph) or (
                new_spec.method != spec.method
            ):
                state.form_method = state.error = ""
                state.form_inputs = scope, new_spec
                session.submit_attack(new_spec)
                # The widgets then equal their defaults, which removes them from the URL.
                state.needs_rerun = True
                spec = new_spec
        except SettingError as error:
            error_container.error(format_error_message(error))
    return spec


def submit_linked_mu(session: Session, state: ExplorerState, graph: Graph, spec: Attack) -> bool:
    """Apply the unsubmitted relation weights μ of a link, or discard them if they are invalid.

    A relation that the link omits retains its weight, so the link's value stays pending until the
    learned weights are known.

    Args:
        session: The browser tab's session.
        state: The tab's Explorer state.
        graph: The selected graph.
        spec: The current settings.

    Returns:
        Whether new settings were submitted.
    """
    learned_mu = state.get_learned_mu(graph, spec)
    if isinstance(spec, Heta) and learned_mu is None:
        return False
    linked_mu = session.pending_url_values.pop(make_mu_key(session.sidebar.graph), None)
    if not isinstance(spec, Heta) or learned_mu is None or not isinstance(linked_mu, dict | list):
        return False
    if isinstance(linked_mu, dict):
        user_mu = spec.resolve_user_mu(graph.schema)
        # The positions of the link's sliders, which range from 0 to 1 and have 3 decimals.
        weights = learned_mu if user_mu is None else (user_mu / max(1, user_mu.max())).tolist()
        rounded_weights = (round(weight, 3) for weight in weights)
        linked_mu = dict(zip(graph.schema.relation_names, rounded_weights, strict=True)) | linked_mu
    try:
        new_spec = spec.replace_settings(mu=linked_mu)
        new_spec.resolve_settings(graph)
    except SettingError:
        return False
    if max(map(float, linked_mu.values() if isinstance(linked_mu, dict) else linked_mu)) > 1:
        return False
    session.submit_attack(new_spec)
    return True


def render_details(session: Session, replay: Replay) -> None:
    """Render an expander that, once opened, has the run's tables, step curve and detection.

    Args:
        session: The browser tab's session.
        replay: The displayed run and its victims.
    """
    expander = st.expander(
        "All scores, the score after each step, and detection", on_change="rerun"
    )
    if not expander.open:
        return
    metric = get_selected_metric()
    views = [
        session.make_view(ScoresView, metric=metric),
        session.make_view(StepsView, metric=metric),
        session.make_view(DetectionView),
    ]
    with expander:
        if replay.run.spec.method in FLIP_ATTACKS:
            views.append(session.make_view(FlipsView))
            render_page_link("experiments", "Transfer matrix", "transfer-matrix")
        for view in views:
            # Without a container, a view that finishes would shift and rebuild the later charts.
            with st.container():
                if renderer := poll_report_renderer(view, replay):
                    elements.render_note(renderer.report.finding)
                    renderer.render_report_parts(height=300)
