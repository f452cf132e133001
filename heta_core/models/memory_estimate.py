"""An estimate of a model's peak memory, from the size of the graph and the model's settings.

It knows no architecture. The coefficients are fitted to the peaks of the built-in models, which
benchmarks/memory_estimates.py measures.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from heta_core.graph import Graph
from heta_core.memory import require_memory
from heta_core.models.model_settings import HIDDEN_CHANNELS, parse_model_settings
from heta_core.models.registry import MODELS, get_model_key, get_option_label

if TYPE_CHECKING:
    import torch

# The default depth depends on the architecture and the schema.
TYPICAL_NUM_LAYERS = 3
BYTES_PER_FLOAT = 4
BYTES_PER_EDGE = 20
BYTES_PER_FEATURE_VALUE = 30
# Per layer whose intermediate results are held.
BYTES_PER_EDGE_AND_HEAD = 40
BYTES_PER_MESSAGE_VALUE = 16
# The gradient, Adam's two moments and the best checkpoint are copies of the parameters.
NUM_TRAINING_PARAMETER_COPIES = 5


@dataclass(frozen=True)
class GraphSize:
    """The quantities of a graph that determine the memory of a pass over it.

    Attributes:
        num_edges: The number of edges.
        num_messages: The number of receivers, summed over all directed relations.
        num_feature_values: The number of stored feature values.
        num_feature_columns: The number of features, summed over all node types.
        num_relations: The number of relations.
    """

    num_edges: int
    num_messages: int
    num_feature_values: int
    num_feature_columns: int
    num_relations: int

    @classmethod
    def from_graph(cls, graph: Graph) -> GraphSize:
        """Measure a graph.

        Args:
            graph: The graph.

        Returns:
            Its size.
        """
        node_sets = graph.nodes.values()
        return cls(
            graph.num_edges,
            sum(
                graph.nodes[relation.receiver].count for relation in graph.schema.directed_relations
            ),
            sum(nodes.features.size for nodes in node_sets if nodes.features is not None),
            sum(nodes.num_features for nodes in node_sets),
            len(graph.schema.relations),
        )

    def add_edges(self, num_edges: int) -> GraphSize:
        """Return the size with further edges.

        Args:
            num_edges: The number of edges or candidate edges to add.

        Returns:
            The larger size.
        """
        return replace(self, num_edges=self.num_edges + num_edges)


def estimate_resident_bytes(size: GraphSize, model: str) -> int:
    """Estimate the memory that a trained model occupies between its passes in an attack.

    Args:
        size: The size of the training graph.
        model: A canonical model name.

    Returns:
        The bytes of its parameters, of the copy that its digest holds, and of its projected inputs.
    """
    width = parse_model_settings(model).hidden_channels or HIDDEN_CHANNELS
    return 2 * _estimate_parameter_bytes(size, model) + BYTES_PER_FLOAT * size.num_messages * width


def _estimate_parameter_bytes(size: GraphSize, model: str) -> int:
    """Estimate the input projection, plus one matrix per layer and directed relation."""
    settings = parse_model_settings(model)
    width = settings.hidden_channels or HIDDEN_CHANNELS
    num_matrices = (settings.num_layers or TYPICAL_NUM_LAYERS) * 2 * size.num_relations
    return BYTES_PER_FLOAT * width * (size.num_feature_columns + num_matrices * width)


def estimate_pass_bytes(size: GraphSize, model: str, gradient_order: int) -> int:
    """Estimate the peak memory of one pass of a model over a graph.

    Args:
        size: The size of the graph.
        model: A canonical model name.
        gradient_order: 0 for a prediction, 1 for a gradient, and 2 for a gradient of a gradient.

    Returns:
        The bytes of the graph's tensors and of the intermediate results.
    """
    settings = parse_model_settings(model)
    num_heads = settings.num_heads or MODELS[get_model_key(model)].default_num_heads
    layer_bytes = (
        BYTES_PER_EDGE_AND_HEAD * size.num_edges * num_heads
        + BYTES_PER_MESSAGE_VALUE
        * size.num_messages
        * (settings.hidden_channels or HIDDEN_CHANNELS)
    )
    num_held_layers = max(1, gradient_order * (settings.num_layers or TYPICAL_NUM_LAYERS))
    return (
        BYTES_PER_EDGE * size.num_edges
        + BYTES_PER_FEATURE_VALUE * size.num_feature_values
        + num_held_layers * layer_bytes
    )


def estimate_training_bytes(size: GraphSize, model: str) -> int:
    """Estimate the peak memory of training a model.

    Args:
        size: The size of the training graph.
        model: A canonical model name.

    Returns:
        The bytes of a backward pass, the parameters and the optimizer's state.
    """
    parameter_bytes = _estimate_parameter_bytes(size, model)
    return estimate_pass_bytes(size, model, 1) + NUM_TRAINING_PARAMETER_COPIES * parameter_bytes


def require_model_memory(
    graph: Graph, model: str, device: torch.device, gradient_order: int | None = None
) -> int:
    """Check that training a model, or one pass of it, fits in memory.

    Args:
        graph: The clean or perturbed graph.
        model: A canonical model name.
        device: The device that computes.
        gradient_order: As for `estimate_pass_bytes`. `None` means training.

    Returns:
        The estimated peak in bytes.

    Raises:
        OutOfMemory: If it exceeds the limit of `require_memory`.
    """
    size = GraphSize.from_graph(graph)
    if gradient_order is None:
        action = "Training"
        num_bytes = estimate_training_bytes(size, model)
    else:
        action = "Running"
        num_bytes = estimate_pass_bytes(size, model, gradient_order)
    subject = (
        f"{action} {get_option_label(model)} on {graph.num_nodes:,} nodes and "
        f"{graph.num_edges:,} edges"
    )
    require_memory(num_bytes, subject, device)
    return num_bytes
