"""SeHGNN (Yang et al., AAAI 2023): means of features and labels per metapath, then a transformer.

The paper computes the means once, before training. Here each forward pass computes them from its
input edges, so that an attack affects them. A mean is linear, so it follows the input projection.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from heta_core.errors import SettingError
from heta_core.graph import Graph, Metapath, Schema
from heta_core.memory import require_memory
from heta_core.models.base import HIDDEN_CHANNELS, TrainingConfig
from heta_core.models.layers import Dropout, Linear, make_glorot_parameter, pad_rows
from heta_core.models.registry import MODELS
from heta_core.models.rgcn import compute_mean_divisor
from heta_core.models.victim_network import VictimNetwork
from heta_core.ops.kernels import spmm
from heta_core.ops.topology import EdgeWeightDict, EmbeddingDict, Topology

DEFAULT_NUM_HOPS = 2
# With more metapaths than this, the default is one hop.
MAX_DEFAULT_METAPATHS = 32
MAX_METAPATHS = 512
NUM_LABEL_FOLDS = 8
# The limit on the number of values in the largest intermediate tensor: 2 GB as float32.
MAX_TENSOR_SIZE = 500_000_000
# The peak memory of a prediction, per value of that tensor.
BYTES_PER_TENSOR_VALUE = 16


def list_feature_metapaths(schema: Schema, num_hops: int | None = None) -> list[Metapath]:
    """List the walks over the schema that end at the target type, shortest first.

    Args:
        schema: The graph's schema.
        num_hops: The maximum length. Default: `DEFAULT_NUM_HOPS`, or 1 if that gives more than
            `MAX_DEFAULT_METAPATHS` walks.

    Returns:
        The walks, in the direction of their messages. The first is empty: a node's own features.

    Raises:
        SettingError: If there are more than `MAX_METAPATHS`.
    """
    metapaths: list[Metapath] = [()]
    longest = list(metapaths)
    for hop_index in range(num_hops or DEFAULT_NUM_HOPS):
        longest = [
            (outgoing.reversed, *metapath)
            for metapath in longest
            for outgoing in schema.list_outgoing_relations(_get_source_type(schema, metapath))
        ]
        count = len(metapaths) + len(longest)
        if num_hops is None and hop_index and count > MAX_DEFAULT_METAPATHS:
            break
        if count > MAX_METAPATHS:
            raise SettingError(
                f"SeHGNN with num_layers={num_hops} has more than {MAX_METAPATHS} metapaths on "
                f"this graph: {count:,} of up to {hop_index + 1} hops. Reduce num_layers."
            )
        metapaths += longest
    return metapaths


def _get_source_type(schema: Schema, metapath: Metapath) -> str:
    return metapath[0].sender if metapath else schema.target


def compute_metapath_means(
    inputs: EmbeddingDict,
    metapaths: list[Metapath],
    topology: Topology,
    edge_weights: EdgeWeightDict,
) -> Tensor:
    """Propagate inputs along metapaths by mean aggregation, computing a shared prefix once.

    Args:
        inputs: Node type → values, [num_nodes, channels], for each metapath's source type.
        metapaths: Walks that end at the target type.
        topology: The graph's edges.
        edge_weights: Relation name → weights, [num_edges]; 1 for an omitted relation.

    Returns:
        The means of the output nodes, [num_metapaths, num_output_nodes, channels].
    """
    means_by_prefix: dict[Metapath, Tensor] = {}
    outputs = []
    for metapath in metapaths:
        x = inputs[_get_source_type(topology.schema, metapath)]
        for length, directed_relation in enumerate(metapath, 1):
            prefix = metapath[:length]
            if prefix not in means_by_prefix:
                adjacency = topology.get_adjacency(directed_relation)
                edge_weight = adjacency.gather_edge_weight(edge_weights)
                divisor = compute_mean_divisor(adjacency, edge_weight).to(x)[:, None]
                means_by_prefix[prefix] = spmm(adjacency.pattern, edge_weight, x) / divisor
            x = means_by_prefix[prefix]
        outputs.append(_select_output_rows(x, topology))
    return torch.stack(outputs)


def _select_output_rows(x: Tensor, topology: Topology) -> Tensor:
    return x if topology.output_nodes is None else x.index_select(0, topology.output_nodes)


class SemanticFusion(nn.Module):
    """Self-attention among a node's metapath embeddings, added to them with a learned scale."""

    def __init__(self, channels: int, num_heads: int, generator: torch.Generator) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query_key_value = make_glorot_parameter(generator, 3, channels, channels)
        self.scale = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        """Mix the metapath embeddings of each node.

        Args:
            x: Embeddings, [num_nodes, num_metapaths, channels].

        Returns:
            Embeddings of the same shape.
        """
        queries, keys, values = (
            (x @ weight).unflatten(2, (self.num_heads, -1)).transpose(1, 2)
            for weight in self.query_key_value
        )
        attention = (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(-1)
        return x + self.scale * (attention @ values).transpose(1, 2).flatten(2)


class SeHGNN(VictimNetwork):
    """A two-layer MLP per metapath, `SemanticFusion`, and an MLP on the concatenated results.

    The training labels are an input too, along the schema's metapaths. A training node must not
    receive its own label. The paper removes the diagonal of each metapath's dense adjacency matrix.
    Here the training nodes form `NUM_LABEL_FOLDS` folds, each with its own channels, and a node
    ignores those of its fold.

    Attributes:
        fold_labels: One-hot by fold and class, [num_nodes, NUM_LABEL_FOLDS, num_classes]. The rows
            of nodes outside the training set are 0.
    """

    training_config = TrainingConfig(learning_rate=0.001, weight_decay=0, dropout=0.5)
    fold_labels: Tensor

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        encoder_hops: int = 0,
        *,
        num_layers: int | None = None,
        hidden_channels: int = HIDDEN_CHANNELS,
        num_heads: int = MODELS["sehgnn"].default_num_heads,
    ) -> None:
        super().__init__(graph, generator, encoder_hops, hidden_channels=hidden_channels)
        self.feature_metapaths = list_feature_metapaths(self.schema, num_layers)
        self.label_metapaths = list(self.schema.metapaths[:MAX_DEFAULT_METAPATHS])
        num_metapaths = len(self.feature_metapaths) + len(self.label_metapaths)
        num_classes = len(graph.class_names)
        _check_tensor_size(graph, num_metapaths, hidden_channels, num_heads)
        self.register_buffer("fold_labels", _encode_fold_labels(graph))
        self.label_embeddings = make_glorot_parameter(
            generator, len(self.label_metapaths), num_classes, hidden_channels
        )
        self.weights = make_glorot_parameter(
            generator, 2, num_metapaths, hidden_channels, hidden_channels
        )
        self.biases = nn.Parameter(torch.zeros(2, num_metapaths, 1, hidden_channels))
        self.fusion = SemanticFusion(hidden_channels, num_heads, generator)
        self.hidden = Linear(num_metapaths * hidden_channels, hidden_channels, generator)
        self.classifier = Linear(hidden_channels, num_classes, generator)

    def apply_layers(
        self,
        embeddings: EmbeddingDict,
        topology: Topology,
        edge_weights: EdgeWeightDict,
        dropout: Dropout,
    ) -> Tensor:
        features = compute_metapath_means(
            embeddings, self.feature_metapaths, topology, edge_weights
        )
        labels = self._propagate_labels(topology, edge_weights) @ self.label_embeddings
        x = torch.cat([features, labels]).transpose(0, 1)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = torch.baddbmm(bias, dropout(x).transpose(0, 1), weight).transpose(0, 1)
            x = nn.functional.layer_norm(x, x.shape[1:]).relu()
        x = self.hidden(self.fusion(dropout(x)).flatten(1))
        # Without normalization, the first steps can make every unit of this wide layer negative.
        return self.classifier(dropout(nn.functional.layer_norm(x, x.shape[1:]).relu()))

    def _propagate_labels(self, topology: Topology, edge_weights: EdgeWeightDict) -> Tensor:
        """Compute the mean labels, [num_label_metapaths, num_output_nodes, num_classes]."""
        target_type = self.schema.target
        fold_labels = pad_rows(self.fold_labels.flatten(1), topology.node_counts[target_type])
        means = compute_metapath_means(
            {target_type: fold_labels}, self.label_metapaths, topology, edge_weights
        )
        fold_shape = self.fold_labels.shape[1:]
        own_fold = _select_output_rows(fold_labels, topology).unflatten(1, fold_shape).sum(2)
        # Training and test nodes get sums of equal scale, as if every node had a label.
        fold_weights = (1 - own_fold) / (1 - own_fold).mean(1, keepdim=True)
        fold_weights = fold_weights * len(self.fold_labels) / self.fold_labels.sum()
        return (means.unflatten(2, fold_shape) * fold_weights[..., None]).sum(2)


