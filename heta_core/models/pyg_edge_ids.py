"""Tracking of which input edge each element of a derived index tensor belongs to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

NO_EDGE_ID = 0
"""The id of an element that belongs to no input edge, such as a self-loop that a layer adds."""

# fmt: off
# Functions that select or rearrange the elements of their first argument.
REARRANGING_FUNCTIONS = frozenset({
    "getitem", "index_select", "gather", "masked_select", "take_along_dim", "select", "narrow",
    "view", "view_as", "reshape", "reshape_as", "flatten", "ravel", "squeeze", "unsqueeze",
    "expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile", "flip", "flipud",
    "roll", "t", "T", "mT", "transpose", "permute", "movedim", "unbind", "split", "chunk",
    "tensor_split",
})
CONCATENATING_FUNCTIONS = frozenset({
    "cat", "concat", "concatenate", "stack", "hstack", "vstack", "column_stack",
})
ELEMENTWISE_FUNCTIONS = frozenset({
    "clone", "contiguous", "detach", "data", "to", "long", "int", "cpu", "cuda", "copy", "add",
    "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "div", "floordiv", "floor_divide",
    "mod", "remainder", "clamp", "minimum", "maximum", "where",
})
# fmt: on


def iter_tensors(value: object) -> Iterator[Tensor]:
    """Yield the tensors in a tensor or in nested lists, tuples and dictionaries.

    Args:
        value: Any object.

    Yields:
        Each tensor, in order.
    """
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_tensors(item)


def is_index_tensor(value: object) -> bool:
    """Check whether a value is a tensor of a dtype that torch accepts as an index.

    Args:
        value: Any object.

    Returns:
        Whether it is an int32 or int64 tensor.
    """
    return isinstance(value, Tensor) and value.dtype in (torch.int32, torch.int64)


def is_in_place(function: Callable[..., Any]) -> bool:
    """Check by its name whether a torch function modifies its first argument.

    Args:
        function: The function.

    Returns:
        Whether the name has one trailing underscore, as `clamp_` has.
    """
    return function.__name__.endswith("_") and not function.__name__.endswith("__")


class EdgeIdTracker:
    """A map from index tensors to their edge ids, which follows the operations on them.

    The ids have the shape of their tensor. The result of an unknown operation has no ids.
    """

    def __init__(self) -> None:
        self._edge_ids = WeakIdKeyDictionary()

    def get_edge_ids(self, value: object) -> Tensor | None:
        """Return the edge id of each element of an index tensor.

        Args:
            value: Any argument of a torch function.

        Returns:
            The ids, or `None` unless `value` is a tensor that derives from the input edges.
        """
        return self._edge_ids.get(value) if is_index_tensor(value) else None

    def set_edge_ids(self, tensor: Tensor, edge_ids: Tensor) -> None:
        """Start to track an index tensor.

        Args:
            tensor: An index tensor.
            edge_ids: Its ids, broadcastable to its shape.
        """
        self._edge_ids[tensor] = edge_ids.to(tensor.device).expand_as(tensor)

    def track_call(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        result: Any,
    ) -> None:
        """Derive the edge ids of a torch function's result from those of its arguments.

        Args:
            name: The function's name, without leading and trailing underscores.
            function: The function.
            args: Its positional arguments.
            kwargs: Its keyword arguments.
            result: Its return value.
        """
        operand_ids = [
            edge_ids
            for tensor in iter_tensors([args, kwargs])
            if (edge_ids := self.get_edge_ids(tensor)) is not None
        ]
        if not operand_ids or not args or "out" in kwargs:
            return
        first, *other_args = args
        first_ids = self.get_edge_ids(first)
        if name == "setitem" and is_index_tensor(first):
            key, value = other_args
            edge_ids = self._get_ids_or_default(first).clone()
            value_ids = self.get_edge_ids(value)
            edge_ids[key] = NO_EDGE_ID if value_ids is None else value_ids
            self.set_edge_ids(first, edge_ids)
        elif not is_index_tensor(next(iter_tensors(result), None)):
            return
        elif name in ELEMENTWISE_FUNCTIONS:
            # The second tensor in `tensor.to(other)` is no operand.
            if name != "to" or first_ids is not None:
                self.set_edge_ids(result, operand_ids[0])
        elif name in CONCATENATING_FUNCTIONS:
            input_ids = [self._get_ids_or_default(tensor) for tensor in first]
            self.set_edge_ids(result, function(input_ids, *other_args, **kwargs))
        elif name == "sort" and first_ids is not None:
            dim = kwargs.get("dim", other_args[0] if other_args else -1)
            self.set_edge_ids(result.values, first_ids.gather(dim, result.indices))
        elif name in REARRANGING_FUNCTIONS and first_ids is not None:
            result_ids = function(first_ids, *other_args, **kwargs)
            for tensor, ids in zip(iter_tensors(result), iter_tensors(result_ids), strict=True):
                self.set_edge_ids(tensor, ids)
        elif name in ("getitem", "index_select") and result.shape == operand_ids[0].shape:
            # A lookup table renumbers the nodes, as in `new_indices[edge_index]`.
            self.set_edge_ids(result, operand_ids[0])

    def _get_ids_or_default(self, tensor: Tensor) -> Tensor:
        edge_ids = self.get_edge_ids(tensor)
        if edge_ids is None:
            return torch.full_like(tensor, NO_EDGE_ID, dtype=torch.int64)
        return edge_ids
