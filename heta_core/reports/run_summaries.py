"""One-sentence summaries of an attack's F1 drop or, if it is targeted, of its success."""

import pandas as pd

from heta_core.attacks.run import Run
from heta_core.presentation.captions import (
    append_mode,
    describe_f1_drop,
    format_count,
    get_table_mode,
    join_with_and,
)
from heta_core.presentation.labels import format_model_label
from heta_core.studies.f1_drop import select_reported_rows


def summarize_targeted_attack(run: Run, table: pd.DataFrame) -> str:
    """Format a sentence on how many target nodes meet a targeted attack's success criterion.

    Args:
        run: The result of a targeted attack.
        table: One row per victim from `evaluate`, with the number of successfully attacked targets.

    Returns:
        For several targets, the mean number that meet the success criterion before and after the
        attack. For one target, the victims against which the attack succeeds.
    """
    perturbation = run.perturbation
    num_targets = int(table["targets"].iloc[0])
    edits_text = format_count(len(perturbation), "flipped edge")
    if perturbation.num_injected_nodes:
        edits_text = (
            f"{format_count(perturbation.num_injected_nodes, 'injected node')} and "
            f"{format_count(perturbation.num_added_edges, 'edge')}"
        )
    new_successes = table["attacked_targets_fallen"] - table["clean_targets_fallen"]
    names = table["victim"].map(format_model_label) + table["white_box"].map(
        {True: " (white-box)"}
    ).fillna("")
    if num_targets > 1:
        before = round(table["clean_targets_fallen"].mean(), 1)
        after = round(table["attacked_targets_fallen"].mean(), 1)
        text = (
            f"With {edits_text}, {after:g} of the {num_targets:,} targets meet the attack's goal "
            f"for the average victim; on the clean graph, {before:g}."
        )
        return append_mode(text, get_table_mode(table))
    affected_victims = list(names[new_successes > 0])
    text = (
        f"With {edits_text}, the attack succeeds against "
        f"{join_with_and(affected_victims) if affected_victims else 'no victim'}."
    )
    text = append_mode(text, get_table_mode(table))
    already_affected_victims = list(names[table["clean_targets_fallen"] > 0])
    if already_affected_victims:
        text += (
            f" Its goal was already met on the clean graph for "
            f"{join_with_and(already_affected_victims)}."
        )
    return text


def summarize_attack(run: Run, table: pd.DataFrame, metric: str) -> str:
    """Summarize the victims' mean F1 drop, compared with a random attack of equal budget.

    Args:
        run: The attack's result.
        table: Clean, attacked and random-baseline F1 per victim, from
            `evaluate_with_random_baseline`, or only the first two, from `evaluate`. An incomplete
            baseline is not mentioned.
        metric: "micro_f1" or "macro_f1".

    Returns:
        One sentence, or the result of `summarize_targeted_attack` for a targeted run.
    """
    if "targets" in table:
        return summarize_targeted_attack(run, table)
    table = select_reported_rows(table, metric)
    f1_drop = table["drop"]
    num_injected = run.perturbation.num_injected_nodes
    edits_text = (
        format_count(num_injected, "injected node")
        if num_injected
        else format_count(len(run.perturbation), "flipped edge")
    )
    text = (
        f"With {edits_text}, the victims "
        f"{describe_f1_drop(f1_drop.mean())} of {metric.replace('_f1', '-F1')} on average, "
        f"and {format_model_label(table['victim'][f1_drop.idxmax()])} has the largest drop"
    )
    if f"random_{metric}" in table and table[f"random_{metric}"].notna().all():
        random_drop = table[f"clean_{metric}"] - table[f"random_{metric}"]
        text += f"; with as many random ones they {describe_f1_drop(random_drop.mean())}"
    return append_mode(text, get_table_mode(table))
