"""Builders of small heterogeneous graphs and untrained models for tests."""

from dataclasses import replace

import numpy as np
import torch

from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema, Split
from heta_core.models.model_training import build_network
from heta_core.ops.tensors import GraphTensors

MARKUP = r"=$d$ \bad <img src=trap> ![b](trap) **c** </script> :red[e] a,b"
CPU = torch.device("cpu")


def _build_random_graph(rng, nodes, relations, density):
    """Build a graph with random edges, whose target type is the first key of `nodes`."""
    edges = {
        relation.name: EdgeSet.from_endpoints(
            *np.nonzero(
                rng.random((nodes[relation.head].count, nodes[relation.tail].count)) < density
            )
        )
        for relation in relations
    }
    target = next(iter(nodes))
    count = nodes[target].count
    split = Split(*np.split(np.arange(count), [count // 3, count // 2]))
    schema = Schema(tuple(nodes), tuple(relations), target)
    return Graph(
        "toy", schema, nodes, edges, np.arange(count) % 3, ("a", "b", "c"), split
    ).validate_consistency()


def make_toy_graph(seed=0, density=0.15):
    """Build a small graph with binary, integer, real-valued and missing features.

    It has a relation within one node type, and two relations between the same pair of types.
    """
    rng = np.random.default_rng(seed)
    nodes = {
        "paper": NodeSet(30, rng.random((30, 12)) < 0.3),
        "author": NodeSet(14, rng.normal(size=(14, 5))),
        "venue": NodeSet(4),
        "school": NodeSet(5, rng.integers(1, 4, size=(5, 3))),
    }
    relations = [
        Relation("cites", "paper", "paper"),
        Relation("writes", "author", "paper"),
        Relation("reviews", "author", "paper"),
        Relation("appears", "paper", "venue"),
        Relation("attends", "author", "school"),
    ]
    return _build_random_graph(rng, nodes, relations, density)


def make_random_schema_graph(seed):
    """Build a graph that may have unreachable or featureless node types, and empty relations."""
    rng = np.random.default_rng(seed)
    nodes = {}
    for index in range(rng.integers(1, 5)):
        count = int(rng.integers(1 if index else 12, 25))
        num_features = rng.integers(1, 7)
        feature_options = [
            None,
            rng.random((count, num_features)) < 0.4,
            rng.normal(2, 3, (count, num_features)),
        ]
        feature_options.append(rng.integers(-2, 5, (count, num_features)))
        nodes[f"type.{index}"] = NodeSet(count, feature_options[rng.integers(4)])
    names = list(nodes)
    relations = [
        Relation(
            f"r.{index}", str(rng.choice(names)) if index else names[0], str(rng.choice(names))
        )
        for index in range(rng.integers(1, 5))
    ]
    return _build_random_graph(rng, nodes, relations, rng.choice([0, 0.02, 0.2, 0.8]))


def add_markup_to_names(graph):
    """Prefix every name in `graph` with HTML, Markdown, LaTeX and spreadsheet syntax."""
    types = {name: f"{MARKUP} {name}" for name in graph.nodes}
    nodes = {
        types[name]: replace(
            node_set,
            names=tuple(f"{MARKUP} {name}{index}" for index in range(node_set.count)),
            feature_names=tuple(f"{MARKUP} f{index}" for index in range(node_set.num_features)),
        )
        for name, node_set in graph.nodes.items()
    }
    relations = [
        Relation(f"{MARKUP} {relation.name}", types[relation.head], types[relation.tail])
        for relation in graph.schema.relations
    ]
    return replace(
        graph,
        name=MARKUP,
        schema=Schema(tuple(nodes), tuple(relations), types[graph.schema.target]),
        nodes=nodes,
        edges={f"{MARKUP} {name}": edges for name, edges in graph.edges.items()},
        class_names=tuple(f"{MARKUP} {name}" for name in graph.class_names),
    )


def make_cpu_tensors(graph):
    return GraphTensors.from_graph(graph, CPU)


def make_untrained_network(name, graph):
    """Build a float64 model with noise added to each parameter, so that none is exactly 0 or 1."""
    generator = torch.Generator().manual_seed(1)
    network = build_network(graph, name, generator).double().requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn(parameter.shape, generator=generator)
    return network


def apply_edge_masks(graph, masks):
    """Return the graph with only the masked edges, and the equivalent binary edge weights."""
    edges = {name: EdgeSet(graph.edges[name].keys[mask]) for name, mask in masks.items()}
    edge_weights = {name: torch.tensor(mask).double() for name, mask in masks.items()}
    return replace(graph, edges=edges), edge_weights
