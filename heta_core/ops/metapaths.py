"""The unweighted metapath neighborhoods of the target nodes, and the limit on their size."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from operator import matmul

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from heta_core.errors import SettingError
from heta_core.graph import Graph, Metapath
from heta_core.memory import require_memory
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import Topology

MAX_PAIRS = 40_000_000
# The peak memory of attention with 8 heads over a list of pairs.
BYTES_PER_LISTED_PAIR = 200
# An entry of an edge list costs about as much as this many cells of the dense membership matrix.
DENSE_CELLS_PER_ENTRY = 4

HopMatrices = list[sparse.csr_array]


def check_pair_count(metapath: Metapath, num_pairs: float) -> None:
    """Check that a metapath's adjacency has at most `MAX_PAIRS` entries.

    Args:
        metapath: The metapath, for the error message.
        num_pairs: The number of node pairs that it connects, or an upper bound.

    Raises:
        SettingError: If `num_pairs` exceeds `MAX_PAIRS`.
    """
    if num_pairs > MAX_PAIRS:
        name = "–".join(
            [metapath[0].sender, *(directed_relation.receiver for directed_relation in metapath)]
        )
        raise SettingError(
            f"The metapath {name} joins up to {num_pairs:,.0f} pairs of nodes, and the limit is "
            f"{MAX_PAIRS:,}. Leave HAN out on this graph: the other models need no metapaths. Or "
            "give the graph shorter ones, with Graph.with_metapaths or `heta add --metapath`."
        )


def check_metapath_size(graph: Graph, grouped: bool) -> None:
    """Check that no metapath connects too many node pairs, before any metapath graph is built.

    Args:
        graph: The graph whose metapaths are checked.
        grouped: Whether the model stores one row per distinct neighborhood, as in
            `MetapathNeighborhoods`, which allows larger metapath graphs.

    Raises:
        SettingError: If the upper bound on a metapath's pairs exceeds `MAX_PAIRS`.
    """
    for metapath in graph.schema.metapaths:
        hop_matrices = [
            graph.build_adjacency(directed_relation) for directed_relation in reversed(metapath)
        ]
        num_pairs = _estimate_max_pairs(hop_matrices)
        if grouped and num_pairs > MAX_PAIRS:
            _, hop_matrices = _group_by_middle_nodes(metapath, hop_matrices)
            if (
                hop_matrices[0].shape[0] * hop_matrices[-1].shape[1]
                <= DENSE_CELLS_PER_ENTRY * MAX_PAIRS
            ):
                num_pairs = _estimate_max_pairs(hop_matrices)
        check_pair_count(metapath, num_pairs)


@dataclass(frozen=True, eq=False)
class MetapathNeighborhoods:
    """The binary graph of a metapath, with one row per group of nodes that share a neighborhood.

    Nodes that reach the same middle nodes form a group: ACM's 3,025 papers form 56 under PSP.

    Attributes:
        metapath: The metapath.
        group_index: Each target node's row in `members`, shape [num_nodes].
        members: The neighbors of each group, shape [num_groups, num_nodes].
        device: The device of the derived tensors.
    """

    metapath: Metapath
    group_index: np.ndarray
    members: sparse.csr_array
    device: torch.device

    @cached_property
    def num_pairs(self) -> int:
        """The number of (receiver, sender) pairs that the metapath connects."""
        return int(np.diff(self.members.indptr)[self.group_index].sum())

    @cached_property
    def isolated_mask(self) -> Tensor:
        """Whether each node has no metapath neighbor, not even itself; shape [num_nodes]."""
        return torch.tensor(np.diff(self.members.indptr)[self.group_index] == 0, device=self.device)

    @property
    def should_use_dense_attention(self) -> bool:
        """Whether attention on `dense_membership` is cheaper than on an edge list of all pairs."""
        num_cells = self.members.shape[0] * self.members.shape[1]
        return num_cells <= DENSE_CELLS_PER_ENTRY * min(self.num_pairs, MAX_PAIRS)

    @cached_property
    def dense_membership(self) -> tuple[Tensor, Tensor]:
        """`members` transposed to a dense 0/1 tensor [num_nodes, num_groups], and `group_index`."""
        membership = torch.from_numpy(self.members.toarray()).to(self.device).T.contiguous()
        return membership.float(), torch.tensor(self.group_index, device=self.device)

    @cached_property
    def pattern(self) -> Pattern:
        """The CSR pattern of the metapath's node pairs. Raises `SettingError` above `MAX_PAIRS`."""
        check_pair_count(self.metapath, self.num_pairs)
        subject = f"Attention over a metapath with {self.num_pairs:,} pairs of nodes"
        require_memory(BYTES_PER_LISTED_PAIR * self.num_pairs, subject, self.device)
        return Pattern.from_scipy(self.members.sorted_indices()[self.group_index], self.device)


