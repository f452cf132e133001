"""Growth of time and memory with graph size, and a HeTa attack on a million nodes.

Run `python -m benchmarks.scaling [SHAPE ...]` on an otherwise idle machine with 16 GB. Each
measurement runs in its own process. Memory is the peak increase after the imports, including the
graph, or the peak GPU allocation if a GPU is used.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

import heta_core as heta
from benchmarks.report import print_table
from benchmarks.timing import (
    get_peak_rss_gigabytes,
    measure_median_seconds,
    read_synchronized_clock,
    run_in_subprocess,
    time_call,
)
from heta_core.attacks.injection.heta.loop import HetaRunner
from heta_core.attacks.injection.heta.settings import InjectionStep
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.structure.edge_gradient.loop import optimize_edge_flips
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.data.writers import WRITERS
from heta_core.graph import Graph
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.models.registry import MODELS
from heta_core.models.trained_model import ModelSpec, compute_test_scores
from heta_core.models.training import Trainer
from heta_core.ops.device import resolve_device
from heta_core.ops.tensors import GraphTensors
from tests.synthetic_graphs import GRAPH_CONFIGS, generate_synthetic_graph

SCALE_PAIRS = ((1, 10), (4, 40))
MILLION_NODE_SCALE = 40
# HAN is excluded: its metapath graphs grow quadratically, and are rejected at these sizes.
SCALABLE_MODELS = ("rgcn", "simplehgn", "hgt", "gtn")
NUM_TIMED_ROUNDS = 3


def build_untrained_model(model_name: str, graph: Graph) -> heta.TrainedModel:
    """Build a model with initial weights, since timings do not depend on their values.

    Args:
        model_name: Name of a built-in model.
        graph: The graph.

    Returns:
        The model, wrapped as a `TrainedModel`.
    """
    network = (
        MODELS[model_name].load_implementation()(graph, torch.Generator()).to(resolve_device())
    )
    return heta.TrainedModel(ModelSpec(model=model_name), network, graph, resolve_device(), 0, 0.0)


def choose_repeat_count(graph: Graph) -> int:
    """Choose the number of timed repeats, which decreases with the graph's edge count.

    Args:
        graph: The graph.

    Returns:
        A count from 2 to 15.
    """
    return max(2, min(15, 5_000_000 // graph.num_edges))


def time_training_step(model_name: str, graph: Graph) -> float:
    """Time one training step of a model.

    Args:
        model_name: Name of a built-in model.
        graph: The graph.

    Returns:
        The median seconds.
    """
    tensors = GraphTensors.from_graph(graph, resolve_device())
    dropout_generator = torch.Generator(resolve_device())
    trainer = Trainer(
        build_untrained_model(model_name, graph).network, graph, [tensors], dropout_generator
    )
    return measure_median_seconds(trainer.run_training_step, choose_repeat_count(graph), 1)


@torch.no_grad()
def time_evaluation(model_name: str, graph: Graph) -> float:
    """Time tensor construction, a forward pass and test scoring of a model.

    Args:
        model_name: Name of a built-in model.
        graph: The graph.

    Returns:
        The median seconds.
    """
    network = build_untrained_model(model_name, graph).network

    def evaluate_model() -> None:
        compute_test_scores(
            graph, network(GraphTensors.from_graph(graph, resolve_device())).cpu().numpy()
        )

    return measure_median_seconds(evaluate_model, choose_repeat_count(graph), 1)


def time_heta_step(graph: Graph) -> float:
    """Time one injection step of HeTa.

    Args:
        graph: The graph.

    Returns:
        The median seconds.
    """
    spec = Heta()
    model = build_untrained_model("surrogate", graph)
    model.network.requires_grad_(False)
    num_nodes = spec.compute_nodes_per_step(spec.threat(graph))[0]
    injection_step = InjectionStep(1, graph.schema.directed_relations[1], num_nodes)
    attacker = HetaRunner(spec, graph, model, [injection_step])
    clean_state = attacker.state

    def inject_into_clean_graph() -> None:
        attacker.state = clean_state
        attacker.inject_nodes(injection_step)

    return measure_median_seconds(
        inject_into_clean_graph, max(1, choose_repeat_count(graph) // 4), 1
    )


def time_fgsm_round(graph: Graph) -> float:
    """Time `NUM_TIMED_ROUNDS` rounds of FGSM on an RGCN source model, then cancel the attack.

    Args:
        graph: The graph.

    Returns:
        The median seconds per round.
    """
    network = build_untrained_model("rgcn", graph).network.requires_grad_(False)
    start_times = []

    def record_round_start(fraction: float, text: str) -> None:
        if "round" in text:
            start_times.append(read_synchronized_clock())
        if len(start_times) > NUM_TIMED_ROUNDS:
            raise heta.Cancelled

    with suppress(heta.Cancelled):
        optimize_edge_flips(Fgsm(), network, graph, resolve_device(), record_round_start)
    return float(np.median(np.diff(start_times)))


def time_gather_baseline(graph: Graph) -> float:
    """Time a gather of embedding rows at random indices, as a baseline for scaling.

    Its work is linear in the node count, so any superlinear growth is due to the memory hierarchy.

    Args:
        graph: The graph.

    Returns:
        The median seconds.
    """
    embeddings = torch.ones(graph.num_nodes, HIDDEN_CHANNELS)
    generator = torch.Generator().manual_seed(0)
    index = torch.randint(graph.num_nodes, (graph.num_nodes, 8), generator=generator)
    embeddings = embeddings.to(resolve_device())
    index = index.to(resolve_device())
    return measure_median_seconds(lambda: functional.embedding_bag(index, embeddings).relu(), 15)


WORKLOADS: dict[str, Callable[[Graph], float]] = {
    "control: summing random rows": time_gather_baseline,
    **{
        f"training step, {MODELS[name].label}": partial(time_training_step, name)
        for name in SCALABLE_MODELS
    },
    "HeTa step": time_heta_step,
    "FGSM round": time_fgsm_round,
    **{
        f"scoring, {MODELS[name].label}": partial(time_evaluation, name)
        for name in SCALABLE_MODELS[::2]
    },
}


def get_peak_gpu_gigabytes() -> float:
    """Return the peak CUDA memory that this process has allocated.

    Returns:
        Gigabytes, or 0 if the device is not a GPU.
    """
    return (
        torch.cuda.max_memory_allocated(resolve_device()) / 1e9
        if resolve_device().type == "cuda"
        else 0
    )


def run_workload(workload: str, shape_name: str, scale: int) -> tuple[float, float]:
    """Generate a synthetic graph and time the operation `workload` on it, in this process.

    Args:
        workload: A key of `WORKLOADS`.
        shape_name: A key of `GRAPH_CONFIGS`.
        scale: The graph's size as a multiple of DBLP's.

    Returns:
        The seconds and the peak gigabytes.
    """
    initial_gigabytes = get_peak_rss_gigabytes()
    seconds = WORKLOADS[workload](generate_synthetic_graph(shape_name, scale))
    return seconds, get_peak_gpu_gigabytes() or get_peak_rss_gigabytes() - initial_gigabytes


def _write_csv_archive(path: Path, shape_name: str, scale: int) -> None:
    """Export a graph without features, which at a million nodes exceed the table size limit."""
    path.write_bytes(
        WRITERS["csv"][1](generate_synthetic_graph(shape_name, scale).copy_without_features())
    )


def _measure_graph_loading(path: Path) -> tuple[float, float]:
    initial_gigabytes = get_peak_rss_gigabytes()
    return time_call(partial(heta.load_graph, path))[
        0
    ], get_peak_rss_gigabytes() - initial_gigabytes


def measure_workload(workload: str, shape_name: str, scale: int) -> tuple[float, float]:
    """Measure a workload's time and peak memory in a new process.

    Args:
        workload: A key of `WORKLOADS`. Any other name measures reading a CSV export.
        shape_name: A key of `GRAPH_CONFIGS`.
        scale: The graph's size as a multiple of DBLP's.

    Returns:
        The seconds and the peak gigabytes.
    """
    if workload in WORKLOADS:
        return run_in_subprocess(run_workload, workload, shape_name, scale)
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(
            _write_csv_archive, path := Path(directory, "tables.zip"), shape_name, scale
        )
        return run_in_subprocess(_measure_graph_loading, path)


def measure_workload_growth(workload: str, shape_name: str) -> dict[str, str]:
    """Measure how a workload's time and memory grow between the scales in `SCALE_PAIRS`.

    Args:
        workload: A workload name, as for `measure_workload`.
        shape_name: A key of `GRAPH_CONFIGS`.

    Returns:
        A table row with the ratios, and the absolute values at the largest scale.
    """
    row = {"shape": shape_name, "work": workload}
    for scale_pair in SCALE_PAIRS:
        small, large = (
            np.array(measure_workload(workload, shape_name, scale)) for scale in scale_pair
        )
        row["{}× → {}×".format(*scale_pair)] = "{:.1f} / {:.1f}".format(*large / small)
    return row | {f"at {scale_pair[1]}×": "{:.3g} s, {:.1f} GB".format(*large)}


def measure_million_node_attack(shape_name: str) -> dict[str, object]:
    """Time HeTa at a 1% injection rate on a million nodes, and HAN's metapath size check.

    Args:
        shape_name: A key of `GRAPH_CONFIGS`.

    Returns:
        A table row of times and peak memory.
    """
    graph = generate_synthetic_graph(shape_name, MILLION_NODE_SCALE)
    with tempfile.TemporaryDirectory() as home:
        os.environ["HETA_HOME"] = home
        training_seconds, _ = time_call(lambda: heta.train(graph, "surrogate"))
        attack_seconds, run = time_call(lambda: heta.attack(graph, "heta", rate=0.01))
    start = read_synchronized_clock()
    han_error = "none"
    try:
        heta.train(graph, "han")
    except heta.HetaError as error:
        han_error = f"after {read_synchronized_clock() - start:.1f} s: {error}"
    return {
        "graph": repr(graph),
        "injected": run.perturbation.num_injected_nodes,
        "surrogate (s)": training_seconds,
        "attack (s)": attack_seconds,
        "peak (GB)": get_peak_rss_gigabytes(),
        "peak on the GPU (GB)": get_peak_gpu_gigabytes(),
        "HAN's refusal": han_error,
    }


def main(shape_names: list[str]) -> None:
    """Print the growth ratios for each shape, and the million-node attack for the first.

    Args:
        shape_names: Keys of `GRAPH_CONFIGS`. Empty selects all.
    """
    shape_names = shape_names or list(GRAPH_CONFIGS)
    rows = [
        measure_workload_growth(workload, shape_name)
        for shape_name, workload in product(shape_names, [*WORKLOADS, "reading CSV"])
    ]
    print_table("Ten times the graph: the ratio of time / of memory", pd.DataFrame(rows))
    print_table(
        "HeTa at 1%", pd.DataFrame([run_in_subprocess(measure_million_node_attack, shape_names[0])])
    )


if __name__ == "__main__":
    main(sys.argv[1:])
