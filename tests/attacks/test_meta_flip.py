"""Tests of the `meta-flip` poisoning attack, against a dense implementation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heta_core as heta
from heta_core.attacks.structure.candidates.candidate_edges import CandidateEdges
from heta_core.attacks.structure.candidates.edge_space import EdgeIndexSpace
from heta_core.attacks.structure.meta import linear_surrogate, meta_flip, ridge_training
from heta_core.attacks.structure.meta.hub_sampling import HubSampler
from heta_core.attacks.structure.meta.meta_flip import PoisoningObjective
from heta_core.attacks.structure.meta.spec import MetaFlip
from heta_core.errors import OutOfMemory
from heta_core.graph import NodeSet
from tests.graphs import make_random_schema_graph, make_toy_graph

CPU = torch.device("cpu")


def normalize_dense_features(graph, node_type):
    nodes = graph.nodes[node_type]
    x = torch.eye(nodes.count, dtype=torch.float64)
    if nodes.features is not None:
        x = torch.tensor(nodes.features.toarray()).double()
        x = x / x.abs().amax(0).clamp(min=1e-30)
        x = x / x.square().sum(1).mean().sqrt().clamp(min=1e-30)
    degrees = torch.tensor(graph.degrees(node_type)).double()
    mean = degrees @ x / degrees.sum().clamp(min=1)
    return x - torch.outer(x @ mean, mean) / (mean @ mean + 1 / len(mean))


def compute_dense_logits(graph, adjacency):
    """Fit explicit weights to explicit propagated features, with autograd through the solve."""
    counts = graph.node_counts
    incoming = {node_type: [] for node_type in counts}
    for relation in graph.schema.relations:
        matrix = adjacency[relation.name]
        for receiver, sender, block in (
            (relation.head, relation.tail, matrix),
            (relation.tail, relation.head, matrix.T),
        ):
            mean_degree = max(len(graph.edges[relation.name]) / counts[receiver], 1)
            weight = min(1, linear_surrogate.MAX_RELATION_WEIGHT_SUM / mean_degree)
            incoming[receiver].append((sender, weight, block))

    block_rows = []
    for receiver, blocks in incoming.items():
        total = 1 + sum(weight * block.sum(1, keepdim=True) for _, weight, block in blocks)
        row = {name: torch.zeros(counts[receiver], n).double() for name, n in counts.items()}
        for sender, weight, block in blocks:
            row[sender] = row[sender] + weight * block / (total + weight * (1 - block))
        block_rows.append(torch.cat(list(row.values()), 1))
    propagation = linear_surrogate.HOP_GAIN * torch.cat(block_rows)

    assert next(iter(counts)) == graph.schema.target
    hops = [torch.block_diag(*(normalize_dense_features(graph, name) for name in counts))]
    for _ in range(graph.schema.num_layers):
        hops.append(propagation @ hops[-1])
    inputs = torch.cat([*hops, torch.ones(graph.num_nodes, 1)], 1)[: len(graph.labels)]
    train_inputs = inputs[graph.split.train.tolist()]
    one_hot = torch.eye(3, dtype=torch.float64)[graph.labels[graph.split.train].tolist()]
    gram = train_inputs.T @ train_inputs + ridge_training.REGULARIZATION * torch.eye(
        inputs.shape[1]
    )
    return inputs @ torch.linalg.solve(gram, train_inputs.T @ (one_hot - 1 / 3))


def compute_dense_accuracy(graph, logits, nodes):
    """Compute the mean sigmoid of the margins of `nodes`."""
    logits = logits[nodes.tolist()]
    is_label = torch.eye(3, dtype=torch.bool)[graph.labels[nodes].tolist()]
    return (logits[is_label] - logits[~is_label].view(-1, 2).amax(1)).sigmoid().mean()


def make_all_candidates(graph, dtype):
    space = EdgeIndexSpace(graph, CPU)
    edges = CandidateEdges.from_clean_edges(space, dtype)
    return edges.resample_non_edges(edges.is_clean_edge, torch.arange(space.relation_offsets[-1]))


# Without edges, as for the seeds 1 and 2, the gradient on the clean graph is 0.
@pytest.mark.parametrize(
    ("seed", "max_flip"), [(None, 0), (3, 0), (4, 0), (None, 1), (1, 1), (2, 1), (3, 1), (4, 1)]
)
def test_meta_gradient_equals_dense_autograd(seed, max_flip, monkeypatch):
    monkeypatch.setattr(meta_flip, "GRADIENT_TOLERANCE", 1e-12)
    graph = make_toy_graph() if seed is None else make_random_schema_graph(seed)
    objective = PoisoningObjective(MetaFlip(validation_weight=0.7), graph, CPU, torch.float64)
    candidates = make_all_candidates(graph, torch.float64)
    generator = torch.Generator().manual_seed(0)
    flips = max_flip * torch.rand(len(candidates.keys), generator=generator).double() ** 4
    # The first call leaves another solution behind, from which the second one starts.
    objective.compute_flip_gradient(candidates, 1 - flips)
    gradient = objective.compute_flip_gradient(candidates, flips)

    flips.requires_grad_()
    relation_indices, heads, tails = candidates.edge_triples
    adjacency = {}
    for index, relation in enumerate(graph.schema.relations):
        clean = torch.zeros(graph.nodes[relation.head].count, graph.nodes[relation.tail].count)
        clean[*torch.tensor(graph.edges[relation.name].pairs)] = 1
        mask = relation_indices == index
        flip_matrix = (0 * clean).double().index_put((heads[mask], tails[mask]), flips[mask])
        adjacency[relation.name] = clean + (1 - 2 * clean) * flip_matrix
    logits = objective.logit_scale * compute_dense_logits(graph, adjacency)
    loss = compute_dense_accuracy(graph, logits, graph.split.test)
    loss = loss - 0.7 * compute_dense_accuracy(graph, logits, graph.split.val)
    (expected,) = torch.autograd.grad(loss, flips)
    assert expected.abs().max() > 1e-3
    # The feature scales and relation weights are computed in float32.
    assert_close(gradient, expected, rtol=1e-4, atol=1e-5 * float(expected.abs().max()))


def test_conjugate_gradient_solves_each_column_including_a_zero_one():
    matrix = torch.tensor([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
    expected = torch.tensor([[1.0, 0, -2], [2, 0, 5], [3, 0, 1]])
    solution = ridge_training.solve_conjugate_gradient(
        matrix.matmul, matrix @ expected, torch.zeros(3, 3), 1e-6
    )
    assert_close(solution, expected)


def test_default_attack_reads_no_test_label_and_hurts_most_after_retraining(demo):
    run = heta.attack(demo, "meta-flip", rate=0.05)
    assert run.threat.labels == "predicted"
    assert run.spec.default_mode == "poisoning"
    drops = {}
    for mode in ("evasion", "poisoning"):
        (row,) = heta.evaluate(run, "rgcn", mode=mode).to_dict("records")
        drops[mode] = row["clean_micro_f1"] - row["attacked_micro_f1"]
    assert drops["poisoning"] > max(drops["evasion"], 0) + 0.05


def test_validation_weight_raises_validation_accuracy_of_retrained_surrogate(demo):
    objective = PoisoningObjective(MetaFlip(targets=demo.split.val), demo, CPU, torch.float32)

    def compute_val_accuracy(weight):
        run = heta.attack(demo, "meta-flip", validation_weight=weight, iterations=10)
        predictions = objective.compute_perturbed_logits(run.perturbation).argmax(1)
        return (predictions == objective.criterion.labels).float().mean()

    assert compute_val_accuracy(1) > compute_val_accuracy(0) + 0.1


@pytest.mark.parametrize("has_target_class", [False, True], ids=["any class", "one class"])
def test_targeted_attack_misclassifies_targets_of_retrained_victim(demo, has_target_class):
    probabilities = heta.train(demo, "rgcn").predict(demo)
    test = demo.split.test
    nodes = test[(demo.labels[test] == 0) & (probabilities[test, 0] > 0.7)][:5]
    run = heta.attack(
        demo,
        "meta-flip",
        targets=nodes,
        wanted=1 if has_target_class else None,
        labels="true",
        confidence=1,
        iterations=10,
    )
    assert len(run.perturbation) <= 60
    y_pred = heta.train(run.attacked, "rgcn").predict(run.attacked)[nodes].argmax(1)
    assert (y_pred == 1 if has_target_class else y_pred != 0).sum() >= 4


def test_attack_lowers_surrogate_accuracy_without_any_features(demo):
    graph = replace(demo, nodes={name: NodeSet(nodes.count) for name, nodes in demo.nodes.items()})
    run = heta.attack(graph, "meta-flip", relations="paper-lab", iterations=10)
    assert {edit.relation for edit in run.perturbation.edits} == {"paper-lab"}
    objective = PoisoningObjective(run.spec, graph, CPU, torch.float32)
    clean_accuracy, attacked_accuracy = (
        (logits.argmax(1) == objective.criterion.labels).float().mean()
        for logits in (objective.clean_logits, objective.compute_perturbed_logits(run.perturbation))
    )
    assert attacked_accuracy < clean_accuracy - 0.1


def test_sampler_pairs_the_endpoint_of_an_added_edge_with_the_labeled_nodes(demo):
    spec = MetaFlip()
    criterion = PoisoningObjective(spec, demo, CPU, torch.float32).criterion
    edges = CandidateEdges.from_clean_edges(EdgeIndexSpace(demo, CPU), torch.float32)
    sampler = HubSampler(edges, spec.threat(demo), 8000, 1, torch.Generator(), criterion)
    candidates = sampler.sample_initial_candidates(edges)
    index = torch.nonzero(~candidates.is_clean_edge)[0]
    relation_index, _, hub = candidates.edge_triples[:, index].flatten()
    candidates = sampler.resample_candidates(
        candidates.copy_with_flips(candidates.flips.index_fill(0, index, 1)), candidates.flips
    )
    relation_indices, heads, tails = candidates.edge_triples
    neighbors = heads[(relation_indices == relation_index) & (tails == hub)].numpy()
    assert np.isin(demo.split.train, neighbors).mean() > 0.9


def test_every_step_reports_progress(toy, home):
    messages = []
    heta.attack(toy, "meta-flip", iterations=4, progress=lambda _, text: messages.append(text))
    assert {f"Meta-gradient flips: step {step} of 4" for step in range(1, 5)} <= set(messages)


def test_attack_over_the_memory_limit_is_rejected(toy, home, monkeypatch):
    monkeypatch.setenv("HETA_MEMORY_GB", "1e-4")
    with pytest.raises(OutOfMemory, match=r"meta-flip with rate=0\.05 needs about"):
        heta.attack(toy, "meta-flip")
