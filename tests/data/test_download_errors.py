"""Tests that a failed download reports the URL and the cause for each mirror."""

import errno
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from heta_core.data import download
from heta_core.errors import DataError


class FailingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].lstrip("/")
        if name == "stalled":
            self.server.release.wait()
        elif name != "closed":
            self.send_response({"redirect": 302, "truncated": 200}.get(name) or int(name))
            self.send_header("Location", "/403?signature=abc")
            self.send_header("Content-Length", "5000" if name == "truncated" else "0")
            self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def server_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), FailingHandler) as server:
        server.release = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.release.set()
        server.shutdown()


@pytest.fixture
def fetch_failure_line(home, monkeypatch):
    """Return a function that fetches one URL and returns the error message's line about it."""
    monkeypatch.delenv("HETA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def get_failure_line(url):
        with pytest.raises(DataError) as failure:
            download.fetch_dataset_file(download.DatasetFile("Tiny.zip", (url,), {}))
        return str(failure.value).splitlines()[-1]

    return get_failure_line


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("404", "HTTP 404 Not Found"),
        ("503", "HTTP 503 Service Unavailable"),
        ("redirect", "HTTP 403 Forbidden from {}/403"),
        ("truncated", "the connection closed before the end of the file"),
        ("closed", "Remote end closed connection without response"),
    ],
)
def test_error_message_describes_http_failure(server_url, fetch_failure_line, path, expected):
    url = f"{server_url}/{path}"
    assert fetch_failure_line(url) == f"{url} ({expected.format(server_url)})"


def test_error_message_describes_timeout(server_url, fetch_failure_line, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    url = f"{server_url}/stalled"
    assert fetch_failure_line(url) == f"{url} (no response within 0.2 s)"


def test_error_message_describes_refused_connection(fetch_failure_line):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/Tiny.zip"
        assert fetch_failure_line(url) == f"{url} ({os.strerror(errno.ECONNREFUSED)})"
