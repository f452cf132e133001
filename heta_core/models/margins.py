"""The confidence of a prediction, as a margin between logits."""

from torch import Tensor


def compute_top_two_margins(logits: Tensor) -> Tensor:
    """Compute each node's largest logit minus its second largest.

    Args:
        logits: Shape [num_nodes, num_classes].

    Returns:
        Non-negative margins, [num_nodes].
    """
    top_two = logits.topk(2).values
    return top_two[:, 0] - top_two[:, 1]
