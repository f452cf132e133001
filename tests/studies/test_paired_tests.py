"""Tests of the statistical checks that decide whether a published result is reproduced."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from heta_core.reproduction import claims
from heta_core.reproduction.claims import Claim, ClaimResult
from heta_core.reproduction.registry import PAPERS
from heta_core.studies.paired_tests import (
    Check,
    Outcome,
    check_mean_greater,
    check_mean_is_maximum,
    check_retention,
    check_threshold,
    compute_confidence_interval,
)

SUPPORTED, INCONCLUSIVE, CONTRADICTED = Outcome
BASELINE = pd.Series([0.1, 0.4, 0.7, 0.2, 0.5])


def test_interval_matches_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 7))
    expected = stats.ttest_rel(first, second).confidence_interval(0.95)
    assert compute_confidence_interval(pd.Series(first - second))[1:] == pytest.approx(
        tuple(expected)
    )


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([3, 4, 5, 4, 3], SUPPORTED),
        ([-3, -4, -5, -4, -3], CONTRADICTED),
        ([-3, 4, 5, -1, 2], INCONCLUSIVE),
        ([0, 0, 0, 0, 0], INCONCLUSIVE),
        ([30, 30, 31, 30], INCONCLUSIVE),
        ([30], INCONCLUSIVE),
    ],
)
def test_check_outcome_requires_five_seeds_and_interval_excluding_zero(differences, expected):
    first = (BASELINE + pd.Series(differences) / 100).dropna()
    assert check_mean_greater("", first, BASELINE).outcome is expected


def test_false_positive_rate_matches_confidence_level():
    null_differences = np.random.default_rng(0).normal(size=(2000, 5))
    outcomes = [compute_confidence_interval(pd.Series(row)).outcome for row in null_differences]
    assert outcomes.count(SUPPORTED) / len(null_differences) == pytest.approx(0.025, abs=0.01)


def test_threshold_and_retention_check_outcomes_depend_on_variance():
    assert [
        check_threshold("", BASELINE, threshold).outcome for threshold in (0, 0.3, 0.8)
    ] == list(Outcome)
    assert check_retention("", 0.95 * BASELINE, BASELINE, 0.9).outcome is SUPPORTED
    assert check_retention("", 0.5 * BASELINE, BASELINE, 0.9).outcome is CONTRADICTED
    assert check_retention("", BASELINE, 0 * BASELINE, 0.9).outcome is INCONCLUSIVE


def test_peak_check_returns_worst_outcome():
    lower = BASELINE - 0.05
    higher = BASELINE + 0.05
    comparison_groups = ([lower, lower], [lower, BASELINE], [BASELINE, higher])
    assert [
        check_mean_is_maximum("", BASELINE, others).outcome for others in comparison_groups
    ] == list(Outcome)


@pytest.mark.parametrize(
    ("outcomes", "mismatch", "expected"),
    [
        ([SUPPORTED, SUPPORTED], "", claims.HOLDS),
        ([SUPPORTED, CONTRADICTED], "", claims.PARTLY_HOLDS),
        ([INCONCLUSIVE, CONTRADICTED], "", claims.FAILS),
        ([SUPPORTED, INCONCLUSIVE, INCONCLUSIVE], "", claims.INCONCLUSIVE),
        ([INCONCLUSIVE], "", claims.INCONCLUSIVE),
        ([CONTRADICTED], "another baseline.", claims.NOT_COMPARABLE),
        ([SUPPORTED], "another baseline.", claims.NOT_COMPARABLE),
        ([], "", claims.UNTESTED),
    ],
)
def test_claim_verdict_is_derived_from_check_outcomes(outcomes, mismatch, expected):
    claim = Claim("", "", "", (), list, mismatch)
    assert (
        ClaimResult(claim, [Check("", outcome, "") for outcome in outcomes]).aggregate_outcome
        == expected
    )


def test_published_configuration_experiment_uses_published_settings():
    attack = PAPERS["heta"].get_experiment("as-printed").make_study("acm", quick=False).attack
    assert (attack.ranking, attack.temperature, attack.unbounded_scale) == ("absolute", 1, 1)
