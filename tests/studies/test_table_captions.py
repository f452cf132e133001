"""Tests that a table's caption and deviations describe its own cells."""

import re

import pytest

import heta_core as heta
from heta_core.plotting.export.style import FigureStyle
from heta_core.view_registry import VIEWS
from tests.models.user_modules import make_pretrained_victim

pytestmark = pytest.mark.filterwarnings("ignore::heta_core.errors.ChanceWarning")

DRAWING_WORDS = re.compile(r"\b(drawn|drawing|dashed|dotted|bars?|a point|circles?|colou?rs?)\b")


def test_no_table_has_a_drawing_caption(demo_run):
    skipped = {"html", "data", "edge", "schedule", "steps", "attention"}
    captions = {}
    for name, view_class in VIEWS.items():
        if view_class.subject != "nothing" and name not in skipped:
            settings = {"victims": "rgcn,gtn"} if "victims" in view_class.model_fields else {}
            report = heta.view(name, demo_run, **settings)
            captions |= {(name, key): report.get_caption(key) for key in report.table_keys}
    assert len(captions) > 10
    assert {key: text for key, text in captions.items() if DRAWING_WORDS.search(text)} == {}


def test_cases_table_names_the_victim_and_limits_only_latex(demo_run):
    report = heta.view("cases", demo_run, victims="gtn", latex_rows=3)
    (key,) = report.table_keys
    latex = report.render_file(key, "tex", FigureStyle()).decode()
    num_rows = len(report.data(key))
    assert latex.count("paper:") == 3 < num_rows
    assert "The victim is GTN" in latex and f"The first 3 of {num_rows} rows" in latex


def test_study_table_has_the_deviation_of_each_victim(demo):
    result = heta.study(demo, "attacks", methods="dice", rates=0.02, victims="rgcn,gtn", repeats=2)
    rows = result.table.query("victim == 'gtn'")
    drops = 100 * (rows["clean_micro_f1"] - rows["attacked_micro_f1"])
    cells = result.build_report().tables["Table"].formatted_cells
    assert cells["GTN"][0] == f"{drops.mean():.1f} ± {drops.std():.1f}"


@pytest.mark.usefixtures("registries", "home")
def test_captions_name_a_victim_that_is_not_retrained(toy):
    victims = ["rgcn", make_pretrained_victim(toy, "Mine")]
    settings = {"victims": victims, "repeats": 2}
    heta.add_graph(toy, "toy")
    grid = {"graphs": "toy", "attacks": [{"method": "dice", "rate": 0.1}], "seeds": [0, 1]}
    reports = [
        heta.view("attacks", toy, methods="dice", rates=0.1, **settings),
        heta.view("relation-drop", toy, **settings),
        heta.view("saved", runs=heta.save_run(heta.attack(toy, "dice", rate=0.1)), **settings),
        heta.sweep(grid | {"victims": victims}).build_report(),
    ]
    for report in reports:
        assert "Mine is one fixed model" in report.get_caption(report.table_keys[0])
    assert "fixed" not in heta.view("relation-drop", toy, victims="rgcn", repeats=2).note
