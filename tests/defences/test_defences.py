from dataclasses import replace
from functools import reduce
from operator import matmul

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch.nn.functional import leaky_relu
from torch.testing import assert_close

import heta_core as heta
from heta_core.attacks.injection.ensemble.spec import EnsembleInject
from heta_core.attacks.run import run_attack
from heta_core.errors import SettingError
from heta_core.evaluation.detection import compute_auc, compute_overall_auc
from heta_core.graph import EdgeSet
from heta_core.studies.defences import summarize_defences
from tests.graphs import make_cpu_tensors, make_random_schema_graph, make_untrained_network


def build_dense_matrix(graph, directed_relation):
    """Return the adjacency matrix, [num_dst_nodes, num_src_nodes]."""
    matrix = torch.zeros(
        graph.nodes[directed_relation.receiver].count, graph.nodes[directed_relation.sender].count
    )
    senders, receivers = graph.get_directed_edge_index(directed_relation).tolist()
    matrix[receivers, senders] = 1
    return matrix.double()


def test_han_rohe_matches_dense_attention_over_top_k_neighbors(toy):
    network = make_untrained_network("han-rohe", toy)
    topology = make_cpu_tensors(toy).topology
    values = torch.randn(8, 30, 8, generator=torch.Generator().manual_seed(0)).double()
    similarity = torch.einsum("hiw,hjw->ij", values, values)
    for index, metapath in enumerate(toy.schema.metapaths):
        adjacencies = [
            build_dense_matrix(toy, directed_relation) for directed_relation in reversed(metapath)
        ]
        transition_probabilities = reduce(
            matmul, (matrix / matrix.sum(1, keepdim=True).clamp(min=1) for matrix in adjacencies)
        )
        top_indices = (
            (similarity * transition_probabilities)
            .masked_fill(transition_probabilities == 0, -torch.inf)
            .topk(2)
            .indices
        )
        keep_mask = torch.zeros_like(transition_probabilities).scatter(1, top_indices, 1).bool() & (
            transition_probabilities > 0
        )
        dst_scores, src_scores = (
            torch.einsum("hiw,hw->hi", values, attention_vectors[index])
            for attention_vectors in (network.receiving, network.sending)
        )
        scores = leaky_relu(dst_scores[:, :, None] + src_scores[:, None], 0.2).masked_fill(
            ~keep_mask, -torch.inf
        )
        expected = torch.where(keep_mask.any(1)[:, None], scores.softmax(2) @ values, values)
        assert_close(network.aggregate_metapath(index, metapath, values, topology, {}), expected)


@pytest.mark.usefixtures("short_training")
@given(seed=st.integers(0, 10_000), name=st.sampled_from(["han", "rgcn"]))
def test_purified_model_matches_base_model_on_filtered_edges(seed, name):
    graph = make_random_schema_graph(seed)
    attacked = heta.attack(graph, "random-inject", rate=0.3).attacked
    defended = heta.train(graph, f"{name}+purify")
    tensors = make_cpu_tensors(attacked)
    keep_masks = defended.network.compute_keep_masks(
        defended.network.detectors.clues(tensors), tensors.topology
    )
    edges = {
        relation_name: EdgeSet(attacked.edges[relation_name].keys[mask.numpy()])
        for relation_name, mask in keep_masks.items()
    }
    expected = heta.train(graph, name).predict(replace(attacked, edges=edges))
    assert defended.predict(attacked) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("undefended_name", "name", "method"),
    [
        ("rgcn", "rgcn+purify", "heta"),
        ("rgcn", "rgcn+purify", "fgsm"),
        ("rgcn", "rgcn+adversarial", "fgsm"),
        ("han", "han-rohe", "ensemble-flip"),
    ],
)
def test_defence_reduces_f1_drop(demo, undefended_name, name, method):
    run = heta.attack(demo, method, **{"copies": 1} if "ensemble" in method else {})
    table = heta.evaluate(run, [undefended_name, name])
    undefended_drop, defended_drop = table["clean_micro_f1"] - table["attacked_micro_f1"]
    assert defended_drop < undefended_drop - 0.02
    assert table["clean_micro_f1"].min() > 0.75


