"""Tests that need a CUDA GPU, including comparisons with CPU results."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector

import heta_core as heta
from heta_core.models.registry import MODELS
from heta_core.models.training import Trainer
from heta_core.ops.tensors import GraphTensors
from tests.graphs import make_untrained_network
from tests.synthetic_graphs import generate_synthetic_graph

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_edge_gradients_match_cpu(toy, name):
    results = []
    for device in map(torch.device, ("cpu", "cuda")):
        network = make_untrained_network(name, toy).float().to(device)
        tensors = GraphTensors.from_graph(toy, device)
        edge_weights = {
            relation: torch.full((len(edges),), 0.7, device=device, requires_grad=True)
            for relation, edges in toy.edges.items()
        }
        logits = network(tensors.restrict_to_output_nodes(toy.split.test), edge_weights)
        gradients = torch.autograd.grad(
            logits[:, 0].sum(), list(edge_weights.values()), materialize_grads=True
        )
        results.append([tensor.cpu() for tensor in (network(tensors), logits, *gradients)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["surrogate", "rgcn", "hgt", "simplehgn", "gtn", "mhnf"])
def test_training_step_does_not_synchronize_gpu(demo, name):
    device = torch.device("cuda")
    network = make_untrained_network(name, demo).float().to(device)
    tensors = GraphTensors.from_graph(demo, device)
    trainer = Trainer(network.requires_grad_(), demo, [tensors], torch.Generator(device))
    trainer.run_training_step()
    initial_parameters = parameters_to_vector(network.parameters())
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.run_training_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not parameters_to_vector(network.parameters()).equal(initial_parameters)


@pytest.mark.parametrize("features", ["unbounded", "range", "realistic"])
def test_heta_reduces_f1_on_cuda(demo, home, features):
    table = heta.evaluate(heta.attack(demo, features=features, device="cuda"), device="cuda")
    assert table["clean_micro_f1"].min() > 0.75
    assert (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean() > 0.02


@pytest.mark.parametrize("method", ["ea-fgsm", "ea-pgd"])
@pytest.mark.parametrize("source", ["rgcn", "han"])
def test_edge_attacks_reduce_f1_on_cuda(demo, home, method, source):
    run = heta.attack(demo, method, source=source, source_seed=0, device="cuda")
    table = heta.evaluate(run, source, device="cuda")
    assert (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean() > 0.03


@pytest.mark.parametrize("method", ["fga", "rohe-attack", "g2a2c"])
def test_baselines_reduce_f1_on_cuda(demo, home, method):
    table = heta.evaluate(heta.attack(demo, method, rate=0.05, device="cuda"), device="cuda")
    assert (table["clean_micro_f1"] - table["attacked_micro_f1"]).mean() > 0.005


def test_edit_attribution_on_cuda_matches_cpu(demo):
    run = heta.attack(demo, device="cpu")
    cpu, cuda = (
        heta.view("blame", run, victims="rgcn", device=device) for device in ("cpu", "cuda")
    )
    assert cpu.finding == cuda.finding


@pytest.mark.parametrize("method", ["ensemble-inject", "ensemble-flip", "relaxed-flip"])
def test_ensembles_reduce_f1_and_misclassify_targets_on_cuda(demo, home, method):
    settings = {"surrogates": "han,rgcn", "copies": 1, "device": "cuda"}
    table = heta.evaluate(heta.attack(demo, method, **settings), "gtn", device="cuda")
    assert (table["clean_micro_f1"] - table["attacked_micro_f1"]).item() > 0.03
    run = heta.attack(demo, method, targets=demo.split.test[:5].tolist(), **settings)
    assert heta.evaluate(run, "rgcn", seed=1000, device="cuda")["attacked_targets_fallen"][0] == 5


@pytest.mark.parametrize("name", ["rgcn+purify", "rgcn+adversarial"])
def test_defence_trained_on_cuda_loads_on_cpu(demo, home, name):
    logits = [
        heta.train(demo, name, device=device)
        .network(GraphTensors.from_graph(demo, torch.device(device)))
        .cpu()
        for device in ("cuda", "cpu")
    ]
    assert (logits[0].argmax(1) == logits[1].argmax(1)).float().mean() > 0.99


def test_detection_on_cuda_matches_cpu(demo):
    run = heta.attack(demo, "dice")
    cpu, cuda = (heta.detection(run, device=device)["agreement"] for device in ("cpu", "cuda"))
    assert list(cuda) == pytest.approx(list(cpu), abs=1e-3)


@pytest.mark.parametrize("order", [("cuda", "cpu"), ("cpu", "cuda")])
def test_cache_entries_are_reused_across_devices(demo, home, order):
    def evaluate_on_device(device):
        return heta.evaluate(heta.attack(demo, device=device), "rgcn", device=device)

    first = evaluate_on_device(order[0])
    files = set(home.rglob("*.safetensors"))
    assert evaluate_on_device(order[1]).equals(first)
    assert set(home.rglob("*.safetensors")) == files


def test_gpu_out_of_memory_is_reported_and_recoverable(demo, home):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(heta.HetaError, match="The GPU ran out of memory"):
            heta.train(generate_synthetic_graph("even", 4), "hgt", device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert heta.train(demo, "rgcn", device="cuda").score(demo).micro_f1 > 0.75


def test_gpu_sweep_matches_direct_api_calls(demo, home):
    grid = {"graphs": ["demo"], "seeds": [0], "victims": ["rgcn"], "attacks": [{"method": "fgsm"}]}
    result = heta.sweep(grid, device="cuda")
    table = heta.evaluate(heta.attack(demo, "fgsm", device="cuda"), "rgcn", device="cuda")
    assert not result.failures
    assert result.table["attacked_micro_f1"].item() == table["attacked_micro_f1"].item()
    assert table["attacked_micro_f1"].item() < table["clean_micro_f1"].item()
