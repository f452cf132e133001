"""A browser test of the Explorer's mode control, and of the mode on the other pages."""

from playwright.sync_api import expect

import heta_core as heta
from tests.browser import explorer_driver as explorer
from tests.browser.driver import LONG_TIMEOUT_MS, click_button

VICTIM = "rgcn:max_epochs=10"


def test_mode_control_retrains_the_victims_and_applies_to_the_case_study(page, app, demo):
    run = heta.attack(demo, "dice")
    scores = {
        mode: {VICTIM: f"{100 * heta.evaluate(run, VICTIM, mode=mode)['attacked_micro_f1'][0]:.1f}"}
        for mode in ("evasion", "poisoning")
    }
    explorer.open_explorer(page, f'{app}?victims={VICTIM}&latest=flip&flip={{"method":"dice"}}')
    assert explorer.read_scores(page) == scores["evasion"] != scores["poisoning"]

    page.get_by_role("radio", name="Poisoning").check()
    expect(page.locator("#finding")).to_contain_text("(poisoning)", timeout=LONG_TIMEOUT_MS)
    assert explorer.read_scores(page) == scores["poisoning"] and "mode=poisoning" in page.url
    expect(page.locator("#curve-note")).to_contain_text("No response curves")
    page.go_back()
    expect(page.get_by_role("radio", name="Evasion")).to_be_checked()
    page.go_forward()
    expect(page.locator("#finding")).to_contain_text("(poisoning)")

    click_button(page, "Case study →")
    expect(page.get_by_text("before the victims are retrained").first).to_be_visible()
