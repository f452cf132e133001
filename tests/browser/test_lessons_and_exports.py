import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import heta_core as heta
from heta_core.explain.node_selection import select_nodes
from heta_core.lessons.registry import LESSONS
from heta_core.progress import ignore_progress
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    get_diagram_items,
    locate_canvas,
    locate_summary,
    locate_tab,
    wait_until_idle,
)
from tests.browser.player_assertions import assert_diagram_fits_canvas
from tests.graphs import MARKUP, add_markup_to_names
from tests.plotting.pdf import extract_pdf_text, find_pdf_violations

LOAD_COMPACT_PLAYER_SCRIPT = """() => {
    Object.assign(player.root.style, { width: "520px", height: "400px" });
    player.loadAnimation(player.animation, { isCompact: true, victimLabel: "HGT" });
}"""


def open_dialog(page, key, label):
    page.locator(f".st-key-heading-{key}").get_by_role("button", name=label).click()
    expect(page.get_by_role("dialog").locator("code").last).to_contain_text("heta export")
    wait_until_idle(page)
    return page.get_by_role("dialog")


def test_lesson_hides_answers_until_prediction_and_reports_score(page, app, demo):
    *_, steps = LESSONS["heta"].iter_results(demo, None, ignore_progress)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{app}/lessons")
    page.get_by_role("radio", name="HeTa step by step").click()
    wait_until_idle(page)
    page.get_by_text("Present", exact=True).click()
    for step_index, step in enumerate(steps):
        expect(page.get_by_role("heading", name=step.title)).to_be_visible(timeout=LONG_TIMEOUT_MS)
        wait_until_idle(page)
        next_label = "Next" if step_index < 5 else "Finish"
        expect(page.get_by_role("button", name="Reveal")).to_be_disabled()
        expect(page.get_by_role("button", name=next_label)).to_have_count(0)
        expect(page.get_by_text(step.explanation)).to_have_count(0)
        is_correct = step_index != 2
        prediction = next(
            choice
            for choice in step.question.choices
            if (choice in step.question.correct_choices) == is_correct
        )
        page.get_by_test_id("stRadio").get_by_text(prediction, exact=True).click()
        click_button(page, "Reveal")
        expect(page.get_by_text(step.explanation)).to_be_visible()
        expect(page.get_by_text("✓ Correct" if is_correct else "✗ The answer is")).to_be_visible()
        expect(page.locator(".katex-display")).to_have_count(2)
        expect(page.locator(".katex-error")).to_have_count(0)
        figure = page.locator(".js-plotly-plot, .player").last
        expect(figure).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("heading", name="Lessons", level=2)).to_be_in_viewport()
        click_button(page, next_label)
    expect(locate_summary(page)).to_have_text("Lesson finished: 5 of 6 predictions were correct.")
    expect(page.get_by_text(LESSONS["heta"].exercise)).to_be_visible()
    page.get_by_role("button", name="Edit the graph manually").click()
    expect(locate_tab(page, "What if")).to_be_checked()


def test_downloads_match_output_of_displayed_code(page, app, tmp_path, monkeypatch):
    page.goto(f'{app}/case_study?run={{"rate":0.02}}&victims=gtn,rgcn')
    expect(locate_summary(page)).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    dialog = open_dialog(page, "curve", "Export")
    dialog.get_by_role("radio", name="Two columns").click()
    dialog.get_by_role("textbox", name="Title", exact=True).fill("My own title")
    dialog.get_by_text("Labels", exact=True).click()
    dialog.get_by_role("textbox", name="GTN").fill("Before")
    page.keyboard.press("Enter")
    expect(dialog.locator("code").first).to_contain_text('"GTN": "Before"')
    wait_until_idle(page)
    files = {
        file_format: download_file(page, file_format.upper())
        for file_format in ("pdf", "svg", "png", "csv")
    }
    assert find_pdf_violations(files["pdf"], 7) == []
    for text in (
        extract_pdf_text(files["pdf"]),
        "".join(ElementTree.fromstring(files["svg"]).itertext()),
    ):
        assert "My own title" in text and "Before" in text
    assert Image.open(io.BytesIO(files["png"])).width == 2100

    monkeypatch.chdir(tmp_path)
    exec(dialog.locator("code").first.inner_text(), {})
    assert {path.suffix[1:]: path.read_bytes() for path in tmp_path.glob("figures/*")} == files
    click_button(page, "Close")
    wait_until_idle(page)

    page.get_by_role("radio", name="Predictions").click()
    expect(page.get_by_role("cell")).to_have_count(10)
    wait_until_idle(page)
    cells = page.get_by_role("cell").all_inner_texts()
    namespace = {}
    exec(open_dialog(page, "predictions", "Code").locator("code").first.inner_text(), namespace)
    assert list(namespace["view"].tables["Predictions"].formatted_cells.to_numpy().ravel()) == cells
    click_button(page, "Close")
    wait_until_idle(page)
    open_dialog(page, "predictions", "Export")
    assert " & ".join(cells[3:5]) in download_file(page, "LaTeX").decode()
    assert (
        list(pd.read_csv(io.BytesIO(download_file(page, "CSV")), dtype=str).iloc[0, :5])
        == cells[:5]
    )


@pytest.mark.parametrize("source", ["page", "marked up"])
def test_exported_html_renders_without_network_access(
    page, app, source, demo_replay, toy, tmp_path
):
    if source == "page":
        page.goto(f"{app}/figures")
        page.get_by_role("button", name="Export as HTML").click(timeout=LONG_TIMEOUT_MS)
        (tmp_path / "run.html").write_bytes(download_file(page, "HTML"))
        name = demo_replay.graph.get_node_name(*select_nodes(demo_replay, "flipped", "rgcn")[1])
    else:
        run = heta.attack(add_markup_to_names(toy), rate=0.2, mu=[1, 0, 0, 0, 0])
        name = MARKUP
        heta.view("html", run).save(tmp_path)
    page.goto("about:blank")
    page.context.set_offline(True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "run.html").as_uri())

    expect(page.locator(".barlayer .point")).to_have_count(12)
    page.get_by_label("Victim").select_option("hgt")
    expect(page.locator("#node-summary")).to_contain_text("HGT classified")
    page.get_by_label("Node", exact=False).first.select_option(
        page.locator("#node option", has_text=name).first.get_attribute("value")
    )
    expect(page.locator("#node-summary")).to_contain_text(name[:30])
    assert "star" in {node["shape"] for node in get_diagram_items(page, "nodes")}
    page.get_by_role("slider", name="Step").press("Home")
    expect(page.locator(".caption")).to_contain_text("the clean graph")
    assert "star" not in {node["shape"] for node in get_diagram_items(page, "nodes")}
    assert requests == [(tmp_path / "run.html").as_uri()]

    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 390)
    assert locate_canvas(page).bounding_box()["width"] > 340
    assert_diagram_fits_canvas(page)

    page.set_viewport_size({"width": 1366, "height": 900})
    page.evaluate(LOAD_COMPACT_PLAYER_SCRIPT)
    assert_diagram_fits_canvas(page)
    root = page.locator(".player")
    assert root.evaluate("root => [root.scrollWidth, root.scrollHeight]") == [520, 400]
    legend_box, root_box = root.locator(".legend").bounding_box(), root.bounding_box()
    assert legend_box["height"] < 24
    assert legend_box["y"] + legend_box["height"] == pytest.approx(root_box["y"] + 400, abs=1)
    expect(root.locator(".predictions")).to_be_hidden()
    expect(root.locator(".victim-prediction")).to_have_text(re.compile(r"HGT [✓✗] .+%\)"))
