"""Tests of the navigation bar, and of the browser's Back and Forward buttons."""

from playwright.sync_api import expect

from heta_ui.state.navigation import PAGE_TITLES
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    locate_nav_link,
    locate_tab,
    navigate_to_page,
    press_slider_key,
    select_tab,
    wait_until_idle,
)


def test_each_action_adds_one_history_entry_that_back_and_forward_restore(page, app):
    def read_state():
        wait_until_idle(page)
        return (
            page.url,
            page.locator(".st-key-tab").get_by_role("radio", checked=True).inner_text(),
            page.get_by_role("slider", name="Seeds").input_value(),
        )

    def count_history_entries():
        return page.evaluate("navigation.entries().length")

    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(f"{app}/defences?victims=rgcn")
    expect(locate_tab(page, "Defences")).to_be_checked(timeout=LONG_TIMEOUT_MS)
    for title in PAGE_TITLES.values():
        expect(locate_nav_link(page, title)).to_be_in_viewport(ratio=1)
    states = [read_state()]
    initial_count = count_history_entries()
    actions = (
        lambda: press_slider_key(page, "Seeds", "ArrowRight"),
        lambda: select_tab(page, "Audit"),
        lambda: navigate_to_page(page, "Experiments"),
        lambda: navigate_to_page(page, "Robustness"),
    )
    for action in actions:
        action()
        states.append(read_state())
    assert [state[1] for state in states[2:]] == ["Audit", "Injections", "Audit"]
    for expected_state in reversed(states[:-1]):
        page.go_back()
        assert read_state() == expected_state
    page.go_forward()
    assert read_state() == states[1]
    assert count_history_entries() == initial_count + len(actions)
