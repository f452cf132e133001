"""Settings widgets and result rendering for studies: experiments repeated over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.data.user_graphs import list_available_graphs
from heta_core.graph import Graph
from heta_core.lessons.warmup import DEFAULT_PAGE_REPEATS
from heta_core.plotting.export.style import FigureStyle
from heta_core.presentation.labels import Metric
from heta_core.reports.study_views import StudyView
from heta_core.spec import get_registry_entry
from heta_core.studies.base import Study, StudyResult
from heta_ui.components import export
from heta_ui.components.errors import show_user_errors
from heta_ui.components.report_renderer import ReportRenderer
from heta_ui.forms.controls import (
    get_persisted_value,
    make_field_widget_kwargs,
    make_persistent_widget_kwargs,
    render_field_input,
    render_metric_input,
    render_slider,
)
from heta_ui.state.session import Session
from heta_ui.state.task_polling import poll_task
from heta_ui.state.tasks import make_study_task

RATE_PERCENTAGES = (0.5, 1, 2, 5, 10, 20)
SPLITS_HELP = (
    "The dataset's own train/validation/test split, then random ones of the same sizes. Each "
    "split has its own seeds."
)


def render_num_seeds_input(scope: str, default: int = DEFAULT_PAGE_REPEATS) -> int:
    """Render the slider for the number of seeds over which an experiment is repeated.

    Args:
        scope: Prefix of the widget key.
        default: The initial value.

    Returns:
        The number of seeds, from 1 to 10.
    """
    help_text = "Error bars are the standard deviation over seeds."
    return render_slider("Seeds", 1, 10, f"{scope}.seeds", default, help=help_text, width=140)


def render_threat_model_inputs(
    scope: str, allows_injection: bool, methods: Sequence[str] = ()
) -> dict[str, Any]:
    """Render the threat model inputs: test label access and the injected features' constraint.

    Args:
        scope: Prefix of the widget keys.
        allows_injection: Whether to offer the feature constraint.
        methods: The selected attacks. If there are any and none is an injection, the feature
            constraint is omitted.

    Returns:
        The setting `labels`, and `features` if it is offered.
    """
    allows_injection &= not methods or any(
        ATTACKS[method].threat_model_class.limits_features for method in methods
    )
    names = ("features", "labels") if allows_injection else ("labels",)
    return {name: render_field_input(Heta(), name, scope, width=140) for name in names}


def get_method_labels(attack_classes: Mapping[str, type[Attack]]) -> dict[str, str]:
    """Return the display labels of attack methods.

    Args:
        attack_classes: Attack classes by method name.

    Returns:
        Labels by method name.
    """
    return {name: attack_class.label for name, attack_class in attack_classes.items()}


def render_study_multiselect(
    study_class: type[Study], name: str, labels: Mapping[Any, str], scope: str
) -> dict[str, Any]:
    """Render a multiselect for the sequence field `name` of the experiment type `study_class`.

    Args:
        study_class: The study that defines the setting and its default.
        name: The setting's name.
        labels: Display labels by option.
        scope: Prefix of the widget key.

    Returns:
        A dict that maps `name` to the selected options.
    """
    widget_kwargs = make_field_widget_kwargs(
        study_class, name, scope, list(study_class.model_fields[name].default)
    )
    return {
        name: st.multiselect(options=list(labels), format_func=labels.__getitem__, **widget_kwargs)
    }


def render_rates_input(
    label: str, key: str, default: Sequence[float], help_text: str | None = None
) -> tuple[float, ...]:
    """Render a multi-selection widget for the attack rates in `RATE_PERCENTAGES`.

    Args:
        label: The widget label.
        key: The widget key.
        default: The initially selected rates, as fractions.
        help_text: The widget's tooltip.

    Returns:
        The selected rates as fractions, in ascending order.
    """
    percents = st.pills(
        label,
        RATE_PERCENTAGES,
        selection_mode="multi",
        format_func="{:g}%".format,
        help=help_text,
        **make_persistent_widget_kwargs(
            key, [percent for percent in RATE_PERCENTAGES if percent / 100 in default]
        ),
    )
    return tuple(percent / 100 for percent in sorted(percents))


def poll_study_result(
    session: Session, graph: Graph, study: Study, study_key: str, metric: Metric
) -> tuple[StudyResult, ReportRenderer] | None:
    """Run a multi-seed experiment (`study`) as a background job, and render its progress.

    Args:
        session: The browser tab's session.
        graph: The graph on which the study runs.
        study: The study to run.
        study_key: The first element of the task key. A tab runs one study per key and graph.
        metric: The metric that the report shows.

    Returns:
        The latest, possibly partial, result and its renderer, or None before the first result.
    """
    result = poll_task(make_study_task(session.sidebar, graph, study, study_key))
    view = StudyView(study=study, metric=metric)
    return (
        (result, ReportRenderer(view.render_result(result), session.make_view_request(view)))
        if result
        else None
    )


def run_and_render_study(
    session: Session,
    graph: Graph,
    study_key: str,
    study_class: type[Study],
    settings: dict[str, Any],
    height: int = 340,
) -> StudyResult | None:
    """Render the Run button and the results of a study, an experiment repeated over seeds.

    The study is submitted by a click or in the URL.

    Args:
        session: The browser tab's session, which provides the victims and the mode.
        graph: The graph on which the study runs.
        study_key: Identifies the study in the session, the URL and widget keys.
        study_class: The study to construct.
        settings: The form's values for `study_class`.
        height: Figure height in pixels.

    Returns:
        The latest, possibly partial, result, or None if there is none.
    """
    sidebar = session.sidebar
    valid_study = None
    storage_key = (session.sidebar.graph, study_key)
    if session.pop_stale_flag(study_key):
        session.studies.pop(storage_key, None)
    with show_user_errors():
        if isinstance(url_settings := session.pending_url_values.pop(study_key, None), dict):
            if "origin" in url_settings:
                # The Python interface accepts a path as `origin`, but a URL must not supply one.
                get_registry_entry("dataset", str(url_settings["origin"]), list_available_graphs())
            session.studies[storage_key] = study_class(**url_settings)
    splits_key = f"{study_key}.splits"
    with show_user_errors():
        split_count = get_persisted_value(splits_key, 1)
        victim_settings = sidebar.select_victim_settings(study_class)
        unvalidated_study = study_class(**settings | victim_settings, splits=split_count)
        unvalidated_study.check_settings(graph)
        valid_study = unvalidated_study
    with st.container(horizontal=True, vertical_alignment="bottom"):
        is_clicked = st.button("Run", type="primary", width=140, disabled=valid_study is None)
        metric = render_metric_input()
        render_slider("Splits", 1, 10, splits_key, 1, help=SPLITS_HELP, width=140)
    if valid_study is not None and is_clicked:
        session.studies[storage_key] = valid_study
        make_study_task(sidebar, graph, valid_study, study_key).reset_task_state()
    study = session.studies.get(storage_key)
    # A cancelled study leaves the URL, so that a reload does not restart it.
    url_settings = None
    if study and not session.is_task_cancelled(
        make_study_task(sidebar, graph, study, study_key).key
    ):
        url_settings = study.get_non_default_values()
    session.sync_widget_to_url(study_key, url_settings, None)
    if study is None:
        st.info("Press Run. Each seed first trains its own victims; results are cached.")
        return None
    result_and_renderer = poll_study_result(session, graph, study, study_key, metric)
    if (
        valid_study is None
        or study.get_non_default_values() != valid_study.get_non_default_values()
    ):
        st.warning("The controls have changed since this result. Press Run to update it.")
    if result_and_renderer is None:
        return None
    result, renderer = result_and_renderer
    renderer.render_summary()
    if renderer.report.file_keys:
        with st.container(horizontal=True):
            for part_key in renderer.report.file_keys:
                export.render_download_buttons(
                    renderer.report, part_key, FigureStyle(), f"{study_key}-{part_key}"
                )
    renderer.render_report_parts(key=study_key, height=height)
    return result
