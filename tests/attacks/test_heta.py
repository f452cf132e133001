import math
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import heta_core as heta
from heta_core.attacks.injection.base import make_injection_edits
from heta_core.attacks.injection.heta.edges import EdgeGradient
from heta_core.attacks.injection.heta.incremental_forward import IncrementalForward
from heta_core.attacks.injection.heta.loss import compute_loss_terms
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.injection.heta.surrogate_state import SurrogateState
from heta_core.attacks.injection.neighbor_selection import select_neighbors
from heta_core.graph import AddEdges, Perturbation
from heta_core.models.layers import skip_dropout
from heta_core.models.surrogate import compute_relation_degrees
from heta_core.store import provenance
from tests.graphs import make_cpu_tensors, make_random_schema_graph, make_untrained_network


def compute_mean_f1_drop(run):
    table = heta.evaluate(run)
    return (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean()


def test_losses_match_equations_7_to_10():
    logits = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.98, 0.01, 0.01]]).log()
    labels = torch.tensor([0, 2, 1])
    expected_kl = (4 + math.log(0.7)) ** 2 + (4 + math.log(0.3)) ** 2 + 0
    assert compute_loss_terms(logits, labels) == pytest.approx((0.5, expected_kl))


class InjectionFixture:
    """An untrained surrogate on a random graph, as a `SurrogateState` and as a plain graph."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        graph = make_random_schema_graph(seed)
        self.surrogate = make_untrained_network("surrogate", graph).requires_grad_(False)
        tensors = make_cpu_tensors(graph)
        self.embeddings = self.surrogate.projection(tensors)
        reserved_rows = dict.fromkeys(graph.nodes, 4 * len(graph.edges))
        self.state = SurrogateState(
            self.surrogate, self.embeddings, tensors.topology, reserved_rows
        )
        self.clean_counts = graph.node_counts
        self.graph = graph.copy_without_features()
        self.nodes = torch.tensor(self.rng.permutation(len(graph.labels))[1:])
        self.labels = torch.tensor(graph.labels)[self.nodes]

    def sample_embeddings(self):
        return torch.tensor(self.rng.normal(size=(2, 64)))

    def extend_graph(self, direction, neighbors, new_embeddings):
        """Return the graph and the embeddings with two more nodes."""
        first_index = self.graph.nodes[direction.sender].count
        edits = make_injection_edits(1, direction, first_index, neighbors, None)
        extended = torch.cat([self.embeddings[direction.sender], new_embeddings])
        return Perturbation(edits).apply_to_graph(self.graph), self.embeddings | {
            direction.sender: extended
        }

    def inject_random_nodes(self, direction, new_embeddings):
        num_candidates = self.clean_counts[direction.receiver]
        neighbors = np.stack([self.rng.permutation(num_candidates)[:2] for _ in range(2)])
        self.graph, self.embeddings = self.extend_graph(direction, neighbors, new_embeddings)
        self.state = self.state.copy_with_injected_nodes(
            direction, torch.tensor(neighbors), self.sample_embeddings()
        ).copy_with_embeddings(direction, new_embeddings)

    def compute_full_logits(self, graph, embeddings, edge_weights):
        topology = make_cpu_tensors(graph).topology
        return self.surrogate.compute_logits_from_embeddings(
            embeddings, topology, edge_weights, skip_dropout
        )[self.nodes]

    def compute_loss(self, logits):
        return sum(compute_loss_terms(logits, self.labels))


@given(st.integers(0, 10_000))
def test_updated_state_matches_full_forward_after_every_injection(seed):
    fixture = InjectionFixture(seed)
    for direction in fixture.graph.schema.directed_relations:
        previous_state = fixture.state
        previous_logits = previous_state.compute_logits(fixture.nodes)
        fixture.inject_random_nodes(direction, fixture.sample_embeddings())
        expected = fixture.compute_full_logits(fixture.graph, fixture.embeddings, {})
        torch.testing.assert_close(fixture.state.compute_logits(fixture.nodes), expected)
        assert torch.equal(previous_state.compute_logits(fixture.nodes), previous_logits)


@given(st.integers(0, 10_000))
def test_closed_form_edge_gradient_matches_autograd(seed):
    fixture = InjectionFixture(seed)
    degree = 3
    for direction in fixture.graph.schema.directed_relations:
        new_embeddings = fixture.sample_embeddings()
        first_index = fixture.graph.nodes[direction.sender].count
        num_candidates = fixture.clean_counts[direction.receiver]
        all_neighbors = np.tile(np.arange(num_candidates), (2, 1))
        graph, embeddings = fixture.extend_graph(direction, all_neighbors, new_embeddings)
        sources, destinations = graph.get_directed_edge_index(direction).copy()
        is_new = sources >= first_index
        edge_weight = torch.tensor(~is_new).double().requires_grad_()

        def add_final_degree(*arguments, direction=direction, first_index=first_index):
            degrees = compute_relation_degrees(*arguments)
            key = direction.relation, direction.sender
            is_injected = torch.arange(len(degrees[key])) >= first_index
            return degrees | {key: degrees[key] + degree * is_injected}

        with patch("heta_core.models.surrogate.compute_relation_degrees", add_final_degree):
            logits = fixture.compute_full_logits(
                graph, embeddings, {direction.relation: edge_weight}
            )
        loss = fixture.compute_loss(logits) + 0 * edge_weight.sum()
        expected = torch.autograd.grad(loss, edge_weight)[0][is_new]
        gradient = EdgeGradient(fixture.state, direction, fixture.nodes, fixture.compute_loss)
        product = gradient.compute_src_factors(new_embeddings, degree) @ gradient.dst_factors.T
        actual = product[sources[is_new] - first_index, destinations[is_new]]
        torch.testing.assert_close(actual, expected)
        fixture.inject_random_nodes(direction, new_embeddings)


@given(st.integers(0, 10_000))
def test_incremental_forward_matches_full_forward_and_its_gradient(seed):
    fixture = InjectionFixture(seed)
    for direction in fixture.graph.schema.directed_relations:
        fixture.inject_random_nodes(direction, fixture.sample_embeddings())
        new_embeddings = fixture.sample_embeddings().requires_grad_()
        extended = torch.cat([fixture.embeddings[direction.sender][:-2], new_embeddings])
        embeddings = fixture.embeddings | {direction.sender: extended}
        expected = fixture.compute_full_logits(fixture.graph, embeddings, {})
        forward = IncrementalForward(fixture.state, direction.sender, 2, fixture.nodes)
        actual = fixture.state.compute_logits(fixture.nodes).index_copy(
            0, forward.affected_outputs, forward.compute_affected_logits(new_embeddings)
        )
        torch.testing.assert_close(actual, expected)
        gradients = [
            torch.autograd.grad(logits.square().sum() + 0 * new_embeddings.sum(), new_embeddings)
            for logits in (actual, expected)
        ]
        torch.testing.assert_close(*gradients)


def test_neighbors_are_ranked_and_reused_only_when_exhausted():
    src_factors = torch.ones(3, 1)
    dst_factors = torch.tensor([[-1.0], [9], [-5], [-3], [2]])
    assert select_neighbors(src_factors, dst_factors, 2, signed=True).tolist() == [
        [2, 3],
        [0, 4],
        [2, 3],
    ]
    assert select_neighbors(src_factors, dst_factors, 2, signed=False).tolist() == [
        [1, 2],
        [3, 4],
        [1, 2],
    ]


@pytest.mark.parametrize(
    ("beta", "expected"),
    [(2, [0, 0, 1, 0, 1, 2]), (1, [0] * 6), (1000, [0, 1, 2] * 2)],
)
def test_schedule_divides_attacked_relation_weight_by_beta(demo, beta, expected):
    assert (
        Heta(beta=beta, steps=6)
        .compute_relation_schedule(demo, [0.65, 0.25, 0.1])
        .argmax(1)
        .tolist()
        == expected
    )


def test_heta_uses_given_mu_and_splits_nodes_evenly_across_steps(demo):
    run = heta.attack(
        demo, "heta", mu={"paper-tag": 3, "paper-journal": 2}, beta=2, steps=5, rate=0.0125
    )
    relations = [edit.relation for edit in run.perturbation.edits if isinstance(edit, AddEdges)]
    assert relations == ["paper-tag", "paper-journal", "paper-tag", "paper-journal", "paper-tag"]
    assert [edit.count for edit in run.perturbation.injections] == [7, 6, 6, 6, 6]
    assert "tag" not in {edit.node_type for edit in run.perturbation.injections}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"features": "realistic"},
        {"features": "unbounded"},
        {"labels": "predicted"},
        {"ranking": "signed"},
    ],
    ids=str,
)
def test_heta_has_larger_f1_drop_than_random_injection(demo, settings):
    assert (
        compute_mean_f1_drop(heta.attack(demo, "heta", **settings))
        > compute_mean_f1_drop(heta.attack(demo, "random-inject")) + 0.02
    )


def test_generator_training_increases_f1_drop(demo, demo_run, monkeypatch):
    for name in ("FIRST_ORDER_LEARNING_RATE", "LEARNING_RATE"):
        monkeypatch.setattr(f"heta_core.attacks.injection.heta.loop.{name}", 0.0)
    frozen = demo_run.spec.propose(demo, "cpu", lambda *report: None).perturbation
    surrogate = heta.train(demo, "surrogate")
    assert (
        surrogate.score(demo_run.attacked).micro_f1
        < surrogate.score(frozen.apply_to_graph(demo)).micro_f1 - 0.01
    )


def test_partitioned_neighbor_selection_is_distinct_and_near_optimal(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    src_factors = 1 + 0.3 * torch.randn(300, 8, generator=generator)
    dst_factors = torch.randn(20_000, 8, generator=generator)
    existing_neighbors = (src_factors @ dst_factors.T).argmin(1, keepdim=True)
    exact = select_neighbors(src_factors, dst_factors, 3, True, existing_neighbors)
    monkeypatch.setattr("heta_core.attacks.injection.neighbor_selection.MAX_EXHAUSTIVE_PAIRS", 0)
    partitioned = select_neighbors(src_factors, dst_factors, 3, True, existing_neighbors)
    assert not torch.equal(partitioned, exact)
    assert len(partitioned.unique()) == 900
    assert not (partitioned == existing_neighbors).any()
    gains = [
        -(src_factors[:, None] * dst_factors[neighbors]).sum() for neighbors in (partitioned, exact)
    ]
    assert gains[0] > 0.95 * gains[1]


@pytest.mark.parametrize(
    ("injected_type", "expected_relations"),
    [("lab", {"paper-lab"}), ("tag", {"paper-tag"}), ("paper", {"paper-lab", "paper-journal"})],
)
def test_injected_type_fixes_the_type_and_its_relations(demo, injected_type, expected_relations):
    mu = {"paper-lab": 1, "paper-journal": 1, "paper-tag": 0.001}
    edits = heta.attack(demo, injected_type=injected_type, mu=mu).perturbation.edits
    assert {edit.node_type for edit in edits[::2]} == {injected_type}
    assert {edit.relation for edit in edits[1::2]} == expected_relations


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"injected_type": "labs"}, "node type.*labs"),
        ({"injected_type": "lab", "mu": {"paper-tag": 1}}, "'lab' has no relation with a weight"),
    ],
)
def test_infeasible_injected_type_raises(demo, settings, message):
    with pytest.raises(heta.SettingError, match=message):
        heta.attack(demo, **settings)


@pytest.mark.parametrize("seed", range(5))
def test_relation_of_one_step_does_not_change_coin_tosses_of_others(demo, seed):
    # Only papers can be injected on paper-tag, so that step's toss is unused.
    with_tag_step, without_tag_step = (
        Heta(seed=seed, beta=1000, mu=mu).plan_steps(demo, ())
        for mu in ({"paper-lab": 1, "paper-tag": 0.5}, {"paper-lab": 1})
    )
    assert with_tag_step[1].directed_relation.relation == "paper-tag"
    assert with_tag_step[::2] == without_tag_step[::2]


@pytest.mark.parametrize("settings", [{"degree": 2}, {"rate": 0.03}, {"features": "realistic"}])
@pytest.mark.parametrize("method", ["heta", "random-inject"])
def test_budget_does_not_change_sampled_types_and_relations(demo, method, settings):
    default, changed = (
        heta.attack(demo, method, **changes).perturbation.edits for changes in ({}, settings)
    )
    assert [edit.node_type for edit in default[::2]] == [edit.node_type for edit in changed[::2]]
    assert [edit.relation for edit in default[1::2]] == [edit.relation for edit in changed[1::2]]


def test_settings_with_equal_schedules_share_one_computation(demo, monkeypatch):
    first = heta.attack(demo, mu=(0.6, 0.3, 0.1), beta=1.7, seed=71)
    monkeypatch.setattr(Heta, "propose", lambda *arguments: pytest.fail("Computed again"))
    second = heta.attack(demo, mu=(6.01, 3, 1), beta=1.71, seed=71)
    assert second.attacked.digest == first.attacked.digest
    assert second.spec.beta == 1.71


def test_new_attack_revision_recomputes_only_that_attack(demo, monkeypatch):
    methods = ("heta", "random-flip")
    for method in methods:
        heta.attack(demo, method, seed=72)
    monkeypatch.setitem(provenance.ATTACK_REVISIONS, "heta", 99)
    with patch(
        "heta_core.attacks.run.report_provenance", wraps=provenance.report_provenance
    ) as spy:
        for method in methods * 2:
            heta.attack(demo, method, seed=72)
    assert [call.args[0][0].attack for call in spy.call_args_list] == ["heta"]


def test_saturation_changes_only_the_steps_after_the_accuracy_threshold(demo):
    runs = [heta.attack(demo, rate=0.05, saturation=value) for value in (0, 0.6)]
    surrogate = heta.train(demo, "surrogate")
    threshold = 0.6 * surrogate.score(demo).micro_f1
    steps = range(1, 10)
    step = next(step for step in steps if surrogate.score(runs[0].after(step)).micro_f1 < threshold)
    assert runs[0].after(step).digest == runs[1].after(step).digest
    assert runs[0].after(step + 1).digest != runs[1].after(step + 1).digest
