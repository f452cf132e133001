"""Factories for the background tasks that pages request."""

from functools import partial

import torch

from heta_core.attacks.base import Attack
from heta_core.attacks.memory_estimate import require_attack_memory
from heta_core.attacks.run import run_attack
from heta_core.attacks.saved_runs import open_run
from heta_core.data.load import load_graph
from heta_core.evaluation.poisoning import validate_victims_for_mode
from heta_core.evaluation.victims import train_victims
from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.lessons.base import Lesson, LessonStep
from heta_core.ops.device import resolve_device
from heta_core.presentation.report import Report
from heta_core.progress import Progress, scale_progress
from heta_core.reports.base import RunView, View
from heta_core.reports.subgraph_views import WhatIfResult, WhatIfView
from heta_core.reproduction.results import ReproductionResults
from heta_core.reproduction.runner import ReproductionRunner
from heta_core.studies.base import Study, StudyResult
from heta_ui.state.sidebar_settings import SidebarSettings
from heta_ui.state.task_owner import resolve_task_owner
from heta_ui.state.task_polling import Task
from heta_ui.state.user_identity import get_browser_user_id


def resolve_sidebar_device(sidebar: SidebarSettings) -> torch.device:
    """Resolve the sidebar's device setting, which may be `"auto"`.

    Args:
        sidebar: The sidebar settings.

    Returns:
        The device to compute on.
    """
    return resolve_device(None if sidebar.device == "auto" else sidebar.device)


def make_graph_task(sidebar: SidebarSettings) -> Task[Graph]:
    """Make the task that loads the sidebar's graph.

    Args:
        sidebar: Provides the graph name and the split seed.

    Returns:
        A task whose result is the graph.
    """
    return Task(
        ("load", sidebar.graph, sidebar.split_seed),
        lambda progress: load_graph(
            sidebar.graph, split_seed=sidebar.split_seed, progress=progress
        ),
        owner_id=resolve_task_owner(sidebar.graph),
    )


def _precompute_predictions(replay: Replay, progress: Progress) -> Replay:
    """Cache the victim predictions of the attack result `replay`, and return `replay`."""
    progress(0.95, "Scoring the victims")
    _ = replay.misclassifying_victim_counts
    return replay


def make_attack_task(
    sidebar: SidebarSettings, graph: Graph, spec: Attack, slot: str
) -> Task[Replay]:
    """Make the task that trains the victims, runs an attack and evaluates it.

    Args:
        sidebar: Provides the victims, their seed, the mode and the device.
        graph: The clean graph.
        spec: The attack.
        slot: One of `ATTACK_SLOTS`, used as the first element of the task key. A tab subscribes to
            one attack per slot and graph.

    Returns:
        A task that returns a `Replay`: the attack result with the victims' predictions.
    """

    def run_and_evaluate_attack(progress: Progress) -> Replay:
        spec.resolve_settings(graph)
        victim_names = sidebar.get_victims_or_default(spec.victims)
        device = resolve_sidebar_device(sidebar)
        mode = sidebar.get_attack_mode(spec)
        validate_victims_for_mode(victim_names, mode)
        require_attack_memory(spec, graph, device, victim_names)
        midpoint = 0.9 if mode == "evasion" else 0.5
        attack_progress = scale_progress(progress, 0, midpoint)
        models = train_victims(
            graph,
            victim_names,
            sidebar.victim_seed,
            device,
            scale_progress(attack_progress, 0, 0.55),
        )
        run = run_attack(graph, spec, device, scale_progress(attack_progress, 0.55, 1))
        replay = Replay.from_run(
            run, models, progress=scale_progress(progress, midpoint, 0.95), mode=mode
        )
        return _precompute_predictions(replay, progress)

    return Task(
        (slot, sidebar, spec.method, spec.model_dump_json()),
        run_and_evaluate_attack,
        owner_id=resolve_task_owner(sidebar.graph, spec),
    )


