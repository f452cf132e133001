"""Comparison of an attack with a random baseline that has the same threat model."""

import pandas as pd

from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import make_random_baseline
from heta_core.attacks.run import Run, run_attack
from heta_core.evaluation.evaluate import METRICS, score_run
from heta_core.evaluation.victims import Victims
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, ignore_progress, scale_progress


def evaluate_with_random_baseline(
    run: Run,
    victims: Victims | None = None,
    *,
    mode: AttackMode = "evasion",
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victim models' test F1 under an attack and under equally many random edits.

    Args:
        run: The attack's result.
        victims: Model names or trained models. Default: those of the attack's paper.
        mode: "evasion" or "poisoning", for both the attack and the random edits.
        seed: Seeds the training of the victims that are given by name.
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.

    Returns:
        A row per victim with its clean and attacked F1, as from `evaluate`, plus the random
        baseline's `random_micro_f1` and `random_macro_f1`.
    """
    midpoint = 1 if mode == "evasion" else 0.6
    table = score_run(
        run,
        victims,
        mode=mode,
        seed=seed,
        device=device,
        progress=scale_progress(progress, 0, midpoint),
    )
    return add_random_baseline(
        table,
        run,
        victims,
        seed=seed,
        device=device,
        progress=scale_progress(progress, midpoint, 1),
    )


def add_random_baseline(
    table: pd.DataFrame,
    run: Run,
    victims: Victims | None,
    *,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Score the victims under equally many random edits, in the mode of their attacked scores.

    Args:
        table: The result of `score_run` or `score_models` for `run` and `victims`.
        run, victims, seed, device, progress: As for `evaluate_with_random_baseline`.

    Returns:
        A copy of `table` with `random_micro_f1` and `random_macro_f1`.
    """
    baseline_run = run_attack(
        run.graph, make_random_baseline(run.spec), device, scale_progress(progress, 0, 0)
    )
    baseline_table = score_run(
        baseline_run,
        run.spec.victims if victims is None else victims,
        mode=table["mode"].iloc[0],
        seed=seed,
        device=device,
        progress=progress,
    )
    table = table.copy()
    for metric in METRICS:
        column_index = table.columns.get_loc(f"attacked_{metric}")
        table.insert(column_index, f"random_{metric}", baseline_table[f"attacked_{metric}"].array)
    return table
