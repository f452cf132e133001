from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

from tests.browser import driver

expect.set_options(timeout=30_000)

# Without a GPU, each frame of Streamlit's spinners and fades is composited on the CPU.
DISABLE_ANIMATIONS_SCRIPT = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`*, ::before, ::after {
        animation-duration: 0s !important;
        animation-delay: 0s !important;
        transition: none !important;
    }`);
    document.adoptedStyleSheets.push(sheet);
}"""


@pytest.fixture(scope="session")
def browser():
    if not driver.find_chromium():
        pytest.skip("no Chromium or Chrome on PATH, and HETA_BROWSER names none")
    # Pages are too short-lived to benefit from V8's optimizing compilers, which compete for CPU.
    flags = "--js-flags=--no-opt --no-maglev --no-flush-bytecode --single-threaded-gc"
    with driver.launch_chromium(flags) as chromium_browser:
        yield chromium_browser


@pytest.fixture(scope="session")
def app(browser, shared_home):
    with driver.serve_app() as (url, _):
        yield url


def is_external_url(url):
    parts = urlparse(url)
    return parts.scheme not in ("data", "blob", "file") and parts.hostname != "127.0.0.1"


@pytest.fixture(scope="session")
def monitored_page(browser):
    """Return a page and the list that records its external requests and JavaScript errors.

    All tests share the page, because a new one takes three times as long to load Streamlit's
    scripts.
    """
    shared_page = browser.new_context().new_page()
    shared_page.context.add_init_script(DISABLE_ANIMATIONS_SCRIPT)
    violations = []
    shared_page.context.on(
        "request", lambda request: is_external_url(request.url) and violations.append(request.url)
    )
    shared_page.on(
        "websocket", lambda socket: is_external_url(socket.url) and violations.append(socket.url)
    )
    shared_page.on("pageerror", lambda error: violations.append(error))
    return shared_page, violations


@pytest.fixture
def page(monitored_page):
    """Yield a blank page. The test fails on a non-loopback request or a JavaScript error."""
    shared_page, violations = monitored_page
    violations.clear()
    shared_page.set_viewport_size({"width": 1366, "height": 900})
    yield shared_page
    recorded_violations = list(violations)
    shared_page.goto("about:blank")
    shared_page.context.set_offline(False)
    shared_page.context.clear_cookies()
    assert recorded_violations == []
