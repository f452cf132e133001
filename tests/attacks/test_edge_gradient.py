"""Tests that sparse FGSM and PGD match a dense implementation and use subquadratic memory."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import heta_core as heta
from heta_core.attacks.criterion import Criterion
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.candidates.projection import project_onto_budget
from heta_core.attacks.structure.candidates.sampling import CandidateSampler
from heta_core.attacks.structure.edge_gradient.loop import optimize_edge_flips
from heta_core.attacks.structure.edge_gradient.objective import Objective
from heta_core.attacks.structure.edge_gradient.pgd import PgdUpdate
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm, EaPgd
from heta_core.attacks.threat_model import FlipThreatModel
from heta_core.graph import NodeSet
from heta_core.models.layers import make_torch_generator
from heta_core.models.registry import VICTIMS
from tests.attacks.dense_reference import DenseAttack, compute_exact_projection
from tests.graphs import CPU, make_cpu_tensors, make_untrained_network

parametrize_source = pytest.mark.parametrize("source", VICTIMS)


def make_mask_generator():
    return make_torch_generator("edge samples", 0)


def add_all_node_pairs(edges):
    return edges.resample_non_edges(
        edges.is_clean_edge, torch.arange(int(edges.edge_space.relation_offsets[-1]))
    )


def gather_candidate_values(matrices, candidates):
    return torch.cat([matrix.flatten() for matrix in matrices.values()])[candidates.keys]


def list_flips(run):
    edits = run.perturbation.edits
    return [(edit.relation, *pair) for edit in edits for pair in edit.pairs.T.tolist()]


@parametrize_source
@pytest.mark.parametrize("fractional", [False, True], ids=["at the start", "between 0 and 1"])
def test_gradient_matches_dense_reference_on_edges_and_non_edges(toy, source, fractional):
    network = make_untrained_network(source, toy)
    gradients = {}
    for weight in (0, 10):
        spec = EaFgsm(source=source, attention_weight=weight, samples=2)
        dense = DenseAttack(toy, spec, network, make_mask_generator())
        objective = Objective(network, EdgeIndexSpace(toy, CPU), spec)
        flips = dense.make_zero_flips()
        candidates = add_all_node_pairs(objective.initial_candidates)
        generator = make_torch_generator("test", 0)
        for name, matrix in flips.items():
            flip_mask = torch.rand(matrix.shape, generator=generator) < 0.2 * fractional
            flip_mask &= dense.compute_allowed_mask(name, torch.zeros_like(flip_mask))
            matrix += flip_mask * torch.rand(matrix.shape, generator=generator)
        candidates = candidates.copy_with_flips(gather_candidate_values(flips, candidates))
        gradients[weight] = objective.compute_flip_gradient(
            candidates, objective.sample_edge_masks(candidates, make_mask_generator())
        ).gradient
        assert_close(
            gradients[weight],
            gather_candidate_values(
                dense.compute_dense_gradient(flips, dense.clean_adjacency), candidates
            ),
        )
    for mask in (candidates.is_clean_edge, ~candidates.is_clean_edge):
        assert (gradients[10] - gradients[0])[mask].norm() > 0.1 * gradients[0][mask].norm() > 0


@parametrize_source
def test_edge_attention_matches_dense_reference(toy, source):
    model = heta.train(toy, source)
    expected = DenseAttack(toy, EaFgsm(source=source), model.network, None).clean_attention
    scale = -float(min(matrix.min() for matrix in expected.values()))
    assert scale > 1e-4
    for name, attention in heta.edge_attention(model, toy).items():
        dense = expected[name][*torch.tensor(toy.edges[name].pairs)]
        assert_close(torch.tensor(attention), dense, atol=1e-3 * scale, rtol=1e-3)


@parametrize_source
@pytest.mark.parametrize("relations", [None, ["cites"]])
def test_fgsm_with_one_flip_per_round_matches_algorithm_1(toy, source, relations):
    spec = EaFgsm(source=source, per_round=1, samples=2, rate=0.03, relations=relations)
    network = make_untrained_network(source, toy)
    expected = list(
        DenseAttack(toy, spec, network, make_mask_generator()).iter_fgsm_flips(
            spec.threat(toy).flips
        )
    )
    assert list_flips(optimize_edge_flips(spec, network, toy, CPU)) == expected
    assert len(expected) == 9


@pytest.mark.parametrize("source", ["rgcn", "hgt"])
def test_pgd_matches_algorithm_2(toy, source, monkeypatch):
    spec = EaPgd(source=source, iterations=4, samples=2)
    network = make_untrained_network(source, toy)
    captured = []
    monkeypatch.setattr(
        PgdUpdate,
        "build_perturbation",
        lambda update_rule, candidates: captured.extend([update_rule, candidates]),
    )
    optimize_edge_flips(spec, network, toy, CPU)
    update_rule, candidates = captured
    expected = DenseAttack(toy, spec, network, make_mask_generator()).run_dense_pgd(
        update_rule.budgets
    )
    assert_close(candidates.flips, gather_candidate_values(expected, candidates), atol=1e-5, rtol=0)
    assert candidates.flips.sum() > 0.9 * spec.threat(toy).flips


@given(seed=st.integers(0, 10_000), budget=st.integers(0, 40), scale=st.sampled_from([0.1, 1, 50]))
def test_bisection_matches_exact_projection(seed, budget, scale):
    values = torch.tensor(np.random.default_rng(seed).normal(0, scale, 60))
    assert_close(
        project_onto_budget(values, budget),
        compute_exact_projection(values, budget),
        atol=1e-6,
        rtol=0,
    )
    assert project_onto_budget(values, budget).sum() <= budget


def test_rgcn_gradient_at_degree_one_matches_one_sided_finite_difference(toy):
    network = make_untrained_network("rgcn", toy)
    objective = Objective(network, EdgeIndexSpace(toy, CPU), EaFgsm(attention_weight=0, keep=1))
    candidates = add_all_node_pairs(objective.initial_candidates)
    gradient = objective.compute_flip_gradient(
        candidates, objective.sample_edge_masks(candidates, make_mask_generator())
    ).gradient
    initial_loss = objective.evaluate_margin_loss(candidates, candidates.flips)
    assert 1 in np.bincount(toy.edges["appears"].pairs[0])
    for index in candidates.split_by_relation(torch.arange(len(gradient)))["appears"]:
        perturbed_loss = objective.evaluate_margin_loss(
            candidates, candidates.flips.index_fill(0, index, 1e-7)
        )
        assert (perturbed_loss - initial_loss) / 1e-7 == pytest.approx(
            float(gradient[index]), abs=1e-5
        )


def test_candidate_sampler_covers_every_non_edge(toy):
    candidates = CandidateEdges.from_clean_edges(EdgeIndexSpace(toy, CPU), torch.float32)
    all_pairs = add_all_node_pairs(candidates)
    threat = FlipThreatModel(1, ("cites", "appears"), "true")
    criterion = Criterion(*torch.zeros(2, 1))
    sampler = CandidateSampler(
        candidates, threat, 60, 1, make_torch_generator("test", 0), criterion
    )
    candidates = sampler.sample_initial_candidates(candidates)
    absent = all_pairs.split_by_relation(all_pairs.keys.masked_fill(all_pairs.is_clean_edge, -1))
    expected = {*absent["cites"].tolist(), *absent["appears"].tolist()} - {-1}
    seen = set()
    for _ in range(3000):
        seen.update(candidates.keys[~candidates.is_clean_edge].tolist())
        if seen >= expected:
            break
        candidates = sampler.resample_candidates(candidates, candidates.keys.float())
    assert seen == expected


def test_candidate_sampling_approximates_exhaustive_search(demo):
    network = heta.train(demo, "rgcn").network
    error_rates = []
    objective = Objective(network, EdgeIndexSpace(demo, CPU), EaFgsm())
    for num_candidates in (None, 5_000_000):
        spec = EaFgsm(
            attention_weight=0, keep=1, rate=0.02, per_round=20, candidates=num_candidates
        )
        attacked = optimize_edge_flips(spec, network, demo, CPU).perturbation.apply_to_graph(demo)
        logits = network(make_cpu_tensors(attacked))[objective.criterion.nodes]
        error_rates.append(float((logits.argmax(1) != objective.labels).float().mean()))
    assert error_rates[0] > 0.9 * error_rates[1]


@pytest.mark.parametrize("attack_class", [EaFgsm, pytest.param(EaPgd, marks=pytest.mark.thorough)])
def test_memory_is_constant_across_rounds_and_subquadratic(toy, attack_class):
    """Use a graph whose `attends` relation would have 40 million entries as a dense matrix."""
    nodes = {"author": NodeSet(4000), "school": NodeSet(10_000)}
    graph = replace(toy, nodes={**toy.nodes, **nodes})
    element_counts = []

    def record_tensor_elements(fraction, text):
        tensors = [
            tensor
            for tensor in gc.get_objects()
            if type(tensor) is torch.Tensor and not tensor.is_sparse_csr
        ]
        element_counts.append(sum(map(torch.numel, tensors)))

    rounds = {"per_round": 2} if attack_class is EaFgsm else {"iterations": 7}
    network = make_untrained_network("rgcn", graph)
    record_tensor_elements(0, "")
    optimize_edge_flips(
        attack_class(samples=1, **rounds), network, graph, CPU, record_tensor_elements
    )
    growth = np.array(element_counts[-6:]) - element_counts[0]
    assert growth.max() < min(1.05 * growth.min(), 4e6)


@pytest.mark.usefixtures("short_training")
def test_ea_attacks_without_attention_and_sampling_equal_fgsm_and_pgd(toy):
    for method, settings in (("fgsm", {"per_round": 4}), ("pgd", {"iterations": 5})):
        baseline_run = heta.attack(toy, method, **settings)
        guided = heta.attack(toy, f"ea-{method}", samples=2, **settings)
        ablated = heta.attack(toy, f"ea-{method}", attention_weight=0, keep=1, **settings)
        assert list_flips(baseline_run) == list_flips(ablated) != list_flips(guided)
        assert set(guided.trace) - set(baseline_run.trace) == {
            "attention_loss",
            "attention_gradient",
        }


@pytest.mark.usefixtures("short_training")
def test_pgd_divides_budget_by_requested_ratios(toy):
    run = heta.attack(toy, "pgd", rate=0.067, relations="writes,cites", shares="3,1")
    relations = [name for name, *_ in list_flips(run)]
    assert (relations.count("writes"), relations.count("cites")) == (15, 5)
