"""Tests that per-node predictions and edit attributions match explicitly perturbed graphs."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix

import heta_core as heta
from heta_core.errors import EditError, SettingError
from heta_core.explain import feature_comparison, node_selection
from heta_core.explain.edit_attribution import compute_edit_attribution
from heta_core.explain.ego_subgraph import sample_ego_subgraph
from heta_core.explain.manual_edits import apply_manual_edits
from heta_core.explain.prediction_analysis import compute_confusion_matrix, project_logits
from heta_core.explain.replay import Replay
from heta_core.graph import AddEdges, NodeSet, Perturbation, RemoveEdges
from heta_core.graph.identifiers import find_node, format_node_key, search_nodes
from heta_core.models.registry import VICTIMS


def convert_to_networkx(*graphs):
    union = nx.Graph()
    for graph in graphs:
        for relation in graph.schema.relations:
            pairs = graph.edges[relation.name].pairs.T.tolist()
            union.add_edges_from(((relation.head, a), (relation.tail, b)) for a, b in pairs)
    return union


def iter_inverse_edits(run):
    """Yield each edge that the attack added or removed, with the edit that reverts it."""
    for edit in run.perturbation.edits:
        if isinstance(edit, AddEdges | RemoveEdges):
            relation = run.graph.schema.get_relation(edit.relation)
            inverse_class = RemoveEdges if isinstance(edit, AddEdges) else AddEdges
            for head, tail in edit.pairs.T.tolist():
                edge = relation.name, (relation.head, head), (relation.tail, tail)
                yield edge, inverse_class(1, relation.name, [head, tail])


def predict_after_edits(run, model, edits, index):
    return model.predict(Perturbation(tuple(edits)).apply_to_graph(run.attacked))[index]


def test_node_categories_match_their_definitions(demo):
    replay = Replay.from_run(heta.attack(demo, rate=0.05), ["hgt", "rgcn", "gtn"])
    run = replay.run
    test = demo.split.test
    before, after = (
        {n: m.predict(g).argmax(1)[:1500] == demo.labels for n, m in replay.models.items()}
        for g in (demo, run.attacked)
    )
    clean = convert_to_networkx(demo)
    attacked = convert_to_networkx(run.attacked)
    misclassified_by = {i: {n for n in before if before[n][i] and not after[n][i]} for i in test}
    correct_for_all = [i for i in test if all(is_correct[i] for is_correct in before.values())]
    expected = {
        "flipped": {i for i in test if "hgt" in misclassified_by[i]},
        "every": {i for i in test if len(misclassified_by[i]) == 3},
        "only": {i for i in correct_for_all if misclassified_by[i] == {"hgt"}},
        "resisted": {
            i
            for i in test
            if before["hgt"][i]
            and after["hgt"][i]
            and attacked.degree["paper", i] > clean.degree["paper", i]
        },
    }
    for category, indices in expected.items():
        assert (
            {index for _, index in node_selection.select_nodes(replay, category, "hgt")}
            == indices
            != set()
        )


def test_reverting_single_edit_restores_correct_prediction(flip_replay, demo):
    nodes = node_selection.select_nodes(flip_replay, "single", "rgcn")
    assert len(nodes) > 5
    for node in nodes[:5]:
        (inverse,) = (
            inverse for edge, inverse in iter_inverse_edits(flip_replay.run) if node in edge
        )
        output = predict_after_edits(
            flip_replay.run, flip_replay.models["rgcn"], [inverse], node[1]
        )
        assert (
            output.argmax()
            == demo.labels[node[1]]
            != flip_replay.attacked_probabilities["rgcn"][node[1]].argmax()
        )


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("method", ["random-inject", "dice"])
def test_edit_attribution_matches_prediction_with_each_edit_reverted(toy, victim, method):
    run = heta.attack(toy, method, rate=0.1)
    replay = Replay.from_run(run, [victim])
    node = ("paper", int(toy.split.test[0]))
    groups = {}
    for edge, inverse in iter_inverse_edits(run):
        injected = [
            run.attacked.get_node_name(*n)
            for n in edge[1:]
            if n in replay.edit_index.injection_steps
        ]
        endpoints = [run.attacked.get_node_name(*n) for n in edge[1:] if n != node] or [
            toy.get_node_name(*node)
        ]
        verb = "added" if isinstance(inverse, RemoveEdges) else "removed"
        groups.setdefault(
            injected[0] if injected else f"{verb}: {' — '.join(endpoints)} ({edge[0]})", []
        ).append(inverse)
    attribution = compute_edit_attribution(replay, victim, node, max_edits=1000)
    expected = {
        name: predict_after_edits(run, replay.models[victim], edits, node[1])[attribution.label]
        for name, edits in groups.items()
    }
    measured = dict(zip(attribution.table["edit"], attribution.table["probability"], strict=True))
    assert measured == pytest.approx(expected, abs=1e-4)
    assert attribution.label == replay.clean_probabilities[victim][node[1]].argmax()
    assert attribution.num_edits == len(groups)


def test_truncated_attribution_finds_same_top_edit_as_exhaustive(flip_replay):
    for node in node_selection.select_nodes(flip_replay, "flipped", "rgcn")[::60]:
        truncated, exhaustive = (
            compute_edit_attribution(flip_replay, "rgcn", node, max_edits).table
            for max_edits in (20, 1000)
        )
        assert len(truncated) == 20 < len(exhaustive)
        assert truncated["edit"][0] == exhaustive["edit"][0]


def test_attribution_report_omits_edits_without_effect_and_counts_them(flip_replay):
    node = node_selection.select_default_node(flip_replay, "rgcn")
    margin_changes = compute_edit_attribution(flip_replay, "rgcn", node, 200).table["regained"]
    expected = [change for change in margin_changes if f"{change:z.2f}" != "0.00"]
    assert 0 < len(expected) < 200
    report = heta.view(
        "blame", flip_replay.run, victims="rgcn", node=format_node_key(node), tried=200
    )
    assert list(report.data("edits")["Margin regained"]) == pytest.approx(expected)
    assert len(report.data("attribution")) == min(len(expected), 10)
    assert f"Omitted: {200 - len(expected)} edits" in report.get_caption("edits")


@pytest.mark.parametrize(
    ("kind", "title"), [("flipped", "Flipped"), ("single", "Flipped by a single edge")]
)
def test_case_table_is_selected_by_its_released_title(demo_run, kind, title):
    report = heta.view("cases", demo_run, victims="rgcn", kind=kind)
    assert title not in report.tables and len(report.data(title))


@pytest.mark.parametrize("steps", [10, 200])
def test_prediction_change_search_returns_exact_step_indices(demo, steps):
    run = heta.attack(demo, "random-inject", rate=0.3, degree=20, steps=steps)
    replay = Replay.from_run(run, ["rgcn"])
    assert len(replay.evaluated_steps) == min(steps + 1, 41)
    for node in node_selection.select_nodes(replay, "flipped", "rgcn")[:3]:
        class_by_step = replay.find_prediction_changes("rgcn", node)
        assert class_by_step
        for step, label in class_by_step.items():
            outputs = [
                replay.models["rgcn"].predict(run.after(s))[node[1]] for s in (step - 1, step)
            ]
            assert outputs[0].argmax() != outputs[1].argmax() == label


@pytest.mark.parametrize("num_neighbors", [4, 24])
@pytest.mark.parametrize("fixture_name", ["demo_replay", "flip_replay"])
def test_ego_subgraph_is_induced_and_bounded(request, fixture_name, num_neighbors):
    replay = request.getfixturevalue(fixture_name)
    full_graph = convert_to_networkx(replay.graph, replay.run.attacked)
    edited = convert_to_networkx(replay.edit_index.edited_edge_graph)
    hub = max(full_graph, key=full_graph.degree)
    for center in (
        hub,
        *list(replay.edit_index.injection_steps)[-1:],
        node_selection.select_default_node(replay, "rgcn"),
    ):
        subgraph = sample_ego_subgraph(
            [replay.edit_index], center, replay.misclassifying_victim_counts, num_neighbors, 6
        )
        induced = full_graph.subgraph(subgraph.parents)
        assert 1 < len(induced) <= 1 + num_neighbors + 6
        assert {frozenset(endpoints) for _, *endpoints in subgraph.edges} == set(
            map(frozenset, induced.edges)
        )
    assert set() < set(edited[center]) <= set(induced)


def test_manual_edits_produce_expected_graph(toy):
    start = Replay.from_run(heta.attack(toy, "random-inject", rate=0.1), ["rgcn"]).edit_index
    cites = toy.edges["cites"].pairs.T.tolist()
    head, tail = next(pair for pair in cites if pair[::-1] not in cites)
    before = convert_to_networkx(start.edited)
    injected_node = ("paper", start.edited.nodes["paper"].count)
    non_neighbor = next(n for n in before if n[0] == "author" and n not in before["paper", 3])
    manual_edits = [
        ("remove", "cites", f"paper:{head}", f"paper:{tail}"),
        ("add", "writes", "paper:3", format_node_key(non_neighbor)),
        ("inject", "cites", "paper:4", "paper:9"),
    ]
    changes, descriptions, _ = apply_manual_edits(start, manual_edits)
    after = convert_to_networkx(changes.edited)
    old, new = (set(map(frozenset, graph.edges)) for graph in (before, after))
    assert new - old == {
        frozenset([("paper", 3), non_neighbor]),
        frozenset([("paper", 4), injected_node]),
    }
    assert old - new == {frozenset([("paper", head), ("paper", tail)])}
    rows = changes.edited.nodes["paper"].features[[9, injected_node[1]]].toarray()
    assert (rows[0] == rows[1]).all()
    assert [text.split()[0] for text in descriptions] == ["Removed", "Added", "Injected"]
    for repeated_edit, reason in zip(
        manual_edits, ("does not exist", "already exists"), strict=False
    ):
        with pytest.raises(EditError, match=reason):
            apply_manual_edits(changes, [repeated_edit])
    with pytest.raises(SettingError, match="joins a paper to a paper"):
        apply_manual_edits(start, [("add", "cites", "paper:1", "author:1")])


def test_find_node_accepts_key_or_name_and_reports_ambiguity(demo):
    assert (
        find_node(demo, "lab:7")
        == find_node(demo, demo.get_node_name("lab", 7).upper())
        == ("lab", 7)
    )
    assert search_nodes(demo, "letters HARBOUR") == [("journal", 0)]
    accented = replace(demo, nodes={**demo.nodes, "tag": NodeSet(480, names=("Amélie",))})
    assert find_node(accented, "amelie") == ("tag", 0)
    names = demo.nodes["paper"].names
    duplicate_name = next(name for name in names if names.count(name) > 1)
    for text, message in (
        (duplicate_name, "Several nodes"),
        ("harbour", "lab:0"),
        ("lab:480", "fewer"),
    ):
        with pytest.raises(SettingError, match=message):
            find_node(demo, text)


def test_logit_projection_and_confusion_matrix_match_scikit_learn(demo_replay, demo):
    before = demo_replay.clean_probabilities["hgt"]
    after = demo_replay.attacked_probabilities["hgt"]
    test = demo.split.test
    logits = [
        np.log(p, dtype=float) - np.log(p, dtype=float).mean(1)[:, None] for p in (before, after)
    ]
    reference = PCA(2).fit(logits[0][test])
    points, variance_ratio = project_logits(demo, before, after)
    for stage_points, stage_logits in zip(points, logits, strict=True):
        np.testing.assert_allclose(stage_points, reference.transform(stage_logits), atol=1e-6)
    assert variance_ratio == pytest.approx(reference.explained_variance_ratio_.sum())
    expected = confusion_matrix(demo.labels[test], after[test].argmax(1))
    assert (compute_confusion_matrix(demo, after) == expected).all()


def test_injected_features_are_ranked_named_and_matched_by_cosine(demo_replay, demo):
    attacked = demo_replay.run.attacked
    node = next(iter(demo_replay.edit_index.injection_steps))
    rows = attacked.nodes[node[0]].features.toarray()
    table = feature_comparison.rank_node_features(demo, attacked, node)
    names = demo.nodes[node[0]].feature_names
    assert list(table["value"]) == sorted(rows[node[1]][rows[node[1]] != 0], reverse=True)
    assert [rows[node[1], names.index(name)] for name in table["feature"]] == list(table["value"])
    real = rows[: demo.nodes[node[0]].count]
    cosines = real @ rows[node[1]] / np.linalg.norm(real, axis=1).clip(1e-9)
    assert feature_comparison.find_most_similar_node(demo, attacked, node) == (
        node[0],
        cosines.argmax(),
    )


def test_acm_feature_names_match_term_nodes(datasets):
    graph = heta.load_graph("acm")
    papers = graph.nodes["paper"]
    assert (np.stack(papers.features.nonzero()) == graph.edges["paper-term"].pairs).all()
    assert papers.feature_names == graph.nodes["term"].names
