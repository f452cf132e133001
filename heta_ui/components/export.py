"""The export dialog: style options, preview, download buttons and equivalent code."""

import time
from functools import lru_cache, partial

import streamlit as st

from heta_core.plotting.export.style import PRESETS, FigureStyle
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ExportOptions
from heta_core.reports.snippets import ViewRequest
from heta_ui.components.export_form import ExportForm

FORMAT_LABELS = {
    file_format: file_format.upper() for file_format in ("pdf", "svg", "png", "csv", "html", "json")
} | {"tex": "LaTeX"}
PREVIEW_PIXELS = 1400
DOWNLOAD_DELAY_SECONDS = 0.5
PREVIEW_WIDTHS = {"column": 430, "wide": 800, "slide": 800}


def render_code_snippets(
    view_request: ViewRequest, export_options: ExportOptions | None = None
) -> None:
    """Render the Python code and the shell command that reproduce a report's figures and tables.

    Args:
        view_request: The view and its inputs.
        export_options: Export options to include in both snippets, if any.
    """
    st.code(view_request.format_python_snippet(export_options), "python", wrap_lines=True)
    st.code(view_request.format_command(export_options), "sh", wrap_lines=True)


def render_download_buttons(report: Report, part_key: str, style: FigureStyle, key: str) -> None:
    """Render one download button per available format. Files are generated on click.

    Args:
        report: The report that contains the item.
        part_key: Key of the figure, table or file to export.
        style: Size preset and text overrides.
        key: Unique prefix of the widget keys.
    """
    latest = st.session_state.setdefault(f"{key}.latest", {})
    latest.update(report=report, part_key=part_key, style=style)

    def generate_file(file_format: str) -> bytes:
        # The click also commits a pending text input, whose rerun must update `latest` first.
        time.sleep(DOWNLOAD_DELAY_SECONDS)
        return latest["report"].render_file(latest["part_key"], file_format, latest["style"])

    with st.container(horizontal=True, gap="xsmall", width="content"):
        for file_format in report.get_part(part_key).list_file_formats(style):
            st.download_button(
                FORMAT_LABELS.get(file_format, "Download"),
                partial(generate_file, file_format),
                report.make_file_name(part_key, file_format),
                key=f"{key}-{file_format}",
                on_click="ignore",
                type="primary",
            )


@lru_cache(maxsize=16)
def _make_preview_png(report: Report, part_key: str, options_json: str) -> bytes:
    """Return a PNG of a figure. `options_json` is JSON so that `lru_cache` can hash it."""
    style = ExportOptions.model_validate_json(options_json)
    return report.render_file(
        part_key, "png", style, round(PREVIEW_PIXELS / PRESETS[style.preset].width)
    )


def render_source_code(report: Report, view_request: ViewRequest, options: ExportOptions) -> None:
    """Render a figure's LaTeX block, if it has one, and the code that writes the same files.

    Args:
        report: The report that contains the figure or table.
        view_request: The view and inputs that produced `report`.
        options: The export options. Their `part` selects the figure or table.
    """
    st.caption("The same files, from Python or the command line:")
    render_code_snippets(view_request, options)
    if options.latex and options.part:
        st.caption("The figure in LaTeX:")
        st.code(report.render_file(options.part, "tex", options).decode(), "latex", wrap_lines=True)


def render_export_panel(report: Report, view_request: ViewRequest, part_key: str, key: str) -> None:
    """Render the export options, download buttons, preview and code for a figure or table.

    Args:
        report: The report that contains the item.
        view_request: The view and inputs that produced `report`.
        part_key: Key of the figure or table.
        key: Unique prefix of the widget keys.
    """
    left, right = st.columns([1, 2], gap="medium")
    with left:
        form = ExportForm(report, part_key, key, view_request.graph, FigureStyle())
        options = ExportOptions(
            part=part_key, **form.render_style_inputs(), **form.render_text_inputs()
        )
        render_download_buttons(report, part_key, options, key)
    with right:
        if part_key in report.figure_keys:
            preview_png = _make_preview_png(report, part_key, options.model_dump_json())
            st.image(preview_png, width=PREVIEW_WIDTHS[options.preset], output_format="PNG")
        else:
            st.code(report.render_file(part_key, "tex", options).decode(), "latex", height=360)
    render_source_code(report, view_request, options)
