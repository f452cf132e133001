"""Tests that generated Python and shell snippets reproduce the exported figures and tables."""

import shlex

import pytest
from typer.testing import CliRunner

import heta_core as heta
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.cli import cli
from heta_core.errors import SettingError
from heta_core.presentation.report_parts import ExportOptions
from heta_core.reports.snippets import ViewRequest
from heta_core.view_registry import VIEWS, make_view

INJECTION_ATTACK = Heta(rate=0.02, mu={"paper-lab": 1, "paper-tag": 0.5}, features="realistic")
FLIP_ATTACK = Fgsm(relations=("paper-lab", "paper-tag"), rate=0.02)
TWO_VICTIMS = {"victims": "gtn,rgcn"}
EDITS = [
    ["inject", "paper-lab", "paper:3", "Ridge Lab 2"],
    ["add", "paper-tag", "paper:3", "tag:9"],
]
SETTINGS = {
    "graph": {},
    "clean-scores": TWO_VICTIMS,
    "relations": TWO_VICTIMS | {"metric": "macro_f1", "train_share": 0.5},
    "switch-off": TWO_VICTIMS | {"relations": ["paper-lab", "paper-tag"]},
    "schedule": {"beta": 3, "mu": [0.2, 0.5, 0.3]},
    "attention": TWO_VICTIMS,
    "attention-pair": TWO_VICTIMS | {"relation": "paper-tag", "first": "rgcn", "second": "gtn"},
    "scores": TWO_VICTIMS | {"metric": "macro_f1"},
    "steps": TWO_VICTIMS,
    "flips": TWO_VICTIMS,
    "detection": TWO_VICTIMS,
    "reach": TWO_VICTIMS | {"victim": "gtn"},
    "attention-shift": TWO_VICTIMS | {"edge_relation": "paper-tag"},
    "cases": TWO_VICTIMS | {"kind": "resisted", "victim": "gtn"},
    "map": TWO_VICTIMS | {"node": "paper:3", "points": "attacked", "moves": 10},
    "confusion": TWO_VICTIMS,
    "subgraph": TWO_VICTIMS
    | {"node": "Ridge Lab 2", "step": 4, "show": "difference", "numbers": True},
    "panels": TWO_VICTIMS
    | {
        "panels": ["clean", "attacked:rgcn", "scores"],
        "beyond": 0,
        "add": ["paper:1"],
        "positions": {"paper:1": [0.5, -1]},
    },
    "what-if": TWO_VICTIMS | {"node": "paper:3", "on_attack": False, "edits": EDITS},
    "probabilities": TWO_VICTIMS,
    "blame": TWO_VICTIMS | {"tried": 5},
    "edge": TWO_VICTIMS | {"edge": ["paper-tag", "paper:3", "tag:9"]},
    "features": TWO_VICTIMS | {"beside": "lab:4", "node": "lab:480"},
    "data": {"layout": "hgb"},
    "html": {"victims": "rgcn"},
    "paper": {"paper": "edge-attention", "experiment": "ablation"},
    "attacks": TWO_VICTIMS | {"methods": "dice,random-flip", "rates": 0.02, "metric": "macro_f1"},
    "results-table": TWO_VICTIMS
    | {"methods": ["dice", {"method": "dice", "seed": 3}], "rates": 0.02, "repeats": 1},
    "relation-drop": TWO_VICTIMS,
}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def assert_snippets_reproduce_files(view_request, export_options, tmp_path, monkeypatch):
    report = view_request.build_report()
    report.save(tmp_path / "expected", **export_options.get_non_default_values())
    for interface in ("python", "command"):
        (tmp_path / interface).mkdir(parents=True)
        monkeypatch.chdir(tmp_path / interface)
        if interface == "python":
            exec(view_request.format_python_snippet(export_options), {})
        else:
            result = CliRunner().invoke(
                cli,
                shlex.split(view_request.format_command(export_options))[1:],
                catch_exceptions=False,
            )
            assert report.finding in result.output
        assert (
            read_files(tmp_path / interface / "figures") == read_files(tmp_path / "expected") != {}
        )


def test_snippet_test_settings_cover_registered_views():
    assert set(VIEWS) - set(SETTINGS) == {"saved", "sweep", "paper-figures"}


@pytest.mark.parametrize("name", SETTINGS)
def test_snippets_reproduce_view_files(name, tmp_path, monkeypatch):
    run = FLIP_ATTACK if name in ("flips", "blame") else INJECTION_ATTACK
    view_request = ViewRequest(make_view(name, **SETTINGS[name]), "demo", int(name == "graph"), run)
    assert_snippets_reproduce_files(
        view_request,
        ExportOptions() if name == "data" else ExportOptions(formats="csv,tex,html"),
        tmp_path,
        monkeypatch,
    )


def test_snippets_reproduce_saved_run_and_custom_labels(toy, tmp_path, monkeypatch, home):
    run_id = heta.save_run(heta.attack(toy, rate=0.2), "mine")
    label_overrides = {"title": 'it\'s "$x" `y`\n--z', "caption": "", "rename": {"RGCN": "a, [b]"}}
    export_options = ExportOptions(
        formats="pdf", part="By victim", preset="slide", **label_overrides
    )
    assert_snippets_reproduce_files(
        ViewRequest(make_view("saved", runs=run_id, victims="rgcn")),
        export_options,
        tmp_path / "a",
        monkeypatch,
    )
    view_request = ViewRequest(make_view("scores", victims="rgcn"), run=run_id)
    assert_snippets_reproduce_files(
        view_request, ExportOptions(formats="csv"), tmp_path / "b", monkeypatch
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("scores", "takes a graph"),
        ("paper demo", "takes no graph"),
        ("scores demo --run abc", "Pass only --run"),
        ("edge demo", r"\(edge\) must be given"),
        ("subgraph demo --step 11", "has 10 steps"),
        ("subgraph demo --victim gtn", "no victim 'gtn'"),
        ("blame demo --node lab:1", "has no prediction"),
        ("what-if demo --edits [[", "should be a valid"),
        ("scores demo --formats gif", "should be 'pdf'"),
        ("features demo --method dice --victims rgcn", "injects no node"),
    ],
)
def test_invalid_export_command_raises_setting_error(command, message, tmp_path):
    with pytest.raises(SettingError, match=message):
        CliRunner().invoke(
            cli, ["export", *command.split(), "--out", str(tmp_path)], catch_exceptions=False
        )


def test_view_that_requires_attack_run_rejects_graph_argument(demo):
    with pytest.raises(SettingError, match="shows a run"):
        heta.view("scores", demo)
