"""Load a graph from CSV tables, attack it, and evaluate two victim models."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import heta_core as heta

# Sample data in place of your files: books of two genres, and readers who mostly read one genre.
rng = np.random.default_rng(0)
genres = rng.choice(["crime", "poetry"], 300)
books = pd.DataFrame({"id": [f"b{n}" for n in range(300)], "label": genres})
books["pages"] = np.where(genres == "crime", 300, 200) + rng.integers(-120, 120, 300)
readers = pd.DataFrame({"id": [f"r{n}" for n in range(40)], "age": rng.integers(15, 80, 40)})
reader_offsets = 20 * ((genres == "poetry") ^ (rng.random((3, 300)) < 0.1))
reads = pd.DataFrame(
    {"source": readers["id"].to_numpy()[reader_offsets + rng.integers(20, size=(3, 300))].ravel()}
).assign(target=np.tile(books["id"], 3))

with tempfile.TemporaryDirectory() as directory:
    for name, rows in {"book": books, "reader": readers, "reads": reads}.items():
        rows.to_csv(Path(directory, f"{name}.csv"), index=False)
    graph = heta.load_graph(directory)

print(graph, *graph.notes, sep="\n")
table = heta.evaluate(heta.attack(graph, "fgsm", rate=0.1), victims=["rgcn", "gtn"])
print(table[["victim", "clean_micro_f1", "attacked_micro_f1"]])
