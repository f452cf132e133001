"""Formatting of counts, F1 drops and threat models for summaries, captions and JSON reports."""

from functools import singledispatch
from typing import Any

import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.changed_settings import describe_changed_settings_by_name
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.run import Run
from heta_core.attacks.threat_model import (
    LABEL_ACCESS_TEXTS,
    FlipThreatModel,
    InjectionThreatModel,
    ThreatModel,
)
from heta_core.graph import Graph
from heta_core.models.registry import is_pretrained_model, strip_settings
from heta_core.presentation.labels import format_column_value, format_model_label

FEATURE_CONSTRAINT_TEXTS = {
    "unbounded": "unbounded features",
    "range": "features within the real range",
    "realistic": "features as sparse and as small as real ones",
}
LABEL_KNOWLEDGE_TEXTS = {
    "true": "knows the true test labels",
    "predicted": "does not know the test labels",
}
MODE_TIMING_TEXTS = {
    "evasion": "after training (evasion)",
    "poisoning": "before the victims are retrained (poisoning)",
}
MODE_TEXTS = {
    "evasion": "Evasion",
    "poisoning": "Poisoning: victims are retrained on the attacked graph",
}


def join_with_and(names: list[str]) -> str:
    """Join names as "a, b and c".

    Args:
        names: At least one name.

    Returns:
        The names separated by commas, with "and" before the last.
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_count(quantity: int, noun: str) -> str:
    """Format a count with its noun, as in "1 node" or "1,200 nodes".

    Args:
        quantity: The count.
        noun: A singular noun whose plural adds "s".

    Returns:
        The count with thousands separators, and the noun in singular or plural.
    """
    return f"{quantity:,} {noun}{'' if quantity == 1 else 's'}"


def describe_f1_drop(f1_drop: float) -> str:
    """Describe an F1 drop as a verb phrase, such as "lose 8.1 points".

    Args:
        f1_drop: The drop, as a fraction. A negative value is a gain.

    Returns:
        The phrase, for a plural subject.
    """
    return f"{'lose' if f1_drop >= 0 else 'gain'} {abs(100 * f1_drop):.1f} points"


def describe_changed_settings(spec: Attack, graph: Graph) -> list[str]:
    """Describe each setting of an attack that differs from its default.

    Args:
        spec: The settings of any attack, built-in or registered.
        graph: The clean graph. A value that equals its default on `graph` is omitted.

    Returns:
        One phrase per setting, such as "β = 3". A phrase can contain commas.
    """
    return list(describe_changed_settings_by_name(spec, graph).values())


def append_changed_settings(text: str, spec: Attack, graph: Graph) -> str:
    """Append to a caption a sentence that lists an attack's non-default settings.

    Args:
        text: The caption.
        spec: The attack's settings.
        graph: The clean graph.

    Returns:
        The caption, which is unchanged if every setting has its default.
    """
    phrases = describe_changed_settings(spec, graph)
    return f"{text} Non-default settings: {'; '.join(phrases)}." if phrases else text


def describe_run_threat_model(run: Run, mode: AttackMode | None = None) -> str:
    """Describe a run's method, graph, budget, label access and non-default settings.

    Args:
        run: The run.
        mode: The mode in which the victims are scored. Default: the attack's `default_mode`.

    Returns:
        One or two sentences, for use in captions.
    """
    subject = f"{run.spec.title} on {run.graph.title}"
    if target_text := run.spec.describe_targets(run.graph):
        subject += f", {target_text},"
    budget_text = _describe_budget(run.threat, format_column_value("rate", run.spec.rate))
    labels_text = LABEL_KNOWLEDGE_TEXTS[run.threat.labels]
    timing_text = MODE_TIMING_TEXTS[mode or run.spec.default_mode]
    text = f"{subject} {budget_text} {timing_text}, and {labels_text}."
    return append_changed_settings(text, run.spec, run.graph)


@singledispatch
def _describe_budget(threat_model: ThreatModel, rate_text: str) -> str:
    """Describe the attack's edit budget as a verb phrase, dispatching on the threat model."""
    return f"edits the graph at a rate of {rate_text}"


@_describe_budget.register
def _describe_flip_budget(threat_model: FlipThreatModel, rate_text: str) -> str:
    return (
        f"flips at most {format_count(threat_model.flips, 'edge')} ({rate_text}) in "
        f"{join_with_and(list(threat_model.relations))}"
    )


