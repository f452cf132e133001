"""HeTa plus four victims' scores, beside release 0.1.0: seconds and F1 drop over ten seeds.

The two releases run in their own processes and take turns, so they share the machine's noise.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from benchmarks.baseline_release import ROOT, extract_baseline
from benchmarks.report import print_table

GRAPHS = ("acm", "dblp", "imdb")
NUM_SEEDS = 10


def start_worker(source_directory: Path, home: Path) -> subprocess.Popen[str]:
    """Start `heta_worker.py` on one release, with no cached attack or prediction.

    Args:
        source_directory: The directory that contains that release's `heta_core`.
        home: Its `HETA_HOME`. Trained models in it are reused.

    Returns:
        The process, with text pipes.
    """
    for namespace in ("runs", "predictions"):
        shutil.rmtree(home / "cache" / namespace, ignore_errors=True)
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("heta_worker.py")],
        env=os.environ | {"PYTHONPATH": str(source_directory), "HETA_HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )


def compare_releases(work_directory: Path) -> pd.DataFrame:
    """Run both releases on every graph and seed.

    Args:
        work_directory: Receives the baseline's source and both releases' caches.

    Returns:
        A row per graph, with the median seconds, their ratio, the mean drops, and the standard
        error of the paired difference between the drops.
    """
    sources = {"0.1.0": extract_baseline(work_directory), "now": ROOT}
    rows = []
    with ExitStack() as stack:
        workers = {
            release: stack.enter_context(start_worker(source, work_directory / f"home-{release}"))
            for release, source in sources.items()
        }
        for graph in GRAPHS:
            results: dict[str, list[dict[str, float]]] = {release: [] for release in workers}
            for seed in range(NUM_SEEDS):
                for release, worker in workers.items():
                    assert worker.stdin and worker.stdout
                    worker.stdin.write(f"{graph} {seed}\n")
                    results[release].append(json.loads(worker.stdout.readline()))
            before, after = (pd.DataFrame(results[release]) for release in sources)
            rows.append(
                {
                    "Graph": graph,
                    "0.1.0 (s)": f"{before['seconds'].median():.2f}",
                    "Now (s)": f"{after['seconds'].median():.2f}",
                    "Speedup": before["seconds"].median() / after["seconds"].median(),
                    "Drop, 0.1.0": before["drop"].mean(),
                    "Drop, now": after["drop"].mean(),
                    "SE of the difference": (after["drop"] - before["drop"]).sem(),
                }
            )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-directory", type=Path, help="Keeps the trained models for reuse.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (parser.parse_args().work_directory or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        print_table("HeTa at its defaults, and four victims' scores", compare_releases(directory))
