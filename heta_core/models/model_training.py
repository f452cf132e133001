"""Model training (`train`) with hyperparameter selection and a disk cache of the weights."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.base import HeteroGNN
from heta_core.models.custom_loop import run_user_training_loop
from heta_core.models.custom_training import load_registered_network, seed_global_generators
from heta_core.models.defence import DEFENCES, get_defence_key
from heta_core.models.inductive import InductiveNetwork, remove_test_nodes
from heta_core.models.layers import (
    convert_state_dict_to_arrays,
    load_state_dict_arrays,
    make_torch_generator,
)
from heta_core.models.memory_estimate import require_model_memory
from heta_core.models.model_settings import (
    ARCHITECTURE_SETTINGS,
    TRAINING_SETTINGS,
    parse_model_settings,
)
from heta_core.models.registry import (
    MODELS,
    configure_model,
    get_model_key,
    get_model_label,
    get_option_label,
    normalize_model_name,
    strip_defences,
)
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.models.training import LossFunction, fit_network
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.ops.tensors import GraphTensors
from heta_core.progress import Progress, ignore_progress, iter_with_progress, scale_progress
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry
from heta_core.store.scope import report_user_code

_FEASIBLE_GRAPH_MODEL_PAIRS: set[tuple[str, str]] = set()

TRAINING_HOOK: ContextVar[Callable[[], None]] = ContextVar("training", default=lambda: None)
"""Called before a model is trained, at any depth, and not if it is loaded from a cache."""


def train(
    graph: Graph,
    model: str,
    *,
    seed: int = 0,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> TrainedModel:
    """Train a model with early stopping, or load it from the cache.

    Args:
        graph: The training graph. Its test labels are not read.
        model: A model's name, with any settings and defences, such as "rgcn" or
            "rgcn:num_layers=3+purify".
        seed: The seed of the initial parameters and of dropout.
        device: The device to train on. Default: chosen automatically.
        progress: A callback that receives the completed fraction and a message.
        **settings: Fields of `ModelSettings`, which replace those in `model`: `num_layers`,
            `hidden_channels`, `num_heads`, `dropout`, `learning_rate`, `weight_decay`,
            `max_epochs`, `early_stopping_epochs` and `protocol`. Also a defence's settings, such as
            `graph_fraction` of "+gate".

    Returns:
        The trained, frozen model.

    Raises:
        SettingError: If `model` is unknown or cannot be trained on `graph`, or a setting is
            invalid for it.
        HetaError: If training diverges.
    """
    spec = ModelSpec(model=configure_model(model, **settings), seed=seed)
    torch_device = resolve_device(device)
    graph = require_graph(graph).copy_without_test_labels()
    if parse_model_settings(spec.model).protocol == "inductive":
        return _train_inductive_model(graph, spec, torch_device, progress)
    if "+" in spec.model:
        outermost_defence = DEFENCES[get_defence_key(spec.model.rpartition("+")[2])]
        return outermost_defence.train_model(graph, spec, torch_device, progress)
    model_entry = MODELS[get_model_key(spec.model)]
    if not isinstance(model_entry.implementation, TrainedModel):
        return load_or_train_model(graph, spec, torch_device, progress)
    validate_models_for_graph(graph, [spec.model])
    report_user_code()
    if model_entry.implementation.device == torch_device:
        return model_entry.implementation
    return replace(
        model_entry.implementation,
        network=deepcopy(model_entry.implementation.network).to(torch_device),
        device=torch_device,
    )


def _train_inductive_model(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Train a model and its defences without the test nodes, and wrap it for the whole graph."""
    model = train(
        remove_test_nodes(graph),
        spec.model,
        seed=spec.seed,
        device=device,
        progress=progress,
        protocol="transductive",
    )
    network = InductiveNetwork(graph, model.network).to(device)
    return replace(
        model,
        spec=spec,
        network=network,
        graph=graph,
        undefended_model=model.undefended_model or model,
    )


def require_trainable_model(name: str) -> None:
    """Check that a model can be trained, as adversarial training requires.

    Args:
        name: The model's name, without defences.

    Raises:
        SettingError: If it is a pretrained model from `victim`, or has its own training loop.
    """
    if MODELS[get_model_key(name)].fit:
        raise SettingError(
            f"{get_model_label(name)} has its own training loop, so it cannot have a defence that "
            "changes training, such as adversarial. Add the defence to its fit function."
        )
    if isinstance(MODELS[get_model_key(name)].implementation, TrainedModel):
        raise SettingError(
            f"{get_model_label(name)} is trained already, so it cannot have adversarial training. "
            "For that, pass a function that builds the module to register_model."
        )


def validate_models_for_graph(graph: Graph, names: Iterable[str]) -> None:
    """Check that every model can be used on a graph, before any of them is trained.

    Args:
        graph: The training graph.
        names: Model names, with any defences.

    Raises:
        SettingError: If a name is unknown, `graph` is too large for an architecture, or a
            pretrained model has adversarial training or belongs to another graph or split.
    """
    for name in names:
        base_name, *defences = normalize_model_name(name).split("+")
        model_entry = MODELS[get_model_key(base_name)]
        if any(DEFENCES[get_defence_key(defence)].changes_training for defence in defences):
            require_trainable_model(base_name)
        if isinstance(model_entry.implementation, TrainedModel):
            if model_entry.implementation.graph.digest != graph.copy_without_test_labels().digest:
                raise SettingError(
                    f"{model_entry.label} was trained on another graph or split than {graph}."
                )
        elif (
            not model_entry.version
            and (graph.digest, model_entry.label) not in _FEASIBLE_GRAPH_MODEL_PAIRS
        ):
            model_entry.load_implementation().check_graph_size(graph)
            _FEASIBLE_GRAPH_MODEL_PAIRS.add((graph.digest, model_entry.label))


