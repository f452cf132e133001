"""Concurrent computation with built-in models, on the CPUs that torch's own threads leave idle.

Each computation keeps torch's thread count and its own random generators, so its result is the same
as in a serial run.
"""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue

import torch

from heta_core.errors import Cancelled, OutOfMemory
from heta_core.graph import Graph
from heta_core.memory import MAX_OVERESTIMATE, require_memory
from heta_core.models.memory_estimate import GraphSize, estimate_training_bytes
from heta_core.models.registry import list_user_models
from heta_core.progress import (
    HEARTBEAT_SECONDS,
    Progress,
    iter_with_progress,
    send_heartbeat,
    use_heartbeat,
)
from heta_core.store.cache import BEFORE_COMPUTE_HOOK

# Further threads mostly wait for the GIL.
MAX_THREADS = 4

IS_SERIAL: ContextVar[bool] = ContextVar("is serial", default=False)
"""Set where the other CPUs are in use already: in a sweep's worker, or in a concurrent task."""


def count_model_threads(
    graph: Graph, names: Sequence[str], device: torch.device, other_bytes: float = 0
) -> int:
    """Count the threads on which some models can be trained or run at once.

    Args:
        graph: The models' graph.
        names: Canonical model names.
        device: The device that computes.
        other_bytes: The estimated peak memory of any other concurrent computation.

    Returns:
        1 on a GPU, if their memory may not fit together, or with a user's model or defence, which
        draws from global random generators. Otherwise the CPUs divided by torch's thread count.
    """
    if device.type != "cpu" or IS_SERIAL.get() or list_user_models(names):
        return 1
    size = GraphSize.from_graph(graph)
    num_bytes = other_bytes + sum(estimate_training_bytes(size, name) for name in names)
    with suppress(OutOfMemory):
        require_memory(MAX_OVERESTIMATE * num_bytes, "Concurrent training")
        return min(MAX_THREADS, max(1, (os.process_cpu_count() or 1) // torch.get_num_threads()))
    return 1


def iter_task_results[Result](
    tasks: Sequence[Callable[[Progress], Result]], thread_count: int, progress: Progress
) -> Generator[tuple[int, Result]]:
    """Start tasks in order on a pool of threads, and yield each result when it is ready.

    The tasks run in copies of the caller's context. `progress` and the heartbeat are called only on
    the calling thread. If they or a task raise, or the generator is closed, all tasks stop.

    Args:
        tasks: Functions of a progress callback.
        thread_count: The size of the pool. With 1, the tasks run on the calling thread.
        progress: Called with the tasks' mean completed fraction and the latest status text.

    Yields:
        A task's index in `tasks`, and its result.
    """
    if min(thread_count, len(tasks)) <= 1:
        for index, (task, sub_progress) in enumerate(iter_with_progress(tasks, progress)):
            yield index, task(sub_progress)
        return
    events: SimpleQueue[str | Future[Result]] = SimpleQueue()
    fractions = [0.0] * len(tasks)
    stop_event = threading.Event()
    # A server's callbacks move the job between its queues, which is not thread-safe.
    callback_lock = threading.Lock()
    before_compute = BEFORE_COMPUTE_HOOK.get()

    def raise_if_stopped() -> None:
        if stop_event.is_set():
            raise Cancelled("A concurrent task failed or was cancelled.")

    def call_before_compute() -> None:
        with callback_lock:
            raise_if_stopped()
            before_compute()

    def run_task(index: int) -> Result:
        def report_progress(fraction: float, text: str) -> None:
            raise_if_stopped()
            fractions[index] = max(fractions[index], fraction)
            events.put(text)

        IS_SERIAL.set(True)
        BEFORE_COMPUTE_HOOK.set(call_before_compute)
        with use_heartbeat(raise_if_stopped):
            return tasks[index](report_progress)

    executor = ThreadPoolExecutor(thread_count)
    try:
        pending = {
            executor.submit(copy_context().run, run_task, index): index
            for index in range(len(tasks))
        }
        for future in pending:
            future.add_done_callback(events.put)
        while pending:
            send_heartbeat()
            try:
                event = events.get(timeout=HEARTBEAT_SECONDS)
            except Empty:
                continue
            if isinstance(event, str):
                with callback_lock:
                    progress(sum(fractions) / len(tasks), event)
            else:
                index = pending.pop(event)
                fractions[index] = 1
                yield index, event.result()
    finally:
        stop_event.set()
        executor.shutdown(cancel_futures=True)
