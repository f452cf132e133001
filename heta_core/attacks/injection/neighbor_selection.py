"""Top-K selection of the neighbors of injected nodes from a low-rank edge gradient."""

import torch
from torch import Tensor
from torch.nn import functional

from heta_core.progress import send_heartbeat

BLOCK_ROWS = 64
# Above this many pairs, the candidates are partitioned among the injected nodes, to avoid a
# quadratic cost.
MAX_EXHAUSTIVE_PAIRS = 2**25


def select_neighbors(
    src_factors: Tensor,
    dst_factors: Tensor,
    degree: int,
    signed: bool,
    existing_neighbors: Tensor | None = None,
) -> Tensor:
    """Select the `degree` best neighbors of each injected node by the edge gradient.

    The gradient is `src_factors @ dst_factors.T`. No candidate is selected twice until too few
    unused ones remain. Above `MAX_EXHAUSTIVE_PAIRS`, each block of injected nodes selects from its
    own random partition of the candidates.

    Args:
        src_factors: Factors of the injected nodes, shape [num_nodes, rank].
        dst_factors: Factors of the candidates, shape [num_candidates, rank].
        degree: The number of neighbors to select per node.
        signed: Whether to prefer the most negative gradient, rather than the largest magnitude.
        existing_neighbors: Candidates to exclude for each node, shape [num_nodes, num_existing].

    Returns:
        Candidate indices, shape [num_nodes, degree].
    """
    existing_neighbors = (
        src_factors[:, :0].long() if existing_neighbors is None else existing_neighbors
    )
    num_candidates = len(dst_factors)
    min_partition_size = BLOCK_ROWS * (degree + existing_neighbors.shape[1])
    num_partitions = min(len(src_factors) // BLOCK_ROWS, num_candidates // min_partition_size)
    if len(src_factors) * num_candidates <= MAX_EXHAUSTIVE_PAIRS or num_partitions < 2:
        return _select_neighbors_sequentially(
            src_factors, dst_factors, degree, signed, existing_neighbors
        )
    permutation = torch.randperm(num_candidates, generator=torch.Generator().manual_seed(0)).to(
        src_factors.device
    )
    permuted_existing = permutation.argsort()[existing_neighbors]
    selected = []
    blocks = zip(
        src_factors.tensor_split(num_partitions),
        permuted_existing.tensor_split(num_partitions),
        strict=True,
    )
    for partition_index, (block, block_existing) in enumerate(blocks):
        partition = permutation[partition_index::num_partitions]
        local_existing = torch.where(
            block_existing % num_partitions == partition_index,
            block_existing // num_partitions,
            len(partition),
        )
        selected.append(
            partition[
                _select_neighbors_sequentially(
                    block, dst_factors[partition], degree, signed, local_existing
                )
            ]
        )
    return torch.cat(selected)


def _select_neighbors_sequentially(
    src_factors: Tensor, dst_factors: Tensor, degree: int, signed: bool, existing_neighbors: Tensor
) -> Tensor:
    """Select neighbors row by row, skipping the candidates that earlier rows use.

    In `existing_neighbors`, the index `len(dst_factors)` denotes a node outside these candidates.
    """
    is_used = torch.zeros(len(dst_factors), dtype=torch.bool, device=dst_factors.device)
    num_unused = len(is_used)
    selected = []
    for block, block_existing in zip(
        src_factors.split(BLOCK_ROWS), existing_neighbors.split(BLOCK_ROWS), strict=True
    ):
        send_heartbeat()
        gradients = block @ dst_factors.T
        scores = functional.pad(-gradients if signed else gradients.abs(), (0, 1))
        for row_scores in scores.scatter_(1, block_existing, -torch.inf)[:, :-1]:
            if num_unused < degree + block_existing.shape[1]:
                is_used[:], num_unused = False, len(is_used)
            best = row_scores.masked_fill(is_used, -torch.inf).topk(degree).indices
            is_used.index_fill_(0, best, True)
            num_unused -= degree
            selected.append(best)
    return torch.stack(selected)
