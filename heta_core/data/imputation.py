"""Mean imputation of missing features."""

import numpy as np


def impute_column_means(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Replace each NaN with its column's mean, or with 0 if the whole column is NaN.

    Args:
        values: Features of shape [num_nodes, num_features].

    Returns:
        The imputed features, and the number of replaced entries.
    """
    if not (is_missing := np.isnan(values)).any():
        return values, 0
    means = np.nansum(values, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, means, values), int(is_missing.sum())
