"""Tests that every format gives the same graph, plain or compressed, and rejects corrupt files."""

import bz2
import gzip
import lzma
import tarfile
from compression import zstd
from contextlib import suppress

import pytest

import heta_core as heta
from heta_core.errors import DataError
from tests.data.format_samples import (
    FILE_MAKERS,
    OBJECT_MAKERS,
    assert_is_nursery,
    has_note,
    write_files,
)
from tests.data.hgb_fixtures import write_zip

COMPRESSORS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}


def encode_files(files):
    return {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}


def compress_files(files, suffix):
    compress = COMPRESSORS[suffix].compress
    return {f"{name}.{suffix}": compress(data) for name, data in encode_files(files).items()}


@pytest.mark.parametrize("file_format", FILE_MAKERS)
def test_format_gives_same_graph_and_reports_other_files(load_files, nursery, file_format):
    graph = load_files(FILE_MAKERS[file_format](nursery) | {"paper.pdf": b"%PDF"})
    assert_is_nursery(graph)
    assert graph.split.sampled_parts == (("train", "val") if file_format == "HGB" else ())
    assert has_note(graph, "paper.pdf")


@pytest.mark.parametrize("library", OBJECT_MAKERS)
def test_object_gives_same_graph(nursery, library):
    assert_is_nursery(heta.load_graph(OBJECT_MAKERS[library](nursery)))


@pytest.mark.parametrize(
    ("file_format", "suffix"),
    [("CSV", "zst"), ("DGL", "bz2"), ("HGB", "xz"), ("GraphML", "gz"), ("MAGNN", "gz")],
)
def test_compressed_files_load_from_zip_archive(nursery, tmp_path, file_format, suffix):
    files = compress_files(FILE_MAKERS[file_format](nursery), suffix)
    assert_is_nursery(heta.load_graph(write_zip(tmp_path / "graph.zip", files)))


def test_directory_with_only_a_tar_archive_loads_as_that_archive(nursery, tmp_path):
    (tmp_path / "upload").mkdir()
    with tarfile.open(tmp_path / "upload" / "mag.tar.zst", "w:zst") as archive:
        archive.add(write_files(tmp_path / "mag", FILE_MAKERS["OGB"](nursery)), "mag")
    assert_is_nursery(heta.load_graph(tmp_path / "upload"))


@pytest.mark.parametrize("file_format", ["HGB", "GraphML"])
def test_compressed_copy_yields_to_plain_file(load_files, nursery, file_format):
    files = FILE_MAKERS[file_format](nursery)
    graph = load_files(files | compress_files(dict.fromkeys(files, "outdated"), "gz"))
    assert_is_nursery(graph)
    assert has_note(graph, f"{next(iter(files))}.gz")


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_truncated_compressed_file_is_named_in_error(load_files, nursery, suffix):
    files = compress_files(FILE_MAKERS["GraphML"](nursery), suffix)
    with pytest.raises(DataError, match=rf"nursery\.graphml\.{suffix} cannot be read"):
        load_files({name: content[:-20] for name, content in files.items()})


@pytest.mark.parametrize(
    "file_format",
    ["DGL", "OGB, binary", "MAGNN", "HeCo", "MATLAB", "GEXF", "GML", "node-link JSON"],
)
def test_empty_or_truncated_file_raises_only_data_error(load_files, nursery, file_format):
    files = encode_files(FILE_MAKERS[file_format](nursery))
    for name, content in files.items():
        for length in (0, len(content) // 2):
            with suppress(DataError):
                load_files(files | {name: content[:length]})
                # Only these can be cut without contradicting another file.
                assert name.endswith((".csv", ".txt", "num_edges_dict.npz")) or not length


def test_two_datasets_in_one_directory_are_rejected(load_files, nursery):
    files = FILE_MAKERS["MAGNN"](nursery)
    with pytest.raises(DataError, match=r"2 datasets.*DBLP, IMDB"):
        load_files({f"{top}/{name}": files[name] for top in ("DBLP", "IMDB") for name in files})
