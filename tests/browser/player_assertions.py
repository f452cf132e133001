"""Assertions on the geometry of the diagram player, in the app and in exported HTML."""

from tests.browser.driver import locate_canvas

READ_VIEW_SCRIPT = """async element => {
    // A ResizeObserver runs after the first animation frame.
    for (const _ of [0, 1]) await new Promise(requestAnimationFrame);
    const { network, clientWidth: width, clientHeight: height } = element;
    const positions = network.body.data.nodes.get().map(node => network.canvasToDOM(node));
    return { width, height, positions: positions.map(({ x, y }) => [x, y]) };
}"""


def read_diagram_view(page):
    """Return the canvas's `width` and `height`, and the nodes' `positions` in it, in pixels."""
    return locate_canvas(page).evaluate(READ_VIEW_SCRIPT)


def assert_diagram_fits_canvas(page):
    """Assert that the center node is centered, and that every node is inside the canvas."""
    view = read_diagram_view(page)
    center_x, center_y = view["positions"][0]
    assert abs(center_x - view["width"] / 2) <= 1 and abs(center_y - view["height"] / 2) <= 1
    for x, y in view["positions"]:
        assert 10 < x < view["width"] - 10 and 10 < y < view["height"] - 10
