"""Browser tests of the Explorer: live controls, history, linked views, curves and layout."""

import pytest
from playwright.sync_api import expect

import heta_core as heta
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    get_diagram_items,
    locate_chart,
    locate_summary,
)

VICTIMS = ("simplehgn", "rgcn")
QUERY = "?victims=simplehgn,rgcn"


def evaluate_settings(graph, method="heta", metric="micro_f1", **settings):
    """Return each victim's attacked score from the Python API, formatted as the Explorer does."""
    table = heta.evaluate(heta.attack(graph, method, **settings), VICTIMS)
    return {row["victim"]: f"{100 * row[f'attacked_{metric}']:.1f}" for _, row in table.iterrows()}


def expect_scores(page, expected):
    for victim, score in expected.items():
        locator = page.locator(f'{explorer.READY_SELECTOR} [data-victim="{victim}"] .attacked')
        expect(locator).to_have_text(score, timeout=LONG_TIMEOUT_MS)


def test_each_control_updates_the_scores_and_back_restores_the_previous_run(page, app, demo):
    explorer.open_explorer(page, app + QUERY)
    expect(page.locator(".introduction")).to_contain_text("victim, a model trained before")
    settings = {}
    for name, fraction in (("rate", 0.55), ("degree", 0.15), ("beta", 0.9), ("mu:paper-tag", 0.7)):
        previous_scores = explorer.read_scores(page)
        explorer.drag_slider(page, name, fraction)
        explorer.wait_for_scores(page)
        value = explorer.read_slider_value(page, name)
        if name == "mu:paper-tag":
            settings["mu"] = explorer.read_url_settings(page)["mu"]
            assert settings["mu"]["paper-tag"] == value
        else:
            settings[name] = value / 100 if name == "rate" else value
        expected = evaluate_settings(demo, **settings)
        assert previous_scores != explorer.read_scores(page) == expected
    change = float(expected["rgcn"]) - float(previous_scores["rgcn"])
    change_text = f"{change:+.1f} vs. #4".replace("-", "−")
    expect(page.locator('[data-victim="rgcn"] .change')).to_have_text(change_text)
    for phrase in ("ρ = 2%", "K = 3", "β = 5", "μ: paper-lab"):
        expect(page.locator("#caption")).to_contain_text(phrase)

    page.go_back()
    expect_scores(page, previous_scores)
    expect(page.get_by_role("button", name="Reset to learned")).to_have_count(0)
    page.go_forward()
    expect_scores(page, expected)

    explorer.select_option(page, "Injected type", "lab")
    explorer.wait_for_scores(page)
    assert explorer.read_scores(page) == evaluate_settings(demo, injected_type="lab", **settings)
    click_button(page, "Pin as baseline")
    page.locator("#history button").first.click()
    expect_scores(page, evaluate_settings(demo))
    expect(page.locator(".change").first).to_contain_text("vs. #6")
    click_button(page, "Next run")
    expect_scores(page, evaluate_settings(demo, rate=0.02))


def test_screen_shows_the_last_of_twenty_quick_changes(page, app, demo):
    explorer.open_explorer(page, app + QUERY + '&run={"seed":11}')
    old_scores = explorer.read_scores(page)
    was_dimmed_with_old_scores = page.locator(".explorer").evaluate(
        """async (root, expected) => {
            const states = []
            for (let index = 1; index <= 20; index++) {
                const name = index % 2 ? "rate" : "degree"
                const input = root.querySelector(`[data-name="${name}"] [type="number"]`)
                input.value = index % 2 ? 1 + index / 10 : index
                input.dispatchEvent(new Event("change"))
                const score = root.querySelector('[data-victim="rgcn"] .attacked').textContent
                states.push(root.matches(".is-stale") && score === expected)
                await new Promise(resolve => setTimeout(resolve, 10 * (index % 7)))
            }
            return states[0]
        }""",
        old_scores["rgcn"],
    )
    assert was_dimmed_with_old_scores
    explorer.wait_for_scores(page)
    assert explorer.read_url_settings(page) == {"rate": 0.029, "seed": 11, "degree": 20}
    assert explorer.read_scores(page) == evaluate_settings(demo, rate=0.029, degree=20, seed=11)
    assert explorer.read_slider_value(page, "rate") == 2.9


