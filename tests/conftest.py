import os
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest import mock

import pytest
import torch
from hypothesis import settings

import heta_core as heta
from heta_core import cli
from heta_core.attacks.registry import ATTACKS
from heta_core.explain.replay import Replay
from heta_core.graph import Schema
from heta_core.models import training
from heta_core.models.defence import DEFENCES
from heta_core.models.registry import MODELS
from tests.graphs import make_toy_graph

SHORT_TRAINING_EPOCHS = 4

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a skipped test in CI, where the browser and the datasets are available."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory, worker_id):
    """Use one temporary `HETA_HOME` for all tests, and make the CPU the default device."""
    directory = tmp_path_factory.mktemp("home")
    if worker_id != "master" and os.name == "posix":
        shared_cache = tmp_path_factory.getbasetemp().parent / "cache"
        shared_cache.mkdir(exist_ok=True)
        (directory / "cache").symlink_to(shared_cache)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HETA_HOME", str(directory))
        patch.setenv("HETA_DEVICE", "cpu")
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty `HETA_HOME` directory, and therefore an empty cache."""
    monkeypatch.setenv("HETA_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def short_training(request, monkeypatch, tmp_path_factory):
    """Stop training after `SHORT_TRAINING_EPOCHS`, for a test that needs no accurate model.

    The epoch limit is not part of a cache key, so these tests have a separate `HETA_HOME`.
    """
    iter_epochs = training.iter_training_epochs
    monkeypatch.setattr(
        training,
        "iter_training_epochs",
        lambda *args, **kwargs: islice(iter_epochs(*args, **kwargs), SHORT_TRAINING_EPOCHS),
    )
    if "home" not in request.fixturenames:
        monkeypatch.setenv("HETA_HOME", str(tmp_path_factory.getbasetemp() / "short_training"))


@pytest.fixture(scope="session")
def datasets():
    directory = Path(os.environ.get("HETA_DATA", ""))
    required_files = ("ACM.zip", "DBLP.zip", "movie_metadata.csv")
    if "HETA_DATA" not in os.environ or not all(
        (directory / name).is_file() for name in required_files
    ):
        pytest.skip(f"HETA_DATA does not name a directory with {', '.join(required_files)}")
    return directory


@pytest.fixture(scope="session")
def demo(shared_home):
    return heta.load_graph("demo")


@pytest.fixture(scope="session")
def demo_run(demo):
    return heta.attack(demo, "heta")


@pytest.fixture(scope="session")
def demo_replay(demo_run):
    return Replay.from_run(demo_run)


@pytest.fixture(scope="session")
def flip_replay(demo):
    return Replay.from_run(heta.attack(demo, "fgsm"), ["han", "rgcn"])


@pytest.fixture
def registries():
    """Restore the model, attack and defence registries after the test."""
    with mock.patch.dict(MODELS), mock.patch.dict(ATTACKS), mock.patch.dict(DEFENCES):
        yield


@pytest.fixture
def toy():
    return make_toy_graph()


@pytest.fixture
def small_graph(toy):
    """The toy graph with two of its five relations, for a test that any schema satisfies."""
    schema = Schema(("paper", "author"), toy.schema.relations[:2], "paper")
    nodes = {name: toy.nodes[name] for name in ("paper", "author")}
    edges = {name: toy.edges[name] for name in schema.relation_names}
    return replace(toy, schema=schema, nodes=nodes, edges=edges).validate_consistency()


@pytest.fixture
def run(monkeypatch, capsys):
    """A function that runs the `heta` command and returns its exit code, stdout and stderr."""

    def run_command(command_line):
        monkeypatch.setattr(sys, "argv", ["heta", *command_line.split()])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
