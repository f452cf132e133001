"""Tables of a graph's node types, relations, degrees and classes."""

import numpy as np
import pandas as pd

from heta_core.graph import Graph


def make_node_table(graph: Graph) -> pd.DataFrame:
    """Tabulate the size and degrees of each node type.

    Args:
        graph: The graph to describe.

    Returns:
        A row per node type: `type`, `nodes`, `features`, `mean_degree` and `max_degree`.
    """
    rows = []
    for node_type, nodes in graph.nodes.items():
        degrees = graph.degrees(node_type)
        rows.append((node_type, nodes.count, nodes.num_features, degrees.mean(), degrees.max()))
    return pd.DataFrame(rows, columns=["type", "nodes", "features", "mean_degree", "max_degree"])


def make_relation_table(graph: Graph) -> pd.DataFrame:
    """Tabulate the endpoint types and edge count of each relation.

    Args:
        graph: The graph to describe.

    Returns:
        A row per relation: `relation`, `head`, `tail` and `edges`.
    """
    rows = [(r.name, r.head, r.tail, len(graph.edges[r.name])) for r in graph.schema.relations]
    return pd.DataFrame(rows, columns=["relation", "head", "tail", "edges"])


def make_degree_table(graph: Graph) -> pd.DataFrame:
    """Tabulate the complementary cumulative degree distribution of each node type.

    Args:
        graph: The graph to describe.

    Returns:
        A row per `type` and positive `degree`. `share` is the fraction of the type's nodes that
        have at least that degree.
    """
    tables = []
    for node_type, nodes in graph.nodes.items():
        degrees, counts = np.unique(graph.degrees(node_type), return_counts=True)
        fraction = counts[::-1].cumsum()[::-1] / nodes.count
        tables.append(pd.DataFrame({"type": node_type, "degree": degrees, "share": fraction}))
    table = pd.concat(tables, ignore_index=True)
    return table[table["degree"] > 0]


def make_class_table(graph: Graph) -> pd.DataFrame:
    """Count the nodes of each class in the training, validation and test sets.

    Args:
        graph: The graph to describe.

    Returns:
        The counts, with a row per class and a column per set.
    """
    counts = {
        part: np.bincount(graph.labels[nodes], minlength=len(graph.class_names))
        for part, nodes in graph.split.indices_by_subset.items()
    }
    return pd.DataFrame(counts, index=list(graph.class_names))
