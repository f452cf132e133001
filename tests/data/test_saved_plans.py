"""Tests that a plan can be printed, saved, edited and passed back, and is then applied as it is."""

import json

import pytest
from typer.testing import CliRunner

import heta_core as heta
from heta_core.cli import cli
from heta_core.data.importing import drop_stale_corrections, import_source, list_class_candidates
from heta_core.data.read_errors import Location
from heta_core.data.read_options import ReadOptions
from heta_core.data.sources import open_source
from tests.data.nursery import NURSERY, NURSERY_SUMMARY, has_note, make_table, summarize_graph


@pytest.fixture
def directory(tmp_path):
    for name, text in NURSERY.items():
        (tmp_path / name).write_text(text, "utf-8")
    return tmp_path


def test_plan_beside_data_is_applied_and_new_input_is_reported(directory):
    heta.infer_plan(directory, columns={"area": "category"}).save(directory / "heta-plan.json")
    plants = make_table("id,label,height,age", "p{n},{habit},{n}.5,{n}")
    (directory / "plant.csv").write_text(plants, "utf-8")
    (directory / "sold_at.csv").write_text(NURSERY["grows_in.csv"], "utf-8")
    graph = heta.load_graph(directory)
    assert summarize_graph(graph) == NURSERY_SUMMARY and graph.nodes["garden"].num_features == 4
    assert has_note(graph, "sold_at.csv is not used: it is not in the plan")
    assert has_note(graph, "'age' is not used: it is not in the plan")
    corrected = heta.load_graph(directory, tables={"sold_at.csv": {"role": "edges"}})
    assert list(corrected.edges) == ["grows_in", "sold_at"]
    assert corrected.nodes["garden"].num_features == 4


def test_edited_plan_decides_what_inference_asks(directory):
    (directory / "garden.csv").write_text(
        make_table("id,built", "g{n},01/0{n}/2020", range(1, 4)) + "g0,\n"
    )
    plan = heta.infer_plan(directory)
    assert "the day or the month first" in plan.questions[0].text
    built = plan.tables["garden.csv"].columns["built"]
    built.role = "number"
    built.date_format = "%m/%d/%Y"
    plan.tables["grows_in.csv"].relation = "stands_in"
    graph = heta.load_graph(directory, plan=plan)
    assert graph.nodes["garden"].features.toarray()[:3, 0].tolist() == [43831, 43832, 43833]
    assert list(graph.edges) == ["stands_in"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"height"', '"size"', "'size' is in the plan, but not in the table"),
        ('"role": "source"', '"role": "label"', "cannot have the role label in a table of edges"),
        ('"role": "source"', '"role": null', "'source' has no role in the plan"),
        ('"role": "label"', '"role": "labl"', "not a valid import plan. In tables > plant.csv"),
        ('"garden.csv"', '"parks.csv"', "needs the table parks.csv"),
        ('"target_type": "plant"', '"target_type": "bush"', "No column holds labels of bush"),
    ],
)
def test_plan_that_does_not_fit_is_rejected(directory, old, new, message):
    text = heta.infer_plan(directory).to_json()
    (directory / "heta-plan.json").write_text(text.replace(old, new), "utf-8")
    with pytest.raises(heta.DataError, match=message):
        heta.load_graph(directory)


@pytest.mark.parametrize(
    ("old", "new", "settings", "location"),
    [
        ("p3,tree,3.5", "p3,tree,tall", {}, Location("columns", "plant.csv", "height")),
        ("p3,tree", "p3,NA", {}, Location("classes", "plant.csv", "label")),
        ("p3,", "q3,", {}, Location("dangling", "grows_in.csv", "source")),
        ("", "", {"labelled": "garden"}, Location("labelled")),
        ("", "", {"directed": "shades"}, Location("directed")),
    ],
)
def test_error_carries_location_that_fixes_it(directory, old, new, settings, location):
    (directory / "plant.csv").write_text(NURSERY["plant.csv"].replace(old, new), "utf-8")
    outcome = import_source(open_source(directory), ReadOptions(**settings))
    assert outcome.error.location == location and outcome.plan.tables["plant.csv"].role == "nodes"


def test_stale_corrections_are_dropped_and_class_candidates_counted(directory):
    source = open_source(directory)
    options = ReadOptions(columns={"gone": "id", "area": "text"}, tables={"gone.csv": {}})
    options = drop_stale_corrections(source, options)
    assert options.get_non_default_values() == {"columns": {"area": "text"}}
    plan = import_source(source, options).plan
    assert list_class_candidates(source, plan) == {"herb": 12, "tree": 12}


def test_add_command_prints_saves_and_applies_plan(directory, tmp_path_factory, home):
    def run_add_command(*options):
        return CliRunner().invoke(cli, ["add", str(directory), *options])

    plan_path = tmp_path_factory.mktemp("plans") / "plan.json"
    (directory / "plant.csv").write_text(NURSERY["plant.csv"].replace("label", "habit"), "utf-8")
    (directory / "README.md").write_text("Plants", "utf-8")
    result = run_add_command("--check")
    assert "No node has a label" in str(result.exception)
    assert """--columns '{"plant.csv:habit": "label"}'""" in result.stdout
    result = run_add_command(
        "--check", "--columns", json.dumps({"habit": "label"}), "--save-plan", str(plan_path)
    )
    for line in (
        "grows_in.csv: edges of grows_in, from plant to garden",
        "  habit   label",
        "README.md: not used",
        "Classes of plant: herb, tree",
    ):
        assert line in result.stdout
    assert run_add_command("--plan", str(plan_path), "--name", "nursery").exit_code == 0
    assert summarize_graph(heta.load_graph("nursery")) == NURSERY_SUMMARY
