"""Tests of the Relations and Edge attention pages, which analyze the clean graph."""

import numpy as np
import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.reports.attention_charts import format_edge_names
from heta_core.studies.attention import compute_cosine_similarity
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    expect_rerun,
    locate_chart,
    locate_summary,
    select_dropdown_option,
    wait_until_idle,
)

LAPTOP_VIEWPORT = {"width": 1366, "height": 768}


def test_removing_multiple_relations_shows_f1_drop(page, app, demo):
    page.set_viewport_size(LAPTOP_VIEWPORT)
    page.goto(f"{app}/relations")
    expect(locate_summary(page)).to_contain_text("rely most on paper-lab", timeout=LONG_TIMEOUT_MS)
    expect(page.get_by_text("Top relation: paper-lab for HAN")).to_be_visible()
    # Plotly hides a label by scaling it to zero.
    value_labels = locate_chart(page, "drops").locator(".bartext").filter(visible=True)
    expect(value_labels).to_have_count(6 * len(demo.edges))
    for relation in ("paper-lab", "paper-tag"):
        select_dropdown_option(page, "Remove relations", relation)
        page.keyboard.press("Escape")
        wait_until_idle(page)
    table = heta.relation_drop(demo, dropped=[["paper-lab", "paper-tag"]])
    f1_drop = 100 * (table["clean_micro_f1"] - table["dropped_micro_f1"]).mean()
    expect(
        page.get_by_text(f"Without paper-lab + paper-tag, the victims lose {f1_drop:.1f}")
    ).to_be_in_viewport(ratio=1)
    expect(locate_summary(page)).to_be_in_viewport()


def test_clicking_similarity_cell_compares_its_two_models(page, app, demo):
    def click_heatmap_cell(relation_index, row, column, cell_fraction):
        """Click at `cell_fraction` of the cell's width and height, and return the heatmap trace."""
        plot = locate_chart(page, f"similarity-{relation_index}")
        box = plot.locator(".hm image").first.bounding_box()
        x = box["x"] + (column + cell_fraction) * box["width"] / 3
        y = box["y"] + (row + cell_fraction) * box["height"] / 3
        with expect_rerun(page):
            page.mouse.click(x, y, delay=100)
        return plot.evaluate("plot => plot.data[0]")

    page.set_viewport_size(LAPTOP_VIEWPORT)
    page.goto(f"{app}/edge_attention?victims=hgt,rgcn,gtn")
    expect(locate_chart(page, "edges")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    expect(page.locator(".colorbar")).to_have_count(len(demo.edges))
    for relation_index, row, column, cell_fraction in (
        (2, 0, 1, 0.5),
        (0, 2, 0, 0.08),
        (2, 0, 1, 0.92),
    ):
        relation = demo.schema.relation_names[relation_index]
        heatmap = click_heatmap_cell(relation_index, row, column, cell_fraction)
        names = [("hgt", "rgcn", "gtn")[index] for index in (row, column)]
        first_attention = heta.edge_attention(heta.train(demo, names[0]), demo)[relation]
        second_attention = heta.edge_attention(heta.train(demo, names[1]), demo)[relation]
        assert (heatmap["zmin"], heatmap["zmax"]) == (0, 1)
        assert heatmap["z"][row][column] == pytest.approx(
            compute_cosine_similarity(first_attention, second_attention)
        )
        (top_edge_name,) = format_edge_names(
            demo, relation, np.argmax(first_attention * second_attention, keepdims=True)
        )
        expect(page.get_by_role("cell").first).to_have_text(top_edge_name)
        expect(locate_chart(page, "edges").locator(".xtitle")).to_have_text(
            f"{names[0].upper()}'s attention"
        )
        expect(locate_chart(page, "edges")).to_be_in_viewport(ratio=1)