def test_adaptive_attack_increases_f1_drop_of_purified_model(demo):
    def compute_f1_drop(victim):
        run = run_attack(demo, EnsembleInject(rate=0.02).make_white_box_spec(victim, 0))
        (row,) = heta.evaluate(run, "rgcn+purify").to_dict("records")
        assert row["white_box"]
        return row["clean_micro_f1"] - row["attacked_micro_f1"]

    assert compute_f1_drop("rgcn+purify") > compute_f1_drop("rgcn") + 0.01


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("name", ["rgcn+purify", "rgcn+adversarial"])
def test_defence_is_independent_of_test_labels(small_graph, name, home, monkeypatch):
    labels = small_graph.labels.copy()
    labels[small_graph.split.test] = 0
    first = heta.train(small_graph, name).digest
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    assert heta.train(replace(small_graph, labels=labels), name).digest == first


@pytest.mark.usefixtures("short_training")
def test_combined_defences_require_canonical_order(small_graph):
    assert (
        heta.train(small_graph, "RGCN + Adversarial + purify").spec.model
        == "rgcn+adversarial+purify"
    )
    with pytest.raises(SettingError, match=r"written rgcn\+adversarial\+purify"):
        heta.train(small_graph, "rgcn+purify+adversarial")


def test_recovery_rate_is_relative_to_undefended_f1_drop():
    rows = [
        ("none", "han", 0.9, 0.5, 0.1),
        ("none", "rgcn", 0.8, 0.2, 0.0),
        ("purify", "han", 0.88, 0.8, 0.3),
        ("purify", "rgcn", 0.8, 0.6, 0.2),
        ("han-rohe", "han", 0.85, 0.6, 0.5),
    ]
    scores = [f"{stage}_micro_f1" for stage in ("clean", "attacked", "adaptive")]
    table = pd.DataFrame(rows, columns=["defence", "victim", *scores]).assign(attack="a", repeat=0)
    summary = summarize_defences(table.assign(certified_micro_f1=0.0)).set_index("defence")[
        ["cost", "won_back", "adaptive_won_back"]
    ]
    assert list(summary.loc["purify"]) == pytest.approx([0.01, 0.7, 0.25])
    assert list(summary.loc["han-rohe"]) == pytest.approx([0.05, 0.25, 0.5])


@given(seed=st.integers(0, 10_000))
def test_auc_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    edited_scores = rng.integers(1, 6, 7)
    other_scores = rng.integers(0, 5, 20)
    expected = roc_auc_score([1] * 7 + [0] * 20, [*edited_scores, *other_scores])
    assert compute_auc(edited_scores, other_scores) == pytest.approx(expected)


def test_each_detector_has_high_auc_on_its_edit_type(demo, demo_run):
    copied_feature_aucs = compute_overall_auc(
        heta.detection(heta.attack(demo, "random-inject", rate=0.05))
    )
    assert compute_overall_auc(heta.detection(demo_run))["features"] > 0.99
    assert copied_feature_aucs["features"] == pytest.approx(0.5, abs=0.15)
    assert (
        compute_overall_auc(heta.detection(heta.attack(demo, "random-inject", degree=200)))[
            "degree"
        ]
        > 0.9
    )
    added_auc, removed_auc = (
        heta.detection(heta.attack(demo, "dice")).groupby("edits")["agreement"].mean()
    )
    assert min(added_auc, removed_auc) > 0.6


def test_detectability_study_has_row_per_attack_and_feature_constraint(demo, demo_run):
    settings = {"methods": "heta,dice", "limits": "range,realistic", "victims": "rgcn"}
    summary = heta.study(demo, "stealth", **settings).summary
    assert list(summary["attack"]) == ["heta", "heta", "dice"]
    assert summary["auc"][0] == pytest.approx(compute_overall_auc(heta.detection(demo_run)).max())
    assert summary["features_auc"][2] < 0.7 < summary["features_auc"][0]
