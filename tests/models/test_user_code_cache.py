"""Tests that results of user-defined models and attacks are cached only within one API call."""

import pickle
from dataclasses import replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

import heta_core as heta
from heta_core.attacks.structure.dice import Dice
from heta_core.models import model_training
from heta_core.store.entry import Entry
from heta_core.store.scope import MemoryCache
from heta_ui.state.jobs import JobRunner
from tests.models.user_modules import TwoBranch, aggregate_messages

pytestmark = pytest.mark.usefixtures("registries", "home")
CONFIG = SimpleNamespace()


class ConfigurableModule(TwoBranch):
    def __init__(self, data):
        super().__init__(data)
        self.up = nn.Linear(3, CONFIG.width)
        self.down = nn.Linear(CONFIG.width, 3)

    def aggregate_citations(self, x, edge_index, edge_weight):
        hidden = nn.functional.dropout(CONFIG.activation(self.up(x)), CONFIG.dropout, self.training)
        return aggregate_messages(self.down(hidden), edge_index, len(x), edge_weight)


class TruncatedDice(Dice):
    method: ClassVar[str] = "truncated"

    def propose(self, graph, device, progress):
        heads, tails = graph.edges["cites"].pairs[:, : CONFIG.flips]
        return heta.Proposal(heta.flip_log(graph, np.stack([0 * heads, heads, tails])))


@pytest.fixture(autouse=True)
def register_user_code(registries):
    vars(CONFIG).update(width=8, activation=torch.relu, dropout=0.0, flips=3)
    heta.register_model("mine", ConfigurableModule)
    heta.register_attack(TruncatedDice)


@pytest.fixture
def training_calls(monkeypatch):
    """Return a list that records each training of the registered model."""
    calls = []
    original_fit = model_training.fit_network

    def record_and_fit_network(network, *args):
        if isinstance(getattr(network, "module", None), TwoBranch):
            calls.append(network)
        return original_fit(network, *args)

    monkeypatch.setattr(model_training, "fit_network", record_and_fit_network)
    return calls


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mine", {"width": 16}),
        ("mine", {"activation": torch.tanh}),
        ("mine", {"dropout": 0.5}),
        ("mine+purify", {"dropout": 0.5}),
        pytest.param("mine+adversarial", {"dropout": 0.5}, marks=pytest.mark.thorough),
    ],
)
def test_model_is_retrained_after_global_variable_changes(toy, home, monkeypatch, name, change):
    before = heta.train(toy, name).predict(toy)
    vars(CONFIG).update(change)
    after = heta.train(toy, name).predict(toy)
    monkeypatch.setenv("HETA_HOME", str(home / "empty"))
    np.testing.assert_array_equal(after, heta.train(toy, name).predict(toy))
    assert not np.allclose(before, after)


def test_predictions_are_recomputed_after_global_variable_changes(toy):
    model = heta.train(toy, "mine")
    before = model.predict(toy), heta.edge_attention(model, toy)["cites"]
    CONFIG.activation = torch.zeros_like
    assert not np.allclose(model.predict(toy), before[0])
    assert not np.allclose(heta.edge_attention(model, toy)["cites"], before[1])


def test_user_attack_is_recomputed_after_global_variable_changes(toy):
    assert len(heta.attack(toy, "truncated").perturbation) == 3
    CONFIG.flips = 5
    assert len(heta.attack(toy, "truncated").perturbation) == 5


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "fgsm", "source": "mine", "source_seed": 0},
        {"method": "ensemble-flip", "surrogates": ["mine"], "source_seed": 0, "copies": 1},
        {"method": "g2a2c", "queried": "mine", "episodes": 2, "rate": 0.1},
    ],
    ids=lambda settings: settings["method"],
)
def test_run_from_user_model_is_white_box_until_model_changes_and_is_not_cached(
    toy, home, settings
):
    def is_white_box(run):
        seed = getattr(run.spec, "source_seed", None) or getattr(run.spec, "surrogate_seed", 0)
        return heta.evaluate(run, "mine", seed=seed)["white_box"].item()

    first = heta.attack(toy, **settings)
    assert is_white_box(first)
    CONFIG.dropout = 0.5
    assert not is_white_box(first) and is_white_box(heta.attack(toy, **settings))
    assert not [*home.glob("cache/runs/*"), *home.glob("cache/agents/*")]


def test_white_box_victim_is_detected_when_training_is_not_bit_exact(toy, monkeypatch):
    run = heta.attack(toy, "fgsm", source="mine", source_seed=0)
    original_fit = model_training.fit_network

    def fit_with_rounding_error(network, *args):
        checkpoint = original_fit(network, *args)
        return replace(
            checkpoint,
            state_dict={key: tensor * (1 + 1e-6) for key, tensor in checkpoint.state_dict.items()},
        )

    monkeypatch.setattr(model_training, "fit_network", fit_with_rounding_error)
    model = heta.train(toy, "mine")
    assert heta.evaluate(run, model)["white_box"].item()
    model.network.module.up.weight.zero_()
    assert not heta.evaluate(run, model)["white_box"].item()


@pytest.mark.parametrize("is_repeatable", [True, False])
def test_study_trains_user_defined_model_once(toy, home, training_calls, is_repeatable):
    def build_nondeterministic_module(data):
        module = ConfigurableModule(data)
        module.up.bias.data += np.random.default_rng().random()
        return module

    if not is_repeatable:
        heta.register_model("mine", build_nondeterministic_module)
    settings = {"methods": ["fgsm"], "rates": [0.05, 0.1], "source": "mine", "source_seed": 0}
    result = heta.study(toy, "attacks", victims=["mine", "mine+purify"], **settings)
    assert len(training_calls) == 1 and result.table["white_box"].all()
    assert {path.parent.name for path in home.glob("cache/*/*")} == {"detectors"}


def test_app_reuses_weights_between_jobs_until_the_model_changes(toy, training_calls):
    runner = JobRunner()

    def run_prediction_job(key, tab):
        job = runner.get_or_start_job(
            key, lambda progress: heta.train(toy, "mine").predict(toy), tab
        )
        assert job.done.wait(60) and job.error is None
        return job.result

    first = run_prediction_job("page", "tab")
    assert run_prediction_job("page", "tab") is first
    np.testing.assert_array_equal(run_prediction_job("other page", "tab"), first)
    assert len(training_calls) == 1
    CONFIG.dropout = 0.5
    reloaded = run_prediction_job("other page", "reloaded tab")
    assert len(training_calls) == 2
    np.testing.assert_array_equal(reloaded, heta.train(toy, "mine").predict(toy))


def test_app_recomputes_user_attack_after_tab_reload(toy):
    runner = JobRunner()
    flip_counts = []
    for tab, CONFIG.flips in (("tab", 3), ("reloaded tab", 5)):
        job = runner.get_or_start_job("key", lambda progress: heta.attack(toy, "truncated"), tab)
        assert job.done.wait(60)
        flip_counts.append(len(job.result.perturbation))
    assert flip_counts == [3, 5]


def test_memory_cache_evicts_least_recently_used_entry():
    memory_cache = MemoryCache(max_bytes=2500)
    entry = Entry({}, {"values": np.zeros(1000, np.uint8)})
    memory_cache.put_entry("first", entry)
    memory_cache.put_entry("second", entry)
    memory_cache.get_entry("first")
    memory_cache.put_entry("third", entry)
    assert [memory_cache.get_entry(name) for name in ("first", "second", "third")] == [
        entry,
        None,
        entry,
    ]


def test_public_function_is_pickled_under_public_name():
    assert b"heta_core.models" not in pickle.dumps(heta.train)
