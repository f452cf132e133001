"""Experiment settings and summary tables that reproduce the HeTa paper."""

from collections import Counter

import pandas as pd

from heta_core.attacks.injection.heta.settings import PUBLISHED_SETTINGS
from heta_core.attacks.registry import ATTACKS
from heta_core.models.registry import HETA_VICTIMS
from heta_core.plotting.tables import Column, Table
from heta_core.presentation.captions import describe_table_threat_model
from heta_core.reproduction.claims import (
    TablesByExperiment,
    compute_drops_by_seed,
    list_graph_names,
    select_rows,
)
from heta_core.reproduction.heta_claims import BASELINES, CLAIMS
from heta_core.reproduction.paper import Experiment, Paper
from heta_core.reproduction.published_results import load_heta_table
from heta_core.reproduction.summary_tables import make_clean_score_table, make_mean_drop_table
from heta_core.studies.ablation import HetaAblation
from heta_core.studies.adaptation import Adaptation
from heta_core.studies.attack_comparison import AttackComparison
from heta_core.studies.misclassification_by_degree import MisclassificationByDegree
from heta_core.studies.paired_tests import Outcome, check_mean_greater
from heta_core.studies.relation_drop import RelationDrop
from heta_core.studies.sensitivity import (
    BetaSensitivity,
    DegreeSensitivity,
    TrainFractionSensitivity,
)
from heta_core.studies.threat_models import ThreatModels

GRAPHS = ("acm", "dblp", "imdb")
ACM = ("acm",)
PAPER_SETTINGS = {"features": "unbounded"}
# At the paper's 1%, unbounded features saturate ACM: for any settings, the victims misclassify
# nearly all nodes or predict a single class. This is the lowest rate that injects a node per step.
UNSATURATED_SETTINGS = PAPER_SETTINGS | {"rate": 0.001}
HETA_ONLY_SETTINGS = PAPER_SETTINGS | {"methods": "heta", "rates": 0.01}

EXPERIMENTS = (
    Experiment(
        "relation-drop",
        "Dropping a relation (Figures 1 and 5a)",
        RelationDrop,
        GRAPHS,
        30,
        {"victims": HETA_VICTIMS},
    ),
    Experiment(
        "table-1",
        "The attacks (Table 1)",
        AttackComparison,
        GRAPHS,
        70,
        PAPER_SETTINGS,
        {"rates": [0.01]},
        published=load_heta_table,
    ),
    Experiment(
        "as-printed",
        "HeTa as printed (Section 5.2)",
        AttackComparison,
        GRAPHS,
        4,
        HETA_ONLY_SETTINGS | PUBLISHED_SETTINGS,
    ),
    Experiment(
        "unit-scale",
        "HeTa without the factor of 10 (not in the paper)",
        AttackComparison,
        GRAPHS,
        4,
        HETA_ONLY_SETTINGS | {"unbounded_scale": 1},
        quick=None,
    ),
    Experiment(
        "budgets",
        "The budget of the ablations and sweeps (not in the paper)",
        AttackComparison,
        GRAPHS,
        8,
        HETA_ONLY_SETTINGS | {"rates": [0.001, 0.002, 0.005]},
        quick=None,
    ),
    Experiment("ablation", "Ablations (Figure 6)", HetaAblation, GRAPHS, 15, UNSATURATED_SETTINGS),
    Experiment(
        "adaptation", "From ACM to IMDB (Figure 4)", Adaptation, ("imdb",), 5, PAPER_SETTINGS
    ),
    Experiment(
        "data-efficiency",
        "Data efficiency (Figure 5b)",
        TrainFractionSensitivity,
        ACM,
        35,
        UNSATURATED_SETTINGS,
        {"values": [0.25, 1]},
    ),
    Experiment(
        "degree",
        "K (Figure 3)",
        DegreeSensitivity,
        ACM,
        20,
        UNSATURATED_SETTINGS,
        {"values": [2, 50, 100]},
    ),
    Experiment(
        "beta",
        "β (Figure 3)",
        BetaSensitivity,
        ACM,
        20,
        UNSATURATED_SETTINGS,
        {"values": [1, 1.8, 10]},
    ),
    Experiment(
        "flip-rate",
        "Misclassification by degree (Remark 4.1)",
        MisclassificationByDegree,
        ("acm", "dblp"),
        12,
        UNSATURATED_SETTINGS,
    ),
    Experiment(
        "threat-models",
        "Other threat models (not in the paper)",
        ThreatModels,
        GRAPHS,
        12,
        quick=None,
    ),
)


