"""Properties of the import plan on generated tables: full accounting, and the digests of 0.1.0."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import heta_core as heta
from heta_core.data.importing import import_source
from heta_core.data.plan.model import FEATURE_ROLES, ImportPlan
from heta_core.data.read_options import ReadOptions
from heta_core.data.sources import open_source
from tests.data.generated_tables import generate_tables
from tests.data.nursery import has_note

RELEASED_DIGESTS = json.loads((Path(__file__).parent / "released_digests.json").read_text("utf-8"))
EXTRA_FILES = {
    "README.md": b"# Papers",
    "LICENSE.txt": "© The authors\n\nUse it, freely.".encode("cp1252"),
    "model.pkl": b"\x80\x04",
    "losses.csv": b"epoch,loss\n1000,0.5\n2000,0.25\n",
    "timing.txt": b"0.5 1.5\n0.25 2.5\n",
    "label_map.txt": b"0 first\n1 second\n",
    "test_results.csv": b"model,score\nHAN,0.5\nRGCN,0.25\n",
    "empty.csv": b"id,name\n",
}
EXTRA_COLUMNS = {
    "blank": lambda rng: None,
    "weight": lambda rng: rng.randint(1, 3),
    "hash": lambda rng: f"x{rng.getrandbits(40):x}",
    "remark": lambda rng: "checked",
    "measure": lambda rng: round(rng.random(), 4),
}


@pytest.mark.parametrize("seed", RELEASED_DIGESTS)
def test_input_keeps_digest_of_release(seed, tmp_path):
    tables = generate_tables(int(seed))
    tables.write(tmp_path)
    assert heta.load_graph(tmp_path, **tables.settings).digest == RELEASED_DIGESTS[seed]


def add_extra_input(tables, column_names, repeated_count, dangling_count, rng):
    """Add columns to each table, and repeated rows, and edges to nodes that do not exist."""
    for stem, frame in tables.frames.items():
        for name in column_names:
            frame[f"{name} {len(stem)}"] = [EXTRA_COLUMNS[name](rng) for _ in range(len(frame))]
        extra_rows = [frame[:repeated_count]]
        if "source" in frame:
            unknown_id = "nobody" if frame["source"].dtype == "str" else 999
            extra_rows.append(frame[:dangling_count].assign(source=unknown_id))
        tables.frames[stem] = pd.concat([frame, *extra_rows], ignore_index=True)


def is_column_accounted_for(graph, name, entry):
    if entry.role == "ignore":
        return bool(entry.reason) and has_note(graph, repr(name), entry.reason)
    if entry.role in ("number", "category", "vector"):
        names = [item for nodes in graph.nodes.values() for item in nodes.feature_names]
        return any(feature_name.startswith(name) for feature_name in names)
    if entry.role in FEATURE_ROLES and name.startswith("hash"):
        return has_note(graph, repr(name), "values are common enough to keep")
    return entry.role is not None


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10_000),
    file_names=st.sets(st.sampled_from(list(EXTRA_FILES))),
    column_names=st.sets(st.sampled_from(list(EXTRA_COLUMNS))),
    repeated_count=st.integers(0, 3),
    dangling_count=st.integers(0, 3),
)
def test_every_file_column_and_row_is_used_or_reported(
    tmp_path_factory, seed, file_names, column_names, repeated_count, dangling_count
):
    directory = tmp_path_factory.mktemp("input")
    tables = generate_tables(seed)
    add_extra_input(
        tables, sorted(column_names), repeated_count, dangling_count, random.Random(seed)
    )
    tables.write(directory)
    for name in file_names:
        (directory / name).write_bytes(EXTRA_FILES[name])
    source = open_source(directory)
    outcome = import_source(source, ReadOptions(dangling="drop", **tables.settings))
    graph = outcome.require_graph()
    plan = outcome.plan

    assert set(plan.files) == {path.name for path in directory.iterdir()}
    assert all(has_note(graph, name, "not used") for name in file_names)
    used_row_counts = dict.fromkeys(["nodes", "wide", "edges", "attributes"], 0)
    for stem, frame in tables.frames.items():
        name = tables.get_table_name(stem)
        entry = plan.tables[name]
        assert set(entry.columns) == set(frame)
        assert all(is_column_accounted_for(graph, *item) for item in entry.columns.items())
        row_count = outcome.row_counts[name]
        assert row_count.used + sum(row_count.dropped.values()) == len(frame)
        for reason, count in row_count.dropped.items():
            assert has_note(graph, name, f"{reason}: {count}.")
        used_row_counts[entry.role] += row_count.used
    listed_counts = [
        count for name, count in graph.node_counts.items() if name not in plan.implicit_types
    ]
    assert used_row_counts["nodes"] + used_row_counts["wide"] == sum(listed_counts)
    repeat_notes = [note for note in graph.notes if "repeated or reversed edges" in note]
    repeat_count = sum(int(note.split(": ")[1].split()[0]) for note in repeat_notes)
    if not any(entry.find_column("link") for entry in plan.tables.values()):
        assert used_row_counts["edges"] == graph.num_edges + repeat_count

    replayed = heta.load_graph(directory, plan=ImportPlan.from_json(plan.to_json().encode()))
    assert (replayed.digest, replayed.notes) == (graph.digest, graph.notes)
