"""The PCA projection and confusion matrix of a victim's predictions."""

import numpy as np

from heta_core.graph import Graph

# A float32 probability underflows below this value, at a logit difference of about 87.
MIN_PROBABILITY = np.finfo(np.float32).tiny


def project_logits(graph: Graph, *stages: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Project the centered logits onto the two principal axes of the first stage's test nodes.

    All stages share one linear projection, so displacements between stages are comparable.

    Args:
        graph: The clean graph.
        *stages: Class probabilities, each of shape [num_target_nodes, num_classes].

    Returns:
        Each stage's points, shape [num_target_nodes, 2], and the fraction of variance explained.
    """
    log_probs = [np.log(np.maximum(stage, MIN_PROBABILITY), dtype=float) for stage in stages]
    logits = [values - values.mean(1, keepdims=True) for values in log_probs]
    mean = logits[0][graph.split.test].mean(0)
    centered = logits[0][graph.split.test] - mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    axes = axes[:, :-3:-1]
    # An eigenvector's sign is arbitrary. Fixing it keeps a figure the same on every machine.
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), [0, 1]])
    explained_variance_ratio = variances[-2:].sum() / variances.sum() if variances.sum() else 1.0
    return [(values - mean) @ axes for values in logits], float(explained_variance_ratio)


def compute_confusion_matrix(graph: Graph, probabilities: np.ndarray) -> np.ndarray:
    """Count the test nodes by true and predicted class.

    Args:
        graph: The graph, with its test labels.
        probabilities: Shape [num_target_nodes, num_classes].

    Returns:
        Shape [num_classes, num_classes], with the true classes as rows.
    """
    test = graph.split.test
    num_classes = len(graph.class_names)
    flat_indices = graph.labels[test] * num_classes + probabilities[test].argmax(1)
    return np.bincount(flat_indices, minlength=num_classes**2).reshape(num_classes, num_classes)
