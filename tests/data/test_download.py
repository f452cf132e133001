import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from heta_core.data.download import DatasetFile, fetch_dataset_file
from heta_core.errors import Cancelled, DataError
from tests.data.hgb_fixtures import make_hgb_files, write_zip

CHECKSUMS = {"node.dat": hashlib.sha256(make_hgb_files()["node.dat"].encode()).hexdigest()}


class MirrorHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        if self.path == "/truncated.zip":
            self.send_response(200)
            self.send_header("Content-Length", "5000")
            self.end_headers()
            self.wfile.write(b"PK")
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


@pytest.fixture
def mirror_server(tmp_path, home, monkeypatch):
    monkeypatch.delenv("HETA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_zip(tmp_path / "good.zip", make_hgb_files())
    write_zip(tmp_path / "wrong.zip", make_hgb_files() | {"node.dat": "0\t\t0\n"})
    (tmp_path / "page.zip").write_text("<html>Quota exceeded</html>")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(MirrorHandler, directory=tmp_path)
    ) as server:
        server.requested_paths = []
        server.make_dataset_file = lambda *names: DatasetFile(
            "Tiny.zip",
            tuple(f"http://127.0.0.1:{server.server_port}/{n}.zip" for n in names),
            CHECKSUMS,
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_fetch_requests_mirrors_in_order_and_caches_file(mirror_server, home):
    file = mirror_server.make_dataset_file("absent", "page", "truncated", "wrong", "good", "spare")
    reports = []
    path = fetch_dataset_file(file, lambda *report: reports.append(report))
    assert fetch_dataset_file(file) == path == home / "datasets" / "Tiny.zip"
    assert mirror_server.requested_paths == [
        "/absent.zip",
        "/page.zip",
        "/truncated.zip",
        "/wrong.zip",
        "/good.zip",
    ]
    assert reports[-1] == (1.0, "Downloading Tiny.zip (0.0 MB)")
    assert list(path.parent.iterdir()) == [path]


def test_fetch_error_contains_file_and_directory_when_all_mirrors_fail(mirror_server, home):
    with pytest.raises(DataError) as failure:
        fetch_dataset_file(mirror_server.make_dataset_file("absent", "wrong"))
    assert f"Put Tiny.zip in {home / 'datasets'}" in str(failure.value)
    assert "wrong.zip (sent a different file)" in str(failure.value)
    assert not list((home / "datasets").iterdir())


def test_file_in_heta_data_is_verified_and_never_modified(mirror_server, tmp_path, monkeypatch):
    monkeypatch.setenv("HETA_DATA", str(tmp_path))
    path = write_zip(tmp_path / "Tiny.zip", make_hgb_files(), directory="")
    assert fetch_dataset_file(mirror_server.make_dataset_file("good")) == path
    path.write_bytes(truncated_content := path.read_bytes()[:200])
    with pytest.raises(
        DataError, match=r"Tiny\.zip is damaged.*replace it with Tiny\.zip from http"
    ):
        fetch_dataset_file(mirror_server.make_dataset_file("good"))
    assert path.read_bytes() == truncated_content
    assert mirror_server.requested_paths == []


def test_cancelled_download_removes_partial_file(mirror_server, home):
    def cancel_during_transfer(fraction, text):
        if "MB" in text:
            raise Cancelled

    with pytest.raises(Cancelled):
        fetch_dataset_file(mirror_server.make_dataset_file("good"), cancel_during_transfer)
    assert not list((home / "datasets").iterdir())


def test_truncated_download_is_discarded_and_retry_succeeds(mirror_server, home):
    with pytest.raises(DataError, match=r"Could not download Tiny\.zip(.|\n)*truncated\.zip"):
        fetch_dataset_file(mirror_server.make_dataset_file("truncated"))
    assert not list((home / "datasets").iterdir())
    assert fetch_dataset_file(mirror_server.make_dataset_file("good")).is_file()
