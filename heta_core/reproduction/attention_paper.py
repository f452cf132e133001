"""Experiment settings and summary tables that reproduce the edge-attention (EA-FGSM) paper."""

from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import attack
from heta_core.data.load import load_graph
from heta_core.explain.replay import Replay
from heta_core.models.registry import VICTIMS
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.figure_specs import Panels
from heta_core.plotting.tables import Column, Table
from heta_core.presentation.captions import describe_table_threat_model
from heta_core.progress import ignore_progress
from heta_core.reports.figure_view import SubgraphPanelsView
from heta_core.reproduction.attention_claims import (
    ALL_RELATIONS,
    CLAIMS,
    SINGLE_RELATION,
    compute_published_attack_drop,
)
from heta_core.reproduction.claims import (
    TablesByExperiment,
    compute_drops_by_seed,
    list_graph_names,
    select_rows,
)
from heta_core.reproduction.paper import CaptionedFigures, Experiment, Paper
from heta_core.reproduction.published_results import load_ablation_table, load_transfer_tables
from heta_core.reproduction.summary_tables import (
    VICTIM_MEAN_NOTE,
    make_clean_score_table,
    make_mean_drop_table,
    make_seed_mean_column,
)
from heta_core.studies.ablation import Ablation
from heta_core.studies.attack_comparison import AttackComparison
from heta_core.studies.attention import Similarity
from heta_core.studies.sensitivity import AttentionWeightSensitivity, SampleCountSensitivity
from heta_core.studies.transfer import Transfer, TransferSimilarity

GRAPHS = ("acm-small", "imdb")
SINGLE_RELATION_SETTINGS = {
    "acm-small": {"relations": "paper-author"},
    "imdb": {"relations": "movie-actor"},
}
VICTIMS_OF_RGCN = tuple(name for name in VICTIMS if name != "rgcn")
QUICK_SOURCE_SETTINGS = {"sources": ("rgcn", "gtn", "mhnf")}


def _make_transfer_experiment(
    method: str, seconds: float, scope: str = ALL_RELATIONS
) -> Experiment:
    """Define the experiment that measures the source × victim transfer matrix of `method`."""
    return Experiment(
        method if scope == ALL_RELATIONS else f"{method}-one",
        ATTACKS[method].label + ("" if scope == ALL_RELATIONS else " on one relation"),
        TransferSimilarity if method == "ea-fgsm" else Transfer,
        GRAPHS,
        seconds,
        {"method": method},
        QUICK_SOURCE_SETTINGS,
        {} if scope == ALL_RELATIONS else SINGLE_RELATION_SETTINGS,
        lambda: select_rows(load_transfer_tables(), attack=method, scope=scope),
    )


TRANSFER_EXPERIMENTS = (
    _make_transfer_experiment("ea-fgsm", 80),
    _make_transfer_experiment("ea-pgd", 80),
    _make_transfer_experiment("fgsm", 12),
    _make_transfer_experiment("pgd", 12),
    _make_transfer_experiment("fgsm", 10, SINGLE_RELATION),
    _make_transfer_experiment("pgd", 10, SINGLE_RELATION),
    Experiment(
        "dice",
        "DICE on one relation",
        AttackComparison,
        GRAPHS,
        1,
        {"methods": "dice", "rates": 0.05},
        settings_by_graph=SINGLE_RELATION_SETTINGS,
    ),
    Experiment(
        "random",
        "Random flips",
        AttackComparison,
        GRAPHS,
        1,
        {"methods": "random-flip", "rates": 0.05},
    ),
)
EXPERIMENTS = (
    Experiment("similarity", "Attention similarity (Figure 2)", Similarity, GRAPHS, 15),
    *TRANSFER_EXPERIMENTS,
    Experiment(
        "ablation", "Ablations (Table 4)", Ablation, GRAPHS, 8, published=load_ablation_table
    ),
    Experiment(
        "budgets",
        "The budget of the ablations and sweeps (not in the paper)",
        AttackComparison,
        GRAPHS,
        6,
        {"methods": "ea-fgsm", "rates": [0.05, 0.1], "victims": VICTIMS_OF_RGCN},
        quick=None,
    ),
    Experiment(
        "samples", "K (Figure 3)", SampleCountSensitivity, GRAPHS, 15, quick={"values": [1, 5]}
    ),
    Experiment(
        "attention-weight",
        "λ (Figure 3)",
        AttentionWeightSensitivity,
        GRAPHS,
        12,
        quick={"values": [0, 10, 100]},
    ),
)


