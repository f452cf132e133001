"""Certificates: the predictions that no edge flip or node injection can change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heta_core.attacks.modes import AttackMode
from heta_core.errors import SettingError
from heta_core.evaluation.evaluate import METRICS
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.metrics import Scores
from heta_core.models.registry import get_model_label
from heta_core.models.trained_model import TrainedModel

CERTIFICATE_SCOPE = (
    "A certificate holds for evasion by any number of edge flips and injected nodes, with the "
    "original nodes' features unchanged."
)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """The predictions of one model that no edge flip or node injection can change.

    It holds for any number of edits and any injected features, if the model is not retrained and
    the original nodes keep their features. An uncertified prediction may or may not be robust.

    Attributes:
        model: The certified model.
        graph: The graph that the predictions are made on.
        predictions: The predicted class of each node of the target type, [num_target_nodes].
        certified_mask: Whether no edit can change that class, which may be wrong. Same shape.
    """

    model: TrainedModel
    graph: Graph
    predictions: np.ndarray
    certified_mask: np.ndarray

    def __repr__(self) -> str:
        subject = f"<Certificate of {get_model_label(self.model.spec.model)} on {self.graph.title}"
        if not self.certified_mask.any():
            return (
                f"{subject}: no node is certified. That needs +gate as the last defence, and "
                "features that predict the class>"
            )
        count_text = f"{self.certified_mask.sum():,} of {len(self.certified_mask):,}"
        return f"{subject}: {count_text} nodes are certified>"

    @property
    def certified_fraction(self) -> float:
        """The fraction of the test nodes that are certified, whether correct or not."""
        return float(self.certified_mask[self.graph.split.test].mean())

    @property
    def clean_scores(self) -> Scores:
        """The model's test `micro_f1` and `macro_f1` without an attack."""
        return self.model.score(self.graph)

    @property
    def certified_scores(self) -> Scores:
        """Lower bounds on the test `micro_f1` and `macro_f1` under every covered attack.

        Every uncertified node counts as misclassified. For macro-F1 it counts as a false positive
        of each other class, so with more than two classes that bound is not tight.
        """
        # This also raises an error if training had access to a test node's label.
        clean_scores = self.clean_scores
        test_nodes = self.graph.split.test
        is_certified = self.certified_mask[test_nodes, None]
        if is_certified.all():
            return clean_scores
        classes = np.arange(len(self.graph.class_names))
        is_label = self.graph.labels[test_nodes, None] == classes
        is_predicted = np.where(
            is_certified, self.predictions[test_nodes, None] == classes, ~is_label
        )
        true_positives = (is_label & is_predicted).sum(0)
        class_f1 = 2 * true_positives / (is_label.sum(0) + is_predicted.sum(0))
        return Scores(float(true_positives.sum() / len(test_nodes)), float(class_f1.mean()))


def certify(model: TrainedModel, graph: Graph) -> Certificate:
    """Find the predictions that no edge flip or node injection can change, at any budget.

    These are the gated nodes of "MODEL+gate", and the nodes of "mlp". Other models have none, and
    so has a gated model inside a user's defence, which could override the gate.

    Args:
        model: The result of `train` or `victim`.
        graph: The model's training graph, or a perturbed copy of it.

    Returns:
        The certificate. It covers evasion, with the original nodes' features unchanged.

    Raises:
        SettingError: If `model` is not a trained model, or `graph` does not match it.

    Examples:
        >>> certificate = heta.certify(heta.train(graph, "rgcn+gate"), graph)
        >>> certificate.certified_mask.sum(), certificate.certified_scores.micro_f1
    """
    if not isinstance(model, TrainedModel):
        raise SettingError(
            f"model must be the result of heta.train or heta.victim, got {type(model).__name__}."
        )
    graph = require_graph(graph)
    predictions = model.predict(graph).argmax(1)
    return Certificate(model, graph, predictions, model.network.compute_certified_mask(graph))


def compute_certified_columns(
    models: Sequence[TrainedModel], graph: Graph, mode: AttackMode
) -> dict[str, list[float]]:
    """Compute the certified test scores of several models, as result columns.

    Args:
        models: The models, trained on `graph`.
        graph: The clean graph, with test labels.
        mode: The attack mode. A certificate does not cover poisoning, so its scores are NaN.

    Returns:
        `certified_micro_f1` and `certified_macro_f1`, each with a value per model.
    """
    scores = [
        certify(model, graph).certified_scores if mode == "evasion" else Scores(math.nan, math.nan)
        for model in models
    ]
    return {f"certified_{metric}": [getattr(row, metric) for row in scores] for metric in METRICS}