@_describe_budget.register
def _describe_injection_budget(threat_model: InjectionThreatModel, rate_text: str) -> str:
    return (
        f"injects at most {format_count(threat_model.nodes, 'node')} ({rate_text}) with "
        f"{format_count(threat_model.degree, 'edge')} each and "
        f"{FEATURE_CONSTRAINT_TEXTS[threat_model.features]}"
    )


def get_table_mode(table: pd.DataFrame) -> AttackMode:
    """Return the mode of a result's rows.

    Args:
        table: A result's rows.

    Returns:
        "poisoning" if any row has that mode, else "evasion". Only a sweep can have both.
    """
    return "poisoning" if "mode" in table and table["mode"].eq("poisoning").any() else "evasion"


def append_mode(summary: str, mode: AttackMode) -> str:
    """Name the mode at the end of a summary of scores.

    Args:
        summary: One or more sentences.
        mode: The mode in which the victims were scored.

    Returns:
        The summary with "(evasion)" or "(poisoning)" before its final period.
    """
    return f"{summary.removesuffix('.')} ({mode})."


def describe_table_threat_model(table: pd.DataFrame) -> str:
    """Describe the attack mode (evasion or poisoning) and the attacker's access to test labels.

    Args:
        table: A result's rows. Without a column `mode`, they are evasion.

    Returns:
        One sentence, or an empty string if the rows involve no change to the graph.
    """
    if table.empty:
        return ""
    mode_text = MODE_TEXTS[get_table_mode(table)]
    if "mode" in table and table["mode"].nunique() > 1:
        mode_text = (
            "Each variant names its mode. Poisoning retrains the victims on the attacked graph"
        )
    if "labels" not in table:
        return f"{mode_text}, with no attacker." if "mode" in table else ""
    access, *other_accesses = table["labels"].unique()
    text = LABEL_ACCESS_TEXTS[access]
    if other_accesses:
        text = f"{LABEL_ACCESS_TEXTS['true']}, except where labels are “predicted”"
    return f"{mode_text}; {text}."


def describe_fixed_victims(table: pd.DataFrame) -> str:
    """State which models are the same in every repeat, so that a mean over seeds has only one.

    Args:
        table: A result's rows, with `repeat`.

    Returns:
        One sentence, or "" if there is one repeat or every model is trained per seed.
    """
    if table["repeat"].nunique() == 1:
        return ""
    model_names = table.filter(["victim", "first", "second"]).stack().dropna().unique()
    fixed_names = [name for name in model_names if is_pretrained_model(name)]
    if {"victim", "victim_seed"} <= set(table):
        # A saved sweep's victims need not be registered in this process.
        counts = table.groupby("victim", sort=False)[["victim_seed", "repeat"]].nunique()
        fixed_names += list(counts.index[(counts["victim_seed"] == 1) & (counts["repeat"] > 1)])
    labels = [format_model_label(name) for name in dict.fromkeys(fixed_names)]
    if not labels:
        return ""
    verb = "is one fixed model" if len(labels) == 1 else "are fixed models"
    return f"{join_with_and(labels)} {verb}, not retrained for each seed."


def describe_configured_victims(table: pd.DataFrame) -> str:
    """Name the victims with non-default settings, which a mean over the victims would not show.

    Args:
        table: A result's rows.

    Returns:
        One sentence, or "" if every victim has its default settings.
    """
    names = table["victim"].dropna().unique() if "victim" in table else ()
    labels = [format_model_label(name) for name in names if strip_settings(name) != name]
    return f"Victims with non-default settings: {join_with_and(labels)}." if labels else ""


def encode_threat_model(table: pd.DataFrame) -> dict[str, Any]:
    """Encode the attack mode and the attacker's label access for JSON.

    Args:
        table: A result's rows.

    Returns:
        `mode`, and `reads_test_labels`, which is true if any row's attacker does. Empty if the rows
        involve no change to the graph.
    """
    reads_test_labels = "labels" in table and bool(table["labels"].eq("true").any())
    return (
        {"mode": get_table_mode(table), "reads_test_labels": reads_test_labels}
        if describe_table_threat_model(table)
        else {}
    )
