"""The Streamlit component that draws the Explorer, and the polling that keeps it current."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import streamlit as st

from heta_core.plotting import web
from heta_ui.explorer.state import Action

COMPONENT_KEY = "explorer"
SCRIPT_NAMES = ("dom.js", "controls.js", "overview.js", "charts.js", "explorer.js")


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


_COMPONENT = st.components.v2.component(
    "explorer",
    html=_read_asset("explorer.html"),
    css=web.read_asset("player.css") + _read_asset("explorer.css"),
    js="\n".join(map(_read_asset, SCRIPT_NAMES)),
)
# Streamlit sends a component's script again with every change of its data. The subgraph player is
# large, so it is a separate component without data.
_PLAYER_LIBRARY = st.components.v2.component(
    "player_library",
    js=f"""{web.build_player_script()}
export default function () {{
  window.HetaPlayer = Player
  dispatchEvent(new Event("heta-player-loaded"))
}}
""",
)
PAGE_CSS = f"<style>{_read_asset('page.css')}</style>"


def read_pending_actions() -> list[Action]:
    """Return the actions that the browser has sent and not yet seen acknowledged."""
    return st.session_state.get(COMPONENT_KEY, {}).get("actions") or []


def render_explorer_component(data: dict[str, Any]) -> None:
    """Render the controls, the scores, the three views and the history.

    Args:
        data: The JSON values that `explorer.js` draws.
    """
    _COMPONENT(key=COMPONENT_KEY, data=data, on_actions_change=lambda: None)
    with st.container(key="player-library"):
        if data.get("selectedNode"):
            _PLAYER_LIBRARY()


def poll_for_changes(get_version: Callable[[], object], version: object, seconds: float) -> None:
    """Rerun the page as soon as a poll finds that its jobs have advanced.

    Args:
        get_version: Marks the jobs as watched, and summarizes their state.
        version: The summary of the state that the page shows.
        seconds: The time between two polls.
    """

    @st.fragment(run_every=seconds)
    def compare_versions() -> None:
        if get_version() != version:
            st.rerun()

    compare_versions()
