"""Constraints on the features of injected nodes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from heta_core.progress import send_heartbeat

FeatureConstraintName = Literal["unbounded", "range", "realistic"]
PERCENTILE = 95
# Unbounded features start at this multiple of a column's largest real magnitude. Neither paper has
# this factor. It replaces the many updates that would grow them to that magnitude.
UNBOUNDED_SCALE = 10.0


def _compute_row_norms(rows: sparse.csr_array) -> np.ndarray:
    return np.sqrt(rows.astype(np.float64).power(2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class FeatureConstraint:
    """The feasible set of features for the injected nodes of one type.

    Attributes:
        name: "unbounded", "range" or "realistic".
        low: The minimum of each column, shape [num_features].
        high: The maximum of each column, shape [num_features].
        is_integer: Whether each column must hold integers, shape [num_features].
        max_nonzeros: The maximum number of non-zero values in a row.
        max_l2_norm: The maximum L2 norm of a row.
    """

    name: FeatureConstraintName
    low: np.ndarray
    high: np.ndarray
    is_integer: np.ndarray
    max_nonzeros: int
    max_l2_norm: float

    @classmethod
    def from_features(
        cls, name: FeatureConstraintName, real_features: sparse.csr_array
    ) -> FeatureConstraint:
        """Derive a constraint from the features of one type's original nodes.

        Args:
            name: "unbounded" allows all finite values. "range" bounds each column by its real
                range. "realistic" also preserves integer columns, and bounds the non-zero count and
                the L2 norm by their `PERCENTILE`-th percentiles.
            real_features: Shape [num_nodes, num_features].

        Returns:
            The constraint for that node type.
        """
        num_features = real_features.shape[1]
        is_integer = np.zeros(num_features, dtype=bool)
        if name == "unbounded":
            infinity = np.full(num_features, np.inf, dtype=np.float32)
            return cls(name, -infinity, infinity, is_integer, num_features, np.inf)
        by_column = real_features.tocsc()
        low = by_column.min(axis=0).toarray()
        high = by_column.max(axis=0).toarray()
        if name == "range":
            return cls(name, low, high, is_integer, num_features, np.inf)
        is_integer = (
            np.bincount(real_features.indices[real_features.data % 1 != 0], minlength=num_features)
            == 0
        )
        max_nonzeros = int(np.percentile(np.diff(real_features.indptr), PERCENTILE))
        return cls(
            name,
            low,
            high,
            is_integer,
            max_nonzeros,
            float(np.percentile(_compute_row_norms(real_features), PERCENTILE)),
        )

    def find_violations(self, rows: sparse.csr_array) -> dict[str, np.ndarray]:
        """Find the feature rows that violate each rule of the feature constraint.

        Args:
            rows: The features to check, shape [num_rows, num_features].

        Returns:
            Description of the violation → boolean mask, shape [num_rows].
        """
        values = rows.data
        columns = rows.indices

        def compute_row_violation_mask(entry_mask: np.ndarray) -> np.ndarray:
            send_heartbeat()
            return np.diff(np.concatenate([[0], np.cumsum(entry_mask)])[rows.indptr]) > 0

        never_zero = (self.low > 0) | (self.high < 0)
        out_of_range = compute_row_violation_mask(
            (values < self.low[columns]) | (values > self.high[columns])
        )
        out_of_range |= (rows != 0) @ never_zero.astype(np.int64) < never_zero.sum()
        with np.errstate(invalid="ignore"):
            fractional = compute_row_violation_mask(self.is_integer[columns] & (values % 1 != 0))
        return {
            "a value that is not finite": compute_row_violation_mask(~np.isfinite(values)),
            "a value outside the range of the real nodes": out_of_range,
            "a non-integer value in an integer column": fractional,
            f"more than {self.max_nonzeros} non-zeros": np.diff(rows.indptr) > self.max_nonzeros,
            f"an L2 norm above {self.max_l2_norm:.4g}": _compute_row_norms(rows) > self.max_l2_norm,
        }

    def compute_feasible_mask(self, rows: sparse.csr_array) -> np.ndarray:
        """Compute a boolean mask of the feature rows that satisfy every rule of the constraint.

        Args:
            rows: The features to check, shape [num_rows, num_features].

        Returns:
            A boolean mask, shape [num_rows].
        """
        return ~np.any(list(self.find_violations(rows).values()), axis=0)
