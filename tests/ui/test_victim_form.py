"""Tests of the sidebar's form that adds a configured model to the victims."""

from streamlit.testing.v1 import AppTest

from heta_ui.forms.victim_form import FORM_SCOPE, VICTIMS_KEY

SCRIPT = """
import streamlit as st
from heta_ui.components.sidebar import render_model_settings
from heta_ui.state.session import get_current_session

st.session_state["configure-victim"] = True
render_model_settings()
st.text(repr(get_current_session().sidebar.victims))
"""


def test_form_reports_an_invalid_setting_and_adds_a_valid_victim():
    app = AppTest.from_string(SCRIPT, default_timeout=120).run()
    assert "Heads" not in [widget.label for widget in app.number_input]
    app.selectbox(key=f"{FORM_SCOPE}.model").select("hgt+purify").run()
    app.number_input(key=f"{FORM_SCOPE}.num_heads").set_value(3).run()
    assert "multiple of" in app.error[0].value
    assert not app.button
    app.number_input(key=f"{FORM_SCOPE}.hidden_channels").set_value(12)
    app.selectbox(key=f"{FORM_SCOPE}.protocol").select("inductive").run()
    app.button[0].click().run()
    name = "hgt:hidden_channels=12:num_heads=3:protocol=inductive+purify"
    assert app.text[0].value == repr((name,))
    assert "HGT (width 12, heads 3, inductive) + purify" in app.multiselect(VICTIMS_KEY).options
