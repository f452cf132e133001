"""Inputs of the golden-file tests: a small computation per built-in model, defence and attack.

To record their results after increasing `RESULT_VERSION`: `python -m tests.golden.cases`.
"""

import json
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import heta_core as heta
from heta_core.attacks.registry import ATTACKS
from heta_core.digests import compute_digest
from heta_core.graph import NodeSet
from heta_core.models.registry import BUILT_IN_MODELS, DEFENCES, VICTIMS
from heta_core.store import provenance
from tests.attacks.fast_settings import get_fast_settings
from tests.graphs import make_toy_graph

SAMPLED_NODE_COUNT = 4


def make_golden_graph():
    """Build the `make_toy_graph` graph, with features that predict the class."""
    graph = make_toy_graph()
    features = np.hstack([graph.nodes["paper"].features.toarray(), np.eye(3)[graph.labels]])
    return replace(graph, nodes={**graph.nodes, "paper": NodeSet(len(features), features)})


def compute_model_result(name, graph):
    probabilities = heta.train(graph, name, device="cpu").predict(graph)
    return probabilities[graph.split.test[:SAMPLED_NODE_COUNT]], compute_digest(probabilities)


def compute_attack_result(method, graph, **settings):
    run = heta.attack(
        graph, method, rate=0.1, device="cpu", **get_fast_settings(method), **settings
    )
    probabilities = heta.train(graph, "rgcn", device="cpu").predict(run.attacked)
    return probabilities[graph.split.test].mean(0), run.attacked.digest


def build_golden_cases():
    """Map each test case's name to a function that returns sample values and a result hash."""
    graph = make_golden_graph()
    cases = {}
    featureless_graph = graph.copy_without_features()
    for name in (*BUILT_IN_MODELS, *(f"rgcn+{defence}" for defence in DEFENCES)):
        cases[f"model {name}"] = partial(compute_model_result, name, graph)
    for name in VICTIMS:
        cases[f"model {name}, no features"] = partial(compute_model_result, name, featureless_graph)
    for method in ATTACKS:
        cases[f"attack {method}"] = partial(compute_attack_result, method, graph)
    for feature_constraint in ("unbounded", "realistic"):
        cases[f"attack heta, {feature_constraint}"] = partial(
            compute_attack_result, "heta", graph, features=feature_constraint
        )
    for method in ("heta", "ensemble-inject"):
        cases[f"attack {method}, no features"] = partial(
            compute_attack_result, method, featureless_graph
        )
    return cases


def compute_platform_digest():
    """Hash the platform properties that affect floating-point rounding, and so exact results."""
    processor = dict(torch.cpu.get_capabilities())
    return compute_digest(processor, torch.__version__, np.__version__, torch.get_num_threads())


def get_golden_path():
    return Path(__file__).with_name(f"result_version_{provenance.RESULT_VERSION}.json")


def is_golden_platform():
    """Return whether this platform has the digest of the one that recorded the golden results."""
    recorded = json.loads(get_golden_path().read_text("utf-8"))
    return next(iter(recorded.values()))["platform"] == compute_platform_digest()


def has_outdated_attack(case):
    """Return whether a recorded case used an attack whose revision has changed since."""
    return any(
        revision != provenance.ATTACK_REVISIONS.get(method, 1)
        for method, revision in case["attacks"].items()
    )


def record_missing_cases():
    """Add missing results. Only a new `RESULT_VERSION` or attack revision replaces a result."""
    path = get_golden_path()
    recorded = json.loads(path.read_text("utf-8")) if path.exists() else {}
    for name, compute_result in build_golden_cases().items():
        if name not in recorded or has_outdated_attack(recorded[name]):
            with provenance.collect_provenance() as records:
                values, result_digest = compute_result()
            recorded[name] = {
                "values": values.astype(float).round(5).ravel().tolist(),
                "digest": result_digest,
                "platform": compute_platform_digest(),
                "attacks": {
                    record.attack: record.attack_revision
                    for record in sorted(records)
                    if record.attack
                },
            }
    lines = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in recorded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as os.environ["HETA_HOME"]:
        record_missing_cases()
