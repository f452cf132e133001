"""Tests of bitwise argsort, GPU synchronization and metapath size limits, without timing."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import heta_core as heta
from heta_core.data.writers import WRITERS
from heta_core.errors import SettingError
from heta_core.models.registry import MODELS
from heta_core.models.training import Trainer
from heta_core.ops.sorting import compute_stable_argsort
from tests.graphs import make_cpu_tensors
from tests.synthetic_graphs import generate_synthetic_graph


@given(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0])))
def test_bitwise_argsort_matches_stable_argsort(values):
    for dtype in (torch.float32, torch.float64):
        tensor = torch.tensor(values, dtype=dtype)
        assert torch.equal(compute_stable_argsort(tensor), tensor.argsort(stable=True))


class OperatorCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts[function.overloadpacket.__name__] += 1
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "han-rohe"])
def test_training_step_calls_no_synchronizing_operator(demo, name):
    network = MODELS[name].load_implementation()(demo, torch.Generator())
    trainer = Trainer(network, demo, [make_cpu_tensors(demo)], torch.Generator())
    trainer.run_training_step()
    with OperatorCounter() as counter:
        trainer.run_training_step()
    sync_ops = (
        "_local_scalar_dense",
        "is_nonzero",
        "nonzero",
        "bincount",
        "_unique2",
        "lift_fresh",
    )
    assert counter.counts.total() > (20 if name == "mlp" else 50)
    # HAN checks once per metapath whether its logit range is safe in float32.
    max_syncs = len(demo.schema.metapaths) if name == "han" else 0
    assert sum(counter.counts[operator] for operator in sync_ops) <= max_syncs


@pytest.fixture(scope="module")
def large_graph():
    return generate_synthetic_graph("heavy-tailed", 4)


@pytest.mark.parametrize("name", ["han", "han-rohe", "han+purify"])
def test_oversized_metapath_is_rejected_before_training(large_graph, home, name):
    expected_message = r"author–paper–\w+–paper–author joins up to [\d,]{10,} pairs.*Leave HAN out"
    with pytest.raises(SettingError, match=expected_message):
        heta.study(large_graph, "attacks", methods="random-inject", victims=["rgcn", name])
    with pytest.raises(SettingError, match=expected_message):
        heta.relation_drop(large_graph, ["rgcn", name])
    assert not home.exists()


def test_shorter_metapaths_do_not_exceed_node_pair_limit(home, run, tmp_path, monkeypatch):
    monkeypatch.setattr("heta_core.ops.metapaths.MAX_PAIRS", 5000)
    path = tmp_path / "small.zip"
    path.write_bytes(WRITERS["parquet"][1](generate_synthetic_graph("even", 0.05)))
    exit_code, _, stderr = run(f"attack {path} --victims rgcn,han")
    assert exit_code == 2 and "--metapath" in stderr
    assert not (home / "cache").exists()
    assert run(f"add {path} --metapath paper-term")[0] == 2
    assert run(f"add {path} --metapath author-paper")[0] == 0
    graph = heta.load_graph("small")
    assert len(graph.schema.metapaths) == 1
    assert heta.train(graph, "han").score(graph).micro_f1 > 0.25
