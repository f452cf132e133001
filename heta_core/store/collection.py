"""Access by id to a directory of user-saved files: attack results, graphs or parameter sweeps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from heta_core.errors import SettingError, StoreError
from heta_core.store.directories import get_owner_directory
from heta_core.store.entry import SUFFIX, Entry, guard_directory_writes, read_entry, write_entry
from heta_core.store.owner import ANONYMOUS_OWNER, get_current_owner

MAX_CACHED_SUMMARIES = 4096


class SavedCollection[Summary]:
    """The current user's saved attack results, graphs or parameter sweeps, as one file per id.

    Args:
        directory_name: The subdirectory of the owner's directory.
        summarize_entry: Builds the summary of a readable file from its id and its entry.
        summarize_error: Builds the summary of an unreadable file from its id and the error message.
        missing_message: The error message for an unknown id. It is formatted with `id`,
            `directory`, and `ids`, the comma-separated ids that exist.
    """

    def __init__(
        self,
        directory_name: str,
        summarize_entry: Callable[[str, Entry], Summary],
        summarize_error: Callable[[str, str], Summary],
        missing_message: str,
    ) -> None:
        self._directory_name = directory_name
        self._summarize_entry = summarize_entry
        self._summarize_error = summarize_error
        self._missing_message = missing_message
        # Verifying a checksum reads the whole file, and the app lists the files on every rerun.
        self._read_cached_summary = lru_cache(MAX_CACHED_SUMMARIES)(self._read_summary)

    @property
    def directory(self) -> Path:
        """The current user's directory for this collection, which may not exist yet."""
        return get_owner_directory() / self._directory_name

    def list_ids(self, pattern: str = "*") -> list[str]:
        """List the ids of the saved files.

        Args:
            pattern: A glob pattern that an id must match.

        Returns:
            The ids, sorted by file name.
        """
        return [path.stem for path in sorted(self.directory.glob(pattern + SUFFIX))]

    def list_summaries(self) -> dict[str, Summary]:
        """Summarize every saved file, including those that cannot be read.

        Returns:
            The summaries by id, in the order of `list_ids`.
        """
        summaries = {entry_id: self.find_summary(entry_id) for entry_id in self.list_ids()}
        return {entry_id: summary for entry_id, summary in summaries.items() if summary is not None}

    def find_summary(self, entry_id: str) -> Summary | None:
        """Return the summary of the file `entry_id`, which is cached until the file changes.

        Args:
            entry_id: An id that the program generated or listed.

        Returns:
            The summary, or `None` if the file is missing, as after a concurrent deletion.
        """
        path = self._get_path(entry_id)
        try:
            status = path.stat()
        except OSError:
            return None
        return self._read_cached_summary(path, (status.st_ino, status.st_mtime_ns, status.st_size))

    def read_entry(self, entry_id: str) -> Entry:
        """Read the saved entry with the id `entry_id`.

        Args:
            entry_id: The entry's id, which may be unvalidated user input.

        Returns:
            The entry.

        Raises:
            SettingError: If no file has this id.
            StoreError: If the file cannot be read.
        """
        return read_entry(self._require_path(entry_id))

    def write_entry(self, entry_id: str, entry: Entry) -> None:
        """Write `entry` to its file atomically, replacing any file with the same id.

        Args:
            entry_id: An id that the program generated or listed.
            entry: The entry to save.

        Raises:
            StoreError: If the file cannot be written, or the owner is `ANONYMOUS_OWNER`.
        """
        self._require_identified_owner()
        write_entry(self._get_path(entry_id), entry)

    def delete_entry(self, entry_id: str) -> None:
        """Delete the file with the id `entry_id`, even if it is unreadable.

        Args:
            entry_id: The entry's id, which may be unvalidated user input.

        Raises:
            SettingError: If no file has this id.
            StoreError: If the file cannot be deleted.
        """
        path = self._require_path(entry_id)
        with guard_directory_writes(path.parent):
            path.unlink(missing_ok=True)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Hold the collection's file lock, so that a read-modify-write operation loses no update.

        Raises:
            StoreError: If the lock file cannot be written, or the owner is `ANONYMOUS_OWNER`.
        """
        self._require_identified_owner()
        directory = self.directory
        with guard_directory_writes(directory.parent), FileLock(directory.with_suffix(".lock")):
            yield

    def _get_path(self, entry_id: str) -> Path:
        return self.directory / f"{entry_id}{SUFFIX}"

    def _require_path(self, entry_id: str) -> Path:
        """Return the path of `entry_id`, or raise `SettingError` if `list_ids` does not list it."""
        entry_ids = self.list_ids()
        if entry_id not in entry_ids:
            raise SettingError(
                self._missing_message.format(
                    id=entry_id, directory=self.directory, ids=", ".join(entry_ids)
                )
            )
        return self._get_path(entry_id)

    def _require_identified_owner(self) -> None:
        """Reject `ANONYMOUS_OWNER`, whose directory the jobs of all users can read."""
        if get_current_owner() == ANONYMOUS_OWNER:
            raise StoreError(
                f"Cannot change the saved {self._directory_name}: the request has no owner, "
                "which a shared server requires."
            )

    def _read_summary(self, path: Path, version: tuple[int, ...]) -> Summary:
        """Read a file's summary. `version` only invalidates the cache when the file changes."""
        try:
            return self._summarize_entry(path.stem, read_entry(path))
        except StoreError as error:
            return self._summarize_error(path.stem, str(error))
