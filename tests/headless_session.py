"""A headless app session that uses Streamlit's WebSocket protocol and renders nothing."""

import json
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlencode

from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from heta_ui.state.navigation import DEFAULT_PAGE

POLL_SECONDS = 0.4


@dataclass
class PageResponse:
    """The elements that the server sent for a page during one Streamlit script run.

    Attributes:
        seconds: Time from the first request to the last response.
        alerts: The text of each error or warning alert.
        errors: The text of each exception or error alert.
        cancel_button_ids: The Cancel button of each job that is still running.
        explorer_id: The widget id of the Explorer's component, if the page has it.
        explorer: The data that it draws.
        poll_seconds: The time until the next poll, which the page can lengthen.
    """

    seconds: float = 0.0
    alerts: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    cancel_button_ids: list[str] = field(default_factory=list)
    explorer_id: str = ""
    explorer: dict[str, Any] = field(default_factory=dict)
    poll_seconds: float = POLL_SECONDS

    @property
    def status_type(self) -> str:
        """The Explorer's status: "running", "confirm", "error", or empty."""
        return self.explorer.get("status", {}).get("type", "")

    @property
    def is_running(self) -> bool:
        """Whether the page is waiting for a foreground job."""
        return bool(self.cancel_button_ids) or self.status_type == "running"


class HeadlessSession:
    """A context manager that holds one session with the server at `url`."""

    def __init__(self, url: str) -> None:
        self.websocket_url = f"{url.replace('http', 'ws')}/_stcore/stream"
        self.stack = ExitStack()
        self.action_count = 0

    def __enter__(self) -> Self:
        connection = connect(self.websocket_url, max_size=None, proxy=None, ping_interval=None)
        self.socket = self.stack.enter_context(connection)
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def request_page(self, page: str, timeout: float = 600, **query: object) -> PageResponse:
        """Request a page, and poll until its jobs finish or `timeout` expires.

        Args:
            page: A key of `PAGE_TITLES`.
            timeout: Maximum polling time in seconds.
            **query: URL parameters. Only those of a session's first request take effect.

        Returns:
            The last response. After a timeout, its `is_running` is true.
        """
        request = BackMsg()
        request.rerun_script.page_name = "" if page == DEFAULT_PAGE else page
        request.rerun_script.query_string = urlencode(query)
        start = time.perf_counter()
        response = self._poll_until_done(request, timeout)
        if response.status_type == "confirm":
            response = self.send_action("start", timeout)
            response.seconds = time.perf_counter() - start
        return response

    def send_action(
        self, action_type: str, timeout: float = 600, **arguments: object
    ) -> PageResponse:
        """Act on the Explorer as its script does, and poll until its scores are ready.

        Args:
            action_type: The action's type, such as "slider".
            timeout: Maximum polling time in seconds.
            **arguments: The action's arguments.

        Returns:
            The last response.
        """
        request, response = self.last_exchange
        self.action_count += 1
        action = {"client": "headless", "number": self.action_count, "type": action_type}
        widgets = request.rerun_script.widget_states.widgets
        del widgets[:]
        widgets.add(
            id=response.explorer_id, json_value=json.dumps({"actions": [action | arguments]})
        )
        return self._poll_until_done(request, timeout)

    def poll_page(self) -> None:
        """Repeat the last request once, which marks the page's background jobs as watched."""
        self._run_script(self.last_exchange[0])

    def cancel_jobs(self) -> None:
        """Click every Cancel button of the last response."""
        request, response = self.last_exchange
        if response.status_type == "running":
            self.send_action("cancel", timeout=0)
        for button_id in response.cancel_button_ids:
            request.rerun_script.widget_states.widgets.add(id=button_id, trigger_value=True)
        self._run_script(request)

    def _poll_until_done(self, request: BackMsg, timeout: float) -> PageResponse:
        """Repeat a rerun request while the page waits for a job, for up to `timeout` seconds."""
        start = time.perf_counter()
        while (response := self._run_script(request)).is_running:
            if time.perf_counter() - start >= timeout:
                break
            time.sleep(response.poll_seconds)
        response.seconds = time.perf_counter() - start
        self.last_exchange = request, response
        return response

    def _run_script(self, request: BackMsg) -> PageResponse:
        """Send a rerun request, and collect the page's elements until the script finishes."""
        self.socket.send(request.SerializeToString())
        response = PageResponse()
        while True:
            message = ForwardMsg.FromString(self.socket.recv(decode=False))
            if message.HasField("script_finished"):
                if message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                    return response
                response = PageResponse()
            if response.explorer_id:
                response.poll_seconds = max(response.poll_seconds, message.auto_rerun.interval)
            element = message.delta.new_element
            if element.bidi_component.component_name == "explorer":
                response.explorer_id = element.bidi_component.id
                response.explorer = json.loads(element.bidi_component.json)
                response.errors += filter(None, [response.explorer["error"]])
                if response.status_type == "error":
                    response.errors.append(response.explorer["status"]["text"])
                response.alerts += response.explorer.get("result", {}).get("warnings", [])
            if element.button.label == "Cancel":
                response.cancel_button_ids.append(element.button.id)
            if element.HasField("exception") or message.HasField("page_not_found"):
                response.errors.append(element.exception.message or "no such page")
            if element.alert.format in (Alert.ERROR, Alert.WARNING):
                response.alerts.append(element.alert.body)
                if element.alert.format == Alert.ERROR:
                    response.errors.append(element.alert.body)
