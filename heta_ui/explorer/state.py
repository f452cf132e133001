"""The Explorer's state in one browser tab, and the actions by which the browser changes it."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.registry import ATTACKS, get_threat_settings
from heta_core.attacks.run_time import estimate_attack_seconds
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.data.user_graphs import list_available_graphs
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.spec import get_registry_entry
from heta_ui.explorer.history import HistoryEntry, RunHistory
from heta_ui.explorer.sliders import apply_slider_value, is_feasible, list_rates
from heta_ui.forms.attack_form import discard_widget_values
from heta_ui.state.attack_slots import ATTACK_SLOTS, FLIP_SLOT, INJECTION_SLOT, SLOT_BY_FAMILY
from heta_ui.state.navigation import request_page
from heta_ui.state.session import SIDEBAR_SCOPE, Session
from heta_ui.state.sidebar_settings import SidebarSettings

Action = Mapping[str, Any]
"""A message from the browser: its `client` and sequence `number`, its `type`, and arguments."""


@dataclass
class ExplorerState:
    """What the Explorer remembers between script runs, besides the `Session`.

    Attributes:
        history: The displayed runs.
        learned_mu: HeTa's learned weights by (graph digest, surrogate seed, training fraction).
        time_factors: The last measured ÷ estimated seconds, by (graph digest, method).
        confirmed_keys: The keys of the slow tasks that the user has started.
        last_action: The `client` and `number` of the last applied action.
        error: Why the last action was rejected, or empty.
        dialog: The open dialog: "save", "export", "map", or empty.
        is_form_open: Whether the panel with all settings is open.
        form_method: A method that the form must show although it has no valid settings yet.
        form_inputs: The widget scope and the settings that the panel's widgets last held.
        saved_run: The token of the last run that was saved, and its id.
        is_start_requested: Whether the user has just confirmed or retried the current settings.
        is_cancel_requested: Whether the user has just cancelled them.
        are_curves_requested: Whether the user has just asked for a slow attack's curves.
        needs_rerun: Whether the script must start again before it draws the screen.
        lock: Orders the actions of overlapping script runs.
    """

    history: RunHistory = field(default_factory=RunHistory)
    learned_mu: dict[Hashable, list[float]] = field(default_factory=dict)
    time_factors: dict[Hashable, float] = field(default_factory=dict)
    confirmed_keys: set[Hashable] = field(default_factory=set)
    last_action: tuple[str, int] = ("", 0)
    error: str = ""
    dialog: str = ""
    is_form_open: bool = False
    form_method: str = ""
    form_inputs: tuple[str, Attack] | None = None
    saved_run: tuple[Hashable, str] | None = None
    is_start_requested: bool = False
    is_cancel_requested: bool = False
    are_curves_requested: bool = False
    needs_rerun: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def get_learned_mu(self, graph: Graph, spec: Attack) -> list[float] | None:
        """Return the relation weights that HeTa's surrogate learned, if this tab has seen them.

        Args:
            graph: The clean graph.
            spec: The attack's settings.

        Returns:
            One weight per relation, or `None` if they are unknown or `spec` is not HeTa.
        """
        return self.learned_mu.get(make_surrogate_key(graph, spec))

    def estimate_seconds(self, graph: Graph, spec: Attack) -> float:
        """Estimate the time of an attack, corrected by this tab's last run of its method.

        Args:
            graph: The clean graph.
            spec: The attack's settings.

        Returns:
            Seconds, without the training of any model.
        """
        factor = self.time_factors.get((graph.digest, spec.method), 1.0)
        return factor * estimate_attack_seconds(spec, graph)

    def is_new_action(self, action: Action) -> bool:
        """Check whether an action is yet to be applied. The browser resends it until then.

        Args:
            action: The action.

        Returns:
            Whether it comes from another page load, or follows `last_action`.
        """
        client, number = self.last_action
        return bool(action["client"] != client or action["number"] > number)


def make_surrogate_key(graph: Graph, spec: Attack) -> Hashable:
    """Identify the surrogate that an attack trains.

    Args:
        graph: The clean graph.
        spec: The attack's settings.

    Returns:
        A key of `ExplorerState.learned_mu`, or `None` if `spec` is not HeTa.
    """
    return (graph.digest, spec.surrogate_seed, spec.train_share) if isinstance(spec, Heta) else None


def get_explorer_state() -> ExplorerState:
    """Return the browser tab's Explorer state, creating it on first access."""
    if "explorer state" not in st.session_state:
        st.session_state["explorer state"] = ExplorerState()
    return st.session_state["explorer state"]


def resolve_current_attack(session: Session, graph: Graph) -> Attack:
    """Return the attack that the Explorer shows, and submit a default one if there is none.

    Args:
        session: The browser tab's session.
        graph: The selected graph.

    Returns:
        The selected attack. After a saved run was selected, the last injection.
    """
    if session.latest in ATTACKS:
        session.submit_attack(_make_default_attack(ATTACKS[session.latest], graph))
    has_attack = session.latest in ATTACK_SLOTS and session.get_submitted_attack(session.latest)
    if not has_attack and session.latest != FLIP_SLOT:
        session.latest = INJECTION_SLOT
    session.activate_attack_slot(graph, session.latest)
    spec = session.get_submitted_attack(session.latest)
    if spec is None:
        spec = _make_default_attack(EaFgsm if session.latest == FLIP_SLOT else Heta, graph)
        spec.resolve_settings(graph)
        session.submitted_attacks[session.sidebar.graph, session.latest] = spec
    return spec


