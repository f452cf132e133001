"""Test F1 of victim models before and after an attack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from heta_core.attacks.modes import AttackMode
from heta_core.attacks.run import Run
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.evaluation.chance import compare_with_majority_baseline, emit_check_warnings
from heta_core.evaluation.limitations import list_run_limitations, list_score_warnings
from heta_core.evaluation.poisoning import get_attacked_models
from heta_core.evaluation.victims import Victims, train_run_victims
from heta_core.graph import Graph
from heta_core.models.trained_model import TrainedModel, compute_test_scores, predict_probabilities
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, ignore_progress, scale_progress

METRICS = ("micro_f1", "macro_f1")


def evaluate(
    run: Run,
    victims: Victims | None = None,
    *,
    mode: AttackMode = "evasion",
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victim models' test F1 before and after an attack.

    Args:
        run: The attack's result.
        victims: Model names or trained models. Default: those of the attack's paper.
        mode: "evasion" scores the victims of the clean graph on the attacked graph. "poisoning"
            first retrains each one from scratch on the attacked graph, with its settings, defences
            and seed.
        seed: Seeds the training of the victims that are given by name.
        device: The device for training and prediction.
        progress: Called with the completed fraction and a status text.

    Returns:
        A row per victim: its clean and attacked F1 in 0..1, its comparison with the majority-class
        baseline, `mode` and the threat model. `white_box` marks a victim whose clean weights the
        attacker accessed. A targeted run also has the number of `targets`, and of those that meet
        the attack's success criterion.

    Raises:
        SettingError: If `mode` is unknown, a victim does not fit the run's graph, or poisoning is
            requested for a trained module from `victim`.

    Warns:
        ChanceWarning: A victim is at chance on the clean graph, or predicts one class.
    """
    table = score_run(run, victims, mode=mode, seed=seed, device=device, progress=progress)
    emit_check_warnings(list_score_warnings(table))
    return table


def score_run(
    run: Run,
    victims: Victims | None = None,
    *,
    mode: AttackMode = "evasion",
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Compute the victims' clean and attacked test F1, without issuing a `ChanceWarning`.

    Args:
        run, victims, mode, seed, device, progress: As for `evaluate`.

    Returns:
        A row per victim with its clean and attacked F1, in the columns that `evaluate` returns.
    """
    midpoint = 0.95 if mode == "evasion" else 0.45
    models = train_run_victims(
        run, victims, seed, device, scale_progress(progress, 0, midpoint), mode
    )
    attacked_models = get_attacked_models(
        run, models, mode, scale_progress(progress, midpoint, 0.95)
    )
    return score_models(run, models, attacked_models, scale_progress(progress, 0.95, 1), mode)


def score_models(
    run: Run,
    clean_models: Sequence[TrainedModel],
    attacked_models: Sequence[TrainedModel],
    progress: Progress = ignore_progress,
    mode: AttackMode = "evasion",
) -> pd.DataFrame:
    """Compute each victim's test F1 with one model on the clean graph and one on the attacked.

    Args:
        run: The attack's result.
        clean_models: The victims as trained on the clean graph. The majority-class comparison,
            `white_box` and `victim_seed` refer to them.
        attacked_models: The same victims, in the same order, as they predict on the attacked graph.
            Under evasion they are `clean_models`; under poisoning they are trained on that graph.
        progress: Called before each model's forward pass on the attacked graph.
        mode: The mode that `attacked_models` were selected for, which the rows record.

    Returns:
        A row per victim with its clean and attacked F1, in the columns that `evaluate` returns.

    Raises:
        ValueError: If the two sequences do not name the same victims in the same order.
    """
    clean_names = [model.spec.model for model in clean_models]
    attacked_names = [model.spec.model for model in attacked_models]
    if clean_names != attacked_names:
        raise ValueError(
            f"clean_models are {clean_names}, but attacked_models are {attacked_names}."
        )
    clean = predict_probabilities(clean_models, run.graph)
    attacked = predict_probabilities(attacked_models, run.attacked, progress)
    scores_by_stage = {
        stage: [compute_test_scores(run.graph, probabilities) for probabilities in outputs]
        for stage, outputs in (("clean", clean), ("attacked", attacked))
    }
    columns: dict[str, Any] = {"victim": clean_names}
    for metric in METRICS:
        for stage, stage_scores in scores_by_stage.items():
            columns[f"{stage}_{metric}"] = [getattr(scores, metric) for scores in stage_scores]
    clean_predictions = np.argmax(clean, 2)
    if isinstance(run.spec, TargetedAttackMixin) and run.spec.targets:
        for stage, outputs in (("clean", clean), ("attacked", attacked)):
            columns[f"{stage}_targets_fallen"] = _count_successful_targets(
                run.spec, run.graph, clean_predictions, np.argmax(outputs, 2)
            )
        columns["targets"] = len(run.spec.get_target_nodes(run.graph))
    for flag in list_run_limitations(run):
        columns["limitation"] = flag.message
    checks = [compare_with_majority_baseline(classes, run.graph) for classes in clean_predictions]
    columns |= {name: [check[name] for check in checks] for name in checks[0]}
    columns |= {
        "white_box": [model.weights_digest in run.accessed_model_digests for model in clean_models],
        "victim_seed": [model.spec.seed for model in clean_models],
        "graph": run.graph.title,
        "attack": run.spec.method,
        "rate": run.spec.rate,
        "mode": mode,
    }
    return pd.DataFrame(columns | run.threat.result_columns)


def _count_successful_targets(
    spec: TargetedAttackMixin, clean: Graph, clean_predictions: np.ndarray, predictions: np.ndarray
) -> list[int]:
    """Count, per model, the attacked nodes whose `predictions` meet the success criterion.

    For an unlabeled target, the model's clean prediction serves as the label.
    """
    nodes = spec.get_target_nodes(clean)
    target_class = spec.get_target_class(clean)
    if target_class is not None:
        return (predictions[:, nodes] == target_class).sum(1).tolist()
    labels = np.where(clean.labels[nodes] >= 0, clean.labels[nodes], clean_predictions[:, nodes])
    return (predictions[:, nodes] != labels).sum(1).tolist()
