"""The Case study page: an attack's effect on single nodes, in four tabs that share one toolbar."""

import streamlit as st

from heta_ui.case_study.cases_tab import render_cases_tab
from heta_ui.case_study.embeddings_tab import render_embeddings_tab
from heta_ui.case_study.subgraph_tab import render_subgraph_tab
from heta_ui.case_study.what_if_tab import clear_injected_selection, render_what_if_tab
from heta_ui.components import selection_widgets
from heta_ui.forms.controls import render_tabs
from heta_ui.state.session import get_current_session

TABS = {
    "subgraph": ("Subgraph", render_subgraph_tab),
    "cases": ("Cases", render_cases_tab),
    "what-if": ("What if", render_what_if_tab),
    "embeddings": ("Embeddings", render_embeddings_tab),
}

session = get_current_session()
tab = render_tabs({name: label for name, (label, _) in TABS.items()})
# One container, so that a notice or a progress bar does not shift the elements after it.
with st.container(gap="xxsmall"):
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    replay = selection_widgets.require_selected_replay(session, toolbar)
    if tab == "what-if":
        clear_injected_selection(session, replay)
with toolbar:
    selection_widgets.render_victim_input(session, replay, keep_node=tab != "cases")
    selection_widgets.render_node_input(session, replay)
_, render_tab = TABS[tab]
render_tab(session, replay)
