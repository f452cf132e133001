"""The Relations page: the victims' F1 drop without each relation, and HeTa's learned weights μ."""

import streamlit as st

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.reports.graph_views import RelationsView, RemoveRelationsView
from heta_ui.components import elements
from heta_ui.components.report_renderer import poll_report_renderer, require_report_renderer
from heta_ui.forms.controls import make_persistent_widget_kwargs, render_metric_input
from heta_ui.state.session import get_current_session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

session = get_current_session()
graph = require_task_result(make_graph_task(session.sidebar))
summary_container = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    removed_relations = st.multiselect(
        "Remove relations",
        graph.schema.relation_names,
        placeholder="Select any set of relations",
        help="All edges of these relations are removed together.",
        width=560,
        **make_persistent_widget_kwargs(f"{session.sidebar.graph}.off", []),
    )
    metric = render_metric_input()
surrogate_settings = (session.heta_attack or Heta()).model_dump(
    include={"surrogate_seed", "train_share"}
)
renderer = require_report_renderer(
    session.make_view(RelationsView, metric=metric, **surrogate_settings), graph
)
with summary_container:
    renderer.render_summary()
    elements.render_note(renderer.report.get_part("drops").caption or "")

left, right = st.columns([4, 3], gap="medium")
with left:
    renderer.render_report_part("drops", "drops")
    renderer.render_report_part("scores", "without")
with right:
    # First in its column, so that the result of the multiselect is visible without scrolling.
    with st.container():
        removal_view = session.make_view(
            RemoveRelationsView, metric=metric, relations=removed_relations or None
        )
        if removed_relations and (removal_renderer := poll_report_renderer(removal_view, graph)):
            removal_renderer.render_report_part("scores", "together", 280)
            elements.render_note(removal_renderer.report.finding)
    renderer.render_report_part("mu", "mu")
    renderer.render_report_part("agreement", "agreement")
    elements.render_note(
        "Spearman's correlation between two rankings of the relations: 1 is the same order, −1 the "
        "opposite. With so few relations it is a coarse measure."
    )
renderer.render_report_part("score-table")
