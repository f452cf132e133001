"""The Transfer tab: attack the selected graph with HeTa generators trained on another graph."""

import streamlit as st

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.saved_runs import saved_runs
from heta_core.data.user_graphs import list_available_graphs
from heta_core.studies.adaptation import Adaptation, describe_frozen_generators
from heta_ui.components import elements
from heta_ui.components.study_view import (
    render_num_seeds_input,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.forms.controls import make_persistent_widget_kwargs, render_rate_input
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = "adaptation"


def render_transfer_tab(session: Session) -> None:
    """Render the form and the results of the adaptation study.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    elements.render_note(
        f"HeTa attacks {graph.title}, the sidebar's dataset, three times: with generators that it "
        "trains there (native), with another graph's, frozen (adapted), and with frozen ones that "
        "were never trained. Only a gap between the last two shows that anything transfers."
    )
    source_labels = {
        name: entry.label
        for name, entry in list_available_graphs().items()
        if name != session.sidebar.graph
    }
    source_labels |= {
        saved_run.id: saved_run.title for saved_run in saved_runs() if saved_run.has_generators
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        generator_source = st.selectbox(
            "Train on",
            list(source_labels),
            format_func=source_labels.__getitem__,
            help="A dataset, or a saved HeTa run, which holds its generators.",
            **make_persistent_widget_kwargs(
                f"{session.sidebar.graph}.origin", next(iter(source_labels))
            ),
        )
        with st.container(width=170):
            rate = render_rate_input(Heta(), STUDY_KEY)
        settings = render_threat_model_inputs(STUDY_KEY, allows_injection=True)
        settings.update(rate=rate, repeats=render_num_seeds_input(STUDY_KEY))

    settings["origin" if generator_source in list_available_graphs() else "generators"] = (
        generator_source
    )
    result = run_and_render_study(session, graph, STUDY_KEY, Adaptation, settings)
    if result is not None:
        elements.render_note(describe_frozen_generators(result))
