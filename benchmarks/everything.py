"""Timing of every model, attack, study, reader, export and page through Python, CLI and app.

Run `python -m benchmarks.everything [GRAPH ...]` on an otherwise idle machine. A synthetic graph is
specified as heavy-tailed:10. A cell shows the cold / warm seconds and the process's peak memory. A
cold run starts from a cache with only the graph, the victims, the attackers' two models and HeTa's
default run; a warm run repeats it. Python's times exclude imports, and the app's exclude rendering.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import heta_core as heta
from benchmarks.cases import CASE_GROUPS, BenchmarkCase, iter_benchmark_cases
from benchmarks.report import print_table
from benchmarks.timing import (
    get_peak_rss_gigabytes,
    run_in_subprocess,
    time_call,
    track_peak_memory,
)
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.data.catalog import CATALOG
from heta_core.models.model_training import validate_models_for_graph
from heta_core.models.registry import HETA_VICTIMS
from tests.browser.driver import serve_app
from tests.headless_session import HeadlessSession
from tests.synthetic_graphs import GRAPH_CONFIGS, generate_synthetic_graph

GRAPHS = [*CATALOG, *(f"{shape}:{scale}" for scale in (10, 40) for shape in GRAPH_CONFIGS)]
HETA_COMMAND = [sys.executable, "-c", "from heta_core.cli import main; main()"]
INTERFACES = ("python", "command", "app")

MeasureFunction = Callable[[], tuple[float, float]]
"""Returns seconds and peak gigabytes. Raises `TimeoutError`, or `HetaError` for rejected input."""


def _raise_timeout(*_: object) -> None:
    raise TimeoutError


def _measure_python_call(
    function: Callable[[], object], home: str, timeout: int
) -> tuple[float, float]:
    os.environ["HETA_HOME"] = home
    signal.signal(signal.SIGALRM, _raise_timeout)
    signal.alarm(timeout)
    seconds, _ = time_call(function)
    signal.alarm(0)
    return seconds, get_peak_rss_gigabytes()


def _measure_command(arguments: list[str], timeout: int) -> tuple[float, float]:
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*HETA_COMMAND, *arguments], text=True, **pipes) as process:  # type: ignore[call-overload]
        try:
            with track_peak_memory(process.pid) as peak:
                seconds, (_, errors) = time_call(lambda: process.communicate(timeout=timeout))
        except subprocess.TimeoutExpired:
            process.kill()
            raise TimeoutError from None
    if process.returncode:
        raise heta.HetaError(errors)
    return seconds, peak[0] / 1e9


def _measure_app_page(
    url: str, server_pid: int, page: tuple[str, dict], timeout: int
) -> tuple[float, float]:
    with HeadlessSession(url) as session, track_peak_memory(server_pid) as peak:
        response = session.request_page(page[0], timeout, **page[1])
        if response.cancel_button_ids:
            session.cancel_jobs()
            raise TimeoutError
    if response.errors:
        raise heta.HetaError(response.errors[0])
    return response.seconds, peak[0] / 1e9


def measure_cold_and_warm_runs(measure: MeasureFunction, home: Path, timeout: int) -> str:
    """Time one operation twice: from the initial cache snapshot (cold), then again (warm).

    Args:
        measure: Performs the operation through Python, the CLI or the app.
        home: The `HETA_HOME` directory, with the snapshot in its subdirectory "start".
        timeout: The timeout that `measure` applies, in seconds, for the cell's text.

    Returns:
        A table cell with both times and the peak memory, or the reason for the failure.
    """
    shutil.rmtree(home / "cache")
    shutil.copytree(home / "start", home / "cache", copy_function=os.link)
    try:
        (cold_seconds, cold_gigabytes) = measure()
        (warm_seconds, warm_gigabytes) = measure()
    except TimeoutError:
        return f"over {timeout}"
    except heta.HetaError as error:
        print(error, file=sys.stderr)
        return "refused"
    return f"{cold_seconds:.1f} / {warm_seconds:.1f}, {max(cold_gigabytes, warm_gigabytes):.1f} GB"


def prepare_graph(name: str, victims: list[str]) -> tuple[str, heta.Graph, list[str]]:
    """Load or generate a graph, and cache its trained models and the default attack's result.

    Args:
        name: A graph name, or "shape:scale" for a synthetic graph.
        victims: Names of the victim models.

    Returns:
        The graph's key, the graph, and the victims, without HAN if it is infeasible on the graph.
    """
    shape_name, _, scale = name.partition(":")
    key = (
        heta.add_graph(generate_synthetic_graph(shape_name, float(scale)), name) if scale else name
    )
    graph = heta.load_graph(key)
    try:
        validate_models_for_graph(graph, victims)
    except heta.HetaError:
        victims = [victim for victim in victims if victim != "han"]
    heta.evaluate(heta.attack(graph), victims)
    heta.train(graph, Fgsm().source, seed=Fgsm().source_seed)
    return key, graph, victims


def measure_graph_cases(name: str, arguments: argparse.Namespace, home: Path) -> pd.DataFrame:
    """Measure the time and peak memory of the selected benchmark cases on one graph.

    Args:
        name: A graph name, or "shape:scale" for a synthetic graph.
        arguments: The parsed command line.
        home: The empty directory that `HETA_HOME` names.

    Returns:
        One row per case, with one column per interface.
    """
    key, graph, victims = prepare_graph(name, arguments.victims)
    shutil.copytree(home / "cache", home / "start", copy_function=os.link)
    rows = []
    timeout = arguments.limit

    def make_measure_functions(case: BenchmarkCase) -> dict[str, MeasureFunction | None]:
        return {
            "python": case.python
            and partial(run_in_subprocess, _measure_python_call, case.python, str(home), timeout),
            "command": partial(_measure_command, case.command, timeout) if case.command else None,
            "app": case.page and partial(_measure_app_page, url, server.pid, case.page, timeout),
        }

    with serve_app() as (url, server):
        with HeadlessSession(url) as session:
            session.request_page("data", view='{"tab":"import"}')
        for case in iter_benchmark_cases(key, graph, ",".join(victims), home):
            supported = {
                interface: measure
                for interface, measure in make_measure_functions(case).items()
                if measure
            }
            selected = {
                interface: supported[interface]
                for interface in arguments.via
                if interface in supported
            } or supported
            if case.group in arguments.only or case.name in arguments.only:
                case.prepare()
                cells = {
                    interface: measure_cold_and_warm_runs(measure, home, timeout)
                    for interface, measure in selected.items()
                }
                rows.append({"group": case.group, "case": case.name} | cells)
                print(name, rows[-1], file=sys.stderr)
    return pd.DataFrame(rows).fillna("")


def main() -> None:
    """Parse the command line, and print one table per graph."""
    split_commas = partial(str.split, sep=",")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument(
        "--only", type=split_commas, default=CASE_GROUPS, help="groups, or names of cases"
    )
    parser.add_argument(
        "--via", type=split_commas, default=INTERFACES, help="interfaces; pages always use the app"
    )
    parser.add_argument("--victims", type=split_commas, default=list(HETA_VICTIMS))
    parser.add_argument("--limit", type=int, default=600, help="timeout of one run, in seconds")
    arguments = parser.parse_args()
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as home:
            os.environ["HETA_HOME"] = home
            print_table(f"On {name}", measure_graph_cases(name, arguments, Path(home)))


if __name__ == "__main__":
    main()
