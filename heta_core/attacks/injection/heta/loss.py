"""The loss that HeTa minimizes: Carlini–Wagner margin loss plus smoothed KL loss (Eq. 7–10)."""

from torch import Tensor

from heta_core.attacks.losses import CONFIDENCE

KL_SMOOTHING = 4.0


def compute_loss_terms(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the two terms of Eq. 7, each summed over the nodes.

    Args:
        logits: Shape [num_nodes, num_classes].
        labels: Class indices, shape [num_nodes].

    Returns:
        The CW loss Σ max(p_label − max p_other, −k) of Eq. 8, and Σ max(r + ln p_label, 0)² with
        r = `KL_SMOOTHING`, whose mean over all attacked nodes is Eq. 10.
    """
    # With the classes in the first dimension, the CPU kernels vectorize over the nodes.
    log_probabilities = logits.T.log_softmax(0)
    label_log_probabilities = log_probabilities.gather(0, labels[None])
    max_other_probabilities = log_probabilities.exp().scatter(0, labels[None], 0).amax(0)
    margins = label_log_probabilities.exp() - max_other_probabilities
    kl_terms = (KL_SMOOTHING + label_log_probabilities).relu().square()
    return margins.clamp(min=-CONFIDENCE).sum(), kl_terms.sum()
