"""Execution backends of a sweep. Each accepts a trial and returns a future."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import cycle, islice
from queue import SimpleQueue
from typing import Any

import loky
import torch

from heta_core.errors import Cancelled, HetaError, SettingError
from heta_core.graph import Graph
from heta_core.ops.device import list_available_devices, resolve_device
from heta_core.plugins import PLUGINS_ENV_VAR
from heta_core.store.scope import CallScope
from heta_core.sweeps.trial import (
    SweepTrial,
    SweepTrialResult,
    check_code_versions,
    digest_user_state,
    run_sweep_trial,
    run_trial_in_worker,
)

SubmitTrial = Callable[[SweepTrial, Graph], Future[SweepTrialResult]]

# As in Dask's default, a trial fails after its worker has died this many times.
MAX_TRIAL_ATTEMPTS = 3
# Bounds memory use: each worker holds its own copy of the graph and the models.
MAX_DEFAULT_WORKERS = 8
# An orphaned worker exits after this timeout.
IDLE_TIMEOUT_SECONDS = 30
WORKER_DIED_MESSAGE = "Its worker died each time, as when it runs out of memory. Try fewer workers."


def assign_worker_devices(
    num_workers: int | None, num_threads: int, device: str | None
) -> list[str]:
    """Assign a device to each local worker.

    Args:
        num_workers: Number of workers. None gives one per GPU, or else one per `num_threads` cores,
            up to `MAX_DEFAULT_WORKERS`.
        num_threads: Number of CPU threads per trial.
        device: The requested device. None, "auto" and "cuda" cycle through all GPUs, if any.

    Returns:
        One device name per worker.
    """
    selected = resolve_device(device)
    may_use_any_gpu = (device or os.environ.get("HETA_DEVICE") or "auto").lower() in (
        "auto",
        "cuda",
    )
    if selected.type == "cuda":
        devices = list_available_devices()[:-1] if may_use_any_gpu else [str(selected)]
    else:
        devices = ["cpu"] * min(max(loky.cpu_count() // num_threads, 1), MAX_DEFAULT_WORKERS)
    return list(islice(cycle(devices), num_workers or len(devices)))


class _Worker:
    """A single-process executor, so that a crash affects no other worker's trial."""

    def __init__(self, device: str, num_threads: int) -> None:
        self.device = device
        self.num_threads = num_threads
        self.is_stopped = False
        self.executor = loky.ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT_SECONDS)

    def run_trial(self, trial: SweepTrial, graph: Graph) -> SweepTrialResult:
        """Run a trial in the worker's process, and restart the process if it dies.

        Args:
            trial: The trial to run.
            graph: The clean graph.

        Returns:
            The trial's result.

        Raises:
            HetaError: If the process dies `MAX_TRIAL_ATTEMPTS` times, or the worker is stopped.
        """
        for _ in range(MAX_TRIAL_ATTEMPTS):
            if self.is_stopped:
                break
            with suppress(BrokenExecutor):
                return self.executor.submit(
                    run_trial_in_worker, trial, graph, self.num_threads, self.device
                ).result()
            self.executor = loky.ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT_SECONDS)
        raise HetaError(WORKER_DIED_MESSAGE)

    def kill_process(self) -> None:
        """Kill the worker's process and prevent retries."""
        self.is_stopped = True
        self.executor.shutdown(kill_workers=True)


def _digest_worker_state(trials: Sequence[SweepTrial]) -> str:
    check_code_versions(trials)
    return digest_user_state(trials)