def make_saved_run_task(sidebar: SidebarSettings, run_id: str) -> Task[Replay]:
    """Make the task that loads a saved attack result and evaluates the victim models on it.

    Args:
        sidebar: Provides the victims, their seed, the mode and the device.
        run_id: The saved run's id.

    Returns:
        A task that returns a `Replay`: the attack result with the victims' predictions.
    """

    def load_and_evaluate_run(progress: Progress) -> Replay:
        run = open_run(run_id)
        training_progress = scale_progress(progress, 0, 0.9)
        victims = sidebar.get_victims_or_default(run.spec.victims)
        replay = Replay.from_run(
            run,
            victims,
            sidebar.victim_seed,
            resolve_sidebar_device(sidebar),
            training_progress,
            sidebar.get_attack_mode(run.spec),
        )
        return _precompute_predictions(replay, progress)

    return Task(("open", sidebar, run_id), load_and_evaluate_run, owner_id=get_browser_user_id())


def make_attention_task(replay: Replay, victim: str) -> Task[ModelEdgeAttention]:
    """Make the task that computes a victim's edge attention, min(∂loss/∂w, 0) · w.

    The gradient is taken with respect to the edge weights w of the clean graph.

    Args:
        replay: Holds the victim models, and caches the attention.
        victim: The victim's name.

    Returns:
        A task whose result is the edge attention.
    """

    def compute_attention(progress: Progress) -> ModelEdgeAttention:
        progress(0, "Computing edge attention")
        return replay.get_edge_attention(victim)

    return Task(("attend", replay.token, victim), compute_attention)


def make_report_task(
    sidebar: SidebarSettings, view: View, subject: Graph | Replay | None
) -> Task[Report]:
    """Make the background task that runs the report builder `view`.

    Args:
        sidebar: Provides the device, and is part of the task key.
        view: The settings that define the figures and tables.
        subject: The graph or attack result (`Replay`) that `view` analyzes, if it needs one.

    Returns:
        A task whose result is the report.
    """
    key = f"view {view.name}", sidebar, view.model_dump_json()
    owner_id = resolve_task_owner(sidebar.graph, view)
    if isinstance(view, RunView) and isinstance(subject, Replay):
        return Task((*key, subject.token), partial(view.render_report, subject), owner_id=owner_id)
    return Task(
        key, partial(view.build_report, subject, resolve_sidebar_device(sidebar)), owner_id=owner_id
    )


def make_what_if_task(view: WhatIfView, replay: Replay) -> Task[WhatIfResult]:
    """Make the task that applies manual edits and recomputes the victims' predictions.

    Args:
        view: The what-if view, which holds the edits.
        replay: The attack result whose graph is edited, with its victim models.

    Returns:
        A task that blocks the page for up to 2 seconds before it shows progress.
    """
    return Task(
        ("trial", replay.token, view.model_dump_json()), lambda _: view.evaluate_edits(replay), 2
    )


def make_study_task(
    sidebar: SidebarSettings, graph: Graph, study: Study, task_type: str
) -> Task[StudyResult]:
    """Make the task that runs `study`, an experiment repeated over seeds.

    Args:
        sidebar: Provides the device, and is part of the task key.
        graph: The graph on which the study runs.
        study: The study.
        task_type: The first element of the task key.

    Returns:
        A task that yields partial results, followed by the complete result.
    """
    return Task(
        (task_type, sidebar, study.name, study.model_dump_json()),
        lambda progress: study.iter_results(graph, resolve_sidebar_device(sidebar), progress),
        owner_id=resolve_task_owner(sidebar.graph, study),
    )


def make_reproduction_task(
    sidebar: SidebarSettings, plan: ReproductionRunner, task_type: str
) -> Task[ReproductionResults]:
    """Make the background task that reproduces the experiments of a published paper.

    Args:
        sidebar: Provides the device.
        plan: The experiments and seeds to run.
        task_type: The first element of the task key.

    Returns:
        A task whose result holds the measured tables.
    """
    return Task(
        (task_type, sidebar.device, plan),
        lambda progress: plan.run_experiments(resolve_sidebar_device(sidebar), progress),
    )


def make_lesson_task(
    sidebar: SidebarSettings, graph: Graph, lesson: Lesson
) -> Task[list[LessonStep]]:
    """Make the background task that computes the questions and figures of a tutorial lesson.

    Args:
        sidebar: Provides the graph name and the device.
        graph: The graph that the lesson uses.
        lesson: The lesson.

    Returns:
        A task that yields the list of steps computed so far.
    """
    return Task(
        ("lesson", sidebar.graph, graph.digest, sidebar.device, lesson.name),
        lambda progress: lesson.iter_results(graph, resolve_sidebar_device(sidebar), progress),
        owner_id=resolve_task_owner(sidebar.graph),
    )
