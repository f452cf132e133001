"""Text, chart, table and layout elements shared by all pages."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import streamlit as st
from plotly.graph_objects import Figure
from streamlit.delta_generator import DeltaGenerator

from heta_core.plotting.figure_specs import Chart, Heatmap
from heta_core.plotting.plotly_backend import make_clickable_heatmap, make_plotly_figure
from heta_core.plotting.tables import PLAIN_LAYOUT, TableLayout
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.session import get_current_session

PLOTLY_CONFIG = {"displayModeBar": False}
PRESENTATION_FONT_SIZE = 17
PRESENTATION_HEIGHT_SCALE = 1.15
RENDERED_WARNINGS_KEY = "shown warnings"


def render_summary_heading(sentence: str) -> None:
    """Render a report's one-sentence summary as a Markdown heading.

    Args:
        sentence: The summary as plain text. Markdown is escaped.
    """
    st.markdown(f"##### {escape_markdown(sentence)}", anchors=False)


def render_note(text: str) -> None:
    """Render explanatory text with `st.caption`.

    Args:
        text: Plain text.
    """
    st.caption(escape_markdown(text))


def reset_warnings() -> None:
    """Clear the set that deduplicates rendered warnings. Call this at the start of a script run."""
    st.session_state[RENDERED_WARNINGS_KEY] = set()


def render_warnings(texts: Iterable[str]) -> None:
    """Render the warnings in `texts`, except those already rendered in this script run.

    Args:
        texts: Plain text. The reports on one page often share their warnings.
    """
    rendered_texts = st.session_state.setdefault(RENDERED_WARNINGS_KEY, set())
    if new_texts := [text for text in texts if text not in rendered_texts]:
        rendered_texts.update(new_texts)
        st.warning(escape_markdown("\n".join(new_texts)))


def _render_plotly_figure(figure: Figure, key: str, height: int, **options: Any) -> Any:
    """Render `figure`, enlarged in presentation mode, and return `st.plotly_chart`'s result."""
    if get_current_session().is_presenting:
        font = {"size": PRESENTATION_FONT_SIZE}
        axis = {"tickfont": font, "title_font": font}
        figure.update_layout(font=font, legend_font=font, xaxis=axis, yaxis=axis)
        figure.update_traces(textfont=font)
        height = round(height * PRESENTATION_HEIGHT_SCALE)
    return st.plotly_chart(figure, height=height, key=key, config=PLOTLY_CONFIG, **options)


def render_chart(figure: Chart, key: str, height: int = 340) -> None:
    """Convert a chart to a Plotly figure, and render it with `st.plotly_chart`.

    Args:
        figure: The chart specification.
        key: Unique widget key.
        height: Height in pixels.
    """
    _render_plotly_figure(make_plotly_figure(figure), key, height)


def render_clickable_chart(figure: Chart, key: str, height: int = 340) -> Mapping[str, Any] | None:
    """Render a chart, and return the point whose click triggered this script run.

    Args:
        figure: The chart specification.
        key: Unique prefix of the widget key.
        height: Height in pixels.

    Returns:
        Plotly's data for the point, or None without a click. For a heatmap, `point_index` is the
        row-major cell index.
    """
    click_count = st.session_state.get(f"clicks of {key}", 0)
    plotly_figure = (
        make_clickable_heatmap(figure)
        if isinstance(figure, Heatmap)
        else make_plotly_figure(figure)
    )
    # A new key resets the chart's selection, so that the same point can be clicked again.
    widget_key = f"{key}-{click_count}" if click_count else key
    event = _render_plotly_figure(
        plotly_figure, widget_key, height, on_select="rerun", selection_mode="points"
    )
    if points := event["selection"]["points"]:
        st.session_state[f"clicks of {key}"] = click_count + 1
        return points[0]
    return None


def render_table(table: pd.DataFrame, layout: TableLayout = PLAIN_LAYOUT) -> None:
    """Render a static table with Markdown escaped.

    Args:
        table: A table of strings. Its index is hidden.
        layout: The bold cells and the row groups.
    """
    rows = [
        [
            f"**{escape_markdown(text)}**" if is_bold else escape_markdown(text)
            for text, is_bold in zip(row.texts, row.bold_mask, strict=True)
        ]
        for row in layout.list_rows(table)
    ]
    st.table(
        pd.DataFrame(rows, columns=table.columns.map(escape_markdown)),
        hide_index=True,
        border="horizontal",
    )


def make_form_and_results_layout(widths: list[int]) -> tuple[DeltaGenerator, DeltaGenerator]:
    """Create the layout containers for a settings form and for its results.

    They are two columns or, in presentation mode, a collapsed expander above a container.

    Args:
        widths: Relative widths of the two columns.

    Returns:
        The containers for the form and for the results.
    """
    if get_current_session().is_presenting:
        return st.expander("Controls"), st.container()
    left, right = st.columns(widths, gap="large")
    return left, right
