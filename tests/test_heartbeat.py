"""Tests that a computation can be cancelled between its own progress reports."""

import threading

import pytest
import torch

import heta_core as heta
from heta_core import progress as progress_module
from heta_core.attacks.structure.candidates import integer_search
from heta_core.errors import Cancelled
from heta_core.models.registry import VICTIMS
from heta_core.ops.tensors import GraphTensors
from heta_core.progress import send_heartbeat, use_heartbeat
from heta_ui.state.jobs import JobRunner


@pytest.fixture(autouse=True)
def unthrottled_heartbeats(monkeypatch):
    monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", 0)


def raise_cancelled():
    raise Cancelled


def test_progress_is_reported_for_every_sample_of_a_round(small_graph, home, short_training):
    reports = []
    heta.attack(
        small_graph,
        "ea-fgsm",
        samples=20,
        per_round=10**6,
        progress=lambda *report: reports.append(report),
    )
    assert sum(text.endswith("round 1 of 1") for _, text in reports) > 20
    fractions = [fraction for fraction, _ in reports]
    assert fractions == sorted(fractions)


@pytest.mark.parametrize("name", VICTIMS)
def test_forward_and_backward_pass_can_be_cancelled(small_graph, short_training, name):
    model = heta.train(small_graph, name)
    tensors = GraphTensors.from_graph(small_graph, model.device)
    edge_weights = {
        relation: torch.ones(len(edges), requires_grad=True)
        for relation, edges in small_graph.edges.items()
    }
    loss = model.network(tensors, edge_weights).sum()
    with use_heartbeat(raise_cancelled):
        with pytest.raises(Cancelled):
            model.network(tensors)
        with pytest.raises(Cancelled):
            loss.backward()


@pytest.mark.parametrize("priority", [0, 1])
def test_job_without_progress_reports_is_cancelled_at_a_heartbeat(priority):
    started, cancelled = threading.Event(), threading.Event()

    def wait_and_send_heartbeat(progress):
        started.set()
        cancelled.wait(30)
        send_heartbeat()

    runner = JobRunner()
    job = runner.get_or_start_job("key", wait_and_send_heartbeat, "tab", priority=priority)
    assert started.wait(30)
    runner.remove_subscriber("tab")
    cancelled.set()
    assert job.done.wait(30)
    assert isinstance(job.error, Cancelled)


def test_heartbeat_is_throttled_and_ends_with_its_block(monkeypatch):
    with use_heartbeat(raise_cancelled):
        monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", 3600)
        send_heartbeat()
        monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", 0)
        with pytest.raises(Cancelled):
            send_heartbeat()
    send_heartbeat()


@pytest.mark.parametrize("num_distinct", [1, 3, 10**6])
def test_partitioned_unique_equals_torch_unique(monkeypatch, num_distinct):
    monkeypatch.setattr(integer_search, "MAX_SORT_SIZE", 50)
    values = torch.randint(num_distinct, (3000,), generator=torch.Generator().manual_seed(0))
    assert torch.equal(integer_search.compute_sorted_unique(values), values.unique())
