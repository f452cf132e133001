import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.studies.attention import summarize_attention_similarity

MODELS = ["rgcn", "gtn", "mhnf"]
FAST_SETTINGS = {"per_round": 200, "victims": MODELS}


def compute_f1_drop(table):
    return table["clean_micro_f1"] - table["attacked_micro_f1"]


def test_transfer_diagonal_is_white_box_and_excluded_from_summary(demo):
    result = heta.study(demo, "transfer", sources=MODELS, repeats=2, victim_seed=3, **FAST_SETTINGS)
    table = result.table
    assert table["white_box"].equals(table["source"] == table["victim"])
    drops = []
    for repeat in range(2):
        run = heta.attack(
            demo, "ea-fgsm", source="gtn", per_round=200, seed=repeat, source_seed=1000 + repeat
        )
        drops.append(compute_f1_drop(heta.evaluate(run, ["rgcn", "mhnf"], seed=3 + repeat)).mean())
    assert result.summary.loc[1].tolist() == pytest.approx(
        ["gtn", np.mean(drops), np.std(drops, ddof=1)]
    )


@pytest.mark.parametrize(
    ("study", "row", "method", "settings"),
    [
        ("ablation", 0, "ea-fgsm", {}),
        ("ablation", 1, "ea-fgsm", {"relations": "paper-tag"}),
        ("ablation", 2, "ea-fgsm", {"attention_weight": 0}),
        ("ablation", 3, "ea-fgsm", {"keep": 1}),
        ("ablation", 4, "fgsm", {}),
        ("samples", 1, "ea-fgsm", {"samples": 3}),
        ("attention-weight", 4, "ea-fgsm", {"attention_weight": 100}),
    ],
)
def test_study_variant_matches_equivalent_edge_attack(demo, study, row, method, settings):
    table = heta.evaluate(heta.attack(demo, method, per_round=200, **settings), MODELS[1:])
    summary = heta.study(demo, study, **FAST_SETTINGS).summary
    assert summary["drop"][row] == pytest.approx(compute_f1_drop(table).mean())


def test_setting_varied_by_study_is_rejected(demo):
    with pytest.raises(SettingError, match="varies source"):
        heta.study(demo, "transfer", source="gtn")


def test_similarity_matches_scipy_cosine_of_edge_attention(demo):
    table = heta.study(demo, "similarity", victims=MODELS).table
    attention = {name: heta.edge_attention(heta.train(demo, name), demo) for name in MODELS}
    assert len(table) == 27
    for row in table.itertuples():
        pair = (attention[name][row.relation] for name in (row.first, row.second))
        assert row.similarity == pytest.approx(1 - distance.cosine(*pair), abs=1e-5)


def test_similarity_is_nan_for_relation_without_edges(toy):
    table = heta.study(toy.copy_without_relations(["reviews"]), "similarity", victims=MODELS).table
    assert table.loc[table["relation"] == "reviews", "similarity"].isna().all()
    assert "agree most" in summarize_attention_similarity(table)


def test_transfer_similarity_correlations_match_scipy_off_diagonal(demo):
    result = heta.study(demo, "transfer-similarity", sources=MODELS, **FAST_SETTINGS)
    diagonal, rows = (result.table[result.table["white_box"] == flag] for flag in (True, False))
    assert diagonal["similarity"].tolist() == pytest.approx([1] * 3)
    expected = [
        test(rows["similarity"], compute_f1_drop(rows))[0]
        for test in (stats.pearsonr, stats.spearmanr)
    ]
    assert result.summary.loc[0].tolist()[:3] == pytest.approx([6, *expected])


def test_step_curve_of_edge_attack_counts_flips(demo):
    curve = heta.step_curve(heta.attack(demo, "fgsm", per_round=200), "rgcn")
    assert curve["flips"].tolist() == [0, 187, 374]


def test_edge_attention_rejects_incompatible_graph(demo, toy):
    with pytest.raises(SettingError, match="not an edited copy"):
        heta.edge_attention(heta.train(toy, "rgcn"), demo)
    with pytest.raises(SettingError, match="labels of the test nodes"):
        heta.edge_attention("rgcn", toy.copy_without_test_labels())
