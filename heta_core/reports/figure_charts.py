"""The charts that can be panels of a case-study figure, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import run_attack
from heta_core.evaluation.evaluate import score_run
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import Node, format_node_key
from heta_core.plotting.figure_specs import Bars, Chart, Heatmap, Lines, Panels
from heta_core.presentation.labels import Metric, format_drop_title, format_model_label
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.reports.graph_charts import make_relation_drop_bar_chart
from heta_core.reports.mode_notes import describe_clean_model_curves
from heta_core.reports.node_views import ProbabilitiesView
from heta_core.reports.overview_views import AttentionShiftView
from heta_core.reports.run_views import ConfusionView, ScoresView, StepsView
from heta_core.reports.score_charts import make_model_series
from heta_core.studies.relation_drop import (
    compute_relation_ablation_scores,
)
from heta_core.studies.setting_axes import SettingAxis, get_relation_weights, set_relation_weights


@dataclass(frozen=True)
class ChartRequest:
    """The inputs of one chart panel.

    Attributes:
        replay: The run and its victims.
        victim: The figure's victim.
        node: The figure's center node.
        metric: The F1 metric.
        argument: The text after the colon in the panel's name, or an empty string.
        progress: Called with the completed fraction and a status text.
    """

    replay: Replay
    victim: str
    node: Node
    metric: Metric
    argument: str
    progress: Progress

    @property
    def selected_victim(self) -> str:
        """The victim that `argument` names, or else `victim`."""
        return self.replay.resolve_victim_name(self.argument or self.victim)


class ChartPanel(NamedTuple):
    """A chart, with its panel's title and its sentence in the figure's caption."""

    title: str
    chart: Chart
    caption: str


def _make_scores_panel(request: ChartRequest) -> ChartPanel:
    report = ScoresView(metric=request.metric).render_report(request.replay, request.progress)
    caption = "Test scores: clean, under random edits with the same budget, and under the attack."
    return ChartPanel("Scores", report.get_content("scores", Bars), caption)


def _make_steps_panel(request: ChartRequest) -> ChartPanel:
    report = StepsView(metric=request.metric).render_report(request.replay, request.progress)
    caption = "Test scores after each step of the attack."
    caption = f"{caption} {describe_clean_model_curves(request.replay)}".rstrip()
    return ChartPanel("Scores by step", report.get_content("steps", Lines), caption)


def _make_probabilities_panel(request: ChartRequest) -> ChartPanel:
    view = ProbabilitiesView(victim=request.selected_victim, node=format_node_key(request.node))
    chart = view.render_report(request.replay, request.progress).get_content("probabilities", Lines)
    label = format_model_label(request.selected_victim)
    caption = f"{label}'s class probabilities for the centre after each step."
    caption = f"{caption} {describe_clean_model_curves(request.replay)}".rstrip()
    return ChartPanel(f"Class probabilities, {label}", chart, caption)


def _make_relation_drop_panel(request: ChartRequest) -> ChartPanel:
    replay = request.replay
    models = list(replay.models.values())
    table = compute_relation_ablation_scores(replay.graph, models, progress=request.progress)
    caption = "The drop of each trained victim when one relation is removed from the clean graph."
    return ChartPanel("Relation drop", make_relation_drop_bar_chart(table, request.metric), caption)


def _get_heatmap(figure: Panels, title: str) -> Heatmap:
    return next(
        panel for name, panel in figure.panels if name == title and isinstance(panel, Heatmap)
    )


def _make_attention_panel(request: ChartRequest, stage: str) -> ChartPanel:
    view = AttentionShiftView(edge_relation=request.argument or None)
    figure = view.render_report(request.replay, request.progress).get_content("similarity", Panels)
    edges = f"{request.argument or 'all'} edges of the {stage.lower()} graph"
    title = ", ".join(filter(None, ["Attention similarity", request.argument, stage.lower()]))
    caption = f"The cosine between the victims' edge attention on {edges}."
    return ChartPanel(title, _get_heatmap(figure, stage), caption)


def _make_confusion_panel(request: ChartRequest) -> ChartPanel:
    view = ConfusionView(victim=request.selected_victim)
    figure = view.render_report(request.replay, request.progress).get_content("confusion", Panels)
    label = format_model_label(request.selected_victim)
    caption = f"{label}'s predictions for the test nodes under the attack."
    return ChartPanel(f"Confusion, {label}", _get_heatmap(figure, "Attacked"), caption)


def _set_axis_value(request: ChartRequest, axis: SettingAxis, value: float) -> Attack:
    """Return the run's attack with one setting, or one relation's weight μ, changed."""
    replay, spec = request.replay, request.replay.run.spec
    if not (axis.relation and isinstance(spec, Heta)):
        return spec.replace_settings(**{axis.name: value})
    weights = get_relation_weights(
        spec,
        replay.graph,
        lambda heta: load_learned_mu(heta, replay.graph, str(replay.device), request.progress),
    )
    relation = replay.graph.schema.get_relation(axis.relation).name
    return spec.replace_settings(mu=set_relation_weights(weights, {relation: value}))


def _make_response_panel(request: ChartRequest) -> ChartPanel:
    replay, metric = request.replay, request.metric
    axis = SettingAxis(type(replay.run.spec), request.argument or "rate")
    run_value = getattr(replay.run.spec, axis.name, None)
    values = sorted({*axis.list_default_values(), *([] if run_value is None else [run_value])})
    drops = []
    for value, sub_progress in iter_with_progress(values, request.progress):
        spec = _set_axis_value(request, axis, value)
        run = run_attack(replay.graph, spec, replay.device, scale_progress(sub_progress, 0, 0.5))
        scores = score_run(
            run,
            list(replay.models.values()),
            mode=replay.mode,
            progress=scale_progress(sub_progress, 0.5, 1),
        )
        drops.append(scores[f"clean_{metric}"] - scores[f"attacked_{metric}"])
    tick_labels = list(map(axis.format_value, values))
    series = [
        make_model_series(victim, tick_labels, victim_drops)
        for victim, victim_drops in zip(replay.models, np.array(drops).T, strict=True)
    ]
    caption = f"Each victim's drop against “{axis.title}”, from one run per point."
    return ChartPanel("Response", Lines(series, axis.title, format_drop_title(metric)), caption)


CHART_PANELS: dict[str, Callable[[ChartRequest], ChartPanel]] = {
    "scores": _make_scores_panel,
    "steps": _make_steps_panel,
    "probabilities": _make_probabilities_panel,
    "relation-drop": _make_relation_drop_panel,
    "attention": lambda request: _make_attention_panel(request, "Clean"),
    "attacked-attention": lambda request: _make_attention_panel(request, "Attacked"),
    "confusion": _make_confusion_panel,
    "response": _make_response_panel,
}
PANELS_WITHOUT_ARGUMENT = ("scores", "steps", "relation-drop")


def make_chart_panel(name: str, request: ChartRequest) -> ChartPanel:
    """Compute one chart panel. The replay caches it, because an editor redraws it at every edit.

    Args:
        name: A key of `CHART_PANELS`.
        request: The chart's inputs.

    Returns:
        The chart, with its title and caption.

    Raises:
        SettingError: If `request.argument` names no victim, relation or setting of the run.
    """
    inputs = request.metric, request.victim, request.node if name == "probabilities" else None
    return request.replay.get_or_compute(
        ("chart", name, request.argument), lambda: CHART_PANELS[name](request), inputs
    )