def get_metapath_neighborhoods(topology: Topology, metapath: Metapath) -> MetapathNeighborhoods:
    """Return the binary graph of a metapath, which is memoized on the topology.

    Args:
        topology: The graph's edges.
        metapath: A metapath from the target type to itself.

    Returns:
        The neighborhoods of all target nodes.

    Raises:
        SettingError: If an adjacency product may exceed `MAX_PAIRS` entries.
    """
    return topology.get_or_compute_value(
        ("neighbourhoods", metapath), lambda: _build_neighborhoods(topology, metapath)
    )


def _build_neighborhoods(topology: Topology, metapath: Metapath) -> MetapathNeighborhoods:
    hop_matrices = [
        convert_pattern_to_scipy(topology.get_adjacency(directed_relation).pattern)
        for directed_relation in reversed(metapath)
    ]
    group_index, hop_matrices = _group_by_middle_nodes(metapath, hop_matrices)
    members = multiply_hop_matrices(metapath, hop_matrices)
    return MetapathNeighborhoods(metapath, group_index, members, topology.device)


def _group_by_middle_nodes(
    metapath: Metapath, hop_matrices: HopMatrices
) -> tuple[np.ndarray, HopMatrices]:
    """Group the target nodes that reach the same nodes at the metapath's midpoint.

    Returns each node's group, and hop matrices of which the first has one row per group.
    """
    middle = max(1, len(hop_matrices) // 2)
    outward = multiply_hop_matrices(metapath, hop_matrices[:middle])
    outward.sort_indices()
    group_by_row: dict[bytes, int] = {}
    content = outward.indices.tobytes()
    bounds = outward.indptr * np.int64(outward.indices.itemsize)
    rows = (content[start:end] for start, end in pairwise(bounds.tolist()))
    group_index = np.array([group_by_row.setdefault(row, len(group_by_row)) for row in rows])
    group_rows = outward[np.unique(group_index, return_index=True)[1]]
    # A longer metapath is symmetric, so its second half is the transpose of its first.
    return group_index, [group_rows, outward.T.tocsr()] if len(metapath) > 1 else [group_rows]


def convert_pattern_to_scipy(
    pattern: Pattern, values: np.ndarray | None = None
) -> sparse.csr_array:
    """Copy a sparsity pattern to a SciPy matrix.

    Args:
        pattern: The pattern, on any device.
        values: Its entries, shape [num_entries]. Default: all `True`.

    Returns:
        The matrix, shape [num_rows, num_cols].
    """
    values = np.ones(len(pattern), dtype=bool) if values is None else values
    csr_arrays = values, pattern.col.cpu().numpy(), pattern.offsets.cpu().numpy()
    return sparse.csr_array(csr_arrays, shape=(pattern.num_rows, pattern.num_cols), copy=True)


def _estimate_max_pairs(hop_matrices: HopMatrices) -> float:
    """Bound the number of non-zeros in the product of `hop_matrices` by counting paths."""
    num_cols = hop_matrices[-1].shape[1]
    path_counts = reduce(
        lambda count, hop_matrix: hop_matrix.astype(bool) @ count,
        reversed(hop_matrices),
        np.ones(num_cols),
    )
    return np.minimum(path_counts, num_cols).sum()


def multiply_hop_matrices(metapath: Metapath, hop_matrices: HopMatrices) -> sparse.csr_array:
    """Multiply the adjacency matrices of consecutive hops, after checking the product's size.

    Args:
        metapath: The metapath, for the error message.
        hop_matrices: The factors, from left to right.

    Returns:
        The sparse product.

    Raises:
        SettingError: If it may have more than `MAX_PAIRS` entries.
    """
    check_pair_count(metapath, _estimate_max_pairs(hop_matrices))
    return reduce(matmul, hop_matrices)
