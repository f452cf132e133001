"""Per-tab session state, mirrored in the URL so that a reload or a share link restores it."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.modes import AttackMode
from heta_core.attacks.registry import ATTACKS
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.user_graphs import list_available_graphs
from heta_core.errors import SettingError
from heta_core.graph import Graph
from heta_core.ops.device import resolve_device
from heta_core.reports.base import View
from heta_core.reports.snippets import ViewRequest
from heta_core.spec import get_registry_entry
from heta_core.studies.base import Study
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.state.attack_slots import (
    ATTACK_SLOTS,
    DEFAULT_ATTACKS,
    INJECTION_SLOT,
    SLOT_BY_FAMILY,
    parse_attack,
    parse_other_attacks,
)
from heta_ui.state.navigation import TAB_KEY
from heta_ui.state.selection import Selection
from heta_ui.state.sidebar_settings import SidebarSettings

MAX_SELECTIONS = 100
# The URL parameter with the attacks of the graphs that are not selected, by graph and slot.
OTHER_GRAPHS_PARAM = "other_graphs"
# Widget keys. These widgets have their own URL parameters, instead of an entry in `view`.
SIDEBAR_SCOPE = "bench"
PRESENTATION_KEY = "presenting"


@dataclass
class Session:
    """The state of one browser tab: sidebar settings, submitted attacks and selections.

    Attributes:
        sidebar: The sidebar settings.
        submitted_attacks: The last submitted attack by (graph, slot).
        latest: The selected run: an attack slot, a method name (run with its defaults), or a saved
            run's id.
        studies: The last submitted study by (graph, study key).
        is_presenting: Whether presentation mode is on.
        page: The current page, a key of `PAGE_TITLES`.
        changed_widget_values: The current page's non-default widget values, by widget key.
        pending_url_values: Widget values from the URL whose widgets have not been rendered yet.
        open_dialog_key: Key of the open dialog, if any.
        link_error: The reason why the URL or the selected graph was discarded. It persists until
            the user changes the page or graph or submits an attack, because a page reruns when a
            job finishes.
        cancelled_tasks: The key and partial result of each cancelled task, by task type.
        restore_count: The number of times that Back or Forward has restored the session. A widget
            that does not use `make_persistent_widget_kwargs` must be reset when it changes.
    """

    sidebar: SidebarSettings = field(default_factory=SidebarSettings)
    submitted_attacks: dict[tuple[str, str], Attack] = field(default_factory=DEFAULT_ATTACKS.copy)
    latest: str = INJECTION_SLOT
    studies: dict[tuple[str, str], Study] = field(default_factory=dict)
    is_presenting: bool = False
    page: str | None = None
    changed_widget_values: dict[str, Any] = field(default_factory=dict)
    pending_url_values: dict[str, Any] = field(default_factory=dict)
    open_dialog_key: str | None = None
    link_error: str | None = None
    cancelled_tasks: dict[Hashable, tuple[Any, Any]] = field(default_factory=dict)
    restore_count: int = 0
    _widget_keys_by_page: dict[str | None, set[str]] = field(default_factory=dict)
    _stale_widget_keys: set[str] = field(default_factory=set)
    _tab_by_page: dict[str | None, str | None] = field(default_factory=dict)
    _last_written_query: dict[str, str] | None = None
    _selections: dict[tuple[Hashable, ...], Selection] = field(default_factory=dict)

    def get_submitted_attack(self, slot: str) -> Attack | None:
        """Return the last attack submitted for the sidebar's graph.

        Args:
            slot: The attack category (injection, edge flip or targeted), from `ATTACK_SLOTS`.

        Returns:
            The attack, or None if none was submitted for `slot`.
        """
        return self.submitted_attacks.get((self.sidebar.graph, slot))

    @property
    def heta_attack(self) -> Heta | None:
        """The attack submitted for `INJECTION_SLOT` if it is a `Heta`, otherwise None."""
        attack = self.get_submitted_attack(INJECTION_SLOT)
        return attack if isinstance(attack, Heta) else None

    @property
    def run(self) -> Attack | str | None:
        """The `Attack` or saved result id that `latest` selects, or None if not submitted."""
        if self.latest in ATTACK_SLOTS:
            return self.get_submitted_attack(self.latest)
        return ATTACKS[self.latest].model_validate({}) if self.latest in ATTACKS else self.latest

    @property
    def selection(self) -> Selection:
        """The victim, node, edge and attack step selected for the current attack result (run).

        On first access for a run, it is initialized from the most recently used selection.
        """
        run = self.run
        key = (run,) if isinstance(run, str) else (self.sidebar.graph, repr(run))
        selection = self._selections.pop(key, None)
        if selection is None and self._selections:
            last_key, last_selection = next(reversed(self._selections.items()))
            selection = last_selection.copy_selection_for_run(is_same_graph=last_key[0] == key[0])
        self._selections[key] = selection or Selection()
        if len(self._selections) > MAX_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return self._selections[key]

    def update_selection(self, **changes: Any) -> None:
        """Update `victim`, `node`, `edge` or other fields of the current `selection`.

        Args:
            **changes: New values of `Selection` fields.

        Raises:
            SettingError: If a value is invalid.
        """
        updated_selection = self.selection.replace_settings(**changes)
        self._selections[next(reversed(self._selections))] = updated_selection

    def make_view[ViewT: View](self, view_class: type[ViewT], /, **settings: Any) -> ViewT:
        """Construct the report builder `view_class` from matching `selection` and `sidebar` fields.

        Args:
            view_class: The view to construct.
            **settings: Further settings, which override those of the session.

        Returns:
            The view.
        """
        return view_class(
            **self.selection.model_dump(include=set(view_class.model_fields))
            | self.sidebar.select_victim_settings(view_class)
            | settings
        )

    def make_view_request(self, view: View) -> ViewRequest:
        """Bind the report builder `view` to the selected graph, split seed and attack result.

        Args:
            view: The settings that define the figures and tables.

        Returns:
            The request from which equivalent Python code and a shell command are generated.
        """
        return ViewRequest(view, self.sidebar.graph, self.sidebar.split_seed, self.run)

    def enter_page(self, page: str, tab: str | None = None) -> None:
        """Record the current page, and clear page-specific state if the page has changed.

        Args:
            page: A key of `PAGE_TITLES`.
            tab: The tab to select. Default: the page's most recent tab.
        """
        if self.page not in (None, page):
            self._clear_page_state()
            tab = tab or self._tab_by_page.get(page)
        self.page = page
        if tab:
            self.changed_widget_values.pop(TAB_KEY, None)
            self.pending_url_values[TAB_KEY] = tab
            self._stale_widget_keys.add(TAB_KEY)

    def _clear_page_state(self) -> None:
        """Record the current page's tab, and clear the state that belongs to that page."""
        widget_values = self.pending_url_values | self.changed_widget_values
        self._tab_by_page[self.page] = widget_values.get(TAB_KEY)
        # All pages share this widget key.
        self._stale_widget_keys.add(TAB_KEY)
        self.changed_widget_values = {}
        self.pending_url_values = {}
        self.open_dialog_key = None
        self.link_error = None

    def select_graph(self, name: str) -> None:
        """Select a graph, also in the dataset widget. This works in a widget callback.

        Args:
            name: A key of `list_available_graphs`.
        """
        self.sidebar = self.sidebar.replace_settings(graph=name)
        self._stale_widget_keys.add(f"{SIDEBAR_SCOPE}.graph")
        self.link_error = None

    def select_mode(self, mode: AttackMode | None) -> None:
        """Select the attack mode, also in the sidebar's widget.

        Args:
            mode: "evasion", "poisoning", or `None` for each attack's `default_mode`.

        Raises:
            SettingError: If `mode` is another value.
        """
        self.sidebar = self.sidebar.replace_settings(mode=mode)
        self._stale_widget_keys.add(f"{SIDEBAR_SCOPE}.mode")

    def replace_deleted_graph(self) -> None:
        """Select the default graph and set `link_error` if the selected graph has been deleted."""
        graph_entries = list_available_graphs()
        if (name := self.sidebar.graph) not in graph_entries:
            self.select_graph(DEFAULT_GRAPH)
            self.link_error = escape_markdown(
                f"The dataset “{name}” has been deleted, so "
                f"{graph_entries[DEFAULT_GRAPH].label} is shown instead."
            )

    def restore_history_entry(self, page: str, query: Mapping[str, str]) -> None:
        """Restore the state that a history entry encodes, and mark its widgets as stale.

        If `query` is invalid, the defaults are loaded instead and `link_error` is set.

        Args:
            page: The entry's page, a key of `PAGE_TITLES`.
            query: The entry's query parameters.
        """
        try:
            linked = _parse_session(query)
        except SettingError as error:
            linked = Session(link_error=_format_link_error(error))
        self._clear_page_state()
        self.restore_count += 1
        self.page = page
        self.sidebar = linked.sidebar
        # The attacks of the other graphs are not part of a history entry: the newest are kept.
        self.submitted_attacks = linked.submitted_attacks | {
            key: attack
            for key, attack in self.submitted_attacks.items()
            if key[0] != linked.sidebar.graph and attack != DEFAULT_ATTACKS.get(key)
        }
        self.latest = linked.latest
        self.update_selection(**linked.selection.model_dump())
        self.is_presenting = linked.is_presenting
        self.pending_url_values = linked.pending_url_values
        self.link_error = linked.link_error
        self._stale_widget_keys |= {
            PRESENTATION_KEY,
            *(f"{SIDEBAR_SCOPE}.{name}" for name in SidebarSettings.model_fields),
            *self._widget_keys_by_page.get(page, ()),
            *self.pending_url_values,
        }

    def is_task_cancelled(self, task_key: tuple[Hashable, ...]) -> bool:
        """Check whether this tab has cancelled a task, and has not restarted it.

        Args:
            task_key: The task's key, whose first element is the task type.

        Returns:
            Whether `cancelled_tasks` holds `task_key`.
        """
        return bool(self.cancelled_tasks.get(task_key[0], (None,))[0] == task_key)

    def pop_stale_flag(self, key: str) -> bool:
        """Return whether the state under `key` predates the last restore, and clear that flag.

        Args:
            key: A widget key, or another key of the URL's `view` parameter.

        Returns:
            Whether the caller must reset the state, to the URL's value or else to its default.
        """
        is_stale = key in self._stale_widget_keys
        self._stale_widget_keys.discard(key)
        return is_stale

    def initialize_widget_state(self, key: str, value: Any) -> None:
        """Set a widget's state if it has none or a stale one. Call this just before rendering it.

        Args:
            key: The widget key.
            value: The value to assign.
        """
        if key in self._stale_widget_keys or key not in st.session_state:
            st.session_state[key] = value
        self._stale_widget_keys.discard(key)

    def activate_attack_slot(self, graph: Graph, slot: str) -> None:
        """Select the attack last submitted in the category `slot`, and validate it on `graph`.

        An attack from the URL can be validated only once the graph has loaded. If it is invalid, it
        is discarded, `link_error` is set, and the script reruns.

        Args:
            graph: The sidebar's graph.
            slot: The attack slot. The selected run is unchanged if the slot is empty.
        """
        try:
            if attack := self.get_submitted_attack(slot):
                self.latest = slot
                attack.resolve_settings(graph)
        except SettingError as error:
            del self.submitted_attacks[self.sidebar.graph, slot]
            self.submitted_attacks = DEFAULT_ATTACKS | self.submitted_attacks
            self.link_error = _format_link_error(error)
            st.rerun()
        self.write_url()

    def submit_attack(self, spec: Attack, slot: str = "") -> None:
        """Store an attack for the sidebar's graph, and select it as the one that pages display.

        Args:
            spec: The attack. Its job starts when a page requests the result.
            slot: One of `ATTACK_SLOTS`. Default: the slot of the attack's family.
        """
        self.latest = slot or SLOT_BY_FAMILY[spec.threat_model_class.family]
        self.submitted_attacks[self.sidebar.graph, self.latest] = spec
        self.link_error = None
        self.write_url()

    def sync_widget_to_url(self, key: str, value: Any, default: Any) -> None:
        """Write a widget's value to the URL, or remove it if it equals the default.

        Args:
            key: The widget key.
            value: The current value.
            default: The widget's default value.
        """
        self._widget_keys_by_page.setdefault(self.page, set()).add(key)
        if self.changed_widget_values.get(key, default) != value or (
            key in self.changed_widget_values and value == default
        ):
            self.changed_widget_values[key] = value
            if value == default:
                del self.changed_widget_values[key]
            self.write_url()

    def _serialize_attacks(self, graph: str) -> dict[str, dict[str, Any]]:
        """Return the non-default settings of the attacks submitted for `graph`, by slot."""
        return {
            slot: ({} if attack.method == Heta.method else {"method": attack.method})
            | attack.get_non_default_values()
            for slot in ATTACK_SLOTS
            if (attack := self.submitted_attacks.get((graph, slot)))
            and attack != DEFAULT_ATTACKS.get((graph, slot))
        }

    @property
    def query_params(self) -> dict[str, str]:
        """The URL query parameters that encode the non-default state for the selected graph."""
        query: dict[str, Any] = {
            name: ",".join(value) if isinstance(value, list) else str(value)
            for name, value in self.sidebar.get_non_default_values().items()
        }
        query |= self._serialize_attacks(self.sidebar.graph)
        optional_params = {
            "latest": self.latest != INJECTION_SLOT and self.latest,
            "select": self.selection.get_non_default_values(),
            # Sorted, so that equal states have equal URLs whichever widgets have been rendered.
            "view": dict(sorted((self.pending_url_values | self.changed_widget_values).items())),
            "present": self.is_presenting and "1",
        }
        query |= {name: value for name, value in optional_params.items() if value}
        return {name: _encode_param(value) for name, value in query.items()}

    def make_share_link(self) -> str:
        """Build a link to the current page. Unlike the address bar, it omits the other graphs.

        Returns:
            The absolute URL, with `query_params` as its query string.
        """
        return f"{st.context.url}?{urlencode(self.query_params, safe=':,')}".rstrip("?")

    def write_url(self) -> None:
        """Write `query_params` and the other graphs' attacks to the browser's URL.

        All writes that follow one user action share one history entry (see `history.js`).
        """
        query = self.query_params
        other_graphs = sorted({graph for graph, _ in self.submitted_attacks} - {self.sidebar.graph})
        if attacks_by_graph := {
            graph: attacks for graph in other_graphs if (attacks := self._serialize_attacks(graph))
        }:
            query[OTHER_GRAPHS_PARAM] = _encode_param(attacks_by_graph)
        # `st.query_params` comes from the rerun request, which may predate the last write.
        if query != st.query_params.to_dict() or self._last_written_query not in (None, query):
            st.query_params.from_dict(query)
        self._last_written_query = query


