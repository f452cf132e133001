"""Tests that pages warn of incomplete results and of models with chance-level accuracy."""

import json
import time
from contextlib import suppress
from urllib.parse import urlencode

from playwright.sync_api import expect

import heta_core as heta
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    locate_chart,
    locate_summary,
    make_tab_url,
    navigate_to_page,
    wait_until_idle,
)
from tests.studies.author_graph import RANDOM_TEST_LABELS

PARTIAL_RESULT_NOTICE = "Partial result"


def cancel_at_first_result(page, app, name):
    """Start the study of the tab `name` with 10 seeds, and cancel it at its first result."""
    widget_values = {f"{name}.methods": ["heta"], f"{name}.seeds": 10}
    page.goto(make_tab_url(app, "robustness", name, widget_values, victims="rgcn"))
    wait_until_idle(page)
    click_button(page, "Run")
    expect(locate_summary(page)).to_be_visible(timeout=LONG_TIMEOUT_MS)
    cancelled = page.get_by_text("Cancelled.")
    # A new result replaces the button, and a click at that moment is lost.
    button = page.get_by_role("button", name="Cancel")
    deadline = time.monotonic() + LONG_TIMEOUT_MS / 1000
    while not cancelled.count() and time.monotonic() < deadline:
        button.evaluate_all("buttons => buttons.forEach(button => button.click())")
        with suppress(AssertionError):
            expect(cancelled).to_be_visible(timeout=1500)
    expect(cancelled).to_be_visible()
    wait_until_idle(page)


def test_cancelled_audit_is_marked_partial_on_page_and_in_exports(page, app):
    cancel_at_first_result(page, app, "audit")
    expect(locate_summary(page)).to_contain_text(PARTIAL_RESULT_NOTICE)
    expect(page.get_by_text("No check of the evaluation failed")).to_have_count(0)
    report = json.loads(download_file(page, "JSON"))
    assert (report["partial"], report["trusted"], report["worst_micro_f1"]) == (True, False, None)
    assert f"<h1>{PARTIAL_RESULT_NOTICE}" in download_file(page, "HTML").decode()


def test_cancelled_defences_study_is_marked_partial(page, app):
    cancel_at_first_result(page, app, "defences")
    expect(locate_summary(page)).to_contain_text(PARTIAL_RESULT_NOTICE)
    expect(locate_chart(page, "defences-0")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Press Run. Each seed")).to_be_visible()


def test_pages_warn_once_about_chance_level_victim(page, app):
    name = heta.add_graph(heta.load_graph(RANDOM_TEST_LABELS), "shuffled")
    try:
        query = {"graph": name, "victims": "rgcn", "run": json.dumps({"rate": 0.05})}
        explorer.open_explorer(page, f"{app}?{urlencode(query)}")
        warning = page.get_by_role("alert").filter(has_text="RGCN is at chance")
        for title in ("Explorer", "Case study", "Relations"):
            if title != "Explorer":
                navigate_to_page(page, title)
                wait_until_idle(page)
            expect(warning).to_have_count(1)
            expect(warning).to_contain_text("The test labels may be wrong")
    finally:
        heta.delete_graph(name)
