"""Finite per-edge values on absent edges, so that their weight 0 does not multiply infinity.

Only values on edges of weight 0 change. They affect the gradient of those edges, not the logits.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from heta_core.models.pyg_edge_ids import is_in_place, iter_tensors

# A smaller denominator is the epsilon that remains of a sum over no edges.
MIN_DENOMINATOR = 1e-6
DIVISION_FUNCTIONS = ("div", "truediv", "divide", "true_divide")
# Functions that divide by their first argument, as `pow` does with a negative exponent.
RECIPROCAL_FUNCTIONS = ("rdiv", "rtruediv", "reciprocal", "rsqrt")
ARITHMETIC_FUNCTIONS = (
    *DIVISION_FUNCTIONS,
    *RECIPROCAL_FUNCTIONS,
    *("add", "radd", "sub", "rsub", "mul", "rmul", "neg", "exp", "pow", "sqrt", "clamp"),
)
RESHAPING_FUNCTIONS = ("view", "reshape", "unsqueeze", "squeeze", "getitem")


class AbsentEdgeGuard:
    """A record of the absent edges in per-edge tensors, which guards `exp` and division on them."""

    def __init__(self) -> None:
        self._absent_masks = WeakIdKeyDictionary()
        self._exponentials = WeakIdKeyDictionary()

    def guard_gathered_values(self, source: Tensor, values: Tensor, is_absent: Tensor) -> Tensor:
        """Record the absent edges of per-edge values, and zero their non-finite values.

        Args:
            source: The per-node tensor that `values` was gathered from.
            values: The per-edge values.
            is_absent: A mask that is broadcastable to the shape of `values`.

        Returns:
            The values to use instead.
        """
        if not source.sum().isfinite():
            values = values.masked_fill(is_absent & ~values.isfinite(), 0)
        self._absent_masks[values] = is_absent
        return values

    def call_function(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        """Call a torch function, without overflow or division by zero on absent edges.

        Args:
            name: The function's name, without leading and trailing underscores.
            function: The function.
            args: Its positional arguments.
            kwargs: Its keyword arguments.

        Returns:
            Its result.
        """
        is_tracked_function = name in ARITHMETIC_FUNCTIONS or name in RESHAPING_FUNCTIONS
        operands = iter_tensors(args) if is_tracked_function else ()
        operand = next((tensor for tensor in operands if tensor in self._absent_masks), None)
        if operand is None:
            return function(*args, **kwargs)
        is_absent = self._absent_masks[operand]
        fill = operand.masked_fill_ if is_in_place(function) else operand.masked_fill
        is_negative_power = name == "pow" and isinstance(args[-1], int | float) and args[-1] < 0
        if name == "exp":
            # A softmax subtracts the maximum of the present edges, which an absent one can exceed.
            limit = math.log(torch.finfo(operand.dtype).max) / 4
            args = [fill(is_absent & (operand > limit), limit)]
        elif (name in RECIPROCAL_FUNCTIONS or is_negative_power) and operand is args[0]:
            args = [fill(self._find_zero_denominators(operand), 1), *args[1:]]
        elif name in DIVISION_FUNCTIONS and len(args) == 2:
            args = self._guard_division(function, *args)
        result = function(*args, **kwargs)
        if name in ARITHMETIC_FUNCTIONS:
            self._absent_masks[result] = is_absent
        elif result.numel() == is_absent.numel() == operand.numel() and (
            # Indexing by a tensor can reorder the edges.
            next(iter_tensors(args[1:]), None) is None
        ):
            self._absent_masks[result] = is_absent.reshape(result.shape)
        if name == "exp":
            self._exponentials[result] = True
        return result

    def _find_zero_denominators(self, denominator: Tensor) -> Tensor:
        return self._absent_masks[denominator] & (denominator.abs() <= MIN_DENOMINATOR)

    def _guard_division(
        self, function: Callable[..., Any], numerator: Any, denominator: Any
    ) -> list[Any]:
        """Normalize an absent edge of an isolated node as if it were the node's only edge."""
        if not isinstance(denominator, Tensor) or denominator not in self._absent_masks:
            return [numerator, denominator]
        is_zero = self._find_zero_denominators(denominator)
        is_softmax = isinstance(numerator, Tensor) and numerator in self._exponentials
        if is_softmax and not is_in_place(function):
            numerator = torch.where(is_zero, 1, numerator)
        return [numerator, denominator.masked_fill(is_zero, 1)]
