"""Time in a browser from releasing an Explorer slider to the new scores on screen.

Run `python -m benchmarks.explorer_latency [GRAPH ...]` on an otherwise idle machine. Models are
trained first, in `HETA_HOME`. Each graph gets a new attack seed, so no attack is cached.
"""

import json
import secrets
import statistics
import sys

import pandas as pd
from playwright.sync_api import Page

from benchmarks.report import print_table
from tests.browser import explorer_driver
from tests.browser.driver import LONG_TIMEOUT_MS, launch_chromium, serve_app

GRAPHS = ("demo", "imdb", "acm", "dblp")
# Each move is a slider and a fraction of its track. No two give the same attack.
MOVES = (
    ("rate", 0.3),
    ("degree", 0.5),
    ("beta", 0.0),
    ("rate", 0.46),
    ("degree", 0.3),
    ("beta", 1.0),
    ("rate", 0.38),
)
CURVE_NOTE_SELECTOR = '#curve-note:not([data-fraction="0"], [data-fraction="1"])'
# Resolves `window.latency` at the first frame that is painted with the scores of the next release.
TIMER_SCRIPT = """(root, readySelector) => {
    window.latency = new Promise(resolve => root.addEventListener("change", () => {
        const start = performance.now()
        const observer = new MutationObserver(() => {
            if (!root.matches(readySelector)) return
            observer.disconnect()
            requestAnimationFrame(() => resolve((performance.now() - start) / 1000))
        })
        observer.observe(root, { attributes: true })
    }, { once: true, capture: true }))
}"""


def time_slider_move(page: Page, name: str, fraction: float) -> float:
    """Drag a slider, and measure the time from its release to the new scores.

    Args:
        page: The Explorer, with current scores.
        name: The slider's name.
        fraction: The position to drag it to, from 0 to 1.

    Returns:
        The seconds, by the browser's clock.
    """
    page.locator(".explorer").evaluate(TIMER_SCRIPT, explorer_driver.READY_SELECTOR)
    explorer_driver.drag_slider(page, name, fraction)
    return float(page.evaluate("() => window.latency"))


def measure_graph(page: Page, url: str, graph: str) -> dict[str, str]:
    """Time `MOVES` on one graph: at once, while the curves are computing, and a second time.

    Args:
        page: A browser page.
        url: Base URL of the server.
        graph: The dataset's name.

    Returns:
        A table row with the median and the maximum seconds in each situation.
    """
    seconds: dict[str, list[float]] = {"new setting": [], "during curves": [], "seen before": []}
    for situation in ("new setting", "during curves"):
        page.goto(f"{url}?graph={graph}&run={json.dumps({'seed': secrets.randbits(31)})}")
        explorer_driver.wait_for_views(page)
        for name, fraction in MOVES:
            if situation == "during curves":
                page.locator(CURVE_NOTE_SELECTOR).wait_for(timeout=LONG_TIMEOUT_MS)
            seconds[situation].append(time_slider_move(page, name, fraction))
    time_slider_move(page, "rate", 0.3)
    for index in range(len(MOVES)):
        seconds["seen before"].append(time_slider_move(page, "rate", (0.38, 0.3)[index % 2]))
    return {"graph": graph} | {
        f"{situation} (s)": f"{statistics.median(values):.2f} / {max(values):.2f}"
        for situation, values in seconds.items()
    }


def main() -> None:
    """Start a server and a browser, and print the latency on each graph."""
    with serve_app() as (url, _), launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        rows = [measure_graph(page, url, graph) for graph in sys.argv[1:] or GRAPHS]
    print_table("Median / maximum from releasing a slider to the new scores", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
