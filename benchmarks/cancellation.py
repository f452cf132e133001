"""The longest time for which a computation cannot be cancelled, for each attack, study and view.

Run `python -m benchmarks.cancellation [GRAPH]`. The table shows the longest processor time between
two calls of the progress callback, heartbeats included, and the code that made the second call. A
case that reaches `--limit` is cancelled there. Results are cached in `HETA_HOME`, and a cached one
measures nothing, so use an empty cache or another `--seed`.
"""

import argparse
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import heta_core as heta
from benchmarks.cases import UNTIMED_VIEWS
from benchmarks.report import print_table
from heta_core.attacks.registry import ATTACKS
from heta_core.progress import Progress
from heta_core.studies.registry import STUDIES
from heta_core.view_registry import VIEWS

MAX_GAP_SECONDS = 1.0
# Legal settings that make a single step long.
EXTREME_ATTACKS: list[tuple[str, dict[str, Any]]] = [
    ("ea-fgsm", {"candidates": 5_000_000}),
    ("fgsm", {"candidates": 5_000_000, "per_round": 10**6}),
    ("ea-fgsm", {"samples": 100}),
    ("pgd", {"candidates": 2_000_000, "iterations": 1}),
    ("fgsm", {"rate": 0.5, "per_round": 10**6}),
    ("dice", {"rate": 0.5}),
    ("random-flip", {"rate": 0.5}),
    ("heta", {"rate": 0.5, "degree": 300, "steps": 1}),
    ("fga", {"rate": 0.5, "degree": 300, "steps": 1}),
    ("random-inject", {"rate": 0.5, "degree": 1000, "steps": 1}),
]


class GapTimer:
    """A progress callback that records the longest processor time between two of its calls.

    Args:
        max_seconds: The processor time after which it cancels the computation.
    """

    def __init__(self, max_seconds: float) -> None:
        self.start_time = self.last_time = time.thread_time()
        self.max_seconds = max_seconds
        self.longest_gap = 0.0
        self.last_caller = self.gap_location = "start"

    def __call__(self, fraction: float, text: str) -> None:
        self.record_call()
        if self.last_time - self.start_time > self.max_seconds:
            raise heta.Cancelled

    def record_call(self) -> None:
        """End the current gap."""
        frames = [
            f"{Path(frame.f_code.co_filename).stem}:{line}"
            for frame, line in traceback.walk_stack(sys._getframe())
            if "heta_core" in frame.f_code.co_filename
            and not frame.f_code.co_filename.endswith(("progress.py", "kernels.py"))
        ]
        caller = " < ".join(frames[:3]) or "end"
        if (gap := time.thread_time() - self.last_time) > self.longest_gap:
            self.longest_gap = gap
            self.gap_location = f"{self.last_caller} → {caller}"
        self.last_caller = caller
        self.last_time = time.thread_time()


def iter_cases(graph: heta.Graph, seed: int) -> Iterator[tuple[str, str, Callable[..., object]]]:
    """List the computations to measure.

    Args:
        graph: The clean graph.
        seed: The attacks' seed.

    Yields:
        The group, the name, and a function with the keyword argument `progress`.
    """

    def run_and_evaluate(method: str, settings: dict[str, Any], progress: Progress) -> None:
        run = heta.attack(graph, method, seed=seed, progress=progress, **settings)
        heta.evaluate(run, ["simplehgn", "rgcn"], progress=progress)

    for method in ATTACKS:
        yield "attack", method, partial(run_and_evaluate, method, {})
    for method, settings in EXTREME_ATTACKS:
        name = " ".join([method, *(f"{key}={value}" for key, value in settings.items())])
        yield "extreme", name, partial(run_and_evaluate, method, settings)
    for name in STUDIES:
        # The adaptation study trains its generators on ACM, and applies them to another graph.
        subject = heta.load_graph("imdb") if (name, graph.name) == ("adaptation", "acm") else graph
        yield "study", name, partial(heta.study, subject, name)
    for name in VIEWS:
        if name not in UNTIMED_VIEWS:
            run = heta.attack(graph, "random-flip" if name == "flips" else "heta", seed=seed)
            yield "view", name, partial(heta.view, name, run)


def main() -> None:
    """Print the table, and exit with status 1 if a gap exceeds `MAX_GAP_SECONDS`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", default="acm")
    parser.add_argument("--only", default="", help="a regular expression for 'GROUP CASE'")
    parser.add_argument("--limit", type=float, default=30, help="processor seconds per case")
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    rows = []
    for group, name, compute in iter_cases(heta.load_graph(arguments.graph), arguments.seed):
        if not re.search(arguments.only, f"{group} {name}"):
            continue
        timer = GapTimer(arguments.limit)
        with suppress(heta.Cancelled):
            compute(progress=timer)
            timer.record_call()
        seconds = timer.last_time - timer.start_time
        rows.append((group, name, seconds, timer.longest_gap, timer.gap_location))
        print(*rows[-1], file=sys.stderr)
    table = pd.DataFrame(rows, columns=["Group", "Case", "Time (s)", "Longest gap (s)", "Between"])
    print_table(f"On {arguments.graph}", table.sort_values("Longest gap (s)", ascending=False))
    sys.exit(int(table["Longest gap (s)"].max() > MAX_GAP_SECONDS))


if __name__ == "__main__":
    main()
