"""The estimated and the measured peak memory of attacks and models at large settings, on the CPU.

Each case runs in a new process, whose resident size before the case is subtracted. The exit status
is 1 if an estimate exceeds its peak by more than `MAX_OVERESTIMATE`.
"""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import psutil
import torch

import heta_core as heta
from benchmarks.report import print_table
from benchmarks.timing import get_peak_rss_gigabytes, run_in_subprocess
from heta_core.attacks.memory_estimate import require_attack_memory
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import run_attack
from heta_core.memory import MAX_OVERESTIMATE
from heta_core.models.memory_estimate import require_model_memory
from heta_core.models.model_training import build_network
from heta_core.models.training import Trainer
from heta_core.ops.tensors import GraphTensors

CPU = torch.device("cpu")
ONE_ROUND = {"per_round": 10**6}
# Graph, method, settings, and the victim to score, if any.
ATTACK_CASES: list[tuple[str, str, dict[str, Any], str]] = [
    ("imdb", "random-inject", {"rate": 0.5, "degree": 1000}, "simplehgn"),
    ("imdb", "random-inject", {"rate": 0.5, "degree": 600}, "hgt"),
    ("imdb", "random-inject", {"rate": 0.5, "degree": 1000}, "gtn"),
    ("imdb", "heta", {"rate": 0.5, "degree": 300, "steps": 2}, ""),
    ("acm", "heta", {"rate": 0.5, "degree": 2, "steps": 2}, ""),
    ("imdb", "fga", {"rate": 0.2, "degree": 400, "steps": 1, "rounds": 1}, ""),
    ("imdb", "fgsm", {"candidates": 10**6} | ONE_ROUND, ""),
    ("acm", "ea-fgsm", {"samples": 30} | ONE_ROUND, ""),
    ("imdb", "fgsm", {"source": "hgt:max_epochs=2", "candidates": 300_000} | ONE_ROUND, ""),
    ("imdb", "relaxed-flip", {"surrogates": "rgcn:max_epochs=1", "copies": 12}, ""),
    ("imdb", "ensemble-inject", {"surrogates": "rgcn:max_epochs=1", "copies": 12}, ""),
]
MODEL_CASES = [
    ("imdb", "rgcn:num_layers=4:hidden_channels=512"),
    ("imdb", "hgt:num_layers=4:hidden_channels=512"),
    ("imdb", "han:num_layers=4:hidden_channels=512"),
    ("acm", "simplehgn:num_layers=8:num_heads=16"),
    ("dblp", "gtn:num_layers=4:hidden_channels=256"),
]


def _measure_peak_bytes(compute: Callable[[], object]) -> float:
    initial_bytes = psutil.Process().memory_info().rss
    compute()
    return float(1e9 * get_peak_rss_gigabytes() - initial_bytes)


def measure_attack(
    graph_name: str, method: str, settings: dict[str, Any], victim: str
) -> tuple[float, float]:
    """Run an attack and a victim's prediction, without caching either.

    Args:
        graph_name: The dataset.
        method: The attack.
        settings: Its settings.
        victim: The victim's name, or "" for none.

    Returns:
        The estimated and the measured peak, in bytes.
    """
    graph = heta.load_graph(graph_name)
    spec = ATTACKS[method](**settings)

    def attack_and_predict() -> None:
        run = run_attack(graph, spec, CPU, should_store=False)
        if victim:
            network = build_network(graph, victim, torch.Generator()).requires_grad_(False)
            network(GraphTensors.from_graph(run.attacked, CPU))

    estimate = require_attack_memory(spec, graph, CPU, [victim] if victim else [])
    return estimate, _measure_peak_bytes(attack_and_predict)


def measure_training(graph_name: str, model: str) -> tuple[float, float]:
    """Run two training steps of a model.

    Args:
        graph_name: The dataset.
        model: The model's name with its settings.

    Returns:
        The estimated and the measured peak, in bytes.
    """
    graph = heta.load_graph(graph_name)

    def run_steps() -> None:
        network = build_network(graph, model, torch.Generator())
        trainer = Trainer(network, graph, [GraphTensors.from_graph(graph, CPU)], torch.Generator())
        trainer.run_training_step()
        trainer.run_training_step()

    return require_model_memory(graph, model, CPU), _measure_peak_bytes(run_steps)


def main() -> None:
    """Print one row per case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    pattern = parser.parse_args().only
    cases = {
        f"train {model} on {graph}": partial(measure_training, graph, model)
        for graph, model in MODEL_CASES
    }
    for graph, method, settings, victim in ATTACK_CASES:
        words = [method, *(f"{name}={value}" for name, value in settings.items()), f"on {graph}"]
        name = " ".join(words) + (f", scored by {victim}" if victim else "")
        cases[name] = partial(measure_attack, graph, method, settings, victim)
    rows = []
    for name, measure in cases.items():
        if re.search(pattern, name):
            estimate, peak = run_in_subprocess(measure)
            rows.append((name, round(estimate / 1e6), round(peak / 1e6), estimate / peak))
            print(*rows[-1], file=sys.stderr)
    table = pd.DataFrame(rows, columns=["Case", "Estimate (MB)", "Peak (MB)", "Ratio"])
    print_table("Peak memory above the idle process", table)
    sys.exit(int(table["Ratio"].max() > MAX_OVERESTIMATE))


if __name__ == "__main__":
    main()
