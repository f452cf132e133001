"""Tests of the properties that are specific to SeHGNN and to the graph-free baseline."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.models.sehgnn import MAX_DEFAULT_METAPATHS, list_feature_metapaths
from tests.graphs import make_cpu_tensors, make_untrained_network


def test_sehgnn_passes_a_training_label_to_other_nodes_but_not_to_its_own(toy):
    network = make_untrained_network("sehgnn", toy)
    tensors = make_cpu_tensors(toy)
    node = toy.split.train[toy.degrees("paper")[toy.split.train].argmax()]
    before = network(tensors)
    network.fold_labels[node] = network.fold_labels[node].roll(1, 1)
    after = network(tensors)
    assert_close(after[node], before[node])
    assert not torch.allclose(after[list(toy.split.test)], before[list(toy.split.test)])


def test_sehgnn_reads_only_training_labels(toy):
    fold_labels = make_untrained_network("sehgnn", toy).fold_labels
    assert fold_labels.sum((1, 2)).nonzero().flatten().tolist() == list(toy.split.train)


def test_sehgnn_limits_its_metapaths_on_a_schema_with_many_relations(toy):
    relations = tuple(heta.Relation(f"link{index}", "paper", "paper") for index in range(20))
    schema = replace(toy.schema, relations=relations, routes=())
    assert len(list_feature_metapaths(schema)) == 41 > MAX_DEFAULT_METAPATHS
    with pytest.raises(heta.SettingError, match="num_layers=2 has more than 512 metapaths"):
        list_feature_metapaths(schema, 2)


@pytest.mark.parametrize("method", ["random-flip", "random-inject"])
def test_no_attack_changes_a_prediction_of_the_mlp(toy, method):
    model = heta.train(toy, "mlp", max_epochs=3)
    attacked = heta.attack(toy, method, rate=0.3).attacked
    assert np.allclose(model.predict(attacked)[: len(toy.labels)], model.predict(toy))


def test_mlp_does_not_memorize_featureless_nodes(toy):
    graph = toy.copy_without_features()
    probabilities = heta.train(graph, "mlp", max_epochs=3).predict(graph)
    assert np.allclose(probabilities, probabilities[0])
