"""Rendering of a `Report`, with Export and Code buttons for each of its figures and tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import streamlit as st

from heta_core.digests import compute_digest
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Chart, Diagram, LegendEntry, Panels, list_key_nodes
from heta_core.plotting.tables import Table
from heta_core.plotting.web import format_screen_symbol
from heta_core.presentation.report import Report
from heta_core.reports.base import View
from heta_core.reports.snippets import ViewRequest
from heta_ui.components import elements, export
from heta_ui.components.graph_view import render_graph_view, render_shared_legend
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.session import get_current_session
from heta_ui.state.task_polling import poll_task
from heta_ui.state.tasks import make_report_task


def _set_open_dialog(name: str | None) -> None:
    get_current_session().open_dialog_key = name


@dataclass(frozen=True)
class ReportRenderer:
    """A renderer for the summary, figures and tables of one report.

    Attributes:
        report: The report to render.
        view_request: The view and inputs that produced `report`, used to generate code snippets.
        max_columns: The maximum number of figures or panels in a row.
    """

    report: Report
    view_request: ViewRequest
    max_columns: int = 3

    def render_summary_and_note(self) -> None:
        """Render the report's summary sentence, warnings and explanatory text (`report.note`)."""
        self.render_summary()
        elements.render_note(self.report.note)

    def render_summary(self) -> None:
        """Render the report's summary sentence and its warnings in one container."""
        with st.container():
            elements.render_summary_heading(self.report.finding)
            elements.render_warnings(self.report.warning_messages)

    def render_heading(self, part_key: str, key: str, text: str | None = None) -> None:
        """Render the heading of a figure or table, with its Export and Code buttons and dialogs.

        Args:
            part_key: Key of the figure or table in the report.
            key: Unique suffix of the widget keys.
            text: Markdown to display instead of its title.
        """
        title = self.report.get_part(part_key).title
        # Every figure and table has a heading, so none is rendered without the warnings.
        elements.render_warnings(self.report.warning_messages)
        session = get_current_session()
        dialogs: dict[str, tuple[str, Callable[[], None]]] = {
            "Export": (
                ":material/download:",
                lambda: export.render_export_panel(
                    self.report, self.view_request, part_key, f"export-{key}"
                ),
            ),
            "Code": (":material/code:", lambda: export.render_code_snippets(self.view_request)),
        }
        with st.container(
            horizontal=True, wrap=False, vertical_alignment="center", key=f"heading-{key}"
        ):
            st.markdown(f"**{escape_markdown(title)}**" if text is None else text, width="stretch")
            if not session.is_presenting:
                for label, (icon, _) in dialogs.items():
                    name = f"{label}-{key}"
                    st.button(
                        label,
                        name,
                        on_click=_set_open_dialog,
                        args=[name],
                        type="tertiary",
                        icon=icon,
                    )
        for label, (_, render_body) in dialogs.items():
            # Rendered on every script run while open, or a finishing job's rerun would close it.
            if session.open_dialog_key == f"{label}-{key}":
                close_dialog = lambda: _set_open_dialog(None)  # noqa: E731
                st.dialog(
                    f"{label}: {escape_markdown(title)}", width="large", on_dismiss=close_dialog
                )(render_body)()

    def render_report_part(self, part_key: str, key: str | None = None, height: int = 340) -> None:
        """Render one figure or table of the report below its heading.

        Args:
            part_key: Key of the figure or table in the report.
            key: Unique widget key. Default: derived from the report's name and the part's title.
            height: Figure height in pixels.
        """
        part = self.report.get_part(part_key)
        key = key or f"{self.report.name}-{compute_digest(part.title)[:6]}"
        self.render_heading(part_key, key)
        content = part.content
        if isinstance(content, Table):
            if content.caption:
                elements.render_note(content.caption)
            elements.render_table(content.formatted_cells, content.layout)
        elif isinstance(content, Panels):
            self._render_panels(content, key, height)
        elif isinstance(content, Diagram):
            render_graph_view(content, key, height, self.report.finding)
        else:
            elements.render_chart(cast(Chart, content), key, height)

    def _render_panels(self, figure: Panels, key: str, height: int) -> None:
        """Render the panels of `figure` in a grid, with one key and legend for the diagrams."""
        columns = make_column_grid(len(figure.panels), self.max_columns)
        legend = dict.fromkeys(
            LegendEntry(format_screen_symbol(node), palette.MID_GRAY, node.label + node.key_suffix)
            for node in list_key_nodes(figure)
        )
        for index, (name, panel) in enumerate(figure.panels):
            with columns[index]:
                st.markdown(escape_markdown(name))
                if isinstance(panel, Diagram):
                    legend |= dict.fromkeys(panel.legend)
                    elements.render_note(" · ".join(map(str, panel.heading)))
                    render_graph_view(
                        replace(panel, legend=[]),
                        f"{key}-{index}",
                        height,
                        name,
                        has_shared_key=True,
                    )
                else:
                    elements.render_chart(panel, f"{key}-{index}", height)
        if legend:
            render_shared_legend(list(legend), f"{key}-legend")

    def render_report_parts(
        self, part_keys: Sequence[str] | None = None, key: str | None = None, height: int = 340
    ) -> None:
        """Render figures in a grid, followed by tables.

        Args:
            part_keys: Keys of the figures and tables to render. Default: all.
            key: Prefix of the widget keys. Default: the report's name.
            height: Figure height in pixels.
        """
        part_keys = part_keys or [part.key for part in self.report.parts]
        key = key or self.report.name
        elements.render_warnings(self.report.warning_messages)
        figure_keys = [name for name in part_keys if name in self.report.figure_keys]
        table_keys = [name for name in part_keys if name in self.report.table_keys]
        for index, column in enumerate(make_column_grid(len(figure_keys), self.max_columns)):
            with column:
                self.render_report_part(figure_keys[index], f"{key}-{index}", height)
        for index, table_key in enumerate(table_keys):
            self.render_report_part(table_key, f"{key}-table-{index}")


