"""Sigmoid and hinge losses on logit margins, for attacks on an ensemble of surrogate models."""

from torch import Tensor

from heta_core.attacks.criterion import Criterion

# In units of the logits' RMS.
SIGMOID_TEMPERATURE = 0.25
# Gains are estimated for up to this many edits per node, since one alone may have no effect.
LOOKAHEAD_EDITS = 3


def compute_margin_loss(criterion: Criterion, margins: Tensor) -> Tensor:
    """Convert margins to losses, elementwise.

    An untargeted attack uses a sigmoid, which saturates, so that no budget is spent on nodes far
    from the decision boundary. A targeted attack must misclassify every target and uses a hinge.

    Args:
        criterion: The success criterion.
        margins: The output of `Criterion.compute_margins`, of any shape.

    Returns:
        Losses of the same shape.
    """
    return margins.relu() if criterion.is_targeted else (margins / SIGMOID_TEMPERATURE).sigmoid()


def compute_node_losses(criterion: Criterion, normalized_logits: Tensor) -> Tensor:
    """Compute each attacked node's margin loss, averaged over the models.

    Args:
        criterion: The success criterion.
        normalized_logits: Shape [num_models, num_target_nodes, num_classes].

    Returns:
        Losses of shape [num_target_nodes].
    """
    return compute_margin_loss(criterion, criterion.compute_margins(normalized_logits)).mean(0)
