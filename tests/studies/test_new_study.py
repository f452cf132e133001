"""Tests that a registered `Study` (experiment) subclass is available in the API, CLI and app."""

import json
import runpy
import sys
import time
from pathlib import Path
from typing import ClassVar

import pytest
from pydantic import Field
from streamlit.testing.v1 import AppTest

import heta_core as heta
from heta_core import cli
from heta_core.evaluation.victims import make_score_table, train_victims
from heta_core.studies.base import Study, aggregate_over_seeds
from heta_core.studies.registry import STUDIES

ROOT = Path(__file__).parents[2]


class ScoreGapStudy(Study):
    """The difference between the micro-F1 `goal` and each victim's clean micro-F1."""

    name: ClassVar[str] = "headroom"

    goal: float = Field(default=1.0, title="Goal", description="The micro-F1 to compare with.")

    def iter_repeat_rows(self, graph, repeat, device, progress):
        models = train_victims(
            graph, self.victim_names, self.victim_seed + repeat, device, progress
        )
        scores = make_score_table(models, graph)
        yield scores.assign(gap=self.goal - scores["micro_f1"])

    def aggregate_repeats(self, table):
        return aggregate_over_seeds(table, ["victim"], "gap")


@pytest.fixture(autouse=True)
def registered_study(monkeypatch):
    """Register `ScoreGapStudy`, and unload the modules that create CLI commands on import."""
    monkeypatch.setitem(STUDIES, ScoreGapStudy.name, ScoreGapStudy)
    for name in ("study_command", "export_command"):
        module_name = f"{cli.__name__}.{name}"
        # Setting an entry first makes `monkeypatch` also remove a module that the test imports.
        monkeypatch.setitem(sys.modules, module_name, None)
        monkeypatch.setattr(cli, name, None, raising=False)
        del sys.modules[module_name]


@pytest.fixture
def rgcn_score(demo):
    return heta.train(demo, "rgcn").score(demo).micro_f1


def test_default_report_tabulates_summary(demo):
    gaps = heta.study(demo, "headroom", victims="rgcn", repeats=2).table["gap"]
    report = heta.view("headroom", demo, victims="rgcn", repeats=2)
    assert report.finding == "Results of the study “headroom” on demo (synthetic)."
    assert report.data("table").to_dict("records") == [
        {"Victim": "RGCN", "Gap": pytest.approx(gaps.mean()), "Gap sd": pytest.approx(gaps.std())}
    ]
    assert (
        report.tables["Table"].formatted_cells["Gap"][0] == f"{gaps.mean():.4g} ± {gaps.std():.2g}"
    )


def test_registered_study_exposes_cli_commands_and_options(run, rgcn_score, tmp_path):
    status, out, _ = run("study headroom demo --victims rgcn --goal 2 --json")
    assert status == 0
    assert json.loads(out)["summary"][0]["gap"] == pytest.approx(2 - rgcn_score)
    assert run(f"export headroom demo --victims rgcn --goal 2 --out {tmp_path}")[0] == 0
    assert f"{2 - rgcn_score:.4g}" in (tmp_path / "headroom-table.csv").read_text("utf-8")


def test_registered_study_is_included_in_parametrized_cli_test(run, demo, toy):
    namespace = runpy.run_path(str(ROOT / "tests" / "test_cli.py"))
    shared_test = namespace["test_every_study_prints_tables_and_strict_json"]
    (parametrization,) = shared_test.pytestmark
    assert "headroom" in parametrization.args[1]
    shared_test(run, demo, toy, "headroom")


def test_study_runs_on_experiments_page(rgcn_score):
    app = AppTest.from_file(ROOT / "pages" / "experiments.py", default_timeout=120)
    app.query_params["view"] = json.dumps({"tab": "studies"})
    app.query_params["victims"] = "rgcn"
    app.run()
    app.selectbox("sweep").select("headroom").run()
    app.number_input("headroom.goal").set_value(2.0)
    app.slider("sweep.seeds").set_value(1)
    next(button for button in app.button if button.label == "Run").click().run()
    deadline = time.monotonic() + 120
    while not (app.table or app.exception) and time.monotonic() < deadline:
        app.run()
    assert not app.exception
    assert app.table[0].value["Gap"].iloc[0].replace("\\", "") == f"{2 - rgcn_score:.4g}"
