"""The background computations that complete the Explorer's views, in order of priority."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.evaluation.detection import compute_overall_auc, detection
from heta_core.evaluation.random_baseline import add_random_baseline
from heta_core.progress import Progress
from heta_core.studies.relation_drop import compute_relation_ablation_scores
from heta_ui.explorer.encoding import encode_attention, encode_relation_drops
from heta_ui.explorer.results import ExplorerResult
from heta_ui.state.sidebar_settings import SidebarSettings
from heta_ui.state.task_owner import resolve_task_owner
from heta_ui.state.task_polling import Task

# The background results, by name, in the order in which they are computed.
GRAPH_DETAIL_NAMES = ("relationDrops", "cleanAttention")
RUN_DETAIL_NAMES = ("baseline", "attackedAttention", "detection")
DETAIL_NAMES = GRAPH_DETAIL_NAMES + RUN_DETAIL_NAMES


def _iter_baseline_scores(result: ExplorerResult, progress: Progress) -> Iterator[pd.DataFrame]:
    """Yield the scores with the random baseline's columns. Poisoning fills one row at a time."""
    replay = result.replay
    models = list(replay.models.values())
    batch_size = 1 if replay.mode == "poisoning" else len(models)
    tables = []
    for start in range(0, len(models), batch_size):
        batch = slice(start, start + batch_size)
        tables.append(
            add_random_baseline(
                result.scores[batch],
                replay.run,
                models[batch],
                device=replay.device,
                progress=progress,
            )
        )
        yield pd.concat([*tables, result.scores[batch.stop :]])


def make_detail_tasks(sidebar: SidebarSettings, result: ExplorerResult) -> dict[str, Task[Any]]:
    """Make the background tasks that complete the views of a result.

    Args:
        sidebar: The settings under which `result` was computed.
        result: The displayed result.

    Returns:
        A task per name in `DETAIL_NAMES`. Those of the clean graph are the same for every attack.
    """
    replay = result.replay
    run = replay.run
    models = list(replay.models.values())
    device = replay.device

    def compute_relation_drops(progress: Progress) -> dict[str, Any]:
        table = compute_relation_ablation_scores(run.graph, models, progress=progress)
        mu = load_learned_mu(Heta(), run.graph, str(device), progress)
        return {"drops": encode_relation_drops(table), "learnedMu": mu}

    def compute_detection_auc(progress: Progress) -> dict[str, float | None]:
        progress(0, "Running the detectors")
        aucs = compute_overall_auc(detection(run, device=device))
        return {"auc": float(aucs.max()) if aucs.notna().any() else None}

    graph_key = sidebar.replace_settings(mode=None), tuple(replay.models)
    run_key = (replay.token,)
    functions: dict[str, tuple[tuple[Any, ...], Callable[[Progress], Any]]] = {
        "relationDrops": (graph_key, compute_relation_drops),
        "cleanAttention": (graph_key, partial(encode_attention, replay, False)),
        "baseline": (run_key, partial(_iter_baseline_scores, result)),
        "attackedAttention": (run_key, partial(encode_attention, replay, True)),
        "detection": (run_key, compute_detection_auc),
    }
    owner_id = resolve_task_owner(sidebar.graph, run.spec)
    # Under poisoning the baseline retrains every victim, so it comes last.
    names = sorted(DETAIL_NAMES, key=lambda name: (name, replay.mode) == ("baseline", "poisoning"))
    return {
        name: Task(
            (f"explorer {name}", *functions[name][0]),
            functions[name][1],
            owner_id=owner_id,
            priority=priority,
        )
        for priority, name in enumerate(names, 1)
    }
