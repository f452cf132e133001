"""Tests that a repeated command repeats its output, unless something that it reads has changed."""

import subprocess
import sys
from pathlib import Path

import pytest

from heta_core.cli import output_cache
from heta_core.cli.console import err, out
from heta_core.cli.output_cache import run_with_output_cache
from heta_core.store.scope import report_user_code

ATTACK_COMMAND = "attack demo --method random-flip --victims rgcn"
SCRIPT = """
import sys
from heta_core.cli import main
try:
    main()
finally:
    assert not {"torch", "pandas"} & sys.modules.keys()
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, home):
    monkeypatch.chdir(tmp_path)


def count_runs(arguments=("attack", "demo"), between=lambda: None, during=lambda: None):
    """Invoke a command twice, and count how often it really runs."""
    runs = []
    run_with_output_cache(arguments, lambda: runs.append(during()))
    between()
    run_with_output_cache(arguments, lambda: runs.append(during()))
    return len(runs)


def write_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("x")


def test_cached_attack_imports_neither_torch_nor_pandas(run, short_training, monkeypatch):
    monkeypatch.setattr(out, "_width", 100)
    monkeypatch.setenv("COLUMNS", "100")
    code, expected, _ = run(ATTACK_COMMAND)
    assert (code, "Mean micro-F1 drop" in expected) == (0, True)
    command = [sys.executable, "-c", SCRIPT, *ATTACK_COMMAND.split()]
    assert subprocess.check_output(command, encoding="utf-8") == expected


def test_repeated_export_preserves_an_edited_file(run, short_training):
    command = "export clean-scores demo --victims rgcn --formats csv --out files"
    run(command)
    path = next(Path("files").glob("*.csv"))
    path.write_text("edited")
    assert f"{path.stem}-2.csv" in run(command)[1]
    assert path.read_text() == "edited"


def test_notes_are_repeated_on_standard_error(capsys):
    def print_output():
        err.print("Note: [a] note")
        print("result")

    assert count_runs(during=print_output) == 1
    assert tuple(capsys.readouterr()) == (2 * "result\n", 2 * "Note: [a] note\n")


@pytest.mark.parametrize("name", ["graphs/a", "runs/a", "sweeps/a"])
def test_changed_saved_file_invalidates_the_output(home, name):
    write_file(home / name)
    assert count_runs(between=lambda: write_file(home / name)) == 2


def test_command_that_saves_a_run_is_never_repeated(home):
    assert count_runs(during=lambda: write_file(home / "runs" / "a")) == 2


def test_changed_code_invalidates_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr(output_cache, "__file__", str(tmp_path / "package" / "cli" / "module.py"))
    assert count_runs(between=lambda: write_file(tmp_path / "package" / "model.py")) == 2


def test_changed_device_or_terminal_invalidates_the_output(monkeypatch):
    assert count_runs(["attack"], between=lambda: monkeypatch.setenv("HETA_DEVICE", "auto")) == 2
    assert count_runs(["study"], between=lambda: monkeypatch.setattr(out, "_width", 33)) == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["attack", "data"], 2),
        (["study", "--graphs=demo,data"], 2),
        (["study", "--graphs", '["data"]'], 2),
        (["attack", "demo", "--save", "name"], 2),
        (["attack", "demo", "--save=name"], 2),
        (["export", "demo"], 2),
        (["audit", "demo"], 2),
        (["study", "beta", "demo"], 1),
    ],
)
def test_command_with_an_input_file_or_a_side_effect_is_not_cached(arguments, expected):
    Path("data").mkdir()
    assert count_runs(arguments) == expected


def test_command_with_user_code_is_not_cached(monkeypatch):
    assert count_runs(during=report_user_code) == 2
    monkeypatch.setenv("HETA_PLUGINS", "plugin")
    assert count_runs() == 2


def test_failed_command_is_not_cached():
    for _ in range(2):
        with pytest.raises(SystemExit, match="1"):
            run_with_output_cache(["attack"], lambda: sys.exit(1))


def test_unwritable_cache_does_not_fail_the_command(home):
    write_file(home / "cache")
    assert count_runs() == 2
