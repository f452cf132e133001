"""The source of release 0.1.0, which benchmarks run beside the checkout."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
BASELINE_COMMIT = "97deb8f"


def extract_baseline(work_directory: Path) -> Path:
    """Extract that release's `heta_core` from the repository.

    Args:
        work_directory: Receives the archive and its contents.

    Returns:
        The directory to put on `PYTHONPATH`.
    """
    archive = work_directory / "baseline.tar"
    subprocess.check_call(["git", "archive", "-o", archive, BASELINE_COMMIT, "heta_core"], cwd=ROOT)
    shutil.unpack_archive(archive, work_directory / "baseline")
    return work_directory / "baseline"
