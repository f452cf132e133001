from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import heta_core as heta
from heta_core.attacks.criterion import Criterion
from heta_core.attacks.pruning import filter_edge_edits
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.attacks.structure.ensemble.spec import EnsembleFlip
from heta_core.attacks.targeted import TargetedAttackMixin
from tests.attacks.fast_settings import get_fast_settings
from tests.graphs import make_toy_graph

TARGETED_METHODS = [
    method
    for method, attack_class in ATTACKS.items()
    if issubclass(attack_class, TargetedAttackMixin)
]
SURROGATE_BY_METHOD = {"heta": ("surrogate", 0), "fga": ("plain-gcn", 0)}


def get_correct_test_nodes(graph, model, probability):
    """Sort the correctly classified test nodes by |predicted probability − `probability`|."""
    test = graph.split.test
    probabilities = model.predict(graph)
    test = test[probabilities[test].argmax(1) == graph.labels[test]]
    return test[np.abs(probabilities[test].max(1) - probability).argsort()].tolist()


@pytest.mark.parametrize("has_target_class", [False, True], ids=["any class", "one class"])
# test_meta_flip.py has this test for a retrained model.
@pytest.mark.parametrize(
    "method", [method for method in TARGETED_METHODS if method not in ("rohe-attack", "meta-flip")]
)
def test_targeted_attack_misclassifies_target_on_surrogate_with_small_budget(
    demo, method, has_target_class
):
    name, seed = SURROGATE_BY_METHOD.get(method, ("rgcn", 1000))
    model = heta.train(demo, name, seed=seed)
    node = get_correct_test_nodes(demo, model, 0.6)[0]
    target_class = int(model.predict(demo)[node].argsort()[-2]) if has_target_class else None
    settings = {"surrogates": "rgcn"} if method.startswith(("ensemble", "camouflage")) else {}
    run = heta.attack(demo, method, targets=node, wanted=target_class, confidence=0.01, **settings)
    y_pred = model.predict(run.attacked)[node].argmax()
    assert y_pred == target_class if has_target_class else y_pred != demo.labels[node]
    if method == "camouflage-inject":
        # Its edges are not pruned, because each node keeps the degree of a real one.
        assert sum(edit.count for edit in run.perturbation.injections) <= 10
    else:
        # FGA only copies real features, so each injected node has a small effect.
        assert len(run.perturbation) <= (100 if method == "fga" else 10)
    (row,) = heta.evaluate(run, model).to_dict("records")
    assert (row["targets"], row["clean_targets_fallen"], row["attacked_targets_fallen"]) == (
        1,
        0,
        1,
    )


def test_reverting_any_flip_of_targeted_attack_restores_correct_prediction(demo):
    model = heta.train(demo, "hgt")
    node = get_correct_test_nodes(demo, model, 1)[0]
    run = run_attack(demo, EnsembleFlip(targets=node, confidence=0).make_white_box_spec("hgt", 0))
    indices = np.arange(len(run.perturbation))
    assert len(indices) > 1
    assert model.predict(run.attacked)[node].argmax() != demo.labels[node]
    for index in indices:
        ablated_graph = filter_edge_edits(demo, run.perturbation, indices != index).apply_to_graph(
            demo
        )
        assert model.predict(ablated_graph)[node].argmax() == demo.labels[node]


def test_target_nodes_are_classified_as_class_given_by_index_or_name(demo):
    model = heta.train(demo, "rgcn", seed=1000)
    nodes = [node for node in get_correct_test_nodes(demo, model, 0.9) if demo.labels[node] != 1][
        :6
    ]
    run = heta.attack(demo, "fgsm", targets=nodes, wanted=1)
    assert (model.predict(run.attacked)[nodes].argmax(1) == 1).all()
    assert len(run.perturbation) < 40
    keys = ",".join(f"paper:{node}" for node in nodes)
    named = heta.attack(demo, "fgsm", targets=keys, wanted=demo.class_names[1].upper())
    assert named.attacked.digest == run.attacked.digest
    assert f"targeting 6 nodes, with target class {demo.class_names[1]}" in named.description
    assert heta.open_run(heta.save_run(named)).spec == named.spec


def test_attack_lowers_true_class_probability_of_misclassified_target(demo):
    source = heta.train(demo, "rgcn", seed=1000)
    clean_probabilities = source.predict(demo)[demo.split.test, demo.labels[demo.split.test]]
    node = demo.split.test[clean_probabilities.argmin()]
    run = heta.attack(demo, "fgsm", targets=node)
    assert 0 < len(run.perturbation) < 10
    assert source.predict(run.attacked)[node, demo.labels[node]] < clean_probabilities.min()


def test_targets_and_class_accept_strings_and_numpy_values(demo):
    specs = [Fgsm(targets="3,5", wanted="1"), Fgsm(targets=np.array([5, 3]), wanted=np.int64(1))]
    assert [
        (spec.get_target_nodes(demo).tolist(), spec.get_target_class(demo)) for spec in specs
    ] == [([3, 5], 1)] * 2


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("method", TARGETED_METHODS)
def test_predicted_label_attack_is_independent_of_true_target_label(toy, method):
    node = int(toy.split.test[0])
    labels = toy.labels.copy()
    labels[node] = (labels[node] + 1) % 3
    settings = {"rate": 0.1, "targets": node, "labels": "predicted", "confidence": 2}
    settings |= get_fast_settings(method)
    runs = [heta.attack(graph, method, **settings) for graph in (toy, replace(toy, labels=labels))]
    first, second = (run.perturbation.apply_to_graph(toy).digest for run in runs)
    assert first == second != toy.digest


@given(seed=st.integers(0, 10_000), has_target_class=st.booleans())
def test_margins_after_increment_match_per_class_computation(seed, has_target_class):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(2, 5, 4, generator=generator)
    increment = torch.rand(2, 5, generator=generator)
    criterion = Criterion(
        torch.arange(5), torch.randint(4, (5,), generator=generator), has_target_class, 0.3
    )
    expected = [
        criterion.compute_margins(logits + increment[..., None] * column) for column in torch.eye(4)
    ]
    assert_close(
        criterion.compute_margins_after_increment(logits, increment), torch.stack(expected, -1)
    )


@given(seed=st.integers(0, 100))
def test_filtering_edges_preserves_injected_features_and_neighbors(seed):
    graph = make_toy_graph()
    rng = np.random.default_rng(seed)
    perturbation = heta.attack(graph, "random-inject", rate=0.3, degree=1, seed=seed).perturbation
    keep_mask = rng.random(perturbation.num_added_edges) < 0.5

    def list_injected_edges(perturbation):
        attacked = perturbation.apply_to_graph(graph)
        injected_edges = []
        for directed_relation in graph.schema.directed_relations:
            features = attacked.nodes[directed_relation.sender].features
            for injected_node, neighbor in attacked.get_directed_edge_index(directed_relation).T:
                if injected_node >= graph.nodes[directed_relation.sender].count:
                    row = () if features is None else tuple(features[[injected_node]].toarray()[0])
                    injected_edges.append((directed_relation, neighbor, row))
        return injected_edges

    filtered = filter_edge_edits(graph, perturbation, keep_mask)
    assert filtered.num_injected_nodes == filtered.num_added_edges == keep_mask.sum()
    assert set(list_injected_edges(filtered)) <= set(list_injected_edges(perturbation))
