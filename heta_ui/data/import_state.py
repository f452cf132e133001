"""A browser tab's uploads, and the corrections to their import plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import streamlit as st

from heta_core.data.plan.model import FEATURE_ROLES
from heta_core.data.read_errors import Location
from heta_core.data.read_options import ReadOptions
from heta_core.errors import HetaError
from heta_ui.data.import_tasks import ImportResult
from heta_ui.data.upload_files import Uploads, merge_uploads

STATE_KEY = "import state"
# Any other role moves from one column of a table to the next.
REPEATABLE_ROLES = (*FEATURE_ROLES, "split", "link", "edge_mask", "ignore")


def make_column_key(table_name: str, column: str) -> str:
    """Make the key of one table's column in the setting `columns`.

    Args:
        table_name: The table's name.
        column: The column's name.

    Returns:
        "table:column".
    """
    return f"{table_name}:{column}"


@dataclass
class ImportState:
    """The state of the Import tab. Widgets only display it, so it survives a page switch.

    A method that changes `uploads` or `options` raises a `HetaError` for an invalid value, and
    then changes nothing.

    Attributes:
        uploads: The uploaded files.
        options: The user's corrections. They refer to tables and columns by name.
        graph_name: The name that the user entered, if any.
        result: The latest result, which stays on the page while the next is computed.
        rejection: Why the user's last upload or change was rejected, if it was.
        upload_count: The number of upload batches, which makes the uploaders' keys unique.
        revealed_location: The last error location whose table was expanded.
    """

    uploads: Uploads = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)
    graph_name: str | None = None
    result: ImportResult | None = None
    rejection: HetaError | None = None
    upload_count: int = 0
    revealed_location: Location | None = None

    def add_files(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Add files, keeping the corrections.

        Args:
            files: The name or relative path, and the content, of each file.
        """
        self.uploads = merge_uploads(self.uploads, files)

    def remove_files(self, paths: Iterable[PurePosixPath]) -> None:
        """Remove files. The corrections are discarded with the last one.

        Args:
            paths: Keys of `uploads`.
        """
        removed_paths = set(paths)
        self.uploads = {
            path: upload for path, upload in self.uploads.items() if path not in removed_paths
        }
        if not self.uploads:
            self.reset_corrections()
            self.graph_name = self.result = self.revealed_location = None

    def reset_corrections(self) -> None:
        """Leave the whole plan to inference."""
        self.options = ReadOptions()

    def merge_settings(self, settings: Mapping[str, Any]) -> None:
        """Apply the answer to a question.

        Args:
            settings: One of the question's choices.
        """
        self.options = self.options.merge_settings(settings)

    def set_setting(self, name: str, value: Any) -> None:
        """Replace one field of `options`.

        Args:
            name: The field's name.
            value: The new value. None, False or an empty value unsets the field.
        """
        settings = self.options.model_dump(exclude_unset=True, exclude={name})
        self.options = ReadOptions(**settings | ({name: value} if value else {}))

    def set_table_field(self, table_name: str, name: str, value: Any) -> None:
        """Correct one field of a table's entry.

        Args:
            table_name: The table's name.
            name: A field of `TableOptions`.
            value: The new value, or None to leave the field to inference.
        """
        options = self.options.merge_settings({"tables": {table_name: {name: value}}})
        entries = {
            key: entry.model_dump(exclude_none=True) for key, entry in options.tables.items()
        }
        self.set_setting("tables", {key: entry for key, entry in entries.items() if entry})

    def set_column_role(self, table_name: str, columns: Sequence[str], role: str | None) -> None:
        """Correct the role of columns. A role such as "id" leaves the table's other columns.

        Args:
            table_name: The table's name.
            columns: The columns' names.
            role: The new role, or None to leave it to inference.
        """
        keys = dict.fromkeys((make_column_key(table_name, column) for column in columns), role)
        prefix = make_column_key(table_name, "")
        roles = {
            key: other_role
            for key, other_role in self.options.columns.items()
            if role in REPEATABLE_ROLES or other_role != role or not key.startswith(prefix)
        }
        self._replace_column_roles(roles | keys)

    def set_label_column(self, key: str | None) -> None:
        """Make one column the label, in place of any that the user chose before.

        Args:
            key: The result of `make_column_key`, or None to leave the label to inference.
        """
        roles = {other: role for other, role in self.options.columns.items() if role != "label"}
        self._replace_column_roles(roles | ({key: "label"} if key else {}))

    def list_label_keys(self) -> list[str]:
        """List the columns to which the user gave the role "label".

        Returns:
            Keys of the setting `columns`.
        """
        return [key for key, role in self.options.columns.items() if role == "label"]

    def _replace_column_roles(self, roles: Mapping[str, str | None]) -> None:
        """Set `columns`, and discard the classes that were chosen from another label column."""
        label_keys = self.list_label_keys()
        self.set_setting("columns", {key: role for key, role in roles.items() if role})
        if self.list_label_keys() != label_keys:
            self.set_setting("classes", None)


def get_import_state() -> ImportState:
    """Return the browser tab's import state, creating it on first access.

    Returns:
        The state.
    """
    return st.session_state.setdefault(STATE_KEY, ImportState())
