"""Training of victim models (the models under attack), and computation of their test F1."""

from collections.abc import Sequence
from typing import cast

import pandas as pd

from heta_core.attacks.modes import AttackMode
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.evaluation.poisoning import validate_victims_for_mode
from heta_core.graph import Graph
from heta_core.models.batch_training import iter_trained_models
from heta_core.models.model_training import validate_models_for_graph
from heta_core.models.registry import MODELS, VICTIMS, get_model_key, normalize_model_name
from heta_core.models.trained_model import (
    ModelSpec,
    TrainedModel,
    compute_test_scores,
    predict_probabilities,
)
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.progress import Progress, ignore_progress

Victims = Sequence[str | TrainedModel] | str | TrainedModel


def _list_victims(victims: Victims) -> list[str | TrainedModel]:
    return [victims] if isinstance(victims, str | TrainedModel) else list(victims)


def train_victims(
    graph: Graph,
    victims: Victims = VICTIMS,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
) -> list[TrainedModel]:
    """Train the victim models specified by name, and validate those that are already trained.

    Args:
        graph: The clean graph.
        victims: Model names, or models trained on `graph`.
        seed: Seeds the training of the victims that are given by name.
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.

    Returns:
        The trained models, in the order of `victims`.

    Raises:
        SettingError: If `victims` is empty, a model is infeasible on `graph`, or a model was
            trained on another graph or split.
    """
    victim_list = _list_victims(victims)
    if not victim_list:
        raise SettingError("Name at least one victim.")
    validate_models_for_graph(graph, [victim for victim in victim_list if isinstance(victim, str)])
    graph_digest = graph.copy_without_test_labels().digest
    for victim in victim_list:
        if not isinstance(victim, str) and victim.graph.digest != graph_digest:
            raise SettingError(f"{victim} was trained on another graph or split than {graph}.")
    specs = {
        victim: ModelSpec(model=normalize_model_name(victim), seed=seed)
        for victim in victim_list
        if isinstance(victim, str)
    }
    if not specs:
        return cast(list[TrainedModel], victim_list)
    models = dict(
        iter_trained_models(graph, list(specs.values()), resolve_device(device), progress)
    )
    return [models[specs[victim]] if isinstance(victim, str) else victim for victim in victim_list]


def train_run_victims(
    run: Run,
    victims: Victims | None,
    seed: int,
    device: DeviceChoice,
    progress: Progress,
    mode: AttackMode = "evasion",
) -> list[TrainedModel]:
    """Train the victim models for an attack's result, on its clean graph.

    Args:
        run: The attack's result.
        victims: Model names or trained models. Default: those of the attack's paper.
        seed: Seeds the training of the victims that are given by name.
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.
        mode: The mode that the victims must support, which is checked before training.

    Returns:
        The trained models, in the order of `victims`.

    Raises:
        SettingError: As for `train_victims` and `validate_victims_for_mode`.
    """
    selected = _list_victims(run.spec.victims if victims is None else victims)
    validate_victims_for_mode(selected, mode)
    return train_victims(run.graph, selected, seed, device, progress)


def is_edge_independent(model: TrainedModel) -> bool:
    """Check whether a model ignores the graph's edges, so that attacks should not affect it.

    Args:
        model: A trained victim, with any defences.

    Returns:
        Whether it is a user's model whose behavior check found that it ignores the edges.
    """
    return MODELS[get_model_key(model.spec.model)].ignores_edges


def make_score_table(models: Sequence[TrainedModel], graph: Graph) -> pd.DataFrame:
    """Tabulate each model's micro-F1 and macro-F1 on the test nodes of a graph.

    Args:
        models: The trained models.
        graph: The clean graph or a perturbed copy.

    Returns:
        A row per model: `victim`, `micro_f1` and `macro_f1`.
    """
    table = pd.DataFrame(
        [compute_test_scores(graph, output) for output in predict_probabilities(models, graph)]
    )
    table.insert(0, "victim", [model.spec.model for model in models])
    return table
