"""Confidence intervals and t-tests on values that are paired by seed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from heta_core.plotting.tables import MISSING, format_mean_and_std, format_percent

CONFIDENCE_LEVEL = 0.95
MIN_SEEDS = 5


class Outcome(StrEnum):
    """A t-test's outcome: its confidence interval is above 0, contains 0, or is below 0."""

    SUPPORTED = "supported"
    INCONCLUSIVE = "inconclusive"
    CONTRADICTED = "contradicted"


class Interval(NamedTuple):
    """A mean and its confidence limits. The limits are NaN with fewer than `MIN_SEEDS` values."""

    mean: float
    low: float
    high: float

    @property
    def outcome(self) -> Outcome:
        """The outcome of testing for a positive mean. NaN limits are inconclusive."""
        if self.low > 0:
            return Outcome.SUPPORTED
        return Outcome.CONTRADICTED if self.high < 0 else Outcome.INCONCLUSIVE

    def __str__(self) -> str:
        limits = (
            ""
            if np.isnan(self.low)
            else f" ({format_percent(self.low)} to {format_percent(self.high)})"
        )
        return format_percent(self.mean) + limits


@dataclass(frozen=True)
class Check:
    """The result of one statistical comparison. Scores are in percentage points.

    Attributes:
        subject: Description of the comparison.
        outcome: Whether the data support it.
        measured: Our values, as display text.
        difference: The mean difference and its confidence interval, as display text.
        published: The paper's values, as display text.
    """

    subject: str
    outcome: Outcome
    measured: str
    difference: str = MISSING
    published: str = MISSING


def compute_confidence_interval(differences: pd.Series) -> Interval:
    """Compute Student's two-sided confidence interval for the mean of paired differences.

    Args:
        differences: One value per seed. NaN marks a seed that only one side of a pair has.

    Returns:
        The interval at `CONFIDENCE_LEVEL`.
    """
    values = differences.dropna()
    if len(values) < MIN_SEEDS:
        return Interval(values.mean(), np.nan, np.nan)
    radius = stdtrit(len(values) - 1, (1 + CONFIDENCE_LEVEL) / 2) * values.sem()
    return Interval(values.mean(), values.mean() - radius, values.mean() + radius)


def format_mean_std(values: pd.Series) -> str:
    """Format the mean ± the standard deviation in percentage points.

    Args:
        values: Fractions, one per seed.

    Returns:
        The display text.
    """
    return format_mean_and_std(values.mean(), values.std())


def check_mean_greater(
    subject: str, first: pd.Series, second: pd.Series, published: Sequence[float] = ()
) -> Check:
    """Test whether the mean of `first` exceeds that of `second`, with a t-test paired by seed.

    Args:
        subject: Description of the comparison.
        first: Fractions, indexed by seed.
        second: Fractions, indexed by seed.
        published: The paper's two values, NaN where unreadable.

    Returns:
        The outcome, with the measured values and their difference as display text.
    """
    interval = compute_confidence_interval(first - second)
    measured = f"{format_mean_std(first)} against {format_mean_std(second)}"
    published_text = (
        MISSING if np.isnan(published).all() else " against ".join(map(format_percent, published))
    )
    return Check(subject, interval.outcome, measured, str(interval), published_text)


def check_retention(
    subject: str, retained: pd.Series, reference: pd.Series, fraction: float
) -> Check:
    """Test whether `retained` exceeds `fraction` × `reference`, paired by seed.

    Args:
        subject: Description of the comparison.
        retained: Drops, indexed by seed.
        reference: Drops, indexed by seed. Unless significantly above 0, the check is inconclusive.
        fraction: The fraction that must be retained.

    Returns:
        The outcome, with the measured values and their difference as display text.
    """
    interval = compute_confidence_interval(retained - fraction * reference)
    has_effect = compute_confidence_interval(reference).outcome is Outcome.SUPPORTED
    measured = f"{format_mean_std(retained)} against {format_mean_std(reference)}"
    return Check(
        subject, interval.outcome if has_effect else Outcome.INCONCLUSIVE, measured, str(interval)
    )


def check_threshold(
    subject: str, values: pd.Series, threshold: float, published: str = MISSING
) -> Check:
    """Test whether the mean of `values` exceeds a constant.

    Args:
        subject: Description of the comparison.
        values: Fractions, indexed by seed.
        threshold: The constant.
        published: The paper's value, as display text.

    Returns:
        The outcome, with the measured values and their difference as display text.
    """
    interval = compute_confidence_interval(values - threshold)
    return Check(subject, interval.outcome, format_mean_std(values), str(interval), published)


def combine_checks(subject: str, checks: Iterable[Check], measured: str | None = None) -> Check:
    """Combine t-test results into one `Check`, which is supported only if all are supported.

    Args:
        subject: Description of the comparison.
        checks: The checks to combine.
        measured: Display text that replaces the joined `measured` texts of `checks`.

    Returns:
        A check with the least favorable outcome among `checks`.
    """
    checks = list(checks)
    return Check(
        subject,
        max((check.outcome for check in checks), key=list(Outcome).index),
        measured or "; ".join(check.measured for check in checks),
        "; ".join(check.difference for check in checks),
    )


def check_mean_is_maximum(subject: str, peak: pd.Series, others: Iterable[pd.Series]) -> Check:
    """Test whether `peak` exceeds each of `others`, paired by seed.

    Args:
        subject: Description of the comparison.
        peak: Fractions, indexed by seed.
        others: Fractions, indexed by seed, for each competing setting.

    Returns:
        The combined check.
    """
    others = list(others)
    measured = f"{format_mean_std(peak)} against {' and '.join(map(format_mean_std, others))}"
    return combine_checks(
        subject, (check_mean_greater("", peak, other) for other in others), measured
    )
