"""HAN-RoHe (Zhang et al., AAAI 2022): HAN restricted to each node's top-T metapath neighbors."""

import torch
from torch import Tensor

from heta_core.graph import Graph, Metapath
from heta_core.models.han import HAN
from heta_core.ops.kernels import broadcast_to_entries, sddmm
from heta_core.ops.metapaths import check_metapath_size, get_metapath_neighborhoods
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import EdgeWeightDict, Topology
from heta_core.ops.weighted_metapaths import compute_pair_weights, compute_transition_matrix

# The paper's T is 2 for PAP and 5 for PSP, which has more than 100 neighbors per node.
SPARSE_METAPATH_TOP_K = 2
DENSE_METAPATH_TOP_K = 5
DENSE_METAPATH_MEAN_DEGREE = 100


class HANRoHe(HAN):
    """HAN that ranks neighbors by embedding similarity times metapath transition probability."""

    def __init__(
        self, graph: Graph, generator: torch.Generator, encoder_hops: int = 0, **architecture: int
    ) -> None:
        super().__init__(graph, generator, encoder_hops, **architecture)
        clean_topology = Topology.from_graph(graph, torch.device("cpu"))
        self.top_k_per_metapath = [
            DENSE_METAPATH_TOP_K
            if get_metapath_neighborhoods(clean_topology, metapath).num_pairs
            > DENSE_METAPATH_MEAN_DEGREE * len(graph.labels)
            else SPARSE_METAPATH_TOP_K
            for metapath in self.schema.metapaths
        ]

    @classmethod
    def check_graph_size(cls, graph: Graph) -> None:
        check_metapath_size(graph, grouped=False)

    def aggregate_metapath(
        self,
        metapath_index: int,
        metapath: Metapath,
        values: Tensor,
        topology: Topology,
        edge_weights: EdgeWeightDict,
    ) -> Tensor:
        with torch.no_grad():
            pairs, transition_probabilities = compute_transition_matrix(
                topology, metapath, edge_weights
            )
            embeddings = values.transpose(0, 1).flatten(1)
            top_pairs = select_top_k_per_row(
                pairs,
                sddmm(pairs, embeddings, embeddings) * transition_probabilities,
                self.top_k_per_metapath[metapath_index % len(self.schema.metapaths)],
            )
        aggregated = self.aggregate_node_pairs(
            metapath_index,
            top_pairs,
            compute_pair_weights(topology, metapath, edge_weights, top_pairs),
            values,
        )
        isolated_mask = top_pairs.offsets.diff() == 0
        return torch.where(isolated_mask[:, None], values, aggregated)


def select_top_k_per_row(pattern: Pattern, scores: Tensor, k: int) -> Pattern:
    """Select the `k` entries with the highest scores in each row of a sparse matrix.

    Args:
        pattern: The sparsity pattern.
        scores: A score per entry, [num_entries]. Selected scores are overwritten with −∞.
        k: The maximum number of entries per row. Ties go to the earlier entry.

    Returns:
        The pattern of the selected entries.
    """
    selected_indices = []
    for _ in range(k):
        row_maxima = torch.segment_reduce(
            scores, "max", offsets=pattern.offsets, initial=-torch.inf
        )
        row_maxima = row_maxima.nan_to_num(neginf=torch.inf)
        entry_indices = torch.nonzero(scores == broadcast_to_entries(pattern, row_maxima)).flatten()
        rows = pattern.row[entry_indices]
        selected_indices.append(entry_indices[rows.diff(prepend=rows[:1] - 1) > 0])
        scores[selected_indices[-1]] = -torch.inf
    entry_indices = torch.cat(selected_indices).sort().values
    return Pattern.from_sorted(
        pattern.row[entry_indices], pattern.col[entry_indices], pattern.num_rows, pattern.num_cols
    )
