"""Widgets whose values persist in the URL, including widgets generated from pydantic fields."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import streamlit as st
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from heta_core.attacks.base import Attack
from heta_core.models.registry import get_option_label, list_model_options
from heta_core.presentation.labels import METRIC_LABELS, Metric
from heta_core.spec import Spec, get_field_title, parse_json_setting, parse_list_setting
from heta_ui.components.errors import show_user_errors
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.forms.field_types import (
    FieldType,
    format_field_help,
    format_setting_text,
    get_field_default,
    inspect_field_type,
)
from heta_ui.state.navigation import TAB_KEY
from heta_ui.state.session import SIDEBAR_SCOPE, Session, get_current_session
from heta_ui.state.user_identity import use_current_user_files

UNSET_LABEL = "automatic"


def _has_compatible_type(value: Any, default: Any) -> bool:
    """Return whether the type of `value`, read from the URL, is compatible with `default`."""
    if isinstance(value, list):
        return isinstance(default, list) and all(
            isinstance(element, str | int | float) for element in value
        )
    if default is None:
        return isinstance(value, int | float)
    return type(value) is type(default) or (type(value), type(default)) == (int, float)


def get_persisted_value(key: str, default: Any) -> Any:
    """Return a value from `st.session_state`, and mirror it in the URL.

    On first access, and after Back or Forward, the value is initialized from the URL if that has
    one of a compatible type.

    Args:
        key: Key in `st.session_state` and in the URL's `view` parameter.
        default: Initial value. The URL omits values that equal it.

    Returns:
        The current value.
    """
    session = get_current_session()
    url_value = session.pending_url_values.pop(key, default)
    session.initialize_widget_state(
        key, url_value if _has_compatible_type(url_value, default) else default
    )
    value = st.session_state[key]
    session.sync_widget_to_url(key, value, default)
    return value


def make_persistent_widget_kwargs(key: str, default: Any) -> dict[str, Any]:
    """Initialize a widget's state so that it persists across page switches and in the URL.

    Args:
        key: The widget key.
        default: The initial value.

    Returns:
        The keyword arguments `key` and `persist_state` for the widget.
    """
    # Sidebar settings have their own URL parameters, which `Session.query_params` writes.
    if key.startswith(f"{SIDEBAR_SCOPE}."):
        get_current_session().initialize_widget_state(key, default)
    else:
        get_persisted_value(key, default)
    return {"key": key, "persist_state": "session"}


def render_slider(
    label: str, min_value: float, max_value: float, key: str, default: float, **options: Any
) -> Any:
    """Render a slider whose value persists in the URL.

    A value from the URL that is out of range is reset, because Streamlit would raise on it.

    Args:
        label: The widget label.
        min_value: Inclusive lower bound.
        max_value: Inclusive upper bound.
        key: The widget key.
        default: The initial value.
        **options: Keyword arguments for `st.slider`.

    Returns:
        The current value.
    """
    if not min_value <= get_persisted_value(key, default) <= max_value:
        st.session_state[key] = default
    return st.slider(
        label, min_value, max_value, **options | make_persistent_widget_kwargs(key, default)
    )


def make_field_widget_kwargs(
    spec: Spec | type[Spec], name: str, scope: str, default: Any
) -> dict[str, Any]:
    """Make the label, help text and persistent state for the widget of a pydantic field.

    Args:
        spec: The pydantic settings model, or its class.
        name: The field name.
        scope: Prefix of the widget key.
        default: The initial value.

    Returns:
        Keyword arguments for a Streamlit widget.
    """
    field = (spec if isinstance(spec, type) else type(spec)).model_fields[name]
    return {"label": field.title, "help": field.description} | make_persistent_widget_kwargs(
        f"{scope}.{name}", default
    )


def _render_choice_widget(
    field: FieldInfo, field_type: FieldType, key: str, default: Any, options: dict[str, Any]
) -> Any:
    """Render a select box or, for a sequence, a multiselect, and return the selected values."""

    def normalize_value_to_list(value: Any) -> list[Any]:
        if value is None:
            return []
        json_value = to_jsonable_python(value)
        return json_value if field_type.is_sequence else [json_value]

    choices = field_type.choices
    if field_type.is_model_name:
        # A victim with its own settings can also be a source model or a surrogate.
        choices = (*list_model_options(), *(get_current_session().sidebar.victims or ()))
    # The widget state holds strings, so that the URL can restore a choice of any type.
    value_by_option = {
        str(value): value
        for value in (
            *choices,
            *normalize_value_to_list(get_field_default(field)),
            *normalize_value_to_list(default),
        )
    }
    format_option = get_option_label if field_type.is_model_name else str
    default_options = [str(value) for value in normalize_value_to_list(default)]
    if field_type.is_sequence:
        if field_type.is_optional:
            options.setdefault("placeholder", UNSET_LABEL)
        selected_options = st.multiselect(
            options=list(value_by_option),
            format_func=format_option,
            wrap=True,
            **make_persistent_widget_kwargs(key, default_options) | options,
        )
        values = [value_by_option[option] for option in selected_options]
        return None if field_type.is_optional and not values else values
    if field_type.is_optional or get_field_default(field) is None:
        value_by_option = {"": None} | value_by_option
    unset_label = UNSET_LABEL if field_type.is_optional else "Choose an option"
    selected_option = st.selectbox(
        options=list(value_by_option),
        format_func=lambda option: format_option(option) if option else unset_label,
        **make_persistent_widget_kwargs(key, next(iter(default_options), "")) | options,
    )
    return value_by_option[selected_option]


def _render_number_widget(
    field: FieldInfo, field_type: FieldType, key: str, default: Any, options: dict[str, Any]
) -> Any:
    """Render a number input. A float's step is the power of ten nearest to its default / 10."""
    field_default = get_field_default(field)
    number_options: dict[str, Any] = {"step": 1}
    if field_type.item_type is float:
        exponent = round(math.log10(abs(field_default))) - 1 if field_default else -1
        number_options = {"step": 10.0**exponent, "format": "%g"}
    if field_type.is_optional or field_default is None:
        number_options["value"] = None
    if field_type.is_optional:
        number_options["placeholder"] = UNSET_LABEL
    initial_value = None if default is None else field_type.item_type(default)
    return st.number_input(
        **number_options | make_persistent_widget_kwargs(key, initial_value) | options
    )


