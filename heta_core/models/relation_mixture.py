"""Propagation over a learned mixture of relations, shared by GTN and MHNF."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.layers import compute_degree_bias, sample_normal_tensor
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import Block, EdgeWeightDict, EmbeddingDict, Topology


class RelationMixturePropagation(nn.Module):
    """The propagation Hˡ = rownorm(Σ_r softmax(wˡ)_r A_r) Hˡ⁻¹, for several learned metapaths.

    The A_r are the schema's directed relations, followed by the identity. Each path has its own
    mixture weights and its own columns of the projected input. The papers call a path a channel.
    """

    start: Tensor

    def __init__(
        self, graph: Graph, generator: torch.Generator, num_hops: int, num_paths: int
    ) -> None:
        super().__init__()
        self.target_type = graph.schema.target
        self.num_paths = num_paths
        self.register_buffer("start", compute_degree_bias(graph))
        shape = (num_hops, num_paths, len(self.start))
        self.logits = nn.Parameter(0.1 * sample_normal_tensor(generator, *shape))

    @property
    def relation_weights(self) -> Tensor:
        """The mixture weights softmax(wˡ), [num_hops, num_paths, num_directed_relations + 1]."""
        return (self.start + self.logits).softmax(-1)

    def forward(
        self, embeddings: EmbeddingDict, topology: Topology, edge_weights: EdgeWeightDict
    ) -> list[Tensor]:
        """Propagate the embeddings through all hops.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            H⁰, H¹, … of the output nodes, each [num_output_nodes, num_paths, path_channels].
        """
        subgraphs = topology.get_layerwise_subgraphs(len(self.logits))
        embeddings = subgraphs.select_input_nodes(embeddings)
        num_output_nodes = subgraphs.blocks[-1].sizes[self.target_type]
        hop_embeddings = [embeddings[self.target_type][:num_output_nodes]]
        for hop_relation_weights, block in zip(
            self.relation_weights, subgraphs.blocks, strict=True
        ):
            embeddings = self._propagate_hop(embeddings, block, edge_weights, hop_relation_weights)
            hop_embeddings.append(embeddings[self.target_type][:num_output_nodes])
        return [x.unflatten(1, (self.num_paths, -1)) for x in hop_embeddings]

    def _propagate_hop(
        self,
        embeddings: EmbeddingDict,
        block: Block,
        edge_weights: EdgeWeightDict,
        hop_relation_weights: Tensor,
    ) -> EmbeddingDict:
        """Compute the next layer's embeddings Hˡ for the output nodes of `block`, from Hˡ⁻¹."""
        path_channels = embeddings[self.target_type].shape[1] // self.num_paths
        column_weights = hop_relation_weights.repeat_interleave(path_channels, 0).T
        outputs = {}
        for node_type, num_nodes in block.sizes.items():
            total = embeddings[node_type][:num_nodes] * column_weights[-1]
            row_sums = hop_relation_weights[:, -1]
            for adjacency in block.get_incoming_adjacencies(node_type):
                edge_weight = adjacency.gather_edge_weight(edge_weights)
                aggregated = spmm(
                    adjacency.pattern, edge_weight, embeddings[adjacency.directed_relation.sender]
                )
                total = torch.addcmul(total, aggregated, column_weights[adjacency.relation_index])
                row_sums = (
                    row_sums
                    + adjacency.compute_degrees(edge_weight)[:, None]
                    * hop_relation_weights[:, adjacency.relation_index]
                )
            outputs[node_type] = (
                total.unflatten(1, (self.num_paths, path_channels)) / row_sums[..., None]
            ).flatten(1)
        return outputs
