"""Tests that a delete dialog targets the selected entry, and that form values persist."""

import json
import re
from urllib.parse import parse_qs, quote, urlparse

import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.data.user_graphs import list_user_graphs
from heta_core.sweeps.saved_sweeps import SweepResult, list_saved_sweeps
from tests.browser import explorer_actions as actions
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    expect_rerun,
    fill_number_input,
    locate_summary,
    serve_app,
    wait_until_idle,
)
from tests.browser.test_import_data import (
    fill_text_input,
    locate_plan,
    search_and_select_option,
    upload_files,
)
from tests.data.test_tables import FILES
from tests.graphs import make_toy_graph

RELATIONS = "paper-lab", "paper-tag"


def test_delete_confirmation_displays_item_name_and_closes(page, home):
    names = ["a **first**", "b second", "c third"]
    for seed, name in enumerate(names):
        heta.add_graph(make_toy_graph(seed), name)
        heta.save_run(heta.attack(make_toy_graph(seed), "dice", rate=0.2), name)
        SweepResult(name, [], {}).write_result_file()
    list_graph_labels = lambda: [graph.label for graph in list_user_graphs().values()]  # noqa: E731
    item_listers = {
        "your_data": list_graph_labels,
        "compare?view=" + quote('{"view":"Saved runs"}'): lambda: [
            record.name for record in heta.saved_runs()
        ],
        "compare?view=" + quote('{"view":"Grids"}'): lambda: [
            f"{record.title} ({record.id})" for record in list_saved_sweeps()
        ],
    }
    confirmation = page.get_by_test_id("stPopoverBody").filter(visible=True)
    with serve_app() as (url, _):
        for path, list_items in item_listers.items():
            page.goto(f"{url}/{path}")
            delete_button = page.get_by_role("button", name="Delete").first
            expect(delete_button).to_be_visible(timeout=LONG_TIMEOUT_MS)
            for click_count in (1, 2):
                wait_until_idle(page)
                items_before = list_items()
                delete_button.click()
                text = confirmation.inner_text()
                confirm_button = page.get_by_role("button", name="Delete permanently")
                with expect_rerun(page):
                    confirm_button.click(click_count=click_count)
                expect(confirmation).to_have_count(0)
                (deleted,) = set(items_before) - set(list_items())
                assert f"Delete “{deleted}”?" in text
                expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def read_mu_slider_values(page):
    explorer.wait_for_scores(page)
    return [explorer.read_slider_value(page, f"mu:{name}") for name in RELATIONS]


def test_user_mu_persists_across_surrogate_change_and_reload(page, app, demo):
    page.goto(f"{app}?victims=rgcn")
    learned_mu = read_mu_slider_values(page)
    explorer.enter_slider_value(page, f"mu:{RELATIONS[1]}", 0.8)
    expected = read_mu_slider_values(page)
    assert expected[1] == pytest.approx(0.8, abs=0.002)
    panel = explorer.open_settings_panel(page)
    # The second value is entered while the first one's surrogate is training.
    fill_number_input(panel, "Surrogate seed", 1)
    actions.enter_panel_value(panel, "Training fraction", 0.5, "training fraction: 50%")
    assert read_mu_slider_values(page) == expected
    settings = explorer.read_url_settings(page)
    assert (settings["surrogate_seed"], settings["mu"][RELATIONS[1]]) == (1, 0.8)
    table = heta.evaluate(heta.attack(demo, **settings), "rgcn")
    assert explorer.read_scores(page) == {"rgcn": f"{100 * table['attacked_micro_f1'][0]:.1f}"}

    page.reload()
    assert read_mu_slider_values(page) == expected
    click_button(page, "Reset to learned")
    assert read_mu_slider_values(page) not in (expected, learned_mu)
    panel = explorer.open_settings_panel(page)
    for label, value in (("Surrogate seed", 0), ("Training fraction", 1)):
        fill_number_input(panel, label, value)
    expect(page.locator(f"{explorer.READY_SELECTOR} #caption")).not_to_contain_text("fraction")
    assert read_mu_slider_values(page) == learned_mu


def test_unsubmitted_values_of_released_link_are_applied(page, app):
    view = {"demo.rate": 2, "demo.copies": 1, f"{'a' * 32}.mu.paper-tag": 1}
    explorer.open_explorer(page, f"{app}/inject?victims=rgcn&view={quote(json.dumps(view))}")
    expect(locate_summary(page)).to_contain_text("50 injected nodes")
    assert explorer.read_schedule(page)[0] == "paper-tag"
    panel = page.locator(".st-key-explorer-form")
    expect(panel.get_by_role("spinbutton", name="Injection rate")).to_have_value("2")
    assert "view" not in parse_qs(urlparse(page.url).query)
    click_button(panel, "Close")
    expect(panel).to_have_count(0)


def test_read_options_persist_after_added_file_and_reset_on_new_upload(page, app, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace("label", "area"), "utf-8")
    page.goto(f"{app}/your_data")
    upload_files(page, [tmp_path / "paper.csv", tmp_path / "writes.csv"])
    search_and_select_option(page, "area", "label")
    for class_name in "BA":
        search_and_select_option(page, "Classes", class_name)
    upload_files(page, tmp_path / "author.csv")
    expect(locate_summary(page)).to_contain_text("14 nodes of 2 types")
    classes = locate_plan(page).get_by_test_id("stMultiSelect")
    expect(classes).to_contain_text(re.compile(r"B \(6\).*A \(6\)"))
    fill_text_input(page, "Name", "My papers")
    classes.get_by_role("combobox").fill("no such class")
    page.get_by_role("option", name="no such class").click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("textbox", name="Name", exact=True)).to_have_count(0)
    wait_until_idle(page)
    # The error has its own control for the setting.
    page.locator(".st-key-import-result").get_by_role("button", name="Remove no such class").click()
    expect(page.get_by_role("textbox", name="Name", exact=True)).to_have_value("My papers")

    for name in FILES:
        wait_until_idle(page)
        page.locator(".st-key-file-list").get_by_role("button", name=name).click()
    expect(page.get_by_role("button", name="Try the sample")).to_be_visible()
    upload_files(page, [tmp_path / name for name in FILES])
    expect(page.get_by_text("No node has a label")).to_be_visible()
    expect(classes).not_to_contain_text("(6)")
    expect(classes.get_by_role("combobox")).to_have_attribute("placeholder", "automatic")


def test_edited_caption_persists_across_layout_change(page, app):
    # In a link of version 0.1.0, the caption's key is a digest of that version's default caption.
    view = quote(json.dumps({"figure.0a1b2c": "A shared caption."}))
    page.goto(f"{app}/compose?victims=rgcn&view={view}")
    page.get_by_role("tab", name="Text").click(timeout=LONG_TIMEOUT_MS)
    caption = page.get_by_role("textbox", name="Caption")
    expect(caption).to_have_value("A shared caption.", timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    caption.fill("My caption")
    caption.blur()
    wait_until_idle(page)
    page.get_by_role("tab", name="Panels").click()
    page.get_by_role("radio", name="With their difference").click()
    code = page.get_by_test_id("stCode").first
    expect(code).to_contain_text('layout="three"', timeout=LONG_TIMEOUT_MS)
    expect(code).not_to_contain_text(re.compile("latex|serif"))
    wait_until_idle(page)
    page.get_by_role("tab", name="Text").click()
    expect(caption).to_have_value("My caption")
    expect(code).to_contain_text('caption="My caption"')
    page.get_by_role("button", name="Restore the default").click()
    expect(code).not_to_contain_text("caption=")
    assert "RGCN's predictions" in caption.input_value()
