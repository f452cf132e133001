"""Registration of user-defined models: a pretrained module, or a function that builds one."""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import torch
from torch import Tensor, nn

from heta_core.digests import compute_source_digest
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.graph.pyg_names import restore_type_names
from heta_core.models.base import TrainingConfig
from heta_core.models.behavior import check_module_behavior
from heta_core.models.custom_training import seed_global_generators
from heta_core.models.metrics import compute_f1_scores
from heta_core.models.model_settings import OPTIMIZER_SETTINGS
from heta_core.models.pyg_edge_types import EdgeType, match_edge_types
from heta_core.models.pyg_network import PygNetwork
from heta_core.models.pyg_registered_network import RegisteredNetwork
from heta_core.models.registry import ModelEntry, add_user_model, validate_user_model_name
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.ops.device import DeviceChoice, resolve_device
from heta_core.ops.tensors import GraphTensors

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

PROBABILITY_TOLERANCE = 1e-3


def victim(
    graph: Graph,
    module: nn.Module,
    data: HeteroData,
    name: str = "own",
    *,
    device: DeviceChoice = None,
) -> TrainedModel:
    """Register a trained PyG module under `name` as a victim: a model to evaluate attacks on.

    Args:
        graph: The graph to attack.
        module: A module whose `forward(x_dict, edge_index_dict)` returns the target type's logits,
            [num_nodes, num_classes], as a tensor or in a dictionary by node type.
        data: The data that `module` was trained on: the source of `graph`, or `graph.to_pyg()`.
        name: The name by which settings refer to the model, as a victim or as a source model.
        device: The device on which the model predicts. Default: chosen automatically.

    Returns:
        A frozen copy of the module.

    Raises:
        SettingError: If `name` is invalid, `data` does not match `graph`, or the module is
            nondeterministic in eval mode or uses stored edges instead of its input.
    """
    key = validate_user_model_name(name)
    graph = require_graph(graph)
    torch_device = resolve_device(device)
    data, type_names = restore_type_names(data.clone().to(torch_device))
    module = copy.deepcopy(module).eval().to(torch_device)
    network = PygNetwork(
        graph,
        module,
        match_edge_types(graph, data),
        use_random_features=False,
        type_names=type_names,
    )
    network.dtypes = {node_type: x.dtype for node_type, x in data.x_dict.items()}
    with seed_global_generators(key, 0, torch_device), torch.no_grad():
        # The first forward pass initializes lazy layers.
        data_logits = network.call_module(
            data.x_dict, data.edge_index_dict, _get_edge_weight_dict(data)
        )
        network.eval().to(torch_device).set_behavior(check_module_behavior(network, graph, name))
        graph_logits = network.requires_grad_(False)(GraphTensors.from_graph(graph, torch_device))
    if not torch.allclose(
        data_logits.softmax(1).float(), graph_logits.softmax(1).float(), atol=PROBABILITY_TOLERANCE
    ):
        raise SettingError(
            f"The module's predictions on the graph {graph.title} differ from those on data by "
            f"more than {PROBABILITY_TOLERANCE}. A Graph stores no edge weights or duplicate "
            f"edges, and has "
            "the features that it was loaded with."
        )
    scores = compute_f1_scores(
        graph.labels[graph.split.val], graph_logits.argmax(1).cpu().numpy()[graph.split.val]
    )
    # Any attribute can affect a module's output, so every copy gets a unique version.
    model = TrainedModel(
        ModelSpec(model=key),
        network,
        graph.copy_without_test_labels(),
        torch_device,
        0,
        scores.macro_f1,
        uuid4().hex,
    )
    entry = ModelEntry(name, model, model.version, network.behavior.ignores_edges, setting_names=())
    add_user_model(key, entry)
    return model


def _get_edge_weight_dict(data: HeteroData) -> dict[EdgeType, Tensor]:
    return {
        edge_type: store.get("edge_weight", store.edge_index.new_ones(store.num_edges).float())
        for edge_type, store in data.edge_items()
    }


def register_model(
    name: str,
    build: Callable[[Any], nn.Module],
    *,
    learning_rate: float = 0.005,
    weight_decay: float = 1e-3,
    fit: Callable[[nn.Module, Any], object] | None = None,
) -> None:
    """Register an architecture, to be trained like the built-in ones on any graph and seed.

    The model is trained again in each top-level call. Its module must be deterministic in eval
    mode, and must read the edges from its input.

    Args:
        name: The model's name: up to 40 letters, digits, underscores, periods or hyphens.
        build: A function from a `HeteroData` to a new, untrained module. The data has `x` on every
            node type, the attributes `target` and `num_classes`, and identifiers as type names.
        learning_rate: Adam's learning rate.
        weight_decay: Adam's weight decay.
        fit: Your own training loop, which replaces the built-in one and its two settings above.
            `fit(module, data)` trains the module in place. It is called once per graph, split and
            seed, with the global random generators seeded. `data` is as for `build`, on the
            module's device. Its target type has `train_mask`, `val_mask` and `y`, which is -1
            outside those two sets. Only the module's `state_dict` is kept.

    Raises:
        SettingError: If `name` is invalid or reserved, `build` is not a function of one
            argument, or `fit` is not a function of two.
    """
    if isinstance(build, nn.Module) or not callable(build):
        raise SettingError(
            f"build must be a function that returns a module, got {type(build).__name__}. "
            "For a trained module, use heta.victim."
        )
    if not _accepts_arguments(build, 1):
        raise SettingError("build must accept exactly one argument, a HeteroData.")
    if fit is not None and not _accepts_arguments(fit, 2):
        raise SettingError("fit must be a function of two arguments, the module and a HeteroData.")
    config = TrainingConfig(learning_rate, weight_decay, dropout=0)
    network_class = type(
        name, (RegisteredNetwork,), {"build": staticmethod(build), "training_config": config}
    )
    entry = ModelEntry(
        name,
        network_class,
        compute_source_digest(build, repr(config)) + (compute_source_digest(fit) if fit else ""),
        setting_names=("protocol",) if fit else (*OPTIMIZER_SETTINGS, "protocol"),
        fit=fit,
    )
    add_user_model(validate_user_model_name(name), entry)


def _accepts_arguments(function: Any, argument_count: int) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(*range(argument_count))
    except TypeError:
        return False
    return True
