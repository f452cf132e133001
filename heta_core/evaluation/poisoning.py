"""Retraining of victim models on an attacked graph, for the poisoning mode.

A victim cannot tell the attacked graph from a clean one, so it runs its whole training procedure on
it: input scaling, node embeddings, model selection and defences. It never reads the clean graph.
"""

from collections.abc import Generator, Iterable, Sequence

from heta_core.attacks.modes import AttackMode, validate_attack_mode
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.models.batch_training import iter_trained_models
from heta_core.models.registry import (
    MODELS,
    get_model_key,
    get_model_label,
    is_pretrained_model,
    normalize_model_name,
)
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.progress import Progress, ignore_progress


def validate_victims_for_mode(victims: Iterable[str | TrainedModel], mode: AttackMode) -> None:
    """Check that every victim can be scored in a mode, before any of them is trained.

    Args:
        victims: Model names or trained models.
        mode: "evasion", which accepts every victim, or "poisoning".

    Raises:
        SettingError: If `mode` is unknown. Under poisoning, if a victim is a module from `victim`,
            or its name has since been registered for another model.
    """
    validate_attack_mode(mode)
    if mode == "evasion":
        return
    for victim in victims:
        name = normalize_model_name(victim) if isinstance(victim, str) else victim.spec.model
        key = get_model_key(name)
        if is_pretrained_model(name):
            raise SettingError(
                f"{get_model_label(name)} is a trained module from heta.victim, so "
                "mode='poisoning' cannot retrain it. Pass a function that builds the module to "
                "heta.register_model, or use mode='evasion'."
            )
        if isinstance(victim, TrainedModel) and not _matches_registered_model(victim):
            raise SettingError(
                f"The name {key!r} was registered for another model after {victim} was trained, so "
                "mode='poisoning' cannot retrain it. Train it again, or pass its name."
            )


def _matches_registered_model(model: TrainedModel) -> bool:
    """Return whether the model's name still refers to the architecture that it was trained from."""
    base_model = model.undefended_model or model
    return base_model.version == MODELS[get_model_key(model.spec.model)].version


def get_attacked_models(
    run: Run,
    clean_models: Sequence[TrainedModel],
    mode: AttackMode,
    progress: Progress = ignore_progress,
) -> list[TrainedModel]:
    """Return the victim models that predict on the attacked graph, retraining them if needed.

    Args:
        run: The attack's result.
        clean_models: The victims as trained on the clean graph.
        mode: "evasion" or "poisoning".
        progress: Called with the completed fraction and a status text.

    Returns:
        Under evasion, `clean_models`. Under poisoning, each of them trained from scratch on
        `run.attacked` with the same name and seed, or loaded from the cache.

    Raises:
        SettingError: As for `validate_victims_for_mode`.
        HetaError: If training diverges.
    """
    validate_victims_for_mode(clean_models, mode)
    if mode == "evasion":
        return list(clean_models)
    poisoned_models = dict(iter_poisoned_models(run, clean_models, progress))
    return [poisoned_models[model.spec] for model in clean_models]


def iter_poisoned_models(
    run: Run, clean_models: Sequence[TrainedModel], progress: Progress
) -> Generator[tuple[ModelSpec, TrainedModel]]:
    """Retrain the victims on the attacked graph, and yield each when it is ready.

    Args:
        run: The attack's result.
        clean_models: At least one victim. They must pass `validate_victims_for_mode`.
        progress: Called with the completed fraction and a status text.

    Returns:
        Each victim's spec with its poisoned model, on the first victim's device.
    """
    return iter_trained_models(
        run.attacked,
        [model.spec for model in clean_models],
        clean_models[0].device,
        lambda fraction, text: progress(fraction, f"Poisoned graph: {text}"),
    )
