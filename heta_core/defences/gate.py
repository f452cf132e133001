"""The gate: a graph-free classifier that decides its confident nodes, in exact arithmetic.

A node's logits must be bitwise independent of every other node. A floating-point matrix product is
not, because its order of summation can depend on the number of rows, which an injection changes.
Features and weights are therefore rounded to integers whose sums float64 holds exactly, and all
other operations are elementwise.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.defences.linear_classifier import LinearClassifier, load_or_fit_linear_classifier
from heta_core.graph import Graph
from heta_core.models.feature_probe import has_informative_features
from heta_core.models.margins import compute_top_two_margins
from heta_core.ops.tensors import SparseFeatures
from heta_core.progress import Progress

# The integer that a feature's `max_abs` maps to. Features are clamped at 16 times that magnitude.
FEATURE_SCALE = 2**20
MAX_INTEGER_FEATURE = 2**24
# The L1 norm of a class's integer weights. Times `MAX_INTEGER_FEATURE`, it stays below 2**53.
WEIGHT_L1_NORM = 2**28
# Logits are multiples of its inverse, so that a float32 softmax keeps unequal ones apart.
LOGIT_SCALE = 2**12
# By default, the gate misclassifies at most this fraction of the held-out labeled nodes.
MAX_ERROR_FRACTION = 0.05


def _round_straight_through(values: Tensor) -> Tensor:
    """Round to integers exactly, with the gradient of the identity."""
    return values + (values.round() - values).detach()


def _quantize_features(values: Tensor, max_abs: Tensor) -> Tensor:
    scaled_values = values.double() / max_abs.double() * FEATURE_SCALE
    return _round_straight_through(scaled_values.clamp(-MAX_INTEGER_FEATURE, MAX_INTEGER_FEATURE))


class Gate(nn.Module):
    """A linear classifier in fixed-point arithmetic, and the margin above which it decides.

    Args:
        classifier: The fitted classifier.

    Attributes:
        threshold: A node is gated if its top-two margin exceeds this scalar. Initially none is.
    """

    max_abs: Tensor
    weight: Tensor
    weight_unit: Tensor
    bias: Tensor
    threshold: Tensor

    def __init__(self, classifier: LinearClassifier) -> None:
        super().__init__()
        weight_unit = np.abs(classifier.weight).sum(0).max() / WEIGHT_L1_NORM or 1
        self.register_buffer("weight", torch.tensor(classifier.weight / weight_unit).round().long())
        for name, value in {
            "max_abs": classifier.max_abs,
            "weight_unit": weight_unit,
            "bias": classifier.bias,
            "threshold": math.inf,
        }.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32))

    def forward(self, features: SparseFeatures) -> Tensor:
        """Compute each node's logits from its own features.

        Args:
            features: The target type's features. A user's defence passes differentiable dense ones.

        Returns:
            Float32 logits, [num_nodes, num_classes].
        """
        integer_features: SparseFeatures | Tensor
        if isinstance(features, SparseFeatures):
            max_abs = self.max_abs[features.pattern.col]
            values = torch.ones_like(max_abs) if features.values is None else features.values
            integer_features = replace(features, values=_quantize_features(values, max_abs))
        else:
            integer_features = _quantize_features(features.dense, self.max_abs)
        sums = integer_features @ self.weight.double()
        logits = sums * self.weight_unit.double() / FEATURE_SCALE + self.bias.double()
        return (_round_straight_through(logits * LOGIT_SCALE) / LOGIT_SCALE).float()

    def compute_graph_logits(self, graph: Graph) -> Tensor:
        """Compute the logits of a graph's target nodes.

        Args:
            graph: The training graph or a perturbed copy of it.

        Returns:
            Float32 logits, [num_target_nodes, num_classes].
        """
        features = graph.nodes[graph.schema.target].features
        return self(SparseFeatures.from_scipy(features, self.weight.device))

    def compute_gated_mask(self, logits: Tensor) -> Tensor:
        """Select the nodes that keep their graph-free prediction.

        Args:
            logits: The gate's output, [num_nodes, num_classes].

        Returns:
            A boolean mask, [num_nodes].
        """
        return compute_top_two_margins(logits.float()) > self.threshold


def fit_gate(graph: Graph, graph_fraction: float | None, progress: Progress) -> Gate:
    """Fit the classifier, and select its threshold.

    Args:
        graph: The training graph, without test labels. Its target type must have features.
        graph_fraction: The fraction of the target nodes outside the training set that are left to
            the graph model. Nodes that tie at the threshold are too. `None` gates as many nodes as
            `MAX_ERROR_FRACTION` allows, or none if the features do not predict the class.
        progress: The progress callback.

    Returns:
        The gate, on the CPU.
    """
    classifier = load_or_fit_linear_classifier(graph, progress)
    gate = Gate(classifier)
    if graph_fraction is None and has_informative_features(graph):
        logits = torch.tensor(classifier.held_out_logits)
        is_error = logits.argmax(1) != torch.tensor(classifier.held_out_labels)
        error_margins = compute_top_two_margins(logits)[is_error]
        max_errors = int(MAX_ERROR_FRACTION * len(logits))
        gate.threshold.fill_(_select_threshold(error_margins, max_errors))
    elif graph_fraction is not None and graph_fraction < 1:
        margins = compute_top_two_margins(gate.compute_graph_logits(graph))
        margins = margins[np.setdiff1d(np.arange(len(margins)), graph.split.train)]
        max_gated = round((1 - graph_fraction) * len(margins))
        gate.threshold.fill_(_select_threshold(margins, max_gated))
    return gate


def _select_threshold(margins: Tensor, max_count: int) -> float:
    """Return the lowest threshold that at most `max_count` of the `margins` exceed."""
    if max_count >= len(margins):
        return -math.inf
    return float(margins.sort(descending=True).values[max_count])
