"""Tests that a multi-user server isolates users, queues jobs and displays saved sweeps."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.cli.app_command import build_server_options
from heta_core.data.catalog import CATALOG
from heta_core.data.writers import WRITERS
from tests.browser import explorer_actions as actions
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    locate_summary,
    make_tab_url,
    serve_app,
    wait_until_idle,
)
from tests.browser.test_import_data import fill_text_input, upload_files
from tests.headless_session import HeadlessSession
from tests.plotting.pdf import extract_pdf_text

SHARED_APP_COMMAND = [
    sys.executable,
    "-c",
    "from heta_core.cli import main; main()",
    "app",
    "--shared",
]


@pytest.fixture(scope="module")
def server_url(browser, shared_home):
    with serve_app([*SHARED_APP_COMMAND, "--port"]) as (url, _):
        yield url


@pytest.fixture
def other_page(browser):
    with browser.new_context(viewport={"width": 1366, "height": 900}) as context:
        yield context.new_page()


def test_uploads_and_saved_runs_are_isolated_per_browser(
    page, other_page, server_url, demo_run, small_graph, tmp_path
):
    operator_run_id = heta.save_run(demo_run, "The operator's")
    (tmp_path / "toy.zip").write_bytes(WRITERS["parquet"][1](small_graph))
    page.goto(make_tab_url(server_url, "data", "import", victims="rgcn"))
    expect(page.get_by_text("200MB per file").first).to_be_visible(timeout=LONG_TIMEOUT_MS)
    upload_files(page, tmp_path / "toy.zip")
    fill_text_input(page, "Name", "Secret graph")
    click_button(page, "Save and use")
    explorer.wait_for_scores(page)
    expect(page.locator("#caption")).to_contain_text("Secret graph")
    key = re.search(r"graph=([\w-]+)", page.url)[1]
    run_id = actions.save_run(page, "Secret run")
    click_button(page, "Export…")
    assert "Secret graph" in extract_pdf_text(download_file(page, "PDF"))
    page.get_by_role("dialog").get_by_role("radio", name="Data").click()
    assert b"Secret graph" in download_file(page, "Download")
    page.goto(f"{server_url}/case_study?victims=rgcn&latest={run_id}")
    expect(page.locator(".canvas canvas").first).to_be_visible(timeout=LONG_TIMEOUT_MS)

    for foreign_run_id in (run_id, operator_run_id):
        other_page.goto(f"{server_url}/case_study?victims=rgcn&latest={foreign_run_id}")
        expect(other_page.get_by_text("is not on this machine")).to_be_visible()
    other_page.goto(f"{server_url}/data?graph={key}&victims=rgcn")
    expect(other_page.get_by_text("The link was ignored")).to_contain_text(f"{', '.join(CATALOG)}.")
    expect(other_page.get_by_text("Secret graph")).to_have_count(0)
    for tab in (other_page, page):
        tab.goto(make_tab_url(server_url, "experiments", "runs"))
    expect(other_page.get_by_text("No run is saved yet")).to_be_visible()
    expect(page.get_by_role("textbox", name="Name")).to_have_value("Secret run")
    assert b"Secret run" in download_file(page, "Export")
    page.get_by_text("Pinned", exact=True).click()
    expect(locate_summary(page)).to_contain_text("Secret run", timeout=LONG_TIMEOUT_MS)
    assert run_id not in [saved_run.id for saved_run in heta.saved_runs()]
    wait_until_idle(page)
    click_button(page, "Delete")
    click_button(page, "Delete permanently")
    expect(page.get_by_text("No run is saved yet")).to_be_visible()
    heta.delete_run(operator_run_id)


def test_link_with_file_path_as_dataset_is_rejected(server_url, small_graph, tmp_path):
    (tmp_path / "toy.zip").write_bytes(WRITERS["parquet"][1](small_graph))
    view = json.dumps({"tab": "transfer", "adaptation": {"origin": str(tmp_path / "toy.zip")}})
    for page, query in (("experiments", {"view": view}), ("data", {"graph": tmp_path / "toy.zip"})):
        with HeadlessSession(server_url) as tab:
            assert "There is no dataset" in " ".join(
                tab.request_page(page, victims="rgcn", **query).alerts
            )


def test_cancellation_is_scoped_to_tab_and_queue_position_is_displayed(
    page, other_page, server_url
):
    page.goto(actions.make_slow_attack_url(server_url, 0))
    actions.start_slow_attack(page)
    actions.read_progress_round(page)
    # A running job needs no second confirmation.
    other_page.goto(actions.make_slow_attack_url(server_url, 0))
    previous_round = actions.read_progress_round(other_page)
    click_button(page, "Cancel")
    expect(page.get_by_text("Cancelled")).to_be_visible()
    # One update may predate the cancellation. A restarted job would report a lower round.
    for _ in range(3):
        current_round = actions.read_progress_round(other_page, previous_round)
        assert current_round > previous_round
        previous_round = current_round

    page.goto(actions.make_slow_attack_url(server_url, 1))
    actions.start_slow_attack(page)
    actions.read_progress_round(page)
    third_page = other_page.context.new_page()
    third_page.goto(actions.make_slow_attack_url(server_url, 2))
    actions.start_slow_attack(third_page)
    expect(third_page.get_by_text("number 1 in the queue")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    click_button(page, "Cancel")
    actions.read_progress_round(third_page)
    for tab in (other_page, third_page):
        click_button(tab, "Cancel")
        expect(tab.get_by_text("Cancelled")).to_be_visible()


def test_server_address_is_set_only_by_host_option():
    assert build_server_options(8600, None, False) == ["--server.port=8600"]
    options = " ".join(build_server_options(None, "0.0.0.0", False))
    assert "--server.address=0.0.0.0" in options and "--browser.serverAddress=" in options


def test_sweeps_tab_displays_and_deletes_sweep(page, app):
    attacks = [{"method": ["dice", "random-flip"], "rate": [0.05, 0.2]}]
    grid = {"name": "<b>Flips</b>", "graphs": "demo", "victims": "rgcn", "attacks": attacks}
    result = heta.sweep(grid, workers=1)
    page.goto(make_tab_url(app, "experiments", "sweeps"))
    expect(locate_summary(page)).to_contain_text("<b>Flips</b>: 4 of 4 runs. DICE at 20% on demo")
    f1_drop = 100 * (result.table["clean_micro_f1"] - result.table["attacked_micro_f1"]).max()
    expect(page.get_by_role("row", name="DICE at 20%")).to_contain_text(f"{f1_drop:.1f}")
    click_button(page, "Delete")
    click_button(page, "Delete permanently")
    expect(page.get_by_text("Its results appear here")).to_be_visible()
