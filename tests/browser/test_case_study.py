import json
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest
from playwright.sync_api import expect

import heta_core as heta
from heta_core.data.catalog import NAMES_VERSION
from heta_core.explain.node_selection import (
    select_comparison_node,
    select_default_node,
    select_nodes,
)
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import find_node, format_node_key
from heta_core.plotting import palette
from heta_core.reports.neighborhood import format_prediction
from heta_core.store.cache import load_or_compute
from heta_core.store.codecs import encode_graph
from tests.browser import explorer_actions as actions
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    click_node_or_edge,
    get_diagram_items,
    locate_canvas,
    locate_chart,
    locate_summary,
    locate_tab,
    make_tab_url,
    navigate_to_page,
    press_slider_key,
    select_dropdown_option,
    select_tab,
    serve_app,
    submit_node_search,
    wait_until_idle,
)
from tests.browser.player_assertions import assert_diagram_fits_canvas, read_diagram_view
from tests.graphs import MARKUP, add_markup_to_names


def open_url_and_wait_for_summary(page, url):
    page.goto(url)
    expect(locate_summary(page).first).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)


def read_url_selection(page):
    return json.loads(parse_qs(urlparse(page.url).query).get("select", ["{}"])[0])


def click_chart_point(page, key, selector, index=0):
    point = locate_chart(page, key).locator(selector).nth(index)
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)


def test_selection_propagates_from_case_list_to_node_and_edge(page, app, demo_replay):
    open_url_and_wait_for_summary(page, make_tab_url(app, "case_study", "cases"))
    select_dropdown_option(page, "Victim", "HGT")
    misclassified_nodes = select_nodes(demo_replay, "flipped", "hgt")
    graph = demo_replay.run.attacked
    expect(locate_summary(page)).to_contain_text(
        f"HGT misclassifies {len(misclassified_nodes)} test nodes"
    )
    page.locator(".st-key-cases").get_by_role("button").nth(2).click()
    expect(locate_tab(page, "Subgraph")).to_be_checked()
    wait_until_idle(page)
    expect(locate_summary(page)).to_contain_text(
        f"HGT classified “{graph.get_node_name(*misclassified_nodes[2])}”"
    )

    center_key = get_diagram_items(page, "nodes")[0]["id"]
    key = format_node_key(misclassified_nodes[2])
    injected_node = next(
        node for node in get_diagram_items(page, "nodes") if node["shape"] == "star"
    )
    assert center_key == key
    click_node_or_edge(page, center_key, injected_node["id"])
    step = demo_replay.edit_index.injection_steps[find_node(graph, injected_node["id"])]
    expect(locate_summary(page).last).to_contain_text(
        f"{injected_node['name']}” was added at step {step}"
    )
    page.get_by_role("radio", name="Edit attribution").click()
    expect(page.get_by_role("cell", name=injected_node["name"], exact=True)).to_be_visible()

    click_node_or_edge(page, injected_node["id"])
    expect(locate_summary(page).first).to_contain_text(
        f"“{injected_node['name']}” is adjacent to 6 paper nodes"
    )
    wait_until_idle(page)
    page.get_by_role("radio", name="Features").click()
    expect(locate_summary(page).last).to_contain_text(f"“{injected_node['name']}” has")
    submit_node_search(page, "harbour LETTERS")
    expect(locate_summary(page).first).to_contain_text("“Harbour Letters” is adjacent to")

    select_tab(page, "Embeddings")
    wait_until_idle(page)
    expect(locate_summary(page)).to_contain_text("HGT misclassifies")
    click_chart_point(page, "map", ".scatterlayer .trace:first-child .point", 5)
    expect(locate_chart(page, "map").get_by_text("Selected")).to_be_visible()
    assert read_url_selection(page)["node"].startswith("paper:")


def assert_diagram_supports_pan_zoom_and_resize(page):
    def read_edge_vector():
        center, *_, outer_node = read_diagram_view(page)["positions"]
        return np.subtract(outer_node, center)

    initial_view = read_diagram_view(page)
    initial_vector = read_edge_vector()
    click_button(page, "Zoom in")
    assert read_edge_vector() == pytest.approx(1.5 * initial_vector, abs=2)
    locate_canvas(page).hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    assert read_edge_vector() == pytest.approx(3 * initial_vector, abs=2)
    box = locate_canvas(page).bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + 150, box["y"] + box["height"] / 2, steps=15)
    page.mouse.up()
    assert read_diagram_view(page)["positions"][0][0] > initial_view["positions"][0][0] + 100
    click_button(page, "Reset view")
    assert read_diagram_view(page) == initial_view

    locate_canvas(page).hover()
    page.mouse.wheel(0, 100)
    page.wait_for_function("document.querySelector('.stMain').scrollTop > 0")
    assert read_diagram_view(page) == initial_view
    for width, height in ((1920, 1080), (1366, 900)):
        page.set_viewport_size({"width": width, "height": height})
        assert_diagram_fits_canvas(page)


