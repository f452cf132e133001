"""Helpers that operate the Explorer in a browser, for the tests and the benchmarks.

The Explorer polls while its curves are computed, so `wait_until_idle` does not apply to it.
"""

import json
from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect

from tests.browser.driver import LONG_TIMEOUT_MS

READY_SELECTOR = '.explorer[aria-busy="false"]:not(.is-stale)'
LAYOUT_SCRIPT = """root => {
    const problems = []
    const panels = [...root.children].filter(panel => !panel.hidden)
    const boxes = panels.map(panel => panel.getBoundingClientRect())
    boxes.forEach((box, index) => {
        if (box.right > innerWidth || box.bottom > innerHeight) problems.push(`offscreen ${index}`)
        for (const other of boxes.slice(0, index)) {
            const width = Math.min(box.right, other.right) - Math.max(box.left, other.left)
            const height = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top)
            if (width > 0 && height > 0) problems.push(`overlap ${index}`)
        }
    })
    const containers = "#mu-sliders, #relation-table, #caption, #status, .score, .slider-title"
    for (const element of [...panels, ...root.querySelectorAll(containers)]) {
        const isClipped = element.scrollWidth > element.clientWidth + 1
            || element.scrollHeight > element.clientHeight + 1
        if (isClipped) problems.push(`clipped ${element.id || element.className}`)
    }
    return problems
}"""


def wait_for_scores(page):
    """Wait until every action is acknowledged and the scores belong to the current settings."""
    page.locator(READY_SELECTOR).wait_for(timeout=LONG_TIMEOUT_MS)


def wait_for_views(page):
    """Wait until the scores, the random baseline and the three views are current."""
    wait_for_scores(page)
    page.locator(".captured:not(.is-outdated) .value").first.wait_for(timeout=LONG_TIMEOUT_MS)
    expect(page.locator(".random").first).not_to_contain_text("…", timeout=LONG_TIMEOUT_MS)


def open_explorer(page, url):
    """Open a link to the Explorer, and wait for its scores."""
    page.goto(url)
    wait_for_scores(page)


def locate_slider(page, name):
    """Return the locator of the control `name`: a setting, or "mu:RELATION"."""
    return page.locator(f'.slider[data-name="{name}"]')


def read_slider_value(page, name):
    """Return the number in the exact-entry box of the control `name`. A rate is in percent."""
    return float(locate_slider(page, name).get_by_role("spinbutton").input_value())


def enter_slider_value(page, name, value):
    """Type `value` into the exact-entry box of the control `name`, and commit it."""
    input_box = locate_slider(page, name).get_by_role("spinbutton")
    input_box.fill(str(value))
    input_box.press("Enter")


def drag_slider(page, name, fraction):
    """Drag the thumb of the control `name` to `fraction` of its track, and release it."""
    slider = locate_slider(page, name).get_by_role("slider")
    box = slider.bounding_box()
    start_fraction = slider.evaluate("input => input.value / input.max")
    thumb_width = box["height"]

    def move_to_fraction(position, **options):
        x = box["x"] + thumb_width / 2 + position * (box["width"] - thumb_width)
        page.mouse.move(x, box["y"] + box["height"] / 2, **options)

    move_to_fraction(start_fraction)
    page.mouse.down()
    move_to_fraction(fraction, steps=3)
    page.mouse.up()


def select_option(page, label, option):
    """Select `option` in one of the Explorer's select boxes, such as "Dataset" or "Attack"."""
    page.locator(".explorer").get_by_role("combobox", name=label).select_option(label=option)


def read_scores(page, stage="attacked"):
    """Return each victim's displayed "clean" or "attacked" score, as text, by model name."""
    return page.locator(".score").evaluate_all(
        """(cards, stage) => Object.fromEntries(
            cards.map(card => [card.dataset.victim, card.querySelector(`.${stage}`).textContent])
        )""",
        stage,
    )


def read_schedule(page):
    """Return the relation that the schedule strip shows for each step."""
    return page.locator("#schedule").get_attribute("aria-label").partition(": ")[2].split(", ")


def read_url_settings(page, slot="run"):
    """Return the attack settings in the address bar, for the slot "run" or "flip"."""
    return json.loads(parse_qs(urlparse(page.url).query).get(slot, ["{}"])[0])


def open_settings_panel(page):
    """Open "All settings", and return the panel's locator. Its widgets are Streamlit's."""
    page.get_by_role("button", name="All settings…").click()
    panel = page.locator(".st-key-explorer-form")
    panel.get_by_role("spinbutton", name="Attack seed").wait_for()
    return panel


def list_layout_problems(page):
    """Return a description of each panel that is offscreen, overlaps another, or is clipped."""
    return page.locator(".explorer").evaluate(LAYOUT_SCRIPT)
