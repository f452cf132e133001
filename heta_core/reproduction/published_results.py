"""The papers' published tables, converted to this project's column and model names."""

from functools import cache
from importlib.resources import files

import pandas as pd

from heta_core.attacks.registry import ATTACKS
from heta_core.models.registry import MODELS

GRAPH_NAMES = {
    "ACM": "acm",
    "DBLP": "dblp",
    "IMDB": "imdb",
    "ohgbn-acm": "acm-small",
    "ohgbn-imdb": "imdb",
}
VARIANT_NAMES = {
    "EA-FGSM": "full",
    "w/o het-relation attack": "one relation",
    "w/o edge attention guidance": "no attention",
    "w/o integrated gradient": "no sampling",
}


def _read_published_csv(name: str) -> pd.DataFrame:
    """Read `published/<name>.csv` and translate the paper's labels to registry names."""
    with files(__package__).joinpath("published", f"{name}.csv").open(encoding="utf-8") as file:
        table = pd.read_csv(file, comment="#").rename(columns={"dataset": "graph"})
    models = {entry.label: name for name, entry in MODELS.items()}
    attacks = {
        attack_class.label.replace("²", "2"): method for method, attack_class in ATTACKS.items()
    }
    names = {"graph": GRAPH_NAMES, "victim": models, "source": models, "attack": attacks}
    return table.replace(names | {"variant": VARIANT_NAMES})


def _join_clean_scores(attacked: pd.DataFrame, clean: pd.DataFrame) -> pd.DataFrame:
    """Prefix the F1 columns with `attacked_`, and join the clean scores by graph and victim."""
    metrics = list(attacked.filter(like="_f1"))
    keys = ["graph", "victim"]
    clean_scores = clean.set_index(keys)[metrics].add_prefix("clean_")
    return attacked.rename(columns={name: f"attacked_{name}" for name in metrics}).join(
        clean_scores, keys
    )


@cache
def load_heta_table() -> pd.DataFrame:
    """Load Table 1 of the HeTa paper.

    Returns:
        Clean and attacked F1 scores, with one row per graph, attack, rate and victim.
    """
    table = _read_published_csv("heta_table1")
    rows = _join_clean_scores(table[table["attack"] != "clean"], table[table["attack"] == "clean"])
    return rows.assign(white_box=False)


@cache
def load_transfer_tables() -> pd.DataFrame:
    """Load Tables 2 and 3 of the edge-attention paper.

    Returns:
        Clean and attacked F1 scores, with one row per graph, attack, scope, source model and
        victim.
    """
    table = _read_published_csv("ea_tables2_3")
    rows = _join_clean_scores(table[table["attack"] != "clean"], table[table["attack"] == "clean"])
    return rows.assign(white_box=rows["source"] == rows["victim"])


@cache
def load_ablation_table() -> pd.DataFrame:
    """Load Table 4 of the edge-attention paper.

    Returns:
        Clean and attacked F1 scores, with one row per graph, variant and victim.
    """
    clean = _read_published_csv("ea_tables2_3").query("attack == 'clean'")
    return _join_clean_scores(_read_published_csv("ea_table4"), clean).assign(white_box=False)
