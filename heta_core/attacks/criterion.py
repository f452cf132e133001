"""The success criterion of an attack, and the margins and losses that derive from it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from heta_core.attacks.losses import (
    compute_cw_loss,
    compute_label_margins,
    compute_logit_rms,
    get_attack_labels,
)
from heta_core.attacks.targeted import TargetedAttackMixin
from heta_core.graph import Graph

# The minimum additional margin for targets that satisfy the criterion on the clean graph, in units
# of the logits' RMS.
MIN_EXTRA_MARGIN = 0.5


@dataclass(frozen=True, eq=False)
class Criterion:
    """The success criterion of an attack: the attacked nodes and the predictions to reach.

    Attributes:
        nodes: Indices within the target type, shape [num_nodes].
        labels: The class to move each node away from or, with `has_target_class`, toward. Shape
            [num_nodes].
        has_target_class: Whether `labels` holds the class to be predicted.
        required_margin: The required distance beyond the decision boundary, in logits (κ in Carlini
            and Wagner). `None` for an untargeted attack.
    """

    nodes: Tensor
    labels: Tensor
    has_target_class: bool = False
    required_margin: float | None = None

    @classmethod
    def from_clean_logits(
        cls, spec: TargetedAttackMixin, graph: Graph, logits: Tensor
    ) -> Criterion:
        """Build the success criterion from an attack's settings and the clean graph's logits.

        Args:
            spec: The attack's settings.
            graph: The attacker's view of the clean graph.
            logits: Clean logits of all nodes of the target type, shape [num_nodes, num_classes].

        Returns:
            The criterion, with `spec.confidence` converted to logit units.
        """
        nodes = spec.get_target_nodes(graph)
        target_class = spec.get_target_class(graph)
        index = torch.tensor(nodes, device=logits.device)
        labels = get_attack_labels(graph, nodes, logits[index])
        if spec.targets is None:
            return cls(index, labels)
        labels = labels if target_class is None else torch.full_like(labels, target_class)
        logits = logits.detach()
        criterion = cls(
            index, labels, target_class is not None, spec.confidence * compute_logit_rms(logits)
        )
        # The attacker's model may already satisfy the criterion while the victim does not. In that
        # case, require a margin beyond the current one.
        max_margin = float(criterion.compute_margins(logits[index]).max())
        extra_margin = max(spec.confidence, MIN_EXTRA_MARGIN) * compute_logit_rms(logits)
        return (
            criterion
            if max_margin >= 0
            else replace(
                criterion,
                required_margin=(criterion.required_margin or 0) - max_margin + extra_margin,
            )
        )

    @property
    def is_targeted(self) -> bool:
        """Whether the attack has selected target nodes, rather than the whole test set."""
        return self.required_margin is not None

    def compute_margins(self, logits: Tensor) -> Tensor:
        """Compute each node's logit margin to attack success, including `required_margin`.

        Args:
            logits: Logits of `nodes`, shape [..., num_nodes, num_classes].

        Returns:
            Margins of shape [..., num_nodes]. A negative margin satisfies the criterion.
        """
        return self._convert_to_success_margins(compute_label_margins(logits, self.labels))

    def compute_margins_after_increment(self, logits: Tensor, increment: Tensor) -> Tensor:
        """Compute, for every class, the margins that result from increasing only its logit.

        Args:
            logits: Logits of `nodes`, shape [..., num_nodes, num_classes].
            increment: The non-negative increase at each node, shape [..., num_nodes].

        Returns:
            Margins of shape [..., num_nodes, num_classes].
        """
        label_margin = compute_label_margins(logits, self.labels)[..., None]
        label_index = self.labels.expand(logits.shape[:-1])[..., None]
        increment = increment[..., None]
        other_class_margins = torch.minimum(
            label_margin, logits.gather(-1, label_index) - logits - increment
        )
        return self._convert_to_success_margins(
            other_class_margins.scatter(-1, label_index, label_margin + increment)
        )

    def is_satisfied(self, logits: Tensor) -> bool:
        """Check whether a targeted attack meets its success criterion, so that it can stop early.

        Args:
            logits: Logits of `nodes`, shape [..., num_nodes, num_classes].

        Returns:
            Whether all margins are negative. Always `False` for an untargeted attack, which uses
            its whole budget.
        """
        return self.is_targeted and bool((self.compute_margins(logits) < 0).all())

    def compute_loss(self, logits: Tensor) -> Tensor:
        """Compute the loss that the attacker minimizes.

        An untargeted attack uses the papers' CW loss on probabilities. A targeted attack uses a
        hinge loss on logit margins, because the softmax saturates for confident nodes.

        Args:
            logits: Logits of `nodes`, shape [..., num_nodes, num_classes].

        Returns:
            The scalar loss, summed over the nodes and any leading dimensions.
        """
        if self.is_targeted:
            return self.compute_margins(logits).relu().sum()
        return compute_cw_loss(logits, self.labels)

    def _convert_to_success_margins(self, label_margins: Tensor) -> Tensor:
        """Negate `label_margins` if `has_target_class`, and add `required_margin`."""
        return (self.required_margin or 0) + (
            -label_margins if self.has_target_class else label_margins
        )
