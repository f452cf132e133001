"""F1 drops of stock PyG models under white-box edge flips, and under the best transferred flips.

Run `python -m benchmarks.white_box [GRAPH ...]`. All attacks have their default settings, with a
flip rate of 5% and the true test labels.
"""

import argparse
import time
from typing import Any

import pandas as pd
from torch import Tensor, nn
from torch_geometric.nn import GATConv, HeteroConv, SAGEConv

import heta_core as heta
from benchmarks.pyg_baselines import BaselineHGT, EdgeIndexDict, FeatureDict, PygBaseline
from benchmarks.report import print_table
from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.plotting.tables import format_mean_and_std
from heta_core.store.scope import enter_call_scope

DROPOUT = 0.5
NUM_HEADS = 4
TRANSFER_METHODS = ("fgsm", "relaxed-flip", "ensemble-flip")


class BaselineSAGE(PygBaseline):
    """GraphSAGE built from one `SAGEConv` per edge type."""

    def make_layer(self) -> nn.Module:
        """Create the layer of one edge type."""
        return SAGEConv(HIDDEN_CHANNELS, HIDDEN_CHANNELS)

    def build_layers(self) -> None:
        self.convs = nn.ModuleList(
            HeteroConv({edge_type: self.make_layer() for edge_type in self.edge_types})
            for _ in range(self.graph.schema.num_layers)
        )
        self.classifier = nn.Linear(HIDDEN_CHANNELS, self.num_classes)

    def forward(self, x_dict: FeatureDict, edge_index_dict: EdgeIndexDict) -> Tensor:
        embeddings = self.project_inputs(x_dict)
        for conv in self.convs:
            embeddings = conv(
                {name: self.drop(h) for name, h in embeddings.items()}, edge_index_dict
            )
            embeddings = {name: h.relu() for name, h in embeddings.items()}
        return self.classifier(embeddings[self.target])


class BaselineGAT(BaselineSAGE):
    """GAT built from one `GATConv` per edge type, with a residual connection."""

    def make_layer(self) -> nn.Module:
        channels = HIDDEN_CHANNELS // NUM_HEADS
        return GATConv(HIDDEN_CHANNELS, channels, NUM_HEADS, add_self_loops=False, residual=True)


MODEL_CLASSES = {"SAGE": BaselineSAGE, "GAT": BaselineGAT, "HGT": BaselineHGT}


def measure_drops(graph: Graph, label: str, seed: int, methods: list[str]) -> dict[str, float]:
    """Train one stock model, and score it under each attack.

    Args:
        graph: The clean graph.
        label: A key of `MODEL_CLASSES`.
        seed: The seed of the model and of the attacks.
        methods: The attacks to run with the model itself as their source.

    Returns:
        The clean micro-F1, and each attack's drop, as fractions.
    """
    name = f"stock-{label.lower()}"
    heta.register_model(name, lambda data: MODEL_CLASSES[label](graph, DROPOUT))
    attacks: dict[str, dict[str, Any]] = {
        f"transferred {method}": {"method": method} for method in TRANSFER_METHODS
    } | {
        f"white-box {method}": {"method": method, "source": name, "source_seed": seed}
        for method in methods
    }
    # Within one scope the model is trained once.
    with enter_call_scope():
        model = heta.train(graph, name, seed=seed)
        row = {"clean": model.score(graph).micro_f1}
        for column, settings in attacks.items():
            start_time = time.process_time()
            run = heta.attack(graph, seed=seed, **settings)
            row[column] = row["clean"] - model.score(run.attacked).micro_f1
            duration = time.process_time() - start_time
            print(
                f"{label}, seed {seed}, {column}: {row[column]:.1%}, {duration:.0f} s", flush=True
            )
    return row


def main() -> None:
    """Parse the command line, and print one table per graph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["acm-small", "imdb"])
    parser.add_argument("--methods", nargs="+", default=["fgsm"], help="the white-box attacks")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.graphs:
        graph = heta.load_graph(name)
        rows = []
        for label in MODEL_CLASSES:
            table = pd.DataFrame(
                measure_drops(graph, label, seed, arguments.methods)
                for seed in range(arguments.seeds)
            )
            cells = {
                column: format_mean_and_std(values.mean(), values.std())
                for column, values in table.items()
            }
            rows.append({"model": label, **cells})
        title = f"{graph.title}: micro-F1 and its drop (points), over {arguments.seeds} seeds"
        print_table(title, pd.DataFrame(rows))


if __name__ == "__main__":
    main()
