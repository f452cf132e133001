"""The graph-free baseline: a multilayer perceptron on a target node's own features."""

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS, HeteroGNN, TrainingConfig
from heta_core.models.layers import Dropout, Linear
from heta_core.models.margins import compute_top_two_margins
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

# Injected rows can change the rounding of a matrix product. Logits that differ by less than this
# fraction of the largest one, about 10 units in the last place, are therefore not certified.
ROUNDING_TOLERANCE = 1e-6


class MLP(HeteroGNN):
    """Linear layers with ReLU, the first of which is the input projection.

    No edge flip or injection changes its predictions, and its gradient in every edge weight is 0.
    It never reads a node's identity: if the target type has no features, all nodes get one class.
    """

    training_config = TrainingConfig(learning_rate=0.01, weight_decay=5e-3, dropout=0.5)

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        *,
        num_layers: int = 2,
        hidden_channels: int = HIDDEN_CHANNELS,
    ) -> None:
        super().__init__(graph, generator, (graph.schema.target,), hidden_channels)
        self.has_features = graph.nodes[graph.schema.target].num_features > 0
        self.is_linear = num_layers == 1
        self.hidden_layers = nn.ModuleList(
            Linear(hidden_channels, hidden_channels, generator) for _ in range(num_layers - 2)
        )
        self.classifier = Linear(hidden_channels, len(graph.class_names), generator)

    def compute_logits_from_embeddings(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        x = embeddings[self.schema.target]
        if topology.output_nodes is not None:
            x = x.index_select(0, topology.output_nodes)
        if not self.has_features:
            x = 0 * x
        for linear in self.hidden_layers:
            x = linear(dropout(x.relu()))
        logits = self.classifier(dropout(x if self.is_linear else x.relu()))
        # The zero terms make autograd return a gradient of 0 instead of an unused-input error.
        return logits + sum(0 * edge_weight.sum() for edge_weight in edge_weights.values())

    @torch.no_grad()
    def compute_certified_mask(self, graph: Graph) -> np.ndarray:
        """Certify every node, except one whose two largest logits are equal up to rounding."""
        logits = self(GraphTensors.from_graph(graph, self.classifier.weight.device))
        tolerance = ROUNDING_TOLERANCE * logits.abs().max()
        return (compute_top_two_margins(logits) > tolerance).cpu().numpy()
