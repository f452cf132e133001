"""Helpers that start the app server and control Chromium, for the tests and the benchmarks."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg

from heta_ui.state.navigation import DEFAULT_PAGE, PAGE_TITLES

ROOT = Path(__file__).parents[2]
STREAMLIT_COMMAND = [
    sys.executable,
    "-m",
    "streamlit",
    "run",
    str(ROOT / "app.py"),
    "--server.port",
]
LOOPBACK_ONLY_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
BROWSER_EXECUTABLES = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
LONG_TIMEOUT_MS = 240_000
# A script run can request another, and a job's progress bar is removed before the final run. The
# app is idle only once it has been inactive for longer than these gaps.
MIN_INACTIVE_MS = 500
IS_IDLE_SCRIPT = """([token, minInactiveMs]) => {
    const state = document.querySelector('[data-testid="stApp"]')?.dataset.testScriptState;
    const hasJob = !!document.querySelector('[class*="st-key-cancel-"]');
    if (window.idleWait?.token !== token || state !== "notRunning" || hasJob) {
        window.idleWait = { token, lastActive: performance.now() };
    }
    return performance.now() - window.idleWait.lastActive >= minInactiveMs;
}"""
# The first byte of a protobuf message is its first field's number and wire type.
RERUN_MESSAGE_TAG = BackMsg.RERUN_SCRIPT_FIELD_NUMBER << 3 | 2
WATCH_RERUN_SCRIPT = """tag => {
    const send = WebSocket.prototype.send;
    window.isRerunAnswered = false;
    WebSocket.prototype.send = function (data) {
        if (data[0] === tag) {
            WebSocket.prototype.send = send;
            this.addEventListener("message", () => (window.isRerunAnswered = true), { once: true });
        }
        send.call(this, data);
    };
}"""
SCROLL_AND_SETTLE_SCRIPT = """async element => {
    const animations = document.getAnimations().filter(
        animation => animation.playState === "running"
            && Number.isFinite(animation.effect.getComputedTiming().endTime)
    );
    await Promise.allSettled(animations.map(animation => animation.finished));
    element.scrollIntoViewIfNeeded();
    let previousTop = null;
    for (let stableFrameCount = 0; stableFrameCount < 3; ) {
        await new Promise(requestAnimationFrame);
        const top = element.getBoundingClientRect().top;
        stableFrameCount = top === previousTop ? stableFrameCount + 1 : 0;
        previousTop = top;
    }
}"""


def find_chromium():
    """Return the path of `HETA_BROWSER` or of a Chromium executable on `PATH`, or None."""
    names = os.environ.get("HETA_BROWSER", ""), *BROWSER_EXECUTABLES
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch_chromium(*flags):
    """Yield a headless browser that can reach only 127.0.0.1, launched with the extra `flags`."""
    with sync_playwright() as playwright:
        args = [*LOOPBACK_ONLY_FLAGS, *flags]
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=args)
        yield browser
        browser.close()


@contextmanager
def serve_app(command=STREAMLIT_COMMAND, cwd=None, **environment):
    """Run `command` with a free port as its last argument, and yield its URL and process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"} | environment
    server = subprocess.Popen([*command, str(port)], env=environment, cwd=cwd)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert server.poll() is None, (
                "the server process exited before it accepted a connection"
            )
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", server
    finally:
        server.terminate()
        try:
            server.wait(20)
        finally:
            server.kill()


def wait_until_idle(page):
    """Wait until no Streamlit script or job has run for `MIN_INACTIVE_MS` (500 ms)."""
    page.wait_for_function(
        IS_IDLE_SCRIPT, arg=[time.monotonic(), MIN_INACTIVE_MS], polling=50, timeout=LONG_TIMEOUT_MS
    )


@contextmanager
def expect_rerun(page):
    """On exit, wait until the script rerun triggered by the `with` block has completed.

    Use it for actions that request their rerun after a delay, such as uploads and slider keys.
    """
    page.evaluate(WATCH_RERUN_SCRIPT, RERUN_MESSAGE_TAG)
    yield
    page.wait_for_function("() => window.isRerunAnswered", polling=50, timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)


