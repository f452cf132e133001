"""Tests that metadata too long for a safetensors header is stored."""

import numpy as np

from heta_core.store.entry import Entry, read_entry, write_entry


def test_metadata_above_safetensors_header_limit_round_trips(tmp_path):
    entry = Entry({"names": ["é" + "x" * 1_000_000] * 101}, {"values": np.arange(3)})
    write_entry(tmp_path / "entry.safetensors", entry)
    loaded = read_entry(tmp_path / "entry.safetensors")
    assert loaded.meta == entry.meta
    assert list(loaded.arrays) == ["values"]
