import socket
from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.data.catalog import IMDB_FILE
from heta_core.plotting.export.style import FigureStyle
from tests.browser import explorer_actions as actions
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    fill_number_input,
    get_diagram_items,
    locate_canvas,
    locate_chart,
    locate_summary,
    navigate_to_page,
    serve_app,
    submit_node_search,
    wait_until_idle,
)


@pytest.mark.thorough
def test_acm_injection_results_propagate_to_case_study(page, app, datasets):
    explorer.open_explorer(page, app)
    explorer.select_option(page, "Dataset", "ACM")
    explorer.wait_for_scores(page)
    for name, value in (("rate", 2), ("degree", 20), ("beta", 3), ("mu:paper-author", 1)):
        explorer.enter_slider_value(page, name, value)
    explorer.wait_for_scores(page)
    assert explorer.read_schedule(page) == ["paper-author"] * 10
    expect(locate_summary(page)).to_contain_text("218 injected nodes")

    actions.open_details(page)
    run = heta.attack(heta.load_graph("acm"), rate=0.02, degree=20, beta=3, mu={"paper-author": 1})
    for name, row in zip(
        ("HAN", "HGT", "SimpleHGN", "RGCN"), heta.evaluate(run).itertuples(), strict=True
    ):
        cells = (
            page.get_by_test_id("stTable")
            .get_by_role("row")
            .filter(has=page.get_by_text(name, exact=True))
            .get_by_role("cell")
        )
        expect(cells.nth(1)).to_have_text(
            f"{100 * row.clean_micro_f1:.1f}", timeout=LONG_TIMEOUT_MS
        )
        expect(cells.nth(6)).to_have_text(f"{100 * row.attacked_macro_f1:.1f}")
        assert row.attacked_micro_f1 < row.clean_micro_f1
    expect(locate_chart(page, "steps-0").locator(".scatterlayer .trace")).to_have_count(
        4, timeout=LONG_TIMEOUT_MS
    )

    navigate_to_page(page, "Relations")
    expect(locate_summary(page)).to_contain_text(
        "The victims rely most on", timeout=LONG_TIMEOUT_MS
    )
    expect(locate_chart(page, "drops").locator(".barlayer .point")).to_have_count(24)

    navigate_to_page(page, "Case study")
    submit_node_search(page, "injected author 1")
    expect(locate_summary(page)).to_contain_text("is adjacent to 20", timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    # The diagram may update later than the summary.
    page.wait_for_function(
        "element => element.network.body.data.nodes.get()[0]?.shape === 'star'",
        arg=locate_canvas(page).element_handle(),
    )
    center = get_diagram_items(page, "nodes")[0]
    assert center["tag"] == "+12"
    assert (
        sum(
            bool(edge["dashes"])
            for edge in get_diagram_items(page, "edges")
            if center["id"] in (edge["from"], edge["to"])
        )
        == 8
    )


def test_schedule_updates_with_mu_beta_and_mu_reset(page, app):
    explorer.open_explorer(page, f"{app}?victims=rgcn")
    learned_schedule = explorer.read_schedule(page)
    learned_scores = explorer.read_scores(page)
    assert learned_schedule[0] == "paper-lab" and len(set(learned_schedule)) > 1
    explorer.enter_slider_value(page, "mu:paper-tag", 1)
    explorer.wait_for_scores(page)
    assert explorer.read_schedule(page) == ["paper-tag"] * 10
    assert explorer.read_scores(page) != learned_scores
    click_button(page, "Reset to learned")
    explorer.wait_for_scores(page)
    assert explorer.read_schedule(page) == learned_schedule
    assert explorer.read_scores(page) == learned_scores
    explorer.enter_slider_value(page, "beta", 1)
    explorer.wait_for_scores(page)
    assert explorer.read_schedule(page) == ["paper-lab"] * 10


def test_displayed_schedule_matches_attack_with_reduced_training_set(page, app, demo, demo_run):
    edits = heta.attack(demo, train_share=0.1).perturbation.edits
    explorer.open_explorer(page, app + '/inject?run={"train_share":0.1}&victims=rgcn')
    schedule = explorer.read_schedule(page)
    assert schedule == [edit.relation for edit in edits[1::2]]
    assert schedule != [edit.relation for edit in demo_run.perturbation.edits[1::2]]


def test_invalid_setting_shows_reason_and_retains_result(page, app):
    explorer.open_explorer(page, f"{app}?victims=rgcn")
    initial_state = page.url, explorer.read_scores(page)
    for name, invalid_value, message in (
        ("beta", 0, "β (beta) should be greater than 0"),
        ("rate", 0.01, "gives no node"),
        ("rate", 60, "50%"),
        ("mu:paper-tag", 2, "from 0 to 1"),
    ):
        valid_value = explorer.read_slider_value(page, name)
        explorer.enter_slider_value(page, name, invalid_value)
        expect(actions.locate_status(page)).to_contain_text(message)
        explorer.wait_for_scores(page)
        assert explorer.read_slider_value(page, name) == valid_value
        assert (page.url, explorer.read_scores(page)) == initial_state

    panel = explorer.open_settings_panel(page)
    expect(actions.locate_status(page)).to_be_empty()
    fill_number_input(panel, "Surrogate seed", -1)
    expect(panel.get_by_role("alert")).to_contain_text("(surrogate_seed) should be")
    explorer.wait_for_scores(page)
    assert explorer.read_scores(page) == initial_state[1]
    fill_number_input(panel, "Surrogate seed", 0)
    expect(panel.get_by_role("alert")).to_have_count(0)


def test_slow_attack_needs_confirmation_and_persists_across_page_switch_and_reload(page, app):
    page.goto(actions.make_slow_attack_url(app))
    actions.start_slow_attack(page)
    first_round = actions.read_progress_round(page)
    navigate_to_page(page, "Data")
    navigate_to_page(page, "Explorer")
    previous_round = actions.read_progress_round(page, first_round)
    page.reload()
    assert actions.read_progress_round(page) > previous_round > first_round
    click_button(page, "Cancel")
    expect(actions.locate_status(page)).to_contain_text("Cancelled")
    page.reload()
    expect(actions.locate_status(page)).to_contain_text("Cancelled")
    explorer.select_option(page, "Attack", "DICE")
    explorer.wait_for_scores(page)
    expect(locate_summary(page)).to_contain_text("374 flipped edges")


def test_cancel_restores_previous_result_and_reload_does_not_restart_attack(page, app):
    explorer.open_explorer(page, actions.make_slow_attack_url(app, 1).replace("latest=flip", ""))
    scores = explorer.read_scores(page)
    explorer.select_option(page, "Attack", "PGD")
    actions.start_slow_attack(page)
    actions.read_progress_round(page)
    assert explorer.read_scores(page) == scores
    click_button(page, "Cancel")
    for should_reload in (False, True):
        if should_reload:
            page.reload()
        explorer.wait_for_scores(page)
        expect(locate_summary(page)).to_contain_text("25 injected nodes")
        assert explorer.read_scores(page) == scores
    # The cancelled job no longer exists, so its settings need confirmation again.
    explorer.select_option(page, "Attack", "PGD")
    expect(actions.locate_status(page)).to_contain_text("PGD takes about")


def test_deep_link_loads_on_first_request_to_new_server(page, browser):
    with serve_app() as (url, _):
        page.goto(f"{url}/graph")
        expect(locate_summary(page)).to_contain_text("demo (synthetic) has 2,520 nodes")
        expect(page.get_by_text("Computing on CPU")).to_be_visible()
        assert [node["id"] for node in get_diagram_items(page, "nodes")] == [
            "paper",
            "lab",
            "journal",
            "tag",
        ]
        expect(page.get_by_role("cell", name="SimpleHGN")).to_be_visible(timeout=LONG_TIMEOUT_MS)


def test_export_dialog_offers_every_view_of_the_displayed_run(page, app, demo, tmp_path):
    run = heta.attack(demo, rate=0.02)
    explorer.open_explorer(page, app + '?victims=rgcn&run={"rate":0.02}')
    click_button(page, "Export…")
    dialog = page.get_by_role("dialog")
    code = dialog.locator("code").last
    for label, name in (
        ("Scores", "scores"),
        ("Whole attack", "reach"),
        ("Edge attention", "attention-shift"),
        ("Step by step", "steps"),
        ("HTML report", "html"),
        ("Data", "data"),
    ):
        dialog.get_by_role("radio", name=label, exact=True).click()
        expect(code).to_contain_text(f"heta export {name} demo", timeout=LONG_TIMEOUT_MS)
        expect(code).to_contain_text("--rate 0.02")
        if name == "reach":
            report = heta.view(name, run, victims="rgcn")
            assert download_file(page, "CSV") == report.render_file("classes", "csv", FigureStyle())
    (tmp_path / "run.heta").write_bytes(download_file(page, "Download"))
    assert heta.import_run(tmp_path / "run.heta", demo).attacked.digest == run.attacked.digest
    actions.close_dialog(page)


def test_run_is_saved_and_case_study_shows_clean_and_attacked_predictions(page, app):
    explorer.open_explorer(page, app)
    run_id = actions.save_run(page, "for Monday")
    assert (run_id, "for Monday") in [(record.id, record.name) for record in heta.saved_runs()]
    navigate_to_page(page, "Case study")
    expect(locate_summary(page)).to_contain_text("after the attack")
    page.get_by_role("radio", name="Predictions").click()
    expect(page.get_by_role("cell", name="HGT", exact=True)).to_be_visible()
    wait_until_idle(page)
    # The fill is the true class's color, and the border the prediction's.
    assert len(set(get_diagram_items(page, "nodes")[0]["color"].values())) == 2
    page.get_by_role("radio", name="Clean").click()
    wait_until_idle(page)
    assert len(set(get_diagram_items(page, "nodes")[0]["color"].values())) == 1
    assert "star" not in {node["shape"] for node in get_diagram_items(page, "nodes")}


def test_corrupt_dataset_error_contains_file_name(page, browser, tmp_path):
    (tmp_path / IMDB_FILE.name).write_text("cut short")
    with serve_app(HETA_DATA=str(tmp_path), HETA_HOME=str(tmp_path)) as (url, _):
        page.goto(f"{url}?graph=imdb")
        expect(page.get_by_text(f"{tmp_path / IMDB_FILE.name} is damaged")).to_be_visible()


@pytest.mark.parametrize(
    "query",
    [
        "graph=/etc",
        "run={",
        "run=[1]",
        'run={"beta":0}',
        "device=tpu",
        'run={"mu":[1]}',
        'flip={"method":"heta"}',
        'flip={"method":[]}',
        "victims=gcn",
        'select={"neighbours":1000}',
        "view=[1]",
    ],
)
def test_invalid_link_shows_warning_and_uses_default_settings(page, app, query):
    page.goto(f"{app}?{query}")
    expect(page.get_by_text("The link was ignored")).to_be_visible()
    expect(locate_summary(page)).to_contain_text("25 injected nodes", timeout=LONG_TIMEOUT_MS)


@pytest.mark.parametrize("query", ["graph=absent", 'run={"mu":[1]}'])
def test_invalid_link_warning_persists_until_page_switch(page, app, query):
    explorer.open_explorer(page, f"{app}/inject?victims=rgcn&{query}")
    explorer.select_option(page, "Score", "Macro-F1")
    expect(locate_summary(page)).to_contain_text("macro-F1")
    expect(page.get_by_text("The link was ignored")).to_be_visible()
    navigate_to_page(page, "Data")
    expect(page.get_by_text("The link was ignored")).to_have_count(0)


def test_server_listens_on_single_loopback_address(app):
    with socket.socket() as probe:
        probe.settimeout(2)
        assert probe.connect_ex(("127.0.0.2", urlparse(app).port)) != 0
