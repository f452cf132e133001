"""Tests that concurrent training keeps a serial run's results, context and cancellation."""

import threading

import pytest
import torch

import heta_core as heta
from heta_core.attacks.structure.dice import Dice
from heta_core.errors import Cancelled
from heta_core.evaluation.victims import train_victims
from heta_core.models import concurrency
from heta_core.models.concurrency import IS_SERIAL, count_model_threads, iter_task_results
from heta_core.progress import ignore_progress, send_heartbeat
from heta_core.store.cache import BEFORE_COMPUTE_HOOK
from heta_core.store.provenance import collect_provenance
from heta_ui.explorer.results import compute_explorer_result, iter_explorer_updates
from heta_ui.state.sidebar_settings import SidebarSettings
from tests.models.user_modules import MLP

CPU = torch.device("cpu")
TIMEOUT_SECONDS = 30


@pytest.fixture(autouse=True)
def idle_cpus(monkeypatch):
    """Report twice as many CPUs as torch uses."""
    monkeypatch.setattr(concurrency.os, "process_cpu_count", lambda: 2 * torch.get_num_threads())


def test_concurrent_training_equals_serial_training_and_keeps_the_context(
    small_graph, short_training, home, monkeypatch
):
    names = ["rgcn", "han", "mlp"]
    hook_threads, progress_threads = [], set()
    with (
        BEFORE_COMPUTE_HOOK.set(lambda: hook_threads.append(threading.current_thread())),
        collect_provenance() as records,
    ):
        models = train_victims(
            small_graph, names, progress=lambda *_: progress_threads.add(threading.current_thread())
        )
    assert records and progress_threads == {threading.current_thread()}
    assert len(hook_threads) == 3 and threading.current_thread() not in hook_threads
    monkeypatch.setenv("HETA_HOME", str(home / "serial"))
    expected_digests = [heta.train(small_graph, name).digest for name in names]
    assert [model.digest for model in models] == expected_digests


def test_gpu_user_code_low_memory_and_nested_calls_are_serial(toy, registries, monkeypatch):
    heta.register_model("mine", MLP)
    assert count_model_threads(toy, ["rgcn"], CPU) == 2
    assert count_model_threads(toy, ["rgcn"], torch.device("cuda")) == 1
    assert count_model_threads(toy, ["rgcn", "mine"], CPU) == 1
    assert count_model_threads(toy, ["rgcn"], CPU, other_bytes=1e18) == 1
    with IS_SERIAL.set(True):
        assert count_model_threads(toy, ["rgcn"], CPU) == 1


@pytest.mark.parametrize("cause", ["progress", "task"])
def test_error_cancels_the_running_tasks(cause):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    errors = []

    def run_until_cancelled(progress):
        barrier.wait()
        try:
            for _ in range(100 * TIMEOUT_SECONDS):
                threading.Event().wait(0.01)
                send_heartbeat()
        except Cancelled as error:
            errors.append(error)

    def raise_error(*_):
        raise ValueError(cause)

    def trigger_error(progress):
        barrier.wait()
        (progress if cause == "progress" else raise_error)(0, "")

    with pytest.raises(ValueError, match=cause):
        list(iter_task_results([run_until_cancelled, trigger_error], 2, raise_error))
    assert len(errors) == 1


def test_explorer_scores_the_cheapest_victim_first_in_the_usual_row_order(
    small_graph, short_training, home
):
    sidebar = SidebarSettings(victims=("han", "rgcn"), victim_seed=41)
    arguments = sidebar, small_graph, Dice(rate=0.2), ignore_progress
    with IS_SERIAL.set(True):
        *tables, result = iter_explorer_updates(*arguments)
    assert [list(table["victim"]) for table in tables] == [["han", "rgcn"]] * 2
    assert tables[1]["attacked_micro_f1"].notna().tolist() == [False, True]
    assert tables[1]["attacked_micro_f1"][1] == result.scores["attacked_micro_f1"][1]
    assert result.seconds > 0
    other_sidebar = sidebar.replace_settings(victim_seed=42)
    other_result = compute_explorer_result(other_sidebar, *arguments[1:])
    assert [(name, model.spec.seed) for name, model in other_result.replay.models.items()] == [
        ("han", 42),
        ("rgcn", 42),
    ]
    assert other_result.seconds is None
