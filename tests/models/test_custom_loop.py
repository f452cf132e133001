"""Tests of a registered model that has its own training loop."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import heta_core as heta
from tests.models.user_modules import MLP

pytestmark = [
    pytest.mark.usefixtures("registries"),
    pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning"),
]


@pytest.fixture
def fit_calls(registries):
    """Register the model "mine", and return the module and data of each call of its loop."""
    calls = []

    def fit_module(module, data):
        calls.append((module, data))
        target = data[data.target]
        optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            logits = module(data.x_dict, data.edge_index_dict)
            cross_entropy(logits[target.train_mask], target.y[target.train_mask]).backward()
            optimizer.step()

    heta.register_model("mine", MLP, fit=fit_module)
    return calls


def test_model_has_the_loops_weights_and_the_loop_gets_no_test_label(toy, fit_calls):
    model = heta.train(toy, "mine", seed=1)
    ((module, data),) = fit_calls
    expected = module(data.x_dict, data.edge_index_dict).softmax(1).detach().numpy()
    assert np.allclose(model.predict(toy), expected)
    assert (data["paper"].y[data["paper"].test_mask] == -1).all()
    assert heta.train(toy, "mine", seed=1).digest == model.digest


def test_study_calls_the_loop_once_per_seed(toy, fit_calls):
    settings = {"methods": "random-flip", "rates": [0.1, 0.2], "repeats": 2}
    heta.study(toy, "results-table", victims="mine", **settings)
    (first, _), (second, _) = fit_calls
    assert not torch.equal(first.paper.weight, second.paper.weight)


def test_inductive_loop_gets_no_test_node(toy, fit_calls):
    model = heta.train(toy, "mine", protocol="inductive")
    ((module, data),) = fit_calls
    assert data["paper"].num_nodes == 30 - len(toy.split.test)
    expected = module(toy.to_pyg().x_dict, {}).softmax(1).detach().numpy()
    assert np.allclose(model.predict(toy), expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine+adversarial", "own training loop"), ("mine:max_epochs=3", "no setting max_epochs")],
)
def test_settings_that_the_loop_would_ignore_are_rejected(toy, fit_calls, name, message):
    with pytest.raises(heta.SettingError, match=message):
        heta.train(toy, name)
    assert not fit_calls


def test_invalid_loop_is_rejected(toy):
    with pytest.raises(heta.SettingError, match="fit must be a function of two arguments"):
        heta.register_model("mine", MLP, fit=lambda module: None)
    heta.register_model("mine", MLP, fit=lambda module, data: MLP(data))
    with pytest.raises(heta.SettingError, match="returned a new MLP"):
        heta.train(toy, "mine")


def test_registered_model_without_a_loop_takes_optimizer_settings(toy):
    heta.register_model("mine", MLP)
    slow, fast = (heta.train(toy, "mine", max_epochs=1, learning_rate=rate) for rate in (0.01, 0.5))
    assert slow.epoch == 1
    assert not np.allclose(slow.predict(toy), fast.predict(toy))
