"""Comparison of `meta-flip`, `relaxed-flip` and PyG's PR-BCD recipe, with retrained victims.

Run `python -m benchmarks.poisoning [GRAPH ...]`. The graphs have the restrictions of
`benchmarks.rbcd`. The recipe takes minutes per run, so its flips and time are cached.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import pandas as pd
import torch

import heta_core as heta
from benchmarks.pyg_poisoning import run_pyg_poisoning
from benchmarks.report import print_table
from heta_core.attacks.base import Attack
from heta_core.attacks.registry import ATTACKS
from heta_core.evaluation.evaluate import score_run
from heta_core.graph import Graph, Perturbation
from heta_core.models.registry import HETA_VICTIMS
from heta_core.progress import ignore_progress
from heta_core.store.cache import load_or_compute
from heta_core.store.codecs import decode_perturbation, encode_perturbation
from heta_core.store.entry import Entry

GRAPHS = ("acm-small", "imdb")
RECIPE = "PR-BCD poisoning"
METHODS = ("meta-flip", "relaxed-flip")


def measure_cpu_seconds(attack: Callable[[], Perturbation]) -> tuple[float, Perturbation]:
    """Run an attack and measure the CPU time of this process.

    Args:
        attack: The function to call.

    Returns:
        The CPU seconds and the attack's flips.
    """
    start = time.process_time()
    perturbation = attack()
    return time.process_time() - start, perturbation


def make_spec(method: str, seed: int) -> Attack:
    """Create a built-in attack's default settings, without access to the test labels.

    Args:
        method: A key of `ATTACKS`.
        seed: The offset of its seeds.

    Returns:
        The settings.
    """
    return ATTACKS[method].model_validate({"labels": "predicted"}).offset_seed_fields(seed)


def time_builtin_attack(graph: Graph, spec: Attack) -> tuple[float, Perturbation]:
    """Time a built-in attack, bypassing the cache of attack results.

    Args:
        graph: The clean graph.
        spec: The attack's settings.

    Returns:
        The CPU seconds, without the training of the cached `surrogates`, and the flips.
    """
    attacker_graph = spec.threat(graph).make_attacker_graph(graph)
    spec.replace_settings(iterations=1).propose(attacker_graph, "cpu", ignore_progress)
    return measure_cpu_seconds(
        lambda: spec.propose(attacker_graph, "cpu", ignore_progress).perturbation
    )


def time_recipe(graph: Graph, seed: int, block_size: int) -> tuple[float, Perturbation]:
    """Time PyG's recipe, or load its result from the cache.

    Args:
        graph: The clean graph.
        seed: The attack's seed.
        block_size: The number of node pairs in PR-BCD's block.

    Returns:
        The CPU seconds and the flips.
    """

    def compute_entry() -> Entry:
        seconds, perturbation = measure_cpu_seconds(
            partial(run_pyg_poisoning, graph, seed, block_size=block_size)
        )
        edits = encode_perturbation(perturbation)
        return Entry(edits.meta | {"seconds": seconds}, edits.arrays)

    entry = load_or_compute("benchmarks", [graph.digest, RECIPE, seed, block_size], compute_entry)
    return entry.meta["seconds"], decode_perturbation(entry)


def compare_attacks(graph: Graph, options: argparse.Namespace) -> pd.DataFrame:
    """Run every attack, and retrain the victims on its graph.

    Args:
        graph: The clean graph.
        options: The command line's `seeds`, `recipe_seeds` and `block_size`.

    Returns:
        One row per seed and attack: flips, CPU seconds, and the drops in micro-F1 points.
    """
    rows = []
    for seed in range(options.seeds):
        results = {
            method: time_builtin_attack(graph, make_spec(method, seed)) for method in METHODS
        }
        results[RECIPE] = time_recipe(graph, seed % options.recipe_seeds, options.block_size)
        spec = make_spec(METHODS[0], seed)
        for name, (seconds, perturbation) in results.items():
            spec.threat(graph).validate_perturbation(graph, perturbation)
            run = heta.Run(graph, spec, perturbation)
            scores = score_run(run, HETA_VICTIMS, mode="poisoning", seed=seed)
            drops = 100 * (scores["clean_micro_f1"] - scores["attacked_micro_f1"])
            rows.append(
                {"attack": name, "seed": seed, "flips": len(perturbation), "CPU time (s)": seconds}
                | dict(zip(HETA_VICTIMS, drops, strict=True))
                | {"mean": drops.mean()}
            )
    return pd.DataFrame(rows)


def main() -> None:
    """Print each graph's results by seed, and their means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--seeds", type=int, default=3, help="Seeds of the attacks and victims.")
    parser.add_argument(
        "--recipe-seeds", type=int, default=3, help="Runs of the recipe. Further seeds reuse them."
    )
    parser.add_argument("--block-size", type=int, default=50_000, help="PyG's example has 250,000.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for graph in map(heta.load_graph, options.graphs):
        table = compare_attacks(graph, options)
        print_table(f"{graph.name}: micro-F1 points lost after retraining on 5% of flips", table)
        means = table.drop(columns="seed").groupby("attack", sort=False).mean()
        print_table(f"{graph.name}: means over the seeds", means.reset_index())
        time_ratio = means["CPU time (s)"][METHODS[0]] / means["CPU time (s)"][RECIPE]
        print(f"{METHODS[0]} takes {time_ratio:.3f} of the recipe's time.")


if __name__ == "__main__":
    main()
