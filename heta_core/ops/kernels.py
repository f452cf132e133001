"""Sparse kernels that are differentiable to any order.

The gradients of SpMM and SDDMM are expressed in these same two kernels. Dense operands have shape
[num_nodes, channels] with values [num_entries] or, for multi-head attention,
[num_heads, num_nodes, channels] with values [num_heads, num_entries].
"""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.ops.pattern import Pattern
from heta_core.progress import send_heartbeat

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", UserWarning)

# For fewer values, scatter_add sums the rows in less time than the setup of an SpMM takes.
MIN_SPMM_VALUES = 30_000


def spmm(pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
    """Multiply a sparse matrix by a dense one: out[i] = Σⱼ values[i, j] · dense[j].

    Args:
        pattern: The sparsity pattern.
        values: Its entries, shape [..., num_entries], or `None` for all ones.
        dense: Shape [..., num_cols, channels].

    Returns:
        Shape [..., num_rows, channels].
    """
    return _Spmm.dispatch_call(pattern, values, dense)


def sddmm(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """Compute the dot product left[i] · right[j] for each entry (i, j) of a pattern.

    Args:
        pattern: The sparsity pattern.
        left: Shape [..., num_rows, channels].
        right: Shape [..., num_cols, channels].

    Returns:
        Shape [..., num_entries].
    """
    return _Sddmm.dispatch_call(pattern, left, right)


def sum_rows(pattern: Pattern, values: Tensor) -> Tensor:
    """Sum the entries of each row of a sparse matrix.

    Args:
        pattern: The sparsity pattern.
        values: Its entries, shape [..., num_entries].

    Returns:
        Shape [..., num_rows].
    """
    return _RowSums.dispatch_call(pattern, values)


def broadcast_to_entries(pattern: Pattern, row_values: Tensor) -> Tensor:
    """Copy each row's value to all entries of that row.

    Args:
        pattern: The sparsity pattern.
        row_values: Shape [..., num_rows].

    Returns:
        Shape [..., num_entries].
    """
    return _RowBroadcast.dispatch_call(pattern, row_values)


def gather_last_dim(values: Tensor, index: Tensor) -> Tensor:
    """Compute `values[..., index]` with `gather`, which is the fastest way on the CPU.

    Args:
        values: Shape [..., size].
        index: int64 indices into the last dimension, shape [num_indices].

    Returns:
        Shape [..., num_indices].
    """
    return values.gather(-1, index.expand(*values.shape[:-1], -1))


def _spmm_transposed(pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
    transposed, order = pattern.transposed
    return spmm(transposed, None if values is None else gather_last_dim(values, order), dense)


def _flatten_heads(dense: Tensor) -> Tensor:
    return dense.flatten(0, -2).contiguous()


class _Kernel(torch.autograd.Function):
    """An autograd function whose forward computation can also be called directly."""

    compute_output: ClassVar[Callable[..., Tensor]]

    @classmethod
    def dispatch_call(cls, *operands: Any) -> Tensor:
        """Call the kernel, and bypass autograd if gradients are disabled.

        On a small graph, the overhead of `apply` equals the cost of the kernel.
        """
        send_heartbeat()
        return cls.apply(*operands) if torch.is_grad_enabled() else cls.compute_output(*operands)


class _Spmm(_Kernel):
    @staticmethod
    def compute_output(pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
        shape = (*dense.shape[:-2], pattern.num_rows, dense.shape[-1])
        if len(pattern) == 0:
            return dense.new_zeros(shape)
        tiled = pattern.tile_diagonal(dense.shape[:-2].numel())
        # The same product as a CSR matmul, and about three times as fast on the CPU at width 64.
        # Detached operands let torch skip the bookkeeping for its own backward pass.
        return functional.embedding_bag(
            tiled.col,
            _flatten_heads(dense.detach()),
            tiled.offsets,
            mode="sum",
            per_sample_weights=None if values is None else values.detach().flatten().contiguous(),
            include_last_offset=True,
        ).view(shape)

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[1] else None)
        return _Spmm.compute_output(pattern, values, dense)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,) = grads
        (values, dense) = ctx.saved_tensors
        _, needs_values_grad, needs_dense_grad = ctx.needs_input_grad
        return (
            None,
            sddmm(ctx.pattern, grad, dense) if needs_values_grad else None,
            _spmm_transposed(ctx.pattern, values, grad) if needs_dense_grad else None,
        )


class _Sddmm(_Kernel):
    @staticmethod
    def compute_output(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        values = left.new_zeros(*left.shape[:-2], len(pattern))
        if len(pattern) == 0:
            return values
        tiled = pattern.tile_diagonal(left.shape[:-2].numel())
        size = (tiled.num_rows, tiled.num_cols)
        matrix = torch.sparse_csr_tensor(
            tiled.offsets, tiled.col, values.view(-1), size, check_invariants=False
        )
        torch.sparse.sampled_addmm(
            matrix, _flatten_heads(left), _flatten_heads(right).T, beta=0.0, out=matrix
        )
        return matrix.values().view_as(values)

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _Sddmm.compute_output(pattern, left, right)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,) = grads
        (left, right) = ctx.saved_tensors
        _, needs_left_grad, needs_right_grad = ctx.needs_input_grad
        return (
            None,
            spmm(ctx.pattern, grad, right) if needs_left_grad else None,
            _spmm_transposed(ctx.pattern, grad, left) if needs_right_grad else None,
        )


class _RowSums(_Kernel):
    @staticmethod
    def compute_output(pattern: Pattern, values: Tensor) -> Tensor:
        if values.numel() < MIN_SPMM_VALUES:
            sums = values.new_zeros(*values.shape[:-1], pattern.num_rows)
            return sums.scatter_add_(-1, pattern.row.expand_as(values), values)
        ones = values.new_ones(*values.shape[:-1], pattern.num_cols, 1)
        return _Spmm.compute_output(pattern, values, ones).squeeze(-1)

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor) -> Tensor:
        ctx.pattern = pattern
        return _RowSums.compute_output(pattern, values)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, broadcast_to_entries(ctx.pattern, *grads)


class _RowBroadcast(_Kernel):
    @staticmethod
    def compute_output(pattern: Pattern, row_values: Tensor) -> Tensor:
        return gather_last_dim(row_values, pattern.row)

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, row_values: Tensor) -> Tensor:
        ctx.pattern = pattern
        return _RowBroadcast.compute_output(pattern, row_values)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, sum_rows(ctx.pattern, *grads)
