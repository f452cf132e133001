"""Tests that scripts/install.sh selects a supported Python version, with mock interpreters."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
MOCK_PYTHON = """#!/bin/sh
{guard}
case "$1 $2" in
  "-m venv") echo "venv {version}" >>log; rm -rf .venv; mkdir -p .venv/bin
             cp "$0" .venv/bin/python; : >.venv/bin/pip ;;
  "-m pip") [ "$4" != -r ] || echo "$5" >>log ;;
  *) [ "$3" = {version} ] && echo "{path}" ;;
esac
"""


@pytest.fixture
def make_runner(tmp_path):
    """Return a function that runs make with mock Python interpreters on PATH.

    The function returns the exit status, the logged installation steps, and stderr.
    """
    if os.name != "posix":
        pytest.skip("the Makefile needs a POSIX shell")
    for name in (
        "Makefile",
        "scripts",
        ".python-version",
        "pyproject.toml",
        *ROOT.glob("req*.txt"),
    ):
        (ROOT / name).copy_into(tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("make", "sh", "cat", "sed", "rm", "mkdir", "cp"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run_make(*arguments, interpreters, guard=""):
        for name, version in interpreters.items():
            path = tmp_path / "bin" / name
            resolved = tmp_path / "bin" / f"resolved-{version}"
            for file, check in ((path, guard), (resolved, "")):
                file.write_text(MOCK_PYTHON.format(version=version, path=resolved, guard=check))
                file.chmod(0o755)
        (tmp_path / "log").write_text("")
        result = subprocess.run(
            ["make", *arguments],
            cwd=tmp_path,
            env={"PATH": str(tmp_path / "bin")},
            capture_output=True,
            text=True,
        )
        return result.returncode, (tmp_path / "log").read_text().splitlines(), result.stderr

    return run_make


@pytest.mark.parametrize(
    ("interpreters", "arguments", "expected"),
    [
        ({"python3": "3.15"}, [], "3.15"),
        ({"python3": "3.11", "python3.15": "3.15"}, [], "3.15"),
        ({"python3": "3.15", "python3.14": "3.14"}, [], "3.14"),
        ({"python3": "3.15", "python3.14": "3.14"}, ["PYTHON=python3"], "3.15"),
    ],
)
def test_install_selects_interpreter_and_is_idempotent(
    make_runner, interpreters, arguments, expected
):
    steps = [f"venv {expected}", "requirements.txt"]
    assert make_runner("install", *arguments, interpreters=interpreters) == (0, steps, "")
    assert make_runner("install", *arguments, interpreters=interpreters) == (0, [], "")


def test_interpreter_shim_is_resolved_outside_project_directory(make_runner):
    guard = "[ ! -e .python-version ] || exit 127"
    _, steps, _ = make_runner("install", interpreters={"python3": "3.15"}, guard=guard)
    assert steps == ["venv 3.15", "requirements.txt"]


def test_install_dev_without_required_python_fails_and_preserves_venv(make_runner):
    make_runner("install", interpreters={"python3": "3.15"})
    exit_code, steps, stderr = make_runner("install-dev", interpreters={})
    assert (exit_code, steps) == (2, []) and "needs Python 3.14" in stderr
    assert make_runner("install", interpreters={})[:2] == (0, [])
    steps = ["venv 3.14", "requirements-dev.txt"]
    assert make_runner("install-dev", interpreters={"python3.14": "3.14"})[:2] == (0, steps)


def test_changed_requirements_are_installed_into_the_same_venv(make_runner, tmp_path):
    make_runner("install-dev", interpreters={"python3": "3.14"})
    with (tmp_path / "requirements.txt").open("a") as file:
        file.write("six\n")
    assert make_runner("install-dev", interpreters={})[:2] == (0, ["requirements-dev.txt"])


def test_requirements_pins_exactly_the_dependencies_within_their_ranges():
    lines = [
        line.partition("#")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()
    ]
    pins = dict(line.strip().split("==") for line in lines if line)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ranges = {
        requirement.name: requirement.specifier
        for requirement in map(Requirement, project["dependencies"])
    }
    assert pins.keys() == ranges.keys()
    assert [name for name, version in pins.items() if version not in ranges[name]] == []
