"""The Audit tab: each model's worst-case score over attacks, budgets and seeds."""

import streamlit as st

from heta_core.attacks.registry import ATTACKS
from heta_core.studies.audit.study import Audit
from heta_ui.components import elements
from heta_ui.components.study_view import (
    get_method_labels,
    render_num_seeds_input,
    render_rates_input,
    render_study_multiselect,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = "audit"


def render_audit_tab(session: Session) -> None:
    """Render the form and the report of the robustness audit.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    elements.render_note(
        "The audit covers the sidebar's victims, which may be defended or custom models. Each is "
        "evaluated under these attacks, random edits, and a white-box attack of each type. The "
        "true worst case is between its certified and its lowest score. In the poisoning mode, the "
        "victims are retrained, flips also come from meta-flip, and nothing is certified."
    )
    settings = render_study_multiselect(Audit, "methods", get_method_labels(ATTACKS), STUDY_KEY)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in ("injection_rates", "flip_rates"):
            field = Audit.model_fields[name]
            settings[name] = render_rates_input(
                str(field.title), f"{STUDY_KEY}.{name}", field.default
            )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings |= render_threat_model_inputs(
            STUDY_KEY, allows_injection=True, methods=settings["methods"]
        )
        settings["repeats"] = render_num_seeds_input(STUDY_KEY, Audit().repeats)
    run_and_render_study(session, graph, STUDY_KEY, Audit, settings)
