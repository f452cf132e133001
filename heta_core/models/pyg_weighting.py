"""Differentiable edge weights for a module that takes none, by interception of torch functions.

An edge's weight is its multiplicity: every sum over edges multiplies its terms by their weights.
The mean, the edge softmax and GCN's normalization consist of such sums, so they need no own rule.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from heta_core.models.pyg_absent_edges import AbsentEdgeGuard
from heta_core.models.pyg_degree_clamp import DegreeClampTracker
from heta_core.models.pyg_edge_ids import NO_EDGE_ID, EdgeIdTracker, is_in_place
from heta_core.models.pyg_reductions import Reduction

REDUCTION_PARAMETERS = {
    "scatter_add": ("input", "dim", "index", "src"),
    "scatter_reduce": ("input", "dim", "index", "src", "reduce"),
    "index_add": ("input", "dim", "index", "source"),
    "index_reduce": ("input", "dim", "index", "source", "reduce"),
}


def copy_module_tree[ModuleT: nn.Module](module: ModuleT) -> ModuleT:
    """Copy a module and its submodules, without copying any tensor.

    What `forward` stores in the copy, such as cached degrees, does not reach the original.

    Args:
        module: The module.

    Returns:
        A module with the same parameters and buffers, and its own attributes and hook tables.
    """
    copies: dict[int, Any] = {}

    def copy_module(original: Any) -> Any:
        if original is None or isinstance(original, torch.jit.ScriptModule):
            return original
        if id(original) not in copies:
            # `copy.copy` would compile a `GraphModule` and a `MessagePassing` layer again.
            result = copies[id(original)] = object.__new__(type(original))
            vars(result).update(
                (name, copy(value) if isinstance(value, dict | list | set) else value)
                for name, value in vars(original).items()
            )
            for name, child in original._modules.items():
                result._modules[name] = copy_module(child)
        return copies[id(original)]

    return copy_module(module)


def _get_function_name(function: Any) -> str:
    """Return the name of a torch function or tensor property, without enclosing underscores."""
    name = getattr(function, "__name__", "")
    return (function.__self__.__name__ if name == "__get__" else name).strip("_")


class EdgeWeightMode(TorchFunctionMode):
    """A context in which reductions over the given edges apply the edges' weights.

    Like every torch function mode it is local to its thread, and it modifies no class or module.

    Args:
        edge_indices: The tensors that the module receives, each [2, num_edges].
        edge_weights: Their weights, each [num_edges].
    """

    def __init__(self, edge_indices: Iterable[Tensor], edge_weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._tracker = EdgeIdTracker()
        self._guard = AbsentEdgeGuard()
        self._clamp_tracker = DegreeClampTracker()
        self._detached_tensors = WeakIdKeyDictionary()
        weights = torch.cat(list(edge_weights))
        self._weights_by_id = nn.functional.pad(weights, (NO_EDGE_ID + 1, 0), value=1)
        first_id = NO_EDGE_ID + 1
        for edge_index in edge_indices:
            end_id = first_id + edge_index.shape[1]
            self._tracker.set_edge_ids(
                edge_index, torch.arange(first_id, end_id, device=edge_index.device)
            )
            first_id = end_id

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = _get_function_name(func)
        if name in REDUCTION_PARAMETERS:
            arguments = dict(zip(REDUCTION_PARAMETERS[name], args, strict=False)) | dict(kwargs)
            if self._tracker.get_edge_ids(arguments["index"]) is not None:
                return self._reduce_edges(name, func, arguments)
        first_argument = args[0] if args else None
        if name == "bincount" and self._tracker.get_edge_ids(first_argument) is not None:
            return self._count_edges(*args, **kwargs)
        result = self._clamp_tracker.clamp_degrees(name, func, args, kwargs)
        if result is None:
            result = self._guard.call_function(name, func, args, kwargs)
        self._clamp_tracker.track_call(name, func, args, kwargs, result)
        self._tracker.track_call(name, func, args, kwargs, result)
        if name == "detach":
            self._detached_tensors[result] = True
        elif name == "getitem":
            return self._guard_gather(result, args[0], 0, args[1])
        elif name == "index_select":
            return self._guard_gather(result, *args, **kwargs)
        return result

    def _guard_gather(self, result: Tensor, input: Tensor, dim: int, index: Any) -> Tensor:
        """Pass per-edge values, which `index` selected from `input`, to the `AbsentEdgeGuard`."""
        edge_ids = self._tracker.get_edge_ids(index)
        if edge_ids is None or edge_ids.dim() != 1 or not result.is_floating_point():
            return result
        trailing_shape = [1] * (result.dim() - 1 - dim % result.dim())
        is_absent = (self._weights_by_id == 0)[edge_ids].view(-1, *trailing_shape)
        return self._guard.guard_gathered_values(input, result, is_absent)

    def _get_edge_weights(self, index: Tensor, dim: int) -> Tensor:
        """Return the weights of a tracked index, with size 1 where it is expanded, except `dim`."""
        edge_ids = self._tracker.get_edge_ids(index)
        assert edge_ids is not None
        for other_dim in range(index.dim()):
            if other_dim != dim and index.stride(other_dim) == edge_ids.stride(other_dim) == 0:
                edge_ids = edge_ids.narrow(other_dim, 0, min(1, index.shape[other_dim]))
        return self._weights_by_id.index_select(0, edge_ids.flatten()).view(edge_ids.shape)

    def _count_edges(
        self, input: Tensor, weights: Tensor | None = None, minlength: int = 0
    ) -> Tensor:
        """Compute `torch.bincount`. Weighted counts of edges are floating-point numbers."""
        terms = self._weights_by_id.new_ones(len(input)) if weights is None else weights
        initial = terms.new_zeros(len(input.bincount(minlength=minlength)))
        arguments = {"input": initial, "dim": 0, "index": input, "source": terms}
        return self._reduce_edges("index_add", torch.index_add, arguments)

    def _reduce_edges(
        self, name: str, function: Callable[..., Tensor], arguments: Mapping[str, Any]
    ) -> Tensor:
        """Compute one of `REDUCTION_PARAMETERS` with weights. An integer result becomes a float."""
        output, index = arguments["input"], arguments["index"]
        source = arguments[REDUCTION_PARAMETERS[name][3]]
        is_detached = source in self._detached_tensors
        is_scatter = name.startswith("scatter")
        dim = arguments["dim"] % source.dim()
        weights = self._get_edge_weights(index, dim if is_scatter else 0)
        dtype = output.dtype if output.is_floating_point() else weights.dtype
        if is_scatter and source.shape != index.shape:
            source = source[tuple(map(slice, index.shape))]
        if "alpha" in arguments:
            source = arguments["alpha"] * source
        reduction = Reduction(
            output.to(dtype, copy=True),
            dim,
            index,
            source.to(dtype),
            arguments.get("reduce", "sum"),
            arguments.get("include_self", True),
            weights.to(dtype),
        )
        if not is_scatter:
            reduction = reduction.expand_index()
        if is_detached and reduction.operation == "amax":
            result = reduction.compute_masked_maximum()
        else:
            result = reduction.compute_result()
        if is_in_place(function):
            output.copy_(result)
            result = output if dtype == output.dtype else result
        if reduction.operation == "sum" and weights.requires_grad and not source.requires_grad:
            self._clamp_tracker.add_degrees(
                result, lambda: reduction.select_absent_edges().compute_result()
            )
        return result
