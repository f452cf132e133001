"""SimpleHGN (Lv et al., KDD 2021): a GAT with edge-type embeddings and residual connections."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import (
    Dropout,
    compute_degree_bias,
    concatenate_heads,
    make_glorot_parameter,
    sample_normal_tensor,
    split_heads,
)
from heta_core.models.registry import MODELS
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.attention import AttentionLogits, compute_additive_logits, compute_edge_softmax
from heta_core.ops.kernels import spmm
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import Block, EdgeWeightDict, EmbeddingDict, Topology

NUM_HEADS = MODELS["simplehgn"].default_num_heads
EDGE_CHANNELS = 64
# The edge score is a product of three parameters; unscaled, it saturates within a few epochs.
EDGE_LR_SCALE = 0.2
NEGATIVE_SLOPE = 0.05
ATTENTION_RESIDUAL = 0.05

AttentionDict = dict[str, list[Tensor]]
"""Destination type → attention, [num_heads, num_edges], for its self-loops, then per relation."""


class SimpleHGNLayer(nn.Module):
    """A GAT layer with edge-type embeddings, and residual connections on nodes and attention.

    The edge types are the schema's directed relations, followed by the self-loop. The buffer
    `start` holds a constant bias that is added to each type's learned attention logit.
    """

    start: Tensor

    def __init__(
        self,
        degree_bias: Tensor,
        in_channels: int,
        num_heads: int,
        head_channels: int,
        has_residual: bool,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.register_buffer("start", degree_bias.clone())
        self.weight = make_glorot_parameter(generator, in_channels, num_heads * head_channels)
        self.receiving = make_glorot_parameter(generator, num_heads, head_channels)
        self.sending = make_glorot_parameter(generator, num_heads, head_channels)
        self.edge_types = nn.Parameter(
            sample_normal_tensor(generator, len(degree_bias), EDGE_CHANNELS)
        )
        self.edge_weight = make_glorot_parameter(
            generator, EDGE_CHANNELS, num_heads * head_channels
        )
        self.edge_scorer = make_glorot_parameter(generator, num_heads, head_channels)
        self.residual = (
            make_glorot_parameter(generator, in_channels, num_heads * head_channels)
            if has_residual
            else None
        )

    def forward(
        self,
        embeddings: EmbeddingDict,
        block: Block,
        edge_weights: EdgeWeightDict,
        previous_attention: AttentionDict | None = None,
    ) -> tuple[EmbeddingDict, AttentionDict]:
        """Update the embeddings of the block's output nodes.

        Args:
            embeddings: Node type → embeddings, [num_nodes, channels].
            block: The output nodes and the edges of this layer.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.
            previous_attention: The previous layer's attention, for the attention residual.

        Returns:
            Node type → embeddings, [num_output_nodes, num_heads · head_channels], and this layer's
            attention.
        """
        values = {
            node_type: split_heads(x @ self.weight, self.num_heads)
            for node_type, x in embeddings.items()
        }
        attention_vectors = torch.stack([self.receiving, self.sending], 1)
        scores = {
            node_type: (attention_vectors @ value.mT).unbind(1)
            for node_type, value in values.items()
        }
        edge_values = (self.edge_types @ self.edge_weight).unflatten(1, (self.num_heads, -1))
        edge_scores = self.start[:, None] + EDGE_LR_SCALE * (edge_values * self.edge_scorer).sum(-1)
        outputs = {}
        attention = {}
        for node_type, num_nodes in block.sizes.items():
            incoming_edges: list[tuple[Pattern, str, int, Tensor | None]] = [
                (block.self_loops[node_type], node_type, -1, None)
            ]
            incoming_edges += [
                (
                    adjacency.pattern,
                    adjacency.directed_relation.sender,
                    adjacency.relation_index,
                    adjacency.gather_edge_weight(edge_weights),
                )
                for adjacency in block.get_incoming_adjacencies(node_type)
            ]
            attention_logits = []
            for pattern, src_type, edge_type, edge_weight in incoming_edges:
                dst_scores = scores[node_type][0][:, :num_nodes] + edge_scores[edge_type, :, None]
                logits = compute_additive_logits(
                    pattern, dst_scores, scores[src_type][1][:, : pattern.num_cols], NEGATIVE_SLOPE
                )
                attention_logits.append(AttentionLogits(pattern, logits, edge_weight))
            attention[node_type] = compute_edge_softmax(attention_logits)
            if previous_attention:
                attention[node_type] = [
                    torch.lerp(current, previous[:, : current.shape[1]], ATTENTION_RESIDUAL)
                    for current, previous in zip(
                        attention[node_type], previous_attention[node_type], strict=True
                    )
                ]
            first_messages, *other_messages = (
                spmm(pattern, coefficients, values[src_type][:, : pattern.num_cols])
                for (pattern, src_type, _, _), coefficients in zip(
                    incoming_edges, attention[node_type], strict=True
                )
            )
            outputs[node_type] = concatenate_heads(sum(other_messages, first_messages))
            if self.residual is not None:
                outputs[node_type] = torch.addmm(
                    outputs[node_type], embeddings[node_type][:num_nodes], self.residual
                )
        return outputs, attention


class SimpleHGN(VictimNetwork):
    """A stack of `SimpleHGNLayer`s, whose last layer outputs L2-normalized logits."""

    # Without warm-up the logits can grow large, and normalization then shrinks every gradient.
    training_config = TrainingConfig(
        learning_rate=0.005, weight_decay=1e-4, dropout=0.5, warmup_epochs=10
    )

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int = 3,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = NUM_HEADS,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        degree_bias = compute_degree_bias(graph)
        self.hidden = nn.ModuleList(
            SimpleHGNLayer(
                degree_bias,
                hidden_channels,
                num_heads,
                hidden_channels // num_heads,
                layer_index > 0,
                generator,
            )
            for layer_index in range(num_layers - 1)
        )
        self.output = SimpleHGNLayer(
            degree_bias, hidden_channels, 1, len(graph.class_names), True, generator
        )

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        subgraphs = topology.get_layerwise_subgraphs(len(self.hidden) + 1)
        embeddings = {
            node_type: dropout(x)
            for node_type, x in subgraphs.select_input_nodes(embeddings).items()
        }
        attention = None
        for layer, block in zip(self.hidden, subgraphs.blocks, strict=False):
            embeddings, attention = layer(embeddings, block, edge_weights, attention)
            embeddings = {
                node_type: dropout(nn.functional.elu(x)) for node_type, x in embeddings.items()
            }
        embeddings, _ = self.output(embeddings, subgraphs.blocks[-1], edge_weights)
        return nn.functional.normalize(embeddings[self.schema.target], dim=1)
