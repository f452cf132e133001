"""Tests that the installed package's CLI and app run outside the source checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driver import LONG_TIMEOUT_MS, ROOT, locate_summary, navigate_to_page, serve_app


def build_wheel(output_directory):
    """Build the wheel with the installed hatchling, since tests access no package index."""
    build_command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        output_directory,
    ]
    subprocess.run(build_command, cwd=ROOT, check=True)
    (wheel_path,) = output_directory.glob("*.whl")
    with zipfile.ZipFile(wheel_path) as archive:
        top_level_packages = {
            name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name
        }
    assert top_level_packages == {"heta_core", "heta_ui"}
    return wheel_path


def get_git_url(output_directory):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    "get_install_target", [build_wheel, pytest.param(get_git_url, marks=pytest.mark.thorough)]
)
def test_installed_package_runs_attack_command_and_app(
    get_install_target, page, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    # Reuse this environment's dependencies. A .pth entry does not activate its editable installs.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    scripts = Path(paths["scripts"])
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--quiet"]
    install_command = [
        scripts / "python",
        "-m",
        "pip",
        "install",
        *options,
        get_install_target(tmp_path),
    ]
    subprocess.run(
        install_command,
        cwd=tmp_path,
        check=True,
        env=os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
    )

    command = [scripts / "heta", "attack", "demo", "--method", "heta", "--json"]
    results = json.loads(subprocess.check_output(command, cwd=tmp_path))["results"]
    assert [row["attacked_micro_f1"] < row["clean_micro_f1"] for row in results] == [True] * 4
    with serve_app([scripts / "heta", "app", "--port"], cwd=tmp_path) as (url, _):
        page.goto(url)
        expect(locate_summary(page)).to_contain_text("injected nodes", timeout=LONG_TIMEOUT_MS)
        navigate_to_page(page, "Case study")
        expect(page.locator(".canvas canvas")).to_be_visible()
