"""Tests that the examples of the extension points are short, use public names only, and work."""

import ast
import json
import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

import heta_core as heta
from heta_core.plugins import load_plugins
from heta_core.sweeps import sweep as sweep_module

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
EXTENSION_EXAMPLES = [
    "gradient_injection.py",
    "new_defence.py",
    "compare_model.py",
    "new_attack.py",
    "new_injection.py",
    "hgt_victim.py",
]
MAX_LINE_COUNT = 49

pytestmark = pytest.mark.usefixtures("registries")


def list_internal_names(source):
    """List a program's imports of submodules, unexported names and private attributes."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                names += [
                    alias.name
                    for alias in aliases
                    if alias.name.startswith("heta")
                    and (alias.name, alias.asname) != ("heta_core", "heta")
                ]
            case ast.ImportFrom(module=str(module)) if module.startswith("heta"):
                names.append(module)
            case ast.Attribute(value=ast.Name(id="heta"), attr=name) if name not in heta.__all__:
                names.append(name)
            case ast.Attribute(attr=name) if name.startswith("_") and not name.endswith("__"):
                names.append(name)
    return names


@pytest.fixture
def use_plugin(monkeypatch):
    """A function that makes an example loadable as a plugin, and returns its path."""
    monkeypatch.setenv("HETA_PLUGINS", "")
    monkeypatch.syspath_prepend(EXAMPLES_DIRECTORY)

    def get_plugin_path(name):
        monkeypatch.delitem(sys.modules, name, raising=False)
        return EXAMPLES_DIRECTORY / f"{name}.py"

    return get_plugin_path


def test_internal_names_are_detected():
    source = "import heta_core.ops\nfrom heta_core.graph import Graph\nheta.models\ngraph._cache"
    assert len(list_internal_names(source)) == 4


@pytest.mark.parametrize("name", EXTENSION_EXAMPLES)
def test_example_is_short_and_uses_only_public_names(name):
    source = (EXAMPLES_DIRECTORY / name).read_text("utf-8")
    assert len(source.splitlines()) <= MAX_LINE_COUNT
    assert list_internal_names(source) == []


def test_documented_attack_and_defence_run():
    page = (EXAMPLES_DIRECTORY.parent / "docs" / "extending.md").read_text("utf-8")
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, namespace)
        table = namespace["table"]
        assert (table["attacked_micro_f1"] < table["clean_micro_f1"] - 0.02).all()
    assert table["victim"].tolist() == ["rgcn", "rgcn+clip"]


def test_gradient_injection_outperforms_random_injection(demo):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "gradient_injection.py"))
    runs = [
        heta.attack(demo, "gradient-inject", rate=0.02, surrogates=["rgcn"], iterations=15),
        heta.attack(demo, "gradient-inject", rate=0.02, surrogates=["rgcn"], iterations=1),
        heta.attack(demo, "random-inject", rate=0.02),
    ]
    optimized, *baselines = (heta.evaluate(run, "rgcn")["attacked_micro_f1"].item() for run in runs)
    assert optimized < min(baselines) - 0.02


def test_gradient_injection_is_targeted_from_the_command_line(run, demo, use_plugin):
    probabilities = heta.train(demo, "rgcn").predict(demo)
    target = next(node for node in demo.split.test if probabilities[node, demo.labels[node]] > 0.9)
    target_class = probabilities[target].argmin()
    status, stdout, _ = run(
        f"attack demo --plugin {use_plugin('gradient_injection')} --method gradient-inject --json "
        f"--surrogates rgcn --victims rgcn --iterations 10 "
        f"--targets {target} --wanted {target_class}"
    )
    (row,) = json.loads(stdout)["results"]
    assert (status, row["clean_targets_fallen"], row["attacked_targets_fallen"]) == (0, 0, 1)


def test_defence_recovers_the_f1_drop_of_an_injection(run, use_plugin):
    plugin_path = use_plugin("new_defence")
    status, stdout, _ = run(
        f"attack demo --plugin {plugin_path} --rate 0.02 --victims rgcn,rgcn+norm-filter --json"
    )
    undefended, defended = json.loads(stdout)["results"]
    assert status == 0
    assert undefended["attacked_micro_f1"] < undefended["clean_micro_f1"] - 0.05
    assert defended["attacked_micro_f1"] > undefended["clean_micro_f1"] - 0.03


@pytest.mark.thorough
def test_sweep_worker_loads_a_defence_from_its_plugin(demo, use_plugin, monkeypatch, request):
    monkeypatch.setenv("HETA_PLUGINS", str(use_plugin("new_defence")))
    load_plugins()
    monkeypatch.setattr(sweep_module, "open_in_process_backend", None)
    victims = ["rgcn:max_epochs=3+norm-filter"]
    grid = {"graphs": ["demo"], "attacks": [{"method": "random-flip"}], "seeds": [0]}
    result = heta.sweep(grid | {"victims": victims}, workers=1)
    expected = heta.evaluate(heta.attack(demo, "random-flip"), victims)
    scores = ["clean_micro_f1", "attacked_micro_f1"]
    pd.testing.assert_frame_equal(result.table[scores], expected[scores], atol=0.01)


@pytest.mark.usefixtures("short_training")
def test_comparison_writes_a_latex_table_of_four_models(tmp_path):
    write_table = runpy.run_path(str(EXAMPLES_DIRECTORY / "compare_model.py"))["write_table"]
    paths = write_table(output_directory=tmp_path, repeats=1)
    (table,) = (path.read_text("utf-8") for path in paths if path.suffix == ".tex")
    rows = [line for line in table.splitlines() if "&" in line]
    assert r"\begin{tabular}" in table
    assert all(name in rows[0] for name in ("Ours", "RGCN", "GTN", "SimpleHGN"))
    assert [len(re.findall(r"\d\d\.\d", row)) for row in rows[1:]] == [4, 4, 4]
