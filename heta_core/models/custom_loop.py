"""Training of a registered model by the user's own loop, the `fit` of `register_model`."""

import torch
from torch import nn

from heta_core.errors import HetaError, SettingError
from heta_core.graph import Graph
from heta_core.models.custom_training import seed_global_generators
from heta_core.models.layers import convert_state_dict_to_arrays
from heta_core.models.metrics import compute_f1_scores
from heta_core.models.pyg_registered_network import make_module_data
from heta_core.models.registry import MODELS
from heta_core.ops.tensors import GraphTensors
from heta_core.store.entry import Entry


@torch.inference_mode(False)
def run_user_training_loop(graph: Graph, key: str, seed: int, device: torch.device) -> Entry:
    """Build a registered model's module, and call the user's `fit` on it.

    Args:
        graph: The training graph, without test labels.
        key: The model's key in `MODELS`.
        seed: Seeds the global generators of torch, NumPy and `random` for the build and the loop.
        device: The device of the module and the data that `fit` receives.

    Returns:
        The trained weights and their validation macro-F1, as a cache entry.

    Raises:
        SettingError: If `fit` returns another module.
        HetaError: If the trained module's logits are not finite.
    """
    model_entry = MODELS[key]
    with seed_global_generators(key, seed, device), torch.enable_grad():
        network = model_entry.load_implementation()(graph, torch.Generator())
        network.to(device, torch.float32)
        cpu_tensors = GraphTensors.from_graph(graph, torch.device("cpu"))
        data = make_module_data(graph, cpu_tensors, network.type_names).to(device)
        result = model_entry.fit(network.module.train(), data)  # type: ignore[misc]
    if isinstance(result, nn.Module) and result is not network.module:
        raise SettingError(
            f"The fit function of {model_entry.label} returned a new {type(result).__name__}. It "
            "must train the module that it receives in place, or call its load_state_dict."
        )
    with torch.no_grad():
        logits = network.eval().to(device)(GraphTensors.from_graph(graph, device)).cpu()
    if not logits.isfinite().all():
        raise HetaError(f"The fit function of {model_entry.label} left logits that are not finite.")
    val_nodes = graph.split.val
    scores = compute_f1_scores(graph.labels[val_nodes], logits.argmax(1).numpy()[val_nodes])
    state_dict = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    meta = {"variant": {}, "epoch": 0, "val_macro_f1": scores.macro_f1}
    return Entry(meta, convert_state_dict_to_arrays(state_dict))
