"""Random sets of tables in the layouts that 0.1.0 read correctly, and extra input to add to them.

released_digests.json has the digest that 0.1.0 gave `generate_tables(seed)`, so a change to that
function needs new digests from that release.
"""

import io
import random
from dataclasses import dataclass

import pandas as pd

WORDS = ["red", "green", "blue", "small", "large", "round", "flat", "old", "new", "Köln"]
FEATURE_GENERATORS = {
    "year": lambda rng: rng.randint(1990, 2020),
    "score": lambda rng: rng.choice([None, *[round(rng.uniform(-50, 50), 2)] * 9]),
    "price": lambda rng: f"${rng.randint(1, 9)},{rng.randint(100, 999)}.50",
    "born": lambda rng: f"20{rng.randint(10, 24)}-0{rng.randint(1, 9)}-1{rng.randint(0, 9)}",
    "color": lambda rng: rng.choice(WORDS[:4]),
    "tags": lambda rng: "|".join(rng.sample(WORDS, rng.randint(2, 3))),
    "abstract": lambda rng: " ".join(rng.choices(WORDS, k=6)),
    "embedding": lambda rng: str([round(rng.random(), 3) for _ in range(3)]),
    "flag": lambda rng: rng.choice(["yes", "no"]),
}


@dataclass
class GeneratedTables:
    """The tables by file stem, their file format, and the read settings."""

    frames: dict[str, pd.DataFrame]
    file_format: str
    settings: dict

    def get_table_name(self, stem):
        if self.file_format != "xlsx":
            return f"{stem}.{self.file_format}"
        return f"book.xlsx ({stem})" if len(self.frames) > 1 else "book.xlsx"

    def write(self, directory):
        if self.file_format == "xlsx":
            with pd.ExcelWriter(directory / "book.xlsx") as workbook:
                for stem, frame in self.frames.items():
                    frame.to_excel(workbook, sheet_name=stem, index=False)
            return
        for stem, frame in self.frames.items():
            content = io.BytesIO()
            if self.file_format == "parquet":
                frame.to_parquet(content)
            else:
                frame.to_csv(content, sep="\t" if self.file_format == "tsv" else ",", index=False)
            (directory / f"{stem}.{self.file_format}").write_bytes(content.getvalue())


def _generate_features(rng, count):
    names = rng.sample(list(FEATURE_GENERATORS), rng.randint(0, 4))
    return {name: [FEATURE_GENERATORS[name](rng) for _ in range(count)] for name in names}


def _generate_task(rng, count):
    classes = rng.choice([["a", "b", "c"], ["0", "1"], ["10", "9", "2"], ["-1", "1"]])
    labels = [classes[index % len(classes)] for index in range(count)]
    labels[10:] = rng.sample(labels[10:], count - 10)
    labels[-1] = rng.choice([labels[-1], ""])
    columns = {rng.choice(["label", "class", "y"]): labels}
    parts = ["train"] * 10 + ["val"] * 5 + ["test"] * (count - 15)
    match rng.randrange(4):
        case 0:
            columns["split"] = parts
        case 1:
            columns["Set"] = [part.replace("val", "train") for part in parts]
        case 2:
            columns |= {
                f"{name}_mask": [int(p == name) for p in parts] for name in ("train", "val")
            }
    return columns


def _generate_wide_table(rng, count):
    features = _generate_features(rng, count)
    columns = {"title": [f"Film {index}" for index in range(count)]} | _generate_task(rng, count)
    columns |= features | {
        name: [rng.choice(["", *(f"Person {n}" for n in range(12))]) for _ in range(count)]
        for name in ("director", "actor_1", "actor_2")
    }
    settings = {"links": {"actor": ["actor_1", "actor_2"], "director": ["director"]}}
    if rng.random() < 0.5:
        settings["features"] = rng.sample(["title", *features], len(features) + 1)
    if rng.random() < 0.5:
        settings |= {"labelled": "film", "min_count": 3}
    return {"films": pd.DataFrame(columns)}, settings


def _generate_node_and_edge_tables(rng, count):
    counts = {"paper": count, "author": rng.randint(9, 15), "venue": rng.randint(4, 6)}
    layout = rng.choice(["one file", "one file per type", "shared ids"])
    ids = {
        name: [index if layout == "shared ids" else f"{name[0]}{index}" for index in range(size)]
        for name, size in counts.items()
    }
    nodes = {
        name: pd.DataFrame({"id": ids[name]} | _generate_features(rng, size))
        for name, size in counts.items()
    }
    task = pd.DataFrame({"id": ids["paper"]} | _generate_task(rng, count))
    frames = {}
    if rng.random() < 0.3:
        frames["paper_labels"] = task.sample(frac=1, random_state=0)
    else:
        nodes["paper"] = nodes["paper"].merge(task)
    relations = {"writes": ("author", "paper"), "cites": ("paper", "paper")}
    if layout == "one file" or rng.random() < 0.5:
        relations["appears"] = ("paper", "venue")
    else:
        nodes["paper"]["venue_id"] = rng.choices(ids["venue"], k=count)
    edges = {
        name: pd.DataFrame(
            {"source": rng.choices(ids[head], k=60), "target": rng.choices(ids[tail], k=60)}
        )
        for name, (head, tail) in relations.items()
    }
    if layout == "one file":
        typed_nodes = [frame.astype(object).assign(type=name) for name, frame in nodes.items()]
        nodes = {"nodes": pd.concat(typed_nodes, ignore_index=True)}
    if layout == "shared ids":
        edges = {f"{head}_{name}_{tail}": edges[name] for name, (head, tail) in relations.items()}
    elif rng.random() < 0.5:
        named_edges = [frame.assign(relation=name) for name, frame in edges.items()]
        edges = {"edges": pd.concat(named_edges, ignore_index=True)}
    return frames | nodes | edges, {}


def generate_tables(seed):
    rng = random.Random(seed)
    generate = _generate_wide_table if seed % 4 == 0 else _generate_node_and_edge_tables
    frames, settings = generate(rng, rng.randint(30, 40))
    return GeneratedTables(frames, rng.choice(["csv", "csv", "tsv", "parquet", "xlsx"]), settings)
