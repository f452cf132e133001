"""Tests of the hyperparameters in a model's name."""

import re
import shlex

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.models.model_settings import TRAINING_SETTINGS
from heta_core.models.model_training import build_network
from heta_core.models.registry import (
    BUILT_IN_MODELS,
    MODELS,
    get_defended_model_name,
    get_model_label,
    normalize_model_name,
)
from tests.graphs import apply_edge_masks, make_cpu_tensors, make_untrained_network
from tests.models import dense_reference


def configure_architecture(key, num_layers):
    num_heads = 3 if "num_heads" in MODELS[key].setting_names else None
    return heta.configure_model(key, num_layers=num_layers, hidden_channels=12, num_heads=num_heads)


def test_name_has_one_canonical_form_that_survives_lists_and_shells():
    name = normalize_model_name(" RGCN : learning_rate=1e-5:dropout=-0.0 : num_layers=3 + purify")
    assert name == "rgcn:num_layers=3:dropout=0:learning_rate=1e-05+purify"
    assert normalize_model_name(name) == shlex.quote(name) == name
    assert get_model_label(name) == "RGCN (depth 3, dropout 0, lr 1e-05) + purify"
    assert heta.configure_model(name, num_layers=None, dropout=None, learning_rate=0.5) == (
        "rgcn:learning_rate=0.5+purify"
    )
    assert get_defended_model_name("han:num_layers=2", "han-rohe") == "han-rohe:num_layers=2"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rgcn:3", "NAME=VALUE"),
        ("rgcn:depth=3", "no setting 'depth'"),
        ("rgcn:num_layers=0", "(num_layers) should be greater than or equal to 1, not 0"),
        ("rgcn:num_layers=2.5", "should be an integer"),
        ("rgcn:dropout=nan", "finite"),
        ("rgcn:num_layers=2:num_layers=3", "sets num_layers twice"),
        ("rgcn:num_heads=2", "RGCN has no setting num_heads"),
        ("hgt:hidden_channels=30", "hidden_channels=30 must be a multiple of its num_heads=8"),
        ("rgcn+purify:num_layers=2", "must precede its defences"),
    ],
)
def test_invalid_setting_is_rejected_with_its_cause(toy, name, message):
    with pytest.raises(heta.SettingError, match=re.escape(message)):
        heta.train(toy, name)


@pytest.mark.parametrize("key", BUILT_IN_MODELS)
@pytest.mark.parametrize("num_layers", [1, 4])
def test_configured_network_is_exact_for_edge_weights_and_output_nodes(toy, key, num_layers):
    network = make_untrained_network(configure_architecture(key, num_layers), toy)
    tensors = make_cpu_tensors(toy)
    embeddings = network.projection(tensors)
    assert embeddings["paper"].shape[1] == 12
    rng = np.random.default_rng(0)
    masks = {name: rng.random(len(edges)) < 0.7 for name, edges in toy.edges.items()}
    filtered_graph, edge_weights = apply_edge_masks(toy, masks)
    expected = network(make_cpu_tensors(filtered_graph))
    nodes = np.array([7, 2, 11])
    assert_close(network(tensors.restrict_to_output_nodes(nodes), edge_weights), expected[nodes])
    if key in dense_reference.LOGIT_FUNCTIONS:
        adjacency = dense_reference.build_dense_adjacency(filtered_graph)
        assert_close(dense_reference.compute_logits(key, network, embeddings, adjacency), expected)


@pytest.mark.parametrize("key", BUILT_IN_MODELS)
def test_each_depth_and_head_count_gives_other_logits(toy, key):
    names = [configure_architecture(key, num_layers) for num_layers in (1, 2, 3)]
    if "num_heads" in MODELS[key].setting_names:
        names.append(heta.configure_model(names[-1], num_heads=2))
    tensors = make_cpu_tensors(toy)
    sums = {make_untrained_network(name, toy)(tensors).sin().sum().item() for name in names}
    assert len(sums) == len(names)


def test_each_training_setting_reaches_the_training_config(toy):
    values = dict(zip(TRAINING_SETTINGS, (0.0, 0.3, 0.0, 7, 5), strict=True))
    name = heta.configure_model("hgt", **values)
    config = build_network(toy, name, torch.Generator(), encoder_hops=3).training_config
    assert {setting_name: getattr(config, setting_name) for setting_name in values} == values


def test_settings_are_part_of_the_cache_key(toy):
    short = heta.train(toy, "rgcn", max_epochs=1)
    faster = heta.train(toy, "rgcn", max_epochs=1, learning_rate=0.1)
    wide = heta.train(toy, "rgcn:max_epochs=1", hidden_channels=128)
    assert short.epoch == 1
    assert wide.spec.model == "rgcn:hidden_channels=128:max_epochs=1"
    assert len({short.digest, faster.digest, wide.digest}) == 3
    assert heta.train(toy, wide.spec.model).digest == wide.digest


@pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")
def test_victim_with_the_source_models_weights_is_white_box_under_any_name(toy):
    run = heta.attack(toy, "fgsm", rate=0.01, source="rgcn:hidden_channels=64", source_seed=0)
    table = heta.evaluate(run, ["rgcn", "rgcn:num_layers=1"])
    assert list(table["white_box"]) == [True, False]
