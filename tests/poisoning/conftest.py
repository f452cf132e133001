"""Graphs and attacks that the tests of the poisoning mode share."""

import numpy as np
import pytest

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import Run
from heta_core.graph import AddEdges, InjectNodes, Perturbation, RemoveEdges
from tests.studies.author_graph import AUTHOR_COUNT, build_author_graph


class MislabelTrainingNodes(heta.FlipAttack):
    """Give each training and validation paper the author after its own, who has the next class.

    On the author graph no test paper's author changes, so only retraining can lower the score.
    """

    method = "mislabel"
    default_mode = "poisoning"
    victims = ("rgcn:num_layers=1",)
    rate: float = 0.5

    def propose(self, graph, device, progress):
        papers = graph.split.train_val_indices
        removals = RemoveEdges(1, "writes", [papers % AUTHOR_COUNT, papers])
        additions = AddEdges(2, "writes", [(papers + 1) % AUTHOR_COUNT, papers])
        return heta.Proposal(Perturbation((removals, additions)))


@pytest.fixture(scope="session")
def author_graph():
    """The author graph with 30 labeled papers, whose 60 flips are half of its edges."""
    return build_author_graph().with_split(train=range(21), val=range(21, 30), test=range(45, 120))


@pytest.fixture
def mislabel_run(author_graph, registries):
    """The result of `MislabelTrainingNodes`, which is registered for the test."""
    heta.register_attack(MislabelTrainingNodes)
    return heta.attack(author_graph, "mislabel")


@pytest.fixture
def injection_run(toy):
    """One featureless venue and one paper with features of 1,000, injected into the toy graph."""
    venue, paper = toy.nodes["venue"].count, toy.nodes["paper"].count
    neighbors = [toy.split.train[0], toy.split.test[0]]
    edits = (
        InjectNodes(1, "venue", 1),
        AddEdges(1, "appears", [neighbors, [venue, venue]]),
        InjectNodes(2, "paper", 1, np.full((1, toy.nodes["paper"].num_features), 1000)),
        AddEdges(2, "cites", [[paper, paper], neighbors]),
    )
    spec = ATTACKS["random-inject"](rate=0.1, features="unbounded")
    return Run(toy, spec, Perturbation(edits))