def _make_baseline_comparison_table(table: pd.DataFrame) -> Table:
    """Tabulate the outcome counts of testing HeTa against each baseline on each graph."""

    def count_outcomes(graph: str, baseline: str) -> Counter[Outcome]:
        conditions = (
            select_rows(table, graph=graph)[["rate", "victim"]].drop_duplicates().to_dict("records")
        )
        pairs = [
            [
                compute_drops_by_seed(table, graph=graph, attack=method, **condition)
                for method in ("heta", baseline)
            ]
            for condition in conditions
        ]
        return Counter(
            check_mean_greater("", heta_drops, baseline_drops).outcome
            for heta_drops, baseline_drops in pairs
        )

    def make_count_column(graph: str) -> Column:
        counts = [count_outcomes(graph, baseline) for baseline in BASELINES]
        supported_counts, ties, losses = ([row[outcome] for row in counts] for outcome in Outcome)
        return Column(
            graph,
            supported_counts,
            "{} / {ties} / {losses}".format,
            {"ties": ties, "losses": losses},
        )

    columns = [
        Column("Baseline", [ATTACKS[baseline].label for baseline in BASELINES]),
        *map(make_count_column, list_graph_names(table)),
    ]
    caption = "The rates and victims at which HeTa's drop is larger / inconclusive / smaller."
    return Table(f"{caption} {describe_table_threat_model(table)}", columns)


def _make_adaptation_table(table: pd.DataFrame) -> Table:
    caption = "HeTa's mean drop at 1%, unbounded, with generators from imdb, acm, and untrained."
    return make_mean_drop_table(table, ["attacker"], caption)


def build_summary_tables(tables: TablesByExperiment) -> dict[str, Table]:
    """Build the tables that summarize the HeTa paper's reproduced experiments across graphs.

    Args:
        tables: Result table by experiment name.

    Returns:
        The clean scores and mean F1 drops, by title. Those of an optional experiment are included
        only if it is in `tables`.
    """
    table = tables["table-1"]
    caption = "The mean drop over the four victims, with unbounded features."
    summary_tables = {
        **{
            f"Clean {label}": make_clean_score_table(table, load_heta_table(), metric)
            for metric, label in (("micro_f1", "micro-F1"), ("macro_f1", "macro-F1"))
        },
        "Drop by attack and rate": make_mean_drop_table(table, ["attack", "rate"], caption),
        "HeTa against the baselines": _make_baseline_comparison_table(table),
        "Adaptation to another graph": _make_adaptation_table(tables["adaptation"]),
        "Ablations": make_mean_drop_table(
            tables["ablation"], ["variant"], "HeTa's mean drop at 0.1%, unbounded."
        ),
    }
    if "budgets" in tables:
        caption = "HeTa's mean drop as that budget grows, which shows whether it saturates."
        summary_tables["Drop by budget"] = make_mean_drop_table(
            tables["budgets"], ["rate"], caption
        )
    if "unit-scale" in tables:
        variants = {
            "our defaults": select_rows(table, attack="heta", rate=0.01),
            "features start at the real size": tables["unit-scale"],
            "as printed": tables["as-printed"],
        }
        rows = pd.concat(part.assign(variant=name) for name, part in variants.items())
        summary_tables["Implementation variants"] = make_mean_drop_table(
            rows, ["variant"], "HeTa's mean drop at 1%, unbounded."
        )
    if "threat-models" in tables:
        caption = "HeTa's mean drop at 1% under each threat model."
        summary_tables["Drop by threat model"] = make_mean_drop_table(
            tables["threat-models"], ["features", "labels"], caption
        )
    return summary_tables


HETA = Paper(
    "heta",
    "HeTa",
    "Wang, Chen, Jiao and Wang, “HeTa: Relation-wise Heterogeneous Graph Foundation Attack Model”, "
    "IJCAI 2025 (arXiv 2506.07428)",
    EXPERIMENTS,
    CLAIMS,
    (
        "The victims are our own implementations, with our own training settings.",
        "Our copy of the paper lacks the appendix, and with it the settings, the baselines' "
        "details and the closed-form gradient.",
        "IMDB is rebuilt from the raw table, with a split of our own.",
        "Table 1's second and third rates could not be read; 2% and 5% are assumed. Cells that "
        "could not be read have no published value, and the figures' values are not available.",
        "Edges are ranked by signed gradient times degree, the loss has a temperature, its KL term "
        "is summed once the surrogate saturates, and unbounded features start at ten times each "
        "column's largest real value, G²A2C's too. The variant “as printed” has none of the four.",
        "Ablations, sweeps and Remark 4.1 are measured at 0.1%, since the paper's 1% saturates "
        "our victims on ACM.",
        "Generators work in the surrogate's aligned space. A decoder, fitted on each graph even "
        "when the generators are frozen, gives raw features.",
        "An injected node of a type without features has a zero input.",
        "The paper does not say how its baselines inject nodes. Ours run under HeTa's threat "
        "model: FGA and RoHe-attack copy real features, and G²A2C queries a GCN of its own and "
        "may use the whole feature constraint.",
        "G²A2C is not adapted between graphs, as it is in Figure 4.",
        "The data-efficiency study subsamples the training nodes and keeps the validation nodes.",
    ),
    build_summary_tables,
)
