"""Time and memory of every reader at two sizes, and of the refusal of each oversized input.

Run `python -m benchmarks.reading [--only TEXT]`. It fails if ten times the rows cost more than 12
times the CPU time or memory, or if a refusal takes more than 2 s of CPU time or 1 GB.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

import heta_core as heta
from benchmarks.report import print_table
from benchmarks.timing import get_peak_rss_gigabytes
from tests.data.format_samples import FILE_MAKERS, OBJECT_MAKERS, Nursery, write_files
from tests.data.oversized_inputs import OVERSIZED_INPUTS

MAX_GROWTH = 12
MAX_REFUSAL_SECONDS = 2
MAX_REFUSAL_MEGABYTES = 1000
PLANT_COUNT = 12_000
# These formats take the longest to write, so their samples are smaller.
SLOW_PLANT_COUNTS = {
    "xlsx": 1_200,
    "GraphML": 3_000,
    "GEXF": 3_000,
    "GML": 1_200,
    "node-link JSON": 6_000,
}
# A smaller increase of the peak is within the allocator's slack.
MIN_MEGABYTES = 10


@dataclass(frozen=True)
class Cost:
    """The cost of one call of `load_graph`.

    Attributes:
        wall_seconds: The elapsed time.
        cpu_seconds: The CPU time of all threads.
        megabytes: The increase of the process's peak resident memory.
        error: The message of the refusal, or "" if the graph was loaded.
    """

    wall_seconds: float
    cpu_seconds: float
    megabytes: float
    error: str


def _create_source(file_format: str, plant_count: int, directory: Path) -> object:
    if file_format in OBJECT_MAKERS:
        return OBJECT_MAKERS[file_format](Nursery(plant_count))
    return write_files(directory, FILE_MAKERS[file_format](Nursery(plant_count)))


def _measure_load(source: object) -> Cost:
    start_bytes = psutil.Process().memory_info().rss
    start_wall, start_cpu = time.perf_counter(), time.process_time()
    error = ""
    try:
        heta.load_graph(source)
    except heta.HetaError as refusal:
        error = str(refusal)
    return Cost(
        time.perf_counter() - start_wall,
        time.process_time() - start_cpu,
        max(get_peak_rss_gigabytes() * 1e9 - start_bytes, 0) / 1e6,
        error,
    )


def _measure_reader(file_format: str, plant_count: int, directory: Path) -> Cost:
    """Load a tiny graph, so that no import is timed, and then the sample in `directory`."""
    with tempfile.TemporaryDirectory() as warmup_directory:
        heta.load_graph(_create_source(file_format, 24, Path(warmup_directory)))
    if file_format in OBJECT_MAKERS:
        return _measure_load(_create_source(file_format, plant_count, directory))
    return _measure_load(directory)


def _measure_refusal(directory: Path, is_shared: bool) -> Cost:
    os.environ["HETA_SHARED"] = str(int(is_shared))
    return _measure_load(directory)


def _benchmark_readers(pool: ProcessPoolExecutor, only: str) -> list[str]:
    """Print each reader's costs, and return the readers that grow too fast."""
    rows = []
    failures = []
    for file_format in (name for name in (*FILE_MAKERS, *OBJECT_MAKERS) if only in name):
        plant_count = SLOW_PLANT_COUNTS.get(file_format, PLANT_COUNT)
        costs = []
        for count in (plant_count, 10 * plant_count):
            with tempfile.TemporaryDirectory() as directory:
                if file_format in FILE_MAKERS:
                    _create_source(file_format, count, Path(directory))
                costs.append(
                    pool.submit(_measure_reader, file_format, count, Path(directory)).result()
                )
        small, large = costs
        time_growth = large.cpu_seconds / small.cpu_seconds
        memory_growth = large.megabytes / max(small.megabytes, MIN_MEGABYTES)
        if small.error or large.error or max(time_growth, memory_growth) > MAX_GROWTH:
            failures.append(f"{file_format} {small.error or large.error}".strip())
        rows.append(
            {
                "Format": file_format,
                "Nodes and edges, 1×": f"{plant_count * 13 // 6:,}",
                "Wall s": f"{small.wall_seconds:.2f} / {large.wall_seconds:.2f}",
                "CPU s": f"{small.cpu_seconds:.2f} / {large.cpu_seconds:.2f}",
                "MB": f"{small.megabytes:.0f} / {large.megabytes:.0f}",
                "CPU growth": time_growth,
                "Memory growth": memory_growth,
            }
        )
    print_table("Reading 1× / 10× the rows", pd.DataFrame(rows))
    return failures


def _benchmark_refusals(pool: ProcessPoolExecutor, only: str) -> list[str]:
    """Print each refusal's costs, and return the inputs that are not refused cheaply."""
    rows = []
    failures = []
    for name, case in OVERSIZED_INPUTS.items():
        if only not in name:
            continue
        with tempfile.TemporaryDirectory() as directory:
            write_files(Path(directory), case.make_files())
            cost = pool.submit(_measure_refusal, Path(directory), case.is_shared).result()
        is_cheap = (
            cost.cpu_seconds <= MAX_REFUSAL_SECONDS and cost.megabytes <= MAX_REFUSAL_MEGABYTES
        )
        if not (is_cheap and case.message in cost.error):
            failures.append(f"{name} ({cost.error or 'loaded'})")
        rows.append(
            {
                "Input": name,
                "Server": "shared" if case.is_shared else "local",
                "Wall s": f"{cost.wall_seconds:.2f}",
                "CPU s": f"{cost.cpu_seconds:.2f}",
                "MB": f"{cost.megabytes:.0f}",
            }
        )
    print_table("Refusing an oversized input", pd.DataFrame(rows))
    return failures


def main() -> None:
    """Run the benchmark, and exit with an error that names each case outside its bound."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Run the cases whose name contains this text.")
    only = parser.parse_args().only
    # Each measurement has a process of its own, forked from one that has only done the imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [
            "benchmarks.report",
            "heta_core.data.load",
            "heta_core.data.importing",
            "heta_core.data.sources",
            "heta_core.data.formats.pyg",
            "tests.data.oversized_inputs",
        ]
    )
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        failures = _benchmark_readers(pool, only) + _benchmark_refusals(pool, only)
    sys.exit(f"Outside the bounds: {'; '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
