"""Clean test micro-F1 of any models, as the mean and standard deviation over seeds."""

import argparse

import numpy as np
import pandas as pd

import heta_core as heta
from benchmarks.report import print_table
from heta_core.models.registry import get_model_label


def score_model(graph: heta.Graph, name: str, seed_count: int) -> str:
    """Train a model with several seeds, and score it on the test nodes.

    Args:
        graph: The clean graph.
        name: The model's name, with any settings and defences.
        seed_count: The number of seeds.

    Returns:
        The mean and the standard deviation of its micro-F1, in percent.
    """
    scores = [
        100 * heta.train(graph, name, seed=seed).score(graph).micro_f1 for seed in range(seed_count)
    ]
    return f"{np.mean(scores):.2f} ± {np.std(scores, ddof=int(seed_count > 1)):.2f}"


def main() -> None:
    """Parse the command line, and print one row per model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["acm", "dblp"])
    parser.add_argument("--models", default="sehgnn,mlp,rgcn,rgcn:protocol=inductive")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    graphs = {name: heta.load_graph(name) for name in arguments.graphs}
    rows = [
        {"model": get_model_label(name)}
        | {key: score_model(graph, name, arguments.seeds) for key, graph in graphs.items()}
        for name in map(heta.configure_model, arguments.models.split(","))
    ]
    print_table(f"Test micro-F1, {arguments.seeds} seeds", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