def _render_text_widget(
    field_type: FieldType, key: str, default: Any, options: dict[str, Any]
) -> Any:
    """Render a text input, and parse it as a list or as JSON unless the field is a string."""
    if field_type.is_optional:
        options.setdefault("placeholder", UNSET_LABEL)
    widget_state = make_persistent_widget_kwargs(key, format_setting_text(default, field_type))
    text = st.text_input(**widget_state | options).strip()
    if field_type.is_optional and not text:
        return None
    if field_type.is_sequence:
        return parse_list_setting(text) if text else []
    return text if field_type.item_type is str else parse_json_setting(text)


def render_field_widget(
    name: str,
    field: FieldInfo,
    key: str,
    default: Any,
    field_type: FieldType | None = None,
    **options: Any,
) -> Any:
    """Render the widget for a field's type, with its title, description and range.

    A `bool` gets a checkbox, a `Literal`, `Enum` or `ModelName` a select box or multiselect, a
    number a number input, and any other type a text input. The widget does not enforce the field's
    bounds, so that validation reports a violation.

    Args:
        name: The field name.
        field: The pydantic field.
        key: The widget key.
        default: The initial value.
        field_type: Replaces the field's own type, for example to add choices.
        **options: Keyword arguments for the widget.

    Returns:
        The current, unvalidated value, or None if it is unset.
    """
    field_type = field_type or inspect_field_type(field)
    options = {"label": get_field_title(name, field), "help": format_field_help(field)} | options
    if field_type == FieldType(bool, choices=(True, False)):
        return st.checkbox(**make_persistent_widget_kwargs(key, bool(default)) | options)
    if field_type.choices or field_type.is_model_name:
        return _render_choice_widget(field, field_type, key, default, options)
    if field_type.item_type in (int, float) and not field_type.is_sequence:
        return _render_number_widget(field, field_type, key, default, options)
    return _render_text_widget(field_type, key, default, options)


def render_field_input(spec: Spec, name: str, scope: str, **options: Any) -> Any:
    """Render the widget of field `name` of the settings model `spec`, initialized to its value.

    Args:
        spec: The pydantic model that defines the field.
        name: The field name.
        scope: Prefix of the widget key.
        **options: Keyword arguments for the widget.

    Returns:
        The current value.
    """
    field = type(spec).model_fields[name]
    return render_field_widget(name, field, f"{scope}.{name}", getattr(spec, name), **options)


