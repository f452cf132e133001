"""Tests of memory estimates, and of the rejection of computations that exceed the limit."""

from types import SimpleNamespace
from typing import ClassVar

import pytest
import torch

import heta_core as heta
from heta_core import memory
from heta_core.attacks.memory_estimate import estimate_attack_bytes, require_attack_memory
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.errors import OutOfMemory, SettingError
from heta_core.memory import IS_SHARED_JOB, read_cgroup_limits, require_memory
from heta_core.models.memory_estimate import require_model_memory
from heta_core.models.registry import VICTIMS
from heta_core.store.cache import BEFORE_COMPUTE_HOOK, MAX_UNQUEUED_BYTES, load_or_compute
from heta_core.store.entry import Entry

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def machine_with_8_gigabytes(monkeypatch):
    monkeypatch.delenv("HETA_MEMORY_GB", raising=False)
    monkeypatch.setattr(memory, "get_machine_bytes", lambda: 8 * 10**9)
    properties = SimpleNamespace(total_memory=12 * 10**9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)


@pytest.mark.parametrize(
    ("is_shared", "setting", "device", "max_bytes", "expected_text"),
    [
        (True, "", "cpu", 2e9, "a job on this shared server may use 2 GB"),
        (True, "1.5", "cpu", 0.5e9, "a job on this shared server may use 0.5 GB"),
        (True, "1.5", "cuda:0", 4e9, "a job on this shared server may use 4 GB"),
        (False, "", "cpu", 32e9, "this machine has 8 GB"),
        (False, "100", "cpu", 100e9, "HETA_MEMORY_GB allows 100 GB"),
        (False, "1", "cuda:0", 48e9, "cuda:0 has 12 GB"),
    ],
)
def test_limit_depends_on_mode_setting_and_device(
    monkeypatch, is_shared, setting, device, max_bytes, expected_text
):
    monkeypatch.setenv("HETA_MEMORY_GB", setting)
    with IS_SHARED_JOB.set(is_shared):
        require_memory(max_bytes, "A job", device)
        with pytest.raises(OutOfMemory, match=f"A job needs about .* GB .*{expected_text}"):
            require_memory(1.01 * max_bytes, "A job", device)


@pytest.mark.parametrize("setting", ["0", "-1", "8GB", "nan"])
def test_invalid_limit_is_rejected_by_name(monkeypatch, setting):
    monkeypatch.setenv("HETA_MEMORY_GB", setting)
    with pytest.raises(SettingError, match="HETA_MEMORY_GB"):
        require_memory(1, "A job")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, []),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, []),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "2000\n"}, [2000]),
        (
            {
                "proc/self/cgroup": "0::/class.slice/heta.service\n",
                "sys/fs/cgroup/class.slice/heta.service/memory.max": "max\n",
                "sys/fs/cgroup/class.slice/memory.max": "3000\n",
            },
            [3000],
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
            },
            [4000],
        ),
    ],
)
def test_container_limit_is_read_from_both_cgroup_versions(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cgroup_limits(tmp_path) == expected


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("heta", {"rate": 0.5}),
        ("random-inject", {"degree": 500}),
        ("random-flip", {"rate": 0.5}),
        ("fgsm", {"candidates": 5_000_000}),
        ("ea-fgsm", {"samples": 100}),
        ("fgsm", {"source": "rgcn:hidden_channels=1024"}),
        ("fgsm", {"source": "rgcn:num_layers=8"}),
        ("ensemble-flip", {"copies": 50}),
    ],
)
def test_large_setting_is_rejected_by_name_before_any_computation(
    demo, home, monkeypatch, method, settings
):
    default_spec = ATTACKS[method]()
    monkeypatch.setenv("HETA_MEMORY_GB", str(1.1 * estimate_attack_bytes(default_spec, demo) / 1e9))
    require_attack_memory(default_spec, demo, CPU)
    monkeypatch.setattr(ATTACKS[method], "resolve_cache_key", lambda *_: {})
    monkeypatch.setattr(ATTACKS[method], "propose", lambda *_: pytest.fail("The attack started."))
    ((name, value),) = settings.items()
    with pytest.raises(OutOfMemory, match=rf"with {name}={value} \([^)]+\) needs about"):
        heta.attack(demo, method, seed=5, **settings)


@pytest.mark.parametrize("method", ATTACKS)
def test_default_attack_is_accepted_by_a_shared_server(demo, method):
    with IS_SHARED_JOB.set(True):
        assert require_attack_memory(ATTACKS[method](), demo, CPU, VICTIMS) > 0


def test_imdb_injection_that_needs_gigabytes_is_rejected_only_on_a_shared_server(datasets):
    graph = heta.load_graph("imdb")
    spec = ATTACKS["random-inject"](rate=0.5, degree=3000)
    require_attack_memory(spec, graph, CPU, ["simplehgn"])
    message = r"Scoring SimpleHGN .* rate=0.5 .* degree=3000 .* about [3-9]\.\d+ GB .* use 2 GB"
    with IS_SHARED_JOB.set(True), pytest.raises(OutOfMemory, match=message):
        require_attack_memory(spec, graph, CPU, ["rgcn", "simplehgn"])


def test_training_and_prediction_are_rejected_unless_cached(
    small_graph, home, short_training, monkeypatch
):
    model = heta.train(small_graph, "rgcn")
    model.predict(small_graph)
    attacked = heta.attack(small_graph, "random-flip").attacked
    monkeypatch.setenv("HETA_MEMORY_GB", "1e-6")
    heta.train(small_graph, "rgcn").predict(small_graph)
    with pytest.raises(OutOfMemory, match=r"Training RGCN \(width 128\) on"):
        heta.train(small_graph, "rgcn", hidden_channels=128)
    with pytest.raises(OutOfMemory, match=f"Running RGCN on .* {attacked.num_edges:,} edges"):
        model.predict(attacked)


def test_gradient_needs_more_memory_than_prediction(demo):
    estimates = [require_model_memory(demo, "hgt", CPU, order) for order in range(3)]
    assert estimates == sorted(set(estimates))


def test_setting_of_a_plugin_is_not_interpreted_by_its_name(small_graph, registries):
    @heta.register_attack
    class SampledFlip(RandomFlip):
        method: ClassVar[str] = "sampled-flip"
        samples: int = 10**15
        source: str = "a file"

    assert len(heta.attack(small_graph, "sampled-flip").perturbation) > 0


@pytest.mark.parametrize(("num_bytes", "expected"), [(1, []), (MAX_UNQUEUED_BYTES + 1, ["queued"])])
def test_large_computation_cannot_skip_the_queue(home, num_bytes, expected):
    events = []
    with BEFORE_COMPUTE_HOOK.set(lambda: events.append("queued")):
        load_or_compute(
            "test", 0, lambda: Entry({}), skip_queue=True, check_memory=lambda: num_bytes
        )
    assert events == expected
