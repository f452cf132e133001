"""Helpers for the Explorer's status line, its slow attacks, its settings panel and its details."""

import json
import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.browser.driver import LONG_TIMEOUT_MS, click_button, fill_number_input
from tests.browser.explorer_driver import READY_SELECTOR, read_url_settings, wait_for_scores

# This attack takes minutes, so it never finishes in a test and is never in the cache.
SLOW_ATTACK = {"method": "pgd", "iterations": 10_000}


def locate_status(page):
    """Return the locator of the line with the progress, the estimate or the error."""
    return page.locator(".explorer #status")


def make_slow_attack_url(url, seed=0):
    """Return a link to `SLOW_ATTACK` with the attack seed `seed`."""
    query = {"victims": "rgcn", "latest": "flip", "flip": json.dumps(SLOW_ATTACK | {"seed": seed})}
    return f"{url}/?{urlencode(query)}"


def start_slow_attack(page):
    """Wait for the time estimate of `SLOW_ATTACK`, and confirm it."""
    estimate = re.compile(r"PGD takes about \d+ (s|min) on demo")
    expect(locate_status(page)).to_contain_text(estimate, timeout=LONG_TIMEOUT_MS)
    click_button(page, "Start")


def read_progress_round(page, previous_round=0):
    """Wait until `SLOW_ATTACK` reports a round other than `previous_round`, and return it."""
    message = locate_status(page).get_by_text(re.compile(rf"round (?!{previous_round} )\d+ of"))
    return int(re.search(r"round (\d+)", message.inner_text(timeout=LONG_TIMEOUT_MS))[1])


def confirm_and_wait_for_scores(page):
    """Wait for the scores of an attack that needs confirmation unless it is in the cache."""
    start_button = locate_status(page).get_by_role("button", name="Start")
    page.locator(READY_SELECTOR).or_(start_button).wait_for(timeout=LONG_TIMEOUT_MS)
    if start_button.count():
        start_button.click()
    wait_for_scores(page)


def wait_for_url_setting(page, name, value, slot="run"):
    """Wait until the attack setting `name` in the address bar is `value`. None is its default."""
    page.wait_for_url(lambda _: read_url_settings(page, slot).get(name) == value)


def enter_panel_value(panel, label, value, caption_phrase):
    """Enter a number in "All settings", and wait for a result with `caption_phrase`."""
    fill_number_input(panel, label, value)
    expect(panel.page.locator(f"{READY_SELECTOR} #caption")).to_contain_text(
        caption_phrase, timeout=LONG_TIMEOUT_MS
    )


def open_details(page):
    """Open the expander with the run's tables, step curve and detection."""
    page.get_by_text("All scores, the score after each step").click()


def save_run(page, name):
    """Save the displayed run as `name`, close the dialog, and return the run's id."""
    click_button(page, "Save…")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("textbox", name="Name").fill(name)
    click_button(dialog, "Save")
    run_id = dialog.get_by_text("Saved as").locator("code").inner_text()
    close_dialog(page)
    return run_id


def close_dialog(page):
    """Close the open dialog."""
    dialog = page.get_by_role("dialog")
    click_button(dialog, "Close")
    expect(dialog).to_have_count(0)
