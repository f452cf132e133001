"""Screenshots of the Explorer with a layout check, and the README's animation.

`python -m benchmarks.explorer_screenshots DIRECTORY` writes a PNG per graph, window size and theme,
and `explorer.gif`. It exits with an error if a panel is clipped or overlaps another.
"""

import sys
from io import BytesIO
from itertools import product
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, Page

from benchmarks.explorer_latency import GRAPHS
from heta_ui.explorer.curves import NUM_CURVE_SEEDS
from tests.browser import explorer_driver
from tests.browser.driver import LONG_TIMEOUT_MS, launch_chromium, serve_app

WINDOW_SIZES = ((1366, 768), (1920, 1080))
ANIMATED_MOVES = (("rate", 0.15), ("degree", 0.5), ("beta", 1.0), ("mu:cites", 0.9))
FRAME_MILLISECONDS = 1600
DIMMED_FRAME_MILLISECONDS = 600


def wait_for_curves(page: Page, fraction: float = 1.0) -> None:
    """Wait until the views and a part of the response curves are complete.

    Args:
        page: The Explorer.
        fraction: The part of the curves' runs to wait for.
    """
    explorer_driver.wait_for_views(page)
    page.wait_for_function(
        "([note, fraction]) => note.dataset.fraction >= fraction",
        arg=[page.locator("#curve-note").element_handle(), fraction],
        polling=500,
        timeout=2 * LONG_TIMEOUT_MS,
    )


def save_screenshots(browser: Browser, url: str, output_directory: Path) -> list[str]:
    """Save the default attack on each graph, at each window size, in the light and dark theme.

    Args:
        browser: The browser.
        url: Base URL of the server.
        output_directory: Receives the files, such as `acm-1366-light.png`.

    Returns:
        The layout problems, each with its file's name.
    """
    problems = []
    for graph, (width, height), is_dark in product(GRAPHS, WINDOW_SIZES, (False, True)):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.emulate_media(color_scheme="dark" if is_dark else "light")
        page.goto(f"{url}?graph={graph}")
        wait_for_curves(page)
        name = f"{graph}-{width}-{'dark' if is_dark else 'light'}.png"
        page.screenshot(path=output_directory / name)
        problems += [f"{name}: {problem}" for problem in explorer_driver.list_layout_problems(page)]
        page.close()
    return problems


def record_animation(browser: Browser, url: str, path: Path) -> None:
    """Record `ANIMATED_MOVES` on ACM, and then a click on a misclassified node.

    The frames have fixed durations, so the animation does not show the latency.

    Args:
        browser: The browser.
        url: Base URL of the server.
        path: The GIF file to write.
    """
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    frames = []
    durations = []

    def capture_frame(milliseconds: int) -> None:
        frames.append(Image.open(BytesIO(page.screenshot(animations="disabled"))).convert("RGB"))
        durations.append(milliseconds)

    page.goto(f"{url}?graph=acm")
    wait_for_curves(page)
    capture_frame(FRAME_MILLISECONDS)
    for name, fraction in ANIMATED_MOVES:
        explorer_driver.drag_slider(page, name, fraction)
        capture_frame(DIMMED_FRAME_MILLISECONDS)
        wait_for_curves(page, 1 / NUM_CURVE_SEEDS)
        capture_frame(FRAME_MILLISECONDS)
    canvas = page.locator("#overview canvas")
    cell = canvas.evaluate("canvas => ({ ...canvas.overview.cells.find(c => c.status === 0) })")
    canvas.click(position={"x": cell["x"] + 2, "y": cell["y"] + 2})
    page.get_by_role("button", name="Play").wait_for(timeout=LONG_TIMEOUT_MS)
    page.mouse.move(0, 0)
    capture_frame(2 * FRAME_MILLISECONDS)
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def main() -> None:
    """Write the screenshots and the animation to the directory named on the command line."""
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    with serve_app() as (url, _), launch_chromium() as browser:
        problems = save_screenshots(browser, url, output_directory)
        record_animation(browser, url, output_directory / "explorer.gif")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
