"""Tests of `camouflage-inject`, and of the held-out detector and the study that judge it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import heta_core as heta
from heta_core.attacks.injection.camouflage.edges import (
    NO_EDGE,
    CandidateTable,
    sample_candidates,
    select_edges,
)
from heta_core.attacks.injection.camouflage.score_limits import (
    ScoreInterval,
    compute_target_quantiles,
)
from heta_core.attacks.injection.camouflage.spec import CamouflageInject
from heta_core.attacks.injection.camouflage.templates import truncate_degrees
from heta_core.errors import SettingError
from heta_core.evaluation.detection import FITTED_DETECTORS, compute_auc
from heta_core.evaluation.held_out_detector import compute_held_out_scores
from heta_core.graph import NodeSet
from heta_ui.explorer.sliders import list_sliders

FAST_SETTINGS = {"surrogates": "rgcn", "iterations": 4}


def run_camouflage(graph, **settings):
    return heta.attack(graph, "camouflage-inject", **FAST_SETTINGS | settings)


def list_degree_profiles(graph, node_type):
    relations = graph.schema.list_outgoing_relations(node_type)
    degrees = [graph.build_adjacency(relation.reversed).sum(1) for relation in relations]
    return list(zip(*degrees, strict=True))


def test_stealth_trades_damage_for_auc_of_every_injected_type(demo):
    drops = []
    for stealth in (0.1, 0.9):
        run = run_camouflage(demo, rate=0.05, degree=12, stealth=stealth)
        aucs = heta.detection(run)[list(FITTED_DETECTORS)].to_numpy()
        assert aucs.min() > 0.25
        assert aucs.max() < run.spec.max_auc + 0.05
        (scores,) = heta.evaluate(run, "rgcn").itertuples()
        drops.append(scores.clean_micro_f1 - scores.attacked_micro_f1)
    assert drops[0] > drops[1] + 0.02 > 0.04


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("node_type", ["paper", "author", "venue", "school"])
def test_injected_type_has_real_degrees_and_sparsity(toy, node_type):
    settings = {"rate": 0.2, "degree": 100, "features": "realistic"}
    run = run_camouflage(toy, injected_type=node_type, **settings)
    nodes = toy.nodes[node_type]
    assert run.attacked.nodes[node_type].count == nodes.count + run.threat.nodes
    injected_profiles = list_degree_profiles(run.attacked, node_type)[nodes.count :]
    assert set(injected_profiles) <= set(list_degree_profiles(toy, node_type))
    if nodes.features is not None:
        nonzero_counts = np.diff(run.attacked.nodes[node_type].features.indptr)
        assert set(nonzero_counts[nodes.count :]) <= set(nonzero_counts[: nodes.count])


@pytest.mark.usefixtures("short_training")
def test_featureless_graph_gets_whole_budget_in_even_steps(small_graph):
    run = run_camouflage(small_graph.copy_without_features(), rate=0.25, steps=4)
    injections = run.perturbation.injections
    counts = np.bincount([edit.step for edit in injections], list(map(len, injections)))
    assert list(counts[1:]) == [3, 3, 3, 2]


def test_targeted_attack_stops_early_at_target_class(demo):
    model = heta.train(demo, "rgcn")
    probabilities = model.predict(demo)
    node = demo.split.test[probabilities[demo.split.test].max(1).argsort()[100]]
    target_class = int(probabilities[node].argsort()[-2])
    run = run_camouflage(demo, targets=[int(node)], wanted=target_class, source_seed=0)
    assert model.predict(run.attacked)[node].argmax() == target_class
    assert run.perturbation.num_injected_nodes < run.threat.nodes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stealth": 1.5}, "Stealth.*less than or equal to 1"),
        ({"injected_type": "cat"}, "no injectable node type 'cat'"),
    ],
)
def test_invalid_setting_raises_setting_error(toy, settings, message):
    with pytest.raises(SettingError, match=message):
        run_camouflage(toy, rate=0.1, **settings)


@pytest.mark.usefixtures("short_training")
def test_graph_without_edges_gets_one_edge_per_injected_node(small_graph):
    run = run_camouflage(small_graph.copy_without_relations(small_graph.edges), rate=0.1)
    assert run.perturbation.num_added_edges == run.perturbation.num_injected_nodes == 4


@pytest.mark.parametrize("auc", [0.5, 0.75, 1])
@pytest.mark.parametrize("num_nodes", [1, 3, 200])
def test_mean_target_quantile_equals_auc(num_nodes, auc):
    assert compute_target_quantiles(num_nodes, auc).mean() == pytest.approx(auc)


def test_truncation_lowers_largest_degrees_first():
    degrees = np.array([[3, 1, 85], [2, 0, 4], [9, 9, 9]])
    assert truncate_degrees(degrees, 10).tolist() == [[3, 1, 6], [2, 0, 4], [3, 3, 4]]
    assert truncate_degrees(degrees, 1).sum(1).tolist() == [1, 1, 1]


def test_candidates_are_distinct_and_include_current_neighbors():
    neighbors = np.array([[4, 1, NO_EDGE], [0, 2, 3]])
    rng = np.random.default_rng(0)
    table = sample_candidates(neighbors, np.array([1, 0]), np.full(5, 0.2), rng)
    assert [list(row[row != NO_EDGE]) for row in table.neighbors] == [[0, 1, 2, 3, 4], [0, 2, 3]]
    assert list(table.neighbors[table.is_retained]) == [0, 2, 3]


def test_edge_selection_maximizes_gain_within_both_agreement_limits(toy):
    relation = toy.schema.directed_relations[0]
    neighbors = np.tile(np.arange(4), (3, 1))
    table = CandidateTable(neighbors, np.zeros((3, 4), bool), np.full(3, 1))
    limits = ScoreInterval(torch.tensor([0, 0, 0.8]), torch.tensor([1, 0.4, 1]), torch.arange(2.0))
    selected = select_edges(
        {relation: table},
        {relation: np.tile([1.0, 4, 5, 2], (3, 1))},
        {relation: np.tile([0.1, 0.3, 0.6, 0.9], (3, 1))},
        limits,
        np.ones(3, bool),
    )
    assert selected[relation].tolist() == [[2], [1], [3]]


def test_held_out_detector_finds_real_features_in_wrong_neighborhoods(demo):
    """Exchanging features preserves every marginal distribution; only the joint one changes."""
    relation = demo.schema.get_relation("paper-journal").directed_relations[1]
    journal_indicators = demo.build_adjacency(relation)
    order = np.arange(len(demo.labels))
    order[:50] = np.random.default_rng(0).permutation(50)
    clean, shuffled = (
        replace(demo, nodes={**demo.nodes, "paper": NodeSet(len(order), features)})
        for features in (journal_indicators, journal_indicators[order])
    )
    clean_scores = compute_held_out_scores(clean, clean, "paper")
    assert compute_auc(clean_scores[:50], clean_scores[50:]) == pytest.approx(0.5, abs=0.15)
    scores = compute_held_out_scores(clean, shuffled, "paper")
    assert compute_auc(scores[:50], scores[50:]) > 0.9


def test_held_out_score_is_distance_to_other_nodes(toy):
    """Two nodes that differ are two standard deviations apart in each differing statistic."""
    schools = NodeSet(2, np.array([[1.0], [0.0]]))
    edgeless = toy.copy_without_relations(toy.edges)
    graph = replace(edgeless, nodes={**toy.nodes, "school": schools})
    assert compute_held_out_scores(graph, graph, "school") == pytest.approx([2 * 3**0.5] * 2)


@pytest.mark.filterwarnings("ignore:.* is at chance")
@pytest.mark.usefixtures("short_training")
def test_stealth_study_charts_frontier_beside_other_attacks(small_graph):
    settings = {"methods": "camouflage-inject,random-inject", "stealth_levels": "1,0.2"}
    result = heta.study(
        small_graph, "stealth", rate=0.2, victims="rgcn", **settings, **FAST_SETTINGS
    )
    summary = result.summary
    assert list(summary["stealth"]) == [0.2, 1, 0, 0, 0]
    assert list(summary["features"][:2]) == ["range", "range"]
    run = run_camouflage(small_graph, rate=0.2, stealth=1)
    table = heta.detection(run)
    assert summary["held_out_auc"][1] == pytest.approx(
        np.average(table["held_out"], weights=table["count"])
    )
    chart = result.spec.make_figures(result, "micro_f1")[0].content
    points = np.column_stack([summary["auc"], 100 * summary["drop"]])
    assert [len(series.x) for series in chart.series] == [2, 1, 1, 1, 2]
    assert chart.arrows[0].coordinates[0] == pytest.approx(points[:2].ravel())
    fitted_aucs = summary[[f"{name}_auc" for name in FITTED_DETECTORS]].max(axis=1)
    assert chart.series[-1].x == pytest.approx(list(fitted_aucs[:2]))
    assert f"or {fitted_aucs[1]:.2f} without the held-out" in result.build_report().finding


def test_explorer_has_stealth_slider(demo):
    sliders = {slider.name: slider for slider in list_sliders(CamouflageInject(), demo, None)}
    assert (sliders["stealth"].stops[0], sliders["stealth"].stops[-1]) == (0, 1)
    assert sliders["stealth"].value == CamouflageInject().stealth
