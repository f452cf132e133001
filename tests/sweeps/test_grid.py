import pytest

import heta_core as heta
from heta_core.errors import SettingError
from heta_core.sweeps import workers
from heta_core.sweeps.grid import read_grid
from heta_core.sweeps.sweep import plan_sweep_trials

GRID = """graphs = ["demo"]
seeds = [0, 3]

[[attacks]]
method = ["heta", "random-inject"]
rate = [0.01, 0.02]
beta = [1, 3]

[[attacks]]
method = "dice"
relations = ["paper-lab", "paper-tag"]

[[attacks]]
method = "dice"
relations = [["paper-lab"], ["paper-lab", "paper-tag"]]
"""


def write_grid_file(directory, content):
    (directory / "grid.toml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return directory / "grid.toml"


def test_lists_expand_to_axes_of_the_methods_that_define_them(tmp_path):
    planned = plan_sweep_trials(read_grid(write_grid_file(tmp_path, GRID)))
    assert [entry.variant for entry in planned[::2]] == [
        *(f"HeTa at {rate}%, beta {beta}" for rate in (1, 2) for beta in (1, 3)),
        *(f"Random injection at {rate}%" for rate in (1, 2)),
        "DICE at 5%, relations paper-lab + paper-tag",
        "DICE at 5%, relations paper-lab",
    ]
    second_trial = planned[1].trial
    assert (
        second_trial.seed,
        second_trial.settings["seed"],
        second_trial.settings["surrogate_seed"],
    ) == (3, 3, 3)
    assert len({entry.trial.key for entry in planned}) == 16


def test_grid_with_bom_and_crlf_parses_identically(tmp_path):
    expected = read_grid(write_grid_file(tmp_path, GRID))
    assert (
        read_grid(write_grid_file(tmp_path, GRID.replace("\n", "\r\n").encode("utf-8-sig")))
        == expected
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GRID.encode("utf-16"), "not UTF-8"),
        (GRID.replace('"demo"', "demo"), "not valid TOML.*line 1"),
        (GRID.replace("graphs", "graph"), "graphs"),
        (GRID.replace("[0, 3]", "3"), "seeds as a list"),
        (GRID.replace("beta", "gamma"), "no setting 'gamma'"),
        (GRID.replace("[1, 3]", "[]"), "beta has an empty list"),
        (GRID.replace("0.02", "2"), "Injection rate"),
        (GRID.replace("0.02", "0.00001"), r"HeTa at 0\.001%, beta 1 on demo.*no node"),
        (GRID.replace('method = "dice"', "", 1), "needs a method"),
        (GRID + 'victims = ["han"]', "belongs above"),
        (GRID + "targets = [1]", "does not take targets"),
        (GRID + f"seed = {list(range(999))}\nrate = {[0.1] * 999}", "limit is 100,000"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_invalid_grid_is_rejected_before_any_trial(tmp_path, home, content, cause):
    with pytest.raises(SettingError, match=cause):
        heta.sweep(write_grid_file(tmp_path, content))
    assert not (home / "sweeps").exists()


def test_workers_are_assigned_one_per_gpu(monkeypatch):
    monkeypatch.setattr("heta_core.ops.device._probe_gpu", lambda name: None)
    monkeypatch.delenv("HETA_DEVICE")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    assert workers.assign_worker_devices(None, 1, None) == ["cuda:0", "cuda:1"]
    assert workers.assign_worker_devices(3, 1, "cuda") == ["cuda:0", "cuda:1", "cuda:0"]
    assert workers.assign_worker_devices(None, 1, "cuda:1") == ["cuda:1"]
    assert workers.assign_worker_devices(2, 1, "cpu") == ["cpu", "cpu"]
