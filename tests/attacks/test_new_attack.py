"""Tests that an `Attack` subclass and a registry entry suffice to add an attack method."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import Field

import heta_core as heta
from heta_core.attacks.injection.random_inject import RandomInject
from heta_core.attacks.registry import FLIP_ATTACKS, INJECTION_ATTACKS
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.cli.study_command import make_study_options
from heta_core.errors import SettingError
from heta_core.studies.registry import STUDIES

ROOT = Path(__file__).parents[2]
ATTACK_SOURCE = """
from typing import ClassVar

import numpy as np
from pydantic import Field

from heta_core.attacks.base import Proposal
from heta_core.attacks.structure.base import FlipAttack, flip_log
from heta_core.digests import make_rng


class DropEdges(FlipAttack):
    method: ClassVar[str] = "drop-edges"
    label: ClassVar[str] = "Drop edges"

    max_removals: int = Field(default=1000, ge=1, title="Maximum removals", description="A cap.")

    def propose(self, graph, device, progress):
        threat = self.threat(graph)
        edges = np.hstack([
            np.insert(graph.edges[name].pairs, 0, graph.schema.relation_names.index(name), axis=0)
            for name in threat.relations
        ])
        edges = make_rng(self.method, self.seed).permutation(edges, axis=1)
        return Proposal(flip_log(graph, edges[:, : min(threat.flips, self.max_removals)]))
"""
REGISTRY_IMPORT = "from heta_core.attacks.structure.drop_edges import DropEdges\n"
REGISTRY_LINE = "        DropEdges,\n"
# The copy of heta_core is imported first, so every later import of a submodule resolves to it.
PROBE_SCRIPT = """
import contextlib, io, json, pathlib, sys
import heta_core.cli

def run_command(arguments):
    sys.argv = ["heta", *arguments.split()]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        heta_core.cli.main()
    return output.getvalue()

root = sys.argv[1]
sys.path.append(root)
results = {"help": run_command("attack --help"), "help_imports_torch": "torch" in sys.modules}
output = run_command("attack demo --method drop-edges --max-removals 7 --victims rgcn --json")
results |= {"runs": json.loads(output)["runs"], "passed": []}

import pytest
from streamlit.testing.v1 import AppTest
from tests.golden.cases import build_golden_cases

page = '''
from heta_ui.forms.attack_form import FLIP_FORM, render_attack_inputs
from heta_ui.state.session import get_current_session
from tests.graphs import make_toy_graph

attack = get_current_session().get_submitted_attack("flip")
render_attack_inputs(FLIP_FORM, attack, make_toy_graph(), "demo.flip")
'''
app_test = AppTest.from_string(page, default_timeout=120).run()
results["options"] = app_test.selectbox[0].options
app_test.selectbox[0].set_value("drop-edges").run()
results["inputs"] = [widget.label for widget in app_test.number_input]
results["golden_cases"] = list(build_golden_cases())

class Recorder:
    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            results["passed"].append(report.nodeid.partition("::")[2])

# Random removals are not expected to outperform the random baseline, or to add edges.
selection = "drop-edges and not outperforms and not exact_budget"
options = ["-k", selection, "-p", "no:cacheprovider", "--basetemp", "nested"]
path = f"{root}/tests/attacks/test_every_attack.py"
exit_code = pytest.main([path, *options], plugins=[Recorder()])
pathlib.Path("results.json").write_text(json.dumps(results))
sys.exit(exit_code)
"""


def test_new_attack_is_available_in_cli_app_and_parametrized_tests(tmp_path, home):
    attacks_directory = shutil.copytree(ROOT / "heta_core", tmp_path / "heta_core") / "attacks"
    (attacks_directory / "structure" / "drop_edges.py").write_text(ATTACK_SOURCE, "utf-8")
    registry_path = attacks_directory / "registry.py"
    source = registry_path.read_text("utf-8")
    source = source.replace("        Dice,\n", "        Dice,\n" + REGISTRY_LINE)
    registry_path.write_text(REGISTRY_IMPORT + source, "utf-8")

    command = [sys.executable, "-c", PROBE_SCRIPT, str(ROOT)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    results = json.loads((tmp_path / "results.json").read_text("utf-8"))

    assert "--max-removals" in results["help"]
    assert not results["help_imports_torch"]
    (record,) = results["runs"]
    assert (record["added_edges"], record["removed_edges"]) == (0, 7)
    assert "Drop edges" in results["options"]
    assert "Maximum removals" in results["inputs"]
    assert "attack drop-edges" in results["golden_cases"]
    assert "test_same_seed_reproduces_run_with_empty_cache[drop-edges]" in results["passed"]


@pytest.mark.usefixtures("registries")
def test_reregistered_attack_is_listed_only_in_its_new_family():
    heta.register_attack(type("Mine", (RandomFlip,), {"method": "mine"}))
    assert ("mine" in FLIP_ATTACKS, "mine" in INJECTION_ATTACKS) == (True, False)
    heta.register_attack(type("Mine", (RandomInject,), {"method": "mine"}))
    assert ("mine" in FLIP_ATTACKS, "mine" in INJECTION_ATTACKS) == (False, True)


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "Mine needs a `method` of its own"),
        ({"method": "dice"}, "method='dice', which is the name of a built-in attack"),
    ],
)
def test_missing_or_built_in_method_name_is_rejected(attributes, message):
    with pytest.raises(SettingError, match=message):
        heta.register_attack(type("Mine", (RandomFlip,), attributes))


@pytest.mark.usefixtures("registries")
def test_studies_accept_attack_registered_after_their_import():
    studies = [
        study for study in STUDIES.values() if RandomInject in getattr(study, "attack_classes", ())
    ]

    @heta.register_attack
    class NoisyAttack(RandomInject):
        method = "noisy"
        noise: float = Field(default=1, title="Noise", description="Scales the noise.")

    assert STUDIES["degree"](method="noisy", noise=2).attack == NoisyAttack(noise=2)
    for study in studies:
        assert "noise" in [option.name for option in make_study_options(study)]
