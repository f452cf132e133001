"""Tests that the app generates a widget per attack setting, and restores its value from a URL."""

import json
import runpy
from enum import Enum
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field
from streamlit.testing.v1 import AppTest
from streamlit.testing.v1.element_tree import Widget

import heta_core as heta
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_core.errors import SettingError
from heta_core.models.registry import ModelName
from heta_ui.forms.attack_form import FLIP_FORM, INJECTION_FORM, list_form_keys
from heta_ui.state.attack_slots import SLOT_BY_FAMILY

pytestmark = pytest.mark.usefixtures("registries")


class Norm(Enum):
    L1 = "l1"
    L2 = "l2"


class PluginFlip(RandomFlip):
    method = "plugin-flip"

    noise: float = Field(default=1, gt=0, le=5, title="Noise σ", description="Scales the noise.")
    num_restarts: int | None = None
    is_greedy: bool = True
    hops: Literal[1, 2, 3] = 2
    norm: Norm | None = None
    teacher: ModelName = "gtn"
    thresholds: tuple[float, ...] = (0.1, 0.2)
    costs: dict[str, float] = Field(default_factory=lambda: {"add": 1.0})
    note: str = ""
    # EA-FGSM has a float field of this name.
    keep: Literal["all", "best"] = "best"


def render_form_page(slot):
    import streamlit as st

    from heta_ui.forms.attack_form import FLIP_FORM, INJECTION_FORM, render_attack_inputs
    from heta_ui.state.session import get_current_session
    from tests.graphs import make_toy_graph

    session = get_current_session()
    form, scope = {"run": (INJECTION_FORM, "demo"), "flip": (FLIP_FORM, "demo.flip")}[slot]
    st.session_state["form_result"] = render_attack_inputs(
        form, session.get_submitted_attack(slot), make_toy_graph(), scope
    )
    session.write_url()


def open_form(slot, **query):
    app_test = AppTest.from_function(render_form_page, args=[slot], default_timeout=60)
    app_test.query_params.update({name: json.dumps(value) for name, value in query.items()})
    return app_test.run()


def build_attack(app_test):
    assert not app_test.exception
    attack_class, settings = app_test.session_state["form_result"]
    return attack_class(**settings)


@pytest.mark.parametrize("method", ATTACKS)
def test_form_has_widget_with_default_value_for_every_setting(method):
    attack_class = ATTACKS[method]
    slot = SLOT_BY_FAMILY[attack_class.threat_model_class.family]
    app_test = open_form(slot, view={"demo.injection": method, "demo.flip.method": method})
    assert build_attack(app_test) == attack_class()
    form = FLIP_FORM if slot == "flip" else INJECTION_FORM
    widget_keys = {widget.key for widget in app_test.main if isinstance(widget, Widget)}
    assert widget_keys <= list_form_keys(form, form.make_scope("demo"))
    _, settings = app_test.session_state["form_result"]
    assert attack_class.model_fields.keys() - settings.keys() <= {
        "mu",
        "targets",
        "wanted",
        "confidence",
    }


def test_plugin_fields_have_widgets_whose_values_persist_in_url():
    heta.register_attack(PluginFlip)
    app_test = open_form("flip")
    app_test.selectbox("demo.flip.method").select("plugin-flip").run()
    assert build_attack(app_test) == PluginFlip()

    scope = "demo.flip.plugin-flip"
    noise_input = app_test.number_input(f"{scope}.noise")
    assert noise_input.label == "Noise σ"
    assert noise_input.help == "Scales the noise. Must be > 0 and ≤ 5."
    assert app_test.number_input(f"{scope}.num_restarts").label == "Num restarts"
    assert "demo.flip.samples" not in [widget.key for widget in app_test.number_input]
    noise_input.set_value(2.5)
    app_test.number_input(f"{scope}.num_restarts").set_value(4)
    app_test.checkbox(f"{scope}.is_greedy").uncheck()
    for name, option in {"hops": "3", "norm": "l1", "teacher": "han", "keep": "all"}.items():
        app_test.selectbox(f"{scope}.{name}").select(option)
    for name, text in {"thresholds": "1, 2", "costs": '{"remove": 3}', "note": "[1]"}.items():
        app_test.text_input(f"{scope}.{name}").set_value(text)
    expected = PluginFlip(
        noise=2.5,
        num_restarts=4,
        is_greedy=False,
        hops=3,
        norm=Norm.L1,
        teacher="han",
        keep="all",
        thresholds=(1, 2),
        costs={"remove": 3},
        note="[1]",
    )
    assert build_attack(app_test.run()) == expected

    view = json.loads(app_test.session_state["session"].query_params["view"])
    assert build_attack(open_form("flip", view=view)) == expected
    submitted = {"method": "plugin-flip"} | expected.get_non_default_values()
    assert build_attack(open_form("flip", flip=submitted)) == expected

    app_test.text_input(f"{scope}.thresholds").set_value("1, x").run()
    with pytest.raises(SettingError, match=r"^Thresholds \(thresholds\) should be a valid number"):
        build_attack(app_test)