def test_views_match_python_and_share_one_selection(page, app, demo, demo_run):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(app + QUERY)
    explorer.wait_for_views(page)
    assert explorer.list_layout_problems(page) == []

    row = page.locator("#relation-table tbody tr").first
    table = heta.relation_drop(demo, VICTIMS, dropped="paper-lab")
    drops = 100 * (table["clean_micro_f1"] - table["dropped_micro_f1"])
    assert row.locator("td").all_inner_texts()[:2] == [f"{drop:.1f}" for drop in drops]
    row.click()
    expect(explorer.locate_slider(page, "mu:paper-lab")).to_contain_class("is-selected")
    report = heta.view("attention-shift", demo_run, victims=VICTIMS, edge_relation="paper-lab")
    for title, heatmap in report.figures["Cosine similarity of edge attention"].panels:
        cell = page.locator(f"#attention .{title.lower()} .value").nth(1)
        expect(cell).to_have_text(f"{heatmap.values[0][1]:.2f}")
    captured = page.locator("#attention .captured .value").first.text_content()
    expected = report.data("captured")["Attention (%)"][0]
    assert float(captured.rstrip("%")) == pytest.approx(100 * expected, abs=0.51)

    page.locator('[data-victim="simplehgn"]').click()
    expect(page.locator("#overview-title")).to_contain_text("SimpleHGN")
    expect(page.locator("#relation-table th.is-selected")).to_have_text("SimpleHGN")
    model = heta.train(demo, "simplehgn")
    misclassified = {
        f"paper:{node}"
        for node, before, after in zip(
            demo.split.test,
            model.predict(demo)[demo.split.test].argmax(1),
            model.predict(demo_run.attacked)[demo.split.test].argmax(1),
            strict=True,
        )
        if before == demo.labels[node] != after
    }
    canvas = page.locator("#overview canvas")
    cells = canvas.evaluate("""canvas => canvas.overview.cells
        .filter(cell => cell.status === 0).map(({key, x, y}) => ({key, x, y}))""")
    assert {cell["key"] for cell in cells} == misclassified

    canvas.click(position={"x": cells[0]["x"] + 3, "y": cells[0]["y"] + 3})
    expect(page.get_by_role("button", name="Play")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    assert get_diagram_items(page, "nodes")[0]["id"] == cells[0]["key"]
    expect(page.locator('[data-victim="simplehgn"]')).to_contain_text("✗")
    assert explorer.list_layout_problems(page) == []
    click_button(page, "Close")
    expect(canvas).to_be_visible()


def test_curve_and_map_clicks_set_the_controls_of_an_edge_attack_and_an_injection(page, app, demo):
    explorer.open_explorer(page, app + QUERY + '&flip={"method":"dice"}&latest=flip')
    expect(page.locator("#curve-note")).to_contain_text("band: 3 seeds", timeout=LONG_TIMEOUT_MS)
    curve = explorer.locate_slider(page, "rate").locator(".curve")
    box = curve.bounding_box()
    curve.click(position={"x": box["width"] - 2, "y": 5})
    expect_scores(page, evaluate_settings(demo, "dice", rate=0.1))
    explorer.select_option(page, "Score", "Macro-F1")
    expect_scores(page, evaluate_settings(demo, "dice", "macro_f1", rate=0.1))
    assert sum(map(int, page.locator(".budget").all_inner_texts())) == demo.num_edges // 10

    explorer.open_explorer(page, app + '?victims=rgcn&run={"steps":1}')
    # The curves are still computing, and must not rebuild a dialog while the user types in it.
    click_button(page, "Save…")
    name_box = page.get_by_role("textbox", name="Name")
    name_box.click()
    page.keyboard.type("typed slowly", delay=200)
    expect(name_box).to_have_value("typed slowly")
    click_button(page.get_by_role("dialog"), "Close")
    click_button(page, "Map two controls…")
    chart = locate_chart(page, "map")
    expect(chart).to_be_visible(timeout=LONG_TIMEOUT_MS)
    box = chart.locator(".nsewdrag").bounding_box()
    page.mouse.click(box["x"] + 0.95 * box["width"], box["y"] + 0.95 * box["height"], delay=100)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("#caption")).to_contain_text("K = 1; M = 1; β = 10")
    expect(locate_summary(page)).to_contain_text("25 injected nodes")
