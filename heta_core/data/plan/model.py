"""The serializable import plan, which gives every file, table and column one role.

A field that is None is undecided. A format's reader declares a partial plan, and inference
completes it.
"""

import codecs
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ColumnRole, SplitPart, TableOptions
from heta_core.store.entry import write_file_atomically

PLAN_FILE_NAME = "heta-plan.json"
FEATURE_ROLES = ("number", "category", "text", "list", "vector")
ENDPOINT_ROLES: tuple[ColumnRole, ColumnRole] = ("source", "target")
ENDPOINT_TYPE_ROLES: tuple[ColumnRole, ColumnRole] = ("source_type", "target_type")
_NODE_ROLES = ("id", "type", "name", "label", "split", "link", *FEATURE_ROLES, "ignore")
COLUMN_ROLES_BY_TABLE_ROLE: dict[str, tuple[str, ...]] = {
    "nodes": _NODE_ROLES,
    "attributes": _NODE_ROLES,
    "wide": tuple(role for role in _NODE_ROLES if role != "type"),
    "edges": (*ENDPOINT_ROLES, "relation", *ENDPOINT_TYPE_ROLES, "edge_mask", "ignore"),
    "ignore": (),
}


class _PlanEntry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ColumnPlan(_PlanEntry):
    """How one column, attribute or feature matrix is read.

    Attributes:
        role: The column's role. "ignore" means that it is unused.
        reason: Why the column is unused.
        node_type: For a "link" column, the type of the nodes that its cells name.
        relation: For a "link" column, the name of its relation.
        split_part: For a "split" column of booleans, the part that it selects.
        class_names: For a "label" column of class indices, the name of each index.
        decimal: For a "number" column of text, its decimal mark.
        date_format: For a "number" column of dates, their `strptime` format.
        feature: For a name or link column of a wide table, its encoding as a feature as well.
        by_node_type: In a table of several node types, the entries that replace this one.
    """

    role: ColumnRole | None = None
    reason: str | None = None
    node_type: str | None = None
    relation: str | None = None
    split_part: SplitPart | None = None
    class_names: tuple[str, ...] | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    feature: ColumnPlan | None = None
    by_node_type: dict[str, ColumnPlan] = {}


class TablePlan(TableOptions):
    """How one table is read: the fields of `TableOptions`, and an entry per column.

    Attributes:
        reason: Why the table is unused.
        endpoint_types: The source and target type of each value of the relation column, where
            neither `source_type` and `target_type` nor the ids determine them.
        columns: The entry of each column and feature matrix, by name.
    """

    reason: str | None = None
    endpoint_types: dict[str, tuple[str | None, str | None]] = Field(default={})
    columns: dict[str, ColumnPlan] = Field(default={})

    def list_columns(self, *roles: ColumnRole | str | None) -> list[str]:
        """List the columns that have one of `roles`.

        Args:
            roles: The roles. None selects the undecided columns.

        Returns:
            The column names, in table order.
        """
        return [name for name, column in self.columns.items() if column.role in roles]

    def find_column(self, role: ColumnRole | str) -> str | None:
        """Find the first column that has `role`.

        Args:
            role: The role.

        Returns:
            The column name, or None if no column has the role.
        """
        return next((name for name, column in self.columns.items() if column.role == role), None)


class FilePlan(_PlanEntry):
    """What one input file is used for.

    Attributes:
        role: "data" if the reader used the file, "plan" for a saved plan, or "ignore".
        reason: Why the file is unused.
    """

    role: Literal["data", "plan", "ignore"]
    reason: str | None = None


class Question(_PlanEntry):
    """A choice that changes the graph, and that the data does not settle.

    Attributes:
        text: The question, with the way to answer it.
        location: The setting or plan entry that answers it.
        choices: The read settings that give each suggested answer, by the answer's label.
    """

    text: str
    location: Location | None = None
    choices: dict[str, dict[str, Any]] = {}


class ImportPlan(_PlanEntry):
    """A complete description of how a set of files becomes a graph.

    Attributes:
        version: The version of the plan's JSON format.
        format: The display name of the input format.
        encoding: The encoding of the text files.
        target_type: The node type to classify.
        classes: The class names, in index order. Any other label leaves its node unlabelled.
        implicit_types: The node types that get a node for each id that an edge or link names.
        dangling: Whether a row that names an unknown node is rejected or dropped.
        directed: The relations in which an edge and its reverse are two edges.
        metapaths: The outward half of each metapath, as relation names. Empty for the defaults.
        separator: The separator of the list items in a cell.
        min_count: The number of nodes in which a word or list item must occur to be a feature.
        required: The columns of a wide table in which an empty cell drops the row.
        merge_spellings: Whether type and relation names that differ only in case are merged.
        merge_reverse_relations: Whether a relation that reverses another is merged with it.
        name_nodes_by_id: Whether a node without a name is named after its id.
        keep_leaks: Whether features and relations that determine the label are kept.
        unused_relations: The reason why each relation is left out, by its name.
        files: The entry of each input file, by its relative path.
        tables: The entry of each table, by its name.
        notes: The reader's and the inference's messages, which become part of `Graph.notes`.
        questions: The open questions. A plan that has any cannot be applied.
    """

    version: Literal[1] = 1
    format: str = "tables"
    encoding: str | None = None
    target_type: str | None = None
    classes: tuple[str, ...] | None = None
    implicit_types: tuple[str, ...] = ()
    dangling: Literal["reject", "drop"] = "reject"
    directed: tuple[str, ...] = ()
    metapaths: tuple[tuple[str, ...], ...] = ()
    separator: str = "|"
    min_count: int = 2
    required: tuple[str, ...] = ()
    merge_spellings: bool = True
    merge_reverse_relations: bool = True
    name_nodes_by_id: bool = True
    keep_leaks: bool = False
    unused_relations: dict[str, str] = {}
    files: dict[str, FilePlan] = {}
    tables: dict[str, TablePlan] = {}
    notes: list[str] = []
    questions: list[Question] = []

    def to_json(self) -> str:
        """Serialize the plan, without the fields that have their default value.

        Returns:
            Indented JSON text.
        """
        return self.model_dump_json(indent=2, exclude_defaults=True) + "\n"

    @classmethod
    def from_json(cls, text: bytes, name: str = PLAN_FILE_NAME) -> ImportPlan:
        """Parse and validate the JSON text of a saved plan.

        Args:
            text: The output of `to_json` in UTF-8, possibly edited.
            name: The file's name, for the error message.

        Returns:
            The plan.

        Raises:
            DataError: If `text` is not a valid plan.
        """
        try:
            return cls.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            first_error = error.errors()[0]
            entry = " > ".join(map(str, first_error["loc"])) or "the file"
            raise ReadError(
                f"{name} is not a valid import plan. In {entry}: {first_error['msg']}."
            ) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> ImportPlan:
        """Read a plan that `save` wrote.

        Args:
            path: The JSON file.

        Returns:
            The plan.

        Raises:
            DataError: If the file cannot be read, or is not a valid plan.
        """
        try:
            content = Path(path).expanduser().read_bytes()
        except OSError as error:
            raise ReadError(f"The plan {path} cannot be read: {error.strerror}.") from None
        return cls.from_json(content, Path(path).name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as JSON. `load_graph` applies a heta-plan.json that is among the data.

        Args:
            path: The destination file.

        Raises:
            StoreError: If the file cannot be written.
        """
        with write_file_atomically(Path(path), "choose another path") as temporary_path:
            temporary_path.write_text(self.to_json(), "utf-8")
