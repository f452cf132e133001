"""Test F1 of victim models after each step of an attack."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from heta_core.attacks.run import Run
from heta_core.evaluation.chance import (
    emit_check_warnings,
    list_chance_level_warnings,
    make_chance_table,
)
from heta_core.evaluation.victims import Victims, train_run_victims
from heta_core.graph import Graph
from heta_core.models.trained_model import compute_test_scores, predict_probabilities
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress

MAX_POINTS = 21


def select_evenly_spaced_steps(last_step: int, max_count: int) -> list[int]:
    """Select evenly spaced attack step indices, including 0 and the last step.

    Args:
        last_step: The index of the last step.
        max_count: Maximum number of steps to return.

    Returns:
        Distinct steps in ascending order.
    """
    return np.unique(np.linspace(0, last_step, max_count).round().astype(int)).tolist()


def score_steps(
    graph: Graph,
    victims: Sequence[str],
    steps: Sequence[int],
    predict_at_step: Callable[[int], Iterable[np.ndarray]],
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victim models' test F1 at several steps of an attack.

    Args:
        graph: The clean graph.
        victims: The victims' model names.
        steps: Steps in ascending order, ending with the attack's last.
        predict_at_step: Returns each victim's class probabilities on the graph after a step.
        progress: Called with the completed fraction and a status text.

    Returns:
        A row per step and victim: `victim`, `micro_f1`, `macro_f1` and `step`.
    """
    rows = []
    for step, sub_progress in iter_with_progress(steps, progress):
        sub_progress(0, f"Scoring step {step} of {steps[-1]}")
        for victim, probabilities in zip(victims, predict_at_step(step), strict=True):
            scores = compute_test_scores(graph, probabilities)
            rows.append({"victim": victim, **scores._asdict(), "step": step})
    return pd.DataFrame(rows)


def step_curve(
    run: Run,
    victims: Victims | None = None,
    *,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victim models' test F1 after each attack step, or at 21 evenly spaced steps.

    The mode is always evasion, since poisoning would need a training per step and victim.

    Args:
        run: The attack's result.
        victims: Model names or trained models. Default: those of the attack's paper.
        seed: Seeds the training of the victims that are given by name.
        device: The device for training and prediction.
        progress: Called with the completed fraction and a status text.

    Returns:
        A row per victim and step, from 0 (clean), with the F1 in 0..1 and the budget spent.

    Warns:
        ChanceWarning: A victim is at chance on the clean graph, or predicts one class.
    """
    models = train_run_victims(run, victims, seed, device, scale_progress(progress, 0, 0.1))
    table = score_steps(
        run.graph,
        [model.spec.model for model in models],
        select_evenly_spaced_steps(run.perturbation.num_steps, MAX_POINTS),
        lambda step: predict_probabilities(models, run.after(step)),
        scale_progress(progress, 0.1, 1),
    )
    used_budgets = [
        run.threat.count_used_budget(run.perturbation.truncate_to_step(step))
        for step in table["step"]
    ]
    emit_check_warnings(list_chance_level_warnings(make_chance_table(models, run.graph)))
    return table.join(pd.DataFrame(used_budgets)).assign(mode="evasion", labels=run.threat.labels)