def render_percent_widget(
    field: FieldInfo, key: str, default: float | None, **options: Any
) -> float:
    """Render a number input in percent for an attack's `rate` field.

    Args:
        field: The field, whose value is a fraction.
        key: The widget key.
        default: The initial value, as a fraction. None is shown as 0.
        **options: Keyword arguments for `st.number_input`.

    Returns:
        The current value, as a fraction.
    """
    percent = st.number_input(
        f"{get_field_title('rate', field)} (%)",
        step=0.5,
        format="%g",
        help=field.description,
        **make_persistent_widget_kwargs(key, round(100.0 * (default or 0), 10)) | options,
    )
    return round(percent / 100, 12)


def render_rate_input(spec: Attack, scope: str) -> float:
    """Render a number input for an attack's `rate`, in percent.

    Args:
        spec: The attack that provides the label and the initial value.
        scope: Prefix of the widget key.

    Returns:
        The rate as a fraction.
    """
    return render_percent_widget(type(spec).model_fields["rate"], f"{scope}.rate", spec.rate)


def render_segmented_control(
    label: str,
    choices: Mapping[str, str] | Sequence[str],
    key: str,
    default: str = "",
    **options: Any,
) -> str:
    """Render a single-choice segmented control whose value persists in the URL.

    Args:
        label: The widget label.
        choices: The options, or a mapping from option to display label.
        key: The widget key.
        default: The initial option, which also replaces a stored value that is not in `choices`. An
            empty string selects the first option.
        **options: Keyword arguments for `st.segmented_control`.

    Returns:
        The selected option.
    """
    option_labels = (
        choices if isinstance(choices, Mapping) else dict(zip(choices, choices, strict=True))
    )
    default = default or next(iter(option_labels))
    if get_persisted_value(key, default) not in option_labels:
        st.session_state[key] = default
    options |= {
        "format_func": option_labels.__getitem__,
        "required": True,
    } | make_persistent_widget_kwargs(key, default)
    # Without a default, an interrupted script run can leave the widget empty in the browser.
    return (
        st.segmented_control(label, list(option_labels), default=st.session_state[key], **options)
        or default
    )


def render_tabs(tab_labels: Mapping[str, str]) -> str:
    """Render the tab bar of a page. The caller renders only the selected tab.

    Args:
        tab_labels: The label of each tab, by its stable name. The first tab is the default.

    Returns:
        The name of the selected tab.
    """
    return render_segmented_control("Tab", tab_labels, TAB_KEY, label_visibility="collapsed")


def render_tabbed_page(tabs: Mapping[str, tuple[str, Callable[[Session], None]]]) -> None:
    """Render a page's tab bar and its selected tab.

    Args:
        tabs: The label and the render function of each tab, by its stable name.
    """
    _, render_tab = tabs[render_tabs({name: label for name, (label, _) in tabs.items()})]
    render_tab(get_current_session())


def render_metric_input() -> Metric:
    """Render the choice between micro-F1 and macro-F1.

    Returns:
        The selected metric.
    """
    help_text = (
        "Micro-F1 is the fraction of test nodes classified correctly. Macro-F1 weights every "
        "class equally."
    )
    return cast(Metric, render_segmented_control("Score", METRIC_LABELS, "metric", help=help_text))


def render_delete_button(
    name: str, delete: Callable[[str], None], retention_note: str = "", label: str = ""
) -> None:
    """Render a Delete button with a confirmation popover that names the item.

    Args:
        name: The item's unique key.
        delete: Called with `name` after the confirmation.
        retention_note: A sentence on the data that is not deleted with the item.
        label: The item's display name. Default: `name`.
    """

    def confirm_deletion() -> None:
        with use_current_user_files(), show_user_errors():
            delete(name)

    # Without a key, the open popover would carry over to the next item rendered at this position.
    with st.popover("Delete", key=f"confirm-delete-{name}"):
        st.write(
            f"Delete “{escape_markdown(label or name)}”? This cannot be undone. {retention_note}"
        )
        st.button("Delete permanently", key=f"delete-{name}", on_click=confirm_deletion)
