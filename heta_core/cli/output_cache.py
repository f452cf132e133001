"""Caching of a command's output, so that a repeated command imports neither torch nor pandas."""

import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from rich.console import ConsoleRenderable, RenderHook
from rich.text import Text

from heta_core.cli.console import err, out
from heta_core.errors import StoreError
from heta_core.plugins import PLUGINS_ENV_VAR
from heta_core.store.cache import find_cached_entry, write_cached_entry
from heta_core.store.directories import get_user_directory
from heta_core.store.entry import Entry
from heta_core.store.provenance import IMPORTED_COMMIT, collect_provenance
from heta_core.store.scope import track_user_code

CACHE_NAMESPACE = "commands"
SAVED_FILE_DIRECTORIES = ("graphs", "runs", "sweeps")
# The commands that only print, unless they have one of `UNCACHED_OPTIONS`.
CACHED_COMMANDS = ("attack", "study")
UNCACHED_OPTIONS = ("--save", "--help")


@dataclass
class OutputRecorder(RenderHook):
    """A proxy of standard output that records it, and the notes on standard error.

    Attributes:
        stream: The real standard output.
        texts: What was written to it.
        notes: The lines of text that `err` printed, without its progress bar.
    """

    stream: TextIO
    texts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        """Write `text` to standard output and record it."""
        num_written = self.stream.write(text)
        self.texts.append(text)
        return num_written

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        """Record the plain text among the objects that `err` is about to print."""
        self.notes += [item.plain for item in renderables if isinstance(item, Text)]
        return renderables


def run_with_output_cache(arguments: Sequence[str], run_command: Callable[[], object]) -> None:
    """Repeat a command's cached output, or else run the command and cache its output.

    Only `CACHED_COMMANDS` are cached, and not if they fail, name an existing file, have a plugin,
    or change a saved file.

    Args:
        arguments: The command's name and arguments.
        run_command: Runs it. It may exit by raising `SystemExit`.
    """
    if not _is_cacheable(arguments):
        run_command()
        return
    key = _make_key(arguments)
    if entry := find_cached_entry(CACHE_NAMESPACE, key):
        for note in entry.meta["notes"]:
            err.print(note, soft_wrap=True)
        sys.stdout.write(entry.meta["stdout"])
        return
    with (
        _record_output() as recorder,
        collect_provenance() as records,
        track_user_code() as tracker,
    ):
        try:
            run_command()
        except SystemExit as exit_request:
            if exit_request.code:
                raise
    if not tracker.is_used and _make_key(arguments) == key:
        meta = {"stdout": "".join(recorder.texts), "notes": recorder.notes}
        # The command has succeeded, even if the cache is read-only or full.
        with suppress(StoreError):
            write_cached_entry(CACHE_NAMESPACE, key, Entry(meta, provenance=frozenset(records)))


@contextmanager
def _record_output() -> Iterator[OutputRecorder]:
    recorder = OutputRecorder(sys.stdout)
    err.push_render_hook(recorder)
    try:
        with redirect_stdout(recorder):
            yield recorder
    finally:
        err.pop_render_hook()


def _is_cacheable(arguments: Sequence[str]) -> bool:
    """Check that a command has no side effect, no plugin, and no argument that is a path."""
    name, *options = arguments
    words = {
        word
        for option in options
        for word in (option, option.partition("=")[2], *re.split(r'[=,"]', option))
    }
    return (
        name in CACHED_COMMANDS
        and words.isdisjoint(UNCACHED_OPTIONS)
        and not os.environ.get(PLUGINS_ENV_VAR)
        # Unlike pathlib, these accept "" and an unknown "~user".
        and not any(os.path.exists(os.path.expanduser(word)) for word in words)  # noqa: PTH110, PTH111
    )


def _make_key(arguments: Sequence[str]) -> object:
    """Collect all that a command's output depends on, apart from the cached results."""
    return {
        "arguments": list(arguments),
        "working_directory": str(Path.cwd()),
        "environment": {name: os.environ[name] for name in os.environ if name.startswith("HETA_")},
        "terminal": [out.width, out.is_terminal, out.color_system, out.no_color, out.encoding],
        "commit": IMPORTED_COMMIT,
        "code": _list_file_versions(Path(__file__).parents[1]),
        # Installing or upgrading a library changes this directory.
        "libraries": Path(sysconfig.get_path("purelib")).stat().st_mtime_ns,
        "saved_files": [
            _list_file_versions(get_user_directory() / name) for name in SAVED_FILE_DIRECTORIES
        ],
    }


def _list_file_versions(directory: Path) -> list[tuple[str, int, int]]:
    """List the path, size and modification time of each file below a directory."""
    versions = []
    for parent, _, names in directory.walk():
        if parent.name != "__pycache__":
            for name in names:
                # Another process may delete the file.
                with suppress(FileNotFoundError):
                    stat = (parent / name).stat()
                    versions.append((str(parent / name), stat.st_size, stat.st_mtime_ns))
    return sorted(versions)
