"""Wall time of the attacks on a model ensemble and on single nodes, excluding model training.

Run `python -m benchmarks.attack_times [GRAPH ...]` on an otherwise idle machine.
"""

import statistics
import sys

import numpy as np
import pandas as pd

import heta_core as heta
from benchmarks.report import print_table
from benchmarks.timing import time_call
from heta_core.attacks.base import Attack
from heta_core.attacks.ensemble_settings import SEED_STRIDE
from heta_core.attacks.injection.ensemble.spec import EnsembleInject
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.data.catalog import CATALOG
from heta_core.graph import Graph
from heta_core.ops.device import resolve_device
from heta_core.progress import ignore_progress

TARGETED_METHODS = ("fgsm", "ea-fgsm", "pgd", "heta", "ensemble-flip", "ensemble-inject")
NUM_TARGET_NODES = 5


def time_attack(graph: Graph, spec: Attack) -> tuple[float, heta.Run]:
    """Time an attack, bypassing the cache of attack results.

    Args:
        graph: The clean graph.
        spec: The attack and its settings.

    Returns:
        The elapsed seconds, and a `Run` with the attack's perturbation.
    """
    seconds, proposal = time_call(
        lambda: spec.propose(graph, str(resolve_device()), ignore_progress)
    )
    return seconds, heta.Run(graph, spec, proposal.perturbation)


def train_required_models(graph: Graph) -> np.ndarray:
    """Train and cache every model that the timed attacks use.

    Args:
        graph: The graph.

    Returns:
        Indices of the test nodes that all these models classify correctly.
    """
    spec = EnsembleInject()
    gradient_surrogates = EnsembleFlip().guides
    model_seeds = [
        (name, seed) for name in spec.surrogates for seed in spec.get_surrogate_seeds(graph)
    ]
    model_seeds += [
        (name, seed + SEED_STRIDE // 2)
        for name in gradient_surrogates
        for seed in (0, spec.source_seed)
    ]
    model_seeds += [(name, 0) for name in (*spec.victims, "surrogate")]
    predictions = [
        heta.train(graph, name, seed=seed).predict(graph).argmax(1) for name, seed in model_seeds
    ]
    return np.intersect1d(
        graph.split.test, np.flatnonzero(np.equal(predictions, graph.labels).all(0))
    )


def measure_targeted_attacks(graph: Graph, specs: list[Attack]) -> str:
    """Time several attacks that each aim to misclassify one node.

    Args:
        graph: The clean graph.
        specs: One attack per target node.

    Returns:
        A table cell with the median seconds and the median number of edited edges.
    """
    seconds, runs = zip(*(time_attack(graph, spec) for spec in specs), strict=True)
    edit_counts = [
        run.perturbation.num_added_edges + run.perturbation.num_removed_edges for run in runs
    ]
    return f"{statistics.median(seconds):.1f} s, {statistics.median(edit_counts):g}"


def main() -> None:
    """Print the times of the untargeted ensemble attacks and of the targeted attacks."""
    untargeted_rows = []
    targeted_rows = []
    for graph in map(heta.load_graph, sys.argv[1:] or CATALOG):
        target_nodes = (
            np.random.default_rng(0)
            .choice(train_required_models(graph), NUM_TARGET_NODES, replace=False)
            .tolist()
        )
        specs = [EnsembleInject(), EnsembleInject(features="realistic"), EnsembleFlip()]
        names = ["injection, range", "injection, realistic", "flips"]
        seconds = [time_attack(graph, spec)[0] for spec in specs]
        untargeted_rows.append({"graph": graph.name} | dict(zip(names, seconds, strict=True)))
        button_specs = [
            EnsembleFlip(targets=(n,), confidence=0.05).make_white_box_spec("rgcn", 0)
            for n in target_nodes
        ]
        row = {
            "graph": graph.name,
            "Misclassify this node": measure_targeted_attacks(graph, list(button_specs)),
        }
        for method in TARGETED_METHODS:
            row[method] = measure_targeted_attacks(
                graph, [ATTACKS[method].model_validate({"targets": n}) for n in target_nodes]
            )
        targeted_rows.append(row)
    print_table("Seconds for an ensemble attack", pd.DataFrame(untargeted_rows))
    print_table(
        f"One target: the median time and edges of {NUM_TARGET_NODES}", pd.DataFrame(targeted_rows)
    )


if __name__ == "__main__":
    main()
