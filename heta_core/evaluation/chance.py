"""The check that a victim model outperforms the majority-class baseline on the clean graph.

An F1 drop is meaningless otherwise. The outcome is stored in a result's table, so every interface
reports it from the table alone.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from heta_core.errors import ChanceWarning
from heta_core.evaluation.flags import LIMITATION_CHECK, Flag
from heta_core.evaluation.victims import make_score_table
from heta_core.graph import Graph
from heta_core.models.registry import get_model_label
from heta_core.models.trained_model import TrainedModel, predict_probabilities

# Standard errors by which a score must exceed the majority-class score. Early stopping selects
# the best of many validation scores, so that score needs the wider margin.
TEST_MARGIN = 2
VALIDATION_MARGIN = 3
ONE_CLASS_FRACTION = 0.99
CHANCE_CHECKS = ("at-chance", "suspect-test-labels", "one-class")


def compute_chance_columns(models: Sequence[TrainedModel], graph: Graph) -> pd.DataFrame:
    """Compare each model's clean predictions with the majority-class baseline.

    Args:
        models: Trained victims.
        graph: The clean graph, with its test labels.

    Returns:
        A row per model. `majority_micro_f1` is the baseline's test score, `val_micro_f1` the
        model's validation score, and `commonest_guess` the fraction of test nodes in its
        most predicted class. `at_chance`, `one_class` and `suspect_test_labels` mark failed checks.
    """
    return pd.DataFrame(
        [
            compare_with_majority_baseline(probabilities.argmax(1), graph)
            for probabilities in predict_probabilities(models, graph)
        ]
    )


def compare_with_majority_baseline(
    predictions: np.ndarray, graph: Graph
) -> dict[str, float | bool]:
    """Compare one model's clean predictions with the majority-class baseline.

    Args:
        predictions: The predicted class of each target node, [num_target_nodes].
        graph: The clean graph, with its test labels.

    Returns:
        One row of `compute_chance_columns`.
    """
    test = graph.split.test
    val = graph.split.val
    test_labels = graph.labels[test]
    val_labels = graph.labels[val]
    test_score = float(np.mean(predictions[test] == test_labels))
    val_score = float(np.mean(predictions[val] == val_labels))
    majority_fraction = _compute_majority_fraction(test_labels)
    predicted_fraction = _compute_majority_fraction(predictions[test])
    at_chance = not _exceeds_majority_baseline(test_score, test_labels, TEST_MARGIN)
    has_learned = _exceeds_majority_baseline(val_score, val_labels, VALIDATION_MARGIN)
    # A small test set can be at chance although it agrees with the validation score.
    gap_standard_error = math.sqrt(
        val_score * (1 - val_score) / len(val) + test_score * (1 - test_score) / len(test)
    )
    generalizes = val_score - test_score <= TEST_MARGIN * gap_standard_error
    return {
        "majority_micro_f1": majority_fraction,
        "val_micro_f1": val_score,
        "commonest_guess": predicted_fraction,
        "at_chance": at_chance,
        # If one class has nearly all test nodes, an accurate model predicts it as often.
        "one_class": predicted_fraction >= max(ONE_CLASS_FRACTION, (1 + majority_fraction) / 2),
        "suspect_test_labels": at_chance and has_learned and not generalizes,
    }


def _compute_majority_fraction(classes: np.ndarray) -> float:
    return float(np.bincount(classes).max() / len(classes))


def _exceeds_majority_baseline(score: float, labels: np.ndarray, margin: float) -> bool:
    """Return whether `score` exceeds the majority-class accuracy by `margin` standard errors."""
    fraction = _compute_majority_fraction(labels)
    return score > fraction + margin * math.sqrt(fraction * (1 - fraction) / len(labels))


def list_chance_level_warnings(table: pd.DataFrame) -> list[Flag]:
    """List a warning for each victim model that is at chance level or predicts a single class.

    One failed seed is enough, since it shifts every mean.

    Args:
        table: Rows with `victim`, `clean_micro_f1` and the columns of `compute_chance_columns`.
            Rows that lack those columns, as in older saved sweeps, raise no flag.

    Returns:
        The flags of `CHANCE_CHECKS` for each victim, on each graph of the table.
    """
    if "at_chance" not in table:
        return []
    has_several_graphs = "graph" in table and table["graph"].nunique() > 1
    if not any(
        True in set(table[name]) for name in ("at_chance", "suspect_test_labels", "one_class")
    ):
        return []
    flags = []
    for (victim, *graph), rows in table.groupby(
        ["victim", "graph"] if has_several_graphs else ["victim"], sort=False
    ):
        subject = " on ".join([get_model_label(victim), *graph])
        flags += [
            Flag(victim, check, f"{subject} {text}")
            for check, text in _describe_failed_checks(rows)
        ]
    return flags


def _describe_failed_checks(rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield the name and message of each check in `CHANCE_CHECKS` that a victim model fails."""
    at_chance, suspect, one_class = (
        rows[rows[column].eq(True)].sort_values("clean_micro_f1")
        for column in ("at_chance", "suspect_test_labels", "one_class")
    )
    if len(at_chance):
        row = at_chance.iloc[0]
        yield (
            "at-chance",
            f"is at chance{_format_seed(row, rows)}: it scores {row['clean_micro_f1']:.1%} on "
            f"the clean graph, no clear gain on the {row['majority_micro_f1']:.1%} of always "
            "predicting the majority class. A small drop does not show robustness.",
        )
    if len(suspect):
        row = suspect.iloc[0]
        yield (
            "suspect-test-labels",
            f"scores {row['val_micro_f1']:.1%} on the validation nodes but "
            f"{row['clean_micro_f1']:.1%} on the test nodes{_format_seed(row, rows)}. The test "
            "labels may be wrong, or the test nodes unlike the training nodes.",
        )
    if len(one_class):
        row = one_class.sort_values("commonest_guess").iloc[-1]
        yield (
            "one-class",
            f"predicts one class for {row['commonest_guess']:.1%} of the test nodes"
            f"{_format_seed(row, rows)}, so a small drop does not show robustness.",
        )


