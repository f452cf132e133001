"""Runner for all benchmarks, or the named ones: `python -m benchmarks [BENCHMARK ...]`."""

import subprocess
import sys

BENCHMARK_NAMES = (
    "training",
    "rbcd",
    "poisoning",
    "edge_attack",
    "attack_times",
    "scaling",
    "reading",
    "heta_speed",
    "cached_commands",
    "memory_estimates",
    "cancellation",
    "first_result",
    "explorer_latency",
    "classroom",
    "exploring",
    "everything",
)

failed_benchmarks = []
for benchmark_name in sys.argv[1:] or BENCHMARK_NAMES:
    print(f"\n## {benchmark_name}", flush=True)
    if subprocess.call([sys.executable, "-m", f"benchmarks.{benchmark_name}"]):
        failed_benchmarks.append(benchmark_name)
sys.exit(f"Failed: {', '.join(failed_benchmarks)}" if failed_benchmarks else 0)