def _encode_fold_labels(graph: Graph) -> Tensor:
    """Assign the training nodes to folds, stratified by class, and encode both as one-hot."""
    nodes = graph.split.train[np.argsort(graph.labels[graph.split.train], kind="stable")]
    fold_labels = np.zeros((len(graph.labels), NUM_LABEL_FOLDS, len(graph.class_names)), np.float32)
    fold_labels[nodes, np.arange(len(nodes)) % NUM_LABEL_FOLDS, graph.labels[nodes]] = 1
    return torch.from_numpy(fold_labels)


def _check_tensor_size(
    graph: Graph, num_metapaths: int, hidden_channels: int, num_heads: int
) -> None:
    channels = max(
        hidden_channels, num_heads * num_metapaths, NUM_LABEL_FOLDS * len(graph.class_names)
    )
    size = len(graph.labels) * num_metapaths * channels
    if size > MAX_TENSOR_SIZE:
        raise SettingError(
            f"SeHGNN needs a tensor of {size:,} values on {graph.title}, for {num_metapaths} "
            f"metapaths, and the limit is {MAX_TENSOR_SIZE:,}. Reduce num_layers or "
            "hidden_channels."
        )
    subject = f"SeHGNN with {num_metapaths} metapaths and hidden_channels={hidden_channels}"
    require_memory(BYTES_PER_TENSOR_VALUE * size, subject)
