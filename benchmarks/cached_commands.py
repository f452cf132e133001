"""The time of repeated commands, beside release 0.1.0. Each release has its own warm cache.

Every command runs once to fill the cache. The releases then take turns, each time in a new process.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.baseline_release import ROOT, extract_baseline
from benchmarks.report import print_table

COMMANDS = (
    "attack acm",
    "study relation-drop demo --victims rgcn --repeats 1",
)
NUM_REPEATS = 3


def time_command(command: str, source_directory: Path, home: Path) -> tuple[float, float]:
    """Run one `heta` command of a release.

    Args:
        command: The arguments, separated by spaces.
        source_directory: The directory that contains that release's `heta_core`.
        home: Its `HETA_HOME`, and the working directory.

    Returns:
        The wall time and the processor time, in seconds.
    """

    def read_clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    home.mkdir(exist_ok=True)
    start = read_clocks()
    subprocess.check_call(
        [sys.executable, "-P", "-c", "from heta_core.cli import main; main()", *command.split()],
        env=os.environ | {"PYTHONPATH": str(source_directory), "HETA_HOME": str(home)},
        cwd=home,
        stdout=subprocess.DEVNULL,
    )
    end = read_clocks()
    return end[0] - start[0], end[1] - start[1]


def compare_releases(work_directory: Path) -> pd.DataFrame:
    """Time `COMMANDS` under both releases.

    Args:
        work_directory: Receives the baseline's source and both releases' caches.

    Returns:
        A row per command and clock, with the median seconds and their ratio.
    """
    sources = {"0.1.0": extract_baseline(work_directory), "now": ROOT}
    rows = []
    for command in COMMANDS:
        _, *rounds = (
            [
                time_command(command, source, work_directory / f"home-{release}")
                for release, source in sources.items()
            ]
            for _ in range(1 + NUM_REPEATS)
        )
        for clock_index, clock in enumerate(("wall", "processor")):
            before, after = (
                statistics.median(times[clock_index] for times in release_times)
                for release_times in zip(*rounds, strict=True)
            )
            rows.append((command, clock, f"{before:.2f}", f"{after:.2f}", before / after))
    return pd.DataFrame(rows, columns=["Command", "Clock", "0.1.0 (s)", "Now (s)", "Speedup"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-directory", type=Path, help="Keeps the caches for reuse.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (parser.parse_args().work_directory or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        print_table("Repeated commands", compare_releases(directory))
