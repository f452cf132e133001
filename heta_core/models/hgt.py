"""HGT (Hu et al., WWW 2020): a graph transformer with parameters per node type and relation."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from heta_core.graph import Graph, Schema
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import (
    Dropout,
    Linear,
    concatenate_heads,
    make_glorot_parameter,
    split_heads,
)
from heta_core.models.registry import MODELS
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.attention import AttentionLogits, compute_edge_softmax
from heta_core.ops.kernels import sddmm, spmm
from heta_core.ops.topology import Block, EdgeWeightDict, EmbeddingDict, RelationAdjacency, Topology

NUM_HEADS = MODELS["hgt"].default_num_heads


class HGTLayer(nn.Module):
    """An HGT layer, equal to PyG's `HGTConv`.

    It has queries, keys and values per node type, matrices and a prior per relation, and a gated
    residual connection. One softmax spans all relations into a node.
    """

    def __init__(
        self, schema: Schema, channels: int, num_heads: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.head_channels = channels // num_heads
        self.node_types = schema.node_types
        self.query, self.key, self.value, self.output = (
            nn.ModuleList(Linear(channels, channels, generator) for _ in schema.node_types)
            for _ in range(4)
        )
        shape = (len(schema.directed_relations), num_heads, self.head_channels, self.head_channels)
        self.attention = make_glorot_parameter(generator, *shape)
        self.message = make_glorot_parameter(generator, *shape)
        self.prior = nn.Parameter(torch.ones(shape[:2]))
        self.gate = nn.Parameter(torch.ones(len(schema.node_types)))

    def forward(
        self, embeddings: EmbeddingDict, block: Block, edge_weights: EdgeWeightDict
    ) -> EmbeddingDict:
        """Update the embeddings of the block's output nodes.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            block: The output nodes and the edges of this layer.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            Node type → embeddings, [num_output_nodes, channels].
        """
        src_types = dict.fromkeys(
            adjacency.directed_relation.sender for adjacency in block.adjacencies
        )
        keys, values = (
            {
                node_type: self._project_heads(linear_layers, node_type, embeddings[node_type])
                for node_type in src_types
            }
            for linear_layers in (self.key, self.value)
        )
        outputs = {}
        for node_type, num_nodes in block.sizes.items():
            root_embeddings = embeddings[node_type][:num_nodes]
            adjacencies = block.get_incoming_adjacencies(node_type)
            queries = self._project_heads(self.query, node_type, root_embeddings)
            attention_logits = [
                AttentionLogits(
                    adjacency.pattern,
                    self._compute_attention_logits(adjacency, queries, keys),
                    adjacency.gather_edge_weight(edge_weights),
                )
                for adjacency in adjacencies
            ]
            first_messages, *other_messages = (
                self._aggregate_messages(adjacency, attention, values)
                for adjacency, attention in zip(
                    adjacencies, compute_edge_softmax(attention_logits), strict=True
                )
            )
            type_index = self.node_types.index(node_type)
            aggregated = self.output[type_index](
                nn.functional.gelu(concatenate_heads(sum(other_messages, first_messages)))
            )
            outputs[node_type] = torch.lerp(
                root_embeddings, aggregated, self.gate[type_index].sigmoid()
            )
        return outputs

    def _project_heads(self, linear_layers: nn.ModuleList, node_type: str, x: Tensor) -> Tensor:
        return split_heads(linear_layers[self.node_types.index(node_type)](x), self.num_heads)

    # Both methods below apply the relation's matrix to the node type with fewer nodes.

    def _compute_attention_logits(
        self, adjacency: RelationAdjacency, queries: Tensor, keys: EmbeddingDict
    ) -> Tensor:
        scale = self.prior[adjacency.relation_index, :, None, None] / math.sqrt(self.head_channels)
        matrix = self.attention[adjacency.relation_index] * scale
        src_keys = keys[adjacency.directed_relation.sender]
        if adjacency.pattern.num_rows < adjacency.pattern.num_cols:
            return sddmm(adjacency.pattern, queries @ matrix.mT, src_keys)
        return sddmm(adjacency.pattern, queries, src_keys @ matrix)

    def _aggregate_messages(
        self, adjacency: RelationAdjacency, attention: Tensor, values: EmbeddingDict
    ) -> Tensor:
        matrix = self.message[adjacency.relation_index]
        src_values = values[adjacency.directed_relation.sender]
        if adjacency.pattern.num_rows < adjacency.pattern.num_cols:
            return spmm(adjacency.pattern, attention, src_values) @ matrix
        return spmm(adjacency.pattern, attention, src_values @ matrix)


class HGT(VictimNetwork):
    """A stack of `HGTLayer`s with layer normalization, then a linear classifier."""

    training_config = TrainingConfig(learning_rate=0.005, weight_decay=1e-3, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = NUM_HEADS,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        if encoder_hops:
            # At the default learning rate, HGT overfits the node embeddings within a few epochs.
            self.training_config = replace(self.training_config, learning_rate=0.0015)
        self.layers = nn.ModuleList(
            HGTLayer(self.schema, hidden_channels, num_heads, generator)
            for _ in range(num_layers or self.schema.num_layers)
        )
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        subgraphs = topology.get_layerwise_subgraphs(len(self.layers))
        embeddings = subgraphs.select_input_nodes(embeddings)
        for layer, block in zip(self.layers, subgraphs.blocks, strict=True):
            embeddings = layer(
                {node_type: dropout(x) for node_type, x in embeddings.items()}, block, edge_weights
            )
            embeddings = {
                node_type: nn.functional.layer_norm(x, x.shape[1:])
                for node_type, x in embeddings.items()
            }
        return self.classifier(embeddings[self.schema.target])
