"""Adversarial training: every second optimizer step uses a graph attacked at the labeled nodes.

The attacks use separate source models (ensemble adversarial training, Tramèr et al., ICLR 2018), so
they are computed once and apply to every architecture, including one without edge weights.
"""

from dataclasses import replace

import torch

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.graph import Graph, Split
from heta_core.models.model_training import load_or_train_model
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.progress import Progress, iter_with_progress

# Outside the range of seeds that victims and attacks normally use.
ATTACK_SEED = 2**31
NUM_REPEATS = 2


def train_model_adversarially(
    graph: Graph, spec: ModelSpec, device: torch.device, progress: Progress
) -> TrainedModel:
    """Train a model on the clean graph and on perturbed copies, or load it from the cache.

    Args:
        graph: The training graph, without test labels.
        spec: The model's name, including "+adversarial", and its seed.
        device: The device to compute on.
        progress: The progress callback.

    Returns:
        The trained, frozen model.

    Raises:
        SettingError: If the model is a pretrained one from `victim`.
    """
    return load_or_train_model(
        graph,
        spec,
        device,
        progress,
        lambda sub_progress: generate_adversarial_graphs(graph, device, sub_progress),
    )


def generate_adversarial_graphs(
    graph: Graph, device: torch.device, progress: Progress
) -> list[Graph]:
    """Attack the training and validation nodes with FGSM and HeTa at their default settings.

    Each rate is scaled by min(1, labeled nodes / test nodes), so that the budget per attacked node
    is that of a default attack on the test nodes. It allows at least one edit.

    Args:
        graph: The clean graph.
        device: The device to compute on.
        progress: The progress callback.

    Returns:
        `NUM_REPEATS` perturbed graphs per attack, alternating between the attacks.
    """
    split = graph.split
    labeled_indices = split.train_val_indices
    retargeted_graph = replace(graph, split=Split(split.train, split.val, labeled_indices))
    budget_scale = min(1, len(labeled_indices) / max(1, len(split.test)))
    flip_spec = Fgsm(seed=ATTACK_SEED, source_seed=ATTACK_SEED)
    injection_spec = Heta(seed=ATTACK_SEED, surrogate_seed=ATTACK_SEED)
    specs = [
        spec.replace_settings(rate=max(budget_scale * spec.rate, min(0.5, 1.5 / element_count)))
        for spec, element_count in ((flip_spec, graph.num_edges), (injection_spec, graph.num_nodes))
        if element_count > 1
    ]
    repeated_specs = [
        spec.offset_seed_fields(repeat) for repeat in range(NUM_REPEATS) for spec in specs
    ]
    return [
        run_attack(retargeted_graph, spec, device, sub_progress).attacked
        for spec, sub_progress in iter_with_progress(repeated_specs, progress)
    ]
