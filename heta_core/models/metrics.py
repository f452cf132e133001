"""Micro-F1 and macro-F1 of node classification."""

from typing import NamedTuple

import numpy as np


class Scores(NamedTuple):
    """F1 scores of a single-label classification, from 0 to 1.

    Attributes:
        micro_f1: The micro-averaged F1, which equals accuracy.
        macro_f1: The unweighted mean of the per-class F1.
    """

    micro_f1: float
    macro_f1: float


def compute_f1_scores(y_true: np.ndarray, y_pred: np.ndarray) -> Scores:
    """Compute micro-F1 and macro-F1.

    Args:
        y_true: True class indices, [num_nodes].
        y_pred: Predicted class indices, [num_nodes].

    Returns:
        Both scores. As in scikit-learn, macro-F1 averages over the classes in either argument.
    """
    num_classes = max(y_true.max(), y_pred.max()) + 1
    true_positives = np.bincount(y_true[y_true == y_pred], minlength=num_classes)
    occurrence_counts = np.bincount(np.concatenate([y_true, y_pred]), minlength=num_classes)
    present_mask = occurrence_counts > 0
    return Scores(
        float(true_positives.sum() / len(y_true)),
        float((2 * true_positives[present_mask] / occurrence_counts[present_mask]).mean()),
    )
