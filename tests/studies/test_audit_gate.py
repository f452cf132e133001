"""Tests that `heta.audit` fails on ineffective attacks and covers every feature constraint."""

import json

import pytest

import heta_core as heta
from heta_core.errors import SettingError
from tests.studies.author_graph import (
    RANDOM_TEST_LABELS,
    EdgeIgnoringModel,
    build_author_graph,
    has_dense_features,
    is_injected,
    register_victim,
    replace_paper_features,
)

pytestmark = pytest.mark.usefixtures("registries")
SETTINGS = {"methods": "random-inject", "injection_rates": 0.05, "repeats": 1, "steps": 2}
OPTIONS = "--methods random-inject --injection-rates 0.05 --repeats 1 --steps 2"


@pytest.fixture(scope="module")
def graph():
    return build_author_graph()


def test_stricter_feature_constraint_lowers_f1_of_model_that_masks_dense_nodes(graph):
    victim = register_victim(graph, has_dense_features)
    report = heta.audit(graph, victim, **SETTINGS)
    realistic = heta.audit(graph, victim, features="realistic", **SETTINGS)
    assert report.worst["mine"] == realistic.worst["mine"] < 0.9
    assert report.summary["features"].item() == "realistic"
    (flag,) = report.flags
    assert flag.check == "ineffective-attack"
    assert "Ensemble injection (white-box, range features)" in flag.message
    assert report.is_trusted
    assert "features: range" in report.build_report().note


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("unbounded", {"unbounded", "range", "realistic"}),
        ("range", {"range", "realistic"}),
        ("realistic", {"realistic"}),
    ],
)
def test_every_attack_runs_under_each_feature_constraint_within_threat_model(
    graph, limit, expected
):
    table = heta.audit(graph, "rgcn", features=limit, **SETTINGS | {"methods": "fga"}).table
    limits_by_access = table.groupby("access")["features"].agg(set).to_dict()
    assert limits_by_access == dict.fromkeys(["random", "transferred", "white-box"], expected)


def test_featureless_graph_is_attacked_under_one_feature_constraint(graph):
    table = heta.audit(graph.copy_without_features(), "rgcn", **SETTINGS).table
    assert list(table["features"]) == ["range", "range"]


def test_defences_study_runs_stricter_feature_constraints_on_undefended_model(graph):
    victim = register_victim(graph, has_dense_features)
    settings = {"methods": "random-inject", "defences": "purify", "rate": 0.05, "steps": 2}
    table = heta.study(graph, "defences", victims=[victim], **settings).table
    expected = heta.audit(graph, victim, features="realistic", **SETTINGS).worst["mine"]
    assert table.loc[table["defence"] == "none", "adaptive_micro_f1"].item() == expected


def test_audit_is_marked_untrusted_if_attack_changes_no_prediction(graph):
    report = heta.audit(graph, register_victim(graph, is_injected), **SETTINGS)
    assert [flag.check for flag in report.flags] == ["no-effect"]
    assert report.worst["mine"] == 1
    assert list(report.table["changed_predictions"].unique()) == [0]
    (failure,) = report.list_failures(0.5)
    assert failure.startswith("The audit cannot be trusted (no-effect). mine changes no test")
    assert report.build_report().finding.startswith("Not to be trusted: 1 check")
    assert json.loads(report.to_json())["trusted"] is False
    with pytest.raises(SettingError, match="min_score must be from 0 to 1"):
        report.list_failures(50)


def test_defences_study_warns_of_ineffective_adaptive_attack(graph):
    victim = register_victim(graph, is_injected)
    settings = {"methods": "random-inject", "defences": "purify", "rate": 0.05, "steps": 2}
    flags = heta.study(graph, "defences", victims=[victim], **settings).flags
    assert ("mine", "no-effect") in [flag[:2] for flag in flags]


def test_model_that_ignores_edges_is_labeled_and_passes_the_audit(graph):
    graph = replace_paper_features(graph, graph.labels)
    victim = heta.victim(graph, EdgeIgnoringModel(), graph.to_pyg(), "mlp")
    report = heta.audit(graph, victim, flip_rates=0.02, **SETTINGS | {"methods": "fga,dice"})
    assert [flag.check for flag in report.flags] == ["ignores-edges"]
    assert report.list_failures(1) == []
    assert "mlp (ignores edges)" in report.build_report().finding
    settings = {"methods": "random-inject", "defences": "purify", "rate": 0.05, "steps": 2}
    assert heta.study(graph, "defences", victims=[victim], **settings).flags == []


def test_failed_sanity_check_sets_exit_code_1_only_with_fail_below(run, tmp_path, monkeypatch):
    monkeypatch.chdir(RANDOM_TEST_LABELS)
    command = f"audit . --victims rgcn {OPTIONS} --out {tmp_path}"
    assert run(command)[0] == 0
    status, _, errors = run(f"{command} --fail-below 0")
    assert status == 1
    assert "Failed: The audit cannot be trusted (at-chance). RGCN is at chance" in errors
