"""The HeTa paper's claims (published findings), and their statistical tests."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from heta_core.attacks.registry import ATTACKS
from heta_core.plotting.tables import format_percent
from heta_core.presentation.labels import format_model_label
from heta_core.reproduction.claims import (
    Claim,
    compute_drops_by_seed,
    compute_published_drop,
    list_graph_names,
    select_rows,
)
from heta_core.reproduction.published_results import load_heta_table
from heta_core.studies.misclassification_by_degree import split_at_median_degree
from heta_core.studies.paired_tests import (
    Check,
    Outcome,
    check_mean_greater,
    check_mean_is_maximum,
    check_retention,
    check_threshold,
    combine_checks,
)
from heta_core.studies.relation_drop import compute_relation_drops

BASELINES = ("fga", "rohe-attack", "g2a2c")
# The mean drops at 1% that section 5.2 states.
STATED_DROPS = {"acm": 0.19, "dblp": 0.15, "imdb": 0.12}
BASELINE_MISMATCHES = {
    "g2a2c": "our G²A2C departs from the authors' in four ways, and may use unbounded features. "
    "It is many times as strong as the published one."
}


def _pivot_relations_by_seed(table: pd.DataFrame, column: str = "drop") -> pd.DataFrame:
    """Average a column over the victims, into a table of shape [num_seeds, num_relations]."""
    table = table.assign(drop=table["clean_micro_f1"] - table["dropped_micro_f1"])
    return table.pivot_table(column, "repeat", "relation")


def _check_top_relation(subject: str, values: pd.DataFrame, relation: str) -> Check:
    """Test that column `relation` of `values` exceeds the other column with the largest mean."""
    best_other_relation = values.drop(columns=relation).mean().idxmax()
    subject = f"{subject}: {relation} against {best_other_relation}"
    return check_mean_greater(subject, values[relation], values[best_other_relation])


def _check_shared_top_relation(table: pd.DataFrame) -> Iterator[Check]:
    """Test on each graph that removing the same relation causes every victim's largest F1 drop."""
    for graph in list_graph_names(table):
        rows = select_rows(table, graph=graph)
        relation = _pivot_relations_by_seed(rows).mean().idxmax()
        top_relations = compute_relation_drops(rows).idxmax()
        by_relation = top_relations.index.map(format_model_label).groupby(top_relations.to_numpy())
        text = "; ".join(f"{name}: {', '.join(models)}" for name, models in by_relation.items())
        by_victim = (
            _check_top_relation(
                graph, _pivot_relations_by_seed(select_rows(rows, victim=victim)), relation
            )
            for victim in top_relations.index
        )
        yield combine_checks(f"{graph}, {relation}", by_victim, text)


def _check_mu_ranking(table: pd.DataFrame) -> Iterator[Check]:
    """Test on each graph that the relation whose removal lowers F1 most has the top weight μ."""
    for graph in list_graph_names(table):
        rows = select_rows(table, graph=graph)
        mu = _pivot_relations_by_seed(rows, "mu")
        f1_drops = _pivot_relations_by_seed(rows)
        relation = f1_drops.mean().idxmax()
        check = _check_top_relation(f"{graph}, μ", mu, relation)
        # μ cannot be tested unless one relation has a significantly larger drop than the others.
        if _check_top_relation(graph, f1_drops, relation).outcome is not Outcome.SUPPORTED:
            check = replace(check, outcome=Outcome.INCONCLUSIVE)
        yield check
        if graph == "acm":
            pairs = (
                check_mean_greater("", values["paper-author"], values["paper-term"])
                for values in (mu, f1_drops)
            )
            check = combine_checks("acm, μ and drop: authors against terms", pairs)
            yield replace(check, published="authors above terms")


def _check_f1_drop_exceeds_published(table: pd.DataFrame) -> Iterator[Check]:
    """Test on each graph that HeTa's F1 drop at a 1% injection rate exceeds the published one."""
    for graph in list_graph_names(table):
        measured_drops = compute_drops_by_seed(table, graph=graph, attack="heta", rate=0.01)
        stated_drop = STATED_DROPS[graph]
        yield check_threshold(graph, measured_drops, stated_drop, format_percent(stated_drop))


