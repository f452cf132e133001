"""Latency of the app's interactions on ACM with a warm cache, measured inside the browser.

Run `python -m benchmarks.exploring` on an otherwise idle machine. It needs Chromium, and first
fills an empty cache with `heta warm acm`.
"""

import os
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial

import pandas as pd
from playwright.sync_api import Page

from benchmarks.report import print_table
from heta_core.cli.warm_command import warm_cache
from heta_core.data.load import load_graph
from heta_ui.state.navigation import PAGE_TITLES
from tests.browser import driver

NUM_ACTION_REPEATS = 5
# The select box that each manual edit needs a choice in, by the edit's label.
EDIT_INPUTS = {
    "Remove an edge": "Edge",
    "Add an edge": "Neighbour",
    "Inject a node": "Feature source",
}

# Measures milliseconds from the input event to the first frame in which `observed` has changed,
# and to the first with the script finished and all charts rendered, and the longest frame gap.
LATENCY_OBSERVER_SCRIPT = """(observed) => {
  const findPlayer = () => [...document.querySelectorAll("[class*=st-key-] *")]
    .find((element) => element.shadowRoot)?.shadowRoot.querySelector(".player").player
  const readValue = {
    path: () => location.pathname,
    drawing: () => JSON.stringify(
      [findPlayer().view.nodes, findPlayer().view.edges, findPlayer().index]),
  }[observed]
  const isBusy = () => document.querySelector(
    "[data-test-script-state=running], [data-test-script-state=rerunRequested], " +
    "[data-stale=true], [data-testid=stProgress], [data-testid=stSkeleton], " +
    "[data-testid=stPlotlyChart]:not(:has(.main-svg .cartesianlayer .xtick))")
  const initialValue = readValue()
  window.timing = new Promise((resolve) => {
    const startTiming = (event) => {
      let [first, last, stall] = [null, event.timeStamp, 0]
      const onFrame = () => {
        const now = performance.now()
        ;[stall, last] = [Math.max(stall, now - last), now]
        if (readValue() !== initialValue) first ??= now
        if (first && !isBusy()) resolve([first - event.timeStamp, now - event.timeStamp, stall])
        else requestAnimationFrame(onFrame)
      }
      requestAnimationFrame(onFrame)
    }
    const name = window.triggerEvent ?? "pointerup"
    addEventListener(name, startTiming, { once: true, capture: true })
  })
}"""


def time_interaction(
    page: Page, observed: str, action: Callable[[], None], event: str = "pointerup"
) -> list[float]:
    """Perform an action in the browser, and measure the latency of the response.

    Args:
        page: The Playwright page.
        observed: "path" or "drawing": the value whose change counts as the first response.
        action: Performs the interaction.
        event: The DOM event that starts the timer.

    Returns:
        Seconds to the first response, seconds to the complete page, and the longest frame gap.
    """
    page.evaluate("name => { window.triggerEvent = name }", event)
    page.evaluate(LATENCY_OBSERVER_SCRIPT, observed)
    action()
    seconds = [milliseconds / 1000 for milliseconds in page.evaluate("window.timing")]
    page.wait_for_timeout(500)
    driver.wait_until_idle(page)
    return seconds


def time_all_interactions(page: Page, hub_name: str) -> dict[str, list[list[float]]]:
    """Time page switches, node clicks, attack step changes, searches and manual graph edits.

    Args:
        page: The Playwright page.
        hub_name: The name of the high-degree node to search for.

    Returns:
        For each interaction, the results of `time_interaction` for each repeat.
    """
    times = defaultdict(list)
    for _ in range(NUM_ACTION_REPEATS):
        for title in PAGE_TITLES.values():
            link = driver.locate_nav_link(page, title)
            link.wait_for()
            page.wait_for_timeout(300)
            times[f"Switch to {title}"].append(time_interaction(page, "path", link.click))
    driver.navigate_to_page(page, "Case study")
    driver.wait_until_idle(page)
    for _ in range(2 * NUM_ACTION_REPEATS):
        click = partial(
            driver.click_node_or_edge, page, driver.get_diagram_items(page, "nodes")[-1]["id"]
        )
        times["Click a node"].append(time_interaction(page, "drawing", click))
    for _ in range(NUM_ACTION_REPEATS):
        times["Replay one step"].append(
            time_interaction(page, "drawing", partial(driver.click_button, page, "Step back"))
        )
    for _ in range(NUM_ACTION_REPEATS):
        driver.submit_node_search(page, "injected author 1")
        driver.wait_until_idle(page)
        page.get_by_role("textbox", name="Search by name").fill(hub_name)
        enter = partial(page.keyboard.press, "Enter")
        times["Search for the largest hub"].append(
            time_interaction(page, "drawing", enter, "keydown")
        )
    driver.select_tab(page, "What if")
    for action, input_label in EDIT_INPUTS.items():
        driver.select_dropdown_option(page, "Edit", action)
        driver.wait_until_idle(page)
        for _ in range(NUM_ACTION_REPEATS):
            driver.open_dropdown(page.get_by_role("combobox", name=input_label, exact=True))
            page.get_by_role("option").first.click()
            driver.wait_until_idle(page)
            apply = partial(driver.click_button, page, "Apply")
            times[f"What if: {action.lower()}"].append(time_interaction(page, "drawing", apply))
    return times


def main() -> None:
    """Warm a temporary cache for ACM, and run the benchmark on it."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["HETA_HOME"] = home
        with redirect_stdout(sys.stderr):
            warm_cache(["acm"])
        run_latency_benchmark()


def run_latency_benchmark() -> None:
    """Start a server and a browser, time all interactions, and print the latency table."""
    graph = load_graph("acm")
    hub_name = graph.get_node_name("term", int(graph.degrees("term").argmax()))
    with driver.launch_chromium() as browser, driver.serve_app() as (url, _):
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        page.goto(f"{url}/case_study?graph=acm&run={{}}")
        driver.locate_canvas(page).wait_for(timeout=driver.LONG_TIMEOUT_MS)
        driver.wait_until_idle(page)
        times = time_all_interactions(page, hub_name)
    rows = []
    for action, runs in times.items():
        response_times, completion_times, frame_intervals = zip(*runs, strict=True)
        seconds = (
            statistics.median(response_times),
            statistics.median(completion_times),
            completion_times[0],
            max(frame_intervals),
        )
        rows.append([action, *map("{:.2f}".format, seconds)])
    columns = ["action", "answer (s)", "whole page (s)", "the first time (s)", "longest stall (s)"]
    print_table("Exploring ACM", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main()
