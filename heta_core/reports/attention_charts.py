"""Charts and tables that compare two models' edge attention, min(∂loss/∂w, 0) · w per edge."""

from collections.abc import Sequence

import numpy as np

from heta_core.explain.model_attention import ModelEdgeAttention
from heta_core.graph import Graph
from heta_core.graph.identifiers import format_edge_name
from heta_core.plotting import palette
from heta_core.plotting.figure_specs import Heatmap, Scatter, Series
from heta_core.plotting.tables import Column, Table
from heta_core.presentation.labels import format_model_label

MAX_SHARED_EDGES = 10
MAX_SCATTER_EDGES = 1500


def format_edge_names(graph: Graph, relation_name: str, edge_ids: np.ndarray) -> list[str]:
    """Format the display names of some edges of one relation.

    Args:
        graph: The graph that contains the edges.
        relation_name: The edges' relation.
        edge_ids: Indices into the relation's edge list, shape [n].

    Returns:
        One name per index.
    """
    relation = graph.schema.get_relation(relation_name)
    return [
        format_edge_name(graph, (relation_name, (relation.head, head), (relation.tail, tail)))
        for head, tail in graph.edges[relation_name].pairs[:, edge_ids].T.tolist()
    ]


def find_top_shared_edges(first: np.ndarray, second: np.ndarray, max_edges: int) -> np.ndarray:
    """Find the edges that contribute most to the cosine similarity of `first` and `second`.

    Both hold edge attention: min(∂loss/∂w, 0) · w for each edge weight w.

    Args:
        first: One model's attention on a relation, shape [num_edges].
        second: Another model's attention, shape [num_edges].
        max_edges: Maximum number of edges to return.

    Returns:
        Indices of edges with a positive contribution, in descending order of contribution.
    """
    contributions = first * second
    top_indices = np.argsort(-contributions, kind="stable")[:max_edges]
    return top_indices[contributions[top_indices] > 0]


def find_most_similar_cell(heatmaps: Sequence[Heatmap]) -> tuple[int, ...]:
    """Find the off-diagonal cell with the highest cosine similarity.

    Args:
        heatmaps: Square similarity heatmaps of equal size.

    Returns:
        The heatmap index, row index and column index.
    """
    values = np.nan_to_num([heatmap.values for heatmap in heatmaps], nan=-1)
    values -= 3 * np.eye(values.shape[1])
    return tuple(map(int, np.unravel_index(values.argmax(), values.shape)))


def make_attention_scatter_plot(
    graph: Graph,
    relation: str,
    first_attention: ModelEdgeAttention,
    second_attention: ModelEdgeAttention,
) -> Scatter:
    """Plot two models' edge attention, min(∂loss/∂w, 0) · w, against each other for one relation.

    Shows up to `MAX_SCATTER_EDGES` edges with the most negative L2-normalized attention in either
    model, and highlights up to `MAX_SHARED_EDGES` edges that are important to both.

    Args:
        graph: The clean graph.
        relation: Name of the relation.
        first_attention: Attention of the model on the x axis.
        second_attention: Attention of the model on the y axis.

    Returns:
        The scatter plot, with one point per edge.
    """
    attention = np.stack(
        [first_attention.by_relation[relation], second_attention.by_relation[relation]]
    )
    norms = np.linalg.norm(attention, axis=1, keepdims=True)
    min_attention = (attention / np.where(norms > 0, norms, 1)).min(0)
    shared_ids = find_top_shared_edges(attention[0], attention[1], MAX_SHARED_EDGES)
    top_ids = np.argsort(min_attention)[:MAX_SCATTER_EDGES]
    other_ids = np.setdiff1d(top_ids[min_attention[top_ids] < 0], shared_ids)
    series = [
        Series(
            "Other edges",
            attention[0, other_ids].tolist(),
            attention[1, other_ids].tolist(),
            palette.NEUTRAL,
        ),
        Series(
            "Top shared edges",
            attention[0, shared_ids].tolist(),
            attention[1, shared_ids].tolist(),
            palette.ATTACK,
            marker_index=1,
        ),
    ]
    names = [format_edge_names(graph, relation, edge_ids) for edge_ids in (other_ids, shared_ids)]
    x_title = f"{format_model_label(first_attention.model)}'s attention"
    y_title = f"{format_model_label(second_attention.model)}'s attention"
    return Scatter(series, names, x_title, y_title)


def make_shared_edge_table(
    graph: Graph,
    relation: str,
    first_attention: ModelEdgeAttention,
    second_attention: ModelEdgeAttention,
) -> Table:
    """Tabulate the edges of one relation that contribute most to two models' attention similarity.

    Edge attention is min(∂loss/∂w, 0) · w for each edge weight w.

    Args:
        graph: The clean graph.
        relation: Name of the relation.
        first_attention: Attention of the first model.
        second_attention: Attention of the second model.

    Returns:
        Up to `MAX_SHARED_EDGES` rows, with the edge's name and each model's attention.
    """
    edge_ids = find_top_shared_edges(
        first_attention.by_relation[relation],
        second_attention.by_relation[relation],
        MAX_SHARED_EDGES,
    )
    columns = [
        Column(
            format_model_label(attention.model),
            attention.by_relation[relation][edge_ids].tolist(),
            "{:.3g}".format,
        )
        for attention in dict.fromkeys([first_attention, second_attention])
    ]
    return Table("", [Column("Edge", format_edge_names(graph, relation, edge_ids)), *columns])
