import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import heta_core as heta
from tests.browser import explorer_actions as actions
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    click_button,
    download_file,
    get_diagram_items,
    locate_chart,
    locate_summary,
    select_dropdown_option,
    wait_until_idle,
)


def open_page(page, app, name, widget_values, **query):
    page.goto(
        f"{app}/{name}?{urlencode({'victims': 'rgcn', 'view': json.dumps(widget_values)} | query)}"
    )
    wait_until_idle(page)


def click_run_and_wait_for_results(page):
    click_button(page, "Run")
    expect(locate_summary(page)).to_be_visible(timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)


def test_targeted_attack_button_misclassifies_selected_node(page, app, demo):
    probabilities = heta.train(demo, "rgcn").predict(demo)
    node = next(
        index for index in demo.split.test if probabilities[index, demo.labels[index]] > 0.9
    )
    target_class = demo.class_names[demo.labels[node] - 1]
    open_page(page, app, "case_study", {}, select=json.dumps({"node": f"paper:{node}"}))
    select_dropdown_option(page, "Target class", target_class)
    wait_until_idle(page)
    click_button(page, "Misclassify this node")
    expect(page.get_by_text("the attack succeeds against RGCN (white-box)")).to_be_visible(
        timeout=LONG_TIMEOUT_MS
    )
    wait_until_idle(page)
    expect(locate_summary(page)).to_contain_text(target_class)
    assert not any(
        diagram_node["shape"] == "star" for diagram_node in get_diagram_items(page, "nodes")
    )
    page.reload()
    expect(page.get_by_text("the attack succeeds against RGCN (white-box)")).to_be_visible(
        timeout=LONG_TIMEOUT_MS
    )


def test_explorer_runs_ensemble_attack_and_detectors(page, app, demo):
    view = json.dumps({"demo.injection": "ensemble-inject", "demo.copies": 1})
    page.goto(f"{app}/inject?{urlencode({'victims': 'rgcn', 'view': view})}")
    actions.confirm_and_wait_for_scores(page)
    expect(page.get_by_role("combobox", name="Surrogates")).to_be_visible()
    expect(page.locator("#caption")).to_contain_text("Ensemble injection on demo")
    click_button(page, "Close")
    actions.open_details(page)
    expect(page.get_by_text("The edits are found best by")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    table = heta.evaluate(heta.attack(demo, "ensemble-inject", copies=1), "rgcn")
    chart = locate_chart(page, "scores-0")
    expect(chart.locator(".barlayer .trace")).to_have_count(3, timeout=LONG_TIMEOUT_MS)
    displayed_scores = chart.evaluate("plot => plot.data[2].y")
    assert displayed_scores == pytest.approx(list(100 * table["attacked_micro_f1"]))


def test_f1_drop_is_plotted_against_detector_auc(page, app, demo):
    open_page(page, app, "robustness", {"tab": "stealth", "stealth.methods": ["heta", "dice"]})
    click_run_and_wait_for_results(page)
    traces = locate_chart(page, "stealth-0").evaluate("plot => plot.data")
    summary = heta.study(demo, "stealth", methods="heta,dice", victims="rgcn").summary
    assert [trace["x"][0] for trace in traces] == pytest.approx(list(summary["auc"]))
    assert [trace["y"][0] for trace in traces] == pytest.approx(list(100 * summary["drop"]))
    axis_range = locate_chart(page, "stealth-0").evaluate("plot => plot.layout.xaxis.range")
    assert axis_range == pytest.approx([0, 1], abs=0.05)


def test_defence_is_evaluated_under_transferred_and_adaptive_attacks(page, app):
    open_page(
        page,
        app,
        "robustness",
        {"tab": "defences", "defences.methods": ["heta"], "defences.defences": ["purify"]},
    )
    click_run_and_wait_for_results(page)
    expect(locate_summary(page)).to_contain_text("Purification recovers the most")
    clean, transferred, adaptive = locate_chart(page, "defences-0").evaluate(
        "p => p.data.map(s => s.y[1])"
    )
    assert adaptive < transferred <= clean + 1


def test_certificate_tab_charts_clean_against_certified_score(page, app, demo):
    open_page(page, app, "robustness", {"tab": "certificate"})
    click_run_and_wait_for_results(page)
    score = heta.certify(heta.train(demo, "rgcn+gate"), demo).certified_scores.micro_f1
    expect(locate_summary(page)).to_contain_text(f"certifies {100 * score:.1f}")
    certified_scores = locate_chart(page, "certificate-0").evaluate("plot => plot.data[0].x")
    assert pytest.approx(100 * score) in certified_scores


def test_audit_downloads_match_page_and_html_opens_offline(page, app, tmp_path):
    widget_values = {
        "methods": ["heta", "fgsm"],
        "injection_rates": [1],
        "flip_rates": [1],
        "seeds": 1,
    }
    widget_values = {f"audit.{name}": value for name, value in widget_values.items()}
    open_page(page, app, "robustness", {"tab": "audit"} | widget_values)
    click_run_and_wait_for_results(page)
    summary = locate_summary(page).inner_text()
    audit_json = json.loads(download_file(page, "JSON"))
    assert f"to {100 * audit_json['worst_micro_f1']['rgcn']:.1f} in micro-F1" in summary
    (tmp_path / "audit.html").write_bytes(download_file(page, "HTML"))
    page.goto((tmp_path / "audit.html").as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text(summary)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    expect(page.get_by_role("heading", name="Most fragile nodes")).to_be_visible()