def _make_default_attack(attack_class: Callable[..., Attack], graph: Graph) -> Attack:
    """Build an attack's defaults, with `rate` raised if `graph` is too small for any edit."""
    spec = attack_class()
    rates = [spec.rate, *(rate for rate in list_rates(graph) if rate > spec.rate)]
    rate = next((rate for rate in rates if is_feasible(spec, graph, rate=rate)), spec.rate)
    return spec.replace_settings(rate=rate)


def switch_attack_method(session: Session, graph: Graph, method: str) -> Attack:
    """Build the settings of another method, from those last used in its family.

    Args:
        session: The browser tab's session.
        graph: The selected graph.
        method: The method's name.

    Returns:
        The attack, with all changed settings that it accepts, or else those of the threat model.

    Raises:
        SettingError: If `method` is unknown, or has a setting without a default.
    """
    attack_class = get_registry_entry("attack", method, ATTACKS)
    previous = session.get_submitted_attack(SLOT_BY_FAMILY[attack_class.threat_model_class.family])
    if previous is not None:
        changed_settings = previous.get_non_default_values()
        for names in (attack_class.model_fields, get_threat_settings(previous)):
            with suppress(SettingError):
                spec = attack_class(
                    **{name: value for name, value in changed_settings.items() if name in names}
                )
                spec.resolve_settings(graph)
                return spec
    return _make_default_attack(attack_class, graph)


def apply_actions(
    session: Session, state: ExplorerState, graph: Graph | None, actions: Sequence[Action]
) -> None:
    """Apply the browser's new actions in order, and stop after one that changes the sidebar.

    Args:
        session: The browser tab's session.
        state: The tab's Explorer state.
        graph: The selected graph, or `None` while it loads. Changes of settings are then dropped.
        actions: The actions that the browser has not seen acknowledged.
    """
    sidebar = session.sidebar
    with state.lock:
        for action in actions:
            if state.is_new_action(action) and session.sidebar == sidebar:
                state.last_action = action["client"], action["number"]
                state.error = ""
                try:
                    _apply_view_action(session, state, action)
                    if graph is not None:
                        _apply_attack_action(session, state, graph, action)
                except SettingError as error:
                    state.error = str(error)


def _apply_view_action(session: Session, state: ExplorerState, action: Action) -> None:
    """Apply an action that needs no loaded graph. Other actions are ignored."""
    history = state.history
    match action:
        case {"type": "dataset", "name": str(name)}:
            get_registry_entry("dataset", name, list_available_graphs())
            session.select_graph(name)
        case {"type": "select", "victim": str(victim)}:
            session.update_selection(victim=victim)
        case {"type": "select", "node": node}:
            session.update_selection(node=node, edge=None, step=None)
        case {"type": "view", "name": "relation" | "metric" as name, "value": str(value)}:
            st.session_state[f"explorer.{name}" if name == "relation" else name] = value
        case {"type": "dialog", "name": str(name)}:
            state.dialog = name
        case {"type": "form"}:
            state.is_form_open = True
        case {"type": "page", "page": "relations" | "edge_attention" | "case_study" as page}:
            request_page(page, action.get("tab"))
        case {"type": "pin"}:
            history.pinned = None if history.pinned is history.current else history.current
        case {"type": "restore", "entry": int(number)} if entry := history.get_entry(number):
            _restore_history_entry(session, entry)
        case {"type": "start"}:
            state.is_start_requested = True
        case {"type": "curves"}:
            state.are_curves_requested = True
        case {"type": "cancel"}:
            # Returning to the last result also keeps a reload from starting the attack again.
            current = history.current
            if current and (current.sidebar, current.spec) != (session.sidebar, session.run):
                _restore_history_entry(session, current)
            else:
                state.is_cancel_requested = True


def _restore_history_entry(session: Session, entry: HistoryEntry) -> None:
    """Select the dataset, victims and attack of an earlier run."""
    get_registry_entry("dataset", entry.sidebar.graph, list_available_graphs())
    session.select_graph(entry.sidebar.graph)
    session.sidebar = entry.sidebar
    discard_widget_values(f"{SIDEBAR_SCOPE}.{name}" for name in SidebarSettings.model_fields)
    session.submit_attack(entry.spec)


def _apply_attack_action(
    session: Session, state: ExplorerState, graph: Graph, action: Action
) -> None:
    """Apply an action that changes the attack's settings or the mode. Other actions are ignored."""
    if action["type"] not in ("method", "mode", "slider", "setting"):
        return
    spec = resolve_current_attack(session, graph)
    match action:
        case {"type": "method", "name": str(method)}:
            try:
                spec = switch_attack_method(session, graph, method)
            except SettingError:
                if method in ATTACKS:
                    state.is_form_open = True
                    state.form_method = method
                    state.form_inputs = None
                raise
        case {"type": "mode", "name": mode}:
            # The attack's default is not stored, so that the next attack gets its own.
            session.select_mode(None if mode == spec.default_mode else mode)
        case {"type": "slider", "name": str(name), "value": int(value) | float(value)}:
            spec = apply_slider_value(spec, graph, state.get_learned_mu(graph, spec), name, value)
        case {"type": "setting", "name": str(name), "value": value}:
            spec = spec.replace_settings(**{name: value})
    spec.resolve_settings(graph)
    session.submit_attack(spec)
