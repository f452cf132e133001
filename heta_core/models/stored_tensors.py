"""Detection of graph data, such as an edge index, that a module stores instead of receiving."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from heta_core.digests import make_rng
from heta_core.graph import DirectedRelation, Graph, NodeSet

# A correct cache compares its input with a stored tensor, so comparisons do not count as reads.
COMPARISON_FUNCTION_NAMES = ("eq", "ne", "__eq__", "__ne__")
MAX_PAIRS = 2000
MIN_PAIRS = 20
# In standard errors. A table that is independent of the graph stays far below it.
MIN_SIMILARITY_Z_SCORE = 6.0


def _iterate_arrays(value: object) -> Iterator[Tensor | np.ndarray]:
    if isinstance(value, Tensor | np.ndarray):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_arrays(item)


class _OperandRecorder(TorchFunctionMode):
    """A torch function mode that records the operands of every tensor operation.

    Tensors are held by weak references, so temporaries are released when a pass ends. A stored
    NumPy array is wrapped in a new tensor by each pass, so it is identified by its address.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tensors: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self.arrays: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        is_comparison = getattr(func, "__name__", "") in COMPARISON_FUNCTION_NAMES
        if not is_comparison and next(_iterate_arrays(result), None) is not None:
            for operand in _iterate_arrays([args, *kwargs.values()]):
                self._record_operand(operand)
        return result

    def _record_operand(self, operand: Tensor | np.ndarray) -> None:
        if isinstance(operand, np.ndarray):
            self.arrays[operand.ctypes.data, operand.shape] = operand
            return
        self.tensors[id(operand)] = operand
        # Sparse, quantized and batched tensors have no storage of this kind.
        with suppress(RuntimeError, TypeError):
            if type(operand) is Tensor and not operand.untyped_storage().resizable():
                self._record_operand(operand.numpy())


def find_stored_tensors(forward_passes: Sequence[Callable[[], object]]) -> list[Tensor]:
    """Find the tensors that persist between forward passes and are operands in every pass.

    Args:
        forward_passes: Forward passes of one module that share no input tensor.

    Returns:
        The parameters and buffers that are read, and likewise the tensors and NumPy arrays in the
        module's attributes, closures and globals.
    """
    recorders = [_OperandRecorder() for _ in forward_passes]
    for recorder, run_pass in zip(recorders, forward_passes, strict=True):
        with recorder:
            run_pass()
    first_recorder, *other_recorders = recorders
    tensors = [
        tensor
        for key, tensor in first_recorder.tensors.items()
        if all(key in recorder.tensors for recorder in other_recorders)
    ]
    addresses = {tensor.data_ptr() for tensor in tensors if tensor.layout == torch.strided}
    return tensors + [
        torch.from_numpy(array.copy())
        for key, array in first_recorder.arrays.items()
        if key[0] not in addresses and all(key in recorder.arrays for recorder in other_recorders)
    ]


def is_edge_list(tensor: Tensor, graph: Graph) -> bool:
    """Test whether a stored tensor is an edge index, one row of one, or a sparse adjacency.

    Args:
        tensor: A tensor that is not a parameter.
        graph: The graph that the module was built or trained on.

    Returns:
        Whether its type and shape are those of edges between the graph's nodes.
    """
    node_counts = {*graph.node_counts.values(), graph.num_nodes}
    if tensor.layout != torch.strided:
        if tensor.dim() != 2 or not set(tensor.shape) <= node_counts:
            return False
        rows, columns = tensor.to_sparse_coo().coalesce().indices()
        return bool((rows != columns).any())
    if tensor.dtype not in (torch.int32, torch.int64) or not tensor.numel():
        return False
    if tensor.dim() == 2 and 2 in tensor.shape:
        is_row_per_node = len(tensor) != 2 and len(tensor) in node_counts
        return max(tensor.shape) >= MIN_PAIRS and not is_row_per_node
    endpoints = (
        np.sort(graph.get_directed_edge_index(directed_relation)[0])
        for directed_relation in graph.schema.directed_relations
    )
    values = np.sort(tensor.cpu().numpy(), axis=None)
    # Without repeats it may be an embedding table's node indices, which match a 1:n relation too.
    has_repeats = bool((np.diff(values) == 0).any())
    return has_repeats and any(np.array_equal(values, src_indices) for src_indices in endpoints)


def iter_node_matrices(tensor: Tensor, graph: Graph) -> Iterator[tuple[str, Tensor]]:
    """Yield each reshaping of a module's stored tensor into a matrix with one row per node.

    Args:
        tensor: A stored tensor.
        graph: The graph that the module was built or trained on.

    Yields:
        A node type and the table, [nodes, columns], for each dimension that has its node count.
        A dimension of all nodes is divided among the types, as `to_homogeneous` orders them.
    """
    if tensor.layout != torch.strided or not tensor.is_floating_point():
        return
    for dimension, size in enumerate(tensor.shape):
        if size not in (*graph.node_counts.values(), graph.num_nodes):
            continue
        table = tensor.detach().movedim(dimension, 0).reshape(size, -1)
        if size == graph.num_nodes:
            yield from zip(
                graph.node_counts, table.split(list(graph.node_counts.values())), strict=True
            )
        else:
            yield from (
                (node_type, table)
                for node_type, count in graph.node_counts.items()
                if count == size
            )