def build_summary_tables(tables: TablesByExperiment) -> dict[str, Table]:
    """Build the tables that summarize the EA-FGSM paper's reproduced experiments across graphs.

    Args:
        tables: Result table by experiment name.

    Returns:
        The clean scores, and the mean transfer drops by attack, by ablation and, if that experiment
        was run, by budget. The keys are the titles.
    """
    experiments = [experiment for experiment in TRANSFER_EXPERIMENTS if experiment.name in tables]

    def make_drop_column(graph: str) -> Column:
        drops = [
            compute_drops_by_seed(tables[experiment.name], graph=graph)
            for experiment in experiments
        ]
        published = [
            compute_published_attack_drop(tables[experiment.name], graph)
            if experiment.published or experiment.name == "dice"
            else float("nan")
            for experiment in experiments
        ]
        return make_seed_mean_column(graph, drops, published)

    columns = [
        Column("Attack", [experiment.title for experiment in experiments]),
        *map(make_drop_column, list_graph_names(tables["ea-fgsm"])),
    ]
    caption = (
        "The mean transfer drop over the sources at 5% (Tables 2 and 3). Published values are "
        f"in brackets. {VICTIM_MEAN_NOTE} {describe_table_threat_model(tables['ea-fgsm'])}"
    )
    clean_summary = make_clean_score_table(tables["ea-fgsm"], load_transfer_tables(), "micro_f1")
    ablation_summary = make_mean_drop_table(
        tables["ablation"], ["variant"], "EA-FGSM's transfer drop from RGCN."
    )
    summary_tables = {
        "Clean micro-F1": clean_summary,
        "Transfer drop by attack": Table(caption, columns),
        "Ablations": ablation_summary,
    }
    if "budgets" in tables:
        caption = "The same at twice the budget, which shows whether 5% saturates."
        summary_tables["Drop by budget"] = make_mean_drop_table(
            tables["budgets"], ["rate"], caption
        )
    return summary_tables


def build_case_study_figure(device: DeviceChoice) -> CaptionedFigures:
    """Reproduce Figure 4, which compares FGSM and EA-FGSM with HGT as the source model on IMDB.

    The center is the node at which the two attacks differ most in the victims that misclassify it.

    Args:
        device: The compute device. `None` selects one automatically.

    Returns:
        The figure and its caption, under the title "Figure 4".
    """
    run = attack(load_graph("imdb"), "ea-fgsm", source="hgt", device=device)
    replay = Replay.from_run(run, ("han", "simplehgn", "rgcn"), device=device)
    view = SubgraphPanelsView(layout="attacks", numbers=True)
    report = view.render_report(replay, ignore_progress)
    return {"Figure 4": (report.get_content("panels", Panels), report.note)}


EDGE_ATTENTION = Paper(
    "edge-attention",
    "Edge attention",
    "Shang, Zhang, Chen, Jin and Li, “Transferable Structure-based Adversarial Attack of "
    "Heterogeneous Graph Neural Network”, CIKM 2023 (doi:10.1145/3583780.3615095)",
    EXPERIMENTS,
    CLAIMS,
    (
        "The six models are our own implementations, with our own training settings. GTN is the "
        "FastGTN form.",
        "acm-small stands in for ohgbn-acm, and IMDB is rebuilt from the raw table. The splits "
        "are our own.",
        "Absent edges are searched, not all scored in each round.",
        "FGSM and EA-FGSM make exactly Δ flips, in 32 rounds and not one at a time.",
        "PGD and EA-PGD take 30 iterations, not 200, with a step scaled to the budget, and keep "
        "the best of 20 draws.",
        "Both terms of the loss are sums over the test nodes; the paper does not say.",
        "DICE uses no model, so it has one row, not one for each source.",
        "The values in the paper's figures are not available; only its tables stand beside ours.",
    ),
    build_summary_tables,
    build_case_study_figure,
)
