"""Thread and allocator settings of the server process, which computes beside the browser."""

import ctypes
import os
import platform
from functools import cache

# On this many logical CPUs or fewer, torch gets half of them.
MAX_SHARED_CPUS = 4
# Parameters of glibc's mallopt(3).
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


@cache
def configure_server_process() -> None:
    """Limit torch's threads on a small machine, and make glibc reuse freed tensors' memory.

    Call it before torch is imported. `OMP_NUM_THREADS` takes precedence.
    """
    # OpenMP's threads wait for each other, so a job is twice as slow if one of them is preempted.
    num_cpus = os.process_cpu_count() or 1
    if num_cpus <= MAX_SHARED_CPUS:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, num_cpus // 2)))
    if platform.libc_ver()[0] == "glibc":
        # Each job is a new thread, whose own heap would be faulted in again page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
