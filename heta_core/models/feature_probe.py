"""A fast estimate of whether the target nodes' features predict their class."""

import numpy as np

from heta_core.graph import Graph
from heta_core.models.layers import compute_column_max_abs

# The threshold on balanced accuracy, rescaled so that random guessing is 0 and the maximum is 1.
MIN_ADJUSTED_BALANCED_ACCURACY = 0.1


def has_informative_features(graph: Graph) -> bool:
    """Test whether a nearest-centroid classifier's validation accuracy exceeds chance level.

    A false negative only adds hyperparameter variants to train.

    Args:
        graph: The training graph. Its test labels are not read.

    Returns:
        Whether the adjusted balanced accuracy exceeds `MIN_ADJUSTED_BALANCED_ACCURACY`. False if
        the target type has no features.
    """
    features = graph.nodes[graph.schema.target].features
    if features is None:
        return False
    train_rows, val_rows = (
        features[indices].multiply(1 / compute_column_max_abs(features)).tocsr()
        for indices in (graph.split.train, graph.split.val)
    )
    train_labels = graph.labels[graph.split.train]
    val_labels = graph.labels[graph.split.val]
    classes = np.unique(train_labels)
    mean = train_rows.mean(0)
    # Cosine similarity after centering: Euclidean distance favors large classes' stable centroids.
    directions = np.stack([train_rows[train_labels == label].mean(0) - mean for label in classes])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-12)
    predictions = classes[(val_rows @ directions.T - directions @ mean).argmax(1)]
    recalls = [
        np.mean(predictions[val_labels == label] == label) for label in np.unique(val_labels)
    ]
    random_baseline = 1 / len(recalls)
    return bool(
        np.mean(recalls) > random_baseline + MIN_ADJUSTED_BALANCED_ACCURACY * (1 - random_baseline)
    )
