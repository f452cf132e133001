"""Cache warm-up: precomputes the lessons and the results that the pages show by default."""

from collections.abc import Callable
from functools import partial

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.lessons.base import Lesson
from heta_core.lessons.registry import LESSONS
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, iter_with_progress, scale_progress
from heta_core.reports.graph_views import AttentionView, RelationsView
from heta_core.reports.run_views import ScoresView
from heta_core.reports.study_views import StudyView
from heta_core.studies.attack_comparison import AttackComparison
from heta_core.studies.transfer import Transfer

DEFAULT_PAGE_REPEATS = 3


def list_warmup_tasks(
    graph: Graph, device: DeviceChoice, include_studies: bool
) -> dict[str, Callable[[Progress], object]]:
    """List the tasks that cache the lessons and the results that the pages show by default.

    Args:
        graph: The clean graph.
        device: The compute device. `None` selects one automatically.
        include_studies: Whether to include the slow transfer and attack comparison studies.

    Returns:
        Task by title. Each task takes a progress callback.
    """

    def compute_lesson(lesson: Lesson, progress: Progress) -> None:
        list(lesson.iter_results(graph, device, progress))

    def evaluate_attack(attack: Attack, progress: Progress) -> None:
        run = run_attack(graph, attack, device, scale_progress(progress, 0, 0.3))
        replay = Replay.from_run(run, device=device, progress=scale_progress(progress, 0.3, 0.5))
        ScoresView().render_report(replay, scale_progress(progress, 0.5, 0.55))
        replay.compute_step_scores(scale_progress(progress, 0.55, 0.9))
        for compared_replay, sub_progress in iter_with_progress(
            replay.replay_unguided_and_guided_attacks(), scale_progress(progress, 0.9, 1)
        ):
            ScoresView().render_report(compared_replay, sub_progress)

    tasks: dict[str, Callable[[Progress], object]] = {
        "Relations": partial(RelationsView().build_report, graph, device),
        "Edge attention": partial(AttentionView().build_report, graph, device),
        **{attack.label: partial(evaluate_attack, attack) for attack in (Heta(), EaFgsm())},
        **{
            f"Lesson: {lesson.title}": partial(compute_lesson, lesson)
            for lesson in LESSONS.values()
        },
    }
    if include_studies:
        for title, study in {
            "Transfer matrix": Transfer(),
            "Injection comparison": AttackComparison(repeats=DEFAULT_PAGE_REPEATS),
        }.items():
            tasks[title] = partial(StudyView(study=study).build_report, graph, device)
    return tasks
