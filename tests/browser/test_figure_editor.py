"""Browser tests of the Figures page, and of the key that replaces names on screen."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    get_diagram_items,
    locate_canvas,
    open_dropdown,
    wait_until_idle,
)
from tests.plotting.pdf import extract_pdf_text, find_pdf_violations

CSS_PIXELS_PER_INCH = 96


def locate_handle(page, symbol, letter):
    return page.get_by_role("button", name=f"Move {symbol} in panel {letter}")


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_code_and_link_reproduce_pdf_of_dragged_and_renamed_node(page, app, tmp_path, monkeypatch):
    page.goto(f"{app}/figures")
    handles = [locate_handle(page, "P₁", letter) for letter in "ab"]
    expect(handles[1]).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    assert page.locator(".preview img").bounding_box()["width"] == 7 * CSS_PIXELS_PER_INCH
    unedited_pdf = download_file(page, "PDF")
    code = page.get_by_test_id("stCode").first

    old_centers = list(map(get_center, handles))
    x, y = old_centers[1]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 14, y - 10, steps=3)
    page.mouse.up()
    expect(code).to_contain_text("positions=")
    expect(handles[0]).not_to_have_class("moved")
    for handle, (x, y) in zip(handles, old_centers, strict=True):
        assert get_center(handle) == pytest.approx((x + 14, y - 10), abs=1.5)
    wait_until_idle(page)
    assert download_file(page, "PDF") != unedited_pdf

    page.get_by_role("tab", name="Nodes").click()
    name_input = page.get_by_role("textbox", name="Name of P₁")
    old_name = name_input.input_value()
    name_input.fill("My *own* name")
    name_input.press("Enter")
    expect(code).to_contain_text("My *own* name")
    wait_until_idle(page)
    open_dropdown(page.get_by_role("combobox", name="Add a neighbour"))
    page.get_by_role("listbox").get_by_role("option").last.click()
    expect(code).to_contain_text("add=")
    wait_until_idle(page)
    page.get_by_role("button", name=re.compile("^Hide ")).last.click()
    expect(code).to_contain_text("hide=")
    wait_until_idle(page)

    content = download_file(page, "PDF")
    text = extract_pdf_text(content)
    assert find_pdf_violations(content, 7) == []
    assert "My *own* name" in text and old_name not in text and "Around" not in text
    monkeypatch.chdir(tmp_path)
    exec(code.locator("code").inner_text(), {})
    assert (tmp_path / "figures" / "panels-case-study.pdf").read_bytes() == content
    assert (tmp_path / "figures" / "panels-case-study.tex").read_bytes() == download_file(
        page, "LaTeX"
    )

    page.reload()
    expect(handles[1]).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    assert download_file(page, "PDF") == content
    click_button(page, "Reset the moved, added and hidden nodes")
    expect(code).not_to_contain_text(re.compile("positions=|add=|hide="))


def test_multi_panel_figure_has_one_legend_and_includes_threat_model(page, app):
    page.goto(f"{app}/figures")
    page.get_by_role("radio", name="One per victim").click(timeout=LONG_TIMEOUT_MS)
    code = page.get_by_test_id("stCode").first
    expect(code).to_contain_text('layout="victims"', timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    page.get_by_role("combobox", name="Panels").fill("Relation drop")
    page.get_by_role("option", name="Relation drop").click()
    page.keyboard.press("Escape")
    expect(code).to_contain_text('"relation-drop"', timeout=LONG_TIMEOUT_MS)
    page.get_by_role("tab", name="Text").click()
    page.get_by_text("Caption in LaTeX").click()
    expect(code).not_to_contain_text("latex=")
    wait_until_idle(page)
    # The text input is committed only by the click on the download button.
    page.get_by_role("textbox", name="Title", exact=True).fill("Just typed")
    content = download_file(page, "PDF")
    text = extract_pdf_text(content)
    assert find_pdf_violations(content, 7) == [] and "Just typed" in text
    assert "(d) RGCN" in text and "(e) Relation drop" in text and text.count("injected edge") == 1
    assert "25nodes(1%)with6edgeseachandfeatureswithintherealrange" in text.replace(" ", "")


def test_subgraph_has_key_only_if_names_do_not_fit(page, app):
    page.goto(f'{app}/case_study?select={{"neighbours":30,"beyond":30}}')
    expect(page.locator(".canvas canvas")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    key = page.locator(".player .key").first
    expect(key).to_be_visible()
    for node in get_diagram_items(page, "nodes")[:3]:
        expect(key).to_contain_text(node["symbol"] + node["name"])
    page.goto(f'{app}/case_study?select={{"neighbours":2,"beyond":0}}')
    locate_canvas(page)
    expect(key).to_be_hidden()
