"""Synthetic graphs of several shapes, at any multiple of DBLP's 26,000 nodes and 120,000 edges."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from heta_core.data.splits import sample_default_split
from heta_core.digests import make_rng
from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema

NUM_CLASSES = 4
VOCABULARY_SIZE = 1000
WORDS_PER_NODE = 12
# The probabilities that an edge's tail and a word are forced into their node's class.
EDGE_HOMOPHILY = 0.6
WORD_HOMOPHILY = 0.15


@dataclass(frozen=True)
class SyntheticGraphConfig:
    """Parameters of a synthetic graph at DBLP's size.

    Attributes:
        nodes: Node count by type. The first type is the target type.
        edges: Edge count by (head type, tail type).
        skew: Exponent of the tail sampling distribution. Values above 1 create hubs.
        features: Whether nodes have bag-of-words features.
    """

    nodes: dict[str, int]
    edges: dict[tuple[str, str], int]
    skew: float = 1.0
    features: bool = True


UNIFORM_CONFIG = SyntheticGraphConfig(
    {"author": 4060, "paper": 14_320, "term": 7720, "venue": 20},
    {("author", "paper"): 19_650, ("paper", "term"): 85_800, ("paper", "venue"): 14_320},
)
GENERIC_NODE_TYPES = [f"kind{index}" for index in range(8)]
GRAPH_CONFIGS = {
    "even": UNIFORM_CONFIG,
    "heavy-tailed": replace(UNIFORM_CONFIG, skew=4.0),
    "many-relations": SyntheticGraphConfig(
        dict.fromkeys(GENERIC_NODE_TYPES, 3264),
        {
            (GENERIC_NODE_TYPES[n], GENERIC_NODE_TYPES[(n + gap) % 8]): 5000
            for n in range(8)
            for gap in (0, 1, 3)
        },
    ),
    "no-features": replace(UNIFORM_CONFIG, features=False),
}


def _sample_neighbors(
    rng: np.random.Generator, nodes: np.ndarray, num_items: int, homophily: float, skew: float
) -> np.ndarray:
    """Sample one of `num_items` items per node. The class of a node or item is its index mod 4."""
    classes = (
        np.where(rng.random(len(nodes)) < homophily, nodes, rng.permutation(nodes)) % NUM_CLASSES
    )
    return (rng.random(len(nodes)) ** skew * (num_items // NUM_CLASSES)).astype(
        int
    ) * NUM_CLASSES + classes


def _sample_bag_of_words(rng: np.random.Generator, num_nodes: int) -> sparse.csr_array:
    rows = np.arange(num_nodes).repeat(WORDS_PER_NODE)
    columns = _sample_neighbors(rng, rows, VOCABULARY_SIZE, WORD_HOMOPHILY, 1.0)
    return sparse.csr_array(
        (np.ones(len(rows), bool), (rows, columns)), (num_nodes, VOCABULARY_SIZE)
    )


def generate_synthetic_graph(shape_name: str, scale: float) -> Graph:
    """Generate a synthetic graph deterministically.

    Args:
        shape_name: A key of `GRAPH_CONFIGS`.
        scale: Factor on the node and edge counts. 1 is DBLP's size.

    Returns:
        The validated graph, with the default split.
    """
    config = GRAPH_CONFIGS[shape_name]
    rng = make_rng(shape_name, 0)
    counts = {
        node_type: max(NUM_CLASSES, round(count * scale))
        for node_type, count in config.nodes.items()
    }
    nodes = {
        node_type: NodeSet(count, _sample_bag_of_words(rng, count) if config.features else None)
        for node_type, count in counts.items()
    }
    relations = []
    edges = {}
    for (head, tail), count in config.edges.items():
        heads = rng.integers(counts[head], size=round(count * scale))
        tails = _sample_neighbors(rng, heads, counts[tail], EDGE_HOMOPHILY, config.skew)
        keep_mask = (heads < tails) | (head != tail)
        relations.append(Relation(f"{head}-{tail}", head, tail))
        edges[relations[-1].name] = EdgeSet.from_endpoints(heads[keep_mask], tails[keep_mask])
    schema = Schema(tuple(nodes), tuple(relations), next(iter(nodes)))
    labels = np.arange(counts[schema.target]) % NUM_CLASSES
    class_names = tuple("ABCD")
    split = sample_default_split(labels, 0)
    return Graph(
        f"{shape_name}-{scale:g}x", schema, nodes, edges, labels, class_names, split, True
    ).validate_consistency()
