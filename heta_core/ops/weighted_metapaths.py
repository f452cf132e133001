"""Metapath adjacencies as differentiable functions of the relations' edge weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from heta_core.graph import Metapath
from heta_core.ops.kernels import gather_last_dim, sddmm
from heta_core.ops.metapaths import (
    check_pair_count,
    convert_pattern_to_scipy,
    multiply_hop_matrices,
)
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import EdgeWeightDict, Topology

# Up to this many middle nodes, a dense row per target node is cheaper than a sparse lookup.
MAX_DENSE_MIDDLE_NODES = 64


@dataclass(frozen=True)
class _ProductPlan:
    """The index plan of a sparse matrix product, with one element per two-hop path.

    Attributes:
        pattern: The sparsity pattern of the product.
        left: Each path's entry in the left factor.
        right: Each path's entry in the right factor.
        out: The entry of the product to which each path contributes.
    """

    pattern: Pattern
    left: Tensor
    right: Tensor
    out: Tensor


def _get_checked_row_entries(
    metapath: Metapath, pattern: Pattern, rows: Tensor
) -> tuple[Tensor, Tensor]:
    """Call `Pattern.get_row_entries` after checking the entry count against `MAX_PAIRS`."""
    check_pair_count(metapath, int(pattern.offsets.diff()[rows].sum()))
    return pattern.get_row_entries(rows)


def _plan_product(metapath: Metapath, left: Pattern, right: Pattern) -> _ProductPlan:
    left_entries, right_entries = _get_checked_row_entries(metapath, right, left.col)
    keys, out = (left.row[left_entries] * right.num_cols + right.col[right_entries]).unique(
        return_inverse=True
    )
    row = keys // right.num_cols
    col = keys % right.num_cols
    return _ProductPlan(
        Pattern.from_sorted(row, col, left.num_rows, right.num_cols),
        left_entries,
        right_entries,
        out,
    )


def _multiply_weighted_hops(
    topology: Topology, metapath: Metapath, edge_weights: EdgeWeightDict, reference_tensor: Tensor
) -> tuple[Pattern, Tensor]:
    """Multiply the weighted adjacency matrices along `metapath`, differentiably.

    Returns the product's pattern and values. `reference_tensor` sets the dtype and device of unit
    weights.
    """
    if len(metapath) == 1:
        adjacency = topology.get_adjacency(metapath[0])
        values = adjacency.gather_edge_weight(edge_weights)
        return adjacency.pattern, reference_tensor.new_ones(
            len(adjacency.pattern)
        ) if values is None else values
    middle = len(metapath) // 2
    left, left_sums = _multiply_weighted_hops(
        topology, metapath[middle:], edge_weights, reference_tensor
    )
    right, right_sums = _multiply_weighted_hops(
        topology, metapath[:middle], edge_weights, reference_tensor
    )
    product_plan = topology.get_or_compute_value(
        ("join", metapath), lambda: _plan_product(metapath, left, right)
    )
    products = gather_last_dim(left_sums, product_plan.left) * gather_last_dim(
        right_sums, product_plan.right
    )
    return product_plan.pattern, products.new_zeros(len(product_plan.pattern)).index_add(
        0, product_plan.out, products
    )


@dataclass(frozen=True, eq=False)
class MetapathFactor:
    """The factor U of a symmetric metapath's weighted adjacency U Uᵀ.

    U[i, s] is the total weight of the half-paths between target node i and middle node s. The
    pair (i, j) has weight min(1, Σₛ U[i, s] · U[j, s]).

    Attributes:
        metapath: The symmetric metapath.
        pattern: The pattern of U, shape [num_target_nodes, num_middle_nodes].
        weights: The entries of U, shape [num_entries].
        shared_cache: A cache shared by all edge weightings of one topology and metapath.
    """

    metapath: Metapath
    pattern: Pattern
    weights: Tensor
    shared_cache: dict[str, Any]

    @classmethod
    def from_topology(
        cls, topology: Topology, metapath: Metapath, edge_weights: EdgeWeightDict
    ) -> MetapathFactor:
        """Compute the half-path weight matrix U, differentiably in the edge weights.

        Args:
            topology: The graph's edges.
            metapath: A symmetric metapath.
            edge_weights: Edge weights of at least one relation.

        Returns:
            The factor.

        Raises:
            SettingError: If there are more than `MAX_PAIRS` half-paths.
        """
        inward = metapath[len(metapath) // 2 :]
        reference_tensor = next(iter(edge_weights.values()))
        shared_cache: dict[str, Any] = topology.get_or_compute_value(("relays", metapath), dict)
        return cls(
            metapath,
            *_multiply_weighted_hops(topology, inward, edge_weights, reference_tensor),
            shared_cache,
        )

    @property
    def excess_weights(self) -> tuple[Pattern, Tensor]:
        """The pattern of the node pairs with (U Uᵀ)[i, j] > 1, and the excess over 1 of each."""
        pairs = self._find_clamped_pairs()
        return pairs, self.compute_path_sums(pairs) - 1

    def compute_path_sums(self, pairs: Pattern) -> Tensor:
        """Compute the unclamped metapath weight Σₛ U[i, s] · U[j, s] of each (i, j) in `pairs`.

        Args:
            pairs: The pairs (i, j) of target nodes.

        Returns:
            Shape [num_pairs].
        """
        pattern = self.pattern
        if pattern.num_cols <= MAX_DENSE_MIDDLE_NODES:
            dense = self.weights.new_zeros(pattern.num_rows, pattern.num_cols)
            dense = dense.index_put((pattern.row, pattern.col_int64), self.weights)
            return sddmm(pairs, dense, dense)
        # Enumerate the shorter row of each pair, and search the longer row for its middle nodes.
        lengths = pattern.offsets.diff()
        endpoints = torch.stack([pairs.row, pairs.col_int64])
        short_rows, long_rows = torch.where(
            lengths[endpoints[0]] <= lengths[endpoints[1]], endpoints, endpoints.flip(0)
        )
        pair_index, short_entries = _get_checked_row_entries(self.metapath, pattern, short_rows)
        keys, order = (pattern.row * pattern.num_cols + pattern.col).sort()
        query_keys = long_rows[pair_index] * pattern.num_cols + pattern.col[short_entries]
        key_index = torch.searchsorted(keys, query_keys).clamp(max=len(keys) - 1)
        is_shared = keys[key_index] == query_keys
        products = gather_last_dim(self.weights, short_entries[is_shared]) * gather_last_dim(
            self.weights, order[key_index[is_shared]]
        )
        return products.new_zeros(len(pairs)).index_add(0, pair_index[is_shared], products)

    def _find_clamped_pairs(self) -> Pattern:
        """Find the node pairs (i, j) whose unclamped metapath weight (U Uᵀ)[i, j] exceeds 1."""
        factor = convert_pattern_to_scipy(self.pattern, self.weights.detach().cpu().numpy())
        factor.eliminate_zeros()
        # Most nodes have one middle node, so none of their path sums can exceed 1.
        can_exceed_one = factor @ factor.max(axis=0).toarray() > 1
        factor = sparse.csr_array(factor.multiply(can_exceed_one[:, None]))
        factor.eliminate_zeros()
        capped = multiply_hop_matrices(self.metapath, [factor, factor.T.tocsr()])
        capped.data = capped.data > 1
        capped.eliminate_zeros()
        return Pattern.from_scipy(capped, self.weights.device)


def compute_pair_weights(
    topology: Topology, metapath: Metapath, edge_weights: EdgeWeightDict, pairs: Pattern
) -> Tensor | None:
    """Compute the metapath weight of each node pair in `pairs`, differentiably in the edge weights.

    Args:
        topology: The graph's edges.
        metapath: A symmetric metapath, or a single hop within the target type.
        edge_weights: Edge weights by relation.
        pairs: A subset of the pairs that the metapath connects.

    Returns:
        Shape [num_pairs]: the path sum clamped to at most 1, or the edge weight for a single hop.
        `None`, meaning all ones, if no relation of the metapath has weights.
    """
    if not any(directed_relation.relation in edge_weights for directed_relation in metapath):
        return None
    if len(metapath) > 1:
        sums = MetapathFactor.from_topology(topology, metapath, edge_weights).compute_path_sums(
            pairs
        )
        # Not `clamp`, whose gradient is 0 at the bound: a pair with one path has a sum of 1.
        return torch.where(sums > 1, 1, sums)
    all_pairs, values = _multiply_weighted_hops(
        topology, metapath, edge_weights, edge_weights[metapath[0].relation]
    )
    keys = all_pairs.row * all_pairs.num_cols + all_pairs.col
    query_keys = pairs.row * pairs.num_cols + pairs.col
    return gather_last_dim(values, torch.searchsorted(keys, query_keys))


def compute_transition_matrix(
    topology: Topology, metapath: Metapath, edge_weights: EdgeWeightDict
) -> tuple[Pattern, Tensor]:
    """Compute the transition matrix of a random walk along a metapath, without gradients.

    Args:
        topology: The graph's edges.
        metapath: The metapath.
        edge_weights: Edge weights by relation. If empty, the result is memoized.

    Returns:
        The pattern of the connected pairs, and for each the probability that a walk from the
        receiver ends at the sender, shape [num_pairs].

    Raises:
        SettingError: If the pairs may exceed `MAX_PAIRS`.
    """

    def build_transition_matrix() -> tuple[Pattern, Tensor]:
        hop_matrices = []
        for adjacency in map(topology.get_adjacency, reversed(metapath)):
            values = adjacency.gather_edge_weight(edge_weights)
            hop_matrix = convert_pattern_to_scipy(
                adjacency.pattern, None if values is None else values.detach().cpu().numpy()
            )
            hop_matrix = hop_matrix.astype(np.float32)
            hop_matrix.eliminate_zeros()
            hop_matrix.data /= np.repeat(hop_matrix.sum(axis=1), np.diff(hop_matrix.indptr))
            hop_matrices.append(hop_matrix)
        probabilities = multiply_hop_matrices(metapath, hop_matrices)
        values = torch.tensor(probabilities.data, device=topology.device)
        return Pattern.from_scipy(probabilities, topology.device), values

    return (
        build_transition_matrix()
        if edge_weights
        else topology.get_or_compute_value(("transitions", metapath), build_transition_matrix)
    )
