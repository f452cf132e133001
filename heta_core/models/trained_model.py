"""Trained, frozen models and their predictions, cached on disk for built-in models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import cast

import numpy as np
import torch
from pydantic import Field

from heta_core.digests import compute_digest
from heta_core.errors import HetaError, SettingError
from heta_core.graph import Graph
from heta_core.models.base import HeteroGNN
from heta_core.models.memory_estimate import require_model_memory
from heta_core.models.metrics import Scores, compute_f1_scores
from heta_core.models.pyg_network import PygNetwork
from heta_core.models.registry import get_model_label, strip_settings
from heta_core.ops.tensors import GraphTensors
from heta_core.progress import Progress, ignore_progress
from heta_core.spec import Seed, Spec
from heta_core.store.cache import compute_entry, load_or_compute
from heta_core.store.entry import Entry


class ModelSpec(Spec):
    """The settings that identify a trained model: `model`, such as "rgcn+purify", and `seed`."""

    model: str = Field(title="Model")
    seed: Seed = Field(default=0, title="Model seed")


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """A frozen network with the graph and settings that it was trained with.

    Attributes:
        spec: The model's name and seed.
        network: The frozen network.
        graph: The training graph, without test labels.
        device: The network's device.
        epoch: The epoch that early stopping selected; 0 for a user's own training.
        val_macro_f1: The validation macro-F1 of the selected weights.
        version: An identifier of a user's model. Empty for a built-in one.
        undefended_model: The model that a defence or the inductive protocol wraps, or `None`.
        digest_aliases: For a registered model, hash of trained weights → untrained module's hash.
    """

    spec: ModelSpec
    network: HeteroGNN
    graph: Graph
    device: torch.device
    epoch: int
    val_macro_f1: float
    version: str = ""
    undefended_model: TrainedModel | None = None
    digest_aliases: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<TrainedModel {self.spec.model}, seed {self.spec.seed}, on {self.graph.title}>"

    @property
    def digest(self) -> str:
        """A hash of `graph`, `spec` and the current weights; editing a weight changes it.

        A registered model is trained again in each top-level call, and GPU training is not bitwise
        reproducible. Until its weights are edited, it therefore has its untrained module's hash.
        """
        tensors = list(self.network.state_dict().values())
        snapshot, state_digest = vars(self).get("_digest_memo", (None, ""))
        # Comparing with a copy of the hashed weights is several times faster than hashing again.
        if snapshot is None or not _are_tensors_equal(tensors, snapshot):
            state_digest = compute_digest(
                self.graph.digest,
                # Settings such as `max_epochs` can differ between models with equal weights.
                self.spec.model_dump() | {"model": strip_settings(self.spec.model)},
                *(tensor.cpu().numpy() for tensor in tensors),
                *([self.version] if self.version else []),
            )
            if not self.version:
                vars(self)["_digest_memo"] = [tensor.clone() for tensor in tensors], state_digest
        return self.digest_aliases.get(state_digest, state_digest)

    @property
    def weights_digest(self) -> str:
        """The `digest` of `undefended_model` if set, otherwise of this model."""
        return (self.undefended_model or self).digest

    def require_edge_weights(self) -> None:
        """Check that the model has edge-weight gradients.

        Raises:
            SettingError: If it has none. The message names the cause.
        """
        if not self.network.supports_edge_weight:
            behavior = cast(PygNetwork, (self.undefended_model or self).network).behavior
            raise SettingError(
                f"{get_model_label(self.spec.model)} takes no edge weights, so it can be a victim "
                "but has no edge attention and cannot guide an attack: "
                f"{behavior.edge_weight_error_message}."
            )

    def compute_cached_entry(
        self,
        cache_subdirectory: str,
        graph: Graph,
        compute: Callable[[], Entry],
        gradient_order: int = 0,
    ) -> Entry:
        """Compute the result of one pass over a graph, using the disk cache for a built-in model.

        Args:
            cache_subdirectory: The cache's subdirectory for this type of result.
            graph: The graph that `compute` runs this model on.
            compute: Computes the entry.
            gradient_order: 1 if `compute` runs a backward pass, for the estimate of its memory.

        Returns:
            The entry. A user's module always runs, since its `forward` can read any state.
        """
        if self.version:
            return compute_entry(compute, self.device)
        return load_or_compute(
            cache_subdirectory,
            [self.digest, graph.digest],
            compute,
            skip_queue=True,
            device=self.device,
            check_memory=lambda: require_model_memory(
                graph, self.spec.model, self.device, gradient_order
            ),
        )

    def predict(self, graph: Graph) -> np.ndarray:
        """Predict the class probabilities of all nodes of the target type.

        Args:
            graph: The training graph or a perturbed copy of it.

        Returns:
            Probabilities, [num_target_nodes, num_classes].

        Raises:
            SettingError: If `graph` does not match the training graph's schema, features or nodes.
            HetaError: If the probabilities are not finite.
        """
        return predict_probabilities([self], graph)[0]

    def score(self, graph: Graph) -> Scores:
        """Compute micro-F1 and macro-F1 on the test nodes.

        Args:
            graph: The training graph or a perturbed copy of it, with test labels.

        Returns:
            The scores `micro_f1` and `macro_f1`, from 0 to 1.

        Raises:
            SettingError: If `graph` does not match the training graph, or training had access to
                the label of one of its test nodes.
        """
        probabilities = self.predict(graph)
        if np.isin(graph.split.test, np.flatnonzero(self.graph.labels >= 0)).any():
            raise SettingError(
                f"The model {self.spec.model!r} was trained on some test nodes of {graph.title}: "
                "the split differs. Train it on this graph's split."
            )
        return compute_test_scores(graph, probabilities)


def _are_tensors_equal(first: Sequence[torch.Tensor], second: Sequence[torch.Tensor]) -> bool:
    """Return whether two lists of tensors have equal dtypes, devices, shapes and values."""
    return len(first) == len(second) and all(
        (left.dtype, left.device) == (right.dtype, right.device) and torch.equal(left, right)
        for left, right in zip(first, second, strict=True)
    )


def compute_test_scores(graph: Graph, probabilities: np.ndarray) -> Scores:
    """Compute the F1 scores of predictions on a graph's test nodes.

    Args:
        graph: The graph, with test labels.
        probabilities: Class probabilities, [num_target_nodes, num_classes].

    Returns:
        Micro-F1 and macro-F1.
    """
    test_indices = graph.split.test
    return compute_f1_scores(graph.labels[test_indices], probabilities[test_indices].argmax(1))


def predict_probabilities(
    models: Sequence[TrainedModel], graph: Graph, progress: Progress = ignore_progress
) -> list[np.ndarray]:
    """Predict with several models, converting the graph to tensors at most once per device.

    Args:
        models: The trained models.
        graph: Their training graph or a perturbed copy of it.
        progress: Called before each forward pass that is not cached.

    Returns:
        Each model's class probabilities, [num_target_nodes, num_classes].

    Raises:
        SettingError: If `graph` does not match a model's training graph.
        HetaError: If a model's probabilities are not finite.
    """
    get_tensors = cache(partial(GraphTensors.from_graph, graph))

    def compute_predictions(model: TrainedModel) -> Entry:
        progress(models.index(model) / len(models), f"Scoring {get_model_label(model.spec.model)}")
        require_same_nodes(model, graph)
        with torch.no_grad():
            probabilities = model.network(get_tensors(model.device)).softmax(1).cpu()
        if not probabilities.isfinite().all():
            raise HetaError(
                f"{get_model_label(model.spec.model)} overflows on the features of {graph.title}: "
                "its probabilities are not finite."
            )
        return Entry({}, {"probabilities": probabilities.numpy()})

    entries = (
        model.compute_cached_entry("predictions", graph, partial(compute_predictions, model))
        for model in models
    )
    return [entry.arrays["probabilities"] for entry in entries]


def require_same_nodes(model: TrainedModel, graph: Graph) -> None:
    """Check that a graph can be a perturbed copy of a model's training graph.

    Args:
        model: The trained model.
        graph: The graph to predict on.

    Raises:
        SettingError: If the schema or a feature count differs, or a node type has fewer nodes.
    """
    if graph.schema != model.graph.schema or any(
        graph.nodes[node_type].num_features != nodes.num_features
        or graph.nodes[node_type].count < nodes.count
        for node_type, nodes in model.graph.nodes.items()
    ):
        raise SettingError(
            f"This model was trained on {model.graph.title}, and {graph.title} is not an edited "
            "copy of that graph."
        )
