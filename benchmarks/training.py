"""Time of each built-in GNN and its standard PyG version: training step, inference and training.

Run `python -m benchmarks.training [GRAPH ...]` on an otherwise idle machine.
"""

import statistics
import sys
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

import heta_core as heta
from benchmarks.pyg_baselines import PYG_BASELINES
from benchmarks.report import print_table
from benchmarks.timing import measure_median_seconds, read_synchronized_clock
from heta_core.graph import Graph
from heta_core.models.layers import Dropout, make_torch_generator, skip_dropout
from heta_core.models.registry import MODELS
from heta_core.models.trained_model import compute_test_scores
from heta_core.models.training import Trainer, iter_training_epochs
from heta_core.ops.device import describe_device, resolve_device
from heta_core.ops.tensors import GraphTensors

GRAPHS = ("acm", "dblp")
NUM_TIMING_REPEATS = 3
# A baseline whose validation F1 is this far below the built-in model's is retrained at a lower
# learning rate. Only its last run is reported.
MAX_BASELINE_F1_GAP = 0.1
LR_DIVISORS = (1, 5, 25)


class BaselineNetworkAdapter(nn.Module):
    """Adapter that runs a PyG baseline in `iter_training_epochs`, with built-in hyperparameters."""

    def __init__(self, name: str, graph: Graph, device: torch.device) -> None:
        super().__init__()
        self.training_config = MODELS[name].load_implementation().training_config
        data = graph.to_pyg().to(device)
        self.model = PYG_BASELINES[name](graph, self.training_config.dropout)
        empty = {name: torch.empty(nodes.count, 0) for name, nodes in graph.nodes.items()}
        self.inputs = empty | data.x_dict, data.edge_index_dict

    def forward(self, tensors: GraphTensors, dropout: Dropout = skip_dropout) -> Tensor:
        """Compute the baseline's logits on the graph that it was built for.

        Args:
            tensors: Used only to select the output nodes.
            dropout: `skip_dropout` selects evaluation mode; any other value selects training mode.

        Returns:
            Logits of shape [num_output_nodes, num_classes].
        """
        logits = self.model.train(dropout is not skip_dropout)(*self.inputs)
        output_nodes = tensors.topology.output_nodes
        return logits if output_nodes is None else logits[output_nodes]


@dataclass(frozen=True)
class TrainingMeasurement:
    """The timings and scores of one training run.

    Attributes:
        curve: Elapsed seconds and the best validation macro-F1 so far, after each epoch.
        test_f1: Test micro-F1 of the best checkpoint.
        step_seconds: Median time of one training step.
        inference_seconds: Median time of one forward pass.
    """

    curve: list[tuple[float, float]]
    test_f1: float
    step_seconds: float
    inference_seconds: float

    def get_seconds_to_reach_f1(self, score: float) -> float:
        """Return the training time until the validation macro-F1 first reached `score`.

        Args:
            score: A macro-F1 no higher than the best in `curve`.

        Returns:
            The elapsed seconds.
        """
        return next(seconds for seconds, best in self.curve if best >= score)


def measure_training(network: Any, graph: Graph, device: torch.device) -> TrainingMeasurement:
    """Train a network with early stopping, then time its inference and its training step.

    Args:
        network: The untrained network. It is modified in place.
        graph: The graph.
        device: The device to compute on.

    Returns:
        The learning curve, the test score and the timings.
    """
    start = read_synchronized_clock()
    dropout_generator = make_torch_generator("dropout", 0, device)
    curve = []
    tensors = GraphTensors.from_graph(graph, device)
    for best in iter_training_epochs(
        network.to(device), graph.copy_without_test_labels(), [tensors], dropout_generator
    ):
        curve.append((read_synchronized_clock() - start, best.val_macro_f1))
    network.load_state_dict(best.state_dict)
    with torch.no_grad():
        score = compute_test_scores(graph, network(tensors).cpu().numpy()).micro_f1
        inference = measure_median_seconds(lambda: network(tensors), NUM_TIMING_REPEATS, 0)
    step = measure_median_seconds(
        Trainer(network, graph, [tensors], dropout_generator).run_training_step,
        NUM_TIMING_REPEATS,
        1,
    )
    return TrainingMeasurement(curve, score, step, inference)


def compare_with_baseline(model_name: str, graph: Graph, device: torch.device) -> dict[str, object]:
    """Train a built-in model and its PyG baseline, and compare their times and test F1.

    Args:
        model_name: Name of a built-in model.
        graph: The graph.
        device: The device to compute on.

    Returns:
        A table row with both training times and test scores, and the baseline's time ratios.
    """
    builtin = measure_training(
        MODELS[model_name].load_implementation()(graph, make_torch_generator(model_name, 0)),
        graph,
        device,
    )
    for lr_divisor in LR_DIVISORS:
        torch.manual_seed(0)
        network = BaselineNetworkAdapter(model_name, graph, device)
        network.training_config = replace(
            network.training_config,
            learning_rate=network.training_config.learning_rate / lr_divisor,
        )
        baseline = measure_training(network, graph, device)
        if baseline.curve[-1][1] > builtin.curve[-1][1] - MAX_BASELINE_F1_GAP:
            break
    common_f1 = min(baseline.curve[-1][1], builtin.curve[-1][1])
    lr_note = f" (stock at 1/{lr_divisor} the rate)" if lr_divisor > 1 else ""
    return {
        "graph": graph.name,
        "model": MODELS[model_name].label + lr_note,
        "stock (s)": baseline.curve[-1][0],
        "ours (s)": builtin.curve[-1][0],
        "whole run": baseline.curve[-1][0] / builtin.curve[-1][0],
        "to equal F1": baseline.get_seconds_to_reach_f1(common_f1)
        / builtin.get_seconds_to_reach_f1(common_f1),
        "step": baseline.step_seconds / builtin.step_seconds,
        "inference": baseline.inference_seconds / builtin.inference_seconds,
        "test F1, stock": 100 * baseline.test_f1,
        "test F1, ours": 100 * builtin.test_f1,
    }


def main(graph_names: list[str]) -> None:
    """Print the comparison for each graph and model, and a summary of the ratios.

    Args:
        graph_names: Names of the graphs to measure. Empty selects `GRAPHS`.
    """
    device = resolve_device()
    graphs = map(heta.load_graph, graph_names or GRAPHS)
    table = pd.DataFrame(
        [compare_with_baseline(name, graph, device) for graph in graphs for name in PYG_BASELINES]
    )
    print_table(f"Stock PyG's time over ours, on {describe_device(device)}", table)
    ratios = table[["whole run", "to equal F1", "step", "inference"]]
    summary = {"geometric mean": ratios.apply(statistics.geometric_mean), "lowest": ratios.min()}
    print_table("Over all rows", pd.DataFrame(summary).reset_index(names="ratio"))


if __name__ == "__main__":
    main(sys.argv[1:])