def _check_f1_drop_with_published_settings(table: pd.DataFrame) -> Iterator[Check]:
    """Test HeTa's F1 drop against the published one, treating a smaller drop as inconclusive."""
    for check in _check_f1_drop_exceeds_published(table):
        is_contradicted = check.outcome is Outcome.CONTRADICTED
        yield replace(check, outcome=Outcome.INCONCLUSIVE) if is_contradicted else check


def _check_heta_exceeds_baseline(table: pd.DataFrame, baseline: str) -> Iterator[Check]:
    """Test for each graph, rate and victim that HeTa's F1 drop exceeds that of `baseline`."""
    published = load_heta_table()
    for graph, rate, victim in table[["graph", "rate", "victim"]].drop_duplicates().to_numpy():
        condition = {"graph": graph, "rate": rate, "victim": victim}
        heta_drops = compute_drops_by_seed(table, attack="heta", **condition)
        baseline_drops = compute_drops_by_seed(table, attack=baseline, **condition)
        published_heta = compute_published_drop(published, attack="heta", **condition)
        published_baseline = compute_published_drop(published, attack=baseline, **condition)
        subject = f"{graph}, {rate:.0%}, {format_model_label(victim)}"
        yield check_mean_greater(
            subject, heta_drops, baseline_drops, (published_heta, published_baseline)
        )


def _check_adaptation(table: pd.DataFrame) -> Iterator[Check]:
    """Test that another graph's feature generators stay frozen and retain 90% of the F1 drop."""
    for victim in table["victim"].unique():
        adapted = compute_drops_by_seed(table, victim=victim, attacker="adapted")
        native = compute_drops_by_seed(table, victim=victim, attacker="native")
        yield check_retention(format_model_label(victim), adapted, native, 0.9)
    is_frozen = select_rows(table, attacker="adapted")["unchanged"].all()
    if not is_frozen:
        yield Check("The generators are unchanged", Outcome.CONTRADICTED, "changed")


def _check_pretraining_effect(table: pd.DataFrame) -> Iterator[Check]:
    """Test that pretrained frozen feature generators cause a larger F1 drop than untrained ones."""
    yield check_mean_greater(
        "imdb",
        compute_drops_by_seed(table, attacker="adapted"),
        compute_drops_by_seed(table, attacker="untrained"),
    )


def _check_data_efficiency(table: pd.DataFrame) -> Iterator[Check]:
    """Test that a surrogate trained on 25% of the training nodes retains 90% of the F1 drop."""
    yield check_retention(
        "acm",
        compute_drops_by_seed(table, train_share=0.25),
        compute_drops_by_seed(table, train_share=1),
        0.9,
    )


def _check_ablations(table: pd.DataFrame, variants: tuple[str, ...]) -> Iterator[Check]:
    """Test on each graph that the full attack's F1 drop exceeds that of each ablated variant."""
    for graph in list_graph_names(table):
        full_drops = compute_drops_by_seed(table, graph=graph, variant="full")
        for variant in variants:
            yield check_mean_greater(
                f"{graph}, {variant}",
                full_drops,
                compute_drops_by_seed(table, graph=graph, variant=variant),
            )


def _check_degree_effect(table: pd.DataFrame) -> Iterator[Check]:
    """Test that the F1 drop at the largest injected-node degree K exceeds that at the smallest."""
    min_degree = table["degree"].min()
    max_degree = table["degree"].max()
    yield check_mean_greater(
        f"K = {max_degree} against {min_degree}",
        compute_drops_by_seed(table, degree=max_degree),
        compute_drops_by_seed(table, degree=min_degree),
    )


def _check_beta_peak(table: pd.DataFrame) -> Iterator[Check]:
    """Test that the F1 drop at relation penalty β = 1.8 exceeds those at the extreme β values."""
    min_beta = table["beta"].min()
    max_beta = table["beta"].max()
    endpoint_drops = [compute_drops_by_seed(table, beta=beta) for beta in (min_beta, max_beta)]
    yield check_mean_is_maximum(
        f"β = 1.8 against {min_beta:g} and {max_beta:g}",
        compute_drops_by_seed(table, beta=1.8),
        endpoint_drops,
    )


