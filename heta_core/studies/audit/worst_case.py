"""Aggregates of an audit's table: worst-case scores, weakest relations and vulnerable nodes."""

import pandas as pd

from heta_core.attacks.registry import ATTACKS
from heta_core.graph import Graph
from heta_core.graph.identifiers import format_node_key
from heta_core.studies.f1_drop import add_f1_drop

BUDGET_COLUMNS = ["victim", "kind", "rate"]
ATTACK_COLUMNS = ["attack", "access", "features"]
MAX_VULNERABLE_NODES = 10


def select_unrestricted_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Select the result rows of the attacks that are not restricted to a single relation.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.

    Returns:
        The rows in which `only`, the single attacked relation, is missing.
    """
    return table[table["only"].isna()]


def describe_attack(row: pd.Series) -> str:
    """Format the display name of the attack in one row of a robustness audit's result table.

    Args:
        row: A row of the audit's table, or of `compute_worst_cases`.

    Returns:
        The attack's label, access and any feature constraint, as "HeTa (transferred, realistic
        features)".
    """
    constraint = "" if pd.isna(row.get("features")) else f", {row['features']} features"
    return f"{ATTACKS[row['attack']].label} ({row['access']}{constraint})"


def compute_worst_cases(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Compute each victim model's minimum F1 over all attacks, for each perturbation budget.

    An attacker may use less than its budget, so the minimum also covers smaller budgets of the same
    attack type, and the clean score.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A row per victim, attack type and rate: the clean score, the mean and standard deviation
        over seeds of each seed's minimum score, the attack that most often attains it, and the mean
        certified score. The true worst case is between the certified and the minimum score.
    """
    clean_column = f"clean_{metric}"
    attacked_column = f"attacked_{metric}"
    certified_column = f"certified_{metric}"
    rows = []
    for (victim, attack_type), group in table.groupby(BUDGET_COLUMNS[:2], sort=False):
        for rate in sorted(select_unrestricted_rows(group)["rate"].unique()):
            within_budget = group[group["rate"] <= rate]
            worst_rows = within_budget.loc[
                within_budget.groupby("repeat")[attacked_column].idxmin()
            ]
            scores = worst_rows[[clean_column, attacked_column]].min(axis=1)
            strongest = (
                worst_rows.reindex(columns=ATTACK_COLUMNS).value_counts(dropna=False).idxmax()
            )
            statistics = worst_rows[clean_column].mean(), scores.mean(), scores.std()
            certified_score = worst_rows[certified_column].mean()
            rows.append((victim, attack_type, rate, *statistics, *strongest, certified_score))
    columns = [
        *BUDGET_COLUMNS,
        clean_column,
        f"worst_{metric}",
        f"worst_{metric}_sd",
        *ATTACK_COLUMNS,
        certified_column,
    ]
    order = list(dict.fromkeys(table["victim"]))
    return pd.DataFrame(rows, columns=columns).set_index("victim").loc[order].reset_index()


def rank_weakest_relations(table: pd.DataFrame, metric: str = "micro_f1") -> pd.DataFrame:
    """Rank each victim's relations by the F1 drop under edge flips in that relation alone.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.
        metric: "micro_f1" or "macro_f1".

    Returns:
        A row per `victim` and `relation`, with `flips` and `drop`, in descending order of `drop`.
    """
    rows = add_f1_drop(table[table["only"].notna()], metric).rename(columns={"only": "relation"})
    rows = rows.reindex(columns=["victim", "relation", "flips", "drop"]).astype({"flips": int})
    return _sort_descending_per_victim(rows, table, ["drop"])


def rank_vulnerable_nodes(table: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    """Rank each victim's test nodes by the fraction of attacks that misclassify them.

    Args:
        table: The audit's scores, with a row per attack, victim and seed.
        graph: The audited graph.

    Returns:
        At most `MAX_VULNERABLE_NODES` rows per victim: `victim`, `node`, `name`, `class`, `degree`,
        and the fraction as `share`.
    """
    rows = select_unrestricted_rows(table)
    target_type = graph.schema.target
    misclassified_counts = (
        rows[["victim", "fell"]].explode("fell").dropna().value_counts().reset_index()
    )
    indices = misclassified_counts["fell"].to_numpy(int)
    nodes = pd.DataFrame(
        {
            "victim": misclassified_counts["victim"],
            "index": indices,
            "degree": graph.degrees(target_type)[indices],
            "share": misclassified_counts["count"]
            / misclassified_counts["victim"].map(rows["victim"].value_counts()).astype(int),
        }
    )
    nodes = _sort_descending_per_victim(nodes.sort_values(["degree", "index"]), table, ["share"])
    nodes = nodes.groupby("victim").head(MAX_VULNERABLE_NODES).reset_index(drop=True)
    indices = nodes.pop("index")
    nodes.insert(1, "node", [format_node_key((target_type, index)) for index in indices])
    nodes.insert(2, "name", [graph.get_node_name(target_type, index) for index in indices])
    nodes.insert(3, "class", [graph.class_names[graph.labels[index]] for index in indices])
    return nodes


def _sort_descending_per_victim(
    rows: pd.DataFrame, table: pd.DataFrame, by: list[str]
) -> pd.DataFrame:
    """Sort `rows` by victim, in the order of `table`, and then by `by` in descending order."""
    victim_order = {name: index for index, name in enumerate(table["victim"].unique())}
    rows = rows.sort_values(by, ascending=False, kind="stable")
    rows = rows.sort_values("victim", key=lambda names: names.map(victim_order), kind="stable")
    return rows.reset_index(drop=True)
