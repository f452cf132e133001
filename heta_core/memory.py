"""The memory limit of a computation, and conversion of allocation failures to `OutOfMemory`."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import psutil
from pydantic import Field

from heta_core.errors import OutOfMemory
from heta_core.spec import Spec

if TYPE_CHECKING:
    import torch

MEMORY_ENV_VAR = "HETA_MEMORY_GB"
MEMORY_SAVING_HINT = "a lower rate, or a lighter model such as RGCN"
# The default limit of a shared server, as a fraction of the machine's memory.
SERVER_MEMORY_FRACTION = 0.75
# Two jobs compute at a time. The third share holds the libraries and the finished results.
NUM_SERVER_SHARES = 3
# An estimate can exceed the true peak by this factor; see benchmarks/memory_estimates.py.
MAX_OVERESTIMATE = 4

IS_SHARED_JOB: ContextVar[bool] = ContextVar("is_shared_job", default=False)
"""Whether the computation shares its process with the jobs of other users."""


class MemoryLimit(Spec):
    """The process's memory limit in gigabytes, validated from `HETA_MEMORY_GB`."""

    gigabytes: float = Field(gt=0, title=MEMORY_ENV_VAR)


def _read_configured_bytes() -> float | None:
    value: Any = os.environ.get(MEMORY_ENV_VAR)
    return MemoryLimit(gigabytes=value).gigabytes * 1e9 if value else None


def read_cgroup_limits(root: Path) -> list[int]:
    """Read the memory limits of this process's control group and of its ancestors.

    Args:
        root: The root of the file system.

    Returns:
        The limits in bytes that a container or a systemd unit sets, for cgroup v1 and v2.
    """
    membership_path = root / "proc/self/cgroup"
    limits = []
    for line in membership_path.read_text().splitlines() if membership_path.exists() else ():
        _, controllers, name = line.split(":", 2)
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(name.lstrip("/"))
        for directory in (group, *group.parents):
            # A group without a limit has no such file, or one that contains "max".
            with suppress(OSError, ValueError):
                path = root / "sys/fs/cgroup" / controllers / directory / file_name
                limits.append(int(path.read_text()))
    return limits


@cache
def get_machine_bytes() -> int:
    """Return the machine's physical memory in bytes, or the container's limit if that is lower."""
    return int(min([psutil.virtual_memory().total, *read_cgroup_limits(Path("/"))]))


def get_server_limit_bytes() -> float:
    """Return the memory that a shared server's process may use.

    Returns:
        `HETA_MEMORY_GB`, or else `SERVER_MEMORY_FRACTION` of the machine's memory, in bytes.

    Raises:
        SettingError: If the variable is not a positive, finite number.
    """
    return _read_configured_bytes() or SERVER_MEMORY_FRACTION * get_machine_bytes()


def format_gigabytes(num_bytes: float) -> str:
    """Format a size with three significant digits.

    Args:
        num_bytes: The size in bytes.

    Returns:
        Text such as "2.15 GB".
    """
    return f"{float(f'{num_bytes / 1e9:.3g}'):,g} GB"


def require_memory(
    num_bytes: float, subject: str | Callable[[], str], device: torch.device | str = "cpu"
) -> None:
    """Reject a computation before it allocates, if its estimated peak memory exceeds the limit.

    A job on a shared server may use one of `NUM_SERVER_SHARES` shares. Any other computation is
    rejected only if it exceeds the device's memory even when divided by `MAX_OVERESTIMATE`, or if
    it exceeds `HETA_MEMORY_GB`.

    Args:
        num_bytes: The estimate.
        subject: The computation with the settings that make it large, as the subject of the error
            message, or a function that returns it.
        device: The device that computes.

    Raises:
        OutOfMemory: If the estimate exceeds the limit.
        SettingError: If `HETA_MEMORY_GB` is invalid.
    """
    is_gpu = str(device).startswith("cuda")
    capacity = _get_gpu_bytes(str(device)) if is_gpu else get_machine_bytes()
    if IS_SHARED_JOB.get():
        max_bytes = (capacity if is_gpu else get_server_limit_bytes()) / NUM_SERVER_SHARES
        limit_text = f"a job on this shared server may use {format_gigabytes(max_bytes)}"
    elif not is_gpu and (configured_bytes := _read_configured_bytes()):
        max_bytes = configured_bytes
        limit_text = f"{MEMORY_ENV_VAR} allows {format_gigabytes(max_bytes)}"
    else:
        max_bytes = MAX_OVERESTIMATE * capacity
        limit_text = f"{device if is_gpu else 'this machine'} has {format_gigabytes(capacity)}"
    if num_bytes > max_bytes:
        raise OutOfMemory(
            f"{subject() if callable(subject) else subject} needs about "
            f"{format_gigabytes(num_bytes)} of memory, and {limit_text}. Choose lower settings, a "
            "lighter model or a smaller graph."
        )


def _get_gpu_bytes(device: str) -> int:
    import torch

    return int(torch.cuda.get_device_properties(device).total_memory)


def call_with_oom_handling[Result](function: Callable[[], Result]) -> Result:
    """Call a function, and release its tensors if an allocation fails.

    Args:
        function: The computation, without arguments.

    Returns:
        The result of `function`.

    Raises:
        OutOfMemory: If a CPU or GPU allocation fails. The memory is freed before this is raised.
    """
    try:
        return function()
    except (MemoryError, RuntimeError) as error:
        # This module must not import torch. A torch error implies that it is already imported.
        torch = sys.modules.get("torch")
        is_gpu_error = torch is not None and (
            isinstance(error, torch.OutOfMemoryError)
            or "CUDA error: out of memory" in str(error)
            or "_STATUS_ALLOC_FAILED" in str(error)
        )
        if not (
            is_gpu_error or isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
        ):
            raise
    # Outside the except block, the traceback no longer references the tensors' frames.
    gc.collect()
    if torch is not None and is_gpu_error:
        torch.cuda.empty_cache()
        raise OutOfMemory(
            "The GPU ran out of memory. Completed results are cached. "
            f"Try the device cpu, {MEMORY_SAVING_HINT}."
        )
    raise OutOfMemory(
        f"Memory ran out. Completed results are cached. Try a smaller graph, {MEMORY_SAVING_HINT}."
    )
