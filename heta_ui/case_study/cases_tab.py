"""The Cases tab: a list of nodes, filtered and ranked by the attack's effect on them."""

import math

import streamlit as st

from heta_core.explain.replay import Replay
from heta_core.plotting.tables import Table
from heta_core.reports.run_views import CASE_DESCRIPTIONS, CASE_LABELS, CasesView
from heta_ui.components import elements
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.report_renderer import require_report_renderer
from heta_ui.components.selection_widgets import select_node
from heta_ui.forms.controls import make_persistent_widget_kwargs, render_segmented_control
from heta_ui.state.navigation import open_page
from heta_ui.state.session import Session

ROWS_PER_PAGE = 10


def _render_node_table(session: Session, table: Table, key: str) -> None:
    """Render one page of `table`, in which each name is a button that opens the node's subgraph."""
    cells = table.formatted_cells
    rows_container = st.container(gap=None, key="cases")
    num_pages = math.ceil(len(cells) / ROWS_PER_PAGE)
    widget_kwargs = make_persistent_widget_kwargs(f"{key}.{num_pages}", 1)
    page = st.pagination(num_pages, **widget_kwargs) if num_pages > 1 else 1
    rows = cells[(page - 1) * ROWS_PER_PAGE : page * ROWS_PER_PAGE].to_numpy()
    # The name is widest, and predictions are wider than counts.
    widths = [6] + [3 if isinstance(column.values[0], str) else 2 for column in table.columns[2:]]
    with rows_container:
        for column, title in zip(st.columns(widths), cells.columns[1:], strict=True):
            column.markdown(f"**{title}**")
        for node_key, name, *cell_texts in rows:
            name_column, *other_columns = st.columns(widths, vertical_alignment="center")
            if name_column.button(
                escape_markdown(name), f"case {node_key}", type="tertiary", wrap=False
            ):
                select_node(session, node_key)
                session.update_selection(step=None)
                open_page("case_study", "subgraph")
            for column, text in zip(other_columns, cell_texts, strict=True):
                column.text(text)


def render_cases_tab(session: Session, replay: Replay) -> None:
    """Render the category filter, and the ranked nodes of the selected category.

    Args:
        session: The browser tab's session, whose selection gives the victim.
        replay: The displayed attack result, with its victim models.
    """
    labels = {
        category: label
        for category, label in CASE_LABELS.items()
        if category != "injected" or replay.edit_index.injection_steps
    }
    summary_container = st.container()
    category = render_segmented_control("Show", labels, "kind", label_visibility="collapsed")
    renderer = require_report_renderer(session.make_view(CasesView, kind=category), replay)
    with summary_container:
        renderer.render_summary()
    if renderer.report.table_keys:
        (table_key,) = renderer.report.table_keys
        hint = (
            f":gray[Ranked list of {CASE_DESCRIPTIONS[category]}. Click a name for its subgraph.]"
        )
        renderer.render_heading(table_key, "cases", hint)
        victim = replay.resolve_victim_name(session.selection.victim)
        table = renderer.report.get_content(table_key, Table)
        _render_node_table(session, table, f"page.{category}.{victim}")
    else:
        st.info("No node of this run matches the filter. Select another filter or victim.")
    elements.render_note(renderer.report.note)