def can_workers_load_user_code(trials: Sequence[SweepTrial]) -> bool:
    """Check whether a new local process would run the same user code as this one.

    Args:
        trials: Trials that use registered models or attacks.

    Returns:
        Whether the plugins register all of that code, with the same globals as in this process.
    """
    if not os.environ.get(PLUGINS_ENV_VAR):
        return False
    executor = loky.ProcessPoolExecutor(1)
    try:
        worker_state = executor.submit(_digest_worker_state, trials)
        return digest_user_state(trials) == worker_state.result()
    except Exception:
        # A plugin that fails in the worker is already imported here, so it can run in-process.
        return False
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def open_in_process_backend(num_threads: int, device: str | None) -> Iterator[SubmitTrial]:
    """Run trials sequentially in this process, for user code that other processes cannot load.

    Args:
        num_threads: Number of CPU threads until the context exits.
        device: The compute device. None selects the default.

    Yields:
        The function that submits a trial.
    """
    scope = CallScope()
    stop_event = threading.Event()
    original_threads = torch.get_num_threads()
    device_name = str(resolve_device(device))

    def raise_if_stopping(fraction: float, text: str) -> None:
        if stop_event.is_set():
            raise Cancelled("The sweep was interrupted.")

    executor = ThreadPoolExecutor(1)
    try:
        yield lambda trial, graph: executor.submit(
            run_sweep_trial, trial, graph, num_threads, device_name, scope, raise_if_stopping
        )
    finally:
        stop_event.set()
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(original_threads)


@contextmanager
def open_local_backend(
    num_workers: int | None, num_threads: int, device: str | None
) -> Iterator[SubmitTrial]:
    """Run trials in local worker processes, which are killed when the context exits.

    Args:
        num_workers: Number of processes. None selects the default of `assign_worker_devices`.
        num_threads: Number of CPU threads per trial.
        device: The compute device. None selects the default.

    Yields:
        The function that submits a trial.
    """
    worker_pool = [
        _Worker(device_name, num_threads)
        for device_name in assign_worker_devices(num_workers, num_threads, device)
    ]
    idle_workers: SimpleQueue[_Worker] = SimpleQueue()
    for worker in worker_pool:
        idle_workers.put(worker)

    def run_trial_on_idle_worker(trial: SweepTrial, graph: Graph) -> SweepTrialResult:
        worker = idle_workers.get()
        try:
            return worker.run_trial(trial, graph)
        finally:
            idle_workers.put(worker)

    executor = ThreadPoolExecutor(len(worker_pool))
    try:
        yield lambda trial, graph: executor.submit(run_trial_on_idle_worker, trial, graph)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for worker in worker_pool:
            worker.kill_process()


def _return_graph(graph: Graph) -> Graph:
    return graph


@contextmanager
def open_dask_backend(
    address: str, num_threads: int, device: str | None, user_trials: Sequence[SweepTrial] = ()
) -> Iterator[SubmitTrial]:
    """Run trials on a Dask cluster.

    Args:
        address: The scheduler's address.
        num_threads: Number of CPU threads per trial.
        device: The compute device. None selects the default.
        user_trials: Trials with user code, whose versions are first checked on a worker.

    Yields:
        The function that submits a trial.

    Raises:
        SettingError: If Dask is not installed, or the worker lacks the user code.
        HetaError: If no scheduler responds at `address`.
    """
    try:
        from distributed import Client
    except ImportError:
        raise SettingError('A scheduler needs Dask: pip install "dask[distributed]".') from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HetaError(f"No Dask scheduler answers at {address}: {error}") from None

    @cache
    def submit_graph(graph: Graph) -> Any:
        """Submit the graph as a task, which unlike scattered data survives a worker's death."""
        return client.submit(_return_graph, graph, pure=False)

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            if user_trials:
                client.submit(check_code_versions, user_trials, pure=False).result()
        except HetaError as error:
            raise SettingError(
                f"The workers at {address} lack a model or attack of this grid. {error} Name its "
                f"module in {PLUGINS_ENV_VAR} on each worker, or run the sweep without a scheduler."
            ) from None
        executor = client.get_executor(pure=False)
        yield lambda trial, graph: executor.submit(
            run_trial_in_worker, trial, submit_graph(graph), num_threads, device
        )
