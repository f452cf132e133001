"""Tests that an edge attack set in the Explorer determines the transfer matrix."""

from playwright.sync_api import expect

import heta_core as heta
from tests.browser import explorer_actions as actions
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    fill_number_input,
    locate_chart,
    locate_summary,
    locate_tab,
    make_tab_url,
    select_dropdown_option,
    wait_until_idle,
)


def get_heatmap_annotations(page, key):
    return locate_chart(page, key).evaluate("plot => plot.data[0].text")


def test_edge_attack_form_produces_same_transfer_matrix_as_python_api(page, app, demo):
    models = "rgcn,gtn,mhnf"
    flip = '{"method":"dice"}'
    page.goto(make_tab_url(app, "experiments", "transfer-matrix", victims=models, flip=flip))
    expect(page.get_by_text("DICE has no single source model")).to_be_visible(
        timeout=LONG_TIMEOUT_MS
    )
    page.get_by_role("button", name="Change the attack").click()
    explorer.wait_for_scores(page)
    panel = explorer.open_settings_panel(page)
    expect(panel.get_by_role("spinbutton", name="Samples K")).to_have_count(0)
    for label, option, name, value in (
        ("Relations", "paper-lab", "relations", ["paper-lab"]),
        ("Method", "EA-FGSM", "method", "ea-fgsm"),
        ("Source model", "GTN", "source", "gtn"),
    ):
        select_dropdown_option(page, label, option)
        page.keyboard.press("Escape")
        actions.wait_for_url_setting(page, name, value, "flip")
    for label, value in (("Flip rate", 3), ("Attention weight", 2), ("Samples", 3), ("Keep", 0.8)):
        fill_number_input(panel, label, value)
    actions.wait_for_url_setting(page, "keep", 0.8, "flip")
    actions.confirm_and_wait_for_scores(page)
    page.reload()
    explorer.wait_for_scores(page)
    expect(locate_summary(page)).to_contain_text("224 flipped edges")
    assert explorer.read_slider_value(page, "samples") == 3
    explorer.enter_slider_value(page, "keep", 0)
    expect(actions.locate_status(page)).to_contain_text("p (keep) should be greater than 0")

    actions.open_details(page)
    settings = {"rate": 0.03, "relations": "paper-lab", "attention_weight": 2, "samples": 3}
    edits = heta.attack(demo, "ea-fgsm", source="gtn", keep=0.8, **settings).perturbation
    flips_chart = locate_chart(page, "flips-0")
    expect(flips_chart.locator(".barlayer")).to_be_attached(timeout=LONG_TIMEOUT_MS)
    assert flips_chart.evaluate("plot => plot.data.map(bars => bars.y)") == [
        [edits.num_added_edges, 0, 0],
        [edits.num_removed_edges, 0, 0],
    ]

    page.get_by_role("button", name="Transfer matrix").click()
    expect(locate_tab(page, "Transfer matrix")).to_be_checked()
    click_button(page, "Run")
    expect(locate_chart(page, "matrix-0")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    assert get_heatmap_annotations(page, "matrix-0")[0] == ["", "", ""]
    expect(page.get_by_text("Over 3 sources")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    table = heta.study(demo, "transfer", sources=models, victims=models, keep=0.8, **settings).table
    assert sum(get_heatmap_annotations(page, "matrix-0"), []) == [  # noqa: RUF017
        f"{100 * (row.clean_micro_f1 - row.attacked_micro_f1):.1f}"
        + (" ★" if row.white_box else "")
        for row in table.itertuples()
    ]
