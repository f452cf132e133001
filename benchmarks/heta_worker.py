"""Worker of `benchmarks.heta_speed`, which runs under any release through the public API.

It reads "GRAPH SEED" lines, and answers each with the seconds and the mean micro-F1 drop as JSON.
"""

import json
import sys
import time
from functools import cache

import heta_core as heta

VICTIMS = ("han", "hgt", "simplehgn", "rgcn")
WARMUP_SEED = 10**6


@cache
def load_graph_and_victims(name: str) -> tuple[heta.Graph, list[heta.TrainedModel]]:
    """Load a graph, train its victims and the surrogate, and run one untimed attack.

    Args:
        name: The dataset's name.

    Returns:
        The graph and the trained victims.
    """
    graph = heta.load_graph(name)
    victims = [heta.train(graph, victim) for victim in VICTIMS]
    heta.evaluate(heta.attack(graph, "heta", seed=WARMUP_SEED), victims)
    return graph, victims


if __name__ == "__main__":
    for line in sys.stdin:
        graph_name, seed = line.split()
        clean_graph, models = load_graph_and_victims(graph_name)
        start = time.perf_counter()
        table = heta.evaluate(heta.attack(clean_graph, "heta", seed=int(seed)), models)
        seconds = time.perf_counter() - start
        drop = 100 * (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()
        print(json.dumps({"seconds": seconds, "drop": drop}), flush=True)
