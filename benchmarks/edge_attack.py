"""Comparison of EA-FGSM with the paper's dense algorithm (time) and one flip per round (F1 drop).

Run `python -m benchmarks.edge_attack` on an otherwise idle machine. The dense algorithm is the
tests' reference implementation. A few of its flips are timed, and extrapolated to the full budget.
"""

import statistics
import time
from itertools import pairwise

import pandas as pd
import torch

import heta_core as heta
from benchmarks.report import print_table
from heta_core.attacks.structure.edge_gradient.loop import optimize_edge_flips
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd, GradientAttack
from heta_core.graph import Graph
from heta_core.models.registry import VICTIMS
from heta_core.presentation.labels import format_model_label
from tests.attacks.dense_reference import DenseAttack

GRAPHS = ("acm-small", "imdb")
NUM_DENSE_FLIPS = 4
CPU = torch.device("cpu")


def measure_gradient_attack(graph: Graph, spec: GradientAttack) -> tuple[float, float]:
    """Time a gradient attack on the CPU, excluding source model training, and evaluate it.

    Args:
        graph: The clean graph.
        spec: The attack and its settings.

    Returns:
        The elapsed seconds, and the mean micro-F1 drop of the other models in percentage points.
    """
    network = heta.train(graph, spec.source, seed=spec.source_seed, device=CPU).network
    start = time.perf_counter()
    perturbation = optimize_edge_flips(spec, network, graph, CPU).perturbation
    seconds = time.perf_counter() - start
    table = heta.evaluate(
        heta.Run(graph, spec, perturbation), [victim for victim in VICTIMS if victim != spec.source]
    )
    return seconds, 100 * (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()


def measure_dense_flip_seconds(graph: Graph, spec: EaFgsm) -> float:
    """Time `NUM_DENSE_FLIPS` flips of the dense reference implementation, after a warm-up flip.

    Args:
        graph: The clean graph.
        spec: The attack's settings.

    Returns:
        The median seconds per flip.
    """
    network = heta.train(graph, spec.source, seed=spec.source_seed, device=CPU).network
    flips = DenseAttack(graph, spec, network, torch.Generator()).iter_fgsm_flips(
        1 + NUM_DENSE_FLIPS
    )
    timestamps = [time.perf_counter() for _ in flips]
    return statistics.median(end_time - start_time for start_time, end_time in pairwise(timestamps))


def compare_with_dense_reference(graph: Graph) -> dict[str, object]:
    """Compare the default EA-FGSM with one flip per round and with the dense implementation.

    Args:
        graph: The clean graph.

    Returns:
        A table row of times, speedups and micro-F1 drops.
    """
    spec = EaFgsm()
    edge_budget = spec.threat(graph).flips
    per_flip = measure_dense_flip_seconds(graph, spec)
    (seconds, drop), (single_seconds, single_drop) = (
        measure_gradient_attack(graph, variant)
        for variant in (spec, spec.replace_settings(per_round=1))
    )
    return {
        "graph": graph.name,
        "flips": edge_budget,
        "dense, one flip (s)": per_flip,
        "dense, scaled up (s)": per_flip * edge_budget,
        "ours, one flip a round (s)": single_seconds,
        "ratio, like for like": round(per_flip * edge_budget / single_seconds),
        "ours, 32 rounds (s)": seconds,
        "ratio, 32 rounds": round(per_flip * edge_budget / seconds),
        "drop": drop,
        "drop, one flip a round": single_drop,
    }


def main() -> None:
    """Print EA-FGSM's comparison with the dense reference, and its time per source model."""
    graphs = list(map(heta.load_graph, GRAPHS))
    print_table("EA-FGSM from RGCN at 5%", pd.DataFrame(map(compare_with_dense_reference, graphs)))
    rows = [
        {"graph": graph.name, "attack": attack_class.label}
        | {
            format_model_label(source_model): measure_gradient_attack(
                graph, attack_class(source=source_model)
            )[0]
            for source_model in VICTIMS
        }
        for graph in graphs
        for attack_class in (EaFgsm, EaPgd)
    ]
    print_table("Seconds by source", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
