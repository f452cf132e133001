"""Sample tables that show the simplest input layout, generated from the demo graph."""

from functools import cache

import pandas as pd

from heta_core.data.demo import generate_demo
from heta_core.graph import Graph

SAMPLE_NAME = "sample"


def _build_node_table(graph: Graph, node_type: str) -> pd.DataFrame:
    nodes = graph.nodes[node_type]
    ids = [f"{node_type}{index}" for index in range(nodes.count)]
    table = pd.DataFrame({"id": ids, "name": nodes.names})
    if node_type == graph.schema.target:
        table["label"] = [graph.class_names[label] for label in graph.labels]
    if nodes.features is not None:
        table["keywords"] = [
            "|".join(nodes.feature_names[index] for index in row)
            for row in nodes.features.tolil().rows
        ]
    return table


@cache
def generate_sample_files() -> dict[str, bytes]:
    """Generate a CSV file for each node type and relation of the synthetic demo graph.

    Returns:
        The content of each file, by its name. The files load without any read setting.
    """
    graph = generate_demo()
    tables = {node_type: _build_node_table(graph, node_type) for node_type in graph.nodes}
    for relation in graph.schema.relations:
        sources, targets = graph.edges[relation.name].pairs
        tables[relation.name] = pd.DataFrame(
            {
                "source": tables[relation.head]["id"].array[sources],
                "target": tables[relation.tail]["id"].array[targets],
            }
        )
    return {f"{name}.csv": table.to_csv(index=False).encode() for name, table in tables.items()}
