"""F1 scores of the unattacked victim models on the built-in datasets without node features."""

import argparse

import numpy as np
import pandas as pd

import heta_core as heta
from benchmarks.report import print_table
from heta_core.models.registry import VICTIMS, get_model_label


def score_victims(graph_name: str, seed_count: int) -> dict[str, object]:
    """Train and score every victim model on a graph whose node features are removed.

    Args:
        graph_name: A name that `load_graph` accepts.
        seed_count: Number of split and model seeds to average over.

    Returns:
        A table row with each victim's mean test micro-F1, and the gap from best to worst.
    """
    graphs = [
        heta.load_graph(graph_name, split_seed=seed).copy_without_features()
        for seed in range(seed_count)
    ]
    scores = {}
    for victim in VICTIMS:
        by_seed = [
            heta.train(graph, victim, seed=seed).score(graph) for seed, graph in enumerate(graphs)
        ]
        scores[get_model_label(victim)] = 100 * float(
            np.mean([score.micro_f1 for score in by_seed])
        )
    return {"graph": graph_name, **scores, "gap": max(scores.values()) - min(scores.values())}


def main() -> None:
    """Parse the command line, and print one row per graph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["acm", "dblp", "imdb"])
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    rows = [score_victims(name, arguments.seeds) for name in arguments.graphs]
    print_table(f"Test micro-F1 without features, {arguments.seeds} seeds", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
