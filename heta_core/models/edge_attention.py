"""Edge attention, min(∂loss/∂w, 0) · w for edge weight w (Shang et al., CIKM 2023, Eq. 3–4).

It is a gradient-based edge importance score, unrelated to GAT's attention coefficients.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.models.model_training import train
from heta_core.models.trained_model import TrainedModel, require_same_nodes
from heta_core.ops.tensors import GraphTensors
from heta_core.store.entry import Entry

# Smaller gradients count as 0, so that rounding does not select the branch of min(gradient, 0).
GRADIENT_EPSILON = 1e-12


def compute_attention_from_logits(
    logits: Tensor, labels: Tensor, edge_weights: Tensor, differentiable: bool
) -> Tensor:
    """Compute the edge attention min(∂CE/∂w, 0) · w, where CE is the summed cross-entropy.

    Args:
        logits: Logits computed from `edge_weights`, [num_nodes, num_classes].
        labels: Class indices, [num_nodes].
        edge_weights: The weights w, [num_edges], which must require a gradient.
        differentiable: Whether the result can be differentiated again.

    Returns:
        The attention, [num_edges]. It is negative where removing the edge would increase the loss.
    """
    loss = cross_entropy(logits, labels, reduction="sum")
    (gradients,) = torch.autograd.grad(loss, edge_weights, create_graph=differentiable)
    return torch.where(gradients < -GRADIENT_EPSILON, gradients * edge_weights, 0)


def edge_attention(model: TrainedModel | str, graph: Graph) -> dict[str, np.ndarray]:
    """Compute min(∂loss/∂w, 0) · w for every edge weight w, with the loss on the test nodes.

    This gradient-based edge importance is unrelated to GAT's attention coefficients.

    Args:
        model: A trained model, or the name of one to train on `graph` with seed 0.
        graph: The model's training graph or a perturbed copy, with test labels.

    Returns:
        Relation name → attention, [num_edges], in the graph's edge order. Values are at most 0; the
        more negative, the more the loss would increase without the edge.

    Raises:
        SettingError: If the model has no edge-weight gradients, `graph` does not match its training
            graph, or a test node has no label.
    """
    if isinstance(model, str):
        model = train(graph, model)
    require_same_nodes(model, require_graph(graph))
    model.require_edge_weights()
    if (graph.labels[graph.split.test] < 0).any():
        raise SettingError(
            f"Edge attention needs the labels of the test nodes, but {graph.title} has unlabeled "
            "test nodes."
        )
    entry = model.compute_cached_entry(
        "attention", graph, partial(_compute_attention_entry, model, graph), gradient_order=1
    )
    end_offsets = np.cumsum([len(edges) for edges in graph.edges.values()])
    return dict(
        zip(graph.edges, np.split(entry.arrays["attention"], end_offsets[:-1]), strict=True)
    )


@torch.inference_mode(False)
def _compute_attention_entry(model: TrainedModel, graph: Graph) -> Entry:
    test_indices = graph.split.test
    edge_weights = torch.ones(graph.num_edges, dtype=torch.float32, device=model.device)
    weights_by_relation = edge_weights.requires_grad_().split(
        [len(edges) for edges in graph.edges.values()]
    )
    tensors = GraphTensors.from_graph(graph, model.device).restrict_to_output_nodes(test_indices)
    logits = model.network(tensors, dict(zip(graph.edges, weights_by_relation, strict=True)))
    labels = torch.tensor(graph.labels[test_indices], device=model.device)
    attention = compute_attention_from_logits(logits, labels, edge_weights, differentiable=False)
    return Entry({}, {"attention": attention.detach().cpu().numpy()})
