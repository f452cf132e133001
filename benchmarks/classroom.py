"""Load test of a multi-user server: 30 concurrent sessions, and memory over 100 uncached attacks.

Run `python -m benchmarks.classroom` on an otherwise idle machine. It warms the cache in `HETA_HOME`
for ACM. The sessions render nothing, so only server time is measured.
"""

import json
import secrets
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
import psutil

from benchmarks.report import print_table
from heta_core.cli.warm_command import warm_cache
from heta_ui.state.jobs import BACKGROUND_TIMEOUT_SECONDS
from tests.browser.driver import serve_app
from tests.headless_session import HeadlessSession, PageResponse

NUM_SESSIONS = 30
NUM_RUNS = 100
MEMORY_SAMPLE_INTERVAL = 10
PAGES = ("explorer", "case_study", "figures", "data", "relations", "edge_attention", "lessons")
QUERY_PARAMETERS = {"graph": "acm", "run": "{}"}
# Mean seconds between two page requests of one session, for each load level.
MEAN_THINK_TIMES = (10, 0)
SLIDER_THINK_TIMES = (15, 0)
NUM_SLIDER_MOVES = 4
# A session that waits longer for its scores counts as starved.
STARVATION_SECONDS = 120


def simulate_session(url: str, mean_think_time: float, seed: int) -> list[PageResponse]:
    """Request every page of `PAGES` in random order, in one new session.

    Args:
        url: Base URL of the server.
        mean_think_time: Mean of the uniformly random delay before each request, in seconds.
        seed: Seed of the page order and the delays.

    Returns:
        The response to each request.
    """
    rng = np.random.default_rng(seed)
    responses = []
    with HeadlessSession(url) as session:
        for page in rng.permutation(PAGES):
            time.sleep(rng.uniform(0, 2 * mean_think_time))
            responses.append(session.request_page(str(page), **QUERY_PARAMETERS))
    return responses


def simulate_slider_session(url: str, mean_think_time: float, seed: int) -> list[PageResponse]:
    """Open the Explorer, and move random sliders to random stops.

    Each session has its own attack seed, so no result is cached or shared. While it pauses, it
    polls as a browser does, which keeps its heatmaps and curves computing.

    Args:
        url: Base URL of the server.
        mean_think_time: Mean of the uniformly random delay before each move, in seconds.
        seed: Seed of the moves and the delays.

    Returns:
        The response to each move.
    """
    rng = np.random.default_rng(seed)
    responses = []
    settings = json.dumps({"seed": secrets.randbits(31)})
    with HeadlessSession(url) as session:
        response = session.request_page("explorer", graph="acm", run=settings)
        for _ in range(NUM_SLIDER_MOVES):
            end_time = time.monotonic() + rng.uniform(0, 2 * mean_think_time)
            while (remaining_seconds := end_time - time.monotonic()) > 0:
                time.sleep(min(remaining_seconds, BACKGROUND_TIMEOUT_SECONDS / 2))
                session.poll_page()
            slider = rng.choice(response.explorer["controls"]["sliders"])
            value = float(rng.choice([stop for stop in slider["stops"] if stop != slider["value"]]))
            response = session.send_action(
                "slider", STARVATION_SECONDS, name=slider["name"], value=value
            )
            responses.append(response)
    return responses


def run_load_test(
    simulate: Callable[[str, float, int], list[PageResponse]], url: str, mean_think_time: float
) -> dict[str, object]:
    """Run `NUM_SESSIONS` simulated sessions concurrently.

    Args:
        simulate: Runs one session.
        url: Base URL of the server.
        mean_think_time: Mean delay before each request, in seconds.

    Returns:
        A table row with the page and error counts, and the median and 95th percentile latency.
    """
    with ThreadPoolExecutor(NUM_SESSIONS) as executor:
        session_responses = executor.map(
            partial(simulate, url, mean_think_time), range(NUM_SESSIONS)
        )
        responses = [response for session in session_responses for response in session]
    median, p95 = np.percentile([response.seconds for response in responses], [50, 95])
    return {
        "mean pause (s)": mean_think_time,
        "requests": len(responses),
        "errors": sum(bool(response.errors) for response in responses),
        "starved": sum(response.is_running for response in responses),
        "median (s)": f"{median:.2f}",
        "95th percentile (s)": f"{p95:.2f}",
        "longest (s)": f"{max(response.seconds for response in responses):.2f}",
    }


def measure_memory_growth(url: str, server: psutil.Process) -> dict[str, str]:
    """Sample the server's resident memory over `NUM_RUNS` uncached HeTa attacks.

    Each attack runs in a new session, and is evaluated on four victim models.

    Args:
        url: Base URL of the server.
        server: The server process.

    Returns:
        Gigabytes, as text, by number of completed attacks.

    Raises:
        RuntimeError: If a page shows an error.
    """
    memory_by_run = {}
    for run_number in range(1, NUM_RUNS + 1):
        settings = json.dumps({"seed": secrets.randbits(31), "steps": 2})
        with HeadlessSession(url) as session:
            if errors := session.request_page("explorer", graph="acm", run=settings).errors:
                raise RuntimeError(errors)
        if run_number % MEMORY_SAMPLE_INTERVAL == 0:
            memory_by_run[str(run_number)] = f"{server.memory_info().rss / 1e9:.2f}"
    return memory_by_run


def main() -> None:
    """Warm the cache, start a shared server, and print its latency and memory tables."""
    with redirect_stdout(sys.stderr):
        warm_cache(["acm"])
    with serve_app(HETA_SHARED="1") as (url, server):
        simulate_session(url, 0, 0)
        for activity, simulate, think_times in (
            ("opening pages", simulate_session, MEAN_THINK_TIMES),
            ("moving sliders", simulate_slider_session, SLIDER_THINK_TIMES),
        ):
            rows = [run_load_test(simulate, url, think_time) for think_time in think_times]
            print_table(f"{NUM_SESSIONS} sessions {activity}", pd.DataFrame(rows))
        memory_by_run = measure_memory_growth(url, psutil.Process(server.pid))
    print_table("Server memory (GB) by number of runs", pd.DataFrame([memory_by_run]))


if __name__ == "__main__":
    main()
