import re

import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.attacks.run_export import read_exported_name
from heta_core.reproduction.registry import PAPERS
from heta_core.reproduction.results import load_bundled_results
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    fill_number_input,
    locate_chart,
    locate_summary,
    make_tab_url,
    press_slider_key,
    select_dropdown_option,
    select_tab,
    serve_app,
    wait_until_idle,
)


def test_attacks_and_rates_are_compared_with_error_bars(page, app, demo):
    page.goto(f"{app}/experiments?victims=rgcn")
    expect(page.get_by_text("Press Run")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    click_button(page, "Run")
    summary_element = page.get_by_test_id("stElementContainer").filter(has=locate_summary(page))
    summary_element = summary_element.element_handle(timeout=LONG_TIMEOUT_MS)
    expect(page.get_by_text("of 3 seeds")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    # If the summary shifted when the progress bar is removed, it would briefly appear twice.
    assert summary_element.evaluate("node => node.isConnected && !!node.querySelector('h5')")
    expect(locate_summary(page)).to_contain_text(", 1%” the victims lose")
    lines = locate_chart(page, "injections-1").evaluate("plot => plot.data")
    assert [line["name"] for line in lines] == [
        "HeTa",
        "FGA",
        "RoHe-attack",
        "G²A2C",
        "Random injection",
    ]
    summary = heta.study(demo, "attacks", methods="heta", victims="rgcn", repeats=3).summary
    assert lines[0]["y"] == pytest.approx(list(100 * summary["drop"]))
    assert lines[0]["error_y"]["array"] == pytest.approx(list(100 * summary["drop_sd"]))

    select_tab(page, "Studies")
    select_dropdown_option(page, "Study", "HeTa: relation penalty β")
    values = page.get_by_role("textbox", name="Values")
    expect(values).to_have_value("1, 1.2, 1.5, 1.8, 3, 10")
    for text, expected_message in (
        ("1, zero", "Values (values) should be a valid number"),
        ("1, 1.8", "Press Run"),
    ):
        values.fill(text)
        values.press("Enter")
        expect(page.get_by_text(expected_message)).to_be_visible()
        wait_until_idle(page)
    press_slider_key(page, "Seeds", "ArrowLeft")
    click_button(page, "Run")
    expect(page.get_by_text("of 2 seeds")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    assert locate_chart(page, "sweep-beta-0").evaluate("plot => plot.data[0].x") == ["1", "1.8"]


@pytest.mark.usefixtures("short_training")
def test_saved_runs_are_pinned_named_deleted_exported_and_opened(
    page, browser, small_graph, home, tmp_path
):
    retained_id = heta.save_run(heta.attack(small_graph, "heta", rate=0.2), "heta")
    deleted_id = heta.save_run(heta.attack(small_graph, "dice", rate=0.2), "dice")
    with serve_app() as (url, _):
        page.goto(make_tab_url(url, "experiments", "runs", victims="rgcn"))
        rows = {
            run_id: page.locator(f".st-key-saved-{run_id}") for run_id in (retained_id, deleted_id)
        }
        for row in rows.values():
            row.get_by_text("Pinned").click()
            wait_until_idle(page)
        expect(locate_summary(page)).to_contain_text("Of 2 pinned runs", timeout=LONG_TIMEOUT_MS)
        rows[retained_id].get_by_role("textbox").fill("**mine** <b>")
        rows[retained_id].get_by_role("textbox").press("Enter")
        expect(page.get_by_role("cell", name="**mine** <b>")).to_be_visible()
        rows[deleted_id].get_by_role("button", name="Delete").click()
        click_button(page, "Delete permanently")
        expect(locate_summary(page)).to_contain_text(
            "Of 1 pinned run, “**mine** <b>”", timeout=LONG_TIMEOUT_MS
        )
        wait_until_idle(page)
        expect(rows[retained_id]).to_contain_text(re.compile(r"Saved \d+ \w{3} \d{4}, \d\d:\d\d "))
        with page.expect_download() as download_info:
            rows[retained_id].get_by_role("button", name="Export").click()
        download_info.value.save_as(exported := tmp_path / "exported.heta")
        assert read_exported_name(exported) == "**mine** <b>"
        assert heta.import_run(exported, small_graph).digest == heta.open_run(retained_id).digest
        rows[retained_id].get_by_role("button", name="Open").click()
        expect(page).to_have_url(re.compile(f"/case_study.*latest={retained_id}"))
    assert [
        (saved_run.id, saved_run.name, saved_run.pinned) for saved_run in heta.saved_runs()
    ] == [(retained_id, "**mine** <b>", True)]


def test_generators_of_saved_run_attack_another_graph(page, app, demo, toy):
    source_run = heta.attack(toy, rate=0.2, mu={"cites": 1})
    run_id = heta.save_run(source_run, "toy attacker")
    page.goto(make_tab_url(app, "experiments", "transfer", victims="rgcn"))
    page.get_by_role("combobox", name="Train on").click()
    page.get_by_role("option", name="toy attacker").click()
    wait_until_idle(page)
    fill_number_input(page, "Injection rate", 2)
    press_slider_key(page, "Seeds", "ArrowLeft")
    click_button(page, "Run")
    expect(page.get_by_text("of 2 seeds")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    expect(page.get_by_text("bitwise unchanged")).to_be_visible()
    result = heta.study(demo, "adaptation", generators=run_id, rate=0.02, repeats=2, victims="rgcn")
    expect(locate_summary(page)).to_contain_text(
        f"the victims lose {100 * result.summary['drop'][1]:.1f}"
    )


def test_papers_tab_shows_bundled_results_without_datasets(page, browser, tmp_path):
    with serve_app(HETA_DATA=str(tmp_path), HETA_HOME=str(tmp_path)) as (url, _):
        # A link of version 0.1.0, as the server's first request.
        page.goto(f"{url}/papers")
        for paper in PAPERS.values():
            page.get_by_role("radio", name=paper.title, exact=True).click()
            commit = load_bundled_results(paper).run_metadata.format_provenance_field("commit")
            expect(page.get_by_text(paper.citation)).to_contain_text(commit)
            for claim_result in load_bundled_results(paper).claim_results:
                line = page.locator("summary").filter(has_text=claim_result.claim.text)
                expect(line).to_contain_text(claim_result.aggregate_outcome)
        page.get_by_role("radio", name="Overview").click()
        expect(page.get_by_role("cell", name="[6.5]")).to_be_visible()
        expect(page.get_by_text("Transfer drop by attack", exact=True)).to_be_visible()
    assert not (tmp_path / "cache").exists()


def test_recomputed_claim_persists_across_reload_and_matches_python_api(page, app, datasets):
    page.goto(make_tab_url(app, "experiments", "papers"))
    claim = page.get_by_test_id("stExpander").filter(has_text="learned something universal")
    claim.locator("summary").click()
    claim.get_by_role("button", name="Recompute quickly").click()
    expect(page).to_have_url(re.compile("recompute"))
    page.reload()
    expect(claim.get_by_text("Recomputed on this machine with one seed")).to_be_visible(
        timeout=LONG_TIMEOUT_MS
    )
    summary = heta.study(heta.load_graph("imdb"), "adaptation", features="unbounded").summary
    expected_text = "{:.1f} against {:.1f}".format(*100 * summary["drop"][1:])
    expect(claim.get_by_role("cell", name=expected_text, exact=True)).to_be_visible()


def test_results_table_shows_the_bold_cells_of_the_python_call(page, app, demo):
    methods = ["random-flip", "dice"]
    widget_values = {"results-table.methods": methods, "results-table.rates": [1]}
    page.goto(make_tab_url(app, "experiments", "results-table", widget_values, victims="rgcn"))
    expect(page.get_by_text("Press Run")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    click_button(page, "Run")
    expect(locate_summary(page)).to_contain_text("largest drop", timeout=LONG_TIMEOUT_MS)
    report = heta.view("results-table", demo, victims="rgcn", methods=methods, rates=0.01)
    cells = report.tables["Results table"].formatted_cells["1%"]
    expected = list(cells[report.data("results")["1% best"]])
    assert expected
    expect(page.locator("td strong")).to_have_text(expected)
