"""Tests that each limit is enforced. `python -m benchmarks.reading` measures how quickly."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest

from heta_core.data.limits import LIMITS, check_limit, format_limit
from heta_core.errors import DataError
from heta_core.store.owner import set_multi_user_mode
from tests.data.format_samples import make_gzip_files
from tests.data.oversized_inputs import OVERSIZED_INPUTS


@pytest.mark.parametrize("name", OVERSIZED_INPUTS)
def test_oversized_input_is_rejected(load_files, monkeypatch, name):
    case = OVERSIZED_INPUTS[name]
    monkeypatch.setenv("HETA_SHARED", str(int(case.is_shared)))
    with pytest.raises(DataError, match=case.message):
        load_files(case.make_files())


def test_shared_limits_apply_only_in_multi_user_mode(monkeypatch):
    monkeypatch.delenv("HETA_SHARED", raising=False)
    check_limit("rows", 4_000_000, "edges.csv")
    set_multi_user_mode(True)
    try:
        with pytest.raises(DataError, match="On your own machine the limit is 200,000,000"):
            check_limit("rows", 4_000_000, "edges.csv")
    finally:
        set_multi_user_mode(False)


def test_unpacked_size_is_summed_over_compressed_files(load_files, nursery, monkeypatch):
    files = make_gzip_files(nursery)
    total_size = sum(len(gzip.decompress(content)) for content in files.values())
    limit = LIMITS["unpacked_bytes"]
    monkeypatch.setitem(LIMITS, "unpacked_bytes", replace(limit, local=total_size + 30))
    load_files(files)
    monkeypatch.setitem(LIMITS, "unpacked_bytes", replace(limit, local=total_size - 1))
    with pytest.raises(DataError, match="unpacks to more than"):
        load_files(files)


def test_manual_lists_every_limit():
    text = (Path(__file__).parents[3] / "docs" / "formats.md").read_text("utf-8")
    for name, limit in LIMITS.items():
        assert f"| {format_limit(name, limit.local)} | {format_limit(name, limit.shared)} |" in text