def _format_seed(row: pd.Series, rows: pd.DataFrame) -> str:
    has_several_seeds = "victim_seed" in rows and rows["victim_seed"].nunique() > 1
    return f" with seed {row['victim_seed']}" if has_several_seeds else ""


def emit_check_warnings(flags: Iterable[Flag]) -> None:
    """Call `warnings.warn` for failed sanity checks, at the first caller outside the package.

    Args:
        flags: Failed sanity checks. Those of `CHANCE_CHECKS` give one warning per victim. An attack
            that cannot affect the graph gives a `UserWarning`.
    """
    messages: dict[str, list[str]] = {}
    package_directory = str(Path(__file__).parents[1])
    for flag in flags:
        if flag.check in CHANCE_CHECKS:
            messages.setdefault(flag.victim, []).append(flag.message)
        elif flag.check == LIMITATION_CHECK:
            warnings.warn(flag.message, skip_file_prefixes=(package_directory,))
    for texts in messages.values():
        warnings.warn(" ".join(texts), ChanceWarning, skip_file_prefixes=(package_directory,))


def make_chance_table(models: Sequence[TrainedModel], graph: Graph) -> pd.DataFrame:
    """Tabulate each model's clean test micro-F1 and its comparison with the majority class.

    Args:
        models: Trained victims.
        graph: The clean graph, with its test labels.

    Returns:
        A row per model: `victim`, `clean_micro_f1` and the columns of `compute_chance_columns`.
    """
    scores = make_score_table(models, graph)[["victim", "micro_f1"]]
    scores = scores.rename(columns={"micro_f1": "clean_micro_f1"})
    return scores.join(compute_chance_columns(models, graph))