def _check_low_degree_vulnerability(table: pd.DataFrame) -> Iterator[Check]:
    """Test for each relation that low-degree nodes are misclassified more than high-degree ones."""
    for graph in list_graph_names(table):
        for relation, rows in split_at_median_degree(select_rows(table, graph=graph)).groupby(
            "relation", sort=False
        ):
            counts = rows.groupby(["half", "repeat"])[["fell", "exposed"]].sum()
            rates = counts["fell"] / counts["exposed"]
            yield check_mean_greater(f"{graph}, {relation}", rates["few"], rates["many"])


CLAIMS = (
    Claim(
        "Different HGNNs depend on the same relations.",
        "Figure 1",
        "On each graph, the same relation's removal causes the largest drop for all four victims.",
        ("relation-drop",),
        _check_shared_top_relation,
    ),
    Claim(
        "The surrogate's μ finds the relations that matter.",
        "Figure 5a",
        "On each graph μ is largest for the relation whose removal causes the largest drop. On ACM "
        "both rank authors above terms.",
        ("relation-drop",),
        _check_mu_ranking,
    ),
    Claim(
        "Injecting 1% of nodes costs 19, 15 and 12 points on ACM, DBLP and IMDB.",
        "Section 5.2",
        "With unbounded features and our other defaults, the mean drop exceeds that.",
        ("table-1",),
        _check_f1_drop_exceeds_published,
    ),
    Claim(
        "It does so with Eq. 12 and the loss exactly as printed.",
        "Section 5.2",
        "With the absolute ranking, the unchanged loss and features that start at the real size, "
        "the mean drop exceeds that. A shortfall is inconclusive, since the number and the rate of "
        "the feature updates are in the appendix that we lack.",
        ("as-printed",),
        _check_f1_drop_with_published_settings,
    ),
    *(
        Claim(
            f"HeTa is stronger than {ATTACKS[baseline].label} everywhere.",
            "Table 1",
            "For each graph, rate and victim, HeTa's drop exceeds the baseline's.",
            ("table-1",),
            partial(_check_heta_exceeds_baseline, baseline=baseline),
            BASELINE_MISMATCHES.get(baseline, ""),
        )
        for baseline in BASELINES
    ),
    Claim(
        "Generators trained on ACM attack IMDB about as well as ones trained there.",
        "Figure 4",
        "Frozen, they retain 90% of the native drop on each victim.",
        ("adaptation",),
        _check_adaptation,
    ),
    Claim(
        "They do so because they have learned something universal.",
        "Section 5.3",
        "Their drop exceeds that of frozen generators that were never trained.",
        ("adaptation",),
        _check_pretraining_effect,
        "we fit a decoder on each graph, which can make up for any generator. The paper has none.",
    ),
    Claim(
        "A quarter of the training data is enough.",
        "Figure 5b",
        "It retains 90% of the drop with all of it.",
        ("data-efficiency",),
        _check_data_efficiency,
    ),
    Claim(
        "Choosing the edges matters.",
        "Figure 6",
        "On each graph, the drop exceeds that with random edges.",
        ("ablation",),
        partial(_check_ablations, variants=("random edges",)),
    ),
    Claim(
        "Attacking the relations in the order of their weight matters.",
        "Section 4.2",
        "On each graph, the drop exceeds those with a fixed and with a random order.",
        ("ablation",),
        partial(_check_ablations, variants=("fixed order", "random order")),
        "the paper has no such ablation. The experiment is ours.",
    ),
    Claim(
        "A larger K strengthens the attack.",
        "Figure 3",
        "The drop at the largest K exceeds that at the smallest.",
        ("degree",),
        _check_degree_effect,
    ),
    Claim(
        "The attack peaks at β = 1.8.",
        "Figure 3",
        "The drop there exceeds those at both ends of the sweep.",
        ("beta",),
        _check_beta_peak,
    ),
    Claim(
        "Nodes with fewer edges in a relation are more vulnerable to it.",
        "Remark 4.1",
        "For each relation in which degrees vary: near an injected node, the misclassification "
        "rate of the lower half by degree exceeds that of the upper half.",
        ("flip-rate",),
        _check_low_degree_vulnerability,
    ),
)
