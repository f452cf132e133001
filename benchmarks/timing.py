"""Timers, peak memory measurement, and execution in a fresh process."""

import multiprocessing
import resource
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import torch

MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def read_synchronized_clock() -> float:
    """Read the performance counter after any queued CUDA work has finished.

    Returns:
        The counter's value in seconds.
    """
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_call[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Call a function and measure its wall time, including CUDA work.

    Args:
        function: The function to call, without arguments.

    Returns:
        The elapsed seconds and the function's result.
    """
    start = read_synchronized_clock()
    result = function()
    return read_synchronized_clock() - start, result


def measure_median_seconds(
    function: Callable[[], object], num_repeats: int = 7, num_warmup_calls: int = 2
) -> float:
    """Measure the median wall time of repeated calls.

    Args:
        function: The function to call, without arguments.
        num_repeats: Number of timed calls.
        num_warmup_calls: Number of preceding calls whose times are discarded.

    Returns:
        The median in seconds.
    """
    return statistics.median(
        [time_call(function)[0] for _ in range(num_warmup_calls + num_repeats)][num_warmup_calls:]
    )


def get_peak_rss_gigabytes() -> float:
    """Return the peak resident set size of this process.

    Returns:
        The peak since the process started, in gigabytes.
    """
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT_BYTES / 1e9


def run_in_subprocess[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function in a new process, forked from a server that has only done the imports.

    Args:
        function: A picklable function.
        *arguments: Its positional arguments.

    Returns:
        The function's result.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["heta_core.view_registry", "heta_core.data.sources"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def track_peak_memory(process_id: int) -> Iterator[list[int]]:
    """Sample another process's resident set size every 20 ms while the context is active.

    Args:
        process_id: The id of the process.

    Yields:
        A one-element list that holds the peak so far, in bytes.
    """
    peak = [0]
    stop = threading.Event()
    process = psutil.Process(process_id)

    def sample_memory() -> None:
        with suppress(psutil.NoSuchProcess):
            peak[0] = process.memory_info().rss
            while not stop.wait(0.02):
                peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=sample_memory).start()
    try:
        yield peak
    finally:
        stop.set()
