"""Registry of views: classes that compute figures and tables from a graph or an attack result.

Every study (an experiment, such as an ablation) is also available as a view.
"""

from typing import Any

from heta_core.evaluation.chance import emit_check_warnings
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.progress import Progress, ignore_progress
from heta_core.reports import graph_views, node_views, run_views, study_views, subgraph_views
from heta_core.reports.base import View
from heta_core.reports.data_views import DataExportView
from heta_core.reports.figure_view import SubgraphPanelsView
from heta_core.reports.html_report import HtmlReportView
from heta_core.reports.overview_views import AttentionShiftView, ReachView
from heta_core.reports.saved_runs_view import SavedRunsView
from heta_core.reproduction.views import PaperFiguresView, PaperView
from heta_core.spec import get_registry_entry
from heta_core.studies.registry import STUDIES
from heta_core.sweeps.view import SweepView

_VIEW_CLASSES: tuple[type[View], ...] = (
    graph_views.GraphOverviewView,
    graph_views.CleanScoresView,
    graph_views.RelationsView,
    graph_views.RemoveRelationsView,
    graph_views.ScheduleView,
    graph_views.AttentionView,
    graph_views.AttentionPairView,
    run_views.ScoresView,
    run_views.StepsView,
    run_views.FlipsView,
    ReachView,
    AttentionShiftView,
    run_views.DetectionView,
    run_views.CasesView,
    run_views.EmbeddingMapView,
    run_views.ConfusionView,
    subgraph_views.SubgraphView,
    SubgraphPanelsView,
    subgraph_views.WhatIfView,
    node_views.ProbabilitiesView,
    node_views.EditAttributionView,
    node_views.EdgeView,
    node_views.FeaturesView,
    HtmlReportView,
    DataExportView,
    SavedRunsView,
    SweepView,
    PaperView,
    PaperFiguresView,
)
VIEWS = {view_class.name: view_class for view_class in _VIEW_CLASSES}


def make_view(name: str, /, **settings: Any) -> View:
    """Instantiate the view (a builder of figures and tables) that is registered as `name`.

    A study (an experiment, such as an ablation) is wrapped in a `StudyView`.

    Args:
        name: A key of `VIEWS` or `STUDIES`.
        **settings: The settings of the view or study. A study also accepts `metric`.

    Returns:
        The view.

    Raises:
        SettingError: If `name` is unknown or a setting is invalid.
    """
    get_registry_entry("view", name, {**VIEWS, **STUDIES})
    if name in VIEWS:
        return VIEWS[name](**settings)
    view_settings = {"metric": settings.pop("metric")} if "metric" in settings else {}
    return study_views.StudyView(study=STUDIES[name](**settings), **view_settings)


def view(
    name: str,
    subject: Any = None,
    /,
    *,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> Report:
    """Compute the figures and tables that the app shows for a graph or an attack result.

    Args:
        name: The name of a view (an analysis) or a study (an experiment).
        subject: The graph, or a `Run` from `attack`. `None` for a view that needs neither.
        device: The compute device. `None` selects one automatically.
        progress: Callback that receives the completed fraction and a status message.
        **settings: The view's settings, which docs/figures.md lists.

    Returns:
        A report with a one-sentence `finding`, `figures` and `tables`. Its `save` method writes
        them to files.

    Raises:
        SettingError: If `name` is unknown, a setting is invalid, or `subject` has the wrong type.
    """
    report = make_view(name, **settings).build_report(subject, device, progress)
    emit_check_warnings(report.flags)
    return report
