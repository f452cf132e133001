"""Inputs that exceed one limit each, most of them small files that declare or unpack to more."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from dataclasses import dataclass

import numpy as np
import openpyxl
import pandas as pd
from scipy import sparse

from heta_core.data.limits import GIGABYTE, MEGABYTE
from tests.data.format_samples import (
    DGL_META,
    Nursery,
    make_csv_files,
    make_dgl_files,
    make_hgb_files,
    make_magnn_files,
    make_ogb_files,
    serialize_to_bytes,
)

NURSERY = Nursery()


@dataclass(frozen=True)
class OversizedInput:
    """A function that returns the files, a part of the expected message, and the server's mode."""

    make_files: Callable[[], dict]
    message: str
    is_shared: bool = False


def make_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return {"graph.zip": content.getvalue()}


def make_compressed_table(module, suffix):
    """Return a table of 3 GB, as 192 concatenated streams."""
    return {f"edges.csv.{suffix}": module.compress(b"a" * (16 * MEGABYTE)) * 192}


def make_huge_tar():
    member = tarfile.TarInfo("edges.csv")
    member.size = 17 * GIGABYTE
    return {"graph.tar.gz": gzip.compress(member.tobuf())}


def make_huge_npy():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**4)}
    content = serialize_to_bytes(np.lib.format.write_array_header_1_0, header)
    return make_magnn_files(NURSERY) | {"features_1.npy": content}


def make_huge_mat():
    element = zlib.compress(struct.pack("<II", 14, 2**31))
    header = b"MATLAB 5.0".ljust(124) + b"\0\1IM"
    return {"graph.mat": header + struct.pack("<II", 15, len(element)) + element}


def make_wide_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "label"])
    workbook.active["XFD1048576"] = "x"
    return {"graph.xlsx": serialize_to_bytes(workbook.save)}


def make_edge_table(text):
    return make_csv_files(NURSERY) | {"grows_in.csv": text}


def make_graphml(body):
    return {"graph.graphml": f"<graphml><graph>{body}</graph></graphml>"}


OVERSIZED_INPUTS = {
    "zip of 10,001 files": OversizedInput(
        lambda: make_zip({f"{index}.csv": "" for index in range(10_001)}), "10,000 files"
    ),
    "tar of 17 GB": OversizedInput(make_huge_tar, "unpacks to more than 16 GB"),
    "gz of 3 GB": OversizedInput(lambda: make_compressed_table(gzip, "gz"), "larger than 2 GB"),
    "bz2 of 3 GB": OversizedInput(lambda: make_compressed_table(bz2, "bz2"), "larger than 2 GB"),
    "xz of 3 GB": OversizedInput(lambda: make_compressed_table(lzma, "xz"), "larger than 2 GB"),
    "zst of 3 GB": OversizedInput(lambda: make_compressed_table(zstd, "zst"), "larger than 2 GB"),
    "CSV of 100,001 columns": OversizedInput(
        lambda: {"nodes.csv": ("id," + ",".join(f"x{n}" for n in range(100_000)) + "\n") * 2},
        "100,000 columns",
    ),
    "CSV of 400 relations": OversizedInput(
        lambda: make_edge_table(
            "source,target,relation\n" + "".join(f"p{n % 24},g0,r{n}\n" for n in range(400))
        ),
        "200 relations",
    ),
    "CSV of 101 node types": OversizedInput(
        lambda: {
            "nodes.csv": "id,type,label\n" + "".join(f"{n},t{n},\n" for n in range(101)),
            "edges.csv": "source,target\n0,1\n",
        },
        "100 node types",
    ),
    "xlsx with a cell at XFD1048576": OversizedInput(make_wide_workbook, "graph.xlsx"),
    "npy of 10 billion values": OversizedInput(make_huge_npy, "1,000,000,000 values"),
    "sparse npz of 2 billion rows": OversizedInput(
        lambda: {
            "adjM.npz": serialize_to_bytes(sparse.save_npz, sparse.coo_array((2 * 10**9,) * 2))
        },
        "50,000,000 nodes",
    ),
    "OGB with a trillion nodes": OversizedInput(
        lambda: make_ogb_files(NURSERY) | {"raw/num-node-dict.csv": f"plant\n{10**12}\n"},
        "50,000,000 nodes",
    ),
    "HGB of 500 relations": OversizedInput(
        lambda: make_hgb_files(NURSERY) | {"link.dat": "".join(f"0\t1\t{n}\n" for n in range(500))},
        "200 relations",
    ),
    "meta.yaml of 2 MB": OversizedInput(
        lambda: make_dgl_files(NURSERY) | {"meta.yaml": DGL_META + "#\n" * MEGABYTE},
        "larger than 1 MB",
    ),
    "GraphML of 100,001 keys": OversizedInput(
        lambda: make_graphml('<key id="k"/>' * 100_001), "100,000 columns"
    ),
    "zip of 201 MB": OversizedInput(
        lambda: make_zip({"edges.csv": bytes(201 * MEGABYTE)}), "more than 200 MB", True
    ),
    "zip of a 100 MB table": OversizedInput(
        lambda: make_zip(make_edge_table("source,target\n" + "p10,g1\n" * 15_000_000)),
        "3,000,000 rows",
        True,
    ),
    "zip of 25 million cells": OversizedInput(
        lambda: make_zip({"nodes.csv": ("0," * 99 + "0\n") * 250_000}), "20,000,000 cells", True
    ),
    "Parquet of 4 million rows": OversizedInput(
        lambda: {"nodes.parquet": pd.DataFrame({"id": np.zeros(4 * 10**6, np.int8)}).to_parquet()},
        "3,000,000 rows",
        True,
    ),
    "HGB of 4 million edges": OversizedInput(
        lambda: make_hgb_files(NURSERY) | {"link.dat": "0\t24\t0\n" * 4_000_000},
        "3,000,000 rows",
        True,
    ),
    "MATLAB file of 2 GB": OversizedInput(make_huge_mat, "70,000,000 values", True),
    "GraphML of 1,000,001 nodes": OversizedInput(
        lambda: make_graphml('<node id="n"/>' * 1_000_001), "1,000,000 nodes", True
    ),
}
