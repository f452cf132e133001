"""Device selection. A GPU counts as available only if a kernel runs on it."""

import os
from collections.abc import Iterator
from functools import cache

import torch

from heta_core.errors import SettingError

DeviceChoice = str | torch.device | None


def _list_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


@cache
def _probe_gpu(name: str) -> str | None:
    """Run a kernel on the GPU, once per process. Return the error message, or None on success.

    torch also counts GPUs that its build has no kernels for, or whose driver is too old.
    """
    try:
        # item() synchronizes, so an asynchronous launch error is raised here.
        (torch.ones(1, device=name) + 1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def _iter_usable_gpus() -> Iterator[str]:
    """Probe the GPUs lazily, because each probe allocates a CUDA context on its GPU."""
    return (name for name in _list_gpus() if _probe_gpu(name) is None)


def _describe_gpu_error(name: str) -> str:
    return f"torch {torch.__version__} cannot run a kernel on {name}: {_probe_gpu(name)}."


def list_gpu_errors() -> list[str]:
    """List the errors of installed GPUs that cannot run a CUDA kernel.

    Returns:
        One sentence per GPU on which a kernel fails, with the error from torch.
    """
    return [_describe_gpu_error(name) for name in _list_gpus() if _probe_gpu(name)]


def list_available_devices() -> list[str]:
    """List the devices that `resolve_device` accepts by name.

    Returns:
        "cuda:N" for each GPU on which a kernel runs, then "cpu".
    """
    return [*_iter_usable_gpus(), "cpu"]


def resolve_device(choice: DeviceChoice = None) -> torch.device:
    """Resolve a device name such as "auto" or "cuda:0" to a `torch.device`.

    Args:
        choice: "auto", "cpu", "cuda" or "cuda:N". Default: `HETA_DEVICE`, or else "auto".
            "cuda" is the first GPU on which a kernel runs; "auto" falls back to the CPU.

    Returns:
        The CPU, or a GPU with its index.

    Raises:
        SettingError: If the device does not exist, or no kernel runs on it.
    """
    name = str(choice or os.environ.get("HETA_DEVICE") or "auto").lower()
    if name in ("auto", "cuda"):
        name = next(_iter_usable_gpus(), "cpu" if name == "auto" else name)
    if name == "cpu":
        return torch.device(name)
    indexed = "cuda:0" if name == "cuda" else name
    reason = ""
    if indexed in _list_gpus():
        if _probe_gpu(indexed) is None:
            return torch.device(indexed)
        reason = f"{_describe_gpu_error(indexed)} "
    elif name.startswith("cuda") and not torch.backends.cuda.is_built():
        reason = f"torch {torch.__version__} was built without CUDA. "
    choices = ", ".join(["auto", *list_available_devices()])
    raise SettingError(
        f"The device {name!r} is not available here. {reason}Choose from: {choices}."
    )


def describe_device(device: torch.device) -> str:
    """Format a `torch.device` as a display name.

    Args:
        device: The CPU or a GPU.

    Returns:
        The GPU's model and index, or the CPU's thread count.
    """
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return f"CPU (threads: {torch.get_num_threads()})"
