"""The score of the graph-free MLP, which no edit changes, as the reference for every defence."""

import pandas as pd

from heta_core.evaluation.evaluate import METRICS
from heta_core.graph import Graph
from heta_core.models.model_training import train
from heta_core.models.registry import get_built_in_name
from heta_core.ops.device import DeviceChoice
from heta_core.plotting.figure_specs import ReferenceLine
from heta_core.presentation.captions import get_table_mode
from heta_core.progress import Progress


def compute_graph_free_columns(
    graph: Graph, seed: int, device: DeviceChoice, progress: Progress
) -> dict[str, float]:
    """Train the model `mlp`, and score it on the test nodes.

    Args:
        graph: The clean graph.
        seed: The victims' training seed.
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.

    Returns:
        The values of the result columns `graph_free_micro_f1` and `graph_free_macro_f1`.
    """
    scores = train(
        graph, get_built_in_name("mlp"), seed=seed, device=device, progress=progress
    ).score(graph)
    return {f"graph_free_{metric}": getattr(scores, metric) for metric in METRICS}


def make_graph_free_line(table: pd.DataFrame, metric: str) -> ReferenceLine:
    """Build the reference line at the MLP's mean score over the seeds.

    Args:
        table: Rows with `repeat` and the columns of `compute_graph_free_columns`.
        metric: "micro_f1" or "macro_f1".

    Returns:
        The line, in percent.
    """
    score = table.groupby("repeat")[f"graph_free_{metric}"].first().mean()
    return ReferenceLine("Graph-free MLP", 100 * float(score))


def describe_graph_free_score(table: pd.DataFrame, metric: str) -> str:
    """State the MLP's mean score, for a table's caption.

    Args:
        table, metric: As for `make_graph_free_line`.

    Returns:
        One sentence.
    """
    score = make_graph_free_line(table, metric).value
    is_poisoned = get_table_mode(table) == "poisoning"
    condition = "on the clean graph" if is_poisoned else "with or without an attack"
    return f"An MLP that ignores the graph scores {score:.1f}, {condition}."
