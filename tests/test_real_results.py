"""Tests that F1 scores on real datasets reach the published values, for one seed."""

import pytest

import heta_core as heta
from heta_core.reproduction.published_results import load_heta_table, load_transfer_tables


def compute_mean_f1_drop(table):
    return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()


def assert_clean_f1_reaches_published(table, published, graph):
    published_scores = (
        published[published["graph"] == graph].groupby("victim").first().filter(like="clean_")
    )
    assert (table.set_index("victim")[published_scores.columns] - published_scores).min(
        axis=None, skipna=False
    ) >= -0.02


@pytest.mark.parametrize(
    ("name", "published_drop"),
    [
        pytest.param("acm", 0.205, marks=pytest.mark.thorough),
        pytest.param("dblp", 0.159, marks=pytest.mark.thorough),
        ("imdb", 0.12),
    ],
)
def test_heta_reaches_published_clean_f1_and_f1_drop(datasets, name, published_drop):
    table = heta.evaluate(heta.attack(heta.load_graph(name), "heta", features="unbounded"))
    assert_clean_f1_reaches_published(table, load_heta_table(), name)
    assert compute_mean_f1_drop(table) >= published_drop


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["fga", "rohe-attack", "g2a2c"])
def test_baseline_outperforms_random_injection_on_acm(datasets, method):
    graph = heta.load_graph("acm")
    table = heta.evaluate(heta.attack(graph, method))
    random_table = heta.evaluate(heta.attack(graph, "random-inject"))
    assert compute_mean_f1_drop(table) > compute_mean_f1_drop(random_table) + 0.005


@pytest.mark.parametrize(
    ("name", "published_drop"),
    [pytest.param("acm-small", 0.065, marks=pytest.mark.thorough), ("imdb", 0.067)],
)
def test_ea_fgsm_transfer_from_rgcn_reaches_published_f1_drop(datasets, name, published_drop):
    table = heta.evaluate(heta.attack(heta.load_graph(name), "ea-fgsm"))
    assert_clean_f1_reaches_published(table, load_transfer_tables(), name)
    assert compute_mean_f1_drop(table[table["victim"] != "rgcn"]) >= published_drop


@pytest.mark.thorough
def test_simplehgn_converges_on_seed_with_large_logits(datasets):
    graph = heta.load_graph("acm", split_seed=1)
    assert heta.train(graph, "simplehgn", seed=1).val_macro_f1 > 0.9


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "published_f1"), [("acm", 0.9387), ("dblp", 0.9524)])
def test_sehgnn_is_within_one_and_a_half_points_of_published_f1(datasets, name, published_f1):
    graph = heta.load_graph(name)
    scores = [heta.train(graph, "sehgnn", seed=seed).score(graph).micro_f1 for seed in range(5)]
    assert sum(scores) / len(scores) >= published_f1 - 0.015
