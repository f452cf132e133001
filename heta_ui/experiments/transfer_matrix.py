"""The Transfer matrix tab: the F1 drop of the session's edge attack per source model and victim."""

import streamlit as st

from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, GradientAttack
from heta_core.evaluation.victims import train_victims
from heta_core.graph import Graph
from heta_core.presentation.captions import describe_table_threat_model
from heta_core.progress import Progress
from heta_core.studies.transfer import Transfer
from heta_ui.components import elements
from heta_ui.components.study_view import run_and_render_study
from heta_ui.state.attack_slots import FLIP_SLOT
from heta_ui.state.navigation import open_page, render_link_button
from heta_ui.state.session import Session
from heta_ui.state.sidebar_settings import SidebarSettings
from heta_ui.state.task_owner import resolve_task_owner
from heta_ui.state.task_polling import Task, require_task_result
from heta_ui.state.tasks import make_graph_task, resolve_sidebar_device

STUDY_KEY = "matrix"


def _make_source_models_task(sidebar: SidebarSettings, graph: Graph) -> Task[list[str]]:
    """Make the task that trains the victims, and lists those that can be an attack's source."""

    def list_differentiable_victims(progress: Progress) -> list[str]:
        names = sidebar.get_victims_or_default()
        device = resolve_sidebar_device(sidebar)
        models = train_victims(graph, names, sidebar.victim_seed, device, progress)
        return [
            name
            for name, model in zip(names, models, strict=True)
            if model.network.supports_edge_weight
        ]

    return Task(
        ("source models", sidebar),
        list_differentiable_victims,
        owner_id=resolve_task_owner(sidebar.graph),
    )


def render_transfer_matrix_tab(session: Session) -> None:
    """Render the Run button and the transfer matrix of the edge attack set in the Explorer.

    Args:
        session: The browser tab's session. Without an edge attack, EA-FGSM's defaults are used.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    spec = session.get_submitted_attack(FLIP_SLOT) or EaFgsm()
    if not isinstance(spec, GradientAttack):
        note = f"{spec.label} has no single source model, so there is no transfer matrix."
    elif spec.targets:
        note = "A targeted attack barely changes F1, so there is no transfer matrix."
    else:
        note = (
            f"The Explorer's edge attack, {spec.label} at {100 * spec.rate:g}%, is computed on "
            "each source model in turn, and evaluated on every victim."
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        elements.render_note(note)
        if render_link_button("Change the attack"):
            session.latest = FLIP_SLOT
            open_page("explorer")
    if not isinstance(spec, GradientAttack) or spec.targets:
        return
    source_models = require_task_result(_make_source_models_task(session.sidebar, graph))
    settings = spec.get_non_default_values()
    settings.pop("source", None)
    # The slow models are first in the registry, and their rows are computed last.
    sources = tuple(dict.fromkeys([spec.source, *reversed(source_models)]))
    settings |= {"method": spec.method, "sources": sources}
    if result := run_and_render_study(session, graph, STUDY_KEY, Transfer, settings):
        elements.render_note(
            "An outlined cell marked ★ is white-box: there the victim is the source model itself. "
            f"The other victims have a different seed. {describe_table_threat_model(result.table)}"
        )
