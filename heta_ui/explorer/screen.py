"""Assembly of the Explorer's screen: it starts the jobs, and collects what is ready to be drawn."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, cast

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run_time import estimate_attack_seconds
from heta_core.data.user_graphs import list_available_graphs
from heta_core.digests import compute_digest
from heta_core.errors import SettingError
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.graph.identifiers import find_node, format_node_key, format_short_name
from heta_core.plotting import palette, web
from heta_core.presentation.labels import METRIC_LABELS, Metric
from heta_core.progress import Progress, iter_with_progress
from heta_core.reports.neighborhood import format_prediction
from heta_core.reports.run_summaries import summarize_attack
from heta_core.reports.subgraph_views import SubgraphView
from heta_ui.components.errors import redact_paths
from heta_ui.explorer.curves import NUM_CURVE_SEEDS, count_curve_runs, iter_response_curves
from heta_ui.explorer.details import DETAIL_NAMES, RUN_DETAIL_NAMES, make_detail_tasks
from heta_ui.explorer.encoding import encode_numbers, encode_schedule, encode_scores
from heta_ui.explorer.history import describe_run_settings
from heta_ui.explorer.job_tracker import JobSnapshot, JobTracker, cancel_explorer_tasks
from heta_ui.explorer.results import (
    ExplorerResult,
    load_cached_explorer_result,
    make_result_task,
)
from heta_ui.explorer.retraining import make_retraining_task
from heta_ui.explorer.sliders import Slider, list_sliders
from heta_ui.explorer.state import ExplorerState, make_surrogate_key
from heta_ui.forms.controls import get_persisted_value
from heta_ui.state.session import Session
from heta_ui.state.task_owner import resolve_task_owner
from heta_ui.state.task_polling import RUNNER, Task

# The script waits this long for new scores before it shows progress instead.
RESULT_TIMEOUT_SECONDS = 2.0
RETRAINING_TIMEOUT_SECONDS = 0.5
SUBGRAPH_TIMEOUT_SECONDS = 0.5
# An attack that is estimated to take longer needs confirmation, and so do the curves of one.
MAX_UNCONFIRMED_SECONDS = 6.0
MAX_AUTOMATIC_CURVE_SECONDS = 3.0
CANCELLED_KEY = "explorer.cancelled"
CURVE_PRIORITY = len(DETAIL_NAMES) + 1
POISONING_CURVE_NOTE = "No response curves: poisoning would need a training per point and victim."
# The results that are drawn as they are; `baseline` is merged into the scores.
DRAWN_DETAILS = tuple(name for name in DETAIL_NAMES if name != "baseline")


def format_duration(seconds: float) -> str:
    """Format an estimated time.

    Args:
        seconds: The estimate.

    Returns:
        Whole seconds below 90, otherwise whole minutes, with the unit.
    """
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60):,} min"


def get_selected_metric() -> Metric:
    """Return the metric that all pages share: "micro_f1" or "macro_f1"."""
    metric = get_persisted_value("metric", "micro_f1")
    return cast(Metric, metric if metric in METRIC_LABELS else "micro_f1")


def _iter_subgraph_animations(
    view: SubgraphView, replay: Replay, progress: Progress
) -> Iterator[dict[str, Any]]:
    """Yield the node's subgraph after the last step, and then its animation over all steps."""
    progress(0, "Drawing the subgraph")
    yield web.encode_player_data(view.build_animation(replay, all_steps=False))
    for step, sub_progress in iter_with_progress(replay.evaluated_steps, progress):
        sub_progress(0, "Computing the replay")
        replay.predict_at_step(step)
    yield web.encode_player_data(view.build_animation(replay))


