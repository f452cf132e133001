"""The gate's classifier: logistic regression on a target node's own features.

It is fitted to the training and validation nodes alone. It reads no edge and no other node, so it
cannot memorize the clean graph's predictions, and it is the same for every model and seed.
"""

from dataclasses import asdict, dataclass

import numpy as np
import scipy
from scipy import sparse

from heta_core.graph import Graph
from heta_core.models.layers import compute_column_max_abs
from heta_core.progress import Progress, iter_with_progress, scale_progress, send_heartbeat
from heta_core.store.cache import load_or_compute
from heta_core.store.entry import Entry

# The candidates for the coefficient of ½‖W‖², which is added to the summed cross-entropy.
L2_PENALTIES = (0.03, 0.3, 3.0)
MAX_ITERATIONS = 60
LOSS_TOLERANCE = 1e-6
NUM_FOLDS = 5
# With fewer validation nodes, cross-validation adds held-out predictions of the training nodes.
MIN_HELD_OUT_NODES = 1000


@dataclass(frozen=True)
class LinearClassifier:
    """A classifier with the logits `(features / max_abs) @ weight + bias`.

    Attributes:
        max_abs: Each feature's largest magnitude among the labeled nodes, [num_features].
        weight: Shape [num_features, num_classes].
        bias: Shape [num_classes].
        held_out_logits: Logits of labeled nodes, each from a fit that excludes its label. Shape
            [num_held_out_nodes, num_classes].
        held_out_labels: Their classes, [num_held_out_nodes].
    """

    max_abs: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    held_out_logits: np.ndarray
    held_out_labels: np.ndarray


def load_or_fit_linear_classifier(graph: Graph, progress: Progress) -> LinearClassifier:
    """Fit the classifier on the CPU, or load it from the cache.

    Args:
        graph: The training graph, without test labels. Its target type must have features.
        progress: The progress callback.

    Returns:
        The classifier whose L2 penalty gives the lowest validation loss.
    """
    entry = load_or_compute(
        "models",
        [graph.digest, "linear classifier"],
        lambda: Entry({}, asdict(_fit_linear_classifier(graph, progress))),
        progress,
    )
    return LinearClassifier(**entry.arrays)


def _fit_linear_classifier(graph: Graph, progress: Progress) -> LinearClassifier:
    nodes = np.concatenate([graph.split.train, graph.split.val])
    features = graph.nodes[graph.schema.target].features
    assert features is not None
    max_abs = compute_column_max_abs(features[nodes])
    x = features[nodes].multiply(1 / max_abs.astype(float)).tocsr()
    column_scale = _compute_column_scale(x)
    x = x.multiply(column_scale).tocsr()
    labels = graph.labels[nodes]
    targets = np.eye(len(graph.class_names))[labels]
    train_rows, val_rows = np.split(np.arange(len(nodes)), [len(graph.split.train)])

    def fit_rows(rows: np.ndarray, l2_penalty: float, fit_progress: Progress) -> np.ndarray:
        fit_progress(0, "Fitting the gate's classifier")
        return _fit_logistic_regression(x[rows], targets[rows], l2_penalty)

    def compute_logits(rows: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return x[rows] @ parameters[:-1] + parameters[-1]

    fits = {
        l2_penalty: fit_rows(train_rows, l2_penalty, sub_progress)
        for l2_penalty, sub_progress in iter_with_progress(
            L2_PENALTIES, scale_progress(progress, 0, 0.4)
        )
    }
    l2_penalty = min(
        fits,
        key=lambda key: _compute_cross_entropy(
            compute_logits(val_rows, fits[key]), targets[val_rows]
        ),
    )
    parameters = fits[l2_penalty]
    held_out = [(val_rows, parameters)]
    if len(val_rows) < MIN_HELD_OUT_NODES and len(train_rows) >= NUM_FOLDS:
        # Sorting by class stratifies the folds.
        rows_by_class = np.argsort(labels[train_rows], kind="stable")
        for fold, sub_progress in iter_with_progress(
            range(NUM_FOLDS), scale_progress(progress, 0.4, 1)
        ):
            rows = rows_by_class[fold::NUM_FOLDS]
            other_rows = np.setdiff1d(train_rows, rows)
            held_out.append((rows, fit_rows(other_rows, l2_penalty, sub_progress)))
    return LinearClassifier(
        max_abs,
        parameters[:-1] * column_scale[:, None],
        parameters[-1],
        np.concatenate([compute_logits(*fit) for fit in held_out]),
        np.concatenate([labels[rows] for rows, _ in held_out]),
    )


def _compute_column_scale(x: sparse.csr_array) -> np.ndarray:
    """Scale each column by its inverse document frequency over its range, to total variance 1."""
    value_range = (x.max(0) - x.min(0)).toarray()
    inverse_frequency = 1 + np.log((1 + x.shape[0]) / (1 + x.count_nonzero(0)))
    scale = inverse_frequency / np.where(value_range > 0, value_range, np.inf)
    variance = (x.multiply(x).mean(0) - x.mean(0) ** 2).clip(min=0)
    return scale / (np.sqrt(variance @ scale**2) or 1)


def _compute_cross_entropy(logits: np.ndarray, targets: np.ndarray) -> float:
    return -float((targets * scipy.special.log_softmax(logits, 1)).sum())


def _fit_logistic_regression(
    x: sparse.csr_array, targets: np.ndarray, l2_penalty: float
) -> np.ndarray:
    """Run L-BFGS, and return the weight with the bias as its last row."""
    # Centering is implicit, so that `x` stays sparse.
    mean = x.mean(0)
    shape = x.shape[1] + 1, targets.shape[1]

    def compute_loss_and_gradient(flat_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        send_heartbeat()
        parameters = flat_parameters.reshape(shape)
        logits = x @ parameters[:-1] + (parameters[-1] - mean @ parameters[:-1])
        residual = scipy.special.softmax(logits, 1) - targets
        bias_gradient = residual.sum(0)
        gradient = np.vstack([x.T @ residual - np.outer(mean, bias_gradient), bias_gradient])
        return (
            _compute_cross_entropy(logits, targets) + l2_penalty / 2 * (parameters**2).sum(),
            (gradient + l2_penalty * parameters).ravel(),
        )

    parameters = scipy.optimize.minimize(
        compute_loss_and_gradient,
        np.zeros(shape).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS, "ftol": LOSS_TOLERANCE},
    ).x.reshape(shape)
    parameters[-1] -= mean @ parameters[:-1]
    return parameters
