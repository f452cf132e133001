"""RGCN, HAN, HGT and SimpleHGN from standard PyG layers, with the built-in models' sizes."""

from functools import reduce
from operator import matmul
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv, HANConv, HGTConv, RGCNConv

import heta_core as heta
from heta_core.graph import Graph
from heta_core.models import han, hgt, simplehgn
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.registry import MODELS

FeatureDict = dict[str, Tensor]
EdgeIndexDict = dict[tuple[str, str, str], Tensor]


class PygBaseline(nn.Module):
    """Base class with a linear input layer per node type on dense features, as in PyG's examples.

    A type without features gets an embedding table, and its `x` provides only the node count.
    """

    def __init__(self, graph: Graph, dropout: float) -> None:
        super().__init__()
        self.graph = graph
        self.target = graph.schema.target
        self.edge_types = graph.edge_types
        self.num_classes = len(graph.class_names)
        self.drop = nn.Dropout(dropout)
        self.inputs = nn.ModuleDict(
            {
                name: nn.Linear(nodes.num_features, HIDDEN_CHANNELS)
                if nodes.num_features
                else nn.Embedding(nodes.count, HIDDEN_CHANNELS)
                for name, nodes in graph.nodes.items()
            }
        )
        self.edge_cache: tuple[list[Tensor], Any] = [], None
        self.build_layers()

    def build_layers(self) -> None:
        """Create the message passing layers and the classifier."""
        raise NotImplementedError

    def project_inputs(self, x_dict: FeatureDict) -> FeatureDict:
        """Project each node type to the hidden size. Injected featureless nodes get zeros.

        Args:
            x_dict: Features by node type, each of shape [num_nodes, num_features].

        Returns:
            Embeddings by node type, each of shape [num_nodes, hidden_channels].
        """
        return {
            name: functional.pad(layer.weight, (0, 0, 0, len(x_dict[name]) - len(layer.weight)))
            if isinstance(layer, nn.Embedding)
            else layer(x_dict[name])
            for name, layer in self.inputs.items()
        }

    def get_preprocessed_edges(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Any:
        """Return the result of `preprocess_edges`, recomputing it only if the edges have changed.

        Args:
            x_dict: Features by node type, each of shape [num_nodes, num_features].
            edge_index_dict: Edges by edge type, each of shape [2, num_edges].

        Returns:
            The edges in the form that the model's layers take.
        """
        current = list(edge_index_dict.values())
        (previous, _) = self.edge_cache
        if (
            not previous
            or previous[0].device != current[0].device
            or not all(map(torch.equal, previous, current, strict=True))
        ):
            self.edge_cache = (
                current,
                self.preprocess_edges(
                    {name: len(x_dict[name]) for name in self.inputs}, edge_index_dict
                ),
            )
        return self.edge_cache[1]

    def preprocess_edges(self, node_counts: dict[str, int], edge_index_dict: EdgeIndexDict) -> Any:
        """Convert the edges to the form that the layers take: by default, a homogeneous graph.

        Args:
            node_counts: The number of nodes of each type.
            edge_index_dict: Edges by edge type, each of shape [2, num_edges].

        Returns:
            `edge_index` of shape [2, num_edges], `edge_type` of shape [num_edges], and the slice of
            the target nodes.
        """
        offsets = dict(
            zip(node_counts, np.cumsum([0, *node_counts.values()]).tolist(), strict=False)
        )
        edge_indices = [
            edge_index_dict[key]
            + edge_index_dict[key].new_tensor([[offsets[key[0]]], [offsets[key[2]]]])
            for key in self.edge_types
        ]
        edge_type = torch.repeat_interleave(
            edge_indices[0].new_tensor(
                [shifted_edge_index.shape[1] for shifted_edge_index in edge_indices]
            )
        )
        start = offsets[self.target]
        return torch.cat(edge_indices, 1), edge_type, slice(start, start + node_counts[self.target])


class BaselineRGCN(PygBaseline):
    """RGCN built from `RGCNConv`."""

    def build_layers(self) -> None:
        sizes = [HIDDEN_CHANNELS] * (self.graph.schema.num_layers - 1) + [self.num_classes]
        self.convs = nn.ModuleList(
            RGCNConv(HIDDEN_CHANNELS, size, len(self.edge_types)) for size in sizes
        )

    def forward(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Tensor:
        (edge_index, edge_type, target_slice) = self.get_preprocessed_edges(x_dict, edge_index_dict)
        embeddings = self.project_inputs(x_dict)
        h = torch.cat(list(embeddings.values()))
        for depth, conv in enumerate(self.convs):
            h = conv(self.drop(h.relu()) if depth else h, edge_index, edge_type)
        return h[target_slice]


class BaselineHAN(PygBaseline):
    """HAN built from `HANConv`, on materialized metapath graphs."""

    def build_layers(self) -> None:
        paths = self.graph.schema.metapaths
        self.paths = {(self.target, f"m{n}", self.target): path for n, path in enumerate(paths)}
        # HANConv holds the projection itself.
        width = self.graph.nodes[self.target].num_features
        self.conv = HANConv(
            width, HIDDEN_CHANNELS, ([self.target], list(self.paths)), han.NUM_HEADS
        )
        self.classifier = nn.Linear(HIDDEN_CHANNELS, self.num_classes)

    def preprocess_edges(
        self, node_counts: dict[str, int], edge_index_dict: EdgeIndexDict
    ) -> EdgeIndexDict:
        adjacencies = {
            directed_relation: sparse.csr_array(
                (
                    np.ones(edge_index_dict[key].shape[1], bool),
                    tuple(edge_index_dict[key].cpu().numpy()),
                ),
                (node_counts[directed_relation.sender], node_counts[directed_relation.receiver]),
            )
            for key, directed_relation in self.edge_types.items()
        }
        reference = next(iter(edge_index_dict.values()))
        return {
            key: reference.new_tensor(
                np.stack(reduce(matmul, (adjacencies[step] for step in path)).nonzero())
            )
            for key, path in self.paths.items()
        }

    def forward(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Tensor:
        out = self.conv(
            {self.target: x_dict[self.target]}, self.get_preprocessed_edges(x_dict, edge_index_dict)
        )
        return self.classifier(self.drop(out[self.target]))


class BaselineHGT(PygBaseline):
    """HGT built from `HGTConv`, with layer normalization."""

    def build_layers(self) -> None:
        metadata = list(self.graph.nodes), list(self.edge_types)
        self.convs = nn.ModuleList(
            HGTConv(HIDDEN_CHANNELS, HIDDEN_CHANNELS, metadata, hgt.NUM_HEADS)
            for _ in range(self.graph.schema.num_layers)
        )
        self.classifier = nn.Linear(HIDDEN_CHANNELS, self.num_classes)

    def forward(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Tensor:
        embeddings = self.project_inputs(x_dict)
        for conv in self.convs:
            embeddings = conv(
                {name: self.drop(h) for name, h in embeddings.items()}, edge_index_dict
            )
            embeddings = {
                name: functional.layer_norm(h, [HIDDEN_CHANNELS]) for name, h in embeddings.items()
            }
        return self.classifier(embeddings[self.target])


class BaselineSimpleHGN(PygBaseline):
    """SimpleHGN in its cheapest form: `GATConv` on one-hot edge types, no attention residual."""

    def build_layers(self) -> None:
        hidden = (HIDDEN_CHANNELS // simplehgn.NUM_HEADS, simplehgn.NUM_HEADS)
        options = {
            "negative_slope": simplehgn.NEGATIVE_SLOPE,
            "edge_dim": len(self.edge_types),
            "fill_value": 0.0,
        }
        self.convs = nn.ModuleList(
            GATConv(HIDDEN_CHANNELS, *size, residual=depth > 0, **options)
            for depth, size in enumerate([hidden, hidden, (self.num_classes, 1)])
        )

    def preprocess_edges(self, node_counts: dict[str, int], edge_index_dict: EdgeIndexDict) -> Any:
        edge_index, edge_type, target_slice = super().preprocess_edges(node_counts, edge_index_dict)
        return edge_index, functional.one_hot(edge_type, len(self.edge_types)).float(), target_slice

    def forward(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Tensor:
        (edge_index, edge_type, target_slice) = self.get_preprocessed_edges(x_dict, edge_index_dict)
        embeddings = self.project_inputs(x_dict)
        h = torch.cat(list(embeddings.values()))
        for depth, conv in enumerate(self.convs):
            h = conv(self.drop(functional.elu(h) if depth else h), edge_index, edge_type)
        return functional.normalize(h[target_slice])


PYG_BASELINES = {
    "han": BaselineHAN,
    "hgt": BaselineHGT,
    "simplehgn": BaselineSimpleHGN,
    "rgcn": BaselineRGCN,
}


def register_pyg_baselines(graph: Graph) -> list[str]:
    """Register the baselines as custom models, with the built-in models' training settings.

    Args:
        graph: The graph for which the baselines are built.

    Returns:
        The registered model names.
    """

    def register_baseline(name: str) -> str:
        training_config = MODELS[name].load_implementation().training_config
        heta.register_model(
            f"stock-{name}",
            lambda data: PYG_BASELINES[name](graph, training_config.dropout),
            # A custom model has no warm-up, without which SimpleHGN diverges at the full rate.
            learning_rate=training_config.learning_rate
            / (1 if training_config.warmup_epochs == 1 else 5),
            weight_decay=training_config.weight_decay,
        )
        return f"stock-{name}"

    return list(map(register_baseline, PYG_BASELINES))
