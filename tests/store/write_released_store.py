"""Generator of `released_store/`: a store that release 0.1.0 wrote, and the values it read back.

Run it on that release's code, with the path of a checkout of commit 97deb8f:

    PYTHONPATH=CHECKOUT python tests/store/write_released_store.py OUTPUT_DIRECTORY

The `describe_*` functions also run on the present code, in `test_released_store.py`.
"""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import heta_core as heta
from heta_core.graph import InjectNodes

GRAPH_NAME = "Toy citations"
SWEEP_GRID = {
    "name": "Two attacks",
    "graphs": [GRAPH_NAME],
    "seeds": [0, 1],
    "victims": ["rgcn", "rgcn+purify"],
    "attacks": [{"method": ["dice", "random-inject"], "rate": 0.1}],
}


def describe_array(array):
    return [str(array.dtype), list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()[:16]]


def describe_graph(graph):
    """Return a graph's content digest, and its display names, which the digest excludes."""
    return {
        "digest": graph.digest,
        "name": graph.name,
        "notes": list(graph.notes),
        "class_names": list(graph.class_names),
        "node_names": {name: list(nodes.names) for name, nodes in graph.nodes.items()},
        "feature_names": {name: list(nodes.feature_names) for name, nodes in graph.nodes.items()},
    }


def describe_edit(edit):
    if isinstance(edit, InjectNodes):
        features = None if edit.features is None else describe_array(edit.features.toarray())
        return ["InjectNodes", edit.step, edit.node_type, edit.count, features]
    return [type(edit).__name__, edit.step, edit.relation, edit.pairs.tolist()]


def describe_run(run):
    """Return the contents of `run`, an attack's result, as JSON values."""
    return {
        "method": run.spec.method,
        "settings": run.spec.model_dump(mode="json"),
        "edits": [describe_edit(edit) for edit in run.perturbation.edits],
        "generators": {name: describe_array(array) for name, array in run.weights.items()},
        "trace": run.trace,
        "attacked_digest": run.attacked.digest,
    }


def make_named_graph():
    """Build the release's toy graph, with node names, feature names and a note."""
    from tests.graphs import toy_graph

    graph = toy_graph()
    authors = replace(
        graph.nodes["author"],
        names=tuple(f"Åuthor {index}" for index in range(14)),
        feature_names=tuple(f"topic {index}" for index in range(5)),
    )
    nodes = {**graph.nodes, "author": authors}
    return replace(graph, nodes=nodes, notes=("The data are invented.",))


def write_store(export_path):
    """Populate `HETA_HOME`, export one attack result, and return the reloaded values."""
    from tests.attacks.quick import quick

    from heta_core.attacks.registry import ATTACKS

    graph_key = heta.add_graph(make_named_graph(), GRAPH_NAME)
    graph = heta.load_graph(GRAPH_NAME)
    run_ids = {}
    for method in ATTACKS:
        run = heta.attack(graph, method, rate=0.1, **quick(method))
        run_ids[method] = heta.save_run(run, f"{method} run")
    targeted_run = heta.attack(graph, "fgsm", rate=0.1, targets=["paper:20", "paper:21"])
    heta.save_run(targeted_run)
    heta.rename_run(run_ids["dice"], "renamed")
    heta.pin_run(run_ids["dice"])
    heta.export_run(heta.open_run(run_ids["fga"]), export_path)
    sweep = heta.open_sweep(heta.sweep(SWEEP_GRID, workers=1).id)

    runs = {}
    for saved in heta.saved_runs():
        run = heta.open_run(saved.id)
        runs[saved.id] = {
            "listing": [saved.name, saved.saved_at, saved.pinned, saved.has_generators],
            "description": saved.description,
            "model_digests": run.sources,
            "contents": describe_run(run),
        }
    return {
        "graph_key": graph_key,
        "graph": describe_graph(graph),
        "runs": runs,
        "export": describe_run(heta.import_run(export_path, graph)),
        "sweep": {"id": sweep.id, "title": sweep.title, "rows": sweep.table.to_dict("records")},
    }


def main(output_directory):
    output_directory.mkdir()
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"HETA_HOME": home, "HETA_DEVICE": "cpu"}
        expected = write_store(output_directory / "run.heta")
        for name in ("runs", "graphs", "sweeps"):
            shutil.copytree(Path(home, name), output_directory / "home" / name)
    (output_directory / "expected.json").write_text(json.dumps(expected) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
