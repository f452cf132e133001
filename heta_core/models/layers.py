"""Layers, initializers and dropout that use an explicit random generator, never the global one."""

import math
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from heta_core.digests import derive_seed
from heta_core.graph import Graph, NodeSet
from heta_core.ops.tensors import GraphTensors
from heta_core.ops.topology import EmbeddingDict

Dropout = Callable[[Tensor], Tensor]

EMBEDDING_INIT_SCALE = 0.05


def make_torch_generator(
    purpose: str, seed: int, device: torch.device | str = "cpu"
) -> torch.Generator:
    """Create a torch generator whose seed is derived from a purpose and a seed.

    Args:
        purpose: A label that is hashed into the seed. Changing it changes every result.
        seed: The seed of the model or attack.
        device: The generator's device.

    Returns:
        The seeded generator.
    """
    return torch.Generator(device).manual_seed(derive_seed(purpose, seed))


def make_glorot_parameter(generator: torch.Generator, *shape: int) -> nn.Parameter:
    """Create a parameter with Glorot-uniform initialization.

    Args:
        generator: The random generator for the initial parameters.
        *shape: The shape, whose last two dimensions are the fan-in and fan-out.

    Returns:
        A float32 parameter on the CPU.
    """
    bound = math.sqrt(6 / (shape[-2] + shape[-1]))
    return nn.Parameter(
        torch.empty(shape, dtype=torch.float32).uniform_(-bound, bound, generator=generator)
    )


def sample_normal_tensor(generator: torch.Generator, *shape: int) -> Tensor:
    """Sample from the standard normal distribution.

    Args:
        generator: A random generator on the CPU.
        *shape: The shape of the result.

    Returns:
        A float32 tensor on the CPU.
    """
    return torch.randn(shape, generator=generator, dtype=torch.float32)


