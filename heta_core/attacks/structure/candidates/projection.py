"""Projection of relaxed edge flips, in [0, 1], onto the constraint sum(flips) ≤ budget."""

import torch
from torch import Tensor

from heta_core.progress import send_heartbeat

BISECTION_STEPS = 30


def project_onto_budget(flips: Tensor, budget: int) -> Tensor:
    """Project onto the points of [0, 1]ⁿ whose sum is at most `budget` (EA-PGD's Eq. 14).

    Args:
        flips: Unconstrained flip values, shape [num_candidates].
        budget: The maximum sum.

    Returns:
        The nearest feasible point, found by bisection on a constant shift.
    """
    positive = flips[flips > 0]
    if positive.clamp(max=1).sum() <= budget:
        return flips.clamp(0, 1)
    low = positive.new_zeros(())
    high = positive.max()
    for _ in range(BISECTION_STEPS):
        send_heartbeat()
        middle = (low + high) / 2
        exceeds_budget = (positive - middle).clamp(0, 1).sum() > budget
        low = torch.where(exceeds_budget, middle, low)
        high = torch.where(exceeds_budget, high, middle)
    return (flips - high).clamp(0, 1)
