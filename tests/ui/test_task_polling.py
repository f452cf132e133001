import gc
import threading
import weakref

import numpy as np
from streamlit.testing.v1 import AppTest

from heta_ui.state import task_polling
from heta_ui.state.jobs import JobRunner


def render_polling_page(job_function):
    from heta_ui.state.task_polling import Task, poll_task

    poll_task(Task(("slow",), job_function, timeout=0))


def test_cancel_callback_does_not_retain_job_result(monkeypatch):
    runner = JobRunner()
    finish_event = threading.Event()
    monkeypatch.setattr(task_polling, "RUNNER", runner)
    app_test = AppTest.from_function(
        render_polling_page, args=[lambda _: finish_event.wait(30) and np.zeros(9)]
    )
    assert app_test.run(timeout=30).button[0].label == "Cancel"
    finish_event.set()
    job = runner.get_or_start_job(("slow",), None, "another tab")
    assert job.done.wait(10)
    assert not app_test.run(timeout=30).button
    result = weakref.ref(job.result)
    monkeypatch.undo()
    del job, runner
    gc.collect()
    assert result() is None
