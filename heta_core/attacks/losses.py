"""The Carlini–Wagner (CW) loss and logit statistics that the attacks share."""

import numpy as np
import torch
from torch import Tensor

from heta_core.graph import Graph

CONFIDENCE = 0.0
# The temperature is relative to the logits' RMS, which differs fourfold between models.
TEMPERATURE_SCALE = 4.0


def get_attack_labels(graph: Graph, nodes: np.ndarray, logits: Tensor) -> Tensor:
    """Return the labels of `nodes`, with the predicted class where the attacker has no label.

    Args:
        graph: The attacker's view of the graph.
        nodes: Indices within the target type, shape [num_nodes].
        logits: Clean logits of `nodes`, shape [num_nodes, num_classes].

    Returns:
        Class indices, shape [num_nodes].
    """
    known_labels = torch.tensor(graph.labels[nodes], device=logits.device)
    return torch.where(known_labels >= 0, known_labels, logits.argmax(1))


def compute_logit_rms(logits: Tensor) -> float:
    """Compute the root mean square of the logits after centering each row.

    Args:
        logits: Shape [num_nodes, num_classes].

    Returns:
        The RMS, or 1 if it is zero.
    """
    return float((logits - logits.mean(1, keepdim=True)).square().mean().sqrt()) or 1.0


def compute_temperature(logits: Tensor) -> float:
    """Compute a softmax temperature at which confident nodes still have a gradient.

    Args:
        logits: Clean logits, shape [num_nodes, num_classes].

    Returns:
        `TEMPERATURE_SCALE` times the RMS of the centered logits.
    """
    return TEMPERATURE_SCALE * compute_logit_rms(logits)


def compute_label_margins(scores: Tensor, labels: Tensor) -> Tensor:
    """Compute each node's score for its label minus its highest score for another class.

    Args:
        scores: Logits, probabilities or log-probabilities, shape [..., num_classes].
        labels: Class indices, broadcastable to `scores.shape[:-1]`.

    Returns:
        Margins of shape `scores.shape[:-1]`, negative for misclassified nodes.
    """
    label_index = labels.expand(scores.shape[:-1])[..., None]
    label_scores = scores.gather(-1, label_index).squeeze(-1)
    return label_scores - scores.scatter(-1, label_index, -torch.inf).amax(-1)


def compute_cw_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the CW loss Σ max(p_label − max p_other, −k), with k = `CONFIDENCE`.

    This is Eq. 8 of the HeTa paper and Eq. 6 of the edge-attention paper.

    Args:
        logits: Shape [..., num_nodes, num_classes].
        labels: Class indices, shape [num_nodes].

    Returns:
        The scalar loss.
    """
    return compute_label_margins(logits.softmax(-1), labels).clamp(min=-CONFIDENCE).sum()
