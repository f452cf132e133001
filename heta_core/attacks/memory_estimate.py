"""An estimate of an attack's peak memory, from its budget and the settings that attacks share."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import MODEL_SETTINGS
from heta_core.attacks.threat_model import FlipThreatModel, InjectionThreatModel
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.memory import require_memory
from heta_core.models.memory_estimate import (
    GraphSize,
    estimate_pass_bytes,
    estimate_resident_bytes,
    estimate_training_bytes,
)
from heta_core.models.registry import get_option_label
from heta_core.spec import get_field_title

if TYPE_CHECKING:
    import torch

# The edits and their validation, or a candidate's key, endpoints and sort order.
BYTES_PER_NEW_EDGE = 60
BYTES_PER_SAMPLED_EDGE = 5
CANDIDATES_PER_FLIP = 2
# An error message names a setting if its default would save at least this fraction of the memory.
MIN_SAVED_FRACTION = 0.05


def _get_setting(spec: Attack, name: str) -> Any:
    """Return a built-in attack's setting, or 0. In a plugin, the name may have another meaning."""
    return 0 if spec.version else getattr(spec, name, 0) or 0


def list_attacker_models(spec: Attack) -> list[str]:
    """List the models that an attack trains and runs.

    Args:
        spec: The attack's settings.

    Returns:
        Canonical names, with one item for all copies of a model.
    """
    values = [value for name in MODEL_SETTINGS if (value := _get_setting(spec, name))]
    names = [name for value in values for name in ([value] if isinstance(value, str) else value)]
    return names or (["surrogate"] if spec.needs_features else [])


def estimate_attacked_size(spec: Attack, graph: Graph) -> GraphSize:
    """Estimate the size of the attacked graph, if the attack spends its whole budget on additions.

    Args:
        spec: The attack's settings.
        graph: The clean graph.

    Returns:
        The size. Features that a model generates count as dense.

    Raises:
        SettingError: If the settings are infeasible on `graph`.
    """
    size = GraphSize.from_graph(graph)
    match spec.threat(graph):
        case InjectionThreatModel(nodes=num_nodes, degree=degree):
            size = size.add_edges(num_nodes * min(degree, max(graph.node_counts.values())))
            if list_attacker_models(spec):
                width = max(nodes.num_features for nodes in graph.nodes.values())
                size = replace(size, num_feature_values=size.num_feature_values + num_nodes * width)
        case FlipThreatModel(flips=num_flips):
            size = size.add_edges(num_flips)
    return size


def _count_candidates(spec: Attack, graph: Graph) -> int:
    """Estimate the number of non-edges that a gradient-based edge attack scores in one round."""
    threat = spec.threat(graph)
    if not isinstance(threat, FlipThreatModel):
        return 0
    num_candidates = CANDIDATES_PER_FLIP * threat.flips
    for relation in map(graph.schema.get_relation, threat.relations):
        shape = graph.nodes[relation.head].count, graph.nodes[relation.tail].count
        num_candidates += min(math.prod(shape), _get_setting(spec, "candidates") or sum(shape))
    return num_candidates


def estimate_attack_bytes(spec: Attack, graph: Graph) -> int:
    """Estimate the peak memory of an attack, including the training of its models.

    Args:
        spec: The attack's settings. Besides the budget and the models, those named `candidates`,
            `samples`, `copies` and `attention_weight` count.
        graph: The clean graph.

    Returns:
        The estimate in bytes.

    Raises:
        SettingError: If the settings are infeasible on `graph`.
    """
    size = estimate_attacked_size(spec, graph)
    model_bytes = 0
    if models := list_attacker_models(spec):
        size = size.add_edges(_count_candidates(spec, graph))
        gradient_order = 2 if _get_setting(spec, "attention_weight") else 1
        pass_bytes = max(
            max(
                estimate_pass_bytes(size, name, gradient_order), estimate_training_bytes(size, name)
            )
            for name in models
        )
        copy_bytes = sum(estimate_resident_bytes(size, name) for name in models)
        model_bytes = pass_bytes + (_get_setting(spec, "copies") or 1) * copy_bytes
    mask_bytes = BYTES_PER_SAMPLED_EDGE * graph.num_edges + size.num_edges
    sample_bytes: int = _get_setting(spec, "samples") * mask_bytes
    return model_bytes + sample_bytes + BYTES_PER_NEW_EDGE * (size.num_edges - graph.num_edges)


def estimate_scoring_bytes(spec: Attack, graph: Graph, victim: str) -> int:
    """Estimate the peak memory of a victim's prediction on the attacked graph.

    Args:
        spec: The attack's settings.
        graph: The clean graph.
        victim: A canonical model name.

    Returns:
        The estimate in bytes, including the edits.

    Raises:
        SettingError: If the settings are infeasible on `graph`.
    """
    size = estimate_attacked_size(spec, graph)
    edit_bytes = BYTES_PER_NEW_EDGE * (size.num_edges - graph.num_edges)
    return estimate_pass_bytes(size, victim, 0) + edit_bytes


def require_attack_memory(
    spec: Attack, graph: Graph, device: torch.device, victims: Sequence[str] = ()
) -> int:
    """Check that an attack, and the scoring of its result, fit in memory.

    Args:
        spec: The attack's settings.
        graph: The clean graph.
        device: The device that computes.
        victims: The canonical names of the models that will be scored.

    Returns:
        The estimated peak in bytes.

    Raises:
        OutOfMemory: If it exceeds the limit of `require_memory`. The message names the settings
            that contribute most.
        SettingError: If the settings are infeasible on `graph`.
    """
    estimators: dict[str, Callable[[Attack], int]] = {
        spec.label: partial(estimate_attack_bytes, graph=graph)
    }
    for victim in victims:
        estimators[f"Scoring {get_option_label(victim)} after {spec.label}"] = partial(
            estimate_scoring_bytes, graph=graph, victim=victim
        )
    num_bytes, action = max((estimate(spec), action) for action, estimate in estimators.items())

    def describe_computation() -> str:
        phrases = " and ".join(_describe_costly_settings(spec, estimators[action]))
        return f"{action} on {graph.title}" + (f" with {phrases}" if phrases else "")

    require_memory(num_bytes, describe_computation, device)
    return num_bytes


def _describe_costly_settings(spec: Attack, estimate: Callable[[Attack], int]) -> list[str]:
    """Describe each setting whose default value would lower `estimate` by `MIN_SAVED_FRACTION`."""
    max_bytes = (1 - MIN_SAVED_FRACTION) * estimate(spec)
    phrases = []
    for name, value in spec.get_non_default_values().items():
        field = type(spec).model_fields[name]
        with suppress(SettingError):
            if estimate(spec.replace_settings(**{name: field.default})) <= max_bytes:
                text = ",".join(map(str, value)) if isinstance(value, list) else value
                phrases.append(f"{name}={text} ({get_field_title(name, field)})")
    return phrases
