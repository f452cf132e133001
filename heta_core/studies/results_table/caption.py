"""The description of a results table's seeds and threat models."""

import pandas as pd

from heta_core.presentation.captions import (
    FEATURE_CONSTRAINT_TEXTS,
    describe_fixed_victims,
    describe_table_threat_model,
    join_with_and,
)
from heta_core.presentation.labels import format_model_label
from heta_core.studies.splits import describe_splits


def describe_experiment(table: pd.DataFrame, setting_phrases: list[str]) -> str:
    """Describe the graphs, the seeds, the threat models and the non-default settings.

    Args:
        table: The rows of a `ResultsTable` study.
        setting_phrases: The non-default settings that the row labels do not state.

    Returns:
        Several sentences, for use in a caption.
    """
    seed_counts = table.groupby(["graph", "variant", "source_group", "rate"])["repeat"].nunique()
    count_text = f"up to {seed_counts.max()}" if seed_counts.nunique() > 1 else seed_counts.max()
    seeds_text = (
        "one seed"
        if seed_counts.max() == 1
        else f"mean ± standard deviation over {count_text} seeds of the victims and the attacker"
    )
    sentences = [
        f"Test nodes of {join_with_and(list(table['graph'].unique()))}; {seeds_text}.",
        describe_splits(table),
        describe_fixed_victims(table),
        describe_table_threat_model(table),
    ]
    if "degree" in table:
        sentences.append(_describe_injections(table.dropna(subset="degree")))
    if "flips" in table:
        sentences.append(_describe_flips(table.dropna(subset="flips")))
    if setting_phrases:
        sentences.append(f"Non-default settings: {'; '.join(setting_phrases)}.")
    return " ".join(filter(None, sentences))


def _describe_injections(rows: pd.DataFrame) -> str:
    degree_texts = [
        " or ".join(f"{degree:,.0f}" for degree in degrees.unique())
        + (f" on {graph}" if rows["graph"].nunique() > 1 else "")
        for graph, degrees in rows.groupby("graph", sort=False)["degree"]
    ]
    features_text = " or ".join(
        map(FEATURE_CONSTRAINT_TEXTS.__getitem__, rows["features"].unique())
    )
    return (
        f"An injection's rate is a share of the nodes, each with K edges (K = "
        f"{', '.join(degree_texts)}) and {features_text}."
    )


def _describe_flips(rows: pd.DataFrame) -> str:
    text = "The rate of flips is a share of the edges"
    source_rows = rows[rows["source_group"] == ""].dropna(subset="source")
    for source, variants in source_rows.groupby("source", sort=False)["variant"]:
        names = join_with_and(list(variants.unique()))
        text += f"; the source model of {names} is {format_model_label(source)}"
    return f"{text}."
