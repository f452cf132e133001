"""A fused Adam optimizer that avoids `torch.optim.Adam`, whose first use costs 1 s of imports."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """The Adam optimizer, with torch's default betas and epsilon.

    Args:
        parameters: The tensors to optimize.
        lr: The learning rate.
        weight_decay: The coefficient of the L2 penalty.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.lr = lr
        self.weight_decay = weight_decay
        self.parameters = list(parameters)
        # Per parameter: the first moment, the second moment and the step count.
        self.state = [
            (
                torch.zeros_like(parameter),
                torch.zeros_like(parameter),
                parameter.new_zeros(()).float(),
            )
            for parameter in self.parameters
        ]

    def step(self, loss: Tensor) -> None:
        """Compute the gradients of `loss` and update the parameters that it depends on.

        Args:
            loss: The scalar to minimize.
        """
        gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        # The fused kernel ignores strides, so a gradient must be contiguous like its parameter.
        updates = [
            (parameter, gradient.contiguous(), *state)
            for parameter, gradient, state in zip(
                self.parameters, gradients, self.state, strict=True
            )
            if gradient is not None
        ]
        parameters, grads, first_moments, second_moments, step_counts = map(
            list, zip(*updates, strict=True)
        )
        with torch.no_grad():
            adam(
                parameters, grads, first_moments, second_moments, [], step_counts,
                fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999, eps=1e-8,
                lr=self.lr, weight_decay=self.weight_decay,
            )  # fmt: skip
