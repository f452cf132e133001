"""The edge-attention paper's claims (published findings), and their statistical tests.

Edge attention is the gradient saliency min(∂loss/∂w, 0) · w per edge weight w.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from heta_core.plotting.tables import MISSING, format_decimal, format_percent
from heta_core.reproduction.claims import (
    Claim,
    compute_drops_by_seed,
    compute_published_drop,
    list_graph_names,
    select_rows,
)
from heta_core.reproduction.published_results import load_ablation_table, load_transfer_tables
from heta_core.studies.paired_tests import (
    Check,
    check_mean_greater,
    check_mean_is_maximum,
    check_threshold,
)
from heta_core.studies.transfer import TransferSimilarity

ALL_RELATIONS = "all-relations"
SINGLE_RELATION = "single-relation"
METAPATH_MODELS = ("han", "gtn", "mhnf")
SIMILARITY_THRESHOLD = 0.3


def compute_published_attack_drop(table: pd.DataFrame, graph: str) -> float:
    """Compute the published mean F1 drop for an experiment's attack, scope and source models.

    Args:
        table: The measured rows of one attack.
        graph: The graph's name.

    Returns:
        The micro-F1 drop as a fraction.
    """
    rows = select_rows(table, graph=graph)
    scope = ALL_RELATIONS if " + " in rows["relations"].iloc[0] else SINGLE_RELATION
    published = load_transfer_tables()
    if rows["source"].notna().all():
        published = published[published["source"].isin(rows["source"])]
    return compute_published_drop(
        published, graph=graph, attack=rows["attack"].iloc[0], scope=scope
    )


def _iter_model_pairs_by_relation(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a label and the similarity rows of distinct models, for each graph and relation."""
    distinct_pairs = table[table["first"] != table["second"]]
    for (graph, relation), rows in distinct_pairs.groupby(["graph", "relation"], sort=False):
        yield f"{graph}, {relation}", rows


def _check_attention_similarity(table: pd.DataFrame) -> Iterator[Check]:
    """Test per relation that the mean cosine similarity of models' edge saliency exceeds 0.3."""
    for subject, rows in _iter_model_pairs_by_relation(table):
        means = rows.groupby(["first", "second"])["similarity"].mean()
        published = "highest 0.67" if subject == "acm-small, paper-author" else MISSING
        by_seed = rows.groupby("repeat")["similarity"].mean()
        check = check_threshold(subject, by_seed, SIMILARITY_THRESHOLD, published)
        yield replace(
            check,
            measured=f"mean {format_decimal(means.mean())}, highest {format_decimal(means.max())}",
        )


def _check_metapath_model_similarity(table: pd.DataFrame) -> Iterator[Check]:
    """Test per relation that HAN, GTN and MHNF have more similar edge saliency than other pairs."""
    for subject, rows in _iter_model_pairs_by_relation(table):
        metapath_mask = rows["first"].isin(METAPATH_MODELS) & rows["second"].isin(METAPATH_MODELS)
        metapath_similarity = rows[metapath_mask].groupby("repeat")["similarity"].mean()
        other_similarity = rows[~metapath_mask].groupby("repeat")["similarity"].mean()
        yield check_mean_greater(subject, metapath_similarity, other_similarity)


def _check_f1_drop_exceeds_published(*tables: pd.DataFrame) -> Iterator[Check]:
    """Test for each attack and graph that the mean micro-F1 drop exceeds the published one."""
    for table in tables:
        for graph in list_graph_names(table):
            subject = f"{graph}, {table['attack'].iloc[0].upper()}"
            published = compute_published_attack_drop(table, graph)
            yield check_threshold(
                subject,
                compute_drops_by_seed(table, graph=graph),
                published,
                format_percent(published),
            )


def _find_strongest_attack(
    tables: tuple[pd.DataFrame, ...], graph: str
) -> tuple[str, pd.Series, float]:
    """Return the name, per-seed F1 drops and published F1 drop of the most effective attack."""
    table = max(tables, key=lambda candidate: compute_drops_by_seed(candidate, graph=graph).mean())
    return (
        table["attack"].iloc[0].upper(),
        compute_drops_by_seed(table, graph=graph),
        compute_published_attack_drop(table, graph),
    )


def _check_attack_exceeds_baselines(*tables: pd.DataFrame, num_candidates: int) -> Iterator[Check]:
    """Test that the first `num_candidates` attacks' largest F1 drop exceeds the other attacks'."""
    for graph in list_graph_names(tables[0]):
        name, candidate_drops, published = _find_strongest_attack(tables[:num_candidates], graph)
        baseline, baseline_drops, published_baseline = _find_strongest_attack(
            tables[num_candidates:], graph
        )
        yield check_mean_greater(
            f"{graph}, {name} against {baseline}",
            candidate_drops,
            baseline_drops,
            (published, published_baseline),
        )