def press_slider_key(page, name, key):
    """Press `key` on the slider `name`, which must change its value, and wait for the rerun."""
    slider = page.get_by_role("slider", name=name)
    slider.wait_for(state="attached")
    with expect_rerun(page):
        slider.press(key)


def open_dropdown(combobox):
    """Click `combobox` once it is in view and stationary, because scrolling closes a dropdown."""
    combobox.scroll_into_view_if_needed()
    combobox.evaluate(SCROLL_AND_SETTLE_SCRIPT)
    combobox.click()


def select_dropdown_option(page, label, option):
    """Select `option` in the select box whose name matches `label`."""
    open_dropdown(page.get_by_role("combobox", name=re.compile(rf"{label}\b")))
    # The options of the Explorer's own select boxes are not in a list box.
    page.get_by_role("listbox").get_by_role("option", name=option, exact=True).click()


def fill_number_input(page, label, value):
    """Enter `value` in the number input named `label`, and commit it."""
    input_box = page.get_by_role("spinbutton", name=label)
    input_box.fill(str(value))
    input_box.press("Enter")


def make_tab_url(url, page_name, tab, widget_values=None, **query):
    """Return the link to `tab` of the page `page_name`, with `widget_values` by widget key."""
    view = json.dumps({"tab": tab} | (widget_values or {}))
    return f"{url}/{page_name}?{urlencode(query | {'view': view})}"


def locate_nav_link(page, title):
    """Return the locator of the navigation bar's link to the page `title`."""
    return page.get_by_test_id("stTopNavLink").filter(has_text=title, visible=True)


def locate_tab(page, label):
    """Return the locator of the current page's tab `label`."""
    return page.locator(".st-key-tab").get_by_role("radio", name=label, exact=True)


def select_tab(page, label):
    """Click the current page's tab `label`, and wait until it is selected."""
    locate_tab(page, label).click()
    expect(locate_tab(page, label)).to_be_checked()


def navigate_to_page(page, title, tab=None):
    """Click the navigation link to the page `title`, wait for the page, and select `tab`."""
    locate_nav_link(page, title).click()
    if title == PAGE_TITLES[DEFAULT_PAGE]:
        expect(page).to_have_url(re.compile(r"^http://[^/]+/(\?|$)"))
    else:
        expect(page.get_by_role("heading", name=title, level=2)).to_be_visible()
    if tab:
        select_tab(page, tab)


def submit_node_search(page, name):
    """Enter the node name `name` in the node search box, and submit it."""
    input_box = page.get_by_role("textbox", name="Search by name")
    input_box.fill(name)
    input_box.press("Enter")


def click_button(page, name):
    """Click the button whose accessible name equals `name`."""
    page.get_by_role("button", name=name, exact=True).click()


def download_file(page, name):
    """Click the button `name`, and return the downloaded file's bytes."""
    with page.expect_download() as download_info:
        click_button(page, name)
    return Path(download_info.value.path()).read_bytes()


def locate_summary(page):
    """Return the locator of the level-5 headings, which summarize the page's results."""
    return page.get_by_role("heading", level=5)


def locate_chart(page, key):
    """Return the locator of the Plotly charts whose widget key starts with `key`."""
    return page.locator(f'[class*="st-key-{key}"] .js-plotly-plot')


def locate_canvas(page, index=0):
    """Wait until the graph diagram at `index` is visible, and return its locator."""
    locator = page.get_by_role("img").and_(page.locator(".canvas")).nth(index)
    expect(locator.locator("canvas")).to_be_visible()
    return locator


def get_diagram_items(page, item_type, index=0):
    """Return the vis-network "nodes" or "edges" (`item_type`) of the diagram at `index`."""
    return locate_canvas(page, index).evaluate(
        f"element => element.network.body.data.{item_type}.get()"
    )


def click_node_or_edge(page, *keys):
    """Click the node with the given key, or the midpoint of the edge between two nodes."""
    nodes = {node["id"]: node for node in get_diagram_items(page, "nodes")}
    bounding_box = locate_canvas(page).bounding_box()
    x, y = (sum(nodes[key][axis] for key in keys) / len(keys) for axis in "xy")
    locate_canvas(page).click(
        position={"x": bounding_box["width"] / 2 + x, "y": bounding_box["height"] / 2 + y}
    )
