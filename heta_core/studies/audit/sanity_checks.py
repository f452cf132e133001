"""Sanity checks that detect unreliable worst-case scores in a robustness audit."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from heta_core.attacks.registry import ATTACKS
from heta_core.evaluation.chance import list_chance_level_warnings
from heta_core.evaluation.flags import Flag
from heta_core.evaluation.masked_gradient import list_masked_gradient_flags
from heta_core.graph import Graph
from heta_core.models.registry import get_model_label
from heta_core.presentation.captions import get_table_mode
from heta_core.studies.audit.worst_case import describe_attack, select_unrestricted_rows
from heta_core.studies.f1_drop import add_f1_drop

# A score difference is significant if it exceeds both this fraction and this count of test nodes.
TOLERANCE = 0.02
TOLERATED_NODES = 2
NO_CHANGE_MESSAGE = "changes no test prediction"
IGNORES_EDGES_MESSAGE = (
    "does not read the edges, so no edit reaches it and its worst case is its clean score. If it "
    "should read them, that is a bug in the model."
)
ADVISORY_CHECKS = ("ineffective-attack", "ignores-edges")
"""Names of the sanity checks whose failure leaves an audit's worst-case scores valid."""


def list_audit_flags(table: pd.DataFrame, graph: Graph) -> list[Flag]:
    """List a warning for each sanity check that a robustness audit's scores fail.

    Args:
        table: The table of a complete audit.
        graph: The audited graph, whose number of test nodes sets the tolerance.

    Returns:
        The flags, grouped by victim.
    """
    tolerance = max(TOLERANCE, TOLERATED_NODES / len(graph.split.test))
    flags = []
    for victim, rows in select_unrestricted_rows(table).groupby("victim", sort=False):
        flags += list_chance_level_warnings(rows) + list_masked_gradient_flags(rows)
        # After retraining, an evasion attack need not gain from more access or a larger budget.
        optimized_rows = rows
        if get_table_mode(rows) == "poisoning":
            default_modes = rows["attack"].map(lambda method: ATTACKS[method].default_mode)
            optimized_rows = rows[default_modes == "poisoning"]
        failed_checks = [
            *_find_violated_certificates(table[table["victim"] == victim]),
            *_find_ineffective_attacks(rows, tolerance),
            *_find_weak_white_box_attacks(optimized_rows, tolerance),
            *_find_non_monotonic_attacks(optimized_rows, tolerance),
        ]
        if rows["ignores_edges"].all() and not rows["changed_predictions"].any():
            failed_checks = [("ignores-edges", IGNORES_EDGES_MESSAGE)]
        flags += [
            Flag(victim, check, f"{get_model_label(victim)} {text}")
            for check, text in failed_checks
        ]
    return flags


def _find_violated_certificates(rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield (check, message) if an attack changes a certified prediction."""
    violations = rows[rows["changed_certified"] > 0]
    if len(violations):
        yield (
            "certificate-violated",
            f"changes a certified prediction under {describe_attack(violations.iloc[0])}, so its "
            "certified score is no lower bound.",
        )


def _find_ineffective_attacks(rows: pd.DataFrame, tolerance: float) -> Iterator[tuple[str, str]]:
    """Yield (check, message) for attacks that change no prediction or are no better than random."""
    # No attack can be expected to succeed if the certificate leaves it only a few nodes.
    is_certified = rows["clean_micro_f1"] - rows["certified_micro_f1"] <= tolerance
    for attack_type, group in add_f1_drop(rows[~is_certified]).groupby("kind", sort=False):
        is_random = group["access"] == "random"
        non_random_rows = group[~is_random]
        max_drops = non_random_rows.groupby("repeat")["drop"].max()
        # Random edits misclassify a few nodes by chance. Matching that is no successful attack.
        random_drops = group[is_random].groupby("repeat")["drop"].max().clip(0, tolerance)
        failed = max_drops.index[max_drops <= random_drops.reindex(max_drops.index, fill_value=0)]
        if len(failed):
            changes = non_random_rows.loc[
                non_random_rows["repeat"].isin(failed), "changed_predictions"
            ]
            outcome = (
                "drops no more than under random edits" if changes.any() else NO_CHANGE_MESSAGE
            )
            seeds = (
                f", with {len(failed)} of {len(max_drops)} seeds"
                if len(failed) < len(max_drops)
                else ""
            )
            yield (
                "no-effect",
                f"{outcome} under every deliberate attack by {attack_type}, at up to "
                f"{100 * group['rate'].max():g}%{seeds}. The attacks failed, which does not show "
                "robustness. Check that the model reads the graph that it is given, or raise the "
                "budget.",
            )
            continue
        names = [describe_attack(row) for _, row in non_random_rows.iterrows()]
        totals = non_random_rows["changed_predictions"].groupby(np.array(names), sort=False).sum()
        if (totals == 0).any():
            yield (
                "ineffective-attack",
                f"{NO_CHANGE_MESSAGE} under {'; '.join(totals.index[totals == 0])}. Its worst "
                f"case under "
                f"{attack_type} comes from the other attacks.",
            )


def _compute_mean_worst_scores(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Average each group's per-seed minimum F1 over the seeds that all groups have."""
    min_scores = rows.pivot_table("attacked_micro_f1", "repeat", by, aggfunc="min")
    return min_scores.dropna().mean()


def _find_weak_white_box_attacks(rows: pd.DataFrame, tolerance: float) -> Iterator[tuple[str, str]]:
    """Yield (check, message) for each budget at which black-box F1 is below white-box F1."""
    for (attack_type, rate), group in rows.groupby(["kind", "rate"], sort=False):
        scores = _compute_mean_worst_scores(group, ["access"])
        others = scores.drop("white-box", errors="ignore")
        if len(others) and scores.get("white-box", 0) > others.min() + tolerance:
            yield (
                "weak-white-box",
                f"scores {scores['white-box']:.1%} under white-box {attack_type} at "
                f"{100 * rate:g}%, but {others.min():.1%} under a {others.idxmin()} attack. The "
                "white-box search is failing, so the true worst case may be lower.",
            )


def _find_non_monotonic_attacks(rows: pd.DataFrame, tolerance: float) -> Iterator[tuple[str, str]]:
    """Yield (check, message) for each attack whose F1 drop decreases as its budget increases."""
    non_random_rows = rows[rows["access"] != "random"]
    for (method, access), group in non_random_rows.groupby(["attack", "access"], sort=False):
        for (low_rate, low_score), (high_rate, high_score) in combinations(
            _compute_mean_worst_scores(group, ["rate"]).items(), 2
        ):
            if high_score > low_score + tolerance:
                yield (
                    "more-budget-less-harm",
                    f"scores {high_score:.1%} under {ATTACKS[method].label} ({access}) at "
                    f"{100 * high_rate:g}%, but {low_score:.1%} at {100 * low_rate:g}%. "
                    "That attack is unreliable here.",
                )
                break
