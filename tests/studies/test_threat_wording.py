"""Tests that every result includes its threat model: evasion, with or without test labels."""

import json
import re

import pytest

import heta_core as heta
from heta_core.plotting.export.style import FigureStyle
from heta_core.view_registry import VIEWS
from tests.studies.author_graph import build_author_graph

PATTERNS = {
    "true": r"(reads the|knows the true) test labels",
    "predicted": r"does not (read|know) the test labels",
}
EDGE = {"method": "fgsm", "sources": "gtn", "rate": 0.05}
INJECTION = {"methods": "random-inject", "steps": 1}
STUDIES = {
    "attacks": INJECTION | {"rates": 0.05},
    "results-table": {"methods": "random-inject,dice", "rates": 0.05, "repeats": 1},
    "stealth": INJECTION | {"rate": 0.05, "limits": "range"},
    "defences": INJECTION | {"rate": 0.05, "defences": "purify"},
    "audit": {"methods": "dice", "flip_rates": 0.02, "repeats": 1},
    "flip-rate": {"rate": 0.05, "steps": 1},
    "transfer-similarity": EDGE,
}


@pytest.fixture(scope="module")
def graph():
    return build_author_graph()


def assert_text_includes_threat_model(text, labels):
    assert "evasion" in text.lower()
    assert {key for key, pattern in PATTERNS.items() if re.search(pattern, text)} == {labels}


def assert_report_includes_threat_model(report, labels):
    assert_text_includes_threat_model(report.note, labels)
    for title in (*report.figures, *report.tables):
        assert_text_includes_threat_model(
            report.render_file(title, "csv", FigureStyle()).decode(), labels
        )


@pytest.mark.parametrize(("method", "labels"), [("heta", "true"), ("fgsm", "predicted")])
def test_attack_result_and_its_reports_include_threat_model(graph, method, labels):
    targets = {"targets": "paper:50"} if method == "fgsm" else {}
    run = heta.attack(graph, method, rate=0.05, labels=labels, **targets)
    assert_text_includes_threat_model(run.description, labels)
    for table in (heta.evaluate(run, "rgcn"), heta.step_curve(run, "rgcn"), heta.detection(run)):
        assert set(zip(table["mode"], table["labels"], strict=True)) == {("evasion", labels)}
    skipped = {"edge", "data", "features"}
    for name in {
        name for name, view_class in VIEWS.items() if view_class.subject == "run"
    } - skipped:
        assert_report_includes_threat_model(heta.view(name, run, victims="rgcn"), labels)


@pytest.mark.parametrize("name", STUDIES)
def test_study_report_includes_threat_model(graph, name):
    report = heta.view(name, graph, victims="rgcn", labels="predicted", **STUDIES[name])
    assert_report_includes_threat_model(report, "predicted")


def test_study_that_varies_label_access_reports_both_threat_models(graph):
    report = heta.view("threat-models", graph, victims="rgcn", method="random-inject", rate=0.05)
    assert "reads the test labels, except where labels are “predicted”" in report.get_caption(
        "Table"
    )


@pytest.mark.parametrize("labels", PATTERNS)
@pytest.mark.parametrize(
    "command", ["attack demo --method dice", "study attacks demo --methods dice --rates 0.01"]
)
def test_command_output_includes_threat_model(run, command, labels):
    command += f" --victims rgcn --labels {labels}"
    assert_text_includes_threat_model(" ".join(run(command)[1].split()), labels)
    report = json.loads(run(f"{command} --json")[1])
    assert (report["mode"], report["reads_test_labels"]) == ("evasion", labels == "true")
