"""Construction of a model with a user's defence, once per top-level call."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from heta_core.defences.defended_network import DefendedNetwork, enter_defence_code
from heta_core.defences.gradient_check import find_gradient_masking
from heta_core.defences.inputs import GraphInputs, ModelFunction
from heta_core.digests import compute_digest
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.base import HeteroGNN
from heta_core.models.defence import DEFENCES
from heta_core.models.layers import Dropout
from heta_core.models.model_training import load_or_train_model, train
from heta_core.models.registry import (
    configure_model,
    get_model_label,
    is_pretrained_model,
    strip_defences,
)
from heta_core.models.trained_model import ModelSpec, TrainedModel, require_same_nodes
from heta_core.progress import Progress
from heta_core.store.cache import BEFORE_COMPUTE_HOOK, compute_entry
from heta_core.store.entry import Entry
from heta_core.store.provenance import report_provenance
from heta_core.store.scope import CallScope, enter_call_scope, get_call_scope, report_user_code

# The distance between the seeds of a defence's copies. It keeps them apart from the seeds of other
# victims and of the attackers' models.
COPY_SEED_STRIDE = 1_000_003


class ModelTrainer:
    """The second argument of `build_defence`. Calling it trains the model under the defence.

    Attributes:
        model_name: The model's name without this defence, such as "rgcn".
        seed: The model's seed.
        device: The model's device.
    """

    def __init__(
        self, graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
    ) -> None:
        self.model_name, _, self._defence_name = spec.model.rpartition("+")
        self.seed = spec.seed
        self.device = device
        self._graph = graph
        self._progress = progress
        self._models: dict[ModelFunction, TrainedModel] = {}

    def __call__(
        self,
        graph: Graph | None = None,
        *,
        compute_loss: Callable[[ModelFunction, GraphInputs], Tensor] | None = None,
        copy_index: int = 0,
        **settings: Any,
    ) -> ModelFunction:
        """Train the model, with early stopping on the validation nodes.

        Args:
            graph: A filtered or augmented copy of the training graph. Default: the training graph.
            compute_loss: Called in each epoch with the model, whose dropout is active, and with
                `graph` as tensors. It returns the scalar loss. Default: the cross-entropy of the
                training nodes.
            copy_index: Selects an independent seed, for the members of an ensemble. 0 uses `seed`.
            **settings: Fields of `ModelSettings` other than `protocol`, such as `dropout`.

        Returns:
            The trained, frozen model.

        Raises:
            SettingError: If a setting is invalid, or `compute_loss` is given for a model that is
                trained already or has another defence.
        """
        if "protocol" in settings:
            raise SettingError(
                f"A defence cannot set protocol={settings['protocol']!r}. Put it in the model's "
                "name, where it also applies to the defence."
            )
        graph = self._graph if graph is None else require_graph(graph).copy_without_test_labels()
        name = configure_model(self.model_name, **settings)
        seed = (self.seed + COPY_SEED_STRIDE * copy_index) % 2**32
        if compute_loss is None:
            model = train(graph, name, seed=seed, device=self.device, progress=self._progress)
        else:
            model = self._train_with_loss(graph, name, seed, compute_loss)
        function = ModelFunction(model.network)
        self._models[function] = model
        return function

    def _train_with_loss(
        self,
        graph: Graph,
        name: str,
        seed: int,
        compute_loss: Callable[[ModelFunction, GraphInputs], Tensor],
    ) -> TrainedModel:
        defence_name = self._defence_name
        if is_pretrained_model(name):
            raise SettingError(
                f"{get_model_label(name)} is trained already, so the defence {defence_name!r} "
                "cannot train it with compute_loss. Pass a function that builds the module to "
                "register_model."
            )
        if name != strip_defences(name):
            raise SettingError(
                f"The defence {defence_name!r} trains with compute_loss, so it must directly "
                f"follow the model, as in '{strip_defences(name)}+{defence_name}', got "
                f"'{name}+{defence_name}'."
            )
        inputs = GraphInputs.from_graph(graph, self.device)

        def compute_network_loss(network: HeteroGNN, dropout: Dropout) -> Tensor:
            report_user_code()
            loss = compute_loss(ModelFunction(network, dropout), inputs)
            if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
                raise SettingError(
                    f"compute_loss of the defence {defence_name!r} must return a scalar tensor "
                    f"with a gradient, got {loss!r:.80}."
                )
            return loss

        spec = ModelSpec(model=f"{name}+{defence_name}", seed=seed)
        # No key identifies `compute_loss`, so the weights go to a scope that is then discarded.
        with enter_call_scope(CallScope()):
            return load_or_train_model(
                graph, spec, self.device, self._progress, compute_loss=compute_network_loss
            )


def train_model_with_custom_defence(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Apply a defence from `register_defence`, or reuse the result within one top-level call.

    Args:
        graph: The training graph, without test labels.
        spec: The model's name, which ends in the defence, and its seed.
        device: The device to compute on.
        progress: The progress callback.

    Returns:
        The defended model. Its `version` is not empty, so no prediction of it is cached on disk.

    Raises:
        SettingError: If the defence fails, trains no model, or fails `find_gradient_masking`.
    """
    report_user_code()
    scope_models = get_call_scope().defended_models
    key = compute_digest(graph.digest, spec.model_dump(), str(device))
    if key not in scope_models:
        models = []

        def build_model() -> Entry:
            models.append(_build_defended_model(graph, spec, device, progress))
            return Entry({}, {})

        # The defence holds the lock of the global generators, so it must not wait for a server's
        # workers after this point: they may be waiting for that lock.
        BEFORE_COMPUTE_HOOK.get()()
        token = BEFORE_COMPUTE_HOOK.set(lambda: None)
        try:
            provenance = compute_entry(build_model, device).provenance
        finally:
            BEFORE_COMPUTE_HOOK.reset(token)
        scope_models[key] = models[0], provenance
    model, provenance = scope_models[key]
    report_provenance(provenance)
    return model


@torch.inference_mode(False)
def _build_defended_model(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Call the user's `build_defence`, and check the function that it returns."""
    name = spec.model.rpartition("+")[2]
    defence = DEFENCES[name]
    trainer = ModelTrainer(graph, spec, device, progress)
    with enter_defence_code(spec, device):
        function = defence.build(graph, trainer)
    if not callable(function):
        raise SettingError(
            f"The defence {name!r} must return a function of GraphInputs, got "
            f"{type(function).__name__}."
        )
    models = trainer._models
    if not models:
        raise SettingError(
            f"The defence {name!r} never calls its second argument, so it does not defend "
            f"{trainer.model_name!r}. Register a standalone model with register_model."
        )
    if isinstance(function, ModelFunction) and function in models:
        model = models[function]
        require_same_nodes(model, graph)
        network = model.network
    else:
        model = next(iter(models.values()))
        network = DefendedNetwork(graph, spec, function, list(models))
        network.requires_grad_(False).eval().to(device)
        progress(1, f"Checking the gradients of {get_model_label(spec.model)}")
        network.masking = find_gradient_masking(network, graph, device)
    return replace(
        model,
        spec=spec,
        network=network,
        graph=graph,
        version=compute_digest(model.version, defence.version),
        undefended_model=model.undefended_model or model,
    )