def make_column_grid(
    num_cells: int, max_columns: int = 3
) -> list[st.delta_generator.DeltaGenerator]:
    """Create a layout grid: 3 columns if `num_cells` is a multiple of 3, otherwise up to 2.

    Args:
        num_cells: Number of containers to create.
        max_columns: Upper limit of the number of columns.

    Returns:
        The containers in row-major order.
    """
    num_columns = min(3 if num_cells % 3 == 0 else min(num_cells, 2), max_columns)
    row_offsets = range(0, num_cells, num_columns)
    return [column for _ in row_offsets for column in st.columns(num_columns, gap="large")][
        :num_cells
    ]


def poll_report_renderer(
    view: View, subject: Graph | Replay | None = None
) -> ReportRenderer | None:
    """Run the report builder `view` in a background job, and render the job's progress.

    Args:
        view: The settings that define the figures and tables.
        subject: The graph or attack result (`Replay`) that `view` analyzes, if it needs one.

    Returns:
        A renderer for the report, or None if the job is running, failed or was cancelled.
    """
    session = get_current_session()
    report = poll_task(make_report_task(session.sidebar, view, subject))
    if report and isinstance(subject, Replay):
        report = report.with_flags(subject.sanity_check_warnings)
    return ReportRenderer(report, session.make_view_request(view)) if report else None


def require_report_renderer(view: View, subject: Graph | Replay | None = None) -> ReportRenderer:
    """Run the report builder `view` as a job, and stop the script until it completes.

    Args:
        view: The settings that define the figures and tables.
        subject: The graph or attack result (`Replay`) that `view` analyzes, if it needs one.

    Returns:
        A renderer for the report.
    """
    return poll_report_renderer(view, subject) or st.stop()
