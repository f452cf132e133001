"""Tests of the public classes with which a user writes a gradient attack."""

import numpy as np
import pytest
import torch
from scipy import sparse

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("registries", "short_training")


class TopGradientFlip(heta.FlipAttack, heta.EnsembleAttack):
    """Removes the edges whose gradient lowers the loss most."""

    method = "top-gradient"

    def propose(self, graph, device, progress):
        ensemble = heta.train_surrogate_ensemble(self, graph, device, progress)
        candidates = heta.CandidateEdges.from_perturbation(graph, heta.Perturbation(), device)
        flips = candidates.flips.clone().requires_grad_()
        loss = ensemble.criterion.compute_loss(ensemble.compute_logits(candidates, flips))
        (gradient,) = torch.autograd.grad(loss, flips)
        best = gradient.argsort()[: self.threat(graph).flips]
        perturbation = heta.flip_log(graph, candidates.edge_triples[:, best].numpy())
        if self.targets:
            perturbation = heta.prune_perturbation(ensemble, perturbation)
        return heta.Proposal(perturbation, ensemble.model_digests)


def train_ensemble(graph, **settings):
    spec = TopGradientFlip(**{"surrogates": ["rgcn", "hgt"]} | settings)
    return heta.train_surrogate_ensemble(spec, graph, "cpu", ignore_progress)


def make_mixed_perturbation(graph):
    """Inject two authors and a featureless venue, and add and remove edges in unsorted order."""
    features = np.random.default_rng(0).normal(size=(2, 5))
    return heta.Perturbation(
        (
            heta.InjectNodes(1, "author", 2, features),
            heta.InjectNodes(1, "venue", 1),
            heta.AddEdges(1, "writes", [[15, 14, 14], [20, 29, 16]]),
            heta.AddEdges(1, "appears", [[20, 21], [4, 4]]),
            heta.RemoveEdges(1, "cites", graph.edges["cites"].pairs[:, ::-9]),
        )
    )


def get_author_features(perturbation):
    return {"author": torch.tensor(perturbation.edits[0].dense_features)}


@pytest.mark.parametrize("targets", [None, [20]])
def test_binary_flips_give_the_predictions_on_the_edited_graph(toy, targets):
    ensemble = train_ensemble(toy, targets=targets)
    perturbation = make_mixed_perturbation(toy)
    candidates = heta.CandidateEdges.from_perturbation(toy, perturbation)
    features = get_author_features(perturbation)
    unflipped = ensemble.compute_logits(candidates, torch.zeros_like(candidates.flips), features)
    assert torch.allclose(unflipped, ensemble.clean_logits, atol=1e-4)
    logits = ensemble.compute_logits(candidates, injected_features=features)
    assert not torch.allclose(logits, unflipped, atol=1e-2)
    for model, scale, model_logits in zip(
        ensemble.models, ensemble.logit_scales, logits, strict=True
    ):
        expected = model.predict(perturbation.apply_to_graph(toy))[targets or toy.split.test]
        assert (model_logits / scale).softmax(1).numpy() == pytest.approx(expected, abs=1e-5)


def test_gradients_equal_finite_differences(toy):
    ensemble = train_ensemble(toy)
    perturbation = make_mixed_perturbation(toy)
    candidates = heta.CandidateEdges.from_perturbation(toy, perturbation)

    def compute_loss(flips, features):
        logits = ensemble.compute_logits(candidates, flips, {"author": features})
        return heta.compute_node_losses(ensemble.criterion, logits).sum()

    # No weighted degree is then 1, where a mean's clamped denominator has no derivative.
    flips = (0.3 * candidates.flips).requires_grad_()
    features = get_author_features(perturbation)["author"].requires_grad_()
    gradients = torch.autograd.grad(compute_loss(flips, features), [flips, features])
    flip_step = 0.001 * candidates.flips * gradients[0].sign()
    feature_step = 0.001 * gradients[1].sign()
    for gradient, step, steps in (
        (gradients[0], flip_step, (flip_step, 0)),
        (gradients[1], feature_step, (0, feature_step)),
    ):
        with torch.no_grad():
            high = compute_loss(flips + steps[0], features + steps[1])
            low = compute_loss(flips - steps[0], features - steps[1])
        assert high > low
        assert float((gradient * step).sum()) == pytest.approx(float(high - low) / 2, rel=0.05)


