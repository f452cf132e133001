"""Tests that every registered attack respects its budget, is reproducible and is cached."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, reject
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import heta_core as heta
from heta_core.attacks.base import Proposal
from heta_core.attacks.injection.random_inject import RandomInject
from heta_core.attacks.registry import (
    ATTACKS,
    FLIP_ATTACKS,
    INJECTION_ATTACKS,
    make_random_baseline,
)
from heta_core.attacks.run import run_attack
from heta_core.errors import EditError, SettingError
from heta_core.graph import InjectNodes, NodeSet, Perturbation
from heta_core.models.registry import MODELS
from heta_core.store.codecs import encode_perturbation
from tests.attacks.fast_settings import get_fast_settings
from tests.graphs import make_random_schema_graph

parametrize_attack = pytest.mark.parametrize("method", ATTACKS)


def mark_ensembles_thorough(methods):
    """Add the pytest marker `thorough` to ensemble attacks, which train many models per graph."""
    return [
        pytest.param(method, marks=[pytest.mark.thorough] if "ensemble" in method else [])
        for method in methods
    ]


def serialize_edits(run):
    return {
        name: array.tolist() for name, array in encode_perturbation(run.perturbation).arrays.items()
    }


def get_edge_set(graph):
    return {(name, *pair) for name, edges in graph.edges.items() for pair in edges.pairs.T.tolist()}


@parametrize_attack
def test_attack_respects_budget_and_outperforms_random_baseline(method, demo):
    def compute_mean_f1_drop(run):
        mode = ATTACKS[method].default_mode
        # Poisoning trains each victim again for each run.
        victims = ["han", "hgt", "gtn"] if mode == "evasion" else ["gtn"]
        table = heta.evaluate(run, victims, mode=mode)
        return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()

    run = heta.attack(demo, method, rate=0.05, **{"copies": 1} if "ensemble" in method else {})
    changed = get_edge_set(run.attacked) ^ get_edge_set(demo)
    num_injected = run.attacked.num_nodes - demo.num_nodes
    if method in FLIP_ATTACKS:
        assert (num_injected, len(changed)) == (0, demo.num_edges * 5 // 100)
    else:
        assert num_injected == demo.num_nodes * 5 // 100
        assert len(changed) <= num_injected * demo.average_degree
    if make_random_baseline(run.spec).method != method:
        baseline_drops = [
            compute_mean_f1_drop(
                run_attack(demo, make_random_baseline(run.spec).offset_seed_fields(offset))
            )
            for offset in range(3)
        ]
        assert compute_mean_f1_drop(run) > max(baseline_drops) + 0.005


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("method", mark_ensembles_thorough(FLIP_ATTACKS))
@hypothesis_settings(max_examples=5)
@given(
    seed=st.integers(0, 10_000), source=st.sampled_from(list(MODELS)), single_relation=st.booleans()
)
def test_flip_attack_uses_exact_budget_on_random_schema(method, seed, source, single_relation):
    graph = make_random_schema_graph(seed)
    settings = get_fast_settings(method)
    relations = graph.schema.relation_names[: single_relation or None]
    if "source" in ATTACKS[method].model_fields:
        settings |= {"source": source, "candidates": 20}
    spec = ATTACKS[method](rate=0.25, relations=relations, seed=seed, **settings)
    try:
        spec.threat(graph)
    except SettingError:
        reject()
    changed = get_edge_set(run_attack(graph, spec).attacked) ^ get_edge_set(graph)
    assert len(changed) == graph.num_edges // 4
    assert {name for name, *_ in changed} <= set(relations)


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("method", INJECTION_ATTACKS)
@hypothesis_settings(max_examples=5)
@given(
    seed=st.integers(0, 10_000),
    features=st.sampled_from(["unbounded", "range", "realistic"]),
    degree=st.integers(1, 30),
)
@example(seed=2223, features="range", degree=1).via(
    "a relation outside the target type's receptive field"
)
def test_injection_respects_constraints_on_random_schema(method, seed, features, degree):
    graph = make_random_schema_graph(seed)
    settings = {"rate": 0.25, "steps": 3, "degree": degree, "features": features, "seed": seed}
    run = heta.attack(graph, method, **settings, **get_fast_settings(method))
    assert run.attacked.num_nodes == graph.num_nodes + graph.num_nodes // 4
    for name, nodes in graph.nodes.items():
        degrees = run.attacked.degrees(name)[nodes.count :]
        assert ((degrees >= 1) & (degrees <= degree)).all()
        if nodes.num_features:
            real_features = nodes.features.toarray()
            perturbed_features = run.attacked.nodes[name].features.toarray()
            assert np.array_equal(perturbed_features[: nodes.count], real_features)
            assert (
                features == "unbounded"
                or (
                    (perturbed_features >= real_features.min(0))
                    & (perturbed_features <= real_features.max(0))
                ).all()
            )


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("method", mark_ensembles_thorough(ATTACKS))
def test_same_seed_reproduces_run_with_empty_cache(method, toy, home, monkeypatch):
    first = heta.attack(toy, method, rate=0.2, **get_fast_settings(method))
    monkeypatch.setenv("HETA_HOME", str(home / "again"))
    assert serialize_edits(
        heta.attack(toy, method, rate=0.2, **get_fast_settings(method))
    ) == serialize_edits(first)
    assert serialize_edits(run_attack(toy, first.spec.offset_seed_fields(1))) != serialize_edits(
        first
    )


@pytest.mark.usefixtures("short_training")
@parametrize_attack
def test_predicted_label_attack_is_independent_of_true_test_labels(method, toy):
    labels = toy.labels.copy()
    labels[toy.split.test] = (labels[toy.split.test] + 1) % 3
    first, second = (
        heta.attack(graph, method, rate=0.2, labels="predicted", **get_fast_settings(method))
        for graph in (toy, replace(toy, labels=labels))
    )
    assert serialize_edits(first) == serialize_edits(second)


@pytest.mark.usefixtures("short_training")
@parametrize_attack
def test_repeated_attack_is_loaded_from_cache(method, toy, monkeypatch):
    first = heta.attack(toy, method, rate=0.1, **get_fast_settings(method))
    monkeypatch.setattr(ATTACKS[method], "propose", None)
    assert serialize_edits(
        heta.attack(toy, method, **first.spec.resolve_settings(toy))
    ) == serialize_edits(first)


def test_proposal_over_budget_raises_edit_error(toy, home, monkeypatch):
    over_budget = Proposal(Perturbation((InjectNodes(1, "venue", 6),)))
    monkeypatch.setattr(RandomInject, "propose", lambda *args: over_budget)
    with pytest.raises(EditError, match="budget of 5"):
        heta.attack(toy, "random-inject", rate=0.1)


def test_node_budget_has_no_floating_point_rounding_error(toy):
    graph = replace(toy, nodes={**toy.nodes, "venue": NodeSet(51)})
    assert int(0.29 * graph.num_nodes) == 28
    assert RandomInject(rate=0.29).threat(graph).nodes == 29


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mu": [0, 0, 0]}, "μ .* all zero"),
        ({"mu": {"paper-lab": -1}}, "μ .* negative"),
        ({"mu": [1, 2]}, "one value each for: paper-lab"),
        ({"mu": {"paper-cat": 1}}, "no relation 'paper-cat'"),
        ({"beta": 0}, "β .* greater than 0"),
        ({"beta": float("nan")}, "β .* finite"),
        ({"rate": 0.0001}, "gives no node"),
        ({"rate": 5}, "rate.*less than or equal to 0.5"),
        ({"rate": 0.5, "degree": 99_999}, "exceed the limit"),
        ({"degree": 0}, "K"),
        ({"features": "any"}, "'unbounded', 'range' or 'realistic'"),
        ({"betta": 2}, "no setting 'betta'"),
        ({"method": "dice", "rate": 1e-5}, "gives no flip"),
        ({"method": "dice", "relations": "cites"}, "no relation 'cites'"),
        ({"method": "dice", "relations": []}, "Relations"),
        ({"method": "fgsm", "source": "gcn"}, "no model 'gcn'"),
        ({"method": "fgsm", "samples": 3}, "no setting 'samples'"),
        ({"method": "ea-fgsm", "keep": 0}, "p .* greater than 0"),
        ({"method": "pgd", "shares": [4, 1]}, "one value each for: paper-lab"),
        ({"method": "pgd", "shares": [0, 0, 0]}, "all zero"),
        ({"method": "rohe-attack", "relation": "cites"}, "relation of the paper nodes"),
        ({"generators": "nothing"}, "no saved run 'nothing'"),
        ({"train_share": 0}, "Training fraction"),
        ({"targets": "paper:999999"}, "no node paper:999999"),
        ({"targets": "lab:1"}, "has no class. Choose a paper"),
        ({"targets": [-1]}, "Targets"),
        ({"targets": 1, "wanted": "Cats"}, "no class 'Cats'"),
        ({"targets": 1, "wanted": 9}, "no class 9"),
        ({"wanted": 1}, "needs targets"),
        ({"method": "dice", "targets": 1}, "no setting 'targets'"),
        ({"method": "ensemble-flip", "surrogates": "rgcn+magic"}, "no defence 'magic'"),
        ({"method": "nettack"}, "Choose from: heta"),
    ],
)
def test_invalid_setting_raises_descriptive_error(demo, settings, message):
    with pytest.raises(SettingError, match=message):
        heta.attack(demo, **settings)
