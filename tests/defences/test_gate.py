"""Tests that `MODEL+gate` decides a node by its own features, and that its certificate holds."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.run import run_attack
from heta_core.attacks.structure.ensemble.spec import RelaxedFlip
from heta_core.defences.gate import MAX_ERROR_FRACTION, fit_gate
from heta_core.defences.linear_classifier import (
    _fit_logistic_regression,
    load_or_fit_linear_classifier,
)
from heta_core.errors import SettingError
from heta_core.graph import EdgeSet, NodeSet
from heta_core.models.metrics import compute_f1_scores
from heta_core.models.registry import configure_model, get_model_label, normalize_model_name
from heta_core.progress import ignore_progress
from tests.attacks.fast_settings import get_fast_settings
from tests.defences.gate_graph import (
    add_noisy_class_features,
    make_gate_graph,
    replace_target_features,
)
from tests.defences.user_defences import build_parity_filter
from tests.graphs import make_random_schema_graph
from tests.models.user_modules import TwoBranch, make_pretrained_victim

pytestmark = pytest.mark.usefixtures("short_training", "registries")
GATE = "gate:graph_fraction=0.5"


@pytest.fixture(scope="module")
def graph():
    return make_gate_graph()


def edit_graph_arbitrarily(graph, rng):
    """Inject up to 200 nodes of each type with large features, and replace every edge."""
    nodes = {}
    for node_type, node_set in graph.nodes.items():
        count = int(rng.integers(200))
        rows = 10 ** rng.uniform(-2, 3) * rng.normal(size=(count, node_set.num_features))
        features = sparse.vstack([node_set.features, rows]) if node_set.num_features else None
        nodes[node_type] = NodeSet(node_set.count + count, features)
    edges = {
        relation.name: EdgeSet.from_endpoints(
            *np.nonzero(rng.random((nodes[relation.head].count, nodes[relation.tail].count)) < 0.02)
        )
        for relation in graph.schema.relations
    }
    num_injected = nodes[graph.schema.target].count - len(graph.labels)
    labels = np.pad(graph.labels, (0, num_injected), constant_values=-1)
    return replace(graph, nodes=nodes, edges=edges, labels=labels)


def assert_certified_outputs_unchanged(model, graph, edited_graph):
    nodes = np.flatnonzero(heta.certify(model, graph).certified_mask)
    assert len(nodes)
    assert_array_equal(model.predict(edited_graph)[nodes], model.predict(graph)[nodes])


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10_000),
    name=st.sampled_from(
        [
            f"han+{GATE}",
            f"hgt+{GATE}",
            f"rgcn+purify+{GATE}",
            f"simplehgn+{GATE}+purify",
            f"rgcn:protocol=inductive+{GATE}+purify",
        ]
    ),
)
def test_arbitrary_edits_leave_certified_probabilities_bitwise_equal(seed, name):
    graph = add_noisy_class_features(make_random_schema_graph(seed), seed)
    edited_graph = edit_graph_arbitrarily(graph, np.random.default_rng(seed))
    assert_certified_outputs_unchanged(heta.train(graph, name), graph, edited_graph)


@pytest.mark.parametrize("method", ATTACKS)
def test_white_box_attack_changes_no_certified_prediction(graph, method):
    name = f"rgcn+{GATE}"
    spec = ATTACKS[method](rate=0.3, **get_fast_settings(method))
    if hasattr(spec, "make_white_box_spec"):
        spec = spec.make_white_box_spec(name, 0)
    elif "source" in type(spec).model_fields:
        spec = spec.replace_settings(source=name, source_seed=0)
    run = run_attack(graph, spec)
    assert len(run.perturbation)
    assert_certified_outputs_unchanged(heta.train(graph, name), graph, run.attacked)


@pytest.mark.parametrize(
    "kind",
    [
        "registered",
        "pretrained",
        "user defence",
        pytest.param("adversarial", marks=pytest.mark.thorough),
    ],
)
def test_gate_certifies_any_model_and_leaves_other_nodes_to_it(graph, kind):
    heta.register_model("registered", TwoBranch)
    make_pretrained_victim(graph, "pretrained")
    heta.register_defence("mine", build_parity_filter)
    name = {"user defence": "rgcn+mine", "adversarial": "rgcn+adversarial"}.get(kind, kind)
    model = heta.train(graph, f"{name}+gate", graph_fraction=0.5)
    edited_graph = edit_graph_arbitrarily(graph, np.random.default_rng(0))
    assert_certified_outputs_unchanged(model, graph, edited_graph)
    nodes = np.flatnonzero(~heta.certify(model, graph).certified_mask)
    probabilities = model.predict(edited_graph)[nodes]
    assert_array_equal(probabilities, heta.train(graph, name).predict(edited_graph)[nodes])
    assert (probabilities != model.predict(graph)[nodes]).any()


def test_user_defence_around_gate_voids_certificate_and_keeps_gradients(graph):
    heta.register_defence("mine", build_parity_filter)
    model = heta.train(graph, f"rgcn+{GATE}+mine")
    certificate = heta.certify(model, graph)
    assert not certificate.certified_mask.any()
    assert "+gate as the last defence" in repr(certificate)
    assert model.network.masking.describe_inputs() == ""


def test_gate_logits_do_not_depend_on_batch_or_order_of_summation(graph):
    features = np.random.default_rng(0).normal(size=(30, 700)).astype(np.float32)
    graph = replace_target_features(graph, features)
    gate = fit_gate(graph.copy_without_test_labels(), 0.5, ignore_progress)
    expected = gate.compute_graph_logits(graph)
    x = torch.tensor(features)
    assert torch.equal(torch.cat([gate(SimpleNamespace(dense=row[None])) for row in x]), expected)
    gate.weight, gate.max_abs = gate.weight.flip(0), gate.max_abs.flip(0)
    assert torch.equal(gate(SimpleNamespace(dense=x.flip(1))), expected)


def test_gate_follows_features_instead_of_node_index(graph):
    model = heta.train(graph, f"rgcn+{GATE}")
    order = np.random.default_rng(0).permutation(30)
    permuted_graph = replace_target_features(graph, graph.nodes["paper"].features[order])
    mask = heta.certify(model, permuted_graph).certified_mask
    assert_array_equal(mask, heta.certify(model, graph).certified_mask[order])
    assert_array_equal(model.predict(permuted_graph)[mask], model.predict(graph)[order][mask])


def test_default_gate_is_fitted_without_edges_or_test_nodes(graph):
    features = graph.nodes["paper"].features.toarray()
    features[graph.split.test] *= -50
    other_graph = replace(
        replace_target_features(graph, features),
        edges={name: EdgeSet(edges.keys[:1]) for name, edges in graph.edges.items()},
    )
    first, second = (
        heta.train(training_graph, name, seed=seed).network.gate.state_dict()
        for training_graph, name, seed in ((graph, "rgcn+gate", 0), (other_graph, "han+gate", 1))
    )
    assert first["threshold"].isfinite()
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_default_threshold_is_lowest_within_error_limit(demo):
    graph = demo.copy_without_test_labels()
    classifier = load_or_fit_linear_classifier(graph, ignore_progress)
    gate = fit_gate(graph, None, ignore_progress)
    logits = torch.tensor(classifier.held_out_logits)
    is_error = classifier.held_out_logits.argmax(1) != classifier.held_out_labels
    assert len(logits) == len(graph.split.train_val_indices)
    gate.threshold += 1e-5
    assert is_error[gate.compute_gated_mask(logits)].sum() == MAX_ERROR_FRACTION * len(logits)
    expected = graph.nodes["paper"].features / classifier.max_abs @ classifier.weight
    assert gate.compute_graph_logits(graph).numpy() == pytest.approx(
        expected + classifier.bias, abs=1e-3
    )


def test_logistic_regression_matches_scikit_learn(graph):
    x = graph.nodes["paper"].features.astype(float)
    parameters = _fit_logistic_regression(x, np.eye(3)[graph.labels], 2.0)
    design = np.column_stack([x.toarray() - x.mean(0), np.ones(30)])
    expected = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-8).fit(design, graph.labels)
    assert x @ parameters[:-1] + parameters[-1] == pytest.approx(
        expected.decision_function(design), abs=5e-3
    )


def test_small_variation_around_large_offset_is_classified(graph):
    years = 2000.0 + 5 * graph.labels[:, None]
    year_graph = replace_target_features(graph, years)
    model = heta.train(year_graph, "rgcn+gate", graph_fraction=0)
    assert heta.certify(model, year_graph).certified_scores == (1, 1)


@pytest.mark.parametrize(("fraction", "expected_count"), [(0, 0), (0.5, 9), (5 / 6, 15), (1, 18)])
def test_graph_fraction_counts_nodes_outside_training_set(graph, fraction, expected_count):
    mask = heta.certify(
        heta.train(graph, "rgcn+gate", graph_fraction=fraction), graph
    ).certified_mask
    assert (~mask[12:]).sum() == expected_count


@pytest.mark.parametrize("features", [None, np.ones((30, 2)), np.zeros((30, 2))])
def test_missing_or_constant_features_certify_nothing(graph, features):
    graph = replace(graph, nodes={**graph.nodes, "paper": NodeSet(30, features)})
    for name in ("rgcn+gate", f"rgcn+{GATE}"):
        model = heta.train(graph, name)
        assert not heta.certify(model, graph).certified_mask.any()
        assert_array_equal(model.predict(graph), heta.train(graph, "rgcn").predict(graph))


def test_mlp_is_certified_and_graph_models_are_not(graph):
    for name in ("mlp", "mlp:protocol=inductive+purify", f"mlp+{GATE}"):
        certificate = heta.certify(heta.train(graph, name), graph)
        assert certificate.certified_mask.all()
        assert certificate.certified_scores == certificate.clean_scores
    for name in ("rgcn", "rgcn+purify"):
        assert heta.certify(heta.train(graph, name), graph).certified_scores == (0, 0)


def test_mlp_prediction_within_rounding_of_tie_is_not_certified(graph):
    model = heta.train(graph, "mlp")
    model.network.classifier.weight.zero_()
    model.network.classifier.bias.copy_(torch.tensor([1, 1 + 2**-22, 0]))
    assert not heta.certify(model, graph).certified_mask.any()


def test_certified_scores_bound_every_assignment_of_uncertified_nodes(graph):
    certificate = heta.certify(heta.train(graph, f"rgcn+{GATE}"), graph)
    test_nodes = graph.split.test
    is_uncertified = ~certificate.certified_mask[test_nodes]
    predictions = certificate.predictions[test_nodes]
    scores = []
    for classes in product(range(3), repeat=is_uncertified.sum()):
        predictions[is_uncertified] = classes
        scores.append(compute_f1_scores(graph.labels[test_nodes], predictions))
    min_micro_f1, min_macro_f1 = np.min(scores, 0)
    assert certificate.certified_scores.micro_f1 == min_micro_f1 > 0
    assert 0 < certificate.certified_scores.macro_f1 <= min_macro_f1


def test_untargeted_ensemble_attacks_only_uncertified_nodes(graph):
    model = heta.train(graph, f"rgcn+{GATE}")
    mask = heta.certify(model, graph).certified_mask
    criterion = heta.SurrogateEnsemble(RelaxedFlip(), graph, [model]).criterion
    assert criterion.nodes.tolist() == [node for node in graph.split.test if not mask[node]]


def test_gate_setting_is_part_of_canonical_name():
    name = normalize_model_name("RGCN + Gate: graph_fraction=0.20 + purify")
    assert name == "rgcn+gate:graph_fraction=0.2+purify"
    assert get_model_label(name) == "RGCN + gate (graph fraction 0.2) + purify"
    assert configure_model(name, graph_fraction=None, num_layers=3) == (
        "rgcn:num_layers=3+gate+purify"
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rgcn+gate:graph_fraction=2", "Graph fraction"),
        ("rgcn+gate:graph_fraction=nan", "Graph fraction"),
        ("rgcn+gate:num_layers=2", "no setting 'num_layers'"),
        ("rgcn:graph_fraction=0.1+gate", "no setting 'graph_fraction'"),
        ("rgcn+gate+gate:graph_fraction=0.1", "must be written"),
        ("rgcn+gate+adversarial", "must be written"),
    ],
)
def test_invalid_gate_name_is_rejected(name, message):
    with pytest.raises(SettingError, match=message):
        normalize_model_name(name)


def test_certify_rejects_name_and_unrelated_graph(graph, demo):
    with pytest.raises(SettingError, match=r"result of heta\.train"):
        heta.certify("rgcn+gate", graph)
    with pytest.raises(SettingError, match="not an edited copy"):
        heta.certify(heta.train(graph, "rgcn+gate"), demo)
