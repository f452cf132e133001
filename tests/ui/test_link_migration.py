"""Tests that the share links of version 0.1.0 open the equivalent page, tab and settings."""

import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from heta_core.studies.registry import STUDIES
from heta_ui.experiments.studies import STUDIES_SHOWN_ELSEWHERE
from heta_ui.state.link_migration import (
    PAGE_MIGRATIONS,
    REDIRECTED_PATHS,
    migrate_link,
    migrate_node_label_keys,
)
from heta_ui.state.navigation import PAGE_TITLES, TAB_KEY, get_page_script
from heta_ui.state.widget_keys import make_caption_key, make_text_override_key

ROOT = Path(__file__).parents[2]
# The page and tab for each URL path of version 0.1.0.
RELEASED_PATHS = {
    "home": ("explorer", None),
    "inject": ("explorer", None),
    "flip_edges": ("explorer", None),
    "find_cases": ("case_study", "cases"),
    "case_study": ("case_study", None),
    "what_if": ("case_study", "what-if"),
    "embeddings": ("case_study", "embeddings"),
    "your_data": ("data", "import"),
    "graph": ("data", None),
    "relations": ("relations", None),
    "edge_attention": ("edge_attention", None),
    "compare": ("experiments", None),
    "transfer": ("experiments", "transfer"),
    "papers": ("experiments", "papers"),
    "stealth": ("robustness", None),
    "defences": ("robustness", "defences"),
    "audit": ("robustness", "audit"),
    "lessons": ("lessons", None),
    "compose": ("figures", None),
}


def migrate_widget_values(path, values):
    return json.loads(migrate_link(path, {"view": json.dumps(values)}).query["view"])


@pytest.mark.parametrize("path", RELEASED_PATHS)
def test_released_path_maps_to_page_and_tab_and_keeps_settings(path):
    page, tab = RELEASED_PATHS[path]
    query = {"graph": "acm", "run": '{"rate":0.02}', "select": '{"node":"paper:3"}'}
    link = migrate_link(path, query | {"view": '{"metric":"macro_f1"}'})
    assert link.page == page and page in PAGE_TITLES
    assert (path in REDIRECTED_PATHS) == (path not in PAGE_TITLES)
    assert query.items() <= link.query.items()
    expected_values = {"metric": "macro_f1"} | ({"tab": tab} if tab else {})
    if path == "compose":
        expected_values |= {"figure.font": "sans", "figure.latex": False}
    assert json.loads(link.query["view"]) == expected_values
    assert migrate_link(*link) == link


@pytest.mark.parametrize(("path", "slot"), [("inject", "run"), ("flip_edges", "flip")])
@pytest.mark.parametrize("query", [{}, {"latest": "aim"}, {"latest": "flip"}, {"latest": "run"}])
def test_attack_page_link_selects_attack_of_that_page(path, slot, query):
    assert migrate_link(path, query).query == {"latest": slot}


@pytest.mark.parametrize(
    ("path", "released_values", "expected_values"),
    [
        ("compare", {"view": "Edge attacks"}, {"tab": "flips"}),
        ("compare", {"view": "Grids", "grid": "a-1"}, {"tab": "sweeps", "grid": "a-1"}),
        ("compare", {"view": "Saved runs"}, {"tab": "runs"}),
        (
            "compare",
            {"view": "Sweeps", "sweep": "HeTa: falls by degree", "sweep-flip-rate": {"rate": 0.1}},
            {"tab": "studies", "sweep": "flip-rate", "sweep-flip-rate": {"rate": 0.1}},
        ),
        ("case_study", {"details": "Verdicts"}, {"details": "predictions"}),
        ("case_study", {"details": "Which edits did it"}, {"details": "attribution"}),
        ("case_study", {"details": ["Verdicts"]}, {"details": ["Verdicts"]}),
    ],
)
def test_released_widget_values_are_renamed(path, released_values, expected_values):
    assert migrate_widget_values(path, released_values) == expected_values


def test_released_mu_slider_keys_are_merged_for_the_last_surrogate():
    first, second = "a" * 32, "b" * 32
    values = {f"{first}.mu.cites": 0.1, f"{second}.mu.a.b": 0.2, f"{second}.mu.writes": 1}
    link = migrate_link("inject", {"graph": "acm", "view": json.dumps(values | {"acm.beta": 3})})
    assert json.loads(link.query["view"]) == {"acm.beta": 3, "acm.mu": {"a.b": 0.2, "writes": 1}}


@pytest.mark.parametrize(
    "caption", ["Our attack.", "One injected lab changes the class of a paper"]
)
def test_released_caption_is_moved_and_title_and_labels_keep_their_keys(caption):
    retained_values = {
        make_text_override_key("figure", "Title", "Case study"): "A title.",
        make_text_override_key("figure", "Clean", "Clean"): "Before the attack",
        "figure.size": "slide",
    }
    values = retained_values | {"figure.0a1b2c": caption}
    caption_key = make_caption_key("figure", "demo", "panels", "Case study")
    assert migrate_widget_values("compose", values) == retained_values | {
        caption_key: [caption],
        "figure.font": "sans",
        "figure.latex": False,
    }
    assert migrate_widget_values("figures", values) == values


def test_released_label_of_misclassified_node_is_moved_to_its_name():
    values = {make_text_override_key("figure", "✗ Avatar", "✗ Avatar"): "✗ My film"}
    migrate_node_label_keys(values, "figure", ["Titanic", "Avatar"])
    assert values == {make_text_override_key("figure", "Avatar", "Avatar"): "My film"}


def test_released_study_labels_map_to_listed_studies():
    study_names = set(PAGE_MIGRATIONS["compare"].renamed_values["sweep"].values())
    assert len(study_names) == 10
    assert study_names <= set(STUDIES) - set(STUDIES_SHOWN_ELSEWHERE)


@pytest.mark.parametrize("view", ["{", "[1]", "3"])
def test_malformed_view_is_left_for_session_parser(view):
    assert migrate_link("papers", {"view": view}).query == {"view": view}


@pytest.mark.parametrize(
    ("page", "tab"),
    [
        *((page, tab) for page, tab in RELEASED_PATHS.values() if tab and page != "case_study"),
        *(
            ("experiments", tab)
            for tab in PAGE_MIGRATIONS["compare"].renamed_values[TAB_KEY].values()
        ),
    ],
)
def test_migrated_tab_exists_and_starts_no_study(page, tab, demo):
    app_test = AppTest.from_file(ROOT / get_page_script(page), default_timeout=60)
    app_test.query_params["view"] = json.dumps({TAB_KEY: tab})
    app_test.run()
    assert not app_test.exception
    assert app_test.session_state[TAB_KEY] == tab
    assert app_test.session_state["session"].studies == {}
