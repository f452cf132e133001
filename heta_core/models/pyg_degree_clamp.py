"""One-sided derivatives of max(degree, 1), the denominator of a mean, at its kink.

At degree 1, adding an edge increases the denominator, and removing the edge leaves it unchanged.
Autograd uses one derivative for both, which is wrong for one of them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from heta_core.models.pyg_edge_ids import REARRANGING_FUNCTIONS, is_in_place

CLAMP_FUNCTIONS = ("clamp", "clamp_min", "clip")
LINEAR_FUNCTIONS = REARRANGING_FUNCTIONS | {"clone", "contiguous", "to", "float", "double"}


class DegreeClampTracker:
    """A record of weighted degrees, whose `clamp` gets the derivative in each edge's direction."""

    def __init__(self) -> None:
        self._absent_terms = WeakIdKeyDictionary()

    def add_degrees(self, degrees: Tensor, compute_absent_terms: Callable[[], Tensor]) -> None:
        """Start to track a sum of constants over weighted edges.

        Args:
            degrees: The sum.
            compute_absent_terms: Computes the same sum over the edges of weight 0 only: zeros that
                have those edges' gradient.
        """
        self._absent_terms[degrees] = compute_absent_terms

    def clamp_degrees(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Tensor | None:
        """Call a torch function if it clamps a tracked sum to a positive minimum.

        Args:
            name: The function's name, without leading and trailing underscores.
            function: The function.
            args: Its positional arguments.
            kwargs: Its keyword arguments.

        Returns:
            The clamped sum, or `None` for any other call.
        """
        if name not in CLAMP_FUNCTIONS or not self._is_first_argument_tracked(args):
            return None
        degrees, *other_args = args
        minimum = kwargs.get("min", other_args[0] if other_args else None)
        if not isinstance(minimum, int | float) or minimum <= 0:
            return None
        clamped = function(degrees.clone(), *other_args, **kwargs)
        result = clamped.where(degrees != minimum, minimum + self._absent_terms[degrees]())
        return degrees.copy_(result) if is_in_place(function) else result

    def track_call(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        result: Any,
    ) -> None:
        """Track the result of a torch function that rearranges a tracked sum.

        Args:
            name: The function's name, without leading and trailing underscores.
            function: The function.
            args: Its positional arguments.
            kwargs: Its keyword arguments.
            result: Its return value.
        """
        if not self._is_first_argument_tracked(args):
            return
        degrees, *other_args = args
        compute_absent_terms = self._absent_terms[degrees]
        if is_in_place(function):
            del self._absent_terms[degrees]
        elif name in LINEAR_FUNCTIONS and isinstance(result, Tensor):
            self.add_degrees(
                result, lambda: function(compute_absent_terms(), *other_args, **kwargs)
            )

    def _is_first_argument_tracked(self, args: Sequence[Any]) -> bool:
        return bool(args) and isinstance(args[0], Tensor) and args[0] in self._absent_terms
