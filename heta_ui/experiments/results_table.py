"""The Results table tab: a paper's table of graphs × victims × attacks × budgets."""

import streamlit as st

from heta_core.attacks.registry import ATTACKS
from heta_core.data.user_graphs import list_available_graphs
from heta_core.models.registry import get_option_label, list_model_options
from heta_core.studies.results_table.study import ResultsTable
from heta_ui.components.study_view import (
    get_method_labels,
    render_num_seeds_input,
    render_rates_input,
    render_threat_model_inputs,
    run_and_render_study,
)
from heta_ui.forms.controls import (
    make_field_widget_kwargs,
    make_persistent_widget_kwargs,
    render_segmented_control,
)
from heta_ui.state.session import Session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

STUDY_KEY = ResultsTable.name
LAYOUT_LABELS = {"heta": "Rates", "edge-attention": "Victims"}


def render_results_table_tab(session: Session) -> None:
    """Render the form and the table of the study `ResultsTable`.

    Args:
        session: The browser tab's session, whose sidebar gives the first graph and the victims.
    """
    graph = require_task_result(make_graph_task(session.sidebar))
    defaults = ResultsTable()
    method_labels = get_method_labels(ATTACKS)
    graph_labels = {name: entry.label for name, entry in list_available_graphs().items()}
    attacks_column, graphs_column, sources_column, metrics_column = st.columns(
        [4, 2, 2, 1.7], vertical_alignment="bottom"
    )
    methods = attacks_column.multiselect(
        "Attacks",
        list(method_labels),
        format_func=method_labels.__getitem__,
        **make_persistent_widget_kwargs(f"{STUDY_KEY}.methods", list(defaults.method_names)),
    )
    graphs = graphs_column.multiselect(
        options=list(graph_labels),
        format_func=graph_labels.__getitem__,
        placeholder="Only the sidebar's",
        **make_field_widget_kwargs(ResultsTable, "graphs", STUDY_KEY, []),
    )
    sources = sources_column.multiselect(
        options=list_model_options(),
        format_func=get_option_label,
        placeholder="The attack's default",
        **make_field_widget_kwargs(ResultsTable, "sources", STUDY_KEY, []),
    )
    both_metrics = metrics_column.toggle(
        **make_field_widget_kwargs(ResultsTable, "both_metrics", STUDY_KEY, False)
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings = {
            "methods": methods,
            "graphs": graphs or None,
            "sources": sources or None,
            "split_seed": session.sidebar.split_seed if graphs else defaults.split_seed,
            "rates": render_rates_input("Rates", f"{STUDY_KEY}.rates", defaults.rates),
            **render_threat_model_inputs(STUDY_KEY, True, methods),
            "repeats": render_num_seeds_input(STUDY_KEY, defaults.repeats),
            "layout": render_segmented_control(
                "Columns",
                LAYOUT_LABELS,
                f"{STUDY_KEY}.layout",
                help="Rates: as in HeTa's Table 1. Victims: as in the edge-attention paper's "
                "Table 2.",
            ),
            "both_metrics": both_metrics,
        }
    run_and_render_study(session, graph, STUDY_KEY, ResultsTable, settings)
