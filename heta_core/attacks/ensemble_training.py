"""Training of the surrogate models of the ensemble attacks."""

from collections.abc import Sequence
from itertools import product

from heta_core.attacks.ensemble_settings import EnsembleAttack, is_small_graph
from heta_core.attacks.surrogate_ensemble import SurrogateEnsemble
from heta_core.graph import Graph
from heta_core.models.model_training import train, validate_models_for_graph
from heta_core.models.trained_model import TrainedModel
from heta_core.progress import Progress, iter_with_progress


def train_surrogates(
    graph: Graph, names: Sequence[str], seeds: Sequence[int], device: str, progress: Progress
) -> list[TrainedModel]:
    """Train one model per seed and architecture, or load it from the cache.

    Args:
        graph: The attacker's view of the clean graph.
        names: The model names. Duplicates are ignored.
        seeds: The training seeds.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The models, ordered by seed and then by name.
    """
    validate_models_for_graph(graph, names)
    return [
        train(graph, name, seed=seed, device=device, progress=sub_progress)
        for (seed, name), sub_progress in iter_with_progress(
            list(product(seeds, dict.fromkeys(names))), progress
        )
    ]


def require_edge_weight_support(models: Sequence[TrainedModel]) -> None:
    """Check that every model accepts edge weights.

    Args:
        models: The models whose edge gradients the attack needs.

    Raises:
        HetaError: If a model does not.
    """
    for model in models:
        model.require_edge_weights()


def train_surrogate_ensemble(
    spec: EnsembleAttack, graph: Graph, device: str, progress: Progress
) -> SurrogateEnsemble:
    """Train the surrogates that `spec` names and combine them into an ensemble.

    Args:
        spec: The attack's settings.
        graph: The attacker's view of the clean graph.
        device: The device to compute on.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The ensemble. On a large graph, only the first model of each architecture is active.
    """
    models = train_surrogates(
        graph, spec.surrogates, spec.get_surrogate_seeds(graph), device, progress
    )
    return SurrogateEnsemble(
        spec, graph, models, 0 if is_small_graph(graph) else len(set(spec.surrogates))
    )
