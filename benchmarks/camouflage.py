"""The frontier of `camouflage-inject`: its F1 drop and every detector's AUC at each stealth.

Run `python -m benchmarks.camouflage [GRAPH ...]`. All results are cached.
"""

import argparse

import pandas as pd

import heta_core as heta
from benchmarks.report import print_table
from heta_core.attacks.injection.camouflage.inject import build_perturbation
from heta_core.attacks.injection.camouflage.injected_nodes import InjectedNodes
from heta_core.attacks.injection.camouflage.score_limits import DetectorReference
from heta_core.attacks.injection.camouflage.spec import CamouflageInject
from heta_core.attacks.run import Run, run_attack
from heta_core.evaluation.detection import FITTED_DETECTORS, compute_overall_auc
from heta_core.graph import Graph
from heta_core.ops.device import resolve_device
from heta_core.plotting.tables import format_decimal, format_mean_and_std, format_percent
from heta_core.studies.detectability import DETECTOR_LABELS, Detectability
from heta_core.studies.f1_drop import add_f1_drop


def measure_frontier_point(graph: Graph, stealth: float, num_seeds: int) -> dict[str, str]:
    """Measure the drops and the AUCs at one stealth, with the seeds of the `stealth` study.

    Args:
        graph: The clean graph.
        stealth: The attack's setting.
        num_seeds: The number of repeats.

    Returns:
        A table row of means over the seeds. Its last cell is the range of the fitted detectors' AUC
        over all seeds and injected types, which a mean over the types could hide.
    """
    drops = []
    detections = []
    for seed in range(num_seeds):
        run = run_attack(graph, CamouflageInject(stealth=stealth).offset_seed_fields(seed))
        drops.append(add_f1_drop(heta.evaluate(run, run.spec.victims, seed=seed))["drop"])
        detections.append(heta.detection(run))
    drop_table = pd.concat(drops, axis=1)
    aucs = pd.DataFrame(map(compute_overall_auc, detections)).mean()
    fitted = pd.concat(detections)[list(FITTED_DETECTORS)].stack()
    return {
        "Stealth": f"{stealth:g}",
        "Drop": format_mean_and_std(drop_table.mean().mean(), drop_table.mean().std()),
        "By victim": " / ".join(drop_table.mean(axis=1).map(format_percent)),
        **{label: format_decimal(aucs[name]) for name, label in DETECTOR_LABELS.items()},
        "Fitted, by type": f"{format_decimal(fitted.min())} to {format_decimal(fitted.max())}",
    }


def measure_copy_detection(graph: Graph) -> pd.DataFrame:
    """Measure the AUCs of the attack's starting point at stealth 1: exact copies of real nodes.

    Args:
        graph: The clean graph.

    Returns:
        A table row for each type that the attack injects at its defaults, with as many nodes.
    """
    run = run_attack(graph, CamouflageInject())
    spec = CamouflageInject(stealth=1)
    reference = DetectorReference(graph, resolve_device(None))
    groups = [
        InjectedNodes(spec, graph, reference, node_type, count)
        for node_type, nodes in graph.nodes.items()
        if (count := run.attacked.nodes[node_type].count - nodes.count)
    ]
    table = heta.detection(Run(graph, spec, build_perturbation(groups))).set_index("of")
    return table[list(DETECTOR_LABELS)].map(format_decimal).reset_index()


def main() -> None:
    """Parse the command line, and print one table per graph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["acm", "dblp"])
    parser.add_argument("--stealth", type=float, nargs="+", default=Detectability().stealth_levels)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.graphs:
        graph = heta.load_graph(name)
        rows = [
            measure_frontier_point(graph, stealth, arguments.seeds) for stealth in arguments.stealth
        ]
        title = f"{name}: micro-F1 drop (points) and AUC, over {arguments.seeds} seeds"
        print_table(title, pd.DataFrame(rows))
        print_table(f"{name}: AUC of unchanged copies", measure_copy_detection(graph))


if __name__ == "__main__":
    main()
