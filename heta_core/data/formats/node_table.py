"""Assembly of one node type's table from arrays with a row per node."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from heta_core.data.classes import get_class_range
from heta_core.data.formats.arrays import convert_to_class_values, require_node_indices
from heta_core.data.plan.model import ColumnPlan
from heta_core.data.read_options import SplitPart
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError


@dataclass
class NodeTableBuilder:
    """The columns and feature matrices of one node type. Row i is node i.

    Attributes:
        node_type: The name of the node type, and of its table.
        count: The number of nodes.
        columns: One value per node, by column name.
        matrices: Features of shape [count, num_features], by name.
        column_plans: The entry of each column, matrix and unused attribute.
    """

    node_type: str
    count: int
    columns: dict[str, Any] = field(default_factory=dict)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    column_plans: dict[str, ColumnPlan] = field(default_factory=dict)

    @property
    def has_labels(self) -> bool:
        """Whether a label column was added."""
        return any(column_plan.role == "label" for column_plan in self.column_plans.values())

    def _check_row_count(self, name: str, values: Any) -> None:
        if values.shape[:1] != (self.count,):
            raise DataError(
                f"{name} must have {self.count:,} rows, one per {self.node_type} node, but has "
                f"shape {values.shape}."
            )

    def add_column(self, name: str, values: np.ndarray, column_plan: ColumnPlan) -> None:
        """Add a column of numbers or strings.

        Args:
            name: The column's name.
            values: Shape [count].
            column_plan: The column's entry in the plan.

        Raises:
            DataError: If `values` does not have one row per node.
        """
        self._check_row_count(name, values)
        self.columns[name] = pd.array(values, "str") if values.dtype.kind in "OSU" else values
        self.column_plans[name] = column_plan

    def add_features(self, name: str, matrix: Matrix) -> None:
        """Add a dense or sparse feature matrix.

        Args:
            name: The matrix's name.
            matrix: Shape [count, ...]. Further dimensions are flattened.

        Raises:
            DataError: If `matrix` is not numeric, or does not have one row per node.
        """
        self._check_row_count(name, matrix)
        if matrix.dtype.kind not in "biuf":
            raise DataError(f"{name} must be numeric, but has the dtype {matrix.dtype}.")
        if 0 not in matrix.shape:
            self.matrices[name] = matrix.reshape(self.count, -1)
            self.column_plans[name] = ColumnPlan(role="vector")

    def add_unused(self, name: str, reason: str, values: Any = None) -> None:
        """Report an unused array. If it has one row per node, the user can still give it a role.

        Args:
            name: The array's name.
            reason: Why it is unused.
            values: The dense or sparse array, if it was read.
        """
        if getattr(values, "shape", ())[:1] == (self.count,):
            if isinstance(values, np.ndarray) and values.size == self.count:
                values = values.ravel()
                values = values.astype(np.int8) if values.dtype == bool else values
                self.add_column(name, values, ColumnPlan())
            elif values.dtype.kind in "biuf":
                self.add_features(name, values)
        self.column_plans[name] = ColumnPlan(role="ignore", reason=reason)

    def add_labels(self, name: str, values: Any, *, keep_indices: bool = False) -> None:
        """Add the label column.

        Args:
            name: The array's name.
            values: Class indices, one-hot rows or class names, with one row per node.
            keep_indices: Whether classes keep their indices even if no node has class 0.

        Raises:
            DataError: If a node has several labels, or `values` does not have one row per node.
        """
        labels = convert_to_class_values(name, values)
        class_names = None
        # Strings, and the classes -1 and 1, are read as the values of a table's column are.
        is_indices = labels.dtype.kind == "i" and set(np.unique(labels)) != {-1, 1}
        if is_indices and (keep_indices or (labels == 0).any()):
            class_names = tuple(f"class {label}" for label in get_class_range(labels))
        self.add_column(name, labels, ColumnPlan(role="label", class_names=class_names))

    def convert_to_mask(self, name: str, values: np.ndarray) -> np.ndarray:
        """Convert the node indices or the mask of one part of a split to a mask.

        Args:
            name: The array's name. One that contains "mask", or has the dtype bool, is a mask.
            values: The array.

        Returns:
            A boolean mask of shape [count].

        Raises:
            DataError: If an index is out of range, or a mask has the wrong size.
        """
        if values.dtype == bool or "mask" in name.lower():
            if values.size != self.count:
                raise DataError(
                    f"{name} must have shape ({self.count},), one value per {self.node_type} "
                    f"node, got {values.shape}."
                )
            return values.ravel() != 0
        mask = np.zeros(self.count, bool)
        mask[require_node_indices(name, values, self.node_type, self.count)] = True
        return mask

    def add_split_part(self, name: str, part: SplitPart, values: np.ndarray) -> None:
        """Add one part of the split.

        Args:
            name: The array's name.
            part: The part.
            values: Node indices or a mask, as for `convert_to_mask`.

        Raises:
            DataError: If an index is out of range, or a mask has the wrong size.
        """
        mask = self.convert_to_mask(name, values).astype(np.int8)
        self.add_column(name, mask, ColumnPlan(role="split", split_part=part))
