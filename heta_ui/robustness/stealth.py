"""The Stealth tab: each attack's F1 drop plotted against the anomaly detectors' ROC AUC."""

import streamlit as st

from heta_core.attacks.injection.camouflage.spec import CamouflageInject
from heta_core.attacks.registry import ATTACKS
from heta_core.studies.detectability import Detectability
from heta_ui.components import elements
from heta_ui.components.study_view import (
    get_method_labels,
    render_num_seeds_input,
    render_study_multiselect,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.explorer.sliders import SLIDER_VALUES
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = "stealth"
STEALTH_LEVELS = SLIDER_VALUES["stealth"][0]


def render_stealth_tab(session: Session) -> None:
    """Render the form and the results of the detectability study.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    elements.render_note(
        "Three detectors score unusual features, unusual degrees, and disagreement between "
        "neighbours. Camouflaged injection is fitted to them, so a fourth is held out. An attack "
        "at the top left is both effective and hard to detect."
    )
    settings = render_study_multiselect(
        Detectability, "methods", get_method_labels(ATTACKS), STUDY_KEY
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings |= render_study_multiselect(
            Detectability,
            "limits",
            {constraint: constraint for constraint in Detectability().limits},
            STUDY_KEY,
        )
        if CamouflageInject.method in settings["methods"]:
            levels = {level: f"{level:g}" for level in STEALTH_LEVELS}
            settings |= render_study_multiselect(Detectability, "stealth_levels", levels, STUDY_KEY)
        settings |= render_threat_model_inputs(STUDY_KEY, allows_injection=False) | {
            "repeats": render_num_seeds_input(STUDY_KEY, 1)
        }
    run_and_render_study(session, graph, STUDY_KEY, Detectability, settings, height=460)
