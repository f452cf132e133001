"""The Certificate tab: clean against certified score as the gate moves."""

from heta_core.studies.certificate import CertificateCurve
from heta_ui.components import elements
from heta_ui.components.study_view import render_num_seeds_input, run_and_render_study
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = "certificate"


def render_certificate_tab(session: Session) -> None:
    """Render the form and the results of the study of the gate.

    Args:
        session: The browser tab's session.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    elements.render_note(
        "Each of the sidebar's victims gets a gate: a node keeps a confident prediction from its "
        "own features, and only the others use the graph. No flip or injection can change a gated "
        "node. This holds for evasion only, so the sidebar's mode does not apply here."
    )
    settings = {"repeats": render_num_seeds_input(STUDY_KEY, 1)}
    run_and_render_study(session, graph, STUDY_KEY, CertificateCurve, settings)
