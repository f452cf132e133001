"""A graph whose target features predict the class imperfectly, so that a gate splits its nodes."""

from dataclasses import replace

import numpy as np

from heta_core.graph import NodeSet, Split
from tests.graphs import make_toy_graph


def replace_target_features(graph, features):
    nodes = NodeSet(features.shape[0], features)
    return replace(graph, nodes={**graph.nodes, graph.schema.target: nodes})


def add_noisy_class_features(graph, seed=0):
    """Replace the target type's features by a one-hot class plus Gaussian noise, in 12 columns."""
    noise = np.random.default_rng(seed).normal(0, 0.4, (len(graph.labels), 12))
    return replace_target_features(graph, np.eye(12)[graph.labels] + noise)


def make_gate_graph():
    """Build the toy graph with 12 training, 6 validation and 12 test nodes."""
    graph = replace(make_toy_graph(), split=Split(*np.split(np.arange(30), [12, 18])))
    return add_noisy_class_features(graph)
