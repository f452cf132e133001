"""Installation of a copy of the working tree, with Python 3.15 as the only interpreter.

It needs only the standard library, so that CI can run it while the test tools are being installed:
`python3 tests/browser/fresh_checkout.py DIRECTORY`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON_VERSION = "3.15"
SYSTEM_TOOLS = "make", "sh", "cat", "sed", "uname", "setsid"


def find_interpreter():
    """Return the path of Python `PYTHON_VERSION`, or None if it is not on `PATH`."""
    command = [f"python{PYTHON_VERSION}", "-c", "import sys; print(sys.executable)"]
    try:
        # Outside the checkout, where .python-version does not apply.
        return subprocess.check_output(command, cwd=ROOT.anchor, text=True).strip()
    except OSError, subprocess.CalledProcessError:
        return None


def make_environment(root):
    """Return the environment variables of a command in the installation at `root`."""
    return {
        "PATH": str(root / "bin"),
        "HETA_HOME": str(root / "home"),
        "PIP_COMPILE": "false",
        **dict.fromkeys(["PYTHON", "PYTHONPATH", "MAKEFLAGS"], ""),
    }


def run_command(directory, environment, *command):
    return subprocess.check_output(command, cwd=directory, env=os.environ | environment, text=True)


def install_checkout(root, interpreter):
    """Copy the working tree to `root`/checkout, and run `make install` there with `interpreter`."""
    (root / "bin").mkdir()
    (root / "bin" / "python3").symlink_to(interpreter)
    for tool in SYSTEM_TOOLS:
        (root / "bin" / tool).symlink_to(shutil.which(tool))
    ignore = shutil.ignore_patterns(".venv", ".git", "__pycache__", ".*_cache")
    shutil.copytree(ROOT, root / "checkout", ignore=ignore)
    run_command(root / "checkout", make_environment(root), "make", "install")


if __name__ == "__main__":
    install_checkout(
        Path(sys.argv[1]), find_interpreter() or sys.exit(f"python{PYTHON_VERSION} is not on PATH")
    )