def _encode_param(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _format_link_error(error: SettingError) -> str:
    return escape_markdown(f"The link was ignored. {error}")


def _parse_session(query: Mapping[str, Any]) -> Session:
    """Construct a session from a URL's query parameters, or raise `SettingError`."""
    session = Session(
        SidebarSettings(
            **{name: query[name] for name in SidebarSettings.model_fields if name in query}
        )
    )
    get_registry_entry("dataset", session.sidebar.graph, list_available_graphs())
    resolve_device(session.sidebar.device)
    session.latest = query.get("latest") or INJECTION_SLOT
    session.is_presenting = "present" in query
    session.submitted_attacks |= parse_other_attacks(query.get(OTHER_GRAPHS_PARAM, "{}"))
    try:
        for slot in ATTACK_SLOTS:
            if slot in query:
                session.submitted_attacks[session.sidebar.graph, slot] = parse_attack(
                    slot, **json.loads(query[slot])
                )
        session.update_selection(**json.loads(query.get("select", "{}")))
        session.pending_url_values = dict(**json.loads(query.get("view", "{}")))
    except json.JSONDecodeError, TypeError:
        raise SettingError("Its settings are truncated or malformed.") from None
    return session


def get_current_session(initial_query: Mapping[str, str] | None = None) -> Session:
    """Return the browser tab's session, creating it from the URL on first access.

    Args:
        initial_query: The query parameters for a new session. Default: those of the URL.

    Returns:
        The session. If the URL is invalid, it has default settings and `link_error` is set.
    """
    if "session" not in st.session_state:
        query = st.query_params.to_dict() if initial_query is None else initial_query
        try:
            st.session_state.session = _parse_session(query)
        except SettingError as error:
            st.session_state.session = Session(link_error=_format_link_error(error))
    return st.session_state.session
