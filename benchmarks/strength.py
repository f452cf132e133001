"""F1 drops of the ensemble attacks: on built-in victims, leave-one-out, or on PyG baselines.

Run `python -m benchmarks.strength [--stock] [GRAPH ...]`. Built-in victims are cached.
The PyG baselines are not, and training those of `acm` takes about 20 minutes per seed on one core.
"""

import argparse
from typing import Any

import pandas as pd

import heta_core as heta
from benchmarks.pyg_baselines import register_pyg_baselines
from benchmarks.report import print_table
from heta_core.attacks.registry import ATTACKS
from heta_core.graph import Graph
from heta_core.models.registry import HETA_VICTIMS
from heta_core.plotting.tables import format_mean_and_std, format_percent
from heta_core.presentation.labels import format_model_label
from heta_core.studies.f1_drop import add_f1_drop
from heta_core.studies.leave_one_out import LEFT_OUT

INJECTION_CASES = [
    {"method": "ensemble-inject", "features": name} for name in ("range", "realistic")
]
FLIP_CASES = [{"method": "ensemble-flip"}]
CASES_BY_GRAPH = {
    "imdb": INJECTION_CASES + FLIP_CASES,
    "acm": INJECTION_CASES,
    "dblp": INJECTION_CASES,
    "acm-small": FLIP_CASES,
}


def format_mean_drop(table: pd.DataFrame) -> str:
    """Format the micro-F1 drop, averaged over victim models, as mean and std over seeds.

    Args:
        table: Clean and attacked scores, with one row per victim model and seed.

    Returns:
        A table cell in percentage points.
    """
    by_seed = add_f1_drop(table).groupby("repeat")["drop"].mean()
    return format_mean_and_std(by_seed.mean(), by_seed.std())


def format_victim_means(table: pd.DataFrame, column: str = "drop") -> list[str]:
    """Format each victim model's mean of `column` over seeds.

    Args:
        table: Clean and attacked scores, with one row per victim model and seed.
        column: The column to average.

    Returns:
        One table cell per victim, in percentage points.
    """
    return list(add_f1_drop(table).groupby("victim", sort=False)[column].mean().map(format_percent))


def measure_attack_effectiveness(
    graph: Graph, case: dict[str, Any], use_baselines: bool, num_seeds: int
) -> dict[str, str]:
    """Measure the F1 drops of an ensemble attack and of the published attack it is compared with.

    The ensemble attack is evaluated with both true and predicted test labels.

    Args:
        graph: The clean graph.
        case: The attack's method and settings.
        use_baselines: Whether the victims are the PyG baselines. If so, their clean scores are
            reported in place of the leave-one-out drops.
        num_seeds: Number of repeats.

    Returns:
        A table row of formatted micro-F1 drops.
    """
    victims = register_pyg_baselines(graph) if use_baselines else HETA_VICTIMS

    def run_attack_comparison(method: str, **settings: Any) -> pd.DataFrame:
        rate = ATTACKS[method].model_fields["rate"].default
        settings |= {"methods": method, "rates": rate, "victims": victims, "repeats": num_seeds}
        return heta.study(graph, "attacks", **settings).table

    table = run_attack_comparison(**case)
    row = {"graph": graph.name, "attack": case.get("features", "flips")}
    row |= dict(zip(map(format_model_label, HETA_VICTIMS), format_victim_means(table), strict=True))
    row |= {
        "mean": format_mean_drop(table),
        "predicted labels": format_mean_drop(run_attack_comparison(**case, labels="predicted")),
    }
    row["paper's attack"] = format_mean_drop(
        run_attack_comparison(**case | {"method": "ea-fgsm" if case in FLIP_CASES else "heta"})
    )
    if use_baselines:
        return row | {"clean": " / ".join(format_victim_means(table, "clean_micro_f1"))}
    table = heta.study(graph, "left-out", victims=victims, repeats=num_seeds, **case).table
    table = table[table["ensemble"] == LEFT_OUT]
    return row | {
        "left out": f"{' / '.join(format_victim_means(table))}: {format_mean_drop(table)}"
    }


def main() -> None:
    """Parse the command line, and print one table per graph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(CASES_BY_GRAPH))
    parser.add_argument("--stock", action="store_true", help="victims from stock PyG layers")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.graphs:
        graph = heta.load_graph(name)
        rows = [
            measure_attack_effectiveness(graph, case, arguments.stock, arguments.seeds)
            for case in CASES_BY_GRAPH[name]
        ]
        print_table(f"Micro-F1 drop (points), over {arguments.seeds} seeds", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
