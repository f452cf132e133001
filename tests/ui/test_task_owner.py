"""Tests that a multi-user server restricts tasks that read a user's files to that user."""

import pytest

import heta_core as heta
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.data.user_graphs import list_user_graphs
from heta_core.reports.saved_runs_view import SavedRunsView
from heta_core.store.owner import set_multi_user_mode, use_owner
from heta_core.studies.adaptation import Adaptation
from heta_ui.state import task_owner, tasks, user_identity
from heta_ui.state.jobs import JobRunner
from heta_ui.state.sidebar_settings import SidebarSettings


@pytest.fixture
def shared_server(home, monkeypatch):
    """Enable multi-user mode, with "alice" as the current user."""
    for module in (user_identity, task_owner, tasks):
        monkeypatch.setattr(module, "get_browser_user_id", lambda: "alice")
    set_multi_user_mode(True)
    yield
    set_multi_user_mode(False)


def save_graph_and_run(owner_id, graph):
    run = heta.attack(graph, "random-flip", rate=0.2)
    with use_owner(owner_id):
        return heta.add_graph(graph, f"{owner_id} graph"), heta.save_run(run)


def test_task_is_private_only_if_it_references_user_file(shared_server, toy):
    def list_owners(graph_key, run_id):
        sidebar = SidebarSettings()
        return [
            task.owner_id
            for task in (
                tasks.make_attack_task(sidebar, toy, Heta(generators=run_id), "run"),
                tasks.make_study_task(sidebar, toy, Adaptation(generators=run_id), "study"),
                tasks.make_study_task(sidebar, toy, Adaptation(origin=graph_key), "study"),
                tasks.make_report_task(sidebar, SavedRunsView(runs=["other", run_id]), None),
            )
        ]

    foreign_ids = save_graph_and_run("bob", toy)
    assert list_owners(*foreign_ids) == [None] * 4
    graph_key, run_id = save_graph_and_run("alice", toy)
    assert list_owners(graph_key, run_id) == ["alice"] * 4
    assert list_owners(f"{graph_key}0", f"{run_id}0") == [None] * 4


def test_task_on_graph_outside_catalog_or_on_saved_run_is_private(shared_server, toy):
    for graph_name, expected_owner in (("demo", None), ("deleted-123456", "alice")):
        sidebar = SidebarSettings(graph=graph_name)
        assert tasks.make_graph_task(sidebar).owner_id == expected_owner
        assert tasks.make_attack_task(sidebar, toy, Heta(), "run").owner_id == expected_owner
        assert tasks.make_saved_run_task(sidebar, "0123456789ab").owner_id == "alice"


def test_jobs_with_equal_keys_read_only_their_owners_files(toy, request, home):
    heta.add_graph(toy, "operator graph")
    request.getfixturevalue("shared_server")
    for owner_id in ("alice", "bob"):
        save_graph_and_run(owner_id, toy)

    def iter_graph_labels(progress):
        yield []
        yield [listing.label for listing in list_user_graphs().values()]

    runner = JobRunner()
    for owner_id, expected in (("alice", ["alice graph"]), ("bob", ["bob graph"]), (None, [])):
        with use_owner("alice"):
            job = runner.get_or_start_job("key", iter_graph_labels, f"tab {owner_id}", owner_id)
        assert job.done.wait(30)
        assert (job.error, job.result) == (None, expected)