def _check_similarity_correlation(table: pd.DataFrame) -> Iterator[Check]:
    """Test that Pearson's r between edge-saliency similarity and transfer F1 drop exceeds 0.3."""
    for graph in list_graph_names(table):
        by_seed = select_rows(table, graph=graph).groupby("repeat")
        correlations = pd.concat(
            TransferSimilarity().aggregate_repeats(rows) for _, rows in by_seed
        )
        means = correlations.mean()
        text = f"{means['pearson']:.2f}; within a victim, {means['pearson_within_victim']:.2f}"
        yield replace(
            check_threshold(graph, correlations["pearson"], SIMILARITY_THRESHOLD), measured=text
        )


def _check_ablation(table: pd.DataFrame, variant: str) -> Iterator[Check]:
    """Test on each graph that the full attack's F1 drop exceeds that of the ablated `variant`."""
    for graph in list_graph_names(table):
        full_drops = compute_drops_by_seed(table, graph=graph, variant="full")
        ablated_drops = compute_drops_by_seed(table, graph=graph, variant=variant)
        published_full = compute_published_drop(load_ablation_table(), graph=graph, variant="full")
        published_ablated = compute_published_drop(
            load_ablation_table(), graph=graph, variant=variant
        )
        yield check_mean_greater(
            graph, full_drops, ablated_drops, (published_full, published_ablated)
        )


def _check_parameter_peak(
    table: pd.DataFrame, column: str, peak_value: float, other_values: tuple[Any, ...]
) -> Iterator[Check]:
    """Test on each graph that the F1 drop at `peak_value` exceeds those at `other_values`."""
    for graph in list_graph_names(table):
        peak_drops = compute_drops_by_seed(table, graph=graph, **{column: peak_value})
        other_drops = [
            compute_drops_by_seed(table, graph=graph, **{column: value}) for value in other_values
        ]
        yield check_mean_is_maximum(graph, peak_drops, other_drops)


CLAIMS = (
    Claim(
        "Different HGNNs attend to similar edges, in every relation.",
        "Figure 2",
        f"In each relation, the mean cosine between two models exceeds {SIMILARITY_THRESHOLD}, a "
        "threshold of ours. Differences are × 100.",
        ("similarity",),
        _check_attention_similarity,
    ),
    Claim(
        "HAN, GTN and MHNF are especially alike.",
        "Section 4.1",
        "In each relation, their mean cosine (× 100) exceeds that of the other pairs.",
        ("similarity",),
        _check_metapath_model_similarity,
        "HAN's edge attention depends on how its metapath graphs are made differentiable, which "
        "the paper does not say. Ours follows real deletion poorly where a node has a single edge "
        "in a relation.",
    ),
    Claim(
        "Flipping 5% of edges costs other models about 6 points.",
        "Tables 2 and 3",
        "The mean drop over the sources exceeds the published one.",
        ("ea-fgsm", "ea-pgd"),
        _check_f1_drop_exceeds_published,
    ),
    Claim(
        "The guided attacks transfer better than attacks on one relation.",
        "Tables 2 and 3",
        "On each graph, the stronger of the two exceeds the strongest of those baselines.",
        ("ea-fgsm", "ea-pgd", "fgsm-one", "pgd-one", "dice"),
        partial(_check_attack_exceeds_baselines, num_candidates=2),
    ),
    Claim(
        "They transfer better than FGSM and PGD on all relations.",
        "Tables 2 and 3",
        "On each graph, the stronger of the two exceeds the stronger of those baselines.",
        ("ea-fgsm", "ea-pgd", "fgsm", "pgd"),
        partial(_check_attack_exceeds_baselines, num_candidates=2),
    ),
    Claim(
        "EA-FGSM transfers better than EA-PGD.",
        "Tables 2 and 3",
        "On each graph, its drop exceeds EA-PGD's.",
        ("ea-fgsm", "ea-pgd"),
        partial(_check_attack_exceeds_baselines, num_candidates=1),
    ),
    Claim(
        "An attack transfers better between models whose attention is alike.",
        "Tables 2 and 3",
        f"On each graph, Pearson's correlation of similarity and drop exceeds "
        f"{SIMILARITY_THRESHOLD}, a threshold of ours. Differences are × 100.",
        ("ea-fgsm",),
        _check_similarity_correlation,
    ),
    *(
        Claim(
            f"{part} helps.",
            "Table 4",
            f"On each graph, the drop from RGCN exceeds that with {variant}.",
            ("ablation",),
            partial(_check_ablation, variant=variant),
        )
        for part, variant in (
            ("Attacking several relations", "one relation"),
            ("The attention term", "no attention"),
            ("Sampling the gradient", "no sampling"),
        )
    ),
    Claim(
        "More samples help, up to about five.",
        "Figure 3",
        "On each graph, the drop at K = 5 exceeds that at 1.",
        ("samples",),
        partial(_check_parameter_peak, column="samples", peak_value=5, other_values=(1,)),
    ),
    Claim(
        "The attack peaks at λ = 10.",
        "Figure 3",
        "On each graph, the drop there exceeds those at 0 and at 100.",
        ("attention-weight",),
        partial(
            _check_parameter_peak, column="attention_weight", peak_value=10, other_values=(0, 100)
        ),
    ),
)
