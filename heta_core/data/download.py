"""Download and checksum verification of dataset files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import IncompleteRead
from pathlib import Path

from heta_core.data.archives import open_archive
from heta_core.data.input_file import InputFile
from heta_core.errors import DataError
from heta_core.progress import Progress, ignore_progress
from heta_core.store.directories import get_env_directory, get_user_directory
from heta_core.store.entry import write_file_atomically

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class DatasetFile:
    """A downloadable dataset file.

    Attributes:
        name: The file name.
        urls: The download URLs, in the order in which they are tried.
        checksums: SHA-256 digests by name: of the file itself, or of its archive members, because
            mirrors package them differently.
    """

    name: str
    urls: tuple[str, ...]
    checksums: Mapping[str, str]

    def verify_checksums(self, path: Path) -> None:
        """Verify the SHA-256 digests of a local copy of the file against `checksums`.

        Args:
            path: Path of the file.

        Raises:
            DataError: If the archive is corrupt, a member is missing, or a checksum differs.
        """
        if self.name in self.checksums:
            self._check_sha256(self.name, path)
            return
        with open_archive(path, ".zip") as files:
            members = {file.name: file for file in files}
            for name in self.checksums:
                self._check_sha256(name, members.get(name))

    def _check_sha256(self, name: str, file: Path | InputFile | None) -> None:
        if file is None:
            raise DataError(f"{name} is missing from the archive.")
        hasher = hashlib.sha256()
        with file.open("rb") if isinstance(file, Path) else file.open() as content:
            while block := content.read(2**20):
                hasher.update(block)
        if hasher.hexdigest() != self.checksums[name]:
            raise DataError(f"The checksum of {name} differs from that of the published file.")


class _DownloadProgressAdapter:
    """Adapter from the subset of tqdm's interface that pooch calls to a progress callback."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.name = name
        self.progress = progress
        self.total = self.received = 0

    def update(self, size: int) -> None:
        self.received += size
        fraction = min(self.received / self.total, 1.0) if self.total else 0.0
        self.progress(fraction, f"Downloading {self.name} ({self.received / 1e6:.1f} MB)")

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        """Do nothing: the adapter holds no resources."""


def fetch_dataset_file(file: DatasetFile, progress: Progress = ignore_progress) -> Path:
    """Return a verified local copy of a dataset file, downloading it if necessary.

    Tries the `HETA_DATA` directory, an earlier download, and each URL, in that order.

    Args:
        file: The dataset file to fetch.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The path of the verified file.

    Raises:
        DataError: If an existing copy is corrupt, or no URL provides the file.
    """
    destination = get_user_directory() / "datasets" / file.name
    data_directory = get_env_directory("HETA_DATA")
    for path in [data_directory / file.name, destination] if data_directory else [destination]:
        if path.exists():
            progress(0.0, f"Checking {file.name}")
            try:
                file.verify_checksums(path)
            except DataError as error:
                raise DataError(
                    f"{path} is damaged. {error} Delete it so that it is downloaded again, "
                    f"or replace it with {file.name} from {' or '.join(file.urls)}"
                ) from error
            return path
    with write_file_atomically(destination) as temporary_path:
        _download_from_mirrors(file, temporary_path, progress)
    return destination


def _describe_failure(error: OSError, url: str) -> str:
    """Return the HTTP status, or else the root cause, which requests wraps in other exceptions."""
    response = getattr(error, "response", None)
    if response is not None:
        status = f"HTTP {response.status_code} {response.reason or ''}".strip()
        # A signed redirect has a long query string that says nothing about the failure.
        address = f" from {response.url.partition('?')[0]}" if response.url != url else ""
        return status + address + ("" if response.status_code >= 400 else f": {error}")
    cause: BaseException = error
    while inner := cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__):
        cause = inner
    if isinstance(cause, TimeoutError):
        return f"no response within {TIMEOUT_SECONDS} s"
    if isinstance(cause, IncompleteRead):
        return "the connection closed before the end of the file"
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__


def _download_from_mirrors(file: DatasetFile, temporary_path: Path, progress: Progress) -> None:
    """Write the first download of `file` that passes verification to `temporary_path`."""
    import pooch

    failures = []
    for url in file.urls:
        progress(0.0, f"Downloading {file.name}")
        progress_adapter = _DownloadProgressAdapter(file.name, progress)
        try:
            with temporary_path.open("wb") as output:
                downloader = pooch.HTTPDownloader(
                    progress_adapter, chunk_size=2**16, timeout=TIMEOUT_SECONDS
                )
                downloader(url, output, None)
            file.verify_checksums(temporary_path)
        except DataError:
            failures.append(f"{url} (sent a different file)")
        except OSError as error:
            failures.append(f"{url} ({_describe_failure(error, url)})")
        else:
            return
    raise DataError(
        f"Could not download {file.name}. Put {file.name} in {temporary_path.parent}, or in the "
        "directory that HETA_DATA names. Sources tried:\n" + "\n".join(failures)
    )
