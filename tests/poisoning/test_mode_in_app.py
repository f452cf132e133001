"""Tests of the mode in the Explorer's jobs and history, and in share links."""

from pandas.testing import assert_frame_equal

import heta_core as heta
from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
from heta_core.progress import ignore_progress
from heta_core.reports.run_views import ScoresView
from heta_ui.explorer import details, results
from heta_ui.explorer.history import RunHistory
from heta_ui.explorer.retraining import iter_poisoning_updates
from heta_ui.state.sidebar_settings import SidebarSettings
from tests.ui.test_session import open_page


def test_explorer_yields_each_victims_score_and_baseline_as_it_is_ready(mislabel_run, monkeypatch):
    monkeypatch.setattr(details, "resolve_task_owner", lambda *_: None)
    sidebar = SidebarSettings(victims=("mlp", "rgcn:num_layers=1"))
    evasion_result = results.compute_explorer_result(
        sidebar, mislabel_run.graph, mislabel_run.spec, ignore_progress
    )
    *partial_tables, result = iter_poisoning_updates(evasion_result, ignore_progress)
    assert [table["attacked_micro_f1"].count() for table in partial_tables] == [0, 1]
    assert result.replay.mode == "poisoning" and result.overview != evasion_result.overview
    baseline_task = details.make_detail_tasks(sidebar, result)["baseline"]
    tables = list(baseline_task.function(ignore_progress))
    assert [table["random_micro_f1"].count() for table in tables] == [1, 2]
    expected = evaluate_with_random_baseline(mislabel_run, sidebar.victims, mode="poisoning")
    assert_frame_equal(tables[-1], expected)


def test_history_labels_a_change_of_mode(mislabel_run):
    history = RunHistory()
    for mode in (None, "evasion"):
        history.record_run(SidebarSettings(mode=mode), mislabel_run, heta.evaluate(mislabel_run))
    assert [entry.label for entry in history.entries] == ["mislabel, authors, poisoning", "evasion"]
    assert "(poisoning)" in history.entries[0].caption


def test_link_restores_the_mode_and_the_sidebar_changes_it():
    app_test, session = open_page(mode="poisoning")
    assert session.query_params == {"mode": "poisoning"}
    assert session.make_view(ScoresView).mode == "poisoning"
    app_test.selectbox("bench.mode").set_value("").run()
    assert session.query_params == {}


def test_link_with_an_unknown_mode_is_ignored():
    _, session = open_page(mode="poison")
    assert session.sidebar.mode is None and "poison" in session.link_error