def test_replay_supports_seeking_stepping_playback_and_zoom(page, app, demo_replay, demo):
    node = select_default_node(demo_replay, "rgcn")
    (change_step,) = demo_replay.find_prediction_changes("rgcn", node)
    open_url_and_wait_for_summary(page, f"{app}/case_study")
    expect(page.locator(".events span")).to_contain_text(f"at step {change_step}")

    def assert_displayed_step(step):
        expect(page.locator(".caption")).to_contain_text(f"Step {step} of 10")
        model = demo_replay.models["rgcn"]
        graph = demo_replay.run.after(step)
        prediction_panel = page.locator(".prediction").last
        expected_prediction = format_prediction(
            demo, model.predict(graph)[node[1]], demo.labels[node[1]]
        )
        expect(prediction_panel.locator(".prediction-text")).to_have_text(expected_prediction)
        expect(prediction_panel.locator(".score")).to_have_text(
            f"{100 * model.score(graph).micro_f1:.1f}"
        )
        return {diagram_node["shape"] for diagram_node in get_diagram_items(page, "nodes")}

    slider = page.get_by_role("slider", name="Step")
    box = slider.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 6, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"], box["y"] + box["height"] / 2, steps=5)
    assert "star" not in assert_displayed_step(0)
    page.mouse.up()
    for _ in range(change_step):
        click_button(page, "Step forward")
    assert "star" in assert_displayed_step(change_step)
    wait_until_idle(page)
    assert read_url_selection(page) == {"step": change_step}
    click_button(page, "Play")
    assert_displayed_step(10)
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    wait_until_idle(page)
    assert_diagram_supports_pan_zoom_and_resize(page)


