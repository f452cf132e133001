import json
from datetime import date

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import heta_core as heta
from heta_core.cli import cli
from heta_core.errors import SettingError
from heta_core.studies.audit.sanity_checks import list_audit_flags
from heta_core.studies.audit.worst_case import (
    compute_worst_cases,
    describe_attack,
    rank_vulnerable_nodes,
)
from tests.graphs import MARKUP, add_markup_to_names

FAST_SETTINGS = {"methods": "heta,fgsm", "injection_rates": 0.01, "flip_rates": 0.01, "repeats": 1}
MINIMAL_SETTINGS = {
    "methods": "random-inject,dice",
    "injection_rates": 0.1,
    "flip_rates": 0.02,
    "repeats": 1,
}


def make_audit_table(*rows):
    """Build an audit table from (attack, access, rate, repeat, attacked score) tuples."""
    table = pd.DataFrame(rows, columns=["attack", "access", "rate", "repeat", "attacked_micro_f1"])
    shared = {"kind": "flips", "only": None, "clean_micro_f1": 0.9, "changed_predictions": 9}
    certificate = {"certified_micro_f1": 0.0, "changed_certified": 0}
    return table.assign(victim="rgcn", ignores_edges=False, **shared, **certificate)


CONSISTENT_ROWS = [
    ("random-flip", "random", 0.01, 0, 0.89),
    ("fgsm", "transferred", 0.01, 0, 0.7),
    ("fgsm", "transferred", 0.05, 0, 0.5),
    ("ensemble-flip", "white-box", 0.01, 0, 0.71),
    ("ensemble-flip", "white-box", 0.05, 0, 0.3),
]


@pytest.mark.parametrize(
    ("row_index", "column", "value", "expected_checks"),
    [
        (0, "attacked_micro_f1", 0.89, []),
        (0, "attacked_micro_f1", 0.6, ["weak-white-box"]),
        (3, "attacked_micro_f1", 0.75, ["weak-white-box"]),
        (2, "attacked_micro_f1", 0.75, ["more-budget-less-harm"]),
        (3, "changed_predictions", 0, []),
        ([3, 4], "changed_predictions", 0, ["ineffective-attack"]),
        (slice(None), "attacked_micro_f1", 0.9, ["no-effect"]),
        (slice(None), "attacked_micro_f1", 0.89, ["no-effect"]),
        (slice(1, None), "attacked_micro_f1", 0.88, []),
        (slice(None), "attacked_micro_f1", 0.0, []),
        (2, "changed_certified", 1, ["certificate-violated"]),
    ],
)
def test_each_score_inconsistency_fails_only_its_sanity_check(
    demo, row_index, column, value, expected_checks
):
    table = make_audit_table(*CONSISTENT_ROWS)
    table.loc[row_index, column] = value
    assert [flag.check for flag in list_audit_flags(table, demo)] == expected_checks


def test_worst_case_averages_per_seed_minimum_within_budget():
    table = make_audit_table(
        *CONSISTENT_ROWS,
        ("fgsm", "transferred", 0.01, 1, 0.4),
        ("fgsm", "transferred", 0.05, 1, 0.6),
    )
    assert list(compute_worst_cases(table)["worst_micro_f1"]) == pytest.approx([0.55, 0.35])


def test_vulnerable_nodes_are_ranked_by_misclassification_frequency(toy):
    table = make_audit_table(*CONSISTENT_ROWS).assign(fell=[[], [20], [20, 16], [16, 20], [20, 17]])
    nodes = rank_vulnerable_nodes(table, toy)
    assert list(nodes["node"]) == ["paper:20", "paper:16", "paper:17"]
    assert list(nodes["share"]) == pytest.approx([0.8, 0.4, 0.2])


def test_audit_worst_case_is_below_single_attack_score(demo, demo_run):
    report = heta.audit(demo, "rgcn", **FAST_SETTINGS)
    assert report.worst["rgcn"] < heta.evaluate(demo_run, "rgcn")["attacked_micro_f1"].item()
    assert set(report.table["access"]) == {"random", "transferred", "white-box"}
    assert sorted(report.relations["relation"]) == sorted(demo.edges)
    assert report.relations["drop"].is_monotonic_decreasing
    assert len(report.fragile) == 10
    assert report.flags == []


class ConstantModel(torch.nn.Module):
    def forward(self, x_dict, edge_index_dict):
        return torch.eye(3)[0].expand(len(x_dict["paper"]), 3)


@pytest.mark.usefixtures("short_training")
def test_audit_reports_custom_model_that_predicts_one_class(small_graph, registries):
    report = heta.audit(
        small_graph,
        heta.victim(small_graph, ConstantModel(), small_graph.to_pyg(), "mine"),
        **MINIMAL_SETTINGS,
    )
    assert [flag.check for flag in report.blocking_flags] == ["at-chance", "one-class"]
    assert "predicts one class for 100.0% of the test nodes" in report.to_html()
    assert json.loads(report.to_json())["flags"][1]["victim"] == "mine"


@pytest.mark.usefixtures("short_training")
def test_html_report_escapes_markup_in_names(small_graph):
    report = heta.audit(add_markup_to_names(small_graph), "rgcn", **MINIMAL_SETTINGS)
    page = report.to_html()
    assert "<img src=trap>" not in page
    assert "&lt;img src=trap&gt;" in page
    assert MARKUP in json.loads(report.to_json())["weakest_relations"][0]["relation"]


def test_audit_command_writes_json_and_html_and_fails_below_threshold(demo, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in FAST_SETTINGS.items()]

    def run_audit_command(*extra_options):
        command = ["audit", "demo", "--victims=rgcn", f"--out={tmp_path}", *options, *extra_options]
        return CliRunner().invoke(cli, command, catch_exceptions=False)

    worst = heta.audit(demo, "rgcn", **FAST_SETTINGS).worst["rgcn"]
    passed = run_audit_command(f"--fail-below={worst}", "--json")
    failed = run_audit_command(f"--fail-below={worst + 0.001}")
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert "Failed: RGCN drops to" in failed.stderr
    saved = json.loads((tmp_path / "audit.json").read_text("utf-8"))
    assert saved == json.loads(passed.stdout)
    assert saved["worst_micro_f1"] == {"rgcn": worst}
    assert "Weakest relations" in (tmp_path / "audit.html").read_text("utf-8")
    with pytest.raises(SettingError, match="from 0 to 1"):
        run_audit_command("--fail-below=60")


@pytest.mark.usefixtures("short_training")
def test_injection_only_audit_runs_no_edge_attacks(small_graph):
    report = heta.audit(small_graph, "rgcn", **MINIMAL_SETTINGS | {"methods": "random-inject"})
    assert set(report.table["kind"]) == {"injection"}
    assert report.worst["rgcn"] == report.table["attacked_micro_f1"].min()
    assert "Weakest relations" not in report.build_report().tables


@pytest.mark.usefixtures("short_training")
def test_html_report_has_title_date_and_every_attack(small_graph):
    report = heta.audit(small_graph, "rgcn", **MINIMAL_SETTINGS)
    page = report.to_html()
    assert f"<title>Robustness audit of {small_graph.title}</title>" in page
    audit_date = date.fromisoformat(max(record.date for record in report.provenance))
    assert f"{audit_date.day} {audit_date:%b %Y}</header>" in page
    attacks = report.build_report().tables["Attacks run"].formatted_cells.set_index("Attack")
    assert set(report.table.apply(describe_attack, axis=1)) <= set(attacks.index)
    assert list(attacks.loc["DICE (transferred)"]) == ["2% flips", "RGCN", "1"]
    assert "<h2>Attacks run</h2>" in page
