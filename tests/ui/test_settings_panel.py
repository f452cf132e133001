"""Tests of the Explorer's panel "All settings", and of the unsubmitted form values of a link."""

import json
from pathlib import Path

import pytest
from pydantic import Field
from streamlit.testing.v1 import AppTest

import heta_core as heta
from heta_core.attacks.injection.heta.loop import load_learned_mu
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.injection.random_inject import RandomInject
from heta_core.attacks.structure.dice import Dice
from heta_core.attacks.structure.random_flip import RandomFlip
from heta_ui.explorer import component, screen
from heta_ui.state.link_migration import migrate_link
from heta_ui.state.navigation import get_page_script
from heta_ui.state.task_polling import RUNNER

ROOT = Path(__file__).parents[2]
SURROGATE_DIGEST = "0123456789abcdef" * 2


class ExplorerPage:
    """The Explorer's script, with its browser component replaced and no background jobs."""

    def __init__(self, monkeypatch):
        self.actions = []
        self.data = {}
        self.app_test = AppTest.from_file(ROOT / get_page_script("explorer"), default_timeout=240)
        monkeypatch.setattr(component, "read_pending_actions", lambda: self.actions)
        monkeypatch.setattr(
            component, "render_explorer_component", lambda data: setattr(self, "data", data)
        )
        monkeypatch.setattr(screen, "RESULT_TIMEOUT_SECONDS", 240)
        monkeypatch.setattr(RUNNER, "_is_connected", lambda subscriber: True)
        for name in ("_add_result", "_add_curves"):
            monkeypatch.setattr(screen.ExplorerScreen, name, lambda *_: None)

    def open_link(self, path, **query):
        query = {name: json.dumps(value) for name, value in query.items()} | {"victims": "rgcn"}
        self.app_test.query_params.update(migrate_link(path, query).query)
        self.run_script()

    def send_action(self, action_type, **arguments):
        number = len(self.actions) + 1
        self.actions.append({"client": "test", "number": number, "type": action_type, **arguments})
        self.run_script()

    def run_script(self):
        self.app_test.run()
        while self.data.get("status", {}).get("type") == "running":
            self.app_test.run()
        assert not self.app_test.exception

    @property
    def session(self):
        return self.app_test.session_state["session"]

    @property
    def is_panel_open(self):
        return "Close" in [button.label for button in self.app_test.button]


@pytest.fixture
def explorer_page(monkeypatch, demo):
    return ExplorerPage(monkeypatch)


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize("is_panel_open", [False, True])
@pytest.mark.parametrize(("base", "scope"), [(RandomInject, "demo"), (RandomFlip, "demo.flip")])
def test_plugin_attack_with_required_setting_opens_the_panel(
    explorer_page, base, scope, is_panel_open
):
    @heta.register_attack
    class NoisyAttack(base):
        method = "noisy"
        noise: float = Field(gt=0, title="Noise")

    explorer_page.open_link("inject")
    if is_panel_open:
        explorer_page.send_action("form")
    explorer_page.send_action("method", name="noisy")
    assert "(noise) must be given" in explorer_page.data["error"]
    assert explorer_page.session.run == Heta()
    explorer_page.app_test.number_input(f"{scope}.noisy.noise").set_value(2)
    explorer_page.run_script()
    assert explorer_page.session.run == NoisyAttack(noise=2)
    assert (explorer_page.data["error"], explorer_page.data["controls"]["method"]) == ("", "noisy")
    assert "status" not in explorer_page.data and not explorer_page.app_test.error


@pytest.mark.parametrize(
    ("path", "view", "expected"),
    [
        ("inject", {"demo.rate": 0.7, "demo.beta": 3}, Heta(rate=0.007, beta=3)),
        (
            "inject",
            {"demo.injection": "random-inject", "demo.beta": 3, "demo.mu": [1, 0, 0]},
            RandomInject(),
        ),
        (
            "flip_edges",
            {"demo.flip.method": "dice", "demo.flip.rate": 7, "demo.flip.samples": 3, "demo.x": 1},
            Dice(rate=0.07),
        ),
    ],
)
def test_form_values_of_a_link_are_applied_and_leave_the_url(explorer_page, path, view, expected):
    explorer_page.open_link(path, view=view)
    assert explorer_page.is_panel_open
    assert explorer_page.session.run == expected
    assert "view" not in explorer_page.session.query_params
    # The panel must follow a slider, and not submit its own previous value again.
    explorer_page.send_action("slider", name="rate", value=0.02)
    assert explorer_page.session.run == expected.replace_settings(rate=0.02)


def test_mu_sliders_of_a_released_link_override_the_learned_weights(explorer_page, demo):
    explorer_page.open_link("inject", view={f"{SURROGATE_DIGEST}.mu.paper-tag": 1})
    learned_mu = [round(weight, 3) for weight in load_learned_mu(Heta(), demo, "cpu")]
    expected = dict(zip(demo.schema.relation_names, learned_mu, strict=True)) | {"paper-tag": 1}
    assert explorer_page.session.run == Heta(mu=expected)
    assert explorer_page.data["controls"]["heta"]["schedule"][0][0] == "paper-tag"


@pytest.mark.parametrize(
    ("view", "expected_mu"),
    [
        (
            {f"{SURROGATE_DIGEST}.mu.paper-tag": 0.25},
            {"paper-lab": 1, "paper-journal": 0.5, "paper-tag": 0.25},
        ),
        ({"demo.mu": [0, 0, 1]}, (0, 0, 1)),
        *(
            ({"demo.mu": invalid_mu}, (4, 2, 0))
            for invalid_mu in ([1], ["a", 0, 0], [2, 0, 0], [0, 0, 0], {"absent": 1}, "x")
        ),
        ({"demo.flip.method": "dice", "demo.absent": 1}, (4, 2, 0)),
    ],
)
def test_linked_mu_replaces_submitted_mu_only_if_valid(explorer_page, view, expected_mu):
    explorer_page.open_link("inject", run={"mu": [4, 2, 0]}, view=view)
    assert explorer_page.session.run == Heta(mu=expected_mu)
    assert not explorer_page.is_panel_open
    assert "view" not in explorer_page.session.query_params


def test_opening_the_panel_retains_the_state_of_other_pages(explorer_page):
    explorer_page.app_test.session_state["demo.relations.step"] = 2
    explorer_page.open_link("inject")
    explorer_page.send_action("form")
    assert explorer_page.is_panel_open
    assert explorer_page.app_test.session_state["demo.relations.step"] == 2
