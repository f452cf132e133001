"""The nodes of one type, and access to their columns across the tables that describe them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from heta_core.data.plan.model import ColumnPlan, TablePlan
from heta_core.data.read_errors import ReadError
from heta_core.data.tables.table import Table, convert_to_text

MULTI_LABEL_MESSAGE = "This is a multi-label task, and HeTa Lab handles one class per node."


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The rows of one table that describe nodes of one type.

    Attributes:
        table: The table.
        entry: The table's entry in the plan.
        row_indices: The zero-based positions of the rows, shape [num_rows].
        node_indices: The node of each of these rows, shape [num_rows], without repetitions.
    """

    table: Table
    entry: TablePlan
    row_indices: np.ndarray
    node_indices: np.ndarray

    @cached_property
    def _node_index(self) -> pd.Index:
        is_identity = np.array_equal(self.node_indices, np.arange(len(self.node_indices)))
        return pd.RangeIndex(len(self.node_indices)) if is_identity else pd.Index(self.node_indices)

    def get_cells(self, column: str) -> pd.Series:
        """Return the selected cells of a column.

        Args:
            column: Name of the column.

        Returns:
            The cells, shape [num_rows], indexed by node.
        """
        cells = self.table.column_arrays[column]
        is_complete = len(self.row_indices) == len(cells)
        return pd.Series(
            cells if is_complete else cells[self.row_indices], self._node_index, copy=False
        )

    def get_row_number(self, node_index: int) -> object:
        """Return the number of the row that describes a node.

        Args:
            node_index: One of `node_indices`.

        Returns:
            The row's label in `table.rows`.
        """
        return self.table.rows.index[self.row_indices[(self.node_indices == node_index).argmax()]]


@dataclass(frozen=True, eq=False)
class NodeColumn:
    """One attribute of the nodes of a type, which one or several tables provide.

    Attributes:
        node_type: The type of the nodes.
        node_count: The number of nodes.
        parts: Each providing table's rows, with the name of its column or matrix.
    """

    node_type: str
    node_count: int
    parts: Sequence[tuple[RowSelection, str]]

    @property
    def table(self) -> Table:
        """The first table that provides the column."""
        return self.parts[0][0].table

    @property
    def name(self) -> str:
        """The column's name in `table`."""
        return self.parts[0][1]

    @property
    def entries(self) -> list[ColumnPlan]:
        """The column's plan entry in each table."""
        return [selection.entry.columns[name] for selection, name in self.parts]

    @property
    def encoding(self) -> ColumnPlan:
        """The entry that says how the column is encoded as features of `node_type`."""
        entry = self.entries[0]
        return entry.feature or entry.by_node_type.get(self.node_type, entry)

    @property
    def is_matrix(self) -> bool:
        """Whether the column is one of `table.matrices`."""
        return self.name in self.table.matrices

    @cached_property
    def cells(self) -> pd.Series:
        """The cells, shape [node_count], indexed by node. A missing text cell is ""."""
        pieces = [selection.get_cells(name) for selection, name in self.parts]
        is_text = any(isinstance(piece.dtype, pd.StringDtype) for piece in pieces)
        cells = pieces[0]
        if len(pieces) > 1:
            cells = pd.concat(map(convert_to_text, pieces) if is_text else pieces)
            cells = self._drop_equal_duplicates(cells[cells != ""] if is_text else cells.dropna())
        if isinstance(cells.index, pd.RangeIndex) and len(cells) == self.node_count:
            return cells
        cells = cells.reindex(range(self.node_count))
        return cells.fillna("") if is_text else cells

    @property
    def text(self) -> pd.Series:
        """`cells` as text, with "" for missing values."""
        return convert_to_text(self.cells)

    def make_error(self, node_index: int, message: str, setting: str | None = None) -> ReadError:
        """Build an error that names the table and row of a node's cell.

        Args:
            node_index: The node.
            message: Description of the problem.
            setting: The read setting that fixes it. Default: the column's entry.

        Returns:
            The error, for the caller to raise.
        """
        selection, name = next(
            (part for part in reversed(self.parts) if node_index in part[0].node_indices),
            self.parts[0],
        )
        row = selection.get_row_number(node_index)
        return selection.table.make_row_error(row, message, name, setting)

    def _drop_equal_duplicates(self, cells: pd.Series) -> pd.Series:
        repeated = convert_to_text(cells[cells.index.duplicated(keep=False)])
        if len(conflicts := repeated[repeated != repeated.groupby(level=0).transform("first")]):
            tables = " and ".join(dict.fromkeys(part[0].table.name for part in self.parts))
            raise self.make_error(
                conflicts.index[0],
                f"{tables} give this node different values of {self.name!r}. Correct them, or "
                "ignore one of the columns.",
            )
        return cells[~cells.index.duplicated()]


@dataclass(eq=False)
class NodeGroup:
    """The nodes of one type.

    Attributes:
        node_type: The type's name.
        ids: The node ids as text, shape [num_nodes]. Only those of a wide table may be empty.
        selections: The rows that describe the nodes: first of node tables, then attribute tables.
        has_named_ids: Whether the ids come from the input, and are not row positions.
    """

    node_type: str
    ids: pd.Index
    selections: list[RowSelection] = field(default_factory=list)
    has_named_ids: bool = True

    def find_column(self, role: str) -> NodeColumn | None:
        """Find the nodes' name or label, which may be spread over several tables.

        Args:
            role: "name" or "label".

        Returns:
            The union of the columns that have `role`, or None if there is none.
        """
        parts = [
            (selection, name)
            for selection in self.selections
            for name in selection.entry.list_columns(role)
        ]
        return NodeColumn(self.node_type, len(self.ids), parts) if parts else None

    def list_columns(self, *roles: str | None) -> list[NodeColumn]:
        """List the columns that have one of `roles`, or whose `feature` entry has.

        Columns of the same name, in tables that describe different nodes, count as one.

        Args:
            roles: The roles. None selects the undecided columns.

        Returns:
            The columns, in the order of the tables and of their entries.
        """
        parts_by_key: dict[tuple[str, int], list[tuple[RowSelection, str]]] = {}
        for index, selection in enumerate(self.selections):
            disjoint_selections = {
                other
                for other in self.selections[:index]
                if not np.isin(selection.node_indices, other.node_indices).any()
            }
            for name, entry in selection.entry.columns.items():
                if entry.role not in roles and not (entry.feature and entry.feature.role in roles):
                    continue
                parts = parts_by_key.get((name, 0), [])
                is_continuation = name not in selection.table.matrices and all(
                    other in disjoint_selections for other, _ in parts
                )
                key = name, 0 if is_continuation or not parts else index
                parts_by_key.setdefault(key, []).append((selection, name))
        return [NodeColumn(self.node_type, len(self.ids), parts) for parts in parts_by_key.values()]