def convert_state_dict_to_arrays(state_dict: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Convert a state dict to NumPy arrays.

    Args:
        state_dict: Name → a tensor that does not require a gradient.

    Returns:
        Name → array, which shares memory with a tensor on the CPU.
    """
    return {name: tensor.cpu().numpy() for name, tensor in state_dict.items()}


def load_state_dict_arrays(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Load a state dict of NumPy arrays into a module.

    Args:
        module: The module to update in place.
        arrays: The result of `convert_state_dict_to_arrays` on a module of the same structure.
    """
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def skip_dropout(values: Tensor) -> Tensor:
    """Return `values` unchanged. This is the dropout function for evaluation.

    Args:
        values: A tensor of any shape.

    Returns:
        The same tensor.
    """
    return values


def make_dropout(probability: float, generator: torch.Generator) -> Dropout:
    """Create a dropout function that draws one random byte per element.

    On a CPU it is ten times as fast as torch's dropout.

    Args:
        probability: The probability of zeroing an element, rounded to a multiple of 1/256.
        generator: The random generator for the masks, on the device of the inputs.

    Returns:
        A function that zeroes elements and rescales the others to preserve the mean.
    """
    drop_threshold = round(probability * 256)

    def apply_dropout(values: Tensor) -> Tensor:
        random_words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        random_bytes = random_words.random_(-(2**63), None, generator=generator).view(torch.uint8)
        keep_mask = random_bytes[: values.numel()].view(values.shape).ge_(drop_threshold)
        return values * keep_mask.to(values.dtype).mul_(256 / (256 - drop_threshold))

    return apply_dropout


def compute_degree_bias(graph: Graph) -> Tensor:
    """Compute initial edge-type logits that compensate for each type's mean degree.

    They give each edge type an equal total weight in a softmax over a node's edges. Without them,
    ACM's 85 terms per paper dominate the paper's authors and subject at the start of training.

    Args:
        graph: The training graph.

    Returns:
        A logit per directed relation, then one for the self-loop, [num_directed_relations + 1].
    """
    degrees = [
        len(graph.edges[directed_relation.relation]) / graph.nodes[directed_relation.receiver].count
        for directed_relation in graph.schema.directed_relations
    ]
    log_degrees = torch.tensor([*degrees, 1.0], dtype=torch.float32).clamp(min=1).log()
    return log_degrees.max() - log_degrees


def split_heads(x: Tensor, num_heads: int) -> Tensor:
    """Split the channels among attention heads.

    Args:
        x: Embeddings, [num_nodes, num_heads · head_channels].
        num_heads: The number of heads.

    Returns:
        A contiguous tensor, [num_heads, num_nodes, head_channels].
    """
    return x.unflatten(1, (num_heads, -1)).transpose(0, 1).contiguous()


def concatenate_heads(x: Tensor) -> Tensor:
    """Concatenate the attention heads; the inverse of `split_heads`.

    Args:
        x: Embeddings, [num_heads, num_nodes, head_channels].

    Returns:
        Embeddings, [num_nodes, num_heads · head_channels].
    """
    if x.requires_grad:
        # Several kernels read this gradient, and each would otherwise make a contiguous copy.
        x.register_hook(lambda grad: grad if grad is None else grad.contiguous())
    return x.transpose(0, 1).flatten(1)


class Linear(nn.Module):
    """A linear layer with a Glorot-initialized weight of shape [in_channels, out_channels]."""

    def __init__(self, in_channels: int, out_channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = make_glorot_parameter(generator, in_channels, out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        """Compute `x @ weight + bias`.

        Args:
            x: The input, [num_nodes, in_channels].

        Returns:
            The output, [num_nodes, out_channels].
        """
        return torch.addmm(self.bias, x, self.weight)


def compute_column_max_abs(features: sparse.csr_array) -> np.ndarray:
    """Compute the maximum absolute value of each feature column.

    Args:
        features: A sparse matrix, [num_nodes, num_features].

    Returns:
        The maxima, [num_features], with 1 for an all-zero column.
    """
    max_abs = np.zeros(features.shape[1], dtype=np.float32)
    np.maximum.at(max_abs, features.indices, np.abs(features.data))
    return np.where(max_abs > 0, max_abs, 1)


def compute_input_scale(nodes: NodeSet) -> Tensor:
    """Compute the factors for max-abs column scaling and an RMS row norm of 1.

    Args:
        nodes: The nodes of one type.

    Returns:
        Factors of shape [num_features, 1], or [1, 1] if there is no non-zero feature.
    """
    if nodes.features is None or nodes.features.nnz == 0:
        return torch.ones(1, 1)
    max_abs = compute_column_max_abs(nodes.features)
    squares = np.square(nodes.features.data / max_abs[nodes.features.indices], dtype=np.float64)
    return torch.tensor(math.sqrt(nodes.count / squares.sum()) / max_abs[:, None])


class _ScaledLinear(Linear):
    """One node type's input layer, with constant feature scales and optional node embeddings."""

    scale: Tensor
    embeddings: Tensor | None

    def __init__(self, nodes: NodeSet, out_channels: int, generator: torch.Generator) -> None:
        super().__init__(nodes.num_features or nodes.count, out_channels, generator)
        scale = nodes.get_or_compute_statistic("input scale", lambda: compute_input_scale(nodes))
        self.register_buffer("scale", scale.clone())
        self.register_parameter("embeddings", None)


class Projection(nn.Module):
    """A linear map per node type into one shared space (HeTa's Eq. 3).

    A type without features has a one-hot input, that is, a learned embedding per node. Nodes
    injected later have an all-zero input. Each column is scaled by a constant, so that one learning
    rate suits every graph and a large-valued column, such as a year, does not dominate the others.

    Args:
        graph: The training graph.
        node_types: The node types to project.
        out_channels: The size of the shared space.
        generator: The random generator for the initial parameters.
    """

    def __init__(
        self,
        graph: Graph,
        node_types: tuple[str, ...],
        out_channels: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.node_types = node_types
        self.maps = nn.ModuleList(
            _ScaledLinear(graph.nodes[node_type], out_channels, generator)
            for node_type in node_types
        )

    def add_node_embeddings(self, graph: Graph, generator: torch.Generator) -> None:
        """Add a learned embedding per node to the types with features, and freeze the biases.

        A bias, summed over a node's neighbors, would dominate the differences between them. All
        weights are scaled down, since normalization would amplify an untrained node's random input.

        Args:
            graph: The training graph.
            generator: The random generator for the initial embeddings.
        """
        for node_type in self.node_types:
            linear = self.get_linear_layer(node_type)
            nodes = graph.nodes[node_type]
            linear.bias.requires_grad_(False)
            if nodes.num_features:
                linear.embeddings = make_glorot_parameter(generator, nodes.count, len(linear.bias))
        for parameter in self.parameters():
            parameter.detach().mul_(EMBEDDING_INIT_SCALE)

    def get_linear_layer(self, node_type: str) -> _ScaledLinear:
        """Return the input layer of one node type.

        Args:
            node_type: One of `node_types`.

        Returns:
            The layer, whose `weight` does not include the feature scales.
        """
        return cast(_ScaledLinear, self.maps[self.node_types.index(node_type)])

    def get_weight_and_bias(self, node_type: str) -> tuple[Tensor, Tensor]:
        """Return the weight, with the feature scales applied, and the bias of one node type.

        Args:
            node_type: One of `node_types`.

        Returns:
            The weight, [num_features, out_channels], and the bias, [out_channels]. For a type
            without features, the weight has a row per node.
        """
        linear = self.get_linear_layer(node_type)
        return linear.weight * linear.scale, linear.bias

    def forward(self, tensors: GraphTensors) -> EmbeddingDict:
        """Project the features of every type in `node_types`.

        Args:
            tensors: The graph's features and edges, on the module's device.

        Returns:
            Node type → embeddings, [num_nodes, out_channels].
        """
        return {
            node_type: self.project_node_type(tensors, node_type) for node_type in self.node_types
        }

    def project_node_type(self, tensors: GraphTensors, node_type: str) -> Tensor:
        """Project the features of one node type, and add any learned node embeddings.

        Args:
            tensors: The graph's features and edges, on the module's device.
            node_type: One of `node_types`.

        Returns:
            Embeddings, [num_nodes, out_channels].
        """
        weight, bias = self.get_weight_and_bias(node_type)
        num_nodes = tensors.topology.node_counts[node_type]
        if node_type not in tensors.features:
            return pad_rows(weight, num_nodes) + bias
        x = tensors.features[node_type] @ weight + bias
        embeddings = self.get_linear_layer(node_type).embeddings
        return x if embeddings is None else x + pad_rows(embeddings, num_nodes)


def pad_rows(embeddings: Tensor, row_count: int) -> Tensor:
    """Append a row of zeros for each injected node.

    Args:
        embeddings: A row per node of the training graph, [num_nodes, channels].
        row_count: The number of nodes, including injected ones.

    Returns:
        The padded embeddings, [row_count, channels].
    """
    return nn.functional.pad(embeddings, (0, 0, 0, row_count - len(embeddings)))
