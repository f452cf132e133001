"""Widgets that display a value of the `ImportState`, and report a change to a callback."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import streamlit as st

from heta_core.digests import compute_digest
from heta_core.errors import HetaError
from heta_ui.data.import_state import get_import_state


def make_widget_key(*parts: Hashable) -> str:
    """Make a widget key from values that may contain users' text.

    Args:
        parts: The values that identify the widget.

    Returns:
        The key.
    """
    return f"import-{compute_digest(repr(parts))[:16]}"


def apply_change(change: Callable[..., None], *args: Any) -> None:
    """Call a function that changes the import state, and record its error for display.

    Args:
        change: The function.
        args: Its arguments.
    """
    state = get_import_state()
    state.rejection = None
    try:
        change(*args)
    except HetaError as error:
        state.rejection = error.with_traceback(None)


def bind_widget(key: str, value: Any, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Make a widget show `value`. Call this just before rendering it.

    Args:
        key: The widget key.
        value: The value in the import state.
        on_change: Receives the value that the user enters.

    Returns:
        The keyword arguments `key` and `on_change` for the widget.
    """
    # Any assignment is sent to the browser, where it would overwrite text that is being typed.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: apply_change(on_change, st.session_state[key])}


def render_choice(
    label: str,
    choices: Mapping[Any, str] | Sequence[str],
    key: Hashable,
    value: Any,
    on_change: Callable[[Any], None],
    **options: Any,
) -> None:
    """Render a select box that can be cleared or, if `value` is a list, a multiselect.

    Args:
        label: The widget label, in Markdown.
        choices: The options, or the label of each option. Any selected value is added.
        key: Identifies the widget.
        value: The selected option, None, or a list of options.
        on_change: Receives the new selection.
        **options: Keyword arguments for the widget.
    """
    labels = dict(choices) if isinstance(choices, Mapping) else {name: name for name in choices}
    selected = value if isinstance(value, list) else [value]
    labels |= {item: str(item) for item in selected if item is not None and item not in labels}
    # The browser sends back labels, so the labels of a widget must never change.
    widget_key = make_widget_key(key, *labels.values())
    options |= bind_widget(widget_key, value, on_change) | {
        "format_func": lambda option: labels.get(option, str(option))
    }
    if isinstance(value, list):
        st.multiselect(label, list(labels), wrap=True, **options)
    else:
        st.selectbox(label, list(labels), None, **options)


def render_text_input(
    label: str,
    key: Hashable,
    value: str | None,
    on_change: Callable[[str | None], None],
    **options: Any,
) -> None:
    """Render a text input for a name.

    Args:
        label: The widget label, in Markdown.
        key: Identifies the widget.
        value: The name, or None.
        on_change: Receives the stripped text, or None if that is empty.
        **options: Keyword arguments for the widget.
    """
    binding = bind_widget(
        make_widget_key(key), value or "", lambda text: on_change(text.strip() or None)
    )
    st.text_input(label, **binding | options)


def paginate_items[Item](items: Sequence[Item], page_size: int, key: Hashable) -> Sequence[Item]:
    """Render page buttons if there are more than `page_size` items.

    Args:
        items: All items.
        page_size: The maximum number of items on a page.
        key: Identifies the widget.

    Returns:
        The items of the selected page.
    """
    num_pages = math.ceil(len(items) / page_size)
    if num_pages <= 1:
        return items
    start = (st.pagination(num_pages, key=make_widget_key(key, num_pages)) - 1) * page_size
    return items[start : start + page_size]
