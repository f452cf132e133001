"""Warnings that an attack cannot affect a graph, so unchanged F1 does not imply robustness."""

import pandas as pd

from heta_core.attacks.run import Run
from heta_core.evaluation.chance import list_chance_level_warnings
from heta_core.evaluation.flags import LIMITATION_CHECK, Flag


def list_run_limitations(run: Run) -> list[Flag]:
    """List a warning if an attack that relies on node features injected only featureless nodes.

    Args:
        run: The attack's result.

    Returns:
        At most one flag, which concerns no particular victim.
    """
    injections = run.perturbation.injections
    if not run.spec.needs_features or any(edit.features is not None for edit in injections):
        return []
    message = (
        f"{run.spec.label} attacks through the features of injected nodes, and those that it "
        f"injects into {run.graph.title} have none. A small drop does not show robustness: use "
        "ensemble-inject, which also works through edges alone, or an edge attack."
    )
    return [Flag("", LIMITATION_CHECK, message)] if injections else []


def list_score_warnings(table: pd.DataFrame) -> list[Flag]:
    """List the warnings about unreliable scores that follow from an evaluation table.

    Args:
        table: Clean and attacked F1 per victim, from `evaluate`. It has a `limitation` column only
            if a run has one.

    Returns:
        Flags for victims at chance level or with one predicted class, then for attacks that cannot
        affect the graph.
    """
    messages = table["limitation"].dropna().unique() if "limitation" in table else ()
    return [
        *list_chance_level_warnings(table),
        *(Flag("", LIMITATION_CHECK, text) for text in messages),
    ]
