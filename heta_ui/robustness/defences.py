"""The Defences tab: each defence's clean F1 cost and recovery rate, also under adaptive attack."""

import streamlit as st

from heta_core.attacks.registry import ATTACKS
from heta_core.models.registry import get_defence_labels
from heta_core.studies.defences import Defences
from heta_ui.components import elements
from heta_ui.components.study_view import (
    get_method_labels,
    render_num_seeds_input,
    render_study_multiselect,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = "defences"


def render_defences_tab(session: Session) -> None:
    """Render the form and the results of the study of defences.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    elements.render_note(
        "Each defence is evaluated under a transferred attack, which has no knowledge of it, and "
        "an adaptive one, which has access to the defended model. To inspect a defended model on "
        "any other page, add it to the sidebar's victims."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings = render_study_multiselect(Defences, "defences", get_defence_labels(), STUDY_KEY)
        settings |= render_study_multiselect(
            Defences, "methods", get_method_labels(ATTACKS), STUDY_KEY
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings |= render_threat_model_inputs(
            STUDY_KEY, allows_injection=True, methods=settings["methods"]
        )
        settings["repeats"] = render_num_seeds_input(STUDY_KEY, 1)
    run_and_render_study(session, graph, STUDY_KEY, Defences, settings)
