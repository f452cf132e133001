"""Comparison of built-in edge attacks with PyG's PR-BCD and GR-BCD at equal surrogate and budget.

Run `python -m benchmarks.rbcd [GRAPH ...]` on an otherwise idle machine. A graph must have no
relation within one node type, and no two relations between the same types, because their edges are
indistinguishable in the homogeneous graph.
"""

import sys
from functools import partial

import pandas as pd
from torch_geometric.contrib.nn import GRBCDAttack, PRBCDAttack

import heta_core as heta
from benchmarks.report import print_table
from benchmarks.timing import time_call
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.graph import Graph, Perturbation
from heta_core.ops.device import resolve_device
from heta_core.progress import ignore_progress
from tests.pyg_attacks import run_pyg_attack

GRAPHS = ("acm-small", "imdb", "dblp")
HETA_LAB_METHODS = ("relaxed-flip", "ensemble-flip", "fgsm")
# The larger block and the learning rate are those of PyG's example.
BLOCK_SIZES = (50_000, 250_000)
PYG_ATTACKS = {"PR-BCD": (PRBCDAttack, {"lr": 2000}), "GR-BCD": (GRBCDAttack, {})}


def run_builtin_attack(graph: Graph, method: str) -> Perturbation:
    """Run a built-in attack with its default settings, bypassing the cache of attack results.

    Args:
        graph: The clean graph.
        method: A key of `ATTACKS`.

    Returns:
        The attack's perturbation.
    """
    return (
        ATTACKS[method]
        .model_validate({})
        .propose(graph, str(resolve_device()), ignore_progress)
        .perturbation
    )


def compare_edge_attacks(graph: Graph) -> pd.DataFrame:
    """Time and evaluate each PyG attack and each built-in attack.

    Args:
        graph: The clean graph.

    Returns:
        One row per attack: flips, seconds, and the micro-F1 drop of the victims and the source
        model.
    """
    attacks = {
        f"{name}, block {block_size:,}": partial(
            run_pyg_attack, graph, attack_class, block_size=block_size, **settings
        )
        for name, (attack_class, settings) in PYG_ATTACKS.items()
        for block_size in BLOCK_SIZES
    }
    attacks |= {method: partial(run_builtin_attack, graph, method) for method in HETA_LAB_METHODS}
    spec = Fgsm()
    rows = []
    # Train the attackers' models in advance, so that training is not timed.
    source_model = heta.train(graph, spec.source, seed=spec.source_seed)
    for method in HETA_LAB_METHODS:
        heta.attack(graph, method, rate=0.001)
    for name, attack in attacks.items():
        seconds, perturbation = time_call(attack)
        spec.threat(graph).validate_perturbation(graph, perturbation)
        scores = heta.evaluate(heta.Run(graph, spec, perturbation), [source_model, *spec.victims])
        source_drop, *victim_drops = 100 * (scores["clean_micro_f1"] - scores["attacked_micro_f1"])
        rows.append(
            (
                graph.name,
                name,
                len(perturbation),
                seconds,
                sum(victim_drops) / len(victim_drops),
                source_drop,
            )
        )
    return pd.DataFrame(rows, columns=["graph", "attack", "flips", "time (s)", "drop", "on source"])


def main(graph_names: list[str]) -> None:
    """Print all results, and the time ratio of built-in attacks that match PyG's best F1 drop.

    Args:
        graph_names: Names of the graphs to measure. Empty selects `GRAPHS`.
    """
    for table in map(compare_edge_attacks, map(heta.load_graph, graph_names or GRAPHS)):
        print_table("Micro-F1 points that six victims lose to 5% of flips", table)
        builtin_rows, pyg_rows = (
            table[table["attack"].isin(HETA_LAB_METHODS) == is_ours] for is_ours in (True, False)
        )
        best = pyg_rows.loc[pyg_rows["drop"].idxmax()]
        for _, row in builtin_rows[builtin_rows["drop"] >= best["drop"]].iterrows():
            time_ratio = row["time (s)"] / best["time (s)"]
            print(f"{row['attack']} matches {best['attack']} in {time_ratio:.2f} of its time.")


if __name__ == "__main__":
    main(sys.argv[1:])