@dataclass
class ExplorerScreen:
    """The content of the Explorer in one script run. A part that is not ready is left out.

    Attributes:
        session: The browser tab's session.
        state: The tab's Explorer state.
        tracker: The jobs that this run displays.
        data: The JSON values for `explorer.js`.
        result: The result of the current settings, once it is ready.
    """

    session: Session
    state: ExplorerState
    tracker: JobTracker = field(default_factory=JobTracker)
    data: dict[str, Any] = field(default_factory=dict)
    result: ExplorerResult | None = None

    def add_job_status(self, job: JobSnapshot) -> None:
        """Show the progress or the error of a job that has no result yet.

        Args:
            job: The job that loads the graph or computes the scores.
        """
        self.data["status"] = (
            {"type": "error", "text": job.error}
            if job.error
            else {"type": "running", "text": job.text, "fraction": job.fraction}
        )

    def add_attack(self, graph: Graph, spec: Attack) -> None:
        """Request the scores of an attack, and add its controls and every part that is ready.

        Args:
            graph: The selected graph.
            spec: The current settings.
        """
        is_start_requested = self.state.is_start_requested
        self.result = self._request_result(graph, spec)
        if self.result and self.result.learned_mu:
            self.state.learned_mu[make_surrogate_key(graph, spec)] = self.result.learned_mu
        if self.result and self.session.sidebar.get_attack_mode(spec) == "poisoning":
            self.result = self._request_poisoned_result(self.result, is_start_requested)
        else:
            cancel_explorer_tasks("retraining")
        sliders = self._add_controls(graph, spec)
        if self.result:
            self._record_run_time(graph, spec, self.result)
            self.state.history.record_run(
                self.session.sidebar, self.result.replay.run, self.result.scores
            )
            self._add_result(self.result)
            self._add_selected_node(self.result.replay)
            self._add_curves(self.result, sliders)

    def finish_screen(self) -> dict[str, Any]:
        """Add the parts that depend on no graph.

        Returns:
            `data`, complete.
        """
        history = self.state.history
        metric = get_selected_metric()
        graph_entries = list_available_graphs()
        baseline = history.baseline
        entries = [
            {
                "number": entry.number,
                "label": entry.label,
                "caption": entry.caption,
                "drop": encode_numbers(entry.mean_drops[metric]),
                "isCurrent": entry is history.current,
                "isPinned": entry is history.pinned,
            }
            for entry in history.entries
        ]
        return self.data | {
            "lastAction": self.state.last_action,
            "error": self.state.error,
            "isPresenting": self.session.is_presenting,
            "metric": metric,
            "dataset": self.session.sidebar.graph,
            "datasets": [
                {"name": name, "label": entry.label, "summary": redact_paths(entry.summary)}
                for name, entry in graph_entries.items()
            ],
            "methods": [
                {
                    "name": name,
                    "label": attack_class.label,
                    "family": attack_class.threat_model_class.family_label,
                }
                for name, attack_class in ATTACKS.items()
            ],
            "history": entries,
            "baseline": baseline
            and {
                "number": baseline.number,
                "isPinned": baseline is history.pinned,
                "scores": encode_scores(baseline.scores, metric),
            },
        }

    def _request_result(self, graph: Graph, spec: Attack) -> ExplorerResult | None:
        """Start the attack unless it needs confirmation, and return its result if it is ready."""
        state = self.state
        task = make_result_task(self.session.sidebar, graph, spec)
        seconds = self.state.estimate_seconds(graph, spec)
        current = state.history.current
        if current is None or (current.sidebar, current.spec) != (self.session.sidebar, spec):
            cancel_explorer_tasks(*RUN_DETAIL_NAMES, "curves", "subgraph")
        if state.is_start_requested:
            state.confirmed_keys.add(task.key)
            RUNNER.discard_failed_job(task.key, task.owner_id)
        if self._update_cancellation(task):
            cancel_explorer_tasks("result")
            self.data["status"] = {"type": "confirm", "text": "Cancelled."}
            return None
        is_confirmed = (
            seconds <= MAX_UNCONFIRMED_SECONDS
            or task.key in state.confirmed_keys
            or RUNNER.has_job(task.key, task.owner_id)
        )
        if not is_confirmed:
            function = partial(load_cached_explorer_result, self.session.sidebar, graph, spec)
            task = replace(task, key=(*task.key, "if cached"), function=function)
        job = self.tracker.request_task(task, RESULT_TIMEOUT_SECONDS)
        if job.result is None and job.is_done and not job.error:
            text = (
                f"{spec.label} takes about {format_duration(seconds)} on {graph.name}, and longer "
                "if it first has to train models."
            )
            self.data["status"] = {"type": "confirm", "text": text}
            return None
        return self._read_result(job, self.session.sidebar.get_attack_mode(spec) == "evasion")

    def _read_result(self, job: JobSnapshot, has_selected_mode: bool) -> ExplorerResult | None:
        """Return a job's final result, or else add its status and its scores so far."""
        if isinstance(job.result, ExplorerResult):
            return job.result
        self.add_job_status(job)
        if job.result is not None and not job.error:
            scores = encode_scores(job.result, get_selected_metric())
            hidden_values = {} if has_selected_mode else {"attacked": None}
            self.data["partialScores"] = [score | hidden_values for score in scores]
        return None

    def _request_poisoned_result(
        self, result: ExplorerResult, should_retry: bool
    ) -> ExplorerResult | None:
        """Retrain the victims of an evasion result. Until all are ready, add the partial scores."""
        owner_id = resolve_task_owner(self.session.sidebar.graph, result.replay.run.spec)
        task = make_retraining_task(result, owner_id)
        if should_retry:
            RUNNER.discard_failed_job(task.key, task.owner_id)
        job = self.tracker.request_task(task, RETRAINING_TIMEOUT_SECONDS)
        return self._read_result(job, has_selected_mode=True)

    def _record_run_time(self, graph: Graph, spec: Attack, result: ExplorerResult) -> None:
        """Correct later estimates by the time of an attack that was computed, not loaded."""
        if result.seconds is not None:
            estimate = estimate_attack_seconds(spec, graph)
            self.state.time_factors[graph.digest, spec.method] = result.seconds / estimate

    def _update_cancellation(self, task: Task[Any]) -> bool:
        """Return whether the user has cancelled `task`. The URL keeps that for a reload."""
        state = self.state
        task_digest = compute_digest(repr(task.key), self.session.sidebar.mode)[:8]
        is_cancelled = state.is_cancel_requested or (
            get_persisted_value(CANCELLED_KEY, "") == task_digest and not state.is_start_requested
        )
        state.is_start_requested = state.is_cancel_requested = False
        st.session_state[CANCELLED_KEY] = task_digest if is_cancelled else ""
        return bool(get_persisted_value(CANCELLED_KEY, ""))

    def _add_controls(self, graph: Graph, spec: Attack) -> list[Slider]:
        """Add the mode, the sliders, the schedule and the injected type, and return the sliders."""
        learned_mu = self.state.get_learned_mu(graph, spec)
        sliders = list_sliders(spec, graph, learned_mu)
        relation_names = graph.schema.relation_names
        relation = get_persisted_value("explorer.relation", "")
        self.data["relation"] = relation if relation in relation_names else ""
        self.data["relations"] = [
            {"name": name, "color": palette.get_category_color(index)}
            for index, name in enumerate(relation_names)
        ]
        self.data["controls"] = {
            "method": spec.method,
            "mode": self.session.sidebar.get_attack_mode(spec),
            "sliders": list(map(asdict, sliders)),
        }
        if isinstance(spec, Heta):
            self.data["controls"]["heta"] = {
                "muDescription": Heta.model_fields["mu"].description,
                "hasUserMu": spec.mu is not None,
                "isScheduled": spec.order == "schedule",
                "schedule": learned_mu and encode_schedule(spec, graph, learned_mu),
                "injectedType": spec.injected_type,
                "injectedTypeDescription": Heta.model_fields["injected_type"].description,
                "nodeTypes": graph.schema.node_types,
            }
        return sliders

    def _add_result(self, result: ExplorerResult) -> None:
        """Add the scores and the overview, and request the results that follow them."""
        replay = result.replay
        metric = get_selected_metric()
        details = {
            name: self.tracker.request_task(task)
            for name, task in make_detail_tasks(self.session.sidebar, result).items()
        }
        scores = result.scores if details["baseline"].result is None else details["baseline"].result
        if self.session.selection.victim not in replay.models:
            self.session.update_selection(victim=None)
        self.data["victim"] = replay.resolve_victim_name(self.session.selection.victim)
        self.data["result"] = {
            "token": replay.token.hex,
            "mode": replay.mode,
            "finding": summarize_attack(replay.run, scores, metric),
            "caption": describe_run_settings(self.session.sidebar, replay.run),
            "warnings": result.warnings,
            "scores": encode_scores(scores, metric),
            "overview": result.overview,
        }
        for name in DRAWN_DETAILS:
            self.data[name] = (
                {"error": details[name].error} if details[name].error else details[name].result
            )

    def _add_selected_node(self, replay: Replay) -> None:
        """Add the selected node's predictions, and its subgraph once it is drawn."""
        session = self.session
        attacked = replay.run.attacked
        try:
            node = session.selection.node and find_node(attacked, session.selection.node)
        except SettingError:
            session.update_selection(node=None, edge=None)
            node = None
        if not node:
            cancel_explorer_tasks("subgraph")
            return
        view = session.make_view(SubgraphView, step=None, show="attacked")
        task: Task[Any] = Task(
            ("explorer subgraph", replay.token, view.model_dump_json()),
            partial(_iter_subgraph_animations, view, replay),
        )
        job = self.tracker.request_task(task, SUBGRAPH_TIMEOUT_SECONDS)
        predictions = {}
        if replay.is_classified(node):
            label = replay.graph.labels[node[1]]
            predictions = {
                name: format_prediction(replay.graph, probabilities[node[1]], label)
                for name, probabilities in replay.attacked_probabilities.items()
            }
        self.data["selectedNode"] = {
            "key": format_node_key(node),
            "name": format_short_name(attacked, node),
            "predictions": predictions,
            "animation": job.result,
            "version": [replay.token.hex, view.model_dump_json(), id(job.result)],
            "status": job.error or ("" if job.is_done else job.text),
        }

    def _add_curves(self, result: ExplorerResult, sliders: list[Slider]) -> None:
        """Add the curve points that are ready, or the offer to compute a slow attack's curves."""
        state = self.state
        replay = result.replay
        if replay.mode == "poisoning":
            self.data["curves"] = {"note": POISONING_CURVE_NOTE}
            return
        seconds = self.state.estimate_seconds(replay.graph, replay.run.spec)
        task: Task[Any] = Task(
            ("explorer curves", replay.token),
            partial(iter_response_curves, replay, result.learned_mu, sliders),
            owner_id=resolve_task_owner(self.session.sidebar.graph, replay.run.spec),
            priority=CURVE_PRIORITY,
        )
        if state.are_curves_requested:
            state.are_curves_requested = False
            state.confirmed_keys.add(task.key)
        if seconds > MAX_AUTOMATIC_CURVE_SECONDS and task.key not in state.confirmed_keys:
            self.data["curves"] = {"estimate": format_duration(seconds * count_curve_runs(sliders))}
            return
        job = self.tracker.request_task(task)
        if job.error:
            self.data["curves"] = {"error": job.error}
        elif job.result:
            metric = get_selected_metric()
            points: dict[str, dict[float, list[float]]] = {slider.name: {} for slider in sliders}
            for (name, value, _), drops in job.result.drops.items():
                points[name].setdefault(value, []).append(round(100 * drops[metric], 3))
            self.data["curves"] = {
                "points": {name: sorted(by_value.items()) for name, by_value in points.items()},
                "breakpoints": job.result.breakpoints,
                "numSeeds": NUM_CURVE_SEEDS,
                "fraction": len(job.result.drops) / max(job.result.num_runs, 1),
            }
