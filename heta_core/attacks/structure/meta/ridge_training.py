"""Training of the linear surrogate by ridge regression, and the meta-gradient through it.

With the kernel K = Φ Φᵀ + 1, the trained logits are Z = K A. The coefficients A are zero outside
the training nodes, and on those they solve (K + λI) A = Y. Implicit differentiation gives

    dL = ⟨G − B, dK A⟩, where G = ∂L/∂Z, and B solves the same system for K G.

The meta-gradient thus costs two linear solves, and its memory is independent of their iterations.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from heta_core.attacks.structure.meta.linear_surrogate import LinearSurrogate, Propagation
from heta_core.graph import Graph

# λ. It is large because victims stop early, before they can memorize single training nodes.
REGULARIZATION = 15.0
MAX_SOLVER_ITERATIONS = 100


def solve_conjugate_gradient(
    multiply_matrix: Callable[[Tensor], Tensor],
    right_side: Tensor,
    initial: Tensor,
    tolerance: float,
) -> Tensor:
    """Solve a symmetric positive definite system for several right-hand sides.

    Args:
        multiply_matrix: Multiplies the system's matrix by a tensor like `right_side`.
        right_side: Shape [size, num_columns].
        initial: The initial guess, of the same shape.
        tolerance: The residual norm at which to stop, relative to that of `right_side`.

    Returns:
        The solution, or its approximation after `MAX_SOLVER_ITERATIONS`.
    """
    tiny = torch.finfo(right_side.dtype).tiny
    max_residual_norm = tolerance * right_side.norm()
    solution = initial
    direction = residual = right_side - multiply_matrix(solution)
    squared_norms = residual.square().sum(0)
    for _ in range(MAX_SOLVER_ITERATIONS):
        if residual.norm() <= max_residual_norm:
            break
        product = multiply_matrix(direction)
        step_sizes = squared_norms / (direction * product).sum(0).clamp(min=tiny)
        solution = solution + step_sizes * direction
        residual = residual - step_sizes * product
        previous_norms, squared_norms = squared_norms, residual.square().sum(0)
        direction = residual + squared_norms / previous_norms.clamp(min=tiny) * direction
    return solution


class RidgeTrainer:
    """Fits a `LinearSurrogate` to the training labels. Each solve starts from the previous one.

    Args:
        surrogate: The model.
        graph: The graph whose training labels are fitted.
        tolerance: The relative residual of the linear solves.
    """

    def __init__(self, surrogate: LinearSurrogate, graph: Graph, tolerance: float) -> None:
        self.surrogate = surrogate
        self.tolerance = tolerance
        reference = surrogate.relation_weights
        self.num_nodes = len(graph.labels)
        self.train_nodes = torch.tensor(graph.split.train, device=reference.device)
        num_classes = len(graph.class_names)
        labels = torch.tensor(graph.labels[graph.split.train], device=reference.device).long()
        one_hot = torch.nn.functional.one_hot(labels, num_classes).to(reference)
        self.regression_targets = one_hot - 1 / num_classes
        self.coefficients = self.adjoint = torch.zeros_like(one_hot)

    @torch.no_grad()
    def fit_logits(self, propagation: Propagation) -> Tensor:
        """Train the surrogate on a graph, and predict on it.

        Args:
            propagation: The graph's propagation matrix.

        Returns:
            The logits of the target type, [num_nodes, num_classes].
        """
        self.coefficients = self._solve_system(
            propagation, self.regression_targets, self.coefficients
        )
        return self._multiply_kernel(propagation, self._pad_to_all_nodes(self.coefficients))

    def compute_meta_gradient(
        self, propagation: Propagation, flips: Tensor, compute_loss: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Differentiate a loss of the trained surrogate's logits, including through its training.

        Args:
            propagation: The propagation matrix, as a differentiable function of `flips`.
            flips: The tensor to differentiate by.
            compute_loss: Maps logits, [num_nodes, num_classes], to a scalar.

        Returns:
            The gradient, in the shape of `flips`.
        """
        logits = self.fit_logits(propagation).requires_grad_()
        (logit_gradient,) = torch.autograd.grad(compute_loss(logits), logits)
        with torch.no_grad():
            right_side = self._multiply_kernel(propagation, logit_gradient)[self.train_nodes]
            self.adjoint = self._solve_system(propagation, right_side, self.adjoint)
        left, right = (
            self.surrogate.compute_weights(propagation, coefficients)
            for coefficients in (
                logit_gradient - self._pad_to_all_nodes(self.adjoint),
                self._pad_to_all_nodes(self.coefficients),
            )
        )
        inner_products = [
            (weight * right_weights[name]).sum()
            for left_weights, right_weights in zip(left, right, strict=True)
            for name, weight in left_weights.items()
        ]
        return torch.autograd.grad(torch.stack(inner_products).sum(), flips)[0]

    def _pad_to_all_nodes(self, train_values: Tensor) -> Tensor:
        values = train_values.new_zeros(self.num_nodes, train_values.shape[1])
        return values.index_copy_(0, self.train_nodes, train_values)

    def _multiply_kernel(self, propagation: Propagation, coefficients: Tensor) -> Tensor:
        weights = self.surrogate.compute_weights(propagation, coefficients)
        return self.surrogate.compute_logits(propagation, weights) + coefficients.sum(0)

    def _solve_system(
        self, propagation: Propagation, right_side: Tensor, initial: Tensor
    ) -> Tensor:
        def multiply_system(values: Tensor) -> Tensor:
            product = self._multiply_kernel(propagation, self._pad_to_all_nodes(values))
            return product[self.train_nodes] + REGULARIZATION * values

        # A zero right-hand side has the solution 0, which no relative tolerance would reach.
        initial = initial * right_side.any()
        return solve_conjugate_gradient(multiply_system, right_side, initial, self.tolerance)
