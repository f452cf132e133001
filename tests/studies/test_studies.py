import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import heta_core as heta
from heta_core.data import graph_statistics
from heta_core.errors import SettingError
from heta_core.evaluation.evaluate import score_models
from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
from heta_core.studies.relation_drop import (
    compute_learned_mu,
    compute_rank_agreement,
    compute_relation_drops,
)


def test_evaluate_scores_the_original_test_nodes(demo, demo_run):
    table = heta.evaluate(demo_run, victims=["han", "rgcn"])
    model = heta.train(demo, "rgcn")
    assert table["victim"].tolist() == ["han", "rgcn"]
    for stage, graph in (("clean", demo), ("attacked", demo_run.attacked)):
        predicted = model.predict(graph).argmax(1)[demo.split.test]
        for average in ("micro", "macro"):
            expected = f1_score(demo.labels[demo.split.test], predicted, average=average)
            assert table[f"{stage}_{average}_f1"][1] == pytest.approx(expected)
    assert table.loc[0, ["graph", "features", "labels"]].tolist() == [
        "demo (synthetic)",
        "range",
        "true",
    ]


def test_attacked_graph_is_scored_with_attacked_model(demo, demo_run):
    clean_model = heta.train(demo, "rgcn")
    attacked_model = heta.train(demo, "rgcn", seed=1)
    row = score_models(demo_run, [clean_model], [attacked_model]).iloc[0]
    assert row["clean_macro_f1"] == clean_model.score(demo).macro_f1
    assert row["attacked_macro_f1"] == attacked_model.score(demo_run.attacked).macro_f1
    assert row["attacked_macro_f1"] != clean_model.score(demo_run.attacked).macro_f1
    with pytest.raises(ValueError, match=r"attacked_models are \['han'\]"):
        score_models(demo_run, [clean_model], [heta.train(demo, "han")])


def test_only_attack_surrogate_is_marked_white_box(demo, demo_run):
    victims = ["rgcn", "surrogate", heta.train(demo, "surrogate", seed=1)]
    assert heta.evaluate(demo_run, victims)["white_box"].tolist() == [False, True, False]


def test_victim_from_another_split_is_rejected(demo_run):
    other = heta.train(heta.load_graph("demo", split_seed=1), "rgcn")
    with pytest.raises(SettingError, match="another graph or split"):
        heta.evaluate(demo_run, [other])


def test_random_baseline_has_same_threat_model(demo):
    settings = {"rate": 0.05, "degree": 30, "features": "realistic", "seed": 3}
    table = evaluate_with_random_baseline(heta.attack(demo, "heta", steps=2, **settings), ["rgcn"])
    baseline = heta.evaluate(heta.attack(demo, "random-inject", steps=2, **settings), ["rgcn"])
    assert (
        table["random_macro_f1"][0]
        == baseline["attacked_macro_f1"][0]
        != table["clean_macro_f1"][0]
    )


def test_step_curve_spans_clean_to_attacked_scores(demo_run):
    curve = heta.step_curve(demo_run, ["rgcn"])
    table = heta.evaluate(demo_run, ["rgcn"])
    assert curve["step"].tolist() == list(range(11))
    assert curve["injected_nodes"].tolist() == [0, 3, 6, 9, 12, 15, 17, 19, 21, 23, 25]
    assert (
        curve["micro_f1"].iloc[[0, -1]].tolist()
        == table.loc[0, ["clean_micro_f1", "attacked_micro_f1"]].tolist()
    )


def test_relation_drop_and_mu_recover_ground_truth_relation_ranking(demo):
    expected_ranking = ["paper-lab", "paper-journal", "paper-tag"]
    mu = compute_learned_mu(demo)
    assert (
        compute_relation_drops(heta.relation_drop(demo))
        .mean(axis=1)
        .sort_values(ascending=False)
        .index.tolist()
        == expected_ranking
    )
    assert sorted(mu, key=mu.get, reverse=True) == expected_ranking


def test_relation_drop_accepts_set_of_relations(demo):
    table = heta.relation_drop(demo, ["han"], dropped=[demo.schema.relation_names])
    assert table["relation"].tolist() == ["paper-lab + paper-journal + paper-tag"]
    expected = heta.train(demo, "han").score(
        demo.copy_without_relations(demo.schema.relation_names)
    )
    assert table["dropped_micro_f1"][0] == expected.micro_f1 < table["clean_micro_f1"][0]


def test_rank_agreement_is_spearman_correlation_or_nan_for_constant_drops():
    scores = {"rgcn": [0.5, 0.6, 0.7], "hgt": [0.8, 0.7, 0.1], "han": [0.9] * 3}
    table = pd.concat(
        pd.DataFrame(
            {
                "victim": victim,
                "relation": list("xyz"),
                "clean_micro_f1": 0.9,
                "dropped_micro_f1": dropped_scores,
            }
        )
        for victim, dropped_scores in scores.items()
    )
    agreement = compute_rank_agreement(table, {"z": 0.1, "y": 0.3, "x": 0.6})["mu"]
    assert agreement.tolist() == pytest.approx([1, -1, np.nan, 1], nan_ok=True)


def test_graph_statistics_match_edge_split_and_degree_counts(toy):
    nodes = graph_statistics.make_node_table(toy)
    assert (nodes["nodes"] * nodes["mean_degree"]).sum() == pytest.approx(2 * toy.num_edges)
    assert graph_statistics.make_class_table(toy).sum().tolist() == [10, 5, 15]
    for row in graph_statistics.make_degree_table(toy).itertuples():
        assert row.share == (toy.degrees(row.type) >= row.degree).mean()
