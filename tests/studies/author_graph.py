"""A synthetic graph in which a paper's label is its author's class, and parameter-free models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import heta_core as heta
from heta_core.graph import EdgeSet, Graph, NodeSet, Relation, Schema, Split

RANDOM_TEST_LABELS = Path(__file__).parents[1] / "data" / "cases" / "random-test-labels"
"""A graph in HGB's layout with learnable training labels and shuffled test labels."""
PAPER_COUNT = 120
AUTHOR_COUNT = 30
CLASS_COUNT = 3
WORDS_PER_CLASS = 10
MAX_WORDS = 4


def build_author_graph():
    """Build a graph whose authors have 2 to `MAX_WORDS` binary features in their class's block."""
    features = np.zeros((AUTHOR_COUNT, CLASS_COUNT, WORDS_PER_CLASS))
    for author in range(AUTHOR_COUNT):
        index = author // CLASS_COUNT
        words = (index + np.arange(2 + index % (MAX_WORDS - 1))) % WORDS_PER_CLASS
        features[author, author % CLASS_COUNT, words] = 1
    papers = np.arange(PAPER_COUNT)
    nodes = {
        "paper": NodeSet(PAPER_COUNT, np.ones((PAPER_COUNT, 1))),
        "author": NodeSet(AUTHOR_COUNT, features.reshape(AUTHOR_COUNT, -1)),
    }
    schema = Schema(tuple(nodes), (Relation("writes", "author", "paper"),), "paper")
    edges = {"writes": EdgeSet.from_endpoints(papers % AUTHOR_COUNT, papers)}
    split = Split(*np.split(papers, [30, 45]))
    labels = papers % CLASS_COUNT
    return Graph(
        "authors", schema, nodes, edges, labels, ("a", "b", "c"), split
    ).validate_consistency()


class AuthorWordCounter(torch.nn.Module):
    """A model whose logits are the word counts per class of a paper's unmasked authors."""

    def __init__(self, is_masked):
        super().__init__()
        self.is_masked = is_masked

    def forward(self, x_dict, edge_index_dict):
        authors, papers = edge_index_dict["author", "writes", "paper"]
        x = x_dict["author"]
        word_counts = x.view(len(x), CLASS_COUNT, -1).sum(2) * ~self.is_masked(x)[:, None]
        logits = word_counts.new_zeros(len(x_dict["paper"]), CLASS_COUNT)
        return logits.index_add(0, papers, word_counts[authors])


class EdgeIgnoringModel(torch.nn.Module):
    """A model that ignores the edges and returns each paper's features as its logits."""

    def forward(self, x_dict, edge_index_dict):
        return x_dict["paper"]


def replace_paper_features(graph, classes):
    """Return a copy of `graph` on which `EdgeIgnoringModel` predicts `classes`."""
    papers = NodeSet(PAPER_COUNT, np.eye(CLASS_COUNT)[classes])
    return replace(graph, nodes={**graph.nodes, "paper": papers})


def has_dense_features(x):
    return (x != 0).sum(1) > MAX_WORDS


def is_injected(x):
    return torch.arange(len(x)) >= AUTHOR_COUNT


def register_victim(graph, is_masked, name="mine"):
    return heta.victim(graph, AuthorWordCounter(is_masked), graph.to_pyg(), name)
