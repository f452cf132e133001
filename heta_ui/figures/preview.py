"""The Streamlit component that shows the exported figure, and reports dragged nodes."""

import base64
from collections.abc import Callable
from functools import lru_cache
from importlib.resources import files
from typing import Any

import streamlit as st
from matplotlib.axes import Axes

from heta_core.plotting.export.diagrams import compute_position_scale
from heta_core.plotting.export.style import PRESETS
from heta_core.plotting.figure_specs import Diagram, Panels, format_panel_letter
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ExportOptions

COMPONENT_KEY = "figure-preview"
CSS_PIXELS_PER_INCH = 96
# The picture has two pixels per CSS pixel, up to this width.
MAX_IMAGE_PIXELS = 2000

_COMPONENT = st.components.v2.component(
    "figure_preview",
    html='<div class="viewport"><div class="preview"><img><svg></svg></div>\n</div>',
    css=files(__package__).joinpath("preview.css").read_text("utf-8"),
    js=files(__package__).joinpath("preview.js").read_text("utf-8"),
)


def _encode_panel(index: int, diagram: Diagram, axes: Axes, font_size: float) -> dict[str, Any]:
    """Encode a diagram's nodes, and the box of their positions as fractions of the picture."""
    figure_size = axes.figure.bbox.size
    x, y = axes.bbox.get_points().mean(0) / figure_size
    width, height = 2 * abs(compute_position_scale(axes, diagram, font_size)) / figure_size
    edges = [(edge.source_key, edge.destination_key) for edge in diagram.edges]
    nodes = [
        {
            "key": node.key,
            "symbol": node.symbol,
            "name": node.label,
            "position": [node.x, node.y],
            "neighbors": [key for edge in edges if node.key in edge for key in edge],
        }
        for node in diagram.nodes
    ]
    box = {"x": x, "y": 1 - y, "width": width, "height": height}
    return {"letter": format_panel_letter(index), "box": box, "nodes": nodes}


@lru_cache(maxsize=16)
def _encode_preview(report: Report, options_json: str, zoom: float) -> dict[str, Any]:
    """Render the figure as a PNG with its nodes. The options are JSON so that they are hashable."""
    options = ExportOptions.model_validate_json(options_json)
    drawn = report.draw_figure("panels", options)
    panels = [
        _encode_panel(index, panel, drawn.axes_list[index], drawn.font_size)
        for index, (_, panel) in enumerate(report.get_content("panels", Panels).panels)
        if isinstance(panel, Diagram)
    ]
    width_inches = PRESETS[options.preset].width
    dpi = min(2 * zoom * CSS_PIXELS_PER_INCH, MAX_IMAGE_PIXELS / width_inches)
    png = base64.b64encode(drawn.encode_file("png", round(dpi))).decode()
    return {
        "image": f"data:image/png;base64,{png}",
        "description": report.finding,
        "widthInches": zoom * width_inches,
        # A slide has no true size, so it is scaled to the page.
        "isFitted": zoom == 1 and options.preset == "slide",
        "panels": panels,
    }


def render_figure_preview(
    report: Report,
    options: ExportOptions,
    zoom: float,
    scope: str,
    on_move: Callable[[dict[str, list[float]]], None],
) -> None:
    """Render the case-study figure as it is exported, with draggable nodes.

    Args:
        report: The report of `SubgraphPanelsView`.
        options: The export options.
        zoom: The size relative to the printed size.
        scope: The browser discards its unconfirmed moves when this changes.
        on_move: Receives the new positions by node key.
    """

    def dispatch_move() -> None:
        if positions := st.session_state[COMPONENT_KEY].get("positions"):
            on_move(positions)

    data = _encode_preview(report, options.model_dump_json(), zoom) | {"scope": scope}
    _COMPONENT(key=COMPONENT_KEY, data=data, on_positions_change=dispatch_move)
