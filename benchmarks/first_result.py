"""Seconds from an empty cache to HeTa's first score and to all four, beside release 0.1.0.

Each release runs in a new process with the threads that its app uses. The times include loading the
graph, and exclude the imports and the browser. Release 0.1.0 shows all scores at once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.baseline_release import ROOT, extract_baseline
from benchmarks.report import print_table

BASELINE_PROGRAM = """
import json, sys, time
from heta_core import attack, evaluate, load_graph
start = time.perf_counter()
evaluate(attack(load_graph(sys.argv[1]), "heta"))
print(json.dumps([time.perf_counter() - start] * 2))
"""
CURRENT_PROGRAM = """
import json, sys, time
from heta_ui.state.process_settings import configure_server_process
configure_server_process()
from heta_core import load_graph
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.progress import ignore_progress
from heta_ui.explorer.results import iter_explorer_updates
from heta_ui.state.sidebar_settings import SidebarSettings
start = time.perf_counter()
updates = iter_explorer_updates(SidebarSettings(), load_graph(sys.argv[1]), Heta(), ignore_progress)
times = [
    time.perf_counter() - start
    for update in updates
    if "attacked_micro_f1" in getattr(update, "scores", update)
]
print(json.dumps([times[0], times[-1]]))
"""


def measure_release(program: str, source_directory: Path, graph: str) -> list[float]:
    """Run one release's program on the CPU, with an empty `HETA_HOME`.

    Args:
        program: Python code that prints the two times as JSON.
        source_directory: The directory that contains that release's packages.
        graph: The dataset's name.

    Returns:
        The seconds until the first victim's score, and until all scores.
    """
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    with tempfile.TemporaryDirectory() as home:
        environment |= {
            "PYTHONPATH": str(source_directory),
            "HETA_HOME": home,
            "HETA_DEVICE": "cpu",
        }
        output = subprocess.check_output(
            [sys.executable, "-P", "-c", program, graph], env=environment
        )
    return json.loads(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["acm"], help="Default: acm.")
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        baseline_directory = extract_baseline(Path(temporary_directory))
        for graph_name in parser.parse_args().graphs:
            _, baseline_seconds = measure_release(BASELINE_PROGRAM, baseline_directory, graph_name)
            first_seconds, all_seconds = measure_release(CURRENT_PROGRAM, ROOT, graph_name)
            rows.append(
                {
                    "Graph": graph_name,
                    "0.1.0 (s)": baseline_seconds,
                    "First score (s)": first_seconds,
                    "All scores (s)": all_seconds,
                    "Speedup, first": baseline_seconds / first_seconds,
                    "Speedup, all": baseline_seconds / all_seconds,
                }
            )
    print_table("HeTa's first result from an empty cache", pd.DataFrame(rows))
