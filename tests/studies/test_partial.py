"""Tests that summaries and exported files mark an unfinished experiment's results as partial."""

import json

import pytest

import heta_core as heta
from heta_core.plotting.export.style import FigureStyle
from heta_core.reports.study_views import StudyView
from heta_core.studies.audit.study import Audit
from heta_core.studies.base import StudyResult
from heta_core.studies.defences import Defences
from heta_core.studies.relation_drop import RelationDrop
from heta_core.studies.transfer import Transfer
from heta_core.sweeps.saved_sweeps import SweepResult
from tests.studies.author_graph import build_author_graph

NOTICE = "Partial result"
INJECTION = {"victims": "rgcn", "methods": "random-inject", "steps": 2}
AUDIT = Audit(injection_rates=0.05, repeats=1, **INJECTION)
STUDIES = [
    AUDIT,
    Defences(defences="purify", rate=0.05, **INJECTION),
    Transfer(method="fgsm", sources="rgcn,gtn", victims="rgcn,gtn"),
    RelationDrop(victims="rgcn", repeats=2),
]


@pytest.fixture(scope="module")
def graph():
    return build_author_graph()


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_reports_and_files_are_marked_partial_until_study_ends(graph, study):
    *partial, complete = study.iter_results(graph)
    view = StudyView(study=study)
    assert all(view.render_result(result).finding.startswith(NOTICE) for result in partial)
    assert [result.is_partial for result in partial] == [True] * len(partial)
    assert len(partial[0].table) < len(complete.table)
    assert not complete.is_partial and not StudyResult(study, complete.table).is_partial
    for result in (partial[0], complete):
        report = view.render_result(result)
        assert (NOTICE in repr(report)) == result.is_partial
        for title, file_formats in report.file_formats_by_title.items():
            for file_format in set(file_formats) & {"csv", "tex", "html"}:
                content = report.render_file(title, file_format, FigureStyle()).decode()
                assert (NOTICE in content) == result.is_partial
                assert ("partial" in report.make_file_name(title, file_format)) == result.is_partial


@pytest.mark.parametrize("caption", ["", "My caption."])
def test_custom_caption_retains_partial_notice(graph, caption):
    study = STUDIES[-1]
    report = StudyView(study=study).render_result(next(study.iter_results(graph)))
    for title, file_format in (("Table", "tex"), ("By relation", "svg")):
        assert (
            NOTICE in report.render_file(title, file_format, FigureStyle(caption=caption)).decode()
        )


def test_partial_audit_has_no_worst_case_in_json_and_is_untrusted(graph):
    first = next(AUDIT.iter_results(graph))
    encoded = json.loads(
        StudyView(study=AUDIT).render_result(first).render_file("Results", "json", FigureStyle())
    )
    assert encoded["worst_micro_f1"] is None
    assert (encoded["partial"], encoded["trusted"]) == (True, False)
    (failure,) = first.list_failures(0)
    assert "cannot be trusted (partial)" in failure


def test_incomplete_sweep_is_marked_partial(graph, home):
    rows = heta.evaluate(heta.attack(graph, "random-flip"), "rgcn").to_dict("records")
    for trials, is_partial in (([("a", "A"), ("b", "B")], True), ([("a", "A")], False)):
        result = SweepResult("grid", trials, {"a": rows})
        result.write_result_file()
        report = heta.view("sweep", sweep=result.id)
        assert (NOTICE in report.render_file("Drops", "tex", FigureStyle()).decode()) == is_partial
        assert f"1 of {len(trials)} runs" in repr(report)