def test_edge_indices_follow_the_order_of_the_edit(toy):
    perturbation = make_mixed_perturbation(toy)
    candidates = heta.CandidateEdges.from_perturbation(toy, perturbation)
    edge_edits = perturbation.edits[2:]
    for edit in edge_edits:
        indices = candidates.find_edge_indices(edit)
        assert candidates.edge_triples[1:, indices].tolist() == edit.pairs.tolist()
        assert candidates.flips[indices].all()
    assert candidates.flips.sum() == sum(map(len, edge_edits))
    # (13, 46) would have the key of the candidate (14, 16).
    for head, tail in ((15, 0), (13, 46)):
        with pytest.raises(SettingError, match=rf"edge \({head}, {tail}\) is not a candidate"):
            candidates.find_edge_indices(heta.AddEdges(1, "writes", [[head], [tail]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flips": torch.zeros(3)}, r"flips must have shape \[\d+\], got \[3\]"),
        ({}, r"injected_features\['author'\] must have shape \[2, 5\], got none"),
        ({"injected_features": {"author": torch.zeros(3, 5)}}, r"got \[3, 5\]"),
        ({"injected_features": {"writer": torch.zeros(2, 5)}}, "unknown node type 'writer'"),
    ],
)
def test_mismatched_arguments_are_rejected(toy, arguments, message):
    candidates = heta.CandidateEdges.from_perturbation(toy, make_mixed_perturbation(toy))
    with pytest.raises(SettingError, match=message):
        train_ensemble(toy, surrogates=["rgcn"]).compute_logits(candidates, **arguments)


@pytest.mark.parametrize("constraint", ["unbounded", "range", "realistic"])
def test_projected_features_are_feasible_and_differentiable(toy, constraint):
    threat = heta.InjectionThreatModel(20, 1, constraint, "true")
    project = heta.FeatureProjection.from_threat_model(threat, toy, "school")
    values = torch.linspace(-2, 2, 60).view(20, 3).requires_grad_()
    features = project(values)
    edit = heta.InjectNodes(1, "school", 20, sparse.csr_array(features.detach().numpy()))
    threat.validate_perturbation(toy, heta.Perturbation((edit,)))
    assert torch.autograd.grad(features.sum(), values)[0].any()
    with pytest.raises(SettingError, match=r"\(paper, author, school\), got 'venue'"):
        heta.FeatureProjection.from_threat_model(threat, toy, "venue")


@pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")
def test_plugin_attack_is_targeted_and_white_box_under_no_grad(toy):
    heta.register_attack(TopGradientFlip)
    model = heta.train(toy, "rgcn")
    clean_classes = model.predict(toy).argmax(1)
    target = next(int(node) for node in toy.split.test if clean_classes[node] == toy.labels[node])
    settings = {"surrogates": ["rgcn"], "source_seed": 0, "targets": [target], "confidence": 0}
    with torch.no_grad():
        run = heta.attack(toy, "top-gradient", rate=0.1, **settings)
    (row,) = heta.evaluate(run, model).to_dict("records")
    assert (row["clean_targets_fallen"], row["attacked_targets_fallen"]) == (0, 1)
    assert row["white_box"]
    assert len(run.perturbation) < run.threat.flips


def test_model_indices_select_the_models_that_compute_logits(toy):
    ensemble = train_ensemble(toy)
    perturbation = make_mixed_perturbation(toy)
    candidates = heta.CandidateEdges.from_perturbation(toy, perturbation)
    features = get_author_features(perturbation)
    assert torch.equal(
        ensemble.compute_logits(candidates, injected_features=features, model_indices=[1]),
        ensemble.compute_logits(candidates, injected_features=features)[1:],
    )
