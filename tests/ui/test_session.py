"""Tests that a session is restored from its URL, and reports a deleted graph."""

import json

import pytest
from streamlit.testing.v1 import AppTest

import heta_core as heta
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_ui.state.session import OTHER_GRAPHS_PARAM


def render_settings_page():
    import streamlit as st

    from heta_ui.components.sidebar import render_sidebar
    from heta_ui.forms.controls import render_slider
    from heta_ui.state.session import get_current_session

    session = get_current_session()
    if "history entry" in st.session_state:
        session.restore_history_entry("data", st.session_state.pop("history entry"))
    session.enter_page("data")
    session.replace_deleted_graph()
    render_sidebar()
    render_slider("Seeds", 1, 10, "seeds", 3)
    session.write_url()


def open_page(**query):
    app_test = AppTest.from_function(render_settings_page, default_timeout=60)
    app_test.query_params.update(query)
    app_test.run()
    assert not app_test.exception
    return app_test, app_test.session_state["session"]


def test_reload_keeps_attacks_of_other_graphs_and_share_link_omits_them():
    app_test, session = open_page(graph="acm")
    session.submitted_attacks |= {("acm", "run"): Heta(beta=3), ("imdb", "flip"): EaFgsm(rate=0.1)}
    app_test.selectbox("bench.graph").select("demo").run()
    assert session.query_params == {}
    _, reloaded = open_page(**app_test.query_params)
    assert reloaded.submitted_attacks == session.submitted_attacks


@pytest.mark.parametrize(
    "text", ["{", "[1]", '{"acm":3}', '{"absent":{"run":{}}}', '{"acm":{"run":{"beta":0},"x":{}}}']
)
def test_invalid_attacks_of_other_graphs_are_skipped(text):
    _, session = open_page(graph="imdb", **{OTHER_GRAPHS_PARAM: text})
    assert (session.sidebar.graph, session.link_error) == ("imdb", None)
    assert {graph for graph, _ in session.submitted_attacks} == {"demo"}


def test_history_entry_restores_attack_selection_and_widgets():
    query = {"run": '{"beta":3.0}', "victims": "rgcn", "select": '{"node":"paper:3"}'}
    app_test, session = open_page(**query)
    app_test.slider("seeds").set_value(5).run()
    session.submitted_attacks["demo", "run"] = Heta(beta=2)
    session.update_selection(node="paper:4")
    app_test.multiselect("bench.victims").select("hgt")
    app_test.selectbox("bench.graph").select("acm").run()
    session.submitted_attacks["acm", "flip"] = EaFgsm(rate=0.1)
    session.latest = "flip"

    app_test.session_state["history entry"] = query
    app_test.run()
    assert session.query_params == query and session.restore_count == 1
    assert app_test.slider("seeds").value == 3
    assert app_test.selectbox("bench.graph").value == "demo"
    assert app_test.multiselect("bench.victims").value == ["rgcn"]
    assert session.submitted_attacks["acm", "flip"] == EaFgsm(rate=0.1)

    app_test.session_state["history entry"] = {"view": json.dumps({"seeds": 5})}
    app_test.run()
    assert app_test.slider("seeds").value == 5
    assert session.run == Heta()


def test_graph_deleted_in_another_tab_is_reported(home, toy):
    key = heta.add_graph(toy, "mine")
    app_test, session = open_page(graph=key)
    heta.delete_graph(key)
    app_test.run().run()
    assert not app_test.exception
    assert app_test.selectbox("bench.graph").value == "demo"
    assert "has been deleted" in session.link_error
