"""The Explorer's poisoning mode, which retrains the victims of an evasion result."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from heta_core.evaluation.evaluate import METRICS, score_models
from heta_core.evaluation.poisoning import iter_poisoned_models, validate_victims_for_mode
from heta_core.explain.replay import Replay
from heta_core.progress import Progress
from heta_ui.explorer.encoding import encode_overview
from heta_ui.explorer.results import ExplorerResult, ExplorerUpdate, merge_partial_scores
from heta_ui.state.task_polling import Task


def iter_poisoning_updates(result: ExplorerResult, progress: Progress) -> Iterator[ExplorerUpdate]:
    """Retrain each victim on the attacked graph, and score it.

    Args:
        result: The attack's result under evasion.
        progress: Called with the completed fraction and a status text.

    Yields:
        The partial scores while a victim is not ready, and then the result under poisoning.

    Raises:
        SettingError: If a victim cannot be retrained.
    """
    run = result.replay.run
    models = result.replay.models
    validate_victims_for_mode(models.values(), "poisoning")
    pending_rows = result.scores.assign(**{f"attacked_{metric}": np.nan for metric in METRICS})
    poisoned_models = {}
    rows: dict[str, pd.DataFrame] = {}
    progress(0, "Retraining the victims")
    yield pending_rows
    with closing(iter_poisoned_models(run, list(models.values()), progress)) as outputs:
        for spec, model in outputs:
            poisoned_models[spec.model] = model
            rows[spec.model] = score_models(run, [models[spec.model]], [model], mode="poisoning")
            if len(rows) < len(models):
                yield merge_partial_scores(pending_rows, rows)
    replay = Replay(run, models, {name: poisoned_models[name] for name in models})
    scores = merge_partial_scores(pending_rows, rows)
    yield replace(result, replay=replay, scores=scores, overview=encode_overview(replay))


def make_retraining_task(result: ExplorerResult, owner_id: str | None) -> Task[ExplorerUpdate]:
    """Make the foreground task that converts an evasion result to poisoning.

    Args:
        result: The attack's result under evasion.
        owner_id: The owner of the task that computed it.

    Returns:
        The task.
    """
    return Task(
        ("explorer retraining", result.replay.token),
        partial(iter_poisoning_updates, result),
        owner_id=owner_id,
    )