def is_aggregated_tensor(tensor: Tensor, graph: Graph) -> bool:
    """Test whether a stored tensor holds per-node values that were computed from the edges.

    Aggregation makes the rows of nodes with a common neighbor more similar than other rows.
    Homophily has the same effect, so the input features and one-hot labels are exempt.

    Args:
        tensor: A stored tensor.
        graph: The graph that the module was built or trained on.

    Returns:
        Whether that effect exceeds `MIN_SIMILARITY_Z_SCORE` standard errors in some relation.
    """
    if isinstance(tensor, nn.Parameter) and tensor.requires_grad:
        return False
    for node_type, table in iter_node_matrices(tensor, graph):
        values = table.float().cpu().numpy()
        is_one_hot = values.shape[1] > 1 and np.count_nonzero(values, axis=1).max() <= 1
        if is_one_hot or _is_copy_of_features(values, graph.nodes[node_type]):
            continue
        z_scores = (
            _compute_similarity_z_score(values, graph, directed_relation.reversed)
            for directed_relation in graph.schema.list_outgoing_relations(node_type)
        )
        if any(z_score > MIN_SIMILARITY_Z_SCORE for z_score in z_scores):
            return True
    return False


def is_degree_vector(tensor: Tensor, graph: Graph) -> bool:
    """Test whether a stored tensor is a monotonic function of node degrees, such as 1 / √degree.

    Args:
        tensor: A stored tensor.
        graph: The graph that the module was built or trained on.

    Returns:
        Whether its ranks are those of one type's degrees, in one relation or in all.
    """
    is_vector = tensor.layout == torch.strided and tensor.numel() in graph.node_counts.values()
    if not is_vector or tensor.requires_grad or tensor.numel() < MIN_PAIRS:
        return False
    values = tensor.detach().double().cpu().numpy().ravel()
    for node_type in (name for name, count in graph.node_counts.items() if count == len(values)):
        senders = (
            graph.get_directed_edge_index(directed_relation)[0]
            for directed_relation in graph.schema.list_outgoing_relations(node_type)
        )
        relation_degrees = (np.bincount(indices, minlength=len(values)) for indices in senders)
        for degrees in (graph.degrees(node_type), *relation_degrees):
            # Isolated nodes are excluded: normalizations assign them 0, 1 or infinity.
            expected, actual = (
                np.unique(vector[degrees > 0], return_inverse=True)[1]
                for vector in (degrees, values)
            )
            if len(set(expected)) > 2 and any(
                np.array_equal(expected, ranks) for ranks in (actual, actual.max() - actual)
            ):
                return True
    return False


def _is_copy_of_features(values: np.ndarray, nodes: NodeSet) -> bool:
    if nodes.features is None or nodes.features.shape != values.shape:
        return False
    features = nodes.features.toarray()
    # Sparse features keep their zeros when they are normalized.
    is_rescaled = not values.all() and np.array_equal(features != 0, values != 0)
    return is_rescaled or np.array_equal(features, values)


def _compute_similarity_z_score(
    values: np.ndarray, graph: Graph, directed_relation: DirectedRelation
) -> float:
    """Compute the z-score of the cosine similarity of nodes with a common source neighbor.

    The baseline is the mean cosine similarity of randomly paired nodes.
    """
    generator = make_rng("stored tensor pairs", 0)
    senders, receivers = graph.get_directed_edge_index(directed_relation)
    order = np.lexsort((generator.random(len(senders)), senders))
    senders = senders[order]
    receivers = receivers[order]
    is_pair = senders[1:] == senders[:-1]
    pairs = np.unique(np.sort([receivers[1:][is_pair], receivers[:-1][is_pair]], axis=0), axis=1)
    if pairs.shape[1] < MIN_PAIRS:
        return 0.0
    left_indices, right_indices = generator.permutation(pairs, axis=1)[:, :MAX_PAIRS]
    mean = values.mean(0)

    def compute_cosine_similarities(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows = values[left] - mean, values[right] - mean
        norms = np.linalg.norm(rows[0], axis=1) * np.linalg.norm(rows[1], axis=1)
        return (rows[0] * rows[1]).sum(1) / np.maximum(norms, 1e-12)

    shuffled_indices = generator.permutation(right_indices)
    related_cosines = compute_cosine_similarities(left_indices, right_indices)
    unrelated_cosines = compute_cosine_similarities(
        left_indices[left_indices != shuffled_indices],
        shuffled_indices[left_indices != shuffled_indices],
    )
    standard_error = np.sqrt(
        related_cosines.var() / len(related_cosines)
        + unrelated_cosines.var() / len(unrelated_cosines)
    )
    return float((related_cosines.mean() - unrelated_cosines.mean()) / max(standard_error, 1e-6))
