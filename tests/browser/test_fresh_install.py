"""Tests of the README's commands in a fresh checkout, with Python 3.15 as the only interpreter."""

import json
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from heta_core.attacks.registry import ATTACKS
from heta_core.models.defence import DEFENCES
from heta_core.models.registry import MODELS
from tests.attacks.fast_settings import get_fast_settings
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    locate_summary,
    navigate_to_page,
    serve_app,
    wait_until_idle,
)
from tests.browser.fresh_checkout import (
    PYTHON_VERSION,
    find_interpreter,
    install_checkout,
    make_environment,
    run_command,
)

TEST_TOOLS = {"playwright", "mypy", "dask", "distributed", "pytest", "ruff"}

pytestmark = [pytest.mark.fresh_install, pytest.mark.xdist_group("fresh_install")]


@pytest.fixture(scope="module")
def installed_checkout(tmp_path_factory, browser):
    """Yield a copy of the working tree after `make install`, and its environment variables.

    Requesting `browser` puts both tests in one xdist group, so that they share one installation.
    `HETA_FRESH_INSTALL` can name a directory in which `fresh_checkout.py` has already installed it.
    """
    if installed_root := os.environ.get("HETA_FRESH_INSTALL"):
        yield Path(installed_root, "checkout"), make_environment(Path(installed_root))
        return
    if not (interpreter := find_interpreter()):
        pytest.skip(f"python{PYTHON_VERSION} is not on PATH")
    root = tmp_path_factory.mktemp("fresh")
    try:
        install_checkout(root, interpreter)
        yield root / "checkout", make_environment(root)
    finally:
        # The environment takes several GB.
        shutil.rmtree(root)


def test_make_run_target_starts_app_server(installed_checkout, page):
    directory, environment = installed_checkout
    command = ["setsid", "sh", "-c", "STREAMLIT_SERVER_PORT=$0 exec make run"]
    with serve_app(command, directory, **environment) as (url, server):
        try:
            page.goto(url)
            expect(locate_summary(page)).to_contain_text(
                "25 injected nodes", timeout=LONG_TIMEOUT_MS
            )
            navigate_to_page(page, "Case study")
            expect(page.locator(".canvas canvas")).to_be_visible(timeout=LONG_TIMEOUT_MS)
            wait_until_idle(page)
            expect(page.get_by_test_id("stException")).to_have_count(0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def test_pip_install_provides_all_models_and_attacks_without_test_dependencies(installed_checkout):
    directory, environment = installed_checkout
    scripts = directory / ".venv" / "bin"
    run_command(directory, environment, scripts / "pip", "install", ".")

    def run_script(name, *arguments):
        return run_command(directory.parent, environment, scripts / name, *arguments)

    assert run_script("python", "-V").startswith(f"Python {PYTHON_VERSION}.")
    package_file = run_script("python", "-c", "import heta_core; print(heta_core.__file__)")
    assert Path(package_file.strip()).is_relative_to(directory / ".venv")
    packages = json.loads(run_script("pip", "list", "--format", "json"))
    assert {package["name"].lower() for package in packages} & TEST_TOOLS == set()

    rows = json.loads(run_script("heta", "attack", "demo", "--json"))["results"]
    assert [row["attacked_micro_f1"] < row["clean_micro_f1"] for row in rows] == [True] * 4
    models = [*MODELS, *(f"rgcn+{defence}" for defence in DEFENCES)]
    attacks = {method: get_fast_settings(method) | {"rate": 0.002} for method in ATTACKS}
    script = Path(__file__).with_name("builtins_probe.py")
    report = json.loads(run_script("python", script, json.dumps(models), json.dumps(attacks)))
    assert [name for name in models if not report["clean_micro_f1"][name] > 0.5] == []
    assert [method for method in ATTACKS if not report["edit_counts"][method] > 0] == []
