"""Regression tests: numerical results change only with a new `RESULT_VERSION`."""

import json

import pytest

from tests.golden.cases import build_golden_cases, compute_platform_digest, get_golden_path

CASES = build_golden_cases()
REMEDY = "Follow 'Changing a number' in docs/architecture.md."


@pytest.mark.parametrize("name", CASES)
def test_result_matches_golden_file_of_result_version(name):
    expected = json.loads(get_golden_path().read_text("utf-8"))[name]
    values, result_digest = CASES[name]()
    assert values.ravel().tolist() == pytest.approx(expected["values"], abs=2e-3), REMEDY
    # A change of rounding alone can shift an unbounded injection's F1 by tens of points.
    if expected["platform"] == compute_platform_digest():
        assert result_digest == expected["digest"], REMEDY
