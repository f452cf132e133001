"""RGCN (Schlichtkrull et al., ESWC 2018): mean aggregation with a weight matrix per relation."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear, make_glorot_parameter
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import Block, EdgeWeightDict, EmbeddingDict, RelationAdjacency, Topology


def compute_mean_divisor(adjacency: RelationAdjacency, edge_weight: Tensor | None) -> Tensor:
    """Compute max(degree, 1), which keeps the mean continuous as the weighted degree tends to 0.

    At degree 1 exactly, the gradient is one-sided in each weight's feasible direction: decreasing
    for the existing edge, increasing for edges of weight 0.

    Args:
        adjacency: The edges of one directed relation.
        edge_weight: The result of `adjacency.gather_edge_weight`.

    Returns:
        The divisor of each receiver, [num_receivers].
    """
    degree = adjacency.compute_degrees(edge_weight)
    if edge_weight is None or not edge_weight.requires_grad:
        return degree.clamp(min=1)
    return torch.where(
        degree > 1,
        degree,
        1 + (degree == 1) * adjacency.compute_degrees(edge_weight * (edge_weight == 0)),
    )


class RGCNLayer(nn.Module):
    """The layer hᵢ′ = W₀hᵢ + b + Σ_r mean over j ∈ N_r(i) of W_r hⱼ, equal to PyG's `RGCNConv`."""

    def __init__(
        self,
        num_directed_relations: int,
        in_channels: int,
        out_channels: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.root = Linear(in_channels, out_channels, generator)
        self.messages = nn.ParameterList(
            make_glorot_parameter(generator, in_channels, out_channels)
            for _ in range(num_directed_relations)
        )

    def forward(
        self, embeddings: EmbeddingDict, block: Block, edge_weights: EdgeWeightDict
    ) -> EmbeddingDict:
        """Update the embeddings of the block's output nodes.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            block: The output nodes and the edges of this layer.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            Node type → embeddings, [num_output_nodes, out_channels].
        """
        outputs = {
            node_type: self.root(embeddings[node_type][:num_nodes])
            for node_type, num_nodes in block.sizes.items()
        }
        for adjacency in block.adjacencies:
            pattern = adjacency.pattern
            edge_weight = adjacency.gather_edge_weight(edge_weights)
            src_embeddings = embeddings[adjacency.directed_relation.sender]
            matrix = self.messages[adjacency.relation_index]
            # Apply the weight matrix to the node type with fewer nodes.
            if pattern.num_rows < pattern.num_cols:
                aggregated = spmm(pattern, edge_weight, src_embeddings) @ matrix
            else:
                aggregated = spmm(pattern, edge_weight, src_embeddings @ matrix)
            inverse_degree = (
                1 / compute_mean_divisor(adjacency, edge_weight).to(aggregated)[:, None]
            )
            outputs[adjacency.directed_relation.receiver] = torch.addcmul(
                outputs[adjacency.directed_relation.receiver], aggregated, inverse_degree
            )
        return outputs


class RGCN(VictimNetwork):
    """A stack of `RGCNLayer`s with ReLU, whose last layer outputs the logits."""

    training_config = TrainingConfig(learning_rate=0.01, weight_decay=5e-3, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        num_layers = num_layers or self.schema.num_layers
        layer_channels = [hidden_channels] * (num_layers - 1) + [len(graph.class_names)]
        num_directed_relations = len(self.schema.directed_relations)
        self.layers = nn.ModuleList(
            RGCNLayer(num_directed_relations, hidden_channels, out_channels, generator)
            for out_channels in layer_channels
        )

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        subgraphs = topology.get_layerwise_subgraphs(len(self.layers))
        embeddings = subgraphs.select_input_nodes(embeddings)
        for layer_index, (layer, block) in enumerate(
            zip(self.layers, subgraphs.blocks, strict=True)
        ):
            if layer_index:
                embeddings = {node_type: dropout(x.relu()) for node_type, x in embeddings.items()}
            embeddings = layer(embeddings, block, edge_weights)
        return embeddings[self.schema.target]
