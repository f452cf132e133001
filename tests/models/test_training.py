from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.models.adam import Adam
from heta_core.models.layers import make_dropout
from heta_core.models.metrics import compute_f1_scores
from heta_core.models.registry import MODELS
from heta_core.ops import metapaths


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=30))
def test_f1_scores_match_scikit_learn(pairs):
    y_true, y_pred = np.array(pairs).T
    expected = [f1_score(y_true, y_pred, average=average) for average in ("micro", "macro")]
    assert compute_f1_scores(y_true, y_pred) == pytest.approx(expected)


def test_adam_matches_torch_adam():
    actual, expected, unused = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(3))
    optimizer = Adam([unused, actual], 0.1, 0.01)
    reference = torch.optim.Adam([expected], 0.1, weight_decay=0.01)
    for _ in range(5):
        optimizer.step(actual.sin().sum())
        reference.zero_grad()
        expected.sin().sum().backward()
        reference.step()
    torch.testing.assert_close(actual, expected)
    assert unused.tolist() == [0, 1, 2, 3]


def test_dropout_zeroes_expected_fraction_and_preserves_mean():
    output = make_dropout(0.6, torch.Generator().manual_seed(0))(torch.ones(1001, 64))
    assert (output == 0).double().mean(0).tolist() == pytest.approx([0.6] * 64, abs=0.06)
    assert output.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("han-rohe", "mlp")])
def test_micro_f1_on_demo_graph_is_80_to_92_percent(demo, name):
    assert 0.80 <= heta.train(demo, name).score(demo).micro_f1 <= 0.92


def test_graph_free_baseline_learns_the_demo_graph_but_less_than_a_gnn(demo):
    assert 0.55 <= heta.train(demo, "mlp").score(demo).micro_f1 < 0.80


@pytest.mark.usefixtures("short_training")
def test_seed_determines_model_under_concurrent_training(toy, home, monkeypatch):
    global_state = torch.get_rng_state()
    sequential_digests = [heta.train(toy, name).digest for name in MODELS]
    assert torch.get_rng_state().equal(global_state)
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    with ThreadPoolExecutor(2) as pool:
        assert (
            list(pool.map(lambda name: heta.train(toy, name).digest, MODELS)) == sequential_digests
        )
    first, second = (heta.train(toy, "rgcn", seed=seed).predict(toy) for seed in (0, 1))
    assert not np.allclose(first, second)


def test_training_stops_early_and_returns_best_checkpoint(toy, home):
    reports = []
    model = heta.train(toy, "rgcn", progress=lambda *report: reports.append(report))
    fractions = [fraction for fraction, _ in reports]
    assert fractions == sorted(fractions)
    assert model.epoch < len(reports) < model.network.training_config.max_epochs
    val_indices = toy.split.val
    assert (
        compute_f1_scores(
            toy.labels[val_indices], model.predict(toy)[val_indices].argmax(1)
        ).macro_f1
        == model.val_macro_f1
    )


@pytest.mark.usefixtures("short_training")
def test_canceled_training_writes_no_cache_entry(toy, home):
    def cancel_training_at_epoch_3(fraction, text):
        if "epoch 3" in text:
            raise heta.Cancelled

    with pytest.raises(heta.Cancelled):
        heta.train(toy, "rgcn", progress=cancel_training_at_epoch_3)
    assert not list(home.rglob("*.safetensors"))
    assert heta.train(toy, "rgcn").epoch >= 1


def test_training_is_independent_of_test_labels(toy, home, monkeypatch):
    labels = toy.labels.copy()
    labels[toy.split.test] = 0
    first = heta.train(toy, "rgcn").predict(toy)
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    assert np.array_equal(first, heta.train(replace(toy, labels=labels), "rgcn").predict(toy))


def test_predict_rejects_graph_with_different_schema(toy, demo):
    with pytest.raises(SettingError, match="trained on toy"):
        heta.train(toy, "rgcn").predict(demo)


def test_oversized_metapath_is_rejected_with_pair_count(toy, home, monkeypatch):
    monkeypatch.setattr(metapaths, "MAX_PAIRS", 200)
    with pytest.raises(SettingError, match=r"paper–author–.*up to \d+ pairs.*Leave HAN out"):
        heta.train(toy, "han")


def test_large_valued_feature_column_does_not_degrade_f1(demo):
    papers = demo.nodes["paper"]
    years = np.random.default_rng(0).integers(1990, 2024, (papers.count, 1))
    papers_with_years = replace(papers, features=np.hstack([papers.features.toarray(), years]))
    graph = replace(demo, nodes={**demo.nodes, "paper": papers_with_years})
    assert heta.train(graph, "han").score(graph).micro_f1 > 0.85


def test_score_rejects_test_nodes_used_in_training(demo):
    with pytest.raises(SettingError, match="split differs"):
        heta.train(demo, "rgcn").score(heta.load_graph("demo", split_seed=1))


def test_parameter_mutation_invalidates_cached_predictions(toy):
    model = heta.train(toy, "rgcn")
    before = model.predict(toy)
    for parameter in model.network.parameters():
        parameter.zero_()
    assert model.predict(toy) == pytest.approx(np.full_like(before, 1 / 3))
    assert np.array_equal(heta.train(toy, "rgcn").predict(toy), before)


@pytest.mark.usefixtures("short_training")
def test_results_are_independent_of_default_dtype_and_inference_mode(toy, home, monkeypatch):
    def compute_digests():
        return [heta.train(toy, name).digest for name in MODELS], heta.attack(toy, rate=0.1).digest

    expected = compute_digests()
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert compute_digests() == expected
    finally:
        torch.set_default_dtype(torch.float32)
