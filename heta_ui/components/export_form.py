"""The inputs of an export's size, font and text, whose values persist in the URL."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import streamlit as st

from heta_core.digests import compute_digest
from heta_core.plotting.export.style import PRESETS, FigureStyle
from heta_core.presentation.report import Report
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.components.selection_widgets import bind_widget
from heta_ui.forms.controls import (
    get_persisted_value,
    make_persistent_widget_kwargs,
    render_field_input,
    render_segmented_control,
)
from heta_ui.state.widget_keys import make_caption_key, make_text_override_key

MAX_EDITABLE_LABELS = 40
MAX_TEXT_LENGTH = 1000
FONT_LABELS = {"serif": "Serif", "sans": "Sans"}


def _render_caption_input(key: str, default: str) -> str | None:
    """Render the caption editor, and return the user's caption or None if it is unedited.

    An edited caption is preserved when a setting changes `default`.
    """
    # A list of at most one text, because an empty string is a valid caption.
    user_caption = next(map(str, get_persisted_value(key, [])), None)
    widget_key = f"{key}.{compute_digest(default)[:6]}"

    def store_caption(text: str) -> None:
        st.session_state[key] = [] if text == default else [text]

    text = default if user_caption is None else user_caption[:MAX_TEXT_LENGTH]
    # The button is always rendered, or the download buttons would move during a click on them.
    with st.container(gap=None):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(":small[Caption]", width="stretch")
            st.button(
                "Restore the default",
                key=f"{key}.restore",
                type="tertiary",
                disabled=user_caption is None,
                on_click=store_caption,
                args=[default],
            )
        widget_kwargs = bind_widget(widget_key, text, store_caption)
        st.text_area(
            "Caption", max_chars=MAX_TEXT_LENGTH, label_visibility="collapsed", **widget_kwargs
        )
    return None if user_caption is None else text


@dataclass(frozen=True)
class ExportForm:
    """The export inputs of one figure or table.

    Attributes:
        report: The report that contains it.
        part_key: Its key.
        key: Unique prefix of the widget keys.
        graph_name: The selected graph's name, by which an edited caption is stored.
        default_style: The initial size, font and location of the caption.
    """

    report: Report
    part_key: str
    key: str
    graph_name: str
    default_style: FigureStyle

    @property
    def _is_figure(self) -> bool:
        return self.part_key in self.report.figure_keys

    def render_style_inputs(self) -> dict[str, Any]:
        """Render the size and, for a figure, the font.

        Returns:
            The values of these fields of `FigureStyle`.
        """
        preset_labels = {
            name: preset.label
            for name, preset in PRESETS.items()
            if self._is_figure or not preset.page_height
        }
        choices = {"preset": ("size", preset_labels), "font": ("font", FONT_LABELS)}
        return {
            name: render_segmented_control(
                str(FigureStyle.model_fields[name].title),
                labels,
                f"{self.key}.{widget_name}",
                getattr(self.default_style, name),
                help=FigureStyle.model_fields[name].description,
            )
            for name, (widget_name, labels) in choices.items()
            if self._is_figure or name == "preset"
        }

    def _render_override_input(self, name: str, default: str, label: str, **options: Any) -> str:
        """Render a text input whose key depends on `name` and `default`, and return its value."""
        key = make_text_override_key(self.key, name, default)
        options |= make_persistent_widget_kwargs(key, default)
        return str(st.text_input(escape_markdown(label), max_chars=MAX_TEXT_LENGTH, **options))

    def render_label_input(self, text: str, label: str) -> dict[str, str]:
        """Render the input that replaces one of the figure's or table's labels.

        Args:
            text: The unedited text.
            label: The input's accessible name.

        Returns:
            The entry of `FigureStyle.rename`, or none if the text is unedited.
        """
        default = " ".join(text.splitlines())[:MAX_TEXT_LENGTH]
        new_text = self._render_override_input(text, default, label, label_visibility="collapsed")
        return {} if new_text == default else {text: new_text}

    def render_text_inputs(self, excluded_labels: Collection[str] = ()) -> dict[str, Any]:
        """Render the title, the caption and the labels.

        Args:
            excluded_labels: Labels whose inputs the caller renders.

        Returns:
            The values of these fields of `FigureStyle`.
        """
        report, title = self.report, self.report.get_part(self.part_key).title
        settings: dict[str, Any] = {"rename": {}}
        if self._is_figure:
            settings["latex"] = render_field_input(self.default_style, "latex", self.key)
            default_title = "" if settings["latex"] else title
            new_title = self._render_override_input("Title", default_title, "Title")
            settings["title"] = None if new_title == default_title else new_title
        settings["caption"] = _render_caption_input(
            make_caption_key(self.key, self.graph_name, report.name, title),
            report.get_caption(self.part_key)[:MAX_TEXT_LENGTH],
        )
        labels = [
            label
            for label in report.list_labels(self.part_key)
            if "\n" not in label and label not in excluded_labels
        ]
        with st.expander("Labels"):
            for label in labels[:MAX_EDITABLE_LABELS]:
                settings["rename"] |= self.render_label_input(label, label)
        return settings
