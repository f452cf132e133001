import time

import numpy as np
import pytest

import heta_core as heta
from heta_core.store.cache import is_cached, load_or_compute
from heta_core.store.entry import Entry


def store_entry(key, size=100_000):
    time.sleep(0.01)
    return load_or_compute("things", key, lambda: Entry({}, {"values": np.zeros(size, np.uint8)}))


def test_cache_evicts_least_recently_used_entries_above_limit(home, monkeypatch):
    monkeypatch.setenv("HETA_CACHE_GB", "0.001")
    for index in range(30):
        store_entry(index)
        store_entry("reused")
        assert sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) <= 1e6
    assert [is_cached("things", key) for key in ("reused", 29, 23, 10)] == [1, 1, 1, 0]
    assert len(list(home.rglob("*.lock"))) <= 10


def test_oversized_entry_is_returned_without_caching_or_eviction(home, monkeypatch):
    monkeypatch.setenv("HETA_CACHE_GB", "0.001")
    store_entry("small")
    assert store_entry("large", 2_000_000).arrays["values"].size == 2_000_000
    assert [is_cached("things", key) for key in ("small", "large")] == [True, False]


@pytest.mark.parametrize("limit", ["0", "ten", "nan"])
def test_invalid_cache_limit_error_contains_environment_variable_name(run, monkeypatch, limit):
    monkeypatch.setenv("HETA_CACHE_GB", limit)
    exit_code, _, stderr = run("cache")
    assert exit_code == 2 and "HETA_CACHE_GB" in stderr


def test_cache_command_lists_and_clears_only_cache_entries(demo_run, toy, home, run):
    run_id = heta.save_run(demo_run)
    key = heta.add_graph(toy, "Mine")
    store_entry("a")
    store_entry("b")
    (unrelated_file := home / "cache" / "things" / "model.safetensors").touch()
    assert "things 2 200.3 kB" in " ".join(run("cache")[1].split())
    exit_code, stdout, _ = run("cache --clear")
    assert (
        exit_code == 0
        and "Freed 200.3 kB" in stdout
        and "holds 0 bytes of at most 10.0 GB" in stdout
    )
    assert unrelated_file.exists()
    assert heta.open_run(run_id).digest == demo_run.digest
    assert heta.load_graph(key).digest == toy.digest
