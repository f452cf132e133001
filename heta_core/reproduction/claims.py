"""A paper's published findings (`Claim`), and the aggregate outcomes of their t-tests."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heta_core.studies.f1_drop import select_transfer_rows
from heta_core.studies.paired_tests import CONFIDENCE_LEVEL, MIN_SEEDS, Check, Outcome

TablesByExperiment = Mapping[str, pd.DataFrame]
"""Result table by experiment name, with the rows of all graphs and seeds."""

HOLDS = "holds"
PARTLY_HOLDS = "partly holds"
FAILS = "does not hold"
INCONCLUSIVE = "inconclusive"
NOT_COMPARABLE = "not comparable"
UNTESTED = "not tested"
VERDICT_RULES = (
    "A claim is a list of checks. Each takes a difference seed by seed, with its "
    f"{CONFIDENCE_LEVEL:.0%} confidence interval (paired t-test, not corrected for the number of "
    "checks). It is supported if the interval lies above 0, contradicted if it lies below 0, and "
    f"otherwise inconclusive, as it always is with fewer than {MIN_SEEDS} seeds. A claim holds if "
    "all its checks are supported, and partly holds if at least half are. Otherwise it does not "
    "hold if at least half are contradicted, and is inconclusive if fewer are. It is not "
    "comparable where our experiment cannot stand for the paper's, whatever the checks say. A drop "
    "is micro-F1 lost under evasion, in points, on victims that are not white-box. The attacker "
    "reads the true test labels, as in both papers."
)


@dataclass(frozen=True, eq=False)
class Claim:
    """A finding stated in a paper, and the statistical tests that evaluate it.

    Attributes:
        text: The statement.
        location: The section, table or figure of the paper that makes it.
        rule: Description of what the checks compare.
        experiments: The names of the experiments that it needs.
        check_function: Computes the checks from the tables of `experiments`, passed in that order.
        mismatch: The reason why our experiment is not comparable to the paper's. Empty if it is.
    """

    text: str
    location: str
    rule: str
    experiments: tuple[str, ...]
    check_function: Callable[..., Iterable[Check]]
    mismatch: str = ""

    @property
    def description(self) -> str:
        """The claim's `location`, `rule` and, if set, `mismatch`, formatted for display."""
        mismatch = f" Not comparable: {self.mismatch}" if self.mismatch else ""
        return f"{self.location}. Rule: {self.rule}{mismatch}"

    def evaluate_checks(self, tables: TablesByExperiment) -> ClaimResult:
        """Run the statistical tests of this published finding on the result tables.

        Args:
            tables: Result table by experiment name.

        Returns:
            The result. It has no checks if one of `experiments` is missing from `tables`.
        """
        if not all(name in tables for name in self.experiments):
            return ClaimResult(self, [])
        return ClaimResult(
            self, list(self.check_function(*(tables[name] for name in self.experiments)))
        )


@dataclass(frozen=True, eq=False)
class ClaimResult:
    """The t-test results (`checks`) of one published finding, and their aggregate outcome.

    Attributes:
        claim: The claim.
        checks: The evaluated checks. Empty if the claim was not tested.
    """

    claim: Claim
    checks: list[Check]

    @property
    def outcome_counts(self) -> Counter[Outcome]:
        """The number of `checks` with each `Outcome`: supported, inconclusive or contradicted."""
        return Counter(check.outcome for check in self.checks)

    @property
    def aggregate_outcome(self) -> str:
        """The aggregate outcome of the t-tests in `checks`, such as `HOLDS` or `FAILS`."""
        counts = self.outcome_counts
        num_checks = len(self.checks)
        if not num_checks:
            return UNTESTED
        if self.claim.mismatch:
            return NOT_COMPARABLE
        if counts[Outcome.SUPPORTED] == num_checks:
            return HOLDS
        if 2 * counts[Outcome.SUPPORTED] >= num_checks:
            return PARTLY_HOLDS
        return FAILS if 2 * counts[Outcome.CONTRADICTED] >= num_checks else INCONCLUSIVE

    @property
    def check_table(self) -> pd.DataFrame:
        """The statistical tests in `checks` as a DataFrame of display text, with one row each."""
        rows = [
            (check.subject, check.measured, check.difference, check.published, check.outcome.value)
            for check in self.checks
        ]
        difference = f"Difference ({CONFIDENCE_LEVEL:.0%} interval)"
        return pd.DataFrame(rows, columns=["Check", "Ours", difference, "Published", "Outcome"])


def select_rows(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Select the rows that equal all of the specified column values.

    Args:
        table: The table to filter.
        **values: Required value by column name.

    Returns:
        The matching rows.
    """
    return table[np.all([table[name] == value for name, value in values.items()], axis=0)]


def list_graph_names(table: pd.DataFrame) -> list[str]:
    """List the graphs that occur in a result table.

    Args:
        table: A table with a `graph` column.

    Returns:
        The distinct names, in order of first occurrence.
    """
    return list(table["graph"].unique())


def compute_drops_by_seed(table: pd.DataFrame, **values: Any) -> pd.Series:
    """Compute each seed's mean micro-F1 drop over the matching rows that are not white-box.

    Args:
        table: An experiment's rows.
        **values: Required value by column name.

    Returns:
        The drops as fractions, indexed by seed.
    """
    return select_transfer_rows(select_rows(table, **values)).groupby("repeat")["drop"].mean()


def compute_published_drop(table: pd.DataFrame, **values: Any) -> float:
    """Compute the mean published micro-F1 drop over the matching rows that are not white-box.

    Args:
        table: A published table.
        **values: Required value by column name.

    Returns:
        The drop as a fraction. NaN if any of the values is illegible in the paper.
    """
    return select_transfer_rows(select_rows(table, **values))["drop"].mean(skipna=False)