@pytest.mark.parametrize(
    ("slot", "method", "widget_values", "expected"),
    [
        (
            "run",
            "heta",
            {"rate": 2.5, "degree": 40, "features": "realistic", "temperature": 2, "beta": 3},
            {"rate": 0.025, "degree": 40, "features": "realistic", "temperature": 2, "beta": 3},
        ),
        (
            "run",
            "ensemble-inject",
            {"surrogates": ["han"], "copies": 3, "source_seed": 5},
            {"surrogates": ["han"], "copies": 3, "source_seed": 5},
        ),
        (
            "flip",
            "ea-pgd",
            {"source": "gtn", "relations": ["writes"], "shares": "4", "iterations": 9},
            {"source": "gtn", "relations": ["writes"], "shares": [4], "iterations": 9},
        ),
        (
            "flip",
            "relaxed-flip",
            {"relaxed.surrogates": ["mhnf"], "relaxed.copies": 2, "copies": 7, "targets": "3"},
            {"surrogates": ["mhnf"], "copies": 2, "targets": ["3"]},
        ),
    ],
)
def test_widget_keys_of_version_0_1_links_are_restored(slot, method, widget_values, expected):
    scope, method_key = {"run": ("demo", "injection"), "flip": ("demo.flip", "method")}[slot]
    view = {
        f"{scope}.{name}": value for name, value in (widget_values | {method_key: method}).items()
    }
    assert build_attack(open_form(slot, view=view)) == ATTACKS[method](**expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "heta", "unbounded_scale": 2, "generators": "untrained"},
        {"method": "rohe-attack", "relation": "writes", "rounds": 3, "surrogate_seed": 4},
        {"method": "g2a2c", "queried": "rgcn", "episodes": 7},
    ],
)
def test_form_is_initialized_from_submitted_attack(settings):
    app_test = open_form("run", run=settings)
    submitted_attack = app_test.session_state["session"].get_submitted_attack("run")
    assert submitted_attack.method == settings["method"]
    assert submitted_attack.get_non_default_values()
    assert build_attack(app_test) == submitted_attack


def test_url_retains_method_of_heta_subclass():
    @heta.register_attack
    class PluginHeta(Heta):
        method = "plugin-heta"

    session = open_form("run", run={"method": "plugin-heta"}).session_state["session"]
    assert json.loads(session.query_params["run"]) == {"method": "plugin-heta"}


def test_gradient_plugin_has_widgets_and_can_be_targeted():
    example_path = Path(__file__).parents[2] / "examples" / "gradient_injection.py"
    attack_class = runpy.run_path(str(example_path))["GradientInject"]
    app_test = open_form("run", view={"demo.injection": "gradient-inject"})
    assert build_attack(app_test) == attack_class()
    app_test.number_input("demo.gradient-inject.iterations").set_value(5)
    app_test.text_input("demo.targets").set_value("20, 21").run()
    app_test.selectbox("demo.wanted").select(2).run()
    assert build_attack(app_test) == attack_class(iterations=5, targets=["20", "21"], wanted=2)


def test_defended_model_of_a_plugin_is_a_source_option():
    heta.register_defence("mine", lambda graph, train: train())
    app_test = open_form("flip")
    app_test.selectbox("demo.flip.source").select("rgcn+mine").run()
    assert build_attack(app_test).source == "rgcn+mine"
