import networkx as nx
import pandas as pd
import pytest

import heta_core as heta
from heta_core.studies.misclassification_by_degree import split_at_median_degree
from tests.graphs import make_random_schema_graph


def compute_mean_f1_drop(run, seed=0):
    table = heta.evaluate(run, "rgcn", seed=seed)
    return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()


@pytest.mark.parametrize(
    ("study", "row", "settings"),
    [
        ("heta-ablation", 1, {"ranking": "random"}),
        ("heta-ablation", 2, {"order": "fixed"}),
        ("heta-ablation", 3, {"order": "random"}),
        ("heta-ablation", 4, {"ranking": "absolute", "temperature": 1, "unbounded_scale": 1}),
        ("degree", 2, {"degree": 10}),
        ("beta", 0, {"beta": 1}),
        ("data-efficiency", 1, {"train_share": 0.25}),
        ("threat-models", 3, {"labels": "predicted"}),
    ],
)
def test_study_variant_matches_equivalent_injection_attack(demo, study, row, settings):
    summary = heta.study(demo, study, victims="rgcn", steps=2).summary
    assert summary["drop"][row] == pytest.approx(
        compute_mean_f1_drop(heta.attack(demo, steps=2, **settings))
    )


def test_attack_comparison_shares_threat_model_and_reports_standard_deviation(demo):
    shared = {"features": "realistic", "steps": 2}
    result = heta.study(
        demo, "attacks", methods="heta,fga", rates=0.02, beta=9, repeats=2, victims="rgcn", **shared
    )
    runs = (
        heta.attack(demo, rate=0.02, beta=9, seed=n, surrogate_seed=n, **shared) for n in range(2)
    )
    drops = 100 * pd.Series([compute_mean_f1_drop(run, seed) for seed, run in enumerate(runs)])
    assert set(result.table["features"]) == {"realistic"}
    (bars,) = result.build_report().figures.values()
    (table,) = result.build_report().tables.values()
    assert [*bars.series[0].y, *bars.series[0].errors] == pytest.approx([drops.mean(), drops.std()])
    assert table.formatted_cells["Mean"][0] == f"{drops.mean():.1f} ± {drops.std():.1f}"
    row = result.build_report().data("table").iloc[0]
    assert [row["Rate"], row["Mean"], row["Mean sd"]] == pytest.approx(
        [0.02, drops.mean(), drops.std()]
    )


def test_adaptation_study_matches_native_adapted_and_untrained_attacks(demo, toy):
    result = heta.study(toy, "adaptation", origin="demo", rate=0.2, victims="rgcn")
    runs = [
        heta.attack(toy, rate=0.2),
        heta.adapt(heta.attack(demo, rate=0.2), toy, rate=0.2),
        heta.attack(toy, rate=0.2, generators="untrained"),
    ]
    assert result.summary["drop"].tolist() == pytest.approx(list(map(compute_mean_f1_drop, runs)))
    assert result.summary["seconds"].tolist() == [run.trace["seconds"][-1] for run in runs]
    assert result.table["unchanged"].tolist() == [None, True, None]
    assert "adapted from: demo (synthetic)" in result.build_report().tables["Table"].caption


def test_misclassification_by_degree_matches_networkx_reference(toy):
    table = heta.study(toy, "flip-rate", rate=0.1, victims="rgcn").table
    run = heta.attack(toy, rate=0.1, mu={"writes": 1})
    model = heta.train(toy, "rgcn")
    before, after = (model.predict(graph).argmax(1) for graph in (toy, run.attacked))
    nx_graph = nx.Graph((f"a{a}", f"p{p}") for a, p in run.attacked.edges["writes"].pairs.T)
    injected_nodes = {node for node in nx_graph if int(node[1:]) >= {"a": 14, "p": 30}[node[0]]}
    distances = nx.multi_source_dijkstra_path_length(nx_graph, injected_nodes, cutoff=2)
    nodes = pd.DataFrame(
        (min(sum(toy.edges["writes"].pairs[1] == i), 4), after[i] != toy.labels[i])
        for i in toy.split.test
        if f"p{i}" in distances and before[i] == toy.labels[i]
    )
    rows = table.loc[table["relation"] == "writes", ["node_degree", "exposed", "fell"]]
    assert len(rows) > 1
    assert (
        rows.to_numpy().tolist()
        == nodes.groupby(0)[1].agg(["size", "sum"]).reset_index().to_numpy().tolist()
    )


def test_median_degree_split_omits_relations_with_uniform_degree():
    rows = [("a", 1, 30), ("a", 2, 25), ("a", 4, 45), ("b", 1, 98), ("b", 2, 2)]
    degree_groups = split_at_median_degree(
        pd.DataFrame(rows, columns=["relation", "node_degree", "exposed"])
    )
    assert degree_groups["half"].tolist() == ["few", "few", "many"]


def test_attack_comparison_uses_same_victims_for_every_attack(toy):
    table = heta.study(toy, "attacks", methods="fgsm,dice", rates=0.05, victims="rgcn").table
    assert table[["white_box", "victim_seed"]].to_numpy().tolist() == [[False, 0]] * 2


def test_misclassification_by_degree_handles_no_exposed_test_nodes():
    result = heta.study(make_random_schema_graph(9), "flip-rate", victims="rgcn", rate=0.1, steps=2)
    assert set(result.build_report().tables["Table"].formatted_cells["Misclassified (%)"]) == {"–"}
    assert "nothing to compare" in result.build_report().finding
    assert result.build_report().figures["By degree"].series == []
