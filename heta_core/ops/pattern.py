"""Sparsity patterns of CSR matrices. The values are stored separately, as dense tensors."""

from functools import cached_property

import torch
from scipy import sparse
from torch import Tensor

from heta_core.progress import send_heartbeat


class Pattern:
    """A CSR sparsity pattern: row i has the columns `col[offsets[i]:offsets[i + 1]]`.

    Attributes:
        offsets: The row pointers as int32, shape [num_rows + 1].
        col: The column of each entry as int32, shape [num_entries].
        num_rows: The number of rows.
        num_cols: The number of columns.
    """

    def __init__(self, offsets: Tensor, col: Tensor, num_cols: int) -> None:
        send_heartbeat()
        self.offsets = offsets.int()
        self.col = col.int()
        self.num_rows = len(offsets) - 1
        self.num_cols = num_cols
        self._tiled: dict[int, Pattern] = {}

    @classmethod
    def from_sorted(cls, row: Tensor, col: Tensor, num_rows: int, num_cols: int) -> Pattern:
        """Build a pattern from COO indices that are sorted by row.

        Args:
            row: Non-decreasing row indices, shape [num_entries].
            col: Column indices, shape [num_entries].
            num_rows: The number of rows.
            num_cols: The number of columns.

        Returns:
            The pattern, with the entries in the same order.
        """
        bounds = torch.arange(num_rows + 1, dtype=row.dtype, device=row.device)
        return cls(torch.searchsorted(row.contiguous(), bounds), col, num_cols)

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array, device: torch.device) -> Pattern:
        """Copy the sparsity pattern of a SciPy CSR matrix to `device`.

        Args:
            matrix: A CSR matrix.
            device: The device of the index tensors.

        Returns:
            The pattern, with the entries in the order of `matrix.data`.
        """
        offsets = torch.tensor(matrix.indptr, device=device)
        col = torch.tensor(matrix.indices, device=device)
        return cls(offsets, col, matrix.shape[1])

    @classmethod
    def make_identity(cls, size: int, device: torch.device) -> Pattern:
        """Build the pattern of an identity matrix.

        Args:
            size: The number of rows and columns.
            device: The device of the index tensors.

        Returns:
            A pattern with one entry per row, on the diagonal.
        """
        offsets = torch.arange(size + 1, device=device)
        return cls(offsets, offsets[:-1], size)

    def __len__(self) -> int:
        return len(self.col)

    @cached_property
    def row(self) -> Tensor:
        """The row of each entry as int64, shape [num_entries]."""
        return torch.repeat_interleave(self.offsets.diff().long(), output_size=len(self))

    @cached_property
    def col_int64(self) -> Tensor:
        """The column of each entry as int64, for indexing; shape [num_entries]."""
        return self.col.long()

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transposed pattern, and the index in this pattern of each of its entries."""
        row, order = self.col.sort(stable=True)
        col = self.row.index_select(0, order)
        return Pattern.from_sorted(row, col, self.num_cols, self.num_rows), order

    def get_row_entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """List the indices of the non-zero entries in the rows `rows`.

        Args:
            rows: Row indices, which may repeat; shape [num_selected_rows].

        Returns:
            Two tensors with one element per entry of these rows: the index of its row in `rows`,
            and its index in this pattern.
        """
        starts = self.offsets.index_select(0, rows).long()
        ends = self.offsets[1:].index_select(0, rows).long()
        counts = ends - starts
        row_index = torch.repeat_interleave(counts)
        shifts = (ends - counts.cumsum(0)).index_select(0, row_index)
        return row_index, torch.arange(len(row_index), device=rows.device) + shifts

    def slice_top_left(self, num_rows: int, num_cols: int) -> Pattern:
        """Return the pattern of the top-left submatrix.

        Args:
            num_rows: The number of leading rows.
            num_cols: The number of leading columns, which must contain all entries of these rows.

        Returns:
            A pattern whose entries are a prefix of this pattern's.
        """
        if (num_rows, num_cols) == (self.num_rows, self.num_cols):
            return self
        offsets = self.offsets[: num_rows + 1]
        return Pattern(offsets, self.col[: int(offsets[-1])], num_cols)

    def pad_to_shape(self, num_rows: int, num_cols: int) -> Pattern:
        """Append empty rows and columns.

        Args:
            num_rows: The new number of rows, at least the present one.
            num_cols: The new number of columns, at least the present one.

        Returns:
            A pattern with the same entries.
        """
        if (num_rows, num_cols) == (self.num_rows, self.num_cols):
            return self
        empty_rows = self.offsets[-1:].expand(num_rows - self.num_rows)
        padded = Pattern(torch.cat([self.offsets, empty_rows]), self.col, num_cols)
        padded.row = self.row
        return padded

    def append_entries(self, row: Tensor, col: Tensor) -> Pattern:
        """Insert entries at the ends of their rows, without sorting the existing ones.

        Args:
            row: The new entries' rows, in any order, shape [num_new_entries].
            col: Their columns, shape [num_new_entries].

        Returns:
            A pattern of the same shape.
        """
        row, order = (row + 1).sort(stable=True)
        offsets = self.offsets + row.bincount(minlength=len(self.offsets)).cumsum(0)
        positions = self.offsets.index_select(0, row) + torch.arange(len(row), device=row.device)
        num_entries = len(self) + len(row)
        is_existing = row.new_ones(num_entries, dtype=torch.bool).index_fill_(0, positions, False)
        merged_col = self.col.new_empty(num_entries).masked_scatter_(is_existing, self.col)
        merged_col.index_copy_(0, positions, col.int().index_select(0, order))
        return Pattern(offsets, merged_col, self.num_cols)

    def tile_diagonal(self, num_copies: int) -> Pattern:
        """Repeat the pattern along a block diagonal, so that one kernel call covers all heads.

        Args:
            num_copies: The number of blocks.

        Returns:
            A memoized pattern of shape [num_copies · num_rows, num_copies · num_cols].
        """
        if num_copies == 1:
            return self
        if num_copies not in self._tiled:
            shift = torch.arange(num_copies, dtype=torch.int32, device=self.col.device)[:, None]
            ends = (self.offsets[1:] + shift * len(self)).flatten()
            col = (self.col + shift * self.num_cols).flatten()
            offsets = torch.cat([self.offsets[:1], ends])
            self._tiled[num_copies] = Pattern(offsets, col, num_copies * self.num_cols)
        return self._tiled[num_copies]
