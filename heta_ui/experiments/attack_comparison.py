"""The Injections and Edge flips tabs: the attacks of one family, compared across rates."""

import streamlit as st

from heta_core.attacks.ensemble_settings import EnsembleAttack
from heta_core.attacks.registry import FLIP_ATTACKS, INJECTION_ATTACKS
from heta_core.studies.attack_comparison import AttackComparison
from heta_ui.components.study_view import (
    render_num_seeds_input,
    render_rates_input,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.forms.controls import make_persistent_widget_kwargs
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task


def render_comparison_tab(session: Session, is_injection: bool) -> None:
    """Render the form and the results of the study that compares attacks across rates.

    Args:
        session: The browser tab's session.
        is_injection: Whether to compare the injection attacks instead of the edge attacks.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    attack_classes, study_key = (
        (INJECTION_ATTACKS, "injections") if is_injection else (FLIP_ATTACKS, "flips")
    )
    # Not selected by default: the ensembles train many models, and a poisoning attack would
    # change the default mode of the whole comparison.
    methods = st.multiselect(
        "Attacks",
        list(attack_classes),
        format_func=lambda name: attack_classes[name].label,
        **make_persistent_widget_kwargs(
            f"{study_key}.methods",
            [
                method
                for method in attack_classes
                if not issubclass(attack_classes[method], EnsembleAttack)
                and attack_classes[method].default_mode == "evasion"
            ],
        ),
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help_text = attack_classes[next(iter(attack_classes))].model_fields["rate"].description
        rates = render_rates_input(
            "Rates", f"{study_key}.rates", AttackComparison().rates, help_text
        )
        threat_model_settings = render_threat_model_inputs(study_key, is_injection)
        repeats = render_num_seeds_input(study_key)
    settings = {"methods": methods, "rates": rates, "repeats": repeats} | threat_model_settings
    run_and_render_study(session, graph, study_key, AttackComparison, settings)
