"""The Streamlit component that displays graph diagrams and their animations."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import streamlit as st

from heta_core.plotting import web
from heta_core.plotting.figure_specs import Animation, Diagram, LegendEntry

# The Player instance persists across reruns, and retains its step while the animation is unchanged.
_MOUNT_SCRIPT = """
export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".player")
  const events = data.events.map((name) => [`on${name}`, (value) => setTriggerValue(name, value)])
  root.player ??= new Player(root)
  Object.assign(root.player.handlers, Object.fromEntries(events))
  const json = JSON.stringify([data.animation, data.options.edge, data.options.height])
  if (json !== root.loadedJson) {
    const step = root.player.timer ? root.player.step : data.options.step
    root.player.loadAnimation(data.animation, { ...data.options, step })
  }
  root.loadedJson = json
}
"""
_COMPONENT = st.components.v2.component(
    "graph_view",
    html='<div class="player">\n</div>',
    css=web.read_asset("player.css"),
    js=web.build_player_script() + _MOUNT_SCRIPT,
)


def render_graph_view(
    figure: Animation | Diagram,
    key: str,
    height: int,
    description: str,
    step: int | None = None,
    edge: Sequence[str] | None = None,
    has_shared_key: bool = False,
    **handlers: Callable[[Any], None],
) -> None:
    """Render an interactive graph diagram or animation.

    Args:
        figure: The diagram or animation.
        key: Unique component key.
        height: Height in pixels.
        description: Alternative text for screen readers.
        step: The attack step to display initially, or None for the player's default.
        edge: Key of the edge to highlight, as (relation, node key, node key).
        has_shared_key: Whether the nodes show their symbols, which a shared legend explains.
        **handlers: Callbacks for user events. `on_node` receives a node key, `on_edge` an edge key,
            and `on_step` a step.
    """

    def dispatch_event(event: str, handler: Callable[[Any], None]) -> None:
        if (value := st.session_state[key].get(event)) is not None:
            handler(value)

    events = {name.removeprefix("on_").title(): handler for name, handler in handlers.items()}
    options = {
        "step": step,
        "height": height,
        "description": description,
        "edge": edge,
        "hasSharedKey": has_shared_key,
    }
    data = {"animation": web.encode_player_data(figure), "options": options, "events": list(events)}
    callbacks: dict[str, Any] = {
        f"on_{event}_change": partial(dispatch_event, event, handler)
        for event, handler in events.items()
    }
    _COMPONENT(key=key, data=data, **callbacks)


def render_shared_legend(legend: list[LegendEntry], key: str) -> None:
    """Render a standalone legend for several diagrams.

    Args:
        legend: The legend entries.
        key: Unique component key.
    """
    animation = {"legend": list(map(asdict, legend))}
    _COMPONENT(key=key, data={"animation": animation, "options": {}, "events": []})
