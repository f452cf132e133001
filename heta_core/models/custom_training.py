"""Training of models from `register_model`. A cache key cannot identify their code."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch

from heta_core.digests import compute_digest, derive_seed
from heta_core.graph import Graph
from heta_core.models.behavior import check_module_behavior
from heta_core.models.layers import (
    convert_state_dict_to_arrays,
    load_state_dict_arrays,
    make_dropout,
)
from heta_core.models.pyg_network import Behavior
from heta_core.models.pyg_registered_network import RegisteredNetwork
from heta_core.models.registry import MODELS, get_model_key, set_ignores_edges
from heta_core.ops.tensors import GraphTensors
from heta_core.store.cache import get_memory_entry, get_or_compute_memory_entry
from heta_core.store.entry import Entry
from heta_core.store.scope import get_call_scope

CPU = torch.device("cpu")
_GLOBAL_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seed_global_generators(name: str, seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and `random`, and restore them on exit.

    Args:
        name: The model's key in `MODELS`.
        seed: The model's seed.
        device: The only GPU to seed, if any, so that a broken CUDA driver does not affect the CPU.
    """
    derived_seed = derive_seed(f"{name} weights", seed)
    gpu_indices = [device.index] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(gpu_indices, device_type="cuda"):
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        try:
            torch.default_generator.manual_seed(derived_seed)
            for index in gpu_indices:
                torch.cuda.default_generators[index].manual_seed(derived_seed)
            np.random.seed(derived_seed % 2**32)  # noqa: NPY002
            random.seed(derived_seed)
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)


@torch.inference_mode(False)
def _build_network(name: str, seed: int, graph: Graph) -> RegisteredNetwork:
    with seed_global_generators(name, seed), torch.enable_grad():
        return MODELS[name].load_implementation()(graph, torch.Generator())


def check_untrained_model(graph: Graph, name: str, seed: int = 0) -> None:
    """Check that an untrained registered model is deterministic and reads its input edges.

    Args:
        graph: The training graph, without test labels.
        name: The model's key in `MODELS`.
        seed: The model's seed.

    Raises:
        SettingError: If the module cannot be built, or fails `check_behavior`.
    """
    build = partial(_build_network, name, seed)
    with seed_global_generators(name, seed):
        check_module_behavior(build(graph), graph, MODELS[name].label, build)


@torch.inference_mode(False)
def _compute_fingerprint(graph: Graph, model_name: str, seed: int) -> str:
    """Hash an untrained model's settings, parameters and logits, on the CPU for reproducibility."""
    base_name = get_model_key(model_name)
    network = _build_network(base_name, seed, graph)
    tensors = GraphTensors.from_graph(graph, CPU)
    initial_state_digest = compute_digest(
        *convert_state_dict_to_arrays(network.float().state_dict()).values()
    )
    with seed_global_generators(base_name, seed), torch.no_grad():
        outputs = [network(tensors), network(tensors, dropout=make_dropout(0, torch.Generator()))]
    settings = graph.digest, model_name, seed, asdict(network.training_config)
    return compute_digest(*settings, initial_state_digest, *(logits.numpy() for logits in outputs))


def load_registered_network(
    graph: Graph, model_name: str, seed: int, device: torch.device, fit_weights: Callable[[], Entry]
) -> tuple[RegisteredNetwork, Entry, str]:
    """Train a registered model, or reuse the weights from earlier in the same top-level call.

    Args:
        graph: The training graph, without test labels.
        model_name: The model's name, with "+adversarial" if `fit_weights` applies that defence.
        seed: The model's seed.
        device: The device on which `fit_weights` trains.
        fit_weights: Trains the model, and returns its weights as a cache entry.

    Returns:
        The trained and checked network on `device`, the entry from `fit_weights`, and a hash of the
        untrained module, which is empty with `fit`, or if two builds with one seed differ.

    Raises:
        SettingError: If the module fails `check_behavior` before or after training.
    """
    base_name = get_model_key(model_name)
    scope = get_call_scope()

    def load_network(entry: Entry) -> RegisteredNetwork:
        network = _build_network(base_name, seed, graph)
        load_state_dict_arrays(network, entry.arrays)
        return network.eval().to(device, torch.float32)

    def train_and_check_network() -> Entry:
        check_untrained_model(graph, base_name, seed)
        entry = fit_weights()
        # Training can activate a branch, such as one scaled by a gate initialized to zero.
        with seed_global_generators(base_name, seed, device):
            behavior = check_module_behavior(load_network(entry), graph, MODELS[base_name].label)
        return replace(entry, meta=entry.meta | {"behavior": asdict(behavior)})

    # The untrained module does not identify the result of a user's own training loop.
    fingerprint = "" if MODELS[base_name].fit else _compute_fingerprint(graph, model_name, seed)
    if (entry := get_memory_entry(scope.fingerprinted, fingerprint)) is None:
        if fingerprint and _compute_fingerprint(graph, model_name, seed) == fingerprint:
            entry = get_or_compute_memory_entry(
                scope.fingerprinted, fingerprint, train_and_check_network, device
            )
        else:
            fingerprint = ""
            key = compute_digest(graph.digest, model_name, seed, MODELS[base_name].version)
            entry = get_or_compute_memory_entry(scope.results, key, train_and_check_network, device)
    network = load_network(entry)
    behavior = Behavior(**entry.meta["behavior"])
    network.set_behavior(behavior)
    set_ignores_edges(base_name, behavior.ignores_edges)
    return network, entry, fingerprint