def test_case_study_compares_fgsm_with_ea_fgsm(page, app, demo):
    center_key = format_node_key(
        select_comparison_node(
            Replay.from_run(
                heta.attack(demo, "ea-fgsm"), "rgcn"
            ).replay_unguided_and_guided_attacks()
        )
    )
    open_url_and_wait_for_summary(
        page, f'{app}/case_study?victims=rgcn&latest=flip&select={{"node":"{center_key}"}}'
    )
    page.get_by_role("radio", name="With and without attention").click()
    expect(locate_summary(page).last).to_contain_text("EA-FGSM edits", timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    for title in ("Clean", "FGSM", "EA-FGSM"):
        expect(page.get_by_role("columnheader", name=title, exact=True)).to_be_visible()
    flips = []
    for panel_index in (1, 2):
        edges = get_diagram_items(page, "edges", panel_index)
        flips.append(
            {
                (edge["from"], edge["to"])
                for edge in edges
                if edge["color"]["color"] != palette.NEUTRAL
            }
        )
        assert any(edge["name"].startswith("−") for edge in edges)
    assert set() != flips[0] != flips[1] != set()
    first_positions, second_positions = (
        {node["id"]: (node["x"], node["y"]) for node in get_diagram_items(page, "nodes", index)}
        for index in (1, 2)
    )
    # A panel omits a node that only the other attack joins to the center.
    shared_keys = first_positions.keys() & second_positions.keys()
    assert len(shared_keys) > 2
    assert all(first_positions[key] == second_positions[key] for key in shared_keys)
    select_dropdown_option(page, "Run", "The Explorer's injection")
    expect(locate_summary(page).first).to_contain_text(
        "injected neighbour", timeout=LONG_TIMEOUT_MS
    )


def test_manual_edits_update_predictions_and_can_be_undone(page, app, demo_replay):
    open_url_and_wait_for_summary(page, make_tab_url(app, "case_study", "what-if"))
    predictions = page.locator(".prediction-text")
    expect(predictions).to_have_count(4)
    attacked_texts = predictions.all_inner_texts()
    nodes = get_diagram_items(page, "nodes")
    injected_node = next(node["id"] for node in nodes if node["shape"] == "star")
    click_node_or_edge(page, nodes[0]["id"], injected_node)
    wait_until_idle(page)
    click_button(page, "Apply")
    expect(locate_summary(page)).to_contain_text("After your 1 edit")
    # Otherwise the second click of a double click would remove another edge.
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    removal = heta.view("what-if", demo_replay.run, edits=read_url_selection(page)["edits"])
    texts_after_removal = list(removal.data("Predictions")["After"])
    assert texts_after_removal != attacked_texts
    expect(predictions).to_have_text(texts_after_removal)
    assert [edge["name"] for edge in get_diagram_items(page, "edges") if "✎" in edge["name"]] == [
        "✂ ✎"
    ]

    lab_name = demo_replay.graph.get_node_name("lab", 7)
    for num_edits, action in enumerate(("Add an edge", "Inject a node"), 2):
        select_dropdown_option(page, "Edit", action)
        wait_until_idle(page)
        # The first click also commits the query.
        page.get_by_role("textbox", name="Find the other node").fill(lab_name)
        page.get_by_role("button", name="Apply").dblclick()
        expect(locate_summary(page)).to_contain_text(f"After your {num_edits} edits")
        wait_until_idle(page)
    click_button(page, "Apply")
    expect(page.get_by_text("No edit was applied").last).to_be_visible()
    edits = read_url_selection(page)["edits"]
    assert [edit[0] for edit in edits] == ["remove", "add", "inject"]
    assert [edit[3] for edit in edits[1:]] == ["lab:7", "lab:7"]
    expected = heta.view("what-if", demo_replay.run, edits=edits).data("Predictions")
    assert predictions.all_inner_texts() == list(expected["After"])

    select_dropdown_option(page, "Victim", "HAN")
    wait_until_idle(page)
    assert get_diagram_items(page, "nodes")[0]["id"] == nodes[0]["id"]

    for num_remaining in (2, 1):
        click_button(page, "Undo")
        expect(locate_summary(page)).to_contain_text(f"After your {num_remaining} edit")
    expect(predictions).to_have_text(texts_after_removal)
    click_button(page, "Undo")
    expect(predictions).to_have_text(attacked_texts)


def read_share_link(page):
    page.get_by_role("button", name="Share").click()
    link = urlparse(page.get_by_test_id("stPopoverBody").locator("code").inner_text())
    return f"{link.path}?{link.query}"


def test_share_link_restores_page_state_on_new_server(page, app):
    open_url_and_wait_for_summary(
        page, f'{app}/case_study?victims=gtn,rgcn&latest=flip&flip={{"method":"dice","rate":0.2}}'
    )
    select_dropdown_option(page, "Victim", "GTN")
    wait_until_idle(page)
    click_node_or_edge(page, get_diagram_items(page, "nodes")[-1]["id"])
    for name in ("Difference", "Predictions"):
        wait_until_idle(page)
        page.get_by_role("radio", name=name).click()
    wait_until_idle(page)
    click_button(page, "Step back")
    wait_until_idle(page)
    page.get_by_text("Present", exact=True).click()
    wait_until_idle(page)
    assert_diagram_fits_canvas(page)

    def capture_page_state():
        cells = page.get_by_role("cell").all_inner_texts()
        diagram_nodes = [
            (node["id"], node["normalizedPosition"], node["tag"])
            for node in get_diagram_items(page, "nodes")
        ]
        return (
            locate_summary(page).inner_text(),
            page.locator(".caption").inner_text(),
            diagram_nodes,
            cells,
        )

    expected_state = capture_page_state()
    link = read_share_link(page)
    assert expected_state[1].startswith("Step 9 of 10") and expected_state[3]
    with serve_app() as (url, _):
        open_url_and_wait_for_summary(page, url + link)
        # On a new server, the table can render after the summary.
        expect(page.get_by_role("cell")).to_have_text(expected_state[3], timeout=LONG_TIMEOUT_MS)
        assert capture_page_state() == expected_state
        expect(page.get_by_test_id("stSidebar")).to_be_hidden()
        expect(page.get_by_role("button", name="Export")).to_have_count(0)
        assert page.evaluate("getComputedStyle(document.documentElement).fontSize") == "19.124px"
        page.get_by_role("radio", name="Attacked").click()
        wait_until_idle(page)
        expect(page.get_by_test_id("stSidebar")).to_be_hidden()


def test_share_link_restores_study_and_widget_values(page, app):
    page.goto(f"{app}/experiments?victims=rgcn")
    select_tab(page, "Studies")
    page.get_by_role("textbox", name="Values").fill("2, 3")
    press_slider_key(page, "Seeds", "Home")
    click_button(page, "Run")
    expect(locate_summary(page).filter(has_text="= 3").first).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    expected_summary = locate_summary(page).inner_text()
    open_url_and_wait_for_summary(page, app + read_share_link(page))
    expect(locate_summary(page)).to_have_text(expected_summary)
    expect(page.get_by_role("textbox", name="Values")).to_have_value("2, 3")
    expect(page.get_by_text("The controls have changed")).to_have_count(0)


@pytest.mark.parametrize(
    "address",
    [
        'case_study?select={"node":"lab:9999","edge":["x","y","z"],"step":99,"victim":"gtn"}',
        'case_study?latest=abc&view={"details":"nothing","tab":"nothing"}',
        'relations?view={"metric":7,"demo.off":["nothing"]}',
        'edge_attention?victims=rgcn,gtn&view={"first":"han","relation":[]}',
        'inject?victims=rgcn&view={"demo.features":"x","demo.beta":"x","demo.temperature":"x"}',
        'compare?victims=rgcn&view={"injections.seeds":0,"injections.methods":["fga"],"view":"x"}',
        'lessons?view={"lesson":"x","demo.relations.step":99}',
    ],
)
def test_link_with_invalid_widget_values_opens_without_error(page, app, address):
    page.goto(f"{app}/{address}")
    if address.startswith("compare"):
        click_button(page, "Run")
    if address.startswith("inject"):
        explorer.wait_for_scores(page)
    else:
        expect(locate_summary(page).first).to_be_visible(timeout=LONG_TIMEOUT_MS)
        wait_until_idle(page)
    expect(page.get_by_text("Something went wrong")).to_have_count(0)


def test_markup_in_names_is_escaped_on_every_page(page, demo, home):
    load_or_compute(
        "graphs", ["demo", NAMES_VERSION], lambda: encode_graph(add_markup_to_names(demo))
    )
    requested_urls = []
    page.on(
        "request",
        lambda request: "trap" in request.url.split("?")[0] and requested_urls.append(request.url),
    )
    main = page.get_by_test_id("stMain")

    def assert_markup_escaped(location):
        expect(main).to_contain_text(MARKUP)
        assert main.get_by_text("went wrong").count() == 0, location
        assert main.locator('.katex, strong:text-is("c"), img[src*="trap"]').count() == 0, location

    def assert_explorer_markup_escaped(location):
        explorer.wait_for_views(page)
        expect(page.locator("#relation-table")).to_contain_text(f"{MARKUP} paper-lab")
        expect(page.locator("#caption")).to_contain_text(MARKUP)
        canvas = page.locator("#overview canvas")
        position = canvas.evaluate("""({overview}) => {
            const {x, y} = overview.cells.find(cell => "status" in cell)
            return {x: x + 2, y: y + 2}
        }""")
        canvas.hover(position=position)
        # The tooltip starts with the node's truncated name.
        assert page.locator("#tooltip").text_content().startswith(MARKUP[:40])
        expect(page.locator("#tooltip")).to_contain_text(f"True class: {MARKUP}")
        assert_markup_escaped(location)
        canvas.click(position=position)
        expect(page.locator("#overview-title")).to_contain_text(MARKUP[:20])
        expect(page.locator("#subgraph .legend")).to_contain_text(MARKUP[:20])
        assert_markup_escaped((location, "subgraph"))
        click_button(page, "Close")

    with serve_app() as (url, _):
        open_url_and_wait_for_summary(page, f"{url}/data?victims=gtn,rgcn")
        # The omitted pages and tabs initially display no name from the graph.
        for title, tab in (
            ("Data", "Graph"),
            ("Relations", None),
            ("Edge attention", None),
            ("Figures", None),
            ("Experiments", "Transfer"),
            ("Lessons", None),
            *(("Case study", tab) for tab in ("Cases", "What if", "Embeddings", "Subgraph")),
        ):
            navigate_to_page(page, title, tab)
            wait_until_idle(page)
            assert_markup_escaped((title, tab))
        for detail in ("Predictions", "Edit attribution", "Features"):
            page.get_by_role("radio", name=detail).click()
            wait_until_idle(page)
            assert_markup_escaped(detail)
        page.locator(".canvas").hover()
        expect(page.locator(".vis-tooltip")).to_contain_text(MARKUP)
        navigate_to_page(page, "Explorer")
        assert_explorer_markup_escaped("injection")
        expect(page.locator("#mu-sliders")).to_contain_text(f"{MARKUP} paper-tag")
        explorer.select_option(page, "Attack", "DICE")
        assert_explorer_markup_escaped("edge flips")
        actions.open_details(page)
        expect(locate_chart(page, "flips-0")).to_be_visible(timeout=LONG_TIMEOUT_MS)
        explorer.open_settings_panel(page)
        select_dropdown_option(page, "Relations", f"{MARKUP} paper-lab")
        expect(page.locator("#history")).to_contain_text(f"{MARKUP} paper-lab")
        assert_markup_escaped("details, settings and history")
    assert requested_urls == []
