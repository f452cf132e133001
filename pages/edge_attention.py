"""The Edge attention page: per-relation similarity of the models' min(∂loss/∂w, 0) · w per edge."""

from dataclasses import replace
from functools import partial
from typing import cast

import streamlit as st

from heta_core.plotting.figure_specs import Heatmap, Panels
from heta_core.presentation.labels import format_model_label
from heta_core.reports.attention_charts import find_most_similar_cell
from heta_core.reports.graph_views import AttentionPairView, AttentionView
from heta_ui.components import elements
from heta_ui.components.report_renderer import require_report_renderer
from heta_ui.components.selection_widgets import bind_widget
from heta_ui.forms.controls import get_persisted_value
from heta_ui.state.session import get_current_session
from heta_ui.state.task_polling import require_task_result
from heta_ui.state.tasks import make_graph_task

HEATMAP_HEIGHT = 205
# More heatmaps scroll in their own container, so that the comparison stays in view beside them.
MAX_VISIBLE_HEATMAPS = 4
HEATMAP_CONTAINER_HEIGHT = 480

session = get_current_session()
graph = require_task_result(make_graph_task(session.sidebar))
view = session.make_view(AttentionView)
renderer = require_report_renderer(view, graph)
heatmaps = cast(dict[str, Heatmap], dict(renderer.report.get_content("similarity", Panels).panels))
models = view.victim_names

elements.render_summary_heading(renderer.report.finding)
elements.render_note(
    "A model's attention on an edge is how fast its loss on the test nodes would rise as the "
    f"edge's weight decreases, written as a negative number. {renderer.report.note} "
    "Click a cell to compare two models."
)
options = {"relation": list(heatmaps), "first": models, "second": models}
most_similar_cell = find_most_similar_cell(list(heatmaps.values()))
selected_cell = {}
for (name, choices), default_index in zip(options.items(), most_similar_cell, strict=True):
    selected_cell[name] = (
        value if (value := get_persisted_value(name, "")) in choices else choices[default_index]
    )

left, right = st.columns([5, 3], gap="medium")
with left:
    renderer.render_heading("similarity", "attention")
    is_scrollable = len(heatmaps) > MAX_VISIBLE_HEATMAPS
    grid = st.container(
        height=HEATMAP_CONTAINER_HEIGHT if is_scrollable else "content", border=False
    )
    columns = grid.columns(min(len(heatmaps), 2))
for relation_index, (relation, heatmap) in enumerate(heatmaps.items()):
    if relation == selected_cell["relation"]:
        cell = models.index(selected_cell["first"]), models.index(selected_cell["second"])
        heatmap = replace(heatmap, outlined_cells=[cell])
    with columns[relation_index % len(columns)], st.container(gap=None):
        st.text(relation)
        key = f"similarity-{relation_index}"
        if point := elements.render_clickable_chart(heatmap, key, HEATMAP_HEIGHT):
            row, column = divmod(point["point_index"], len(models))
            st.session_state.update(relation=relation, first=models[row], second=models[column])
            st.rerun()

with right:
    scatter_container = st.container()
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        for name, label in zip(options, ("Relation", "First model", "Second model"), strict=True):
            store_value = partial(st.session_state.__setitem__, name)
            st.selectbox(
                label,
                options[name],
                format_func=str if name == "relation" else format_model_label,
                **bind_widget(label, selected_cell[name], store_value),
            )
with scatter_container:
    pair_renderer = require_report_renderer(
        session.make_view(AttentionPairView, **selected_cell), graph
    )
    pair_renderer.render_report_part("scatter", "edges", 310)
    elements.render_note(pair_renderer.report.finding)
if pair_renderer.report.table_keys:
    pair_renderer.render_report_parts(pair_renderer.report.table_keys)
else:
    st.info("There is no edge of this relation that both models rely on.")
