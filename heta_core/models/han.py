"""HAN (Wang et al., WWW 2019): node-level attention per metapath, then semantic attention."""

import torch
from torch import Tensor, nn

from heta_core.graph import Graph, Metapath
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
from heta_core.ops.attention import AttentionLogits, compute_additive_logits, compute_edge_softmax
from heta_core.ops.factorized_attention import compute_factorized_attention
from heta_core.ops.grouped_attention import compute_grouped_attention, is_logit_range_safe
from heta_core.ops.kernels import spmm
from heta_core.ops.metapaths import check_metapath_size, get_metapath_neighborhoods
from heta_core.ops.pattern import Pattern
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology
from heta_core.ops.weighted_metapaths import MetapathFactor

NUM_HEADS = MODELS["han"].default_num_heads
NEGATIVE_SLOPE = 0.2


class HAN(VictimNetwork):
    """Layers equal to PyG's `HANConv`, on metapath graphs computed from the input edges.

    As in the paper, every node is its own metapath neighbor, with weight 1. Several layers share
    the parameters of the semantic attention.
    """

    training_config = TrainingConfig(learning_rate=0.02, weight_decay=1e-3, dropout=0.6)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int = 1,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = NUM_HEADS,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, (graph.schema.target,), hidden_channels)
        self.num_heads = num_heads
        shape = (num_layers * len(self.schema.metapaths), num_heads, hidden_channels // num_heads)
        self.receiving = make_glorot_parameter(generator, *shape)
        self.sending = make_glorot_parameter(generator, *shape)
        self.semantic_key = Linear(hidden_channels, hidden_channels, generator)
        self.semantic_query = make_glorot_parameter(generator, hidden_channels, 1)
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)
        # The input projection is the first layer's linear map.
        self.hidden_layers = nn.ModuleList(
            Linear(hidden_channels, hidden_channels, generator) for _ in range(num_layers - 1)
        )

    @classmethod
    def check_graph_size(cls, graph: Graph) -> None:
        check_metapath_size(graph, grouped=True)

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        x = embeddings[self.schema.target]
        for layer_index, linear in enumerate(self.hidden_layers):
            x = linear(self._apply_layer(layer_index, dropout(x), topology, edge_weights, None))
        x = self._apply_layer(
            len(self.hidden_layers), dropout(x), topology, edge_weights, topology.output_nodes
        )
        return self.classifier(dropout(x))

    def _apply_layer(
        self,
        layer_index: int,
        x: Tensor,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        output_nodes: Tensor | None,
    ) -> Tensor:
        """Apply node-level, then semantic attention, and return the rows of `output_nodes`."""
        values = split_heads(x, self.num_heads)
        metapaths = self.schema.metapaths
        metapath_embeddings = torch.stack(
            [
                concatenate_heads(
                    self.aggregate_metapath(
                        metapath_index, metapath, values, topology, edge_weights
                    )
                ).relu()
                for metapath_index, metapath in enumerate(metapaths, layer_index * len(metapaths))
            ]
        )
        # A metapath's importance is a mean over all target nodes, so none can be skipped above.
        keys = (
            self.semantic_key(metapath_embeddings.flatten(0, 1))
            .tanh()
            .view_as(metapath_embeddings)
            .mean(1)
        )
        importance = (keys @ self.semantic_query).softmax(0)
        if output_nodes is not None:
            metapath_embeddings = metapath_embeddings.index_select(1, output_nodes)
        return (importance[..., None] * metapath_embeddings).sum(0)

    def aggregate_metapath(
        self,
        metapath_index: int,
        metapath: Metapath,
        values: Tensor,
        topology: Topology,
        edge_weights: EdgeWeightDict,
    ) -> Tensor:
        """Aggregate each target node's neighbors on one metapath with node-level attention.

        Args:
            metapath_index: The index of `metapath` among the metapaths of all layers.
            metapath: The metapath.
            values: The target nodes' embeddings, [num_heads, num_nodes, head_channels].
            topology: The graph's edges.
            edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

        Returns:
            The aggregated embeddings, in the shape of `values`.
        """
        if len(metapath) == 1:
            adjacency = topology.get_adjacency(metapath[0])
            return self._apply_attention_with_self_loops(
                metapath_index,
                adjacency.pattern,
                adjacency.gather_edge_weight(edge_weights),
                values,
            )
        dst_scores, src_scores = self._compute_node_scores(metapath_index, values)
        if any(directed_relation.relation in edge_weights for directed_relation in metapath):
            factor = MetapathFactor.from_topology(topology, metapath, edge_weights)
            return compute_factorized_attention(
                factor, dst_scores, src_scores, values, NEGATIVE_SLOPE
            )
        metapath_neighbors = get_metapath_neighborhoods(topology, metapath)
        if metapath_neighbors.should_use_dense_attention and is_logit_range_safe(src_scores):
            aggregated = compute_grouped_attention(
                *metapath_neighbors.dense_membership, dst_scores, src_scores, values, NEGATIVE_SLOPE
            )
        else:
            aggregated = self.aggregate_node_pairs(
                metapath_index, metapath_neighbors.pattern, None, values
            )
        # A symmetric metapath already connects every non-isolated node to itself.
        return torch.where(metapath_neighbors.isolated_mask[:, None], values, aggregated)

    def _apply_attention_with_self_loops(
        self, metapath_index: int, pattern: Pattern, edge_weight: Tensor | None, values: Tensor
    ) -> Tensor:
        """Apply attention over one relation, with its self-loops replaced by ones of weight 1."""
        off_diagonal = (pattern.row != pattern.col).to(values)
        self_loops = Pattern.make_identity(pattern.num_rows, values.device)
        node_scores = self._compute_node_scores(metapath_index, values)
        masked_edge_weight = off_diagonal if edge_weight is None else off_diagonal * edge_weight
        edge_attention, self_loop_attention = compute_edge_softmax(
            [
                AttentionLogits(
                    pattern,
                    compute_additive_logits(pattern, *node_scores, NEGATIVE_SLOPE),
                    masked_edge_weight,
                ),
                AttentionLogits(
                    self_loops, compute_additive_logits(self_loops, *node_scores, NEGATIVE_SLOPE)
                ),
            ]
        )
        return spmm(pattern, edge_attention, values) + self_loop_attention[..., None] * values

    def aggregate_node_pairs(
        self, metapath_index: int, pattern: Pattern, edge_weight: Tensor | None, values: Tensor
    ) -> Tensor:
        """Apply node-level attention over an explicit sparse metapath adjacency.

        Args:
            metapath_index: The index of the metapath whose attention parameters are used.
            pattern: The node pairs; rows are destinations and columns are sources.
            edge_weight: A weight per pair, [num_pairs], or `None` for all 1.
            values: The target nodes' embeddings, [num_heads, num_nodes, head_channels].

        Returns:
            The aggregated embeddings, in the shape of `values`.
        """
        scores = compute_additive_logits(
            pattern, *self._compute_node_scores(metapath_index, values), NEGATIVE_SLOPE
        )
        (attention,) = compute_edge_softmax([AttentionLogits(pattern, scores, edge_weight)])
        return spmm(pattern, attention, values)

    def _compute_node_scores(self, metapath_index: int, values: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the destination and source terms of the attention logits, [heads, nodes] each."""
        node_scores = (
            torch.stack([self.receiving[metapath_index], self.sending[metapath_index]], 1)
            @ values.mT
        )
        dst_scores, src_scores = node_scores.unbind(1)
        return dst_scores, src_scores