def load_or_train_model(
    graph: Graph,
    spec: ModelSpec,
    device: torch.device,
    progress: Progress,
    make_adversarial_graphs: Callable[[Progress], Sequence[Graph]] = lambda progress: (),
    compute_loss: LossFunction | None = None,
) -> TrainedModel:
    """Load a model's weights from the cache, or train it and cache them.

    Args:
        graph: The training graph, without test labels.
        spec: The model's name and seed.
        device: The device to compute on.
        progress: The progress callback.
        make_adversarial_graphs: Returns perturbed copies of `graph` for adversarial training. It is
            called only on a cache miss.
        compute_loss: A user's training loss. It must call `report_user_code`.

    Returns:
        The trained, frozen model.

    Raises:
        SettingError: If the model is pretrained, or cannot be trained on `graph`.
        HetaError: If training diverges.
    """
    base_spec = spec.replace_settings(model=strip_defences(spec.model))
    model_entry = MODELS[get_model_key(base_spec.model)]
    if spec != base_spec:
        require_trainable_model(base_spec.model)

    def train_variants() -> Entry:
        TRAINING_HOOK.get()()
        if model_entry.fit:
            progress(0, f"Training {model_entry.label}")
            return run_user_training_loop(graph, base_spec.model, spec.seed, device)
        validate_models_for_graph(graph, [base_spec.model])
        return _fit_best_variant(
            [graph, *make_adversarial_graphs(scale_progress(progress, 0, 0))],
            base_spec,
            device,
            progress,
            compute_loss,
        )

    network: HeteroGNN
    if model_entry.version:
        network, entry, fingerprint = load_registered_network(
            graph, spec.model, spec.seed, device, train_variants
        )
    else:
        key = [graph.digest, spec.model_dump()]
        fingerprint = ""
        entry = load_or_compute(
            "models",
            key,
            train_variants,
            progress,
            device=device,
            check_memory=lambda: require_model_memory(graph, base_spec.model, device),
        )
        network = build_network(graph, spec.model, torch.Generator(), **entry.meta["variant"])
        load_state_dict_arrays(network, entry.arrays)
    frozen_network = network.requires_grad_(False).eval().to(device, torch.float32)
    model = TrainedModel(
        spec,
        frozen_network,
        graph,
        device,
        entry.meta["epoch"],
        entry.meta["val_macro_f1"],
        model_entry.version,
    )
    return replace(model, digest_aliases={model.digest: fingerprint}) if fingerprint else model


def build_network(graph: Graph, name: str, generator: torch.Generator, **variant: Any) -> HeteroGNN:
    """Build an untrained network with the settings in its name.

    Args:
        graph: The training graph.
        name: A canonical model name. Its defences are ignored.
        generator: The random generator for the initial parameters.
        **variant: An item of the class's `list_hyperparameter_variants`.

    Returns:
        The network, on the CPU.
    """
    settings = parse_model_settings(name)
    network: HeteroGNN = MODELS[get_model_key(name)].load_implementation()(
        graph, generator, **variant, **settings.select_values(ARCHITECTURE_SETTINGS)
    )
    network.training_config = replace(
        network.training_config, **settings.select_values(TRAINING_SETTINGS)
    )
    return network


@torch.inference_mode(False)
def _fit_best_variant(
    graphs: Sequence[Graph],
    spec: ModelSpec,
    device: torch.device,
    progress: Progress,
    compute_loss: LossFunction | None,
) -> Entry:
    """Train each hyperparameter variant, and return the best on validation as a cache entry."""
    # The random streams depend on the key alone, so a setting at its default changes no number.
    key = get_model_key(spec.model)
    label = get_option_label(spec.model)
    network_class = MODELS[key].load_implementation()
    graph = graphs[0]
    tensors = [GraphTensors.from_graph(training_graph, device) for training_graph in graphs]
    results = []
    is_user_model = bool(MODELS[key].version)
    for variant, sub_progress in iter_with_progress(
        network_class.list_hyperparameter_variants(graph),
        lambda fraction, text: progress(fraction, f"Training {label}: {text}"),
    ):
        dropout_generator = make_torch_generator(f"{key} dropout", spec.seed, device)
        with seed_global_generators(key, spec.seed, device) if is_user_model else nullcontext():
            network = build_network(
                graph, spec.model, make_torch_generator(f"{key} weights", spec.seed), **variant
            )
            checkpoint = fit_network(
                network.to(device, torch.float32),
                graph,
                tensors,
                dropout_generator,
                sub_progress,
                compute_loss,
            )
        results.append((checkpoint, variant))
    checkpoint, variant = max(results, key=lambda result: result[0].selection_key)
    meta = {"variant": variant, "epoch": checkpoint.epoch, "val_macro_f1": checkpoint.val_macro_f1}
    return Entry(meta, convert_state_dict_to_arrays(checkpoint.state_dict))
